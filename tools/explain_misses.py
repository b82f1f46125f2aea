"""Recomputes in higher precision the public tests of StableHLO that Braze misses, to show that rounding is the cause.

    python tools/explain_misses.py path/to/stablehlo/tests

It prints how far Braze's result and the file's expected one are from the precise one, in units of the dtype's epsilon.
An elementwise function is measured against each element's magnitude. A sum can cancel, so it is measured against the
largest result. The exit status is 1 if Braze is further than 3 such units.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import mpmath  # type: ignore[import-untyped]
import numpy as np

Array = np.ndarray[Any, Any]


def each(function: Callable[..., Any]) -> Callable[..., Array]:
    """For operands of 32 bits, whose results a double holds with 29 bits to spare."""
    return np.vectorize(lambda *values: complex(function(*map(complex, values))))


def grouped_convolution(x: Array, kernel: Array) -> Array:
    """Three groups of four features, with the taps two apart."""
    patches = np.lib.stride_tricks.sliding_window_view(x, 5, axis=2)[..., ::2]
    return np.asarray(np.einsum("bfpk,fk->bfp", patches.repeat(4, axis=1), kernel[:, 0]))


def right_upper_solve(a: Array, b: Array) -> Array:
    x = np.zeros_like(b)
    for column in range(a.shape[-1]):
        x[..., column] = (b[..., column] - (x * a[:, None, :, column]).sum(-1)) / a[:, None, column, column]
    return x


def added_to_second_row(x: Array, updates: Array) -> Array:
    return np.asarray(x + updates.sum(1, keepdims=True) * (np.arange(x.shape[1]) == 1)[:, None])


def inverse_erf(x: complex) -> Any:
    return mpmath.erfinv(x.real) if abs(x) <= 1 else np.nan


# For each file: the precise result, and whether it is elementwise.
MISSES: dict[str, tuple[Callable[..., Array], bool]] = {
    "conv_general_dilated_float32_2_3_9_float32_12_1_3": (grouped_convolution, False),
    "cosh_float32_20_20_chlo": (each(mpmath.cosh), True),
    "cumlogsumexp_float16_8_9": (lambda x: np.log(np.exp(x).cumsum(0)), False),
    "cumprod_complex64_8_9": (lambda x: x.cumprod(0), True),
    "cumsum_bfloat16_8_9": (lambda x: x.cumsum(0), False),
    "erf_inv_float32_20_20_chlo": (each(inverse_erf), True),
    "fft_complex128_14_15_16_17": (lambda x: np.fft.irfft(x, 33), False),
    "fft_complex64_14_15_16_17": (lambda x: np.fft.irfftn(x, (15, 16, 32), (1, 2, 3)), False),
    "fft_float32_14_15_16_17": (np.fft.rfft, False),
    "fft_float64_14_15_16_17": (np.fft.rfft, False),
    "pow_complex64_20_30_complex64_20_30": (each(mpmath.power), True),
    "scatter_add_float16_3_5_4_float16_3_2_4": (added_to_second_row, False),
    "sin_complex64_20_20": (each(mpmath.sin), True),
    "sinh_float32_20_20_chlo": (each(mpmath.sinh), True),
    "triangular_solve_float32_2_8_8_float32_2_10_8": (right_upper_solve, False),
}


def run(file: Path, entry: str) -> list[Array]:
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory) / "results.npz"
        subprocess.run([sys.executable, "-m", "braze", "run", file, "--entry", entry, "-o", output], check=True)
        with np.load(output) as results:
            # NumPy saves bfloat16 as void.
            return [array.view(jnp.bfloat16) if array.dtype.kind == "V" else array for array in results.values()]


def distance(result: Array, precise: Array, is_elementwise: bool) -> float:
    scale = np.abs(precise) if is_elementwise else np.abs(precise).max()
    is_finite = np.isfinite(precise)
    if (np.isfinite(result) != is_finite).any():
        return np.inf
    epsilon = float(jnp.finfo(result.dtype).eps)  # type: ignore[no-untyped-call]
    return float((np.abs(result - precise) / scale)[is_finite].max()) / epsilon


def main() -> int:
    if np.finfo(np.longdouble).nmant < 63:
        sys.exit("this needs a long double that is wider than a double")
    are_explained = []
    print(f"{'':52}{'Braze':>8}{'expected':>10}")
    for name, (compute, is_elementwise) in MISSES.items():
        file = Path(sys.argv[1]) / "testdata" / f"{name}.mlir"
        precise = compute(*(x.astype(np.result_type(x, np.longdouble)) for x in run(file, "inputs")))
        ours, theirs = (distance(run(file, entry)[0], precise, is_elementwise) for entry in ("main", "expected"))
        print(f"{name:52}{ours:8.2f}{theirs:10.2f}")
        are_explained.append(ours <= 3)
    return 0 if all(are_explained) else 1


if __name__ == "__main__":
    sys.exit(main())
