"""Host callbacks: what they receive, how often and in what order they run, and how they fail."""

import functools
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback
from jax.extend.core import Primitive
from jax.interpreters import mlir
from support import DTYPES, sample

SCALAR = jax.ShapeDtypeStruct((), "float32")
NARROW = ["int2", "int4", "uint4", "float4_e2m1fn", "float8_e4m3fn", "float8_e5m2"]


class Log(list):
    """Records a label and some values each time that a program reaches a `note`."""

    def note(self, label, *values, ordered=False):
        jax.debug.callback(lambda *seen: self.append((label, *(x.tolist() for x in seen))), *values, ordered=ordered)


@pytest.fixture
def log():
    return Log()


@pytest.mark.parametrize("ordered", [False, True])
def test_print(capsys, ordered):
    @jax.jit
    def double(x):
        jax.debug.print("{} and {y}", x, y=x.sum(), ordered=ordered)
        return 2 * x

    for start in range(2):
        result = double(np.arange(start, 3 + start))
    jax.effects_barrier()
    assert (result.device.platform, result.tolist()) == ("braze", [2, 4, 6])
    assert capsys.readouterr().out == "[0 1 2] and 3\n[1 2 3] and 6\n"


def test_every_dtype_crosses_both_ways(x64):
    arrays = [sample((2, 3), dtype) for dtype in DTYPES]
    arrays += [np.arange(-2, 4).reshape(2, 3).astype(jnp.dtype(dtype)) for dtype in NARROW]
    arrays += [(sample((2, 3)) + 1j * sample((2, 3), seed=1)).astype(dtype) for dtype in ["complex64", "complex128"]]
    arrays.insert(3, np.zeros((0, 2), "complex64"))

    @jax.jit
    def flip_and_transpose(arrays):
        flipped = jax.pure_callback(lambda xs: [np.asarray(x)[::-1] for x in xs], arrays, arrays)
        return [x.T for x in flipped]

    for got, array in zip(flip_and_transpose(arrays), arrays, strict=True):
        assert (got.dtype, got.shape) == (array.dtype, array.T.shape)
        np.testing.assert_array_equal(np.asarray(got).astype(complex), array[::-1].T.astype(complex))


def test_any_nonzero_byte_is_a_true_result():
    odd = np.array([0, 2, 255], "uint8").view(bool)
    assert jax.jit(lambda: jax.pure_callback(lambda: odd, odd).astype("int32"))().tolist() == [0, 1, 1]


def test_a_key_arrives_as_its_data(log):
    jax.jit(lambda key: log.note("key", key))(jax.random.key(7))
    assert log == [("key", [0, 7])]


def test_arguments_outlive_the_run():
    kept = []
    lax.fori_loop(0, 3, lambda _, x: (jax.debug.callback(kept.append, x), x + 1)[1], np.zeros(4096, "float32"))
    assert [np.unique(x).tolist() for x in kept] == [[0], [1], [2]]


@pytest.mark.parametrize("ordered", [False, True])
def test_order_through_loops_branches_and_calls(log, ordered):
    note = functools.partial(log.note, ordered=ordered)
    inner = jax.jit(lambda: note("inner"))

    def step(total, x):
        note("step", x)
        lax.cond(x % 2 == 1, lambda: note("odd", total), lambda: None)
        inner()
        inner()
        return total + x, None

    @jax.jit
    def program(xs):
        note("start")
        lax.scan(step, 0, xs)
        lax.switch(xs[1], [functools.partial(note, branch) for branch in "abc"])
        lax.scan(step, 0, xs[:0])
        note("end")

    program(np.arange(4))
    expected = [("start",)]
    for x in range(4):
        expected += [("step", x), *[("odd", sum(range(x)))] * (x % 2), ("inner",), ("inner",)]
    assert log == [*expected, ("b",), ("end",)]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("trips", [0, 3])
def test_a_condition_runs_once_more_than_its_body(log, trips, ordered):
    def goes_on(i):
        log.note("test", ordered=ordered)
        return i < trips

    assert jax.jit(lambda i: lax.while_loop(goes_on, lambda i: i + 1, i))(0) == trips
    assert log == [("test",)] * (trips + 1)


def test_the_host_can_end_a_loop_that_carries_nothing():
    answers = [False, True, True]
    flag = jax.ShapeDtypeStruct((), bool)
    jax.jit(lambda: lax.while_loop(lambda _: io_callback(answers.pop, flag), lambda _: None, None))()
    assert answers == []


def test_equal_effects_all_run_and_an_unused_pure_callback_does_not():
    calls = []

    def count(x):
        calls.append(float(x))
        return np.float32(len(calls))

    @jax.jit
    def program(x):
        jax.pure_callback(count, SCALAR, -x)
        io_callback(count, SCALAR, x)
        return io_callback(count, SCALAR, x), io_callback(count, SCALAR, x, ordered=True)

    assert (program(5.0), calls) == ((2, 3), [5, 5, 5])


def test_a_donated_bool_is_not_mistaken_for_the_token(log):
    negate = jax.jit(lambda flag: (log.note("flag", flag), ~flag, log.note("flag", flag))[1], donate_argnums=0)
    assert (negate(jnp.array(False)), log) == (True, [("flag", False)] * 2)


def test_vmap_and_grad(log):
    def function(x):
        log.note("x", x)
        return x * jax.pure_callback(np.square, SCALAR, lax.stop_gradient(x), vmap_method="sequential")

    assert jax.jit(jax.vmap(jax.grad(function)))(np.float32([1, 2, 3])).tolist() == [1, 4, 9]
    assert log == [("x", 1), ("x", 2), ("x", 3)]


def test_ordered_effects_move_between_back_ends(log):
    program = jax.jit(lambda x: log.note("x", x, ordered=True))
    for x, platform in enumerate(["braze", "cpu", "braze", "braze"]):
        program(jax.device_put(x, jax.devices(platform)[0]))
    jax.effects_barrier()
    assert log == [("x", x) for x in range(4)]


def test_tokens_are_arguments_and_results():
    token = jax.jit(lax.create_token)()
    token, x = jax.jit(lambda token, x: (lax.after_all(token, token), x + 1))(token, 1)
    token.block_until_ready()
    assert x == 2


@pytest.mark.parametrize("ordered", [False, True])
def test_an_exception_stops_the_run_and_the_next_one_works(log, ordered):
    def check(x):
        if x == 2:
            raise ValueError("two is too many")

    def step(i, _):
        io_callback(check, None, i, ordered=ordered)
        log.note("passed", i)

    program = jax.jit(lambda count: lax.fori_loop(0, count, step, None))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)in check\n.*ValueError: two is too many"):
        program(5)
    program(1)
    jax.effects_barrier()
    assert log == [("passed", 0), ("passed", 1), ("passed", 0)]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(2, "float32"), r"shape for return value #0: Expected: \(\), Actual: \(2,\)"),
        (np.int32(0), "dtype for return value #0: Expected: float32, Actual: int32"),
        ((np.float32(0), np.float32(0)), "Expected: 1, Actual: 2"),
    ],
)
def test_wrong_results_are_named(value, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        jax.jit(lambda: jax.pure_callback(lambda: value, SCALAR))()


def test_a_python_float_is_narrowed():
    assert jax.jit(lambda: jax.pure_callback(lambda: 1.5, SCALAR))() == 1.5


def test_checkify():
    def program(x):
        checkify.debug_check(x > 0, "{} is not positive", x)
        return x + 1

    assert jax.jit(program)(-1) == 0
    assert "-1 is not positive" in jax.jit(checkify.checkify(program))(-1)[0].get()


def test_checkify_in_loops_branches_and_vmap():
    def step(total, x):
        lax.cond(x > 0, lambda: checkify.check(x != 3, "met {}", x), lambda: None)
        return total + x, None

    checked = jax.jit(checkify.checkify(jax.vmap(lambda xs: lax.scan(step, 0, xs)[0])))
    error, totals = checked(np.array([[1, 2], [-3, 4]]))
    assert (error.get(), totals.tolist()) == (None, [3, 1])
    assert "met 3" in checked(np.array([[1, 2], [3, 4]]))[0].get()


def test_a_batched_loop_calls_back_for_each_member(log):
    def count_down(n):
        return lax.while_loop(lambda n: n > 0, lambda n: (log.note("n", n), n - 1)[1], n)

    assert jax.jit(jax.vmap(count_down))(np.array([2, 2])).tolist() == [0, 0]
    assert log == [("n", 2), ("n", 2), ("n", 1), ("n", 1)]


def test_a_library_may_emit_a_callback_from_a_rule_that_is_for_cpu_alone():
    def lower(context, x):
        types = context.avals_in, context.avals_out
        return mlir.emit_python_callback(context, lambda x: [x[::-1]], None, [x], *types, has_side_effect=False)[0]

    flip = Primitive("flip")
    flip.def_abstract_eval(lambda x: x)
    mlir.register_lowering(flip, lower, platform="cpu")
    result = jax.jit(flip.bind)(np.arange(3))
    assert (result.device.platform, result.tolist()) == ("braze", [2, 1, 0])


def test_a_callback_may_run_its_own_program_on_braze_from_several_threads():
    def rest(n):
        result = compiled(jax.device_put(n - 1, jax.devices("braze")[0]))
        assert result.device.platform == "braze"
        return result

    @jax.jit
    def factorial(n):
        return lax.cond(n > 1, lambda: n * jax.pure_callback(rest, SCALAR, n), lambda: 1.0)

    # `jit` itself refuses to be entered again during its first call.
    compiled = factorial.lower(SCALAR).compile()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compiled, np.float32([3, 4, 5, 6]))) == [6, 24, 120, 720]


def test_a_callback_lives_as_long_as_its_executable():
    def callback():
        return np.float32(3)

    alive = weakref.ref(callback)
    compiled = jax.jit(functools.partial(jax.pure_callback, callback, SCALAR)).lower().compile()
    del callback
    jax.clear_caches()
    gc.collect()
    assert compiled() == 3
    del compiled
    jax.clear_caches()
    gc.collect()
    assert alive() is None


def test_an_id_is_never_used_again():
    """A saved program must not name a callback that was made for another."""
    first, second = (jax.jit(lambda: jax.debug.print("hello")).lower().as_text() for _ in range(2))
    assert first != second


def test_the_command_refuses_to_run_a_callback(tmp_path):
    path = tmp_path / "program.mlir"
    path.write_text(jax.jit(lambda: jax.debug.print("hello")).lower().as_text())
    process = subprocess.run([sys.executable, "-m", "braze", "run", path], capture_output=True, text=True)
    assert process.returncode != 0
    assert "a host callback runs only in the Python process that made the program" in process.stderr
