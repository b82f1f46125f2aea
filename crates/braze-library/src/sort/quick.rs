//! Quicksort on AVX-512's vectors, in place. It partitions by compressing lanes, and sorts up to 16 vectors with a
//! bitonic network in registers.

use crate::sample;
use crate::word::Word;
use std::arch::x86_64::*;
use std::ops::Range;

type Vector = __m512i;

/// Up to this many vectors go through the network.
const MAX_LEAF: usize = 16;
/// A partition reads this many vectors at once, from whichever end has less room.
const BLOCK: usize = 8;

const fn lanes<K>() -> usize {
    size_of::<Vector>() / size_of::<K>()
}

/// Picks an intrinsic by the width of `K`.
macro_rules! by_width {
    ($narrow:ident | $wide:ident($($argument:expr),*)) => {
        if size_of::<K>() == 4 { $narrow($($argument as _),*) as _ } else { $wide($($argument as _),*) as _ }
    };
}

#[target_feature(enable = "avx512f,popcnt,bmi2")]
pub(super) fn sort<K: Word>(words: &mut [K]) {
    sort_to_depth(words, 2 * (usize::BITS - words.len().leading_zeros()));
}

/// Past that depth the pivots have been bad, and the standard library bounds the time.
#[target_feature(enable = "avx512f,popcnt,bmi2")]
pub(super) fn sort_to_depth<K: Word>(words: &mut [K], depth: u32) {
    match words.len().div_ceil(lanes::<K>()) {
        0 => {}
        1..=2 => sort_leaf::<K, 2>(words),
        3..=4 => sort_leaf::<K, 4>(words),
        5..=8 => sort_leaf::<K, 8>(words),
        9..=MAX_LEAF => sort_leaf::<K, MAX_LEAF>(words),
        _ if depth == 0 => words.sort_unstable(),
        _ => {
            for part in split(words) {
                sort_to_depth(&mut words[part], depth - 1);
            }
        }
    }
}

/// Partitions words that are too many for the network, and gives the parts that are left to sort. Each is shorter.
#[target_feature(enable = "avx512f,popcnt,bmi2")]
pub(super) fn split<K: Word>(words: &mut [K]) -> [Range<usize>; 2] {
    let median = |a: K, b: K, c: K| a.min(b).max(a.max(b).min(c));
    let at = |step: usize| words[sample::position(step, words.len())];
    let of_three = |first: usize| median(at(first), at(first + 1), at(first + 2));
    let (pivot, length) = (median(of_three(1), of_three(4), of_three(7)), words.len());
    match partition(words, pivot) {
        // The pivot is the least word, so those that equal it are done once they are in front.
        0 if pivot == K::MAX => [0..0, length..length],
        0 => [0..0, partition(words, pivot + K::from(true))..length],
        lesser => [0..lesser, lesser..length],
    }
}

/// Puts the words that are less than the pivot first, and counts them.
#[target_feature(enable = "avx512f,popcnt,bmi2")]
fn partition<K: Word>(words: &mut [K], pivot: K) -> usize {
    let (length, block, pivot) = (words.len(), BLOCK * lanes::<K>(), splat(pivot));
    assert!(length >= 2 * block);
    let (start, mut unread, mut unwritten) = (words.as_mut_ptr(), block..length - block, 0..length);
    // SAFETY: reads stay within the slice. Two blocks are held back, so the ends have that much room between them,
    // and reading from the end with less leaves each room for a block. At last the room is one gap, which has a vector
    // for each that is still held.
    unsafe {
        let load_block = |first: usize| {
            let mut vectors = [pivot; BLOCK];
            for (index, vector) in vectors.iter_mut().enumerate() {
                *vector = _mm512_loadu_si512(start.add(first + index * lanes::<K>()).cast());
            }
            vectors
        };
        let deal = |vector: Vector, present: u16, unwritten: &mut Range<usize>| {
            let is_less: u16 =
                by_width!(_mm512_mask_cmplt_epu32_mask | _mm512_mask_cmplt_epu64_mask(present, vector, pivot));
            let (lesser, is_other) = (is_less.count_ones() as usize, present ^ is_less);
            let others = present.count_ones() as usize - lesser;
            _mm512_storeu_si512(start.add(unwritten.start).cast(), compress::<K>(is_less, vector));
            *unwritten = unwritten.start + lesser..unwritten.end - others;
            store(start.add(unwritten.end), first_lanes(others), compress::<K>(is_other, vector));
        };
        let (held, whole) = ([load_block(0), load_block(length - block)], first_lanes(lanes::<K>()));
        while unread.len() >= block {
            let is_front = unread.start - unwritten.start <= unwritten.end - unread.end;
            let vectors = load_block(if is_front { unread.start } else { unread.end - block });
            unread = if is_front { unread.start + block..unread.end } else { unread.start..unread.end - block };
            for vector in vectors {
                deal(vector, whole, &mut unwritten);
            }
        }
        // What this reads past the unread words is within the last block, and is masked out.
        for (vector, first) in load_block(unread.start).into_iter().zip(unread.clone().step_by(lanes::<K>())) {
            deal(vector, first_lanes(lanes::<K>().min(unread.end - first)), &mut unwritten);
        }
        for &vector in held.as_flattened() {
            deal(vector, whole, &mut unwritten);
        }
    }
    unwritten.start
}

/// Each lane holds a run of the order, so most comparators lie between whole vectors and need no shuffle.
#[inline(never)]
#[target_feature(enable = "avx512f,popcnt,bmi2")]
fn sort_leaf<K: Word, const COUNT: usize>(words: &mut [K]) {
    let (start, length) = (words.as_mut_ptr(), words.len());
    let place = |index: usize| {
        let first = index * lanes::<K>();
        (start.wrapping_add(first), first_lanes(length.saturating_sub(first).min(lanes::<K>())))
    };
    let mut vectors = [splat(K::MAX); COUNT];
    for (index, vector) in vectors.iter_mut().enumerate() {
        let (address, present) = place(index);
        // SAFETY: the mask has only lanes within the slice.
        *vector = unsafe { by_width!(_mm512_mask_loadu_epi32 | _mm512_mask_loadu_epi64(*vector, present, address)) };
    }
    /// Orders each vector with the one whose index differs in these bits.
    macro_rules! order_vectors {
        ($($bits:literal),*) => {{$(
            for low in 0..COUNT {
                if low < low ^ $bits && $bits < COUNT {
                    let (a, b) = (vectors[low], vectors[low ^ $bits]);
                    (vectors[low], vectors[low ^ $bits]) = (min::<K>(a, b), max::<K>(a, b));
                }
            }
        )*}};
    }
    order_vectors!(1);
    if COUNT >= 4 {
        order_vectors!(3, 1);
    }
    if COUNT >= 8 {
        order_vectors!(7, 2, 1);
    }
    if COUNT >= 16 {
        order_vectors!(15, 4, 2, 1);
    }
    // Runs of `1 << level` lanes are merged in pairs.
    for (level, &upper) in UPPER_LANES[..lanes::<K>().ilog2() as usize].iter().enumerate() {
        let mirror = lanes_that_differ_in::<K>((2 << level) - 1);
        for low in 0..COUNT / 2 {
            let (a, b) = (vectors[low], _mm512_permutexvar_epi32(mirror, vectors[COUNT - 1 - low]));
            vectors[low] = order_lanes::<K>(a, b, upper);
            vectors[COUNT - 1 - low] = _mm512_permutexvar_epi32(mirror, order_lanes::<K>(a, b, !upper));
        }
        for bit in (0..level).rev() {
            let partners = lanes_that_differ_in::<K>(1 << bit);
            for vector in &mut vectors {
                *vector = order_lanes::<K>(*vector, _mm512_permutexvar_epi32(partners, *vector), UPPER_LANES[bit]);
            }
        }
        order_vectors!(8, 4, 2, 1);
    }
    // Each perfect shuffle moves one bit of a vector's index into that of a lane.
    for _ in 0..COUNT.ilog2() {
        let before = vectors;
        for (index, vector) in vectors.iter_mut().enumerate() {
            *vector = interleave::<K>(before[index / 2], before[index / 2 + COUNT / 2], index % 2);
        }
    }
    for (index, &vector) in vectors.iter().enumerate() {
        let (address, present) = place(index);
        // SAFETY: the mask has only lanes within the slice.
        unsafe { store(address, present, vector) };
    }
}

/// The lanes whose numbers have each bit.
const UPPER_LANES: [u16; 4] = [0xaaaa, 0xcccc, 0xf0f0, 0xff00];

/// The greater in the lanes of the mask, and the lesser in the others.
#[inline]
#[target_feature(enable = "avx512f")]
fn order_lanes<K>(a: Vector, b: Vector, upper: u16) -> Vector {
    by_width!(_mm512_mask_max_epu32 | _mm512_mask_max_epu64(min::<K>(a, b), upper, a, b))
}

/// A permutation of 32-bit lanes, of which a 64-bit word has two.
#[inline]
#[target_feature(enable = "avx512f")]
fn lanes_that_differ_in<K>(bits: usize) -> Vector {
    let numbers = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    _mm512_xor_si512(numbers, _mm512_set1_epi32((bits * size_of::<K>() / 4) as i32))
}

/// Of the lower halves, or of the upper ones.
#[inline]
#[target_feature(enable = "avx512f")]
fn interleave<K>(a: Vector, b: Vector, half: usize) -> Vector {
    let lower = match size_of::<K>() {
        4 => _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
        _ => _mm512_setr_epi32(0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23),
    };
    _mm512_permutex2var_epi32(a, _mm512_add_epi32(lower, _mm512_set1_epi32(8 * half as i32)), b)
}

#[inline]
#[target_feature(enable = "avx512f")]
fn min<K>(a: Vector, b: Vector) -> Vector {
    by_width!(_mm512_min_epu32 | _mm512_min_epu64(a, b))
}

#[inline]
#[target_feature(enable = "avx512f")]
fn max<K>(a: Vector, b: Vector) -> Vector {
    by_width!(_mm512_max_epu32 | _mm512_max_epu64(a, b))
}

#[inline]
#[target_feature(enable = "avx512f")]
fn splat<K: Word>(word: K) -> Vector {
    let bits: u64 = word.into();
    by_width!(_mm512_set1_epi32 | _mm512_set1_epi64(bits))
}

/// Into a register. Zen 4 takes hundreds of cycles to compress into memory, and its zeroing form waits for the old
/// contents of its target.
#[inline]
#[target_feature(enable = "avx512f")]
fn compress<K>(chosen: u16, vector: Vector) -> Vector {
    by_width!(_mm512_mask_compress_epi32 | _mm512_mask_compress_epi64(vector, chosen, vector))
}

#[inline]
#[target_feature(enable = "bmi2")]
fn first_lanes(count: usize) -> u16 {
    _bzhi_u32(u32::MAX, count as u32) as u16
}

/// # Safety
/// The lanes of the mask can be written.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn store<K>(address: *mut K, present: u16, vector: Vector) {
    // SAFETY: the caller's promise.
    unsafe { by_width!(_mm512_mask_storeu_epi32 | _mm512_mask_storeu_epi64(address, present, vector)) }
}
