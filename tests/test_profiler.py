"""Braze's steps in a trace of `jax.profiler`."""

import gzip
import inspect
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import run_python


def traced(folder, work):
    """The events of each thread, as the profiler's own reader gives them."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, create_perfetto_trace=True, profiler_options=options):
        work()
    [path] = Path(folder).rglob("*.xplane.pb")
    return [
        list(line.events)
        for line in jax.profiler.ProfileData.from_file(str(path)).find_plane_with_name("/host:CPU").lines
    ]


def shown_in(folder):
    """An event of each name, as Perfetto gets it."""
    [path] = folder.rglob("perfetto_trace.json.gz")
    return {event.get("name"): event for event in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]}


def here():
    return f"test_profiler.py:{inspect.currentframe().f_back.f_lineno}"


def is_within(inner, outer):
    return outer.start_ns <= inner.start_ns and inner.end_ns <= outer.end_ns


def test_each_step_is_on_its_thread_under_its_main_op_and_its_line(tmp_path):
    lines = []

    @jax.jit
    def model(x, w):
        y, _ = x @ w, lines.append(here())
        y, _ = lax.sort(y + 1), lines.append(here())
        y, _ = lax.erf(y), lines.append(here())
        return y * 2

    def work():
        with jax.profiler.TraceAnnotation("mine"):
            model(x, w), model(x, w)

    x, w = jnp.ones((300, 200)), jnp.ones((200, 400))
    model(x, w)
    threads = traced(tmp_path, work)
    [own] = [events for events in threads if any(event.name == "mine" for event in events)]
    # An older jaxlib has other numbers for threads, so the calling thread has a second line.
    if jax.__version_info__ < (0, 12):
        [runs] = [events for events in threads if any(event.name == "Braze: jit_model" for event in events)]
        own += runs

    def named(name):
        return [event for event in own if event.name == name]

    [annotation], runs = named("mine"), named("Braze: jit_model")
    # The profiler and Braze read different clocks, so this says only that they count from the same moment.
    assert len(runs) == 2 and abs(runs[0].start_ns - annotation.start_ns) < 60e9
    titles = [
        f"{op}[300,400] ({line})" for op, line in zip(["dot_general f32", "sort u32", "erf f32"], lines, strict=True)
    ]
    shown = shown_in(tmp_path)
    for title, line in zip(titles, lines, strict=True):
        assert shown[title]["args"]["source"].startswith(f"{Path(__file__).parent / line} in ")
        for step, run in zip(named(title), runs, strict=True):
            assert is_within(step, run)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: lax.conv(x[None, None], x[None, None, :3, :3], (1, 1), "SAME"), "convolution f32["),
        (lambda x: lax.reduce_window(x, -np.inf, lax.max, (3, 3), (2, 2), "VALID"), "reduce_window f32[31,31]"),
        (lambda x: x.sum(1), "reduce f32[64,64]"),
        (lambda x: lax.fori_loop(0, 9, lambda _, y: jnp.tanh(y) + 1, x[0, :4]), "while: tanh f32[4]"),
        (lambda x: jax.pure_callback(np.negative, x, x), "callback f32[64,64]"),
        (lambda x: lax.linalg.cholesky(x, symmetrize_input=False), "cholesky f32[64,64]"),
    ],
)
def test_a_step_has_the_name_that_its_op_had_in_the_program(tmp_path, function, name):
    threads = traced(tmp_path, lambda: jax.jit(function)(np.eye(64, dtype="float32")))
    names = {event.name for events in threads for event in events if "test_profiler.py:" in event.name}
    assert any(own.startswith(name) for own in names), names


def test_a_step_has_the_name_stack_of_its_main_op(tmp_path):
    @jax.jit
    def layer(x):
        with jax.named_scope("activation"):
            return lax.erf(x)

    def model(x):
        return jax.named_call(layer, name="first")(lax.sort(x @ x))

    traced(tmp_path, lambda: jax.jit(model)(np.eye(300, dtype="float32")))
    stacks = {event.get("args", {}).get("name_stack") for event in shown_in(tmp_path).values()}
    assert {"jit(model)/dot_general", "jit(model)/first/jit(layer)/activation/erf", "jit(model)/sort"} <= stacks


def test_a_trace_holds_only_its_own_runs(tmp_path):
    negate, x = jax.jit(jnp.negative), jnp.ones(3)
    for count in 2, 0, 1:
        negate(x)
        threads = traced(tmp_path / str(count), lambda count=count: [negate(x) for _ in range(count)])
        assert sum(event.name.startswith("Braze: ") for events in threads for event in events) == count


def test_workers_have_lines_of_their_own_when_braze_is_the_cpu(tmp_path):
    script = f"""
        import pathlib, jax, jax.numpy as jnp
        sine, x = jax.jit(jnp.sin), jnp.ones(1 << 23)
        with jax.profiler.trace({str(tmp_path)!r}):
            [sine(x).size for _ in range(30)]
        [path] = pathlib.Path({str(tmp_path)!r}).rglob("*.xplane.pb")
        lines = jax.profiler.ProfileData.from_file(str(path)).find_plane_with_name("/host:CPU").lines
        busy = [line for line in lines if any("sine f32" in it.name for it in line.events)]
        print(sorted({{line.name == "Braze worker" for line in busy}}))
    """
    assert run_python(script, JAX_PLATFORMS="braze", BRAZE_NUM_THREADS="2") == ["[False, True]"]
