//! Transforms of long rows, which threads share. The algorithm follows from the length alone.
//!
//! A row is read as a matrix. Its columns are transformed, multiplied by twiddles and written as rows, and the columns of
//! that are transformed in place. This is the four-step algorithm, and both passes are those of many short lines. A
//! length that makes no such matrix goes by Bluestein's convolution, at a length that does.

use super::butterflies::{MAX_RADIX, Point, root};
use super::real::Halves;
use super::{Pass, Real, Transform, across, along, plans};
use crate::pools::{Disjoint, Pools, Result, Scratch, share_jobs};
use crate::simd::vectorized;
use bytemuck::{cast_slice, cast_slice_mut};
use rustfft::num_complex::Complex;
use std::sync::Arc;

/// One thread is faster through rustfft on a shorter row.
const LEAST_LENGTH: usize = 3 << 15;
/// The same, if there are other rows for rustfft's tables to serve, or if two plain passes will not do.
const LEAST_LENGTH_OTHERWISE: usize = (1 << 19) + 1;
/// A matrix has at least this many rows, so that its second pass has lines for many threads.
const LEAST_HEIGHT: usize = 64;
/// Both passes of a row keep a thread busy for each so many of its points.
const POINTS_PER_THREAD: usize = 1 << 11;
/// With more rows than this, threads have enough to do with whole ones.
const MAX_ROWS: usize = 63;

pub(super) fn suits<R>(pass: &Pass<'_, R>) -> bool {
    let points = across::complex_length(pass.transform, pass.length);
    if pass.length < LEAST_LENGTH || pass.stride > 1 || pass.source.is_none() || pass.lines > MAX_ROWS {
        return false;
    }
    let (rest, is_odd_and_real) =
        (without_factors(points, MAX_RADIX), pass.transform.is_real() && points == pass.length);
    let is_plain = pass.lines == 1 && rest == 1 && !is_odd_and_real;
    (is_plain || pass.length >= LEAST_LENGTH_OTHERWISE) && (height(points).is_some() || suits_bluestein(rest))
}

/// Takes what is left of a length without its small factors. rustfft transforms that apart: in cache if it is short, and
/// at half the cost, by Rader's algorithm, if one less has only tiny factors.
fn suits_bluestein(rest: usize) -> bool {
    rest >= LEAST_LENGTH_OTHERWISE / 2 && without_factors(rest - 1, 11) > 1
}

fn without_factors(mut number: usize, greatest: usize) -> usize {
    for factor in 2..=greatest {
        while number.is_multiple_of(factor) {
            number /= factor;
        }
    }
    number
}

pub(super) fn run<R: Real>(pass: &Pass<'_, R>, pools: &dyn Pools) -> Result<()> {
    let &Pass { transform, length, lines, scale, .. } = pass;
    let plan = plans::cached::<R, _>(length, transform, || Plan::new(transform, length, pools).map(Arc::new))?;
    let (source, [from, to]) = (pass.source.expect("the pass suits"), pass.layouts().map(|lines| lines.length()));
    share_jobs(pools, lines, length / POINTS_PER_THREAD, pass.work() / lines as u64, &|row, pools| {
        // SAFETY: each row comes up once.
        let target = unsafe { pass.target.part(row * to..(row + 1) * to) };
        plan.run(&source[row * from..][..from], target, scale, pools)
    })
}

struct Plan<R> {
    transform: Transform,
    length: usize,
    complex: ComplexPlan<R>,
    /// For a real row of even length.
    halves: Option<Halves<R>>,
}

impl<R: Real> Plan<R> {
    fn new(transform: Transform, length: usize, pools: &dyn Pools) -> Result<Self> {
        let points = across::complex_length(transform, length);
        let complex = match height(points) {
            Some(height) => ComplexPlan::FourStep(FourStep::new(transform.complex(), height, points / height)),
            None => ComplexPlan::Bluestein(Bluestein::new(transform.complex(), points, pools)?),
        };
        Ok(Self { transform, length, complex, halves: (points < length).then(|| Halves::new(length)) })
    }

    fn run(&self, source: &[R], target: &mut [R], scale: R, pools: &dyn Pools) -> Result<()> {
        let (length, room) = (self.length, |numbers: usize| Scratch::<R>::new(pools.allocator(), numbers));
        match (self.transform, &self.halves) {
            (Transform::Forward | Transform::Inverse, _) => self.complex.run(source, target, scale, pools),
            (Transform::RealForward, Some(halves)) => {
                self.complex.run(source, &mut target[..length], scale / (R::one() + R::one()), pools)?;
                halves.untangle(target, pools);
                Ok(())
            }
            (Transform::RealInverse, Some(halves)) => {
                let mut tangled = room(length + 2)?;
                halves.tangle(source, tangled.as_slice(), pools);
                self.complex.run(&tangled.as_slice()[..length], target, scale, pools)
            }
            (Transform::RealForward, None) => {
                let mut memory = room(4 * length)?;
                let (input, output) = memory.as_slice().split_at_mut(2 * length);
                update(cast_slice_mut(input), source, pools, |point, &number| *point = [number, R::zero()]);
                self.complex.run(input, output, scale, pools)?;
                output[1] = R::zero();
                update(target, output, pools, |own, &number| *own = number);
                Ok(())
            }
            (Transform::RealInverse, None) => {
                let (mut memory, half) = (room(4 * length)?, cast_slice::<R, Complex<R>>(source));
                let (input, output) = memory.as_slice().split_at_mut(2 * length);
                let (lower, upper) = cast_slice_mut::<R, Complex<R>>(input).split_at_mut(half.len());
                update(lower, half, pools, |own, &point| *own = point);
                lower[0].im = R::zero();
                share_runs(upper, pools, |first, run| {
                    run.iter_mut()
                        .zip(half[..half.len() - first].iter().rev())
                        .for_each(|(own, point)| *own = point.conj());
                });
                self.complex.run(input, output, scale, pools)?;
                update(target, cast_slice(output), pools, |number, point: &Complex<R>| *number = point.re);
                Ok(())
            }
        }
    }
}

enum ComplexPlan<R> {
    FourStep(FourStep<R>),
    Bluestein(Bluestein<R>),
}

impl<R: Real> ComplexPlan<R> {
    fn run(&self, source: &[R], target: &mut [R], scale: R, pools: &dyn Pools) -> Result<()> {
        match self {
            Self::FourStep(plan) => plan.run(source, target, scale, pools),
            Self::Bluestein(plan) => plan.run(cast_slice(source), cast_slice_mut(target), scale, pools),
        }
    }
}

/// The rows of the squarest matrix of this many points whose columns suit the butterflies.
fn height(points: usize) -> Option<usize> {
    let smooth = points / without_factors(points, MAX_RADIX);
    (LEAST_HEIGHT..=points.isqrt().min(smooth)).rev().find(|&height| smooth.is_multiple_of(height))
}

struct FourStep<R> {
    transform: Transform,
    height: usize,
    width: usize,
    first: across::Plan<R>,
    second: Second<R>,
}

enum Second<R> {
    Across(across::Plan<R>),
    Along(along::Plan<R>),
}

impl<R: Real> FourStep<R> {
    fn new(transform: Transform, height: usize, width: usize) -> Self {
        let first = across::Plan::with_twiddles(transform, height, width);
        let second = match across::suits::<R>(transform, width, height, height) {
            true => Second::Across(across::Plan::new(transform, width)),
            false => Second::Along(along::Plan::new(transform, width)),
        };
        Self { transform, height, width, first, second }
    }

    fn run(&self, source: &[R], target: &mut [R], scale: R, pools: &dyn Pools) -> Result<()> {
        let &Self { transform, height, width, .. } = self;
        across::run(&Pass::new(transform, height, width, Some(source), target, R::one()), &self.first, pools)?;
        let second = Pass::new(transform, width, height, None, target, scale);
        match &self.second {
            Second::Across(plan) => across::run(&second, plan, pools),
            Second::Along(plan) => along::run(&second, plan, pools),
        }
    }
}

/// Since `2 j k = j^2 + k^2 - (k - j)^2`, a transform is a convolution with a chirp, between two products with it.
struct Bluestein<R> {
    forward: FourStep<R>,
    chirp: Vec<Complex<R>>,
    /// That of the conjugate chirp, over the convolution's length.
    spectrum: Vec<Complex<R>>,
}

impl<R: Real> Bluestein<R> {
    fn new(transform: Transform, points: usize, pools: &dyn Pools) -> Result<Self> {
        let padded = [8, 9, 10, 12, 15].map(|odd| odd * (2 * points).div_ceil(odd).next_power_of_two());
        let padded = padded.into_iter().fold(usize::MAX, usize::min);
        let height = height(padded).expect("the length has many small factors");
        let (forward, zero) = (FourStep::new(Transform::Forward, height, padded / height), Complex::from(R::zero()));
        let of_chirp = |index: usize| {
            let [re, im]: Point<R> = root(((index as u128).pow(2) % (2 * points as u128)) as usize, 2 * points);
            Complex::new(re, if transform == Transform::Forward { im } else { -im })
        };
        let (chirp, mut spectrum): (Vec<_>, _) = ((0..points).map(of_chirp).collect(), vec![zero; padded]);
        let mut kernel = Scratch::new(pools.allocator(), padded)?;
        for (index, point) in kernel.as_slice().iter_mut().enumerate() {
            *point = chirp.get(index.min(padded - index)).map_or(zero, Complex::conj);
        }
        let scale = R::from_f64(1.0 / padded as f64).expect("any f64 rounds to a float");
        forward.run(cast_slice(kernel.as_slice()), cast_slice_mut(&mut spectrum), scale, pools)?;
        Ok(Self { forward, chirp, spectrum })
    }

    fn run(&self, source: &[Complex<R>], target: &mut [Complex<R>], scale: R, pools: &dyn Pools) -> Result<()> {
        let Self { forward, chirp, spectrum } = self;
        let mut memory = Scratch::new(pools.allocator(), 2 * spectrum.len())?;
        let (line, image) = memory.as_slice().split_at_mut(spectrum.len());
        let (head, padding) = line.split_at_mut(chirp.len());
        multiply(head, source, chirp, pools, |point| point);
        share_runs(padding, pools, |_, run| run.fill(Complex::from(R::zero())));
        forward.run(cast_slice(line), cast_slice_mut(image), R::one(), pools)?;
        // The inverse is the forward transform between two conjugations.
        update(image, spectrum, pools, |point, factor| *point = (*point * factor).conj());
        forward.run(cast_slice(image), cast_slice_mut(line), scale, pools)?;
        multiply(target, line, chirp, pools, |point| point.conj());
        Ok(())
    }
}

/// `target = prepare(points) * factors`.
fn multiply<R: Real>(
    target: &mut [Complex<R>],
    points: &[Complex<R>],
    factors: &[Complex<R>],
    pools: &dyn Pools,
    prepare: impl Fn(Complex<R>) -> Complex<R> + Sync,
) {
    share_runs(target, pools, |first, run| {
        for (product, (&point, factor)) in run.iter_mut().zip(points[first..].iter().zip(&factors[first..])) {
            *product = prepare(point) * factor;
        }
    });
}

/// Has `write` change each element, given that of `inputs` beside it. Those are at least as many.
fn update<T: Send, I: Sync>(elements: &mut [T], inputs: &[I], pools: &dyn Pools, write: impl Fn(&mut T, &I) + Sync) {
    share_runs(elements, pools, |first, run| {
        run.iter_mut().zip(&inputs[first..]).for_each(|(element, input)| write(element, input))
    });
}

/// Calls `write` with parts that cover the elements, after the position of each.
fn share_runs<T: Send>(elements: &mut [T], pools: &dyn Pools, write: impl Fn(usize, &mut [T]) + Sync) {
    let (length, elements) = (elements.len(), Disjoint::new(elements));
    pools.share(length, length as u64 / 2, &|run| {
        // SAFETY: the ranges of tasks are disjoint.
        vectorized(
            #[inline(always)]
            || write(run.start, unsafe { elements.part(run.clone()) }),
        );
    });
}
