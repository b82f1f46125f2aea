//! Sorts by unsigned keys.
//!
//! Each element becomes one word: its first key above its index, which makes any sort of the words stable. The key has
//! the row's least subtracted, and loses its lowest bits if it still does not fit. Elements that tie are packed and
//! sorted again, by what was lost or by the next key. A short row starts with words of 32 bits, which vectors can sort.

use super::{Ordered, Sort, long_row};
use crate::pools::{Alone, Pools, Result};
use crate::radix::{self, bit_length};
#[cfg(target_arch = "x86_64")]
use crate::simd::{has_avx2, has_avx512};
use braze_machine::CACHES;
use bytemuck::cast_slice;
use std::cmp::Ordering;
use std::ops::Range;

/// Nanoseconds to sort one element, roughly.
pub(super) const ELEMENT_WORK: u64 = 8;
/// A row of this length is worth splitting among threads that have no row of their own.
const SPLITTABLE_LENGTH: usize = 1 << 14;
/// A row of this length is best split even for one thread, into parts that fit its cache.
const UNCACHED_LENGTH: usize = 4 * CACHES.l2_bytes / size_of::<u64>();
/// Shorter rows have no room for a network's least size. Longer ones leave too few bits of their keys.
#[cfg(target_arch = "x86_64")]
const NETWORK_LENGTHS: Range<usize> = 20..2048;
/// The keys of a bucket are spread evenly, so fewer of their bits tell them apart.
const MAX_NARROW_BUCKET: usize = 8191;
/// Ties that outlast this many keys are settled by comparing, which bounds the recursion.
const MAX_PACKED_KEYS: usize = 8;

/// A `[rows, length]` array to sort by.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    U32(&'a [u32]),
    U64(&'a [u64]),
}

/// Applies one expression to a key's slice, whatever its width.
macro_rules! with_values {
    ($key:expr, $values:ident => $body:expr) => {
        match $key {
            Key::U32($values) => $body,
            Key::U64($values) => $body,
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub(super) use with_values;

impl<'a> Key<'a> {
    pub(super) fn length(self) -> usize {
        with_values!(self, values => values.len())
    }

    pub(crate) fn at(self, position: usize) -> u64 {
        match self {
            Key::U32(values) => values[position].into(),
            Key::U64(values) => values[position],
        }
    }

    pub(super) fn bytes(self) -> &'a [u8] {
        with_values!(self, values => cast_slice(values))
    }

    pub(super) fn element_bytes(self) -> usize {
        if matches!(self, Key::U32(_)) { 4 } else { 8 }
    }

    /// Another key of this width.
    pub(super) fn with_bytes(self, bytes: &[u8]) -> Key<'_> {
        match self {
            Key::U32(_) => Key::U32(cast_slice(bytes)),
            Key::U64(_) => Key::U64(cast_slice(bytes)),
        }
    }

    pub(super) fn part(self, range: Range<usize>) -> Self {
        match self {
            Key::U32(values) => Key::U32(&values[range]),
            Key::U64(values) => Key::U64(&values[range]),
        }
    }

    pub(super) fn is_constant(self) -> bool {
        with_values!(self, values => values[1..] == values[..values.len() - 1])
    }

    pub(super) fn is_sorted(self) -> bool {
        with_values!(self, values => values.is_sorted())
    }
}

/// Ascending and lexicographic. There is at least one key.
pub fn sort_by_keys(sort: Sort<'_, '_>, keys: &[Key<'_>], pools: &dyn Pools) -> Result<()> {
    let Sort { rows, length, .. } = sort;
    if length >= UNCACHED_LENGTH || (length >= SPLITTABLE_LENGTH && rows < pools.threads()) {
        return long_row::sort(keys, sort.outputs, length, pools);
    }
    let (outputs, alone) = (&*sort.outputs, Alone(pools.allocator()));
    sort.by_rows(ELEMENT_WORK, Row::new(keys, 0, length).index_mask(), pools, || {
        Ok(|first: usize, words: &mut [u64], spare: &mut [u64]| {
            if let ([key], [array]) = (keys, outputs)
                // SAFETY: the outputs are borrowed exclusively, and each row goes to one task.
                && unsafe { array.sort_by_value(key.part(first..first + length), first, &alone) }
            {
                return Ordered::Outputs;
            }
            Row::new(keys, first, length).order(words, spare);
            Ordered::Indices
        })
    })
}

/// How keys within some bounds become words.
#[derive(Clone, Copy)]
struct Packing {
    least: u64,
    lost_bits: u32,
    index_bits: u32,
}

impl Packing {
    fn new((least, greatest): (u64, u64), index_bits: u32, word_bits: u32) -> Self {
        Self { least, lost_bits: (bit_length(greatest - least) + index_bits).saturating_sub(word_bits), index_bits }
    }

    fn word(self, key: impl Into<u64>, index: usize) -> u64 {
        (key.into() - self.least) >> self.lost_bits << self.index_bits | index as u64
    }
}

/// The least and the greatest of keys of which there is at least one.
#[inline(always)]
pub(super) fn bounds<K: Copy + Ord + Into<u64>>(keys: &[K]) -> (u64, u64) {
    let (least, greatest) = keys.iter().fold((keys[0], keys[0]), |(low, high), &key| (low.min(key), high.max(key)));
    (least.into(), greatest.into())
}

pub(super) struct Row<'a> {
    keys: &'a [Key<'a>],
    /// The position of its first element in each array.
    first: usize,
    index_bits: u32,
    /// Whether it is worth a quicksort of 32-bit words even past [`NETWORK_LENGTHS`].
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    is_narrow: bool,
}

impl<'a> Row<'a> {
    pub fn new(keys: &'a [Key<'a>], first: usize, length: usize) -> Self {
        Self { keys, first, index_bits: bit_length(length as u64), is_narrow: false }
    }

    pub fn of_bucket(keys: &'a [Key<'a>]) -> Self {
        Self { is_narrow: keys[0].length() <= MAX_NARROW_BUCKET, ..Self::new(keys, 0, keys[0].length()) }
    }

    /// Leaves the row's permutation in the bits [`Row::index_mask`] of `words`. Both slices have the row's length.
    pub fn order(&self, words: &mut [u64], spare: &mut [u64]) {
        #[cfg(target_arch = "x86_64")]
        if (NETWORK_LENGTHS.contains(&words.len()) && has_avx2()) || (self.is_narrow && has_avx512()) {
            // SAFETY: the processor has the feature.
            let packing = with_values!(self.keys[0], key => unsafe { self.sort_narrow(&key[self.first..][..words.len()], words, spare) });
            return self.break_ties(words, spare, 0, packing);
        }
        let packing = with_values!(self.keys[0], key => self.pack_all(&key[self.first..][..words.len()], words));
        self.sort_packed(words, spare, 0, packing);
    }

    pub fn index_mask(&self) -> u64 {
        (1 << self.index_bits) - 1
    }

    /// Sorts words that tie in the keys before `key`, hold that one as `packing` says, and come in order of index.
    fn sort_packed(&self, words: &mut [u64], spare: &mut [u64], key: usize, packing: Packing) {
        radix::sort(words, spare, self.index_bits);
        self.break_ties(words, spare, key, packing);
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn sort_narrow<K: Copy + Ord + Into<u64>>(&self, keys: &[K], words: &mut [u64], spare: &mut [u64]) -> Packing {
        let packing = Packing::new(bounds(keys), self.index_bits, u32::BITS);
        let word = |(index, &key): (usize, &K)| packing.word(key, index);
        if keys.is_sorted() {
            words.iter_mut().zip(keys.iter().enumerate()).for_each(|(place, key)| *place = word(key));
            return packing;
        }
        let write = |narrow: &mut [u32]| {
            narrow.iter_mut().zip(keys.iter().enumerate()).for_each(|(place, key)| *place = word(key) as u32);
        };
        let spare = bytemuck::cast_slice_mut(spare);
        if has_avx512() {
            let narrow = &mut spare[..keys.len()];
            write(narrow);
            // SAFETY: the processor has the features.
            unsafe { super::quick::sort(narrow) };
            words.iter_mut().zip(narrow).for_each(|(word, narrow)| *word = (*narrow).into());
        } else {
            super::network::sort(words, spare, write);
        }
        packing
    }

    /// Finishes sorted words, which hold `key` as `packing` says.
    fn break_ties(&self, words: &mut [u64], spare: &mut [u64], key: usize, packing: Packing) {
        let next_key = if packing.lost_bits > 0 { key } else { key + 1 };
        if next_key < self.keys.len() {
            radix::for_each_tie(words, self.index_bits, |tie| self.break_tie(tie, &mut spare[..tie.len()], next_key));
        }
    }

    fn pack_all<K: Copy + Ord + Into<u64>>(&self, keys: &[K], words: &mut [u64]) -> Packing {
        // The radix sort finds the bits that vary by itself, so bounds matter only to keys that might not fit.
        let bounds = if size_of::<K>() == 4 { (0, u32::MAX.into()) } else { bounds(keys) };
        let packing = Packing::new(bounds, self.index_bits, u64::BITS);
        for (index, (word, &key)) in words.iter_mut().zip(keys).enumerate() {
            *word = packing.word(key, index);
        }
        packing
    }

    fn break_tie(&self, words: &mut [u64], spare: &mut [u64], key: usize) {
        if words.len() <= 8 || key >= MAX_PACKED_KEYS {
            return words.sort_unstable_by(|&a, &b| self.compare(a, b, key));
        }
        spare.iter_mut().zip(&*words).for_each(|(value, &word)| *value = self.value(key, word));
        let packing = Packing::new(bounds(spare), self.index_bits, u64::BITS);
        for (word, &value) in words.iter_mut().zip(&*spare) {
            *word = packing.word(value, (*word & self.index_mask()) as usize);
        }
        self.sort_packed(words, spare, key, packing);
    }

    /// The words agree above their indices.
    fn compare(&self, a: u64, b: u64, first_key: usize) -> Ordering {
        let mut orders = (first_key..self.keys.len()).map(|key| self.value(key, a).cmp(&self.value(key, b)));
        orders.find(|order| order.is_ne()).unwrap_or(a.cmp(&b))
    }

    fn value(&self, key: usize, word: u64) -> u64 {
        self.keys[key].at(self.first + (word & self.index_mask()) as usize)
    }
}
