//! Vectors of 32 bytes, for routines that give each lane a problem of its own. faer's vectors cannot be transposed.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod lines;
mod portable;

pub(crate) use lines::Lines;

use crate::pools::{Allocator, Result, Scratch};
use braze_machine::CACHES;
use bytemuck::Pod;
use std::marker::PhantomData;
use std::ops::{Add, Div, Mul, Neg, Sub};

pub(crate) const VECTOR_BYTES: usize = 32;
/// Those of the narrowest element.
const MAX_LANES: usize = VECTOR_BYTES / size_of::<f32>();

pub(crate) const fn lanes<R>() -> usize {
    VECTOR_BYTES / size_of::<R>()
}

/// Arithmetic is IEEE 754's, lane by lane. An argument `at` gives an address for each lane, aligned for an `R`.
pub(crate) trait Vector<R>:
    Pod + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    fn splat(value: R) -> Self;

    /// `self * factor + term`, rounded once or twice.
    fn mul_add(self, factor: Self, term: Self) -> Self;

    /// `term - self * factor`, rounded once or twice.
    fn mul_sub_from(self, factor: Self, term: Self) -> Self;

    /// A mask of the lanes in which `|self| >= |other|`.
    fn outweighs(self, other: Self) -> Self;

    /// `self` is a mask.
    fn select(self, chosen: Self, otherwise: Self) -> Self;

    /// # Safety
    /// Two elements can be read at each address.
    unsafe fn load_pairs(at: impl Fn(usize) -> *const R) -> [Self; 2];

    /// # Safety
    /// Two elements can be written at each address.
    unsafe fn store_pairs(vectors: [Self; 2], at: impl Fn(usize) -> *mut R);

    /// # Safety
    /// Four elements can be read at each address.
    unsafe fn load_quads(at: impl Fn(usize) -> *const R) -> [Self; 4];

    /// # Safety
    /// Four elements can be written at each address.
    unsafe fn store_quads(vectors: [Self; 4], at: impl Fn(usize) -> *mut R);
}

/// Code for any vector. All that it calls with vectors must be inlined, to be compiled for their instruction set.
pub(crate) trait Routine<R> {
    type Output;

    fn run<V: Vector<R>>(self) -> Self::Output;
}

/// `f32` or `f64`.
pub(crate) trait Lane: Pod + Send + Sync {
    /// Runs a routine with the best vectors that the processor has.
    fn dispatch<F: Routine<Self>>(routine: F) -> F::Output;
}

macro_rules! lane {
    ($real:ty, $avx2:ident) => {
        impl Lane for $real {
            fn dispatch<F: Routine<Self>>(routine: F) -> F::Output {
                #[cfg(target_arch = "x86_64")]
                if has_avx2() {
                    // SAFETY: the processor has the features.
                    return unsafe { avx2::run::<Self, avx2::$avx2, F>(routine) };
                }
                routine.run::<portable::Array<Self, { lanes::<$real>() }>>()
            }
        }
    };
}

lane!(f32, F32x8);
lane!(f64, F64x4);

/// Runs a plain loop, which must be inlined, with whatever the Rust compiler makes of it for AVX2 if there is that.
pub(crate) fn vectorized<T>(code: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(code: impl FnOnce() -> T) -> T {
            code()
        }
        // SAFETY: the processor has the feature.
        return unsafe { with_avx2(code) };
    }
    code()
}

/// Along with FMA and POPCNT.
#[cfg(target_arch = "x86_64")]
pub(crate) fn has_avx2() -> bool {
    allows(32)
        && is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("popcnt")
}

/// Its foundation, along with BMI2 and POPCNT.
#[cfg(target_arch = "x86_64")]
pub(crate) fn has_avx512() -> bool {
    allows(64) && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("bmi2") && has_avx2()
}

/// Tests can rule out vectors that the processor has.
#[cfg(target_arch = "x86_64")]
fn allows(_vector_bytes: usize) -> bool {
    #[cfg(test)]
    if _vector_bytes > MAX_VECTOR_BYTES.get() {
        return false;
    }
    true
}

#[cfg(test)]
thread_local! {
    static MAX_VECTOR_BYTES: std::cell::Cell<usize> = const { std::cell::Cell::new(usize::MAX) };
}

/// Runs a test on this thread with the best vectors, with AVX2's at most, and with those that any processor has.
#[cfg(test)]
pub(crate) fn with_each_instruction_set(mut test: impl FnMut()) {
    for bytes in [64, 32, 16] {
        MAX_VECTOR_BYTES.set(bytes);
        test();
    }
    MAX_VECTOR_BYTES.set(usize::MAX);
}

/// Vectors with any values, which start on a cache line.
pub(crate) struct Vectors<V> {
    bytes: Scratch<u8>,
    count: usize,
    vector: PhantomData<V>,
}

impl<V: Pod> Vectors<V> {
    pub fn new(allocator: Allocator, count: usize) -> Result<Self> {
        let bytes = count.saturating_mul(size_of::<V>()).saturating_add(CACHES.line_bytes);
        Ok(Self { bytes: Scratch::new(allocator, bytes)?, count, vector: PhantomData })
    }

    pub fn as_slice(&mut self) -> &mut [V] {
        let bytes = self.bytes.as_slice();
        let start = bytes.as_ptr().addr().wrapping_neg() % CACHES.line_bytes;
        bytemuck::cast_slice_mut(&mut bytes[start..][..self.count * size_of::<V>()])
    }
}

/// Asks for a cache line that the processor would not foresee.
#[inline(always)]
pub(crate) fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address is harmless.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}
