"""A differentiable op in C++, run on Braze and on XLA:CPU from one library.

python examples/custom_op/soft_cap.py
"""

import functools
from pathlib import Path

import braze
import jax
import numpy as np

ops = braze.load_ops(Path(__file__).with_suffix(".cc"))


def call(name: str, *operands: jax.Array, gain: float, limit: float) -> jax.Array:
    """Both handlers work element by element, so a batch is just a larger array."""
    result = jax.ShapeDtypeStruct(operands[0].shape, operands[0].dtype)
    handler = ops[name](result, vmap_method="broadcast_all")
    value: jax.Array = handler(*operands, gain=np.float32(gain), limit=np.float32(limit))
    return value


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def soft_cap(x: jax.Array, gain: float, limit: float) -> jax.Array:
    return call("SoftCap", x, gain=gain, limit=limit)


def forward(x: jax.Array, gain: float, limit: float) -> tuple[jax.Array, jax.Array]:
    y = soft_cap(x, gain, limit)
    return y, y


def backward(gain: float, limit: float, y: jax.Array, dy: jax.Array) -> tuple[jax.Array]:
    return (call("SoftCapGradient", y, dy, gain=gain, limit=limit),)


soft_cap.defvjp(forward, backward)


@jax.jit
def values_and_gradient(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The gradient is that of the sum of the values' squares."""
    return soft_cap(x, 2.0, 3.0), jax.grad(lambda x: (soft_cap(x, 2.0, 3.0) ** 2).sum())(x)


def main() -> None:
    results = []
    for platform in "braze", "cpu":
        x = jax.device_put(np.arange(-2, 3, dtype=np.float32), jax.devices(platform)[0])
        values, gradient = values_and_gradient(x)
        print(f"{values.device.platform}\n  values   {values}\n  gradient {gradient}")
        results.append(np.array([values, gradient]))
    np.testing.assert_array_equal(results[0], results[1])


if __name__ == "__main__":
    jax.config.update("jax_platforms", "braze,cpu")
    main()
