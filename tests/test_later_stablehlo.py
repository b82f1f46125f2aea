"""The bytecode that the installed jaxlib writes at its newest, and what a later one might write."""

import re
import subprocess
import sys

import pytest
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

NEWEST = stablehlo.get_current_version()
PRODUCT = """
    func.func @main() -> tensor<2x2xf32> {
      %x = stablehlo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
      %y = stablehlo.dot_general %x, %x, contracting_dims = [0] x [1] : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
      %less = stablehlo.compare LT, %x, %y : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
      %z = stablehlo.select %less, %y, %x : tensor<2x2xi1>, tensor<2x2xf32>
      return %z : tensor<2x2xf32>
    }"""  # noqa: E501


def serialized(text):
    with mlir.make_ir_context():
        return stablehlo.serialize_portable_artifact_str(text, NEWEST)


def replaced(bytecode, old, new):
    bytecode, count = re.subn(old, new, bytecode)
    assert count == 1
    return bytecode


def run(source, tmp_path, code):
    (tmp_path / "program").write_bytes(source)
    command = [sys.executable, "-m", "braze", "run", tmp_path / "program"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert finished.returncode == code, finished.stderr
    return finished.stdout + finished.stderr


def test_a_later_minor_version_is_read_as_far_as_it_is_known(tmp_path):
    newest = serialized(PRODUCT)
    later = replaced(newest, rb"StableHLO_v1\.\d+", b"StableHLO_v1.999")
    for bytecode in newest, later:
        assert run(bytecode, tmp_path, 0).endswith("[[ 7.0, 15.0],\n [10.0, 22.0]]\n")
    assert "op vhlo.dot_general_v9 is not" in run(replaced(later, rb"(dot_general_v)\d", rb"\g<1>9"), tmp_path, 4)
    assert "op stablehlo.prefer is not" in run(replaced(later, b"select_v1", b"prefer_v1"), tmp_path, 4)

    # A direction is two bytes: its kind of attribute and its case. The second is all that tells it from another.
    other = serialized(PRODUCT.replace("LT", "GT"))
    [case] = [position for position, (a, b) in enumerate(zip(newest, other, strict=True)) if a != b]
    for position in case - 1, case:
        unknown = newest[:position] + b"\xf1" + newest[position + 1 :]
        assert "compare: the value of attribute `comparison_direction` is not" in run(unknown, tmp_path, 4)


@pytest.mark.skipif(tuple(map(int, NEWEST.split("."))) < (1, 27), reason="older StableHLO has no scales")
def test_a_product_with_scales_is_refused_by_name(tmp_path):
    scales = "{block_scaling_config = #stablehlo.block_scaling_config<lhs = <scale_idx = 2, strides = [1, 1], steps = [1, 1]>>}"  # noqa: E501
    text = PRODUCT.replace(
        "contracting_dims = [0] x [1] : (", f"[%x], contracting_dims = [0] x [1] {scales} : (tensor<2x2xf32>, "
    )
    with mlir.make_ir_context():
        generic = ir.Module.parse(text).operation.get_asm(print_generic_op_form=True)
    for source in text.encode(), generic.encode(), serialized(text):
        assert "dot_general: attribute `block_scaling_config` is not supported" in run(source, tmp_path, 4)
