//! Scatters of whole slices, with their updates grouped by the row that they reach. Each row of the target can then be
//! computed on its own, from a gather of its updates, so every thread has rows to itself.

use super::indexing::gather;
use crate::simplify::Simplifier;
use braze_ir::formula::Emit;
use braze_ir::{BinaryOp, DType, Dims, GatherDims, LibraryOp, Op, Region, Result, ScatterDims, Value};

/// Grouping costs as much as moving a short row. So it pays for long rows, and for shorter ones if there are so many
/// that each gets too few updates for private copies of the target.
const LONG_ROW_BYTES: usize = 512;
const SHORT_ROW_BYTES: usize = 128;
const FEW_UPDATES_EACH: usize = 64;
/// Fewer take one thread less than a millisecond.
const MIN_UPDATED_BYTES: usize = 4 << 20;

/// A scatter of `count` whole slices along one axis of its target, which has `rows` along it.
#[derive(Clone, Copy)]
pub(super) struct Slices<'a> {
    dims: &'a ScatterDims,
    pub axis: usize,
    pub rows: usize,
    pub count: usize,
}

impl<'a> Slices<'a> {
    pub fn of(cx: &Simplifier, dims: &'a ScatterDims, operands: &[Value]) -> Option<Self> {
        let (&[input, indices, updates], &[axis]) = (operands, &dims.scatter_dims_to_operand_dims[..]) else {
            return None;
        };
        let (mut shape, count) = (cx.shape(input), cx.elements(indices));
        let window = dims.window(shape.len(), &cx.shape(updates));
        let rows = std::mem::replace(&mut shape[axis], 1);
        let applies = window == shape
            && dims.input_batching_dims.is_empty()
            && dims.inserted_window_dims.contains(&axis)
            && matches!(cx.dtype(indices), DType::I32 | DType::I64)
            && count.max(rows) < 1 << 30;
        applies.then_some(Self { dims, axis, rows, count })
    }

    /// All rows are then computed, so most of them must be likely to get an update.
    pub fn suits_grouping(self, cx: &Simplifier, operands: &[Value]) -> bool {
        let (shape, bytes) = (cx.shape(operands[0]), cx.dtype(operands[0]).bytes());
        // Only what lies side by side in the target is read in vectors.
        let row_bytes = shape[self.axis + 1..].iter().product::<usize>() * bytes;
        let least = if self.count / self.rows < FEW_UPDATES_EACH { SHORT_ROW_BYTES } else { LONG_ROW_BYTES };
        self.count >= self.rows && row_bytes >= least && cx.elements(operands[2]) >= MIN_UPDATED_BYTES / bytes
    }

    /// Where the updates of each row start and the last end, in a list of their positions, and that list. Each row's
    /// keep their order, and those that are dropped come last.
    pub fn grouped(self, cx: &mut Simplifier, indices: Value) -> Result<[Value; 2]> {
        let list = cx.reshape(indices, &[self.count])?;
        let keys = within_or_at_end(cx, list, self.rows, DType::U32);
        let groups = cx.builder.add_many(Op::Library(LibraryOp::Group { segments: self.rows }), &[keys])?;
        Ok([groups[0], groups[1]])
    }

    /// The updates with the axes of the target, of which the scattered one lists them.
    pub fn listed(self, cx: &mut Simplifier, updates: Value, target: &[usize]) -> Result<Value> {
        let window_axes = &self.dims.update_window_dims;
        let before = self.dims.window_axes(target.len()).iter().filter(|&&axis| axis < self.axis).count();
        let listed: Dims = (0..cx.rank(updates)).filter(|axis| !window_axes.contains(axis)).collect();
        let order = [&window_axes[..before], &listed, &window_axes[before..]].concat();
        let mut shape = Dims::from_slice(target);
        shape[self.axis] = cx.elements(updates) / (target.iter().product::<usize>() / target[self.axis]);
        let terms = cx.transpose(updates, &order)?;
        cx.reshape(terms, &shape)
    }

    /// The [listed](Self::listed) updates at these positions.
    pub fn picked(self, cx: &mut Simplifier, updates: Value, target: &[usize], positions: Value) -> Result<Value> {
        let terms = self.listed(cx, updates, target)?;
        let (mut shape, axis) = (cx.shape(terms), Dims::from_elem(self.axis, 1));
        shape[self.axis] = 1;
        let dims = GatherDims {
            offset_dims: (0..shape.len()).filter(|&other| other != self.axis).collect(),
            collapsed_slice_dims: axis.clone(),
            start_index_map: axis,
            index_vector_dim: 1,
            slice_sizes: shape.clone(),
            ..GatherDims::default()
        };
        shape[self.axis] = cx.elements(positions);
        gather(cx, &dims, [terms, positions], &shape)
    }

    /// If the body overwrites, and grouping pays: each row is the last of its updates, or else stays.
    pub fn overwritten(self, cx: &mut Simplifier, body: &Region, operands: &[Value]) -> Result<Option<Value>> {
        if body.results()[0] != body.parameters()[1] || !self.suits_grouping(cx, operands) {
            return Ok(None);
        }
        let ([offsets, order], shape) = (self.grouped(cx, operands[1])?, cx.shape(operands[0]));
        let [starts, ends] = [cx.slice_axis(offsets, 0, 0, self.rows)?, cx.slice_axis(offsets, 0, 1, self.rows)?];
        let is_reached = cx.formula([starts, ends], |[start, end]| start.lt(end));
        let is_reached = cx.broadcast(is_reached, &shape, &[self.axis])?;
        let lasts = cx.with_integer(BinaryOp::Subtract, ends, 1)?;
        let lasts = gather(cx, &GatherDims::of_elements(1, 1), [order, lasts], &[self.rows])?;
        let new = self.picked(cx, operands[2], &shape, lasts)?;
        cx.select(is_reached, new, operands[0]).map(Some)
    }
}

/// Each position that is in `0..end`, and `end` for any other.
pub(super) fn within_or_at_end(cx: &mut Simplifier, positions: Value, end: usize, dtype: DType) -> Value {
    cx.formula([positions], |[at]| (at.ge(0.0) & at.lt(end as f64)).select(at, at.constant(end as f64)).convert(dtype))
}

/// For each of `0..=rows`, how many of the sorted indices are less. It is a binary search with no branch.
pub(super) fn offsets_of_sorted(cx: &mut Simplifier, indices: Value, rows: usize) -> Result<Value> {
    let (shape, dims) = ([rows + 1], GatherDims::of_elements(1, 1));
    let (sought, mut offsets) = (cx.iota(cx.dtype(indices), &shape, 0)?, cx.integer(DType::I32, 0, &shape)?);
    let mut candidates = cx.elements(indices) + 1;
    while candidates > 1 {
        let half = candidates / 2;
        let probes = cx.with_integer(BinaryOp::Add, offsets, half as i64 - 1)?;
        let found = gather(cx, &dims, [indices, probes], &shape)?;
        offsets = cx.formula([offsets, found, sought], |[offset, found, sought]| {
            found.lt(sought).select(offset + half as f64, offset)
        });
        candidates -= half;
    }
    Ok(offsets)
}
