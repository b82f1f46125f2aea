"""What goes by way of JAX's cpu back end: the arguments of callbacks, and DLPack, where jaxlib knows no other host."""

from typing import Any

import jax

from braze import _jax_internals

# The type of device that DLPack calls `kDLCPU`, and its number.
_DLPACK_HOST = (1, 0)


def device(purpose: str) -> Any:
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise RuntimeError(
            f"JAX needs its cpu back end for {purpose}, and that is not loaded. Set JAX_PLATFORMS=braze,cpu."
        ) from error


def offer_dlpack_export(platform: str) -> None:
    _jax_internals.replace_dlpack_export(platform, _view, _DLPACK_HOST)


def _view(array: jax.Array) -> Any:
    """Braze's arrays are aligned as the cpu back end wants, so this does not copy."""
    with jax.ensure_compile_time_eval():
        return jax.device_put(array, device("DLPack"))
