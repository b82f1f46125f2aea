"""Products of bytes into wide integers are exact at both ends of their range, however they are packed."""

import itertools

import braze
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import sample

pytestmark = pytest.mark.usefixtures("x64")
SIGNS = list(itertools.product(["int8", "uint8"], repeat=2))


def with_extremes(shape, dtype, seed):
    """The first and the last along each end axis would saturate a sum of 16 bits."""
    values, limits = sample(shape, dtype, seed), np.iinfo(dtype)
    values[0], values[-1], values[..., 0], values[..., -1] = limits.min, limits.max, limits.min, limits.max
    return values


def dot(a, b, dtype="int32"):
    return jnp.matmul(a.astype(dtype), b.astype(dtype))


@pytest.mark.parametrize(("left", "right"), SIGNS)
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [(1, 770, 300), (5, 17, 300), (6, 64, 1), (11, 131, 77), (12, 15, 12), (12, 16, 12), (70, 1025, 515)],
)
def test_dots(left, right, m, k, n):
    a, b = with_extremes((m, k), left, 0), with_extremes((k, n), right, 1)
    expected, held = a.astype("int64") @ b, [jnp.asarray(a), jnp.asarray(b)]
    with braze.errstate(all="raise"):
        np.testing.assert_array_equal(jax.jit(dot)(a, b), expected)
    np.testing.assert_array_equal(jax.jit(lambda a: dot(a, held[1], "int64"))(a), expected)
    np.testing.assert_array_equal(jax.jit(lambda b: dot(held[0], b.T))(b.T), expected)
    np.testing.assert_array_equal(jax.jit(lambda a, b: dot(a.T, b.T))(a.T, b.T), expected)


@pytest.mark.parametrize("k", [32768, 32769, 40000])
def test_the_longest_sums(k):
    a, b = np.full((12, k), 255, "uint8"), np.full((k, 12), 255, "uint8")
    np.testing.assert_array_equal(jax.jit(lambda a, b: dot(a, b, "int64"))(a, b), np.full((12, 12), 255 * 255 * k))


@pytest.mark.parametrize(("left", "right"), SIGNS)
def test_a_batch_with_two_summed_axes(left, right):
    a, b = with_extremes((3, 21, 2, 34), left, 0), with_extremes((34, 2, 19, 3), right, 1)
    run = jax.jit(lambda a, b: jnp.einsum("kmbl,lbnk->bmn", a.astype("int32"), b.astype("int32")))
    np.testing.assert_array_equal(run(a, b), np.einsum("kmbl,lbnk->bmn", a.astype("int64"), b))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(("channels", "stride", "groups"), [(32, 1, 1), (19, 2, 1), (3, 1, 1), (36, 1, 2)])
@pytest.mark.parametrize("layouts", [("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")])
def test_convolutions(dtype, channels, stride, groups, layouts):
    sizes = {"N": 2, "H": 9, "W": 8, "C": channels}, {"H": 3, "W": 3, "I": channels // groups, "O": 40}
    x, w = (with_extremes([own[axis] for axis in axes], dtype, 0) for own, axes in zip(sizes, layouts, strict=False))

    def convolve(x, w, dtype):
        options = {"dimension_numbers": layouts, "feature_group_count": groups, "preferred_element_type": dtype}
        return lax.conv_general_dilated(x, w, (stride, stride), "SAME", **options)

    with jax.default_device(jax.devices("cpu")[0]):
        expected = convolve(x.astype("float64"), w.astype("float64"), "float64")
    np.testing.assert_array_equal(convolve(x, w, "int32"), expected)
