"""Sums, scans and scatters on both sides of the lengths at which their accumulators change.

python benchmarks/compare.py braze --module folds
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workloads import Program, integers, normal, workload

DTYPES = {"bf16": jnp.bfloat16, "f32": np.float32, "f64": np.float64}


def add(name: str, dtype: str, function: Callable[..., Any], *arguments: Callable[[], Any]) -> None:
    """XLA rounds a sum of narrow floats at each step, and stalls, so those results need only be finite."""

    def build() -> Program:
        arrays = [argument() for argument in arguments]
        return function, tuple(x.astype(DTYPES[dtype]) if x.dtype.kind == "f" else x for x in arrays)

    build.__name__ = f"{name}_{dtype}"
    workload(name.split("_")[0], 1e6 if dtype == "bf16" else 1e-3, x64=dtype == "f64")(build)


def scan(dtype: str, shape: tuple[int, ...], axis: int) -> None:
    add(f"scan_{'x'.join(map(str, shape))}@{axis}", dtype, lambda x: lax.cumsum(x, axis), lambda: normal(*shape))


def scatter(dtype: str, updates: int, rows: int, width: int, reached: int = 0) -> None:
    add(
        f"scatter_{updates}x{width}>{rows}{'!' if reached else ''}",
        dtype,
        lambda x, at: jax.ops.segment_sum(x, at, rows),
        lambda: normal(updates, width),
        lambda: integers(reached or rows, updates),
    )


def reduction(name: str, dtype: str, initial: tuple[float, ...], body: Callable[..., Any]) -> None:
    def fold(x: jax.Array) -> Any:
        return lax.reduce((x,) * len(initial), tuple(np.array(value, x.dtype) for value in initial), body, (0,))

    add(f"reduce_{name}", dtype, fold, lambda: np.abs(normal(100_000)))


def online_softmax(a: Any, b: Any) -> Any:
    peak = jnp.maximum(a[0], b[0])
    return peak, a[1] * jnp.exp(a[0] - peak) + b[1] * jnp.exp(b[0] - peak)


for dtype in DTYPES:
    for shape, axis in [((2000, 128), 1), ((2000, 129), 1), ((128, 2000), 0), ((129, 2000), 0), ((4096, 512), 0)]:
        scan(dtype, shape, axis)
    for length in 4096, 4097, 1_000_000:
        scan(dtype, (length,), 0)
    scatter(dtype, 200_000, 5000, 1)
    scatter(dtype, 40_000, 5000, 32)
    scatter(dtype, 50_000, 100_000, 1)
    scatter(dtype, 50_000, 101_000, 1)
    scatter(dtype, 256, 5000, 64)
    scatter(dtype, 257, 5000, 64)
    scatter(dtype, 2048, 20_000, 128, reached=4)
    reduction("range", dtype, (np.inf, -np.inf), lambda a, b: (jnp.minimum(a[0], b[0]), jnp.maximum(a[1], b[1])))
    reduction("two_sums", dtype, (0, 0), lambda a, b: (a[0] + b[0], a[1] + b[1]))
    reduction("logaddexp", dtype, (-np.inf,), lambda a, b: (jnp.logaddexp(a[0], b[0]),))
    reduction("softmax", dtype, (0, 0), online_softmax)
