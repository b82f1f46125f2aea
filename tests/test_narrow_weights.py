"""Constant weights that stay narrow in memory give the products of the matrices that they stand for."""

import gc

import braze
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from braze._native import prepared_counts
from jax import lax
from support import sample, small_integers, trap_of

rng = np.random.default_rng(0)


def integers(shape, dtype, low=-8, high=8):
    return jnp.asarray(rng.integers(low, high, shape).astype(jnp.dtype(dtype)))


def scales(*shape):
    """Powers of two, so that every sum is exact."""
    return jnp.asarray(2.0 ** rng.integers(-2, 2, shape), "float32")


def by_group(q, scale):
    return (q.astype(scale.dtype) * scale).reshape(-1, q.shape[-1])


def unpacked_words(words):
    nibbles = words[:, None] >> jnp.arange(0, 32, 4)[:, None] & 15
    return nibbles.reshape(-1, words.shape[-1])


# Each takes K and N, and gives a matrix as a function, the arrays that this takes, and its bits for each element.
FORMATS = {
    "bf16": lambda k, n: (lambda w: w, [integers((k, n), "bfloat16")], 16),
    "f16, transposed": lambda k, n: (lambda w: w.astype("float32").T, [integers((n, k), "float16")], 16),
    "fp8": lambda k, n: (lambda w, s: w.astype("float32") * s, [integers((k, n), "float8_e4m3fn"), scales()], 8),
    "int8 by column": lambda k, n: (jnp.multiply, [integers((k, n), "int8", -128, 128), scales(n)], 8),
    "int8 by row": lambda k, n: (jnp.divide, [integers((k, n), "int8", -128, 128), scales(k, 1)], 8),
    "int8 by blocks": lambda k, n: (
        lambda q, s: q * jnp.repeat(jnp.repeat(s, 12, 0), 10, 1),
        [integers((k, n), "int8"), scales(k // 12, n // 10)],
        11,
    ),
    "int4 by group": lambda k, n: (by_group, [integers((k // 32, 32, n), "int4"), scales(k // 32, 1, n)], 5),
    "int4, groups of no whole words": lambda k, n: (
        by_group,
        [integers((k // 12, 12, n), "int4"), scales(k // 12, 1, n)],
        11,
    ),
    "int4 with scales in bf16": lambda k, n: (
        by_group,
        [integers((k // 32, 32, n), "int4"), scales(k // 32, 1, n).astype("bfloat16")],
        5,
    ),
    "uint4 with zero points, transposed": lambda k, n: (
        lambda q, zero, s: ((q.astype("float32") - zero) * s).reshape(n, k).T,
        [integers((n, k // 32, 32), "uint4", 0, 16), integers((n, k // 32, 1), "float32", 0, 16), scales(n, 1, 1)],
        6,
    ),
    "nibbles in bytes": lambda k, n: (
        lambda b, s: by_group(jnp.concatenate([b & 15, b >> 4], 1).astype("int8") - 8, s),
        [integers((k // 32, 16, n), "uint8", 0, 256), scales(k // 32, 1, n)],
        5,
    ),
    "nibbles in words": lambda k, n: (
        lambda words, zero, s: (unpacked_words(words) - zero) * s,
        [integers((k // 8, n), "int32", -(2**31), 2**31), integers(n, "int32", 0, 16), scales(n)],
        4.1,
    ),
    "a part of int8": lambda k, n: (
        lambda q, s: by_group(q, s)[48 : 48 + k, 7 : 7 + n],
        [integers((k // 32 + 2, 32, n + 9), "int8"), scales(k // 32 + 2, 1, n + 9)],
        10,
    ),
}


def kept_bytes():
    gc.collect()
    return prepared_counts()[1]


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_exact_and_kept_once_in_its_own_bits(name):
    (k, n), before = (672, 310), kept_bytes()
    matrix, arrays, bits = FORMATS[name](k, n)
    function, expected = jax.jit(lambda x: x @ matrix(*arrays) + 1), np.asarray(matrix(*arrays), float)
    for rows in 1, 3, 11:
        x = small_integers((rows, k), seed=rows)
        np.testing.assert_array_equal(function(x), x @ expected + 1)
    # The last panel is padded.
    assert 0 < kept_bytes() - before <= 1.05 * k * n * bits / 8


@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [
        ("nk,k->n", (256, 512), (512,)),
        ("nk,km->nm", (256, 512), (512, 5)),
        ("bsk,hkd->bshd", (2, 3, 256), (5, 256, 64)),
        ("mhd,hdn->mn", (2, 40, 16), (40, 16, 128)),
        ("mhd,dnh->nm", (7, 40, 16), (16, 128, 40)),
        ("emk,ekn->emn", (3, 9, 512), (3, 512, 130)),
        ("km,nk->mn", (5000, 2), (128, 5000)),
    ],
)
def test_any_axes_may_be_contracted(subscripts, left, right):
    side = int(np.prod(right) > np.prod(left))
    shape, x = (left, right)[side], small_integers((left, right)[1 - side])
    q, scale, before = integers(shape, "int4"), scales(shape[0], *[1] * (len(shape) - 1)), kept_bytes()

    def product(einsum, x, weights):
        return einsum(subscripts, *((x, weights) if side else (weights, x)))

    function = jax.jit(lambda x: product(jnp.einsum, x, q.astype("float32") * scale))
    np.testing.assert_array_equal(function(x), product(np.einsum, x, np.asarray(q, float) * np.asarray(scale)))
    assert 0 < kept_bytes() - before < 1.1 * q.size


def test_a_convolution_reads_narrow_filters():
    q, scale, before = integers((128, 64, 3, 3), "int8"), scales(128, 1, 1, 1), kept_bytes()
    x, function = small_integers((1, 64, 4, 4)), jax.jit(lambda x: lax.conv(x, q * scale, (1, 1), "SAME"))
    np.testing.assert_array_equal(function(x), lax.conv(x, q * scale, (1, 1), "SAME"))
    assert 0 < kept_bytes() - before < 1.1 * q.size


@pytest.mark.parametrize("unroll", [1, 3])
def test_neither_a_loop_nor_several_uses_store_wide_weights(unroll):
    q, scale, x = integers((8, 64, 512), "int4"), scales(8, 1, 512), small_integers((2, 512))

    def step(_, x):
        return jnp.sign(x @ by_group(q, scale))

    compiled = jax.jit(lambda x: lax.fori_loop(0, 3, step, x, unroll=unroll)).lower(x).compile()
    np.testing.assert_array_equal(compiled(x), step(0, step(0, step(0, x))))
    assert compiled.memory_analysis().temp_size_in_bytes < q.size


def test_each_weight_is_rounded_as_the_program_says():
    q, scale = integers((4, 64, 256), "int8", -128, 128), jnp.asarray(sample((4, 1, 256), "bfloat16"))
    picks = np.eye(256, dtype="float32")[[0, 77, 255]]
    np.testing.assert_array_equal(jax.jit(lambda x: x @ by_group(q, scale))(picks), picks @ by_group(q, scale))


def test_traps_see_the_faults_of_dequantizing_and_no_others():
    q, x = integers((512, 200), "int4", 1, 8), small_integers((2, 512))
    sound, faulty = scales(512, 1), scales(512, 1).at[300].set(0)

    def dividing_by(scale):
        return braze.errstate(all="raise")(jax.jit(lambda x: x @ (q.astype("float32") / scale)))

    np.testing.assert_array_equal(dividing_by(sound)(x), x @ (np.asarray(q, float) / np.asarray(sound)))
    assert trap_of(dividing_by(faulty), x).startswith("divide by zero in div")
