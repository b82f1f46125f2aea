"""Arrays of more than 2^31 elements. The long tests take about 7 GB; the short ones run on a small array."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.usefixtures("x64")

COLUMNS = 32771
PERIOD = 101


def pattern(positions):
    """No power of two is a multiple of the period, so an index that wraps finds another value."""
    return (positions % PERIOD).astype(np.int8)


@pytest.fixture(scope="module", params=[9, pytest.param(65539, marks=pytest.mark.long)])
def x(request):
    with jax.enable_x64():
        return jax.jit(lambda: pattern(lax.iota(np.int64, request.param * COLUMNS)))()


def assert_elements(array, expected):
    """Compares both ends, the neighbourhood of 2^31, and random places with a function of row-major positions."""
    flat = np.asarray(array).reshape(-1)
    near = np.add.outer([0, 1 << 31, flat.size], np.arange(-300, 300)).ravel()
    positions = np.concatenate([near % flat.size, np.random.default_rng(0).integers(0, flat.size, 10_000)])
    assert_array_equal(flat[positions], expected(positions))


def sum_below(end):
    return end // PERIOD * sum(range(PERIOD)) + end % PERIOD * (end % PERIOD - 1) // 2


def test_iota(x):
    assert_elements(x, pattern)


def test_elementwise(x):
    assert_elements(jax.jit(lambda x: x + x // 8)(x), lambda at: pattern(at) + pattern(at) // 8)


def test_reductions(x):
    total, rows = jax.jit(lambda x: (x.sum(dtype=np.int64), x.reshape(-1, COLUMNS).sum(1, dtype=np.int32)))(x)
    assert total == sum_below(x.size)
    assert_array_equal(rows, np.diff(sum_below(np.arange(0, x.size + 1, COLUMNS))))


def test_argmax_after_an_update(x):
    place = x.size - 77
    assert jax.jit(lambda x, at: jnp.argmax(lax.dynamic_update_slice(x, np.int8([120]), [at])))(x, place) == place


def test_slices(x):
    assert_elements(jax.jit(lambda x: lax.slice(x, [5], [x.size], [3]))(x), lambda at: pattern(5 + 3 * at))
    tail = np.arange(x.size - 40, x.size)
    assert_array_equal(jax.jit(lambda x: x[-40:])(x), pattern(tail))
    assert_array_equal(jax.jit(lambda x, at: lax.dynamic_slice(x, [at], [40]))(x, tail[0]), pattern(tail))


def test_reverse(x):
    assert_elements(jax.jit(jnp.flip)(x), lambda at: pattern(x.size - 1 - at))


def test_gathers(x):
    positions = np.linspace(0, x.size - 1, 100_000).astype(np.int64)
    assert_array_equal(jax.jit(lambda x, at: x[at])(x, positions), pattern(positions))
    # These indices have 32 bits, and their offsets do not.
    rows, columns = np.array(np.divmod(positions, COLUMNS), np.int32)
    assert_array_equal(jax.jit(lambda x, *at: x.reshape(-1, COLUMNS)[at])(x, rows, columns), pattern(positions))


def test_scatters(x):
    positions = np.arange(x.size - 200, x.size, 3)
    expected = lambda at: pattern(at) + np.isin(at, positions)  # noqa: E731
    assert_elements(jax.jit(lambda x, at: x.at[at].add(1))(x, positions), expected)
    rows, columns = np.array(np.divmod(positions, COLUMNS), np.int32)
    assert_elements(jax.jit(lambda x, *at: x.reshape(-1, COLUMNS).at[at].add(1))(x, rows, columns), expected)


def test_transpose(x):
    rows = x.size // COLUMNS
    assert_elements(jax.jit(lambda x: x.reshape(rows, -1).T)(x), lambda at: pattern(at % rows * COLUMNS + at // rows))


def test_concatenate(x):
    joined = jax.jit(lambda x: jnp.concatenate([x[100:], x[:100]]))(x)
    assert_elements(joined, lambda at: pattern((at + 100) % x.size))


def test_cumsum(x):
    assert_elements(jax.jit(lax.cumsum)(x), lambda at: sum_below(at + 1).astype(np.int8))


def test_a_reduction_over_more_points_than_32_bits_count():
    """It needs no memory, since the array is never stored."""
    size = (1 << 31) + 1000
    assert jax.jit(lambda least: jnp.any(lax.iota(np.uint32, size) >= least))(np.uint32(size - 1))
