//! Moves neighbouring lines of an array into the lanes of vectors, and back.

use super::{MAX_LANES, Vector, lanes, prefetch};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use std::ops::Range;

/// The lines along the second axis of an array of `[any, points, stride, parts]` real numbers, in row-major order.
///
/// A group is as many lines as a vector has lanes, or fewer but some. Then its last line fills the spare lanes too.
#[derive(Clone, Copy)]
pub(crate) struct Lines {
    pub points: usize,
    pub stride: usize,
    /// 2 if the points are complex, and else 1.
    pub parts: usize,
}

impl Lines {
    pub fn rows(length: usize) -> Self {
        Self { points: length, stride: 1, parts: 1 }
    }

    /// The real numbers in a line.
    pub fn length(self) -> usize {
        self.points * self.parts
    }

    /// Where the line of each lane starts.
    #[inline(always)]
    fn starts<R>(self, group: &Range<usize>) -> [usize; MAX_LANES] {
        let mut starts = [0; MAX_LANES];
        let (mut matrix, mut column) = (group.start / self.stride, group.start % self.stride);
        for (lane, start) in starts[..lanes::<R>()].iter_mut().enumerate() {
            *start = (matrix * self.points * self.stride + column) * self.parts;
            if lane + 1 < group.len() {
                (matrix, column) = if column + 1 == self.stride { (matrix + 1, 0) } else { (matrix, column + 1) };
            }
        }
        starts
    }

    /// Whether each point of a group is one run of memory.
    #[inline(always)]
    fn are_adjacent<R>(self, starts: &[usize; MAX_LANES]) -> bool {
        starts[lanes::<R>() - 1] - starts[0] == (lanes::<R>() - 1) * self.parts && self.stride >= lanes::<R>()
    }

    /// How many whole groups of complex lines, from this line on, lie side by side.
    pub fn adjacent_groups<R>(self, first: usize) -> usize {
        if self.parts == 2 { (self.stride - first % self.stride) / lanes::<R>() } else { 0 }
    }

    /// Visits the address of each point of some [adjacent groups](Self::adjacent_groups), after the numbers of the group
    /// and of the point. Points are far apart and may share the sets of a cache, so all groups take each in one go.
    #[inline(always)]
    pub fn for_each_adjacent<R>(
        self,
        array: *mut R,
        first: usize,
        groups: usize,
        mut visit: impl FnMut(usize, usize, *mut R),
    ) {
        const POINTS_AHEAD: usize = 8;
        let (start, step) = (self.starts::<R>(&(first..first + 1))[0], 2 * self.stride);
        for point in 0..self.points {
            for group in 0..groups {
                let address = array.wrapping_add(start + point * step + 2 * group * lanes::<R>());
                prefetch(address.wrapping_add(POINTS_AHEAD * step + 2 * lanes::<R>() - 1));
                visit(group, point, address);
            }
        }
    }

    /// Fills a vector for each real number of a line.
    ///
    /// # Safety
    /// The array has these lines, and nothing writes to them meanwhile.
    #[inline(always)]
    pub unsafe fn load<R: Pod, V: Vector<R>>(self, array: *const R, group: Range<usize>, vectors: &mut [V]) {
        let (starts, length, step) = (self.starts::<R>(&group), self.length(), self.stride * self.parts);
        let vectors = &mut vectors[..length];
        // SAFETY: each address is that of a point in one of the lines, with as many numbers after it as are read.
        unsafe {
            if self.stride == 1 && length >= 4 {
                for first in quads(length) {
                    vectors[first..first + 4].copy_from_slice(&V::load_quads(|lane| array.add(starts[lane] + first)));
                }
            } else if self.parts == 2 && self.are_adjacent::<R>(&starts) {
                for (point, pair) in vectors.as_chunks_mut().0.iter_mut().enumerate() {
                    let first = array.add(starts[0] + point * step);
                    prefetch(first.wrapping_add(4 * lanes::<R>() - 1));
                    *pair = V::load_pairs(|lane| first.add(2 * lane));
                }
            } else if self.parts == 2 {
                for (point, pair) in vectors.as_chunks_mut().0.iter_mut().enumerate() {
                    *pair = V::load_pairs(|lane| array.add(starts[lane] + point * step));
                }
            } else if self.are_adjacent::<R>(&starts) {
                for (point, vector) in vectors.iter_mut().enumerate() {
                    *vector = array.add(starts[0] + point * step).cast::<V>().read_unaligned();
                }
            } else {
                for (point, vector) in cast_slice_mut(vectors).chunks_exact_mut(lanes::<R>()).enumerate() {
                    vector.iter_mut().zip(&starts).for_each(|(lane, start)| *lane = *array.add(start + point * step));
                }
            }
        }
    }

    /// Writes what `vector` gives for each real number of a line.
    ///
    /// # Safety
    /// The array has these lines, and nothing else uses them meanwhile.
    #[inline(always)]
    pub unsafe fn store<R: Pod, V: Vector<R>>(self, array: *mut R, group: Range<usize>, vector: impl Fn(usize) -> V) {
        let (starts, length, step) = (self.starts::<R>(&group), self.length(), self.stride * self.parts);
        // SAFETY: each address is that of a point in one of the lines, with as many numbers after it as are written.
        unsafe {
            if self.stride == 1 && length >= 4 {
                for first in quads(length) {
                    let quad = [vector(first), vector(first + 1), vector(first + 2), vector(first + 3)];
                    V::store_quads(quad, |lane| array.add(starts[lane] + first));
                }
            } else if self.parts == 2 && self.are_adjacent::<R>(&starts) {
                for point in 0..self.points {
                    let first = array.add(starts[0] + point * step);
                    prefetch(first.wrapping_add(4 * lanes::<R>() - 1));
                    V::store_pairs([vector(2 * point), vector(2 * point + 1)], |lane| first.add(2 * lane));
                }
            } else if self.parts == 2 {
                for point in 0..self.points {
                    let pair = [vector(2 * point), vector(2 * point + 1)];
                    V::store_pairs(pair, |lane| array.add(starts[lane] + point * step));
                }
            } else if self.are_adjacent::<R>(&starts) {
                for point in 0..self.points {
                    array.add(starts[0] + point * step).cast::<V>().write_unaligned(vector(point));
                }
            } else {
                for point in 0..self.points {
                    for (&lane, start) in cast_slice(&[vector(point)]).iter().zip(&starts) {
                        *array.add(start + point * step) = lane;
                    }
                }
            }
        }
    }
}

/// The starts of runs of four that cover at least as many. The last may overlap the one before.
#[inline(always)]
fn quads(length: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(4)).map(move |quad| (4 * quad).min(length - 4))
}
