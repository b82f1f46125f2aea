//! Sorts long rows on all threads. Their keys and their operands are partitioned into buckets, and each bucket is then
//! sorted like a short row, in one core's cache. So nothing is ever fetched from a random place in memory.

use super::keys::{ELEMENT_WORK, Key, Row};
use super::partition::{self, partition};
use super::{Permuted, by_value};
use crate::pools::{Alone, Pools, Result, Scratch, holds_throughout, try_share};
use braze_machine::RATES;
use bytemuck::cast_slice_mut;
use std::ops::Range;

/// Rows go together until each thread has this many elements, which outweigh the serial steps between phases.
const ELEMENTS_PER_THREAD: usize = 1 << 15;
/// A bucket of this length repays another round.
const LONG_BUCKET: usize = 1 << 18;
/// One that is still so long after this many rounds is sorted as it is.
const MAX_ROUNDS: usize = 3;

pub(super) fn sort(keys: &[Key<'_>], outputs: &mut [Permuted<'_>], length: usize, pools: &dyn Pools) -> Result<()> {
    let rows = keys[0].length() / length;
    let groups = (rows / (pools.threads() * ELEMENTS_PER_THREAD).div_ceil(length)).max(1);
    (0..groups).try_for_each(|group| {
        let elements = rows * group / groups * length..rows * (group + 1) / groups * length;
        let keys: Vec<_> = keys.iter().map(|key| key.part(elements.clone())).collect();
        let mut outputs: Vec<_> = outputs.iter_mut().map(|output| output.part(elements.clone())).collect();
        sort_together(&keys, &mut outputs, length, pools)
    })
}

fn sort_together(keys: &[Key<'_>], outputs: &mut [Permuted<'_>], length: usize, pools: &dyn Pools) -> Result<()> {
    let (mut rows, mut most_keys) = (Vec::new(), 0);
    for row in (0..keys[0].length()).step_by(length).map(|first| first..first + length) {
        let mut parts: Vec<_> = outputs.iter_mut().map(|output| output.part(row.clone())).collect();
        let keys = telling(keys, row.clone(), pools);
        if let ([key], [array]) = (keys, &parts[..])
            // SAFETY: the outputs are borrowed exclusively.
            && unsafe { array.sort_by_value(key.part(row.clone()), 0, pools) }
        {
            continue;
        }
        match keys.first() {
            Some(key) => rows.push(partition::Row { first: row.start, key: key.part(row) }),
            None => copy(&mut parts, pools),
        }
        most_keys = most_keys.max(keys.len());
    }
    if rows.is_empty() {
        return Ok(());
    }
    partition_and_sort(&rows, &keys[keys.len() - most_keys..], outputs, MAX_ROUNDS, pools)
}

/// Leaves out the leading keys that are constant in a range, and a last one that is in order there.
fn telling<'a, 'data>(keys: &'a [Key<'data>], range: Range<usize>, pools: &dyn Pools) -> &'a [Key<'data>] {
    let is_throughout = |key: &Key<'data>, holds: fn(Key<'data>) -> bool| {
        // Parts overlap, so that each pair of neighbours lies in one.
        let holds = |pairs: Range<usize>| holds(key.part(range.start + pairs.start..range.start + pairs.end + 1));
        holds_throughout(pools, range.len() - 1, key.element_bytes(), &holds)
    };
    match &keys[keys.iter().take_while(|key| is_throughout(key, Key::is_constant)).count()..] {
        [key] if is_throughout(key, Key::is_sorted) => &[],
        keys => keys,
    }
}

fn copy(outputs: &mut [Permuted<'_>], pools: &dyn Pools) {
    for array in &*outputs {
        let moved_bytes = 2.0 * array.input.len() as f64;
        pools.share(array.input.len(), (moved_bytes / RATES.bytes_per_nanosecond) as u64, &|bytes| {
            // SAFETY: the outputs are borrowed exclusively, and the ranges of tasks are disjoint.
            unsafe { array.output.part(bytes.clone()) }.copy_from_slice(&array.input[bytes]);
        });
    }
}

fn partition_and_sort(
    rows: &[partition::Row<'_>],
    keys: &[Key<'_>],
    outputs: &mut [Permuted<'_>],
    rounds: usize,
    pools: &dyn Pools,
) -> Result<()> {
    let new_memory = |key: &Key<'_>| Scratch::<u8>::new(pools.allocator(), key.bytes().len());
    let mut memory = keys.iter().map(new_memory).collect::<Result<Vec<_>>>()?;
    let length = keys[0].length();
    let mut arrays: Vec<_> = outputs.iter_mut().map(|output| output.part(0..length)).collect();
    for (key, memory) in keys.iter().zip(&mut memory) {
        arrays.push(Permuted::new(key.element_bytes(), key.bytes(), memory.as_slice()));
    }
    let buckets = partition(rows, &mut arrays, pools)?;
    let keys: Vec<_> = keys.iter().zip(&mut memory).map(|(key, memory)| key.with_bytes(memory.as_slice())).collect();
    Partitioned { keys: &keys, outputs, rounds_left: rounds - 1 }.sort_buckets(&buckets, pools)
}

/// Rows whose keys and outputs are in buckets.
struct Partitioned<'a, 'data> {
    keys: &'a [Key<'a>],
    outputs: &'a mut [Permuted<'data>],
    rounds_left: usize,
}

impl Partitioned<'_, '_> {
    fn sort_buckets(self, buckets: &[Range<usize>], pools: &dyn Pools) -> Result<()> {
        let (length, allocator) = (self.keys[0].length(), pools.allocator());
        // A bucket that would keep the other threads waiting is left until they can all work on it.
        let most_for_one = LONG_BUCKET.max(length / (4 * pools.threads()));
        // A task is a position in the arrays, and takes the buckets that start there, so that tasks are equally costly.
        try_share(pools, length, length as u64 * ELEMENT_WORK, |positions| {
            let before = |position: usize| buckets.partition_point(|bucket| bucket.start < position);
            let mut own = buckets[before(positions.start)..before(positions.end)]
                .iter()
                .filter(|bucket| bucket.len() <= most_for_one);
            // SAFETY: buckets are disjoint, and each starts in one range of positions.
            own.try_for_each(|bucket| unsafe { self.sort_bucket(bucket, &Alone(allocator)) })
        })?;
        let mut rest = buckets.iter().filter(|bucket| bucket.len() > most_for_one);
        // SAFETY: the tasks are over.
        rest.try_for_each(|bucket| unsafe { self.sort_bucket(bucket, pools) })
    }

    /// # Safety
    /// No other thread uses that part of the outputs.
    unsafe fn sort_bucket(&self, bucket: &Range<usize>, pools: &dyn Pools) -> Result<()> {
        let keys = telling(self.keys, bucket.clone(), pools);
        let keys: Vec<_> = keys.iter().map(|key| key.part(bucket.clone())).collect();
        let parts = self.outputs.iter().map(|array| {
            let size = array.element_bytes;
            // SAFETY: the caller's promise.
            (size, unsafe { array.output.part(bucket.start * size..bucket.end * size) })
        });
        match &keys[..] {
            [] => Ok(()),
            keys if bucket.len() >= LONG_BUCKET && self.rounds_left > 0 => {
                partition_again(keys, parts.collect(), self.rounds_left, pools)
            }
            keys => sort_in_place(keys, parts.collect(), pools),
        }
    }
}

/// Each array comes after the size of its elements. Partitioning cannot work in place, so it starts from copies.
fn partition_again(keys: &[Key<'_>], arrays: Vec<(usize, &mut [u8])>, rounds: usize, pools: &dyn Pools) -> Result<()> {
    let new_memory = |(_, array): &(usize, &mut [u8])| Scratch::<u8>::new(pools.allocator(), array.len());
    let mut memory = arrays.iter().map(new_memory).collect::<Result<Vec<_>>>()?;
    let mut outputs = Vec::new();
    for ((size, array), memory) in arrays.into_iter().zip(&mut memory) {
        copy(&mut [Permuted::new(size, array, memory.as_slice())], pools);
        outputs.push(Permuted::new(size, memory.as_slice(), array));
    }
    partition_and_sort(&[partition::Row { first: 0, key: keys[0] }], keys, &mut outputs, rounds, pools)
}

fn sort_in_place(keys: &[Key<'_>], mut arrays: Vec<(usize, &mut [u8])>, pools: &dyn Pools) -> Result<()> {
    if let (&[key], [(_, array)]) = (keys, &mut arrays[..])
        && by_value::sort(key, None, array, pools)
    {
        return Ok(());
    }
    let length = keys[0].length();
    let mut scratch = Scratch::new(pools.allocator(), 2 * length)?;
    let (order, spare) = scratch.as_slice().split_at_mut(length);
    let row = Row::of_bucket(keys);
    row.order(order, spare);
    for (size, array) in arrays {
        let input = &mut cast_slice_mut(spare)[..array.len()];
        input.copy_from_slice(array);
        // SAFETY: the array is borrowed exclusively.
        unsafe { Permuted::new(size, input, array).fill(0..length, 0, order, row.index_mask()) };
    }
    Ok(())
}
