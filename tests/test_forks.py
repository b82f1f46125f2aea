"""The child of a fork goes on with the functions and the arrays that its parent's other threads were using."""

import pytest
from support import run_python

SCRIPT = """
    import os, signal, sys, threading, warnings
    import jax, jax.numpy as jnp, numpy as np
    from jax import lax

    # Many brief steps that threads may share, and many arguments: locks are taken often and held briefly.
    loop = jax.jit(lambda x, *rest: lax.fori_loop(0, 40, lambda _, x: jnp.sort(jnp.floor(jnp.sin(x)), axis=0), x))
    total = jax.jit(lambda *terms: sum(terms))
    matrix, terms = jnp.ones((2, 8000)), [jnp.ones(())] * 200
    computes = lambda: not np.asarray(loop(matrix)).any() and np.asarray(total(*terms)) == 200
    assert computes()

    def load(function, *arguments):
        while not is_over:
            function(*arguments)

    is_over = False
    jobs = [(loop, matrix), (total, *terms), (total, *terms), (total, *terms)]
    threads = [threading.Thread(target=load, args=job) for job in jobs]
    [thread.start() for thread in threads]
    # JAX warns of every fork, and Python of one in a process with threads.
    warnings.simplefilter("ignore")
    statuses = []
    for _ in range(FORKS):
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(not computes())
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    is_over = True
    [thread.join() for thread in threads]
    print(statuses.count(0), "right,", statuses.count(-signal.SIGALRM), "hung")
"""


@pytest.mark.parametrize("forks", [50, pytest.param(2000, marks=pytest.mark.long)])
def test_no_child_hangs(forks):
    script = SCRIPT.replace("FORKS", str(forks))
    assert run_python(script, timeout=1200, JAX_PLATFORMS="braze,cpu", BRAZE_NUM_THREADS="2") == [
        f"{forks} right, 0 hung"
    ]
