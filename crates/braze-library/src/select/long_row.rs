//! Finds a rank in one long row, on all threads.
//!
//! Each chunk is filtered on its own. What is kept stays in order, so the rank's position among that, found in the same
//! way, tells the one chunk that has to be read again.

use super::{SLACK, bounds_after_miss, filter, has_stalled, likely_bounds, occurrence, position_in_short_row};
use crate::pools::{Disjoint, Pools, Result, Scratch, share_chunks};
use crate::sample;
use crate::word::Word;
use braze_machine::RATES;
use std::ops::RangeInclusive;

/// A shorter row is one thread's work.
pub(super) const LEAST_LENGTH: usize = 1 << 16;
const CHUNK: usize = 1 << 13;
/// One thread searches the sample. This one leaves 3% of a row for the next round.
const MAX_SAMPLE: usize = 4096;

pub(super) fn position<K: Word>(row: &[K], rank: usize, pools: &dyn Pools) -> Result<usize> {
    let alone = || {
        let mut spare = Scratch::new(pools.allocator(), 2 * (row.len() + SLACK))?;
        Ok(position_in_short_row(row, rank, spare.as_slice()))
    };
    if row.len() < LEAST_LENGTH {
        return alone();
    }
    let mut sample = Scratch::new(pools.allocator(), super::sample_size(row.len()).min(MAX_SAMPLE))?;
    sample::gather(sample.as_slice(), pools, |step| row[sample::position(step, row.len())])?;
    let mut bounds = likely_bounds(sample.as_slice(), rank, row.len());
    let mut parts = Scratch::new(pools.allocator(), row.len().div_ceil(CHUNK) * (CHUNK + SLACK))?;
    let parts = parts.as_slice();
    let mut tally = Tally::of(row, &bounds, parts, pools)?;
    if let Some(others) = bounds_after_miss(&bounds, rank, tally.below, tally.within()) {
        (tally, bounds) = (Tally::of(row, &others, parts, pools)?, others);
    }
    let kept_position = match rank - tally.below {
        rank if bounds.start() == bounds.end() => rank,
        _ if has_stalled(tally.within(), row.len()) => return alone(),
        rank => position(tally.join(parts, pools)?.as_slice(), rank, pools)?,
    };
    let chunk = tally.starts.partition_point(|&start| start <= kept_position) - 1;
    let (key, earlier) = parts[chunk * (CHUNK + SLACK)..][..=kept_position - tally.starts[chunk]]
        .split_last()
        .expect("the range is inclusive");
    let equals = earlier.iter().filter(|&other| other == key).count();
    Ok(chunk * CHUNK + occurrence(&row[chunk * CHUNK..], *key, equals))
}

struct Tally {
    below: usize,
    /// How many keys are kept before each chunk, and then in all.
    starts: Vec<usize>,
}

impl Tally {
    /// Filters each chunk into its own part.
    fn of<K: Word>(row: &[K], bounds: &RangeInclusive<K>, parts: &mut [K], pools: &dyn Pools) -> Result<Self> {
        let (mut counts, parts) = (vec![(0, 0); row.len().div_ceil(CHUNK)], Disjoint::new(parts));
        share_chunks(pools, &mut counts, 1, passes(row, 2), |counts| {
            for (chunk, counts) in counts {
                // SAFETY: each chunk goes to one task.
                let part = unsafe { parts.part(chunk * (CHUNK + SLACK)..(chunk + 1) * (CHUNK + SLACK)) };
                counts[0] = filter(&row[chunk * CHUNK..row.len().min((chunk + 1) * CHUNK)], bounds, part);
            }
            Ok(())
        })?;
        let mut tally = Self { below: 0, starts: vec![0] };
        for (below, within) in counts {
            tally.below += below;
            tally.starts.push(tally.within() + within);
        }
        Ok(tally)
    }

    fn within(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// What is kept in all parts.
    fn join<K: Word>(&self, parts: &[K], pools: &dyn Pools) -> Result<Scratch<K>> {
        let mut memory = Scratch::new(pools.allocator(), self.within())?;
        let (work, joined) = (passes(memory.as_slice(), 4), Disjoint::new(memory.as_slice()));
        pools.share(self.starts.len() - 1, work, &|chunks| {
            for chunk in chunks {
                // SAFETY: each chunk goes to one task.
                let own = unsafe { joined.part(self.starts[chunk]..self.starts[chunk + 1]) };
                own.copy_from_slice(&parts[chunk * (CHUNK + SLACK)..][..own.len()]);
            }
        });
        Ok(memory)
    }
}

/// The nanoseconds for that many passes over memory.
fn passes<K>(keys: &[K], count: usize) -> u64 {
    ((count * size_of_val(keys)) as f64 / RATES.bytes_per_nanosecond) as u64
}
