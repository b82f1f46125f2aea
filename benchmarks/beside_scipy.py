"""Times Braze beside SciPy and NumPy, on jobs for which they have routines of their own.

    python benchmarks/beside_scipy.py [--only fft,median]

SciPy's FFTs get as many workers as Braze has threads. The other routines have no threads, so compare those with
`BRAZE_NUM_THREADS=1` too. Ratios are their time over Braze's. Results that disagree make the exit status 1.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
import scipy.sparse
from cliffs import complex_normal, csr, csr_product
from compare import ROUNDS, THREADS, median_call, relative_error
from workloads import integers, normal

TOLERANCE = 1e-4


class Job(NamedTuple):
    name: str
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    args: tuple[np.ndarray, ...]
    # The part of a result on which both sides must agree.
    defined: Callable[[Any], Any] = lambda result: result


def sparse_products() -> Iterator[Job]:
    for name, per_row, x in ("vector", 14, normal(60_000)), ("matrix", 12, normal(20_000, 24)):
        arrays = csr(len(x), per_row)
        matrix = scipy.sparse.csr_array(arrays, shape=(len(x), len(x)))
        yield Job(f"csr times {name}", csr_product, lambda *args, matrix=matrix: matrix @ args[-1], (*arrays, x))


def transforms() -> Iterator[Job]:
    def job(function: str, x: np.ndarray, **options: Any) -> Job:
        name = " ".join(
            [function, x.dtype.name, "x".join(map(str, x.shape)), *map("{}={}".format, options, options.values())]
        )
        theirs = partial(getattr(scipy.fft, function), workers=THREADS, **options)
        return Job(name, partial(getattr(jnp.fft, function), **options), theirs, (x,))

    yield job("fft", complex_normal(1 << 18))
    yield job("fft", complex_normal(500, 1024))
    yield job("fft", complex_normal(300, 1009))
    yield job("ifft", complex_normal(750, 400), axis=0)
    yield job("rfft", normal(100_000, dtype=np.float64))
    yield job("rfft", normal(2000, 400))
    yield job("fft2", complex_normal(512, 512).astype(np.complex128))
    yield job("rfft2", normal(750, 750))
    yield job("rfft2", normal(64, 45, 77, dtype=np.float64))
    yield job("irfft2", complex_normal(750, 376))
    yield job("fftn", complex_normal(60, 64, 70))


def pivot_of(module: Any, x: Any, kth: int, axis: int) -> Any:
    """JAX defines a whole partition as two sorted parts. Only this reads as little of it as NumPy orders."""
    return module.partition(x, kth, axis)[(slice(None),) * axis + (kth,)]


def selections() -> Iterator[Job]:
    for x, axis in (normal(1_000_000), 0), (normal(1000, 1000), 1), (normal(1000, 500, dtype=np.float64), 0):
        label, kth = f"{x.dtype} {'x'.join(map(str, x.shape))} axis={axis}", x.shape[axis] // 3
        ours, theirs = (partial(module.partition, kth=kth, axis=axis) for module in (jnp, np))
        yield Job(f"partition {label}", ours, theirs, (x,), partial(np.take, indices=kth, axis=axis))
        pivot = partial(pivot_of, kth=kth, axis=axis)
        yield Job(f"pivot {label}", partial(pivot, jnp), partial(pivot, np), (x,))
        yield Job(f"median {label}", partial(jnp.median, axis=axis), partial(np.median, axis=axis), (x,))


def flags() -> Iterator[Job]:
    for one_in in 2, 100:
        mask = integers(one_in, 1_000_000) == 0
        yield Job(f"nonzero 1 in {one_in}", partial(jnp.nonzero, size=int(mask.sum())), np.nonzero, (mask,))
    yield Job("packbits", jnp.packbits, np.packbits, (integers(2, 3_000_000) == 0,))


def print_heading() -> None:
    print(f"{'':40}{'run ms: theirs':>16}{'Braze':>9}{'ratio':>8}")


def agrees_when_timed(job: Job, budget: float) -> bool:
    placed = jax.device_put(job.args, jax.devices("braze")[0])
    sides: list[tuple[Callable[..., Any], Any]] = [(job.theirs, job.args), (jax.jit(job.ours), placed)]
    expected, actual = (job.defined(jax.tree.map(np.asarray, function(*args))) for function, args in sides)
    agrees = relative_error(actual, expected) <= TOLERANCE
    theirs, ours = np.min([[median_call(*side, budget) for side in sides] for _ in range(ROUNDS)], axis=0)
    print(f"{job.name:40}{theirs * 1e3:16.3f}{ours * 1e3:9.3f}{theirs / ours:8.2f}{'' if agrees else '  WRONG'}")
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="comma-separated parts of names")
    parser.add_argument("--budget", type=float, default=0.03, help="seconds of timed calls per side and round")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    print_heading()
    jobs = (job for kind in (sparse_products, transforms, selections, flags) for job in kind())
    chosen = (job for job in jobs if any(part in job.name for part in options.only.split(",")))
    return sum(not agrees_when_timed(job, options.budget) for job in chosen) > 0


if __name__ == "__main__":
    sys.exit(main())
