//! Elementwise ops: the dispatch, comparisons, and the ops on bools and integers.

use crate::convert::{convert, format_of, from_bool, from_integer};
use crate::random::threefry;
use crate::{complex, float};
use braze_ir::{BinaryOp, DType, Direction, Elementwise, Literal, Scalar, TensorType, UnaryOp};
use std::cmp::Ordering;

pub fn map(op: Elementwise, operands: &[Literal], ty: &TensorType) -> Literal {
    Literal::from_scalars(ty.clone(), |position| apply(op, |which| operands[which].get(position)))
}

pub fn apply(op: Elementwise, operand: impl Fn(usize) -> Scalar) -> Scalar {
    let first = operand(0);
    match op {
        Elementwise::Unary(op) if first.dtype().is_complex() => complex::unary(op, first),
        Elementwise::Binary(op) if first.dtype().is_complex() => complex::binary(op, first, operand(1)),
        Elementwise::Binary(BinaryOp::Complex) => {
            Scalar::from_parts(op.result_dtype(first.dtype()), [first, operand(1)])
        }
        Elementwise::Unary(op) if first.dtype().is_float() => float::unary(op, first),
        Elementwise::Unary(op) => integer_unary(op, first),
        Elementwise::Binary(op) if first.dtype().is_float() => float::binary(op, first, operand(1)),
        Elementwise::Binary(op) => integer_binary(op, first, operand(1)),
        Elementwise::Fma => float::fma(first, operand(1), operand(2)),
        Elementwise::MultiplyAdd(_) => unreachable!("no program has the ops of a back end"),
        Elementwise::Compare { direction, total_order } => compare(direction, total_order, first, operand(1)),
        Elementwise::Select => operand(if first.bits() != 0 { 1 } else { 2 }),
        Elementwise::Convert(dtype) => convert(dtype, first),
        Elementwise::Bitcast(dtype) if dtype == first.dtype() => first,
        Elementwise::Bitcast(dtype) => Scalar::from_bits(dtype, first.bits()),
        Elementwise::ReducePrecision { exponent_bits, mantissa_bits } => {
            float::reduce_precision(first, exponent_bits.into(), mantissa_bits.into())
        }
        Elementwise::Threefry { second_word } => {
            let word = |which| operand(which).bits() as u32;
            let block = threefry([word(0), word(1)], [word(2), word(3)]);
            Scalar::from_bits(DType::U32, block[usize::from(second_word)].into())
        }
    }
}

/// Integers that are ordered as IEEE 754's totalOrder orders floats, and as other dtypes are anyway.
pub fn total_order_key(value: Scalar) -> i128 {
    if !value.dtype().is_float() {
        return value.to_i128();
    }
    let value = if format_of(value.dtype()).is_symmetric() { value } else { convert(DType::F32, value) };
    let sign = float::sign_bit(value.dtype());
    let magnitude = i128::from(value.bits() & !sign);
    if value.bits() & sign == 0 { magnitude } else { -1 - magnitude }
}

fn compare(direction: Direction, total_order: bool, a: Scalar, b: Scalar) -> Scalar {
    let ordering = if a.dtype().is_complex() {
        complex::order(a, b)
    } else if a.dtype().is_float() && !total_order {
        a.to_f64().partial_cmp(&b.to_f64())
    } else {
        Some(total_order_key(a).cmp(&total_order_key(b)))
    };
    from_bool(match direction {
        Direction::Eq => ordering.is_some_and(Ordering::is_eq),
        Direction::Ne => ordering.is_none_or(Ordering::is_ne),
        Direction::Lt => ordering.is_some_and(Ordering::is_lt),
        Direction::Le => ordering.is_some_and(Ordering::is_le),
        Direction::Gt => ordering.is_some_and(Ordering::is_gt),
        Direction::Ge => ordering.is_some_and(Ordering::is_ge),
    })
}

fn integer_unary(op: UnaryOp, operand: Scalar) -> Scalar {
    let (dtype, x) = (operand.dtype(), operand.to_i128());
    let result = match op {
        UnaryOp::Abs => x.abs(),
        UnaryOp::Negate => -x,
        UnaryOp::Sign => x.signum(),
        UnaryOp::Not => !x,
        UnaryOp::Popcnt => operand.bits().count_ones().into(),
        UnaryOp::CountLeadingZeros => (operand.bits().leading_zeros() - (64 - dtype.bits())).into(),
        _ => unreachable!("the builder refuses {} of {dtype}", op.name()),
    };
    Scalar::from_bits(dtype, result as u64)
}

/// Computes in 128 bits and wraps. For bools, anything but zero is true, which makes a sum an or.
fn integer_binary(op: BinaryOp, left: Scalar, right: Scalar) -> Scalar {
    let (dtype, a, b) = (left.dtype(), left.to_i128(), right.to_i128());
    let width = dtype.bits();
    let distance = right.bits().min(width.into());
    let result = match op {
        BinaryOp::Add => a + b,
        BinaryOp::Subtract => a - b,
        BinaryOp::Multiply => a.wrapping_mul(b),
        BinaryOp::Divide => a.checked_div(b).unwrap_or(-1),
        BinaryOp::Remainder => a.checked_rem(b).unwrap_or(a),
        BinaryOp::Max => a.max(b),
        BinaryOp::Min => a.min(b),
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::ShiftLeft => a << distance,
        BinaryOp::ShiftRightLogical => i128::from(left.bits()) >> distance,
        BinaryOp::ShiftRightArithmetic => a << (128 - width) >> (128 - width) >> distance,
        BinaryOp::MulHi => a.wrapping_mul(b) >> width,
        BinaryOp::Power => integer_power(a, b),
        _ => unreachable!("the builder refuses {} of {dtype}", op.name()),
    };
    from_integer(dtype, result)
}

/// A negative exponent truncates the reciprocal, and gives 0 for a base of 0.
fn integer_power(base: i128, exponent: i128) -> i128 {
    if exponent == 0 {
        1
    } else if exponent < 0 {
        if base.abs() == 1 { integer_power(base, -exponent) } else { 0 }
    } else {
        let even_part = integer_power(base.wrapping_mul(base), exponent / 2);
        if exponent % 2 == 1 { even_part.wrapping_mul(base) } else { even_part }
    }
}
