//! Stable sorts of the rows of several arrays at once. Each finds the permutation of a row, or of a bucket of a long
//! one, and then applies it to the outputs.

mod buckets;
#[cfg(target_arch = "x86_64")]
mod by_value;
mod comparator;
mod deal;
mod group;
mod keys;
mod long_row;
#[cfg(target_arch = "x86_64")]
mod network;
mod partition;
#[cfg(target_arch = "x86_64")]
mod quick;

/// Other processors have no sort of keys alone that beats the stable one.
#[cfg(not(target_arch = "x86_64"))]
mod by_value {
    pub fn sort(_: super::Key<'_>, _: Option<&[u8]>, _: &mut [u8], _: &dyn crate::Pools) -> bool {
        false
    }
}

pub use comparator::sort_by_comparator;
pub use group::group;
pub use keys::{Key, sort_by_keys};

use crate::pools::{Disjoint, Pools, Result, Scratch, try_share};
use std::ops::Range;

/// A `[rows, length]` array, and where it goes once its rows are permuted.
pub struct Permuted<'a> {
    element_bytes: usize,
    input: &'a [u8],
    output: Disjoint<'a, u8>,
}

impl<'a> Permuted<'a> {
    /// An element has 1, 2, 4 or 8 bytes. Both slices are aligned for it.
    pub fn new(element_bytes: usize, input: &'a [u8], output: &'a mut [u8]) -> Self {
        assert!(matches!(element_bytes, 1 | 2 | 4 | 8) && input.len() == output.len(), "a sort's output does not fit");
        Self { element_bytes, input, output: Disjoint::new(output) }
    }

    fn part(&mut self, elements: Range<usize>) -> Permuted<'_> {
        let bytes = elements.start * self.element_bytes..elements.end * self.element_bytes;
        // SAFETY: the part borrows the whole exclusively.
        Permuted::new(self.element_bytes, &self.input[bytes.clone()], unsafe { self.output.part(bytes) })
    }

    /// Sorts the row that starts at `first` if its elements are this key's own, and tells whether it has.
    ///
    /// # Safety
    /// No other thread uses that part of the output.
    unsafe fn sort_by_value(&self, key: Key<'_>, first: usize, pools: &dyn Pools) -> bool {
        let bytes = first * self.element_bytes..(first + key.length()) * self.element_bytes;
        // SAFETY: the caller's promise.
        by_value::sort(key, Some(&self.input[bytes.clone()]), unsafe { self.output.part(bytes) }, pools)
    }

    /// Fills a row of the output, after `skipped` elements, with those of that row whose indices are in the bits
    /// `index_mask` of `order`.
    ///
    /// # Safety
    /// No other thread uses that part of the output.
    unsafe fn fill(&self, row: Range<usize>, skipped: usize, order: &[u64], index_mask: u64) {
        fn gather<const SIZE: usize>(input: &[u8], output: &mut [u8], order: &[u64], index_mask: u64) {
            let input = input.as_chunks::<SIZE>().0;
            for (element, word) in output.as_chunks_mut().0.iter_mut().zip(order) {
                *element = input[(word & index_mask) as usize];
            }
        }
        let size = self.element_bytes;
        let input = &self.input[row.start * size..row.end * size];
        // SAFETY: the caller's promise.
        let output =
            unsafe { self.output.part((row.start + skipped) * size..(row.start + skipped + order.len()) * size) };
        match size {
            1 => gather::<1>(input, output, order, index_mask),
            2 => gather::<2>(input, output, order, index_mask),
            4 => gather::<4>(input, output, order, index_mask),
            _ => gather::<8>(input, output, order, index_mask),
        }
    }
}

/// What both sorts are given.
pub struct Sort<'a, 'data> {
    pub rows: usize,
    /// Not zero.
    pub length: usize,
    pub outputs: &'a mut [Permuted<'data>],
}

#[derive(PartialEq)]
enum Ordered {
    Indices,
    Outputs,
}

impl Sort<'_, '_> {
    /// Shares whole rows among threads. Each range of rows gets an orderer. That is given the position of a row's first
    /// element and two slices of the row's length. It leaves the permutation in the bits `index_mask` of the first, or
    /// tells that it has written that row of the outputs itself.
    fn by_rows<Orderer: FnMut(usize, &mut [u64], &mut [u64]) -> Ordered>(
        &self,
        work_per_element: u64,
        index_mask: u64,
        pools: &dyn Pools,
        new_orderer: impl Fn() -> Result<Orderer> + Sync,
    ) -> Result<()> {
        let (length, outputs, allocator) = (self.length, &*self.outputs, pools.allocator());
        try_share(pools, self.rows, (self.rows * length) as u64 * work_per_element, |rows| {
            let mut scratch = Scratch::new(allocator, 2 * length)?;
            let (order, spare) = scratch.as_slice().split_at_mut(length);
            let mut orderer = new_orderer()?;
            for first in rows.map(|row| row * length) {
                if orderer(first, order, spare) == Ordered::Outputs {
                    continue;
                }
                for output in outputs {
                    // SAFETY: the outputs are borrowed exclusively, and each row goes to one task.
                    unsafe { output.fill(first..first + length, 0, order, index_mask) };
                }
            }
            Ok(())
        })
    }
}

#[cfg(test)]
pub(crate) mod tests;
