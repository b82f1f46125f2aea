"""The dtypes of a byte or less agree with the cpu back end and with ml_dtypes on every value; complex ones agree too.

XLA cannot compile the 6-bit floats, so ml_dtypes alone vouches for those.
"""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal
from support import assert_agrees, sample

pytestmark = [pytest.mark.usefixtures("x64"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

EIGHT_BITS = ["e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
XLA_FLOATS = ["float4_e2m1fn", *(f"float8_{layout}" for layout in EIGHT_BITS)]
NEWEST_FLOATS = ["float8_e5m3fnu"] if hasattr(jnp, "float8_e5m3fnu") else []
# Older versions of jaxlib cannot transfer the 6-bit floats.
FLOATS = XLA_FLOATS + NEWEST_FLOATS + (["float6_e2m3fn", "float6_e3m2fn"] if jax.__version_info__ >= (0, 12, 1) else [])
INTEGERS = ["int2", "uint2", "int4", "uint4"]
COMPLEX = ["complex64", "complex128"]


def every_value(dtype):
    info = ml_dtypes.iinfo(dtype) if dtype in INTEGERS else ml_dtypes.finfo(dtype)
    return np.arange(2**info.bits, dtype=np.uint8).view(dtype)


def every_pair(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def apply_all(names, *operands):
    return {name: getattr(lax, name)(*operands) for name in names.split()}


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS + COMPLEX)
def test_transfers_keep_every_bit(dtype):
    values = np.arange(64.0).view("complex128").astype(dtype) if dtype in COMPLEX else every_value(dtype)
    for host in values, values.reshape(2, -1).T, values[::-1], values[3]:
        array = jax.device_put(host)
        for back in np.asarray(array), np.asarray(jax.jit(lambda x: jnp.stack([x, x]))(array))[1]:
            assert (back.shape, back.dtype, back.tobytes()) == (host.shape, host.dtype, host.tobytes())


@pytest.mark.parametrize("dtype", FLOATS)
def test_conversions_are_those_of_ml_dtypes(dtype):
    values = every_value(dtype)
    assert_array_equal(jax.jit(lambda x: x.astype("float64"))(values), values.astype("float64"))

    # These hold every value and every tie.
    grid = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)
    grid = np.concatenate([grid, np.nextafter(grid, 0), np.nextafter(grid, np.inf)])
    grid = np.append(grid[~np.isnan(grid)], np.float32("nan"))
    assert_array_equal(
        np.asarray(jax.jit(lambda x: x.astype(dtype))(grid)).view("uint8"), grid.astype(dtype).view("uint8")
    )


@pytest.mark.parametrize("dtype", NEWEST_FLOATS)
def test_ops_that_xla_cannot_compile_round_as_ml_dtypes_does(dtype):
    x, y = every_pair(every_value(dtype))
    for name in ["negative", "abs", "sign", "floor", "ceil", "rint", "sqrt", "add", "subtract", "multiply", "divide"]:
        operands = [x, y][: getattr(np, name).nin]
        expected = getattr(np, name)(*(operand.astype("float32") for operand in operands)).astype(dtype)
        assert_array_equal(np.asarray(getattr(jnp, name)(*operands)).view("uint8"), expected.view("uint8"), name)
    assert_array_equal([x < y, x == y], [jnp.less(x, y), jnp.equal(x, y)])
    assert_array_equal(np.asarray(lax.reduce_precision(x, 8, 3)).view("uint8"), x.view("uint8"))


@pytest.mark.parametrize("dtype", XLA_FLOATS)
def test_float_ops(dtype):
    """XLA rounds square roots twice, by way of f16, and turns a 4-bit 6 into the greatest integer."""

    def function(x, y):
        return (
            apply_all("neg abs sign floor ceil round is_finite", x),
            apply_all("eq ne lt le max min add sub mul div rem", x, y),
            [lax.reduce_precision(x, 3, 1), lax.lt_to_p.bind(x, y), x.astype("float32"), x.astype("bool")],
        )

    values = every_value(dtype)
    if dtype == "float8_e8m0fnu":
        # XLA flushes the subnormals of f32, which the products and quotients of the others reach.
        values = values[np.r_[70:190, 255]]
    assert_agrees(function, *every_pair(values))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_ops(dtype):
    def function(x, y):
        return (
            apply_all("neg sign bitwise_not", x),
            apply_all("eq lt ge max min add sub mul div rem bitwise_and bitwise_or bitwise_xor", x, y),
            apply_all("shift_left shift_right_logical shift_right_arithmetic", x, y),
            [x.astype("int64"), x.astype("float32"), (x.astype("float32") * 1.75).astype(dtype)],
        )

    assert_agrees(function, *every_pair(every_value(dtype)))


@pytest.mark.parametrize(
    "dtype", ["int4", "uint4", "float4_e2m1fn", "float8_e4m3fn", "float8_e4m3fnuz", *NEWEST_FLOATS]
)
def test_sorting_and_packing(dtype):
    def top_five(x):
        values, indices = lax.top_k(x, 5)
        return values.astype(dtype), indices

    def function(x):
        packed = lax.bitcast_convert_type(x.reshape(-1, 16 // jax.dtypes.itemsize_bits(dtype)), "uint16")
        # XLA's top_k fails on less than a byte.
        wide = x.astype("float32") if jax.dtypes.itemsize_bits(dtype) < 8 else x
        greatest = lax.platform_dependent(cpu=lambda: top_five(wide), default=lambda: top_five(x))
        return lax.sort(x), jnp.argsort(x), greatest, packed, lax.bitcast_convert_type(packed, dtype)

    assert_agrees(function, np.random.default_rng(0).permutation(every_value(dtype)))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_ops(dtype):
    def function(z, w):
        return (
            apply_all("neg abs sign real imag conj sqrt rsqrt exp expm1 log log1p logistic sin cos tan tanh", z),
            apply_all("sinh cosh asin acos atan asinh acosh atanh", z),
            apply_all("eq ne add sub mul div pow max min", z, w),
            [z.sum(), z @ w, jnp.cumsum(z), jnp.sort(z), jnp.fft.fft(z) / len(z), z.astype("complex64").real > 0],
        )

    z, w = ((sample(67, seed=seed) + 1j * sample(67, seed=seed + 1)).astype(dtype) for seed in (0, 2))
    assert_agrees(function, z, w, ulps=64)


@pytest.mark.parametrize("algorithm", [lax.RandomAlgorithm.RNG_THREE_FRY, lax.RandomAlgorithm.RNG_PHILOX])
def test_random_bits(algorithm):
    def function(key):
        kinds = [((), "uint32"), ((3, 5), "uint8"), ((3, 4, 2), "uint32"), ((7,), "uint64")]
        return [lax.rng_bit_generator(key, shape, dtype, algorithm) for shape, dtype in kinds]

    assert_agrees(function, np.array([12345, 2**64 - 3], "uint64"))
