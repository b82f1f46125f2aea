"""Threads, forks, exit, and arrays that are gone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_array_equal
from support import run_python, small_integers


def test_eight_threads_compile_and_run_at_once():
    def program(x):
        return lax.fori_loop(0, 3, lambda _, y: jnp.sort(y @ x, axis=1) % 7, x)

    def expected(x):
        y = x
        for _ in range(3):
            y = np.sort(y @ x, axis=1) % 7
        return y

    shared, barrier = jax.jit(program).lower(small_integers((160, 160))).compile(), threading.Barrier(8)

    def work(seed):
        x, own = small_integers((160, 160), seed=seed), small_integers((90 + seed, 90 + seed), seed=seed)
        barrier.wait()
        assert_array_equal(jax.jit(program)(own), expected(own))
        answer = expected(x)
        for step in range(8):
            assert_array_equal(shared(x), answer)
            assert_array_equal(jax.jit(lambda x, amount=8 * seed + step: x + amount)(x), x + 8 * seed + step)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("remove", [lambda x: x.delete(), jax.jit(lambda x: x + 1, donate_argnums=0)])
@pytest.mark.parametrize("use", [np.asarray, jnp.sin, jax.block_until_ready, jnp.copy, lambda x: x[0]])
def test_an_array_that_is_gone_cannot_be_used(remove, use):
    x = jnp.arange(4.0)
    remove(x)
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        use(x)


def test_a_view_outlives_its_deleted_array():
    x = jnp.full(5000, 3.0)
    view = np.asarray(x)
    x.delete()
    assert_array_equal(jnp.full(5000, 4.0), 4)
    assert_array_equal(view, 3)


def test_exit_with_arrays_alive_and_threads_in_mid_call():
    script = """
        import threading, time
        import jax, jax.numpy as jnp, numpy as np
        from jax import lax

        def forever(body, x):
            compiled = jax.jit(lambda x: lax.while_loop(lambda x: x.ravel()[0] >= 0, body, x)).lower(x).compile()
            threading.Thread(target=compiled, args=[x], daemon=True).start()

        kept = jnp.ones((500, 500))
        view = np.asarray(kept @ kept)
        forever(jnp.abs, jnp.ones(3))
        forever(lambda x: jnp.tanh(x @ x), kept)
        time.sleep(0.1)
        print(view[0, 0])
    """
    assert run_python(script, JAX_PLATFORMS="braze,cpu") == ["500.0"]


def test_the_child_of_a_fork_computes_and_can_be_interrupted():
    script = """
        import multiprocessing, signal, warnings
        import jax, jax.numpy as jnp, numpy as np

        square = jax.jit(lambda x: x @ x)
        count = jax.jit(lambda end: jax.lax.while_loop(lambda i: i != end, lambda i: (i + 1) & 0xFF, 0))
        x = jnp.ones((400, 400))
        square(x), count(5)

        def child():
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            try:
                count(-1)
            except KeyboardInterrupt:
                print(np.asarray(square(x))[0, 0], flush=True)

        # JAX warns of every fork, and Python of one in a process with threads.
        warnings.simplefilter("ignore")
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(60)
        process.kill()
        print(np.asarray(square(x))[0, 0])
    """
    assert run_python(script, JAX_PLATFORMS="braze,cpu", BRAZE_NUM_THREADS="3") == ["400.0", "400.0"]
