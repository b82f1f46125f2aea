"""`braze.load_ops`, and the example that uses it. Most sources here do without XLA's slow header."""

import concurrent.futures
import ctypes
import os
import re
import runpy
import shutil
import subprocess
import sys

import braze
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from braze import _build

INTEGER = jax.ShapeDtypeStruct((), "int32")

# A handler that gives VALUE, defined as XLA's macro defines one, and a function that must never be called.
SOURCE = """
#include "xla/ffi/api/c_api.h"

extern "C" XLA_FFI_Error* NAME(XLA_FFI_CallFrame* frame) {
  return [](XLA_FFI_CallFrame* frame) -> XLA_FFI_Error* {
    static volatile int handler = VALUE;
    if (auto* extension = reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)) {
      extension->metadata->api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, 0, XLA_FFI_API_MINOR};
    } else {
      *static_cast<int*>(static_cast<XLA_FFI_Buffer*>(frame->rets.rets[0])->data) = handler;
    }
    return nullptr;
  }(frame);
}

extern "C" void NAME_helper() { __builtin_trap(); }
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "braze" / "ops"


@pytest.fixture
def write(tmp_path, cache):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write


@pytest.fixture
def builds(write, monkeypatch, tmp_path):
    """Counts the compiler's runs that link a library."""
    log = write("log", "")
    compiler = write("my c++", f'#!/bin/sh\necho "$@" >> {log}\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", f"'{compiler}' -Wall")
    return lambda: log.read_text().count("-shared")


def values_of(name):
    """On Braze and on cpu."""
    arrays = []
    for platform in "braze", "cpu":
        with jax.default_device(jax.devices(platform)[0]):
            arrays.append(jax.jit(lambda: jax.ffi.ffi_call(name, INTEGER)())())
    assert [array.device.platform for array in arrays] == ["braze", "cpu"]
    return arrays


def test_only_handlers_that_are_whole_targets_are_registered(ops):
    assert {"Describe", "Fail", "Count"} < set(ops)
    assert not {"TakeJournal", "Instantiate", "counter_id"} & set(ops)
    with pytest.raises(AttributeError, match=r"no handler 'TakeJournal', only .*Describe"):
        _ = ops.TakeJournal
    with pytest.raises(jax.errors.JaxRuntimeError, match="no target has this name"):
        jax.ffi.ffi_call("TakeJournal", INTEGER)()


def test_any_path_works_and_loading_again_changes_nothing(write, builds, monkeypatch, tmp_path):
    folder = "-a \"b' $(c); é"
    write(f"{folder}/include/value.h", "#define VALUE (BASE + 2)")
    write(f"{folder}/@op", '#include "value.h"' + SOURCE.replace("NAME", "Odd"))
    monkeypatch.chdir(tmp_path)
    first, second = (braze.load_ops(f"{folder}/@op", [f"{folder}/include"], ["-DBASE=40"]) for _ in range(2))
    assert (list(first), first.library, builds()) == (["Odd"], second.library, 1)
    assert values_of("Odd") == [42, 42] and first.Odd(INTEGER)() == second["Odd"](INTEGER)() == 42
    assert list(braze.load_ops(shutil.copy(first.library, "copy"))) == ["Odd"]


def test_a_build_is_repeated_only_when_something_that_it_uses_has_changed(write, builds, tmp_path):
    def value(source, *flags):
        return ctypes.CDLL(str(_build.build(source, [tmp_path / "first", tmp_path / "second"], flags))).value()

    text = '#include <value.h>\nextern "C" int value() { return VALUE + sizeof __TIME__ - 9; }'
    source = write("a.cc", text)
    write("second/value.h", '#include "inner.h"')
    write("second/inner.h", "#define VALUE 1")
    assert (value(source), value(source), value(write("elsewhere/b.cc", text + "// Moved.")), builds()) == (1, 1, 1, 1)
    write("second/inner.h", "#define VALUE 2")
    assert (value(source), value(source, "-O1"), builds()) == (2, 2, 3)
    write("first/value.h", "int linked();\n#define VALUE linked()")
    for number in 3, 4:
        command = ["c++", "-c", "-fPIC", write("b.cc", f"int linked() {{ return {number}; }}"), "-o", tmp_path / "b.o"]
        subprocess.run(command, check=True)
        flags = str(tmp_path / "b.o"), f"-Wl,-O1,{tmp_path}/b.o", f"@{write('options', str(tmp_path / 'b.o'))}"
        assert [value(source, flag) for flag in flags] == [number] * 3


def test_two_builds_share_no_static_data(write):
    text = 'struct Table { static constexpr int c[2] = {0, N}; };\nextern "C" int get(int i) { return Table::c[i]; }'
    libraries = [ctypes.CDLL(str(_build.build(write("a.cc", text), [], [f"-DN={number}"]))) for number in (1, 2)]
    assert [library.get(1) for library in libraries] == [1, 2]


def test_builds_at_once_make_one_library(write, builds, cache):
    """Each opens the lock for itself, so threads contend as processes do."""
    source = write("a.cc", 'extern "C" int value() { return 5; }')
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda _: ctypes.CDLL(str(_build.build(source, [], []))).value(), range(4)))
    assert (values, builds(), sorted(path.suffix for path in cache.iterdir())) == ([5] * 4, 1, [".lock", ".so"])


def test_a_source_that_changes_during_its_build_is_not_cached(write, cache, monkeypatch):
    source = write("a.cc", "int a;")
    compiler = write("edit", f'case "$*" in *-shared*) echo "int b;" > {source};; esac\nexec c++ "$@"')
    monkeypatch.setenv("CXX", f"sh {compiler}")
    with pytest.raises(RuntimeError, match="changed while it was being compiled"):
        braze.load_ops(source)
    assert not list(cache.glob("*.so"))


def test_a_function_of_a_stripped_library_is_registered_only_when_a_program_names_it(write):
    source = write("a.cc", SOURCE.replace("NAME", "Stripped"))
    assert list(braze.load_ops(source, flags=["-DVALUE=6", "-s"])) == ["Stripped", "Stripped_helper"]
    assert values_of("Stripped") == [6, 6]


def test_stripped_libraries_may_share_a_name_that_no_program_calls(write):
    for number, name in enumerate(["Left", "Right"]):
        source = write("a.cc", SOURCE.replace("NAME_helper", "common").replace("NAME", name))
        braze.load_ops(source, flags=[f"-DVALUE={number}", "-s"])
        assert values_of(name) == [number] * 2
    with pytest.raises(ValueError, match="each define common"):
        values_of("common")


def test_a_library_that_is_replaced_after_loading_is_refused(write, tmp_path):
    old, new = (
        _build.build(write("a.cc", SOURCE.replace("NAME", name)), [], ["-DVALUE=1"]) for name in ("_Old", "New")
    )
    path = shutil.copy(old, tmp_path / "lib.so")
    assert list(braze.load_ops(path)) == ["_Old"]
    os.replace(new, path)
    with pytest.raises(ValueError, match="has changed since this process loaded it"):
        braze.load_ops(path)


def test_other_code_under_a_loaded_name_is_refused(write):
    source = write("a.cc", SOURCE.replace("NAME", "Once"))
    braze.load_ops(source, flags=["-DVALUE=1"])
    with pytest.raises(ValueError, match=r"defines Once, but this process has loaded different code.*restart"):
        braze.load_ops(source, flags=["-DVALUE=2"])
    assert values_of("Once") == [1, 1]


def test_each_mistake_is_named(ops, write, cache, monkeypatch, tmp_path):
    def refusal(kind, message, *arguments, **options):
        with pytest.raises(kind, match=message):
            braze.load_ops(*arguments, **options)

    refusal(FileNotFoundError, "absent.cc", tmp_path / "absent.cc")
    refusal(IsADirectoryError, tmp_path.name, tmp_path)
    refusal(RuntimeError, r"(?s)does not compile.*bad.cc:2:.*undeclared", write("bad.cc", "\nint a = undeclared;"))
    refusal(RuntimeError, "absent.h", write("header.cc", '#include "absent.h"'))
    assert not list(cache.glob("*.so"))
    refusal(ValueError, "exports no handler", empty := write("empty.cc", 'extern "C" void function() {}'))
    unlinked = write("unlinked.cc", "int absent();" + SOURCE)
    refusal(OSError, "undefined symbol.*absent", unlinked, flags=["-DVALUE=absent()"])
    refusal(TypeError, "flags must be a list", empty, flags="-O3")
    refusal(TypeError, "include_dirs must be a list", empty, include_dirs=tmp_path)
    refusal(ValueError, "built already", ops.library, flags=["-O3"])
    (cut := tmp_path / "cut.so").write_bytes(ops.library.read_bytes()[:5000])
    refusal(OSError, "cut.so is not a whole shared library", cut)
    monkeypatch.setenv("CXX", "no-such-compiler")
    refusal(RuntimeError, r"needs a C\+\+ compiler.*CXX", empty)


@pytest.fixture(scope="module")
def example(ops, pytestconfig):
    """It is built in the folder that `ops` keeps."""
    return runpy.run_path(pytestconfig.rootpath / "examples" / "custom_op" / "soft_cap.py")


def test_the_example_agrees_with_cpu_and_with_plain_jax_under_transformations(example, capsys):
    example["main"]()
    assert re.findall(r"^\w+", capsys.readouterr().out, re.MULTILINE) == ["braze", "cpu"]

    def gradients(function, x):
        def loss(row):
            return jax.lax.scan(lambda y, _: (function(y, 0.9, 3.0), y.sum()), row, length=3)[1].sum()

        return jax.jit(jax.vmap(jax.value_and_grad(loss)))(x)

    x = np.linspace(-4, 4, 12, dtype="float32").reshape(3, 4)
    plain = gradients(lambda x, gain, limit: limit * jnp.tanh(gain * x / limit), x)
    for actual, expected in zip(gradients(example["soft_cap"], x), plain, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def test_the_command_runs_the_example(example, pytestconfig, tmp_path):
    np.save(tmp_path / "x.npy", x := np.arange(5, dtype="float32"))
    program = pytestconfig.rootpath / "examples" / "custom_op" / "soft_cap.mlir"
    arguments = ["run", program, "x.npy", "--ops", example["ops"].library, "-o", "y.npz"]
    subprocess.run([sys.executable, "-m", "braze", *map(os.fspath, arguments)], cwd=tmp_path, check=True)
    with np.load(tmp_path / "y.npz") as results:
        np.testing.assert_array_equal(list(results.values()), example["values_and_gradient"](x))


def test_the_tutorial_prints_what_it_says(ops, pytestconfig, tmp_path, monkeypatch, capsys):
    """Its build is kept in the folder that `ops` keeps."""
    page = (pytestconfig.rootpath / "docs" / "custom-ops.md").read_text()
    source, script = (re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ["cpp", "python"])
    (tmp_path / "cube.cc").write_text(source)
    monkeypatch.chdir(tmp_path)
    exec(script, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print.*  # (.*)", script) != []


@pytest.mark.skipif(sys.platform != "linux", reason="its directives and options are those of the GNU tools")
def test_a_build_is_repeated_when_a_file_that_the_linker_or_the_assembler_finds_has_changed(
    write, monkeypatch, tmp_path
):
    text = r"""
        #define EMBED(file) asm(".pushsection .data\nembedded: .incbin \"" file "\"\n.popsection");
        EMBED("byte")
        extern "C" __attribute__((visibility("hidden"))) char embedded asm("embedded");
        int linked();
        extern "C" int value() { return 100 * linked() + embedded; }
    """
    source, archive = write("a.cc", text), write("my libs/libpart.a", "")
    monkeypatch.chdir(tmp_path)
    spellings = [["-Lmy libs", "-lpart"], ["-L", "my libs", "-Wl,-l,:libpart.a"]]
    for linked, embedded in (1, 1), (2, 1), (2, 2):
        subprocess.run(["c++", "-c", "-fPIC", write("b.cc", f"int linked() {{ return {linked}; }}")], check=True)
        archive.unlink()
        subprocess.run(["ar", "rcsD", archive, "b.o"], check=True)
        write("byte", chr(embedded))
        for flags in spellings:
            assert ctypes.CDLL(str(_build.build(source, [], flags))).value() == 100 * linked + embedded
