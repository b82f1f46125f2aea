//! The `lapack_*_ffi` custom calls of programs that JAX exported for cpu.
//!
//! Their layouts only describe memory, so the shapes are those of the [`Linalg`] ops. Where `info` reports a failure, the
//! results that LAPACK leaves unfinished are NaN. A result that was not asked for is zero.

use super::Site;
use crate::record::Operation;
use braze_ir::formula::Emit;
use braze_ir::{
    BinaryOp, Builder, DType, Dims, Direction, DotDims, Elementwise, Linalg, Op, Result, Scalar, SliceAxis, TensorType,
    Transposition, Value, Values,
};
use smallvec::smallvec;

/// The name of the routine, without the letter for its dtype. No such call goes to JAX's own handlers, which crash
/// unless it has loaded LAPACK for them. It does that only when it lowers for cpu.
pub(super) fn routine(target: &str) -> Option<&str> {
    target.strip_prefix("lapack_")?.strip_suffix("_ffi")?.strip_prefix(['s', 'd', 'c', 'z'])
}

pub(super) fn call(builder: &mut Builder, op: &Site, routine: &str) -> Result<Values> {
    let mut apply = |linalg| builder.add_many(Op::from(linalg), op.inputs);
    let is_lower = || choice(op, "uplo", [(b'L', true), (b'U', false)]);
    // The results that mean something, how many follow them that do not, and then `info`.
    let (mut results, unused, info): (Values, _, _) = match routine {
        "potrf" => {
            let lower = is_lower()?;
            let results = apply(Linalg::Potrf { lower })?;
            (smallvec![over_triangle(builder, results[0], op.inputs[0], lower)?], 0, Some(results[1]))
        }
        "trsm" => (solve(builder, op, is_lower()?)?, 0, None),
        "getrf" => {
            let factors = apply(Linalg::Lu)?;
            let swaps = builder.with_integer(BinaryOp::Add, factors[1], 1)?;
            (smallvec![factors[0], swaps], 0, Some(first_zero_pivot(builder, factors[0])?))
        }
        "geqrf" => (apply(Linalg::Qr)?, 0, None),
        "geqp3" => (apply(Linalg::PivotedQr)?, 0, None),
        "orgqr" | "ungqr" => (apply(Linalg::HouseholderProduct)?, 0, None),
        "ormqr" | "unmqr" => (smallvec![reflect(builder, op, op.inputs()?)?], 0, None),
        "syevd" | "heevd" => {
            let results = apply(Linalg::Eigh { lower: is_lower()? })?;
            let info = Failure::OffDiagonal.info(builder, results[1])?;
            (results, 0, Some(info))
        }
        "gesdd" | "gesvd" => {
            let (full, count) = choice(op, "mode", [(b'A', (true, 3)), (b'S', (false, 3)), (b'N', (false, 1))])?;
            let factors = apply(Linalg::Svd { full })?;
            let failure = if routine == "gesdd" { Failure::BadMatrix } else { Failure::OffDiagonal };
            let results = op.inputs.iter().chain(&factors[..count]).copied().collect();
            (results, 3 - count, Some(failure.info(builder, factors[0])?))
        }
        "geev" => {
            let mut results = apply(Linalg::Eig)?;
            let info = Failure::BadMatrix.info(builder, results[0])?;
            if !builder.dtype(op.inputs[0]).is_complex() {
                let eigenvalues = results.remove(0);
                results.insert_many(0, builder.parts(eigenvalues)?);
            }
            (results, 0, Some(info))
        }
        "gees" => {
            choice(op, "sort", [(b'N', ())])?;
            let mut results = apply(Linalg::Schur)?;
            results.extend(schur_eigenvalues(builder, results[0])?);
            let info = Failure::Eigenvalues.info(builder, results[2])?;
            (results, 1, Some(info))
        }
        "gehrd" => {
            let results = apply(Linalg::Hessenberg)?;
            if (op.setting("low")?, builder.ty(results[0]).shape.last()) != (1_usize, Some(&op.setting("high")?)) {
                return Err(op.unsupported("reducing part of a matrix to Hessenberg form is not supported"));
            }
            // A direct reduction cannot fail, so its `info` is zero.
            (results, 1, None)
        }
        "sytrd" | "hetrd" => (apply(Linalg::Tridiagonal { lower: is_lower()? })?, 1, None),
        "gtsv" => {
            let solved = apply(Linalg::Gtsv)?;
            let mut results = overwritten_diagonals(builder, op.inputs, solved[2])?;
            results.push(solved[0]);
            (results, 0, Some(solved[1]))
        }
        _ => return Err(op.unsupported(format_args!("LAPACK's routine `{routine}` is not supported"))),
    };
    for ty in op.result_types()?.iter().skip(results.len()).take(unused) {
        results.push(builder.zeros(ty)?);
    }
    results.extend(info);
    Ok(results)
}

/// What `info` says of a matrix on which an iteration fails, as it does on one that holds NaN.
#[derive(Clone, Copy)]
enum Failure {
    /// The number of elements beside the diagonal that have not converged to zero, which is all of them.
    OffDiagonal,
    /// The number of eigenvalues that have not converged, which is all of them.
    Eigenvalues,
    /// The position of the matrix among the routine's arguments, negated.
    BadMatrix,
}

impl Failure {
    /// From the eigenvalues or singular values, which a failure leaves all NaN.
    fn info(self, builder: &mut Builder, values: Value) -> Result<Value> {
        let shape = builder.shape(values);
        let (&count, batch) = shape.split_last().expect("each matrix has a vector of values");
        let success = builder.zeros(&TensorType::new(DType::I32, batch))?;
        let code = match (self, count) {
            (Failure::BadMatrix, 1..) => -4.0,
            // Smaller matrices are solved without iterating.
            (Failure::OffDiagonal, 3..) => count as f64 - 1.0,
            (Failure::Eigenvalues, 3..) => count as f64,
            (Failure::Eigenvalues, 2) if builder.dtype(values).is_complex() => 2.0,
            _ => return Ok(success),
        };
        let first = builder.pick(values, &[batch.len()], &[0])?;
        Ok(builder.formula([first, success], |[first, success]| success.unless(first.is_nan(), code)))
    }
}

/// Its position, counted from 1, or 0 if there is none.
fn first_zero_pivot(builder: &mut Builder, factors: Value) -> Result<Value> {
    let pivots = diagonal(builder, factors, [0, 0])?;
    let ty = builder.ty(pivots).clone();
    let (axis, zero) = (ty.rank() - 1, builder.zeros(&ty)?);
    let none = Scalar::from_i64(DType::I32, ty.shape[axis] as i64 + 1);
    let positions = builder.iota(DType::I32, &ty.shape, axis)?;
    let candidates = builder.formula([positions, pivots, zero], |[positions, pivots, zero]| {
        let numbers = positions + 1.0;
        pivots.eq(zero).select(numbers, numbers.constant(none))
    });
    let first = builder.reduce_by(BinaryOp::Min, candidates, none, &[axis])?;
    builder.with_constant(BinaryOp::Remainder, first, none)
}

/// `potrf` overwrites one triangle of its operand, and leaves the other.
fn over_triangle(builder: &mut Builder, factor: Value, operand: Value, lower: bool) -> Result<Value> {
    let shape = builder.shape(factor);
    let direction = if lower { Direction::Ge } else { Direction::Le };
    let is_written = builder.index_mask(&shape, direction, [shape.len() - 2, shape.len() - 1])?;
    builder.select(is_written, factor, operand)
}

/// `gtsv` leaves the upper factor in its three diagonals. The lower one, from its second element, takes the factor's
/// second superdiagonal.
fn overwritten_diagonals(builder: &mut Builder, diagonals: &[Value], band: Value) -> Result<Values> {
    let shape = builder.shape(diagonals[0]);
    let (axis, order) = (shape.len() - 1, shape[shape.len() - 1]);
    let overwrite = |(&old, (column, start)): (&Value, (usize, usize))| {
        let count = order.saturating_sub(column);
        if count == 0 {
            return Ok(old);
        }
        let new = builder.pick(band, &[axis + 1], &[column])?;
        let pieces = [(old, 0, start), (new, 0, count), (old, start + count, order - start - count)];
        let pieces = pieces.map(|(source, start, count)| builder.slice_axis(source, axis, start, count));
        builder.concatenate(&pieces.into_iter().collect::<Result<Values>>()?, axis)
    };
    diagonals.iter().zip([(2, 1), (0, 0), (1, 0)]).map(overwrite).collect()
}

/// What a setting that is one of LAPACK's letters stands for.
fn choice<T, const N: usize>(op: &Operation, name: &str, cases: [(u8, T); N]) -> Result<T> {
    let given: u8 = op.setting(name)?;
    let case = cases.into_iter().find(|&(letter, _)| letter == given).map(|(_, meaning)| meaning);
    case.ok_or_else(|| op.unsupported(format_args!("{:?} as `{name}` is not supported", char::from(given))))
}

fn solve(builder: &mut Builder, op: &Site, lower: bool) -> Result<Values> {
    let transpositions =
        [(b'N', Transposition::None), (b'T', Transposition::Transpose), (b'C', Transposition::Adjoint)];
    let solve = Op::from(Linalg::TriangularSolve {
        left_side: choice(op, "side", [(b'L', true), (b'R', false)])?,
        lower,
        unit_diagonal: choice(op, "diag", [(b'U', true), (b'N', false)])?,
        transposition: choice(op, "trans_x", transpositions)?,
    });
    // Older exports pass a factor for the right-hand side.
    let &[a, b, factor] = op.inputs else { return builder.add_many(solve, op.inputs) };
    let factor = builder.fill(factor, &builder.shape(b))?;
    let scaled = builder.add(BinaryOp::Multiply, &[factor, b])?;
    builder.add_many(solve, &[a, scaled])
}

/// The elements of matrices from `[row, column]` down to the right.
fn diagonal(builder: &mut Builder, matrices: Value, [row, column]: [usize; 2]) -> Result<Value> {
    let mut shape = builder.shape(matrices);
    let (columns, last) = (shape.pop().unwrap_or(0), shape.len() - 1);
    let count = shape[last].saturating_sub(row).min(columns.saturating_sub(column));
    shape[last] *= columns;
    let flat = builder.reshape(matrices, &shape)?;
    let start = if count == 0 { 0 } else { row * columns + column };
    builder.slice(flat, [(last, SliceAxis { start, count, stride: columns + 1 })])
}

/// For a real form, the real and the imaginary parts. Its block `[[a, b], [c, a]]` has `a ± sqrt(|b|) sqrt(|c|) i`.
fn schur_eigenvalues(builder: &mut Builder, form: Value) -> Result<Values> {
    let main = diagonal(builder, form, [0, 0])?;
    match builder.ty(form) {
        ty if ty.dtype.is_complex() => return Ok(smallvec![main]),
        ty if ty.elements() == 0 => return Ok(smallvec![main, main]),
        _ => {}
    }
    let beside = [diagonal(builder, form, [0, 1])?, diagonal(builder, form, [1, 0])?];
    let spread = builder.formula(beside, |[b, c]| b.abs().sqrt() * c.abs().sqrt());
    let (zero, last) = (builder.integer(builder.dtype(form), 0, &[])?, builder.rank(spread) - 1);
    let pair = [builder.pad_axis(spread, zero, last, 0, 1)?, builder.pad_axis(spread, zero, last, 1, 0)?];
    Ok(smallvec![main, builder.add(BinaryOp::Subtract, &pair)?])
}

/// `ormqr`, without forming Q. With the reflectors as the columns of `V` and `W = diag(taus) V*`, `Q = I - V U⁻¹ W`,
/// where `U` has a unit diagonal and above it the elements of `W V`.
fn reflect(builder: &mut Builder, op: &Operation, [packed, taus, operand]: [Value; 3]) -> Result<Value> {
    let (rank, taus_type) = (builder.rank(packed), builder.ty(taus));
    let Some(&count) = taus_type.shape.last().filter(|_| taus_type.rank() + 1 == rank && builder.rank(operand) == rank)
    else {
        return Err(op.invalid("expected matrices of reflectors, vectors of taus, and matrices to multiply"));
    };
    let packed = builder.slice_axis(packed, rank - 1, 0, count)?;
    let reflectors = unit_lower(builder, packed)?;
    let adjoint_reflectors = adjoint(builder, reflectors)?;
    let taus = builder.spread(taus, &builder.shape(adjoint_reflectors))?;
    let weighted = builder.add(BinaryOp::Multiply, &[taus, adjoint_reflectors])?;
    let triangle = product(builder, weighted, reflectors)?;
    let solve = Linalg::TriangularSolve {
        left_side: true,
        lower: false,
        unit_diagonal: true,
        transposition: Transposition::None,
    };
    let solved = builder.add(Op::from(solve), &[triangle, weighted])?;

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
    let shape = builder.shape(matrices);
    let axes = [shape.len() - 2, shape.len() - 1];
    let is_below = builder.index_mask(&shape, Direction::Gt, axes)?;
    let is_diagonal = builder.index_mask(&shape, Direction::Eq, axes)?;
    let choices = [is_diagonal, builder.full_like(matrices, 1.0)?, builder.masked(is_below, matrices)?];
    builder.add(Elementwise::Select, &choices)
}

fn adjoint(builder: &mut Builder, matrices: Value) -> Result<Value> {
    let rank = builder.rank(matrices);
    let transposed = builder.add(Op::Transpose((0..rank - 2).chain([rank - 1, rank - 2]).collect()), &[matrices])?;
    Ok(builder.formula([transposed], |[z]| z.conjugate()))
}

fn product(builder: &mut Builder, left: Value, right: Value) -> Result<Value> {
    let rank = builder.rank(left);
    let batch: Dims = (0..rank - 2).collect();
    let dims = DotDims {
        batch: [batch.clone(), batch],
        contracting: [[rank - 1].into(), [rank - 2].into()],
        accumulator: None,
        word: None,
    };
    builder.add(Op::Dot(Box::new(dims)), &[left, right])
}
