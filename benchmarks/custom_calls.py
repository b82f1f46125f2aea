"""Times a step of a scan that makes one custom call, on XLA:CPU and on Braze.

    python benchmarks/custom_calls.py

The handler is that of `examples/custom_op`, on so few elements that the time is mostly that of the call.
"""

import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import braze
import jax
import numpy as np

STEPS = 100_000
PLATFORMS = ["cpu", "braze"]

ops = braze.load_ops(Path(__file__).parents[1] / "examples" / "custom_op" / "soft_cap.cc")


def call(x: jax.Array, **options: Any) -> Any:
    return ops.SoftCap(jax.ShapeDtypeStruct(x.shape, x.dtype), **options)(x, gain=np.float32(2), limit=np.float32(3))


BODIES: dict[str, Callable[[jax.Array, jax.Array], Any]] = {
    "on the carry": lambda carry, _: (call(carry), None),
    "in place": lambda carry, _: (call(carry, input_output_aliases={0: 0}), None),
    "with side effects": lambda carry, _: (call(carry, has_side_effect=True), None),
    "with inputs and outputs": lambda carry, x: (y := call(carry * 0.5 + x), y),
}


def nanoseconds_per_step(body: Any, platform: str) -> float:
    arguments = jax.device_put((np.ones(1, "float32"), np.ones((STEPS, 1), "float32")), jax.devices(platform)[0])
    scan = jax.jit(lambda carry, xs: jax.lax.scan(body, carry, xs))
    return min(timeit.repeat(lambda: jax.block_until_ready(scan(*arguments)), number=1, repeat=15)) / STEPS * 1e9


def main() -> None:
    print(f"{'ns per step':26}{'XLA':>10}{'Braze':>10}")
    for name, body in BODIES.items():
        print(f"{name:26}" + "".join(f"{nanoseconds_per_step(body, platform):10.1f}" for platform in PLATFORMS))


if __name__ == "__main__":
    main()
