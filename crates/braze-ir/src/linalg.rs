//! Dense linear algebra and Fourier transforms.

use crate::{Dims, Region, TensorType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transposition {
    None,
    Transpose,
    Adjoint,
}

/// An op on the matrices in the last two axes of its operands, in f32, f64, c64 or c128. The axes before them are
/// batch axes, and are the same for all operands and results.
///
/// Each means what the `jax.lax.linalg` primitive means on JAX's cpu back end, so the conventions are LAPACK's, and a
/// matrix on which LAPACK reports failure gives NaN where JAX does. Below, `a` is `m x n` and `k` is `min(m, n)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linalg {
    /// `a` to its factor. Reads one triangle, and clears the other.
    Cholesky { lower: bool },
    /// `potrf`: like `Cholesky`, and also an i32 that is 0, or the order of the first leading minor that is not positive.
    Potrf { lower: bool },
    /// `a` and `b` to the `x` of `op(a) x = b`, or of `x op(a) = b`. Reads one triangle of `a`.
    TriangularSolve { left_side: bool, lower: bool, unit_diagonal: bool, transposition: Transposition },
    /// `getrf`: `a` to the packed factors, `k` row swaps and a permutation of `m` rows, both i32 and counted from 0.
    Lu,
    /// `geqrf`: `a` to the packed factors and `k` taus.
    Qr,
    /// `geqp3`: `a` and `n` i32 flags, to the packed factors, the columns' order counted from 1, and `k` taus.
    PivotedQr,
    /// `orgqr`: packed reflectors, with `m >= n`, and at most `n` taus, to the first `n` columns of their product.
    HouseholderProduct,
    /// `a` to its eigenvectors as columns and its real eigenvalues, ascending. Reads one triangle.
    Eigh { lower: bool },
    /// `a` to its `k` real singular values, descending, then `u` and the adjoint of `v`, both square if `full`.
    Svd { full: bool },
    /// `a` to its eigenvalues, left eigenvectors and right eigenvectors, all complex.
    Eig,
    /// `a` to its Schur form, real if `a` is, and its Schur vectors.
    Schur,
    /// `gehrd`: `a` to the packed form and `n - 1` taus.
    Hessenberg,
    /// `sytrd`: `a` to the packed form, the real diagonal, the `n - 1` real elements beside it, and `n - 1` taus.
    Tridiagonal { lower: bool },
    /// The lower, the main and the upper diagonal, each of length `m`, and an `m x n` matrix, to the solution.
    TridiagonalSolve,
    /// `gtsv`: like `TridiagonalSolve`, and also an i32 that is 0 or the position of the first zero pivot, counted from
    /// 1, and the `m x 3` band of the upper factor, with its diagonal in the first column.
    Gtsv,
}

impl Linalg {
    pub const fn name(self) -> &'static str {
        match self {
            Linalg::Cholesky { .. } => "cholesky",
            Linalg::Potrf { .. } => "potrf",
            Linalg::TriangularSolve { .. } => "triangular_solve",
            Linalg::Lu => "lu",
            Linalg::Qr => "geqrf",
            Linalg::PivotedQr => "geqp3",
            Linalg::HouseholderProduct => "householder_product",
            Linalg::Eigh { .. } => "eigh",
            Linalg::Svd { .. } => "svd",
            Linalg::Eig => "eig",
            Linalg::Schur => "schur",
            Linalg::Hessenberg => "hessenberg",
            Linalg::Tridiagonal { .. } => "tridiagonal",
            Linalg::TridiagonalSolve => "tridiagonal_solve",
            Linalg::Gtsv => "gtsv",
        }
    }
}

/// StableHLO's `FFT`, `IFFT`, `RFFT` and `IRFFT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FftKind {
    Forward,
    Inverse,
    RealForward,
    RealInverse,
}

/// A transform along as many of the last axes as there are lengths.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fft {
    pub kind: FftKind,
    pub lengths: Dims,
}

/// Scalar code that runs once for each index of the operands' batch axes, on the small blocks that their other axes
/// form. The compiler writes small decompositions this way, and vectorizes them across the batch.
///
/// The regions hold only rank-0 parameters, constants and elementwise ops.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blockwise {
    pub batch_rank: usize,
    /// From the elements of each operand's block in turn, in row-major order, to a state.
    pub start: Region,
    /// From the state to the next, `steps` times.
    pub step: Region,
    pub steps: usize,
    /// From the last state to the elements of each result's block in turn.
    pub finish: Region,
    pub result_blocks: Vec<TensorType>,
}
