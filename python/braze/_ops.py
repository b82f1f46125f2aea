"""`braze.load_ops`."""

import ctypes
import functools
import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax

from braze import _build, _jax_internals, _native
from braze._plugin import PLATFORM

# How ELF and 64-bit Mach-O files start.
_LIBRARY_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe")

_lock = threading.Lock()
# The child of a fork would find it held by a thread that it does not have.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
# The digest of each library that has been loaded.
_digests: dict[Path, bytes] = {}
# For each name that has been registered, the digest and the path of its library.
_origins: dict[str, tuple[bytes, Path]] = {}
# The functions of stripped libraries that no program has named yet: by name and digest, the path and the capsule.
_unconfirmed: dict[str, dict[bytes, tuple[Path, Any]]] = {}


class Ops(Mapping[str, Callable[..., Any]]):
    """The handlers of a library. `ops.Name` and `ops["Name"]` are `jax.ffi.ffi_call` with that name filled in."""

    def __init__(self, library: Path, names: Iterable[str]) -> None:
        self._library = library
        self._calls = {name: functools.partial(jax.ffi.ffi_call, name) for name in names}

    @property
    def library(self) -> Path:
        """The shared library, which `braze run --ops` takes too."""
        return self._library

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return self._calls[name]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._calls:
            raise AttributeError(f"there is no handler {name!r}, only {', '.join(self._calls)}")
        return self._calls[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._calls)

    def __len__(self) -> int:
        return len(self._calls)

    def __repr__(self) -> str:
        return f"<ops {', '.join(self._calls)} of {self._library}>"


def load_ops(
    path: str | os.PathLike[str], include_dirs: Iterable[str | os.PathLike[str]] = (), flags: Iterable[str] = ()
) -> Ops:
    """Registers the XLA FFI handlers of a C++ file or a shared library, for both `braze` and `cpu`.

    Each handler that `XLA_FFI_DEFINE_HANDLER_SYMBOL` defines becomes a target of `jax.ffi.ffi_call`, under its symbol's
    name. A C++ file is compiled by `$CXX`, or else `c++`, and the library is cached by content in `~/.cache/braze/ops`.

    Args:
        path: A C++ source file, or a shared library that is built already.
        include_dirs: Folders of headers, beside JAX's.
        flags: Arguments for the compiler, one word each. They follow `-std=c++17 -O2 -DNDEBUG` and the source file.

    Raises:
        OSError: The file cannot be read, or the library cannot be loaded.
        RuntimeError: There is no compiler, or the file does not compile.
        ValueError: There is no handler, or this process has already loaded different code under the name of one.
    """
    for name, argument in [("include_dirs", include_dirs), ("flags", flags)]:
        if isinstance(argument, str | bytes | os.PathLike):
            raise TypeError(f"{name} must be a list, not the single {argument!r}")
    path, folders = Path(path).absolute(), [Path(folder).absolute() for folder in include_dirs]
    options = [os.fspath(flag) for flag in flags]
    if not path.read_bytes().startswith(_LIBRARY_MAGIC):
        return _load(_build.build(path, folders, options), path)
    if folders or options:
        raise ValueError(f"{path} is built already, so it takes no include_dirs and no flags")
    return _load(path, path)


def _load(library: Path, origin: Path) -> Ops:
    contents = library.read_bytes()
    digest = hashlib.sha256(contents).digest()
    try:
        handlers, candidates = _native.exported_handlers(contents)
    except ValueError as error:
        raise OSError(f"{library} is not a whole shared library: {error}") from None
    if not (names := handlers + candidates):
        raise ValueError(f"{origin} exports no handler that XLA_FFI_DEFINE_HANDLER_SYMBOL defines")
    with _lock:
        _refuse_conflicts(names, digest, origin)
        # The loader knows a library by its path, and would give the old one again.
        if _digests.get(library, digest) != digest:
            raise ValueError(f"{library} has changed since this process loaded it. Rename it, or restart Python.")
        symbols = ctypes.CDLL(str(library))
        _digests[library] = digest
        capsules = {name: jax.ffi.pycapsule(symbols[name]) for name in names}
        # A handler that makes a state is one stage of a target, and no target by itself.
        handlers = [name for name in handlers if not _native.makes_state(capsules[name])]
        for name in handlers:
            if name not in _origins:
                _register(name, capsules[name], digest, origin)
        for name in candidates:
            _watch_calls()
            _unconfirmed.setdefault(name, {})[digest] = origin, capsules[name]
    return Ops(library, handlers + candidates)


def _refuse_conflicts(names: Iterable[str], digest: bytes, origin: Path) -> None:
    """XLA never lets go of a target, and its cpu back end would not even start with two of one name."""
    for name in names:
        if name in _origins and _origins[name][0] != digest:
            raise ValueError(
                f"{origin} defines {name}, but this process has loaded different code under that name, from "
                f"{_origins[name][1]}. JAX cannot replace a target, so rename the handler or restart Python."
            )


def _register(name: str, capsule: Any, digest: bytes, origin: Path) -> None:
    for platform in "cpu", PLATFORM:
        jax.ffi.register_ffi_target(name, capsule, platform=platform)
    _origins[name] = digest, origin


@functools.cache
def _watch_calls() -> None:
    """XLA calls whatever it is given at once, to ask its version. So a function that may be no handler must wait."""

    def confirm(name: str) -> None:
        with _lock:
            libraries = _unconfirmed.get(name, {})
            if len(libraries) > 1:
                paths = " and ".join(str(origin) for origin, _ in libraries.values())
                raise ValueError(f"{paths} each define {name}. Rename one, or restart Python and load only one.")
            for digest, (origin, capsule) in libraries.items():
                _refuse_conflicts([name], digest, origin)
                if name not in _origins:
                    _register(name, capsule, digest, origin)

    _jax_internals.precede_ffi_calls(_unconfirmed.__contains__, confirm)
