//! Matrices on both sides of the sizes from which a factorization looks ahead.

use super::*;
use crate::pools::TEST_THREADS;

fn random_cases() -> impl Iterator<Item = Case> {
    Case::all().filter(|case| matches!(case.kind, Kind::Random))
}

/// The outcome, which is the same on any number of threads.
fn on_any_threads<T: PartialEq>(case: &mut Case, run: impl Fn(&Case) -> T) -> T {
    let [alone, two, many] = TEST_THREADS.map(|threads| {
        case.threads = threads;
        run(case)
    });
    assert!(alone == two && alone == many, "{case:?} depends on the threads");
    alone
}

/// Holds a product against a matrix by what both do to a few vectors.
fn assert_product(case: &mut Case, factors: [&Matrix; 2], expected: &Matrix) {
    let probes = case.uniform(expected.ncols(), 3);
    let image = product(expected, &probes);
    case.assert_close(&product(factors[0], &product(factors[1], &probes)), &image, norm(&image));
}

#[test]
fn cholesky_by_tiles_multiplies_back() {
    for mut case in random_cases() {
        for (n, lower) in [(383, true), (384, false), (385, true), (530, false)] {
            let half = case.uniform(n, n);
            let a = map(&half, |i, j, x| x + half[(j, i)].conj() + if i == j { n as f64 / 8.0 } else { 0.0 });
            let factor = on_any_threads(&mut case, |case| run_cholesky(case, &triangle(&a, lower, NAN), lower));
            assert!(factor == triangle(&factor, lower, ZERO));
            let l = if lower { factor } else { adjoint(&factor) };
            assert_product(&mut case, [&l, &adjoint(&l)], &a);
        }
    }
}

#[test]
fn cholesky_by_tiles_names_the_first_minor_that_is_not_positive() {
    let (case, n) = (Case { threads: 2, ..real_case() }, 400);
    for first in [0, 127, 128, 300, 399] {
        let a = map(&identity(n, n), |i, _, x| if i >= first { -x } else { x });
        let run = |batch: Batch<'_>, pools: &dyn crate::Pools| cholesky(batch, true, pools);
        let [factor, info] = case.run(&run, (n, n), &[case.encode(&a)], [n * n * case.bytes(), 4]);
        let factor = case.decode(&factor, n, n);
        assert!((0..n).all(|i| (0..n).all(|j| if i < j { factor[(i, j)] == ZERO } else { factor[(i, j)].is_nan() })));
        assert_eq!(info.integers(), [first + 1]);
    }
}

#[test]
fn lu_by_panels_multiplies_back() {
    for mut case in random_cases() {
        for (m, n) in [(255, 255), (256, 256), (257, 400), (512, 256), (513, 256), (330, 320), (700, 660)] {
            let (a, k) = (case.uniform(m, n), m.min(n));
            let (packed, _, order) = on_any_threads(&mut case, |case| run_lu(case, &a));
            let l = map(&identity(m, k), |i, j, x| if i > j { packed[(i, j)] } else { x });
            assert!(values(&l).all(|x| x.norm() <= if case.is_complex() { 1.415 } else { 1.0 }), "{case:?}");
            let u = upper(&packed.subrows(0, k).to_owned());
            assert_product(&mut case, [&l, &u], &map(&a, |i, j, _| a[(order[i], j)]));
        }
    }
}

#[test]
fn qr_and_its_product_look_ahead_and_multiply_back() {
    for mut case in random_cases() {
        for (m, n) in [(127, 127), (128, 128), (64, 300), (63, 300), (330, 290)] {
            let (a, k) = (case.uniform(m, n), m.min(n));
            let (packed, taus) = on_any_threads(&mut case, |case| run_qr(case, &a));
            let inputs = [case.encode(&packed.subcols(0, k).to_owned()), case.encode(&taus)];
            let q = on_any_threads(&mut case, |case| {
                let [q] = case.run(&householder_product, (m, k), &inputs, [inputs[0].len()]);
                case.decode(&q, m, k)
            });
            assert_product(&mut case, [&adjoint(&q), &q], &identity(k, k));
            assert_product(&mut case, [&q, &upper(&packed.subrows(0, k).to_owned())], &a);
        }
    }
}
