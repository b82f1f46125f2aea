"""The text of `braze show --stage graph`, judged by MLIR's own parser and by XLA."""

import re
import subprocess
import sys

import braze
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.backend import get_compile_options
from jax.extend.mlir import ir
from jax.interpreters import mlir
from support import sample


def shown(path):
    show = [sys.executable, "-m", "braze", "show", path, "--stage", "graph"]
    return subprocess.run(show, capture_output=True, text=True, timeout=120, check=True).stdout


def shapes(x):
    padded = lax.pad(x.T, np.float32(-np.inf), [(1, -1, 2), (0, 3, 0)])
    return padded[1::3, ::-1], jnp.concatenate([x, np.arange(120, dtype="float32").reshape(20, 6) * 1e-9])


def indexing(x):
    order = jnp.argsort(x[:, 0])
    moved = lax.dynamic_update_slice(x, lax.dynamic_slice(x, (order[0], 1), (2, 2)), (0, order[1]))
    return x[order].at[order[:2], 1].max(0.5), moved, lax.top_k(x, 2), x.argmax(1)


def windows(x):
    image = x.reshape(1, 4, 3, 2)
    convolved = lax.conv_general_dilated(
        image, image.reshape(2, 2, 2, 3), (2, 1), [(1, 0), (0, 2)], (1, 2), dimension_numbers=("NHWC", "HWIO", "NCHW")
    )
    return convolved, jax.grad(lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 3), (1, 2), "SAME").sum())(x)


def control(x):
    def step(total, row):
        return lax.cond(row[0] > 0, lambda: total + x @ row, lambda: lax.erf(total)), total

    return lax.scan(step, x[:, 0], x)


def transforms(x):
    return jnp.fft.irfft(jnp.fft.rfft(x) * (1 + 2j)), x.astype("bfloat16").view("uint8")


def custom_call(x):
    results = [jax.ShapeDtypeStruct((999,), "uint8"), jax.typeof(token := lax.create_token()), jax.typeof(x)]
    layouts = dict(input_layouts=[None, (1, 0)], output_layouts=[None, None, (1, 0)], input_output_aliases={1: 2})
    attributes = dict(a=np.uint8(200), b=np.float32([1, 2]), c=b"\xff", d=dict(e=True, f=1e300))
    return jax.ffi.ffi_call("Describe", results, **layouts)(token, x, **attributes)[0]


@pytest.mark.parametrize("function", [shapes, indexing, windows, control, transforms, custom_call])
def test_xla_computes_the_same_from_the_printed_graph(function, tmp_path, ops):
    cpu = jax.devices("cpu")[0]
    x, path = jax.device_put(sample((4, 6)), cpu), tmp_path / "program.mlir"
    lowered = jax.jit(function).lower(x)
    path.write_text(lowered.as_text(debug_info=True))

    printed = shown(path)
    assert __file__ in printed

    executable = cpu.client.compile_and_load(printed, [cpu], get_compile_options(1, 1))
    for actual, expected in zip(executable.execute([x]), jax.tree.leaves(lowered.compile()(x)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


def functions(x):
    square = x @ x.T + jnp.eye(4)
    solved = jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(square), x)
    return solved, jnp.linalg.eigh(square), jnp.exp2(x) ** -2, lax.reduce_precision(x, 5, 2), jnp.cumsum(x.sum(0))


@pytest.mark.parametrize("function", [indexing, windows, control, transforms, functions])
def test_traps_and_modes_are_printed_so_that_both_parsers_read_them(function, tmp_path):
    with braze.ipu_floating_point(inv=True, esr=True), braze.float_mode(flush_subnormals=True):
        texts = [jax.jit(function).lower(sample((4, 6))).as_text()]
    for _ in range(2):
        (path := tmp_path / "program.mlir").write_text(texts[-1])
        texts.append(shown(path))
    with mlir.make_ir_context():
        assert ir.Module.parse(texts[1]).operation.verify()
    tags = [set(re.findall(r'braze_\w+ = "\w+"', text)) for text in texts]
    assert tags[0] == tags[1] == tags[2]
    assert texts[1].count("braze_rounding") == texts[2].count("braze_rounding") > 0
