"""Scheduling, building and calling tensor expressions from Python and from JAX."""

import re
import threading
import time

import braze
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import schedules
from braze import te
from numpy.testing import assert_allclose, assert_array_equal
from support import run_python, sample, small_integers, trap_of, warnings_of


def stencil(extent=21):
    x = te.placeholder((extent + 1,), name="x")
    root = te.compute(x.shape, lambda i: te.sqrt(x[i]), name="root")
    y = te.compute((extent,), lambda i: root[i + 1] - root[i], name="y")
    schedule = te.Schedule(y)
    outer, inner = schedule[y].split(y.op.axis[0], 8)
    schedule[root].compute_at(y, outer)
    schedule[y].vectorize(inner)
    return te.lower("f", [x, y], schedule)


SQUARES, STEPS = np.arange(22, dtype="float32") ** 2, np.ones(21, "float32")
ROOT_LINE = f"{__file__}:{stencil.__code__.co_firstlineno + 2} in"


@pytest.fixture(scope="module")
def function():
    return te.build(stencil()).lookup("f")


def test_every_step_shows_in_the_loops_and_keeps_the_result():
    a, b = te.placeholder((13, 22), name="a"), te.placeholder((22, 19), name="b")
    k = te.reduce_axis((0, 22))
    doubled = a * 2
    c = te.compute((13, 19), lambda i, j: te.sum(doubled[i, k] * b[k, j], axis=k), name="c")
    schedule, listings = te.Schedule(c), []
    arrays = small_integers(a.shape), small_integers(b.shape, seed=1), np.empty(c.shape, "float32")

    def checked(made=None):
        assert str(schedule) not in listings
        listings.append(str(schedule))
        arrays[2].fill(np.nan)
        te.build(te.lower("f", [a, b, c], schedule))["f"](*arrays)
        assert_array_equal(arrays[2], 2 * arrays[0] @ arrays[1])
        return made

    checked(schedule[doubled].compute_inline())
    local = checked(schedule.cache_write(c, "local"))
    packed = checked(schedule.cache_read(b, "local", [local]))
    i_outer, j_outer, i, j = checked(schedule[c].tile(*c.op.axis, 4, 8))
    checked(schedule[c].reorder(j, i))
    tile = checked(schedule[c].fuse(i_outer, j_outer))
    checked(schedule[c].parallel(tile))
    checked(schedule[c].unroll(i))
    checked(schedule[local].compute_at(schedule[c], tile))
    checked(schedule[packed].vectorize(packed.op.axis[1]))
    _, k_inner = checked(schedule[local].split(k, nparts=3))
    checked(schedule.rfactor(local, k_inner))


@pytest.mark.parametrize("name", ["product", "blur"])
def test_the_examples_are_one_kernel_and_right(monkeypatch, name):
    for constant, value in {"SIDE": 150, "ROWS": 37, "COLUMNS": 45}.items():
        monkeypatch.setattr(schedules, constant, value)
    function = schedules.compiled(getattr(schedules, name)())
    *inputs, output = arrays = schedules.arrays_for(function)
    function(*arrays)
    windows = np.lib.stride_tricks.sliding_window_view(inputs[0], (3, 3))
    assert_allclose(output, inputs[0] @ inputs[1] if name == "product" else windows.mean((2, 3)), rtol=1e-6)
    plan = jax.jit(function.to_jax()).lower(*inputs).compile().as_text()
    assert len(re.findall(r"\bkernel \d+,", plan)) == 1


def test_mistakes_are_refused_with_the_reason():
    x, k = te.placeholder((8,), name="x"), te.reduce_axis((0, 8))
    total = te.compute((), lambda: te.sum(x[k], axis=k), name="total")
    with pytest.raises(ValueError, match=rf"(?s)x\[i \+ 1\] may leave its tensor.*{re.escape(__file__)}"):
        te.compute((8,), lambda i: x[i + 1])
    with pytest.raises(ValueError, match="use rfactor first"):
        te.Schedule(total)[total].parallel(k)
    with pytest.raises(ValueError, match="add takes one dtype"):
        x + te.cast(x, "int32")
    with pytest.raises(TypeError, match=r"write te\.where"):
        te.compute((8,), lambda i: x[i] if i > 0 else 0)
    with pytest.raises(TypeError, match="has 1 axes"):
        te.compute((8,), lambda i, j: x[i])
    with pytest.raises(ValueError, match=r"\bx\b"):
        te.lower("f", [total])


def test_a_module_holds_named_functions():
    x = te.placeholder((3,), "int32")
    module = te.build([te.lower("both", [x, x + 1, -x]), stencil()])
    assert list(module) == ["both", "f"]
    arrays = np.arange(9, dtype="int32").reshape(3, 3)
    module.lookup("both")(*arrays)
    assert arrays.tolist() == [[0, 1, 2], [1, 2, 3], [0, -1, -2]]
    with pytest.raises(KeyError, match="both"):
        module.lookup("g")
    with pytest.raises(ValueError, match=r"\bf\b"):
        te.build([stencil(), stencil()])


def test_targets():
    output = np.empty_like(STEPS)
    te.build(stencil(), target="cranelift")["f"](SQUARES, output)
    assert_array_equal(output, STEPS)
    with pytest.raises((ValueError, NotImplementedError), match="cuda"):
        te.build(stencil(), target="cuda")


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [OnlyDlpack, jnp.asarray, lambda x: jax.device_put(x, jax.devices("cpu")[0])])
def test_dlpack_arrays_are_used_in_place(function, wrap):
    output = np.zeros_like(STEPS)
    function(wrap(SQUARES), OnlyDlpack(output))
    assert_array_equal(output, STEPS)


@pytest.mark.parametrize(
    ("arrays", "error", "message"),
    [
        (lambda x, y: (x,), TypeError, "takes 2 arrays"),
        (lambda x, y: (x.tolist(), y), TypeError, "NumPy or DLPack"),
        (lambda x, y: (x.astype("int32"), y), TypeError, r"argument 0 of f \(x\) must be float32, not int32"),
        (lambda x, y: (x.astype(">f4"), y), TypeError, "byte order"),
        (lambda x, y: (x, y[1:]), ValueError, r"argument 1 of f \(y\) must have the shape \(21,\)"),
        (lambda x, y: (x[::-1], y), ValueError, "not contiguous"),
        (lambda x, y: (x, np.frombuffer(y.tobytes(), y.dtype)), ValueError, "read-only"),
        (lambda x, y: (x, jnp.asarray(y)), ValueError, "read-only"),
        (lambda x, y: (x, x[1:]), ValueError, "overlaps argument 0"),
    ],
)
def test_arrays_are_checked(function, arrays, error, message):
    with pytest.raises(error, match=message):
        function(*arrays(SQUARES.copy(), STEPS.copy()))


def test_other_threads_run_during_a_call():
    """With the GIL held, no other thread could see the output partly written."""
    x, k = te.placeholder((1,)), te.reduce_axis((0, 20_000))
    y = te.compute((500,), lambda i: te.sum(te.sin(x[0] + te.cast(i + k, "float32")), axis=k))
    slow, output = te.build(te.lower("slow", [x, y], te.Schedule(y)))["slow"], np.full(500, np.nan, "float32")
    caller = threading.Thread(target=slow, args=(np.ones(1, "float32"), output))
    caller.start()
    unwritten = set()
    while caller.is_alive():
        unwritten.add(np.isnan(output).sum())
        time.sleep(0)
    assert unwritten - {0, 500}


def test_traps_apply(function):
    x, output = SQUARES.copy(), STEPS.copy()
    x[17] = -1
    function(x, output)
    with braze.errstate(invalid="raise"):
        with pytest.raises(FloatingPointError) as caught:
            function(x, output)
        for report in str(caught.value), trap_of(jax.jit(function.to_jax()), x):
            assert "sqrt(-1.0) = NaN\n  for index [17]" in report and ROOT_LINE in report
        function(SQUARES, output)
    assert_array_equal(output, STEPS)
    with braze.errstate(invalid="warn"):
        for call in lambda: function(x, output), lambda: jax.jit(function.to_jax())(x):
            (caught,) = warnings_of(lambda call=call: (call(), call()))
            assert "for index [17]" in str(caught.message) and f"{caught.filename}:{caught.lineno}" in ROOT_LINE
    assert np.isnan(output[17])
    with braze.float_mode(flush_subnormals=True), pytest.raises(NotImplementedError, match="to_jax"):
        function(SQUARES, output)


@pytest.mark.parametrize("platform", ["braze", "cpu"])
def test_in_jax(function, platform):
    call, x = function.to_jax(), jax.device_put(SQUARES, jax.devices(platform)[0])
    assert_array_equal(call(x), STEPS)
    assert_array_equal(jax.jit(lambda x: call(4 * x) + 1)(x), 3 * STEPS)
    assert_array_equal(jax.vmap(call, 1)(jnp.stack([x, 9 * x], 1)), [STEPS, 3 * STEPS])
    assert_array_equal(jax.lax.scan(lambda x, _: (4 * x, call(x)), x, length=2)[1], [STEPS, 2 * STEPS])


def test_jax_checks_arguments_and_asks_for_a_derivative(function):
    with pytest.raises(ValueError, match=r"must have the shape \(22,\)"):
        function.to_jax()(sample(5))
    with pytest.raises(NotImplementedError, match="custom_vjp"):
        jax.grad(lambda x: function.to_jax()(x).sum())(SQUARES)


def test_the_manual_runs_and_prints_what_it_says(pytestconfig, capsys):
    manual = (pytestconfig.rootpath / "docs" / "tensor-expressions.md").read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert re.findall(r"```text\n(.*?)```", manual, re.DOTALL) == [capsys.readouterr().out]


def test_it_needs_no_jax():
    source = """
        import sys
        from braze import te
        x = te.placeholder((3,))
        te.build(te.lower("f", [x, te.exp(x)]))
        print("jax" in sys.modules)
    """
    assert run_python(source) == ["False"]


def test_a_constant_that_its_dtype_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="uint8 cannot hold 300"):
        te.const(300, "uint8")
