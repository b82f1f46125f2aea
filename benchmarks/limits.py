"""Shows how far the main kernels are from what one core of this machine can do, in f32.

    taskset -c 0 python benchmarks/limits.py

The limit for products is a loop of independent FMAs on the widest vectors, which needs a C compiler. It is NumPy's
`max` for what only reads, and NumPy's `copyto` for the rest. Each figure is the median of calls that alternate with it.
"""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any

import braze
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scaling import diffuse, seconds_of
from workloads import normal

ROUNDS = 25

PEAK_SOURCE = """
#define SUMS 12
#define LANES (__BIGGEST_ALIGNMENT__ / 4)
typedef float vector __attribute__((vector_size(4 * LANES)));
volatile vector source, sink;

void multiply_and_add(long flops) {
  vector sums[SUMS], factor = source;
  for (int i = 0; i < SUMS; ++i) sums[i] = source;
  for (; flops > 0; flops -= 2 * SUMS * LANES)
    for (int i = 0; i < SUMS; ++i) sums[i] = sums[i] * factor + factor;
  for (int i = 0; i < SUMS; ++i) sink = sums[i];
}
"""


def build_peak_loop() -> Any:
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        command = ["cc", "-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", "-xc", "-", "-o"]
        subprocess.run([*command, library.name], input=PEAK_SOURCE, text=True, check=True)
        return ctypes.CDLL(library.name).multiply_and_add


def race(name: str, kernel: Any, arguments: Any, limit: Callable[[], Any], amount: int, unit: str) -> None:
    """Both sides do `amount` operations, or move as many bytes."""
    kernel, arguments = jax.jit(kernel), jax.device_put(arguments)
    sides = [lambda: kernel(*arguments).block_until_ready(), limit]
    own, best = amount / 1e9 / np.median([[seconds_of(side) for side in sides] for _ in range(ROUNDS)], axis=0)
    print(f"{name:46}{own:8.1f}{best:8.1f} {unit:8}{own / best:5.0%}", flush=True)


def main() -> None:
    braze.use()
    peak = build_peak_loop()

    def computes(name: str, kernel: Any, flops: int, *arguments: Any) -> None:
        race(name, kernel, arguments, lambda: peak(ctypes.c_long(flops)), flops, "GFLOP/s")

    def reads(name: str, kernel: Any, x: Any, *others: Any) -> None:
        race(name, kernel, (x, *others), x.max, x.nbytes, "GB/s")

    def rewrites(name: str, kernel: Any, x: Any) -> None:
        copy = x.copy()
        race(name, kernel, (x,), lambda: np.copyto(copy, x), 2 * x.nbytes, "GB/s")

    def convolve(x: Any, w: Any) -> Any:
        return lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))

    print(f"{'':46}{'Braze':>8}{'limit':>8}")
    computes("Product, 1024 cubed", jnp.matmul, 2 * 1024**3, normal(1024, 1024), normal(1024, 1024))
    images, filters = normal(16, 32, 32, 64), normal(3, 3, 64, 64)
    computes("3x3 convolution, 16x32x32x64 to 64 channels", convolve, 2 * 16 * 32 * 32 * filters.size, images, filters)
    reads("Matrix times vector, 4096x8192", jnp.matmul, normal(4096, 8192), normal(8192))
    reads("Column sums, 4096x8192", lambda x: x.sum(0), normal(4096, 8192))
    rewrites("Five-point stencil, 4001x4003", diffuse, normal(4001, 4003))
    rewrites("Softmax, 8192x2048", jax.nn.softmax, normal(8192, 2048))
    rewrites("Transpose, 4001x4003", jnp.transpose, normal(4001, 4003))


if __name__ == "__main__":
    main()
