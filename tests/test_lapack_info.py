"""What `lapack_*_ffi` calls say of matrices on which they fail, beside LAPACK itself."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import QUICK_XLA, sample

PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
pytestmark = [pytest.mark.usefixtures("x64"), pytest.mark.parametrize("dtype", ["float32", "complex128"])]


@pytest.fixture(scope="module", autouse=True)
def loaded_lapack():
    """JAX loads it when it first lowers a decomposition for cpu."""
    jax.jit(jnp.linalg.cholesky).trace(np.eye(2)).lower(lowering_platforms=("cpu",))


def on_both(routine, operands, results, **letters):
    """The results on Braze and on cpu. The first operand is a batch, and `info` is added to the results."""

    def layout(array):
        """Matrices are column-major."""
        return (0, 2, 1) if array.ndim == 3 else tuple(range(array.ndim))

    results = [*results, np.empty(len(operands[0]), "int32")]
    call = jax.ffi.ffi_call(
        f"lapack_{PREFIXES[operands[0].dtype.name]}{routine}_ffi",
        [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results],
        input_layouts=list(map(layout, operands)),
        output_layouts=list(map(layout, results)),
    )
    call = functools.partial(call, **{name: np.uint8(ord(letter)) for name, letter in letters.items()})
    expected = jax.jit(call, compiler_options=QUICK_XLA)(*jax.device_put(operands, jax.devices("cpu")[0]))
    return [list(map(np.asarray, found)) for found in (jax.jit(call)(*operands), expected)]


def assert_same_where_it_succeeds(actual, expected, info):
    assert_array_equal(expected[-1], info)
    assert_array_equal(actual[-1], info)
    for got, want in zip(actual, expected, strict=True):
        assert_allclose(got[expected[-1] == 0], want[expected[-1] == 0], rtol=1e-3, atol=1e-3)


def random(shape, dtype):
    return sample(shape, dtype) + (1j * sample(shape, dtype, seed=1) if dtype.startswith("complex") else 0)


@pytest.mark.parametrize("uplo", "LU")
@pytest.mark.parametrize("n", [1, 4, 100])
def test_potrf_gives_the_first_minor_that_is_not_positive(dtype, n, uplo):
    info = np.linspace(0, n, 9).astype(int)
    a = random((9, n, n), dtype) + 4 * n * np.eye(n, dtype=dtype)
    for member in np.flatnonzero(info):
        a[member, range(info[member] - 1, n), range(info[member] - 1, n)] = 0
    assert_same_where_it_succeeds(*on_both("potrf", [a], [a], uplo=uplo), info)


@pytest.mark.parametrize("m, n", [(1, 1), (4, 4), (3, 7), (70, 50)])
def test_getrf_gives_the_first_zero_pivot(dtype, m, n):
    a, info = random((9, m, n), dtype), np.linspace(0, min(m, n), 9).astype(int)
    for member in np.flatnonzero(info):
        a[member, :, info[member] - 1 :: 2] = 0
    assert_same_where_it_succeeds(*on_both("getrf", [a], [a, np.empty((9, min(m, n)), "int32")]), info)


@pytest.mark.parametrize("n", [1, 2, 30])
def test_gtsv_gives_the_first_zero_pivot_and_its_factor(dtype, n):
    (lower, main, upper), b = random((3, 5, n), dtype), random((5, n, 2), dtype)
    info = np.linspace(0, n, 5).astype(int)
    for member in np.flatnonzero(info):
        at = info[member] - 1
        main[member, at] = upper[member, at - 1] = lower[member, (at + 1) % n] = 0
    operands = [lower, main, upper, b]
    assert_same_where_it_succeeds(*on_both("gtsv", operands, operands), info)


@pytest.mark.parametrize("n", [2, 9])
def test_iterations_fail_on_nan(dtype, n):
    a = random((3, n, n), dtype)
    a[1] = np.nan
    real, count = a.real[:, 0], np.empty(3, "int32")
    values, vectors = [real, real] if dtype == "float32" else [a[:, 0]], a.astype(np.result_type(a, np.complex64))
    for routine, results, letters, code in [
        ("syevd" if dtype == "float32" else "heevd", [a, real], {"mode": "V", "uplo": "L"}, n - 1 if n > 2 else 0),
        ("gesdd", [a, real, a, a], {"mode": "A"}, -4),
        ("gesvd", [a, real, a, a], {"mode": "A"}, n - 1 if n > 2 else 0),
        ("geev", [*values, vectors, vectors], {"compute_left": "V", "compute_right": "V"}, -4),
        ("gees", [a, a, *values, count], {"mode": "V", "sort": "N"}, n if n > 2 or dtype != "float32" else 0),
    ]:
        actual, expected = on_both(routine, [a], results, **letters)
        assert (routine, list(actual[-1]), list(expected[-1])) == (routine, [0, code, 0], [0, code, 0])
