//! Quantized dots and convolutions.
//!
//! The spec dequantizes both operands. Where the scales are constant along the summed axes they can leave the sum, and
//! what remains is exact in integers. With `K` terms, and zero points `a` and `b`:
//!
//! ```text
//! Σ (l - a)(r - b) = (Σ l r - a Σ r) - b (Σ l - K a)
//! ```

use super::conversions::{by_channel, round_steps, scales, zero_points};
use crate::import::Site;
use crate::import::algorithm::Algorithm;
use crate::import::dots::multiply_into;
use crate::quantization::{Quantization, full_range};
use braze_ir::formula::Emit;
use braze_ir::{
    BinaryOp, Builder, Convolution, DType, Dims, DotDims, Error, Op, Padding, Result, TensorType, Value, extents_at,
    saturating_elements,
};

/// Each side of the identity is at most 255² K for bytes, and so is each of its brackets and products.
const MAX_TERMS: usize = i32::MAX as usize / (255 * 255);

/// A scale that was meant to be the product of two others is within this of it, once all three are rounded to f32.
const SCALE_TOLERANCE: f64 = 2.0 * f32::EPSILON as f64;

/// Where the axes of the right operand go.
struct Axes {
    summed: Dims,
    /// The others, in order, each with the result's axis.
    kept: Vec<(usize, usize)>,
}

fn dot_axes(dims: &DotDims, [left_rank, rank]: [usize; 2]) -> Axes {
    let free = dims.free_axes(1, rank).into_iter().zip(left_rank - dims.contracting[0].len()..);
    let mut kept: Vec<_> = dims.batch[1].iter().copied().zip(0..).chain(free).collect();
    kept.sort_unstable();
    Axes { summed: dims.contracting[1].clone(), kept }
}

fn kernel_axes(spec: &Convolution) -> Axes {
    Axes { summed: spec.kernel_axes[1..].into(), kept: vec![(spec.kernel_axes[0], spec.output_axes[1])] }
}

/// `product` is a dot or a convolution, and `operands` are the first two of `op`.
pub(in crate::import) fn contraction(
    builder: &mut Builder,
    op: &Site,
    product: Op,
    operands: [Value; 2],
) -> Result<Value> {
    let (&[left_id, right_id, ..], result_id) = (&op.operands[..], op.results.start) else {
        return Err(op.invalid("expected tensors as the operands"));
    };
    let declared = op.result_type()?;
    let [left, right, result] = [left_id, right_id, result_id].map(|id| op.quantization(id));
    let Some(right) = right else { return Err(op.mismatch("a quantized right operand", [left_id, right_id])) };
    if left.is_some() != result.is_some() {
        return Err(
            op.mismatch("both the left operand and the result to be quantized, or neither", [left_id, result_id])
        );
    }
    for (id, quantization, own) in [(left_id, left, builder.dtype(operands[0])), (result_id, result, declared.dtype)] {
        if quantization.map_or(own, |it| it.expressed) != right.expressed {
            return Err(op.mismatch("one expressed dtype", [id, right_id]));
        }
    }

    // Axes and shapes are checked before anything relies on them, by a builder that is thrown away.
    let (mut scratch, floats) = builder.region(operands.map(|it| TensorType::new(DType::F32, &builder.shape(it))))?;
    let sum = scratch.add(product.clone(), &floats)?;
    if scratch.shape(sum) != declared.shape {
        let (shape, declared) = (scratch.shape(sum), &op.types[result_id as usize]);
        return Err(op.invalid(format_args!("gives the shape {shape:?}, but declares a {declared}")));
    }

    let axes = match &product {
        Op::Convolution(spec) => kernel_axes(spec),
        Op::Dot(dims) => dot_axes(dims, operands.map(|operand| builder.rank(operand))),
        _ => return Err(Error::internal(format_args!("op {} is no contraction", op.name.name))),
    };
    let axis = right.axis.map(|axis| match axes.kept.iter().find(|&&(own, _)| own == axis) {
        Some(&(_, in_result)) => Ok(in_result),
        None => Err(op.invalid(format_args!("the right operand is quantized along axis {axis}, which is summed"))),
    });
    let axis = axis.transpose()?;
    let terms = saturating_elements(&extents_at(&builder.shape(operands[1]), &axes.summed));
    if let (Some(left), Some(result)) = (left, result)
        && left.storage.bits().max(right.storage.bits()) <= 8
        && terms <= MAX_TERMS
        && left.axis.is_none()
        // The spec gives the right operand of a dot no zero point.
        && (right.is_symmetric() || matches!(product, Op::Convolution(_)))
        && (result.axis.is_none() || result.axis == axis)
        && Algorithm::of(op)?.is_none()
    {
        let sum = integer_sum(builder, product, operands, [left, right], &axes, axis, terms)?;
        return requantize(builder, sum, [left, right, result], axis);
    }
    let floats = op.dequantized(builder, &operands)?;
    let sum = multiply_into(builder, op, product, [floats[0], floats[1]], right.expressed)?;
    op.quantized_as(builder, result_id, sum)
}

/// `axes` are those of the right operand, whose channels lie along `axis` of the result.
fn integer_sum(
    builder: &mut Builder,
    mut product: Op,
    [mut lhs, rhs]: [Value; 2],
    [left, right]: [&Quantization; 2],
    axes: &Axes,
    axis: Option<usize>,
    terms: usize,
) -> Result<Value> {
    let left_zero = left.channels[0].zero_point;
    if let Op::Convolution(spec) = &mut product
        && left_zero != 0
    {
        lhs = pad_with(builder, lhs, left_zero, spec)?;
    }
    let mut sum = builder.add(product.clone().with_accumulator(Some(DType::I32)), &[lhs, rhs])?;
    let shape = builder.shape(sum);
    if left_zero != 0 {
        let sums = operand_sums(builder, rhs, axes, &shape)?;
        let correction = builder.with_integer(BinaryOp::Multiply, sums, left_zero)?;
        sum = builder.add(BinaryOp::Subtract, &[sum, correction])?;
    }
    if let Op::Convolution(spec) = &product
        && !right.is_symmetric()
    {
        let sums = window_sums(builder, spec, [lhs, rhs], &shape)?;
        let sums = builder.with_integer(BinaryOp::Subtract, sums, terms as i64 * left_zero)?;
        let correction = by_channel(builder, BinaryOp::Multiply, sums, axis, &zero_points(right))?;
        sum = builder.add(BinaryOp::Subtract, &[sum, correction])?;
    }
    Ok(sum)
}

/// Takes the padding out of a convolution, since it stands for 0, which is stored as the zero point.
fn pad_with(builder: &mut Builder, input: Value, zero_point: i64, spec: &mut Convolution) -> Result<Value> {
    let mut padding = vec![Padding::default(); builder.rank(input)];
    for (&axis, window) in spec.input_axes[2..].iter().zip(&mut spec.window) {
        padding[axis] = std::mem::take(&mut window.padding);
    }
    let filler = builder.integer(builder.dtype(input), zero_point, &[])?;
    builder.add(Op::Pad(padding), &[input, filler])
}

/// For each element of the result, the sum of the operand's elements that go into it.
fn operand_sums(builder: &mut Builder, operand: Value, axes: &Axes, shape: &[usize]) -> Result<Value> {
    let mut summed = axes.summed.clone();
    summed.sort_unstable();
    let wide = builder.convert(operand, DType::I32)?;
    let sums = builder.sum(wide, &summed)?;
    builder.broadcast(sums, shape, &axes.kept.iter().map(|&(_, in_result)| in_result).collect::<Dims>())
}

/// The same for the input of a convolution: one filter of ones for each group, whose features then share its result.
fn window_sums(
    builder: &mut Builder,
    spec: &Convolution,
    [input, kernel]: [Value; 2],
    shape: &[usize],
) -> Result<Value> {
    let (groups, features, mut filters) =
        (spec.feature_groups * spec.batch_groups, spec.output_axes[1], builder.shape(kernel));
    filters[spec.kernel_axes[0]] = groups;
    let ones = builder.integer(builder.dtype(kernel), 1, &filters)?;
    let sums = builder.add(
        Op::Convolution(Box::new(Convolution { accumulator: Some(DType::I32), ..spec.clone() })),
        &[input, ones],
    )?;
    let mut grouped = builder.shape(sums);
    grouped.insert(features + 1, shape[features] / groups);
    let axes: Dims = (0..grouped.len()).filter(|&axis| axis != features + 1).collect();
    let repeated = builder.broadcast(sums, &grouped, &axes)?;
    builder.reshape(repeated, shape)
}

/// The result's integers, from sums whose scale is the product of the operands'.
fn requantize(
    builder: &mut Builder,
    sums: Value,
    [left, right, result]: [&Quantization; 3],
    axis: Option<usize>,
) -> Result<Value> {
    let (left_scale, result_scales) = (scales(left)[0], scales(result));
    let ratio = |(right, result): (f64, &f64)| left_scale * right / result;
    let ratios: Vec<f64> = scales(right).into_iter().zip(result_scales.iter().cycle()).map(ratio).collect();
    let is_plain = result.storage == DType::I32 && result.range == full_range(DType::I32) && result.is_symmetric();
    if is_plain && ratios.iter().all(|ratio| (ratio - 1.0).abs() <= SCALE_TOLERANCE) {
        return Ok(sums);
    }
    let floats = builder.convert(sums, result.expressed.widened())?;
    let steps = by_channel(builder, BinaryOp::Multiply, floats, axis, &ratios)?;
    round_steps(builder, steps, result)
}
