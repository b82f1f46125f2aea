"""Channels stay last between convolutions, whatever order the program has, and no value changes by it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_agrees, small_integers


def convolve(x, features, size=3, stride=1, groups=1):
    """Its results are bounded, so that they stay exact."""
    w = small_integers((features, x.shape[1] // groups, size, size), seed=features)
    return jnp.clip(lax.conv_general_dilated(x, w, (stride, stride), "SAME", feature_group_count=groups), -4, 4)


def pool(x, window=(1, 1, 3, 2)):
    return lax.reduce_window(x, -jnp.inf, lax.max, window, (1, 1, 2, 1), "SAME")


def grouped(x, shape):
    parts = x.reshape(shape)
    return (parts - parts.max(tuple(range(2, parts.ndim)), keepdims=True)).reshape(x.shape)


DIFFERENTIABLE = [
    lambda x: convolve(x, 16),
    lambda x: convolve(x, 24, 1, 2),
    lambda x: convolve(x, x.shape[1], groups=x.shape[1]),
    lambda x: convolve(x, 16, groups=4),
    lambda x: x + convolve(x, x.shape[1]),
    lambda x: x * small_integers((x.shape[1], 1, 1)) + small_integers(x.shape[-1]),
    lambda x: x + small_integers(x.shape),
    lambda x: jnp.concatenate([x, -x[:, :8]], 1),
    lambda x: jnp.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)])[:, ::-1, :, 1:],
    lambda x: x - jnp.clip(x.sum((2, 3), keepdims=True), -2, 2),
    lambda x: x - jnp.clip(x.sum(1, keepdims=True), -2, 2),
    lambda x: x.reshape(len(x), 4, -1, *x.shape[2:]).swapaxes(1, 2).reshape(x.shape),
    lambda x: x.swapaxes(2, 3),
    pool,
]
STEPS = [
    *DIFFERENTIABLE,
    lambda x: pool(x, (1, 2, 2, 1)),
    lambda x: grouped(x, (len(x), 2, -1)),
    lambda x: grouped(x, (len(x), 2, x.shape[1] // 2, -1)),
    lambda x: grouped(x, (len(x) * x.shape[1], 1, *x.shape[2:])),
    lambda x: x + x.argmax(1, keepdims=True).astype(x.dtype),
]


def drawn(seed, choices):
    random = np.random.default_rng(seed)
    steps = [choices[at] for at in [seed % len(choices), *random.integers(len(choices), size=3)]]

    def network(x):
        x = convolve(x, 16)
        for step in steps:
            x = step(x)
        return x

    return network, small_integers((random.integers(1, 3), 8, random.integers(1, 12), random.integers(2, 12)))


@pytest.mark.parametrize("seed", range(40))
def test_random_networks(seed):
    assert_agrees(*drawn(seed, STEPS))


@pytest.mark.parametrize("seed", range(len(DIFFERENTIABLE)))
def test_their_gradients(seed):
    network, x = drawn(seed, DIFFERENTIABLE)
    assert_agrees(jax.grad(lambda x: (network(x) ** 2).sum()), x, ulps=256)


@pytest.mark.parametrize("edges", [(1, 1), (0, 3), (2, 0)])
@pytest.mark.parametrize("shape", [(2, 40, 31, 16), (1, 32, 32, 31), (1, 33, 32, 32), (3, 61, 60, 3)])
def test_a_frame_around_a_large_image(shape, edges):
    assert_agrees(
        lambda x: jnp.pad(x * x, [(0, 0), edges, edges[::-1], (0, 0)], constant_values=7), small_integers(shape)
    )


def test_a_residual_network_transposes_only_at_its_end(tmp_path, monkeypatch):
    def network(x):
        x = pool(convolve(x, 16))
        for _ in range(3):
            x = jax.nn.relu(x + convolve(convolve(x, 16, groups=16) * small_integers((16, 1, 1)), 16, 1))
        return x

    monkeypatch.setenv("BRAZE_DUMP", str(tmp_path))
    jax.jit(network).lower(small_integers((2, 3, 21, 22))).compile()
    core = min(tmp_path.glob("*/*dead_code.txt")).read_text().splitlines()
    assert [line.split()[2] for line in core if "tensor<2x16x" in line] == ["transpose"]


def test_the_elements_of_a_fold_keep_their_order():
    def both(x):
        x = convolve(x, 16)
        return x, lax.reduce_window(x, np.float32(0), lambda a, b: b - a, (1, 2, 2, 1), (1, 1, 1, 1), "VALID")

    x, folded = map(np.asarray, jax.jit(both)(small_integers((1, 8, 5, 6))))
    np.testing.assert_array_equal(folded, x[:, 1:, 1:] - x[:, 1:, :-1] + x[:, :-1, 1:] - x[:, :-1, :-1])
