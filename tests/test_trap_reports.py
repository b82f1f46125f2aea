"""What a trap says, where its switches hold, and what it leaves behind."""

import inspect
import re
from concurrent.futures import ThreadPoolExecutor

import braze
import find_nan
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.experimental import io_callback
from numpy.testing import assert_array_equal
from support import trap_of

raising = braze.errstate(all="raise")
NEGATIVE = np.float32([4, -1])


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(number for number, line in enumerate(lines) if text in line)}"


def distance(x, limit):
    return jnp.sqrt(limit - x)


def nested_loops(x):
    def outer(i, total):
        return lax.fori_loop(0, 10, lambda j, total: total + distance(x + 10 * i + j, 37.0), total)

    return lax.fori_loop(0, 5, outer, x)


def test_the_whole_message():
    x = np.zeros((3, 5), "float32")
    x[1, 2] = x[2, 0] = 2
    function = raising(jax.jit(nested_loops))
    # jaxlib calls a function in another way once it has run.
    for _ in range(2):
        first, index, inner, outer, *chain = trap_of(function, x).splitlines()
        assert first == "invalid value in sqrt of float32: sqrt(-1.0) = NaN"
        assert index == "  for index [1, 2] of tensor<3x5xf32>"
        assert inner == f"  in iteration 6 of the loop at {line_of(nested_loops, '(0, 10,')}"
        assert outer == f"  in iteration 3 of the loop at {line_of(nested_loops, '(0, 5,')}"
        assert chain[0] == f"  at {line_of(distance, 'sqrt')} in distance"
        assert f"  at {line_of(nested_loops, '(0, 5,')} in nested_loops" in chain
        assert any(line_of(test_the_whole_message, "trap_of") in line for line in chain)
        assert not any("/jax/" in line for line in chain)
        assert np.isfinite(function(x - 100)).all()


def test_each_use_of_a_jax_function_has_its_own_line():
    def function(x):
        harmless = jnp.cumsum(x) + jnp.linalg.norm(x)
        return harmless + jnp.cumsum(x * 3e38)

    jax.jit(lambda x: jnp.cumsum(x))(np.ones(4, "float32"))
    report = trap_of(raising(jax.jit(function)), np.ones(4, "float32"))
    assert report.splitlines()[2].startswith(f"  at {line_of(function, '3e38')} in ")
    assert line_of(function, "harmless =") + " " not in report


def test_the_first_op_is_reported_whatever_the_index():
    def function(x):
        return jnp.log(x + 1) + jnp.sqrt(x)

    assert re.match(r"(?s)divide by zero in log.*index \[2\]", trap_of(raising(jax.jit(function)), -np.arange(3) / 2))


def test_threads_change_no_report(monkeypatch):
    x = np.ones((900, 1100), "float32")
    x[500:, 700:] = -1
    x[899, 0] = 1e38
    reports = set()
    for threads in "1", "2", "7":
        monkeypatch.setenv("BRAZE_NUM_THREADS", threads)
        reports.add(trap_of(raising(jax.jit(lambda x: (jnp.log(x) + x * 10).sum(0))), x))
    assert len(reports) == 1 and "for index [500, 700]" in reports.pop()


def test_a_donated_argument_is_reported_as_it_was():
    function = raising(jax.jit(lambda x: jnp.log(x - 3) * 2, donate_argnums=0))
    assert "log(-2.0) = NaN\n  for index [1]" in trap_of(function, jnp.array([5.0, 1.0]))
    assert_array_equal(function(jnp.array([4.0, 4.0])), [0, 0])


def test_a_carry_that_is_updated_in_place():
    def function(x, limit):
        # The discarded logarithm makes the first call start again, after the carry has changed.
        step = lambda i, x: x.at[i].set(x[i - 1] * 2 + jnp.where(x[i] < 0, jnp.log(-x[i]), 0))  # noqa: E731
        return lax.fori_loop(1, limit, step, x)

    function = raising(jax.jit(function, donate_argnums=0))
    assert_array_equal(function(jnp.ones(100_000), 100)[:100], 2.0 ** np.arange(100))
    report = trap_of(function, jnp.ones(100_000), 1000)
    assert report.startswith("overflow in multiply of float32: multiply(1.7014118e38, 2.0)")
    assert "in iteration 127 " in report


@pytest.mark.parametrize("ordered", [False, True])
def test_a_callback_fires_once_per_trip(ordered):
    seen = []

    def note(i):
        seen.append(int(i))
        return np.float32(len(seen))

    def function(limit):
        def step(total, i):
            count = io_callback(note, jax.ShapeDtypeStruct((), "float32"), i, ordered=ordered)
            return total + jnp.sqrt(limit - count) + jnp.where(count > 3, jnp.log(count - 3), 0), None

        return lax.scan(step, 0.0, jnp.arange(10))[0]

    function = raising(jax.jit(function))
    report = trap_of(function, 6.0)
    assert "sqrt(-1.0)" in report and "in iteration 6 " in report
    assert seen == list(range(7))
    seen.clear()
    assert np.isfinite(function(20.0)) and seen == list(range(10))
    jax.effects_barrier()


def test_a_nan_cannot_keep_a_loop_going():
    function = jax.jit(lambda x: lax.while_loop(lambda x: ~(x < -5), lambda x: jnp.sqrt(x) - 1, x))
    assert "in iteration 3 " in trap_of(raising(function), 16.0)


def test_traps_are_off_by_default_and_part_of_the_cache_key():
    function = jax.jit(jnp.sqrt)
    for _ in range(2):
        assert np.isnan(function(NEGATIVE)[1])
        trap_of(raising(function), NEGATIVE)


def test_a_function_that_was_compiled_ahead_of_time():
    compiled = jax.jit(lambda x, y: (jnp.sqrt(x), y + 1), donate_argnums=1).lower(NEGATIVE, NEGATIVE).compile()
    for _ in range(2):
        assert np.isnan(compiled(NEGATIVE, jnp.ones(2))[0][1])
        assert "sqrt(-1.0)" in trap_of(raising(compiled), NEGATIVE, jnp.ones(2))
        assert_array_equal(raising(compiled)(NEGATIVE + 5, jnp.ones(2)), [[3, 2], [2, 2]])


def test_eager_code():
    with raising:
        x = jnp.asarray(NEGATIVE) + 1
        with pytest.raises(JaxRuntimeError, match="divide by zero in divide") as caught:
            1 / x
    assert f"  at {line_of(test_eager_code, '1 / x')} in" in str(caught.value)


def test_part_of_a_traced_function():
    @jax.jit
    def function(x, y):
        with braze.errstate(invalid="raise"):
            inside = jnp.sqrt(y)
        return jnp.sqrt(x) + inside

    assert np.isnan(function(NEGATIVE, np.abs(NEGATIVE))[1])
    assert "for index [0]" in trap_of(function, NEGATIVE, -NEGATIVE)


def test_settings_nest():
    @jax.jit
    def function(x, y):
        with braze.errstate(invalid="ignore"):
            inside = jnp.log(x)
        return inside + jnp.sqrt(y)

    with raising:
        function(NEGATIVE, 1.0)
        assert trap_of(function, NEGATIVE, -1.0).startswith("invalid value in sqrt")
        assert trap_of(function, NEGATIVE + 1, 1.0).startswith("divide by zero in log")
        with braze.errstate(divide="ignore"):
            function(NEGATIVE + 1, 1.0)
            trap_of(function, NEGATIVE, -1.0)


def test_each_thread_has_its_own_settings():
    function = jax.jit(jnp.sqrt)
    with raising, ThreadPoolExecutor(2) as pool:
        plain = [pool.submit(function, NEGATIVE) for _ in range(20)]
        reports = [pool.submit(trap_of, raising(function), NEGATIVE) for _ in range(20)]
        assert all(np.isnan(result.result()[1]) for result in plain)
        assert all("sqrt(-1.0)" in report.result() for report in reports)


def test_a_bad_action_is_named():
    with pytest.raises(ValueError, match=r"over must be one of.*not 'print'"):
        braze.errstate(over="print")


def test_the_variable(monkeypatch):
    monkeypatch.setenv("BRAZE_TRAPS", "invalid,divide")
    trap_of(jax.jit(lambda x: jnp.sqrt(x)), NEGATIVE)
    jax.jit(lambda x: x * 1e38)(NEGATIVE)
    with braze.errstate(invalid="ignore"):
        jax.jit(lambda x: jnp.sqrt(x))(NEGATIVE)
    monkeypatch.setenv("BRAZE_TRAPS", "all")
    trap_of(jax.jit(lambda x: x * 1e38), NEGATIVE)
    monkeypatch.setenv("BRAZE_TRAPS", "nan")
    with pytest.raises(JaxRuntimeError, match=r"BRAZE_TRAPS.*nan"):
        jax.jit(lambda x: x + 1)(NEGATIVE)


def test_traps_survive_export():
    with raising:
        exported = jax.export.export(jax.jit(jnp.sqrt))(NEGATIVE)
    assert "sqrt(-1.0)" in trap_of(exported.call, NEGATIVE)


def test_cpu_ignores_them():
    with raising, jax.default_device(jax.devices("cpu")[0]):
        assert np.isnan(jnp.sqrt(NEGATIVE)[1])


def test_the_readme_shows_what_the_example_prints(capsys, pytestconfig):
    find_nan.main()
    printed = capsys.readouterr().out.replace(f"{pytestconfig.rootpath}/", "")
    report = [line for line in printed[printed.index("invalid value") :].splitlines() if "tests/" not in line]
    assert "\n".join(report[:6]) in (pytestconfig.rootpath / "README.md").read_text()


def test_each_of_two_loops_with_one_body_has_its_own_line():
    def body(total, x):
        return total + jnp.log(x), None

    def loops(x):
        healthy = lax.scan(body, np.float32(0), x * x)[0]
        return healthy + lax.scan(body, np.float32(0), x)[0]

    report = trap_of(raising(jax.jit(loops)), NEGATIVE)
    assert f"in iteration 1 of the loop at {line_of(loops, 'return')}" in report
    assert line_of(body, "log") in report and line_of(loops, "x * x") not in report
