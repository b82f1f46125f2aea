//! Residuals and orthogonality against naive products, and LAPACK's conventions on matrices worked out by hand.

mod looking_ahead;
mod matrices;

use super::*;
use crate::pools::TestPools;
use faer::c64;
use matrices::*;

const SIZES: [usize; 7] = [1, 2, 5, 9, 17, 41, 100];
const SHAPES: [(usize, usize); 11] =
    [(1, 1), (1, 20), (20, 1), (4, 4), (9, 9), (17, 33), (33, 17), (40, 5), (50, 50), (70, 130), (130, 100)];
const NAN: c64 = c64::new(f64::NAN, f64::NAN);

fn real_case() -> Case {
    Case::all().find(|case| case.element == Element::F64).unwrap()
}

fn literal<const COLUMNS: usize>(rows: &[[f64; COLUMNS]]) -> Matrix {
    Matrix::from_fn(rows.len(), COLUMNS, |i, j| rows[i][j].into())
}

fn upper(a: &Matrix) -> Matrix {
    map(a, |i, j, x| if i <= j { x } else { ZERO })
}

/// Keeps one triangle, and puts `other` in the rest.
fn triangle(a: &Matrix, lower: bool, other: c64) -> Matrix {
    map(a, |i, j, x| if i == j || (i > j) == lower { x } else { other })
}

fn run_cholesky(case: &Case, a: &Matrix, lower: bool) -> Matrix {
    let n = a.nrows();
    let [factor] =
        case.run(&|batch, pools| cholesky(batch, lower, pools), (n, n), &[case.encode(a)], [n * n * case.bytes()]);
    case.decode(&factor, n, n)
}

#[test]
fn cholesky_reads_one_triangle_and_its_factor_multiplies_back() {
    for mut case in Case::all() {
        for (n, lower) in SIZES.into_iter().flat_map(|n| [(n, true), (n, false)]) {
            let root = case.matrix(n, n);
            let gram = map(&product(&adjoint(&root), &root), |_, _, x| x / case.scale());
            let shift = 1e-4 * (norm(&gram) + case.scale());
            let a = map(&gram, |i, j, x| if i == j { x + shift } else { x });
            let factor = run_cholesky(&case, &triangle(&a, lower, NAN), lower);
            assert_eq!(factor, triangle(&factor, lower, ZERO));
            assert!((0..n).all(|i| factor[(i, i)].re > 0.0 && factor[(i, i)].im == 0.0));
            let l = if lower { factor } else { adjoint(&factor) };
            case.assert_close(&product(&l, &adjoint(&l)), &a, norm(&a));
        }
    }
}

#[test]
fn cholesky_of_an_indefinite_matrix_is_a_triangle_of_nan() {
    for (n, last) in [(1, 0.0), (3, -1.0), (70, 0.0)] {
        let a = map(&identity(n, n), |i, j, x| if i.min(j) == n - 1 { last.into() } else { x });
        let factor = run_cholesky(&real_case(), &a, true);
        assert!((0..n).all(|i| (0..n).all(|j| if i < j { factor[(i, j)] == ZERO } else { factor[(i, j)].is_nan() })));
    }
}

#[test]
fn triangular_solves_have_small_residuals() {
    for mut case in Case::all() {
        for flags in 0..32 {
            let [left_side, lower, unit_diagonal, transpose, conjugate] = [1, 2, 4, 8, 16].map(|bit| flags & bit != 0);
            let solve = TriangularSolve { left_side, lower, unit_diagonal, transpose, conjugate };
            let (n, count) = (case.random.choice(SIZES).unwrap(), case.random.choice([1, 3, 4, 11, 45, 75]).unwrap());
            let scale = if unit_diagonal { case.scale().recip() } else { 1.0 };
            let a = map(&case.matrix(n, n), |i, j, x| match i == j {
                true if unit_diagonal => ONE,
                true => x + 2.0 * case.scale(),
                false => x * scale / (n as f64).sqrt(),
            });
            let given = map(&triangle(&a, lower, NAN), |i, j, x| if i == j && unit_diagonal { NAN } else { x });
            let (rows, columns) = if left_side { (n, count) } else { (count, n) };
            let b = case.uniform(rows, columns);
            let inputs = [case.encode(&given), case.encode(&b)];
            let [x] = case.run(&|batch, pools| solve.run(batch, pools), b.shape(), &inputs, [inputs[1].len()]);
            let (x, a) = (case.decode(&x, rows, columns), triangle(&a, lower, ZERO));
            let a = map(&a, |i, j, x| if transpose { a[(j, i)] } else { x });
            let a = map(&a, |_, _, x| if conjugate { x.conj() } else { x });
            case.assert_close(&if left_side { product(&a, &x) } else { product(&x, &a) }, &b, norm(&a) * norm(&x));
        }
    }
}

fn run_lu(case: &Case, a: &Matrix) -> (Matrix, Vec<usize>, Vec<usize>) {
    let (m, n) = a.shape();
    let [packed, swaps, order] = case.run(&lu, (m, n), &[case.encode(a)], [m * n * case.bytes(), 4 * m.min(n), 4 * m]);
    (case.decode(&packed, m, n), swaps.integers(), order.integers())
}

#[test]
fn lu_multiplies_back_to_the_permuted_matrix() {
    for mut case in Case::all() {
        for (m, n) in SHAPES.into_iter().chain([(3, 0)]) {
            let (a, k) = (case.matrix(m, n), m.min(n));
            let (packed, swaps, order) = run_lu(&case, &a);
            let mut swapped: Vec<usize> = (0..m).collect();
            swaps.iter().enumerate().for_each(|(row, &other)| swapped.swap(row, other));
            assert_eq!(order, swapped);
            let l = map(&identity(m, k), |i, j, x| if i > j { packed[(i, j)] } else { x });
            assert!(values(&l).all(|x| x.norm() <= if case.is_complex() { 1.415 } else { 1.0 }), "{case:?}");
            let u = product(&identity(k, m), &upper(&packed));
            case.assert_close(&product(&l, &u), &map(&a, |i, j, _| a[(order[i], j)]), norm(&a));
        }
    }
}

#[test]
fn lu_takes_the_first_pivot_among_equals_and_passes_over_zero() {
    let (packed, swaps, _) = run_lu(&real_case(), &literal(&[[0.0, 1.0, 1.0], [0.0, -2.0, 4.0], [0.0, 2.0, 1.0]]));
    assert_eq!((packed, swaps), (literal(&[[0.0, 1.0, 1.0], [0.0, -2.0, 4.0], [0.0, -1.0, 5.0]]), vec![0, 1, 2]));
    let complex = Case { element: Element::C128, ..real_case() };
    let column = [c64::new(5.0, 0.0), c64::new(3.0, 3.0), c64::new(0.0, -6.0)];
    assert_eq!(run_lu(&complex, &Matrix::from_fn(3, 1, |i, _| column[i])).1, [1]);
}

fn run_qr(case: &Case, a: &Matrix) -> (Matrix, Matrix) {
    let (m, n, k) = (a.nrows(), a.ncols(), a.nrows().min(a.ncols()));
    let [packed, taus] = case.run(&qr, (m, n), &[case.encode(a)], [m * n, k].map(|size| size * case.bytes()));
    (case.decode(&packed, m, n), case.decode(&taus, 1, k))
}

#[test]
fn qr_multiplies_back_and_the_householder_product_is_its_q() {
    for mut case in Case::all() {
        for (m, n) in SHAPES {
            let (a, k) = (case.matrix(m, n), m.min(n));
            let (packed, taus) = run_qr(&case, &a);
            let q = reflectors(&packed, &taus, 0);
            case.assert_orthonormal(&q);
            case.assert_close(&product(&q, &upper(&packed)), &a, norm(&a));
            assert!((0..k).all(|i| packed[(i, i)].im == 0.0));
            for width in [k, m] {
                let padded = Matrix::from_fn(m, width, |i, j| if j < k { packed[(i, j)] } else { NAN });
                let inputs = [case.encode(&padded), case.encode(&taus)];
                let [formed] = case.run(&householder_product, (m, width), &inputs, [inputs[0].len()]);
                case.assert_close(&case.decode(&formed, m, width), &q, 1.0);
            }
        }
    }
}

#[test]
fn a_tall_matrix_has_the_reflectors_of_the_plain_algorithm() {
    for mut case in Case::all() {
        let wide = matches!(case.kind, Kind::Random).then_some((8300, 70));
        for (m, n) in [(310_000 / case.bytes() + 3, 7)].into_iter().chain(wide) {
            let a = case.matrix(m, n);
            let (packed, taus) = run_qr(&case, &a);
            let inputs = [case.encode(&packed), case.encode(&taus)];
            let [q] = case.run(&householder_product, (m, n), &inputs, [inputs[0].len()]);
            let q = case.decode(&q, m, n);
            case.assert_orthonormal(&q);
            case.assert_close(&product(&q, &upper(&packed.subrows(0, n).to_owned())), &a, norm(&a));
            if matches!(case.kind, Kind::Random) {
                let (mut plain, mut plain_taus) = (a.clone(), Matrix::zeros(1, n));
                for index in 0..n {
                    plain_taus[(0, index)] = reflector::reduce_first_column(plain.get_mut(index.., index..));
                }
                case.assert_close(&packed, &plain, norm(&plain));
                case.assert_close(&taus, &plain_taus, norm(&plain_taus));
            }
        }
    }
}

#[test]
fn a_reflector_flips_the_sign_unless_there_is_nothing_to_clear() {
    let case = real_case();
    assert_eq!(run_qr(&case, &literal(&[[3.0], [4.0]])), (literal(&[[-5.0], [0.5]]), literal(&[[1.6]])));
    assert_eq!(run_qr(&case, &literal(&[[-3.0], [4.0]])), (literal(&[[5.0], [-0.5]]), literal(&[[1.6]])));
    assert_eq!(run_qr(&case, &literal(&[[3.0], [0.0]])), (literal(&[[3.0], [0.0]]), literal(&[[0.0]])));
    let least = f64::from_bits(1);
    let expected = (literal(&[[-5.0 * least], [0.5]]), literal(&[[1.6]]));
    assert_eq!(run_qr(&case, &literal(&[[3.0 * least], [4.0 * least]])), expected);
}

#[test]
fn nan_in_a_column_spares_the_rows_of_r_that_are_finished() {
    let mut case = real_case();
    for (m, n) in [(100, 100), (200, 200), (30_000, 10)] {
        let a = map(&case.uniform(m, n), |i, j, x| if (i, j) == (m / 2, 5) { NAN } else { x });
        let (packed, _) = run_qr(&case, &a);
        assert!((0..m).all(|i| (6..n).all(|j| packed[(i, j)].is_nan() == (i >= 5))));
    }
}

#[test]
fn pivoted_qr_takes_flagged_columns_first_and_then_the_longest() {
    for mut case in Case::all() {
        for (m, n) in SHAPES {
            let (a, k, has_flags) = (case.matrix(m, n), m.min(n), case.random.bool());
            let flags: Vec<u32> = (0..n).map(|_| u32::from(has_flags && case.random.u8(..4) == 0)).collect();
            let inputs = [case.encode(&a), bytemuck::cast_slice(&flags).to_vec()];
            let [packed, order, taus] =
                case.run(&pivoted_qr, (m, n), &inputs, [inputs[0].len(), 4 * n, k * case.bytes()]);
            let (packed, order) = (case.decode(&packed, m, n), order.integers());
            let (q, r) = (reflectors(&packed, &case.decode(&taus, 1, k), 0), upper(&packed));
            case.assert_orthonormal(&q);
            case.assert_close(&product(&q, &r), &map(&a, |i, j, _| a[(i, order[j] - 1)]), norm(&a));
            let flagged: Vec<usize> = (1..=n).filter(|number| flags[number - 1] != 0).collect();
            assert!(order.starts_with(&flagged) && (1..=n).all(|number| order.contains(&number)));
            assert!(
                (flagged.len() + 1..k).all(|i| r[(i, i)].norm() <= 1.01 * r[(i - 1, i - 1)].norm() + 1e-43),
                "{case:?}"
            );
        }
    }
}

#[test]
fn the_hessenberg_form_is_similar_to_the_matrix() {
    for mut case in Case::all() {
        for n in SIZES.into_iter().chain(matches!(case.kind, Kind::Random).then_some(165)) {
            let (a, bytes) = (case.matrix(n, n), [n * n, n - 1].map(|size| size * case.bytes()));
            let [packed, taus] = case.run(&hessenberg, (n, n), &[case.encode(&a)], bytes);
            let packed = case.decode(&packed, n, n);
            let q = reflectors(&packed, &case.decode(&taus, 1, n - 1), 1);
            let form = map(&packed, |i, j, x| if i <= j + 1 { x } else { ZERO });
            case.assert_orthonormal(&q);
            case.assert_close(&product(&q, &form), &product(&a, &q), norm(&a));
        }
    }
}

#[test]
fn the_tridiagonal_form_is_real_and_similar_to_the_matrix() {
    let reverse = |a: &Matrix| map(a, |i, j, _| a[(a.nrows() - 1 - i, a.ncols() - 1 - j)]);
    for mut case in Case::all() {
        for n in SIZES {
            let (half, real, lower) = (case.matrix(n, n), case.real(), case.random.bool());
            let a = map(&half, |i, j, x| x + half[(j, i)].conj());
            let bytes = [n * n * case.bytes(), n * real.bytes(), (n - 1) * real.bytes(), (n - 1) * case.bytes()];
            let inputs = [case.encode(&triangle(&a, lower, NAN))];
            let [packed, main, beside, taus] =
                case.run(&|batch, pools| tridiagonal(batch, lower, pools), (n, n), &inputs, bytes);
            let (packed, taus) = (case.decode(&packed, n, n), case.decode(&taus, 1, n - 1));
            let diagonals = [real.decode(&main, 1, n), real.decode(&beside, 1, n - 1)];
            let form = map(&a, |i, j, _| diagonals.get(i.abs_diff(j)).map_or(ZERO, |values| values[(0, i.min(j))]));
            let q = match lower {
                true => reflectors(&packed, &taus, 1),
                false => reverse(&reflectors(&reverse(&packed), &reverse(&taus), 1)),
            };
            case.assert_orthonormal(&q);
            case.assert_close(&product(&q, &form), &product(&a, &q), norm(&a));
        }
    }
}

fn run_tridiagonal_solve(case: &Case, a: &Matrix, b: &Matrix) -> Matrix {
    let n = a.nrows();
    let diagonal = |offset| {
        let element = |i: usize| i.checked_add_signed(offset).filter(|&j| j < n).map_or(NAN, |j| a[(i, j)]);
        case.encode(&Matrix::from_fn(n, 1, |i, _| element(i)))
    };
    let inputs = [diagonal(-1), diagonal(0), diagonal(1), case.encode(b)];
    let [x] = case.run(&tridiagonal_solve, b.shape(), &inputs, [inputs[3].len()]);
    case.decode(&x, n, b.ncols())
}

#[test]
fn tridiagonal_solves_pivot_and_have_small_residuals() {
    for mut case in Case::all().filter(|case| matches!(case.kind, Kind::Random | Kind::Scaled(_))) {
        for (n, count) in SHAPES {
            let a =
                map(&case.matrix(n, n), |i, j, x| if i.abs_diff(j) > 1 || (n > 1 && i + j == 0) { ZERO } else { x });
            let b = case.matrix(n, count);
            let x = run_tridiagonal_solve(&case, &a, &b);
            case.assert_close(&product(&a, &x), &b, norm(&a) * norm(&x));
        }
    }
    for singular in [[[1.0, 2.0], [2.0, 4.0]], [[0.0, 1.0], [0.0, 1.0]]] {
        assert!(values(&run_tridiagonal_solve(&real_case(), &literal(&singular), &identity(2, 2))).all(c64::is_nan));
    }
}

#[test]
fn tridiagonal_systems_side_by_side_have_the_bits_of_lone_ones() {
    fn check<R: Real + Scalar>(element: Element, count: usize, rows: usize, columns: usize) {
        let mut random = fastrand::Rng::with_seed(1);
        // Small integers make some of the systems singular.
        let mut draw = |_| R::from_f64_impl(random.i32(-3..4).into());
        let inputs = [1, 1, 1, columns].map(|width| (0..count * rows * width).map(&mut draw).collect::<Vec<R>>());
        let solve = |first: usize, systems: usize| {
            let (mut x, mut info) = (vec![R::zeroed(); systems * rows * columns], vec![77_u32; systems]);
            let inputs =
                inputs.each_ref().map(|input| &input[first * input.len() / count..][..systems * input.len() / count]);
            let results = [bytemuck::cast_slice_mut(&mut x), bytemuck::cast_slice_mut(&mut info), &mut [], &mut []];
            let batch =
                Batch { element, count: systems, rows, columns, inputs: inputs.map(bytemuck::cast_slice), results };
            tridiagonal_solve(batch, &TestPools::new(2)).unwrap();
            (bytemuck::cast_slice::<R, u8>(&x).to_vec(), info)
        };
        let (x, info): (Vec<_>, Vec<_>) = (0..count).map(|system| solve(system, 1)).unzip();
        crate::simd::with_each_instruction_set(|| assert_eq!(solve(0, count), (x.concat(), info.concat())));
    }
    for (count, rows, columns) in [(4, 1, 1), (37, 2, 1), (9, 3, 2), (50, 11, 1), (17, 6, 5)] {
        check::<f32>(Element::F32, count, rows, columns);
        check::<f64>(Element::F64, count, rows, columns);
    }
}

#[test]
fn lack_of_memory_is_an_error() {
    let (input, mut result) = ([1.0f64; 8], [0.0f64; 8]);
    let inputs = [bytemuck::cast_slice(&input), &[], &[], &[]];
    let results = [bytemuck::cast_slice_mut(&mut result), &mut [], &mut [], &mut []];
    let batch = Batch { element: Element::F64, count: 2, rows: 2, columns: 2, inputs, results };
    assert!(qr(batch, &TestPools::without_memory()).is_err());
}
