"""Offers Braze to JAX as a back end. JAX imports this module through the `jax_plugins` entry point."""

import functools
import importlib
from typing import Any

import jax
from jax.extend.backend import register_backend_factory

PLATFORM = "braze"

# The back end with the highest priority is the default, and cpu's is 0.
_PRIORITY = -100


@functools.cache
def initialize() -> None:
    """Runs in every JAX process, so it leaves all that can fail to the factory.

    JAX keeps a quiet factory's exception, and raises it only when somebody asks for this back end.
    """
    register_backend_factory(PLATFORM, _make_client, priority=_PRIORITY, fail_quietly=True)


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
    chosen = (jax.config.values["jax_platforms"] or "").split(",")
    jax.config.update("jax_platforms", ",".join(dict.fromkeys(filter(None, [PLATFORM, *chosen, "cpu"]))))
    # This older setting would overrule the list.
    if jax.config.values.get("jax_platform_name"):
        jax.config.update("jax_platform_name", PLATFORM)


@functools.cache
def _load() -> None:
    try:
        library = importlib.import_module("braze._native").__file__
        assert library is not None
        # These depend on JAX's private API, so a newer JAX may make even their import fail.
        from braze import _callbacks, _jax_internals, _linalg, _lowering, _portability

        _lowering.register_rules(PLATFORM)
        _linalg.register_rules(PLATFORM)
        _callbacks.register_rules(PLATFORM)
        _portability.register_rules(PLATFORM)
        _jax_internals.load_plugin(PLATFORM, library)
    except Exception as error:
        raise RuntimeError(f"Braze cannot be loaded into JAX {jax.__version__}: {error}") from error


def _make_client() -> Any:
    _load()
    from braze import _jax_internals

    return _jax_internals.make_client(PLATFORM)
