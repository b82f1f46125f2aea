"""Generates text with GPT-2 on Braze and on XLA:CPU, and prints how fast each does it.

    uv run --no-dev --group gpt2 examples/gpt2.py "The prompt" --tokens 64 [--int8]

With `--int8`, the matrices are quantized to bytes, and XLA's speed in f32 is shown too. The exit status is 1 if the two
back ends choose different tokens with the same weights.
"""

import argparse
import functools
import json
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
import tokenizers
from jax import lax

FILES = ["config.json", "model.safetensors", "tokenizer.json"]

Weights = dict[str, Any]
# A layer's keys and values, each with the axes (head, position, feature).
Cache = tuple[Any, Any]


class Config(NamedTuple):
    layers: int
    heads: int
    width: int
    positions: int
    epsilon: float


class Run(NamedTuple):
    tokens: list[int]
    first_token_seconds: float
    tokens_per_second: float


def quantize(weights: Weights) -> Weights:
    """Each matrix of a product becomes int8, with a scale for each output. Activations stay in f32."""
    quantized = dict(weights)
    for key, matrix in weights.items():
        if key.endswith(".weight") and matrix.ndim == 2 and key != "wpe.weight":
            # The embedding also gives the logits, one from each row.
            peak = np.abs(matrix).max(1 if key == "wte.weight" else 0, keepdims=True)
            scale = np.maximum(peak / 127, np.finfo(np.float32).tiny)
            quantized[key] = np.rint(matrix / scale).astype(np.int8)
            quantized[key.removesuffix("weight") + "scale"] = scale.ravel()
    return quantized


def scaled(weights: Weights, name: str, product: Any) -> Any:
    return product * weights[f"{name}.scale"] if f"{name}.scale" in weights else product


def embed(weights: Weights, tokens: Any) -> Any:
    rows = weights["wte.weight"][tokens]
    return rows * weights["wte.scale"][tokens, None] if "wte.scale" in weights else rows


def layer_norm(config: Config, weights: Weights, name: str, x: jax.Array) -> Any:
    scale = lax.rsqrt(x.var(-1, keepdims=True) + config.epsilon)
    return (x - x.mean(-1, keepdims=True)) * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def linear(weights: Weights, name: str, x: jax.Array) -> Any:
    return scaled(weights, name, x @ weights[f"{name}.weight"]) + weights[f"{name}.bias"]


def attend(projected: jax.Array, start: Any, cache: Cache) -> tuple[jax.Array, Cache]:
    """Adds the keys and values of the positions from `start` to the cache, and attends to all that came before."""
    heads, length, features = cache[0].shape
    queries, keys, values = projected.reshape(-1, 3, heads, features).transpose(1, 2, 0, 3)
    keys = lax.dynamic_update_slice_in_dim(cache[0], keys, start, axis=1)
    values = lax.dynamic_update_slice_in_dim(cache[1], values, start, axis=1)
    visible = jnp.arange(length) <= start + jnp.arange(len(projected))[:, None]
    scores = jnp.where(visible, jnp.einsum("hqf,hkf->hqk", queries, keys) * features**-0.5, -jnp.inf)
    return jnp.einsum("hqk,hkf->qhf", jax.nn.softmax(scores), values).reshape(len(projected), -1), (keys, values)


def forward(config: Config, weights: Weights, tokens: Any, start: Any, caches: list[Cache]) -> tuple[Any, list[Cache]]:
    """The logits of the token that follows `tokens`, which sit at the positions from `start`, and the new caches."""
    x = embed(weights, tokens) + lax.dynamic_slice_in_dim(weights["wpe.weight"], start, len(tokens))
    new_caches = []
    for index, cache in enumerate(caches):
        layer = f"h.{index}"
        projected = linear(weights, f"{layer}.attn.c_attn", layer_norm(config, weights, f"{layer}.ln_1", x))
        attended, cache = attend(projected, start, cache)
        new_caches.append(cache)
        x += linear(weights, f"{layer}.attn.c_proj", attended)
        hidden = linear(weights, f"{layer}.mlp.c_fc", layer_norm(config, weights, f"{layer}.ln_2", x))
        x += linear(weights, f"{layer}.mlp.c_proj", jax.nn.gelu(hidden))
    return scaled(weights, "wte", weights["wte.weight"] @ layer_norm(config, weights, "ln_f", x[-1])), new_caches


@functools.partial(jax.jit, static_argnames="config", donate_argnames="caches")
def next_token(config: Config, weights: Weights, tokens: Any, start: int, caches: list[Cache]) -> tuple[Any, Any]:
    logits, caches = forward(config, weights, tokens, start, caches)
    return logits.argmax(keepdims=True), caches


def empty_caches(config: Config, length: int) -> list[Cache]:
    shape = config.heads, length, config.width // config.heads
    return [(np.zeros(shape, np.float32), np.zeros(shape, np.float32)) for _ in range(config.layers)]


def generate(backend: str, config: Config, weights: Weights, prompt: list[int], count: int) -> Run:
    """Chooses `count` tokens greedily, with one call for the prompt and one for each later token."""
    host_arrays = weights, np.array(prompt, np.int32), empty_caches(config, len(prompt) + count)
    weights, latest, caches = jax.block_until_ready(jax.device_put(host_arrays, jax.devices(backend)[0]))
    # Neither back end is charged for its one-off start-up, and neither inherits the other's traces.
    jax.jit(jnp.negative)(latest).block_until_ready()
    jax.clear_caches()

    tokens, times = list(prompt), [time.perf_counter()]
    for _ in range(count):
        latest, caches = next_token(config, weights, latest, len(tokens) - len(latest), caches)
        tokens.append(latest.item())
        times.append(time.perf_counter())
    # The first two tokens each compile a program, so the rate is that of the rest.
    return Run(tokens[len(prompt) :], times[1] - times[0], (count - 2) / (times[-1] - times[2]))


def load(model: str) -> tuple[Config, Weights, tokenizers.CompiledTokenizer]:
    folder = Path(model if Path(model).is_dir() else huggingface_hub.snapshot_download(model, allow_patterns=FILES))
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    settings = json.loads((folder / "config.json").read_text())
    if settings.get("model_type") != "gpt2":
        raise ValueError(f"its model type is {settings.get('model_type')}, and not gpt2")
    config = Config(*(settings[key] for key in ("n_layer", "n_head", "n_embd", "n_positions", "layer_norm_epsilon")))
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    weights = {name.removeprefix("transformer."): np.asarray(tensor, np.float32) for name, tensor in tensors.items()}
    return config, weights, tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="The history of the city begins with")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder")
    parser.add_argument("--tokens", type=int, default=64, help="how many tokens to generate, at least 3")
    parser.add_argument("--int8", action="store_true", help="quantize the weights")
    options = parser.parse_args(arguments)
    if options.tokens < 3:
        parser.error("--tokens must be at least 3")
    try:
        config, weights, tokenizer = load(options.model)
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        parser.error(f"cannot load {options.model}: {error}")
    prompt = tokenizer.encode(options.prompt).ids
    if not prompt:
        parser.error("the prompt is empty")
    if len(prompt) + options.tokens > config.positions:
        parser.error(f"{len(prompt)} + {options.tokens} tokens do not fit in the model's {config.positions} positions")

    chosen = quantize(weights) if options.int8 else weights
    ours, theirs = (generate(backend, config, chosen, prompt, options.tokens) for backend in ("braze", "cpu"))
    runs = {"Braze": ours, "XLA:CPU": theirs}
    if options.int8:
        runs["XLA:CPU in f32"] = generate("cpu", config, weights, prompt, options.tokens)
    print(tokenizer.decode(prompt + ours.tokens))
    print(f"\n{'':14}{'first token ms':>16}{'tokens/s':>12}")
    for name, run in runs.items():
        print(f"{name:14}{run.first_token_seconds * 1e3:16.0f}{run.tokens_per_second:12.1f}")
    if ours.tokens != theirs.tokens:
        print(f"\nXLA:CPU chose other tokens:\n{tokenizer.decode(prompt + theirs.tokens)}", file=sys.stderr)
        return 1
    print(f"\nBoth chose the same {options.tokens} tokens.")
    return 0


if __name__ == "__main__":
    jax.config.update("jax_platforms", "braze,cpu")
    sys.exit(main(sys.argv[1:]))
