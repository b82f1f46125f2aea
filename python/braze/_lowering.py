"""Lowering rules that keep a primitive as one op, where JAX would expand it into many with nothing to mark them.

Each becomes a custom call named `braze.NAME`, after the compiler's own op. Its operands have the shape and dtype of its
results. That compiles faster than the expansion, and leaves the accuracy of the function to Braze.

Where Braze has no such op, the expansion is fenced in, so that traps judge it by its result and not step by step.
"""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import source_info_util
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.extend.random import threefry2x32_p
from jax.interpreters import mlir

from braze import _jax_internals
from braze._portability import register_unless_exporting

_Rule = Callable[..., Any]

_INEXACT_FUNCTIONS = {
    lax.asin_p: "asin",
    lax.atan_p: "atan",
    lax.bessel_i0e_p: "bessel_i0e",
    lax.bessel_i1e_p: "bessel_i1e",
    lax.digamma_p: "digamma",
    lax.erf_inv_p: "erf_inv",
    lax.erf_p: "erf",  # jaxlib cannot pass it to a plugin on floats of 8 bits or fewer.
    lax.erfc_p: "erfc",
    lax.exp2_p: "exp2",
    lax.lgamma_p: "lgamma",
    lax.logistic_p: "logistic",
    lax.nextafter_p: "next_after",
    lax.polygamma_p: "polygamma",
    lax.zeta_p: "zeta",
}
# JAX or jaxlib expands these on complex numbers only, with spurious infinities and wrong signs of zero.
_COMPLEX_FUNCTIONS = {
    lax.cos_p: "cosine",
    lax.exp_p: "exponential",
    lax.log1p_p: "log_plus_one",
    lax.log_p: "log",
    lax.sin_p: "sine",
    lax.sqrt_p: "sqrt",
}
_EXPANDED_FUNCTIONS = (
    lax.igamma_grad_a_p,
    lax.igamma_p,
    lax.igammac_p,
    lax.integer_pow_p,
    lax.regularized_incomplete_beta_p,
)


def keep_out_of_locations(_platform: str) -> None:
    """JAX would take Braze's wrappers around its functions for the user's code, and place their ops there."""
    source_info_util.register_exclusion(f"{Path(__file__).parent}{os.sep}")


def register_rules(platform: str) -> None:
    lower = functools.partial(_lower_to_custom_call, _jax_internals.broadcaster())
    for functions, kind in (_INEXACT_FUNCTIONS, jnp.inexact), (_COMPLEX_FUNCTIONS, jnp.complexfloating):
        for primitive, name in functions.items():
            rules = functools.partial(lower, name), _jax_internals.default_lowering(primitive)
            register_unless_exporting(primitive, functools.partial(_lower_function, kind, *rules), platform)
    for primitive in _EXPANDED_FUNCTIONS:
        fenced = functools.partial(
            _lower_fenced, _jax_internals.broadcaster(), _jax_internals.default_lowering(primitive)
        )
        register_unless_exporting(primitive, fenced, platform)
    register_unless_exporting(threefry2x32_p, functools.partial(lower, "threefry2x32"), platform)


def _lower_function(kind: type, own: _Rule, default: _Rule, context: Any, *operands: Any, **parameters: Any) -> Any:
    if not jnp.issubdtype(context.avals_out[0].dtype, kind):
        return default(context, *operands, **parameters)
    # The only parameter is a request for accuracy, and Braze has one version of each function.
    return own(context, *operands)


def _lower_to_custom_call(broadcast: _Rule, name: str, context: Any, *operands: Any) -> Any:
    full = broadcast(context, operands)
    return stablehlo.CustomCallOp([full[0].type] * len(context.avals_out), full, f"braze.{name}").results


def _lower_fenced(broadcast: _Rule, expand: _Rule, context: Any, *operands: Any, **parameters: Any) -> Any:
    """The fence is a `case` of one branch, which the compiler inlines."""
    # The steps of a positive power overflow only if it does.
    if parameters.get("y", -1) >= 0:
        return expand(context, *operands, **parameters)
    full, (result,) = broadcast(context, operands), context.avals_out
    inner = context.replace(avals_in=[operand.update(shape=result.shape) for operand in context.avals_in])
    fence = stablehlo.CaseOp([full[0].type], mlir.ir_constant(np.int32(0)), 1)
    name = ir.StringAttr.get(context.primitive.name)
    fence.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get({"braze_primitive": name})
    with ir.InsertionPoint(fence.regions[0].blocks.append()):
        # A trap lists the operands in the order in which the region first uses them.
        own = [stablehlo.convert(operand.type, operand) for operand in full]
        stablehlo.return_(list(expand(inner, *own, **parameters)))
    return fence.results
