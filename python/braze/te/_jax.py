"""A function as a JAX primitive, which lowers to the function's own StableHLO."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import ad, batching, mlir

from braze.te._functions import Function

_CALL = Primitive("braze_te")
_CALL.multiple_results = True


class _Callee:
    """The primitive's one parameter."""

    def __init__(self, function: Function) -> None:
        self.name = function.name
        self.inputs = [tensor for tensor in function.arguments if tensor._handle.is_placeholder]
        self.outputs = [tensor for tensor in function.arguments if not tensor._handle.is_placeholder]
        self.text = function._handle.to_stablehlo(has_locations=True)
        self.jitted = jax.jit(lambda *operands: _CALL.bind(*operands, callee=self))

    def __repr__(self) -> str:
        return self.name


def callable_of(function: Function) -> Callable[..., Any]:
    callee = _Callee(function)

    def call(*arrays: Any) -> Any:
        operands = [array if isinstance(array, jax.Array) else jnp.asarray(array) for array in arrays]
        _check(callee, operands)
        results = _CALL.bind(*operands, callee=callee)
        return results[0] if len(results) == 1 else tuple(results)

    call.__name__ = call.__qualname__ = function.name
    return call


def _check(callee: _Callee, operands: Sequence[Any]) -> None:
    if len(operands) != len(callee.inputs):
        names = [tensor.name for tensor in callee.inputs]
        raise TypeError(f"in JAX, {callee} takes just its placeholders {names}, not {len(operands)} array(s)")
    for tensor in callee.inputs + callee.outputs:
        if jax.dtypes.canonicalize_dtype(tensor.dtype) != tensor.dtype:
            raise TypeError(f"{tensor.name} of {callee} is {tensor.dtype}, which JAX has only with jax_enable_x64")
    for number, (tensor, operand) in enumerate(zip(callee.inputs, operands, strict=True)):
        argument = f"argument {number} of {callee} ({tensor.name})"
        if operand.dtype != tensor.dtype:
            raise TypeError(f"{argument} must be {tensor.dtype}, not {operand.dtype}")
        if operand.shape != tensor.shape:
            raise ValueError(f"{argument} must have the shape {tensor.shape}, not {operand.shape}")


def _result_types(*_operands: Any, callee: _Callee) -> list[ShapedArray]:
    return [ShapedArray(tensor.shape, tensor.dtype) for tensor in callee.outputs]


def _run(*operands: Any, callee: _Callee) -> Any:
    with jax.disable_jit(False):
        return callee.jitted(*operands)


def _lower(context: Any, *operands: Any, callee: _Callee) -> Any:
    module, outer = ir.Module.parse(callee.text), context.module_context
    main: Any = ir.SymbolTable(module.operation)["main"]
    result_types = main.type.results
    symbol = mlir.merge_mlir_modules(outer.module, "braze_te", module, dst_symtab=outer.symbol_table)
    return func.CallOp(result_types, ir.FlatSymbolRefAttr.get(symbol), operands).results


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, callee: _Callee) -> Any:
    """A schedule is written for one shape, so each member of the batch gets a call of its own."""

    def call(members: dict[int, Any]) -> Any:
        return _CALL.bind(*(members.get(number, whole) for number, whole in enumerate(operands)), callee=callee)

    batched = {number: jnp.moveaxis(operands[number], axis, 0) for number, axis in enumerate(axes) if axis is not None}
    return jax.lax.map(call, batched), [0] * len(callee.outputs)


def _refuse_derivative(*_arguments: Any, callee: _Callee) -> NoReturn:
    raise NotImplementedError(
        f"the tensor expression {callee} has no derivative: give it one with jax.custom_vjp or jax.custom_jvp, "
        "or pass its arguments through jax.lax.stop_gradient"
    )


_CALL.def_abstract_eval(_result_types)
_CALL.def_impl(_run)
mlir.register_lowering(_CALL, _lower)
batching.primitive_batchers[_CALL] = _batch
ad.primitive_jvps[_CALL] = _refuse_derivative
