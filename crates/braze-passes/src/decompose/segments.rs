//! Scatters whose indices are sorted, as those of sparse matrices and of most segment sums are. The updates of each row
//! of the target then lie together, and are reduced in registers, on all threads, with the error of blocked summation.
//!
//! No promise of order is trusted. A run looks at the indices, unless they were made from the offsets of the rows.
//! The updates of long rows are [grouped](super::grouping) whatever their order.

use super::accumulators::{Gathering, free_monoid};
use super::branches::Remade;
use super::grouping::{Slices, offsets_of_sorted, within_or_at_end};
use super::numbering::Numbering;
use super::reductions::reduce_by;
use super::sort::sort;
use crate::dead_code::finish_region;
use crate::simplify::Simplifier;
use braze_ir::formula::Emit;
use braze_ir::{BinaryOp, DType, Direction, Op, Region, Result, Scalar, ScatterDims, SortOrder, Value, Values};
use smallvec::smallvec;

/// Fewer updated elements take too little time to repay the compiling of a second way.
const MIN_UPDATED: usize = 1 << 14;
/// The search for a row's offset costs as much as is saved on this many of its elements.
const MIN_UPDATED_PER_ROW: usize = 16;

/// A scatter of whole slices along one axis of its target, which gathers them with a monoid.
#[derive(Clone, Copy)]
pub(super) struct Segmented<'a> {
    body: &'a Region,
    op: BinaryOp,
    slices: Slices<'a>,
}

impl<'a> Segmented<'a> {
    pub fn of(cx: &Simplifier, dims: &'a ScatterDims, body: &'a Region, operands: &[Value]) -> Option<Self> {
        let (slices, op) = (Slices::of(cx, dims, operands)?, free_monoid(body)?);
        let applies = slices.count >= 2 * slices.rows && cx.elements(operands[2]) >= MIN_UPDATED;
        (applies || slices.suits_grouping(cx, operands)).then_some(Self { body, op, slices })
    }

    /// `unsorted` builds the scatter from operands like these, in a branch.
    pub fn scatter(
        self,
        cx: &mut Simplifier,
        operands: &[Value],
        unsorted: impl FnOnce(&mut Simplifier, &[Value]) -> Result<Values>,
    ) -> Result<Values> {
        let (input, indices, updates) = (operands[0], operands[1], operands[2]);
        let Slices { rows, count, .. } = self.slices;
        if let Some(numbering) = Numbering::of(cx, indices, rows) {
            return Ok(smallvec![self.by_numbering(cx, numbering, input, updates)?]);
        }
        if self.slices.suits_grouping(cx, operands) {
            let [offsets, order] = self.slices.grouped(cx, indices)?;
            let terms = self.slices.picked(cx, updates, &cx.shape(input), order)?;
            let (gathering, totals) = self.reduced(cx, terms, offsets)?;
            return Ok(smallvec![gathering.joined(cx, input, totals)?]);
        }
        if cx.elements(updates) / rows < MIN_UPDATED_PER_ROW {
            return unsorted(cx, operands);
        }
        // Zeros are better made where they are needed.
        let is_splat = cx.splat_constant(input).is_some();
        let (passed, wanted) = operands.split_at(usize::from(!is_splat));
        let remade = Remade::new(cx, wanted);
        let sorted = remade.branch(cx, passed, |cx, passed, made| {
            let [input, indices, updates] = [passed, made].concat()[..] else { unreachable!("there are three") };
            let indices = cx.reshape(indices, &[count])?;
            let offsets = offsets_of_sorted(cx, indices, rows)?;
            let (gathering, totals) = self.totals(cx, updates, offsets, &cx.shape(input))?;
            Ok(smallvec![gathering.joined(cx, input, totals)?])
        })?;
        let unsorted = remade.branch(cx, passed, |cx, passed, made| unsorted(cx, &[passed, made].concat()))?;
        let list = cx.reshape(indices, &[count])?;
        let operands = [&[descends_anywhere(cx, list)?], passed, &remade.sources].concat();
        cx.builder.add_many(Op::Case(vec![sorted, unsorted]), &operands)
    }

    /// The total of each segment, in the dtype that it is carried in.
    fn totals(
        self,
        cx: &mut Simplifier,
        updates: Value,
        offsets: Value,
        target: &[usize],
    ) -> Result<(Gathering, Value)> {
        let terms = self.slices.listed(cx, updates, target)?;
        self.reduced(cx, terms, offsets)
    }

    fn reduced(self, cx: &mut Simplifier, terms: Value, offsets: Value) -> Result<(Gathering, Value)> {
        let (gathering, terms) = Gathering::new(cx, self.op, self.body, terms)?;
        let op = Op::ReduceSegments { axis: self.slices.axis, body: gathering.body.clone() };
        Ok((gathering, cx.builder.add(op, &[terms, offsets])?))
    }

    /// Segment 0 holds what comes before the first mark, and segment `r + 1` is row `r`.
    fn by_numbering(self, cx: &mut Simplifier, numbering: Numbering, input: Value, updates: Value) -> Result<Value> {
        let (shape, axis) = (cx.shape(input), self.slices.axis);
        let (rows, marks) = (shape[axis], cx.elements(numbering.marks));
        let list = cx.reshape(numbering.marks, &[marks])?;
        let list = within_or_at_end(cx, list, numbering.length, DType::I32);
        let [start, end] = [0, numbering.length as i64].map(|offset| cx.integer(DType::I32, offset, &[]));
        let list = cx.pad_axis(list, end?, 0, 0, (rows + 1).saturating_sub(marks) as i64)?;
        let list = cx.pad_axis(list, start?, 0, 1, 0)?;
        let list = ascending(cx, list)?;
        let offsets = cx.slice_axis(list, 0, 0, rows + 2)?;
        let (gathering, totals) = self.totals(cx, updates, offsets, &shape)?;
        let mut of_rows = cx.slice_axis(totals, axis, 1, rows)?;
        if numbering.wraps {
            let identity = cx.scalar(self.op.identity(cx.dtype(totals)).expect("a monoid has an identity"))?;
            let early = cx.slice_axis(totals, axis, 0, 1)?;
            let early = cx.pad_axis(early, identity, axis, rows as i64 - 1, 0)?;
            of_rows = cx.elementwise(self.op, &[early, of_rows])?;
        }
        gathering.joined(cx, input, of_rows)
    }
}

/// An i32 that is 0 if a vector is in order, and else 1.
fn descends_anywhere(cx: &mut Simplifier, list: Value) -> Result<Value> {
    let pairs = cx.elements(list) - 1;
    let neighbours = [cx.slice_axis(list, 0, 0, pairs)?, cx.slice_axis(list, 0, 1, pairs)?];
    let descends = cx.elementwise(Direction::Gt, &neighbours)?;
    let any = reduce_by(cx, BinaryOp::Or, descends, Scalar::from_bits(DType::Bool, 0), &[0])?;
    cx.convert(any, DType::I32)
}

/// Sorts a vector of i32 that are not negative, and are seldom out of order.
fn ascending(cx: &mut Simplifier, list: Value) -> Result<Value> {
    let ((kept, unchanged), (mut sorting, given)) = (cx.region_over(&[list])?, cx.region_over(&[list])?);
    let keys = sorting.bitcast(given[0], DType::U32)?;
    let sorted = sort(&mut sorting, SortOrder::Keys(1), &[keys], 0)?[0];
    let sorted = sorting.bitcast(sorted, DType::I32)?;
    let branches = vec![finish_region(kept, &unchanged)?, finish_region(sorting, &[sorted])?];
    let selector = descends_anywhere(cx, list)?;
    cx.builder.add(Op::Case(branches), &[selector, list])
}
