"""Lowering rules that let what was written or exported for JAX's cpu back end run on Braze.

Braze stands in for cpu only where JAX would otherwise refuse: whatever names Braze, or any platform, comes first.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from jax.extend.core import Primitive, primitives
from jax.interpreters import mlir

from braze import _jax_internals

# For each branch of `platform_dependent`, the platforms that take it, or None if it is the default.
_Branches = tuple[tuple[str, ...] | None, ...]


def take_cpu_branches(platform: str) -> None:
    _adapt_parameter(_jax_internals.platform_index_primitive(), "platforms", _share_cpu_branch, platform)
    _adapt_parameter(primitives.cond_p, "branches_platforms", _share_cpu_branch, platform)


def accept_cpu_artifacts(platform: str) -> None:
    _adapt_parameter(_jax_internals.call_exported_primitive(), "exported", _accept_cpu_artifact, platform)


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
            parameters[name] = adapt(platform, parameters[name])
        return general_rule(context, *operands, **parameters)

    mlir.register_lowering(primitive, lower, platform)


def _share_cpu_branch(platform: str, branches: _Branches) -> _Branches:
    if any(names is None or platform in names for names in branches):
        return branches
    return tuple((*names, platform) if names and "cpu" in names else names for names in branches)


def _accept_cpu_artifact(platform: str, exported: Any) -> Any:
    if platform in exported.platforms:
        return exported
    platforms = tuple(platform if name == "cpu" else name for name in exported.platforms)
    return dataclasses.replace(exported, platforms=platforms)
