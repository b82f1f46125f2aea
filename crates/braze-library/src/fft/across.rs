//! Transforms as many lines at once as a vector has lanes.
//!
//! Every transform is the forward complex one between two cheap steps. An inverse reads its frequencies backwards. A real
//! line of even length is taken as a complex one of half that length, and one of odd length gets imaginary zeros. Two
//! lines are never packed into one, since each would get the other's rounding errors and NaN.

use super::butterflies::{Butterflies, Point, product, radices, root, splat};
use super::real::{self, conjugate};
use super::{Pass, Real, Transform};
use crate::pools::{Allocator, Pools, Result, try_share};
use crate::simd::{Lines, Routine, VECTOR_BYTES, Vector, Vectors, lanes};
use braze_machine::CACHES;
use bytemuck::{cast_slice, pod_read_unaligned};
use std::ops::Range;

/// A group of rows of this many complex points takes half of the second-level cache.
const MAX_ROW_POINTS: usize = CACHES.l2_bytes / 2 / (2 * VECTOR_BYTES);
/// Other lines would have to be transposed, which costs more than leaving that cache.
const MAX_STRIDED_POINTS: usize = 16 * MAX_ROW_POINTS;

/// Points at a multiple of this distance fall into few sets of a cache. Unless the cache holds all their neighbours,
/// such lines are loaded in *bundles* of several groups, which take at most so many bytes.
const ALIASING_BYTES: usize = CACHES.aliasing_bytes / 8;
const MAX_BUNDLE: usize = 8;
const BUNDLE_BYTES: usize = 2 * CACHES.l2_bytes;

/// The length of the complex transform that does the work.
pub(super) fn complex_length(transform: Transform, length: usize) -> usize {
    if transform.is_real() && length.is_multiple_of(2) { length / 2 } else { length }
}

/// Whether the lines fill most lanes, and have a length that the butterflies are good at.
pub(super) fn suits<R>(transform: Transform, length: usize, stride: usize, lines: usize) -> bool {
    let points = complex_length(transform, length);
    let (most, least_quarters) = if stride == 1 { (MAX_ROW_POINTS, 3) } else { (MAX_STRIDED_POINTS, 2) };
    4 * lines >= least_quarters * lines.next_multiple_of(lanes::<R>()) && points <= most && radices(points).is_some()
}

pub(super) fn run<R: Real>(pass: &Pass<'_, R>, plan: &Plan<R>, pools: &dyn Pools) -> Result<()> {
    let allocator = pools.allocator();
    try_share(pools, pass.lines.div_ceil(lanes::<R>()), pass.work(), |groups| {
        R::dispatch(Task { pass, plan, groups, allocator })
    })
}

pub(super) struct Plan<R> {
    butterflies: Butterflies<R>,
    /// For each real number of a result, the vector that ends up with it.
    sources: Vec<u32>,
    /// For a real line of even length, the first quarter of its roots of unity.
    roots: Vec<Point<R>>,
    twiddles: Option<Twiddles<R>>,
}

/// The factor of a point is the root of unity to the power of its frequency times its column. A column is the first of a
/// group plus a lane, so two small tables give it. Both are in the order in which the butterflies leave frequencies.
struct Twiddles<R> {
    /// `[group, point]`.
    of_groups: Vec<Point<R>>,
    /// `[point, part, lane]`, for any group but the last, and for that. Its spare lanes repeat its last column.
    of_lanes: [Vec<R>; 2],
}

impl<R: Real> Plan<R> {
    pub fn new(transform: Transform, length: usize) -> Self {
        let points = complex_length(transform, length);
        let butterflies = Butterflies::new(&radices(points).expect("the length suits"));
        let place = |index: usize| match transform {
            Transform::Inverse | Transform::RealInverse => butterflies.place((points - index) % points),
            // The highest frequency of a real line goes after all others.
            Transform::RealForward if index == points => points,
            Transform::Forward | Transform::RealForward => butterflies.place(index),
        };
        let source = |index: usize| match transform {
            Transform::RealInverse if points == length => 2 * place(index) as u32,
            _ => (2 * place(index / 2) + index % 2) as u32,
        };
        let sources = (0..transform.lines(length, 1)[1].length()).map(source).collect();
        let roots = if points < length { real::roots(length) } else { Vec::new() };
        Self { butterflies, sources, roots, twiddles: None }
    }

    /// For the first pass of a long complex line, as one matrix. It writes the columns as rows.
    pub fn with_twiddles(transform: Transform, height: usize, width: usize) -> Self {
        let (plan, mut frequencies) = (Self::new(transform, height), vec![0; height]);
        (0..height).for_each(|frequency| frequencies[plan.sources[2 * frequency] as usize / 2] = frequency);
        let factor = |frequency: usize, column: usize| {
            let [re, im]: Point<R> = root(frequency * column, height * width);
            [re, if transform == Transform::Forward { im } else { -im }]
        };
        let of_group = |first: usize| frequencies.iter().map(move |&frequency| factor(frequency, first));
        let of_lanes = [lanes::<R>() - 1, (width - 1) % lanes::<R>()].map(|last| {
            let number =
                |frequency, index: usize| factor(frequency, last.min(index % lanes::<R>()))[index / lanes::<R>()];
            frequencies.iter().flat_map(|&at| (0..2 * lanes::<R>()).map(move |index| number(at, index))).collect()
        });
        let of_groups = (0..width).step_by(lanes::<R>()).flat_map(of_group).collect();
        Self { twiddles: Some(Twiddles { of_groups, of_lanes }), ..plan }
    }

    /// Transforms a group that has been loaded. It has a spare point.
    #[inline(always)]
    fn transform<V: Vector<R>>(&self, pass: &Pass<'_, R>, group: usize, points: &mut [Point<V>]) {
        let count = points.len() - 1;
        let is_halved = count < pass.length;
        match pass.transform {
            Transform::RealForward if !is_halved => {
                for index in (0..count).rev() {
                    points[index] = [points.as_flattened()[index], V::zeroed()];
                }
            }
            Transform::RealInverse if !is_halved => {
                points[0][1] = V::zeroed();
                for index in 1..count / 2 + 1 {
                    points[count - index] = conjugate(points[index]);
                }
            }
            Transform::RealInverse => self.tangle(points),
            Transform::Forward | Transform::Inverse | Transform::RealForward => {}
        }
        self.butterflies.run(&mut points[..count]);
        match (pass.transform, &self.twiddles) {
            (Transform::RealForward, _) if is_halved => self.untangle(points),
            (Transform::RealForward, _) => points[0][1] = V::zeroed(),
            (_, Some(twiddles)) => twiddles.apply(group, &mut points[..count]),
            (_, None) => {}
        }
    }

    /// Turns the spectrum of a line's even numbers plus `i` times its odd ones into twice that of the line.
    #[inline(always)]
    fn untangle<V: Vector<R>>(&self, points: &mut [Point<V>]) {
        let (last, [re, im]) = (points.len() - 1, points[0]);
        let (first, highest) = (re + im, re - im);
        (points[0], points[last]) = ([first + first, V::zeroed()], [highest + highest, V::zeroed()]);
        for (frequency, &root) in self.roots.iter().enumerate().skip(1) {
            let (low, high) =
                (self.sources[2 * frequency] as usize / 2, self.sources[2 * (last - frequency)] as usize / 2);
            [points[low], points[high]] = real::untangle([points[low], points[high]], splat(root));
        }
    }

    /// The other way round, with the same factor of two.
    #[inline(always)]
    fn tangle<V: Vector<R>>(&self, points: &mut [Point<V>]) {
        let last = points.len() - 1;
        points[0] = [points[0][0] + points[last][0], points[0][0] - points[last][0]];
        for (low, &root) in self.roots.iter().enumerate().skip(1) {
            [points[low], points[last - low]] = real::tangle([points[low], points[last - low]], splat(root));
        }
    }
}

impl<R: Real> Twiddles<R> {
    #[inline(always)]
    fn apply<V: Vector<R>>(&self, group: usize, points: &mut [Point<V>]) {
        let of_group = &self.of_groups[group * points.len()..];
        let of_lanes = &self.of_lanes[usize::from(of_group.len() == points.len())];
        let of_lanes = cast_slice::<R, u8>(of_lanes).chunks_exact(size_of::<Point<V>>());
        for ((point, &of_group), of_lanes) in points.iter_mut().zip(of_group).zip(of_lanes) {
            *point = product(*point, product(pod_read_unaligned(of_lanes), splat(of_group)));
        }
    }
}

struct Task<'a, R> {
    pass: &'a Pass<'a, R>,
    plan: &'a Plan<R>,
    groups: Range<usize>,
    allocator: Allocator,
}

impl<R: Real> Routine<R> for Task<'_, R> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<V: Vector<R>>(self) -> Result<()> {
        let Self { pass, plan, mut groups, allocator } = self;
        let (count, [from, to]) = (complex_length(pass.transform, pass.length), pass.layouts());
        let to = if plan.twiddles.is_some() { Lines { stride: 1, ..to } } else { to };
        let untangles = count < pass.length && pass.transform == Transform::RealForward;
        let scale = V::splat(if untangles { pass.scale / (R::one() + R::one()) } else { pass.scale });
        let most = (BUNDLE_BYTES / ((count + 1) * size_of::<Point<V>>())).clamp(1, MAX_BUNDLE).min(groups.len());
        let step = pass.stride * size_of::<Point<R>>();
        let most = if step.is_multiple_of(ALIASING_BYTES) && count * step > CACHES.l2_bytes { most } else { 1 };
        let mut memory = Vectors::<Point<V>>::new(allocator, most * (count + 1))?;
        let (memory, sources) = (memory.as_slice(), &plan.sources[..to.length()]);
        while !groups.is_empty() {
            let first = groups.start * lanes::<R>();
            let size = from.adjacent_groups::<R>(first).clamp(1, most).min(groups.len());
            let (lines, is_stored_together) =
                (first..pass.lines.min(first + lanes::<R>()), size > 1 && to.stride > 1 && to.parts == 2);
            // SAFETY: the pass has these lines, and each group goes to one task.
            unsafe {
                if size > 1 {
                    from.for_each_adjacent(
                        pass.source().cast_mut(),
                        first,
                        size,
                        #[inline(always)]
                        |group, point, address| {
                            memory[group * (count + 1) + point] = V::load_pairs(|lane| address.add(2 * lane));
                        },
                    );
                } else {
                    from.load(pass.source(), lines.clone(), memory.as_flattened_mut());
                }
            }
            for (number, points) in memory.chunks_exact_mut(count + 1).take(size).enumerate() {
                plan.transform(pass, groups.start + number, points);
                if !is_stored_together {
                    let lines = lines.start + number * lanes::<R>()..lines.end + number * lanes::<R>();
                    // SAFETY: as above. There is a source for each number of a line, which is part of one of the points.
                    unsafe {
                        to.store(
                            pass.target(),
                            lines,
                            #[inline(always)]
                            |index| {
                                *points.as_flattened().get_unchecked(*sources.get_unchecked(index) as usize) * scale
                            },
                        );
                    }
                }
            }
            if is_stored_together {
                to.for_each_adjacent(
                    pass.target(),
                    first,
                    size,
                    #[inline(always)]
                    |group, point, address| {
                        let [re, im] = memory[group * (count + 1) + sources[2 * point] as usize / 2];
                        // SAFETY: the pass has these lines, and each group goes to one task.
                        unsafe { V::store_pairs([re * scale, im * scale], |lane| address.add(2 * lane)) };
                    },
                );
            }
            groups.start += size;
        }
        Ok(())
    }
}
