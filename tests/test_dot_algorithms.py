"""A dot product's `algorithm`, in text, in bytecode and through the printer, against rounding done in NumPy."""

import subprocess
import sys

import jax
import ml_dtypes
import numpy as np
import pytest
from jax import export, lax
from jax.errors import JaxRuntimeError
from numpy.testing import assert_allclose, assert_array_equal
from support import sample

pytestmark = pytest.mark.usefixtures("x64")

Preset = lax.DotAlgorithmPreset
REFUSED = [preset for preset in Preset if preset.name.startswith("F8E4M3FN")]
# Bits in the significand of an operand's type, in that of the accumulator, and the number of components.
ALGORITHMS = {
    "F16_F16_F16": (11, 11, 1),
    "F16_F16_F32": (11, 24, 1),
    "BF16_BF16_BF16": (8, 8, 1),
    "BF16_BF16_F32": (8, 24, 1),
    "BF16_BF16_F32_X3": (8, 24, 2),
    "BF16_BF16_F32_X6": (8, 24, 3),
    "BF16_BF16_F32_X9": (8, 24, 3),
    "TF32_TF32_F32": (11, 24, 1),
    "TF32_TF32_F32_X3": (11, 24, 2),
    "F32_F32_F32": (24, 24, 1),
    "F64_F64_F64": (53, 53, 1),
}
OF_BYTES = [preset.name for preset in Preset if preset.name.startswith("ANY_F8")]


def rounded(x, bits, components=1):
    fraction, exponent = np.frexp(np.asarray(x, float))
    high = np.ldexp(np.rint(np.ldexp(fraction, bits)), exponent - bits)
    return high if components == 1 else high + rounded(x - high, bits, components - 1)


def exported(function, *arguments):
    """JAX would not lower most algorithms for cpu."""
    checks = [export.DisabledSafetyCheck.platform()]
    return export.export(jax.jit(function), platforms=["cuda"], disabled_checks=checks)(*arguments)


def command(*arguments, code=0):
    finished = subprocess.run([sys.executable, "-m", "braze", *arguments], capture_output=True, text=True, timeout=120)
    assert finished.returncode == code, finished.stderr
    return finished.stdout + finished.stderr


def test_every_preset_is_checked():
    assert {preset.name for preset in Preset} == {"DEFAULT", *ALGORITHMS, *OF_BYTES, *(it.name for it in REFUSED)}


@pytest.mark.parametrize("form", ["jax", "text", "bytecode", "printed"])
def test_each_preset_rounds_its_operands_and_its_sum(form, tmp_path):
    def function(x, identity):
        # A product with the identity shows one operand's rounding exactly.
        pairs = [(x, identity), (identity, x), (x, x)]
        return [lax.dot(*pair, precision=Preset[name]) for name in ALGORITHMS for pair in pairs]

    x, identity = np.random.default_rng(0).uniform(0.5, 2, (20, 20)).astype("float32"), np.eye(20, dtype="float32")
    program, path = exported(function, x, identity), tmp_path / "program"
    if form == "jax":
        results = program.call(x, identity)
    else:
        path.write_bytes(program.mlir_module().encode() if form == "text" else program.mlir_module_serialized)
        if form == "printed":
            path.write_text(command("show", path))
        np.savez(tmp_path / "in.npz", x, identity)
        command("run", path, tmp_path / "in.npz", "-o", tmp_path / "out.npz")
        with np.load(tmp_path / "out.npz") as archive:
            results = list(archive.values())
    results = iter(results)
    for name, (bits, sum_bits, components) in ALGORITHMS.items():
        operand, (left, right, square) = rounded(x, bits, components), (np.asarray(next(results)) for _ in range(3))
        assert_array_equal([left, right], [operand, operand], name)
        assert_allclose(square, operand @ operand, rtol=2.0**-sum_bits + 2.0**-21, err_msg=name)
        assert_array_equal(square, rounded(square, sum_bits), name)


@pytest.mark.parametrize("name", OF_BYTES)
def test_floats_of_a_byte_accumulate_in_float32(name):
    a, b = np.full((2, 999), 1.125, ml_dtypes.float8_e4m3fn), np.full((999, 2), 1.25, ml_dtypes.float8_e5m2)
    product = exported(lambda a, b: lax.dot(a, b, precision=Preset[name], preferred_element_type="float32"), a, b)
    assert_array_equal(product.call(a, b), np.full((2, 2), 999 * 1.125 * 1.25))


def test_a_split_keeps_infinities_and_the_greatest_floats():
    x, one = np.float32([[np.inf], [-np.finfo("float32").max]]), np.ones((1, 1), "float32")
    for name in ["BF16_BF16_F32_X3", "TF32_TF32_F32_X3"]:
        assert_array_equal(exported(lambda x, y, name=name: lax.dot(x, y, precision=name), x, one).call(x, one), x)


def test_a_ragged_dot_rounds_too():
    x, groups = sample((6, 4)), np.stack([np.eye(4, dtype="float32"), 2 * np.eye(4, dtype="float32")])
    product = lax.ragged_dot(x, groups, np.int32([2, 4]), precision=Preset.BF16_BF16_F32)
    assert_array_equal(product, rounded(x, 8) * np.c_[[1, 1, 2, 2, 2, 2]])


@pytest.mark.parametrize(
    ("dtype", "element", "types", "expected"),
    [
        # Just above a tie of tf32, by less than f32 can tell.
        ("f64", "1.0004882812501", "tf32 f32", "1.0009765625"),
        ("i32", "2051", "tf32 f32", "2052"),
        ("f32", "1.1", "f8E5M2 f32", "1.0"),
        ("f64", "1.001", "f32 bf16", "1.0"),
        ("complex<f32>", "(1.001, 3.001)", "bf16 f32", "(1.0, 3.0)"),
    ],
)
def test_the_types_of_an_algorithm_need_not_be_those_of_its_tensors(tmp_path, dtype, element, types, expected):
    (operand, total), ty = types.split(), f"tensor<1x1x{dtype}>"
    one = {"i": "1", "f": "1.0", "c": "(1.0, 0.0)"}[dtype[0]]
    (tmp_path / "a.mlir").write_text(f"""
        func.func @main() {{
          %x = stablehlo.constant dense<{element}> : {ty}
          %one = stablehlo.constant dense<{one}> : {ty}
          %y = stablehlo.dot_general %x, %one, contracting_dims = [1] x [0], algorithm = <
            lhs_precision_type = {operand}, rhs_precision_type = {operand}, accumulation_type = {total},
            lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,
            allow_imprecise_accumulation = false> : ({ty}, {ty}) -> {ty}
          check.expect_eq_const %y, dense<{expected}> : {ty}
          return
        }}""")
    assert command("check", tmp_path / "a.mlir").endswith("1 passed, 0 failed\n")


@pytest.mark.parametrize("preset", REFUSED)
def test_components_of_a_byte_are_refused_by_name(preset):
    x = sample((4, 4))
    with pytest.raises(JaxRuntimeError, match=f"(?i)the algorithm {preset.name}, .* is not supported"):
        exported(lambda x: lax.dot(x, x, precision=preset), x).call(x)
