//! Transforms one line after another, through rustfft and realfft, whose vectors run along a line.
//!
//! Along any axis but the last, a group of neighbouring lines is transposed into scratch space and back, so that memory
//! is read in whole cache lines.

use super::{Pass, Real, Transform};
use crate::linalg::copy;
use crate::pools::{Pools, Result, Scratch, try_share};
use crate::simd::Lines;
use bytemuck::{Pod, cast_slice_mut};
use faer::{MatMut, MatRef};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftPlanner};
use std::ops::Range;
use std::sync::Arc;

/// Short lines are grouped until they have this many points, which still fit the first-level cache.
const GROUP_POINTS: usize = 1024;
/// How many neighbouring lines of an outer axis are transposed together, at least.
const GROUP_LINES: usize = 8;

pub(super) enum Plan<R> {
    Complex(Arc<dyn Fft<R>>),
    RealForward(Arc<dyn RealToComplex<R>>),
    RealInverse(Arc<dyn ComplexToReal<R>>),
}

impl<R: Real> Plan<R> {
    /// A planner builds on what it has planned before, so each plan gets a new one, lest rounding depend on history.
    pub fn new(transform: Transform, length: usize) -> Self {
        match transform {
            Transform::Forward => Self::Complex(FftPlanner::new().plan_fft_forward(length)),
            Transform::Inverse => Self::Complex(FftPlanner::new().plan_fft_inverse(length)),
            Transform::RealForward => Self::RealForward(RealFftPlanner::new().plan_fft_forward(length)),
            Transform::RealInverse => Self::RealInverse(RealFftPlanner::new().plan_fft_inverse(length)),
        }
    }

    fn scratch_length(&self) -> usize {
        match self {
            Self::Complex(plan) => plan.get_inplace_scratch_len(),
            Self::RealForward(plan) => plan.get_scratch_len(),
            Self::RealInverse(plan) => plan.get_scratch_len(),
        }
    }

    /// A complex transform works in place, in `results`. A real one spoils its `inputs`.
    fn run(&self, inputs: &mut [R], results: &mut [R], scratch: &mut [Complex<R>]) {
        match self {
            Self::Complex(plan) => plan.process_with_scratch(cast_slice_mut(results), scratch),
            Self::RealForward(plan) => {
                let results = cast_slice_mut(results).chunks_exact_mut(plan.complex_len());
                for (line, result) in inputs.chunks_exact_mut(plan.len()).zip(results) {
                    plan.process_with_scratch(line, result, scratch).expect("the lengths are the plan's");
                }
            }
            Self::RealInverse(plan) => {
                let lines = cast_slice_mut::<R, Complex<R>>(inputs).chunks_exact_mut(plan.complex_len());
                for (line, result) in lines.zip(results.chunks_exact_mut(plan.len())) {
                    line[0].im = R::zero();
                    if plan.len().is_multiple_of(2) {
                        line[plan.len() / 2].im = R::zero();
                    }
                    plan.process_with_scratch(line, result, scratch).expect("the line is a real one's spectrum");
                }
            }
        }
    }
}

pub(super) fn run<R: Real>(pass: &Pass<'_, R>, plan: &Plan<R>, pools: &dyn Pools) -> Result<()> {
    let &Pass { transform, length, stride, lines, scale, .. } = pass;
    let ([from, to], allocator) = (pass.layouts(), pools.allocator());
    // Groups stay within a run of lines that lie at even distances.
    let (run, least) = if stride == 1 { (lines, 1) } else { (stride, GROUP_LINES) };
    let width = GROUP_POINTS.div_ceil(length).next_multiple_of(least).min(run);
    let (groups, is_staged) = (run.div_ceil(width), stride > 1 || pass.source.is_none());
    try_share(pools, lines / run * groups, pass.work(), |tasks| {
        let mut inputs = Scratch::new(allocator, if transform.is_real() { width * from.length() } else { 0 })?;
        let mut staged = Scratch::new(allocator, if is_staged { width * to.length() } else { 0 })?;
        let mut scratch = Scratch::new(allocator, plan.scratch_length())?;
        for task in tasks {
            let (first, count) = (task / groups * run + task % groups * width, width.min(run - task % groups * width));
            let (group, inputs) = (first..first + count, inputs.as_slice());
            let results = match is_staged {
                // SAFETY: each group goes to one task.
                false => unsafe { pass.target.part(group.start * to.length()..group.end * to.length()) },
                true => &mut staged.as_slice()[..count * to.length()],
            };
            let loaded = if transform.is_real() { &mut *inputs } else { &mut *results };
            // SAFETY: the pass has these lines, no other task uses them, and they are only read.
            unsafe { exchange(from, pass.source().cast_mut(), &group, loaded, Way::Out) };
            plan.run(inputs, results, scratch.as_slice());
            if scale != R::one() {
                results.iter_mut().for_each(|value| *value = *value * scale);
            }
            if is_staged {
                // SAFETY: the pass has these lines, and no other task uses them.
                unsafe { exchange(to, pass.target(), &group, results, Way::In) };
            }
        }
        Ok(())
    })
}

/// Said of an array.
#[derive(Clone, Copy)]
enum Way {
    In,
    Out,
}

/// Copies between a group of an array's lines and dense rows.
///
/// # Safety
/// The array has these lines, at even distances. Nothing else writes to them, or reads them while they are written.
unsafe fn exchange<R: Pod>(lines: Lines, array: *mut R, group: &Range<usize>, rows: &mut [R], way: Way) {
    unsafe fn points<T: Pod>(lines: Lines, array: *mut T, group: &Range<usize>, rows: &mut [T], way: Way) {
        let (Lines { points, stride, .. }, count) = (lines, group.len());
        let first = array.wrapping_add(group.start / stride * points * stride + group.start % stride);
        let (distance, stride) = (if stride == 1 { points as isize } else { 1 }, stride as isize);
        let rows = MatMut::from_row_major_slice_mut(&mut rows[..count * points], count, points);
        // SAFETY: the caller's promise.
        unsafe {
            match way {
                Way::In => copy(MatMut::from_raw_parts_mut(first, count, points, distance, stride), rows.as_ref()),
                Way::Out => copy(rows, MatRef::from_raw_parts(first, count, points, distance, stride)),
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match lines.parts {
            1 => points(lines, array, group, rows, way),
            _ => points::<[R; 2]>(lines, array.cast(), group, cast_slice_mut(rows), way),
        }
    }
}
