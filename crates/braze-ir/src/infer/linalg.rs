//! Decompositions, solves and Fourier transforms.

use super::checks::exactly;
use super::{Checked, Operands, Types};
use crate::{Blockwise, DType, Dims, Fft, FftKind, Graph, Linalg, TensorType, Value};

/// An operand as a batch of matrices.
struct Matrices<'a> {
    dtype: DType,
    complex: DType,
    batch: &'a [usize],
    rows: usize,
    columns: usize,
}

impl<'a> Matrices<'a> {
    fn of(ty: &'a TensorType) -> Checked<Self> {
        let Some((batch, &[rows, columns])) = ty.shape.split_last_chunk() else {
            return Err(format!("expected a rank of at least 2, got {ty}"));
        };
        let complex = ty.dtype.complex().ok_or_else(|| format!("expected f32, f64 or complex elements, got {ty}"))?;
        Ok(Self { dtype: ty.dtype, complex, batch, rows, columns })
    }

    fn batched(&self, dtype: DType, block: &[usize]) -> TensorType {
        TensorType::new(dtype, &[self.batch, block].concat())
    }

    fn expect(&self, what: &str, actual: &TensorType, dtype: DType, block: &[usize]) -> Checked {
        let expected = self.batched(dtype, block);
        ensure!(*actual == expected, "expected {what} to be {expected}, got {actual}");
        Ok(())
    }
}

pub(super) fn linalg(op: Linalg, operands: Operands) -> Checked<Types> {
    let main = match op {
        Linalg::TriangularSolve { .. } | Linalg::PivotedQr | Linalg::HouseholderProduct => exactly::<2>(operands)?[0],
        Linalg::TridiagonalSolve | Linalg::Gtsv => exactly::<4>(operands)?[3],
        _ => exactly::<1>(operands)?[0],
    };
    let a = Matrices::of(main)?;
    let Matrices { dtype, complex, rows: m, columns: n, .. } = a;
    let takes_rectangles = matches!(
        op,
        Linalg::Lu
            | Linalg::Qr
            | Linalg::PivotedQr
            | Linalg::HouseholderProduct
            | Linalg::Svd { .. }
            | Linalg::TridiagonalSolve
            | Linalg::Gtsv
    );
    ensure!(m == n || takes_rectangles, "expected square matrices, got {main}");

    let (real, k, beside) = (dtype.real(), m.min(n), n.saturating_sub(1));
    let results: &[(DType, &[usize])] = match op {
        Linalg::Cholesky { .. } => &[(dtype, &[n, n])],
        Linalg::Potrf { .. } => &[(dtype, &[n, n]), (DType::I32, &[])],
        Linalg::TriangularSolve { left_side, .. } => {
            let b = Matrices::of(operands[1])?;
            a.expect("the right-hand side", operands[1], dtype, &if left_side { [n, b.columns] } else { [b.rows, n] })?;
            &[(dtype, &[b.rows, b.columns])]
        }
        Linalg::Lu => &[(dtype, &[m, n]), (DType::I32, &[k]), (DType::I32, &[m])],
        Linalg::Qr => &[(dtype, &[m, n]), (dtype, &[k])],
        Linalg::PivotedQr => {
            a.expect("the pivot flags", operands[1], DType::I32, &[n])?;
            &[(dtype, &[m, n]), (DType::I32, &[n]), (dtype, &[k])]
        }
        Linalg::HouseholderProduct => {
            ensure!(m >= n, "expected no more columns than rows, got {main}");
            a.expect("the taus", operands[1], dtype, &[operands[1].shape.last().map_or(n, |&count| count.min(n))])?;
            &[(dtype, &[m, n])]
        }
        Linalg::Eigh { .. } => &[(dtype, &[n, n]), (real, &[n])],
        Linalg::Svd { full: true } => &[(real, &[k]), (dtype, &[m, m]), (dtype, &[n, n])],
        Linalg::Svd { full: false } => &[(real, &[k]), (dtype, &[m, k]), (dtype, &[k, n])],
        Linalg::Eig => &[(complex, &[n]), (complex, &[n, n]), (complex, &[n, n])],
        Linalg::Schur => &[(dtype, &[n, n]), (dtype, &[n, n])],
        Linalg::Hessenberg => &[(dtype, &[n, n]), (dtype, &[beside])],
        Linalg::Tridiagonal { .. } => &[(dtype, &[n, n]), (real, &[n]), (real, &[beside]), (dtype, &[beside])],
        Linalg::TridiagonalSolve | Linalg::Gtsv => {
            operands[..3].iter().try_for_each(|diagonal| a.expect("each diagonal", diagonal, dtype, &[m]))?;
            if op == Linalg::Gtsv {
                &[(dtype, &[m, n]), (DType::I32, &[]), (dtype, &[m, 3])]
            } else {
                &[(dtype, &[m, n])]
            }
        }
    };
    Ok(results.iter().map(|&(dtype, block)| a.batched(dtype, block)).collect())
}

pub(super) fn fft(Fft { kind, lengths }: &Fft, operand: &TensorType) -> Checked<TensorType> {
    let most = operand.rank().min(3);
    ensure!((1..=most).contains(&lengths.len()), "expected 1 to {most} lengths for {operand}, got {lengths:?}");
    let takes_complex = *kind != FftKind::RealForward;
    let complex = operand.dtype.complex().filter(|_| operand.dtype.is_complex() == takes_complex);
    let expected = if takes_complex { "complex" } else { "f32 or f64" };
    let complex = complex.ok_or_else(|| format!("expected {expected} elements, got {operand}"))?;

    let whole: Dims = [&operand.shape[..operand.rank() - lengths.len()], lengths].concat().into();
    let mut half = whole.clone();
    half.last_mut().into_iter().filter(|last| **last > 0).for_each(|last| *last = *last / 2 + 1);
    let (input, output) = match kind {
        FftKind::Forward | FftKind::Inverse => (&whole, TensorType::new(complex, &whole)),
        FftKind::RealForward => (&whole, TensorType::new(complex, &half)),
        FftKind::RealInverse => (&half, TensorType::new(complex.real(), &whole)),
    };
    ensure!(operand.shape == *input, "expected the shape {input:?} for the lengths {lengths:?}, got {operand}");
    Ok(output)
}

pub(super) fn blockwise(code: &Blockwise, operands: Operands) -> Checked<Types> {
    let batch = operands.first().and_then(|first| first.shape.get(..code.batch_rank));
    let batch = batch.ok_or_else(|| format!("expected an operand with {} batch axes", code.batch_rank))?;
    ensure!(operands.iter().all(|ty| ty.shape.starts_with(batch)), "expected all operands to start with {batch:?}");
    let scalars = |dtype, block: &[usize]| std::iter::repeat_n(TensorType::scalar(dtype), block.iter().product());
    let types =
        |graph: &Graph, values: &[Value]| values.iter().map(|&value| graph.ty(value).clone()).collect::<Vec<_>>();
    let [start, step, finish] = [&code.start, &code.step, &code.finish]
        .map(|region| (types(region, region.parameters()), types(region, region.results())));
    let inputs = operands.iter().flat_map(|ty| scalars(ty.dtype, &ty.shape[batch.len()..]));
    let outputs = code.result_blocks.iter().flat_map(|ty| scalars(ty.dtype, &ty.shape));
    ensure!(inputs.eq(start.0), "expected the first region to take the elements of the operands' blocks");
    ensure!([&step.0, &step.1, &finish.0] == [&start.1; 3], "expected the regions to agree on the state");
    ensure!(outputs.eq(finish.1), "expected the last region to give the elements of the results' blocks");
    Ok(code.result_blocks.iter().map(|ty| TensorType::new(ty.dtype, &[batch, &ty.shape].concat())).collect())
}
