"""What programs do with arrays and devices, other than compute."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_array_equal
from support import DTYPES, assert_agrees, sample

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)
HOST_MEMORIES = ["pinned_host", "unpinned_host"]


@pytest.fixture
def array():
    return jax.device_put(VALUES)


def assert_on_braze(array, expected):
    assert {device.platform for device in array.devices()} == {"braze"}
    assert_array_equal(array, expected, strict=True)


def test_numpy_reads_a_result_in_place(array):
    result = jax.jit(jnp.negative)(array)
    assert np.asarray(result).ctypes.data == jax.device_get(result).ctypes.data == result.unsafe_buffer_pointer()


def test_dlpack_exports_in_place_and_outlives_a_donation(array):
    view = np.from_dlpack(array)
    assert (view.ctypes.data, array.__dlpack_device__()) == (array.unsafe_buffer_pointer(), (1, 0))
    assert_on_braze(jax.jit(jnp.negative, donate_argnums=0)(array), -VALUES)
    assert_array_equal(view, VALUES)


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_dlpack_carries_every_dtype_there_and_back(x64, shape):
    for dtype in [*DTYPES, "complex64"]:
        values = sample(shape, dtype)
        assert_on_braze(jnp.from_dlpack(jax.device_put(values)), values)


def test_dlpack_imports_to_the_default_device():
    cpu = jax.devices("cpu")[0]
    assert_on_braze(jnp.from_dlpack(VALUES.T), VALUES.T)
    assert_on_braze(jax.dlpack.from_dlpack(VALUES, copy=True), VALUES)
    assert jnp.from_dlpack(VALUES, device=cpu).device == cpu
    assert jnp.from_dlpack(jax.device_put(VALUES, cpu), copy=False).device == cpu
    with jax.default_device(cpu):
        assert jnp.from_dlpack(VALUES).device == cpu


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(array, duplicate):
    array.copy_to_host_async()
    duplicated = duplicate(array)
    array.delete()
    assert_on_braze(duplicated, VALUES)


@pytest.mark.parametrize("kind", HOST_MEMORIES)
def test_arrays_and_results_are_in_the_memory_that_was_asked_for(array, kind):
    there = array.sharding.with_memory_kind(kind)
    _, result = jax.jit(lambda x: (-x, x), out_shardings=(None, there))(array)
    for placed in jax.device_put(VALUES, there), jax.device_put(array, there), result:
        back = jax.device_put(placed, array.sharding)
        assert (placed.sharding.memory_kind, back.sharding.memory_kind) == (kind, "device")
        assert_on_braze(placed, VALUES)
        assert_on_braze(jax.jit(lambda x: jax.device_put(x, jax.memory.Space.Device) + 1)(placed), VALUES + 1)


def test_residuals_may_be_offloaded():
    policy = jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[], names_which_can_be_offloaded=["y"], offload_src="device", offload_dst="pinned_host"
    )
    assert_agrees(jax.grad(jax.checkpoint(lambda x: (checkpoint_name(x * x, "y") ** 2).sum(), policy=policy)), VALUES)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_a_mesh_of_one_device(axis_type):
    sharding = NamedSharding(jax.make_mesh((1,), ("rows",), axis_types=(axis_type,)), PartitionSpec("rows"))
    doubled = jax.jit(lambda x: 2 * x)(jax.device_put(VALUES, sharding))
    assert doubled.sharding.is_equivalent_to(sharding, 2)
    assert_on_braze(doubled, 2 * VALUES)


def test_pmap_over_one_device():
    assert_on_braze(jax.pmap(lambda x: lax.psum(x, "i") + lax.axis_index("i"), "i")(VALUES[None]), VALUES[None])


def test_a_reference_is_updated_in_place(array):
    reference = jax.new_ref(array)
    address = reference.unsafe_buffer_pointer()
    jax.jit(lambda: jax.ref.addupdate(reference, ..., VALUES))()
    assert reference.unsafe_buffer_pointer() == address
    assert_on_braze(jax.freeze(reference), 2 * VALUES)
    assert_on_braze(array, VALUES)


def test_guards_against_nans_and_transfers(array):
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="nan"):
        jax.jit(lambda x: x / x)(array)
    with jax.transfer_guard("disallow"), pytest.raises(jax.errors.JaxRuntimeError, match="host-to-device"):
        jnp.negative(VALUES)


def test_profiles(array, tmp_path):
    with jax.profiler.trace(tmp_path):
        assert_on_braze(jax.jit(lambda x: x + 3)(array), VALUES + 3)
    assert list(tmp_path.rglob("*.xplane.pb"))
    assert jax.profiler.device_memory_profile()
    assert any(each is array for each in jax.live_arrays())
