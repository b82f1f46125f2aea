//! Keeps the order of axes that suits convolutions, whichever the program has.
//!
//! A convolution computes its result with the channels last, and hands on a transpose of that. An op that reads such
//! transposes is applied to their sources instead, and hands on a transpose in turn. So the channels stay last until the
//! next convolution, or until an op needs the program's order. No op is moved that would have to transpose another operand.

use crate::simplify::Simplifier;
use braze_ir::formula::Emit;
use braze_ir::{Convolution, Dims, Op, Result, TensorType, Value, Values, WindowAxis, extents_at, inverse_permutation};

/// Fewer channels fill too little of a vector, which then lies along a row of the image.
const MIN_CHANNELS: usize = 16;

/// An op on the sources of transposes, which gives the original op's results once they are transposed.
pub(super) struct Relaid {
    pub op: Op,
    pub operands: Values,
    permutation: Dims,
}

impl Relaid {
    pub fn of(cx: &mut Simplifier, op: &Op, operands: &[Value], result: &[usize]) -> Result<Option<Self>> {
        if let Op::Convolution(spec) = op {
            return Ok(convolution(cx, spec, operands, result));
        }
        let chosen = operands.iter().find(|operand| cx.known.relaid.contains(operand));
        let Some((source, permutation)) = chosen.and_then(|&operand| transposed(cx, operand)) else { return Ok(None) };
        let Some((op, of_result)) = permuted(op, &permutation, &cx.shape(source)) else { return Ok(None) };
        let follows = |&operand: &Value| {
            cx.rank(operand) == 0
                || matches!(cx.definition(operand).op, Op::Broadcast { .. })
                || transposed(cx, operand).is_some_and(|(_, own)| own == permutation)
        };
        if !operands.iter().all(follows) {
            return Ok(None);
        }
        let inverse = inverse_permutation(&permutation);
        let operands = cx.each(operands, |cx, operand| match &cx.definition(operand).op {
            _ if cx.rank(operand) == 0 => Ok(operand),
            Op::Broadcast { shape, axes } => {
                let (shape, axes) = (extents_at(shape, &inverse), extents_at(&permutation, axes));
                cx.broadcast(cx.definition(operand).operands[0], &shape, &axes)
            }
            _ => Ok(cx.definition(operand).operands[0]),
        })?;
        Ok(Some(Self { op, operands, permutation: of_result }))
    }

    /// That of this op's result, given the original op's.
    pub fn type_for(&self, original: &TensorType) -> TensorType {
        TensorType::new(original.dtype, &extents_at(&original.shape, &inverse_permutation(&self.permutation)))
    }

    /// The original op's results, given those of this one.
    pub fn restore(&self, cx: &mut Simplifier, results: &[Value]) -> Result<Values> {
        cx.each(results, |cx, result| {
            let shape = cx.shape(result);
            if self.permutation.iter().filter(|&&axis| shape[axis] > 1).is_sorted() {
                return cx.reshape(result, &extents_at(&shape, &self.permutation));
            }
            let transpose = cx.transpose(result, &self.permutation)?;
            cx.known.relaid.insert(transpose);
            Ok(transpose)
        })
    }
}

fn transposed(cx: &Simplifier, value: Value) -> Option<(Value, Dims)> {
    let node = cx.definition(value);
    if let Op::Transpose(permutation) = &node.op { Some((node.operands[0], permutation.clone())) } else { None }
}

/// It reads its input where that lies. A depthwise one gains from channels that are last only if its input has them so.
fn convolution(cx: &Simplifier, spec: &Convolution, operands: &[Value], result: &[usize]) -> Option<Relaid> {
    let (mut new, mut operands, last) = (spec.clone(), Values::from_slice(operands), result.len() - 1);
    let (features, groups) = (result[spec.output_axes[1]], spec.feature_groups.max(spec.batch_groups));
    let is_depthwise = features == groups && cx.shape(operands[0])[spec.input_axes[1]] == groups;
    if features / if is_depthwise { 1 } else { groups } < MIN_CHANNELS {
        return None;
    }
    if let Some((source, permutation)) = transposed(cx, operands[0]) {
        (operands[0], new.input_axes) = (source, extents_at(&permutation, &spec.input_axes));
    }
    let mut order: Dims = (0..=last).collect();
    if groups == 1 || new.input_axes[1] == last {
        order.sort_by_key(|&axis| axis == spec.output_axes[1]);
    }
    let permutation = inverse_permutation(&order);
    new.output_axes = extents_at(&permutation, &spec.output_axes);
    (new != *spec).then(|| Relaid { op: Op::Convolution(Box::new(new)), operands, permutation })
}

/// The op for operands of the shape `source`, if it was for their transposes, and the permutation of its results.
fn permuted(op: &Op, permutation: &[usize], source: &[usize]) -> Option<(Op, Dims)> {
    fn by_axis<T: Copy>(attributes: &[T], permutation: &[usize]) -> Vec<T> {
        inverse_permutation(permutation).iter().map(|&axis| attributes[axis]).collect()
    }
    let sorted = |axes: &[usize]| {
        let mut axes = extents_at(permutation, axes);
        axes.sort_unstable();
        axes
    };
    // The elements of a fold must meet in the same order, unless its body is a monoid.
    let keeps_order = |window: &[WindowAxis]| {
        window.iter().zip(permutation).filter(|(axis, _)| axis.size > 1).map(|(_, axis)| axis).is_sorted()
    };
    let op = match op {
        Op::Elementwise(_) => op.clone(),
        Op::Pad(padding) => Op::Pad(by_axis(padding, permutation)),
        Op::Slice(axes) => Op::Slice(by_axis(axes, permutation)),
        Op::Reverse(axes) => Op::Reverse(sorted(axes)),
        Op::Concatenate(axis) => Op::Concatenate(permutation[*axis]),
        Op::ReduceWindow { window, body } if keeps_order(window) => {
            Op::ReduceWindow { window: by_axis(window, permutation), body: body.clone() }
        }
        Op::SelectAndScatter { window, select, scatter } if keeps_order(window) => Op::SelectAndScatter {
            window: by_axis(window, permutation),
            select: select.clone(),
            scatter: scatter.clone(),
        },
        Op::Reduce { axes, body, any_order } if body.as_monoid().is_some() => {
            let reduced = sorted(axes);
            let kept = permutation.iter().filter(|axis| !reduced.contains(axis));
            let permutation = kept.map(|&axis| axis - reduced.partition_point(|&other| other < axis)).collect();
            return Some((Op::Reduce { axes: reduced, body: body.clone(), any_order: *any_order }, permutation));
        }
        Op::Reshape(shape) => return reshaped(shape, permutation, source),
        _ => return None,
    };
    Some((op, Dims::from_slice(permutation)))
}

/// A reshape that splits axes, or joins those that are neighbours in the source too, as a norm over groups does.
fn reshaped(shape: &[usize], permutation: &[usize], source: &[usize]) -> Option<(Op, Dims)> {
    let mut old = permutation.iter().copied().filter(|&axis| source[axis] > 1);
    // By new axis: the source's axis at which its run starts.
    let (mut starts, mut start, mut latest, mut covered, mut reached) = (Dims::new(), 0, 0, 1, 1);
    for &extent in shape {
        if extent > 1 && covered == reached {
            start = old.next()?;
            (latest, covered) = (start, covered * source[start]);
        }
        reached *= extent;
        while covered % reached != 0 {
            let next =
                old.next().filter(|&next| next > latest && source[latest + 1..next].iter().all(|&it| it == 1))?;
            (latest, covered) = (next, covered * source[next]);
        }
        starts.push(start);
    }
    let mut order: Dims = (0..shape.len()).collect();
    order.sort_by_key(|&axis| starts[axis]);
    Some((Op::Reshape(extents_at(shape, &order)), inverse_permutation(&order)))
}
