"""Borrows XLA's partitioner, which turns a program on sharded arrays into the program of one device.

jaxlib offers it only as a part of compiling for XLA's cpu. So such a compile is started with only the passes that
partition, and a hook takes the module and ends it before any code is generated.

A program that divides its own work, as `pmap` and `shard_map` do, does not come this way. If this way fails, Braze's
own partitioner runs whole on every device what is not so divided.
"""

import contextlib
import functools
import itertools
import logging
import re
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.mlir import ir

from braze import _jax_internals, _native, _sharded_calls
from braze._shortcut import bytecode_of

# The hook runs in the last of these. No earlier place for one has a name that stays the same. On the way there, XLA
# aborts at some dots whose batch axes do not come first, and `dot_decomposer` puts them there.
_PASSES = "pre-spmd-partitioner,spmd-partitioner,spmd-cleanup,dot_decomposer,HLO passes after scheduling"
_VIEWS = "stablehlo.transpose", "mhlo.copy"

_xla_client = functools.cache(_jax_internals.make_xla_client)
_serial_numbers = itertools.count()
# By the name of each module that is being partitioned, the result once the hook has it.
_partitioned: dict[bytes, bytes | None] = {}


def install(_platform: str) -> None:
    _jax_internals.replace_sharded_compilation(_compile)


def _compile(module: Any, device_ids: list[int], options: Any, load: Callable[..., Any]) -> Any:
    """`load(*overrides)` compiles the module in the ordinary way, with these options more."""
    if _native.is_manual(bytecode := bytecode_of(module)):
        return load()
    try:
        with _jax_internals.make_serial_context(), ir.Location.unknown():
            proto = _partition(whole := ir.Module.parse(bytecode), len(device_ids), options)
            own = _convert(proto, whole)
        parameters, results = _jax_internals.shardings_in(proto)
        # A program without results has the sharding of an empty tuple.
        results = results[: len(_main(own).type.results)]
        return _native.compile_partitioned(bytecode_of(own), device_ids, parameters, results, load)
    except Exception as error:
        # If the program is to blame, this raises, and names the user's own op.
        try:
            executable = load()
        except jax.errors.JaxRuntimeError as refusal:
            if str(error) in str(refusal):
                raise refusal from None
            raise jax.errors.JaxRuntimeError(f"{refusal}\nWith XLA's partitioner: {error}") from None
        message = "Braze replicates the work of %s on JAX %s, since XLA's partitioner failed: %s"
        logging.getLogger("braze").warning(message, module.operation.attributes["sym_name"], jax.__version__, error)
        return executable


def _partition(module: Any, device_count: int, options: Any) -> bytes:
    """Gives an `HloModuleProto`."""
    if not _jax_internals.xla_can_compile():
        raise RuntimeError("it cannot run in the child of a fork")
    _install_hook()
    _sharded_calls.prepare(module)
    client = _xla_client(device_count)
    options = _jax_internals.options_for_passes(options, device_count, _PASSES)
    attributes, name = module.operation.attributes, f"braze_partition_{next(_serial_numbers)}".encode()
    own_name, attributes["sym_name"] = attributes["sym_name"], ir.StringAttr.get(name.decode())
    renamed, attributes["sym_name"] = bytecode_of(module), own_name
    _partitioned[name] = None
    try:
        client.compile_and_load(renamed, client.devices(), options)
    except jax.errors.JaxRuntimeError:
        if _partitioned[name] is None:
            raise
    finally:
        proto = _partitioned.pop(name)
    if proto is None:
        raise RuntimeError("XLA has not called the hook")
    return proto


@functools.cache
def _install_hook() -> None:
    """It stays, since jaxlib crashes if a hook is removed while another thread compiles."""
    from jax.extend import xla

    # Two threads may come here at once, and a second hook of one name would remove the first.
    name, stage = f"braze_{next(_serial_numbers)}", xla.PipelineStage.POST_SCHEDULER
    xla.register_hlo_module_transformation(_take, name=name, stage=stage, platforms="cpu")


def _take(proto: bytes) -> None:
    """It is shown all that XLA compiles for its cpu. A module starts with its name, after a tag and a length."""
    if (name := proto[2 : 2 + proto[1]]) in _partitioned:
        _partitioned[name] = proto
        raise StopIteration


def _convert(proto: bytes, original: Any) -> Any:
    """HLO has lost the program's name, its devices, donations, layouts and memory kinds, and its call site."""
    from jax.extend.mlir import hlo_to_stablehlo

    module = ir.Module.parse(hlo_to_stablehlo(proto))
    # A group that names axes keeps its mesh, but not the mesh's list of devices. XLA has been told to make none.
    has_mesh = any(op.operation.name == "sdy.mesh" for op in module.body)
    if has_mesh and re.search(r"replica_groups=mesh\[[^]]*], device_ids=", _jax_internals.text_of_hlo(proto)):
        raise RuntimeError("its collectives have lost the order of their devices")
    _sharded_calls.restore(module)
    _transpose_before_sums(module)
    for name in "sym_name", "mhlo.num_partitions":
        module.operation.attributes[name] = original.operation.attributes[name]
    module.operation.attributes["mhlo.spmd_output_sharding"] = ir.StringAttr.get("")
    source, target = _main(original), _main(module)
    for name in "arg_attrs", "res_attrs":
        if name in source.attributes:
            target.attributes[name] = source.attributes[name]
    # Older versions of jaxlib cannot set a location.
    with contextlib.suppress(AttributeError):
        _return_of(target).location = _return_of(source).location
    return module


def _transpose_before_sums(module: Any) -> None:
    """JAX writes a weight's gradient as a transposed dot, and XLA puts the all-reduce between the two.

    Next to its dot, the transpose costs nothing. XLA also leaves a copy for each constraint.
    """
    for total in _sharded_calls.ops_named(module, "stablehlo.all_reduce"):
        if len(total.results) > 1 or _name_of(total.operands[0].owner) != "stablehlo.dot_general":
            continue
        while len(uses := list(total.result.uses)) == 1 and _name_of(view := uses[0].owner) in _VIEWS:
            view.result.replace_all_uses_with(total.result)
            view.operands[0], total.operands[0] = total.operands[0], view.result
            view.move_before(total)
            total.result.set_type(view.result.type)


def _name_of(owner: Any) -> str | None:
    """That of an op, or of the only op in a fusion. The owner of an argument is a block."""
    if isinstance(owner, ir.Block):
        return None
    if owner.operation.name == "mhlo.fusion" and len(inner := owner.regions[0].blocks[0].operations) == 2:
        owner = inner[0]
    return str(owner.operation.name)


def _main(module: Any) -> Any:
    return ir.SymbolTable(module.operation)["main"]


def _return_of(function: Any) -> Any:
    operations = function.entry_block.operations
    return operations[len(operations) - 1].operation
