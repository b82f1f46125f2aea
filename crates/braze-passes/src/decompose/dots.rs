//! Dots.

use crate::simplify::{Simplifier, is_empty};
use braze_ir::formula::Emit;
use braze_ir::{
    BinaryOp, DType, Dims, DotDims, Graph, Node, Op, Padding, Result, SliceAxis, Value, Word, without_axes,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The dots that only a transpose reads, which puts an axis of their left operand last.
pub(super) fn dots_read_transposed(graph: &Graph) -> FxHashSet<Value> {
    let puts_left_last = |node: &Node| {
        let (Op::Transpose(permutation), &[dot]) = (&node.op, &node.operands[..]) else { return false };
        let Node { op: Op::Dot(dims), operands, .. } = graph.definition(dot) else { return false };
        let left_axes = dims.batch[0].len()..graph.ty(operands[0]).rank() - dims.contracting[0].len();
        permutation.last().is_some_and(|last| left_axes.contains(last))
    };
    let (transposes, others) = (graph.nodes().iter().filter(|node| puts_left_last(node)), graph.nodes().iter());
    let mut dots: FxHashSet<Value> = transposes.map(|node| node.operands[0]).collect();
    if !dots.is_empty() {
        for value in others.filter(|node| !puts_left_last(node)).flat_map(|node| &node.operands).chain(graph.results())
        {
            dots.remove(value);
        }
    }
    dots
}

/// The dots of which only slices are read, each with a box around those that leaves out a quarter or more. The gradient
/// of a layer that reads a concatenation has such a dot, unless every piece needs its gradient.
pub(super) fn dots_read_in_part(graph: &Graph) -> FxHashMap<Value, Vec<SliceAxis>> {
    fn slice_of_dot<'a>(graph: &Graph, node: &'a Node) -> Option<&'a [SliceAxis]> {
        let Op::Slice(axes) = &node.op else { return None };
        matches!(graph.definition(node.operands[0]).op, Op::Dot(_)).then_some(axes)
    }
    let mut boxes = FxHashMap::<Value, Vec<SliceAxis>>::default();
    if graph.nodes().iter().all(|node| slice_of_dot(graph, node).is_none()) {
        return boxes;
    }
    let others = graph.nodes().iter().filter(|node| slice_of_dot(graph, node).is_none());
    let read: FxHashSet<Value> = others.flat_map(|node| &node.operands).chain(graph.results()).copied().collect();
    let end = |axis: &SliceAxis| axis.start + (axis.count - 1) * axis.stride + 1;
    for node in graph.nodes() {
        let is_read = || read.contains(&node.result(0)) && !is_empty(graph.ty(node.result(0)));
        let Some(axes) = slice_of_dot(graph, node).filter(|_| is_read()) else { continue };
        for (held, axis) in boxes.entry(node.operands[0]).or_insert_with(|| axes.to_vec()).iter_mut().zip(axes) {
            let start = held.start.min(axis.start);
            *held = SliceAxis { start, count: end(held).max(end(axis)) - start, stride: 1 };
        }
    }
    let kept = |axes: &[SliceAxis]| axes.iter().map(|axis| axis.count).product::<usize>();
    boxes.retain(|&dot, axes| !read.contains(&dot) && kept(axes) <= graph.ty(dot).elements() / 4 * 3);
    boxes
}

/// A dot whose results outside the box are zero. The slices that read it cancel that padding.
pub(super) fn add_part_of_dot(
    cx: &mut Simplifier,
    dims: &DotDims,
    mut operands: [Value; 2],
    part: &[SliceAxis],
) -> Result<Value> {
    let shape = dims.result_shape([&cx.shape(operands[0]), &cx.shape(operands[1])]);
    if !cx.is_empty(operands[0]) {
        let (batch, mut free) = (&part[..dims.batch[0].len()], part[dims.batch[0].len()..].iter());
        for (side, operand) in operands.iter_mut().enumerate() {
            let own = dims.free_axes(side, cx.rank(*operand)).into_iter().zip(free.by_ref());
            let slices = dims.batch[side].iter().copied().zip(batch).chain(own).map(|(axis, &slice)| (axis, slice));
            *operand = cx.slice(*operand, slices)?;
        }
    }
    let dot = add_dot(cx, dims, operands)?;
    if cx.shape(dot) == shape {
        return Ok(dot);
    }
    let around = |(axis, extent): (&SliceAxis, usize)| Padding {
        low: axis.start as i64,
        high: (extent - axis.start - axis.count) as i64,
        interior: 0,
    };
    let zero = cx.integer(cx.dtype(dot), 0, &[])?;
    cx.pad(dot, zero, &part.iter().zip(shape).map(around).collect::<Vec<_>>())
}

/// Makes every `Dot` of the core form. The operands may be empty along the contracting axes.
pub fn add_dot(cx: &mut Simplifier, dims: &DotDims, operands: [Value; 2]) -> Result<Value> {
    let (dtype, left_shape) = (dims.accumulator.unwrap_or(cx.dtype(operands[0])), cx.shape(operands[0]));
    match dims.contracting[0].iter().map(|&axis| left_shape[axis]).product() {
        0 => cx.integer(dtype, 0, &dims.result_shape([&cx.shape(operands[0]), &cx.shape(operands[1])])),
        1usize if dims.word.is_none() => {
            let widened = [cx.convert(operands[0], dtype)?, cx.convert(operands[1], dtype)?];
            outer_product(cx, dims, widened)
        }
        _ if dtype.is_narrow_float() => {
            let dot = add_dot(cx, &DotDims { accumulator: Some(DType::F32), ..dims.clone() }, operands)?;
            cx.convert(dot, dtype)
        }
        _ => cx.builder.add(Op::Dot(Box::new(dims.clone())), &operands),
    }
}

/// The same dot, but stored with the right operand's free axes before the left one's. `add` makes that one.
pub fn swapped(
    cx: &mut Simplifier,
    dims: &DotDims,
    [left, right]: [Value; 2],
    add: impl FnOnce(&mut Simplifier, &DotDims, [Value; 2]) -> Result<Value>,
) -> Result<Value> {
    let mut swapped = dims.clone();
    swapped.batch.reverse();
    swapped.contracting.reverse();
    swapped.word = dims.word.map(Word::swapped);
    let dot = add(cx, &swapped, [right, left])?;
    let (batch_rank, rank) = (dims.batch[0].len(), cx.builder.ty(dot).rank());
    let first_left = batch_rank + dims.free_axes(1, cx.builder.ty(right).rank()).len();
    cx.transpose(dot, &(0..batch_rank).chain(first_left..rank).chain(batch_rank..first_left).collect::<Dims>())
}

fn outer_product(cx: &mut Simplifier, dims: &DotDims, mut operands: [Value; 2]) -> Result<Value> {
    let shape = dims.result_shape([&cx.shape(operands[0]), &cx.shape(operands[1])]);
    let mut next_free = dims.batch[0].len();
    for (side, operand) in operands.iter_mut().enumerate() {
        let own = cx.shape(*operand);
        let mut targets = Dims::from_elem(0, own.len());
        for (target, &axis) in dims.batch[side].iter().enumerate() {
            targets[axis] = target;
        }
        for axis in dims.free_axes(side, own.len()) {
            targets[axis] = next_free;
            next_free += 1;
        }
        let squeezed = cx.reshape(*operand, &without_axes(&own, &dims.contracting[side]))?;
        *operand = cx.broadcast(squeezed, &shape, &without_axes(&targets, &dims.contracting[side]))?;
    }
    cx.elementwise(BinaryOp::Multiply, &operands)
}
