//! Cuts the range of a row's keys into buckets that hold about as many elements each, judging by a sample.
//!
//! A key's top digit alone would not do: most floats share a few exponents. So that digit only names a cell. Sparse
//! cells share a bucket, and a crowded one is cut evenly into several.

use super::keys::{Key, bounds};

/// The keys of a bucket of this length take three quarters of the first-level cache.
const BUCKET_LENGTH: usize = braze_machine::CACHES.l1_bytes * 3 / 4 / size_of::<u64>();
/// Longer rows get longer buckets, so that the cache lines that are being filled stay in cache.
const MAX_FULL_BUCKETS: usize = 1024;
/// Keys that span fewer values get a bucket for each, which leaves nothing to sort.
const NARROW_SPAN: u64 = 2048;
const SAMPLES_PER_BUCKET: usize = 16;
/// Enough for the sign and the exponent of an f64.
const CELL_BITS: u32 = 12;
const CELLS: usize = 1 << CELL_BITS;
/// The precision of a key's place within its cell.
const FRACTION_BITS: u32 = 16;

#[derive(Clone, Copy, Default)]
struct Cell {
    first_bucket: u16,
    buckets: u16,
}

pub(super) struct Buckets {
    /// Keys beyond these go where these do.
    least: u64,
    greatest: u64,
    /// The shift that takes the highest bit of their difference to the top of a word.
    lift: u32,
    cells: [Cell; CELLS],
    pub count: usize,
}

impl Buckets {
    /// How many keys to sample of a row of this length.
    pub fn sample_size(length: usize) -> usize {
        SAMPLES_PER_BUCKET * length.div_ceil(BUCKET_LENGTH).min(MAX_FULL_BUCKETS)
    }

    pub fn new(sample: &[u64]) -> Self {
        // The margin parts the sample's extremes, which may fill most of the row, from keys that it has missed.
        let (least, greatest) = bounds(sample);
        let (least, greatest) = (least.saturating_sub(1), greatest.saturating_add(1));
        let lift = (greatest - least).leading_zeros();
        let mut this = Self { least, greatest, lift, cells: [Cell::default(); CELLS], count: 0 };
        if greatest - least < NARROW_SPAN {
            this.allot_to_each_value();
        } else {
            this.allot_evenly(sample);
        }
        this
    }

    /// Gives each key the number of its bucket, which never falls as the key grows, and is less than `count`.
    pub fn label(&self, keys: Key<'_>, labels: &mut [u16]) {
        match keys {
            Key::U32(keys) => labels.iter_mut().zip(keys).for_each(|(label, &key)| *label = self.bucket(key.into())),
            Key::U64(keys) => labels.iter_mut().zip(keys).for_each(|(label, &key)| *label = self.bucket(key)),
        }
    }

    #[inline]
    fn bucket(&self, key: u64) -> u16 {
        let (cell, fraction) = self.place(key);
        let Cell { first_bucket, buckets } = self.cells[cell];
        first_bucket + ((fraction * usize::from(buckets)) >> FRACTION_BITS) as u16
    }

    /// The key's cell, and how far into it the key lies.
    #[inline]
    fn place(&self, key: u64) -> (usize, usize) {
        let lifted = (key.max(self.least).min(self.greatest) - self.least) << self.lift;
        let place = (lifted >> (u64::BITS - CELL_BITS - FRACTION_BITS)) as usize;
        (place >> FRACTION_BITS, place % (1 << FRACTION_BITS))
    }

    fn allot_to_each_value(&mut self) {
        for key in self.least..=self.greatest {
            self.cells[self.place(key).0] = Cell { first_bucket: self.count as u16, buckets: 1 };
            self.count += 1;
        }
    }

    /// Makes at most two buckets for each `SAMPLES_PER_BUCKET` of the sample, and one more.
    fn allot_evenly(&mut self, sample: &[u64]) {
        let mut populations = [0_u16; CELLS];
        sample.iter().for_each(|&key| populations[self.place(key).0] += 1);
        let (mut open, mut filled) = (0, 0);
        for (cell, population) in self.cells.iter_mut().zip(populations.into_iter().map(usize::from)) {
            let buckets = (population / SAMPLES_PER_BUCKET) as u16;
            if buckets > 0 {
                *cell = Cell { first_bucket: open + 1, buckets };
                (open, filled) = (open + 1 + buckets, 0);
            } else {
                *cell = Cell { first_bucket: open, buckets: 1 };
                filled += population;
                if filled >= SAMPLES_PER_BUCKET {
                    (open, filled) = (open + 1, 0);
                }
            }
        }
        self.count = usize::from(open) + 1;
    }
}
