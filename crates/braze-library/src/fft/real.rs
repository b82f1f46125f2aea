//! A real line of even length is transformed as the complex line of its even numbers plus `i` times its odd ones. Each
//! frequency of either spectrum follows from that frequency and its mirror image in the other.

use super::Real;
use super::butterflies::{Point, product, root, sum_and_difference, turned_sum_and_difference};
use crate::pools::{Disjoint, Pools};
use crate::simd::{Routine, Vector, lanes};
use std::ops::Range;

/// Gives twice the real line's spectrum, at a frequency and at its mirror image. `root` is that frequency's.
#[inline(always)]
pub(super) fn untangle<R, V: Vector<R>>([low, high]: [Point<V>; 2], root: Point<V>) -> [Point<V>; 2] {
    let [even, odd] = sum_and_difference(low, conjugate(high));
    let [own, mirrored] = turned_sum_and_difference(even, product(odd, root));
    [own, conjugate(mirrored)]
}

/// The other way round, with the same factor of two.
#[inline(always)]
pub(super) fn tangle<R, V: Vector<R>>([low, high]: [Point<V>; 2], root: Point<V>) -> [Point<V>; 2] {
    let [even, odd] = sum_and_difference(low, conjugate(high));
    let [mirrored, own] = turned_sum_and_difference(even, product(odd, conjugate(root)));
    [own, conjugate(mirrored)]
}

#[inline(always)]
pub(super) fn conjugate<R, V: Vector<R>>([re, im]: Point<V>) -> Point<V> {
    [re, -im]
}

/// The first quarter of the roots of unity of a length.
pub(super) fn roots<R: Real>(length: usize) -> Vec<Point<R>> {
    (0..=length / 4).map(|power| root(power, length)).collect()
}

/// Both steps for one long line, with neighbouring frequencies in the lanes. Each spectrum has room for the highest.
pub(super) struct Halves<R> {
    roots: Vec<Point<R>>,
    /// The highest frequency.
    last: usize,
}

impl<R: Real> Halves<R> {
    pub fn new(length: usize) -> Self {
        Self { roots: roots(length), last: length / 2 }
    }

    pub fn untangle(&self, spectrum: &mut [R], pools: &dyn Pools) {
        let (first, highest) = (spectrum[0] + spectrum[1], spectrum[0] - spectrum[1]);
        spectrum[..2].copy_from_slice(&[first + first, R::zero()]);
        spectrum[2 * self.last..].copy_from_slice(&[highest + highest, R::zero()]);
        self.share(None, spectrum, pools);
    }

    pub fn tangle(&self, spectrum: &[R], tangled: &mut [R], pools: &dyn Pools) {
        let (first, highest) = (spectrum[0], spectrum[2 * self.last]);
        tangled[..2].copy_from_slice(&[first + highest, first - highest]);
        self.share(Some(spectrum), tangled, pools);
    }

    fn share(&self, spectrum: Option<&[R]>, target: &mut [R], pools: &dyn Pools) {
        assert!(target.len() == 2 * self.last + 2 && spectrum.is_none_or(|spectrum| spectrum.len() == target.len()));
        let (count, target) = (self.roots.len() - 1, &Disjoint::new(target));
        pools.share(count.div_ceil(lanes::<R>()), count as u64, &|groups| {
            R::dispatch(Task { halves: self, spectrum, target, groups });
        });
    }
}

/// Tangles a spectrum if it has one, and otherwise untangles its target.
struct Task<'a, R> {
    halves: &'a Halves<R>,
    spectrum: Option<&'a [R]>,
    target: &'a Disjoint<'a, R>,
    groups: Range<usize>,
}

impl<R: Real> Routine<R> for Task<'_, R> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector<R>>(self) {
        let end = self.halves.roots.len();
        for first in self.groups.clone().map(|group| 1 + group * lanes::<R>()) {
            if first + lanes::<R>() <= end {
                self.run_group::<V>(|lane| first + lane);
            } else {
                self.run_group::<V>(|lane| (first + lane).min(end - 1));
            }
        }
    }
}

impl<R: Real> Task<'_, R> {
    #[inline(always)]
    fn run_group<V: Vector<R>>(&self, frequency: impl Fn(usize) -> usize) {
        let (target, roots) = (self.target.address(0..0), self.halves.roots.as_flattened().as_ptr());
        let source = self.spectrum.map_or(target.cast_const(), <[R]>::as_ptr);
        let (low, high) = (|lane| 2 * frequency(lane), |lane| 2 * (self.halves.last - frequency(lane)));
        // SAFETY: each frequency has a root, and lies in both spectra with its mirror image. It is in one group alone.
        unsafe {
            let points = [V::load_pairs(|lane| source.add(low(lane))), V::load_pairs(|lane| source.add(high(lane)))];
            let root = V::load_pairs(|lane| roots.add(low(lane)));
            let points = if self.spectrum.is_some() { tangle(points, root) } else { untangle(points, root) };
            V::store_pairs(points[0], |lane| target.add(low(lane)));
            V::store_pairs(points[1], |lane| target.add(high(lane)));
        }
    }
}
