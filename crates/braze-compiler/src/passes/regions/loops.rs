//! The ops that combine or compare elements, as `While` loops over flattened tensors that call the op's region.

use crate::passes::rewriter::{Rewriter, without_axes};
use crate::passes::windows::window_axes;
use braze_ir::{
    BinaryOp, DType, Dims, Direction, Error, Graph, Node, Op, Region, Result, ScatterDims, SortOrder, Value, Values,
    row_major_strides,
};

/// A graph that takes the operands of `node` and gives its results, which are not empty. It is not in core form.
pub(in crate::passes) fn explicit_loops(graph: &Graph, node: &Node) -> Result<Graph> {
    let mut loops = Rewriter::at(&node.location);
    let operands = loops.each(&node.operands, |loops, operand| loops.builder.parameter(graph.ty(operand).clone()))?;
    let (inputs, initial) = operands.split_at(operands.len() / 2);
    let results = match &node.op {
        Op::Reduce { axes, body, .. } => loops.reduce_by_loop(body, inputs, initial, axes)?,
        Op::ReduceWindow { window, body } => {
            let marked = loops.mark_padding(inputs, initial, window, |fold, held, next| fold.call(body, held, next))?;
            let results = loops.reduce_by_loop(&marked.body, &marked.windows, &marked.initial, &window_axes(window))?;
            results[..inputs.len()].into()
        }
        Op::Cumulative { axis, reverse, body } => loops.scan_by_loop(body, inputs, initial, *axis, *reverse)?,
        Op::Scatter { dims, body, .. } => loops.scatter_by_loop(dims, body, &operands)?,
        Op::SelectAndScatter { window, select, scatter } => {
            loops.select_then_scatter(window, select, scatter, &operands)?
        }
        Op::Sort { axis, order: SortOrder::Comparator(comparator) } => {
            loops.merge_sort(comparator, &operands, *axis)?
        }
        op => {
            let message = format!("{}: its regions may hold only elementwise ops on scalars", op.name());
            return Err(Error::unsupported(message).at(&node.location));
        }
    };
    Ok(loops.builder.finish(&results))
}

/// A loop that is being built. The rewriter that it is added to is the outer one; `body` is inside.
struct Loop {
    operands: Values,
    body: Rewriter,
    /// An i64 that counts the trips from 0.
    trip: Value,
    carries: Values,
    invariants: Values,
}

impl Loop {
    fn open(outer: &mut Rewriter, carries: &[Value], invariants: &[Value]) -> Result<Self> {
        let operands: Values = [&[outer.integer(DType::I64, 0, &[])?], carries, invariants].concat().into();
        let (body, parameters) = outer.region_over(&operands)?;
        let (carries, invariants) = parameters[1..].split_at(carries.len());
        Ok(Self { operands, body, trip: parameters[0], carries: carries.into(), invariants: invariants.into() })
    }

    /// Gives the carries after `trips` trips, given what one trip makes of them.
    fn close(mut self, outer: &mut Rewriter, trips: usize, carries: &[Value]) -> Result<Values> {
        let (mut condition, parameters) = outer.region_over(&self.operands)?;
        let goes_on = condition.with_integer(Direction::Lt, parameters[0], trips as i64)?;
        let next_trip = self.body.with_integer(BinaryOp::Add, self.trip, 1)?;
        let body = self.body.builder.finish(&[&[next_trip], carries].concat()).into();
        let op = Op::While { condition: condition.builder.finish(&[goes_on]).into(), body };
        Ok(outer.builder.add_many(op, &self.operands)?[1..].into())
    }
}

/// The permutation that puts `axes` last.
fn moving_last(rank: usize, axes: &[usize]) -> Dims {
    (0..rank).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect()
}

impl Rewriter {
    /// A rewriter for a region that takes `operands`, and its parameters.
    fn region_over(&self, operands: &[Value]) -> Result<(Rewriter, Values)> {
        let mut inner = Rewriter::at(self.builder.location());
        let parameters =
            inner.each(operands, |inner, operand| inner.builder.parameter(self.builder.ty(operand).clone()))?;
        Ok((inner, parameters))
    }

    fn call(&mut self, region: &Region, left: &[Value], right: &[Value]) -> Result<Values> {
        self.builder.add_many(Op::Call(region.clone()), &[left, right].concat())
    }

    /// Each tensor as a vector, in which `axes` vary fastest.
    fn flatten(&mut self, tensors: &[Value], axes: &[usize]) -> Result<Values> {
        self.each(tensors, |this, tensor| {
            let moved = this.transpose(tensor, &moving_last(this.builder.ty(tensor).rank(), axes))?;
            this.reshape(moved, &[this.builder.ty(tensor).elements()])
        })
    }

    /// Undoes `flatten` along one axis.
    fn unflatten(&mut self, vectors: &[Value], shape: &[usize], axis: usize) -> Result<Values> {
        let last = shape.len() - 1;
        let moved: Dims = moving_last(shape.len(), &[axis]).iter().map(|&axis| shape[axis]).collect();
        self.each(vectors, |this, vector| {
            let tensor = this.reshape(vector, &moved)?;
            this.transpose(tensor, &(0..axis).chain([last]).chain(axis..last).collect::<Dims>())
        })
    }

    /// The element of each vector at a position, which is clamped.
    fn load(&mut self, vectors: &[Value], position: Value) -> Result<Values> {
        self.each(vectors, |this, vector| {
            let element = this.dynamic_slice(vector, &[position], &[1])?;
            this.reshape(element, &[])
        })
    }

    fn store(&mut self, vectors: &[Value], position: Value, elements: &[Value]) -> Result<Values> {
        let stored = vectors.iter().zip(elements).map(|(&vector, &element)| {
            let element = self.reshape(element, &[1])?;
            self.dynamic_update_slice(vector, element, &[position])
        });
        stored.collect()
    }

    /// Folds each run of `length` elements of the vectors, and keeps one result in every `stride`, the last.
    fn fold_runs(
        &mut self,
        body: &Region,
        vectors: &[Value],
        initial: &[Value],
        length: usize,
        stride: usize,
    ) -> Result<Values> {
        let (count, total) = (vectors.len(), self.shape(vectors[0])[0]);
        let results = self.each(initial, |this, initial| this.fill(initial, &[total / stride]))?;
        let mut fold = Loop::open(self, &[&results, initial].concat(), &[vectors, initial].concat())?;
        let ((results, held), (vectors, initial)) = (fold.carries.split_at(count), fold.invariants.split_at(count));
        let inner = &mut fold.body;
        let within_run = inner.with_integer(BinaryOp::Remainder, fold.trip, length as i64)?;
        let starts_run = inner.with_integer(Direction::Eq, within_run, 0)?;
        let (held, next) = (inner.select_each(starts_run, initial, held)?, inner.load(vectors, fold.trip)?);
        let held = inner.call(body, &held, &next)?;
        let position = inner.with_integer(BinaryOp::Divide, fold.trip, stride as i64)?;
        let results = inner.store(results, position, &held)?;
        Ok(fold.close(self, total, &[results, held].concat())?[..count].into())
    }

    fn reduce_by_loop(&mut self, body: &Region, inputs: &[Value], initial: &[Value], axes: &[usize]) -> Result<Values> {
        let shape = self.shape(inputs[0]);
        let (kept, length) = (without_axes(&shape, axes), axes.iter().map(|&axis| shape[axis]).product());
        if length == 0 {
            return self.each(initial, |this, initial| this.fill(initial, &kept));
        }
        let vectors = self.flatten(inputs, axes)?;
        let results = self.fold_runs(body, &vectors, initial, length, length)?;
        self.each(&results, |this, result| this.reshape(result, &kept))
    }

    fn scan_by_loop(
        &mut self,
        body: &Region,
        inputs: &[Value],
        initial: &[Value],
        axis: usize,
        reverse: bool,
    ) -> Result<Values> {
        let (shape, reversed): (Dims, Dims) = (self.shape(inputs[0]), reverse.then_some(axis).into_iter().collect());
        let inputs = self.each(inputs, |this, input| this.reverse(input, &reversed))?;
        let vectors = self.flatten(&inputs, &[axis])?;
        let results = self.fold_runs(body, &vectors, initial, shape[axis], 1)?;
        let results = self.unflatten(&results, &shape, axis)?;
        self.each(&results, |this, result| this.reverse(result, &reversed))
    }

    fn scatter_by_loop(&mut self, dims: &ScatterDims, body: &Region, operands: &[Value]) -> Result<Values> {
        let count = operands.len() / 2;
        let (inputs, indices, updates) = (&operands[..count], operands[count], &operands[count + 1..]);
        let (shape, updates_type) = (self.shape(inputs[0]), self.builder.ty(updates[0]).clone());
        if self.is_empty(updates[0]) {
            return Ok(Values::from_slice(inputs));
        }
        let targets = self.scatter_targets(dims, &shape, indices, &updates_type.shape)?;
        let (inputs, updates) = (self.flatten(inputs, &[])?, [&targets, updates].concat());
        let updates = self.flatten(&updates, &dims.update_window_dims)?;

        let mut scatter = Loop::open(self, &inputs, &updates)?;
        let inner = &mut scatter.body;
        let loaded = inner.load(&scatter.invariants, scatter.trip)?;
        let (position, fits, update) = (loaded[0], loaded[1], &loaded[2..]);
        let old = inner.load(&scatter.carries, position)?;
        let new = inner.call(body, &old, update)?;
        let new = inner.select_each(fits, &new, &old)?;
        let results = inner.store(&scatter.carries, position, &new)?;
        let results = scatter.close(self, updates_type.elements(), &results)?;
        self.each(&results, |this, result| this.reshape(result, &shape))
    }

    /// For each update, its row-major position in a tensor of `shape`, and whether all of its window lies in that.
    fn scatter_targets(
        &mut self,
        dims: &ScatterDims,
        shape: &[usize],
        indices: Value,
        updates: &[usize],
    ) -> Result<[Value; 2]> {
        let scatter_axes = without_axes(&(0..updates.len()).collect::<Dims>(), &dims.update_window_dims);
        let has_vector_axis = dims.index_vector_dim < self.builder.ty(indices).rank();
        let mut window_axes = dims.update_window_dims.iter().copied();
        let (mut position, mut fits) = (self.integer(DType::I64, 0, updates)?, self.integer(DType::Bool, 1, updates)?);
        for (axis, stride) in row_major_strides(shape).into_iter().enumerate() {
            let find = |axes: &[usize]| axes.iter().position(|&listed| listed == axis);
            let counted_axis = match find(&dims.input_batching_dims).map(|at| dims.scatter_indices_batching_dims[at]) {
                Some(batch) => Some(scatter_axes[batch - usize::from(batch > dims.index_vector_dim)]),
                None if dims.inserted_window_dims.contains(&axis) => None,
                None => window_axes.next(),
            };
            let mut terms: Values =
                counted_axis.iter().map(|&at| self.iota(DType::I64, updates, at)).collect::<Result<_>>()?;
            if let Some(component) = find(&dims.scatter_dims_to_operand_dims) {
                let start =
                    if has_vector_axis { self.pick(indices, &[dims.index_vector_dim], &[component])? } else { indices };
                let start = self.convert(start, DType::I64)?;
                let start = self.broadcast(start, updates, &scatter_axes)?;
                let (unsigned, size) = (self.bitcast(start, DType::U64)?, counted_axis.map_or(1, |at| updates[at]));
                let within = self.with_integer(Direction::Le, unsigned, (shape[axis] - size) as i64)?;
                fits = self.elementwise(BinaryOp::And, &[fits, within])?;
                terms.push(start);
            }
            for term in terms {
                let offset = self.with_integer(BinaryOp::Multiply, term, stride as i64)?;
                position = self.elementwise(BinaryOp::Add, &[position, offset])?;
            }
        }
        Ok([position, fits])
    }

    /// Merges runs of 1, then of 2, of 4 and so on.
    fn merge_sort(&mut self, comparator: &Region, operands: &[Value], axis: usize) -> Result<Values> {
        let shape = self.shape(operands[0]);
        let vectors = self.flatten(operands, &[axis])?;
        let mut passes = Loop::open(self, &vectors, &[])?;
        let one = passes.body.integer(DType::I64, 1, &[])?;
        let run = passes.body.elementwise(BinaryOp::ShiftLeft, &[one, passes.trip])?;
        let merged = passes.body.merge_pass(comparator, &passes.carries, shape[axis], run)?;
        let sorted = passes.close(self, shape[axis].next_power_of_two().ilog2() as usize, &merged)?;
        self.unflatten(&sorted, &shape, axis)
    }

    /// Within each row of `length` elements, merges each two neighbouring sorted runs. A trip writes one element, and
    /// the position of the next element of the left run is carried.
    fn merge_pass(&mut self, comparator: &Region, vectors: &[Value], length: usize, run: Value) -> Result<Values> {
        let (count, total) = (vectors.len(), self.shape(vectors[0])[0]);
        let mut merge = Loop::open(self, &[vectors, &[run]].concat(), &[vectors, &[run]].concat())?;
        let (at, inner) = (merge.trip, &mut merge.body);
        let (sources, run, length) =
            (&merge.invariants[..count], merge.invariants[count], inner.integer(DType::I64, length as i64, &[])?);
        let mut apply = |op: BinaryOp, a: Value, b: Value| inner.elementwise(op, &[a, b]);
        let (column, two_runs) = (apply(BinaryOp::Remainder, at, length)?, apply(BinaryOp::Add, run, run)?);
        let (written, row) = (apply(BinaryOp::Remainder, column, two_runs)?, apply(BinaryOp::Subtract, at, column)?);
        let (start, row_end) = (apply(BinaryOp::Subtract, at, written)?, apply(BinaryOp::Add, row, length)?);
        let (middle, end) = (apply(BinaryOp::Add, start, run)?, apply(BinaryOp::Add, start, two_runs)?);
        let end = apply(BinaryOp::Min, end, row_end)?;
        let mirror = apply(BinaryOp::Add, middle, at)?;

        let starts_merge = inner.elementwise(Direction::Eq, &[at, start])?;
        let left = inner.select(starts_merge, start, merge.carries[count])?;
        let right = inner.elementwise(BinaryOp::Subtract, &[mirror, left])?;
        let (on_left, on_right) = (inner.load(sources, left)?, inner.load(sources, right)?);
        let pairs: Values = on_right.iter().zip(&on_left).flat_map(|(&right, &left)| [right, left]).collect();
        let wins = [inner.call(comparator, &pairs, &[])?[0], inner.elementwise(Direction::Eq, &[left, middle])?];
        let conditions = [inner.elementwise(BinaryOp::Or, &wins)?, inner.elementwise(Direction::Lt, &[right, end])?];
        let takes_right = inner.elementwise(BinaryOp::And, &conditions)?;

        let taken = inner.select_each(takes_right, &on_right, &on_left)?;
        let mut carries = inner.store(&merge.carries[..count], at, &taken)?;
        let advanced = inner.with_integer(BinaryOp::Add, left, 1)?;
        carries.push(inner.select(takes_right, left, advanced)?);
        Ok(merge.close(self, total, &carries)?[..count].into())
    }
}
