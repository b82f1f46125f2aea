//! Sorts an array that is its own key in another encoding, as those of `jnp.sort` and `jnp.partition` are.
//!
//! Equal keys then stand for equal elements, so stability asks nothing, and the keys are sorted alone and decoded. A run
//! finds out whether that holds. It does not for a float's key once -0 has been merged with 0, or one NaN with another.

use super::keys::{Key, with_values};
use super::quick;
use crate::pools::{Disjoint, Pools, holds_throughout, share_chunks};
use crate::simd::has_avx512;
use crate::word::Word;
use braze_machine::RATES;
use bytemuck::{cast_slice, cast_slice_mut};
use std::ops::Range;

/// One thread makes the first partition of a row, so more than this many do better with buckets.
const MAX_THREADS: usize = 6;
/// Parts are split for threads until each has this many, or they are as short as this.
const PARTS_PER_THREAD: usize = 8;
const LEAST_PART: usize = 2048;
/// Picoseconds for each byte, roughly.
const SORTING_WORK: usize = 300;

/// Sorts a row, which is in `output` if there is no `input`, or else tells that it cannot. The row is not empty.
pub(super) fn sort(key: Key<'_>, input: Option<&[u8]>, output: &mut [u8], pools: &dyn Pools) -> bool {
    fn sort_words<K: Word>(keys: &[K], input: Option<&[u8]>, output: &mut [u8], pools: &dyn Pools) -> bool {
        let flips = Flips::between(keys, cast_slice(input.unwrap_or(output)), pools);
        flips.inspect(|flips| flips.sort(keys, cast_slice_mut(output), pools)).is_some()
    }
    let suits = output.len() == key.bytes().len() && pools.threads() <= MAX_THREADS && has_avx512();
    suits && with_values!(key, keys => sort_words(keys, input, output, pools))
}

/// The bits in which an element differs from its key. Its methods are only called if the processor has AVX-512.
#[derive(Clone, Copy)]
enum Flips {
    /// The sign, or all bits of a negative float.
    Float,
    Sign,
    None,
}

impl Flips {
    #[inline(always)]
    fn decode<K: Word>(self, key: K) -> K {
        let (high, low) = match self {
            Self::Float => (K::TOP_BIT, K::MAX),
            Self::Sign => (K::TOP_BIT, K::TOP_BIT),
            Self::None => (K::MIN, K::MIN),
        };
        key ^ if key >= K::TOP_BIT { high } else { low }
    }

    #[target_feature(enable = "avx512f")]
    fn relates<K: Word>(self, keys: &[K], elements: &[K]) -> bool {
        keys.iter().zip(elements).fold(K::MIN, |wrong, (&key, &element)| wrong | (self.decode(key) ^ element)) == K::MIN
    }

    #[target_feature(enable = "avx512f")]
    fn decode_all<K: Word>(self, words: &mut [K]) {
        words.iter_mut().for_each(|word| *word = self.decode(*word));
    }

    fn between<K: Word>(keys: &[K], elements: &[K], pools: &dyn Pools) -> Option<Self> {
        [Self::Float, Self::Sign, Self::None].into_iter().find(|flips| {
            // SAFETY: the processor has the feature.
            let relates = |part: Range<usize>| unsafe { flips.relates(&keys[part.clone()], &elements[part]) };
            flips.decode(keys[0]) == elements[0] && holds_throughout(pools, keys.len(), 2 * size_of::<K>(), &relates)
        })
    }

    fn sort<K: Word>(self, keys: &[K], output: &mut [K], pools: &dyn Pools) {
        let (length, bytes, output) = (keys.len(), size_of_val(keys), Disjoint::new(output));
        let pass = (2.0 * bytes as f64 / RATES.bytes_per_nanosecond) as u64;
        // SAFETY: the ranges of tasks are disjoint.
        pools.share(length, pass, &|part| unsafe { output.part(part.clone()) }.copy_from_slice(&keys[part]));
        // SAFETY: the processor has the features, and the caller of this closure has the part alone.
        let finish = |part: Range<usize>, is_sorted: bool| unsafe {
            let words = output.part(part);
            match is_sorted || words.is_sorted() {
                true => {}
                false if words.is_sorted_by(|a, b| a >= b) => words.reverse(),
                false => quick::sort(words),
            }
            self.decode_all(words);
        };
        if pools.threads() == 1 {
            return finish(0..length, false);
        }
        let longest = LEAST_PART.max(length / (PARTS_PER_THREAD * pools.threads()));
        let mut parts = vec![Part { range: 0..length, is_sorted: false }];
        // Rounds are bounded, since pivots may be bad.
        for _ in 0..2 * (length / longest + 1).ilog2() {
            let is_long = |part: &Part| !part.is_sorted && part.range.len() > longest;
            let (long, short): (Vec<_>, Vec<_>) = parts.into_iter().partition(is_long);
            let mut pieces: Vec<Part> = long.iter().flat_map(|part| [part; 3]).cloned().collect();
            _ = share_chunks(pools, &mut pieces, 3, pass, |all| {
                // SAFETY: the processor has the features, and parts are disjoint.
                all.for_each(|(_, pieces)| pieces.clone_from_slice(&unsafe { pieces[0].split(&output) }));
                Ok(())
            });
            parts = short.into_iter().chain(pieces).filter(|part| !part.range.is_empty()).collect();
        }
        parts.sort_unstable_by_key(|part| part.range.start);
        pools.share(parts.len(), (bytes * SORTING_WORK / 1000) as u64, &|numbers| {
            parts[numbers].iter().for_each(|part| finish(part.range.clone(), part.is_sorted));
        });
    }
}

#[derive(Clone)]
struct Part {
    range: Range<usize>,
    is_sorted: bool,
}

impl Part {
    /// # Safety
    /// The processor has AVX-512, and no other thread uses this part of the row.
    unsafe fn split<K: Word>(&self, row: &Disjoint<'_, K>) -> [Self; 3] {
        let Range { start, end } = self.range;
        // SAFETY: the caller's promise.
        let [lesser, greater] = unsafe { quick::split(row.part(start..end)) };
        let (first, second) = (start + lesser.end, start + greater.start);
        [(start..first, false), (first..second, true), (second..end, false)]
            .map(|(range, is_sorted)| Self { range, is_sorted })
    }
}
