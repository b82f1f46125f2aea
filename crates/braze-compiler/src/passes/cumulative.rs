//! Scans. Long ones are cut into pieces, by shape alone, for accuracy and for independent work.
//!
//! A sum of floats adds what comes before a piece to the sum within it, and the piece's total in just the same way to
//! find what comes before the next. So it never moves against the sign of its term, and stands still on a zero. The
//! strips of a scan's loop do the same.

use super::accumulators::{MAX_IN_ORDER, Precise, dtypes_of};
use super::idioms::is_log_add_exp;
use super::prune::prune;
use super::reductions::{MAX_UNROLLED, Reducer, piece_length, terms_in_order};
use super::rewriter::{Rewriter, split_axis, without_axes};
use braze_ir::{BinaryOp, Dims, Op, Result, Value, Values};
use braze_kernel::stage::STRIP;
use smallvec::smallvec;

/// A longer scan is cut into pieces of about `PIECE`, if it adds floats or has fewer than `ENOUGH_SCANS` beside it.
const MAX_UNCUT: usize = STRIP * STRIP;
/// The lanes of a vector walk neighbouring pieces, whose cache lines must not all fall into a few sets.
const PIECE: usize = 64;
const ENOUGH_SCANS: usize = 64;
/// The totals of a sum's pieces are scanned in runs of this length, which has no strips.
const RUN: usize = MAX_IN_ORDER;

/// The axis of a scan, and whether it runs from the end.
#[derive(Clone, Copy)]
pub(super) struct Course {
    pub axis: usize,
    pub reverse: bool,
}

impl Rewriter {
    pub fn cumulative(&mut self, reducer: Reducer, inputs: &[Value], course: Course) -> Result<Values> {
        let shape = self.shape(inputs[0]);
        self.fold_separately(reducer.body, [inputs, reducer.initial], &shape, |this, body, [inputs, initial]| {
            this.scan(Reducer { body, initial, ..reducer }, inputs, course)
        })
    }

    fn scan(&mut self, reducer: Reducer, inputs: &[Value], course: Course) -> Result<Values> {
        let ty = self.builder.ty(inputs[0]);
        let (length, scans) = (ty.shape[course.axis], ty.elements() / ty.shape[course.axis]);
        let is_sum = self.adds_floats(reducer);
        // Pieces cost `logaddexp` less than f64 does.
        let is_cut = (length > MAX_UNCUT && (is_sum || scans < ENOUGH_SCANS) && reducer.body.as_monoid().is_some())
            || (length > MAX_IN_ORDER && is_log_add_exp(reducer.body)?);
        // The stage of a sum sees to its own precision.
        let is_own_stage = is_sum && !is_cut && length > MAX_UNROLLED;
        let precise =
            self.precise(reducer.body, if is_own_stage { 0 } else { terms_in_order(reducer.body, length)? })?;
        let scan = |this: &mut Self, reducer: Reducer, inputs: &[Value]| match this.neutral_elements(reducer)? {
            Some(neutral) if is_cut => Ok(smallvec![this.scan_in_pieces(reducer, neutral[0], inputs[0], course)?]),
            _ => this.scan_in_order(reducer, inputs, course),
        };
        let Some(precise) = precise else { return scan(self, reducer, inputs) };
        if !is_cut && length > MAX_UNROLLED {
            return self.precise_scan(&precise, [inputs, reducer.initial], course);
        }
        let (inputs, initial) = (precise.enter(self, inputs)?, precise.enter(self, reducer.initial)?);
        let results = scan(self, Reducer { body: &precise.body, initial: &initial, ..reducer }, &inputs)?;
        precise.leave(self, &results)
    }

    fn adds_floats(&self, reducer: Reducer) -> bool {
        self.dtype(reducer.initial[0]).is_float() && reducer.body.as_monoid() == Some(BinaryOp::Add)
    }

    fn scan_in_order(&mut self, reducer: Reducer, inputs: &[Value], course: Course) -> Result<Values> {
        let (mut shape, Course { axis, reverse }) = (self.shape(inputs[0]), course);
        if shape[axis] > MAX_UNROLLED {
            let operands: Values = inputs.iter().chain(reducer.initial).copied().collect();
            return self.builder.add_many(Op::Cumulative { axis, reverse, body: reducer.body.clone() }, &operands);
        }
        let length = std::mem::replace(&mut shape[axis], 1);
        let mut so_far = self.each(reducer.initial, |this, initial| this.fill(initial, &shape))?;
        let mut steps = vec![Values::new(); length];
        for position in (0..length).map(|step| if reverse { length - 1 - step } else { step }) {
            let elements = self.each(inputs, |this, input| this.slice_axis(input, axis, position, 1))?;
            so_far = self.combine(reducer.body, &so_far, &elements)?;
            steps[position] = so_far.clone();
        }
        (0..inputs.len())
            .map(|number| self.concatenate(&steps.iter().map(|step| step[number]).collect::<Values>(), axis))
            .collect()
    }

    /// The body gives the rounded results after its carries, so that only those are stored.
    fn precise_scan(&mut self, precise: &Precise, [inputs, initial]: [&[Value]; 2], course: Course) -> Result<Values> {
        let mut dtypes = dtypes_of(&precise.body);
        let carries = dtypes.len();
        dtypes.extend(inputs.iter().map(|&input| self.dtype(input)));
        let (mut body, held, next) = self.fold_body(&dtypes)?;
        let mut results = body.combine(&precise.body, &held[..carries], &next[..carries])?;
        results.extend(precise.leave(&mut body, &results)?);
        let body = prune(&body.builder.finish(&results))?.into();

        let shape = self.shape(inputs[0]);
        let unread = self.each(initial, |this, initial| this.fill(initial, &shape))?;
        let inputs = [precise.enter(self, inputs)?, unread].concat();
        let initial = [&precise.enter(self, initial)?, initial].concat();
        Ok(self.scan_in_order(Reducer { body: &body, initial: &initial, any_order: false }, &inputs, course)?
            [carries..]
            .into())
    }

    /// Scans each piece, and combines it with the total of those before it.
    fn scan_in_pieces(&mut self, reducer: Reducer, identity: Value, input: Value, course: Course) -> Result<Value> {
        let (Course { axis, reverse }, local) = (course, Reducer { initial: &[identity], ..reducer });
        let length = self.shape(input)[axis];
        let piece = piece_length(length, PIECE);
        // What fills no piece comes last in the order of the scan.
        let (pieces, rest) = (length / piece, length % piece);
        let whole = self.slice_axis(input, axis, if reverse { rest } else { 0 }, length - rest)?;
        let whole_shape = self.shape(whole);
        let split = self.reshape(whole, &split_axis(&whole_shape, axis, pieces))?;
        let within = self.scan_in_order(local, &[split], Course { axis: axis + 1, reverse })?[0];

        let backwards: Dims = reverse.then_some(axis).into_iter().collect();
        let totals = self.pick(within, &[axis + 1], &[if reverse { 0 } else { piece - 1 }])?;
        let totals = self.reverse(totals, &backwards)?;
        let offsets = self.piece_offsets(reducer, identity, totals, axis)?;
        let of_pieces = self.each(&offsets, |this, offset| {
            let own = this.slice_axis(offset, axis, 0, pieces)?;
            this.reverse(own, &backwards)
        })?;
        let scanned = self.with_offsets(reducer, within, &of_pieces, axis + 1)?;
        let scanned = self.reshape(scanned, &whole_shape)?;
        if rest == 0 {
            return Ok(scanned);
        }

        let tail = self.slice_axis(input, axis, if reverse { 0 } else { length - rest }, rest)?;
        let within = self.scan_in_order(local, &[tail], course)?[0];
        let of_tail = self.each(&offsets, |this, offset| this.pick(offset, &[axis], &[pieces]))?;
        let tail = self.with_offsets(reducer, within, &of_tail, axis)?;
        self.concatenate(&if reverse { [tail, scanned] } else { [scanned, tail] }, axis)
    }

    /// What comes before each piece, and before one more, as values that are to be combined with it in turn. For a sum
    /// of many pieces, they are the total of those before it in its run, of the runs before that one, and so on.
    fn piece_offsets(&mut self, reducer: Reducer, identity: Value, totals: Value, axis: usize) -> Result<Values> {
        let count = self.shape(totals)[axis];
        if count <= RUN || !self.adds_floats(reducer) {
            let running = self.scan(reducer, &[totals], Course { axis, reverse: false })?[0];
            return Ok(smallvec![self.pad_axis(running, reducer.initial[0], axis, 1, 0)?]);
        }
        let (runs, local) = (count / RUN + 1, Reducer { initial: &[identity], ..reducer });
        let padded = self.pad_axis(totals, identity, axis, 0, (runs * RUN - count) as i64)?;
        let (flat, split) = (self.shape(padded), split_axis(&self.shape(padded), axis, runs));
        let padded = self.reshape(padded, &split)?;
        let running = self.scan_in_order(local, &[padded], Course { axis: axis + 1, reverse: false })?[0];

        let mut levels: Values = smallvec![self.pad_axis(running, identity, axis + 1, 1, -1)?];
        let run_totals = self.pick(running, &[axis + 1], &[RUN - 1])?;
        for level in self.piece_offsets(reducer, identity, run_totals, axis)? {
            let level = self.slice_axis(level, axis, 0, runs)?;
            levels.push(self.repeated_along(level, &split, axis + 1)?);
        }
        self.each(&levels, |this, level| {
            let level = this.reshape(level, &flat)?;
            this.slice_axis(level, axis, 0, count + 1)
        })
    }

    /// The offsets lack `axis`.
    fn with_offsets(&mut self, reducer: Reducer, within: Value, offsets: &[Value], axis: usize) -> Result<Value> {
        offsets.iter().try_fold(within, |result, &offset| {
            let offset = self.repeated_along(offset, &self.shape(within), axis)?;
            Ok(self.combine(reducer.body, &[offset], &[result])?[0])
        })
    }

    fn repeated_along(&mut self, value: Value, shape: &[usize], axis: usize) -> Result<Value> {
        self.broadcast(value, shape, &without_axes(&(0..shape.len()).collect::<Dims>(), &[axis]))
    }
}
