//! Where freed blocks wait for the next request of their size.

use super::block::{self, Block, LARGE_BYTES};
use crate::memory;
use braze_plan::{ALIGNMENT, Error, Result};
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

const SMALL_CACHE_BYTES: usize = 8 << 20;
const LARGE_CACHE_BYTES: usize = 1 << 30;
/// What the cache may add to the process's peak however small that is.
const LEAST_ALLOWANCE_BYTES: usize = 64 << 20;

static SMALL_CACHE: Mutex<Cache> = Mutex::new(Cache::new(SMALL_CACHE_BYTES));
static LARGE_CACHE: Mutex<Cache> = Mutex::new(Cache::new(LARGE_CACHE_BYTES));

/// A block of at least this length, recycled if there is one.
#[inline]
pub(super) fn obtain(length: usize) -> Result<Block> {
    let capacity = capacity_for(length);
    if let Some(mut cache) = lock(cache_for(capacity)) {
        match cache.take(capacity) {
            Some(block) => return Ok(block),
            None if capacity >= LARGE_BYTES => cache.make_way(block::large_bytes().saturating_add(capacity)),
            None => {}
        }
    }
    let fresh = || Block::new(capacity).filter(|_| capacity < LARGE_BYTES || memory::has_room(0));
    fresh()
        .or_else(|| {
            release_cache();
            fresh()
        })
        .ok_or_else(|| Error::exhausted(format!("out of memory: cannot allocate {length} bytes")))
}

#[inline]
pub(super) fn keep(block: Block) {
    if let Some(mut cache) = lock(cache_for(block.capacity)) {
        cache.put(block);
    }
}

/// Gives the large blocks back to the system, with those of the prepared values that no run holds. It waits for the
/// lock, though not for ever.
#[cold]
pub(crate) fn release_cache() {
    const ATTEMPTS: usize = 100;
    memory::prepared::release_idle();
    for _ in 0..ATTEMPTS {
        match lock(&LARGE_CACHE) {
            Some(mut cache) => return cache.shrink_to(0),
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

/// Rounds up to one of four sizes per doubling, unless the block is too large ever to be cached.
fn capacity_for(length: usize) -> usize {
    if length > LARGE_CACHE_BYTES {
        return length;
    }
    let step_mask = (length.next_power_of_two() / 8).max(ALIGNMENT) - 1;
    (length.max(1) + step_mask) & !step_mask
}

/// A small number that is different for each capacity that can be cached.
fn size_class(capacity: usize) -> usize {
    let exponent = capacity.ilog2() as usize;
    4 * exponent + (capacity >> (exponent - 2)) % 4
}

fn cache_for(capacity: usize) -> &'static Mutex<Cache> {
    if capacity < LARGE_BYTES { &SMALL_CACHE } else { &LARGE_CACHE }
}

/// Gives up instead of blocking: after a `fork`, the thread that holds the lock may not exist.
fn lock(cache: &Mutex<Cache>) -> Option<MutexGuard<'_, Cache>> {
    const ATTEMPTS: usize = 16;
    (0..ATTEMPTS).find_map(|_| cache.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
}

/// Free blocks, up to a limit past which those that have waited longest are released.
struct Cache {
    /// By size class: each block after the time at which it came, oldest first.
    classes: Vec<VecDeque<(u64, Block)>>,
    time: u64,
    bytes: usize,
    limit: usize,
    /// The most bytes that have been in use at once, as far as [`Cache::make_way`] has seen.
    peak_use: usize,
}

impl Cache {
    const fn new(limit: usize) -> Self {
        Self { classes: Vec::new(), time: 0, bytes: 0, limit, peak_use: 0 }
    }

    /// Takes the newest, which is the likeliest to be in the processor's cache.
    fn take(&mut self, capacity: usize) -> Option<Block> {
        let class = self.classes.get_mut(size_class(capacity))?;
        let (_, block) = class.pop_back_if(|(_, block)| block.capacity == capacity)?;
        self.bytes -= capacity;
        Some(block)
    }

    fn put(&mut self, block: Block) {
        let Some(room) = self.limit.checked_sub(block.capacity) else { return };
        self.shrink_to(room);
        let class = size_class(block.capacity);
        if self.classes.len() <= class {
            self.classes.resize_with(class + 1, VecDeque::new);
        }
        self.time += 1;
        self.bytes += block.capacity;
        self.classes[class].push_back((self.time, block));
    }

    /// Prepares for a new block, with which all blocks, here or in use, would come to `total`. Those of sizes that are
    /// no longer asked for go, so that the cache adds at most half to the process's peak.
    fn make_way(&mut self, total: usize) {
        let in_use = total.saturating_sub(self.bytes);
        self.peak_use = self.peak_use.max(in_use);
        self.shrink_to((self.peak_use - in_use).saturating_add(LEAST_ALLOWANCE_BYTES.max(self.peak_use / 2)));
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            let oldest = self.classes.iter_mut().min_by_key(|class| class.front().map_or(u64::MAX, |entry| entry.0));
            let (_, block) = oldest.and_then(VecDeque::pop_front).expect("the counted bytes are in some class");
            self.bytes -= block.capacity;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashMap;

    #[test]
    fn each_capacity_is_ample_and_has_its_own_class() {
        let mut capacities = HashMap::new();
        for length in (0..5000).chain((12..=30).flat_map(|span| (9..=16).map(move |part| (part << (span - 4)) - 1))) {
            let capacity = capacity_for(length);
            assert!((length..=length + length / 4 + ALIGNMENT).contains(&capacity), "{length} got {capacity}");
            assert_eq!(*capacities.entry(size_class(capacity)).or_insert(capacity), capacity);
        }
    }

    #[test]
    fn the_cache_recycles_and_releases_its_oldest_blocks() {
        let mut cache = Cache::new(1024);
        let newest = Block::new(512).unwrap();
        let start = newest.start;
        for block in [Block::new(384).unwrap(), Block::new(256).unwrap(), newest, Block::new(2048).unwrap()] {
            cache.put(block);
        }
        assert_eq!(cache.bytes, 768);
        assert!(cache.take(384).is_none() && cache.take(2048).is_none());
        assert_eq!(cache.take(512).unwrap().start, start);
    }

    #[test]
    fn ever_growing_requests_do_not_pile_up() {
        let mut cache = Cache::new(LARGE_CACHE_BYTES);
        for capacity in (1..=8).map(|step| step << 25) {
            cache.make_way(cache.bytes + capacity);
            assert!(cache.bytes <= LEAST_ALLOWANCE_BYTES.max(capacity / 2));
            cache.put(Block::new(capacity).unwrap());
        }
        cache.make_way(cache.bytes + (1 << 25));
        assert!(cache.take(8 << 25).is_some(), "a smaller request evicts nothing");
    }
}
