"""Arrays that are stored with their axes in another order, as `jax.experimental.layout` asks."""

import ctypes
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout, with_layout_constraint
from numpy.testing import assert_array_equal

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ORDERS = list(itertools.permutations(range(3)))


def stored_as(order, **details):
    return Format(Layout(order, **details), jax.device_put(0).sharding)


def assert_stored(array, order, expected):
    assert array.format.layout.major_to_minor == order
    assert ctypes.string_at(array.unsafe_buffer_pointer(), array.nbytes) == expected.transpose(order).tobytes()
    assert_array_equal(array, expected, strict=True)


@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_an_array_lies_in_the_order_that_was_asked_for(order):
    for source in VALUES, jax.device_put(VALUES), jax.device_put(VALUES, stored_as((1, 2, 0))):
        array = jax.device_put(source, stored_as(order))
        assert_stored(array, order, VALUES)
    assert_stored(jax.jit(jnp.negative, out_shardings=stored_as(order))(VALUES), order, -VALUES)
    assert_stored(jax.device_put(array, may_alias=False), order, VALUES)
    assert_array_equal(np.from_dlpack(array), VALUES)


@pytest.mark.parametrize("order", ORDERS, ids=str)
def test_a_program_reads_any_order(order):
    array = jax.device_put(VALUES, stored_as(order))
    assert_stored(jax.jit(lambda x: x * x[0, 1])(array), (0, 1, 2), VALUES * VALUES[0, 1])
    compiled = jax.jit(jnp.negative, in_shardings=stored_as(order)).lower(VALUES).compile()
    assert compiled.input_formats[0][0].layout.major_to_minor == order
    for argument in array, VALUES, jnp.asarray(VALUES):
        assert_array_equal(compiled(argument), -VALUES)


def test_a_donated_array_keeps_its_memory_and_its_order():
    array = jax.device_put(VALUES, stored_as((2, 0, 1)))
    address = array.unsafe_buffer_pointer()
    result = jax.jit(lambda x: x + 1, donate_argnums=0, out_shardings=array.format)(array)
    assert_stored(result, (2, 0, 1), VALUES + 1)
    assert result.unsafe_buffer_pointer() == address


@pytest.mark.parametrize("chosen", [None, Format(Layout.AUTO)], ids=["by default", "by the compiler"])
def test_a_constraint_on_a_result_holds(chosen):
    result = jax.jit(lambda x: with_layout_constraint(-x, Layout((1, 0, 2))), out_shardings=chosen)(VALUES)
    assert_stored(result, (1, 0, 2), -VALUES)


def test_effects_and_narrow_dtypes_go_with_an_order():
    seen = []

    def function(x):
        jax.debug.callback(seen.append, x, ordered=True)
        return x.astype(jnp.float8_e4m3fn)

    result = jax.jit(function, out_shardings=stored_as((2, 1, 0)))(jax.device_put(VALUES, stored_as((1, 0, 2))))
    assert_stored(result, (2, 1, 0), VALUES.astype(jnp.float8_e4m3fn))
    assert_array_equal(seen, [VALUES])


def test_tiles_are_refused():
    with pytest.raises(jax.errors.JaxRuntimeError, match="layouts with tiles"):
        jax.jit(jnp.negative, out_shardings=stored_as((0, 1, 2), tiling=((2, 2),)))(VALUES)
