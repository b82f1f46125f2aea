//! The `lapack_*_ffi` custom calls of programs that JAX exported for cpu.
//!
//! Their layouts only describe memory, so the shapes are those of the [`Linalg`] ops. Those ops already give NaN where
//! JAX would after reading `info`, so `info` is always 0. What LAPACK leaves as scratch is zero too.

use super::compose::{
    broadcast, conjugate, filled, index_mask, masked, pad_last, parts, reshape, slice_along, with_number, zeros,
};
use super::exactly;
use crate::record::Operation;
use braze_ir::{
    BinaryOp, Builder, Dims, Direction, DotDims, Elementwise, Linalg, Op, Result, SliceAxis, TensorType, Transposition,
    UnaryOp, Value, Values,
};
use smallvec::smallvec;

/// The name of the routine, without the letter for its dtype. No such call goes to JAX's own handlers, which crash
/// unless it has loaded LAPACK for them. It does that only when it lowers for cpu.
pub(super) fn routine(target: &str) -> Option<&str> {
    target.strip_prefix("lapack_")?.strip_suffix("_ffi")?.strip_prefix(['s', 'd', 'c', 'z'])
}

pub(super) fn call(
    builder: &mut Builder,
    op: &Operation,
    routine: &str,
    operands: &[Value],
    declared: &[TensorType],
) -> Result<Values> {
    let mut apply = |linalg| builder.add_many(Op::Linalg(linalg), operands);
    let is_lower = || choice(op, "uplo", [(b'L', true), (b'U', false)]);
    // The results that mean something, and how many follow them that do not.
    let (mut results, trailing) = match routine {
        "potrf" => (apply(Linalg::Cholesky { lower: is_lower()? })?, 1),
        "trsm" => (solve(builder, op, operands, is_lower()?)?, 0),
        "getrf" => {
            let factors = apply(Linalg::Lu)?;
            (smallvec![factors[0], with_number(builder, BinaryOp::Add, factors[1], 1.0)?], 1)
        }
        "geqrf" => (apply(Linalg::Qr)?, 0),
        "geqp3" => (apply(Linalg::PivotedQr)?, 0),
        "orgqr" | "ungqr" => (apply(Linalg::HouseholderProduct)?, 0),
        "ormqr" | "unmqr" => (smallvec![reflect(builder, op, exactly(op, operands)?)?], 0),
        "syevd" | "heevd" => (apply(Linalg::Eigh { lower: is_lower()? })?, 1),
        "gesdd" | "gesvd" => {
            let (full, count) = choice(op, "mode", [(b'A', (true, 3)), (b'S', (false, 3)), (b'N', (false, 1))])?;
            let factors = apply(Linalg::Svd { full })?;
            (operands.iter().chain(&factors[..count]).copied().collect(), 4 - count)
        }
        "geev" => {
            let mut results = apply(Linalg::Eig)?;
            if !builder.ty(operands[0]).dtype.is_complex() {
                let eigenvalues = results.remove(0);
                results.insert_many(0, parts(builder, eigenvalues)?);
            }
            (results, 1)
        }
        "gees" => {
            choice(op, "sort", [(b'N', ())])?;
            let mut results = apply(Linalg::Schur)?;
            results.extend(schur_eigenvalues(builder, results[0])?);
            (results, 2)
        }
        "gehrd" => {
            let results = apply(Linalg::Hessenberg)?;
            if (op.setting("low")?, builder.ty(results[0]).shape.last()) != (1_usize, Some(&op.setting("high")?)) {
                return Err(op.unsupported("reducing part of a matrix to Hessenberg form is not supported"));
            }
            (results, 1)
        }
        "sytrd" | "hetrd" => (apply(Linalg::Tridiagonal { lower: is_lower()? })?, 1),
        "gtsv" => {
            let solution = apply(Linalg::TridiagonalSolve)?;
            (operands[..3].iter().chain(&solution).copied().collect(), 1)
        }
        _ => return Err(op.unsupported(format_args!("LAPACK's routine `{routine}` is not supported"))),
    };
    for ty in declared.iter().skip(results.len()).take(trailing) {
        results.push(zeros(builder, ty)?);
    }
    Ok(results)
}

/// What a setting that is one of LAPACK's letters stands for.
fn choice<T, const N: usize>(op: &Operation, name: &str, cases: [(u8, T); N]) -> Result<T> {
    let given: u8 = op.setting(name)?;
    let case = cases.into_iter().find(|&(letter, _)| letter == given).map(|(_, meaning)| meaning);
    case.ok_or_else(|| op.unsupported(format_args!("{:?} as `{name}` is not supported", char::from(given))))
}

fn solve(builder: &mut Builder, op: &Operation, operands: &[Value], lower: bool) -> Result<Values> {
    let transpositions =
        [(b'N', Transposition::None), (b'T', Transposition::Transpose), (b'C', Transposition::Adjoint)];
    let solve = Op::Linalg(Linalg::TriangularSolve {
        left_side: choice(op, "side", [(b'L', true), (b'R', false)])?,
        lower,
        unit_diagonal: choice(op, "diag", [(b'U', true), (b'N', false)])?,
        transposition: choice(op, "trans_x", transpositions)?,
    });
    // Older exports pass a factor for the right-hand side.
    let &[a, b, factor] = operands else { return builder.add_many(solve, operands) };
    let factor = broadcast(builder, factor, &builder.ty(b).shape.clone(), [])?;
    let scaled = builder.add(BinaryOp::Multiply, &[factor, b])?;
    builder.add_many(solve, &[a, scaled])
}

/// The elements of square matrices from `[row, column]` down to the right.
fn diagonal(builder: &mut Builder, matrices: Value, [row, column]: [usize; 2]) -> Result<Value> {
    let mut shape = builder.ty(matrices).shape.clone();
    let (order, last) = (shape.pop().unwrap_or(0), shape.len() - 1);
    shape[last] *= order;
    let flat = reshape(builder, matrices, &shape)?;
    let count = order.saturating_sub(row + column);
    let start = if count == 0 { 0 } else { row * order + column };
    slice_along(builder, flat, last, SliceAxis { start, count, stride: order + 1 })
}

/// For a real form, the real and the imaginary parts. Its block `[[a, b], [c, a]]` has `a ± sqrt(|b|) sqrt(|c|) i`.
fn schur_eigenvalues(builder: &mut Builder, form: Value) -> Result<Values> {
    let main = diagonal(builder, form, [0, 0])?;
    match builder.ty(form) {
        ty if ty.dtype.is_complex() => return Ok(smallvec![main]),
        ty if ty.elements() == 0 => return Ok(smallvec![main, main]),
        _ => {}
    }
    let mut root = |corner| {
        let beside = diagonal(builder, form, corner)?;
        let magnitude = builder.add(UnaryOp::Abs, &[beside])?;
        builder.add(UnaryOp::Sqrt, &[magnitude])
    };
    let roots = [root([0, 1])?, root([1, 0])?];
    let spread = builder.add(BinaryOp::Multiply, &roots)?;
    let pair = [pad_last(builder, spread, 0, 1)?, pad_last(builder, spread, 1, 0)?];
    Ok(smallvec![main, builder.add(BinaryOp::Subtract, &pair)?])
}

/// `ormqr`, without forming Q. With the reflectors as the columns of `V` and `W = diag(taus) V*`, `Q = I - V U⁻¹ W`,
/// where `U` has a unit diagonal and above it the elements of `W V`.
fn reflect(builder: &mut Builder, op: &Operation, [packed, taus, operand]: [Value; 3]) -> Result<Value> {
    let (rank, taus_type) = (builder.ty(packed).rank(), builder.ty(taus));
    let Some(&count) =
        taus_type.shape.last().filter(|_| taus_type.rank() + 1 == rank && builder.ty(operand).rank() == rank)
    else {
        return Err(op.invalid("expected matrices of reflectors, vectors of taus, and matrices to multiply"));
    };
    let packed = slice_along(builder, packed, rank - 1, SliceAxis { start: 0, count, stride: 1 })?;
    let reflectors = unit_lower(builder, packed)?;
    let adjoint_reflectors = adjoint(builder, reflectors)?;
    let taus = broadcast(builder, taus, &builder.ty(adjoint_reflectors).shape.clone(), 0..rank - 1)?;
    let weighted = builder.add(BinaryOp::Multiply, &[taus, adjoint_reflectors])?;
    let triangle = product(builder, weighted, reflectors)?;
    let solve = Linalg::TriangularSolve {
        left_side: true,
        lower: false,
        unit_diagonal: true,
        transposition: Transposition::None,
    };
    let solved = builder.add(Op::Linalg(solve), &[triangle, weighted])?;

    let is_adjoint = op.setting::<u8>("transpose")? != 0;
    let (tall, wide) = if is_adjoint { (adjoint(builder, solved)?, adjoint_reflectors) } else { (reflectors, solved) };
    let update = if op.setting::<u8>("left")? != 0 {
        product(builder, wide, operand).and_then(|inner| product(builder, tall, inner))?
    } else {
        product(builder, operand, tall).and_then(|inner| product(builder, inner, wide))?
    };
    builder.add(BinaryOp::Subtract, &[operand, update])
}

fn unit_lower(builder: &mut Builder, matrices: Value) -> Result<Value> {
    let shape = builder.ty(matrices).shape.clone();
    let axes = [shape.len() - 2, shape.len() - 1];
    let is_below = index_mask(builder, &shape, Direction::Gt, axes)?;
    let is_diagonal = index_mask(builder, &shape, Direction::Eq, axes)?;
    let choices = [is_diagonal, filled(builder, matrices, 1.0)?, masked(builder, is_below, matrices)?];
    builder.add(Elementwise::Select, &choices)
}

fn adjoint(builder: &mut Builder, matrices: Value) -> Result<Value> {
    let rank = builder.ty(matrices).rank();
    let transposed = builder.add(Op::Transpose((0..rank - 2).chain([rank - 1, rank - 2]).collect()), &[matrices])?;
    conjugate(builder, transposed)
}

fn product(builder: &mut Builder, left: Value, right: Value) -> Result<Value> {
    let rank = builder.ty(left).rank();
    let batch: Dims = (0..rank - 2).collect();
    let dims = DotDims { batch: [batch.clone(), batch], contracting: [smallvec![rank - 1], smallvec![rank - 2]] };
    builder.add(Op::Dot(Box::new(dims)), &[left, right])
}
