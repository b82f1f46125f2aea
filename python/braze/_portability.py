"""Lowering rules that let what was written or exported for JAX's cpu back end run on Braze.

Whatever names Braze comes first. Where Braze is the cpu, what names cpu comes next. Beside XLA, that is a last resort,
after what is meant for any platform.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from jax.extend.core import Primitive, primitives
from jax.interpreters import mlir

from braze import _jax_internals

# For each branch of `platform_dependent`, the platforms that take it, or None if it is the default.
_Branches = tuple[tuple[str, ...] | None, ...]

# On cpu, JAX lowers these to other libraries or around XLA's weaknesses. Braze does better with their general rules.
_XLA_WORKAROUNDS = {
    "bcsr_dot_general",
    "cholesky",
    "conv_general_dilated",
    "dot_general",
    "dot_general_ext",
    "ormqr",
    "random_gamma",
    "random_gamma_grad",
    "select_and_scatter_add",
    "triangular_solve",
}


def take_cpu_branches(platform: str) -> None:
    _adapt_parameter(_jax_internals.platform_index_primitive(), "platforms", _choose_branch, platform)
    _adapt_parameter(primitives.cond_p, "branches_platforms", _choose_branch, platform)


def accept_cpu_artifacts(platform: str) -> None:
    _adapt_parameter(_jax_internals.call_exported_primitive(), "exported", _accept_artifact, platform)


def become_cpu(platform: str) -> None:
    """What was exported for Braze holds nothing that XLA cannot run, so an export for cpu may call it."""
    _jax_internals.lower_for_cpu_as_for(platform, _XLA_WORKAROUNDS, in_exports={"call_exported"})


def register_unless_exporting(primitive: Primitive, rule: Callable[..., Any], platform: str) -> None:
    """An artifact outlives the Braze that made it, so it holds cpu's custom calls, which JAX keeps stable."""

    def lower(context: Any, *operands: Any, **parameters: Any) -> Any:
        chosen = _jax_internals.cpu_lowering(primitive) if _jax_internals.is_exporting(context) else rule
        return chosen(context, *operands, **parameters)

    mlir.register_lowering(primitive, lower, platform)


def _adapt_parameter(primitive: Primitive, name: str, adapt: Callable[[str, Any], Any], platform: str) -> None:
    general_rule = _jax_internals.default_lowering(primitive)

    def lower(context: Any, /, *operands: Any, **parameters: Any) -> Any:
        if parameters.get(name) is not None:
            # A rule for Braze also serves the cpu that Braze is.
            lowered_for = platform if platform in context.module_context.platforms else "cpu"
            parameters[name] = adapt(lowered_for, parameters[name])
        return general_rule(context, *operands, **parameters)

    mlir.register_lowering(primitive, lower, platform)


def _choose_branch(platform: str, branches: _Branches) -> _Branches:
    """Renames the platforms of the branches so that JAX takes Braze's when it lowers for `platform`."""
    if any(names and "braze" in names for names in branches):
        return _swap_names(branches) if platform == "cpu" else branches
    return branches if platform == "cpu" or None in branches else _swap_names(branches)


def _swap_names(branches: _Branches) -> _Branches:
    return tuple(names and _swapped(names) for names in branches)


def _swapped(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple({"braze": "cpu", "cpu": "braze"}.get(name, name) for name in names)


def _accept_artifact(platform: str, exported: Any) -> Any:
    if platform in exported.platforms:
        return exported
    return dataclasses.replace(exported, platforms=_swapped(exported.platforms))
