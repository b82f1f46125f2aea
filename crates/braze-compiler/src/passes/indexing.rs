//! Ops that take indices at run time.

use super::rewriter::Rewriter;
use braze_ir::{
    BinaryOp, DType, Dims, Direction, GatherDims, Kind, Op, Region, Result, Scalar, ScatterDims, SliceAxis, Value,
    Values,
};

impl Rewriter {
    pub fn dynamic_slice(&mut self, operand: Value, starts: &[Value], shape: &[usize]) -> Result<Value> {
        if let Some(element) = self.splat_element(operand) {
            return self.fill(element, shape);
        }
        let mut operands = self.clamp_known_starts(operand, starts, shape)?;
        let fixed = operands.iter().zip(shape).map(|(&start, &count)| {
            self.splat_constant(start).map(|start| SliceAxis { start: start.bits() as usize, count, stride: 1 })
        });
        if let Some(axes) = fixed.collect::<Option<Vec<_>>>() {
            return self.slice(operand, &axes);
        }
        operands.insert(0, operand);
        self.builder.add(Op::DynamicSlice(Dims::from_slice(shape)), &operands)
    }

    /// The update may be empty.
    pub fn dynamic_update_slice(&mut self, operand: Value, update: Value, starts: &[Value]) -> Result<Value> {
        let shape = self.shape(update);
        if self.is_empty(update) {
            return Ok(operand);
        }
        if shape == self.shape(operand) {
            return Ok(update);
        }
        let mut operands = self.clamp_known_starts(operand, starts, &shape)?;
        operands.insert_from_slice(0, &[operand, update]);
        self.builder.add(Op::DynamicUpdateSlice, &operands)
    }

    /// Brings constant starts into range, and makes 0 of a start along an axis that the window covers.
    fn clamp_known_starts(&mut self, operand: Value, starts: &[Value], window: &[usize]) -> Result<Values> {
        let shape = self.shape(operand);
        let clamped = starts.iter().enumerate().map(|(axis, &start)| {
            let limit = (shape[axis] - window[axis]) as i128;
            match self.splat_constant(start).map(Scalar::to_i128) {
                Some(known) if (0..=limit).contains(&known) => Ok(start),
                None if limit > 0 => Ok(start),
                known => self.integer(self.dtype(start), known.unwrap_or(0).clamp(0, limit) as i64, &[]),
            }
        });
        clamped.collect()
    }

    /// The indices may be empty.
    pub fn gather(&mut self, dims: &GatherDims, operand: Value, indices: Value, shape: &[usize]) -> Result<Value> {
        // A batching axis may give its slice size as 0, which means the same as 1.
        let slice_sizes = dims.slice_sizes.iter().map(|&size| size.max(1)).collect();
        let mut dims = GatherDims { slice_sizes, ..dims.clone() };
        if self.is_empty(indices) {
            let unit_axis = dims.slice_sizes.len();
            dims.slice_sizes.push(1);
            dims.collapsed_slice_dims.push(unit_axis);
            dims.start_index_map.push(unit_axis);
            let (operand, zeros) =
                (self.append_unit_axis(operand)?, self.zero_indices(indices, dims.index_vector_dim)?);
            return self.gather(&dims, operand, zeros, shape);
        }
        let Some(starts) = self.only_starts(indices, &dims.start_index_map, dims.slice_sizes.len())? else {
            return self.builder.add(Op::Gather(Box::new(dims)), &[operand, indices]);
        };
        let window = self.dynamic_slice(operand, &starts, &dims.slice_sizes)?;
        self.reshape(window, shape)
    }

    /// The indices and the updates may be empty. At most `collisions` updates reach any one element.
    pub fn scatter(
        &mut self,
        dims: &ScatterDims,
        body: &Region,
        operands: &[Value],
        collisions: usize,
    ) -> Result<Values> {
        let count = operands.len() / 2;
        let (inputs, indices, updates) = (&operands[..count], operands[count], &operands[count + 1..]);
        let shape = self.shape(inputs[0]);
        if self.is_empty(updates[0]) {
            return Ok(Values::from_slice(inputs));
        }
        if self.is_empty(indices) {
            let mut dims = dims.clone();
            dims.inserted_window_dims.push(shape.len());
            dims.scatter_dims_to_operand_dims.push(shape.len());
            let mut operands = self.each(inputs, Self::append_unit_axis)?;
            operands.push(self.zero_indices(indices, dims.index_vector_dim)?);
            operands.extend_from_slice(updates);
            let results = self.scatter(&dims, body, &operands, collisions)?;
            return self.each(&results, |this, result| this.reshape(result, &shape));
        }
        let Some(starts) = self.only_starts(indices, &dims.scatter_dims_to_operand_dims, shape.len())? else {
            return self.scatter_many(dims, body, operands, collisions);
        };
        let mut window = Dims::from_elem(1, shape.len());
        let spanned = (0..shape.len())
            .filter(|axis| !dims.inserted_window_dims.contains(axis) && !dims.input_batching_dims.contains(axis));
        for (axis, &update_axis) in spanned.zip(&dims.update_window_dims) {
            window[axis] = self.builder.ty(updates[0]).shape[update_axis];
        }
        let updates = self.each(updates, |this, update| this.reshape(update, &window))?;
        self.scatter_one_window(body, inputs, &starts, &updates)
    }

    fn scatter_one_window(
        &mut self,
        body: &Region,
        inputs: &[Value],
        starts: &[Value],
        updates: &[Value],
    ) -> Result<Values> {
        let window = self.shape(updates[0]);
        let fits = self.window_fits(&self.shape(inputs[0]), starts, &window)?;
        if self.splat_constant(fits).is_some_and(|fits| fits.bits() == 0) {
            return Ok(Values::from_slice(inputs));
        }
        let fits = self.fill(fits, &window)?;
        let old = self.each(inputs, |this, input| this.dynamic_slice(input, starts, &window))?;
        let new = self.combine(body, &old, updates)?;
        let results = (0..inputs.len()).map(|position| {
            let update = self.select(fits, new[position], old[position])?;
            self.dynamic_update_slice(inputs[position], update, starts)
        });
        results.collect()
    }

    /// Bools in the shape of the starts. Bounds that their dtype cannot pass are not tested.
    pub fn window_fits(&mut self, shape: &[usize], starts: &[Value], window: &[usize]) -> Result<Value> {
        let mut fits =
            self.integer(DType::Bool, 1, &starts.first().map(|&start| self.shape(start)).unwrap_or_default())?;
        for (axis, &start) in starts.iter().enumerate() {
            let (dtype, limit) = (self.dtype(start), (shape[axis] - window[axis]) as i64);
            let lower = (dtype.kind() == Kind::Signed).then_some((Direction::Ge, 0));
            let upper = (i128::from(limit) < Scalar::highest(dtype).to_i128()).then_some((Direction::Le, limit));
            for (direction, bound) in lower.into_iter().chain(upper) {
                let within = self.with_integer(direction, start, bound)?;
                fits = self.elementwise(BinaryOp::And, &[fits, within])?;
            }
        }
        Ok(fits)
    }

    /// A start for each of `rank` axes, if `indices` is one index vector, whose components are for `axes`.
    fn only_starts(&mut self, indices: Value, axes: &[usize], rank: usize) -> Result<Option<Values>> {
        if self.builder.ty(indices).elements() != axes.len() {
            return Ok(None);
        }
        let vector = self.reshape(indices, &[axes.len()])?;
        let mut starts = Values::from_elem(self.integer(self.dtype(indices), 0, &[])?, rank);
        for (component, &axis) in axes.iter().enumerate() {
            starts[axis] = self.pick(vector, &[0], &[component])?;
        }
        Ok(Some(starts))
    }

    /// Index vectors with no components would be an empty operand, so they are given one: 0, along an added axis.
    fn zero_indices(&mut self, indices: Value, index_vector_dim: usize) -> Result<Value> {
        let mut shape = self.shape(indices);
        shape[index_vector_dim] = 1;
        self.integer(DType::I32, 0, &shape)
    }

    pub fn append_unit_axis(&mut self, operand: Value) -> Result<Value> {
        let mut shape = self.shape(operand);
        shape.push(1);
        self.reshape(operand, &shape)
    }
}
