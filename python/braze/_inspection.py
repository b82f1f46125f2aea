"""`as_text` of a compiled function.

PJRT has a way to offer it, but only in XLA's IR, and jaxlib would fetch and parse that at every compile.
"""

from braze import _jax_internals, _native


def offer_text(_platform: str) -> None:
    _jax_internals.replace_executable_text(lambda fingerprint: _native.plan_text(fingerprint.decode()))
