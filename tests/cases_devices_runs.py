"""Faults, effects and tools on several devices. `test_devices.py` runs these in a process that has four."""

import os
import signal
import threading
import time
import warnings

import braze
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.experimental.layout import Format, Layout
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from meshes import COUNT, by_rows, check, is_split, line, no_replication, normal, put, square  # noqa: F401
from support import load_handlers, trap_of, warnings_of
from test_profiler import traced
from test_staying_up_signals import assert_interrupted, default_handler_and_deadline  # noqa: F401

both_partitioners = pytest.mark.parametrize("divide", [by_rows, jax.jit], ids=["manual", "automatic"])


def negative_on(device):
    x = np.ones((COUNT, 3), np.float32)
    x[device, 1] = -1
    return put(x, line(), "d")


def count_to(end):
    """It never ends if that is negative."""
    return lax.while_loop(lambda count: count != end, lambda count: (count + 1) & 0xFF, 0)


@both_partitioners
@pytest.mark.parametrize("device", [0, 2])
def test_a_trap_names_its_device_and_releases_the_others(divide, device):
    def program(x):
        roots = jnp.sqrt(x)
        return roots + (lax.psum(roots, "d") if divide is by_rows else roots.sum(0))

    with braze.errstate(invalid="raise"):
        report = trap_of(function := divide(program), negative_on(device))
        check(function(put(np.ones((COUNT, 3), np.float32), line(), "d")), np.full((COUNT, 3), 5))
    line_of_root = program.__code__.co_firstlineno + 1
    assert report.startswith("invalid value in sqrt") and f"on device {device}\n" in report
    assert f"{__file__}:{line_of_root}" in report


def test_a_program_that_was_compiled_ahead_takes_the_traps_around_its_call():
    compiled = jax.jit(lambda x: jnp.log(x).sum(0)).lower(negative_on(3)).compile()
    with braze.errstate(invalid="raise"):
        assert "on device 3" in trap_of(compiled, negative_on(3))


@both_partitioners
def test_a_warning_of_any_device_reaches_the_caller_once(divide):
    function, x = divide(lambda x: jnp.log(x)), put(np.float32([[1], [1], [-1], [-1]]), line(), "d")
    with braze.errstate(invalid="warn"):
        (warning,) = warnings_of(lambda: function(x))
        with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning, match="invalid value in log"):
            function(x)
    assert warning.filename == __file__ and "on device 2" in str(warning.message)


def test_eager_code_is_judged_as_on_one_device():
    x = put(np.float32([[1], [1], [0], [1]]), line(), "d")
    with braze.errstate(all="raise"):
        check(jax.scipy.stats.expon.logcdf(x + 1) * 0 + jax.scipy.special.entr(x), np.zeros((COUNT, 1)))
        assert __file__ in trap_of(jnp.log, x)


def test_an_exception_in_one_callback_stops_loops_and_collectives_on_the_others():
    def refuse(index):
        if index == 2:
            raise ValueError("not this one")
        return index

    def body(end):
        index = io_callback(refuse, jax.ShapeDtypeStruct((), "int32"), lax.axis_index("i"))
        return lax.psum(count_to(end + index), "i")

    with pytest.raises(jax.errors.JaxRuntimeError, match="not this one\n  on device 2"):
        jax.pmap(body, axis_name="i")(np.int32([-9, 5, 5, -9]))


@pytest.mark.parametrize("meets", [False, True], ids=["apart", "in a collective"])
@pytest.mark.parametrize("endless", [0, 3])
def test_ctrl_c_stops_every_device(endless, meets):
    program = jax.pmap(lambda end: lax.pmax(count_to(end), "i") if meets else count_to(end), axis_name="i")
    ends = np.full(COUNT, 5, np.int32)
    check(program(ends), ends)
    assert_interrupted(program, np.where(np.arange(COUNT) == endless, -1, ends))
    check(program(ends), ends)


def test_ordered_callbacks_keep_their_order_in_a_partitioned_program():
    seen = []

    def program(x):
        for value in x.sum(), 1.0, x.max(), 2.0:
            io_callback(lambda value: seen.append(float(value)), None, value, ordered=True)
        return x + io_callback(lambda: np.float32(len(seen)), jax.ShapeDtypeStruct((), "float32"), ordered=True)

    check(jax.jit(program)(put(np.float32([3, 4, 5, 6]), line(), "d")), [7, 8, 9, 10])
    assert seen == [18, 1, 6, 2]


def test_a_callback_gets_whole_arrays_once_unless_it_is_partitioned():
    wholes, shards = [], []

    def program(x):
        jax.debug.callback(lambda shard: shards.append(shard.tolist()), x, partitioned=True)
        return jax.pure_callback(lambda whole: (wholes.append(whole.tolist()), whole)[1], x, x) + x

    check(jax.jit(program)(put(np.float32([1, 2, 3, 4]), line(), "d")), [2, 4, 6, 8])
    assert (wholes, sorted(shards)) == ([[1, 2, 3, 4]], [[1], [2], [3], [4]])


def test_a_callback_may_run_a_sharded_program():
    total = jax.jit(lambda x: x.sum())
    total(x := put(np.float32([1, 2, 3, 4]), line(), "d"))
    scaled = by_rows(lambda row: jax.pure_callback(lambda row: np.asarray(row) * float(total(x)), row, row))
    check(scaled(x), [10, 20, 30, 40])


def test_a_custom_op_gets_shards_in_shard_map_and_whole_arrays_outside(pytestconfig):
    ops = load_handlers(pytestconfig.rootpath)

    def add_reversed(x):
        return ops.AddReversed(x, input_output_aliases={0: 0})(x, x)

    x = np.arange(8, dtype=np.float32)
    check(by_rows(add_reversed)(x), np.repeat([1, 5, 9, 13], 2))
    check(jax.jit(add_reversed)(put(x, line(), "d")), [7] * 8)


@both_partitioners
def test_donated_shards_are_updated_in_place(divide):
    x = normal(8, 3)
    donor = put(x, line(), "d") + 1
    addresses = [shard.data.unsafe_buffer_pointer() for shard in donor.addressable_shards]
    result = jax.jit(divide(lambda x: x * 2), donate_argnums=0)(donor)
    assert [shard.data.unsafe_buffer_pointer() for shard in result.addressable_shards] == addresses
    check(result, (x + 1) * 2)


@both_partitioners
def test_layouts_and_memory_kinds_are_those_of_each_shard(divide):
    x = normal(8, 3)
    wanted = Format(Layout((1, 0)), NamedSharding(line(), P("d"), memory_kind="pinned_host"))
    result = jax.jit(divide(jnp.negative), out_shardings=wanted)(put(x, line(), "d"))
    assert (result.format.layout.major_to_minor, result.sharding.memory_kind) == ((1, 0), "pinned_host")
    check(result, -x)


@pytest.mark.parametrize("is_manual", [True, False])
def test_an_executable_comes_back_with_its_devices_and_shardings(is_manual):
    x, mesh = normal(4, 6), square().update(devices=square().devices[::-1])
    total = jax.shard_map(lambda x: lax.psum(x, "a"), mesh=mesh, in_specs=P("a", "b"), out_specs=P(None, "b"))
    compiled = jax.jit(total if is_manual else lambda x: x[:2] + x[2:]).lower(put(x, mesh, "a", "b")).compile()
    sharding = compiled.output_shardings
    for _ in range(2):
        compiled = deserialize_and_load(*serialize(compiled), execution_devices=list(mesh.devices.flat))
    result = compiled(put(x, mesh, "a", "b"))
    assert result.sharding == sharding and not result.is_fully_replicated
    check(result, x[:2] + x[2:])


def test_analyses_are_of_one_device():
    compiled = jax.jit(lambda x: x * 2).lower(x := put(normal(8, 100), line(), "d")).compile()
    assert is_split(compiled(x), line(), "d")
    assert (compiled.memory_analysis().argument_size_in_bytes, compiled.cost_analysis()["flops"]) == (800, 200)


def test_each_device_has_a_line_in_the_profiler(tmp_path):
    def doubled(x):
        return x * 2

    program, x = jax.jit(doubled), put(normal(8, 3), line(), "d")
    program(x)
    lines = traced(tmp_path, lambda: program(x))
    assert sum(any(event.name == "Braze: jit_doubled" for event in events) for events in lines) == COUNT


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="jaxlib compiles on threads that the child lacks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_child_of_a_fork_compiles_and_runs_without_xla(caplog):
    x = put(np.float32([1, 2, 3, 4]), line(), "d")
    total = jax.jit(lambda x: x.sum())
    total(x)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(10)
            # These get the stacks of XLA's threads.
            for _ in range(32):
                threading.Thread(target=time.sleep, args=[10]).start()
            greatest = jax.jit(lambda x: x.max(), compiler_options={"xla_cpu_enable_fast_math": False})
            os._exit(int(total(x) + greatest(x)) * ("in the child of a fork" in caplog.text))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 14
