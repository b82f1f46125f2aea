//! The greatest elements of each row.
//!
//! Elements are mapped to signed integers of the same order, their *ranks*. A first pass takes the maxima of
//! interleaved groups, and the `k`th greatest of those is a threshold that at least `k` elements reach. A second pass
//! collects the elements that do, which are seldom many more. Both passes are vector code. When `k` is near the length,
//! every element is a candidate.

mod long_row;

use crate::pools::{Disjoint, Pools, Result, Scratch, are_best_in_turn, share_jobs, try_share};
use crate::radix;
use crate::simd::vectorized;
use crate::word::Word;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use std::ops::{BitAnd, BitXor, Shr};

/// The filter tests this many elements at once.
const BLOCK: usize = u32::BITS as usize;

/// How the bits of an element give its order. A bool is unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Unsigned,
    Signed,
    /// IEEE 754's total order: -NaN, -inf, ..., -0, +0, ..., inf, NaN.
    Float,
}

/// Finds the `k` greatest in each row of `[rows, length]`, greatest first and the lower index first among equals.
#[derive(Clone, Copy, Debug)]
pub struct TopK {
    pub encoding: Encoding,
    /// 1, 2, 4 or 8.
    pub element_bytes: usize,
    /// Indices fit an `i32`.
    pub length: usize,
    /// From 1 to the length.
    pub k: usize,
}

impl TopK {
    /// Panics unless the slices are aligned for their elements and hold the same number of rows.
    pub fn run(self, input: &[u8], values: &mut [u8], indices: &mut [i32], pools: &dyn Pools) -> Result<()> {
        assert!((1..=self.length).contains(&self.k) && self.length <= 1 << 31, "{self:?} is out of range");
        match self.element_bytes {
            1 => self.rows::<i8>(cast_slice(input), cast_slice_mut(values), indices, pools),
            2 => self.rows::<i16>(cast_slice(input), cast_slice_mut(values), indices, pools),
            4 => self.rows::<i32>(cast_slice(input), cast_slice_mut(values), indices, pools),
            _ => self.rows::<i64>(cast_slice(input), cast_slice_mut(values), indices, pools),
        }
    }

    fn rows<T: Bits>(self, input: &[T], values: &mut [T], indices: &mut [i32], pools: &dyn Pools) -> Result<()> {
        let (Self { length, k, .. }, rows) = (self, input.len() / self.length);
        assert!(values.len() == rows * k && indices.len() == rows * k, "the results do not fit {self:?}");
        if !are_best_in_turn(rows, self.parallelism(), pools) && !self.takes_much_of_a_long_row() {
            return self.whole_rows(input, values, indices, pools);
        }
        let (values, indices) = (Disjoint::new(values), Disjoint::new(indices));
        share_jobs(pools, rows, self.parallelism(), self.work(), &|row, pools| {
            // SAFETY: each row comes up once.
            let (values, indices) =
                unsafe { (values.part(row * k..(row + 1) * k), indices.part(row * k..(row + 1) * k)) };
            self.long_row(&input[row * length..][..length], values, indices, pools)
        })
    }

    /// How many maxima a row has, and how many candidates.
    fn groups_and_room(self) -> (usize, usize) {
        let groups = (2 * self.k).next_multiple_of(BLOCK);
        if 2 * groups <= self.length { (groups, 2 * groups) } else { (0, self.length) }
    }

    /// Roughly the nanoseconds that a row takes.
    fn work(self) -> u64 {
        (self.length / 4 + 4 * self.groups_and_room().1) as u64
    }

    /// Gives each row to one thread.
    #[inline(never)]
    fn whole_rows<T: Bits>(self, input: &[T], values: &mut [T], indices: &mut [i32], pools: &dyn Pools) -> Result<()> {
        let Self { length, k, encoding, .. } = self;
        let (rows, allocator) = (input.len() / length, pools.allocator());
        let (values, indices) = (Disjoint::new(values), Disjoint::new(indices));
        let (groups, room) = self.groups_and_room();
        try_share(pools, rows, rows as u64 * self.work(), |rows| {
            let (mut maxima, mut candidates) = (Scratch::new(allocator, groups)?, Scratch::new(allocator, room + k)?);
            let (candidates, spare) = candidates.as_slice().split_at_mut(room);
            let mut selector = Selector { ranking: Ranking::new(encoding), k, maxima: maxima.as_slice(), candidates };
            for row in rows {
                let elements = &input[row * length..][..length];
                let best = selector.select(elements);
                T::Candidate::sort(best, spare);
                // SAFETY: each row goes to one task.
                let (values, indices) =
                    unsafe { (values.part(row * k..(row + 1) * k), indices.part(row * k..(row + 1) * k)) };
                for ((value, index), candidate) in values.iter_mut().zip(indices).zip(best) {
                    (*value, *index) = (elements[candidate.index()], candidate.index() as i32);
                }
            }
            Ok(())
        })
    }
}

struct Selector<'a, T: Bits> {
    ranking: Ranking<T>,
    k: usize,
    /// Empty if every element is to be a candidate.
    maxima: &'a mut [T],
    candidates: &'a mut [T::Candidate],
}

impl<T: Bits> Selector<'_, T> {
    /// The best `k`, in no order.
    fn select(&mut self, row: &[T]) -> &mut [T::Candidate] {
        let count = self.collect(row);
        if count > self.k {
            self.candidates[..count].select_nth_unstable(self.k - 1);
        }
        &mut self.candidates[..self.k]
    }

    /// Tells how many candidates there are.
    fn collect(&mut self, row: &[T]) -> usize {
        if self.maxima.is_empty() {
            for (index, (candidate, &element)) in self.candidates.iter_mut().zip(row).enumerate() {
                *candidate = T::Candidate::new(self.ranking.of(element).into(), index);
            }
            return row.len();
        }
        vectorized(
            #[inline(always)]
            || self.filter(row),
        )
    }

    #[inline(always)]
    fn filter(&mut self, row: &[T]) -> usize {
        let (ranking, mut threshold) = (self.ranking, self.first_threshold(row));
        let mut count = 0;
        let (blocks, tail) = row.as_chunks::<BLOCK>();
        for number in 0..=blocks.len() {
            let mut passing = match blocks.get(number) {
                Some(block) => ranking.reaching(block, threshold),
                None => ranking.reaching(tail, threshold),
            };
            while passing != 0 {
                let index = number * BLOCK + passing.trailing_zeros() as usize;
                self.candidates[count] = T::Candidate::new(ranking.of(row[index]).into(), index);
                count += 1;
                passing &= passing - 1;
            }
            if count + BLOCK > self.candidates.len() {
                let worst_kept = self.candidates[..count].select_nth_unstable(self.k - 1).1.index();
                count = self.k;
                // What follows has higher indices, so it must be strictly greater to count.
                let Some(next) = ranking.of(row[worst_kept]).successor() else { break };
                threshold = next;
            }
        }
        count
    }

    #[inline(always)]
    fn first_threshold(&mut self, row: &[T]) -> T {
        let (ranking, maxima) = (self.ranking, &mut *self.maxima);
        maxima.fill(T::MIN);
        for stretch in row.chunks(maxima.len()) {
            for (maximum, &element) in maxima.iter_mut().zip(stretch) {
                *maximum = ranking.of(element).max(*maximum);
            }
        }
        *maxima.select_nth_unstable(maxima.len() - self.k).1
    }
}

/// The bits to flip in an element to get its rank.
#[derive(Clone, Copy)]
struct Ranking<T> {
    always: T,
    if_negative: T,
}

impl<T: Bits> Ranking<T> {
    fn new(encoding: Encoding) -> Self {
        let always = if encoding == Encoding::Unsigned { T::MIN } else { T::zeroed() };
        Self { always, if_negative: if encoding == Encoding::Float { T::MAX } else { T::zeroed() } }
    }

    #[inline(always)]
    fn of(self, element: T) -> T {
        element ^ self.always ^ ((element >> (8 * size_of::<T>() - 1)) & self.if_negative)
    }

    /// A bit for each element of the block whose rank is at least `threshold`.
    #[inline(always)]
    fn reaching(self, block: &[T], threshold: T) -> u32 {
        let reaches = |&element: &T| self.of(element) >= threshold;
        if !block.iter().fold(false, |any, element| any | reaches(element)) {
            return 0;
        }
        block.iter().enumerate().fold(0, |bits, (lane, element)| bits | u32::from(reaches(element)) << lane)
    }
}

/// A signed integer that holds an element's bits, or its rank.
trait Bits:
    Pod + Ord + Send + Sync + Into<i64> + BitXor<Output = Self> + BitAnd<Output = Self> + Shr<usize, Output = Self>
{
    type Candidate: Candidate;
    type Key: Word;
    const MIN: Self;
    const MAX: Self;
    fn successor(self) -> Option<Self>;
    /// Ascends as a rank descends.
    fn descending_key(self) -> Self::Key;
}

macro_rules! bits {
    ($($integer:ty => $candidate:ty, $key:ty);*) => {$(
        impl Bits for $integer {
            type Candidate = $candidate;
            type Key = $key;
            const MIN: Self = <$integer>::MIN;
            const MAX: Self = <$integer>::MAX;
            fn successor(self) -> Option<Self> {
                self.checked_add(1)
            }
            fn descending_key(self) -> $key {
                Self::MAX.abs_diff(self).into()
            }
        }
    )*};
}

bits!(i8 => u64, u32; i16 => u64, u32; i32 => u64, u32; i64 => u128, u64);

/// A rank's distance from the greatest, above an index: the lesser candidate is the better.
trait Candidate: Pod + Ord {
    fn new(rank: i64, index: usize) -> Self;
    fn index(self) -> usize;
    fn sort(candidates: &mut [Self], spare: &mut [Self]);
}

impl Candidate for u64 {
    fn new(rank: i64, index: usize) -> Self {
        ((i64::from(i32::MAX) - rank) as u64) << 32 | index as u64
    }

    fn index(self) -> usize {
        self as u32 as usize
    }

    fn sort(candidates: &mut [Self], spare: &mut [Self]) {
        radix::sort(candidates, spare, 0);
    }
}

impl Candidate for u128 {
    fn new(rank: i64, index: usize) -> Self {
        u128::from(i64::MAX.abs_diff(rank)) << 64 | index as u128
    }

    fn index(self) -> usize {
        self as usize
    }

    fn sort(candidates: &mut [Self], _: &mut [Self]) {
        candidates.sort_unstable();
    }
}

#[cfg(test)]
mod tests;
