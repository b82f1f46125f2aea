//! Each decomposition gives its factors in the order and the form that it documents. `tests/linalg` judges their
//! accuracy.

use crate::support::{check, evaluate};
use braze::DType::{C128, F64, I32};
use braze::builder::{Builder, Triangle, TriangularSolve, Value};
use num_complex::Complex64;

fn matrix(b: &Builder, rows: usize, columns: usize) -> Value<'_> {
    let mut rng = fastrand::Rng::with_seed(5);
    b.constant((0..rows * columns).map(|_| rng.f64() - 0.5).collect::<Vec<_>>()).reshape(&[rows, columns])
}

fn transposed(a: Value<'_>) -> Value<'_> {
    a.transpose(&[1, 0])
}

/// The row minus the column, for each element.
fn depth(b: &Builder, size: usize) -> Value<'_> {
    b.iota(I32, &[size, size], 0) - b.iota(I32, &[size, size], 1)
}

#[track_caller]
fn assert_close<'b>(actual: Value<'b>, expected: Value<'b>) {
    assert_eq!(actual.ty().unwrap(), expected.ty().unwrap());
    let errors = evaluate::<f64>((actual - expected).abs());
    assert!(errors.iter().all(|&error| error < 1e-12), "{errors:?}");
}

#[test]
fn rectangular_factors_multiply_back() {
    let b = Builder::new("rectangular");
    for (rows, columns) in [(4, 3), (3, 4)] {
        let a = matrix(&b, rows, columns);
        let (q, r) = a.qr();
        assert_close(q.matmul(r), a);
        assert_close(transposed(q).matmul(q), depth(&b, 3).eq(0).convert(F64));
        let (u, s, vh) = a.svd();
        assert_close((u * s).matmul(vh), a);
        let (u, s, vh) = a.svd_full();
        assert_eq!([u, vh].map(|it| it.shape().unwrap()), [[rows; 2], [columns; 2]]);
        assert_close((u.slice(1, ..3) * s).matmul(vh.slice(0, ..3)), a);
    }
    let (q, r) = matrix(&b, 8, 3).reshape(&[2, 4, 3]).qr();
    assert_close(q.matmul(r).reshape(&[8, 3]), matrix(&b, 8, 3));
}

#[test]
fn square_factors_multiply_back() {
    let b = Builder::new("square");
    let (a, depth) = (matrix(&b, 4, 4), depth(&b, 4));
    let (identity, symmetric) = (depth.eq(0).convert(F64), a.matmul(transposed(a)));
    let upper_half = depth.le(0).select(symmetric, 0);

    let (lu, _, rows) = a.lu();
    assert_close(depth.gt(0).select(lu, identity).matmul(depth.le(0).select(lu, 0)), a.take(rows, 0));
    let (packed, columns, taus) = a.qr_pivoted(b.constant([0, 0, 1, 0]));
    assert_close(packed.householder_product(taus).matmul(depth.le(0).select(packed, 0)), a.take(columns, 1));
    check(columns.slice(0, ..1), &[1], &[2]);
    let upper = upper_half.cholesky(Triangle::Upper);
    assert_close(transposed(upper).matmul(upper), symmetric);
    let (values, vectors) = upper_half.eigh(Triangle::Upper);
    assert_close(symmetric.matmul(vectors), vectors * values);
    let (values, left, right) = a.eig();
    assert_close(a.convert(C128).matmul(right), right * values);
    assert_close(transposed(a).convert(C128).matmul(left), left * values.conj());
    let (t, z) = a.schur();
    assert_close(z.matmul(t).matmul(transposed(z)), a);

    // Orthogonal similarity keeps the sum of squares.
    let squares = |x| Value::pow(x, 2).sum(&(0..x.shape().unwrap().len()).collect::<Vec<_>>());
    assert_close(squares(depth.le(1).select(a.hessenberg().0, 0)), squares(a));
    let (_, diagonal, beside, _) = upper_half.tridiagonal(Triangle::Upper);
    assert_close(squares(diagonal) + 2 * squares(beside), squares(symmetric));
}

#[test]
fn solves() {
    let b = Builder::new("solves");
    let (x, depth) = (matrix(&b, 4, 4), depth(&b, 4));
    let (a, settings) = (transposed(x).complex(x) + 2, TriangularSolve::new(Triangle::Lower));
    let (lower, z) = (depth.ge(0).select(a, 0), x.convert(C128));
    assert_close(a.triangular_solve(lower.matmul(z), &settings), z);
    assert_close(a.triangular_solve(z.matmul(lower), &settings.on_the_right()), z);
    assert_close(a.triangular_solve(transposed(lower).matmul(z), &settings.with_transpose()), z);
    assert_close(a.triangular_solve(transposed(lower).conj().matmul(z), &settings.with_adjoint()), z);
    assert_close(a.triangular_solve(depth.eq(0).select(1, lower).matmul(z), &settings.with_unit_diagonal()), z);

    let band = depth.eq(1).convert(F64) + 5 * depth.eq(0).convert(F64) + 2 * depth.eq(-1).convert(F64);
    let [lower, diagonal, upper] = [[0.0, 1.0, 1.0, 1.0], [5.0; 4], [2.0, 2.0, 2.0, 0.0]].map(|it| b.constant(it));
    assert_close(band.matmul(x).tridiagonal_solve(lower, diagonal, upper), x);
}

#[test]
fn fourier_transforms() {
    let b = Builder::new("fourier");
    let x = b.constant([1.0, 2.0, 3.0, 4.0]);
    let spectrum = b.constant([(10.0, 0.0), (-2.0, 2.0), (-2.0, 0.0), (-2.0, -2.0)].map(|(x, y)| Complex64::new(x, y)));
    assert_close(x.convert(C128).fft(1), spectrum);
    assert_close(spectrum.ifft(1), x.convert(C128));
    assert_close(x.rfft(1), spectrum.slice(0, ..3));
    assert_close(matrix(&b, 3, 5).rfft(2).irfft(&[3, 5]), matrix(&b, 3, 5));
}
