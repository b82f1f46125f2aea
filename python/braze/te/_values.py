"""Axes, elements and tensors, and Python's operators on them."""

from __future__ import annotations

import numbers
import weakref
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NoReturn, Protocol, TypeAlias, cast, overload

import numpy as np
from numpy.typing import DTypeLike

from braze import _native, dtypes

Number: TypeAlias = bool | int | float | np.bool_ | np.integer[Any] | np.floating[Any]
Element: TypeAlias = "Expr | Number"
Operand: TypeAlias = "Tensor | Expr | Number"


class _BoundOperator(Protocol):
    @overload
    def __call__(self, other: Tensor, /) -> Tensor: ...
    @overload
    def __call__(self, other: Element, /) -> Expr: ...


class _Operator(Protocol):
    """The type of a method whose result is a tensor if either side is."""

    @overload
    def __get__(self, value: Tensor, owner: object, /) -> Callable[[Operand], Tensor]: ...
    @overload
    def __get__(self, value: Expr, owner: object, /) -> _BoundOperator: ...


def _operator(name: str, *, is_reflected: bool = False) -> _Operator:
    def method(self: Any, other: Any) -> Any:
        return apply(name, other, self) if is_reflected else apply(name, self, other)

    return cast(_Operator, method)


def _operators(name: str) -> tuple[_Operator, _Operator]:
    return _operator(name), _operator(name, is_reflected=True)


class _Value:
    """What an element and a tensor have in common. Operators mean what they do in NumPy."""

    _handle: _native.Expr | _native.Axis | _native.Tensor

    # This makes NumPy's scalars leave an operator to the reflected method.
    __array_ufunc__: ClassVar[None] = None

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("power")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("left_shift")
    __rshift__, __rrshift__ = _operators("right_shift")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")
    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self!r} has no value yet, so it cannot be a Python bool: write te.where for `if`, &, | and ~ for `and`, "
            "`or` and `not`, (a < b) & (b < c) for a < b < c, te.maximum for `max`, and `is` to tell two apart"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(f"{self!r} has no value yet, so it cannot be a Python float: use the functions of braze.te")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self._handle.dtype)


class Expr(_Value):
    """One element, as a function of axes: what indexing a tensor gives."""

    _handle: _native.Expr | _native.Axis

    def __init__(self, handle: _native.Expr | _native.Axis) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"Expr(dtype={self.dtype})"

    def __neg__(self) -> Expr:
        return cast(Expr, apply("negative", self))

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return cast(Expr, apply("abs", self))

    def __invert__(self) -> Expr:
        return cast(Expr, apply("bitwise_not", self))

    def astype(self, dtype: DTypeLike) -> Expr:
        """See `te.cast`."""
        return cast(Expr, convert(self, dtype))


class Axis(Expr):
    """An int32 that runs over a range: an axis of a formula, or a loop of a schedule."""

    _handle: _native.Axis

    def __repr__(self) -> str:
        return f"Axis({self.name!r}, extent={self.extent})"

    @property
    def name(self) -> str:
        return self._handle.name

    @property
    def extent(self) -> int:
        """The number of its positions. A loop may take fewer once its stage is computed inside another."""
        return self._handle.extent

    @property
    def is_reduced(self) -> bool:
        return self._handle.is_reduced


class Tensor(_Value):
    """An input of a function, or a formula over other tensors. It holds no elements."""

    _handle: _native.Tensor

    # Python would otherwise iterate by indexing, without end.
    __iter__: ClassVar[None] = None

    def __init__(self, handle: _native.Tensor) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, shape={self.shape}, dtype={self.dtype})"

    def __getitem__(self, indices: Element | tuple[Element, ...]) -> Expr:
        """The element at one integer index for each axis. A negative index is out of bounds."""
        return self(*indices) if isinstance(indices, tuple) else self(indices)

    def __call__(self, *indices: Element) -> Expr:
        return Expr(self._handle.at([unwrap(index) for index in indices]))

    def __matmul__(self, other: Tensor) -> Tensor:
        return wrap_tensor(self._handle.matmul(unwrap_tensor(other)))

    def __neg__(self) -> Tensor:
        return cast(Tensor, apply("negative", self))

    def __pos__(self) -> Tensor:
        return self

    def __abs__(self) -> Tensor:
        return cast(Tensor, apply("abs", self))

    def __invert__(self) -> Tensor:
        return cast(Tensor, apply("bitwise_not", self))

    def astype(self, dtype: DTypeLike) -> Tensor:
        """See `te.cast`."""
        return cast(Tensor, convert(self, dtype))

    @property
    def name(self) -> str:
        return self._handle.name

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._handle.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def op(self) -> Operation:
        """Its formula's axes, as it was defined."""
        return Operation(self, self._handle.axes)


class Operation:
    """The axes of a tensor's formula. A schedule takes it in the place of the tensor."""

    def __init__(self, tensor: Tensor, axes: Iterable[_native.Axis]) -> None:
        self._tensor = tensor
        own = [wrap_axis(axis) for axis in axes]
        self.name = tensor.name
        self.axis = tuple(axis for axis in own if not axis.is_reduced)
        self.reduce_axis = tuple(axis for axis in own if axis.is_reduced)

    def __repr__(self) -> str:
        return f"Operation({self.name!r}, axis={self.axis}, reduce_axis={self.reduce_axis})"


# `==` makes an expression, so `is` must tell these apart: each has one Python object at a time.
_AXES: weakref.WeakValueDictionary[_native.Axis, Axis] = weakref.WeakValueDictionary()
_TENSORS: weakref.WeakValueDictionary[_native.Tensor, Tensor] = weakref.WeakValueDictionary()


def wrap_axis(handle: _native.Axis) -> Axis:
    return _AXES.setdefault(handle, Axis(handle))


def wrap_tensor(handle: _native.Tensor) -> Tensor:
    return _TENSORS.setdefault(handle, Tensor(handle))


def _wrap(handle: _native.Expr | _native.Tensor) -> Expr | Tensor:
    return Expr(handle) if isinstance(handle, _native.Expr) else wrap_tensor(handle)


def unwrap(value: object) -> _native.Expr | _native.Axis | _native.Tensor | float:
    """A number keeps no dtype, even if it is NumPy's: it takes that of what it meets."""
    if isinstance(value, _Value):
        return value._handle
    number = value.item() if isinstance(value, np.generic) else value
    if isinstance(number, int | float):
        return number
    hint = ": an array is passed to the built function, for a te.placeholder" if hasattr(value, "shape") else ""
    raise TypeError(f"expected a tensor, an element or a real number, not {type(value).__name__}{hint}")


def unwrap_axis(axis: object) -> _native.Axis:
    if not isinstance(axis, Axis):
        raise TypeError(f"expected an axis, not {axis!r:.200}")
    return axis._handle


def unwrap_tensor(tensor: object) -> _native.Tensor:
    tensor = tensor._tensor if isinstance(tensor, Operation) else tensor
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a tensor, not {tensor!r:.200}")
    return tensor._handle


def listed(one_or_many: Any) -> list[Any]:
    return list(one_or_many) if isinstance(one_or_many, Iterable) else [one_or_many]


def count(value: Any, role: str) -> int:
    """The native module checks the bounds that matter, of what fits its types."""
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{role} must be an integer, not {value!r:.200}")
    if not 0 <= int(value) < 2**63:
        raise ValueError(f"{role} cannot be {value}")
    return int(value)


def dtype_name(dtype: DTypeLike) -> str:
    return dtypes.from_xla(dtypes.to_xla(dtype)).name


def apply(name: str, *operands: Operand) -> Expr | Tensor:
    return _wrap(_native.apply(name, [unwrap(operand) for operand in operands]))


def convert(operand: Operand, dtype: DTypeLike) -> Expr | Tensor:
    return _wrap(_native.cast(unwrap(operand), dtype_name(dtype)))
