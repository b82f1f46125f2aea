//! Fourier transforms of any length, an axis at a time. How the lines along an axis are transformed, and which go to a
//! thread together, follows from the shape alone.

mod across;
mod along;
mod butterflies;
mod long;
mod plans;
mod real;

use crate::pools::{Disjoint, Pools, Result, Scratch};
use crate::simd::{Lane, Lines};
use braze_machine::RATES;
use rustfft::FftNum;
use std::sync::Arc;

trait Real: FftNum + Lane {}

impl Real for f32 {}
impl Real for f64 {}

/// The inverses divide by the number of points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    Forward,
    Inverse,
    /// Gives the first `length / 2 + 1` frequencies of the last axis.
    RealForward,
    /// Takes as many. Once the outer axes are transformed, it ignores the imaginary parts that real lines cannot have.
    RealInverse,
}

impl Transform {
    fn is_real(self) -> bool {
        matches!(self, Self::RealForward | Self::RealInverse)
    }

    /// The complex one in the same direction.
    fn complex(self) -> Self {
        if matches!(self, Self::Forward | Self::RealForward) { Self::Forward } else { Self::Inverse }
    }

    /// The lines that it takes along one axis, and those that it gives.
    fn lines(self, length: usize, stride: usize) -> [Lines; 2] {
        let complex = |points| Lines { points, stride, parts: 2 };
        let real = Lines { points: length, stride, parts: 1 };
        match self {
            Self::Forward | Self::Inverse => [complex(length); 2],
            Self::RealForward => [real, complex(length / 2 + 1)],
            Self::RealInverse => [complex(length / 2 + 1), real],
        }
    }
}

/// A transform along neighbouring axes of a dense array. No length is zero.
#[derive(Clone, Copy, Debug)]
pub struct Fft<'a> {
    pub transform: Transform,
    pub lengths: &'a [usize],
    /// The product of the extents of the axes after those.
    pub stride: usize,
}

// The entry points are not generic, so that rustfft's slow-building generics are instantiated in this crate alone.
impl Fft<'_> {
    /// A complex number is two elements. Panics if the slices do not fit the lengths.
    pub fn run_f32(&self, input: &[f32], result: &mut [f32], pools: &dyn Pools) -> Result<()> {
        self.run(input, result, pools)
    }

    /// A complex number is two elements. Panics if the slices do not fit the lengths.
    pub fn run_f64(&self, input: &[f64], result: &mut [f64], pools: &dyn Pools) -> Result<()> {
        self.run(input, result, pools)
    }

    fn run<R: Real>(&self, input: &[R], result: &mut [R], pools: &dyn Pools) -> Result<()> {
        let (&length, outer) = self.lengths.split_last().expect("a transform has an axis");
        let (complex, points) = (self.transform.complex(), self.lengths.iter().product::<usize>());
        let scale = if complex == Transform::Forward { 1.0 } else { 1.0 / points as f64 };
        let scale = R::from_f64(scale).expect("any f64 rounds to a float");
        let last_axis = |source: &[R], target: &mut [R]| {
            Pass::new(self.transform, length, self.stride, Some(source), target, scale).run(pools)
        };
        // From `source` if there is one, or else in place. Along an axis of one point there is nothing to do.
        let outer_axes = |mut source: Option<&[R]>, target: &mut [R]| {
            let mut stride = self.stride * if self.transform.is_real() { length / 2 + 1 } else { length };
            for &length in outer.iter().rev().filter(|&&length| length > 1) {
                Pass::new(complex, length, stride, source.take(), target, R::one()).run(pools)?;
                stride *= length;
            }
            Ok(())
        };
        if self.transform == Transform::RealInverse && outer.iter().any(|&length| length > 1) {
            let mut spectra = Scratch::new(pools.allocator(), input.len())?;
            outer_axes(Some(input), spectra.as_slice())?;
            return last_axis(spectra.as_slice(), result);
        }
        last_axis(input, result)?;
        outer_axes(None, result)
    }
}

/// The transform of all lines along one axis.
struct Pass<'a, R> {
    transform: Transform,
    length: usize,
    stride: usize,
    lines: usize,
    /// Without one, it works in place.
    source: Option<&'a [R]>,
    target: Disjoint<'a, R>,
    scale: R,
}

impl<'a, R: Real> Pass<'a, R> {
    fn new(
        transform: Transform,
        length: usize,
        stride: usize,
        source: Option<&'a [R]>,
        target: &'a mut [R],
        scale: R,
    ) -> Self {
        let [from, to] = transform.lines(length, stride).map(Lines::length);
        let lines = target.len() / (to * stride) * stride;
        let lengths = [source.map_or(target.len(), <[R]>::len), target.len()];
        assert!(lengths == [lines * from, lines * to], "{lengths:?} numbers do not make lines of {length} points");
        Self { transform, length, stride, lines, source, target: Disjoint::new(target), scale }
    }

    fn run(&self, pools: &dyn Pools) -> Result<()> {
        let &Self { transform, length, stride, lines, .. } = self;
        if long::suits(self) {
            long::run(self, pools)
        } else if across::suits::<R>(transform, length, stride, lines) {
            let plan = plans::cached::<R, _>(length, transform, || Ok(Arc::new(across::Plan::new(transform, length))))?;
            across::run(self, &plan, pools)
        } else {
            let plan = plans::cached::<R, _>(length, transform, || Ok(Arc::new(along::Plan::new(transform, length))))?;
            along::run(self, &plan, pools)
        }
    }

    /// Of the source and of the target.
    fn layouts(&self) -> [Lines; 2] {
        self.transform.lines(self.length, self.stride)
    }

    fn source(&self) -> *const R {
        self.source.map_or(self.target(), <[R]>::as_ptr)
    }

    fn target(&self) -> *mut R {
        self.target.address(0..0)
    }

    /// Roughly the nanoseconds that it takes.
    fn work(&self) -> u64 {
        // A level of butterflies both reads and writes its points.
        let bytes = self.lines * self.layouts()[1].length() * size_of::<R>();
        bytes as u64 * u64::from(4 + self.length.ilog2()) / RATES.bytes_per_nanosecond as u64
    }
}

#[cfg(test)]
mod tests;
