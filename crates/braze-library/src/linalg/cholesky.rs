//! `potrf`, by recursion on tall panels. A large matrix goes by square tiles, and each on the diagonal is factored
//! during the update by the panel before it.

use super::bands::{LookAhead, share_columns, share_rows};
use super::matrix::row_major_mut;
use super::update::{LEAF, adjoint, plain, split, subtract_matmul};
use super::vector::add_combination;
use super::{Batch, Member, Scalar, Workspace, column_mut, copy, row_major};
use super::{Pivots, store_info, with_scalar, work};
use crate::pools::{Alone, Pools, Result};
use faer::linalg::matmul::triangular::{BlockStructure, matmul_with_conj};
use faer::reborrow::{IntoConst, ReborrowMut};
use faer::traits::num_traits::{Float, Zero};
use faer::{Accum, Conj, MatMut, MatRef, Par};

/// A smaller matrix stays in one core's cache, and loses more by leaving it than threads gain on its copies and panels.
const LEAST_ORDER_FOR_TILES: usize = 384;

/// Reads one triangle and clears the other. A matrix that is not positive definite gives NaN in that triangle.
///
/// The second result is LAPACK's `info`: 0, or else the order of the first leading minor that is not positive.
pub fn cholesky(batch: Batch<'_>, lower: bool, pools: &dyn Pools) -> Result<()> {
    with_scalar!(batch.element, run(batch, lower, pools))
}

fn run<T: Scalar>(batch: Batch<'_>, lower: bool, pools: &dyn Pools) -> Result<()> {
    let n = batch.rows;
    batch.share(work::<T>(n * n, n / 6), pools, &|members, pools| {
        let mut workspace = Workspace::<T>::new(pools, n, n)?;
        for Member { inputs: [input, ..], results: [result, info, ..] } in members {
            // The upper factor is the transpose of the transpose's lower factor.
            let input = if lower { row_major(input, n, n) } else { row_major(input, n, n).transpose() };
            by_bands(pools, workspace.matrix(), |first, band| {
                let end = first + band.nrows();
                copy(band.get_mut(.., ..end), input.get(first..end, ..end));
            });
            let a = workspace.matrix();
            let outcome = if n >= LEAST_ORDER_FOR_TILES { factor_by_tiles(a, pools) } else { factor(a, pools) };
            store_info(info, outcome);
            if result.is_empty() {
                continue;
            }
            let a = workspace.matrix().into_const();
            let a = if lower { a } else { a.transpose() };
            by_bands(pools, row_major_mut::<T>(result, n, n), |first, mut band| {
                let end = first + band.nrows();
                let columns = if lower { 0..end } else { first..n };
                match outcome {
                    Ok(()) => copy(band.rb_mut().get_mut(.., columns.clone()), a.get(first..end, columns)),
                    Err(_) => band.fill(T::not_a_number()),
                }
                for index in first..end {
                    let row = column_mut(band.rb_mut().transpose_mut(), index - first);
                    if lower { &mut row[index + 1..] } else { &mut row[..index] }.fill(T::zero());
                }
            });
        }
        Ok(())
    })
}

/// Shares the rows of a large matrix for a copy, which then skips most of the other triangle.
#[inline(always)]
fn by_bands<T: Scalar>(pools: &dyn Pools, matrix: MatMut<'_, T>, run: impl Fn(usize, MatMut<'_, T>) + Sync) {
    if matrix.nrows() >= LEAST_ORDER_FOR_TILES { share_rows(pools, matrix, 0, &run) } else { run(0, matrix) }
}

/// As [`factor`], for a square of more than one tile.
fn factor_by_tiles<T: Scalar>(mut a: MatMut<'_, T>, pools: &dyn Pools) -> Pivots {
    // Larger tiles make better matmuls, and fewer jobs. These fill the blocks that faer keeps in registers.
    let side = (a.nrows() / 12).next_multiple_of(64).clamp(128, 192);
    let (order, alone) = (a.nrows(), Alone(pools.allocator()));
    factor(a.rb_mut().get_mut(..side, ..side), pools)?;
    while a.nrows() > side {
        let (triangle, _, mut panel, mut trailing) = a.split_at_mut(side, side);
        let (triangle, rows) = (triangle.as_ref(), trailing.nrows());
        share_rows(pools, panel.rb_mut(), side / 2, &|_, band| solve_below(triangle, band));
        let (panel, tiles, count) = (panel.as_ref(), trailing.rb_mut().into_const(), rows.div_ceil(side));
        let span = |number: usize| number * side..rows.min((number + 1) * side);
        // SAFETY: the matrix came as an exclusive borrow, and each tile comes up in one task.
        let tile = |row: usize, column: usize| unsafe { tiles.get(span(row), span(column)).const_cast() };
        let mut outcome = Ok(());
        let run = &mut || {
            subtract_square(tile(0, 0), panel.get(span(0), ..));
            outcome = factor(tile(0, 0), &alone);
        };
        let (jobs, each) = (count * (count + 1) / 2 - 1, work::<T>(side * side, side));
        LookAhead { work: each, run }.beside(pools, jobs, jobs as u64 * each, &|job| {
            // The tiles of the lower triangle are numbered row by row.
            let row = ((8 * job + 9).isqrt() - 1) / 2;
            let (column, left) = (job + 1 - row * (row + 1) / 2, panel.get(span(row), ..));
            match column == row {
                true => subtract_square(tile(row, row), left),
                false => subtract_matmul(tile(row, column), plain(left), adjoint(panel.get(span(column), ..))),
            }
        });
        outcome.map_err(|position| order - rows + position)?;
        a = trailing;
    }
    Ok(())
}

/// Does to some rows below a factored square what [`factor`] does to those of a panel.
fn solve_below<T: Scalar>(square: MatRef<'_, T>, mut rows: MatMut<'_, T>) {
    if square.ncols() > 2 * LEAF {
        let half = split(square.ncols());
        let ((first, _, below, second), (mut left, mut right)) =
            (square.split_at(half, half), rows.split_at_col_mut(half));
        solve_below(first, left.rb_mut());
        subtract_matmul(right.rb_mut(), plain(left.as_ref()), adjoint(below));
        return solve_below(second, right);
    }
    let mut weights = [T::zero(); 2 * LEAF];
    for index in 0..square.ncols() {
        let (done, rest) = rows.rb_mut().split_at_col_mut(index);
        let (target, scale) = (column_mut(rest, 0), square[(index, index)].re().recip());
        weights[..index].iter_mut().zip(square.row(index).iter()).for_each(|(weight, &x)| *weight = -x.conjugate());
        add_combination(target, done.as_ref(), &weights[..index]);
        target.iter_mut().for_each(|x| *x = x.times_real(scale));
    }
}

/// Factors the square at the top of a panel, and solves for the rows below. Stops at a pivot that is not positive.
fn factor<T: Scalar>(panel: MatMut<'_, T>, pools: &dyn Pools) -> Pivots {
    if panel.ncols() <= 2 * LEAF {
        return factor_leaf(panel);
    }
    let half = split(panel.ncols());
    let (mut left, right) = panel.split_at_col_mut(half);
    factor(left.rb_mut(), pools)?;
    let (left, mut right) = (left.as_ref().get(half.., ..), right.get_mut(half.., ..));
    share_columns(pools, right.rb_mut(), half, &|first, band| {
        subtract_square(band.get_mut(first.., ..), left.get(first.., ..));
    });
    factor(right, pools).map_err(|position| half + position)
}

/// Subtracts the leading columns of `x * x^H` from the lower trapezoid of `target`.
fn subtract_square<T: Scalar>(target: MatMut<'_, T>, x: MatRef<'_, T>) {
    use BlockStructure::{Rectangular, TriangularLower};
    let width = target.ncols();
    let ((triangle, below), (top, rest)) = (target.split_at_row_mut(width), x.split_at_row(width));
    #[rustfmt::skip]
    matmul_with_conj(
        triangle, TriangularLower, Accum::Add,
        top, Rectangular, Conj::No,
        top.transpose(), Rectangular, Conj::Yes,
        -T::one(), Par::Seq,
    );
    subtract_matmul(below, plain(rest), adjoint(top));
}

fn factor_leaf<T: Scalar>(mut panel: MatMut<'_, T>) -> Pivots {
    let mut weights = [T::zero(); 2 * LEAF];
    for index in 0..panel.ncols() {
        let (done, rest) = panel.rb_mut().get_mut(index.., ..).split_at_col_mut(index);
        let (done, target) = (done.as_ref(), column_mut(rest, 0));
        weights.iter_mut().zip(done.row(0).iter()).for_each(|(weight, &x)| *weight = -x.conjugate());
        add_combination(target, done, &weights[..index]);
        // As on JAX's cpu back end, NaN passes this test, and spreads through the columns that follow.
        if target[0].re() <= T::Real::zero() {
            return Err(index);
        }
        let root = target[0].re().sqrt();
        let scale = root.recip();
        target[0] = T::from_real(root);
        target[1..].iter_mut().for_each(|x| *x = x.times_real(scale));
    }
    Ok(())
}
