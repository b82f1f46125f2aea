//! The results that a decomposition has even when an operand is empty.

use super::rewriter::{Rewriter, is_empty};
use braze_ir::{BinaryOp, DType, Direction, Linalg, Result, TensorType, Value};

impl Rewriter {
    /// The result of type `ty`. With nothing to eliminate, a permutation or an orthogonal factor is the identity.
    pub fn linalg_of_nothing(&mut self, op: Linalg, ty: &TensorType) -> Result<Value> {
        if is_empty(ty) {
            return self.empty(ty);
        }
        if ty.dtype != DType::I32 {
            return self.identity_matrices(ty);
        }
        if matches!(op, Linalg::Potrf { .. } | Linalg::Gtsv) {
            return self.integer(DType::I32, 0, &ty.shape);
        }
        let order = self.iota(DType::I32, &ty.shape, ty.rank() - 1)?;
        self.with_integer(BinaryOp::Add, order, i64::from(op == Linalg::PivotedQr))
    }

    fn identity_matrices(&mut self, ty: &TensorType) -> Result<Value> {
        let rows = self.iota(DType::I64, &ty.shape, ty.rank() - 2)?;
        let columns = self.iota(DType::I64, &ty.shape, ty.rank() - 1)?;
        let diagonal = self.elementwise(Direction::Eq, &[rows, columns])?;
        let real = self.convert(diagonal, ty.dtype.real())?;
        if !ty.dtype.is_complex() {
            return Ok(real);
        }
        let imaginary = self.integer(ty.dtype.real(), 0, &ty.shape)?;
        self.join_complex([real, imaginary])
    }
}
