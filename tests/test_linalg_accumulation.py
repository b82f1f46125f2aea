"""Sums inside the library's routines: their error against f64, and their bits on any number of threads."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax.lax import linalg
from support import run_python

# Adding 4,096 equal terms one after another is off by 4e-5. faer's products add 512 in a row, which is off by 4e-6.
TOLERANCE = 8e-6
DTYPES = ["float32", "complex64"]


def positive(shape, dtype):
    """Terms of one sign. Most are equal, which is the worst case, since their rounding errors do not cancel."""
    values = np.full(shape, 0.1 + 0.07j if dtype == "complex64" else 0.1, dtype)
    rng = np.random.default_rng(0)
    values.ravel()[rng.integers(values.size, size=values.size // 64)] *= 2
    return values


def widened(a):
    return np.asarray(a).astype(np.result_type(a.dtype, float))


def assert_close(actual, expected, tolerance=TOLERANCE):
    """Relative to the largest element, as the error of a decomposition is."""
    assert np.abs(widened(actual) - expected).max() <= tolerance * np.abs(expected).max()


TALL = [(2047, 2), (2049, 3), (65_535, 1), (66_000, 2), (4_000_000, 1), (1_000_000, 3), (32_700, 50), (70_000, 50)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", TALL, ids=str)
def test_qr_and_svd_of_tall_matrices(shape, dtype):
    a = positive(shape, dtype)
    q, r, values, wide_values = jax.jit(lambda a: (*jnp.linalg.qr(a), *map(jnp.linalg.svdvals, (a, a.T))))(a)
    a, q = widened(a), widened(q)
    gram = a.conj().T @ a
    assert_close(r[0], gram[0] / -np.sqrt(gram[0, 0]))
    assert_close(q.conj().T @ q, np.eye(shape[1]))
    for found in values, wide_values:
        assert_close(found, np.sqrt(np.linalg.eigvalsh(gram)[::-1]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_a_norm_whose_square_is_out_of_range(scale, dtype):
    a = positive((2_000_000, 1), dtype) * np.float32(scale)
    assert_close(jax.jit(lambda a: jnp.linalg.qr(a, mode="r"))(a), -np.linalg.norm(widened(a)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_singular_vectors_and_pivoted_qr_of_a_tall_matrix(dtype):
    a = positive((1_000_000, 2), dtype)
    u, values, vh = map(widened, jax.jit(lambda a: jnp.linalg.svd(a, full_matrices=False))(a))
    assert_close(u.conj().T @ u, np.eye(2))
    assert_close(values[:, None] * vh, u.conj().T @ a)
    q, r, order = jax.jit(lambda a: linalg.qr(a, pivoting=True, full_matrices=False))(a)
    assert_close(r, widened(q).conj().T @ a[:, order])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [128, 130, 639, 700])
def test_reductions_of_square_matrices(n, dtype):
    """The first reflector takes nearly all of such a matrix to a corner of 2 by 2."""
    a = positive((n, n), dtype)
    hermitian = a.real + a.real.T + (a - a.real) + (a - a.real).conj().T
    both = jax.jit(lambda a, h: (linalg.hessenberg(a)[0], linalg.tridiagonal(h)[1], jnp.linalg.eigvalsh(h)))
    form, diagonal, values = both(a, hermitian)
    for matrix, corner in (widened(a), form[1, 1]), (widened(hermitian), diagonal[1]):
        v = matrix[1:, 0] / np.linalg.norm(matrix[1:, 0])
        assert_close(corner, v.conj() @ matrix[1:, 1:] @ v, 3e-6)
    assert_close(values, np.linalg.eigvalsh(widened(hermitian)), 3e-6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n, count", [(512, 1), (530, 1), (4200, 1), (4200, 2)])
def test_triangular_solves(n, count, dtype):
    """All but the last row are the identity's, so the last unknown is one long sum."""
    a, b = np.eye(n, dtype=dtype), np.ones((n, count), dtype)
    a[-1, :-1] = -positive(n - 1, dtype)
    expected = scipy.linalg.solve_triangular(widened(a), b, lower=True)
    assert_close(linalg.triangular_solve(a, b, left_side=True, lower=True), expected)
    assert_close(linalg.triangular_solve(a.T.copy(), b, left_side=True, transpose_a=True), expected)
    assert_close(linalg.triangular_solve(a.T.copy(), b.T.copy()), expected.T)


def test_the_products_that_cranelift_leaves_to_the_library():
    script = """
        import braze, jax, numpy as np

        braze.use()
        for m, k, n in (1, 4_000_000, 1), (1, 2_000_000, 5), (5, 2_000_000, 1), (4, 2_000_000, 4), (32, 300_000, 32):
            for term in np.float32(0.1), np.complex64(0.1 + 0.07j):
                product = jax.jit(jax.numpy.matmul)(np.full((m, k), term), np.ones((k, n), term.dtype))
                print(abs(np.asarray(product, complex) / (k * complex(term)) - 1).max())
    """
    errors = list(map(float, run_python(script, BRAZE_GENERATOR="cranelift")))
    # The worst case of one run of 512 equal terms.
    assert len(errors) == 10 and max(errors) <= 512 * 2**-25, errors


def test_no_result_depends_on_the_number_of_threads():
    """The sizes lie on both sides of where each routine starts to be shared, and the batches are split both ways."""
    script = """
        import hashlib, braze, jax, numpy as np
        from jax import lax, numpy as jnp
        from jax.lax import linalg

        braze.use()
        jax.config.update("jax_enable_x64", True)
        rng = np.random.default_rng(0)

        def show(name, function, shapes, dtypes="fD"):
            for shape in shapes:
                for dtype in dtypes if np.prod(shape) < 70_000 else dtypes[0]:
                    a = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype in "FD" else 0)
                    results = [np.asarray(result) for result in jax.tree.leaves(jax.jit(function)(a.astype(dtype)))]
                    assert all(np.isfinite(result).all() for result in results), name
                    print(name, shape, dtype, hashlib.sha256(b"".join(map(np.ndarray.tobytes, results))).hexdigest())

        def dominant(a):
            return a + a.shape[-1] * jnp.eye(a.shape[-1], dtype=a.dtype)

        squares = [(63, 63), (130, 130), (257, 257), (3, 200, 200), (670, 670)]
        oblongs = [(3000, 70), (70, 3000), (900, 470)]
        show("lu", linalg.lu, squares + oblongs)
        show("cholesky", lambda a: linalg.cholesky(dominant(a)), squares)
        show("solve", lambda a: linalg.triangular_solve(dominant(a), a, left_side=True), squares)
        show("solve from the right", lambda a: linalg.triangular_solve(dominant(a), a, lower=True), squares)
        show("qr", jnp.linalg.qr, squares + oblongs)
        show("eigh", jnp.linalg.eigh, squares)
        show("svd", lambda a: jnp.linalg.svd(a, full_matrices=False), squares + oblongs)
        show("eig", lambda a: (linalg.eig(a), linalg.schur(a)), squares[:2])
        show("reductions", lambda a: (linalg.hessenberg(a), linalg.tridiagonal(a)), squares[2:4])
        show("fft", lambda a: (jnp.fft.fftn(a), jnp.fft.rfftn(a.real)), [(50, 70), (300, 301), (100_003,)])
        show("sort", lambda a: (jnp.argsort(a.round(1)), lax.top_k(a.round(1), 50)), [(9, 999), (3, 300_000)], "f")
    """
    one, two, seven = (run_python(script, BRAZE_NUM_THREADS=threads) for threads in "127")
    assert len(one) == 78
    assert one == two == seven
