//! Sorts 64-bit words.
//!
//! Two or three counting passes over the highest bits that vary leave nearly every word in place. The few runs that
//! agree in those bits are then sorted in the same way.

/// Up to this length, comparing is faster than counting.
const SHORT_LENGTH: usize = 256;
/// The counts of one pass, and the cache lines that it is filling, fit the nearest caches.
pub(crate) const MAX_DIGIT_BITS: u32 = 11;
/// Past this length, two digits leave too many ties.
const TWO_PASS_LENGTH: usize = 4096;

const DIGITS: usize = 1 << MAX_DIGIT_BITS;

/// Sorts `words`, overwriting `spare`, which is as long. Words that differ only in their lowest `sorted_bits` are in
/// order already.
pub(crate) fn sort(words: &mut [u64], spare: &mut [u64], sorted_bits: u32) {
    if words.len() <= SHORT_LENGTH || u32::try_from(words.len()).is_err() {
        return words.sort_unstable();
    }
    if words.is_sorted() {
        return;
    }
    if words.is_sorted_by(|a, b| a > b) {
        return words.reverse();
    }
    let end_bit = bit_length(words.iter().fold(0, |varying, word| varying | (word ^ words[0])));
    let digit_bits = bit_length(words.len() as u64).min(MAX_DIGIT_BITS);
    let passes = (end_bit - sorted_bits).div_ceil(digit_bits).min(if words.len() <= TWO_PASS_LENGTH { 2 } else { 3 });
    let first_bit = end_bit.saturating_sub(passes * digit_bits).max(sorted_bits);
    let digit_bits = (end_bit - first_bit).div_ceil(passes);
    match passes {
        1 => sort_by_digits::<1>(words, spare, first_bit, digit_bits),
        2 => sort_by_digits::<2>(words, spare, first_bit, digit_bits),
        _ => sort_by_digits::<3>(words, spare, first_bit, digit_bits),
    }
    if first_bit > sorted_bits {
        for_each_tie(words, first_bit, |tie| sort(tie, &mut spare[..tie.len()], sorted_bits));
    }
}

/// Visits each run of two or more words that agree from `first_bit` up.
pub(crate) fn for_each_tie(words: &mut [u64], first_bit: u32, mut visit: impl FnMut(&mut [u64])) {
    let mut rest = words;
    while let Some(start) = rest.windows(2).position(|pair| (pair[0] ^ pair[1]) >> first_bit == 0) {
        let length = rest[start..].iter().take_while(|&word| (word ^ rest[start]) >> first_bit == 0).count();
        let tie;
        (tie, rest) = rest[start..].split_at_mut(length);
        visit(tie);
    }
}

pub(crate) fn bit_length(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Stable, least significant digit first.
#[inline(never)]
fn sort_by_digits<const PASSES: usize>(words: &mut [u64], spare: &mut [u64], first_bit: u32, digit_bits: u32) {
    // The constant mask lets the compiler drop the bounds checks.
    let mask = ((1 << digit_bits) - 1) & (DIGITS - 1);
    let digit = |word: u64, pass: usize| (word >> (first_bit + pass as u32 * digit_bits)) as usize & mask;
    let mut counts = [[0u32; DIGITS]; PASSES];
    for &word in &*words {
        for (pass, counts) in counts.iter_mut().enumerate() {
            counts[digit(word, pass)] += 1;
        }
    }
    let (mut source, mut target) = (words, spare);
    for (pass, positions) in counts.iter_mut().enumerate() {
        let mut total = 0;
        for position in &mut positions[..=mask] {
            (*position, total) = (total, total + *position);
        }
        for &word in &*source {
            let position = &mut positions[digit(word, pass)];
            let place = *position as usize;
            *position += 1;
            target[place] = word;
        }
        (source, target) = (target, source);
    }
    if PASSES % 2 == 1 {
        target.copy_from_slice(source);
    }
}
