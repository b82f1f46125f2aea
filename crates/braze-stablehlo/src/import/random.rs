//! Random numbers.
//!
//! `rng` has no seed, and a graph has no hidden state. So each time that such an op runs, it asks the runtime for a key.

use super::{Importer, Site, dynamic};
use braze_ir::formula::{Emit, Term};
use braze_ir::{BinaryOp, Builder, DType, HostCall, Op, RandomAlgorithm, Result, TensorType, UnaryOp, Value, Values};

pub(super) fn algorithm(op: &Site) -> Result<RandomAlgorithm> {
    match op.string("rng_algorithm")? {
        "THREE_FRY" => Ok(RandomAlgorithm::Threefry),
        // The default is XLA:CPU's.
        "DEFAULT" | "PHILOX" => Ok(RandomAlgorithm::Philox),
        other => Err(op.invalid(format_args!("there is no algorithm {other}"))),
    }
}

pub(super) fn bit_generator(builder: &mut Builder, op: &Site) -> Result<Values> {
    let algorithm = algorithm(op)?;
    let results = op.result_types()?;
    let [_, ty] = &results[..] else {
        return Err(op.invalid(format_args!("expected 2 results, got {}", results.len())));
    };
    builder.add_many(Op::RandomBits { algorithm, ty: ty.clone() }, op.inputs)
}

pub(super) fn rng<'a>(
    importer: &Importer<'_, 'a>,
    builder: &mut Builder,
    op: &Site<'_, 'a>,
    result: &TensorType,
) -> Result<Value> {
    let [a, b, shape] = op.inputs()?;
    dynamic::agree(builder, op, "shape", shape, &result.shape)?;
    let scalar = TensorType::scalar(result.dtype);
    if let Some(ty) = [a, b].map(|bound| builder.ty(bound)).into_iter().find(|&ty| *ty != scalar) {
        return Err(op.invalid(format_args!("expected `a` and `b` to be {scalar}, got {ty}")));
    }
    let [a, b] = [builder.fill(a, &result.shape)?, builder.fill(b, &result.shape)?];

    let word = TensorType::new(DType::U64, &[1]);
    let call = HostCall { function: HostCall::FRESH_KEY, results: vec![word.clone()], has_effects: true };
    let (key, counter) =
        (importer.call_once(builder, op, Op::HostCall(Box::new(call)), &[])?[0], builder.zeros(&word)?);
    let state = builder.add(Op::Concatenate(0), &[key, counter])?;
    let ty = TensorType::new(DType::U64, &result.shape);
    let bits = builder.add_many(Op::RandomBits { algorithm: RandomAlgorithm::Threefry, ty }, &[state])?[1];
    match (op.string("rng_distribution")?, result.dtype) {
        ("UNIFORM", dtype) if dtype.is_float() => Ok(builder.formula([bits, a, b], uniform_floats)),
        ("UNIFORM", dtype) if !dtype.is_complex() => Ok(builder.formula([bits, a, b], uniform_integers)),
        ("NORMAL", dtype) if dtype.is_float() => Ok(builder.formula([bits, a, b], normal)),
        (distribution, dtype) => Err(op.invalid(format_args!("there is no distribution {distribution} of {dtype}"))),
    }
}

/// The bounds as `dtype`, and their difference.
fn start_and_width([low, high]: [Term; 2], dtype: DType) -> [Term; 2] {
    let low = low.convert(dtype);
    [low, high.convert(dtype) - low]
}

fn uniform_integers([bits, low, high]: [Term; 3]) -> Term {
    let [start, width] = start_and_width([low, high], DType::U64);
    (start + bits.with(BinaryOp::Remainder, width)).convert(low.dtype())
}

/// f64 strictly between 0 and 1.
fn fractions(bits: Term) -> Term {
    (bits.with(BinaryOp::ShiftRightLogical, 12.0).convert(DType::F64) + 0.5) * f64::EPSILON
}

fn uniform_floats([bits, low, high]: [Term; 3]) -> Term {
    let [start, width] = start_and_width([low, high], DType::F64);
    let sample = fractions(bits).fma(width, start).convert(low.dtype());
    // Rounding may reach the upper bound, which is excluded.
    sample.lt(high).select(sample, low)
}

fn normal([bits, mean, deviation]: [Term; 3]) -> Term {
    let standard = (fractions(bits) * 2.0 - 1.0).apply(UnaryOp::ErfInv, &[]) * std::f64::consts::SQRT_2;
    standard.fma(deviation.convert(DType::F64), mean.convert(DType::F64)).convert(mean.dtype())
}
