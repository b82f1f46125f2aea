"""Times programs for several devices under `JAX_PLATFORMS=cpu` and `braze`, and checks that the results agree.

    python benchmarks/devices.py [--only psum_loop,nuts_chains] [--devices 2,4]

Each measurement starts a process with that many devices. Ratios are XLA's time over Braze's. The first call includes
tracing and compiling. `MCMC.run` does both again in each later call, which is timed from the end of its last compile.
A program that disagrees makes the exit status 1.
"""

import argparse
import itertools
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from compare import ROUNDS, call_time, median_call, relative_error
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from workloads import normal

# A function, its arguments, and how far its results may be from XLA's.
Job = tuple[Callable[..., Any], tuple[Any, ...], float]


def mesh() -> Any:
    return jax.make_mesh((jax.device_count(),), ("d",), (AxisType.Auto,))


def put(arrays: Any, *axes: str) -> Any:
    return jax.device_put(arrays, NamedSharding(mesh(), P(*axes)))


def by_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(jax.shard_map(function, mesh=mesh(), in_specs=P("d"), out_specs=P("d"), check_vma=False))


def trivial_call() -> Job:
    return jax.jit(lambda x: x + 1), (put(normal(8 * jax.device_count()), "d"),), 0


def psum_loop() -> Job:
    """1,000 sums of four floats."""

    def average(x: jax.Array) -> Any:
        return lax.fori_loop(0, 1000, lambda _, y: x + lax.psum(y, "d") / (2 * jax.device_count()), x)

    return by_rows(average), (put(normal(jax.device_count(), 4), "d"),), 1e-5


def psum_16mb() -> Job:
    return by_rows(lambda x: lax.psum(x, "d")), (put(normal(jax.device_count(), 1 << 22), "d"),), 1e-6


def small_training() -> Job:
    return training_step([64, 128, 128, 10])


def large_training() -> Job:
    return training_step([784, 512, 512, 10])


def training_step(widths: list[int]) -> Job:
    """SGD on a network of these layers. The batch of 512 is sharded, and the weights are replicated."""
    layers = [(normal(m, n) / m**0.5, normal(n) / 10) for m, n in itertools.pairwise(widths)]

    def loss(layers: Any, x: jax.Array, labels: jax.Array) -> jax.Array:
        for w, b in layers[:-1]:
            x = jax.nn.gelu(x @ w + b)
        scores = jax.nn.log_softmax(x @ layers[-1][0] + layers[-1][1])
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    def step(layers: Any, *batch: jax.Array) -> Any:
        return jax.tree.map(lambda weight, slope: weight - 0.1 * slope, layers, jax.grad(loss)(layers, *batch))

    batch = normal(512, widths[0]), np.arange(512, dtype=np.int32) % 10
    return jax.jit(step), (put(layers), *put(batch, "d")), 1e-4


def nuts_chains() -> Job:
    """`MCMC.run` with a parallel chain on each device: 500 draws after 500 of warm-up, for 45 parameters and 919 rows.

    Chains part ways by rounding, so only the posterior's means are compared.
    """
    from applications import grouped_rows, varying_intercepts
    from numpyro.infer import MCMC, NUTS

    data, chains = grouped_rows(919, np.float32), jax.device_count()
    options = {"num_warmup": 500, "num_samples": 500, "num_chains": chains, "progress_bar": False}

    def sample(key: jax.Array) -> Any:
        mcmc = MCMC(NUTS(varying_intercepts), chain_method="parallel", **options)
        mcmc.run(key, *data)
        return np.asarray(mcmc.get_samples(group_by_chain=True)["slopes"]).mean(1)

    return sample, (jax.random.key(0),), 0.05


JOBS = {job.__name__: job for job in (trivial_call, psum_loop, psum_16mb, small_training, large_training, nuts_chains)}


def measure(name: str, budget: float) -> tuple[float, float, Any, float]:
    """In this process: the time of the first call and of a later one, the results, and their tolerance."""
    function, arguments, tolerance = JOBS[name]()
    first, compiles = call_time(function, arguments), []

    def note_compile(event: str, *_: Any, **__: Any) -> None:
        if event == "/jax/core/compile/backend_compile_duration":
            compiles.append(time.perf_counter())

    def time_since_compile() -> float:
        jax.block_until_ready(function(*arguments))
        return time.perf_counter() - compiles[-1]

    jax.monitoring.register_event_duration_secs_listener(note_compile)
    results = jax.device_get(function(*arguments))
    timer = time_since_compile if compiles else lambda: median_call(function, arguments, budget)
    return first, min(timer() for _ in range(ROUNDS)), results, tolerance


def measure_on(platform: str, devices: str, name: str, budget: float) -> Any:
    environment = os.environ | {"JAX_PLATFORMS": platform, "JAX_NUM_CPU_DEVICES": devices}
    command = [sys.executable, __file__, "--here", "--only", name, "--budget", str(budget)]
    return pickle.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default=",".join(JOBS), help="comma-separated names")
    parser.add_argument("--devices", default="2,4", help="comma-separated counts")
    parser.add_argument("--budget", type=float, default=0.1, help="seconds of timed calls per side and round")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(names := options.only.split(",")) - set(JOBS):
        parser.error(f"there is no {', '.join(sorted(unknown))}, only {', '.join(JOBS)}")
    if options.here:
        pickle.dump(measure(options.only, options.budget), sys.stdout.buffer)
        return 0

    print(f"{'':16} devices  first ms: XLA    Braze   ratio   run ms: XLA     Braze   ratio")
    failures = 0
    for name in names:
        for devices in options.devices.split(","):
            sides = [measure_on(platform, devices, name, options.budget) for platform in ("cpu", "braze")]
            (f0, r0, expected, tolerance), (f1, r1, actual, _) = sides
            agrees = relative_error(actual, expected) <= tolerance
            failures += not agrees
            print(
                f"{name:16}{devices:>8}{f0 * 1e3:15.1f}{f1 * 1e3:9.1f}{f0 / f1:8.1f}{r0 * 1e3:14.3f}{r1 * 1e3:10.3f}"
                f"{r0 / r1:8.2f}{'' if agrees else '  WRONG'}",
                flush=True,
            )
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
