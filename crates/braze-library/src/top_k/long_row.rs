//! The greatest elements of one long row, on all threads.
//!
//! If they are few, each chunk finds its own `k`, and the best of those win. Otherwise a sample gives a threshold that
//! very likely lets a few more than `k` pass, and those are sorted.

use super::{BLOCK, Bits, Ranking, TopK};
use crate::pools::{Alone, Disjoint, Pools, Result, Scratch, share_chunks};
use crate::sample;
use crate::sort::{Key, Permuted, Sort, sort_by_keys};
use bytemuck::{cast_slice, cast_slice_mut};

/// Enough elements to be worth a thread.
const LEAST_CHUNK: usize = 1 << 15;
/// A chunk has this many elements for each that it finds, so that its passes outweigh its selections.
const CHUNK_PER_WINNER: usize = 256;
/// From this many on, the winners are worth a sort on all threads.
const MANY_WINNERS: usize = 4096;
/// In fewer nanoseconds than this, one thread is done before two have been through all those steps.
const LEAST_WORK_FOR_SORT: u64 = 250_000;
/// One thread searches the sample, so it is a small part of the row.
const MAX_SAMPLE: usize = 4096;
const LENGTH_PER_SAMPLE: usize = 256;

impl TopK {
    /// About how many threads one row keeps busy.
    pub(super) fn parallelism(self) -> usize {
        if self.k < MANY_WINNERS {
            return self.length / LEAST_CHUNK.max(CHUNK_PER_WINNER * self.k);
        }
        if self.work() < LEAST_WORK_FOR_SORT { 1 } else { self.length / LEAST_CHUNK }
    }

    /// Even one thread then does best with a threshold, since a sort keeps the parts of what passes in cache.
    pub(super) fn takes_much_of_a_long_row(self) -> bool {
        self.length >= 1 << 18 && self.k >= self.length / 8
    }

    pub(super) fn long_row<T: Bits>(
        self,
        row: &[T],
        values: &mut [T],
        indices: &mut [i32],
        pools: &dyn Pools,
    ) -> Result<()> {
        if self.k < MANY_WINNERS {
            return self.by_chunks(row, values, indices, pools);
        }
        if !self.by_threshold(row, values, indices, pools)? {
            self.whole_rows(row, values, indices, pools)?;
        }
        Ok(())
    }

    fn by_chunks<T: Bits>(self, row: &[T], values: &mut [T], indices: &mut [i32], pools: &dyn Pools) -> Result<()> {
        let (k, chunks, allocator) = (self.k, self.parallelism().min(2 * pools.threads()), pools.allocator());
        let edge = |chunk: usize| row.len() * chunk / chunks;
        let (mut winners, mut places) = (Scratch::new(allocator, chunks * k)?, Scratch::new(allocator, chunks * k)?);
        let (winners, places) = (winners.as_slice(), places.as_slice());
        let unwritten = Disjoint::new(places);
        share_chunks(pools, winners, k, self.work(), |mut winners| {
            winners.try_for_each(|(chunk, winners)| {
                // SAFETY: each chunk goes to one task.
                let (elements, places) =
                    (&row[edge(chunk)..edge(chunk + 1)], unsafe { unwritten.part(chunk * k..(chunk + 1) * k) });
                Self { length: elements.len(), ..self }.whole_rows(elements, winners, places, &Alone(allocator))
            })
        })?;
        // Equal winners are in the order of their indices, as they were in the row.
        Self { length: winners.len(), ..self }.whole_rows(winners, values, indices, pools)?;
        indices.iter_mut().for_each(|index| *index = edge(*index as usize / k) as i32 + places[*index as usize]);
        Ok(())
    }

    /// Gives up, and says so, if too few reach the threshold.
    fn by_threshold<T: Bits>(
        self,
        row: &[T],
        values: &mut [T],
        indices: &mut [i32],
        pools: &dyn Pools,
    ) -> Result<bool> {
        const CHUNK: usize = 1 << 12;
        let (ranking, allocator) = (Ranking::new(self.encoding), pools.allocator());
        let threshold = self.likely_threshold(row, ranking, pools)?;
        let chunk_of = |chunk: usize| &row[chunk * CHUNK..row.len().min((chunk + 1) * CHUNK)];
        let mut quotas = vec![Quota::default(); row.len().div_ceil(CHUNK)];
        share_chunks(pools, &mut quotas, 1, row.len() as u64 / 8, |quotas| {
            quotas.for_each(|(chunk, quota)| quota[0] = Quota::count(chunk_of(chunk), ranking, threshold));
            Ok(())
        })?;
        // Of those that only equal the threshold, which may be most of the row, the first few will do.
        let (mut lacking, mut count) = (self.k.saturating_sub(quotas.iter().map(|quota| quota.above).sum()), 0);
        for quota in &mut quotas {
            (quota.first, quota.equal) = (count, quota.equal.min(lacking));
            (count, lacking) = (count + quota.above + quota.equal, lacking - quota.equal);
        }
        if lacking > 0 {
            return Ok(false);
        }
        let (mut keys, mut places) =
            (Scratch::<T::Key>::new(allocator, count)?, Scratch::<i32>::new(allocator, 2 * count)?);
        let (keys, (places, sorted)) = (keys.as_slice(), places.as_slice().split_at_mut(count));
        let unwritten = (Disjoint::new(keys), Disjoint::new(places));
        pools.share(quotas.len(), (row.len() / 8 + 2 * count) as u64, &|chunks| {
            for (chunk, quota) in chunks.map(|chunk| (chunk, quotas[chunk])) {
                let own = quota.first..quota.first + quota.above + quota.equal;
                // SAFETY: each chunk goes to one task.
                let (keys, places) = unsafe { (unwritten.0.part(own.clone()), unwritten.1.part(own)) };
                quota.collect(chunk_of(chunk), ranking, threshold, places);
                for (key, place) in keys.iter_mut().zip(places) {
                    *place += (chunk * CHUNK) as i32;
                    *key = ranking.of(row[*place as usize]).descending_key();
                }
            }
        });
        let key = if size_of::<T::Key>() == 4 { Key::U32(cast_slice(keys)) } else { Key::U64(cast_slice(keys)) };
        let outputs = &mut [Permuted::new(size_of::<i32>(), cast_slice(places), cast_slice_mut(sorted))];
        sort_by_keys(Sort { rows: 1, length: count, outputs }, &[key], pools)?;
        let (values, indices) = (Disjoint::new(values), Disjoint::new(indices));
        pools.share(self.k, 2 * self.k as u64, &|ranks| {
            // SAFETY: the ranges of tasks are disjoint.
            let (values, indices) = unsafe { (values.part(ranks.clone()), indices.part(ranks.clone())) };
            indices.copy_from_slice(&sorted[ranks]);
            values.iter_mut().zip(indices).for_each(|(value, index)| *value = row[*index as usize]);
        });
        Ok(true)
    }

    fn likely_threshold<T: Bits>(self, row: &[T], ranking: Ranking<T>, pools: &dyn Pools) -> Result<T> {
        let size = MAX_SAMPLE.min(row.len() / LENGTH_PER_SAMPLE);
        let mut sample = Scratch::new(pools.allocator(), size)?;
        sample::gather(sample.as_slice(), pools, |step| ranking.of(row[sample::position(step, row.len())]))?;
        // A miss leaves the row to one thread, so the margin is three standard deviations and more.
        let (middle, variance) = sample::expected_rank(self.k, row.len(), size);
        let lesser = size.checked_sub(middle + (9.0 * variance).sqrt() as usize + 6);
        Ok(lesser.map_or(T::MIN, |lesser| *sample.as_slice().select_nth_unstable(lesser).1))
    }
}

/// How many elements of a chunk pass, by how they compare with the threshold, and where the first goes.
#[derive(Clone, Copy, Default)]
struct Quota {
    above: usize,
    equal: usize,
    first: usize,
}

impl Quota {
    fn count<T: Bits>(chunk: &[T], ranking: Ranking<T>, threshold: T) -> Self {
        crate::simd::vectorized(
            #[inline(always)]
            || {
                let (mut above, mut equal) = (0, 0);
                for &element in chunk {
                    above += u32::from(ranking.of(element) > threshold);
                    equal += u32::from(ranking.of(element) == threshold);
                }
                Self { above: above as usize, equal: equal as usize, first: 0 }
            },
        )
    }

    /// Writes the indices of those that pass, for which there is just enough room.
    fn collect<T: Bits>(mut self, chunk: &[T], ranking: Ranking<T>, threshold: T, places: &mut [i32]) {
        crate::simd::vectorized(
            #[inline(always)]
            || {
                let (mut count, (blocks, tail)) = (0, chunk.as_chunks::<BLOCK>());
                for number in 0..=blocks.len() {
                    if count == places.len() {
                        break;
                    }
                    let least = if self.equal > 0 { threshold } else { threshold.successor().unwrap_or(threshold) };
                    let mut passing = match blocks.get(number) {
                        Some(block) => ranking.reaching(block, least),
                        None => ranking.reaching(tail, least),
                    };
                    while passing != 0 {
                        let index = number * BLOCK + passing.trailing_zeros() as usize;
                        let is_equal = ranking.of(chunk[index]) == threshold;
                        if !is_equal || self.equal > 0 {
                            (places[count], count) = (index as i32, count + 1);
                            self.equal -= usize::from(is_equal);
                        }
                        passing &= passing - 1;
                    }
                }
            },
        )
    }
}
