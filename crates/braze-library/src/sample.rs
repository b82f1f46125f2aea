//! Samples of a row, from which sorts and selections guess how its keys are distributed.

use crate::pools::{Pools, Result, share_chunks};

/// Steps of the golden section cover a row evenly, and fall in with no period of its data.
#[inline]
pub(crate) fn position(step: usize, length: usize) -> usize {
    const GOLDEN_SECTION: u64 = 0x9e37_79b9_7f4a_7c15;
    ((u128::from((step as u64).wrapping_mul(GOLDEN_SECTION)) * length as u128) >> u64::BITS) as usize
}

/// Fills a sample with what `at` gives for each step. In a long row each is a cache miss, so threads share them.
pub(crate) fn gather<T: Send>(sample: &mut [T], pools: &dyn Pools, at: impl Fn(usize) -> T + Sync) -> Result<()> {
    const RUN: usize = 256;
    const MISS_NANOSECONDS: u64 = 4;
    share_chunks(pools, sample, RUN, sample.len() as u64 * MISS_NANOSECONDS, |runs| {
        for (number, run) in runs {
            run.iter_mut().zip(number * RUN..).for_each(|(element, step)| *element = at(step));
        }
        Ok(())
    })
}

/// Where an element of this rank is expected in a sample of `size`, and the variance of that, which is binomial.
pub(crate) fn expected_rank(rank: usize, length: usize, size: usize) -> (usize, f64) {
    let middle = rank * size / length;
    (middle, (middle * (size - middle)) as f64 / size as f64)
}
