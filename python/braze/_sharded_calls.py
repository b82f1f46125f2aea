"""Braze's own custom calls as XLA's partitioner must see them, or it would run each whole on every device."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.mlir import ir

from braze import _callbacks

# For Braze's custom calls, the number of axes at the end of the first operand that must be whole. Any other is
# elementwise.
_CORE_RANKS = {"braze.tridiagonal_solve": 1} | {
    f"braze.{name}": 2
    for name in "eig eigh geqp3 geqrf hessenberg householder_product lu schur svd tridiagonal".split()  # noqa: SIM905
}

# XLA keeps a call on one device, or gives it each device's shards, only if it has the name of one of JAX's callbacks.
_ON_ONE_DEVICE, _ON_SHARDS = "xla_ffi_python_cpu_callback", "xla_ffi_partitioned_python_cpu_callback"


def prepare(module: Any) -> None:
    for op, target in _custom_calls(module):
        if not target.startswith("braze."):
            continue
        # XLA aborts where it divides a call that has none.
        op.attributes["operand_layouts"] = _row_major(op.operands)
        op.attributes["result_layouts"] = _row_major(op.results)
        if target == _callbacks.TARGET:
            _retarget(op, _ON_SHARDS if _callbacks.is_partitioned(op) else _ON_ONE_DEVICE)
        else:
            _register(target)
            _describe_batch(op, op.operands[0].type.rank - _CORE_RANKS.get(target, 0))


def restore(partitioned: Any) -> None:
    for op, target in _custom_calls(partitioned):
        if target in (_ON_ONE_DEVICE, _ON_SHARDS):
            _retarget(op, _callbacks.TARGET)
        if target == _ON_SHARDS:
            _callbacks.fit_to_operands(op)


def ops_named(module: Any, name: str) -> list[Any]:
    found = []

    def visit(op: Any) -> Any:
        if op.name == name:
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def _custom_calls(module: Any) -> list[tuple[Any, str]]:
    return [(op, op.attributes["call_target_name"].value) for op in ops_named(module, "stablehlo.custom_call")]


def _retarget(op: Any, target: str) -> None:
    op.attributes["call_target_name"] = ir.StringAttr.get(target)


_register = functools.cache(jax.ffi.register_ffi_target_as_batch_partitionable)


def _describe_batch(op: Any, batch_rank: int) -> None:
    from jax.extend.mlir.dialects import sdy

    # The batch's axes are the first factors, and each other axis of each tensor is one of its own.
    sizes = op.operands[0].type.shape[:batch_rank]

    def mapping(value: Any) -> Any:
        first = len(sizes)
        sizes.extend(value.type.shape[batch_rank:])
        factors = [*range(batch_rank), *range(first, len(sizes))]
        return sdy.TensorMappingAttr.get([sdy.DimMappingAttr.get([factor]) for factor in factors])

    operands, results = list(map(mapping, op.operands)), list(map(mapping, op.results))
    op.attributes["sdy.sharding_rule"] = sdy.OpShardingRuleAttr.get(
        sizes, operands, results, need_replication_factors=range(batch_rank, len(sizes)), is_custom=True
    )
    tags = op.attributes["mhlo.frontend_attributes"] if "mhlo.frontend_attributes" in op.attributes else []  # noqa: SIM401
    batch = {"num_batch_dims": ir.StringAttr.get(str(batch_rank))}
    op.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get({tag.name: tag.attr for tag in tags} | batch)


def _row_major(values: Sequence[Any]) -> Any:
    """A token has no rank."""
    orders = (np.arange(getattr(value.type, "rank", 0), dtype=np.int64)[::-1].copy() for value in values)
    return ir.ArrayAttr.get([ir.DenseIntElementsAttr.get(order, type=ir.IndexType.get()) for order in orders])
