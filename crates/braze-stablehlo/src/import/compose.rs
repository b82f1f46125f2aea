//! Shorthands for writing an op that the graph lacks in terms of those that it has.

use braze_ir::{
    BinaryOp, Builder, DType, Dims, Direction, Elementwise, Graph, Op, Padding, Region, Result, Scalar, SliceAxis,
    TensorType, UnaryOp, Value, Values,
};

pub(super) fn convert(builder: &mut Builder, value: Value, dtype: DType) -> Result<Value> {
    if builder.ty(value).dtype == dtype { Ok(value) } else { builder.add(Elementwise::Convert(dtype), &[value]) }
}

/// Narrow floats become f32, and other values stay as they are.
pub(super) fn widen(builder: &mut Builder, value: Value) -> Result<Value> {
    let dtype = builder.ty(value).dtype;
    convert(builder, value, if dtype.is_float() && dtype.bits() < 32 { DType::F32 } else { dtype })
}

pub(super) fn zeros(builder: &mut Builder, ty: &TensorType) -> Result<Value> {
    builder.splat(Scalar::from_bits(ty.dtype, 0), &ty.shape)
}

/// A constant of the type of `model`.
pub(super) fn filled(builder: &mut Builder, model: Value, number: f64) -> Result<Value> {
    let TensorType { dtype, shape } = builder.ty(model).clone();
    builder.splat(Scalar::from_f64(dtype, number), &shape)
}

/// Applies an op to a value and a constant.
pub(super) fn with_number(builder: &mut Builder, op: impl Into<Op>, value: Value, number: f64) -> Result<Value> {
    let constant = filled(builder, value, number)?;
    builder.add(op, &[value, constant])
}

pub(super) fn iota(builder: &mut Builder, dtype: DType, shape: &[usize], axis: usize) -> Result<Value> {
    builder.add(Op::Iota { ty: TensorType::new(dtype, shape), axis }, &[])
}

pub(super) fn broadcast(
    builder: &mut Builder,
    value: Value,
    shape: &[usize],
    axes: impl IntoIterator<Item = usize>,
) -> Result<Value> {
    let axes: Dims = axes.into_iter().collect();
    if builder.ty(value).shape[..] == *shape && axes.iter().copied().eq(0..shape.len()) {
        return Ok(value);
    }
    builder.add(Op::Broadcast { shape: shape.into(), axes }, &[value])
}

pub(super) fn reshape(builder: &mut Builder, value: Value, shape: &[usize]) -> Result<Value> {
    builder.add(Op::Reshape(shape.into()), &[value])
}

/// Slices one axis, and keeps the others whole.
pub(super) fn slice_along(builder: &mut Builder, value: Value, axis: usize, slice: SliceAxis) -> Result<Value> {
    let pick = |(position, &count)| if position == axis { slice } else { SliceAxis { start: 0, count, stride: 1 } };
    builder.add(Op::Slice(builder.ty(value).shape.iter().enumerate().map(pick).collect()), &[value])
}

/// Adds zeros at the ends of the last axis.
pub(super) fn pad_last(builder: &mut Builder, value: Value, low: i64, high: i64) -> Result<Value> {
    let mut padding = vec![Padding::default(); builder.ty(value).rank().saturating_sub(1)];
    padding.push(Padding { low, high, interior: 0 });
    let zero = zeros(builder, &TensorType::scalar(builder.ty(value).dtype))?;
    builder.add(Op::Pad(padding), &[value, zero])
}

/// The value where the mask holds, and zero elsewhere.
pub(super) fn masked(builder: &mut Builder, mask: Value, value: Value) -> Result<Value> {
    let zero = zeros(builder, &builder.ty(value).clone())?;
    builder.add(Elementwise::Select, &[mask, value, zero])
}

/// Whether the index along the first axis stands in this relation to the index along the second.
pub(super) fn index_mask(
    builder: &mut Builder,
    shape: &[usize],
    direction: Direction,
    [first, second]: [usize; 2],
) -> Result<Value> {
    let indices = [iota(builder, DType::I64, shape, first)?, iota(builder, DType::I64, shape, second)?];
    builder.add(direction, &indices)
}

/// The region that applies an op to two elements.
pub(super) fn combiner(builder: &Builder, op: BinaryOp, dtype: DType) -> Result<Region> {
    let (mut body, ty) = (Builder::new(), TensorType::scalar(dtype));
    body.set_location(builder.location().clone());
    let terms = [body.parameter(ty.clone())?, body.parameter(ty.clone())?];
    let total = body.add(op, &terms)?;
    Ok(body.finish(&[total]).into())
}

/// The region that adds two elements, and the element that a sum starts from.
pub(super) fn addition(builder: &mut Builder, dtype: DType) -> Result<(Region, Value)> {
    Ok((combiner(builder, BinaryOp::Add, dtype)?, zeros(builder, &TensorType::scalar(dtype))?))
}

/// The axes ascend.
pub(super) fn sum(builder: &mut Builder, value: Value, axes: impl IntoIterator<Item = usize>) -> Result<Value> {
    let (body, zero) = addition(builder, builder.ty(value).dtype)?;
    builder.add(Op::Reduce { axes: axes.into_iter().collect(), body, any_order: false }, &[value, zero])
}

pub(super) fn parts(builder: &mut Builder, value: Value) -> Result<[Value; 2]> {
    Ok([builder.add(UnaryOp::Real, &[value])?, builder.add(UnaryOp::Imag, &[value])?])
}

pub(super) fn conjugate(builder: &mut Builder, value: Value) -> Result<Value> {
    if !builder.ty(value).dtype.is_complex() {
        return Ok(value);
    }
    let [real, imaginary] = parts(builder, value)?;
    let negated = builder.add(UnaryOp::Negate, &[imaginary])?;
    builder.add(BinaryOp::Complex, &[real, negated])
}

/// A builder for a region that takes parameters of these types.
pub(super) fn region_builder(
    outer: &Builder,
    types: impl IntoIterator<Item = TensorType>,
) -> Result<(Builder, Values)> {
    let mut builder = Builder::new();
    builder.set_location(outer.location().clone());
    let parameters = types.into_iter().map(|ty| builder.parameter(ty)).collect::<Result<_>>()?;
    Ok((builder, parameters))
}

pub(super) fn types_of<'g>(
    graph: &'g Graph,
    values: &'g [Value],
) -> impl Iterator<Item = TensorType> + Clone + use<'g> {
    values.iter().map(|&value| graph.ty(value).clone())
}
