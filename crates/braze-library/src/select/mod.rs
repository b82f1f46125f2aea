//! Finds the element that a stable sort would put at some rank, without sorting.
//!
//! As in Floyd and Rivest's algorithm, a sample gives two keys that very likely enclose the one that is sought. One pass
//! of vector code counts the keys below them and keeps those between them, which are few. Once the key is known, a scan
//! finds the right one of its occurrences.

mod long_row;

use crate::pools::{Disjoint, Pools, Result, Scratch, share_chunks, share_jobs};
use crate::sample;
use crate::simd::vectorized;
use crate::sort::Key;
use crate::word::Word;
use braze_machine::RATES;
use std::ops::RangeInclusive;

/// Among so few keys, a sample would cost more than it saves.
const SHORT_LENGTH: usize = 96;
/// A filter may write this far past the keys that it keeps.
const SLACK: usize = 8;

/// For each row of `[rows, length]` keys, and each of as many ranks as `ranks` has for a row, gives the position of the key
/// with that rank. Ranks count from the least key, and are clamped. Positions fit an `i32`.
pub fn select(keys: Key<'_>, length: usize, ranks: &[i32], positions: &mut [i32], pools: &dyn Pools) -> Result<()> {
    match keys {
        Key::U32(keys) => select_in_rows(keys, length, ranks, positions, pools),
        Key::U64(keys) => select_in_rows(keys, length, ranks, positions, pools),
    }
}

fn select_in_rows<K: Word>(
    keys: &[K],
    length: usize,
    ranks: &[i32],
    positions: &mut [i32],
    pools: &dyn Pools,
) -> Result<()> {
    /// About as many passes over a row as finding one rank costs.
    const PASSES: usize = 4;
    /// Beside its serial steps, a search keeps a thread busy for each so many keys.
    const LENGTH_PER_THREAD: usize = 1 << 17;
    let (per_row, allocator) = (ranks.len() / (keys.len() / length), pools.allocator());
    assert!(positions.len() == ranks.len() && ranks.len() * length == keys.len() * per_row, "the ranks do not fit");
    let search =
        |index: usize| (&keys[index / per_row * length..][..length], (ranks[index].max(0) as usize).min(length - 1));
    let bytes = PASSES * (length + 8 * length.min(SHORT_LENGTH)) * size_of::<K>();
    let work = (bytes as f64 / RATES.bytes_per_nanosecond) as u64;
    if length >= long_row::LEAST_LENGTH {
        let positions = Disjoint::new(positions);
        return share_jobs(pools, ranks.len(), length / LENGTH_PER_THREAD, work, &|index, pools| {
            let ((row, rank), own) = (search(index), index..index + 1);
            // SAFETY: each rank comes up once.
            long_row::position(row, rank, pools).map(|position| unsafe { positions.part(own) }.fill(position as i32))
        });
    }
    share_chunks(pools, positions, 1, ranks.len() as u64 * work, |positions| {
        let mut spare = Scratch::new(allocator, 2 * (length + SLACK))?;
        for (index, position) in positions {
            let (row, rank) = search(index);
            position[0] = position_in_short_row(row, rank, spare.as_slice()) as i32;
        }
        Ok(())
    })
}

/// `spare` has room for two rows and their slack.
fn position_in_short_row<K: Word>(row: &[K], rank: usize, spare: &mut [K]) -> usize {
    let (key, lesser) = key_of_rank(row, rank, spare);
    occurrence(row, key, rank - lesser)
}

/// The key, and how many are less.
fn key_of_rank<K: Word>(row: &[K], rank: usize, spare: &mut [K]) -> (K, usize) {
    let (mut kept, mut free) = spare.split_at_mut(row.len() + SLACK);
    let (mut count, mut lesser) = (row.len(), 0);
    while count > SHORT_LENGTH {
        let (keys, rank) = (if count == row.len() { row } else { &kept[..count] }, rank - lesser);
        let sample = &mut free[..sample_size(count)];
        sample.iter_mut().zip(0..).for_each(|(key, step)| *key = keys[sample::position(step, count)]);
        let mut bounds = likely_bounds(sample, rank, count);
        let (mut below, mut within) = filter(keys, &bounds, free);
        if let Some(others) = bounds_after_miss(&bounds, rank, below, within) {
            bounds = others;
            (below, within) = filter(keys, &bounds, free);
        }
        if bounds.start() == bounds.end() {
            return (*bounds.start(), lesser + below);
        }
        let has_stalled = has_stalled(within, count);
        (kept, free, count, lesser) = (free, kept, within, lesser + below);
        if has_stalled {
            break;
        }
    }
    if count == row.len() {
        kept[..count].copy_from_slice(row);
    }
    let (before, &mut key, _) = kept[..count].select_nth_unstable(rank - lesser);
    (key, lesser + before.iter().filter(|&&other| other < key).count())
}

/// This balances the cost of the sample against that of the keys which are kept.
fn sample_size(length: usize) -> usize {
    length.isqrt() * length.ilog2() as usize / 8
}

/// Ties can stall the filters. Stopping then keeps the time linear.
fn has_stalled(kept: usize, length: usize) -> bool {
    kept > length - length / 8
}

/// If the rank is not among the keys within some bounds, all keys on its side of them.
fn bounds_after_miss<K: Word>(
    bounds: &RangeInclusive<K>,
    rank: usize,
    below: usize,
    within: usize,
) -> Option<RangeInclusive<K>> {
    let one = K::from(true);
    let side = || if rank < below { K::MIN..=*bounds.start() - one } else { *bounds.end() + one..=K::MAX };
    (!(below..below + within).contains(&rank)).then(side)
}

fn likely_bounds<K: Word>(sample: &mut [K], rank: usize, length: usize) -> RangeInclusive<K> {
    // A miss costs one more pass, so two standard deviations are margin enough.
    let (size, (middle, variance)) = (sample.len(), sample::expected_rank(rank, length, sample.len()));
    let margin = ((4.0 * variance).sqrt() as usize) + 1;
    let mut at = |rank: usize| (rank < size).then(|| *sample.select_nth_unstable(rank).1);
    middle.checked_sub(margin).and_then(&mut at).unwrap_or(K::MIN)..=at(middle + margin).unwrap_or(K::MAX)
}

/// Counts the keys below the bounds, and those within them, which it copies.
fn filter<K: Word>(keys: &[K], bounds: &RangeInclusive<K>, kept: &mut [K]) -> (usize, usize) {
    let (mut below, mut within, mut rest) = (0, 0, keys);
    #[cfg(target_arch = "x86_64")]
    if crate::simd::has_avx2() {
        let whole;
        (whole, rest) = keys.split_at(keys.len() - keys.len() % crate::simd::lanes::<K>());
        // SAFETY: the processor has the features.
        (below, within) = unsafe { avx2::filter(whole, bounds, kept) };
    }
    for &key in rest {
        kept[within] = key;
        below += usize::from(key < *bounds.start());
        within += usize::from((key >= *bounds.start()) & (key <= *bounds.end()));
    }
    (below, within)
}

/// The position of the key that has this many equals before it.
fn occurrence<K: Word>(row: &[K], key: K, equals: usize) -> usize {
    #[inline(always)]
    fn scan<K: Word>(row: &[K], key: K, mut equals: usize) -> usize {
        const BLOCK: usize = 64;
        let mut start = 0;
        for block in row.as_chunks::<BLOCK>().0 {
            let count = block.iter().fold(K::MIN, |count, &other| count + K::from(other == key)).into() as usize;
            if count > equals {
                break;
            }
            (start, equals) = (start + BLOCK, equals - count);
        }
        (start..row.len()).filter(|&position| row[position] == key).nth(equals).expect("the row has the key")
    }
    vectorized(
        #[inline(always)]
        || scan(row, key, equals),
    )
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use super::SLACK;
    use crate::word::Word;
    use std::arch::x86_64::*;
    use std::ops::RangeInclusive;

    /// For each mask of 32-bit lanes, the numbers of those that are clear, a byte each.
    static CLEAR_LANES: [u64; 256] = {
        let (mut table, mut step) = ([0; 256], 0);
        while step < 256 * 8 {
            let (mask, lane) = (step / 8, 7 - step % 8);
            if mask >> lane & 1 == 0 {
                table[mask] = table[mask] << 8 | lane as u64;
            }
            step += 1;
        }
        table
    };

    /// As its namesake, for whole vectors. A 64-bit key is two lanes with the same mask.
    #[target_feature(enable = "avx2,popcnt")]
    pub fn filter<K: Word>(keys: &[K], bounds: &RangeInclusive<K>, kept: &mut [K]) -> (usize, usize) {
        assert!(kept.len() >= keys.len() + SLACK);
        let (width, sign) = (size_of::<K>() / size_of::<u32>(), 1 << (8 * size_of::<K>() - 1));
        let splat =
            |bits: u64| if width == 1 { _mm256_set1_epi32(bits as i32) } else { _mm256_set1_epi64x(bits as i64) };
        let exceeds = |a, b| if width == 1 { _mm256_cmpgt_epi32(a, b) } else { _mm256_cmpgt_epi64(a, b) };
        let mask = |lanes| _mm256_movemask_ps(_mm256_castsi256_ps(lanes)) as u8;
        let (least, greatest) = (splat((*bounds.start()).into() ^ sign), splat((*bounds.end()).into() ^ sign));
        let (mut below, mut within, kept) = (0, 0, kept.as_mut_ptr().cast::<u32>());
        for vector in bytemuck::cast_slice::<K, u32>(keys).as_chunks::<8>().0 {
            // SAFETY: the chunk is as long as a vector.
            let vector = unsafe { _mm256_loadu_si256(vector.as_ptr().cast()) };
            let signed = _mm256_xor_si256(vector, splat(sign));
            let is_below = mask(exceeds(least, signed));
            let is_outside = is_below | mask(exceeds(signed, greatest));
            let order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(CLEAR_LANES[usize::from(is_outside)] as i64));
            // SAFETY: no more has been kept than was read, so there is room for a vector.
            unsafe { _mm256_storeu_si256(kept.add(within).cast(), _mm256_permutevar8x32_epi32(vector, order)) };
            (below, within) = (below + is_below.count_ones() as usize, within + is_outside.count_zeros() as usize);
        }
        (below / width, within / width)
    }
}

#[cfg(test)]
mod tests;
