"""A JAX back end for CPUs that compiles in milliseconds.

Installing Braze changes nothing until it is asked for: call `use()`, set `JAX_PLATFORMS=braze`, or place work on
`jax.devices("braze")[0]`.
"""

import importlib.metadata
from typing import TYPE_CHECKING

from braze import patching
from braze._modes import errstate, float_mode, ipu_floating_point

if TYPE_CHECKING:
    from braze import dtypes, te
    from braze._ops import load_ops
else:

    def __getattr__(name: str) -> object:
        # These import NumPy, JAX or the native library, so they wait until they are used.
        if name in ("dtypes", "te"):
            return importlib.import_module(f"braze.{name}")
        if name == "load_ops":
            return importlib.import_module("braze._ops").load_ops
        raise AttributeError(f"module 'braze' has no attribute {name!r}")


__all__ = [
    "__version__",
    "dtypes",
    "errstate",
    "float_mode",
    "ipu_floating_point",
    "is_default",
    "load_ops",
    "patching",
    "te",
    "use",
]

__version__: str = importlib.metadata.version("braze")


def use() -> None:
    """Makes Braze JAX's cpu and its default back end, here and in child processes, as `JAX_PLATFORMS=braze` does.

    Call it before or after `import jax`, but before JAX makes its first array or lists its devices.
    Other platforms that `JAX_PLATFORMS` names stay available. If it names both `braze` and `cpu`, XLA stays the cpu.

    Raises:
        RuntimeError: Braze cannot be loaded, or JAX has already started with another default.
    """
    # Importing JAX freezes its environment variables, so `import braze` must not do it.
    from braze import _plugin

    _plugin.make_default()


def is_default() -> bool:
    """Whether JAX's default device is Braze's, whatever the name of its platform. Asking does not start JAX."""
    from braze import _plugin

    return _plugin.is_default()
