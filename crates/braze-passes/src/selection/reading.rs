//! The ops that read few elements of sorted rows: what selecting those costs, and how it is done.

use super::view::{View, row_length};
use crate::simplify::Simplifier;
use braze_ir::formula::Emit;
use braze_ir::{BinaryOp, DType, Dims, GatherDims, Graph, Op, Result, SliceAxis, Value, Values, extents_at};
use smallvec::smallvec;

/// From this length on, a sort keeps the parts of a row in cache, and one of values alone beats most top-ks.
const LONG_ROW: usize = 1 << 14;

/// The cost of finding one rank in a row, where sorting the row costs 1.
fn cost_of_rank(length: usize) -> f64 {
    1.0 / (length.isqrt() / 4).clamp(2, 24) as f64
}

/// Likewise, of finding the first `count` in order.
pub fn cost_of_end(count: usize, length: usize) -> f64 {
    cost_of_rank(length) + if length < LONG_ROW { 2.0 } else { 4.0 } * count as f64 / length as f64
}

/// Likewise, where the sort would carry indices. A top-k of much of a very long row sorts just that much.
pub fn cost_of_indexed_end(count: usize, length: usize) -> f64 {
    if length < 1 << 18 {
        cost_of_end(count, length)
    } else {
        cost_of_rank(length) + 1.4 * count as f64 / length as f64
    }
}

/// What an op reads of each row of a [`View`].
pub enum Reading {
    Ranks(usize),
    End { count: usize, is_first: bool },
}

impl Reading {
    pub fn of(graph: &Graph, view: &View, op: &Op, operands: &[Value]) -> Option<Self> {
        let (axis, length) = (view.axis(), row_length(graph, view.sorted));
        let extent = graph.ty(operands[0]).shape.get(axis).copied()?;
        match op {
            Op::Slice(axes) => {
                let SliceAxis { start, count, stride } = *axes.get(axis)?;
                let first = Self::End { count: start + (count - 1) * stride + 1, is_first: true };
                let last = Self::End { count: extent - start, is_first: false };
                // A top-k that is cut short has only its beginning in common with a sort.
                let ends = [(first, !view.is_reversed), (last, view.is_reversed)].into_iter();
                let ends = ends.filter(|(_, is_beginning)| *is_beginning || extent == length).map(|(end, _)| end);
                ends.chain([Self::Ranks(count)]).min_by(|a, b| a.cost(length).total_cmp(&b.cost(length)))
            }
            Op::DynamicSlice(shape) => Some(Self::Ranks(*shape.get(axis)?)),
            Op::Gather(dims) if dims.start_index_map[..] == [axis] && dims.slice_sizes[axis] == 1 => {
                let shape = &graph.ty(operands[1]).shape;
                let batches: usize = extents_at(shape, &dims.start_indices_batching_dims).iter().product();
                let is_whole = |other: usize| {
                    other == axis
                        || dims.operand_batching_dims.contains(&other)
                        || dims.slice_sizes[other] == graph.ty(operands[0]).shape[other]
                };
                (0..view.axes.len()).all(is_whole).then(|| Self::Ranks(shape.iter().product::<usize>() / batches))
            }
            _ => None,
        }
    }

    pub fn cost(&self, length: usize) -> f64 {
        match *self {
            Self::Ranks(count) => count as f64 * cost_of_rank(length),
            Self::End { count, .. } => cost_of_end(count, length),
        }
    }
}

/// Gives the op a first operand that has only what it reads.
pub fn read_by_selection(cx: &mut Simplifier, op: &Op, operands: &[Value]) -> Result<Values> {
    let graph = cx.builder.graph();
    let Some((reading, view)) =
        View::of(graph, operands[0]).and_then(|view| Some((Reading::of(graph, &view, op, operands)?, view)))
    else {
        return cx.add(op, operands);
    };
    let (axis, mut shape) = (view.axis(), cx.shape(operands[0]));
    let (Reading::Ranks(count) | Reading::End { count, .. }) = reading;
    let extent = std::mem::replace(&mut shape[axis], count);
    let result = match (op, reading) {
        (Op::Slice(axes), reading) => {
            let mut axes = axes.clone();
            let SliceAxis { start, stride, .. } = axes[axis];
            let part = if let Reading::End { is_first, .. } = reading {
                axes[axis].start = if is_first { start } else { 0 };
                view.at_end(cx, count, is_first)?
            } else {
                axes[axis] = SliceAxis { start: 0, count, stride: 1 };
                let steps = cx.iota(DType::I32, &shape, axis)?;
                let offsets = cx.with_integer(BinaryOp::Multiply, steps, stride as i64)?;
                let indices = cx.with_integer(BinaryOp::Add, offsets, start as i64)?;
                view.at_indices(cx, indices)?
            };
            cx.emit(&Op::Slice(axes), &[part])
        }
        (Op::DynamicSlice(window), _) => {
            let mut starts = Values::from_slice(&operands[1..]);
            let start = clamped(cx, starts[axis], extent - count)?;
            let (start, steps) = (cx.fill(start, &shape)?, cx.iota(DType::I32, &shape, axis)?);
            let indices = cx.elementwise(BinaryOp::Add, &[start, steps])?;
            let part = view.at_indices(cx, indices)?;
            starts[axis] = cx.integer(cx.dtype(starts[axis]), 0, &[])?;
            cx.dynamic_slice(part, &starts, window)
        }
        (Op::Gather(dims), _) => {
            let (indices, numbers) = lay_out_indices(cx, dims, operands[1], &shape, axis)?;
            let indices = clamped(cx, indices, extent - 1)?;
            let part = view.at_indices(cx, indices)?;
            cx.builder.add(op.clone(), &[part, numbers])
        }
        _ => return cx.add(op, operands),
    };
    Ok(smallvec![result?])
}

/// Indices of any integer dtype, from 0 to `greatest`, as i32.
fn clamped(cx: &mut Simplifier, indices: Value, greatest: usize) -> Result<Value> {
    let indices = cx.convert(indices, if cx.dtype(indices) == DType::U64 { DType::U64 } else { DType::I64 })?;
    let indices = cx.with_integer(BinaryOp::Max, indices, 0)?;
    let indices = cx.with_integer(BinaryOp::Min, indices, greatest as i64)?;
    cx.convert(indices, DType::I32)
}

/// A gather's indices in `shape`, with those for each row along `axis`. Also, in their own shape, where along it each is.
fn lay_out_indices(
    cx: &mut Simplifier,
    dims: &GatherDims,
    indices: Value,
    shape: &[usize],
    axis: usize,
) -> Result<(Value, Value)> {
    let (own_shape, batching) = (cx.shape(indices), &dims.start_indices_batching_dims);
    let others: Dims = (0..own_shape.len()).filter(|axis| !batching.contains(axis)).collect();
    let numbers = cx.positions(DType::I32, &extents_at(&own_shape, &others))?;
    let numbers = cx.broadcast(numbers, &own_shape, &others)?;

    let indices = cx.transpose(indices, &[&batching[..], &others].concat())?;
    let targets = [&dims.operand_batching_dims[..], &[axis]].concat();
    let indices = cx.reshape(indices, &extents_at(shape, &targets))?;
    Ok((cx.broadcast(indices, shape, &targets)?, numbers))
}
