"""Training with Flax's NNX, and Optax."""

import jax
import optax
import pytest
from support import sample

# It uses private names of JAX's, so a new JAX can keep it from being imported, on any back end.
nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)


class Transformer(nnx.Module):
    def __init__(self, rngs):
        self.embed = nnx.Embed(13, 10, rngs=rngs)
        self.norm = nnx.LayerNorm(10, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(2, 10, decode=False, rngs=rngs)

    def __call__(self, tokens):
        x = self.embed(tokens)
        return self.embed.attend(x + self.attention(self.norm(x), mask=nnx.make_causal_mask(tokens)))


def test_nnx_trains_attention(agreed):
    tokens = sample((5, 8, 13)).argmax(-1)

    @nnx.jit
    def start(seed):
        model = Transformer(nnx.Rngs(jax.random.key(seed)))
        update = optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(0.3, momentum=0.9))
        return model, nnx.Optimizer(model, update, wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer):
        def loss(model):
            return optax.softmax_cross_entropy_with_integer_labels(model(tokens[:, :-1]), tokens[:, 1:]).mean()

        value, grads = nnx.value_and_grad(loss)(model)
        optimizer.update(model, grads)
        return value

    def program():
        model, optimizer = start(0)
        return [step(model, optimizer) for _ in range(10)], nnx.to_pure_dict(nnx.state(model))

    losses, _ = agreed(program, 1e-4)
    assert losses[-1] < 0.75 * losses[0]
