"""Offers Braze to JAX as a back end. JAX imports this module through the `jax_plugins` entry point.

Braze is either the platform `braze`, beside XLA's `cpu`, or JAX's cpu itself. Then one client has both names among
JAX's back ends, and says that its platform is `cpu`.
"""

import functools
import importlib
import logging
import os
import pkgutil
import threading
from typing import Any

import jax
from jax.extend.backend import get_backend, get_default_device, register_backend_factory

PLATFORM = "braze"

# What each function sets up, given the platform's name. Programs run without any of them.
_FEATURES = {
    "donation": "_jax_internals:allow_donation",
    "its own special functions": "_lowering:register_rules",
    "decompositions": "_linalg:register_rules",
    "host callbacks": "_callbacks:register_rules",
    "buffer_callback": "_buffer_callback:register_rule",
    "FFI targets": "_ffi:accept_registrations",
    "the rules that JAX has for cpu alone, such as that of debug.print": "_jax_internals:inherit_cpu_only_rules",
    "the cpu branch of platform_dependent": "_portability:take_cpu_branches",
    "calling what was exported for cpu": "_portability:accept_cpu_artifacts",
    "exporting special functions and decompositions": "_jax_internals:check_exports_can_be_told",
    "its bypass of the persistent compilation cache": "_jax_internals:bypass_persistent_cache",
    "its shortcut past jaxlib's passes": "_shortcut:install",
    "the right line for each of two equal loops": "_jax_internals:keep_callers_out_of_shared_lowerings",
    "the user's line for what its wrappers trace": "_lowering:keep_out_of_locations",
    "as_text": "_inspection:offer_text",
    "cost_analysis before compiling": "_jax_internals:offer_lowered_costs",
    "its steps in the profiler": "_jax_internals:register_profiler",
}
_FEATURES_BESIDE_XLA = {
    "DLPack export": "_sharing:export_through_cpu",
    "DLPack import": "_jax_internals:adopt_dlpack_imports",
}
_FEATURES_AS_CPU = {
    "its own rules in place of cpu's": "_portability:become_cpu",
    "FFI targets for cpu": "_ffi:accept_cpu_registrations",
    "its check of compiler_options": "_compiler_options:refuse_unknown",
    "copying by DLPack": "_jax_internals:copy_dlpack_imports",
    "sharing memory in asarray": "_sharing:share_on_request",
}

# The back end with the highest priority is the default, and cpu's is 0.
_PRIORITY = -100

_is_discovered = False


def initialize() -> None:
    """JAX calls this once in every process, just before it reads its list of platforms and starts them.

    So it cannot fail, and leaves all that can wait to the factories.
    """
    global _is_discovered
    _is_discovered = True
    _register()
    if _is_to_be_cpu():
        _pass_on_choice()
        for name in PLATFORM, "cpu":
            register_backend_factory(name, _start_as_cpu, fail_quietly=False)
    elif PLATFORM in (_chosen_platforms() or [PLATFORM]):
        # The factory is too late for this, since XLA may start before it.
        _set_up("the FFI targets of cpu", "_ffi:share_cpu_registrations")


def make_default() -> None:
    """See `braze.use`."""
    _register()
    _load()
    from braze import _jax_internals

    if _jax_internals.backends_are_initialized():
        if not _jax_internals.is_braze(get_backend()):
            raise RuntimeError(
                f"braze.use() came too late: JAX has already started with {jax.default_backend()} as its default back "
                "end. Call it before anything makes an array or lists devices, even during an import, "
                "or set JAX_PLATFORMS=braze."
            )
        return
    chosen = _chosen_platforms()
    is_beside_xla = PLATFORM in chosen and "cpu" in chosen
    _choose_platforms(PLATFORM, *(name for name in chosen if is_beside_xla or name != "cpu"))
    # This older setting would overrule the list.
    if jax.config.values.get("jax_platform_name"):
        jax.config.update("jax_platform_name", PLATFORM)
    _pass_on_choice()
    # JAX has started before, and has been cleared since.
    if _is_discovered:
        initialize()


def is_default() -> bool:
    """See `braze.is_default`."""
    from braze import _jax_internals

    if _jax_internals.backends_are_initialized():
        return _jax_internals.is_braze(get_default_device().client)
    # Starting JAX would make it too late for `use`.
    first = jax.config.values.get("jax_platform_name") or next(iter(_chosen_platforms()), None)
    return first == PLATFORM or (first == "cpu" and _is_to_be_cpu())


@functools.cache
def _register() -> None:
    """JAX keeps a quiet factory's exception, and raises it only when somebody asks for this back end."""
    factory = functools.partial(_make_client, PLATFORM, _FEATURES_BESIDE_XLA)
    register_backend_factory(PLATFORM, factory, priority=_PRIORITY, fail_quietly=True)


def _is_to_be_cpu() -> bool:
    """A library may have changed JAX's list to `cpu` since. The variable then still has the user's choice."""
    chosen = _chosen_platforms()
    if PLATFORM not in chosen and "cpu" in chosen:
        chosen = os.environ.get("JAX_PLATFORMS", "").split(",")
    return _leaves_xla_out(chosen)


def _leaves_xla_out(platforms: list[str]) -> bool:
    return PLATFORM in platforms and "cpu" not in platforms


def _pass_on_choice() -> None:
    """To child processes, and to `_is_to_be_cpu`."""
    if _leaves_xla_out(chosen := _chosen_platforms()):
        os.environ["JAX_PLATFORMS"] = ",".join(chosen)


def _start_as_cpu() -> Any:
    """JAX's list may have either name, or both."""
    _load()
    from braze import _jax_internals

    started = _jax_internals.started_backends()
    if "cpu" not in started:
        started["cpu"] = started[PLATFORM] = _make_client("cpu", _FEATURES_AS_CPU)
    return started["cpu"]


def _chosen_platforms() -> list[str]:
    return [name for name in (jax.config.values["jax_platforms"] or "").split(",") if name]


def _choose_platforms(*names: str) -> None:
    jax.config.update("jax_platforms", ",".join(dict.fromkeys(names)))


@functools.cache
def _load() -> None:
    try:
        library = importlib.import_module("braze._native").__file__
        assert library is not None
        from braze import _jax_internals

        _jax_internals.load_plugin(PLATFORM, library)
        _allow_interruption()
    except Exception as error:
        raise RuntimeError(f"Braze cannot be loaded into JAX {jax.__version__}: {error}") from error


def _allow_interruption() -> None:
    from braze import _native

    _native.handle_signals_on(threading.main_thread().ident or 0)
    # Whichever thread forks is the main thread of the child.
    os.register_at_fork(after_in_child=lambda: _native.handle_signals_on(threading.get_ident()))


@functools.cache
def _set_up(feature: str, function: str) -> None:
    """A newer JAX may break any feature, even its import. Only those who have chosen Braze are warned."""
    try:
        pkgutil.resolve_name(f"braze.{function}")(PLATFORM)
    except Exception as error:
        level = logging.WARNING if PLATFORM in _chosen_platforms() else logging.INFO
        logging.getLogger("braze").log(level, "Braze runs without %s on JAX %s: %s", feature, jax.__version__, error)


def _make_client(platform: str, own_features: dict[str, str]) -> Any:
    _load()
    from braze import _jax_internals

    client = _jax_internals.make_client(PLATFORM, platform)
    _jax_internals.compile_for(platform)
    for feature, function in (_FEATURES | own_features).items():
        _set_up(feature, function)
    return client
