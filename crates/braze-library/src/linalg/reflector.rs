//! Householder reflectors as LAPACK has them: `I - tau * v * v^H`, where `v` starts with a 1 that is not stored.

use super::bands::{share_columns, share_rows};
use super::cascade::Cascade;
use super::update::{Operand, adjoint, multiply, plain, subtract_matmul};
use super::vector::{GROUP, RUN, add_combination, add_multiple, inner_product, reflect, reflect_by_group};
use super::{Real, Scalar, Workspace, column, column_mut, copy};
use crate::pools::{Pools, Result};
use faer::reborrow::{IntoConst, ReborrowMut};
use faer::traits::num_traits::{Float, One, Zero};
use faer::{Conj, MatMut, MatRef};

/// How many reflectors are applied together.
pub(super) const BLOCK: usize = 32;

/// Below this, a sum of squares may have lost digits to underflow, and a reciprocal is near overflow.
fn safe_minimum<R: Real>() -> R {
    R::min_positive_value() / R::epsilon()
}

/// The Euclidean norm, over the whole range.
pub(super) fn norm<T: Scalar>(x: &[T]) -> T::Real {
    let square = inner_product(x, x).re();
    if square >= safe_minimum() && square.is_finite() {
        return square.sqrt();
    }
    let parts: &[T::Real] = bytemuck::cast_slice(x);
    let largest = parts.iter().fold(T::Real::zero(), |largest, part| largest.max(part.abs()));
    if largest.is_zero() || largest.is_infinite() {
        return parts.iter().fold(T::Real::zero(), |sum, part| sum + part.abs());
    }
    let scaled = |part: &T::Real| (*part / largest).powi(2);
    let sum = |chunk: &[T::Real]| chunk.iter().map(scaled).fold(T::Real::zero(), |sum, term| sum + term);
    largest * parts.chunks(RUN).map(sum).map(T::from_real).collect::<Cascade<T>>().total().re().sqrt()
}

/// `larfg`: returns the tau of the reflector whose adjoint takes `x` to a real multiple of the first axis, and replaces
/// `x` with that multiple and the rest of `v`. If `x` is such a multiple already, tau is zero.
pub(super) fn make_reflector<T: Scalar>(x: &mut [T]) -> T {
    if x[0].im().is_zero() && x[1..].iter().all(T::is_zero) {
        return T::zero();
    }
    let (mut length, mut unit) = (norm(x), T::Real::one());
    if length < safe_minimum() {
        unit = safe_minimum();
        x.iter_mut().for_each(|x| *x = x.times_real(unit.recip()));
        length = norm(x);
    }
    let (alpha, beta) = (x[0], -length.copysign(x[0].re()));
    T::divide_all(&mut x[1..], alpha - T::from_real(beta));
    x[0] = T::from_real(beta * unit);
    T::from_parts((beta - alpha.re()) / beta, -alpha.im() / beta)
}

/// Calls `run` with `v`, for which it puts the 1 in place for a moment.
pub(super) fn with_leading_one<T: Scalar>(stored: &mut [T], run: impl FnOnce(&[T])) {
    let first = std::mem::replace(&mut stored[0], T::one());
    run(stored);
    stored[0] = first;
}

/// Makes a reflector of the first column, applies its adjoint to the others, and returns its tau.
pub(super) fn reduce_first_column<T: Scalar>(a: MatMut<'_, T>) -> T {
    let (first, rest) = a.split_at_col_mut(1);
    let first = column_mut(first, 0);
    let tau = make_reflector(first);
    with_leading_one(first, |v| reflect(rest, v, tau.conjugate()));
    tau
}

/// Multiplies a column-major matrix from the right by `I - tau * v * v^H`. `image` has room for a column.
pub(super) fn reflect_from_right<T: Scalar>(mut matrix: MatMut<'_, T>, v: &[T], tau: T, image: &mut [T]) {
    let image = &mut image[..matrix.nrows()];
    image.fill(T::zero());
    add_combination(image, matrix.as_ref(), v);
    for (index, weight) in v.iter().enumerate() {
        add_multiple(column_mut(matrix.rb_mut(), index), image, -tau * weight.conjugate());
    }
}

/// Multiplies `target` by the product of a few reflectors, or by its adjoint. The panel ends up as it was.
pub(super) fn apply_group<T: Scalar>(
    mut panel: MatMut<'_, T>,
    taus: &[T],
    is_adjoint: bool,
    mut target: MatMut<'_, T>,
) {
    /// On less than this, the overlaps of the reflectors cost more than the passes that a group saves.
    const LEAST_SHAPE: (usize, usize) = (48, 3);
    // A reflector with no tau is skipped, and so spreads no NaN.
    match <[T; GROUP]>::try_from(taus) {
        Ok(taus)
            if target.nrows() >= LEAST_SHAPE.0 && target.ncols() >= LEAST_SHAPE.1 && !taus.iter().any(T::is_zero) =>
        {
            reflect_by_group(target, panel.as_ref(), taus, is_adjoint);
        }
        _ => {
            for (index, tau) in in_order(taus, is_adjoint) {
                let stored = &mut column_mut(panel.rb_mut(), index)[index..];
                with_leading_one(stored, |v| reflect(target.rb_mut().get_mut(index.., ..), v, tau));
            }
        }
    }
}

/// Reduces as many columns as there are taus, a group at a time.
pub(super) fn reduce_columns<T: Scalar>(mut a: MatMut<'_, T>, taus: &mut [T]) {
    for (first, taus) in (0..).step_by(GROUP).zip(taus.chunks_mut(GROUP)) {
        let (mut panel, rest) = a.rb_mut().get_mut(first.., first..).split_at_col_mut(taus.len());
        for (index, tau) in taus.iter_mut().enumerate() {
            *tau = reduce_first_column(panel.rb_mut().get_mut(index.., index..));
        }
        if rest.ncols() > 0 {
            apply_group(panel, taus, true, rest);
        }
    }
}

/// Multiplies a matrix by the product of the reflectors that lie in place of the zeros below its diagonal.
pub(super) fn multiply_triangle<T: Scalar>(mut a: MatMut<'_, T>, taus: &[T]) {
    for (number, taus) in taus.chunks(GROUP).enumerate().rev() {
        let (mut panel, rest) = a.rb_mut().get_mut(number * GROUP.., number * GROUP..).split_at_col_mut(taus.len());
        if rest.ncols() > 0 {
            apply_group(panel.rb_mut(), taus, false, rest);
        }
        for (index, &tau) in taus.iter().enumerate().rev() {
            let (own, rest) = panel.rb_mut().get_mut(index.., index..).split_at_col_mut(1);
            let stored = column_mut(own, 0);
            with_leading_one(stored, |v| reflect(rest, v, tau));
            let (diagonal, factor) = (stored[0], -tau * stored[0]);
            stored.iter_mut().for_each(|x| *x *= factor);
            stored[0] = diagonal + factor;
        }
    }
}

/// Room to apply up to [`BLOCK`] reflectors at once, as `I - V T V^H` with a triangular `T`.
pub(super) struct BlockReflector<T> {
    vectors: Workspace<T>,
    gram: Workspace<T>,
    triangle: Workspace<T>,
}

impl<T: Scalar> BlockReflector<T> {
    pub fn new(pools: &dyn Pools, rows: usize) -> Result<Self> {
        let square = || Workspace::new(pools, BLOCK, BLOCK);
        Ok(Self { vectors: Workspace::new(pools, rows, BLOCK)?, gram: square()?, triangle: square()? })
    }

    /// Makes ready the reflectors that start on the diagonal of a panel.
    pub fn load<'a>(&'a mut self, panel: MatRef<'_, T>, taus: &'a [T]) -> Block<'a, T> {
        let (rows, count) = panel.shape();
        let mut vectors = self.vectors.matrix().get_mut(..rows, ..count);
        copy(vectors.rb_mut(), panel);
        set_unit_triangle(vectors.rb_mut());
        let [mut gram, mut triangle] =
            [&mut self.gram, &mut self.triangle].map(|space| space.matrix().get_mut(..count, ..count));
        multiply(gram.rb_mut(), adjoint(vectors.as_ref()), plain(vectors.as_ref()));
        form_triangle(triangle.rb_mut(), gram, taus);
        self.loaded(rows, taus)
    }

    /// What was loaded last, from a panel with this many rows.
    pub fn loaded<'a>(&'a mut self, rows: usize, taus: &'a [T]) -> Block<'a, T> {
        let vectors = self.vectors.matrix().into_const().get(..rows, ..taus.len());
        Block { vectors, triangle: self.triangle.matrix().into_const().get(..taus.len(), ..taus.len()), taus }
    }
}

/// Gives a column-major matrix ones on its diagonal and zeros above.
pub(super) fn set_unit_triangle<T: Scalar>(mut a: MatMut<'_, T>) {
    for index in 0..a.ncols() {
        let column = column_mut(a.rb_mut(), index);
        column[..index].fill(T::zero());
        column[index] = T::one();
    }
}

/// `I - V T V^H`.
pub(super) struct Block<'a, T> {
    pub vectors: MatRef<'a, T>,
    triangle: MatRef<'a, T>,
    taus: &'a [T],
}

impl<T: Scalar> Block<'_, T> {
    /// Multiplies `target` from the left by this or by its adjoint.
    pub fn apply(&self, is_adjoint: bool, target: MatMut<'_, T>, pools: &dyn Pools) {
        share_columns(pools, target, 2 * self.taus.len(), &|_, band| self.apply_to_band(is_adjoint, band));
    }

    /// The same on one thread.
    pub fn apply_to_band(&self, is_adjoint: bool, band: MatMut<'_, T>) {
        let &Self { vectors, triangle, taus } = self;
        // In a product, NaN times the zeros of `V` and `T` would reach rows that its reflector does not touch.
        if !taus.iter().all(|tau| tau.magnitude().is_finite()) {
            return apply_singly(vectors, taus, is_adjoint, band);
        }
        let triangle = if is_adjoint { adjoint(triangle) } else { plain(triangle) };
        reflect_band(plain(vectors), triangle, band);
    }

    /// Multiplies `target` from the right, which is to multiply its transpose from the left by the transpose of this.
    pub fn apply_from_right(&self, target: MatMut<'_, T>, pools: &dyn Pools) {
        let (vectors, triangle) = (Operand(self.vectors, Conj::Yes), plain(self.triangle.transpose()));
        share_rows(pools, target, 2 * self.taus.len(), &|_, band| {
            reflect_band(vectors, triangle, band.transpose_mut())
        });
    }
}

/// `band -= vectors * triangle * vectors^H * band`.
fn reflect_band<T: Scalar>(vectors: Operand<'_, T>, triangle: Operand<'_, T>, mut band: MatMut<'_, T>) {
    /// The columns that go through the three products together, and so stay in cache.
    const TILE_WIDTH: usize = 96;
    let (count, mut space) = (vectors.0.ncols(), [[T::zero(); BLOCK * TILE_WIDTH]; 2]);
    let adjoint = Operand(vectors.0.transpose(), vectors.1.compose(Conj::Yes));
    for first in (0..band.ncols()).step_by(TILE_WIDTH) {
        let width = TILE_WIDTH.min(band.ncols() - first);
        let tile = band.rb_mut().subcols_mut(first, width);
        let [mut projections, mut weights] = space
            .each_mut()
            .map(|space| MatMut::from_column_major_slice_mut(&mut space[..count * width], count, width));
        multiply(projections.rb_mut(), adjoint, plain(tile.as_ref()));
        multiply(weights.rb_mut(), triangle, plain(projections.as_ref()));
        subtract_matmul(tile, vectors, plain(weights.as_ref()));
    }
}

fn apply_singly<T: Scalar>(vectors: MatRef<'_, T>, taus: &[T], is_adjoint: bool, mut target: MatMut<'_, T>) {
    for (index, tau) in in_order(taus, is_adjoint) {
        reflect(target.rb_mut().get_mut(index.., ..), &column(vectors, index)[index..], tau);
    }
}

/// The number and the tau of each factor of a product of reflectors, or of its adjoint, as they are applied.
fn in_order<T: Scalar>(taus: &[T], is_adjoint: bool) -> impl Iterator<Item = (usize, T)> {
    let last = taus.len() - 1;
    (0..=last)
        .map(move |step| if is_adjoint { (step, taus[step].conjugate()) } else { (last - step, taus[last - step]) })
}

/// `larft`, from `V^H V`, which it spoils.
pub(super) fn form_triangle<T: Scalar>(mut triangle: MatMut<'_, T>, mut gram: MatMut<'_, T>, taus: &[T]) {
    for (index, &tau) in taus.iter().enumerate() {
        let weights = &mut column_mut(gram.rb_mut(), index)[..index];
        weights.iter_mut().for_each(|weight| *weight *= -tau);
        let (done, rest) = triangle.rb_mut().split_at_col_mut(index);
        let target = column_mut(rest, 0);
        target.fill(T::zero());
        add_combination(target, done.as_ref(), weights);
        target[index] = tau;
    }
}
