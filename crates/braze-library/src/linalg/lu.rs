//! `getrf`, by recursion on the columns. A large matrix goes by panels, each of which is factored during the update
//! by the one before.

use super::bands::{LookAhead, share_columns, share_copy, share_rows};
use super::matrix::row_major_mut;
use super::triangular::solve_lower;
use super::update::{LEAF, plain, split, subtract_matmul};
use super::vector::add_combination;
use super::{Batch, Member, Scalar, Workspace, column_mut, copy, elements_mut, row_major, store_vector};
use super::{with_scalar, work};
use crate::pools::{Alone, Pools, Result, Scratch};
use faer::reborrow::ReborrowMut;
use faer::traits::num_traits::Zero;
use faer::{MatMut, MatRef};

/// A smaller matrix stays in one core's cache, and loses more by leaving it than threads gain on its copies and panels.
const LEAST_ORDER_FOR_PANELS: usize = 256;

/// Gives the packed factors, the row swaps and the permutation. A column with no pivot is passed over.
pub fn lu(batch: Batch<'_>, pools: &dyn Pools) -> Result<()> {
    with_scalar!(batch.element, run(batch, pools))
}

fn run<T: Scalar>(batch: Batch<'_>, pools: &dyn Pools) -> Result<()> {
    let (m, n, k) = (batch.rows, batch.columns, batch.rows.min(batch.columns));
    batch.share(work::<T>(m * n, k / 2), pools, &|members, pools| {
        let (mut workspace, mut swaps) = (Workspace::<T>::new(pools, m, n)?, Scratch::new(pools.allocator(), k)?);
        let swaps = swaps.as_slice();
        let transfer = |target: MatMut<'_, T>, source: MatRef<'_, T>| match m * n >= LEAST_ORDER_FOR_PANELS.pow(2) {
            true => share_copy(target, source, pools),
            false => copy(target, source),
        };
        for Member { inputs: [input, ..], results: [factors, wanted_swaps, permutation, _] } in members {
            transfer(workspace.matrix(), row_major(input, m, n));
            // The recursion shares the rows of a tall matrix, which would be most of a panel's work.
            match k >= LEAST_ORDER_FOR_PANELS && m <= 2 * n {
                true => factor_by_panels(workspace.matrix(), swaps, pools),
                false => factor(workspace.matrix(), swaps, pools),
            }
            if !factors.is_empty() {
                transfer(row_major_mut(factors, m, n), workspace.matrix().as_ref());
            }
            store_vector(wanted_swaps, swaps);
            let permutation = elements_mut::<u32>(permutation);
            if !permutation.is_empty() {
                permutation.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
                swap_all(permutation, swaps);
            }
        }
        Ok(())
    })
}

/// As [`factor`], for two panels or more.
fn factor_by_panels<T: Scalar>(mut a: MatMut<'_, T>, swaps: &mut [u32], pools: &dyn Pools) {
    // Wider panels make better matmuls, and need more of an update to hide behind.
    let width = (swaps.len() / 32).next_multiple_of(4 * LEAF).min(12 * LEAF);
    let (end, alone) = (swaps.len() / width * width, Alone(pools.allocator()));
    factor(a.rb_mut().get_mut(.., ..width), &mut swaps[..width], pools);
    for first in (0..end).step_by(width) {
        let (panel, mut right) = a.rb_mut().get_mut(first.., first..).split_at_col_mut(width);
        let (panel, (own, later)) = (panel.as_ref(), swaps[first..].split_at_mut(width));
        if first + width < end {
            let (mut next, rest) = right.split_at_col_mut(width);
            let update = |mut band: MatMut<'_, T>| {
                solve_top(panel, own, band.rb_mut());
                let (top, bottom) = band.split_at_row_mut(width);
                subtract_matmul(bottom, plain(panel.get(width.., ..)), plain(top.as_ref()));
            };
            let run = &mut || {
                update(next.rb_mut());
                factor(next.rb_mut().get_mut(width.., ..), &mut later[..width], &alone);
            };
            let ahead = LookAhead { work: work::<T>(panel.nrows() * width, 4 * width), run };
            ahead.beside_columns(pools, rest, width, &|_, band| update(band));
        } else {
            eliminate(panel, own, right.rb_mut(), pools);
            factor(right.get_mut(width.., ..), later, pools);
        }
    }
    // Each panel has counted from its own first row, and has yet to follow the swaps of later ones.
    share_columns(pools, a.get_mut(.., ..end), 0, &|start, mut band| {
        for index in 0..band.ncols() {
            let column = column_mut(band.rb_mut(), index);
            for (number, swaps) in swaps.chunks(width).enumerate().skip((start + index) / width + 1) {
                swap_all(&mut column[number * width..], swaps);
            }
        }
    });
    swaps.iter_mut().enumerate().for_each(|(index, row)| *row += (index - index % width) as u32);
}

/// There is a swap for each row or each column, whichever are fewer.
fn factor<T: Scalar>(a: MatMut<'_, T>, swaps: &mut [u32], pools: &dyn Pools) {
    if swaps.is_empty() {
        return;
    } else if a.ncols() == swaps.len() && a.ncols() <= LEAF {
        return factor_leaf(a, swaps);
    }
    let half = if a.ncols() > swaps.len() { swaps.len() } else { split(swaps.len()) };
    let ((mut left, mut right), (first, second)) = (a.split_at_col_mut(half), swaps.split_at_mut(half));
    factor(left.rb_mut(), first, pools);
    eliminate(left.as_ref(), first, right.rb_mut(), pools);
    factor(right.get_mut(half.., ..), second, pools);
    share_columns(pools, left.get_mut(half.., ..), 0, &|_, band| swap_rows(band, second));
    second.iter_mut().for_each(|row| *row += half as u32);
}

/// Does to the columns on the right what factoring has done to those on the left.
fn eliminate<T: Scalar>(left: MatRef<'_, T>, swaps: &[u32], mut right: MatMut<'_, T>, pools: &dyn Pools) {
    let (k, below) = (swaps.len(), left.get(swaps.len().., ..));
    share_columns(pools, right.rb_mut(), k * k / 2 / left.nrows(), &|_, band| solve_top(left, swaps, band));
    let (top, bottom) = right.split_at_row_mut(k);
    share_rows(pools, bottom, k, &|first, band| {
        let below = below.subrows(first, band.nrows());
        subtract_matmul(band, plain(below), plain(top.as_ref()));
    });
}

/// Swaps the rows of some columns on the right, and finds their part of U.
fn solve_top<T: Scalar>(left: MatRef<'_, T>, swaps: &[u32], mut right: MatMut<'_, T>) {
    swap_rows(right.rb_mut(), swaps);
    solve_lower(left.get(..swaps.len(), ..), true, right.get_mut(..swaps.len(), ..));
}

/// Brings each column up to date only when its turn comes, so that it is written once.
fn factor_leaf<T: Scalar>(mut panel: MatMut<'_, T>, swaps: &mut [u32]) {
    let mut weights = [T::zero(); LEAF];
    for (index, swap) in swaps.iter_mut().enumerate() {
        let (done, rest) = panel.rb_mut().split_at_col_mut(index);
        let (done, (above, below)) = (done.as_ref(), column_mut(rest, 0).split_at_mut(index));
        for (row, x) in above.iter_mut().enumerate() {
            *x = weights[..row].iter().zip(done.row(row).iter()).fold(*x, |sum, (&weight, &l)| sum + weight * l);
            weights[row] = -*x;
        }
        add_combination(below, done.get(index.., ..), &weights[..index]);
        let pivot_row = index + first_largest(below, |x| x.magnitude());
        *swap = pivot_row as u32;
        if pivot_row != index {
            (0..panel.ncols()).for_each(|column| column_mut(panel.rb_mut(), column).swap(index, pivot_row));
        }
        // As on JAX's cpu back end, a NaN pivot is passed over like a zero.
        if let [pivot, multipliers @ ..] = &mut column_mut(panel.rb_mut(), index)[index..]
            && pivot.magnitude() > T::Real::zero()
        {
            T::divide_all(multipliers, *pivot);
        }
    }
}

/// The position of the largest value, and the first among equals. NaN wins only in the first position.
pub(super) fn first_largest<T, R: PartialOrd>(values: &[T], size: impl Fn(&T) -> R) -> usize {
    /// Few runs hold a new record, and vectors can tell which.
    const RUN: usize = 32;
    let (mut position, mut largest) = (0, size(&values[0]));
    for (number, run) in values.chunks(RUN).enumerate() {
        if number == 0 || run.iter().fold(false, |any, value| any | (size(value) > largest)) {
            for (offset, value) in run.iter().enumerate() {
                if size(value) > largest {
                    (position, largest) = (number * RUN + offset, size(value));
                }
            }
        }
    }
    position
}

fn swap_rows<T>(mut matrix: MatMut<'_, T>, swaps: &[u32]) {
    (0..matrix.ncols()).for_each(|index| swap_all(column_mut(matrix.rb_mut(), index), swaps));
}

fn swap_all<T>(values: &mut [T], swaps: &[u32]) {
    swaps.iter().enumerate().for_each(|(index, &other)| values.swap(index, other as usize));
}
