//! Ops that take indices at run time.

use super::collisions::scatter_many;
use super::grouping::Slices;
use super::segments::Segmented;
use crate::simplify::{MAX_FUSED_PIECES, Simplifier};
use braze_ir::formula::Emit;
use braze_ir::{
    BinaryOp, DType, Dims, Direction, GatherDims, Kind, Op, Region, Result, Scalar, ScatterDims, Value, Values,
};

/// Smaller slices are gathered as fast as they are joined, and with less code.
const MIN_SLICE: usize = 64;
/// The most ops that are looked at for one constant index, which also bounds the recursion.
const MAX_CONSTANT_OPS: usize = 24;

/// The indices may be empty.
pub fn gather(cx: &mut Simplifier, dims: &GatherDims, operands: [Value; 2], shape: &[usize]) -> Result<Value> {
    let [operand, indices] = operands;
    // A batching axis may give its slice size as 0, which means the same as 1.
    let slice_sizes = dims.slice_sizes.iter().map(|&size| size.max(1)).collect();
    let mut dims = GatherDims { slice_sizes, ..dims.clone() };
    if cx.is_empty(indices) {
        let unit_axis = dims.slice_sizes.len();
        dims.slice_sizes.push(1);
        dims.collapsed_slice_dims.push(unit_axis);
        dims.start_index_map.push(unit_axis);
        let operands = [cx.append_unit_axis(operand)?, zero_indices(cx, indices, dims.index_vector_dim)?];
        return gather(cx, &dims, operands, shape);
    }
    if let Some(joined) = gather_known_slices(cx, &dims, operands, shape)? {
        return Ok(joined);
    }
    let Some(starts) = only_starts(cx, indices, &dims.start_index_map, dims.slice_sizes.len())? else {
        return cx.builder.add(Op::Gather(Box::new(dims)), &operands);
    };
    let window = cx.dynamic_slice(operand, &starts, &dims.slice_sizes)?;
    cx.reshape(window, shape)
}

/// A few large slices at constant indices, as in `points[:, [1, 0]]`, are joined. Whatever picks one again then cancels.
fn gather_known_slices(
    cx: &mut Simplifier,
    dims: &GatherDims,
    [operand, indices]: [Value; 2],
    shape: &[usize],
) -> Result<Option<Value>> {
    let (count, rank) = (cx.elements(indices), cx.rank(operand));
    let listed: Vec<usize> = (0..shape.len()).filter(|axis| !dims.offset_dims.contains(axis)).collect();
    let (&[axis], &[along], []) = (&dims.start_index_map[..], &listed[..], &dims.operand_batching_dims[..]) else {
        return Ok(None);
    };
    let pays = (2..=MAX_FUSED_PIECES).contains(&count) && dims.slice_sizes.iter().product::<usize>() >= MIN_SLICE;
    let known = (0..count).map(|position| known_element(cx, indices, position, &mut { MAX_CONSTANT_OPS }));
    let Some(known) = pays.then(|| known.collect::<Option<Vec<Scalar>>>()).flatten() else { return Ok(None) };
    let mut piece = Dims::from_slice(shape);
    piece[along] = 1;
    let pieces = known.into_iter().map(|start| {
        let mut starts = Values::from_elem(cx.integer(start.dtype(), 0, &[])?, rank);
        starts[axis] = cx.scalar(start)?;
        let window = cx.dynamic_slice(operand, &starts, &dims.slice_sizes)?;
        cx.reshape(window, &piece)
    });
    let pieces: Values = pieces.collect::<Result<_>>()?;
    cx.concatenate(&pieces, along).map(Some)
}

/// The element at a row-major position of a value that a few ops make of constants, as JAX's wrapping of an index does.
fn known_element(cx: &Simplifier, value: Value, position: usize, budget: &mut usize) -> Option<Scalar> {
    *budget = budget.checked_sub(1)?;
    let node = cx.definition(value);
    let mut of = |operand: Value| known_element(cx, operand, position, budget);
    cx.splat_constant(value).or_else(|| match &node.op {
        Op::Constant(literal) => Some(literal.get(position)),
        Op::Reshape(_) => of(node.operands[0]),
        Op::Broadcast { axes, .. } if axes.is_sorted() && cx.elements(node.operands[0]) == cx.elements(value) => {
            of(node.operands[0])
        }
        Op::Elementwise(op) => op.fold(&node.operands.iter().copied().map(of).collect::<Option<Vec<_>>>()?),
        _ => None,
    })
}

/// The indices and the updates may be empty. At most `collisions` updates reach any one element.
pub fn scatter(
    cx: &mut Simplifier,
    dims: &ScatterDims,
    body: &Region,
    operands: &[Value],
    collisions: usize,
) -> Result<Values> {
    let count = operands.len() / 2;
    let (inputs, indices, updates) = (&operands[..count], operands[count], &operands[count + 1..]);
    let shape = cx.shape(inputs[0]);
    if cx.is_empty(updates[0]) {
        return Ok(Values::from_slice(inputs));
    }
    if cx.is_empty(indices) {
        let mut dims = dims.clone();
        dims.inserted_window_dims.push(shape.len());
        dims.scatter_dims_to_operand_dims.push(shape.len());
        let mut operands = cx.each(inputs, Simplifier::append_unit_axis)?;
        operands.push(zero_indices(cx, indices, dims.index_vector_dim)?);
        operands.extend_from_slice(updates);
        let results = scatter(cx, &dims, body, &operands, collisions)?;
        return cx.each(&results, |this, result| this.reshape(result, &shape));
    }
    let Some(starts) = only_starts(cx, indices, &dims.scatter_dims_to_operand_dims, shape.len())? else {
        if let Some(slices) = Slices::of(cx, dims, operands)
            && let Some(result) = slices.overwritten(cx, body, operands)?
        {
            return Ok(Values::from_elem(result, 1));
        }
        let in_order = |cx: &mut Simplifier, operands: &[Value]| scatter_many(cx, dims, body, operands, collisions);
        return match Segmented::of(cx, dims, body, operands).filter(|_| collisions == usize::MAX) {
            Some(segmented) => segmented.scatter(cx, operands, in_order),
            None => in_order(cx, operands),
        };
    };
    let window = dims.window(shape.len(), &cx.shape(updates[0]));
    let updates = cx.each(updates, |this, update| this.reshape(update, &window))?;
    scatter_one_window(cx, body, inputs, &starts, &updates)
}

fn scatter_one_window(
    cx: &mut Simplifier,
    body: &Region,
    inputs: &[Value],
    starts: &[Value],
    updates: &[Value],
) -> Result<Values> {
    let window = cx.shape(updates[0]);
    let fits = window_fits(cx, &cx.shape(inputs[0]), starts, &window)?;
    if cx.splat_constant(fits).is_some_and(|fits| fits.bits() == 0) {
        return Ok(Values::from_slice(inputs));
    }
    let fits = cx.fill(fits, &window)?;
    let old = cx.each(inputs, |this, input| this.dynamic_slice(input, starts, &window))?;
    let new = cx.combine(body, &old, updates)?;
    let results = (0..inputs.len()).map(|position| {
        let update = cx.select(fits, new[position], old[position])?;
        cx.dynamic_update_slice(inputs[position], update, starts)
    });
    results.collect()
}

/// Bools in the shape of the starts. Bounds that their dtype cannot pass are not tested.
pub fn window_fits(cx: &mut Simplifier, shape: &[usize], starts: &[Value], window: &[usize]) -> Result<Value> {
    let mut fits = cx.integer(DType::Bool, 1, &starts.first().map(|&start| cx.shape(start)).unwrap_or_default())?;
    for (axis, &start) in starts.iter().enumerate() {
        let (dtype, limit) = (cx.dtype(start), (shape[axis] - window[axis]) as i64);
        let lower = (dtype.kind() == Kind::Signed).then_some((Direction::Ge, 0));
        let upper = (i128::from(limit) < Scalar::highest(dtype).to_i128()).then_some((Direction::Le, limit));
        for (direction, bound) in lower.into_iter().chain(upper) {
            let within = cx.with_integer(direction, start, bound)?;
            fits = cx.elementwise(BinaryOp::And, &[fits, within])?;
        }
    }
    Ok(fits)
}

/// A start for each of `rank` axes, if `indices` is one index vector, whose components are for `axes`.
fn only_starts(cx: &mut Simplifier, indices: Value, axes: &[usize], rank: usize) -> Result<Option<Values>> {
    if cx.elements(indices) != axes.len() {
        return Ok(None);
    }
    let vector = cx.reshape(indices, &[axes.len()])?;
    let mut starts = Values::from_elem(cx.integer(cx.dtype(indices), 0, &[])?, rank);
    for (component, &axis) in axes.iter().enumerate() {
        starts[axis] = cx.pick(vector, &[0], &[component])?;
    }
    Ok(Some(starts))
}

/// Index vectors with no components would be an empty operand, so they are given one: 0, along an added axis.
fn zero_indices(cx: &mut Simplifier, indices: Value, index_vector_dim: usize) -> Result<Value> {
    let mut shape = cx.shape(indices);
    shape[index_vector_dim] = 1;
    cx.integer(DType::I32, 0, &shape)
}
