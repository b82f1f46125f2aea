"""What Braze lacks is named, along with the user's line."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError

MATRIX = np.eye(4, dtype=np.float32)


def foreign_call(x):
    return jax.ffi.ffi_call("no_such_target", x)(x)


def nested_jit(x):
    return jax.jit(foreign_call)(x + 1)


def in_a_scan(x):
    return lax.scan(lambda carry, _: (foreign_call(carry), None), x, length=3)


def place_of_body(function):
    return f"test_errors.py:{inspect.getsourcelines(function)[1] + 1}"


@pytest.mark.parametrize("function", [foreign_call, nested_jit, in_a_scan])
def test_an_unsupported_program(function):
    # JAX would reuse an earlier trace, along with the call stack that it recorded.
    jax.clear_caches()
    with pytest.raises(JaxRuntimeError, match=r"UNIMPLEMENTED: .*no_such_target") as caught:
        jax.jit(function)(MATRIX)
    for frame in [function, foreign_call]:
        assert place_of_body(frame) in str(caught.value)


@pytest.mark.skipif(not hasattr(jnp, "int1"), reason="this JAX has no dtype that Braze lacks")
def test_an_unsupported_transfer():
    with pytest.raises(JaxRuntimeError, match=r"UNIMPLEMENTED: .*int1"):
        jax.device_put(np.zeros(3, jnp.int1))


def test_exhausted_memory_is_an_error():
    with pytest.raises(JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jax.jit(lambda x: jnp.broadcast_to(x, (1 << 24, 1 << 24)))(np.float32(1))
    assert jax.jit(lambda x: x + 1)(1) == 2
