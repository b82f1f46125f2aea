"""One program at many shapes, to look for cliffs. Run with `compare.py braze --module sweeps`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from workloads import WORKLOADS, Program, Workload, normal


def add(group: str, label: object, function: Callable[..., Any], *shapes: tuple[int, ...]) -> None:
    def build() -> Program:
        return function, tuple(normal(*shape) for shape in shapes)

    WORKLOADS.append(Workload(f"{group}_{label}", group, build, 1e-3, x64=False))


def coupled_step(state: Any, noise: Any) -> tuple[Any, Any]:
    state = 0.9 * state + 0.1 * noise * (jnp.roll(state, 1) - state.mean()) / (1 + state * state)
    return state, state


def standardize(x: Any, axes: tuple[int, ...]) -> Any:
    return (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)


for size in 1, 2, 3, 4, 5, 7, 9, 12, 17, 31, 64, 100, 333, 1024, 4096:
    add("scan", size, functools.partial(lax.scan, coupled_step), (size,), (min(10_000, 1_000_000 // size), size))

for width in 1, 2, 3, 4, 5, 7, 8, 9, 13, 17, 31, 33, 70:
    rows = 1_000_003 // width
    add("softmax", width, jax.nn.softmax, (rows, width))
    add("bias", width, lambda x, bias: jnp.tanh(x + bias), (rows, width), (width,))
    add("argmax", width, lambda x: x.argmax(1), (rows, width))

for axes in (0,), (1,), (2,), (3,), (0, 1), (0, 2), (1, 3), (1, 2), (0, 2, 3), (0, 1, 2), (0, 1, 2, 3):
    label = "".join(map(str, axes))
    add("sum", label, functools.partial(jnp.sum, axis=axes), (23, 37, 29, 41))
    add("standardize", label, functools.partial(standardize, axes=axes), (23, 37, 29, 41))
