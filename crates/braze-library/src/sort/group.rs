//! Groups positions by small keys, with a counting sort. Many keys take two levels: the top digit deals them into
//! buckets, and one thread finishes each bucket in its cache.

use super::deal::{Deal, LEAST_CHUNK_LENGTH};
use crate::pools::{Disjoint, Pools, Result, Scratch, share_jobs};
use crate::radix::{MAX_DIGIT_BITS, bit_length};
use crate::simd::vectorized;
use std::ops::Range;

/// There is a bucket for about this many keys, and there are at most so many.
const BUCKET_LENGTH: usize = 1024;
const MAX_BUCKET_BITS: u32 = 9;

/// For each row of `[rows, length]` keys, finds how many are less than each of `0..=segments`, and their positions in
/// stable order. A key above `segments` counts as that. Positions fit an `i32`, and no extent is zero.
pub fn group(keys: &[u32], length: usize, offsets: &mut [i32], order: &mut [i32], pools: &dyn Pools) -> Result<()> {
    let rows = keys.len() / length;
    let width = offsets.len() / rows;
    assert!(order.len() == rows * length && offsets.len() == rows * width, "the results do not fit the keys");
    let (offsets, order) = (Disjoint::new(offsets), Disjoint::new(order));
    share_jobs(pools, rows, length / LEAST_CHUNK_LENGTH, (3 * length + width) as u64, &|row, pools| {
        let own = row * length..(row + 1) * length;
        // SAFETY: each row comes up once.
        let (offsets, order) = unsafe { (offsets.part(row * width..(row + 1) * width), order.part(own.clone())) };
        group_row(&keys[own], offsets, order, pools)
    })
}

fn group_row(keys: &[u32], offsets: &mut [i32], order: &mut [i32], pools: &dyn Pools) -> Result<()> {
    let (length, last) = (keys.len(), u32::try_from(offsets.len() - 1).expect("segments fit an i32"));
    let shift = match bit_length(last.into()) {
        ..=MAX_DIGIT_BITS => 0,
        bits => bits - bit_length((length / BUCKET_LENGTH) as u64).min(MAX_BUCKET_BITS),
    };
    let buckets = (last >> shift) as usize + 1;
    let label = &|_, block: Range<usize>, labels: &mut [u16]| {
        vectorized(
            #[inline(always)]
            || labels.iter_mut().zip(&keys[block]).for_each(|(label, &key)| *label = (key.min(last) >> shift) as u16),
        );
    };
    let deal = |place| Deal { firsts: &[0], length, buckets, label, place, placing_work: 1 }.run(pools);
    let order = Disjoint::new(order);
    if shift == 0 {
        // SAFETY: each destination comes up once.
        let starts = deal(&|_, first, destinations| unsafe { order.scatter(first as i32.., destinations) })?;
        offsets.iter_mut().zip(starts).for_each(|(offset, start)| *offset = start as i32);
        return Ok(());
    }
    let mut pairs = Scratch::<[u32; 2]>::new(pools.allocator(), length)?;
    let unwritten = Disjoint::new(pairs.as_slice());
    let starts = deal(&|_, first, destinations| {
        let pairs = keys[first..].iter().zip(first as u32..).map(|(&key, position)| [key.min(last), position]);
        // SAFETY: each destination comes up once.
        unsafe { unwritten.scatter(pairs, destinations) };
    })?;
    let (pairs, width, offsets) = (&*pairs.as_slice(), offsets.len(), Disjoint::new(offsets));
    pools.share(buckets, (2 * length + width) as u64, &|buckets| {
        for bucket in buckets {
            let (own, least) = (starts[bucket]..starts[bucket + 1], bucket << shift);
            // SAFETY: each bucket goes to one task.
            let (offsets, order) =
                unsafe { (offsets.part(least..width.min(least + (1 << shift))), order.part(own.clone())) };
            offsets.fill(0);
            pairs[own.clone()].iter().for_each(|&[key, _]| offsets[key as usize - least] += 1);
            // Each key's positions are written from their end, which leaves its offset at their start.
            let mut end = own.start as i32;
            offsets.iter_mut().for_each(|offset| (*offset, end) = (end + *offset, end + *offset));
            for &[key, position] in pairs[own.clone()].iter().rev() {
                let offset = &mut offsets[key as usize - least];
                *offset -= 1;
                order[*offset as usize - own.start] = position as i32;
            }
        }
    });
    Ok(())
}
