"""Translates dtypes and array types between NumPy, JAX, MLIR, XLA and TensorFlow.

A dtype is anything that `numpy.dtype` takes, and is never narrowed: `float` is float64 whatever `jax_enable_x64` says.
One that has no counterpart, in Braze or on the other side, raises `TypeError`.
"""

import operator
import re
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

import ml_dtypes  # noqa: F401 (Importing it teaches NumPy the names of bfloat16 and the other small types.)
import numpy as np
from numpy.typing import DTypeLike

from braze import _native

if TYPE_CHECKING:
    from jax.core import ShapedArray

__all__ = ["from_aval", "from_mlir", "from_tensorflow", "from_xla", "to_aval", "to_mlir", "to_tensorflow", "to_xla"]


class _Row(NamedTuple):
    dtype: np.dtype[Any]
    mlir_name: str
    xla_name: str
    xla_number: int
    tensorflow_number: int | None


# Older versions of ml_dtypes lack some.
_ROWS = [_Row(np.dtype(row[0]), *row[1:]) for row in _native.dtype_table() if row[0] in np.sctypeDict]
_BY_DTYPE = {row.dtype: row for row in _ROWS}
_BY_MLIR_NAME = {row.mlir_name: row.dtype for row in _ROWS}
_BY_XLA_NAME = {row.xla_name: row.dtype for row in _ROWS}
_BY_XLA_NUMBER = {row.xla_number: row.dtype for row in _ROWS}
_BY_TENSORFLOW_NUMBER = {row.tensorflow_number: row.dtype for row in _ROWS}

# These take in dynamic extents and unknown dtypes, so that the error can name them.
_MLIR_TYPE = re.compile(r"tensor<\s*(?P<extents>(?:(?:\d+|[?*])\s*x\s*)*)(?P<dtype>[a-z]\w*(?:<\w+>)?)\s*>", re.ASCII)
_XLA_EXTENT = r"\s*(?:(?:<=)?\d+|\?)\s*"
_XLA_SHAPE = re.compile(
    rf"(?P<dtype>\w+)\[(?P<extents>{_XLA_EXTENT}(?:,{_XLA_EXTENT})*|\s*)\](?:\{{[^{{}}]*\}})?", re.ASCII
)


def to_tensorflow(dtype: DTypeLike) -> int:
    """The dtype's number in TensorFlow's `DataType`: 3 for int32."""
    row = _row_of(dtype)
    if row.tensorflow_number is None:
        raise TypeError(f"TensorFlow has no dtype for {row.dtype}")
    return row.tensorflow_number


def from_tensorflow(number: SupportsIndex) -> np.dtype[Any]:
    """The dtype that has this number in TensorFlow's `DataType`."""
    return _look_up(_BY_TENSORFLOW_NUMBER, operator.index(number), "TensorFlow's DataType")


def to_xla(dtype: DTypeLike) -> int:
    """The dtype's number in XLA's `PrimitiveType`: 4 for int32."""
    return _row_of(dtype).xla_number


def from_xla(number: SupportsIndex) -> np.dtype[Any]:
    """The dtype that has this number in XLA's `PrimitiveType`."""
    return _look_up(_BY_XLA_NUMBER, operator.index(number), "XLA's PrimitiveType")


def to_mlir(dtype: DTypeLike) -> str:
    """The dtype as MLIR spells it: `"f16"` for float16."""
    return _row_of(dtype).mlir_name


def from_mlir(name: str) -> np.dtype[Any]:
    """The dtype that MLIR spells in this way."""
    return _look_up(_BY_MLIR_NAME, name, "the MLIR type")


def to_aval(shape: object) -> "ShapedArray":
    """The abstract value for `"tensor<3x4x5xf16>"`, for `"f16[3,4,5]"`, or for an object that prints as one of those.

    jaxlib's `Shape` and MLIR's `RankedTensorType` are such objects. A layout is ignored.

    Raises:
        ValueError: The shape is dynamic, or a string is in neither form.
        TypeError: Braze lacks the dtype, or an object is no array's type.
    """
    from jax.core import ShapedArray

    text = str(shape).strip()
    if match := _MLIR_TYPE.fullmatch(text):
        dtype = from_mlir(match["dtype"])
    elif match := _XLA_SHAPE.fullmatch(text):
        dtype = _look_up(_BY_XLA_NAME, match["dtype"], "the XLA type")
    else:
        error = ValueError if isinstance(shape, str) else TypeError
        raise error(f"expected the type of an array, such as tensor<3x4xf16> or f16[3,4], but got {shape!r:.200}")
    if re.search("[?*<]", match["extents"]):
        raise ValueError(f"{text} has a dynamic shape")
    return ShapedArray(tuple(map(int, re.findall(r"\d+", match["extents"]))), dtype)


def from_aval(aval: Any) -> str:
    """The MLIR type, such as `"tensor<3x4x5xf16>"`, of an abstract value or anything else with a shape and a dtype.

    Raises:
        ValueError: An extent is symbolic.
        TypeError: Braze lacks the dtype, or this has no shape and dtype.
    """
    if not (hasattr(aval, "shape") and hasattr(aval, "dtype")):
        raise TypeError(f"expected something with a shape and a dtype, but got {aval!r:.200}")
    if not all(isinstance(extent, int | np.integer) and extent >= 0 for extent in aval.shape):
        raise ValueError(f"{aval.shape} is not a static shape")
    return f"tensor<{''.join(f'{extent}x' for extent in aval.shape)}{to_mlir(aval.dtype)}>"


def _row_of(dtype: DTypeLike) -> _Row:
    # NumPy would read None as float64, "i8" as int64 and "f16" as a long double.
    if dtype is None:
        raise TypeError("None is not a dtype")
    if isinstance(dtype, str) and dtype in _BY_MLIR_NAME:
        raise TypeError(
            f"{dtype!r} is MLIR's spelling of {_BY_MLIR_NAME[dtype]}, but not NumPy's: "
            "pass it through from_mlir, or give the dtype's full name"
        )
    try:
        return _BY_DTYPE[np.dtype(dtype)]
    except (KeyError, SyntaxError, TypeError, ValueError):
        raise TypeError(f"{dtype!r:.200} is not a dtype that Braze supports") from None


def _look_up(table: dict[Any, np.dtype[Any]], key: object, what: str) -> np.dtype[Any]:
    if key not in table:
        raise TypeError(f"Braze has no dtype for {what} {key!r}")
    return table[key]
