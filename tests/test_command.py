"""The `braze` command of the wheel, on programs that JAX exports and arrays that NumPy saves."""

import json
import signal
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import braze
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import workloads
from braze.__main__ import main
from numpy.testing import assert_allclose, assert_array_equal

COMMAND = [sys.executable, "-m", "braze"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments, code=0):
    finished = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=120)
    assert finished.returncode == code, finished.stderr
    return finished


def export(function, *arguments, form="debug text"):
    """Writes the program as someone without Braze would, and gives the name of the file."""
    if form == "bytecode":
        exported = jax.export.export(jax.jit(function), platforms=["cpu"])(*arguments)
        Path("program.mlirbc").write_bytes(exported.mlir_module_serialized)
        return "program.mlirbc"
    with jax.default_device(jax.devices("cpu")[0]):
        Path("program.mlir").write_text(jax.jit(function).lower(*arguments).as_text(debug_info=form == "debug text"))
    return "program.mlir"


def saved_results():
    with np.load("out.npz") as archive:
        return [archive[f"arr_{position}"] for position in range(len(archive))]


@pytest.mark.parametrize("form", ["text", "debug text", "bytecode"])
def test_the_transformer_block_gives_the_result_of_jax(form):
    function, arguments = workloads.transformer_block()
    np.savez("in.npz", *jax.tree.leaves(arguments))
    command("run", export(function, *arguments, form=form), "in.npz", "-o", "out.npz")
    expected = np.asarray(jax.jit(function)(*jax.device_put(arguments, jax.devices("cpu")[0])))
    [actual] = saved_results()
    assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max(), strict=True)


@pytest.mark.parametrize("form", ["debug text", "bytecode"])
def test_arguments_go_by_their_names_in_python(form):
    params, x = {"b": np.float32([1, 2]), "w": np.float32([3, 4])}, np.float32([5, 6])
    program = export(lambda params, x: {"y": params["w"] * x - params["b"]}, params, x, form=form)
    np.savez_compressed("params.npz", **{"params.w": params["w"], "params['b']": params["b"]})
    np.save("x.npy", x)
    printed = command("run", program, "x.npy", "params.npz").stdout
    assert printed == "result 0 (result['y']): tensor<2xf32>\n[14.0, 22.0]\n"

    np.save("x.npy", x.astype(np.int64))
    refusal = command("run", program, "x.npy", "params.npz", code=3).stderr
    assert refusal == "error: argument 2 (x) must be tensor<2xf32>, but x.npy holds tensor<2xi64>\n"


def test_every_dtype_and_layout_comes_back_as_it_went_in(x64):
    own = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
    added = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn", "int4", "uint2"]
    dtypes = [np.dtype(code) for code in own] + [np.dtype(getattr(ml_dtypes, name)) for name in added]
    values = np.random.default_rng(0).integers(0, 4, (2, 3, 4))
    arrays = [(values * (1 - 2j if dtype.kind == "c" else 1)).astype(dtype) for dtype in dtypes]
    arrays += [np.float32(1.5), np.zeros((0, 3), np.int32)]
    program = export(lambda *arrays: [jnp.flip(array) for array in arrays], *arrays, form="bytecode")

    def big_endian(array):
        return array.astype(array.dtype.newbyteorder(">")) if array.dtype.str[1:] in own else array

    for layout in np.asarray, lambda array: np.asarray(array, order="F"), big_endian:
        np.savez("in.npz", *map(layout, arrays))
        command("run", program, "in.npz", "-o", "out.npz")
        for actual, array in zip(saved_results(), arrays, strict=True):
            assert_array_equal(actual.view(array.dtype), np.flip(array), strict=True)
            assert actual.dtype == array.dtype or actual.dtype.kind == "V"


def test_a_single_result_can_be_an_npy():
    command("run", export(lambda: jnp.arange(3)), "-o", "out.npy")
    assert_array_equal(np.load("out.npy"), np.int32([0, 1, 2]), strict=True)


def test_a_profile_points_at_python_lines():
    program = export(lambda x: jnp.tanh(x).sum(), np.ones(100, np.float32))
    assert "test_command.py:" in command("bench", program, "--runs", "2", "--trace", "trace.json").stdout
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert any("test_command.py:" in event["args"].get("source", "") for event in events)


def test_ctrl_c_ends_a_loop_that_never_would():
    program = export(lambda x: jax.lax.while_loop(lambda x: x > 0, jnp.sqrt, x), np.float32(1))
    handle_interrupts = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    script = f"{handle_interrupts}; import runpy; runpy.run_module('braze', run_name='__main__')"
    with subprocess.Popen([sys.executable, "-c", script, "bench", program], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"compile time\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=30) == -signal.SIGINT
        finally:
            process.kill()


def test_the_command_does_not_import_jax():
    finished = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], "--version"], capture_output=True)
    assert finished.stdout.decode() == f"braze {braze.__version__}\n"
    imported = {line.split()[-1] for line in finished.stderr.decode().splitlines()}
    assert "braze._native" in imported
    assert not imported & {"jax", "numpy"}


def test_the_console_script_is_the_same_command():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert EntryPoint("braze", project["scripts"]["braze"], "console_scripts").load() is main


def test_a_trap_has_its_own_exit_code_and_names_the_line():
    x = np.float32([1, 0, -1])
    np.save("x.npy", x)
    program = export(lambda x: jnp.log(x), x)
    command("run", program, "x.npy", "--traps", "over,int_over")
    report = command("run", program, "x.npy", "--traps", "invalid", "-o", "out.npz", code=7).stderr
    assert "log(-1.0) = NaN\n  for index [2]" in report and f"at {__file__}:" in report
    assert not Path("out.npz").exists()
    assert "int_over" in command("run", program, "x.npy", "--traps", "nan", code=2).stderr


def test_a_warning_leaves_the_results_and_the_exit_code_alone():
    np.save("x.npy", x := np.float32([1, 0, -1]))
    program = export(lambda x: jnp.log(x), x)
    report = command("run", program, "x.npy", "--traps", "all=warn", "-o", "out.npz").stderr
    assert report.startswith("warning: divide by zero in log") and report.count("warning:") == 1
    np.testing.assert_array_equal(np.load("out.npz")["arr_0"], [0, -np.inf, np.nan])
    assert "log(-1.0)" in command("run", program, "x.npy", "--traps", "all=warn,invalid", code=7).stderr

    printed = command("show", export(braze.errstate(invalid="warn")(lambda x: jnp.log(x)), x), "--stage", "graph")
    Path("printed.mlir").write_text(printed.stdout)
    assert command("run", "printed.mlir", "x.npy").stderr.startswith("warning: invalid value in log")


def test_a_printed_program_keeps_its_traps_and_modes():
    def function(x):
        with braze.errstate(divide="raise"), braze.float_mode(half_overflow="saturate"):
            return x * 1000 + 1 / x

    np.save("x.npy", x := np.float16([100]))
    Path("printed.mlir").write_text(command("show", export(function, x), "--stage", "graph").stdout)
    command("run", "printed.mlir", "x.npy", "-o", "out.npz")
    assert saved_results() == [65504]
    np.save("x.npy", 0 * x)
    assert "divide by zero" in command("run", "printed.mlir", "x.npy", code=7).stderr


def test_every_header_that_numpy_reads_is_read_alike():
    spellings = [*"?bBhHiIlLqQpPefdFD", *(name for name in np.sctypeDict if np.dtype(name).isbuiltin == 1)]
    spellings = [name for name in spellings if np.dtype(name).kind in "biufc" and np.dtype(name).char not in "gG"]
    descriptions = [*map(repr, spellings), "'<f'", "'>d'", "'=i2'", "'|u4'", "u'<f4'", '"<f4"', "('<f4', ())"]
    headers = [f"{{'descr': {text}, 'fortran_order': False, 'shape': (2, 3), }}" for text in descriptions]
    headers += [
        "{'descr': '<f4', 'fortran_order': True, 'shape': (2L, 3L), }",
        "{u'shape':(0x2,+3,),\r\n\t'descr':'>i8', # a comment\n 'fortran_order':(False)}",
        "{'descr': '<i2', 'descr': '<u2', 'fortran_order': False, 'shape': (2, 3)} # the last counts",
    ]
    # There are enough elements for the widest dtype, and so too many for the others.
    elements, files = (np.arange(96, dtype="uint8") // 3 % 2).tobytes(), [f"{at}.npy" for at in range(len(headers))]
    for file, header in zip(files, headers, strict=True):
        Path(file).write_bytes(b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + elements)
    with pytest.warns(UserWarning, match="Python 2"):
        arrays = [np.load(file) for file in files]
    types = [f"tensor<2x3x{braze.dtypes.to_mlir(array.dtype.name)}>" for array in arrays]
    parameters = ", ".join(f"%{at}: {ty}" for at, ty in enumerate(types))
    values, types = ", ".join(f"%{at}" for at in range(len(types))), ", ".join(types)
    Path("same.mlir").write_text(f"func.func @main({parameters}) -> ({types}) {{ return {values} : {types} }}")
    assert "0.npy has 90 more byte(s)" in command("run", "same.mlir", *files, "-o", "out.npz").stderr
    for header, actual, expected in zip(headers, saved_results(), arrays, strict=True):
        assert_array_equal(actual, expected, header)


def test_a_profile_adds_up_the_repeats_of_a_kernel():
    def layers(x):
        for _ in range(5):
            x = jax.lax.sort(jax.lax.erf(x))
        return x

    report = command("bench", export(layers, np.ones((64, 600), np.float32)), "--runs", "4").stdout
    rows = [line.split() for line in report.splitlines() if "test_command.py:" in line]
    assert [row[3:5] for row in rows if row[5:7] == ["sort", "u32[64,600]"]] == [["-", "5"]]
    assert max(int(row[4]) for row in rows if row[5:7] == ["erf", "f32[64,600]"]) >= 4
