"""Compiles a C++ file into a shared library in the user's cache folder, unless an equal one is there."""

import fcntl
import hashlib
import os
import re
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
    text = _preprocessed(command, source)
    key = _key(text, [*compiler, *_FLAGS, *flags])
    library = _cache_folder() / f"{key}.so"
    if library.exists():
        return library

    library.parent.mkdir(parents=True, exist_ok=True)
    # The lock only spares the other processes the work. It is the rename that keeps half a library from them.
    with open(library.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            with tempfile.TemporaryDirectory(dir=library.parent) as folder:
                # GCC would share a class's static data with any library that has a class of that name.
                private = [] if b"#define __clang__ " in text else ["-fno-gnu-unique"]
                _run([*command, *private, "-shared", "-o", built := os.path.join(folder, library.name)], source)
                if _key(_preprocessed(command, source), [*compiler, *_FLAGS, *flags]) != key:
                    raise RuntimeError(f"{source}, or something that it uses, changed while it was being compiled")
                os.replace(built, library)
    return library


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "braze" / "ops"


def _preprocessed(command: Sequence[str], source: Path) -> bytes:
    """It holds every header. Its macros give the compiler's version and the processor's features."""
    # The date is fixed, or a file that prints its time of building would never be found again.
    return _run([*command, "-E", "-P", "-dD"], source, SOURCE_DATE_EPOCH="0")


def _key(preprocessed: bytes, options: Sequence[str]) -> str:
    """A digest of all that the library depends on, but for the files that the assembler or the linker finds itself."""
    parts = [preprocessed, *map(os.fsencode, options), *(file.read_bytes() for file in _named_files(options))]
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _named_files(options: Sequence[str]) -> list[Path]:
    """An option may be a file, such as an archive, or pass one to the linker, or be `@` and a file of more options."""
    pending, seen, files = list(options), set(), []
    while pending:
        if (word := pending.pop()) in seen:
            continue
        seen.add(word)
        if os.path.isfile(word):
            files.append(Path(word))
        elif word.startswith("@") and os.path.isfile(word[1:]):
            pending += [word[1:], *shlex.split(Path(word[1:]).read_text())]
        else:
            pending += re.split("[,=]", word)
    return files


def _run(command: Sequence[str], source: Path, **variables: str) -> bytes:
    try:
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | variables)
    except OSError as error:
        raise RuntimeError(f"{source} needs a C++ compiler: install one, or name it in CXX ({error})") from None
    if process.returncode != 0:
        message = process.stderr.decode(errors="replace")
        raise RuntimeError(f"{source} does not compile:\n{message}\nThe command was: {shlex.join(command)}")
    return process.stdout
