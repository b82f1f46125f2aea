//! The elementwise ops of CHLO that the graph lacks, and those that broadcast their operands.

use super::compose::{broadcast, conjugate, filled, parts, widen, with_number};
use super::exactly;
use crate::opcode::Chlo;
use crate::record::{Attribute, Operation};
use braze_ir::{BinaryOp, Builder, Dims, Direction, Elementwise, Result, Scalar, TensorType, UnaryOp, Value, Values};

pub(super) fn translate(
    builder: &mut Builder,
    op: &Operation,
    kind: Chlo,
    operands: &[Value],
    result: &TensorType,
) -> Result<Value> {
    let [operand] = exactly(op, operands)?;
    let dtype = builder.ty(operand).dtype;
    match kind {
        Chlo::ConstantLike => {
            let scalar = match op.attribute("value") {
                Some(&Attribute::Integer(number, _)) => Scalar::from_i64(result.dtype, number),
                Some(&Attribute::Float(number)) => Scalar::from_f64(result.dtype, number.to_f64()),
                Some(&Attribute::Splat(scalar, _)) => scalar,
                _ => return Err(op.unsupported("a value that is not a number is not supported")),
            };
            builder.splat(scalar, &builder.ty(operand).shape.clone())
        }
        Chlo::Conjugate => conjugate(builder, operand),
        Chlo::Square if dtype.is_complex() => complex_square(builder, operand),
        Chlo::Square => builder.add(BinaryOp::Multiply, &[operand, operand]),
        Chlo::IsInfinite | Chlo::IsNegativeInfinity | Chlo::IsPositiveInfinity => {
            if !dtype.is_float() {
                return Err(op.invalid(format_args!("expected floats, got {}", builder.ty(operand))));
            }
            // Most narrow floats have no infinity to compare with.
            let mut wide = widen(builder, operand)?;
            if kind == Chlo::IsInfinite {
                wide = builder.add(UnaryOp::Abs, &[wide])?;
            }
            let infinity = if kind == Chlo::IsNegativeInfinity { f64::NEG_INFINITY } else { f64::INFINITY };
            with_number(builder, Direction::Eq, wide, infinity)
        }
    }
}

/// `(x - y)(x + y) + 2xy i` does not cancel. Where `|x| = |y|`, one factor is zero and the other may have overflowed.
fn complex_square(builder: &mut Builder, operand: Value) -> Result<Value> {
    let [x, y] = parts(builder, operand)?;
    let factors = [builder.add(BinaryOp::Subtract, &[x, y])?, builder.add(BinaryOp::Add, &[x, y])?];
    let difference = builder.add(BinaryOp::Multiply, &factors)?;
    let vanishing =
        [with_number(builder, Direction::Eq, factors[0], 0.0)?, with_number(builder, Direction::Eq, factors[1], 0.0)?];
    let (vanishes, zero) = (builder.add(BinaryOp::Or, &vanishing)?, filled(builder, x, 0.0)?);
    let real = builder.add(Elementwise::Select, &[vanishes, zero, difference])?;
    let product = builder.add(BinaryOp::Multiply, &[x, y])?;
    let imaginary = builder.add(BinaryOp::Add, &[product, product])?;
    builder.add(BinaryOp::Complex, &[real, imaginary])
}

/// Broadcasts as NumPy does, unless `broadcast_dimensions` says where the axes of a lower rank go.
pub(super) fn broadcasting(
    builder: &mut Builder,
    op: &Operation,
    elementwise: Elementwise,
    operands: &[Value],
) -> Result<Value> {
    let rank = operands.iter().map(|&operand| builder.ty(operand).rank()).max().unwrap_or(0);
    let given = op.dims("broadcast_dimensions")?;
    let axes = |ty: &TensorType| {
        if ty.rank() == rank || given.is_empty() { (rank - ty.rank()..rank).collect() } else { given.clone() }
    };

    // Axes and extents that do not fit are left for the builder to report.
    let mut shape = Dims::from_elem(1, rank);
    for ty in operands.iter().map(|&operand| builder.ty(operand)) {
        for (&axis, &extent) in axes(ty).iter().zip(&ty.shape).filter(|&(&axis, &extent)| axis < rank && extent != 1) {
            shape[axis] = extent;
        }
    }
    let stretched = |&operand: &Value| broadcast(builder, operand, &shape, axes(builder.ty(operand)));
    let operands = operands.iter().map(stretched).collect::<Result<Values>>()?;
    builder.add(elementwise, &operands)
}
