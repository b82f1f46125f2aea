"""`as_text` and the formats of a compiled function.

PJRT has ways to offer both, but jaxlib would then fetch and parse them at every compile. These cost nothing until used.
"""

from typing import Any

from jax.core import ShapedArray
from jax.experimental.layout import Layout

from braze import _jax_internals, _native


def offer_text(platform: str) -> None:
    _jax_internals.replace_executable_text(platform, lambda fingerprint: _native.plan_text(fingerprint.decode()))


def offer_formats(platform: str) -> None:
    _jax_internals.supply_executable_layouts(platform, _row_major)


def _row_major(ty: Any) -> Layout:
    # A token is no array, and has no axes.
    rank = _jax_internals.stored_type(ty).ndim if isinstance(ty, ShapedArray) else 0
    return Layout(major_to_minor=tuple(range(rank)), tiling=())
