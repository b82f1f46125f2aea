//! The forward transform of a line in each lane, in place, by decimation in frequency. No lane reads another, so there
//! are no shuffles, and every factor of a length runs at the full width of a vector.

use crate::simd::{VECTOR_BYTES, Vector};
use braze_machine::CACHES;
use rustfft::FftNum;
use std::f64::consts::FRAC_PI_2;
use std::mem::MaybeUninit;

/// A butterfly takes time with the square of its radix. Past this, Rader's and Bluestein's algorithms are faster.
pub(super) const MAX_RADIX: usize = 127;
/// Once blocks have so few points, each goes through all remaining stages while it is in the first-level cache.
const CACHED_POINTS: usize = CACHES.l1_bytes / 2 / (2 * VECTOR_BYTES);

/// A real and an imaginary part.
pub(super) type Point<V> = [V; 2];

/// Splits each block into `radix` blocks of `span` points.
struct Stage<R> {
    radix: usize,
    span: usize,
    /// The roots of unity of the radix, to the powers in the multiplication table of `1..=radix / 2`.
    roots: Vec<Point<R>>,
    /// For each butterfly of a block, the factors of its results but the first.
    twiddles: Vec<Point<R>>,
}

pub(super) struct Butterflies<R> {
    stages: Vec<Stage<R>>,
}

/// The radices for a length, unless it has too large a prime factor. The last stage has no twiddles, so it gets the
/// greatest.
pub(super) fn radices(length: usize) -> Option<Vec<usize>> {
    let twos = length.trailing_zeros() as usize;
    let (mut radices, eights) = match (twos % 3, twos / 3) {
        (0, eights) => (vec![], eights),
        (1, 0) => (vec![2], 0),
        (1, eights) => (vec![4, 4], eights - 1),
        (_, eights) => (vec![4], eights),
    };
    radices.extend(std::iter::repeat_n(8, eights));
    let mut rest = length >> twos;
    for radix in (3..=MAX_RADIX.min(rest)).step_by(2) {
        while rest.is_multiple_of(radix) {
            radices.push(radix);
            rest /= radix;
        }
    }
    radices.sort_unstable();
    (rest == 1).then_some(radices)
}

/// `exp(-2 pi i power / order)`. The angle is reduced exactly, so the axes are hit exactly.
pub(super) fn root<R: FftNum>(power: usize, order: usize) -> Point<R> {
    let quarters = (4 * power + order / 2) / order;
    let (sine, cosine) = (FRAC_PI_2 * ((4 * power) as f64 - (quarters * order) as f64) / order as f64).sin_cos();
    let parts = [[cosine, -sine], [-sine, -cosine], [-cosine, sine], [sine, cosine]][quarters % 4];
    parts.map(|part| R::from_f64(part).expect("any f64 rounds to a float"))
}

impl<R: FftNum> Butterflies<R> {
    pub fn new(radices: &[usize]) -> Self {
        let mut span: usize = radices.iter().product();
        let stage = |&radix: &usize| {
            span /= radix;
            let powers = (0..span).flat_map(|butterfly| (1..radix).map(move |result| butterfly * result));
            let twiddles = powers.map(|power| root(power, radix * span)).collect();
            let table = (1..=radix / 2).flat_map(|result| (1..=radix / 2).map(move |point| result * point % radix));
            Stage { radix, span, roots: table.map(|power| root(power, radix)).collect(), twiddles }
        };
        Self { stages: radices.iter().map(stage).collect() }
    }

    /// Where [`Butterflies::run`] leaves a frequency: at its digits in reverse.
    pub fn place(&self, frequency: usize) -> usize {
        let step = |(place, rest): (usize, usize), stage: &Stage<R>| {
            (place + rest % stage.radix * stage.span, rest / stage.radix)
        };
        self.stages.iter().fold((0, frequency), step).0
    }

    #[inline(always)]
    pub fn run<V: Vector<R>>(&self, points: &mut [Point<V>]) {
        let long = self.stages.iter().take_while(|stage| stage.radix * stage.span > CACHED_POINTS).count();
        for stages in [&self.stages[..long], &self.stages[long..]] {
            let Some(first) = stages.first() else { continue };
            for block in points.chunks_exact_mut(first.radix * first.span) {
                for stage in stages {
                    if stage.span == 1 { stage.run::<V, false>(block) } else { stage.run::<V, true>(block) }
                }
            }
        }
    }
}

impl<R: FftNum> Stage<R> {
    #[inline(always)]
    fn run<V: Vector<R>, const TWIDDLES: bool>(&self, points: &mut [Point<V>]) {
        // With a constant radix a butterfly is unrolled, and stays in registers.
        match self.radix {
            2 => self.run_with::<V, TWIDDLES>(2, points),
            3 => self.run_with::<V, TWIDDLES>(3, points),
            4 => self.run_with::<V, TWIDDLES>(4, points),
            5 => self.run_with::<V, TWIDDLES>(5, points),
            7 => self.run_with::<V, TWIDDLES>(7, points),
            8 => self.run_with::<V, TWIDDLES>(8, points),
            radix => self.run_with::<V, TWIDDLES>(radix | 1, points),
        }
    }

    #[inline(always)]
    fn run_with<V: Vector<R>, const TWIDDLES: bool>(&self, radix: usize, points: &mut [Point<V>]) {
        let (span, roots) = (if TWIDDLES { self.span } else { 1 }, &self.roots[..(radix / 2).pow(2)]);
        for block in points.chunks_exact_mut(radix * span) {
            for (first, twiddles) in (0..span).zip(self.twiddles.chunks_exact(radix - 1)) {
                let mut butterfly = Butterfly::<R, V, TWIDDLES> { block, first, span, twiddles };
                match radix {
                    2 => butterfly.two(),
                    4 => butterfly.four(),
                    8 => butterfly.eight(V::splat(roots[0][0])),
                    _ => butterfly.odd(radix, roots),
                }
            }
        }
    }
}

/// Every `span`th point of a block, from `first` on, which is less than `span`. There is one more than twiddles.
struct Butterfly<'a, R, V, const TWIDDLES: bool> {
    block: &'a mut [Point<V>],
    first: usize,
    span: usize,
    twiddles: &'a [Point<R>],
}

impl<R: FftNum, V: Vector<R>, const TWIDDLES: bool> Butterfly<'_, R, V, TWIDDLES> {
    #[inline(always)]
    fn point(&mut self, index: usize) -> &mut Point<V> {
        assert!(index <= self.twiddles.len());
        // SAFETY: the block has `span` points for each of the butterfly's.
        unsafe { self.block.get_unchecked_mut(self.first + index * self.span) }
    }

    /// The sum and the difference of two points.
    #[inline(always)]
    fn fold(&mut self, one: usize, other: usize) -> [Point<V>; 2] {
        sum_and_difference(*self.point(one), *self.point(other))
    }

    #[inline(always)]
    fn set(&mut self, index: usize, value: Point<V>) {
        *self.point(index) =
            if TWIDDLES && index > 0 { product(value, splat(self.twiddles[index - 1])) } else { value };
    }

    #[inline(always)]
    fn set_both(&mut self, one: usize, other: usize, values: [Point<V>; 2]) {
        self.set(one, values[0]);
        self.set(other, values[1]);
    }

    #[inline(always)]
    fn two(&mut self) {
        let results = self.fold(0, 1);
        self.set_both(0, 1, results);
    }

    #[inline(always)]
    fn four(&mut self) {
        let (even, odd) = (self.fold(0, 2), self.fold(1, 3));
        self.finish_four(even, odd, 0, 1);
    }

    /// A transform of four points, given the folds of the even and of the odd ones, into every `step`th from `first`.
    #[inline(always)]
    fn finish_four(&mut self, even: [Point<V>; 2], odd: [Point<V>; 2], first: usize, step: usize) {
        self.set_both(first, first + 2 * step, sum_and_difference(even[0], odd[0]));
        self.set_both(first + step, first + 3 * step, turned_sum_and_difference(even[1], odd[1]));
    }

    #[inline(always)]
    fn eight(&mut self, root_of_half: V) {
        let (a, c) = (self.fold(0, 4), self.fold(2, 6));
        let (even, late_even) = (sum_and_difference(a[0], c[0]), turned_sum_and_difference(a[1], c[1]));
        let (b, d) = (self.fold(1, 5), self.fold(3, 7));
        let (odd, [p, q]) = (sum_and_difference(b[0], d[0]), turned_sum_and_difference(b[1], d[1]));
        self.finish_four(even, odd, 0, 2);
        self.finish_four(late_even, [eighth_turn(p, root_of_half), eighth_turn(q, root_of_half)], 1, 2);
    }

    /// Opposite points meet the same cosines and opposite sines, and opposite results share both sums.
    #[inline(always)]
    fn odd(&mut self, radix: usize, roots: &[Point<R>]) {
        let origin = *self.point(0);
        let mut folds = [const { MaybeUninit::uninit() }; MAX_RADIX / 2];
        let (folds, mut total) = (&mut folds[..radix / 2], origin);
        for (index, fold) in folds.iter_mut().enumerate() {
            total = sum_and_difference(total, fold.write(self.fold(index + 1, radix - 1 - index))[0])[0];
        }
        self.set(0, total);
        // SAFETY: the loop above has written each fold.
        let folds = unsafe { folds.assume_init_ref() };
        // The sums of one result would wait for their own last terms.
        for pair in 0..radix / 4 {
            self.odd_results([2 * pair + 1, 2 * pair + 2], origin, folds, roots);
        }
        if radix % 4 == 3 {
            self.odd_results([radix / 2], origin, folds, roots);
        }
    }

    /// Sets these results, and their opposites.
    #[inline(always)]
    fn odd_results<const COUNT: usize>(
        &mut self,
        results: [usize; COUNT],
        origin: Point<V>,
        folds: &[[Point<V>; 2]],
        roots: &[Point<R>],
    ) {
        let (half, mut sums, mut rows) = (folds.len(), [[origin; 2]; COUNT], [roots; COUNT]);
        for own in 0..COUNT {
            rows[own] = &roots[(results[own] - 1) * half..][..half];
            let ([sum, difference], [cosine, sine]) = (folds[0], splat::<R, V>(rows[own][0]));
            sums[own] = [add_multiple(origin, sum, cosine), [difference[0] * sine, difference[1] * sine]];
        }
        for (index, &[sum, difference]) in (1..half).zip(&folds[1..]) {
            for own in 0..COUNT {
                let ([even, odd], [cosine, sine]) = (sums[own], splat::<R, V>(rows[own][index]));
                sums[own] = [add_multiple(even, sum, cosine), add_multiple(odd, difference, sine)];
            }
        }
        for own in 0..COUNT {
            self.set_both(
                2 * half + 1 - results[own],
                results[own],
                turned_sum_and_difference(sums[own][0], sums[own][1]),
            );
        }
    }
}

#[inline(always)]
pub(super) fn sum_and_difference<R, V: Vector<R>>(a: Point<V>, b: Point<V>) -> [Point<V>; 2] {
    [[a[0] + b[0], a[1] + b[1]], [a[0] - b[0], a[1] - b[1]]]
}

#[inline(always)]
fn add_multiple<R, V: Vector<R>>(sum: Point<V>, point: Point<V>, factor: V) -> Point<V> {
    [point[0].mul_add(factor, sum[0]), point[1].mul_add(factor, sum[1])]
}

/// `a - i b` and `a + i b`.
#[inline(always)]
pub(super) fn turned_sum_and_difference<R, V: Vector<R>>(a: Point<V>, b: Point<V>) -> [Point<V>; 2] {
    [[a[0] + b[1], a[1] - b[0]], [a[0] - b[1], a[1] + b[0]]]
}

#[inline(always)]
pub(super) fn splat<R: Copy, V: Vector<R>>([re, im]: Point<R>) -> Point<V> {
    [V::splat(re), V::splat(im)]
}

#[inline(always)]
pub(super) fn product<R, V: Vector<R>>([re, im]: Point<V>, [cosine, sine]: Point<V>) -> Point<V> {
    [im.mul_sub_from(sine, re * cosine), im.mul_add(cosine, re * sine)]
}

#[inline(always)]
fn eighth_turn<R, V: Vector<R>>([re, im]: Point<V>, root_of_half: V) -> Point<V> {
    [(re + im) * root_of_half, (im - re) * root_of_half]
}
