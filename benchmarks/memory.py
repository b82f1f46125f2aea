"""Compares the memory that Braze and XLA:CPU take.

    python benchmarks/memory.py

Prints each workload's temporaries, from `memory_analysis()`. Then it prints the peak resident size of a fresh process
that compiles the transformer's training step and runs it twenty times.
"""

import multiprocessing
import resource
from typing import Any

import jax
from workloads import WORKLOADS, Workload

PLATFORMS = ["cpu", "braze"]
MEBIBYTE = 2**20


def compile_on(platform: str, work: Workload) -> tuple[Any, Any]:
    function, arguments = work.build()
    with jax.enable_x64(work.x64):
        arguments = jax.device_put(arguments, jax.devices(platform)[0])
        return jax.jit(function).lower(*arguments).compile(), arguments


def peak_kibibytes(platform: str) -> int:
    compiled, arguments = compile_on(platform, next(w for w in WORKLOADS if w.name == "transformer_train_step"))
    for _ in range(20):
        jax.block_until_ready(compiled(*arguments))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def show(name: str, sizes: list[int]) -> None:
    print(f"{name:26}" + "".join(f"{size / MEBIBYTE:10.2f}" for size in sizes), flush=True)


def main() -> None:
    # A child starts from its parent's peak, so these come first.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        peaks = [1024 * pool.apply(peak_kibibytes, [platform]) for platform in PLATFORMS]
    print(f"{'MiB':26}{'XLA':>10}{'Braze':>10}")
    rows = []
    for work in WORKLOADS:
        rows.append([compile_on(platform, work)[0].memory_analysis().temp_size_in_bytes for platform in PLATFORMS])
        show(work.name, rows[-1])
    show("all temporaries", [sum(column) for column in zip(*rows, strict=True)])
    show("peak of the process", peaks)


if __name__ == "__main__":
    main()
