"""Builds C++ with the system's compiler, and keeps what it built by content.

`CXX` names the compiler, g++ by default. `TILER_CACHE` moves the cache, which may be deleted
whenever nothing is running.
"""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from tiler.errors import TilerError

MAX_SECONDS = 900
_COMMON_FLAGS = ("-std=c++17", "-fPIC", "-pipe", "-fdiagnostics-color=never")


class BuildError(TilerError):
    """There is no compiler, or it refused the source. `output` is all that it printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("TILER_CACHE") or user_cache_path("tiler")).absolute()


def find_compiler() -> str:
    name = os.environ.get("CXX") or "g++"
    if (path := shutil.which(name)) is None:
        raise BuildError(
            f"the C++ compiler {name} was not found. Install it (apt install g++, or "
            "dnf install gcc-c++), or name another g++ in CXX"
        )
    return path


def shared_library(source: str, flags: Sequence[str] = ()) -> Path:
    """The text `source`, built as a library. `flags` may name object files to link."""
    return _build(source, ("-shared", *flags), "unit.cpp", ".so")


def object_file(source: str, flags: Sequence[str] = ()) -> Path:
    """The text `source`, compiled. Its path changes with its content, so it may go in `flags`."""
    return _build(source, ("-c", *flags), "unit.cpp", ".o")


def preprocessed(source: str, flags: Sequence[str] = ()) -> str:
    return os.fsdecode(_build(source, ("-E", "-P", *flags), "unit.cpp", ".ii").read_bytes())


def precompiled_header(source: str, flags: Sequence[str] = ()) -> list[str]:
    """The flags that put the text `source`, precompiled, before a unit built with `flags`."""
    built = _build(source, ("-x", "c++-header", *flags), "unit.h", ".h.gch")
    return ["-include", str(built.with_suffix(""))]


def _build(source: str, flags: Sequence[str], name: str, suffix: str) -> Path:
    """Compiles `source`, unless the cache has the result.

    The cache has a folder for each source and command. In it, each result is named by a hash of the
    headers that were included, so an edit to a header gives a new build.
    """
    compiler = find_compiler()
    command = (compiler, *_COMMON_FLAGS, *flags)
    entry = (
        cache_folder() / "builds" / _digest(map(os.fsencode, (_stamp(compiler), source, *command)))
    )
    if (built := _result(entry, suffix)) and built.exists():
        return built
    from filelock import FileLock

    entry.mkdir(parents=True, exist_ok=True)
    with FileLock(entry / "lock"), TemporaryDirectory(dir=entry) as drafts:
        if (built := _result(entry, suffix)) and built.exists():  # by whoever held the lock
            return built
        unit, draft, rule = entry / name, Path(drafts, "result"), Path(drafts, "rule")
        unit.write_bytes(os.fsencode(source))
        _run([*command, str(unit), "-o", str(draft), "-MMD", "-MT", "unit", "-MF", str(rule)])
        rule.replace(entry / "rule")
        if (built := _result(entry, suffix)) is None:
            raise BuildError("a source file was removed while it was being compiled")
        if suffix == ".h.gch":  # g++ reads the plain header where the precompiled one does not fit
            shutil.copy(unit, built.with_suffix(""))
        return draft.replace(built)


def _result(entry: Path, suffix: str) -> Path | None:
    """The result's path, from the present contents of the files that the last build included."""
    try:
        rule = os.fsdecode((entry / "rule").read_bytes()).replace("\\\n", " ")
        words = re.findall(r"(?:\\[ #]|\S)+", rule)[1:]
        paths = [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]
        return entry / (_digest(Path(path).read_bytes() for path in paths) + suffix)
    except OSError:
        return None


def _run(command: Sequence[str]) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MAX_SECONDS,
            env={**os.environ, "LC_ALL": "C"},
        )
    except subprocess.TimeoutExpired:
        raise BuildError(f"the compiler did not finish in {MAX_SECONDS} s") from None
    if done.returncode:
        output = done.stderr.decode(errors="replace")
        raise BuildError(_first_error(output), output)


def _first_error(output: str) -> str:
    """At the user's line that led there, if it is in a file of ours."""
    error = re.search(
        r"^.*(: (fatal )?error: |undefined reference|multiple definition).*", output, re.M
    )
    if error is None:
        return output.strip() or "the compiler failed"
    before = output[: error.start()]
    callers = re.findall(r"^(.*:\d+):\d+: +required from", before, re.M)
    callers += re.findall(r"^(?:In file included| +) from (.*:\d+)[,:]$", before, re.M)
    ours = (str(Path(__file__).parents[1]), str(cache_folder()))
    caller = next((place for place in callers if not place.startswith(ours)), None)
    if caller is None or not error[0].startswith(ours):
        return error[0]
    return f"{caller}{output[error.start(1) : error.end()]}"


@cache
def _stamp(compiler: str) -> str:
    status = Path(compiler).stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[
        :32
    ]
