//! Moves the elements of several arrays into buckets by their keys, on all threads, keeping their order within each.

use super::buckets::Buckets;
use super::deal::Deal;
use super::{Key, Permuted};
use crate::pools::{Pools, Result, Scratch, share_chunks};
use crate::sample;
use std::ops::Range;

/// Nanoseconds to lay out the buckets of a row, roughly.
const LAYOUT_WORK: u64 = 8000;

/// Where a row starts in the arrays, and the key that it goes by.
pub(super) struct Row<'a> {
    pub first: usize,
    pub key: Key<'a>,
}

/// There is at least one row. They ascend, and are equally long. Gives the buckets of two or more elements, in order.
pub(super) fn partition(rows: &[Row<'_>], arrays: &mut [Permuted<'_>], pools: &dyn Pools) -> Result<Vec<Range<usize>>> {
    let (arrays, layouts) = (&*arrays, lay_out(rows, pools)?);
    let deal = Deal {
        firsts: &rows.iter().map(|row| row.first).collect::<Vec<_>>(),
        length: rows[0].key.length(),
        buckets: layouts.iter().map(|buckets| buckets.count).fold(0, usize::max),
        label: &|row, block, labels| layouts[row].label(rows[row].key.part(block), labels),
        // SAFETY: the arrays are borrowed exclusively, and each destination comes up once.
        place: &|row, first, destinations| unsafe {
            arrays.iter().for_each(|array| array.scatter(rows[row].first + first, destinations));
        },
        placing_work: arrays.len(),
    };
    let bounds = deal.run(pools)?;
    let buckets = bounds.chunks(bounds.len() / rows.len()).flat_map(|row| row.windows(2).map(|pair| pair[0]..pair[1]));
    Ok(buckets.filter(|bucket| bucket.len() > 1).collect())
}

fn lay_out(rows: &[Row<'_>], pools: &dyn Pools) -> Result<Vec<Box<Buckets>>> {
    let length = rows[0].key.length();
    let size = Buckets::sample_size(length);
    let mut samples = Scratch::new(pools.allocator(), rows.len() * size)?;
    let samples = samples.as_slice();
    sample::gather(samples, pools, |step| rows[step / size].key.at(sample::position(step % size, length)))?;
    let mut layouts: Vec<_> = rows.iter().map(|_| None).collect();
    share_chunks(pools, &mut layouts, 1, rows.len() as u64 * LAYOUT_WORK, |layouts| {
        layouts.for_each(|(row, layout)| layout[0] = Some(Box::new(Buckets::new(&samples[row * size..][..size]))));
        Ok(())
    })?;
    Ok(layouts.into_iter().flatten().collect())
}

impl Permuted<'_> {
    /// Sends the input's elements from `first` on to these positions of the output.
    ///
    /// # Safety
    /// No other thread uses those positions.
    unsafe fn scatter(&self, first: usize, destinations: &[usize]) {
        let scatter = match self.element_bytes {
            1 => Self::scatter_elements::<1>,
            2 => Self::scatter_elements::<2>,
            4 => Self::scatter_elements::<4>,
            _ => Self::scatter_elements::<8>,
        };
        // SAFETY: the caller's promise.
        unsafe { scatter(self, first, destinations) };
    }

    /// # Safety
    /// As for [`Permuted::scatter`].
    unsafe fn scatter_elements<const SIZE: usize>(&self, first: usize, destinations: &[usize]) {
        let elements = self.input.as_chunks::<SIZE>().0[first..].iter().copied();
        // SAFETY: the caller's promise.
        unsafe { self.output.as_chunks().scatter(elements, destinations) };
    }
}
