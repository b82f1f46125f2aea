//! The work and the critical path of sorts and selections. Long rows are cut for threads if there are few.

use super::{MANY_THREADS, jobs, tiles};
use braze_machine::{CACHES, RATES};
use braze_plan::Estimate;

/// Long rows go in groups. Those are sampled, dealt into buckets, and sorted by buckets.
pub fn sort(rows: usize, length: usize, arrays: usize) -> Estimate {
    if length < CACHES.l2_bytes / 2 && (length < 1 << 14 || rows >= MANY_THREADS) {
        return tiles(8.0 * rows as f64 * length as f64, rows);
    }
    let groups = (rows / (MANY_THREADS << 15).div_ceil(length)).max(1);
    let (together, buckets) = (rows / groups, length.div_ceil(3072).min(1024));
    let all_buckets = together * buckets;
    let layout = tiles(64.0 * all_buckets as f64, all_buckets / 16)
        + tiles((5000 * together + 30 * all_buckets) as f64, together)
        + Estimate::serial((5000 + 30 * all_buckets) as f64);
    // The longest bucket has about three times the mean.
    let sorting = tiles(3.0 * (together * length) as f64, all_buckets / 3);
    (layout + deal(together, length, buckets, [2.0, arrays as f64]) + sorting).repeated(rows as f64 / together as f64)
}

/// Chunks label and count their elements, stripes add the counts up, and chunks place their elements.
fn deal(rows: usize, length: usize, buckets: usize, [labelling, placing]: [f64; 2]) -> Estimate {
    let chunks = rows * (4 * MANY_THREADS).div_ceil(rows).min(length.div_ceil(4096));
    let elements = (rows * length) as f64;
    tiles(labelling * elements, chunks)
        + tiles((chunks * buckets) as f64, rows * buckets.div_ceil(16))
        + tiles(placing * elements, chunks)
}

/// A long row is sorted in pieces, and each level of merges is cut into as many.
pub fn sort_by_comparator(rows: usize, length: usize) -> Estimate {
    const PIECES: usize = 256;
    let (level, levels, merges) = (6.0 * length as f64, (length as f64).log2(), f64::from(PIECES.ilog2()));
    if length < 1 << 13 {
        return tiles(rows as f64 * level * levels, rows);
    }
    let merge = tiles(6.0 * PIECES as f64 * levels, PIECES) + tiles(level, PIECES);
    jobs(rows, PIECES, tiles(level * (levels - merges), PIECES) + merge.repeated(merges))
}

/// Many segments take a second level, by buckets.
pub fn group(rows: usize, length: usize, segments: usize) -> Estimate {
    let row = if segments < 2048 {
        deal(1, length, segments + 1, [0.5, 1.5])
    } else {
        let buckets = (length / 1024).clamp(1, 512);
        deal(1, length, buckets, [0.5, 1.5]) + tiles(1.5 * length as f64 + segments as f64, buckets)
    };
    jobs(rows, length / 4096, Estimate::serial(2000.0) + row)
}

/// Chunks find a few winners each, and one thread the best of those. Many winners are filtered out and sorted.
pub fn top_k(rows: usize, length: usize, k: usize) -> Estimate {
    let whole = |length: usize| (length / 4 + 4 * length.min(4 * k.max(16))) as f64;
    let parallelism = length / if k < 4096 { (256 * k).max(1 << 15) } else { 1 << 15 };
    if 2 * rows > parallelism.min(MANY_THREADS) || (k >= 4096 && whole(length) < 250e3) {
        return tiles(rows as f64 * whole(length), rows);
    }
    let row = if k < 4096 {
        let chunks = parallelism.min(2 * MANY_THREADS);
        tiles(chunks as f64 * whole(length / chunks), chunks) + Estimate::serial(whole(chunks * k))
    } else {
        let (sample, pass) = ((length / 256).min(4096), |work: usize| tiles(work as f64, length / 4096));
        let candidates = length.min(k + 10 * length / sample);
        Estimate::serial(5.0 * sample as f64)
            + pass(length / 8)
            + pass(length / 8 + 4 * candidates)
            + sort(1, candidates, 2)
    };
    row.repeated(rows as f64)
}

/// A long row is sampled and filtered by chunks, in rounds that each keep a few percent.
pub fn select(ranks: usize, length: usize, key_bytes: usize) -> Estimate {
    let passes = |count: f64, length: usize| count * (length * key_bytes) as f64 / RATES.bytes_per_nanosecond;
    let (mut search, mut left) = (Estimate::default(), length);
    while left >= 1 << 16 {
        let sample = (left.isqrt() * left.ilog2() as usize / 8).min(4096);
        search = search + Estimate::serial(5000.0 + 6.0 * sample as f64) + tiles(passes(2.0, left), left >> 13);
        left = 2 * left / sample.isqrt();
    }
    jobs(ranks, length >> 17, search + Estimate::serial(passes(4.0, left)))
}
