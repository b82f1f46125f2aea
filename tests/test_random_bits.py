"""`rng_bit_generator` and the generators of `jax.random`, bit for bit against the cpu back end."""

import jax
import numpy as np
import pytest
from jax import lax
from jax._src.random.prng import prngs
from support import assert_agrees

pytestmark = pytest.mark.usefixtures("x64")

# JAX has no public list of them, and adds to them from version to version. Importing Pallas adds some for TPUs alone.
GENERATORS = sorted(name for name in prngs if "pallas" not in name)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm))
def test_bits_and_next_state(algorithm, dtype):
    def draw(state):
        shapes = [(), (0, 2), (7,), (3, 4), (3, 5, 5)]
        return [lax.rng_bit_generator(state, shape, dtype, algorithm) for shape in shapes]

    # The counter wraps within the larger shapes.
    assert_agrees(draw, np.array([0x0123_4567_89AB_CDEF, 2**64 - 3], np.uint64))


def draw_from_keys(seed, impl):
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed, impl=impl), 3))
    return jax.random.key_data(keys), jax.random.uniform(keys[1], (11, 3), "float64")


@pytest.mark.parametrize("impl", GENERATORS)
def test_keys(impl):
    # Fused, threefry4x32 takes the XLA of JAX 0.10 exponential time.
    xla = {"xla_disable_hlo_passes": "fusion"} if impl == "threefry4x32" else {}
    assert_agrees(lambda seed: draw_from_keys(seed, impl), np.uint32(42), xla=xla)


def test_threefry_in_its_older_layout():
    with jax.threefry_partitionable(False):
        assert_agrees(lambda seed: draw_from_keys(seed, "threefry2x32"), np.uint32(42))


@pytest.mark.parametrize("stride", [5, 2**31 - 3, 2**31 - 2, 2**33, 2**63])
def test_words_of_counters_on_both_sides_of_32_bits(stride):
    def words(offset):
        rows, columns = (lax.broadcasted_iota("uint64", (3, 5), axis) for axis in (0, 1))
        counter = np.uint64(stride) * rows + columns
        return counter.astype("uint32") + offset, counter >> 32, counter >> 31

    assert_agrees(words, np.uint32(1))


def test_rng_draws_afresh_in_each_op_trip_branch_and_call():
    draw = lambda: lax.rng_uniform(0.0, 1.0, (50,))  # noqa: E731

    @jax.jit
    def program(flag):
        inner = lambda *_: (0, lax.cond(flag, draw, lambda: draw() / 2))  # noqa: E731
        nested = lax.scan(lambda *_: (0, lax.scan(inner, 0, None, 4)[1]), 0, None, 5)[1]
        return jax.numpy.vstack([draw(), draw(), *nested])

    draws = np.concatenate([program(True), program(True)]).ravel()
    assert len(np.unique(draws)) == 2 * 22 * 50
    assert abs(draws.mean() - 0.5) < 0.05 and abs(np.corrcoef(draws[:-50], draws[50:])[0, 1]) < 0.15


def test_a_loop_that_waits_for_a_draw_ends():
    assert lax.while_loop(lambda x: x < 0.999, lambda _: lax.rng_uniform(0.0, 1.0, ()), 0.0) >= 0.999
