"""Every use of JAX's private API, and every change that Braze makes to JAX. Check it first when a new JAX comes out.

No name is looked up until a feature needs it, so one that is gone takes only that feature with it. A function of JAX's
that is replaced here hands its arguments to the original, unread, unless the call concerns Braze.
"""

import contextlib
import copy
import enum
import functools
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
from jax.core import ShapedArray
from jax.extend.backend import get_default_device
from jax.extend.core import Primitive

from braze.patching import patch_function

JAX_PACKAGES = ("jax", "jaxlib")


class MissingNameError(NotImplementedError):
    """This version of JAX lacks a name that Braze uses."""


class _Name(enum.Enum):
    LOAD_PLUGIN = "jaxlib.xla_client:load_pjrt_plugin_dynamically"
    MAKE_CLIENT = "jax._src.xla_bridge:make_pjrt_c_api_client"
    HAS_STARTED = "jax._src.xla_bridge:backends_are_initialized"
    DONATING_PLATFORMS = "jax._src.interpreters.mlir:_platforms_with_donation"
    IS_CACHE_USED = "jax._src.compilation_cache:is_cache_used"
    COMPILE = "jax._src.compiler:backend_compile_and_load"
    MAKE_OPTIONS = "jax._src.interpreters.pxla:create_compile_options"
    OPTIONS = "jaxlib.xla_client:CompileOptions"

    DEFAULT_RULES = "jax._src.interpreters.mlir:_lowerings"
    PLATFORM_RULES = "jax._src.interpreters.mlir:_platform_specific_lowerings"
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

    RECEIVE_TARGETS = "jaxlib.xla_client:register_custom_call_handler"
    RECEIVE_TYPES = "jaxlib.xla_client:register_custom_type_handler"
    REGISTER_CPU_TARGET = "jaxlib.xla_client:_xla.register_custom_call_target"
    REGISTER_CPU_TYPE = "jaxlib.xla_client:_xla.register_custom_type"
    LOWER_FFI_CALL = "jax._src.ffi:build_ffi_lowering_function"

    AS_TEXT = "jax.stages:Compiled.as_text"
    INPUT_FORMATS = "jax.stages:Compiled.input_formats"
    OUTPUT_FORMATS = "jax.stages:Compiled.output_formats"
    OUTPUT_TYPES = "jax.stages:Compiled.out_info"
    EXECUTABLE = "jax.stages:Compiled._executable"
    INPUT_LAYOUTS = "jax._src.interpreters.pxla:MeshExecutable._xla_in_layouts"
    OUTPUT_LAYOUTS = "jax._src.interpreters.pxla:MeshExecutable._xla_out_layouts"

    DLPACK = "jax._src.array:ArrayImpl.__dlpack__"
    DLPACK_DEVICE = "jax._src.array:ArrayImpl.__dlpack_device__"
    PLACE_IMPORTED_ARRAY = "jax._src.dlpack:_place_array"


@functools.cache
def _find(name: _Name) -> Any:
    try:
        return pkgutil.resolve_name(name.value)
    except (AttributeError, ImportError) as error:
        raise MissingNameError(f"JAX {jax.__version__} has no {name.value}, which Braze uses") from error


def _replace(name: _Name, replacement: Callable[..., Any]) -> None:
    """Calls of the function, method or property go to `replacement(original, *arguments, **options)`."""
    original = _find(name)
    owner, _, attribute = name.value.replace(":", ".").rpartition(".")
    patch_function(original, [pkgutil.resolve_name(owner)], name=attribute)(replacement)


def refusal(feature: str, cause: MissingNameError) -> Callable[..., NoReturn]:
    """A lowering rule for a feature that cannot work."""

    def refuse(*_arguments: Any, **_parameters: Any) -> NoReturn:
        raise MissingNameError(f"Braze does not support {feature} here: {cause}") from cause

    return refuse


def backends_are_initialized() -> bool:
    return bool(_find(_Name.HAS_STARTED)())


def load_plugin(platform: str, library: str) -> None:
    """Unlike JAX's `register_plugin`, this brings no warning, and a failure does not break the other platforms."""
    _find(_Name.LOAD_PLUGIN)(platform, library)


def make_client(platform: str) -> Any:
    return _find(_Name.MAKE_CLIENT)(platform)


def allow_donation(platform: str) -> None:
    _find(_Name.DONATING_PLATFORMS).append(platform)


def bypass_persistent_cache(platform: str) -> None:
    """JAX decides once for all platforms whether to use the cache, by the first one that compiles."""
    _replace(_Name.IS_CACHE_USED, lambda original, backend: backend.platform != platform and original(backend))


def replace_compilation(platform: str, compile_module: Callable[[Any, Callable[[bytes], Any]], Any]) -> None:
    """On this platform, `compile_module(module, deserialize)` gives the executable, or `None` to leave it to jaxlib."""

    def on_platform(backend: Any, module: Any, devices: Any, _options: Any, callbacks: Any) -> Any:
        return compile_module(module, lambda data: backend.deserialize_executable(data, devices, None, callbacks))

    def on_any_platform(original: Any, backend: Any, *arguments: Any, **options: Any) -> Any:
        executable = on_platform(backend, *arguments, **options) if backend.platform == platform else None
        return original(backend, *arguments, **options) if executable is None else executable

    _replace(_Name.COMPILE, on_any_platform)


def omit_compile_options(platform: str) -> None:
    """XLA's options mean nothing to Braze, and JAX takes as long to fill them in as Braze does for a small program."""
    default_options = _find(_Name.OPTIONS)

    def make_options(original: Any, *arguments: Any, **options: Any) -> Any:
        # The back end is one of the arguments.
        is_ours = any(getattr(argument, "platform", None) == platform for argument in arguments)
        return default_options() if is_ours else original(*arguments, **options)

    _replace(_Name.MAKE_OPTIONS, make_options)


def default_lowering(primitive: Primitive) -> Any:
    """The rule that JAX uses on a platform that has none of its own."""
    return _find(_Name.DEFAULT_RULES)[primitive].rule


def cpu_lowering(primitive: Primitive) -> Any:
    own = _find(_Name.PLATFORM_RULES)["cpu"].get(primitive)
    return own.rule if own else default_lowering(primitive)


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


def keep_callers_out_of_shared_lowerings(platform: str) -> None:
    """JAX lowers equal equations once, and adds each one's lines to a copy. The first one's would be in all."""
    source_context, no_lines = _find(_Name.SOURCE_CONTEXT), _find(_Name.TRACEBACK)()

    def lower(original: Any, *arguments: Any, **options: Any) -> Any:
        # The module's context is one of the arguments.
        if not any(getattr(argument, "platforms", None) in ([platform], (platform,)) for argument in arguments):
            return original(*arguments, **options)
        with source_context(no_lines):
            return original(*arguments, **options)

    _replace(_Name.LOWER_ONCE, lower)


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


def replace_callback_emitter(platform: str, emit: Callable[..., list[Any]]) -> None:
    """On this platform, `emit(context, function, operands, operand_types, result_types, has_effects)` gives results."""

    # JAX passes some of these by name.
    def on_platform(
        ctx: Any, callback: Any, token: Any, operands: Any, operand_avals: Any, result_avals: Any, **options: Any
    ) -> Any:
        # Braze runs all effects in program order, so the token of an ordered one has nothing to add.
        return emit(ctx, callback, operands, operand_avals, result_avals, options["has_side_effect"]), token, None

    def on_any_platform(original: Any, ctx: Any, *arguments: Any, **options: Any) -> Any:
        is_ours = tuple(ctx.module_context.platforms) == (platform,)
        return (on_platform if is_ours else original)(ctx, *arguments, **options)

    _replace(_Name.EMIT_CALLBACK, on_any_platform)
    # Libraries use the alias. Where it is gone, they do not.
    with contextlib.suppress(MissingNameError):
        _replace(_Name.EMIT_CALLBACK_ALIAS, on_any_platform)


def keep_callback(context: Any, callback: Callable[..., Any]) -> None:
    """Keeps it alive for as long as the program that is being lowered, or an executable of that."""
    _find(_Name.KEEP_CALLBACK)(context.module_context, callback)


def receive_ffi_registrations(platform: str, on_target: Callable[..., None], on_type: Callable[..., None]) -> None:
    _find(_Name.RECEIVE_TARGETS)(platform, on_target)
    _find(_Name.RECEIVE_TYPES)(platform, on_type)


def overhear_cpu_registrations(on_target: Callable[..., None], on_type: Callable[..., None]) -> None:
    """Each is called as jaxlib's own function was, once that has succeeded."""

    def register(listener: Any, original: Any, *arguments: Any, **options: Any) -> None:
        original(*arguments, **options)
        listener(*arguments, **options)

    _replace(_Name.REGISTER_CPU_TARGET, functools.partial(register, on_target))
    _replace(_Name.REGISTER_CPU_TYPE, functools.partial(register, on_type))


def overhear_ffi_calls(on_call: Callable[[str], None]) -> None:
    """It gets the name of the target of each call that is about to be lowered, for any platform."""

    def lower(original: Any, call_target_name: str, *arguments: Any, **options: Any) -> Any:
        on_call(call_target_name)
        return original(call_target_name, *arguments, **options)

    _replace(_Name.LOWER_FFI_CALL, lower)


def _runs_on(platform: str, compiled: Any) -> bool:
    client = getattr(compiled.runtime_executable(), "client", None)
    return client is not None and client.platform == platform


def replace_executable_text(platform: str, text: Callable[[bytes], str | None]) -> None:
    """On this platform, `as_text` of a compiled function gives `text(fingerprint)`."""

    def as_text(original: Any, compiled: Any, *arguments: Any, **options: Any) -> Any:
        if _runs_on(platform, compiled):
            return text(compiled.runtime_executable().fingerprint)
        return original(compiled, *arguments, **options)

    _replace(_Name.AS_TEXT, as_text)


def supply_executable_layouts(platform: str, layout: Callable[[Any], Any]) -> None:
    """On this platform, a compiled function says that each argument and result is laid out as `layout(its type)`."""

    def with_layouts(original: Any, compiled: Any) -> Any:
        if _runs_on(platform, compiled):
            # These names are slots. Calls go on using the original, whose lack of layouts spares them checks.
            compiled, slot = copy.copy(compiled), _find(_Name.EXECUTABLE)
            slot.__set__(compiled, executable := copy.copy(slot.__get__(compiled)))
            _find(_Name.INPUT_LAYOUTS).__set__(executable, [layout(ty) for ty in executable.in_avals])
            _find(_Name.OUTPUT_LAYOUTS).__set__(executable, [layout(ty) for ty in executable.out_avals])
        return original(compiled)

    for name in _Name.INPUT_FORMATS, _Name.OUTPUT_FORMATS, _Name.OUTPUT_TYPES:
        _replace(name, with_layouts)


def replace_dlpack_export(platform: str, stand_in: Callable[[jax.Array], jax.Array], device: tuple[Any, int]) -> None:
    """An array on this platform says that it is on the DLPack `device`, and exports `stand_in(array)`."""

    def is_ours(array: Any) -> bool:
        return any(device.platform == platform for device in array.sharding.device_set)

    def export(original: Any, array: jax.Array, *arguments: Any, **options: Any) -> Any:
        return original(stand_in(array) if is_ours(array) else array, *arguments, **options)

    _replace(_Name.DLPACK, export)
    _replace(_Name.DLPACK_DEVICE, lambda original, array: device if is_ours(array) else original(array))


def adopt_dlpack_imports(platform: str) -> None:
    """While this platform is the default, `from_dlpack` puts on it what would go to cpu, unless it may not copy."""

    def on_platform(original: Any, array: Any, device: Any, source: Any, must_copy: bool | None, *others: Any) -> Any:
        if device is None and source.platform == "cpu" and must_copy is not False:
            device = get_default_device()
        return original(array, device, source, must_copy, *others)

    def place(original: Any, *arguments: Any, **options: Any) -> Any:
        if get_default_device().platform == platform:
            return on_platform(original, *arguments, **options)
        return original(*arguments, **options)

    _replace(_Name.PLACE_IMPORTED_ARRAY, place)
