"""Every use of JAX's private API, and every change that Braze makes to JAX. Check it first when a new JAX comes out.

No name is looked up until a feature needs it, so one that is gone takes only that feature with it. `_intercept` is the
one way in which a function of JAX's is replaced, and it keeps Braze out of every call that does not concern Braze.
"""

import contextlib
import enum
import functools
import inspect
import itertools
import os
import pkgutil
import traceback
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NoReturn

import jax
import numpy as np
from jax.core import ShapedArray
from jax.extend.backend import get_default_device
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.interpreters import mlir

from braze.patching import patch_function

JAX_PACKAGES = ("jax", "jaxlib")

# The platforms whose programs Braze compiles.
_platforms: set[str] = set()
# By the name that it was loaded under, the capsule of the plugin's table of functions.
_plugins: dict[str, Any] = {}
# The processes that have made a client: this one, or those that it was forked from.
_starters: set[int] = set()


class MissingNameError(NotImplementedError):
    """This version of JAX lacks a name that Braze uses."""


class _Name(enum.Enum):
    LOAD_PLUGIN = "jaxlib.xla_client:load_pjrt_plugin_dynamically"
    MAKE_CLIENT = "jax._src.xla_bridge:make_pjrt_c_api_client"
    SHUT_DOWN_JOB = "jax._src.distributed:State.shutdown"
    HAS_STARTED = "jax._src.xla_bridge:backends_are_initialized"
    STARTED = "jax._src.xla_bridge:_backends"
    RESOLVE_PLATFORM = "jax._src.xla_bridge:canonicalize_platform"
    DONATING_PLATFORMS = "jax._src.interpreters.mlir:_platforms_with_donation"
    IS_CACHE_USED = "jax._src.compilation_cache:is_cache_used"
    COMPILE = "jax._src.compiler:backend_compile_and_load"
    MAKE_OPTIONS = "jax._src.interpreters.pxla:create_compile_options"
    OPTIONS = "jaxlib.xla_client:CompileOptions"
    MAKE_XLA_CLIENT = "jaxlib.xla_client:make_cpu_client"
    MLIR_DIALECTS = "jax._src.interpreters.mlir:upstream_dialects"
    XLA_DIALECTS = "jax._src.lib.mlir:dialects"
    ASSIGNMENT = "jaxlib.xla_client:DeviceAssignment"
    HLO_MODULE = "jaxlib.xla_client:hlo.HloModule"
    HLO_SHARDING = "jaxlib.xla_client:HloSharding"

    DEFAULT_RULES = "jax._src.interpreters.mlir:_lowerings"
    PLATFORM_RULES = "jax._src.interpreters.mlir:_platform_specific_lowerings"
    OVERRIDING_RULE = "jax._src.interpreters.mlir:_get_override_lowering_rule"
    BROADCAST = "jax._src.interpreters.mlir:multi_broadcast_in_dim"
    TENSOR_TYPE = "jax._src.interpreters.mlir:aval_to_ir_type"
    STORED_TYPE = "jax._src.core:physical_aval"
    LOWER_ONCE = "jax._src.interpreters.mlir:_emit_lowering_rule_as_fun"
    SOURCE_CONTEXT = "jax._src.source_info_util:user_context"
    TRACEBACK = "jaxlib.xla_client:Traceback"
    GEQP3 = "jax._src.lax.linalg:geqp3_p"
    GEQRF = "jax._src.lax.linalg:geqrf_p"
    PLATFORM_INDEX = "jax._src.lax.control_flow:platform_index_p"
    CALL_EXPORTED = "jax._src.export._export:call_exported_p"
    IS_EXPORTING = "jax._src.interpreters.mlir:LoweringParameters.for_export"

    EMIT_CALLBACK = "jax._src.callback:emit_python_callback"
    EMIT_CALLBACK_ALIAS = "jax.interpreters.mlir:emit_python_callback"
    KEEP_CALLBACK = "jax._src.interpreters.mlir:ModuleContext.add_host_callback"
    SET_SHARDING = "jax._src.interpreters.mlir:set_sharding"
    BUFFER_CALLBACK = "jax._src.buffer_callback:buffer_callback_p"

    RECEIVE_TARGETS = "jaxlib.xla_client:register_custom_call_handler"
    RECEIVE_TYPES = "jaxlib.xla_client:register_custom_type_handler"
    REGISTER_CPU_TARGET = "jaxlib.xla_client:_xla.register_custom_call_target"
    REGISTER_CPU_TYPE = "jaxlib.xla_client:_xla.register_custom_type"
    LOWER_FFI_CALL = "jax._src.ffi:build_ffi_lowering_function"

    AS_TEXT = "jax.stages:Compiled.as_text"
    LOWERED_COSTS = "jax._src.interpreters.pxla:MeshComputation.cost_analysis"
    REGISTER_PROFILER = "jax._src.lib:_profiler.register_plugin_profiler"

    DLPACK = "jax._src.array:ArrayImpl.__dlpack__"
    DLPACK_DEVICE = "jax._src.array:ArrayImpl.__dlpack_device__"
    PLACE_IMPORTED_ARRAY = "jax._src.dlpack:_place_array"
    IMPORT_DLPACK = "jax._src.dlpack:_jax.dlpack_managed_tensor_to_buffer"
    MAKE_ARRAY = "jax._src.numpy.array_constructors:array"
    ARRAY = "jax._src.array:ArrayImpl"


@functools.cache
def _find(name: _Name) -> Any:
    try:
        return pkgutil.resolve_name(name.value)
    except (AttributeError, ImportError) as error:
        raise MissingNameError(f"JAX {jax.__version__} has no {name.value}, which Braze uses") from error


def is_braze(client: Any) -> bool:
    """Whatever the name of its platform."""
    return "Braze " in getattr(client, "platform_version", "")


def _belongs_to_braze(argument: Any) -> bool:
    match argument:
        case mlir.LoweringRuleContext():
            return _belongs_to_braze(argument.module_context)
        case mlir.ModuleContext():
            return len(argument.platforms) == 1 and argument.platforms[0] in _platforms
        case jax.stages.Compiled():
            return is_braze(getattr(argument.runtime_executable(), "client", None))
    return is_braze(argument)


def _is_about_braze(*arguments: Any, **options: Any) -> bool:
    return any(map(_belongs_to_braze, (*arguments, *options.values())))


def _intercept(name: _Name, handler: Callable[..., Any], when: Callable[..., bool] = _is_about_braze) -> None:
    """Calls of the function or method go to `handler(original, *arguments, **options)` if `when` accepts the arguments.

    Any other call goes to the original just as it came, also one that `when` fails on. So JAX may change the function's
    parameters at will, and only the programs that use Braze can suffer. A later handler's original is the earlier one.
    """
    original = _find.__wrapped__(name)
    owner, _, attribute = name.value.replace(":", ".").rpartition(".")

    @patch_function(original, [pkgutil.resolve_name(owner)], name=attribute)
    def dispatch(original: Any, /, *arguments: Any, **options: Any) -> Any:
        try:
            is_ours = when(*arguments, **options)
        except Exception:
            is_ours = False
        return handler(original, *arguments, **options) if is_ours else original(*arguments, **options)


def _overhear(name: _Name, listener: Callable[..., None]) -> None:
    """The listener gets the arguments of each call that has succeeded, and nothing that it does reaches the caller."""

    def handler(original: Any, /, *arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        with contextlib.suppress(Exception):
            listener(*arguments, **options)
        return result

    _intercept(name, handler, when=lambda *_, **__: True)


def refusal(feature: str, cause: MissingNameError) -> Callable[..., NoReturn]:
    """A lowering rule for a feature that cannot work."""

    def refuse(*_arguments: Any, **_parameters: Any) -> NoReturn:
        raise MissingNameError(f"Braze does not support {feature} here: {cause}") from cause

    return refuse


def backends_are_initialized() -> bool:
    return bool(_find(_Name.HAS_STARTED)())


def started_backends() -> Any:
    """JAX's own dictionary of clients by name, which it fills as it starts. Each start has a new one."""
    return _find.__wrapped__(_Name.STARTED)


def precede_requests(platform: str, on_request: Callable[[], None]) -> None:
    """It is called whenever JAX is about to look up this platform's back end, or to lower a program for it."""

    def resolve(original: Any, /, *arguments: Any, **options: Any) -> Any:
        on_request()
        return original(*arguments, **options)

    _intercept(_Name.RESOLVE_PLATFORM, resolve, when=lambda name, *_, **__: name == platform)


def load_plugin(platform: str, library: str) -> None:
    """Unlike JAX's `register_plugin`, this brings no warning, and a failure does not break the other platforms."""
    _plugins[platform] = _find(_Name.LOAD_PLUGIN)(platform, library)


def register_profiler(platform: str) -> None:
    _find(_Name.REGISTER_PROFILER)(_plugins[platform])


def make_client(plugin: str, platform: str, device_count: int, **options: str) -> Any:
    _starters.add(os.getpid())
    return _find(_Name.MAKE_CLIENT)(plugin, {"platform": platform, "device_count": device_count} | options)


def surround_shutdown(run: Callable[[Callable[[], object]], object]) -> None:
    """`run(shut_down)` stands in for the shutdown of `jax.distributed`, whether it is asked for or comes at exit."""

    def shut_down(original: Any, /, *arguments: Any, **options: Any) -> Any:
        return run(functools.partial(original, *arguments, **options))

    _intercept(_Name.SHUT_DOWN_JOB, shut_down, when=lambda *_, **__: True)


def lower_for_cpu_as_for(platform: str, exempt: Container[str], in_exports: Container[str]) -> None:
    """A program for cpu takes this platform's own rules first, and the general rules of the primitives in `exempt`.

    An export, which XLA may run, does so only for the primitives in `in_exports`.
    """
    general, by_platform = _find(_Name.DEFAULT_RULES), _find(_Name.PLATFORM_RULES)
    _find(_Name.IS_EXPORTING)

    def override(original: Any, module: Any, primitive: Primitive) -> Any:
        rule = original(module, primitive)
        if rule or (module.lowering_parameters.for_export and primitive.name not in in_exports):
            return rule
        entry = dict.get(by_platform[platform], primitive) or (primitive.name in exempt and general.get(primitive))
        return entry.rule if entry else None

    _intercept(_Name.OVERRIDING_RULE, override)


def compile_for(platform: str) -> None:
    _platforms.add(platform)


def allow_donation(platform: str) -> None:
    _find(_Name.DONATING_PLATFORMS).append(platform)


def bypass_persistent_cache(_platform: str) -> None:
    """JAX goes by the platform's name, and some versions decide once for all platforms, by the first that compiles."""
    _intercept(_Name.IS_CACHE_USED, lambda *_, **__: False)


def replace_compilation(compile_module: Callable[[Any, list[int], Callable[[bytes], Any]], Any]) -> None:
    """For Braze, `compile_module(module, device_ids, deserialize)` gives the executable, or `None` for jaxlib to."""

    def directly(backend: Any, module: Any, devices: Any, _options: Any, callbacks: Any) -> Any:
        ids = [device.id for device in devices]
        return compile_module(module, ids, lambda data: backend.deserialize_executable(data, devices, None, callbacks))

    def either_way(original: Any, *arguments: Any, **options: Any) -> Any:
        executable = directly(*arguments, **options)
        return original(*arguments, **options) if executable is None else executable

    _intercept(_Name.COMPILE, either_way)


def replace_sharded_compilation(compile_module: Callable[[Any, list[int], Any, Callable[..., Any]], Any]) -> None:
    """For several of Braze's devices, `compile_module(module, device_ids, options, load)` gives the executable.

    `load(*overrides)` compiles as usual, with these pairs of a name and a value among the options.
    """

    def is_sharded(backend: Any, module: Any, executable_devices: Any, *_others: Any, **_options: Any) -> bool:
        return is_braze(backend) and len(executable_devices) > 1

    def handle(original: Any, backend: Any, module: Any, devices: Any, options: Any, *others: Any) -> Any:
        def load(*overrides: tuple[str, str]) -> Any:
            options.env_option_overrides = list(overrides)
            return original(backend, module, devices, options, *others)

        return compile_module(module, [device.id for device in devices], options, load)

    _intercept(_Name.COMPILE, handle, when=is_sharded)


def make_serial_context() -> Any:
    """JAX's own contexts of MLIR share a pool of threads, for which the child of a `fork` would wait forever."""
    context = ir.Context()
    context.enable_multithreading(False)
    context.append_dialect_registry(_find(_Name.MLIR_DIALECTS))
    dialects = _find(_Name.XLA_DIALECTS)
    for register in dialects.mhlo.register_mhlo_dialect, dialects.chlo.register_dialect, dialects.hlo.register_dialect:
        register(context)
    dialects.sdy.register_dialect(context)
    return context


# Two of XLA's debug options, as the end of a `CompileOptionsProto`. An override would come too late for the first, and
# a version that lacks a field ignores it. They turn off shardings and groups that name the axes of a mesh:
# - `xla_enable_hlo_sharding_v3` (452), with which XLA aborts at some reshardings on a mesh such as 2 x 3.
# - `xla_enable_rgv3_materialization` (479), whose groups lose the order of their devices on the way to StableHLO.
_WITHOUT_NAMED_AXES = bytes.fromhex("1a08 1a06 a01c00 f81d00")


def options_for_passes(options: Any, device_count: int, passes: str) -> Any:
    """A copy of JAX's compile options, by which the first devices of an XLA client run only these passes."""
    copy = _find(_Name.OPTIONS).ParseFromString(options.SerializeAsString() + _WITHOUT_NAMED_AXES)
    copy.device_assignment = _find(_Name.ASSIGNMENT).create(np.arange(device_count, dtype=np.int32)[None])
    copy.env_option_overrides = []
    debug_options = copy.executable_build_options.debug_options
    # XLA aborts if it has both lists, and jaxlib has no way to empty one.
    if debug_options.xla_disable_hlo_passes:
        raise ValueError("it cannot run while xla_disable_hlo_passes is set")
    debug_options.xla_enable_hlo_passes_only = passes
    return copy


def shardings_in(partitioned: bytes) -> tuple[list[bytes], list[bytes]]:
    """Those of the parameters and of the results of an `HloModuleProto`, as serialized `OpSharding`s."""
    module, sharding = _find(_Name.HLO_MODULE).from_serialized_hlo_module_proto(partitioned), _find(_Name.HLO_SHARDING)

    def serialize(proto: Any) -> bytes:
        # jaxlib aborts where it loads an executable whose shardings name the axes of a mesh. Older versions have none.
        without_names = getattr(sharding, "v3_to_v2_sharding", lambda unchanged: unchanged)
        return bytes(without_names(sharding.from_proto(proto)).to_proto().SerializeToString())

    output = module.spmd_output_sharding
    results = output.tuple_shardings or [output]
    return list(map(serialize, module.spmd_parameters_shardings or [])), list(map(serialize, results))


def text_of_hlo(proto: bytes) -> str:
    return str(_find(_Name.HLO_MODULE).from_serialized_hlo_module_proto(proto).to_string())


def omit_compile_options() -> None:
    """With one device they mean nothing, and JAX takes as long to fill them in as Braze does for a small program."""
    default_options = _find(_Name.OPTIONS)

    def has_one_device(*arguments: Any, **options: Any) -> bool:
        return any(is_braze(client) and client.device_count() == 1 for client in (*arguments, *options.values()))

    _intercept(_Name.MAKE_OPTIONS, lambda *_, **__: default_options(), when=has_one_device)


def check_compiler_options(check: Callable[..., None]) -> None:
    """`check(**options)` is called before Braze compiles a program that has any."""

    def make_options(original: Any, /, *arguments: Any, **options: Any) -> Any:
        # They are the only dictionary among the arguments.
        for argument in (*arguments, *options.values()):
            if isinstance(argument, dict) and argument:
                check(**argument)
        return original(*arguments, **options)

    _find(_Name.MAKE_XLA_CLIENT)
    _intercept(_Name.MAKE_OPTIONS, make_options)


def make_xla_client(device_count: int = 1) -> Any:
    """One that is not among JAX's back ends."""
    return _find(_Name.MAKE_XLA_CLIENT)(num_devices=device_count)


def xla_can_compile() -> bool:
    """Not in the child of a `fork`. Each compile wakes a thread that reports slow ones, through a record on its stack.

    The child lacks that thread, and reuses or unmaps its stack as soon as threads of its own come and go.
    """
    return _starters <= {os.getpid()}


def default_lowering(primitive: Primitive) -> Any:
    """The rule that JAX uses on a platform that has none of its own."""
    return _find(_Name.DEFAULT_RULES)[primitive].rule


def cpu_lowering(primitive: Primitive) -> Any:
    own = _find(_Name.PLATFORM_RULES)["cpu"].get(primitive)
    return own.rule if own else default_lowering(primitive)


@contextlib.contextmanager
def keeping_rules(platform: str) -> Iterator[None]:
    """The lowering rules that a program has given this platform outrank those that are registered in the block."""
    by_platform: Any = {platform: {}}
    with contextlib.suppress(MissingNameError):
        by_platform = _find(_Name.PLATFORM_RULES)
    earlier = dict(by_platform[platform])
    yield
    by_platform[platform].update(earlier)


def inherit_cpu_only_rules(platform: str) -> None:
    """The rules of `debug.print` and `checkify` are among these."""
    general, by_platform = _find(_Name.DEFAULT_RULES), _find(_Name.PLATFORM_RULES)

    class Rules(dict[Primitive, Any]):
        """A platform's own rules, and cpu's for a primitive that has no general one, whenever that is registered."""

        def __contains__(self, primitive: Any) -> bool:
            return self.get(primitive) is not None

        def __missing__(self, primitive: Primitive) -> Any:
            return None if primitive in general else by_platform["cpu"].get(primitive)

        def get(self, primitive: Primitive, default: Any = None, /) -> Any:
            return self[primitive] or default

    by_platform[platform] = Rules(by_platform[platform])


def keep_callers_out_of_shared_lowerings(_platform: str) -> None:
    """JAX lowers equal equations once, and adds each one's lines to a copy. The first one's would be in all."""
    source_context, no_lines = _find(_Name.SOURCE_CONTEXT), _find(_Name.TRACEBACK)()

    def lower(original: Any, /, *arguments: Any, **options: Any) -> Any:
        with source_context(no_lines):
            return original(*arguments, **options)

    _intercept(_Name.LOWER_ONCE, lower)


def platform_index_primitive() -> Any:
    return _find(_Name.PLATFORM_INDEX)


def call_exported_primitive() -> Any:
    return _find(_Name.CALL_EXPORTED)


def check_exports_can_be_told(_platform: str) -> None:
    """Where this fails, `is_exporting` always says no, so that other programs still lower."""
    _find(_Name.IS_EXPORTING)


def is_exporting(context: Any) -> bool:
    with contextlib.suppress(MissingNameError):
        _find(_Name.IS_EXPORTING)
        return bool(context.module_context.lowering_parameters.for_export)
    return False


def broadcaster() -> Callable[[Any, Sequence[Any]], Any]:
    """A function that gives the operands of an elementwise primitive the shape of its first result."""
    broadcast = _find(_Name.BROADCAST)

    def broadcast_to_result(context: Any, operands: Sequence[Any]) -> Any:
        result = context.avals_out[0]
        return broadcast(context, operands, context.avals_in, result.shape, result.sharding)

    return broadcast_to_result


def tensor_type(context: Any, array: ShapedArray) -> Any:
    return _find(_Name.TENSOR_TYPE)(context.module_context, array)


def stored_type(array: ShapedArray) -> Any:
    """A random key is stored as an array of integers."""
    return _find(_Name.STORED_TYPE)(array)


def qr_primitives() -> tuple[Primitive, Primitive]:
    """Without pivoting, and with it."""
    return _find(_Name.GEQRF), _find(_Name.GEQP3)


def callback_primitives() -> list[Primitive]:
    """Of the primitives that call back into Python, those that this version of JAX has. Importing them is slow."""
    primitives = []
    for name in [
        "callback:io_callback_p",
        "callback:pure_callback_p",
        "checkify:check_p",
        "debugging:debug_callback_p",
        "debugging:debug_print_p",
    ]:
        with contextlib.suppress(AttributeError, ImportError):
            primitives.append(pkgutil.resolve_name(f"jax._src.{name}"))
    return primitives


def buffer_callback_primitive() -> Any:
    return _find(_Name.BUFFER_CALLBACK)


def replace_callback_emitter(emit: Callable[..., Any]) -> None:
    """For Braze, `emit` gives the op. It has the parameters of `_callbacks.emit`."""

    # JAX passes some of these by name.
    def adapt(
        _: Any, ctx: Any, callback: Any, token: Any, operands: Any, operand_avals: Any, result_avals: Any, **flags: Any
    ) -> Any:
        has_effects, is_partitioned = flags["has_side_effect"], flags.get("partitioned", False)
        call = emit(ctx, callback, operands, operand_avals, result_avals, has_effects, token, is_partitioned)
        if (sharding := flags.get("sharding")) is not None:
            if token is not None and result_avals:
                sharding = _with_token(sharding)
            _find(_Name.SET_SHARDING)(ctx.module_context, call, sharding)
        results = list(call.results)
        return (results, None, None) if token is None else (results[1:], results[0], None)

    _intercept(_Name.EMIT_CALLBACK, adapt)
    # Libraries use the alias. Where it is gone, they do not.
    with contextlib.suppress(MissingNameError):
        _intercept(_Name.EMIT_CALLBACK_ALIAS, adapt)


def _with_token(sharding: Any) -> Any:
    """Shardy has a sharding for each result of a callback, and a token is a result of rank 0. GSPMD has one for all."""
    if not hasattr(sharding, "shardings"):
        return sharding
    first = sharding.shardings[0]
    token = type(first)(mesh_shape=(), dim_shardings=(), logical_device_ids=first.logical_device_ids)
    return type(sharding)((token, *sharding.shardings))


def keep_callback(context: Any, callback: Callable[..., Any]) -> None:
    """Keeps it alive for as long as the program that is being lowered, or an executable of that."""
    _find(_Name.KEEP_CALLBACK)(context.module_context, callback)


def receive_ffi_registrations(platform: str, on_target: Callable[..., None], on_type: Callable[..., None]) -> None:
    _find(_Name.RECEIVE_TARGETS)(platform, on_target)
    _find(_Name.RECEIVE_TYPES)(platform, on_type)


def overhear_cpu_registrations(on_target: Callable[..., None], on_type: Callable[..., None]) -> None:
    """Each is called as jaxlib's own function was, once that has succeeded."""
    _overhear(_Name.REGISTER_CPU_TARGET, on_target)
    _overhear(_Name.REGISTER_CPU_TYPE, on_type)


def precede_ffi_calls(is_watched: Callable[[str], bool], on_call: Callable[[str], None]) -> None:
    """It gets the name of a watched target whenever a call of that is about to be lowered, for any platform."""

    def lower(original: Any, call_target_name: str, *arguments: Any, **options: Any) -> Any:
        on_call(call_target_name)
        return original(call_target_name, *arguments, **options)

    _intercept(_Name.LOWER_FFI_CALL, lower, when=lambda call_target_name, *_, **__: is_watched(call_target_name))


def replace_executable_text(text: Callable[[bytes], str | None]) -> None:
    """On Braze, `as_text` of a compiled function gives `text(fingerprint)`."""
    _intercept(_Name.AS_TEXT, lambda _, compiled, *__, **___: text(compiled.runtime_executable().fingerprint))


def offer_lowered_costs(_platform: str) -> None:
    """JAX has no `cost_analysis` before compiling for any plugin. Braze compiles quickly enough to do so for it."""

    def costs(original: Any, lowering: Any) -> Any:
        try:
            return lowering.compile().cost_analysis()
        except jax.errors.JaxRuntimeError:
            return original(lowering)

    _intercept(_Name.LOWERED_COSTS, costs, when=lambda lowering: is_braze(lowering.compile_args["backend"]))


def replace_dlpack_export(platform: str, stand_in: Callable[[jax.Array], jax.Array], device: tuple[Any, int]) -> None:
    """An array on this platform says that it is on the DLPack `device`, and exports `stand_in(array)`."""

    def is_ours(array: Any, /, *_arguments: Any, **_options: Any) -> bool:
        return any(device.platform == platform for device in array.sharding.device_set)

    def export(original: Any, array: jax.Array, *arguments: Any, **options: Any) -> Any:
        return original(stand_in(array), *arguments, **options)

    _intercept(_Name.DLPACK, export, when=is_ours)
    _intercept(_Name.DLPACK_DEVICE, lambda *_, **__: device, when=is_ours)


def adopt_dlpack_imports(platform: str) -> None:
    """While this platform is the default, `from_dlpack` puts on it what would go to cpu, unless it may not copy."""

    def place(original: Any, array: Any, device: Any, source: Any, must_copy: bool | None, *others: Any) -> Any:
        if device is None and source.platform == "cpu" and must_copy is not False:
            device = get_default_device()
        return original(array, device, source, must_copy, *others)

    _intercept(_Name.PLACE_IMPORTED_ARRAY, place, when=lambda *_, **__: get_default_device().platform == platform)


def copy_dlpack_imports(_platform: str) -> None:
    """Older versions of jaxlib cannot ask a plugin to copy what DLPack offers, so an XLA client reads it instead."""
    xla = functools.cache(make_xla_client)

    def convert(original: Any, capsule: Any, device: Any, *others: Any) -> Any:
        try:
            return original(capsule, device, *others)
        except jax.errors.JaxRuntimeError as error:
            if "HostBufferSemantics" not in str(error):
                raise
        return jax.device_put(np.asarray(original(capsule, xla().devices()[0], *others)), device)

    _intercept(_Name.IMPORT_DLPACK, convert, when=lambda _, device, *__: is_braze(device.client))


def convert_for_asarray(convert: Callable[[Any, Any], Any]) -> None:
    """`jnp.asarray(source, dtype, copy=False)` goes on with `convert(source, dtype)` in place of its source, if any.

    `asarray` passes on `False` for its default of `None` too, so only its own frame tells them apart. It cannot be
    replaced itself: it may be running already, as the call that starts JAX.
    """
    asarray, array_class = inspect.unwrap(jax.numpy.asarray).__code__, _find(_Name.ARRAY)

    def may_not_copy(source: Any, /, *_arguments: Any, **_options: Any) -> bool:
        if isinstance(source, jax.Array):
            return False
        callers = itertools.islice(traceback.walk_stack(inspect.currentframe()), 4)
        return any(frame.f_code is asarray and frame.f_locals["copy"] is False for frame, _ in callers)

    def make_array(original: Any, source: Any, /, **options: Any) -> Any:
        if (array := convert(source, options["dtype"])) is not None:
            source = array_class(array.aval, array.sharding, [array], committed=options["device"] is not None)
        return original(source, **options)

    _intercept(_Name.MAKE_ARRAY, make_array, when=may_not_copy)


def _layers(value: Any) -> list[Any]:
    """The value, and what each tracer of an eager `grad`, `jvp` or `vmap` in it stands for."""
    layers = [value]
    while (
        isinstance(value, jax.core.Tracer)
        and (value := getattr(value, "primal", getattr(value, "val", None))) is not None
    ):
        layers.append(value)
    return layers


def primal_value(value: Any) -> Any:
    """Without derivatives, and for the whole batch. A tracer that has no such value is given as it is."""
    return _layers(value)[-1]


def is_differentiated(value: Any) -> bool:
    return any(hasattr(tracer, "primal") for tracer in _layers(value)[:-1])
