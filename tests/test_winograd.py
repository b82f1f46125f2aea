"""Large 3x3 convolutions and their gradients take Winograd's form, and keep what the direct form promises."""

import braze
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.backend import get_compile_options
from support import sample, small_integers, trap_of

NHWC, NCHW = ("NHWC", "HWIO", "NHWC"), ("NCHW", "OIHW", "NCHW")


def convolve(x, w, padding="SAME", precision=None, layouts=NHWC):
    return lax.conv_general_dilated(x, w, (1, 1), padding, dimension_numbers=layouts, precision=precision)


def in_f64(x, w, padding=((1, 1), (1, 1))):
    x = np.pad(np.asarray(x, "float64"), [(0, 0), *padding, (0, 0)])
    (_, height, width, _), w = x.shape, np.asarray(w, "float64")
    return sum(x[:, i : height - 2 + i, j : width - 2 + j] @ w[i, j] for i in range(3) for j in range(3))


def forms(function, *arguments):
    """How many convolutions take Winograd's form. Each has a branch for the direct one."""
    return jax.jit(function).lower(*arguments).compile().as_text().count("Case")


SHAPES = [(1, 56, 56, 64, 64), (3, 13, 27, 80, 49), (1, 7, 7, 512, 256), (2, 14, 9, 130, 272), (1, 6, 101, 96, 96)]


@pytest.mark.parametrize("padding", [((1, 1), (1, 1)), ((0, 2), (3, 0))])
@pytest.mark.parametrize(("images", "height", "width", "channels", "features"), SHAPES)
def test_small_integers_stay_exact(images, height, width, channels, features, padding):
    x, w = small_integers((images, height, width, channels)), small_integers((3, 3, channels, features), seed=1)
    expected = in_f64(x, w, padding)
    assert forms(lambda x, w: convolve(x, w, padding), x, w) == 1
    np.testing.assert_array_equal(jax.jit(lambda x, w: convolve(x, w, padding))(x, w), expected)
    weights = jnp.asarray(w.transpose(3, 2, 0, 1))
    first = jax.jit(lambda x: convolve(x, weights, padding, layouts=NCHW))(x.transpose(0, 3, 1, 2))
    np.testing.assert_array_equal(first, expected.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize(("images", "height", "width", "channels", "features"), SHAPES)
def test_the_error_is_near_that_of_the_direct_form(images, height, width, channels, features, offset):
    x, w = sample((images, height, width, channels)) + offset, sample((3, 3, channels, features), seed=1)
    fast, direct = (np.abs(convolve(x, w, precision=each) - in_f64(x, w)).max() for each in [None, "highest"])
    assert fast != direct and fast <= 3 * direct


@pytest.mark.parametrize(
    ("side", "channels", "expected"), [(8, 192, 3), (7, 200, 3), (8, 191, 2), (32, 32, 2), (32, 31, 0)]
)
def test_gradients(side, channels, expected):
    x, w = small_integers((4, side, side + 2, channels)), small_integers((3, 3, channels, channels), seed=1)
    weights = small_integers(x.shape, seed=2)

    def gradients(precision):
        return jax.value_and_grad(lambda x, w: (convolve(x, w, precision=precision) * weights).sum(), (0, 1))

    assert (forms(gradients(None), x, w), forms(gradients("highest"), x, w)) == (expected, 0)
    jax.tree.map(np.testing.assert_array_equal, *(jax.jit(gradients(each))(x, w) for each in [None, "highest"]))
    x[1, 3, 4, 5] = np.inf
    jax.tree.map(np.testing.assert_array_equal, *(jax.jit(gradients(each))(x, w) for each in [None, "highest"]))


@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan, 2.0**126])
@pytest.mark.parametrize("in_filter", [False, True])
@pytest.mark.parametrize(("height", "channels"), [(33, 64), (7, 384)])
def test_what_is_not_finite_lies_where_the_direct_form_has_it(special, in_filter, height, channels):
    x, w = small_integers((1, height, height, channels)), small_integers((3, 3, channels, channels), seed=1)
    (w if in_filter else x)[0, 1:, 2, 3] = special
    assert forms(convolve, x, w) == 1
    actual, expected = convolve(x, w), convolve(x, w, precision="highest")
    assert not np.isfinite(expected).all() and np.isfinite(expected).any()
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("is_masked", [False, True])
def test_a_filter_of_one_sign_or_with_a_mask_gives_the_direct_bits(is_masked):
    x, w = np.maximum(sample((1, 32, 32, 64)) - 2, 0), sample((3, 3, 64, 64), seed=1)
    w = w * np.tri(3, dtype="float32")[:, :, None, None] if is_masked else np.maximum(w - 2, 0)
    np.testing.assert_array_equal(convolve(x, w), convolve(x, w, precision="highest"))


def test_an_overflow_in_a_transform_alone_shows_nowhere():
    x, w = np.zeros((1, 32, 32, 64), "float32"), np.full((3, 3, 64, 64), 2.0**-20, "float32")
    x[0, 5:7, 5:7, 0], w[..., 0] = 2.0**127, -(2.0**-20)
    with braze.errstate(all="raise"):
        np.testing.assert_array_equal(jax.jit(convolve)(x, w), in_f64(x, w))


def test_traps_are_those_of_the_direct_form():
    x, w = np.ones((1, 32, 32, 64), "float32"), np.ones((3, 3, 64, 64), "float32")
    x[0, 9, 4, 0], w[..., 0] = np.inf, -1

    def run(precision):
        return jax.jit(braze.errstate(all="raise")(lambda x, w: convolve(x, w, precision=precision)))

    assert np.isinf(run(None)(x, w)).sum() == 9 * 64
    w[1, 1, 0, 7] = 0
    fast, direct = (trap_of(run(precision), x, w) for precision in [None, "highest"])
    assert fast == direct and "9, 4, 7" in fast


@pytest.mark.parametrize(("precision", "expected"), [("DEFAULT", 1), ("HIGH", 0), ("HIGHEST", 0)])
def test_a_raised_precision_survives_each_form_of_a_program(precision, expected):
    arguments = [jnp.asarray(sample(shape)) for shape in [(1, 32, 32, 64), (3, 3, 64, 64)]]
    function, device = jax.jit(lambda x, w: convolve(x, w, precision=lax.Precision[precision])), jax.devices()[0]
    exported = jax.export.export(function)(*arguments)
    assert forms(function, *arguments) == forms(exported.call, *arguments) == expected
    for program in [function.lower(*arguments).as_text(), exported.mlir_module_serialized]:
        executable = device.client.compile_and_load(program, [device], get_compile_options(1, 1))
        np.testing.assert_array_equal(executable.execute(arguments)[0], function(*arguments))
