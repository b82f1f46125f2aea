"""The networks of `models.py` in PyTorch, and their export to StableHLO and to ONNX."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnxruntime.quantization
import timm
import torch
import torchax
import transformers
from decoding import dynamic_int8_dot, quantize
from jax.extend.mlir import ir
from transformers.pytorch_utils import Conv1D


class Network(torch.nn.Module):  # type: ignore[misc]
    """A model, and how to get one tensor out of it."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call
        self.eval().requires_grad_(False)

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.model, *inputs)


class Int8Linear(torch.nn.Module):  # type: ignore[misc]
    """A linear layer with dynamic quantization, which runs only under torchax."""

    def __init__(self, linear: Any) -> None:
        super().__init__()
        for name, array in zip(["weight", "scale"], quantize(linear.weight.numpy().T, 8), strict=True):
            self.register_buffer(name, torch.from_numpy(np.ascontiguousarray(array)))
        self.bias = linear.bias

    def forward(self, x: Any) -> Any:
        product = torchax.interop.call_jax(dynamic_int8_dot, x, self.weight, self.scale)
        return product if self.bias is None else product + self.bias


# A network and its inputs.
Example = tuple[Network, list[Any]]


def seeded() -> Any:
    return torch.Generator().manual_seed(0)


def normal(*shape: int) -> Any:
    return torch.randn(shape, generator=seeded())


def tokens(model: Any, batch: int, length: int) -> Any:
    return torch.randint(model.config.vocab_size, (batch, length), generator=seeded(), dtype=torch.int32)


def replace_layers(model: Any, kind: type, replacement: Callable[[Any], Any]) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, kind):
            model.set_submodule(name, replacement(layer))


def language_model(repository: str) -> Any:
    """Every product is a `Linear` with weights of its own, so that both sides quantize the same ones."""

    def as_linear(layer: Any) -> Any:
        linear = torch.nn.Linear(*layer.weight.shape, device="meta")
        linear.weight, linear.bias = torch.nn.Parameter(layer.weight.T.contiguous()), layer.bias
        return linear

    model = transformers.AutoModelForCausalLM.from_pretrained(repository)
    replace_layers(model, Conv1D, as_linear)
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    return model


def timm_classifier(repository: str, batch: int, side: int) -> Example:
    model = timm.create_model(f"hf-hub:{repository}", pretrained=True)
    return Network(model, lambda model, images: model(images)), [normal(batch, 3, side, side)]


def image_encoder(repository: str, batch: int, side: int) -> Example:
    model = transformers.AutoModel.from_pretrained(repository, add_pooling_layer=False)
    return Network(model, lambda model, images: model(images).last_hidden_state), [normal(batch, 3, side, side)]


def text_encoder(repository: str, batch: int, length: int) -> Example:
    """Each sequence has one more token of padding than the one before."""
    model = transformers.AutoModel.from_pretrained(repository)
    mask = (torch.arange(length) < length - torch.arange(batch)[:, None] % length).int()
    network = Network(model, lambda model, ids, mask: model(ids, attention_mask=mask).last_hidden_state)
    return network, [tokens(model, batch, length), mask]


def speech_encoder(repository: str, batch: int, frames: int) -> Example:
    model = transformers.AutoModel.from_pretrained(repository).encoder
    network = Network(model, lambda model, features: model(features).last_hidden_state)
    return network, [normal(batch, model.config.num_mel_bins, frames)]


def prompt(repository: str, batch: int, length: int) -> Example:
    """The logits of the token that follows a prompt."""
    model = language_model(repository)
    network = Network(model, lambda model, ids: model(ids, use_cache=False, logits_to_keep=1).logits)
    return network, [tokens(model, batch, length)]


def decoder(repository: str, batch: int, length: int) -> Example:
    """One more token for each sequence, given the keys and values of `length` earlier ones."""

    def step(model: Any, ids: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        return model(ids, past_key_values=cache).logits

    model = language_model(repository)
    ids = tokens(model, batch, length + 1)
    with torch.no_grad():
        layers = model(ids[:, :-1]).past_key_values.layers
    past = [part.contiguous() for layer in layers for part in (layer.keys, layer.values)]
    return Network(model, step), [ids[:, -1:].contiguous(), *past]


def write_onnx(network: Network, inputs: list[Any], int8: bool, path: Path) -> None:
    names = [f"arr_{position}" for position in range(len(inputs))]
    torch.onnx.export(network, tuple(inputs), path, input_names=names, external_data=False, verbose=False)
    if int8:
        # This folds the transposes of weights, which the quantizer would take for activations.
        onnxruntime.quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
        onnxruntime.quantization.quantize_dynamic(path, path, op_types_to_quantize=["MatMul"], per_channel=True)


def write_stablehlo(network: Network, inputs: list[Any], stem: Path) -> None:
    """Writes the module, and its arguments: the inputs, and then the weights.

    JAX passes what a function closes over as arguments with the mark `jax.const`, but does not tell which is which.
    So the weights are passed here, and get that mark afterwards.
    """
    weights, function = torchax.extract_jax(network)
    arguments = tuple(each.numpy() for each in inputs), weights
    flat = jax.tree.leaves(arguments)
    jitted = jax.jit(lambda inputs, weights: function(weights, inputs), keep_unused=True)
    module: Any = jitted.lower(*jax.device_put(arguments, jax.devices("braze")[0])).compiler_ir()
    with module.context:
        main: Any = ir.SymbolTable(module.operation)["main"]
        if len(main.arguments) != len(flat):
            raise RuntimeError(f"{stem.name} closes over arrays that are not among its weights")
        marks: list[Any] = [{}] * len(inputs) + [{"jax.const": ir.BoolAttr.get(True)}] * len(weights)
        main.arg_attrs = ir.ArrayAttr.get([ir.DictAttr.get(mark) for mark in marks])
    stem.with_suffix(".mlir").write_text(module.operation.get_asm(enable_debug_info=True))
    np.savez(stem.with_suffix(".npz"), *flat)


def export(network: Network, inputs: list[Any], int8: bool, stem: Path) -> None:
    """Writes the files that begin with `stem`, and last of all PyTorch's result."""
    expected = network(*inputs).numpy()
    write_onnx(network, inputs, int8, stem.with_suffix(".onnx"))
    if int8:
        replace_layers(network, torch.nn.Linear, Int8Linear)
    write_stablehlo(network, inputs, stem)
    np.save(stem.with_suffix(".npy"), expected)
