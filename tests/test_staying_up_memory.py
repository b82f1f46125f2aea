"""Memory stays flat, and running out of it is an error like any other."""

import sys

import jax
import jax.numpy as jnp
import pytest
from jax.errors import JaxRuntimeError
from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import gc, resource
import jax, jax.numpy as jnp, numpy as np

def status(name):
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if line.startswith(name))

def growth(action, warming, count):
    def usage(steps):
        for step in steps:
            action(step)
        gc.collect()
        return np.array([status("VmRSS"), len(open("/proc/self/maps").readlines())])

    before = usage(range(warming))
    print(*usage(range(warming, warming + count)) - before)

def leave(mebibytes):
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + (mebibytes << 20), resource.RLIM_INFINITY))

def is_exhausted(action):
    try:
        action()
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        assert "RESOURCE_EXHAUSTED" in str(error), error
        return True
    return False
"""


def run(source):
    return run_python(f"exec({PRELUDE!r})\nif True:{source}", timeout=3600, JAX_PLATFORMS="braze,cpu")


def assert_flat(line, mebibytes):
    grown_bytes, new_mappings = map(int, line.split())
    print(f"resident memory grew by {grown_bytes >> 10} KiB, and the mappings by {new_mappings}")
    assert grown_bytes < mebibytes << 20
    assert new_mappings < 20


# JAX's own caches keep the latest few thousand programs, so the short run empties them, and the long one fills them.
@pytest.mark.parametrize(("warming", "count"), [(30, 150), pytest.param(5000, 20_000, marks=pytest.mark.long)])
def test_distinct_programs_leave_nothing_behind(warming, count):
    [line] = run(f"""
        def cycle(step):
            x = np.ones(1 + step % 7, np.float32)
            assert np.asarray(jax.jit(lambda x: jax.lax.add(x, np.float32(step)))(x))[0] == step + 1
            if {warming} < 1000 and step % 30 == 29:
                jax.clear_caches()

        growth(cycle, {warming}, {count})
    """)
    assert_flat(line, 4)


@pytest.mark.parametrize("count", [40_000, pytest.param(1_000_000, marks=pytest.mark.long)])
def test_calls_leave_nothing_behind(count):
    [line] = run(f"""
        advance = jax.jit(lambda state: (state + 1, jnp.sort(state)), donate_argnums=0)
        state = jnp.zeros(40, int)

        def call(step):
            global state
            state, previous = advance(state)
            assert np.asarray(previous)[0] == step

        growth(call, 2000, {count})
    """)
    assert_flat(line, 1)


def huge_result(x):
    return x + jnp.zeros((1 << 25, 1 << 25))


def huge_temporary(x):
    return jnp.sort(huge_result(x), axis=1)[:, 5].sum()


@pytest.mark.parametrize("function", [huge_result, huge_temporary])
def test_more_than_the_machine_has(function):
    with pytest.raises(JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        jax.jit(function)(1.0)
    assert jnp.ones(3).sum() == 3


def test_under_a_limit_on_address_space():
    run("""
        zeros = jax.jit(lambda mebibytes: jnp.zeros(mebibytes << 20, np.int8), static_argnums=0)
        zeros(1)
        leave(200)
        assert is_exhausted(lambda: zeros(400))
        assert is_exhausted(lambda: jax.device_put(np.broadcast_to(np.int8(1), 400 << 20)))
        # The first waits for reuse, and has to go before the second fits.
        assert not is_exhausted(lambda: zeros(40))
        leave(30)
        assert not is_exhausted(lambda: zeros(48))

        leave(30)
        kept, tile = [], jax.jit(lambda x: jnp.full(1 << 17, x))
        assert is_exhausted(lambda: [kept.append(tile(1.0)) for _ in range(1000)])
        kept.clear()
        assert np.asarray(tile(2.0))[-1] == 2
    """)


def test_libraries_and_threads_under_a_rising_limit():
    """Each call fails cleanly until there is room for all that it needs, and then gives the right result."""
    run("""
        size = 384
        calls = [
            (lambda x: (x @ x)[0, 0], 4),
            (lambda x: jnp.linalg.cholesky(2 * x)[-1, -1], 2),
            (lambda x: jnp.linalg.eigvalsh(x)[0], 2),
            (lambda x: jnp.sort(jnp.tile(x.ravel(), 8))[-1], 2),
            (lambda x: jnp.fft.fft(x.ravel()[:100_003])[0].real, 2 * len(range(0, 100_003, size + 1))),
        ]
        x = jnp.asarray(2 * np.eye(size, dtype=np.float32))
        calls = [(jax.jit(function).lower(x).compile(), expected) for function, expected in calls]
        refusals = 0
        for mebibytes in [2, 8, 20, 32, 48, 64, 96, 128, 256, 1 << 16]:
            for call, expected in calls:
                leave(mebibytes)
                results = []
                refusals += is_exhausted(lambda: results.append(np.asarray(call(x))))
                np.testing.assert_allclose(results, expected, rtol=1e-4)
                assert results or mebibytes < 1 << 16
        assert refusals >= len(calls)
    """)
