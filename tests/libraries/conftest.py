"""Runs a whole program, eager parts included, once on each back end."""

import os

import jax
import numpy as np
import pytest

os.environ["KERAS_BACKEND"] = "jax"


@pytest.fixture(autouse=True)
def quick_xla():
    """The libraries call `jax.jit` themselves, so `support.QUICK_XLA` cannot be passed to it."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def results_on(platform, program):
    with jax.default_device(jax.devices(platform)[0]):
        results = program()
    # Libraries return some results in NumPy arrays, so each program also returns JAX arrays that those came from.
    assert {leaf.device.platform for leaf in jax.tree.leaves(results) if isinstance(leaf, jax.Array)} == {platform}
    return jax.device_get(results)


@pytest.fixture
def agreed():
    """Checks a program's results on Braze against those on cpu, and returns them."""

    def check(program, tolerance):
        actual, expected = results_on("braze", program), results_on("cpu", program)
        for (path, got), want in zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True):
            name = f"result{jax.tree_util.keystr(path)}"
            np.testing.assert_allclose(got, want, tolerance, tolerance, equal_nan=False, err_msg=name, strict=True)
        return actual

    return check
