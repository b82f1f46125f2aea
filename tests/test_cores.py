"""How many cores a plan can keep busy, and steps that run at once."""

import re
import threading

import braze
import cores
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from support import sample, trap_of, warnings_of
from workloads import Workload

OVERLAP = "steps may run at once"


def compiled(function, *shapes):
    return jax.jit(function).lower(*[jax.ShapeDtypeStruct(shape, "float32") for shape in shapes]).compile()


def parallelism(function, *shapes):
    return compiled(function, *shapes).cost_analysis()["parallelism"]


def orbit(x, trips):
    """A loop that one thread must run."""
    return lax.fori_loop(0, trips, lambda _, x: jnp.cos(x) + 0.5, x)


def test_a_kernel_is_as_parallel_as_it_has_tiles():
    program = compiled(jax.nn.softmax, (4096, 4096))
    [tiles] = re.findall(r"(\d+) tiles, about", program.as_text())
    figure = program.cost_analysis()["parallelism"]
    assert int(tiles) / 2 < figure <= int(tiles)
    assert f"parallelism of {figure:.1f}\n" in program.as_text()


def test_a_serial_loop_counts_with_all_its_trips():
    def around(trips):
        return parallelism(lambda x: jnp.tanh(x + orbit(x[0, 0], trips)), (2048, 2048))

    assert around(10) > 100 > 10 > around(100_000) > around(10_000_000) < 1.1


def test_a_loop_of_shared_steps_outweighs_a_serial_one_by_its_trips():
    def after(trips):
        def function(x):
            return lax.fori_loop(0, trips, lambda _, x: jnp.tanh(x.T), x + orbit(x[0, 0], 100_000))

        return parallelism(function, (1024, 1024))

    assert 3 * after(2) < after(1000)


@pytest.mark.parametrize(
    ("function", "shape", "least", "most"),
    [
        (jnp.fft.fft, (98_000,), 1, 1.5),
        (jnp.fft.fft, (63 * 10_007,), 1, 1.5),
        (jnp.fft.fft, (1 << 20,), 100, 150),
        (jnp.fft.fft, (32, 1 << 16), 30, 40),
        (jnp.sort, (40, 16_000), 30, 50),
        (lambda x: lax.linalg.cholesky(x, symmetrize_input=False), (24, 1024, 1024), 20, 40),
        (lambda x: lax.top_k(x, 8), (4, 1 << 20), 25, 35),
        (lambda x: lax.top_k(x, 8), (4, 1 << 17), 3.5, 5),
        (lambda x: lax.linalg.cholesky(x, symmetrize_input=False), (1024, 1024), 1.2, 8),
        (lambda x: lax.linalg.cholesky(x, symmetrize_input=False), (256, 128, 128), 100, 300),
    ],
)
def test_a_library_call_has_the_pieces_that_the_library_cuts(function, shape, least, most):
    assert least <= parallelism(function, shape) <= most


SERIAL = {
    "loop": (lambda x: orbit(2 * x, 50_000) + 1, (2,)),
    "loop of steps": (lambda x: lax.fori_loop(0, 200, lambda _, x: jnp.sort(jnp.cos(x)), x), (500,)),
    "decomposition": (lambda x: jnp.linalg.eigh(x)[1], (80, 80)),
    "transform": (lambda x: abs(jnp.fft.fft(x)), (1 << 16,)),
}


@pytest.mark.parametrize("name", SERIAL)
def test_independent_steps_add_their_parallelism_and_dependent_ones_do_not(name):
    function, shape = SERIAL[name]
    one = parallelism(function, shape)
    assert 2.8 * one < parallelism(lambda *each: sum(map(function, each)), *[shape] * 4) < 4.4 * one
    chain = compiled(lambda x: function(function(x)), shape)
    assert OVERLAP not in chain.as_text() and chain.cost_analysis()["parallelism"] < 1.2 * one


def test_brief_loops_stay_one_function():
    assert compiled(lambda x, y: orbit(x, 100) + orbit(y, 100), (), ()).cost_analysis()["steps"] == 1


def test_overlap_at_most_doubles_the_arena():
    def spectra(*signals):
        return [abs(jnp.fft.fft(signal)).max() for signal in signals]

    # A length with a large prime factor keeps each transform on one thread.
    one, many = (compiled(spectra, *[(32 * 32_749,)] * count) for count in (1, 16))
    assert OVERLAP in many.as_text()
    assert many.memory_analysis().temp_size_in_bytes < 2 * one.memory_analysis().temp_size_in_bytes + (9 << 20)


def tangle(seed):
    """Long and brief steps on values drawn from all before, some of which they overwrite."""
    random = np.random.default_rng(seed)
    kinds = [
        lambda x, y: x.at[3].add(orbit(y[0], 3000)),
        lambda x, y: jnp.linalg.eigh(x + y)[1],
        lambda x, y: jnp.linalg.qr(x)[0] * y,
        lambda x, y: lax.fori_loop(0, 30, lambda _, z: jnp.sort(jnp.sin(z.T + y)), x),
        lambda x, y: lax.cond(x[0, 0] > 0, lambda: jnp.linalg.eigh(y)[1], lambda: x.T),
        lambda x, y: jax.nn.softmax(jnp.tile(x, (8, 8)) @ jnp.tile(y, (8, 1)))[5:69],
        lambda x, y: lax.dynamic_update_slice(x, y[:9], (7, 0)),
    ]
    draws = [(kinds[random.integers(len(kinds))], *random.integers(count, size=2)) for count in range(4, 24)]

    def function(*values):
        for kind, first, second in draws:
            values += (kind(values[first], values[second]),)
        return values[-3:], sum(value.sum(0) for value in values)

    return function


@pytest.mark.parametrize("seed", range(4))
def test_overlapped_steps_give_the_bits_of_one_thread(seed, monkeypatch):
    def outcomes(threads):
        monkeypatch.setenv("BRAZE_NUM_THREADS", str(threads))
        jax.clear_caches()
        arguments = [sample((64, 64), seed=number) for number in range(4)]
        program = jax.jit(tangle(seed), donate_argnums=(0, 1)).lower(*arguments).compile()
        assert OVERLAP in program.as_text()
        return {b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(program(*arguments))) for _ in range(5)}

    assert outcomes(1) == outcomes(2) == outcomes(7)


def test_callbacks_keep_their_order_and_their_thread(monkeypatch):
    monkeypatch.setenv("BRAZE_NUM_THREADS", "4")
    calls = []

    def note(number, x):
        io_callback(lambda _: calls.append((number, threading.get_ident())), None, x, ordered=True)
        return x

    def function(x, y):
        note(0, orbit(x, 90_000) + orbit(y, 30_000))
        return [lax.fori_loop(0, 2, lambda _, z, n=n: note(n, orbit(z, 20_000)), x + n) for n in (1, 2)]

    program = compiled(function, (), ())
    assert OVERLAP in program.as_text()
    jax.block_until_ready(program(np.float32(1), np.float32(2)))
    assert calls == [(number, threading.get_ident()) for number in (0, 1, 1, 2, 2)]


def descents(x, y):
    """Each loop takes the root of a negative number if it starts below its trips. The longer stays with the caller."""

    def descend(start, trips):
        return lax.fori_loop(0, trips, lambda i, z: jnp.cos(z) + jnp.sqrt(start - i), start)

    return descend(x, 200_000), descend(y, 100_000)


@pytest.mark.parametrize("starts", [(3e5, 7.0), (190_000.0, 3e5), (190_000.0, 7.0)])
def test_a_fault_on_any_thread_is_reported_as_on_one(starts, monkeypatch):
    def reports(threads):
        monkeypatch.setenv("BRAZE_NUM_THREADS", str(threads))
        jax.clear_caches()
        raising, warning = (jax.jit(braze.errstate(invalid=action)(descents)) for action in ("raise", "warn"))
        assert OVERLAP in raising.lower(*starts).compile().as_text()
        assert raising(3e5, 3e5) == jax.jit(descents)(3e5, 3e5)
        assert len(warnings_of(lambda: warning(*starts))) == 1
        return trap_of(raising, *starts).splitlines()[:4]

    one, many = map(reports, (1, 3))
    assert one == many and "invalid value" in one[0]


def timed_step(serial=0, pieces=(), size=0, waits=None):
    forks = [{"threads": len(pieces), "pieces": list(pieces)}] if pieces else []
    return {"serial": serial, "forks": forks, "bytes": size, "steps": [], "waits": waits}


def test_the_replay_is_bound_by_pieces_serial_parts_memory_and_dependencies():
    def milliseconds(*steps):
        return round(cores.block_time(list(steps), cores.Machine(8, bandwidth=100)) / 1e6)

    assert milliseconds(timed_step(pieces=[1e6] * 17)) == 3
    assert milliseconds(timed_step(serial=5e6, pieces=[1e6] * 8), timed_step(serial=2e6)) == 8
    assert milliseconds(timed_step(pieces=[1e6] * 8, size=6e8)) == 6
    assert milliseconds(timed_step(serial=4e6, waits=[[], [], [1]]), timed_step(2e6), timed_step(3e6)) == 5
    assert milliseconds(timed_step(pieces=[1e6] * 8, waits=[[], []]), timed_step(pieces=[1e6] * 8)) == 2


def test_a_record_has_each_trip_with_its_pieces_and_the_overlaps(tmp_path):
    def function(x, y):
        return orbit(x, 50_000), orbit(2 * x, 50_000), lax.fori_loop(0, 3, lambda _, z: lax.top_k(z, 4000)[0] + z, y)

    work = Workload("mixed", "", lambda: (function, (np.float32(1), sample((5, 4000)))), 0, False)
    steps = cores.record(cores.export(work, tmp_path), 16, tmp_path)["steps"]
    assert sum(step["name"].startswith("while: ") and not step["forks"] for step in steps) == 2
    assert any(step["waits"] for step in steps)
    [loop] = [step for step in steps if step["steps"]]
    forks = [fork for step in loop["steps"] if step["name"].startswith(("top_k", "sort")) for fork in step["forks"]]
    assert [(fork["threads"], len(fork["pieces"])) for fork in forks] == [(5, 5)] * 3
