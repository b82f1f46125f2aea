"""Trains a small classifier on Braze and on XLA:CPU, and prints how long each takes to compile and to step."""

import itertools
import statistics
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# Side by side, to compare them. To run a program on Braze, `braze.use()` is all that it takes.
jax.config.update("jax_platforms", "braze,cpu")

CLASSES = 3
WIDTHS = (2, 32, 32, CLASSES)
STEPS = 500
LEARNING_RATE = 0.1
MOMENTUM = 0.9

Layers = list[tuple[Any, Any]]


class Run(NamedTuple):
    first_loss: float
    last_loss: float
    compile_seconds: float
    step_seconds: float


def spirals(rng: np.random.Generator, count: int = 256) -> tuple[np.ndarray, np.ndarray]:
    """Points on one spiral arm per class."""
    labels = rng.integers(CLASSES, size=count, dtype=np.int32)
    radius = rng.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / CLASSES + 5 * radius + rng.normal(0, 0.15, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype(np.float32), labels


def initial_layers(rng: np.random.Generator) -> Layers:
    return [
        (rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32), np.zeros(outputs, np.float32))
        for inputs, outputs in itertools.pairwise(WIDTHS)
    ]


def loss(layers: Layers, points: jax.Array, labels: jax.Array) -> jax.Array:
    *hidden, (last_weights, last_bias) = layers
    for weights, bias in hidden:
        points = jax.nn.gelu(points @ weights + bias)
    log_probabilities = jax.nn.log_softmax(points @ last_weights + last_bias)
    return -jnp.take_along_axis(log_probabilities, labels[:, None], axis=1).mean()


def step(layers: Layers, velocity: Layers, points: jax.Array, labels: jax.Array) -> tuple[Layers, Layers, jax.Array]:
    value, gradient = jax.value_and_grad(loss)(layers, points, labels)
    velocity = jax.tree.map(lambda old, new: MOMENTUM * old + new, velocity, gradient)
    return jax.tree.map(lambda weight, speed: weight - LEARNING_RATE * speed, layers, velocity), velocity, value


def train(backend: str) -> Run:
    rng = np.random.default_rng(0)
    layers = initial_layers(rng)
    host_arrays = layers, jax.tree.map(np.zeros_like, layers), spirals(rng)
    layers, velocity, data = jax.device_put(host_arrays, jax.devices(backend)[0])

    # A back end's one-off start-up, and JAX's tracing, are no part of the compile time.
    jax.jit(jnp.negative)(data[0]).block_until_ready()
    lowered = jax.jit(step).lower(layers, velocity, *data)
    start = time.perf_counter()
    compiled = lowered.compile()
    compile_seconds = time.perf_counter() - start

    losses, step_seconds = [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        layers, velocity, value = compiled(layers, velocity, *data)
        value.block_until_ready()
        step_seconds.append(time.perf_counter() - start)
        losses.append(float(value))
    return Run(losses[0], losses[-1], compile_seconds, statistics.median(step_seconds))


def main() -> None:
    ours, theirs = train("braze"), train("cpu")
    print(f"{'':10}{'first loss':>12}{'last loss':>12}{'compile ms':>12}{'step ms':>12}")
    for name, run in ("Braze", ours), ("XLA:CPU", theirs):
        times = f"{run.compile_seconds * 1e3:12.1f}{run.step_seconds * 1e3:12.3f}"
        print(f"{name:10}{run.first_loss:12.4f}{run.last_loss:12.4f}{times}")
    compile_ratio, step_ratio = theirs.compile_seconds / ours.compile_seconds, theirs.step_seconds / ours.step_seconds
    print(f"{'speed-up':34}{compile_ratio:11.1f}x{step_ratio:11.1f}x")


if __name__ == "__main__":
    main()
