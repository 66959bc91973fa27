"""The host C++ compiler, and the on-disk cache of everything that is built with it or the DSL.

Entries are addressed by content and published by one rename, so a reader sees a whole entry or
none, whatever happens to the process that builds it.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import functools
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ascend3d.forks import fork_lock

_MANIFEST = "manifest.json"
_NO_SPACE = re.compile("No space left on device|Disk quota exceeded")

KeyPart = str | bytes | Path


class ToolchainError(RuntimeError):
    """The compiler is missing, or the cache cannot be written."""


class CompileError(RuntimeError):
    """A source file does not compile; the message carries the compiler's own."""


def find_compiler() -> str:
    """Return the path of g++, or of the GCC that ``ASCEND3D_CXX`` names."""
    name = os.environ.get("ASCEND3D_CXX") or "g++"
    path = shutil.which(name)
    if path is None:
        raise ToolchainError(
            f"the C++ compiler {name!r} was not found. The simulator and the C++ tiling need GCC: "
            "install it (apt install g++, or dnf install gcc-c++), or name it in ASCEND3D_CXX. "
            "The CPU paths work without it."
        )
    return path


def compiler_identity() -> str:
    """Return what a compiled product depends on besides its sources; put it in the cache key."""
    return _identity(find_compiler())


@functools.cache
def _identity(compiler: str) -> str:
    status = os.stat(compiler)
    return f"{platform.machine()} {os.path.realpath(compiler)} {status.st_size} {status.st_mtime}"


def find_binary_utility(name: str) -> str:
    """Return the path of a binutils program; they are installed with g++."""
    path = shutil.which(name) or shutil.which(name, path=Path(find_compiler()).parent)
    if path is None:
        raise ToolchainError(f"{name} was not found: install binutils (apt install binutils)")
    return path


def run_program(
    command: Sequence[str | Path], *, cwd: Path | None = None, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end in the C locale, whose messages callers can read.

    A worker forked meanwhile must not inherit a pipe's writing end, or the reader would wait for
    that worker to exit. So the input is a file, and no fork happens while the pipes are set up.
    """
    with scratch_folder() as folder:
        (folder / "input").write_bytes(stdin.encode(errors="surrogateescape"))
        with (folder / "input").open("rb") as file, fork_lock:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                stdin=file,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="surrogateescape",
                env=os.environ | {"LC_ALL": "C"},
            )
        with process:
            try:
                output, errors = process.communicate()
            finally:
                process.kill()
    if process.returncode != 0 and _NO_SPACE.search(errors):
        raise _disk_full(f"running {Path(command[0]).name}")
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield an empty temporary folder. Running out of space meanwhile is a `ToolchainError`."""
    try:
        # Not a TemporaryDirectory, which a forked worker's exit would delete under its parent.
        folder = Path(tempfile.mkdtemp(prefix="ascend3d-"))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise _disk_full("writing temporary files") from error


def _disk_full(doing: str) -> ToolchainError:
    return ToolchainError(
        f"no space was left on a disk while {doing}. Free some, or move the temporary folder "
        f"{tempfile.gettempdir()} with TMPDIR, or the cache {cache_directory()} with "
        "ASCEND3D_CACHE."
    )


def run_compiler(
    arguments: Sequence[str | Path], *, what: str, cwd: Path | None = None, stdin: str = ""
) -> str:
    """Run g++ as C++17 without fused arithmetic, and return its standard output.

    Raises `CompileError`, which names `what` and quotes the compiler.
    """
    command = [find_compiler(), "-std=c++17", "-ffp-contract=off", "-pipe", *map(str, arguments)]
    done = run_program(command, cwd=cwd, stdin=stdin)
    if done.returncode != 0:
        raise CompileError(f"{what} does not compile:\n{done.stderr.strip()}")
    return done.stdout


def cache_directory() -> Path:
    """Return the cache's folder: ``ASCEND3D_CACHE``, or ``ascend3d`` in the user's cache."""
    if override := os.environ.get("ASCEND3D_CACHE"):
        return Path(override).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ascend3d"


def digest(parts: Iterable[KeyPart]) -> str:
    """Hash strings, bytes and files. A `Path` stands for its name and its content."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            data = os.fsencode(part.name) + b"\0" + part.read_bytes()
        else:
            data = os.fsencode(part)
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()[:32]


def cached_build(kind: str, key: Iterable[KeyPart], build: Callable[[Path], object]) -> Path:
    """Return the folder that holds a build product, calling ``build(folder)`` if there is none.

    `key` lists everything that the product depends on (see `digest`). `build` fills an empty
    folder, which is then renamed: the product must not record that folder's path. One caller
    builds while the others wait. An entry whose files have changed is rebuilt.
    """
    entry = cache_directory() / kind / digest(key)
    if _is_intact(entry):
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with entry.with_suffix(".lock").open("wb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not _is_intact(entry):
                    _publish(entry, build)
            finally:
                # Closing is not enough: a worker forked meanwhile holds the same lock.
                fcntl.flock(lock, fcntl.LOCK_UN)
    except OSError as error:
        raise ToolchainError(
            f"cannot build in the cache {cache_directory()}: {error}. "
            "Set ASCEND3D_CACHE to a writable folder with free space."
        ) from error
    return entry


def preprocess(source: Path, flags: Sequence[str] = ()) -> str:
    """Return `source` with its headers and macros expanded: an exact key for its object code."""
    return run_compiler([*flags, "-E", "-x", "c++", source], what=str(source))


def shared_library(sources: Sequence[Path], flags: Sequence[str] = ()) -> Path:
    """Return a cached shared library of `sources`, rebuilt when they or their headers change."""
    flags = ["-O2", "-fPIC", *flags]

    def build(folder: Path) -> None:
        arguments: list[str | Path] = ["-shared", *sources, *flags, "-o", folder / "library.so"]
        run_compiler(arguments, what=", ".join(source.name for source in sources))

    key = [compiler_identity(), *flags, *(preprocess(source, flags) for source in sources)]
    return cached_build("libraries", key, build) / "library.so"


def _publish(entry: Path, build: Callable[[Path], object]) -> None:
    staging = entry.with_suffix(".building")
    shutil.rmtree(staging, ignore_errors=True)  # left by a builder that was killed
    staging.mkdir()
    try:
        build(staging)
        (staging / _MANIFEST).write_text(json.dumps(_checksums(staging)), encoding="utf-8")
        shutil.rmtree(entry, ignore_errors=True)
        staging.rename(entry)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _checksums(folder: Path) -> dict[str, list[int]]:
    return {
        str(path.relative_to(folder)): [zlib.crc32(path.read_bytes()), path.stat().st_mode & 0o100]
        for path in folder.rglob("*")
        if path.is_file() and path != folder / _MANIFEST
    }


def _is_intact(entry: Path) -> bool:
    try:
        recorded = json.loads((entry / _MANIFEST).read_bytes())
        return bool(recorded == _checksums(entry))
    except (OSError, ValueError):
        return False
