"""Control flow, JAX's transformations and random numbers agree with the cpu back end."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from numpy.testing import assert_array_equal
from support import FLOATS, assert_agrees, sample


def collatz_steps(start):
    def step(state):
        value, count = state
        return lax.cond(value % 2 == 0, lambda v: v // 2, lambda v: 3 * v + 1, value), count + 1

    return lax.while_loop(lambda state: state[0] > 1, step, (start, 0))[1]


def test_while_and_cond():
    starts = np.arange(1, 30, dtype=np.int32)
    assert_agrees(lambda starts: (lax.map(collatz_steps, starts), jax.vmap(collatz_steps)(starts)), starts)


def test_switch_clamps_its_index():
    def function(indices, x):
        return lax.map(lambda index: lax.switch(index, [jnp.negative, jnp.flip, jnp.sort, lambda x: x], x), indices)

    assert_agrees(function, np.arange(-1, 6, dtype=np.int32), sample(9))


def test_a_wide_switch_whose_branches_capture_values_of_their_own():
    def function(indices, x, scales):
        branches = [lambda x, scale=scale: x * scale for scale in scales]
        return lax.map(lambda index: lax.switch(index, branches, x), indices)

    indices, x, scales = np.arange(-1, 152, dtype=np.int32), sample(3), sample(150)
    assert_array_equal(jax.jit(function)(indices, x, list(scales)), scales[indices.clip(0, 149), None] * x)


@pytest.mark.parametrize("length", [0, 1, 5])
def test_carries_that_swap_and_repeat(length):
    def function(a, b, count):
        return lax.fori_loop(0, count, lambda i, c: (c[1], c[0], c[0], c[3].at[i].set(c[2][i])), (a, b, a, b))

    assert_agrees(function, sample(300), sample(300, seed=1), length)


@pytest.mark.parametrize("options", [{}, {"reverse": True}, {"unroll": 3}], ids=str)
def test_the_gradient_of_a_scan(options):
    def loss(weights, inputs):
        def step(state, x):
            state = jnp.tanh(weights @ state + x) * jax.nn.sigmoid(x)
            return state, state.sum()

        last, sums = lax.scan(step, jnp.zeros(6), inputs, **options)
        return last.max() + (sums**2).mean()

    assert_agrees(jax.value_and_grad(loss, (0, 1)), sample((6, 6)) / 3, sample((10, 6), seed=1), ulps=64)


def test_nested_and_associative_scans():
    def function(x):
        def row(total, values):
            return lax.scan(lambda total, value: (total * 3 + value, total), total, values)

        return lax.scan(row, x[0, 0], x), lax.associative_scan(jnp.maximum, x, axis=1)

    assert_agrees(function, sample((5, 13), "int32"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.usefixtures("x64")
def test_per_example_gradients_of_attention(dtype):
    @jax.checkpoint
    def loss(table, tokens):
        x = jax.nn.standardize(table[tokens])
        weights = jax.nn.softmax(x @ x.T / 8, where=jnp.tri(len(tokens), dtype=bool))
        logits = jax.nn.gelu(weights @ x, approximate=False) @ table.T
        return -jax.nn.log_softmax(logits)[jnp.arange(len(tokens)), jnp.roll(tokens, 1)].mean()

    tokens = sample((3, 5), "uint32") % 11
    assert_agrees(jax.vmap(jax.value_and_grad(loss), (None, 0)), sample((11, 8), dtype), tokens, ulps=128)


def test_second_derivatives_of_whole_primitives():
    def function(x):
        return (lax.lgamma(x) * lax.erfc(x) + lax.logistic(x) * lax.erf_inv(x / 4) + lax.atan(lax.exp2(x))).sum()

    assert_agrees(jax.hessian(function), np.linspace(0.5, 3, 7, dtype=np.float32), ulps=256)


def test_calls_composites_barriers_and_constants():
    table = sample((40, 40))
    twice = lax.composite(lambda x: x + x, "test.twice")
    inner = jax.jit(lambda x: lax.optimization_barrier(twice(x)) - table)
    assert_agrees(lambda x: (inner(inner(x)), x, table), sample((40, 40), seed=1))


def test_sharding_on_one_device_changes_nothing():
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("data",)), jax.P("data"))
    x = jax.device_put(np.arange(4), sharding)
    assert_array_equal(jax.jit(lambda x: lax.with_sharding_constraint(x + 1, sharding))(x), [1, 2, 3, 4])


def test_eager_ops():
    x = jnp.arange(12.0).reshape(3, 4)
    gradient = jax.grad(lambda x: (x.at[0].set(1) ** 2).sum())(x)
    assert gradient.device == jax.devices()[0]
    assert gradient.tolist() == [[0] * 4, [8, 10, 12, 14], [16, 18, 20, 22]]


@pytest.mark.usefixtures("x64")
def test_random_bits_are_identical():
    def function(seed):
        key = random.fold_in(random.key(seed), 3)
        keys = random.split(key, 3)
        return {
            "keys": random.key_data(keys),
            "bits": [random.bits(key, (3, 7), dtype) for dtype in ["uint8", "uint32", "uint64"]],
            "batched": jax.vmap(lambda key: random.randint(key, (5,), -3, 100))(keys),
            "uniform": random.uniform(key, (33,), "float32"),
            "permutation": random.permutation(key, 20),
        }

    assert_agrees(function, 42)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.usefixtures("x64")
def test_normal_samples(dtype):
    # XLA's inverse error function loses several digits in the tails.
    assert_agrees(lambda seed: random.normal(random.key(seed), (67,), dtype), 7, ulps=2 if "16" in dtype else 64)


def test_samplers_with_loops_and_choices():
    def function(seed):
        key = random.key(seed)
        return random.gamma(key, jnp.array([0.5, 2, 9])), random.categorical(key, jnp.arange(4.0), shape=(9,))

    assert_agrees(function, 7, ulps=256)


@pytest.mark.parametrize("version", [0, 1])
@pytest.mark.parametrize("name", ["chlo.tan", "chlo.erf", "chlo.negate"])
def test_a_composite_of_the_users_means_its_decomposition_whatever_its_name(name, version):
    assert jax.jit(lax.composite(lambda x: x + 1, name, version))(np.float32(2)) == 3
