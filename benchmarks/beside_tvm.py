"""Builds and runs the two kernels of `examples/schedules.py` in Braze and in Apache TVM, with the same loops.

    PYTHONPATH=examples uv run --with apache-tvm benchmarks/beside_tvm.py

A build goes from the definition, through the schedule, to something to call. Ratios are TVM's time over Braze's.
"""

import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import schedules
import tvm
from schedules import BAND, BLOCK_COLUMNS, BLOCK_ROWS, COLUMNS, LANES, ROWS, SIDE, STRIP, UNROLLED, seconds
from tvm import s_tir, te


def vectorize(schedule: Any, loop: Any) -> None:
    """TVM makes one vector of a whole loop, so a long one has to be split."""
    schedule.vectorize(schedule.split(loop, [None, LANES])[1])


def product() -> Any:
    a, b = (te.placeholder((SIDE, SIDE), name=name) for name in "ab")
    k = te.reduce_axis((0, SIDE))
    c = te.compute((SIDE, SIDE), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")

    schedule = s_tir.Schedule(te.create_prim_func([a, b, c]))
    block = schedule.get_sblock("c")
    store, strip = schedule.cache_write(block, 0, "global"), schedule.cache_read(block, 1, "global")
    i, j, k = schedule.get_loops(block)
    i_block, i = schedule.split(i, [None, BLOCK_ROWS])
    j_strip, j_block, j = schedule.split(j, [None, STRIP // BLOCK_COLUMNS, BLOCK_COLUMNS])
    k_outer, k_inner = schedule.split(k, [None, UNROLLED])
    schedule.reorder(j_strip, i_block, j_block, k_outer, k_inner, i, j)
    schedule.reverse_compute_at(store, j_block)
    schedule.compute_at(strip, j_strip)
    schedule.parallel(j_strip)
    schedule.unroll(k_inner)
    for rows, columns in (i, j), schedule.get_loops(store)[-2:]:
        schedule.unroll(rows)
        schedule.vectorize(columns)
    vectorize(schedule, schedule.get_loops(strip)[-1])
    schedule.decompose_reduction(block, k_outer)
    return schedule


def blur() -> Any:
    image = te.placeholder((ROWS + 2, COLUMNS + 2))
    across = te.compute(
        (ROWS + 2, COLUMNS), lambda y, x: (image[y, x] + image[y, x + 1] + image[y, x + 2]) * (1 / 3), name="across"
    )
    blurred = te.compute(
        (ROWS, COLUMNS), lambda y, x: (across[y, x] + across[y + 1, x] + across[y + 2, x]) * (1 / 3), name="blurred"
    )

    schedule = s_tir.Schedule(te.create_prim_func([image, blurred]))
    first, second = map(schedule.get_sblock, ["across", "blurred"])
    band, _ = schedule.split(schedule.get_loops(second)[0], [None, BAND])
    schedule.compute_at(first, band)
    schedule.parallel(band)
    for block in first, second:
        vectorize(schedule, schedule.get_loops(block)[-1])
    return schedule


def median_seconds(count: int, action: Callable[..., object], *arguments: object) -> float:
    time.sleep(0.3)  # lets the other side's threads go idle
    return statistics.median(seconds(action, *arguments) for _ in range(count))


def compare(own: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    builds: list[Callable[[], Any]] = [
        lambda: tvm.compile(theirs().mod, target=target).jit()["main"],
        lambda: schedules.compiled(own()),
    ]
    functions = [build() for build in builds]
    # Both run on TVM's memory, which is aligned as it requires.
    tensors = [tvm.runtime.tensor(array) for array in schedules.arrays_for(functions[1])]
    sides = list(zip(functions, [tensors, [np.from_dlpack(tensor) for tensor in tensors]], strict=True))
    results = []
    for function, arguments in sides:
        tensors[-1].copyfrom(np.zeros(tensors[-1].shape, "float32"))
        function(*arguments)
        results.append(tensors[-1].numpy())
    np.testing.assert_allclose(results[0], results[1], rtol=1e-6)

    rounds = [[median_seconds(15, function, *arguments) for function, arguments in sides] for _ in range(21)]
    columns = [median_seconds(9, build) for build in builds], np.median(rounds, axis=0)
    print(f"{own.__name__:10}" + "".join(f"{a * 1e3:16.2f}{b * 1e3:9.2f}{a / b:8.2f}" for a, b in columns))


def main() -> None:
    # TVM would take half of the cores, and pin the calling thread, which Braze's threads would inherit.
    os.environ["TVM_BIND_THREADS"] = "0"
    os.environ["TVM_NUM_THREADS"] = os.environ.get("BRAZE_NUM_THREADS", str(len(os.sched_getaffinity(0))))
    print(f"{'':10}{'build ms: TVM':>16}{'Braze':>9}{'ratio':>8}{'run ms: TVM':>16}{'Braze':>9}{'ratio':>8}")
    compare(schedules.product, product)
    compare(schedules.blur, blur)


if __name__ == "__main__":
    main()
