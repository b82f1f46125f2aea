//! The positions of the set flags of a mask, which `nonzero`, `unique` and `compress` need. JAX finds them as
//! `cumsum(bincount(cumsum(mask)))`. Here the flags are packed, and a table gives the places of those of each byte.

use super::collisions::{by_row, sources_of_counts};
use super::cumulative::running_sum;
use super::grouping::offsets_of_sorted;
use super::indexing::{gather, scatter};
use super::reductions::reduce_by;
use super::zero_signs::unshaped;
use crate::simplify::{Simplifier, Tally};
use braze_ir::formula::Emit;
use braze_ir::{
    BinaryOp, DType, Dims, Elementwise, GatherDims, Literal, Op, Result, Scalar, ScatterDims, TensorType, UnaryOp,
    Value,
};

const FLAGS: usize = 8;
/// A shorter mask does not repay the table.
const MIN_FLAGS: usize = 1 << 10;
/// The search for one position costs as much as writing the windows of this many bytes.
const SEARCH_COST: usize = 4;
/// Positions are i32, with room for a window past the end.
const MAX_FLAGS: usize = 1 << 30;

/// Takes note of the running sum of a vector, if that is a mask.
pub(super) fn note_flag_counts(cx: &mut Simplifier, terms: Value, sums: Value) {
    let node = cx.definition(terms);
    if let (Op::Elementwise(Elementwise::Convert(DType::I32 | DType::I64)), &[mask]) = (&node.op, &node.operands[..])
        && cx.dtype(mask) == DType::Bool
        && (MIN_FLAGS..MAX_FLAGS).contains(&cx.elements(mask))
    {
        cx.known.tallies.insert(unshaped(cx, sums), Tally::Flags(mask));
    }
}

/// Takes note of updates that were added to zeros, if they count how often each position of a vector is among `indices`.
pub(super) fn note_bincount(cx: &mut Simplifier, [indices, updates]: [Value; 2], counts: Value) {
    let holds_positions =
        |value: Value| matches!(cx.dtype(value), DType::I32 | DType::I64) && cx.elements(value) < MAX_FLAGS;
    let are_ones = cx.splat_constant(updates).is_some_and(|update| update.bits() == 1);
    let is_by_element = cx.rank(counts) == 1 && cx.elements(indices) == cx.elements(updates);
    if !(holds_positions(indices) && holds_positions(counts) && are_ones && is_by_element) {
        return;
    }
    let known = sources_of_counts(cx, indices).find_map(|source| cx.known.tallies.get(&source));
    let tally = match known {
        Some(&Tally::Flags(mask)) => Tally::Gaps(mask),
        _ => Tally::Marks(indices),
    };
    cx.known.tallies.insert(unshaped(cx, counts), tally);
}

/// The positions of the first `size` set flags, as i32. Where there are fewer, the length of the mask follows them.
pub(super) fn positions_of_flags(cx: &mut Simplifier, mask: Value, size: usize) -> Result<Value> {
    let (length, bytes) = (cx.elements(mask), packed(cx, mask)?);
    let (count, bytes) = (cx.elements(bytes), cx.convert(bytes, DType::I32)?);
    let set = cx.elementwise(UnaryOp::Popcnt, &[bytes])?;
    let ends = running_sum(cx, set)?;
    let starts = cx.elementwise(BinaryOp::Subtract, &[ends, set])?;
    let table = Literal::from_fn(TensorType::new(DType::I32, &[1 << FLAGS, FLAGS]), |position| {
        let (byte, rank) = (position / FLAGS, position % FLAGS);
        (0..FLAGS as u64).filter(|flag| byte >> flag & 1 == 1).nth(rank).unwrap_or(0)
    });
    let flags = Flags { bytes, starts, places: cx.builder.add(Op::Constant(table), &[])? };
    let positions = if size * SEARCH_COST < count { flags.sought(cx, size)? } else { flags.written(cx, size)? };
    let total = cx.pick(ends, &[0], &[count - 1])?;
    let (total, ranks) = (cx.fill(total, &[size])?, cx.iota(DType::I32, &[size], 0)?);
    Ok(cx.formula([positions, ranks, total], |[position, rank, total]| position.unless(rank.ge(total), length as f64)))
}

struct Flags {
    bytes: Value,
    /// By byte: how many flags are set before it.
    starts: Value,
    /// For each of the 256 bytes, the places of its set flags.
    places: Value,
}

impl Flags {
    /// Each result looks for its byte.
    fn sought(&self, cx: &mut Simplifier, size: usize) -> Result<Value> {
        let passed = offsets_of_sorted(cx, self.starts, size)?;
        let passed = cx.slice_axis(passed, 0, 1, size)?;
        let (numbers, element) = (cx.with_integer(BinaryOp::Subtract, passed, 1)?, GatherDims::of_elements(1, 1));
        let own = cx.each(&[self.bytes, self.starts], |cx, list| gather(cx, &element, [list, numbers], &[size]))?;
        let (places, ranks) = (cx.reshape(self.places, &[FLAGS << FLAGS])?, cx.iota(DType::I32, &[size], 0)?);
        let entries = cx.formula([own[0], own[1], ranks], |[byte, start, rank]| byte * FLAGS as f64 + (rank - start));
        let places = gather(cx, &element, [places, entries], &[size])?;
        Ok(cx.formula([numbers, places], |[number, place]| number * FLAGS as f64 + place))
    }

    /// Each byte writes a window. What that holds past its set flags is overwritten by the next, or lies past the end.
    fn written(&self, cx: &mut Simplifier, size: usize) -> Result<Value> {
        let shape = [cx.elements(self.bytes), FLAGS];
        let row =
            GatherDims { offset_dims: [1].into(), slice_sizes: [1, FLAGS].into(), ..GatherDims::of_elements(1, 1) };
        let (places, numbers) = (gather(cx, &row, [self.places, self.bytes], &shape)?, cx.iota(DType::I32, &shape, 0)?);
        let windows = cx.formula([numbers, places], |[number, place]| number * FLAGS as f64 + place);
        let starts = cx.formula([self.starts], |[start]| start.max(0.0).min(size as f64));
        let sliding = ScatterDims { inserted_window_dims: Dims::new(), ..by_row(2) };
        let (blank, overwrite) = (cx.integer(DType::I32, 0, &[size + FLAGS])?, cx.overwriting_body(&[DType::I32])?);
        let written = scatter(cx, &sliding, &overwrite, &[blank, starts, windows], usize::MAX)?[0];
        cx.slice_axis(written, 0, 0, size)
    }
}

/// The first flag of each byte is its lowest bit.
fn packed(cx: &mut Simplifier, mask: Value) -> Result<Value> {
    let (whole, rest) = (cx.elements(mask) / FLAGS, cx.elements(mask) % FLAGS);
    let mut pieces = Vec::new();
    for (start, shape) in [(0, [whole, FLAGS]), (whole * FLAGS, [1, rest])].into_iter().filter(|piece| piece.1[1] > 0) {
        let flags = cx.slice_axis(mask, 0, start, shape[0] * shape[1])?;
        let (flags, places) = (cx.reshape(flags, &shape)?, cx.iota(DType::U8, &shape, 1)?);
        let bits =
            cx.formula([flags, places], |[flag, place]| flag.convert(DType::U8).with(BinaryOp::ShiftLeft, place));
        pieces.push(reduce_by(cx, BinaryOp::Add, bits, Scalar::from_bits(DType::U8, 0), &[1])?);
    }
    cx.concatenate(&pieces, 0)
}
