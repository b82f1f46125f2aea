"""Training with Flax's Linen, and Optax."""

import jax
import jax.numpy as jnp
import optax
from flax import linen
from flax.training.train_state import TrainState
from support import sample


class Classifier(linen.Module):
    @linen.compact
    def __call__(self, images):
        x = linen.BatchNorm(use_running_average=False)(linen.Conv(5, (3, 3), use_bias=False)(images))
        x = linen.max_pool(linen.relu(x), (2, 2), (2, 2))
        return linen.Dense(3)(linen.Dropout(0.2, deterministic=False)(x.reshape(len(x), -1)))


def test_linen_trains_a_convolutional_network(agreed):
    model, images = Classifier(), sample((11, 9, 7, 2))
    labels = sample((11, 3), seed=1).argmax(1)

    @jax.jit
    def start(seed):
        variables = model.init(jax.random.key(seed), images)
        state = TrainState.create(apply_fn=model.apply, params=variables["params"], tx=optax.adamw(0.01))
        return state, variables["batch_stats"]

    @jax.jit
    def step(state, statistics):
        def loss(params):
            variables = {"params": params, "batch_stats": statistics}
            logits, changed = model.apply(variables, images, rngs=jax.random.key(state.step), mutable="batch_stats")
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), changed["batch_stats"]

        (value, statistics), grads = jax.value_and_grad(loss, has_aux=True)(state.params)
        return state.apply_gradients(grads=grads), statistics, value

    def program():
        (state, statistics), losses = start(0), []
        for _ in range(10):
            state, statistics, value = step(state, statistics)
            losses.append(value)
        return losses, state.params, statistics

    losses, *_ = agreed(program, 1e-4)
    assert losses[-1] < losses[0] / 2


def test_tabulate_counts_the_flops_that_it_does_on_xla():
    layers = [
        linen.Conv(4, (3, 3)),
        linen.relu,
        linen.LayerNorm(),
        lambda x: x.reshape(2, -1),
        linen.Dense(10),
        linen.gelu,
    ]

    def table():
        return linen.Sequential(layers).tabulate(
            jax.random.key(0),
            jnp.ones((2, 8, 8, 3)),
            compute_flops=True,
            compute_vjp_flops=True,
            console_kwargs={"width": 200},
        )

    ours = table()
    with jax.default_device(jax.devices("cpu")[0]):
        assert ours == table()
    assert f" {2 * 2 * 256 * 10 + 2 * 10} " in ours
