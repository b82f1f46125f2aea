//! The counter-based generators of Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3", and the way in which
//! XLA lays their words out in a tensor.

use crate::convert::from_integer;
use crate::index::{position_of, tabulate};
use braze_ir::{Dims, Literal, RandomAlgorithm, Scalar, TensorType};
use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering};

/// The next state, and the tensor. Elements of fewer than 32 bits take the low bits of a word.
pub fn random_bits(algorithm: RandomAlgorithm, state: &Literal, ty: &TensorType) -> Vec<Literal> {
    let word = |position| state.get(position).bits();
    let key = split(word(0));
    // A state of two words uses the key again, as the upper half of the counter.
    let counter = u128::from(word(1)) | u128::from(word(2 % state.ty().elements())) << 64;
    let (output, blocks) = match algorithm {
        RandomAlgorithm::Threefry => threefry_tensor(key, counter as u64, ty),
        RandomAlgorithm::Philox => philox_tensor(key, counter, ty),
    };
    let counter = counter.wrapping_add(blocks as u128);
    let next = [word(0), counter as u64, (counter >> 64) as u64];
    vec![Literal::from_fn(state.ty().clone(), |position| next[position]), output]
}

fn split(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

fn join([low, high]: [u32; 2]) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// Also gives the number of counters used.
fn threefry_tensor(key: [u32; 2], counter: u64, ty: &TensorType) -> (Literal, usize) {
    let block = |position: usize| threefry(key, split(counter.wrapping_add(position as u64)));
    if ty.dtype.bits() == 64 || ty.rank() == 0 {
        return (Literal::from_fn(ty.clone(), |position| join(block(position))), ty.elements());
    }
    // The two words of a block are neighbours along the first even axis, or else along the first of the longest.
    let longest = (0..ty.rank()).min_by_key(|&axis| Reverse(ty.shape[axis]));
    let axis = ty.shape.iter().position(|extent| extent % 2 == 0).or(longest).expect("there is an axis");
    let mut blocks = ty.shape.clone();
    blocks[axis] = blocks[axis].div_ceil(2);
    let element = |index: &[usize]| {
        let mut pair = Dims::from_slice(index);
        pair[axis] /= 2;
        Scalar::from_bits(ty.dtype, block(position_of(&blocks, &pair))[index[axis] % 2].into())
    };
    (tabulate(ty, element), blocks.iter().product())
}

/// Also gives the number of counters used.
fn philox_tensor(key: [u32; 2], counter: u128, ty: &TensorType) -> (Literal, usize) {
    let word = |position: usize| philox(key, counter.wrapping_add(position as u128 / 4))[position % 4];
    if ty.dtype.bits() == 64 {
        (Literal::from_fn(ty.clone(), |at| join([word(2 * at), word(2 * at + 1)])), ty.elements().div_ceil(2))
    } else {
        (Literal::from_fn(ty.clone(), |at| word(at).into()), ty.elements().div_ceil(4))
    }
}

/// Philox-4x32 with 10 rounds.
fn philox(mut key: [u32; 2], counter: u128) -> [u32; 4] {
    const MULTIPLIERS: [u64; 2] = [0xD251_1F53, 0xCD9E_8D57];
    const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
    let mut words = [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
    for _ in 0..10 {
        let [[low_0, high_0], [low_1, high_1]] = [0, 1].map(|at| split(MULTIPLIERS[at] * u64::from(words[2 * at])));
        words = [high_1 ^ words[1] ^ key[0], low_1, high_0 ^ words[3] ^ key[1], low_0];
        key = [0, 1].map(|at| key[at].wrapping_add(KEY_STEPS[at]));
    }
    words
}

/// Threefry-2x32 with 20 rounds: five groups of four, each followed by a key injection.
pub fn threefry(key: [u32; 2], counter: [u32; 2]) -> [u32; 2] {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    const PARITY: u32 = 0x1BD1_1BDA;
    let keys = [key[0], key[1], key[0] ^ key[1] ^ PARITY];
    let [mut x, mut y] = [counter[0].wrapping_add(keys[0]), counter[1].wrapping_add(keys[1])];
    for group in 1..=5 {
        for rotation in ROTATIONS[(group - 1) % 2] {
            x = x.wrapping_add(y);
            y = y.rotate_left(rotation) ^ x;
        }
        x = x.wrapping_add(keys[group % 3]);
        y = y.wrapping_add(keys[(group + 1) % 3]).wrapping_add(group as u32);
    }
    [x, y]
}

pub fn fresh_key(ty: &TensorType) -> Literal {
    static GIVEN: AtomicU64 = AtomicU64::new(0);
    let key = GIVEN.fetch_add(1, Ordering::Relaxed);
    Literal::from_scalars(ty.clone(), |_| from_integer(ty.dtype, key.into()))
}
