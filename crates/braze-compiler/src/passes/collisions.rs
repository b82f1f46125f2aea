//! Scatters whose updates may pile up on one element, as a segment sum's do. They need [precise](super::accumulators)
//! carries, at a cost that follows the updates and not the target.
//!
//! A target that is small beside its updates is carried whole. Of a large one, only the rows that the updates reach
//! are. In f32 and f64, a count of the updates first shows whether any row gets enough of them to need that.

use super::accumulators::{Precise, dtypes_of, gathers_rounding_error};
use super::cumulative::Course;
use super::prune::prune;
use super::reductions::Reducer;
use super::rewriter::{Rewriter, without_axes};
use braze_ir::{
    BinaryOp, DType, Dims, Direction, Elementwise, GatherDims, Node, Op, Region, Result, Scalar, ScatterDims,
    SortOrder, Value, Values,
};
use rustc_hash::FxHashMap;
use smallvec::smallvec;
use std::collections::BTreeSet;

/// So many updates of one element may be added as they come, which spares most scatters in loops the count.
const MAX_PLAIN_COLLISIONS: usize = 256;
/// With this many updates for each element of the target, some element is likely to be crowded.
const LIKELY_CROWDED: usize = 64;
/// Counting a row costs as much as carrying this many elements of the target or of the updates in f64, and less
/// than compensating one sum.
const COUNT_COST: usize = 4;
/// How many cheap ops that make the indices and the updates are repeated in each branch.
const MAX_REPEATED_OPS: usize = 24;
/// What carrying single rows costs, in elements of a target that is carried whole: for each row of updates, which is
/// sorted, for each element of one, and for the added steps.
const ROW_COST: usize = 32;
const UPDATE_COST: usize = 4;
const FIXED_COST: usize = 64;
/// So few rows are compared with one another, and not sorted.
const MAX_COMPARED_ROWS: usize = 128;
/// Rows are counted by a hash of their position, with about this many to a counter.
const ROWS_PER_COUNTER: usize = 16;
/// 2^32 over the golden ratio.
const FIBONACCI_HASH: i64 = 0x9E37_79B9;

/// The operands of a scatter.
#[derive(Clone, Copy)]
struct Scatter<'a> {
    dims: &'a ScatterDims,
    inputs: &'a [Value],
    indices: Value,
    updates: &'a [Value],
}

/// How to make a scatter's indices and updates.
struct Recipe {
    sources: Values,
    /// The values to compute from those, in order.
    steps: Values,
}

/// A scatter's updates as a list of rows, any two of which reach the same elements or none in common.
struct Rows {
    /// The axes of the target along which rows differ, and for each a vector of the rows' coordinates.
    axes: Dims,
    coordinates: Values,
    /// By row: a number that only rows with the same coordinates share, or -1 if the row is dropped.
    keys: Value,
    /// The extent of a row along each axis of the target.
    window: Dims,
    /// The axes of the target that a row has an axis for.
    spanned: Dims,
    /// The axes of the updates: those that number the rows, and then those of a row.
    order: Dims,
}

impl Rewriter {
    /// A scatter of several index vectors, of which at most `collisions` reach any one element.
    pub fn scatter_many(
        &mut self,
        dims: &ScatterDims,
        body: &Region,
        operands: &[Value],
        collisions: usize,
    ) -> Result<Values> {
        let (inputs, rest) = operands.split_at(operands.len() / 2);
        let scatter = Scatter { dims, inputs, indices: rest[0], updates: &rest[1..] };
        let unordered = [&dims.scatter_indices_batching_dims[..], &[dims.index_vector_dim]].concat();
        let terms = without_axes(&self.shape(rest[0]), &unordered).iter().product::<usize>().min(collisions);
        let is_narrow = |body: &Region| dtypes_of(body).into_iter().any(DType::is_narrow_float);
        let are_few = terms < 2 || (terms <= MAX_PLAIN_COLLISIONS && !is_narrow(body));
        if are_few || !gathers_rounding_error(body) || self.numbers_its_vectors(scatter) {
            return self.plain_scatter(scatter, body);
        }
        let shape = self.shape(inputs[0]);
        self.fold_separately(body, [scatter.updates, inputs], &shape, |this, body, [updates, inputs]| {
            let scatter = Scatter { inputs, updates, ..scatter };
            let Some(precise) = this.precise(body, terms)? else { return this.plain_scatter(scatter, body) };
            let (target, updated) = (this.elements(inputs[0]), this.elements(updates[0]));
            let vectors = this.elements(scatter.indices) / dims.scatter_dims_to_operand_dims.len();
            let is_cheap = !precise.is_compensated() && (target + updated) / COUNT_COST <= vectors;
            if is_narrow(body) || is_cheap || updated / LIKELY_CROWDED >= target {
                return this.precise_scatter(scatter, &precise);
            }
            let recipe = this.recipe(scatter);
            let plain = this.branch(scatter, &recipe, |branch, scatter| branch.plain_scatter(scatter, body))?;
            let crowded = this.branch(scatter, &recipe, |branch, scatter| branch.precise_scatter(scatter, &precise))?;
            let operands = [&[this.may_be_crowded(scatter)?], inputs, &recipe.sources].concat();
            this.builder.add_many(Op::Case(vec![plain, crowded]), &operands)
        })
    }

    /// Whether one component of the index vectors counts them, as on a diagonal, so that no two windows meet.
    fn numbers_its_vectors(&self, Scatter { dims, indices, .. }: Scatter) -> bool {
        let (indexed, node) = (&dims.scatter_dims_to_operand_dims, self.definition(indices));
        let is_joined = node.op == Op::Concatenate(dims.index_vector_dim);
        let components = if is_joined { &node.operands[..] } else { std::slice::from_ref(&indices) };
        let counts = |(&component, axis): (&Value, &usize)| {
            dims.inserted_window_dims.contains(axis) && self.counts_from_zero(component)
        };
        components.len() == indexed.len() && components.iter().zip(indexed).any(counts)
    }

    /// Whether the elements are 0, 1, 2 and so on in some order, also after JAX has wrapped those that are negative.
    fn counts_from_zero(&self, mut value: Value) -> bool {
        loop {
            let (node, ty) = (self.definition(value), self.builder.ty(value));
            let is_negative = |test: Value, index: Value| {
                let Node { op, operands, .. } = self.definition(test);
                *op == Direction::Lt.into()
                    && operands[0] == index
                    && self.splat_constant(operands[1]).is_some_and(|bound| bound.bits() == 0)
            };
            value = match (&node.op, &node.operands[..]) {
                _ if !ty.dtype.is_integer() || ty.elements() as i128 > Scalar::highest(ty.dtype).to_i128() => {
                    return false;
                }
                (Op::Iota { axis, .. }, _) => return ty.shape[*axis] == ty.elements(),
                (Op::Elementwise(Elementwise::Convert(_)), &[source]) => source,
                (Op::Reshape(_) | Op::Broadcast { .. }, &[source]) if self.elements(source) == self.elements(value) => {
                    source
                }
                (Op::Elementwise(Elementwise::Select), &[test, _, index]) if is_negative(test, index) => index,
                _ => return false,
            };
        }
    }

    fn elements(&self, value: Value) -> usize {
        self.builder.ty(value).elements()
    }

    fn plain_scatter(&mut self, Scatter { dims, inputs, indices, updates }: Scatter, body: &Region) -> Result<Values> {
        let op = Op::Scatter { dims: Box::new(dims.clone()), body: body.clone(), is_unique: false };
        self.builder.add_many(op, &[inputs, &[indices], updates].concat())
    }

    /// What goes into a branch is stored, so a branch makes cheap operands itself, if that reads no more.
    fn recipe(&self, scatter: Scatter) -> Recipe {
        let operands: BTreeSet<Value> = scatter.updates.iter().copied().chain([scatter.indices]).collect();
        let size = |values: &[Value]| values.iter().map(|&value| self.elements(value)).fold(0, usize::saturating_add);
        let mut best = Recipe { sources: operands.iter().copied().collect(), steps: Values::new() };
        let (most, mut pending, mut steps) = (size(&best.sources).saturating_mul(2), operands, Values::new());
        let is_cheap = |&value: &Value| match &self.definition(value).op {
            Op::Elementwise(op) => op.cost() <= 2,
            Op::Constant(literal) => literal.ty().rank() == 0,
            op => op.is_view() || matches!(op, Op::Iota { .. } | Op::Gather(_)),
        };
        // Users come after what they use, so no value is taken twice.
        while let Some(value) = pending.iter().copied().rfind(is_cheap).filter(|_| steps.len() < MAX_REPEATED_OPS) {
            pending.remove(&value);
            pending.extend(&self.definition(value).operands);
            steps.insert(0, value);
            let sources: Values = pending.iter().copied().collect();
            if size(&sources) <= most {
                best = Recipe { sources, steps: steps.clone() };
            }
        }
        best
    }

    /// A region that takes the scatter's inputs and the recipe's sources.
    fn branch(
        &self,
        scatter: Scatter,
        recipe: &Recipe,
        build: impl FnOnce(&mut Self, Scatter) -> Result<Values>,
    ) -> Result<Region> {
        let mut branch = Rewriter::at(self.builder.location());
        let mut take =
            |values| branch.each(values, |this, value| this.builder.parameter(self.builder.ty(value).clone()));
        let (inputs, sources) = (&take(scatter.inputs)?, take(&recipe.sources)?);
        let mut copies: FxHashMap<Value, Value> = recipe.sources.iter().copied().zip(sources).collect();
        for &step in &recipe.steps {
            let node = self.definition(step);
            let operands: Values = node.operands.iter().map(|operand| copies[operand]).collect();
            branch.builder.set_location(node.location.clone());
            copies.insert(step, branch.builder.add(node.op.clone(), &operands)?);
        }
        branch.builder.set_location(self.builder.location().clone());
        let updates: &Values = &scatter.updates.iter().map(|update| copies[update]).collect();
        let results = build(&mut branch, Scatter { inputs, indices: copies[&scatter.indices], updates, ..scatter })?;
        Ok(prune(&branch.builder.finish(&results))?.into())
    }

    /// An i32 that is 0 only if no element gets more than [`MAX_PLAIN_COLLISIONS`] updates.
    fn may_be_crowded(&mut self, scatter: Scatter) -> Result<Value> {
        let keys = self.rows(scatter)?.keys;
        let count = self.elements(keys);
        let counters = (count / ROWS_PER_COUNTER).next_power_of_two().clamp(2, 1 << 30);
        // Unsigned, so that wrapping is no fault.
        let hashes = self.convert(keys, DType::U32)?;
        let hashes = self.with_integer(BinaryOp::Multiply, hashes, FIBONACCI_HASH)?;
        let hashes = self.with_integer(BinaryOp::ShiftRightLogical, hashes, 32 - i64::from(counters.ilog2()))?;
        let (hashes, is_kept) = (self.convert(hashes, DType::I32)?, self.with_integer(Direction::Ge, keys, 0)?);
        let indices = self.dropped_unless(is_kept, hashes)?;

        let dtype = self.dtype(keys).unsigned();
        let (zeros, ones) = (self.integer(dtype, 0, &[counters])?, self.integer(dtype, 1, &[count])?);
        let (sum, greatest) = (self.monoid(BinaryOp::Add, dtype)?, self.monoid(BinaryOp::Max, dtype)?);
        let counts =
            self.plain_scatter(Scatter { dims: &by_row(1), inputs: &[zeros], indices, updates: &[ones] }, &sum)?;
        let initial = &[self.integer(dtype, 0, &[])?];
        let most = self.reduce(Reducer { body: &greatest, initial, any_order: false }, &counts, &[0])?[0];
        let is_crowded = self.with_integer(Direction::Gt, most, MAX_PLAIN_COLLISIONS as i64)?;
        self.convert(is_crowded, DType::I32)
    }

    fn precise_scatter(&mut self, scatter: Scatter, precise: &Precise) -> Result<Values> {
        let rows = self.rows(scatter)?;
        let cost_by_row = (self.elements(rows.keys).saturating_mul(ROW_COST))
            .saturating_add(self.elements(scatter.updates[0]).saturating_mul(UPDATE_COST) + FIXED_COST);
        if rows.axes.is_empty() || self.elements(scatter.inputs[0]) <= cost_by_row {
            return self.scatter_into_whole(scatter, precise);
        }
        self.scatter_into_rows(scatter, &rows, precise)
    }

    fn scatter_into_whole(&mut self, scatter: Scatter, precise: &Precise) -> Result<Values> {
        let (inputs, updates) = (&precise.enter(self, scatter.inputs)?, &precise.enter(self, scatter.updates)?);
        let carries = self.plain_scatter(Scatter { inputs, updates, ..scatter }, &precise.body)?;
        precise.leave(self, &carries)
    }

    /// Gathers each row from the target, applies the updates to the first of equal rows, and puts that one back.
    fn scatter_into_rows(&mut self, scatter: Scatter, rows: &Rows, precise: &Precise) -> Result<Values> {
        let (count, rank) = (self.elements(rows.keys), rows.spanned.len() + 1);
        let shape: Dims = [count].into_iter().chain(rows.spanned.iter().map(|&axis| rows.window[axis])).collect();
        let collapsed = without_axes(&(0..rows.window.len()).collect::<Dims>(), &rows.spanned);
        let gather = GatherDims {
            offset_dims: (1..rank).collect(),
            collapsed_slice_dims: collapsed.clone(),
            operand_batching_dims: Dims::new(),
            start_indices_batching_dims: Dims::new(),
            start_index_map: rows.axes.clone(),
            index_vector_dim: 1,
            slice_sizes: rows.window.clone(),
        };
        let starts = self.index_vectors(&rows.coordinates)?;
        let old = self.each(scatter.inputs, |this, input| this.gather(&gather, input, starts, &shape))?;
        let updates = self.each(scatter.updates, |this, update| {
            let ordered = this.transpose(update, &rows.order)?;
            this.reshape(ordered, &shape)
        })?;
        let firsts = self.first_of_equal(rows.keys)?;
        let inner = Scatter { dims: &by_row(rank), inputs: &old, indices: firsts, updates: &updates };
        let new = self.scatter_into_whole(inner, precise)?;

        let positions = self.iota(self.dtype(firsts), &[count], 0)?;
        let is_first = self.elementwise(Direction::Eq, &[firsts, positions])?;
        let is_kept = self.with_integer(Direction::Ge, rows.keys, 0)?;
        let is_put_back = self.elementwise(BinaryOp::And, &[is_first, is_kept])?;
        let mut coordinates = rows.coordinates.clone();
        coordinates[0] = self.dropped_unless(is_put_back, coordinates[0])?;
        let indices = self.index_vectors(&coordinates)?;
        let dims = &ScatterDims {
            inserted_window_dims: collapsed,
            scatter_dims_to_operand_dims: rows.axes.clone(),
            ..by_row(rank)
        };
        self.overwrite(Scatter { dims, inputs: scatter.inputs, indices, updates: &new })
    }

    fn overwrite(&mut self, scatter: Scatter) -> Result<Values> {
        let dtypes: Vec<DType> = scatter.inputs.iter().map(|&input| self.dtype(input)).collect();
        let (body, _, next) = self.fold_body(&dtypes)?;
        self.plain_scatter(scatter, &body.builder.finish(&next).into())
    }

    /// For each key, the position of the first that equals it.
    fn first_of_equal(&mut self, keys: Value) -> Result<Value> {
        let (shape, dtype) = (self.shape(keys), self.dtype(keys));
        if let [count @ ..=MAX_COMPARED_ROWS] = shape[..] {
            let pairs = [self.broadcast(keys, &[count; 2], &[0])?, self.broadcast(keys, &[count; 2], &[1])?];
            let (are_equal, positions) = (self.elementwise(Direction::Eq, &pairs)?, self.iota(dtype, &[count; 2], 0)?);
            let (beyond, body) = (self.integer(dtype, count as i64, &[])?, &self.monoid(BinaryOp::Min, dtype)?);
            let none = self.fill(beyond, &[count; 2])?;
            let matches = self.select(are_equal, positions, none)?;
            return Ok(self.reduce(Reducer { body, initial: &[beyond], any_order: false }, &[matches], &[0])?[0]);
        }
        let (keys, positions) = (self.bitcast(keys, dtype.unsigned())?, self.iota(dtype, &shape, 0)?);
        let sorted = self.sort(SortOrder::Keys(1), &[keys, positions], 0)?;
        let any_key = self.integer(dtype.unsigned(), 0, &[])?;
        let previous = self.pad_axis(sorted[0], any_key, 0, 1, -1)?;
        let starts_run = self.elementwise(Direction::Ne, &[sorted[0], previous])?;
        let (zero, zeros) = (self.integer(dtype, 0, &[])?, self.integer(dtype, 0, &shape)?);
        let (marks, body) = (self.select(starts_run, positions, zeros)?, &self.monoid(BinaryOp::Max, dtype)?);
        let latest = Reducer { body, initial: &[zero], any_order: false };
        let run_starts = self.cumulative(latest, &[marks], Course { axis: 0, reverse: false })?[0];
        let lookup = GatherDims {
            offset_dims: Dims::new(),
            collapsed_slice_dims: smallvec![0],
            operand_batching_dims: Dims::new(),
            start_indices_batching_dims: Dims::new(),
            start_index_map: smallvec![0],
            index_vector_dim: 1,
            slice_sizes: smallvec![1],
        };
        let firsts = self.gather(&lookup, sorted[1], run_starts, &shape)?;
        Ok(self.overwrite(Scatter { dims: &by_row(1), inputs: &[zeros], indices: sorted[1], updates: &[firsts] })?[0])
    }

    /// A window that may overlap another without being the same counts as a row for each of its positions.
    fn rows(&mut self, Scatter { dims, inputs, indices, updates }: Scatter) -> Result<Rows> {
        let (target, update_shape) = (self.shape(inputs[0]), self.shape(updates[0]));
        let all = |rank: usize| (0..rank).collect::<Dims>();
        let unspanned = [&dims.inserted_window_dims[..], &dims.input_batching_dims].concat();
        let window_axes = without_axes(&all(target.len()), &unspanned);
        let mut window = Dims::from_elem(1, target.len());
        window_axes.iter().zip(&dims.update_window_dims).for_each(|(&axis, &own)| window[axis] = update_shape[own]);
        let indexed = &dims.scatter_dims_to_operand_dims;
        let slides = |axis: usize| indexed.contains(&axis) && window[axis] < target[axis];
        let (sliding, still): (Vec<(usize, usize)>, Vec<_>) =
            window_axes.into_iter().zip(dims.update_window_dims.clone()).partition(|&(axis, _)| slides(axis));

        let mut order = without_axes(&all(update_shape.len()), &dims.update_window_dims);
        let vector_axes = all(order.len());
        order.extend(sliding.iter().map(|pair| pair.1));
        let grid: Dims = order.iter().map(|&axis| update_shape[axis]).collect();
        order.extend(still.iter().map(|pair| pair.1));
        let (count, is_small) = (grid.iter().product(), |count: usize| i32::try_from(count).is_ok());
        let dtype = if is_small(count) && is_small(self.elements(inputs[0])) { DType::I32 } else { DType::I64 };

        let has_vector_axis = dims.index_vector_dim < self.builder.ty(indices).rank();
        let indices = if has_vector_axis { indices } else { self.append_unit_axis(indices)? };
        let mut starts = Values::from_elem(self.integer(self.dtype(indices), 0, &grid)?, target.len());
        for (component, &axis) in indexed.iter().enumerate() {
            let start = self.pick(indices, &[dims.index_vector_dim], &[component])?;
            starts[axis] = self.broadcast(start, &grid, &vector_axes)?;
        }
        let fits = self.window_fits(&target, &starts, &window)?;

        let (mut axes, mut coordinates, mut keys) = (Dims::new(), Values::new(), self.integer(dtype, 0, &grid)?);
        for axis in (0..target.len()).filter(|axis| slides(*axis) || dims.input_batching_dims.contains(axis)) {
            let batch = dims.input_batching_dims.iter().zip(&dims.scatter_indices_batching_dims);
            let batch = batch.map(|(&own, &along)| (own, along - usize::from(along > dims.index_vector_dim)));
            let within = sliding.iter().enumerate().map(|(number, pair)| (pair.0, vector_axes.len() + number));
            let mut coordinate = self.convert(starts[axis], dtype)?;
            if let Some((_, along)) = batch.chain(within).find(|pair| pair.0 == axis) {
                let offset = self.iota(dtype, &grid, along)?;
                coordinate = self.elementwise(BinaryOp::Add, &[coordinate, offset])?;
            }
            keys = self.with_integer(BinaryOp::Multiply, keys, target[axis] as i64)?;
            keys = self.elementwise(BinaryOp::Add, &[keys, coordinate])?;
            axes.push(axis);
            coordinates.push(self.reshape(coordinate, &[count])?);
        }
        let keys = self.dropped_unless(fits, keys)?;
        axes.iter().for_each(|&axis| window[axis] = 1);
        let spanned = still.iter().map(|pair| pair.0).collect();
        Ok(Rows { axes, coordinates, keys: self.reshape(keys, &[count])?, window, spanned, order })
    }

    fn dropped_unless(&mut self, is_kept: Value, positions: Value) -> Result<Value> {
        let nowhere = self.integer(self.dtype(positions), -1, &self.shape(positions))?;
        self.select(is_kept, positions, nowhere)
    }

    fn index_vectors(&mut self, components: &[Value]) -> Result<Value> {
        let columns = self.each(components, Self::append_unit_axis)?;
        self.concatenate(&columns, 1)
    }
}

/// Scatters whole rows of a tensor of this rank, by a vector of their numbers.
fn by_row(rank: usize) -> ScatterDims {
    ScatterDims {
        update_window_dims: (1..rank).collect(),
        inserted_window_dims: smallvec![0],
        input_batching_dims: Dims::new(),
        scatter_indices_batching_dims: Dims::new(),
        scatter_dims_to_operand_dims: smallvec![0],
        index_vector_dim: 1,
    }
}
