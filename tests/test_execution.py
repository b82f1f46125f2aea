"""Calling compiled programs: donation and threads."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from jax.errors import JaxRuntimeError
from numpy.testing import assert_array_equal

VALUES = np.arange(1000, dtype=np.float32)

add_in_place = jax.jit(lambda x, y: x + y, donate_argnums=0)


def fresh():
    return jax.device_put(VALUES)


def test_a_donor_is_overwritten_and_deleted():
    x, y = fresh(), fresh()
    address = x.unsafe_buffer_pointer()
    total = add_in_place(x, y)
    assert total.unsafe_buffer_pointer() == address
    assert (x.is_deleted(), y.is_deleted()) == (True, False)
    assert_array_equal(total, 2 * VALUES)


def test_a_donation_does_not_change_a_numpy_view():
    x = fresh()
    view = np.asarray(x)
    assert_array_equal(add_in_place(x, fresh()), 2 * VALUES)
    assert_array_equal(view, VALUES)


def test_a_donation_does_not_change_an_array_that_shares_its_storage():
    original = fresh()
    first, second = jax.jit(lambda x: (x, x))(original)
    assert_array_equal(add_in_place(first, second), 2 * VALUES)
    assert_array_equal([original, second], [VALUES, VALUES])


def test_a_donor_that_is_passed_twice_is_refused_and_survives():
    x = fresh()
    with pytest.raises((JaxRuntimeError, ValueError), match=r"donated.*same buffer"):
        add_in_place(x, x)
    assert_array_equal(x, VALUES)


def test_a_donor_cannot_be_used_again():
    x, y = fresh(), fresh()
    add_in_place(x, y)
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        add_in_place(y, x)
    assert_array_equal(y, VALUES)


def test_programs_without_arguments_or_results():
    assert jax.jit(lambda: 3)() == 3
    assert jax.jit(lambda x: None).lower(VALUES).compile()(VALUES) is None


def test_threads_share_programs_and_arrays():
    shared = fresh()

    def accumulate(count):
        total = jax.jit(lambda x: x * count)(shared)
        for _ in range(200):
            total = add_in_place(total, shared)
        return np.asarray(total)

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(accumulate, range(8))), [(200 + count) * VALUES for count in range(8)])


def test_a_value_may_be_sunk():
    def function(x):
        jax.lax.dce_sink(x + 1, prevent_mlir_dce=True)
        return x * 2

    assert jax.jit(function)(3) == 6
