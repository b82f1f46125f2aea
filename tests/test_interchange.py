"""`braze.dtypes`, against jaxlib's own MLIR and XLA, and the numbers of TensorFlow 2.22."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from braze import _native, dtypes
from jax.core import ShapedArray
from jax.extend.mlir import ir
from jax.interpreters import mlir
from jaxlib import xla_client
from support import run_python

# From `DataType` in tensorflow/core/framework/types.proto. The other numbers are of strings, quantized types and such.
TENSORFLOW = {
    **{"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "complex64": 8, "int64": 9},
    **{"bool": 10, "bfloat16": 14, "uint16": 17, "complex128": 18, "float16": 19, "uint32": 22, "uint64": 23},
    **{"float8_e5m2": 24, "float8_e4m3fn": 25, "float8_e4m3fnuz": 26, "float8_e4m3b11fnuz": 27, "float8_e5m2fnuz": 28},
    **{"int4": 29, "uint4": 30, "int2": 31, "uint2": 32, "float4_e2m1fn": 33},
}
NOT_IN_TENSORFLOW = ["float6_e2m3fn", "float6_e3m2fn", "float8_e3m4", "float8_e4m3", "float8_e8m0fnu"]
# Older versions of JAX lack it.
NEWEST = "float8_e5m3fnu"
NOT_IN_TENSORFLOW += [NEWEST] if hasattr(jnp, NEWEST) else []
NAMES = [*TENSORFLOW, *NOT_IN_TENSORFLOW]


def test_every_dtype_is_checked():
    assert sorted(row[0] for row in _native.dtype_table()) == sorted({*NAMES, NEWEST})


def test_tensorflow_numbers():
    assert {name: dtypes.to_tensorflow(name) for name in TENSORFLOW} == TENSORFLOW
    assert {dtypes.from_tensorflow(number).name: number for number in TENSORFLOW.values()} == TENSORFLOW
    for name in NOT_IN_TENSORFLOW:
        with pytest.raises(TypeError, match=f"TensorFlow has no dtype for {name}"):
            dtypes.to_tensorflow(name)
    for number in set(range(-1, 140)) - set(TENSORFLOW.values()):
        with pytest.raises(TypeError, match=f"no dtype for TensorFlow's DataType {number}"):
            dtypes.from_tensorflow(number)


@pytest.mark.parametrize("name", NAMES)
def test_xla_agrees(name):
    if name.startswith("float6") and jax.__version_info__ < (0, 12):
        pytest.skip("older jaxlib makes no shapes of 6-bit floats")
    shape = xla_client.Shape.array_shape(np.dtype(name), (3, 4))
    # A `ShapeProto` starts with the tag of its element type, and then the number.
    tag, number = shape.to_serialized_proto()[:2]
    assert (tag, dtypes.to_xla(name), dtypes.from_xla(number)) == (2 << 3, number, np.dtype(name))
    assert dtypes.to_aval(shape) == ShapedArray((3, 4), np.dtype(name))


@pytest.mark.parametrize("name", NAMES)
def test_mlir_agrees(name):
    with mlir.make_ir_context(), ir.Location.unknown():
        element = mlir.dtype_to_ir_type(np.dtype(name))
        assert (dtypes.to_mlir(name), dtypes.from_mlir(str(element))) == (str(element), np.dtype(name))
        for shape in (), (0,), (3, 4, 5):
            tensor, aval = ir.RankedTensorType.get(shape, element), ShapedArray(shape, np.dtype(name))
            assert (dtypes.from_aval(aval), dtypes.to_aval(tensor)) == (str(tensor), aval)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (np.dtype("int16"), "i16"),
        (np.uint8, "ui8"),
        (np.longlong, "i64"),
        (jnp.float16, "f16"),
        (jnp.bfloat16, "bf16"),
        (ml_dtypes.int4, "i4"),
        ("<i4", "i32"),
        ("double", "f64"),
        (bool, "i1"),
        (float, "f64"),
        (complex, "complex<f64>"),
    ],
)
def test_ways_to_name_a_dtype(dtype, expected):
    assert dtypes.to_mlir(dtype) == expected


@pytest.mark.parametrize("convert", [dtypes.to_mlir, dtypes.to_xla, dtypes.to_tensorflow])
def test_other_dtypes_are_refused(convert):
    of_jax = [jax.random.key(0).dtype, jax.dtypes.float0]
    for dtype in None, 3, str, object, "nonsense", ">f4", "datetime64[s]", "f4,f4", "(-1,)f4", np.floating, *of_jax:
        with pytest.raises(TypeError, match="is not a dtype"):
            convert(dtype)
    for spelling in "i1", "i8", "f16", "f32":
        with pytest.raises(TypeError, match="from_mlir"):
            convert(spelling)


def test_numbers_may_be_enums_and_nothing_else():
    assert dtypes.from_xla(xla_client.PrimitiveType.BF16) == jnp.bfloat16
    assert dtypes.from_tensorflow(np.int32(6)) == np.int8
    for convert in dtypes.from_xla, dtypes.from_tensorflow:
        for number in None, 3.0, "3":
            with pytest.raises(TypeError, match="integer"):
                convert(number)


def test_types_that_braze_lacks_are_refused():
    for number in -1, 0, 13, 14, 17, 30, 31, 34, 1000:
        with pytest.raises(TypeError, match=f"no dtype for XLA's PrimitiveType {number}"):
            dtypes.from_xla(number)
    for name in "", "i3", "tf32", "float32", "complex<f16>", "tensor<f32>", None:
        with pytest.raises(TypeError, match="no dtype for the MLIR type"):
            dtypes.from_mlir(name)


@pytest.mark.parametrize(
    ("text", "shape", "dtype"),
    [
        ("tensor<3x4x5xf16>", (3, 4, 5), "float16"),
        (" tensor< 0 x 16 x complex<f64> >\n", (0, 16), "complex128"),
        ("f16[3,4,5]", (3, 4, 5), "float16"),
        ("pred[]", (), "bool"),
        ("s64[30, 4]{0,1:T(2,128)}", (30, 4), "int64"),
    ],
)
def test_shapes_are_read(text, shape, dtype):
    aval = dtypes.to_aval(text)
    assert (type(aval), aval.shape, aval.dtype, aval.weak_type) == (ShapedArray, shape, np.dtype(dtype), False)


@pytest.mark.parametrize(
    ("error", "message", "shapes"),
    [
        (ValueError, "dynamic", ["tensor<?x3xf32>", "tensor<*xf32>", "f32[?]", xla_client.Shape("f32[2,<=3]")]),
        (ValueError, "expected", ["", "f32", "tensor<3x4>", "tensor<-1xf32>", "tensor<3xf32, #sparse>", "(f32[2])"]),
        (ValueError, "expected", ["f32[3,]", "f32[3 4]", "f32[-1]", "f32[2]x", f"f32[{'1 ,' * 10_000}"]),
        (TypeError, "expected", [None, (3, 4), xla_client.Shape("(f32[2], s8[])")]),
        (TypeError, "no dtype", ["tensor<3xi3>", "tensor<3xs32>", "i32[3]", xla_client.Shape.token_shape()]),
    ],
)
def test_bad_shapes_are_refused(error, message, shapes):
    for shape in shapes:
        with pytest.raises(error, match=message):
            dtypes.to_aval(shape)


def test_anything_with_a_static_shape_and_a_dtype_has_an_mlir_type():
    for value in np.ones((2, 3), "int8"), jnp.ones((2, 3), "int8"), jax.ShapeDtypeStruct((2, 3), "int8"):
        assert dtypes.from_aval(value) == "tensor<2x3xi8>"
    with pytest.raises(ValueError, match="not a static shape"):
        dtypes.from_aval(ShapedArray(jax.export.symbolic_shape("b, 3"), np.float32))
    with pytest.raises(TypeError, match="key<fry>"):
        dtypes.from_aval(jax.typeof(jax.random.key(0)))
    with pytest.raises(TypeError, match="a shape and a dtype"):
        dtypes.from_aval("tensor<f32>")


def test_a_bare_import_is_enough_and_leaves_jax_alone():
    source = """
        import braze, sys
        assert "numpy" not in sys.modules and not hasattr(braze, "nonsense")
        print(braze.dtypes.to_xla("bfloat16"), braze.patching.patch_function.__name__, "jax" in sys.modules)
    """
    assert run_python(source) == ["16 patch_function False"]
