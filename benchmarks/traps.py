"""Times every workload on Braze with `BRAZE_TRAPS=all` and without, in one process.

    python benchmarks/traps.py [--only loops,matmul] [--module applications]
    python benchmarks/traps.py --sampler [--draws 1000]

With `--sampler` it times NumPyro's NUTS on a hierarchical model with a planted bug, under `errstate(all="warn")` and
without, and checks that the bug's line is named.

Ratios are the time with traps over the time without. An alarm, or a bit that differs, makes the exit status 1.
"""

import argparse
import importlib
import inspect
import os
import statistics
import sys
import warnings
from typing import Any

import braze
import jax
import jax.numpy as jnp
import numpy as np
from compare import call_time, median_call, timed
from workloads import WORKLOADS, Workload

ROUNDS, BUDGET = 7, 0.03


def discarding_loop(width: int, trips: int) -> Workload:
    """On every trip, a logarithm gives NaN and a select discards it."""

    def step(x: jax.Array, sign: jax.Array) -> tuple[jax.Array, None]:
        return 0.5 * x + jnp.where(sign * x > 0, jnp.log(sign * x), 1.0) * 0.01 + 1, None

    def build() -> tuple[Any, Any]:
        signs = -np.ones((trips, width), np.float32)
        signs[:, 1::2] = 1
        return lambda x, signs: jax.lax.scan(step, x, signs)[0], (np.ones(width, np.float32), signs)

    return Workload(f"discard_nan_{width}", "discarding", build, tolerance=0.0, x64=False)


def measure(work: Workload) -> list[float]:
    """Gives the seconds of a compile with its first call, and then of a later call, each without and with traps."""
    function, host_arguments = work.build()
    arguments = jax.device_put(host_arguments)
    programs, first_s = [], []
    for traps in "", "all":
        os.environ["BRAZE_TRAPS"] = traps
        jax.clear_caches()
        seconds, compiled = timed(jax.jit(function).lower(*arguments).compile)
        first_s.append(seconds + call_time(compiled, arguments))
        programs.append(compiled)
    os.environ["BRAZE_TRAPS"] = ""
    plain, trapped = ([np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(own(*arguments))] for own in programs)
    if plain != trapped:
        raise ValueError("the results differ")
    rounds = [[median_call(compiled, arguments, BUDGET) for compiled in programs] for _ in range(ROUNDS)]
    return first_s + [min(side) for side in zip(*rounds, strict=True)]


def buggy_model(group: Any, x: Any, y: Any) -> None:
    import numpyro
    import numpyro.distributions as dist

    mean = numpyro.sample("mean", dist.Normal(0, 5))
    variance = numpyro.sample("variance", dist.Normal(1, 1))
    spread = jnp.sqrt(variance)  # The bug: this prior lets the variance be negative.
    noise = numpyro.sample("noise", dist.Exponential(1))
    slopes = numpyro.sample("slopes", dist.Normal(0, 1).expand([x.shape[1]]).to_event(1))
    with numpyro.plate("groups", 37):
        offsets = numpyro.sample("offsets", dist.Normal(0, 1))
    with numpyro.plate("rows", len(x)):
        numpyro.sample("y", dist.Normal(mean + spread * offsets[group] + x @ slopes, noise), obs=y)


def measure_sampler(draws: int) -> int:
    """Each run is all that a user waits for: tracing, compiling, warm-up and as many draws."""
    from numpyro.infer import MCMC, NUTS, init_to_value

    random = np.random.default_rng(0)
    group, x = random.integers(37, size=919), random.normal(size=(919, 5))
    data = jax.device_put(
        (group, x, random.normal(size=37)[group] + x @ random.normal(size=5) + random.normal(size=919))
    )

    def run(action: Any) -> tuple[float, list[bytes], set[tuple[str, int]]]:
        jax.clear_caches()
        kernel = NUTS(buggy_model, init_strategy=init_to_value(values={"variance": 1.0}))
        sampler = MCMC(kernel, num_warmup=draws, num_samples=draws, progress_bar=False)
        with warnings.catch_warnings(record=True) as caught, braze.errstate(all=action):
            warnings.simplefilter("always", RuntimeWarning)
            seconds, _ = timed(lambda: sampler.run(jax.random.key(0), *data))
        bits = [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(sampler.get_samples())]
        return seconds, bits, {(own.filename, own.lineno) for own in caught}

    rounds = [[run(action) for action in (None, "warn")] for _ in range(3)]
    plain, warned = (min(seconds for seconds, *_ in side) for side in zip(*rounds, strict=True))
    (_, expected, _), (_, actual, lines) = rounds[-1]
    source, first = inspect.getsourcelines(buggy_model)
    is_named = (__file__, first + next(number for number, line in enumerate(source) if "The bug" in line)) in lines
    print(f"NUTS: {plain:.2f} s, with warnings {warned:.2f} s, ratio {warned / plain:.2f}")
    print(f"{len(lines)} lines warned; the bug's is among them: {is_named}; the same bits: {actual == expected}")
    return 0 if is_named and actual == expected else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="comma-separated workload or group names")
    parser.add_argument("--module", help="take the workloads from this module instead")
    parser.add_argument("--sampler", action="store_true", help="time NUTS with warnings instead")
    parser.add_argument("--draws", type=int, default=1000, help="the sampler's draws, and its steps of warm-up")
    options = parser.parse_args()
    if options.module:
        WORKLOADS.clear()
        importlib.import_module(options.module)
    only = set(filter(None, options.only.split(",")))
    braze.use()
    if options.sampler:
        return measure_sampler(options.draws)

    ratios, failures = [], 0
    print(f"{'':32}{'first result ms':>16}{'traps':>9}{'run ms':>12}{'traps':>9}{'ratio':>8}")
    for work in [*WORKLOADS, *(discarding_loop(width, 400_000 // width) for width in (1, 16, 1000))]:
        if only and not only & {work.name, work.group}:
            continue
        try:
            with jax.enable_x64(work.x64):
                first, first_trapped, run, run_trapped = (seconds * 1e3 for seconds in measure(work))
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            print(f"{work.name:32}FAILED {error}", flush=True)
            failures += 1
            continue
        times = f"{first:16.1f}{first_trapped:9.1f}{run:12.3f}{run_trapped:9.3f}"
        print(f"{work.name:32}{times}{run_trapped / run:8.2f}", flush=True)
        ratios += [run_trapped / run] if work.group != "discarding" else []
    if ratios:
        print(
            f"{len(ratios)} workloads: geometric mean {statistics.geometric_mean(ratios):.3f}, most {max(ratios):.2f}"
        )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
