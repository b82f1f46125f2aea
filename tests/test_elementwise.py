"""Elementwise ops and conversions agree with the cpu back end, in every dtype.

Each program holds a whole family, since XLA takes far longer to compile many small programs than one large one.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import DTYPES, FLOATS, INTEGERS, assert_agrees, sample

pytestmark = pytest.mark.usefixtures("x64")

# Whole vectors and a tail, at every width.
LENGTH = 67

COMPARISONS = "eq ne lt le gt ge max min"


def apply_all(names, *operands):
    return {name: getattr(lax, name)(*operands) for name in names.split()}


def between(low, high, dtype):
    return np.linspace(low, high, LENGTH).astype(jnp.dtype(dtype))


def test_booleans():
    def function(x, y):
        return apply_all(f"{COMPARISONS} bitwise_and bitwise_or bitwise_xor", x, y), ~x, lax.select(x, y, ~y)

    assert_agrees(function, sample(LENGTH, "bool"), sample(LENGTH, "bool", seed=1))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype):
    def function(x, y, small):
        return (
            apply_all("neg sign bitwise_not population_count clz", x),
            apply_all(f"{COMPARISONS} add sub mul mulhi div rem bitwise_and bitwise_or bitwise_xor", x, y),
            apply_all("div rem shift_left shift_right_logical shift_right_arithmetic", x, small),
            [abs(x), x // y, x % y, x // 7, x**3, lax.clamp(small, x, y), jnp.where(x > y, x, small)],
        )

    x, y = sample(LENGTH, dtype), sample(LENGTH, dtype, seed=1)
    x[:4], y[:4] = [np.iinfo(dtype).min, 5, 0, 9], np.array([-1, 0, 0, 9]).astype(dtype)
    assert_agrees(function, x, y, np.arange(-1, LENGTH - 1).astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_exactly_rounded_floats(dtype):
    def function(x, y):
        return (
            apply_all("neg abs sign floor ceil round is_finite square", x),
            apply_all(f"{COMPARISONS} add sub mul div rem", x, y),
            [lax.sqrt(abs(x)), jnp.round(x), jnp.signbit(y), jnp.isnan(x), jnp.clip(x, -1, 1), jnp.where(x > y, x, y)],
            [lax.nextafter(y, x), lax.reduce_precision(x, 4, 3)],
        )

    x, y = 3 * sample(LENGTH, dtype), sample(LENGTH, dtype, seed=1)
    x[:8] = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 1.5, -2.5]
    assert_agrees(function, x.astype(y.dtype), y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_elementary_functions(dtype):
    def function(x, unit, positive):
        return (
            apply_all("exp exp2 expm1 logistic sin cos tan atan sinh cosh tanh asinh cbrt erf erfc", x),
            apply_all("asin acos atanh erf_inv log1p", unit),
            apply_all("log rsqrt", positive),
            [lax.acosh(positive + 1), jnp.log2(positive), lax.pow(positive, x), lax.atan2(x, unit), x**5],
        )

    operands = between(-4, 4.1, dtype), between(0.95, -0.9, dtype), between(0.05, 9, dtype)
    assert_agrees(function, *operands, ulps=16 if operands[0].itemsize > 2 else 4)


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_functions(dtype):
    def function(x, order):
        return apply_all("lgamma digamma bessel_i0e bessel_i1e", x), lax.zeta(order + 1, x), lax.polygamma(order, x)

    x = between(0.3, 12, dtype)
    assert_agrees(function, x, np.resize([1, 2, 3], LENGTH).astype(x.dtype), ulps=128 if x.itemsize > 2 else 4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_conversions(dtype):
    x = sample(LENGTH, dtype)
    if dtype in FLOATS:
        x = (x * 100).astype(x.dtype)
        x[:6] = [np.nan, np.inf, -np.inf, 60000, -60000, -0.0]
    assert_agrees(lambda x: {name: x.astype(name) for name in DTYPES}, x)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_bitcasts(dtype):
    def function(x):
        results = {name: x.view(name) for name in ["uint8", "int16", "uint32", "int64"]}
        return results, lax.bitcast_convert_type(x.view(f"int{8 * x.itemsize}"), dtype)

    assert_agrees(function, sample((3, 24), dtype))


def test_every_f16_is_rounded_after_each_op():
    def chain(x):
        return x.astype(np.float32), (x * x[::-1] + x) * (x[15000] + x[14000])

    halves = np.arange(3, 1 << 16).astype(np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        for actual, expected in zip(jax.jit(chain)(halves), chain(halves), strict=True):
            np.testing.assert_array_equal(actual, expected)
