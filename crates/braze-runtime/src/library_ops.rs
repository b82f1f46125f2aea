//! Describes a plan's library ops in `braze-library`'s terms.

use braze_library::linalg::{self, Batch, Element, TriangularSolve};
use braze_library::{Encoding, Key, OutOfMemory, Pools, TopK, Transform};
use braze_plan::{DType, Fft, FftKind, Kind, LibraryOp, Linalg, TensorType, Transposition};
use bytemuck::{cast_slice, cast_slice_mut};

/// The types are ones that the op takes. Absent operands and unwanted results are empty.
pub(crate) fn run<'a>(
    op: &LibraryOp,
    types: &[TensorType],
    inputs: [&'a [u8]; 4],
    results: [&'a mut [u8]; 4],
    pools: &dyn Pools,
) -> Result<(), OutOfMemory> {
    if results.iter().all(|result| result.is_empty()) {
        return Ok(());
    }
    let TensorType { dtype, ref shape } = types[0];
    match *op {
        LibraryOp::Linalg(op) => run_linalg(op, types, inputs, results, pools),
        LibraryOp::Fft(ref fft) => run_fft(fft, &types[0], inputs[0], results[0], pools),
        LibraryOp::TopK(k) => {
            let (length, [values, indices, ..]) = (shape[shape.len() - 1], results);
            let top_k = TopK { encoding: encoding(dtype), element_bytes: dtype.bytes(), length, k };
            top_k.run(inputs[0], values, cast_slice_mut(indices), pools)
        }
        LibraryOp::Group { .. } => {
            let (length, [offsets, order, ..]) = (shape[shape.len() - 1], results);
            braze_library::group(cast_slice(inputs[0]), length, cast_slice_mut(offsets), cast_slice_mut(order), pools)
        }
        LibraryOp::RankPositions => {
            let keys =
                if dtype == DType::U32 { Key::U32(cast_slice(inputs[0])) } else { Key::U64(cast_slice(inputs[0])) };
            braze_library::select(
                keys,
                shape[shape.len() - 1],
                cast_slice(inputs[1]),
                cast_slice_mut(results[0]),
                pools,
            )
        }
    }
}

fn run_linalg<'a>(
    op: Linalg,
    types: &[TensorType],
    inputs: [&'a [u8]; 4],
    results: [&'a mut [u8]; 4],
    pools: &dyn Pools,
) -> Result<(), OutOfMemory> {
    // The last operand that holds matrices sets the shape of the batch.
    let main = types.iter().max_by_key(|ty| ty.rank()).expect("the op has operands");
    let element = match main.dtype {
        DType::F32 => Element::F32,
        DType::F64 => Element::F64,
        DType::C64 => Element::C64,
        DType::C128 => Element::C128,
        dtype => unreachable!("{} does not take {dtype}", op.name()),
    };
    let (batch, &[rows, columns]) = main.shape.split_last_chunk().expect("the operand holds matrices");
    let batch = Batch { element, count: batch.iter().product(), rows, columns, inputs, results };
    match op {
        Linalg::Cholesky { lower } | Linalg::Potrf { lower } => linalg::cholesky(batch, lower, pools),
        Linalg::TriangularSolve { left_side, lower, unit_diagonal, transposition } => {
            let (transpose, conjugate) =
                (transposition != Transposition::None, transposition == Transposition::Adjoint);
            TriangularSolve { left_side, lower, unit_diagonal, transpose, conjugate }.run(batch, pools)
        }
        Linalg::Lu => linalg::lu(batch, pools),
        Linalg::Qr => linalg::qr(batch, pools),
        Linalg::PivotedQr => linalg::pivoted_qr(batch, pools),
        Linalg::HouseholderProduct => linalg::householder_product(batch, pools),
        Linalg::Hessenberg => linalg::hessenberg(batch, pools),
        Linalg::Tridiagonal { lower } => linalg::tridiagonal(batch, lower, pools),
        Linalg::TridiagonalSolve | Linalg::Gtsv => linalg::tridiagonal_solve(batch, pools),
        Linalg::Eigh { lower } => linalg::eigh(batch, lower, pools),
        Linalg::Svd { full } => linalg::svd(batch, full, pools),
        Linalg::Eig => linalg::eig(batch, pools),
        Linalg::Schur => linalg::schur(batch, pools),
    }
}

fn run_fft(fft: &Fft, ty: &TensorType, input: &[u8], result: &mut [u8], pools: &dyn Pools) -> Result<(), OutOfMemory> {
    let transform = match fft.kind {
        FftKind::Forward => Transform::Forward,
        FftKind::Inverse => Transform::Inverse,
        FftKind::RealForward => Transform::RealForward,
        FftKind::RealInverse => Transform::RealInverse,
    };
    let stride = ty.shape[ty.rank() - fft.inner_rank..].iter().product();
    let fft = braze_library::Fft { transform, lengths: &fft.lengths, stride };
    if ty.dtype.real() == DType::F32 {
        fft.run_f32(cast_slice(input), cast_slice_mut(result), pools)
    } else {
        fft.run_f64(cast_slice(input), cast_slice_mut(result), pools)
    }
}

fn encoding(dtype: DType) -> Encoding {
    match dtype.kind() {
        Kind::Bool | Kind::Unsigned => Encoding::Unsigned,
        Kind::Signed => Encoding::Signed,
        Kind::Float | Kind::Complex => Encoding::Float,
    }
}
