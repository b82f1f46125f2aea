//! `geqrf`, `geqp3` and `orgqr`.

use super::bands::{LookAhead, share_copy};
use super::lu::first_largest;
use super::matrix::row_major_mut;
use super::reflector::{
    BLOCK, BlockReflector, multiply_triangle, norm, reduce_columns, reduce_first_column, set_unit_triangle,
};
use super::{Batch, Member, Scalar, Workspace, column, column_mut, elements, row_major, store, store_vector};
use super::{tall, with_scalar, work};
use crate::pools::{Pools, Result, Scratch};
use faer::MatMut;
use faer::reborrow::ReborrowMut;
use faer::traits::num_traits::{Float, One, Zero};

/// Gives the packed factors and the taus.
pub fn qr(batch: Batch<'_>, pools: &dyn Pools) -> Result<()> {
    with_scalar!(batch.element, run_qr(batch, pools))
}

/// Takes a flag for each column, and those that have one go first. Gives the packed factors, the order of the columns
/// counted from 1, and the taus.
pub fn pivoted_qr(batch: Batch<'_>, pools: &dyn Pools) -> Result<()> {
    with_scalar!(batch.element, run_pivoted_qr(batch, pools))
}

/// Takes packed reflectors and no more taus than columns, and gives the leading columns of their product.
pub fn householder_product(batch: Batch<'_>, pools: &dyn Pools) -> Result<()> {
    with_scalar!(batch.element, run_product(batch, pools))
}

/// With no more columns than this, reflectors are applied faster in small groups.
const UNBLOCKED_COLUMNS: usize = BLOCK + BLOCK / 2;

/// With fewer columns left to update, a second thread would wait for the next panel.
const LEAST_COLUMNS_AHEAD: usize = 3 * BLOCK;

/// One is applied while the next is loaded.
type Blocks<T> = [BlockReflector<T>; 2];

fn blocks<T: Scalar>(pools: &dyn Pools, rows: usize, columns: usize) -> Result<Option<Blocks<T>>> {
    let both = || Ok([BlockReflector::new(pools, rows)?, BlockReflector::new(pools, rows)?]);
    (rows.min(columns) > UNBLOCKED_COLUMNS).then(both).transpose()
}

/// Of reducing a panel, or forming its product, and of loading one.
fn panel_work<T: Scalar>(rows: usize) -> u64 {
    work::<T>(rows * BLOCK, 4 * BLOCK)
}

fn run_qr<T: Scalar>(batch: Batch<'_>, pools: &dyn Pools) -> Result<()> {
    let (m, n, k) = (batch.rows, batch.columns, batch.rows.min(batch.columns));
    batch.share(2 * work::<T>(m * n, k / 2), pools, &|members, pools| {
        let (mut workspace, mut taus) = (Workspace::<T>::new(pools, m, n)?, Scratch::new(pools.allocator(), k)?);
        let mut factorizer = Factorizer::new(pools, m, n)?;
        for Member { inputs: [input, ..], results: [factors, wanted_taus, ..] } in members {
            share_copy(workspace.matrix(), row_major(input, m, n), pools);
            factorizer.factor(workspace.matrix(), taus.as_slice(), pools);
            // Bands carry NaN to rows of R that LAPACK has finished before it meets that column.
            if !factorizer.room.as_slice().is_empty() && !taus.as_slice().iter().all(|tau| tau.magnitude().is_finite())
            {
                reduce_columns(workspace.load(row_major(input, m, n)), taus.as_slice());
            }
            if !factors.is_empty() {
                share_copy(row_major_mut(factors, m, n), workspace.matrix().as_ref(), pools);
            }
            store_vector(wanted_taus, taus.as_slice());
        }
        Ok(())
    })
}

/// Room for the QR of matrices of one shape.
pub(super) struct Factorizer<T> {
    blocks: Option<Blocks<T>>,
    room: Scratch<T>,
}

impl<T: Scalar> Factorizer<T> {
    pub fn new(pools: &dyn Pools, rows: usize, columns: usize) -> Result<Self> {
        let blocks = if tall::is_tall::<T>(rows, columns) { None } else { blocks(pools, rows, columns)? };
        Ok(Self { blocks, room: Scratch::new(pools.allocator(), tall::room::<T>(rows, columns))? })
    }

    /// There is a tau for each element of the diagonal.
    pub fn factor(&mut self, mut a: MatMut<'_, T>, mut taus: &mut [T], pools: &dyn Pools) {
        let (room, mut is_loaded) = (self.room.as_slice(), false);
        while let Some([own, other]) = self.blocks.as_mut()
            && taus.len() >= BLOCK
            && a.ncols() > UNBLOCKED_COLUMNS
        {
            let ((mut panel, mut rest), (first, later)) = (a.split_at_col_mut(BLOCK), taus.split_at_mut(BLOCK));
            if !is_loaded {
                tall::reduce(panel.rb_mut(), first, room, pools);
                own.load(panel.as_ref(), first);
            }
            let (rows, block) = (panel.nrows(), own.loaded(panel.nrows(), first));
            // All threads work on a tall panel.
            is_loaded = later.len() >= BLOCK && rest.ncols() >= LEAST_COLUMNS_AHEAD && !tall::is_tall::<T>(rows, BLOCK);
            if is_loaded {
                let (mut next, rest) = rest.rb_mut().split_at_col_mut(BLOCK);
                let run = &mut || {
                    block.apply_to_band(true, next.rb_mut());
                    reduce_columns(next.rb_mut().get_mut(BLOCK.., ..), &mut later[..BLOCK]);
                    other.load(next.as_ref().get(BLOCK.., ..), &later[..BLOCK]);
                };
                let ahead = LookAhead { work: work::<T>(rows * BLOCK, 2 * BLOCK) + panel_work::<T>(rows), run };
                ahead.beside_columns(pools, rest, 2 * BLOCK, &|_, band| block.apply_to_band(true, band));
                std::mem::swap(own, other);
            } else {
                block.apply(true, rest.rb_mut(), pools);
            }
            (a, taus) = (rest.get_mut(BLOCK.., ..), later);
        }
        tall::reduce(a, taus, room, pools);
    }
}

fn run_product<T: Scalar>(batch: Batch<'_>, pools: &dyn Pools) -> Result<()> {
    let (m, n) = (batch.rows, batch.columns);
    batch.share(2 * work::<T>(m * n, n / 2), pools, &|members, pools| {
        let mut spaces = None;
        for Member { inputs: [input, taus, ..], results: [result, ..] } in members {
            let (packed, taus, mut q) = (row_major(input, m, n), elements(taus), row_major_mut(result, m, n));
            if taus.len() == n
                && tall::has_tall_product::<T>(m, n)
                && tall::form_product(q.rb_mut(), packed, taus, pools)?
            {
                continue;
            }
            let (workspace, blocks) = match &mut spaces {
                Some(spaces) => spaces,
                None => spaces.insert((Workspace::<T>::new(pools, m, n)?, blocks(pools, m, n)?)),
            };
            share_copy(workspace.matrix(), packed, pools);
            form_product(workspace.matrix(), taus, blocks.as_mut(), pools);
            share_copy(q, workspace.matrix().as_ref(), pools);
        }
        Ok(())
    })
}

/// Starts from the identity and applies the last reflector first, so that each touches only a trailing block.
fn form_product<T: Scalar>(mut a: MatMut<'_, T>, taus: &[T], mut blocks: Option<&mut Blocks<T>>, pools: &dyn Pools) {
    a.rb_mut().get_mut(.., taus.len()..).fill(T::zero());
    set_unit_triangle(a.rb_mut());
    let mut is_loaded = false;
    for (number, own_taus) in taus.chunks(BLOCK).enumerate().rev() {
        let (earlier, trailing) = a.rb_mut().split_at_col_mut(number * BLOCK);
        let (earlier, trailing) = (earlier.as_ref(), trailing.get_mut(number * BLOCK.., ..));
        let Some([own, other]) = blocks.as_mut().filter(|_| trailing.ncols() > UNBLOCKED_COLUMNS) else {
            multiply_triangle(trailing, own_taus);
            continue;
        };
        let (rows, (mut panel, rest)) = (trailing.nrows(), trailing.split_at_col_mut(own_taus.len()));
        let block = if is_loaded { own.loaded(rows, own_taus) } else { own.load(panel.as_ref(), own_taus) };
        let run = &mut || {
            multiply_triangle(panel.rb_mut(), own_taus);
            if let Some(first) = (number * BLOCK).checked_sub(BLOCK) {
                other.load(earlier.get(first.., first..), &taus[first..][..BLOCK]);
            }
        };
        let ahead = LookAhead { work: panel_work::<T>(rows), run };
        ahead.beside_columns(pools, rest, 2 * own_taus.len(), &|_, band| block.apply_to_band(false, band));
        std::mem::swap(own, other);
        is_loaded = true;
    }
}

fn run_pivoted_qr<T: Scalar>(batch: Batch<'_>, pools: &dyn Pools) -> Result<()> {
    let (m, n, k) = (batch.rows, batch.columns, batch.rows.min(batch.columns));
    batch.share(2 * work::<T>(m * n, k), pools, &|members, pools| {
        let (mut workspace, mut taus) = (Workspace::<T>::new(pools, m, n)?, Scratch::new(pools.allocator(), k)?);
        let (mut order, mut norms) = (Scratch::new(pools.allocator(), n)?, Scratch::new(pools.allocator(), n)?);
        let (taus, order) = (taus.as_slice(), order.as_slice());
        for Member { inputs: [input, flags, ..], results: [factors, wanted_order, wanted_taus, _] } in members {
            let mut a = workspace.load(row_major(input, m, n));
            let fixed = put_flagged_first(a.rb_mut(), elements(flags), order).min(k);
            reduce_columns(a.rb_mut(), &mut taus[..fixed]);
            factor_with_pivots(a.rb_mut(), fixed, taus, order, norms.as_slice());
            store(factors, a.as_ref());
            store_vector(wanted_order, order);
            store_vector(wanted_taus, taus);
        }
        Ok(())
    })
}

/// Returns how many columns have a flag.
fn put_flagged_first<T: Scalar>(mut a: MatMut<'_, T>, flags: &[u32], order: &mut [u32]) -> usize {
    order.iter_mut().zip(1..).for_each(|(place, number)| *place = number);
    let mut count = 0;
    for index in (0..order.len()).filter(|&index| flags[index] != 0) {
        swap_columns(a.rb_mut(), order, count, index);
        count += 1;
    }
    count
}

fn swap_columns<T: Scalar>(a: MatMut<'_, T>, order: &mut [u32], earlier: usize, later: usize) {
    if earlier != later {
        let (left, right) = a.split_at_col_mut(later);
        column_mut(left, earlier).swap_with_slice(column_mut(right, 0));
        order.swap(earlier, later);
    }
}

/// Reduces the columns from `first` on, always taking the longest that is left.
///
/// Each column has an estimate of its norm, and the norm as it was last computed in full. The estimate is corrected for
/// each row that leaves, until too little remains for it to be accurate.
fn factor_with_pivots<T: Scalar>(
    mut a: MatMut<'_, T>,
    first: usize,
    taus: &mut [T],
    order: &mut [u32],
    norms: &mut [[T::Real; 2]],
) {
    let (zero, one) = (T::Real::zero(), T::Real::one());
    let tolerance = (T::Real::epsilon() / (one + one)).sqrt();
    for (index, norms) in norms.iter_mut().enumerate().skip(first) {
        *norms = [norm(&column(a.as_ref(), index)[first..]); 2];
    }
    for (step, tau) in taus.iter_mut().enumerate().skip(first) {
        let pivot = step + first_largest(&norms[step..], |[estimate, _]| *estimate);
        swap_columns(a.rb_mut(), order, step, pivot);
        norms.swap(step, pivot);
        *tau = reduce_first_column(a.rb_mut().get_mut(step.., step..));
        for (index, norms) in norms.iter_mut().enumerate().skip(step + 1).filter(|(_, norms)| norms[0] != zero) {
            let ([estimate, computed], rest) = (*norms, &column(a.as_ref(), index)[step..]);
            let leaving = (rest[0].re() / estimate).powi(2) + (rest[0].im() / estimate).powi(2);
            let remaining = (one - leaving).max(zero);
            *norms = match remaining * (estimate / computed).powi(2) <= tolerance {
                true => [norm(&rest[1..]); 2],
                false => [estimate * remaining.sqrt(), computed],
            };
        }
    }
}
