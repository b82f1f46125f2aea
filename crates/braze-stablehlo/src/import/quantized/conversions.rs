//! Between storage integers and what they stand for. A narrow float is computed in f32, as in StableHLO's own lowering.

use crate::quantization::Quantization;
use braze_ir::formula::Emit;
use braze_ir::{BinaryOp, Builder, DType, Literal, Op, Result, Scalar, TensorType, Value};

/// `value op number`, with a number for each index along `axis`, or one for all.
pub(super) fn by_channel(
    builder: &mut Builder,
    op: BinaryOp,
    value: Value,
    axis: Option<usize>,
    numbers: &[f64],
) -> Result<Value> {
    let TensorType { dtype, shape } = builder.ty(value).clone();
    let scalar = |channel: usize| Scalar::from_f64(dtype, numbers[channel]);
    let neutral = if matches!(op, BinaryOp::Add | BinaryOp::Subtract) { 0.0 } else { 1.0 };
    if numbers.iter().all(|&number| number == neutral) {
        return Ok(value);
    }
    let Some(axis) = axis.filter(|_| numbers.iter().any(|&number| number != numbers[0])) else {
        return builder.with_constant(op, value, scalar(0));
    };
    let list =
        builder.add(Op::Constant(Literal::from_scalars(TensorType::new(dtype, &[numbers.len()]), scalar)), &[])?;
    let spread = builder.broadcast(list, &shape, &[axis])?;
    builder.add(op, &[value, spread])
}

pub(super) fn scales(quantization: &Quantization) -> Vec<f64> {
    quantization.channels.iter().map(|channel| channel.scale.to_f64()).collect()
}

pub(super) fn zero_points(quantization: &Quantization) -> Vec<f64> {
    quantization.channels.iter().map(|channel| channel.zero_point as f64).collect()
}

pub(super) fn dequantize(builder: &mut Builder, integers: Value, from: &Quantization) -> Result<Value> {
    // The difference has to be exact, and may not fit the storage.
    let working = from.expressed.widened();
    let exact = if from.is_symmetric() || working.holds(from.storage) { working } else { DType::F64 };
    let wide = builder.convert(integers, exact)?;
    let steps = by_channel(builder, BinaryOp::Subtract, wide, from.axis, &zero_points(from))?;
    let steps = builder.convert(steps, working)?;
    let floats = by_channel(builder, BinaryOp::Multiply, steps, from.axis, &scales(from))?;
    builder.convert(floats, from.expressed)
}

pub(super) fn quantize(builder: &mut Builder, floats: Value, to: &Quantization) -> Result<Value> {
    let floats = builder.widen(floats)?;
    let steps = by_channel(builder, BinaryOp::Divide, floats, to.axis, &scales(to))?;
    round_steps(builder, steps, to)
}

/// The integers for floats that have been divided by their scales.
pub(super) fn round_steps(builder: &mut Builder, steps: Value, to: &Quantization) -> Result<Value> {
    let shifted = by_channel(builder, BinaryOp::Add, steps, to.axis, &zero_points(to))?;
    let [least, most] = to.range.map(|bound| bound as f64);
    Ok(builder.formula([shifted], |[shifted]| shifted.max(least).min(most).round().convert(to.storage)))
}
