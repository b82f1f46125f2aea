//! One pass of a stable counting sort, on all threads: chunks count their labels, and then place their elements.
//!
//! Rows go through each phase together, so that a few of them fill as many threads as one long one does.

use crate::pools::{Disjoint, Pools, Result, Scratch, share_chunks};
use crate::simd::prefetch;
use braze_machine::CACHES;
use std::ops::Range;

/// A chunk is long enough to outweigh its counts.
pub(super) const LEAST_CHUNK_LENGTH: usize = 4096;
/// The destinations of this many elements are worked out at once.
const BLOCK_LENGTH: usize = 512;
/// One task adds up the counts of this many buckets.
const STRIPE: usize = 16;

/// Takes the number of a row, and a range of its elements whose buckets it is to name.
type Label<'a> = &'a (dyn Fn(usize, Range<usize>, &mut [u16]) + Sync);
/// Takes the number of a row, the first of some of its elements, and their destinations. Each of those comes up once.
type Place<'a> = &'a (dyn Fn(usize, usize, &[usize]) + Sync);

pub(super) struct Deal<'a> {
    /// The first destination of each row.
    pub firsts: &'a [usize],
    /// Not zero.
    pub length: usize,
    /// More than any label.
    pub buckets: usize,
    pub label: Label<'a>,
    pub place: Place<'a>,
    /// Roughly the nanoseconds to place an element.
    pub placing_work: usize,
}

impl Deal<'_> {
    /// Gives equally many bounds for each row: the start of every bucket, and then its end, at least once.
    pub fn run(self, pools: &dyn Pools) -> Result<Vec<usize>> {
        let Self { firsts, length, label, place, .. } = self;
        let (total, width) = (firsts.len() * length, (self.buckets + 1).next_multiple_of(STRIPE));
        let chunks = (4 * pools.threads()).div_ceil(firsts.len()).min(length.div_ceil(LEAST_CHUNK_LENGTH));
        let blocks_of = |chunk: usize| {
            let [start, end] = [chunk % chunks, chunk % chunks + 1].map(|edge| edge * length / chunks);
            (start..end).step_by(BLOCK_LENGTH).map(move |first| first..end.min(first + BLOCK_LENGTH))
        };
        let mut tables = Scratch::new(pools.allocator(), firsts.len() * chunks * width)?;
        let mut labels = Scratch::new(pools.allocator(), total)?;
        let (tables, labels) = (tables.as_slice(), labels.as_slice());

        let unwritten = Disjoint::new(labels);
        share_chunks(pools, tables, width, total as u64, |tables| {
            for (chunk, counts) in tables {
                let row = chunk / chunks;
                counts.fill(0);
                for block in blocks_of(chunk) {
                    // SAFETY: blocks are disjoint, and each chunk goes to one task.
                    let labels = unsafe { unwritten.part(row * length + block.start..row * length + block.end) };
                    label(row, block, labels);
                    labels.iter().for_each(|&bucket| counts[usize::from(bucket)] += 1);
                }
            }
            Ok(())
        })?;
        let mut starts = counts_to_offsets(tables, chunks, width, pools)?;
        for (mut end, starts) in firsts.iter().copied().zip(starts.chunks_mut(width)) {
            starts.iter_mut().for_each(|start| (*start, end) = (end, end + *start));
        }
        share_chunks(pools, tables, width, (total * self.placing_work) as u64, |tables| {
            let mut destinations = [0; BLOCK_LENGTH];
            for (chunk, positions) in tables {
                let row = chunk / chunks;
                positions.iter_mut().zip(&starts[row * width..]).for_each(|(position, start)| *position += start);
                for block in blocks_of(chunk) {
                    for (destination, &bucket) in destinations.iter_mut().zip(&labels[row * length..][block.clone()]) {
                        let position = &mut positions[usize::from(bucket)];
                        (*destination, *position) = (*position, *position + 1);
                    }
                    place(row, block.start, &destinations[..block.len()]);
                }
            }
            Ok(())
        })?;
        Ok(starts)
    }
}

/// Turns counts of `[rows, chunks, width]` into how far into its bucket each chunk starts. Gives the buckets' lengths.
fn counts_to_offsets(tables: &mut [usize], chunks: usize, width: usize, pools: &dyn Pools) -> Result<Vec<usize>> {
    let (mut lengths, work, tables) = (vec![0; tables.len() / chunks], tables.len() as u64, Disjoint::new(tables));
    share_chunks(pools, &mut lengths, STRIPE, work, |stripes| {
        for (stripe, lengths) in stripes {
            let (row, bucket) = (stripe * STRIPE / width, stripe * STRIPE % width);
            for first in (row * chunks..(row + 1) * chunks).map(|chunk| chunk * width + bucket) {
                // SAFETY: each stripe goes to one task.
                let counts = unsafe { tables.part(first..first + STRIPE) };
                for (count, length) in counts.iter_mut().zip(&mut *lengths) {
                    (*count, *length) = (*length, *length + *count);
                }
            }
        }
        Ok(())
    })?;
    Ok(lengths)
}

impl<T> Disjoint<'_, T> {
    /// Writes each element at its destination.
    ///
    /// # Safety
    /// No other thread uses those positions.
    #[inline(always)]
    pub(super) unsafe fn scatter(&self, elements: impl Iterator<Item = T>, destinations: &[usize]) {
        for (element, &destination) in elements.zip(destinations) {
            let address = self.address(destination..destination + 1);
            // The processor follows a few streams by itself, but not one for every bucket.
            prefetch(address.wrapping_byte_add(CACHES.line_bytes));
            // SAFETY: the element lies within the slice, and the caller has it alone.
            unsafe { address.write(element) };
        }
    }
}
