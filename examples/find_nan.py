"""Traces a NaN, born hundreds of steps into a scanned training loop, to its line.

The loss takes the logarithm of `1 - p`. That is fine until the model is so sure of one example that `p` rounds to 1.
"""

import braze
import jax
import jax.numpy as jnp
import numpy as np

STEPS, BATCH, FEATURES = 2000, 32, 8


def cross_entropy(p: jax.Array, labels: jax.Array) -> jax.Array:
    return -(labels * jnp.log(p) + (1 - labels) * jnp.log(1 - p))


def loss(weights: jax.Array, inputs: jax.Array, labels: jax.Array) -> jax.Array:
    return cross_entropy(jax.nn.sigmoid(inputs @ weights), labels).mean()


def step(weights: jax.Array, batch: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
    value, gradient = jax.value_and_grad(loss)(weights, *batch)
    return weights - 0.1 * gradient, value


@jax.jit
def train(batches: tuple[jax.Array, jax.Array]) -> jax.Array:
    return jax.lax.scan(step, jnp.zeros(FEATURES), batches)[1]


def main() -> None:
    braze.use()
    inputs = np.random.default_rng(0).standard_normal((STEPS, BATCH, FEATURES), np.float32)
    batches = inputs, (inputs.sum(2) > 0).astype(np.float32)
    print(f"Without traps, the last loss is {train(batches)[-1]}. With them:\n")
    try:
        with braze.errstate(invalid="raise"):
            train(batches)
    except jax.errors.JaxRuntimeError as error:
        print(error)


if __name__ == "__main__":
    main()
