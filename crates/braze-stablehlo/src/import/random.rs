//! Random numbers.
//!
//! `rng` has no seed, and a graph has no hidden state. So each time that such an op runs, it asks the runtime for a key.

use super::compose::{broadcast, convert, with_number, zeros};
use super::{dynamic, exactly};
use crate::record::Operation;
use braze_ir::{
    BinaryOp, Builder, DType, Direction, Elementwise, HostCall, Op, RandomAlgorithm, Result, TensorType, UnaryOp,
    Value, Values,
};

pub(super) fn bit_generator(
    builder: &mut Builder,
    op: &Operation,
    operands: &[Value],
    results: &[TensorType],
) -> Result<Values> {
    let algorithm = match op.string("rng_algorithm")? {
        "THREE_FRY" => RandomAlgorithm::Threefry,
        // The default is XLA:CPU's.
        "DEFAULT" | "PHILOX" => RandomAlgorithm::Philox,
        other => return Err(op.invalid(format_args!("there is no algorithm {other}"))),
    };
    let [_, ty] = results else { return Err(op.invalid(format_args!("expected 2 results, got {}", results.len()))) };
    builder.add_many(Op::RandomBits { algorithm, ty: ty.clone() }, operands)
}

pub(super) fn rng(builder: &mut Builder, op: &Operation, operands: &[Value], result: &TensorType) -> Result<Value> {
    let [a, b, shape] = exactly(op, operands)?;
    dynamic::agree(builder, op, "shape", shape, &result.shape)?;
    let scalar = TensorType::scalar(result.dtype);
    if let Some(ty) = [a, b].map(|bound| builder.ty(bound)).into_iter().find(|&ty| *ty != scalar) {
        return Err(op.invalid(format_args!("expected `a` and `b` to be {scalar}, got {ty}")));
    }
    let bounds = [broadcast(builder, a, &result.shape, [])?, broadcast(builder, b, &result.shape, [])?];

    let word = TensorType::new(DType::U64, &[1]);
    let call = HostCall { function: HostCall::FRESH_KEY, results: vec![word.clone()], has_effects: true };
    let (key, counter) = (builder.add(Op::HostCall(Box::new(call)), &[])?, zeros(builder, &word)?);
    let state = builder.add(Op::Concatenate(0), &[key, counter])?;
    let ty = TensorType::new(DType::U64, &result.shape);
    let bits = builder.add_many(Op::RandomBits { algorithm: RandomAlgorithm::Threefry, ty }, &[state])?[1];
    match (op.string("rng_distribution")?, result.dtype) {
        ("UNIFORM", dtype) if dtype.is_float() => uniform_floats(builder, bits, bounds),
        ("UNIFORM", dtype) if !dtype.is_complex() => uniform_integers(builder, bits, bounds),
        ("NORMAL", dtype) if dtype.is_float() => normal(builder, bits, bounds),
        (distribution, dtype) => Err(op.invalid(format_args!("there is no distribution {distribution} of {dtype}"))),
    }
}

/// The bounds as `dtype`, and their difference.
fn start_and_width(builder: &mut Builder, [low, high]: [Value; 2], dtype: DType) -> Result<[Value; 2]> {
    let (low, high) = (convert(builder, low, dtype)?, convert(builder, high, dtype)?);
    Ok([low, builder.add(BinaryOp::Subtract, &[high, low])?])
}

fn uniform_integers(builder: &mut Builder, bits: Value, bounds: [Value; 2]) -> Result<Value> {
    let [start, width] = start_and_width(builder, bounds, DType::U64)?;
    let offset = builder.add(BinaryOp::Remainder, &[bits, width])?;
    let sample = builder.add(BinaryOp::Add, &[start, offset])?;
    convert(builder, sample, builder.ty(bounds[0]).dtype)
}

/// f64 strictly between 0 and 1.
fn fractions(builder: &mut Builder, bits: Value) -> Result<Value> {
    let high_bits = with_number(builder, BinaryOp::ShiftRightLogical, bits, 12.0)?;
    let whole = convert(builder, high_bits, DType::F64)?;
    let centered = with_number(builder, BinaryOp::Add, whole, 0.5)?;
    with_number(builder, BinaryOp::Multiply, centered, f64::EPSILON)
}

fn uniform_floats(builder: &mut Builder, bits: Value, [low, high]: [Value; 2]) -> Result<Value> {
    let ([start, width], fraction) = (start_and_width(builder, [low, high], DType::F64)?, fractions(builder, bits)?);
    let sample = builder.add(Elementwise::Fma, &[fraction, width, start])?;
    let sample = convert(builder, sample, builder.ty(low).dtype)?;
    // Rounding may reach the upper bound, which is excluded.
    let is_inside = builder.add(Direction::Lt, &[sample, high])?;
    builder.add(Elementwise::Select, &[is_inside, sample, low])
}

fn normal(builder: &mut Builder, bits: Value, [mean, deviation]: [Value; 2]) -> Result<Value> {
    let fraction = fractions(builder, bits)?;
    let doubled = with_number(builder, BinaryOp::Multiply, fraction, 2.0)?;
    let signed = with_number(builder, BinaryOp::Subtract, doubled, 1.0)?;
    let quantile = builder.add(UnaryOp::ErfInv, &[signed])?;
    let standard = with_number(builder, BinaryOp::Multiply, quantile, std::f64::consts::SQRT_2)?;
    let terms = [standard, convert(builder, deviation, DType::F64)?, convert(builder, mean, DType::F64)?];
    let sample = builder.add(Elementwise::Fma, &terms)?;
    convert(builder, sample, builder.ty(mean).dtype)
}
