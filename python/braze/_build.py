"""Compiles a C++ file into a shared library in the user's cache folder, unless an equal one is there."""

import fcntl
import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jax

_FLAGS = ["-std=c++17", "-O2", "-DNDEBUG", "-fPIC", "-pthread"]


def build(source: Path, include_dirs: Sequence[Path], flags: Sequence[str]) -> Path:
    """The paths are absolute, so that the compiler takes none of them for an option."""
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    includes = [word for folder in include_dirs for word in ("-I", str(folder))]
    command = [*compiler, *_FLAGS, *includes, "-isystem", jax.ffi.include_dir(), "-x", "c++", str(source), "-x", "none"]
    command += flags
    key = _key(command, [*compiler, *_FLAGS, *flags], source)
    library = _cache_folder() / f"{key}.so"
    if library.exists():
        return library

    library.parent.mkdir(parents=True, exist_ok=True)
    # The lock only spares the other processes the work. It is the rename that keeps half a library from them.
    with open(library.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                _run([*command, "-shared", "-o", built := os.path.join(folder, library.name)], source)
                if _key(command, [*compiler, *_FLAGS, *flags], source) != key:
                    raise RuntimeError(f"{source}, or something that it uses, changed while it was being compiled")
                os.replace(built, library)
    return library


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "braze" / "ops"


def _key(command: Sequence[str], options: Sequence[str], source: Path) -> str:
    """A digest of all that the library depends on, apart from the libraries that the linker searches for.

    The preprocessed source holds every header. With its macros, it also holds the compiler's version and the features
    of the processor that it aims at. An option that names a file, such as an archive, counts with its contents.
    """
    # The date is fixed, or a file that prints its time of building would never be found again.
    parts = [_run([*command, "-E", "-P", "-dD"], source, SOURCE_DATE_EPOCH="0"), *map(os.fsencode, options)]
    parts += [Path(option).read_bytes() for option in options if os.path.isfile(option)]
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _run(command: Sequence[str], source: Path, **variables: str) -> bytes:
    try:
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | variables)
    except OSError as error:
        raise RuntimeError(f"{source} needs a C++ compiler: install one, or name it in CXX ({error})") from None
    if process.returncode != 0:
        message = process.stderr.decode(errors="replace")
        raise RuntimeError(f"{source} does not compile:\n{message}\nThe command was: {shlex.join(command)}")
    return process.stdout
