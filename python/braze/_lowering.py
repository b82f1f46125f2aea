"""Lowering rules that keep a primitive as one op, where JAX would expand it into many with nothing to mark them.

Each becomes a custom call named `braze.NAME`, after the compiler's own op. Its operands have the shape and dtype of its
results. That compiles faster than the expansion, and leaves the accuracy of the function to Braze.
"""

import functools
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.extend.mlir.dialects import stablehlo
from jax.extend.random import threefry2x32_p

from braze import _jax_internals
from braze._portability import register_unless_exporting

_INEXACT_FUNCTIONS = {
    lax.asin_p: "asin",
    lax.atan_p: "atan",
    lax.bessel_i0e_p: "bessel_i0e",
    lax.bessel_i1e_p: "bessel_i1e",
    lax.digamma_p: "digamma",
    lax.erf_inv_p: "erf_inv",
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


def register_rules(platform: str) -> None:
    for functions, kind in (_INEXACT_FUNCTIONS, jnp.inexact), (_COMPLEX_FUNCTIONS, jnp.complexfloating):
        for primitive, name in functions.items():
            register_unless_exporting(primitive, functools.partial(_lower_function, primitive, name, kind), platform)
    register_unless_exporting(threefry2x32_p, functools.partial(_lower_to_custom_call, "threefry2x32"), platform)


def _lower_function(
    primitive: Primitive, name: str, kind: type, context: Any, *operands: Any, **parameters: Any
) -> Any:
    if not jnp.issubdtype(context.avals_out[0].dtype, kind):
        return _jax_internals.default_lowering(primitive)(context, *operands, **parameters)
    # The only parameter is a request for accuracy, and Braze has one version of each function.
    return _lower_to_custom_call(name, context, *operands)


def _lower_to_custom_call(name: str, context: Any, *operands: Any) -> Any:
    broadcast = _jax_internals.broadcast_to_result(context, operands)
    result_types = [broadcast[0].type] * len(context.avals_out)
    return stablehlo.CustomCallOp(result_types, broadcast, f"braze.{name}").results
