"""Lowering rules for `jax.lax.linalg`, which accept and refuse what those of JAX's cpu back end do.

Each decomposition becomes one custom call named `braze.NAME`. That always has all its results, and the compiler leaves
out the work for those that nothing uses. JAX's generic rules serve for the rest: Cholesky and triangular solves are
StableHLO ops, and the others are written in terms of ordinary ones.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir
from jax.lax import linalg

from braze import _jax_internals
from braze._portability import register_unless_exporting
from braze._tridiagonal import solve_with_perturbed_pivots


def register_rules(platform: str) -> None:
    rules: dict[Primitive, Callable[..., Any]] = {
        linalg.eig_p: _lower_eig,
        linalg.eigh_p: _lower_eigh,
        linalg.hessenberg_p: functools.partial(_lower_whole, "hessenberg"),
        linalg.householder_product_p: functools.partial(_lower_whole, "householder_product"),
        linalg.lu_p: functools.partial(_lower_whole, "lu"),
        linalg.schur_p: _lower_schur,
        linalg.svd_p: _lower_svd,
        linalg.tridiagonal_p: functools.partial(_lower_whole, "tridiagonal"),
        linalg.tridiagonal_solve_p: _lower_tridiagonal_solve,
    }
    try:
        geqrf_p, geqp3_p = _jax_internals.qr_primitives()
        rules |= {geqrf_p: functools.partial(_lower_whole, "geqrf"), geqp3_p: _lower_geqp3}
    except _jax_internals.MissingNameError as error:
        mlir.register_lowering(linalg.qr_p, _jax_internals.refusal("QR decompositions", error), platform)
    for primitive, rule in rules.items():
        register_unless_exporting(primitive, rule, platform)


def _call(name: str, context: Any, results: Sequence[ShapedArray], *operands: Any, **flags: bool) -> list[Any]:
    types = [_jax_internals.tensor_type(context, result) for result in results]
    call = stablehlo.CustomCallOp(types, operands, f"braze.{name}")
    call.attributes["mhlo.backend_config"] = ir.DictAttr.get({key: ir.BoolAttr.get(bool(flags[key])) for key in flags})
    return list(call.results)


def _lower_whole(name: str, context: Any, *operands: Any, **flags: bool) -> list[Any]:
    return _call(name, context, context.avals_out, *operands, **flags)


def _lower_geqp3(context: Any, a: Any, flags: Any, *, use_magma: bool | None) -> list[Any]:
    return _lower_whole("geqp3", context, a, flags)


def _check_subset(name: str, subset: tuple[int, int] | None, count: int) -> None:
    if subset not in (None, (0, count)):
        raise NotImplementedError(f"subset_by_index not supported on Braze: {name} gives all {count}, not {subset}")


def _lower_eigh(
    context: Any, a: Any, *, lower: bool, sort_eigenvalues: bool, subset_by_index: Any, algorithm: Any
) -> list[Any]:
    _check_subset("eigh", subset_by_index, context.avals_in[0].shape[-1])
    if algorithm == linalg.EighImplementation.QDWH:
        raise NotImplementedError("QDWH implementation is only supported on TPU")
    if algorithm == linalg.EighImplementation.JACOBI:
        raise NotImplementedError("Jacobi implementation is not supported on CPU, where Braze chooses by size")
    return _lower_whole("eigh", context, a, lower=lower)


def _lower_svd(
    context: Any, a: Any, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any, algorithm: Any = None
) -> list[Any]:
    *batch, rows, columns = context.avals_in[0].shape
    count, dtype = min(rows, columns), context.avals_in[0].dtype
    _check_subset("svd", subset_by_index, count)
    if count and algorithm in (linalg.SvdAlgorithm.JACOBI, linalg.SvdAlgorithm.POLAR):
        raise NotImplementedError("The SVD Jacobi and Polar algorithms are not implemented on CPU.")
    if compute_uv:
        return _lower_whole("svd", context, a, full=full_matrices)
    vectors = [ShapedArray((*batch, *shape), dtype) for shape in [(rows, count), (count, columns)]]
    return _call("svd", context, [*context.avals_out, *vectors], a, full=False)[:1]


def _lower_eig(
    context: Any,
    a: Any,
    *,
    compute_left_eigenvectors: bool,
    compute_right_eigenvectors: bool,
    enable_eigvec_derivs: bool,
    implementation: Any,
) -> list[Any]:
    if implementation not in (None, linalg.EigImplementation.LAPACK):
        raise ValueError("Only the lapack implementation is supported on CPU.")
    vectors = ShapedArray(context.avals_in[0].shape, context.avals_out[0].dtype)
    values, left, right = _call("eig", context, [context.avals_out[0], vectors, vectors], a)
    return [values] + [left] * compute_left_eigenvectors + [right] * compute_right_eigenvectors


def _lower_schur(
    context: Any, a: Any, *, compute_schur_vectors: bool, sort_eig_vals: bool, select_callable: Any
) -> list[Any]:
    if sort_eig_vals:
        raise NotImplementedError("The sort feature of LAPACK's gees routine is not implemented.")
    return _call("schur", context, [context.avals_out[0]] * 2, a)[: 1 + compute_schur_vectors]


def _lower_tridiagonal_solve(context: Any, *operands: Any, perturb_singular: bool) -> Any:
    if not perturb_singular or context.avals_out[0].size == 0:
        return _lower_whole("tridiagonal_solve", context, *operands)
    solve = jnp.vectorize(solve_with_perturbed_pivots, signature="(m),(m),(m),(m,n)->(m,n)")
    return mlir.lower_fun(solve, multiple_results=False)(context, *operands)
