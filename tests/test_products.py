"""Products that are large enough to be laid out, with their axes in a random order, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

DTYPES = ["complex64", "float32", "complex64", "bfloat16", "complex64", "int8"]
BATCH, SUMMED = "b", "kl"


def draw_subscripts_and_extents(rng):
    def some(letters, least):
        return letters[: rng.integers(least, len(letters) + 1)]

    def shuffled(letters):
        return "".join(rng.permutation(list(letters)))

    batch, summed, rows, columns = some(BATCH, 0), some(SUMMED, 1), some("mi", 0), some("np", 1)
    extents = {"b": rng.integers(1, 4), "k": rng.integers(60, 300), "n": rng.integers(140, 500)}
    extents |= {letter: rng.integers(1, 6) for letter in "lip"} | {"m": rng.choice([1, 2, 5, 9, 17, 40])}
    operands = [shuffled(batch + summed + free) for free in (rows, columns)]
    return operands[:: rng.choice([1, -1])], shuffled(batch + rows + columns), extents


def small_integers(rng, shape, dtype):
    """No order of a sum rounds these differently."""
    real, imaginary = rng.integers(-3, 4, (2, *shape))
    return jnp.asarray(real + 1j * imaginary if dtype == "complex64" else real, dtype)


@pytest.mark.parametrize("seed", range(120))
def test_a_product_agrees_with_numpy(seed):
    rng, dtype = np.random.default_rng(seed), DTYPES[seed % len(DTYPES)]
    operands, result, extents = draw_subscripts_and_extents(rng)
    subscripts = ",".join(operands) + "->" + result
    arrays = [small_integers(rng, [extents[letter] for letter in letters], dtype) for letters in operands]
    # An operand that is computed lies in memory otherwise than one that was passed in.
    prepare = rng.choice([lambda x: x, lambda x: x, lambda x: x.conj(), lambda x: x[::-1] + x])
    wide = "complex64" if dtype == "complex64" else "float32"

    actual = jax.jit(lambda *arrays: jnp.einsum(subscripts, *(prepare(x).astype(wide) for x in arrays)))(*arrays)
    expected = np.einsum(subscripts, *(prepare(np.asarray(x).astype(wide)) for x in arrays), optimize=True)
    np.testing.assert_array_equal(actual, expected, err_msg=f"{subscripts} {extents}")
