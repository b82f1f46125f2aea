"""The programs of the jobs that `test_processes.py` starts: `cases_processes.py CASE ADDRESS COUNT [PROCESS]`."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback, multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from meshes import by_rows, check, line, normal, put, square


def total(mesh=None, columns=3):
    """An all-reduce, which must have the bits of a sum in the order of the devices."""
    mesh = mesh or line()
    x = normal(mesh.size, columns)
    for shard in by_rows(lambda row: lax.psum(row, "d"), mesh)(put(x, mesh, "d")).addressable_shards:
        np.testing.assert_array_equal(shard.data[0], sum(x))


def loop_for_ever(hook=lambda trip: None):
    """Calls the hook on each trip, between two collectives."""

    def body(row):
        def trip(state):
            io_callback(hook, None, state[0])
            return state[0] + 1, lax.pmean(state[1], "d")

        return lax.while_loop(lambda state: state[0] >= 0, trip, (0, row))[1]

    by_rows(body)(put(normal(jax.device_count(), 3), line(), "d"))


def report(function, *arguments):
    try:
        function(*arguments)
    # jaxlib raises a `ValueError` if the program has run before.
    except (jax.errors.JaxRuntimeError, ValueError, KeyboardInterrupt) as error:
        print(*str(error).splitlines() or [repr(error)], flush=True)


def two_processes(rank):
    assert (jax.process_index(), jax.process_count()) == (rank, 2)
    assert [(device.process_index, device.id) for device in jax.devices()] == [(0, 0), (0, 1), (1, 2048), (1, 2049)]
    assert jax.local_devices() == jax.devices()[2 * rank : 2 * rank + 2]
    if rank == 1:
        # Work of its own must not put a process out of step.
        check(jnp.arange(3.0) * 2, [0, 2, 4])

    x = normal(8, 4)
    array = jax.make_array_from_process_local_data(NamedSharding(line(), P("d")), np.split(x, 2)[rank])
    assert not array.is_fully_addressable
    check(jax.jit(lambda x: x.T @ x)(array), x.T @ x)
    check(jax.jit(lambda x: jnp.roll(x, 3, 0))(array), np.roll(x, 3, 0))
    check(by_rows(lambda rows: lax.all_to_all(rows, "d", 1, 0, tiled=True))(array), np.vstack(np.hsplit(x, 4)))
    # Each group has one device of each process.
    check(jax.jit(lambda x: x.sum(0))(put(x, square(), "a", "b")), x.sum(0))
    check(jax.pmap(lambda row: lax.psum(row, "i"), axis_name="i")(x[2 * rank : 2 * rank + 2]), [x[:4].sum(0)] * 2)
    np.testing.assert_array_equal(multihost_utils.process_allgather(array, tiled=True), x)
    shuffled = Mesh(np.array(jax.devices())[[3, 0, 2, 1]].reshape(2, 2), ("a", "b"), axis_types=(AxisType.Auto,) * 2)
    for axes in ("a", "b"), ():
        check(jax.device_put(array, NamedSharding(shuffled, P(*axes))), x)
    total(columns=1_000_003)
    multihost_utils.sync_global_devices("end")
    print(jax.default_backend())
    jax.distributed.shutdown()


def unequal_processes(rank):
    jax.config.update("jax_num_cpu_devices", [1, 2, 1][rank])
    assert [device.process_index for device in jax.devices()] == [0, 1, 1, 2]
    if rank != 1:
        total(Mesh(jax.devices()[::-3], ("d",), axis_types=(AxisType.Auto,)))
    if rank == 2:
        jax.extend.backend.clear_backends()
    total()


def leaves_no_trace(_):
    def state():
        status = Path("/proc/self/status").read_text().splitlines()
        caught = int(next(row for row in status if row.startswith("SigCgt")).split()[1], 16)
        inherited = subprocess.check_output(["env"], text=True).splitlines()
        return caught % (1 << 31), sorted(inherited)

    before = state()
    total()
    assert state() == before
    segments = [row for row in Path("/proc/self/maps").read_text().splitlines() if "/dev/shm/mpich" in row]
    assert segments and all(row.endswith("(deleted)") for row in segments)
    sockets = {path.readlink().name for path in list(Path("/proc/self/fd").iterdir()) if path.is_symlink()}
    tables = [row.split() for name in ("tcp", "tcp6") for row in Path("/proc/net", name).read_text().splitlines()]
    # The state 0A is LISTEN, and the address is in the machine's byte order.
    listeners = [row[1] for row in tables if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert listeners and all("0100007F:" in address for address in listeners), listeners

    program, array = by_rows(lambda row: lax.psum(row, "d")), put(normal(2, 3), line(), "d")
    program(array)
    # Python's own `fork` would warn of JAX's threads.
    if (child := ctypes.PyDLL(None).fork()) == 0:
        try:
            report(program, array)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    total()


def just_a_sum(rank):
    check(jnp.arange(3.0) * 2, [0, 2, 4])
    report(total)
    # One write, since processes under a launcher share their output.
    sys.stdout.write(f"process {rank} of {jax.process_count()}\n")


def killed(rank):
    loop_for_ever(lambda trip: os.kill(os.getpid(), signal.SIGKILL) if (rank, trip) == (1, 3) else None)


def fails_in_a_program(rank):
    report(loop_for_ever, lambda trip: 1 // 0 if (rank, trip) == (1, 3) else None)
    report(total)
    check(jnp.arange(3.0) * 2, [0, 2, 4])


def fails_between_programs(rank):
    total()
    if rank == 1:
        raise ValueError("no more data")
    total()


def interrupted(rank):
    """Process 1 holds back until the other has been interrupted in its wait."""
    program, array = by_rows(lambda row: lax.psum(row, "d")), put(normal(2, 3), line(), "d")
    program(array)
    client = jax._src.distributed.global_state.client
    if rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        report(lambda: program(array).block_until_ready())
    client.wait_at_barrier("interrupted", 60_000)
    report(program, array)


def out_of_step(rank):
    report(total, line(), 3 + rank)


if __name__ == "__main__":
    case, address, count, *rank = sys.argv[1:]
    rank = int(rank[0] if rank else os.environ["PMI_RANK"])
    # Beside XLA, Gloo would listen on whichever address the host's name has.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.distributed.initialize(
        address, int(count), rank, cluster_detection_method="deactivate", coordinator_bind_address=address
    )
    globals()[case](rank)
