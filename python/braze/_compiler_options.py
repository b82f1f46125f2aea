"""XLA's `compiler_options` do nothing on Braze, but a cpu refuses a name or a value that XLA does not know."""

import functools
from typing import Any

from jax.extend.backend import get_compile_options

from braze import _jax_internals


def refuse_unknown(_platform: str) -> None:
    _jax_internals.check_compiler_options(_check)


@functools.lru_cache(typed=True)
def _check(**options: Any) -> None:
    """Only XLA has the list, and it looks there only when it compiles."""
    if not _jax_internals.xla_can_compile():
        return
    client, program = _jax_internals.make_xla_client(), "func.func @main() { return }"
    client.compile_and_load(program, client.devices(), get_compile_options(1, 1, env_options_overrides=options))
