"""Every use of JAX's private API. Check this module first when a new JAX comes out."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from jax._src import core, xla_bridge
from jax._src.export import _export
from jax._src.interpreters import mlir
from jax._src.lax import control_flow, linalg
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jaxlib import xla_client

call_exported_p: Primitive = _export.call_exported_p
geqp3_p: Primitive = linalg.geqp3_p
geqrf_p: Primitive = linalg.geqrf_p
platform_index_p: Primitive = control_flow.platform_index_p


def backends_are_initialized() -> bool:
    return xla_bridge.backends_are_initialized()


def load_plugin(platform: str, library: str) -> None:
    """Unlike JAX's `register_plugin`, this brings no warning, and a failure does not break the other platforms."""
    xla_client.load_pjrt_plugin_dynamically(platform, library)
    # JAX drops donations for a platform that is not on this list.
    mlir._platforms_with_donation.append(platform)


def make_client(platform: str) -> Any:
    return xla_bridge.make_pjrt_c_api_client(platform)


def default_lowering(primitive: Primitive) -> Callable[..., Any]:
    """The rule that JAX uses on a platform that has none of its own."""
    return mlir._lowerings[primitive].rule


def broadcast_to_result(context: mlir.LoweringRuleContext, operands: Sequence[Any]) -> Sequence[Any]:
    """Gives the operands of an elementwise primitive the shape of its first result."""
    result: Any = context.avals_out[0]
    return mlir.multi_broadcast_in_dim(context, operands, context.avals_in, result.shape, result.sharding)


def tensor_type(context: mlir.LoweringRuleContext, array: ShapedArray) -> Any:
    return mlir.aval_to_ir_type(context.module_context, array)


def callback_primitives() -> list[Primitive]:
    """Of the primitives that call back into Python, those that this version of JAX has."""
    primitives = []
    for module, name in [
        ("callback", "io_callback_p"),
        ("callback", "pure_callback_p"),
        ("checkify", "check_p"),
        ("debugging", "debug_callback_p"),
        ("debugging", "debug_print_p"),
    ]:
        with contextlib.suppress(AttributeError, ImportError):
            primitives.append(getattr(importlib.import_module(f"jax._src.{module}"), name))
    return primitives


def cpu_lowering(primitive: Primitive) -> Callable[..., Any]:
    own = mlir._platform_specific_lowerings["cpu"].get(primitive)
    return own.rule if own else default_lowering(primitive)


class _RulesBeforeCpus(dict[Primitive, Any]):
    """A platform's own rules, and cpu's for a primitive that has no general one, whenever that is registered."""

    def __contains__(self, primitive: Any) -> bool:
        return self.get(primitive) is not None

    def __missing__(self, primitive: Primitive) -> Any:
        return None if primitive in mlir._lowerings else mlir._platform_specific_lowerings["cpu"].get(primitive)

    def get(self, primitive: Primitive, default: Any = None, /) -> Any:
        return self[primitive] or default


def inherit_cpu_only_rules(platform: str) -> None:
    tables = mlir._platform_specific_lowerings
    tables[platform] = _RulesBeforeCpus(tables[platform])


def is_exporting(context: mlir.LoweringRuleContext) -> bool:
    return context.module_context.lowering_parameters.for_export


def replace_callback_emitter(platform: str, emit: Callable[..., list[Any]]) -> None:
    """On this platform, `emit(context, function, operands, operand_types, result_types, has_effects)` gives results."""
    module: Any = importlib.import_module("jax._src.callback")
    original = module.emit_python_callback

    # JAX passes some of these by name.
    @functools.wraps(original)
    def emit_python_callback(
        ctx: Any, callback: Any, token: Any, operands: Any, operand_avals: Any, result_avals: Any, **options: Any
    ) -> Any:
        if tuple(ctx.module_context.platforms) != (platform,):
            return original(ctx, callback, token, operands, operand_avals, result_avals, **options)
        # Braze runs all effects in program order, so the token of an ordered one has nothing to add.
        return emit(ctx, callback, operands, operand_avals, result_avals, options["has_side_effect"]), token, None

    # Rules outside JAX's core call it by its public name.
    for owner in module, importlib.import_module("jax.interpreters.mlir"):
        vars(owner)["emit_python_callback"] = emit_python_callback


def keep_callback(context: mlir.LoweringRuleContext, callback: Callable[..., Any]) -> None:
    """Keeps it alive for as long as the program that is being lowered, or an executable of that."""
    context.module_context.add_host_callback(callback)


def stored_type(array: ShapedArray) -> ShapedArray:
    """A random key is stored as an array of integers."""
    return core.physical_aval(array)
