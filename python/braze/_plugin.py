"""Offers Braze to JAX as a back end. JAX imports this module through the `jax_plugins` entry point."""

import functools
import importlib
import logging
import os
import pkgutil
import threading
from typing import Any

import jax
from jax.extend.backend import register_backend_factory

PLATFORM = "braze"

# What each function sets up, given the platform's name. Programs run without any of them.
_FEATURES = {
    "donation": "_jax_internals:allow_donation",
    "its own special functions": "_lowering:register_rules",
    "decompositions": "_linalg:register_rules",
    "host callbacks": "_callbacks:register_rules",
    "FFI targets": "_ffi:accept_registrations",
    "the rules that JAX has for cpu alone, such as that of debug.print": "_jax_internals:inherit_cpu_only_rules",
    "the cpu branch of platform_dependent": "_portability:take_cpu_branches",
    "calling what was exported for cpu": "_portability:accept_cpu_artifacts",
    "exporting special functions and decompositions": "_jax_internals:check_exports_can_be_told",
    "its bypass of the persistent compilation cache": "_jax_internals:bypass_persistent_cache",
    "its shortcut past jaxlib's passes": "_shortcut:install",
    "the right line for each of two equal loops": "_jax_internals:keep_callers_out_of_shared_lowerings",
    "as_text": "_inspection:offer_text",
    "input_formats and output_formats": "_inspection:offer_formats",
    "DLPack export": "_cpu:offer_dlpack_export",
    "DLPack import": "_jax_internals:adopt_dlpack_imports",
}

# The back end with the highest priority is the default, and cpu's is 0.
_PRIORITY = -100


@functools.cache
def initialize() -> None:
    """Runs in every JAX process, so it cannot fail, and leaves all that can wait to the factory.

    JAX keeps a quiet factory's exception, and raises it only when somebody asks for this back end.
    """
    register_backend_factory(PLATFORM, _make_client, priority=_PRIORITY, fail_quietly=True)
    # JAX reads the list after it has found its plugins. Callbacks and DLPack need cpu on it.
    if PLATFORM in _chosen_platforms():
        _choose_platforms(*_chosen_platforms(), "cpu")
    if PLATFORM in (_chosen_platforms() or [PLATFORM]):
        _share_cpu_targets()


def make_default() -> None:
    """See `braze.use`."""
    initialize()
    _load()
    from braze import _jax_internals

    if _jax_internals.backends_are_initialized():
        if (default := jax.default_backend()) != PLATFORM:
            raise RuntimeError(
                f"braze.use() came too late: JAX has already started with {default} as its default back end. "
                "Call it before anything makes an array or lists devices, even during an import, "
                "or set JAX_PLATFORMS=braze,cpu."
            )
        return
    _choose_platforms(PLATFORM, *_chosen_platforms(), "cpu")
    _share_cpu_targets()
    # This older setting would overrule the list.
    if jax.config.values.get("jax_platform_name"):
        jax.config.update("jax_platform_name", PLATFORM)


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
def _share_cpu_targets() -> None:
    """The factory is too late for this, since the cpu back end may start before it."""
    _set_up("the FFI targets of cpu", "_ffi:share_cpu_registrations")


@functools.cache
def _set_up_features() -> None:
    for feature, function in _FEATURES.items():
        _set_up(feature, function)


def _set_up(feature: str, function: str) -> None:
    """A newer JAX may break any feature, even its import. Only those who have chosen Braze are warned."""
    try:
        pkgutil.resolve_name(f"braze.{function}")(PLATFORM)
    except Exception as error:
        level = logging.WARNING if PLATFORM in _chosen_platforms() else logging.INFO
        logging.getLogger("braze").log(level, "Braze runs without %s on JAX %s: %s", feature, jax.__version__, error)


def _make_client() -> Any:
    _load()
    _set_up_features()
    from braze import _jax_internals

    return _jax_internals.make_client(PLATFORM)
