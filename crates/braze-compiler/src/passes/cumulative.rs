//! Scans. Long ones are cut into pieces, by shape alone, for accuracy and for independent work.

use super::reductions::{MAX_UNROLLED, Reducer, piece_length};
use super::rewriter::{Rewriter, split_axis, without_axes};
use braze_ir::{BinaryOp, Dims, Op, Result, Value, Values};
use smallvec::smallvec;

/// A longer scan is cut into pieces of about `PIECE`, if it adds floats or has fewer than `ENOUGH_SCANS` beside it.
const MAX_UNCUT: usize = 4096;
/// The lanes of a vector walk neighbouring pieces, whose cache lines must not all fall into a few sets.
const PIECE: usize = 128;
const ENOUGH_SCANS: usize = 64;

impl Rewriter {
    pub fn cumulative(&mut self, reducer: Reducer, inputs: &[Value], axis: usize, reverse: bool) -> Result<Values> {
        let ty = self.builder.ty(inputs[0]);
        let (length, scans) = (ty.shape[axis], ty.elements() / ty.shape[axis]);
        if length <= MAX_UNROLLED {
            return self.unrolled_scan(reducer, inputs, axis, reverse);
        }
        let adds_floats = ty.dtype.is_float() && reducer.body.as_monoid() == Some(BinaryOp::Add);
        if length > MAX_UNCUT
            && (adds_floats || scans < ENOUGH_SCANS)
            && let Some(neutral) = self.neutral_elements(reducer)?
        {
            return Ok(smallvec![self.scan_in_pieces(reducer, neutral[0], inputs[0], axis, reverse)?]);
        }
        let operands: Values = inputs.iter().chain(reducer.initial).copied().collect();
        self.builder.add_many(Op::Cumulative { axis, reverse, body: reducer.body.clone() }, &operands)
    }

    fn unrolled_scan(&mut self, reducer: Reducer, inputs: &[Value], axis: usize, reverse: bool) -> Result<Values> {
        let mut shape = self.shape(inputs[0]);
        let length = std::mem::replace(&mut shape[axis], 1);
        let mut so_far = self.each(reducer.initial, |this, initial| this.fill(initial, &shape))?;
        let mut steps = vec![Values::new(); length];
        for position in (0..length).map(|step| if reverse { length - 1 - step } else { step }) {
            let elements = self.each(inputs, |this, input| this.slice_axis(input, axis, position, 1))?;
            let [left, right] = if reverse { [&elements, &so_far] } else { [&so_far, &elements] };
            so_far = self.combine(reducer.body, left, right)?;
            steps[position] = so_far.clone();
        }
        (0..inputs.len())
            .map(|number| self.concatenate(&steps.iter().map(|step| step[number]).collect::<Values>(), axis))
            .collect()
    }

    /// Scans each piece, scans the pieces' totals, and combines each piece with the total of those before it.
    fn scan_in_pieces(
        &mut self,
        reducer: Reducer,
        identity: Value,
        input: Value,
        axis: usize,
        reverse: bool,
    ) -> Result<Value> {
        let length = self.shape(input)[axis];
        let piece = piece_length(length, PIECE);
        // What fills no piece comes last in the order of the scan.
        let (pieces, rest) = (length / piece, length % piece);
        let whole = self.slice_axis(input, axis, if reverse { rest } else { 0 }, length - rest)?;
        let whole_shape = self.shape(whole);
        let split_shape = split_axis(&whole_shape, axis, pieces);
        let split = self.reshape(whole, &split_shape)?;
        let local = self.cumulative(Reducer { initial: &[identity], ..reducer }, &[split], axis + 1, reverse)?;

        let totals = self.pick(local[0], &[axis + 1], &[if reverse { 0 } else { piece - 1 }])?;
        let running = self.cumulative(reducer, &[totals], axis, reverse)?[0];
        let shift = if reverse { -1 } else { 1 };
        let before = self.pad_axis(running, reducer.initial[0], axis, shift, -shift)?;
        let outer_axes = without_axes(&(0..split_shape.len()).collect::<Dims>(), &[axis + 1]);
        let before = self.broadcast(before, &split_shape, &outer_axes)?;

        let scanned = self.combine(reducer.body, &[before], &local)?[0];
        let scanned = self.reshape(scanned, &whole_shape)?;
        if rest == 0 {
            return Ok(scanned);
        }

        let tail = self.slice_axis(input, axis, if reverse { 0 } else { length - rest }, rest)?;
        let local = self.cumulative(Reducer { initial: &[identity], ..reducer }, &[tail], axis, reverse)?;
        let (shape, total) = (self.shape(tail), self.pick(running, &[axis], &[if reverse { 0 } else { pieces - 1 }])?);
        let before = self.broadcast(total, &shape, &without_axes(&(0..shape.len()).collect::<Dims>(), &[axis]))?;
        let tail = self.combine(reducer.body, &[before], &local)?[0];
        self.concatenate(&if reverse { [tail, scanned] } else { [scanned, tail] }, axis)
    }
}
