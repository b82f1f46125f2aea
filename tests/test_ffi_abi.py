"""The binary interfaces of custom calls: the runtime's structs against XLA's header, and PJRT's extensions from C."""

import ctypes
import re
import subprocess
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import jax
import pytest
from braze import _native

ABI = Path(__file__).parents[1] / "crates" / "braze-runtime" / "src" / "ffi" / "abi.rs"

# What the header of version 0.3 calls things, and what it lacks.
OLD_NAMES = {
    "GetDetails": "GetMessage",
    "InvokeContext_Get": "ExecutionContext_Get",
    "InternalExtension": "Extension_Base",
}
NEW_FUNCTIONS = ["InvokeContext_FindExtension", "CustomOptions_Get", "LogicalDeviceInfo_Get"]


def structure(*fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


def rust_structs():
    """The C names of each struct, and its layout, which follows from the fields since all are `repr(C)`."""
    # Whatever is not listed is a pointer or as wide as one.
    types = {"i32": c_int32, "u32": c_int32, "Stage": c_int32}
    for comment, name, body in re.findall(
        r"/// ([^\n]*)\n(?:#.*\n)*#\[repr\(C\)\]\npub struct (\w+) \{([^}]*)", ABI.read_text()
    ):
        fields = re.findall(r"pub (?:r#)?(\w+): (.*),", body)
        types[name] = structure(*[(field, types.get(ty, c_void_p)) for field, ty in fields if field != "spare"])
        for c_name in re.findall(r"`(\w+)`", comment):
            yield c_name, types[name]


def test_every_field_lies_where_the_header_puts_it():
    header = (Path(jax.ffi.include_dir()) / "xla" / "ffi" / "api" / "c_api.h").read_text()
    is_old = "GetDetails" not in header
    functions = re.findall(r"FIELD\((XLA_FFI_\w+)\)", header)
    lacking = [name for name in NEW_FUNCTIONS if f"XLA_FFI_{name}" not in functions]
    functions += [f"XLA_FFI_{name}" for name in ["Error_GetDetails", "InvokeContext_Get", *lacking]]
    functions = {name.removeprefix("XLA_FFI").replace("_", "").lower(): name for name in functions}
    checks = []
    for name, layout in rust_structs():
        for field, _ in layout._fields_:
            offset, size = getattr(layout, field).offset, getattr(layout, field).size
            if field == "header":
                field, offset, size = "extension_start", 8, size - 8
            elif name == "XLA_FFI_Api":
                field = functions.get(field.replace("_", ""), field)
            checks.append(f"offsetof({name}, {field}) == {offset} && sizeof({name}::{field}) == {size}")
    checks = [check for check in checks if not any(name in check for name in lacking + is_old * ["Details_Args, errc"])]
    if is_old:
        checks = [re.sub("|".join(OLD_NAMES), lambda name: OLD_NAMES[name[0]], check) for check in checks]
    assert len(checks) > 100
    source = "".join(f"static_assert({check});\n" for check in checks)
    command = ["c++", "-std=c++17", "-fsyntax-only", "-xc++", "-"]
    process = subprocess.run(command, input=header + source, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


BASE = [("struct_size", c_size_t), ("kind", c_int32), ("next", c_void_p)]
FUNCTION = ctypes.CFUNCTYPE(c_void_p, c_void_p)
NAME = [("name", c_char_p), ("name_size", c_size_t)]


@pytest.fixture(scope="module")
def call():
    """Calls a function of an extension with a struct, which is given its size. Gives the message of any error."""
    get_api = ctypes.CDLL(_native.__file__).GetPjrtApi
    get_api.restype = POINTER(c_void_p)
    api, extensions = get_api(), {}
    address = api[1]
    while address:
        extension = structure(*BASE, ("functions", FUNCTION * 3)).from_address(address)
        extensions[extension.kind], address = extension, extension.next

    def call(kind, function, arguments, size=None):
        arguments.struct_size = size or ctypes.sizeof(arguments)
        if error := extensions[kind].functions[function](ctypes.addressof(arguments)):
            message = (c_size_t * 5)(40, 0, error)
            FUNCTION(api[6])(message)
            return ctypes.string_at(message[3], message[4]).decode()
        return None

    return call


def test_a_host_registers_handlers_and_types_through_pjrt(ops, call):
    library = ctypes.CDLL(str(ops.library))
    fail, instantiate, count = (ctypes.cast(library[name], c_void_p) for name in ["Fail", "Instantiate", "Count"])
    size, result = ("struct_size", c_size_t), jax.ShapeDtypeStruct((), "int32")

    handler = structure(size, *NAME, ("handler", c_void_p), ("platform", c_char_p), ("platform_size", c_size_t))
    assert call(5, 2, handler(0, b"from C!", 6, fail, b"Host", 4)) is None
    assert jax.ffi.ffi_call("from C", result)(0) == 0
    assert "not for CUDA" in call(5, 2, handler(0, b"a", 1, fail, b"CUDA", 4))
    assert "needs a handler" in call(5, 2, handler(0, b"a", 1, None, b"braze", 5))
    assert "but got 8" in call(5, 2, handler(), size=8)
    assert call(5, 1, handler()) is None

    of_type = structure(size, ("extensions", c_void_p), *NAME, ("id", c_int64), ("info", c_void_p))
    type_id = c_int64.from_address(c_void_p.in_dll(library, "counter_id").value)
    deleter = ctypes.addressof(c_size_t.in_dll(library, "counter_info")) + 16
    arguments = of_type(0, None, b"counter", 7, type_id, deleter)
    assert call(5, 0, arguments) is None
    type_id.value = arguments.id
    assert "which `counter` has" in call(5, 0, of_type(0, None, b"other", 5, type_id, None))

    stages = structure(size, *NAME, ("api_version", c_int32), ("stages", c_void_p * 4))
    assert call(0, 0, stages(0, b"staged", 6, 1, (instantiate, None, None, count))) is None
    assert jax.ffi.ffi_call("staged", result)(start=9) == 9
