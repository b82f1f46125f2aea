"""Measures what preparing weights once gains: a function that closes over them, against one that takes them.

    uv run benchmarks/weights.py
    uv run benchmarks/weights.py --models mlp --rows 1,8 --dtypes float32,bfloat16 --transposed

The two take turns, and each figure is the median of its calls.
"""

import argparse
import functools
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import braze
import jax
import jax.numpy as jnp
import numpy as np

Linear = Callable[[jax.Array, Any], jax.Array]
HEADS = 8


def mlp(linear: Linear, layers: list[Any], x: jax.Array) -> jax.Array:
    for up, down in layers:
        x = jax.nn.relu(linear(jax.nn.relu(linear(x, up)), down))
    return x


def transformer(linear: Linear, layers: list[Any], x: jax.Array) -> jax.Array:
    for attention, projection, up, down in layers:
        heads = linear(jax.nn.standardize(x), attention).reshape(len(x), 3, HEADS, -1)
        x += linear(jax.nn.dot_product_attention(*jnp.unstack(heads, axis=1)).reshape(x.shape), projection)
        x += linear(jax.nn.gelu(linear(jax.nn.standardize(x), up)), down)
    return x


# The inputs and outputs of each matrix of a layer, and the number of layers.
MODELS = {
    "mlp": (mlp, [(1024, 1024), (1024, 1024)], 2),
    "transformer": (transformer, [(512, 1536), (512, 512), (512, 2048), (2048, 512)], 6),
}


def medians(calls: list[Callable[[], Any]], seconds: float) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for call, own in zip(calls, times, strict=True):
            # The other's copy of the weights has just been through the caches.
            call()
            for _ in range(4):
                start = time.perf_counter()
                call().block_until_ready()
                own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def measure(name: str, dtype: str, rows: list[int], transposed: bool, seconds: float) -> None:
    (model, shapes, depth), rng = MODELS[name], np.random.default_rng(0)

    def parameters(inputs: int, outputs: int) -> tuple[jax.Array, jax.Array]:
        matrix = rng.standard_normal((outputs, inputs) if transposed else (inputs, outputs), np.float32) / inputs**0.5
        return jnp.asarray(matrix, dtype), jnp.asarray(rng.standard_normal(outputs), dtype)

    def linear(x: jax.Array, weights: Any) -> Any:
        return x @ (weights[0].T if transposed else weights[0]) + weights[1]

    layers = [[parameters(*shape) for shape in shapes] for _ in range(depth)]
    taking, closed = jax.jit(functools.partial(model, linear)), jax.jit(functools.partial(model, linear, layers))
    for count in rows:
        x = jnp.asarray(rng.standard_normal((count, shapes[0][0])), dtype)
        tolerance = 1e-3 if dtype == "float32" else 0.5
        np.testing.assert_allclose(np.asarray(closed(x), float), np.asarray(taking(layers, x), float), atol=tolerance)
        before, after = medians([functools.partial(taking, layers, x), functools.partial(closed, x)], seconds)
        print(f"{name:<12}{dtype:<10}{count:>5}{before * 1e3:>12.3f}{after * 1e3:>12.3f}{before / after:>8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", default=",".join(MODELS))
    parser.add_argument("--rows", default="1,8,128")
    parser.add_argument("--dtypes", default="float32")
    parser.add_argument("--transposed", action="store_true", help="store each matrix as PyTorch does, outputs first")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long each row of the table is timed")
    options = parser.parse_args()
    braze.use()
    print(f"{'model':<12}{'dtype':<10}{'rows':>5}{'taken, ms':>12}{'closed, ms':>12}{'gain':>8}")
    for name, dtype in itertools.product(options.models.split(","), options.dtypes.split(",")):
        measure(name, dtype, [int(count) for count in options.rows.split(",")], options.transposed, options.seconds)


if __name__ == "__main__":
    main()
