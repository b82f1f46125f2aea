"""The programs of the Rust example `array_ops`, judged by MLIR's own parser, by XLA and by NumPy.

A Rust test holds the checked-in text equal to what the builder prints.
"""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.extend.backend import get_compile_options
from jax.extend.mlir import ir
from jax.interpreters import mlir

TEXTS = (Path(__file__).parents[1] / "crates/braze/tests/api/array_ops.mlir").read_text().split("// -----")
PROGRAMS = {re.search(r"module @(\w+)", text)[1]: text for text in TEXTS}


def padded(x):
    result = np.zeros((11, 52), x.dtype)
    result[2:8:5, 4:47:7] = x
    return result


ORACLES = {
    "concatenate": lambda x, y: [np.concatenate([x, y], 1)],
    "broadcast_in_dim": lambda x: [np.broadcast_to(x[None, :, None, :, None], (3, 2, 5, 7, 2))],
    "iota": lambda: [np.arange(10, dtype="float32")],
    "pad": lambda x: [padded(x)],
    "sum": lambda x: [x.sum((0, 2), x.dtype)],
    "reshape": lambda x: [x.reshape(42)],
    "reverse": lambda x: [x[::-1, ::-1]],
    "select": lambda mask, x, y: [np.where(mask, x, y)],
    "sort": lambda x: [np.sort(x)],
    "squeeze": lambda x: [x.squeeze(1)],
    "top_k": lambda x: [-np.sort(-x), np.argsort(-x, stable=True).astype("int32")],
    "transpose": lambda x: [x.T],
}


def arguments_for(text):
    """Small integers, so that the sorts meet ties."""
    rng = np.random.default_rng(0)
    with mlir.make_ir_context():
        module = ir.Module.parse(text)
        assert module.operation.verify()
        types = [ir.RankedTensorType(ty) for ty in module.body.operations[0].type.inputs]
        drawn = [(rng.integers(-4, 5, ty.shape, "int32"), str(ty.element_type)) for ty in types]
    return [numbers > 0 if dtype == "i1" else numbers for numbers, dtype in drawn]


@pytest.mark.parametrize("name", ORACLES)
def test_braze_and_cpu_compute_what_numpy_does(name):
    arguments = arguments_for(PROGRAMS[name])
    for platform in ["braze", "cpu"]:
        device = jax.devices(platform)[0]
        executable = device.client.compile_and_load(PROGRAMS[name], [device], get_compile_options(1, 1))
        results = executable.execute(jax.device_put(arguments, device))
        for actual, expected in zip(results, ORACLES[name](*arguments), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True, err_msg=platform)
