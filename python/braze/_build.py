"""Compiles a C++ file into a shared library in the user's cache folder, unless an equal one is there."""

import fcntl
import hashlib
import itertools
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jax

_FLAGS = ["-std=c++17", "-O2", "-DNDEBUG", "-fPIC", "-pthread"]


def build(source: Path, include_dirs: Sequence[Path], flags: Sequence[str]) -> Path:
    """The paths are absolute, so that the compiler takes none of them for an option."""
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    includes = [word for folder in include_dirs for word in ("-I", str(folder))]
    command = [*compiler, *_FLAGS, *includes, "-isystem", jax.ffi.include_dir(), "-x", "c++", str(source), "-x", "none"]
    command += flags

    def key_of(text: bytes) -> str:
        return _key(text, [*compiler, *_FLAGS, *flags], _found_files(text, compiler, command, source))

    key = key_of(text := _preprocessed(command, source))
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
                if key_of(_preprocessed(command, source)) != key:
                    raise RuntimeError(f"{source}, or something that it uses, changed while it was being compiled")
                os.replace(built, library)
    return library


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "braze" / "ops"


def _preprocessed(command: Sequence[str], source: Path) -> bytes:
    """It holds every header. Its macros give the compiler's version and the processor's features."""
    # The date is fixed, or a file that prints its time of building would never be found again.
    return _run([*command, "-E", "-P", "-dD"], source, SOURCE_DATE_EPOCH="0")


def _key(preprocessed: bytes, options: Sequence[str], found: Iterable[Path]) -> str:
    """A digest of all that the library depends on. An option may be a file, such as an archive."""
    files = [*map(Path, filter(os.path.isfile, _words(options))), *found]
    parts = [preprocessed, *map(os.fsencode, options), *(file.read_bytes() for file in files)]
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def _words(options: Iterable[str], expanding: tuple[str, ...] = ()) -> Iterator[str]:
    """An option may pass others to the linker or the assembler, or be `@` and a file of more options."""
    for word in options:
        if word.startswith("@") and os.path.isfile(word[1:]) and word not in expanding:
            yield word[1:]
            yield from _words(shlex.split(Path(word[1:]).read_text()), (*expanding, word))
        elif not os.path.exists(word) and len(parts := re.split("[,=]", word)) > 1:
            yield from _words(parts, expanding)
        else:
            yield word


def _found_files(preprocessed: bytes, compiler: Sequence[str], command: Sequence[str], source: Path) -> list[Path]:
    """Every archive that the linker could take for a `-l`, and every file that the assembler could for an `.incbin`."""
    words = list(_words(command))
    pairs = itertools.pairwise(word for word in words if word not in ("-Wl", "-Xlinker"))
    libraries = [word[2:] for word in words if word.startswith("-l") and word != "-l"]
    libraries += [name for option, name in pairs if option in ("-l", "--library")]
    archives = [name[1:] if name.startswith(":") else f"lib{name}.a" for name in libraries]
    # A macro may have put the directive together from several strings.
    joined = re.sub(rb'(?<!\\)"\s*"', b"", preprocessed) if b".incbin" in preprocessed else b""
    data = map(os.fsdecode, re.findall(rb'\.incbin\s*\\?"([^"\\]+)', joined))
    folders = [".", "/usr/local/lib", *filter(os.path.isdir, (re.sub("^-[IL]", "", word) for word in words))]
    files = [Path(folder, name) for name in [*archives, *data] for folder in folders]
    files += [Path(os.fsdecode(_run([*compiler, f"-print-file-name={name}"], source).strip())) for name in archives]
    return [file for file in dict.fromkeys(files) if os.path.isfile(file)]


def _run(command: Sequence[str], source: Path, **variables: str) -> bytes:
    try:
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | variables)
    except OSError as error:
        raise RuntimeError(f"{source} needs a C++ compiler: install one, or name it in CXX ({error})") from None
    if process.returncode != 0:
        message = process.stderr.decode(errors="replace")
        raise RuntimeError(f"{source} does not compile:\n{message}\nThe command was: {shlex.join(command)}")
    return process.stdout
