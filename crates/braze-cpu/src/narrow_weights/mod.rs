//! The layout of constant weights that are narrower than their dot's accumulator: small floats, and integers with scales.
//!
//! Each array that the operand is computed from is packed into panels in its own dtype, and integers of four bits go
//! eight to a word. The same ops then compute the operand from those, in the dot's registers. So each of its elements has
//! the value that it had, and memory holds no more than the weights' own bits.

mod formula;

use crate::matmul::{NIBBLES_IN_WORD, extent};
use braze_fusion::index::gcd;
use braze_ir::formula::Emit;
use braze_ir::{BinaryOp, DType, Dims, DotDims, Elementwise, Op, Result, SliceAxis, TrapAttributes, Value, extents_at};
use braze_passes::decompose::sum_over;
use braze_passes::prepare::Constants;
use braze_passes::simplify::Simplifier;
use formula::{Formula, Leaf, Term};

/// The dot with its right operand in panels of this width. Its result has the left operand's free axes and then the
/// panels and their columns. Gives nothing if the operand would not take less memory that way.
pub fn dot_on_panels(
    cx: &mut Simplifier,
    constants: &Constants,
    dims: &DotDims,
    [left, right]: [Value; 2],
    panel: usize,
) -> Result<Option<Value>> {
    let (shape, dtype) = (cx.shape(right), dims.accumulator.unwrap_or(cx.dtype(right)));
    // Groups lie along the longest axis of K, which goes last.
    let mut pairs: Vec<_> = dims.contracting[0].iter().copied().zip(dims.contracting[1].iter().copied()).collect();
    pairs.sort_by_key(|&(_, axis)| shape[axis]);
    let (free, leading) = (dims.free_axes(1, shape.len()), pairs.iter().map(|pair| pair.1));
    let leading: Dims = dims.batch[1].iter().copied().chain(leading).collect();
    let flat: Dims = extents_at(&shape, &leading).into_iter().chain([extent(&shape, &free)]).collect();
    let views = [Op::Transpose(leading.iter().chain(&free).copied().collect()), Op::Reshape(flat.clone())];
    let Some(formula) = Formula::of(cx, constants, right, &views)? else { return Ok(None) };

    let packing = Packing::new(&formula, flat, dims.batch[1].len(), panel);
    let bytes: usize = formula.leaves().map(|leaf| packing.bytes(leaf, cx.dtype(leaf.value))).sum();
    if bytes > cx.elements(right) * dtype.bytes() / 4 * 3 {
        return Ok(None);
    }
    let right = packing.compute(cx, &formula)?;
    let right = cx.convert(right, dtype)?;

    let (grouped, mut left_shape, mut packed) = (pairs[pairs.len() - 1].0, cx.shape(left), dims.clone());
    left_shape[grouped] = packing.split[0];
    packed.contracting[0] = pairs.iter().map(|pair| pair.0).collect();
    for (axis, &length) in (grouped + 1..).zip(&packing.split[1..]) {
        left_shape.insert(axis, length);
        packed.make_room(0, axis);
        packed.contracting[0].push(axis);
    }
    packed.batch[1] = (0..packing.batch_rank).collect();
    packed.contracting[1] = (packing.batch_rank + 1..cx.rank(right) - 1).collect();
    let left = cx.convert(left, dtype)?;
    let left = cx.reshape(left, &left_shape)?;
    cx.builder.add(Op::Dot(Box::new(packed)), &[left, right]).map(Some)
}

/// From `[batch.., other contracting.., grouped, columns]` to `[batch.., panels, other contracting.., groups, words, nibbles,
/// panel]`.
struct Packing {
    flat: Dims,
    batch_rank: usize,
    /// The groups, the words in a group, and the nibbles in a word. A leaf such as a scale has one element for a group.
    split: [usize; 3],
    panel: usize,
}

impl Packing {
    fn new(formula: &Formula, flat: Dims, batch_rank: usize, panel: usize) -> Self {
        let (grouped, length) = (flat.len() - 2, flat[flat.len() - 2]);
        let group = formula.leaves().map(|leaf| leaf.runs[grouped]).filter(|&run| run > 1).fold(length, gcd);
        let has_nibbles = formula.leaves().any(|leaf| leaf.nibble_is_signed.is_some() && leaf.runs[grouped] == 1);
        let nibbles = if has_nibbles && group.is_multiple_of(NIBBLES_IN_WORD) { NIBBLES_IN_WORD } else { 1 };
        Self { flat, batch_rank, split: [length / group, group / nibbles, nibbles], panel }
    }

    fn grouped(&self) -> usize {
        self.flat.len() - 2
    }

    /// By flat axis: the elements of a leaf that are kept.
    fn cuts(&self, leaf: &Leaf) -> Vec<SliceAxis> {
        let cut = |(axis, (&extent, &run)): (usize, (&usize, &usize))| {
            let stride = match run {
                2.. if axis == self.grouped() => extent / self.split[0],
                _ if run == extent => extent,
                _ => 1,
            };
            SliceAxis { start: 0, count: extent / stride, stride }
        };
        self.flat.iter().zip(&leaf.runs).enumerate().map(cut).collect()
    }

    /// Whether its nibbles are signed, if the leaf is kept as words of them.
    fn nibble_is_signed(&self, leaf: &Leaf) -> Option<bool> {
        leaf.nibble_is_signed.filter(|_| self.split[2] > 1 && leaf.runs[self.grouped()] == 1)
    }

    fn bytes(&self, leaf: &Leaf, dtype: DType) -> usize {
        let elements: usize = self.cuts(leaf).iter().map(|cut| cut.count).product();
        if self.nibble_is_signed(leaf).is_some() { elements / 2 } else { elements * dtype.bytes() }
    }

    /// The packed shape of a value that has this flat one, with the panels still next to their columns, and the order that
    /// puts them in front.
    fn arrangement(&self, flat: &[usize]) -> (Dims, Dims) {
        let (grouped, columns) = (self.grouped(), flat[flat.len() - 1]);
        let split = if flat[grouped] == self.flat[grouped] { self.split } else { [self.split[0], 1, 1] };
        let panels = if columns == 1 { [1, 1] } else { [columns.div_ceil(self.panel), self.panel] };
        let shape: Dims = flat[..grouped].iter().copied().chain(split).chain(panels).collect();
        let last = shape.len() - 1;
        (shape, (0..self.batch_rank).chain([last - 1]).chain(self.batch_rank..last - 1).chain([last]).collect())
    }

    /// The formula on packed leaves.
    fn compute(&self, cx: &mut Simplifier, formula: &Formula) -> Result<Value> {
        let (of_dot, (shape, order)) = (cx.builder.metadata().clone(), self.arrangement(&self.flat));
        let shape = extents_at(&shape, &order);
        // Each with the dtype that it stands for. Nibbles stay in their words' dtype until something needs their own.
        let mut values: Vec<(Value, DType)> = Vec::new();
        for term in &formula.terms {
            cx.builder.set_metadata(of_dot.clone());
            cx.builder.set_traps(TrapAttributes::NONE);
            values.push(match term {
                Term::Splat(element) => (cx.fill(*element, &shape)?, cx.dtype(*element)),
                Term::Leaf(leaf) => (self.load(cx, leaf, &shape)?, cx.dtype(leaf.value)),
                Term::Apply(op, operands, metadata) => {
                    let own = |&operand: &usize| match (op, values[operand]) {
                        (Elementwise::Convert(_), (value, _)) => Ok(value),
                        (_, (value, dtype)) => cx.convert(value, dtype),
                    };
                    let operands = operands.iter().map(own).collect::<Result<Vec<_>>>()?;
                    cx.builder.set_metadata(metadata.clone());
                    let value = cx.elementwise(*op, &operands)?;
                    (value, cx.dtype(value))
                }
            });
        }
        cx.builder.set_metadata(of_dot);
        Ok(values[values.len() - 1].0)
    }

    /// Packs a leaf, and gives its elements in the packed `shape`.
    fn load(&self, cx: &mut Simplifier, leaf: &Leaf, shape: &[usize]) -> Result<Value> {
        let kept = cx.slice(leaf.value, self.cuts(leaf).into_iter().enumerate())?;
        let (flat, last) = (cx.shape(kept), self.grouped() + 1);
        let (split, order) = self.arrangement(&flat);
        let columns: usize = split[split.len() - 2..].iter().product();
        // Columns of ones are dequantized without a fault.
        let one = cx.integer(cx.dtype(kept), 1, &[])?;
        let padded = cx.pad_axis(kept, one, last, 0, (columns - flat[last]) as i64)?;
        let panels = cx.reshape(padded, &split)?;
        let panels = cx.transpose(panels, &order)?;
        let Some(is_signed) = self.nibble_is_signed(leaf) else {
            let stored = cx.builder.add(Op::Materialize, &[panels])?;
            return cx.spread(stored, shape);
        };

        // The first nibble is the highest of its word.
        let axis = shape.len() - 2;
        // It is made of views alone, so it is never stored, however many dots share it.
        let distance_from_top = |cx: &mut Simplifier, shape: &[usize]| {
            let bits = cx.iota(DType::I32, &[4 * NIBBLES_IN_WORD], 0)?;
            let starts = cx.slice(bits, [(0, SliceAxis { start: 0, count: NIBBLES_IN_WORD, stride: 4 })])?;
            cx.broadcast(starts, shape, &[axis])
        };
        let (integers, distance) = (cx.convert(panels, DType::I32)?, distance_from_top(cx, &cx.shape(panels))?);
        let highest = cx.with_integer(BinaryOp::ShiftLeft, integers, 28)?;
        let placed = cx.elementwise(BinaryOp::ShiftRightLogical, &[highest, distance])?;
        let words = sum_over(cx, placed, &[axis])?;
        let stored = cx.builder.add(Op::Materialize, &[words])?;

        let axes: Dims = (0..axis).chain([axis + 1]).collect();
        let (words, distance) = (cx.broadcast(stored, shape, &axes)?, distance_from_top(cx, shape)?);
        let highest = cx.elementwise(BinaryOp::ShiftLeft, &[words, distance])?;
        let down = if is_signed { BinaryOp::ShiftRightArithmetic } else { BinaryOp::ShiftRightLogical };
        cx.with_integer(down, highest, 28)
    }
}
