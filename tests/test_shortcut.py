"""The way to an executable that spares jaxlib's passes, and the ordinary way that remains for what it leaves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from braze import _native, _shortcut
from jax import lax
from support import DTYPES, assert_agrees, sample, small_integers

pytestmark = pytest.mark.skipif(jax.__version_info__ > _shortcut.NEWEST_JAX, reason="JAX is too new for it")


@pytest.fixture
def taken(monkeypatch):
    """For each compile on Braze, whether it took the shortcut."""
    outcomes, compile_directly = [], _native.compile_directly

    def record(*arguments):
        executable = compile_directly(*arguments)
        outcomes.append(executable is not None)
        return executable

    monkeypatch.setattr(_native, "compile_directly", record)
    return outcomes


def with_every_kind_of_attribute(x, i):
    masks = [[1], [0], [1, 0, 0], [1] * 3, [0] * 3, [1] * 20, [1, 0, 0] * 7]
    image, layout = x.reshape(1, 4, 3, 2), ("NHWC", "OIWH", "NCHW")
    return (
        [jnp.asarray(np.array(mask, bool)) ^ (i[0] > 0) for mask in masks],
        [compare(i, 1) for compare in (lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge)],
        (x[i, 1:3], x.at[i].add(2), jnp.take_along_axis(x, i[:, None], 1), jax.vmap(lambda r, j: r.at[j].set(0))(x, i)),
        jnp.einsum("bij,jkb->bki", x.reshape(2, 4, 3), x.reshape(3, 4, 2)),
        lax.conv_general_dilated(image, x.reshape(4, 1, 2, 3), (2, 1), ((1, 0), (0, 2)), (1, 2), (1, 1), layout, 2),
        lax.reduce_window(x, -np.inf, lax.max, (2, 3), (1, 2), ((1, 0), (0, 2))),
        (lax.pad(x, np.float32(9), [(1, -1, 2), (0, 2, 0)]), jnp.argsort(x, 0), lax.top_k(x, 2), jnp.square(x)),
        (jnp.fft.rfft(x[:, :4]), lax.rng_bit_generator(i.astype("uint32"), (5,))),
        lax.linalg.triangular_solve(x[:, :4], x, left_side=True, transpose_a=True, unit_diagonal=True),
    )


def test_attributes_mean_what_they_do_to_xla(taken):
    assert_agrees(with_every_kind_of_attribute, small_integers((4, 6)), np.array([2, 0, 3, 1], "int32"))
    assert taken == [True]


def test_results_have_their_types(taken):
    shapes = [(), (0, 3), (300, 2), (20_000,)]
    with jax.enable_x64():
        arrays = [sample(shape, dtype) for shape in shapes for dtype in [*DTYPES, "complex64", "complex128"]]
        results = jax.jit(lambda *arrays: [array.T for array in arrays])(*arrays)
    assert taken == [True]
    for result, array in zip(results, arrays, strict=True):
        np.testing.assert_array_equal(np.asarray(result), array.T, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.astype(jnp.int4),
        lambda x: x.astype(jnp.float8_e5m2),
        lambda x: (x.astype(jnp.int4), jax.random.bits(jax.random.key(x[0, 0].astype(int)), (3,))),
        lambda x: lax.ragged_dot(x, jnp.stack([x, -x]), np.array([1, 3], "int32")),
    ],
)
def test_other_programs_are_right_either_way(function):
    assert_agrees(function, small_integers((4, 4)))


def test_an_error_comes_from_the_ordinary_way(taken):
    with pytest.raises(jax.errors.JaxRuntimeError, match="custom call `mine`"):
        jax.jit(jax.ffi.ffi_call("mine", jax.ShapeDtypeStruct((), "float32")))()
    assert taken == [False]


def test_a_later_jax_takes_the_ordinary_way(monkeypatch):
    monkeypatch.setattr(_shortcut, "NEWEST_JAX", (0, 9))
    monkeypatch.setattr(_shortcut._jax_internals, "replace_compilation", pytest.fail)
    _shortcut.install("braze")


def test_the_ordinary_way_gives_the_same(monkeypatch):
    monkeypatch.setattr(_native, "compile_directly", lambda *_: None)
    arguments = small_integers((4, 6)), np.array([2, 0, 3, 1], "int32")
    assert_agrees(lambda *arguments: with_every_kind_of_attribute(*arguments), *arguments)
