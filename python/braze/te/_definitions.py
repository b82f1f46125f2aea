"""Where tensors and axes come from."""

import inspect
import operator
from collections.abc import Callable, Sequence

from numpy.typing import DTypeLike

from braze import _native
from braze.te._values import Axis, Element, Tensor, count, dtype_name, listed, unwrap, wrap_axis, wrap_tensor


def placeholder(shape: int | Sequence[int], dtype: DTypeLike = "float32", name: str = "placeholder") -> Tensor:
    """An input of a function."""
    return wrap_tensor(_native.Tensor.placeholder(name, _extents(shape, name), dtype_name(dtype)))


def compute(shape: int | Sequence[int], fcompute: Callable[..., Element], name: str = "compute") -> Tensor:
    """The tensor whose element at each position is what `fcompute` makes of the axes, which take its parameters' names.

    Raises:
        ValueError: An index may leave its tensor.
    """
    extents = _extents(shape, name)
    names = _axis_names(fcompute, len(extents), name)
    axes = [_native.Axis.kept(*axis) for axis in zip(names, extents, strict=True)]
    return wrap_tensor(_native.Tensor.compute(name, axes, unwrap(fcompute(*map(wrap_axis, axes)))))


def reduce_axis(dom: tuple[int, int], name: str = "k") -> Axis:
    """An axis for `te.sum` or another reduction to run over, from `dom[0]` up to but not including `dom[1]`."""
    try:
        start, stop = map(operator.index, dom)
    except (TypeError, ValueError):
        raise TypeError(f"the range of {name} must be two integers, such as (0, n), not {dom!r:.200}") from None
    if not all(-(2**31) <= bound < 2**31 for bound in (start, stop)):
        raise ValueError(f"the range of {name} must fit int32, unlike {dom}")
    return wrap_axis(_native.Axis.reduced(name, start, stop))


def _extents(shape: int | Sequence[int], name: str) -> list[int]:
    return [count(extent, f"an extent of {name}") for extent in listed(shape)]


def _axis_names(function: Callable[..., Element], rank: int, name: str) -> list[str]:
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*range(rank)).arguments
    except TypeError:
        raise TypeError(f"{name} has {rank} axes, which a function of {signature} cannot take") from None
    names: list[str] = []
    for parameter, taken in bound.items():
        # `*i` takes a tuple of positions, and names its axes i0, i1 and so on.
        names += [f"{parameter}{position}" for position in taken] if isinstance(taken, tuple) else [parameter]
    return names
