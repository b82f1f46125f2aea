"""Reductions of an element over axes from `reduce_axis`, or of a tensor over axes by number."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Protocol, overload

from braze import _native
from braze.te._elementwise import named
from braze.te._values import Axis, Element, Expr, Tensor, apply, listed, unwrap, unwrap_axis, unwrap_tensor, wrap_tensor

_FORMS = """

Of an element, `axis` is one or more axes from `te.reduce_axis`, and the result must be the whole of what a
`te.compute` gives. Of a tensor, `axis` and `keepdims` are as in NumPy. Of several elements and no axis, as in TVM, it
is `te.{pairwise}` of them all.
"""


class _Reduction(Protocol):
    @overload
    def __call__(self, x: Tensor, /, axis: int | Sequence[int] | None = None, *, keepdims: bool = False) -> Tensor: ...
    @overload
    def __call__(self, x: Element, /, axis: Axis | Sequence[Axis]) -> Expr: ...
    @overload
    def __call__(self, x: Element, other: Element, /, *others: Element) -> Expr: ...


def _reduction(name: str, pairwise: str, summary: str) -> _Reduction:
    def reduction(x: Any, /, *others: Any, axis: Any = None, keepdims: bool = False) -> Any:
        if axis is None and len(others) == 1 and (isinstance(x, Tensor) or _are_reduce_axes(others[0])):
            axis, others = others[0], ()
        if isinstance(x, Tensor) and not others:
            return wrap_tensor(x._handle.reduce(name, _axis_numbers(name, x, axis), keepdims))
        if isinstance(x, Tensor) or keepdims or (axis is None) == (not others):
            raise TypeError(
                f"{name} takes a tensor, or an element and an axis from te.reduce_axis, or several elements"
            )
        if others:
            return functools.reduce(functools.partial(apply, pairwise), others, x)
        return Expr(_native.Expr.reduction(name, unwrap(x), [unwrap_axis(own) for own in listed(axis)]))

    return named(reduction, name, summary + _FORMS.format(pairwise=pairwise))


def _are_reduce_axes(value: object) -> bool:
    return isinstance(value, Sequence) or (isinstance(value, Axis) and value.is_reduced)


def _axis_numbers(name: str, tensor: Tensor, axis: Any) -> list[int]:
    if axis is None:
        return list(range(tensor.ndim))
    try:
        return [range(tensor.ndim)[operator.index(number)] for number in listed(axis)]
    except TypeError:
        raise TypeError(f"{name} of a whole tensor takes axes by number, not {axis!r:.200}") from None
    except IndexError:
        raise ValueError(f"{name}: axis={axis} is out of range for {tensor!r}") from None


sum = _reduction("sum", "add", "The sum, of anything but bools.")
prod = _reduction("prod", "multiply", "The product, of anything but bools.")
max = _reduction("max", "maximum", "The greatest value, or NaN if any is.")
min = _reduction("min", "minimum", "The least value, or NaN if any is.")
all = _reduction("all", "logical_and", "Whether no value is zero or false.")
any = _reduction("any", "logical_or", "Whether some value is not zero or false.")


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, as in NumPy. Floats of fewer than 32 bits are summed in float32."""
    return wrap_tensor(unwrap_tensor(a).matmul(unwrap_tensor(b)))
