"""Times every workload on a JAX back end beside XLA:CPU, in one process, and checks that the results agree.

    python benchmarks/compare.py braze [--only loops,matmul] [--json results.json]

Ratios are XLA's time over the back end's, so above 1 is better. Compile time is `lowered.compile()`:
JAX's own tracing is left out on both sides. "First result" is the compile and the first call together.
A workload that fails or disagrees makes the exit status 1. `compare.py cpu` shows the noise.
"""

import argparse
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from workloads import WORKLOADS, Workload

ROUNDS = 3
THREADS = int(os.environ.get("BRAZE_NUM_THREADS", os.cpu_count() or 1))


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def call_time(compiled: Callable[..., Any], args: Any) -> float:
    return timed(lambda: jax.block_until_ready(compiled(*args)))[0]


def median_call(compiled: Callable[..., Any], args: Any, budget: float) -> float:
    time.sleep(0.02)  # lets the other back end's threads go idle
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        times.append(call_time(compiled, args))
    return statistics.median(times)


def relative_error(actual: Any, expected: Any) -> float:
    worst = 0.0
    for a, e in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        a, e = np.asarray(a), np.asarray(e)
        if a.shape != e.shape or a.dtype != e.dtype or not np.isfinite(a).all():
            return np.inf
        if jnp.issubdtype(e.dtype, np.inexact):
            worst = max(worst, float(np.abs(a - e).max() / max(np.abs(e).max(), 1e-30)))
        elif (a != e).any():
            return np.inf
    return worst


def measure(work: Workload, devices: list[Any], budget: float) -> dict[str, Any]:
    """Compiles once per device, so that no cache can answer, then alternates timed runs."""
    fn, host_args = work.build()
    compile_s, first_s, programs = [], [], []
    for device in devices:
        args = jax.device_put(host_args, device)
        jax.clear_caches()
        seconds, compiled = timed(jax.jit(fn).lower(*args).compile)
        compile_s.append(seconds)
        first_s.append(seconds + call_time(compiled, args))
        programs.append((compiled, args))
    expected, actual = (compiled(*args) for compiled, args in programs)
    rounds = [[median_call(*program, budget) for program in programs] for _ in range(ROUNDS)]
    run_s = [min(side) for side in zip(*rounds, strict=True)]
    return {"compile_s": compile_s, "first_s": first_s, "run_s": run_s, "error": relative_error(actual, expected)}


def summary(rows: list[dict[str, Any]], key: str) -> float:
    return statistics.geometric_mean(row[key][0] / row[key][1] for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("backend")
    parser.add_argument("--only", default="", help="comma-separated workload or group names")
    parser.add_argument("--module", help="take the workloads from this module instead")
    parser.add_argument("--budget", type=float, default=0.1, help="seconds of timed calls per side and round")
    parser.add_argument("--json", help="also write the rows to this file")
    options = parser.parse_args()
    if options.module:
        WORKLOADS.clear()
        importlib.import_module(options.module)
    only = set(filter(None, options.only.split(",")))
    devices = [jax.devices("cpu")[0], jax.devices(options.backend)[0]]
    # One-off start-up, such as XLA's loading of LAPACK, is no part of any workload's compile time.
    warm_ups: list[Callable[..., Any]] = [jax.lax.linalg.cholesky, jax.lax.exp]
    for device, warm_up in zip(devices, warm_ups, strict=True):
        jax.jit(warm_up)(jax.device_put(np.eye(2, dtype=np.float32), device)).block_until_ready()

    rows, failures = [], []
    print(
        f"{'':26}{'compile ms: XLA':>16}{'ours':>9}{'ratio':>8}{'run ms: XLA':>14}{'ours':>9}{'ratio':>8}{'error':>9}"
    )
    for work in WORKLOADS:
        if only and not only & {work.name, work.group}:
            continue
        try:
            with jax.enable_x64(work.x64):
                row: dict[str, Any] = {"name": work.name, "group": work.group}
                row |= measure(work, devices, options.budget)
        except Exception as error:  # one broken workload must not hide the others
            print(f"{work.name:26}FAILED {str(error).splitlines()[0][:100]}", flush=True)
            failures.append(work.name)
            continue
        (c0, c1), (r0, r1), agrees = row["compile_s"], row["run_s"], row["error"] <= work.tolerance
        print(
            f"{work.name:26}{c0 * 1e3:16.1f}{c1 * 1e3:9.1f}{c0 / c1:8.1f}{r0 * 1e3:14.3f}{r1 * 1e3:9.3f}"
            f"{r0 / r1:8.2f}{row['error']:9.0e}{'' if agrees else '  WRONG'}",
            flush=True,
        )
        if agrees:
            rows.append(row)
        else:
            failures.append(work.name)

    result: dict[str, Any] = {"rows": rows, "failures": failures}
    if rows:
        result |= {key: summary(rows, f"{key}_s") for key in ("compile", "first", "run")}
        result["slowest"] = min(row["run_s"][0] / row["run_s"][1] for row in rows)
        means = "geometric mean: compile {compile:.1f}x, first result {first:.1f}x, run {run:.2f}x"
        print((means + "; slowest run {slowest:.2f}x").format(**result))
    print(f"{len(rows)} passed, {len(failures)} failed")
    if options.json:
        with open(options.json, "w") as file:
            json.dump(result, file, indent=1)
    return 1 if failures or not rows else 0


if __name__ == "__main__":
    sys.exit(main())
