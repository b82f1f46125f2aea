//! Cuts a matrix into bands that threads share.
//!
//! How an element is rounded depends on its band. So the bands follow from the shape alone, and one thread works through
//! the same ones that many would share.

use super::vector::{add_combination, add_multiple};
use super::{Scalar, copy, work};
use crate::pools::{Disjoint, Pools};
use braze_machine::THREADS;
use faer::{MatMut, MatRef};
use std::sync::Mutex;

/// Takes the position at which a part of a matrix starts, and that part.
type Task<'a, T> = &'a (dyn Fn(usize, MatMut<'_, T>) + Sync);

/// Takes the number of a band, the column at which it starts, and the band.
type NumberedTask<'a, T> = &'a (dyn Fn(usize, usize, MatMut<'_, T>) + Sync);

/// Calls `run` with bands of columns that cover the matrix. `k` is the number of multiplications for each element.
pub(super) fn share_columns<T: Scalar>(pools: &dyn Pools, matrix: MatMut<'_, T>, k: usize, run: Task<'_, T>) {
    Cut::of_columns::<T>(matrix.shape(), k).share(pools, matrix, &|_, first, band| run(first, band));
}

/// The serial work on the next panel, which goes on beside the update by the last one.
pub(super) struct LookAhead<'a> {
    /// Roughly its nanoseconds.
    pub work: u64,
    pub run: &'a mut (dyn FnMut() + Send),
}

impl LookAhead<'_> {
    /// Runs beside as many equal jobs, which take `work` in all.
    pub fn beside(self, pools: &dyn Pools, jobs: usize, work: u64, job: &(dyn Fn(usize) + Sync)) {
        // It comes first, and counts as all the tasks that it is worth. So its thread takes no jobs along with it.
        let own = (self.work.saturating_mul(jobs as u64) / work.max(1)).clamp(1, 4 * jobs as u64 + 1) as usize;
        let run = Mutex::new(self.run);
        pools.share(own + jobs, self.work + work, &|tasks| {
            if tasks.contains(&0) {
                run.lock().expect("it is locked once")();
            }
            tasks.filter_map(|task| task.checked_sub(own)).for_each(job);
        });
    }

    /// Runs beside a [`share_columns`].
    pub fn beside_columns<T: Scalar>(self, pools: &dyn Pools, matrix: MatMut<'_, T>, k: usize, run: Task<'_, T>) {
        let (cut, matrix) = (Cut::of_columns::<T>(matrix.shape(), k), matrix.as_ref());
        self.beside(pools, cut.count, cut.work, &|number| {
            let (first, band) = cut.band(matrix, number);
            // SAFETY: the matrix came as an exclusive borrow, and no other task has these columns.
            run(first, unsafe { band.const_cast() });
        });
    }
}

/// Calls `run` with bands of rows that cover the matrix. Each packs just its own part of the left operand.
pub(super) fn share_rows<T: Scalar>(pools: &dyn Pools, matrix: MatMut<'_, T>, k: usize, run: Task<'_, T>) {
    const LEAST_HEIGHT: usize = 96;
    const MOST_BANDS: usize = 64;
    let cut = Cut::of::<T>(matrix.shape(), k, (matrix.nrows() / LEAST_HEIGHT).min(MOST_BANDS), ROW_GRANULE);
    cut.share(pools, matrix.transpose_mut(), &|_, first, band| run(first, band.transpose_mut()));
}

/// [`copy`], by bands of rows.
pub(super) fn share_copy<T: Scalar>(target: MatMut<'_, T>, source: MatRef<'_, T>, pools: &dyn Pools) {
    share_rows(pools, target, 0, &|first, band| {
        let source = source.subrows(first, band.nrows());
        copy(band, source);
    });
}

/// Cuts fall on multiples of these, which fill the blocks that faer keeps in registers.
const COLUMN_GRANULE: usize = 8;
const ROW_GRANULE: usize = 48;

/// Nearly equal bands.
struct Cut {
    count: usize,
    granule: usize,
    /// Roughly the nanoseconds that one thread takes for all. With none, they are not shared.
    work: u64,
}

impl Cut {
    fn of<T: Scalar>((rows, columns): (usize, usize), k: usize, most: usize, granule: usize) -> Self {
        let work = work::<T>(rows * columns, k);
        let worthwhile = work as usize / THREADS.min_shared_work as usize;
        // A power of two gives two or four cores equal shares.
        Cut { count: 1 << most.min(worthwhile).max(1).ilog2(), granule, work }
    }

    fn of_columns<T: Scalar>((rows, columns): (usize, usize), k: usize) -> Self {
        const LEAST_WIDTH: usize = 32;
        // Each band packs the left operand again. So a wider matrix has wider bands as well as more of them.
        Self::of::<T>((rows, columns), k, (columns / LEAST_WIDTH).min((columns / 4).isqrt()), COLUMN_GRANULE)
    }

    /// The column at which a band starts, and the band.
    fn band<'a, T>(&self, matrix: MatRef<'a, T>, number: usize) -> (usize, MatRef<'a, T>) {
        let (&Cut { count, granule, .. }, columns) = (self, matrix.ncols());
        let edge = |number: usize| columns.min(columns.div_ceil(granule) * number / count * granule);
        (edge(number), matrix.get(.., edge(number)..edge(number + 1)))
    }

    fn share<T: Scalar>(self, pools: &dyn Pools, matrix: MatMut<'_, T>, run: NumberedTask<'_, T>) {
        if self.count == 1 {
            return run(0, 0, matrix);
        }
        let matrix = matrix.as_ref();
        pools.share(self.count, self.work, &|numbers| {
            for number in numbers {
                let (first, band) = self.band(matrix, number);
                // SAFETY: the matrix came as an exclusive borrow, and no other task has these columns.
                run(number, first, unsafe { band.const_cast() });
            }
        });
    }
}

/// Takes the column at which a band starts, the band, and sums to add to.
type Contribution<'a, T> = &'a (dyn Fn(usize, MatMut<'_, T>, &mut [T]) + Sync);

/// The total of what bands that cover the matrix contribute. Each band has sums of its own, which keeps the rounding
/// error small, and lets threads share a large matrix.
pub(super) fn accumulate<T: Scalar>(sums: &mut [T], matrix: MatMut<'_, T>, pools: &dyn Pools, add: Contribution<T>) {
    /// The fewest elements for which threads share a pass, which moves its bands from cache to cache.
    const SHARED_ELEMENTS: usize = 200 * 200;
    const MULTIPLICATIONS: usize = 4;
    const SHARED_WIDTH: usize = 64;
    const UNSHARED_WIDTH: usize = 128;
    const MOST_COLUMN_BANDS: usize = 32;
    let (elements, length) = (matrix.nrows() * matrix.ncols(), sums.len());
    let (width, work) = match elements {
        SHARED_ELEMENTS.. => (SHARED_WIDTH, work::<T>(elements, MULTIPLICATIONS)),
        _ => (UNSHARED_WIDTH, 0),
    };
    let count = matrix.ncols().div_ceil(width).min(MOST_COLUMN_BANDS);
    sums.fill(T::zero());
    if count < 2 {
        return add(0, matrix, sums);
    }
    let mut parts = vec![T::zero(); count * length];
    let shared = Disjoint::new(&mut parts);
    Cut { count, granule: COLUMN_GRANULE, work }.share(pools, matrix, &|number, first, band| {
        // SAFETY: each band comes up once.
        add(first, band, unsafe { shared.part(number * length..(number + 1) * length) });
    });
    parts.chunks_exact(length).for_each(|part| add_multiple(sums, part, T::one()));
}

/// `image = matrix * v`, for a column-major matrix, which is not changed.
pub(super) fn image_of<T: Scalar>(image: &mut [T], matrix: MatMut<'_, T>, v: &[T], pools: &dyn Pools) {
    /// The columns that are read together, which are few enough for the prefetcher to follow.
    const GROUP: usize = 8;
    accumulate(image, matrix, pools, &|first, band, sums| {
        for (number, weights) in v[first..][..band.ncols()].chunks(GROUP).enumerate() {
            add_combination(sums, band.as_ref().subcols(number * GROUP, weights.len()), weights);
        }
    });
}
