//! Long sums whose rounding error grows with the logarithm of their length.

use super::Scalar;

/// How many terms a level gathers before it is added to the next.
const RADIX: usize = 32;

/// A running sum of the sums of blocks.
pub(super) struct Cascade<T> {
    levels: [T; 4],
    count: usize,
}

impl<T: Scalar> Cascade<T> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { levels: [T::zero(); 4], count: 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, term: T) {
        self.levels[0] += term;
        self.count += 1;
        for level in 1..self.levels.len() {
            if !self.count.is_multiple_of(RADIX.pow(level as u32)) {
                break;
            }
            let full = std::mem::replace(&mut self.levels[level - 1], T::zero());
            self.levels[level] += full;
        }
    }

    #[inline(always)]
    pub fn total(&self) -> T {
        let [first, second, third, fourth] = self.levels;
        if self.count < RADIX { first } else { first + second + third + fourth }
    }
}

impl<T: Scalar> FromIterator<T> for Cascade<T> {
    fn from_iter<I: IntoIterator<Item = T>>(terms: I) -> Self {
        let mut cascade = Self::new();
        terms.into_iter().for_each(|term| cascade.add(term));
        cascade
    }
}
