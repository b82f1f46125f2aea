//! Sorts by a comparator that may be no order at all, which the standard library's sorts may answer with a panic.
//!
//! The outcome then depends on the algorithm, so that follows from the shape alone.

use super::{Ordered, Sort};
use crate::pools::{Disjoint, Pools, Result, Scratch, share_chunks, share_jobs, try_share};
use crate::radix::bit_length;

/// Nanoseconds, roughly.
const COMPARISON_WORK: u64 = 6;
/// Fewer rows than there are pieces, of at least this length, are each cut into pieces. Those are a power of two.
const LONG_ROW: usize = 1 << 13;
const PIECES: usize = 256;

/// Each thread gets a comparator of its own. That takes the positions of two elements in the whole array, and tells
/// whether the first goes before the second. Whatever it answers, each row comes out as a permutation of itself.
pub fn sort_by_comparator<Comparator: FnMut(usize, usize) -> bool>(
    sort: Sort<'_, '_>,
    new_comparator: impl Fn() -> Result<Comparator> + Sync,
    pools: &dyn Pools,
) -> Result<()> {
    let Sort { rows, length, .. } = sort;
    let work_per_element = COMPARISON_WORK * u64::from(bit_length(length as u64));
    if length >= LONG_ROW && rows < PIECES {
        return share_jobs(pools, rows, PIECES, length as u64 * work_per_element, &|row, pools| {
            let first = row * length;
            let new_comparator = || {
                let mut precedes = new_comparator()?;
                Ok(move |a: u64, b: u64| precedes(first + a as usize, first + b as usize))
            };
            // SAFETY: the outputs are borrowed exclusively, and each row comes up once.
            unsafe { sort_long_row(&sort, first, new_comparator, pools) }
        });
    }
    sort.by_rows(work_per_element, u64::MAX, pools, || {
        let mut precedes = new_comparator()?;
        Ok(move |first: usize, order: &mut [u64], spare: &mut [u64]| {
            sort_from(0, order, spare, &mut |a, b| precedes(first + a as usize, first + b as usize));
            Ordered::Indices
        })
    })
}

/// Sorts each piece, and then merges runs of pieces in pairs. Each piece of a merge's result is a task.
///
/// # Safety
/// No other thread uses that row of the outputs.
unsafe fn sort_long_row<Comparator: FnMut(u64, u64) -> bool>(
    sort: &Sort<'_, '_>,
    first: usize,
    new_comparator: impl Fn() -> Result<Comparator> + Sync,
    pools: &dyn Pools,
) -> Result<()> {
    let (length, level_work) = (sort.length, COMPARISON_WORK * sort.length as u64);
    let edge = |piece: usize| length * piece / PIECES;
    let mut scratch = Scratch::new(pools.allocator(), 2 * length)?;
    let (mut order, mut spare) = scratch.as_slice().split_at_mut(length);
    let unsorted = [Disjoint::new(order), Disjoint::new(spare)];
    try_share(pools, PIECES, level_work * u64::from(bit_length((length / PIECES) as u64)), |pieces| {
        let mut precedes = new_comparator()?;
        for piece in pieces {
            // SAFETY: each piece goes to one task.
            let [order, spare] = unsorted.each_ref().map(|all| unsafe { all.part(edge(piece)..edge(piece + 1)) });
            sort_from(edge(piece) as u64, order, spare, &mut precedes);
        }
        Ok(())
    })?;
    for pair in (1..=PIECES.ilog2()).map(|level| 1 << level) {
        // The two runs that a piece comes of, and how many of their elements go before it.
        let runs = |piece: usize| {
            let [start, middle, end] = [0, pair / 2, pair].map(|offset| edge(piece - piece % pair + offset));
            (&order[start..middle], &order[middle..end], edge(piece) - start)
        };
        let mut cuts = [0; PIECES];
        share_chunks(pools, &mut cuts, 1, COMPARISON_WORK * PIECES as u64 * u64::from(edge(pair).ilog2()), |cuts| {
            let mut precedes = new_comparator()?;
            cuts.for_each(|(piece, cut)| cut[0] = taken_from_left(runs(piece), &mut precedes));
            Ok(())
        })?;
        // Only an order keeps cuts from crossing by itself.
        for piece in (0..PIECES).filter(|piece| piece % pair > 0) {
            cuts[piece] = cuts[piece].clamp(cuts[piece - 1], cuts[piece - 1] + edge(piece) - edge(piece - 1));
        }
        let merged = Disjoint::new(spare);
        try_share(pools, PIECES, level_work, |pieces| {
            let mut precedes = new_comparator()?;
            for piece in pieces {
                // SAFETY: each piece goes to one task.
                let ((left, right, before), target) =
                    (runs(piece), unsafe { merged.part(edge(piece)..edge(piece + 1)) });
                let left = &left[cuts[piece]..if (piece + 1) % pair > 0 { cuts[piece + 1] } else { left.len() }];
                merge(left, &right[before - cuts[piece]..][..target.len() - left.len()], target, &mut precedes);
            }
            Ok(())
        })?;
        (order, spare) = (spare, order);
    }
    pools.share(length, (length * sort.outputs.len()) as u64, &|part| {
        for output in &*sort.outputs {
            // SAFETY: the caller's promise, and the ranges of tasks are disjoint.
            unsafe { output.fill(first..first + length, part.start, &order[part.clone()], u64::MAX) };
        }
    });
    Ok(())
}

/// How many of the first `count` elements of a merge come from the left.
fn taken_from_left(
    (left, right, count): (&[u64], &[u64], usize),
    precedes: &mut impl FnMut(u64, u64) -> bool,
) -> usize {
    let (mut least, mut most) = (count.saturating_sub(right.len()), count.min(left.len()));
    while least < most {
        let middle = least.midpoint(most);
        (least, most) =
            if precedes(right[count - 1 - middle], left[middle]) { (least, middle) } else { (middle + 1, most) };
    }
    least
}

/// Orders as many indices, from `first` on, as each slice has room for.
fn sort_from(first: u64, order: &mut [u64], spare: &mut [u64], precedes: &mut impl FnMut(u64, u64) -> bool) {
    order.iter_mut().zip(first..).for_each(|(slot, index)| *slot = index);
    spare.copy_from_slice(order);
    merge_sort(order, spare, precedes);
}

/// Sorts `target`, overwriting `copy`, which starts with the same contents.
fn merge_sort(target: &mut [u64], copy: &mut [u64], precedes: &mut impl FnMut(u64, u64) -> bool) {
    if target.len() < 2 {
        return;
    }
    let (left, right) = copy.split_at_mut(target.len() / 2);
    merge_sort(left, &mut target[..left.len()], precedes);
    merge_sort(right, &mut target[left.len()..], precedes);
    merge(left, right, target, precedes);
}

#[inline]
fn merge(left: &[u64], right: &[u64], target: &mut [u64], precedes: &mut impl FnMut(u64, u64) -> bool) {
    let (mut from_left, mut from_right) = (0, 0);
    while let (Some(&earlier), Some(&later)) = (left.get(from_left), right.get(from_right)) {
        let overtakes = precedes(later, earlier);
        target[from_left + from_right] = std::hint::select_unpredictable(overtakes, later, earlier);
        from_right += usize::from(overtakes);
        from_left += usize::from(!overtakes);
    }
    let rest = if from_left < left.len() { &left[from_left..] } else { &right[from_right..] };
    target[from_left + from_right..].copy_from_slice(rest);
}
