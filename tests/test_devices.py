"""Several devices. The suite has one, so each test here starts another process."""

import pytest
from support import run_cases, run_python

FLAG = "--xla_force_host_platform_device_count"


def test_the_cases_as_the_cpu():
    names = ["cases_devices.py", "cases_devices_partitioning.py", "cases_devices_runs.py"]
    run_cases(names, JAX_PLATFORMS="braze", JAX_NUM_CPU_DEVICES="4")


def test_the_plain_cases_beside_xla():
    run_cases(["cases_devices.py"], JAX_PLATFORMS="braze,cpu", JAX_NUM_CPU_DEVICES="4")


def test_resharding_on_a_mesh_of_two_by_three():
    """XLA aborts at the first if shardings name axes. A group of the second loses its order if it names them."""
    script = """
        import jax, logging, numpy as np, sys
        from braze import _jax_internals
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

        def is_right(function, before, after):
            mesh, x = Mesh(np.array(jax.devices()).reshape(2, 3), ("a", "b")), np.arange(144).reshape(12, 12)
            sharded = jax.device_put(x, NamedSharding(mesh, before))
            y = jax.jit(function, out_shardings=NamedSharding(mesh, after))(sharded)
            return all((shard.data == function(x)[shard.index]).all() for shard in y.addressable_shards)

        logging.getLogger("braze").addHandler(logging.StreamHandler(sys.stdout))
        print(is_right(lambda x: x + 1, P("a", "b"), P(None, ("a", "b"))))
        print(is_right(lambda x: x - x.sum(0), P(None, ("b", "a")), P("b", "a")))
        if jax.__version_info__ >= (0, 12, 2):
            _jax_internals._WITHOUT_NAMED_AXES += bytes.fromhex("1a05 1a03 f81d01")
            print(is_right(lambda x: x - x.sum(0), P(None, ("b", "a")), P("b", "a")))
    """
    lines = run_python(script, JAX_PLATFORMS="braze", JAX_NUM_CPU_DEVICES="6")
    assert lines[:2] == ["True"] * 2
    if lines[2:]:
        assert "lost the order of their devices" in lines[2] and lines[3:] == ["True"]


@pytest.mark.parametrize(
    ("variables", "setting", "count"),
    [
        ({"JAX_PLATFORMS": "braze", "JAX_NUM_CPU_DEVICES": "3", "XLA_FLAGS": f"{FLAG}=2"}, None, 3),
        ({"JAX_PLATFORMS": "braze,cpu", "XLA_FLAGS": f"{FLAG}=5 --xla_cpu_enable_fast_math=false {FLAG}=2"}, None, 2),
        ({}, 3, 3),
    ],
)
def test_braze_has_as_many_devices_as_xla_would(variables, setting, count):
    script = f"""
        import jax, jax.numpy as jnp
        from jax.experimental.serialize_executable import deserialize_and_load, serialize
        if {setting}:
            jax.config.update("jax_num_cpu_devices", {setting})
        print(devices := jax.devices("braze"), jax.device_count("cpu"))
        moved = jax.device_put(jax.device_put(1.0, devices[0]), last := devices[-1])
        # The second cannot take the shortcut past jaxlib's passes.
        for dtype in "int32", "int4":
            compiled = jax.jit(lambda x: (x + 1).astype(dtype)).lower(moved).compile()
            loaded = deserialize_and_load(*serialize(compiled), backend="braze", execution_devices=[last])
            for result in compiled(moved), loaded(moved):
                print(result, result.addressable_data(0).device.id, *result.devices() - {{last}})
    """
    devices = ", ".join(f"BrazeDevice(id={id})" for id in range(count))
    assert run_python(script, **variables) == [f"[{devices}] {count}", *[f"2 {count - 1}"] * 4]


def test_a_count_that_makes_no_sense_is_refused():
    script = f"""
        import jax, os
        for count in "0", "2049", "many":
            os.environ["XLA_FLAGS"] = "{FLAG}=" + count
            try:
                jax.devices()
            except RuntimeError as error:
                print(error)
    """
    none, too_many, no_number = run_python(script, JAX_PLATFORMS="braze")
    assert "from 1 to 2048 devices, not 0" in none and "not 2049" in too_many
    assert "must be a number, not 'many'" in no_number
