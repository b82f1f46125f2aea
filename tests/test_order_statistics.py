"""Sorts of which little is read, which Braze turns into selections."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_agrees, sample


def with_ties(shape, dtype):
    """Has zeros of both signs, which a stable sort keeps in their order."""
    return (np.round(sample(shape) * 2) * np.sign(sample(shape, seed=1))).astype(dtype)


PARTS = {
    "median": lambda x: jnp.median(x, 0),
    "quantiles": lambda x: jnp.quantile(x, jnp.array([0.25, 0.5]), 0, method="lower"),
    "quantile of each": lambda x: jax.vmap(jnp.quantile, (1, 0))(x, jnp.array([0.0, 0.5, 1.0])),
    "rank from data": lambda x: jnp.argsort(x, 0)[x[0, 0].astype(int) + 200],
    "least": lambda x: jnp.argsort(x, 0)[:9],
    "greatest": lambda x: jnp.argsort(x, 0)[-9:],
    "descending": lambda x: jnp.argsort(x, 0, descending=True)[:9],
    "pivot": lambda x: jnp.partition(x, 150, 0)[150],
    "last of a top-k": lambda x: lax.top_k(x.T, 200)[1][:, -1],
}


@pytest.mark.parametrize("name", PARTS)
def test_a_part_of_a_sort_is_selected(name):
    x = with_ties((400, 3), "float32")
    assert_agrees(PARTS[name], x)
    assert "Sort" not in jax.jit(PARTS[name]).lower(x).compile().as_text()


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("shape", [(3, 100), (20_000,)])
def test_partitions_are_those_of_cpu(shape, dtype):
    kth = shape[-1] // 3
    assert_agrees(lambda x: (jnp.partition(x, kth), jnp.argpartition(x, kth)), with_ties(shape, dtype))


@pytest.mark.parametrize(("length", "is_sorted"), [((1 << 18) - 1, True), (1 << 18, False)])
def test_the_indices_of_half_of_a_very_long_row_need_no_whole_sort(length, is_sorted):
    def top(x):
        return lax.top_k(x, length // 2)

    x = with_ties((length,), "float32")
    assert_agrees(top, x)
    assert ("Sort" in jax.jit(top).lower(x).compile().as_text()) == is_sorted
