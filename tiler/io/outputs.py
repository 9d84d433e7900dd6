"""Writes files without destroying any: every file that tiler writes for a user goes through here.

A command calls `check_outputs` before it starts to work, and `Output.write` when it is done. One
that writes a folder does its work inside `new_folder`.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, NamedTuple, TypeAlias

from tiler.errors import InvalidRequest

# A path, or a stream that the shell may have redirected to a file. None is an option left out.
Input: TypeAlias = str | os.PathLike[str] | IO[Any] | None

_HEAD_BYTES = 1 << 20


class Kind(NamedTuple):
    """A kind of file that tiler writes. An output replaces only a file of its own kind."""

    name: str
    recognises: Callable[[Path], bool]

    @classmethod
    def starting(cls, name: str, matches: Callable[[bytes], object]) -> "Kind":
        """A kind that `matches` tells from a file's first mebibyte."""

        def recognises(path: Path) -> bool:
            with path.open("rb") as stream:
                return bool(matches(stream.read(_HEAD_BYTES)))

        return cls(name, recognises)


@dataclass(frozen=True)
class Output:
    """A file to write at `path`. Errors name the option `key`."""

    key: str
    path: Path
    kind: Kind

    @classmethod
    def of(cls, key: str, path: Path | None, kind: Kind) -> "Output | None":
        """The output of an option that may be left out."""
        return None if path is None else cls(key, path, kind)

    @property
    def file(self) -> Path:
        """Where the bytes go: a symbolic link stays, and its target is replaced."""
        return _real(self.path)

    @property
    def is_stream(self) -> bool:
        """Whether it is a pipe or a device, which holds nothing to lose."""
        return self.path.is_fifo() or self.path.is_char_device()

    @property
    def has_contents(self) -> bool:
        return self.file.is_file() and self.file.stat().st_size > 0

    def check(self) -> None:
        """Raises InvalidRequest if it cannot be written, or would replace another kind of file."""
        with _naming_failures(self.key, self.path):
            if self.is_stream:
                return
            if self.file.exists() and not self.file.is_file():
                raise self.error("is not a regular file")
            if self.has_contents and not self.kind.recognises(self.file):
                raise self.error(f"exists and is no {self.kind.name}; name another file")
            if self.file.exists() and not os.access(self.file, os.W_OK):
                raise self.error("is read-only")
            TemporaryFile(dir=self.file.parent).close()

    def write(self, contents: bytes | str) -> None:
        """A reader sees the old file or the new one, and a full disk costs neither."""
        data = contents.encode() if isinstance(contents, str) else contents
        self.check()  # again, since the work may have taken hours
        with _naming_failures(self.key, self.path):
            if self.is_stream:
                self.path.write_bytes(data)
                return
            with TemporaryDirectory(prefix=".tiler-", dir=self.file.parent) as folder:
                draft = Path(folder, "draft")
                draft.write_bytes(data)
                self.replace_with(draft)

    def replace_with(self, draft: Path) -> None:
        """Moves a finished file of the same file system into place, in one step."""
        with draft.open("r+b") as stream:
            os.fsync(stream.fileno())
        if self.file.is_file():
            shutil.copymode(self.file, draft)
        draft.replace(self.file)

    def error(self, problem: str) -> InvalidRequest:
        return InvalidRequest(self.key, f"{self.path} {problem}")


def check_outputs(outputs: Iterable[Output | None], inputs: Iterable[Input]) -> None:
    """Raises InvalidRequest unless each output can be written at no cost to another file.

    An output may not be one of `inputs` under any name, lie in a folder among them, be another
    output, or replace a file of another kind. None in either stands for an option left out.
    """
    files = [output for output in outputs if output is not None and not output.is_stream]
    in_use = [source for source in inputs if source is not None] if files else []
    for index, output in enumerate(files):
        _require_apart(output.key, output.path, in_use)
        for other in files[:index]:
            if is_same_file(output.file, other.file):
                raise output.error(f"is also --{other.key}; name another file")
        output.check()


@contextmanager
def new_folder(key: str, path: str | os.PathLike[str], inputs: Iterable[Input]) -> Iterator[Path]:
    """An empty draft folder to fill, which becomes `path` in one step if no error is raised.

    It replaces nothing: `path` must be absent or an empty folder, and lie in none of `inputs`.
    Otherwise InvalidRequest, which names the option `key`, is raised before any work is done.
    """
    folder = _real(path)
    _require_apart(key, path, inputs)
    with _naming_failures(key, path):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InvalidRequest(key, f"{path} exists and is no empty folder; name a new one")
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".tiler-", dir=folder.parent)
    with scratch:
        draft = Path(scratch.name, folder.name)
        draft.mkdir()
        yield draft
        with _naming_failures(key, path):
            draft.rename(folder)  # which fails if anything has been put there meanwhile


def _require_apart(key: str, path: str | os.PathLike[str], inputs: Iterable[Input]) -> None:
    real = _real(path)
    for source in inputs:
        if is_same_file(real, source):
            raise InvalidRequest(key, f"{path} is in use by this command; give another name")
        if isinstance(source, str | os.PathLike) and _real(source) in real.parents:
            raise InvalidRequest(key, f"{path} is inside the input {source}; write it elsewhere")


@contextmanager
def _naming_failures(key: str, path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidRequest(key, f"cannot write {path}: {error.strerror}") from None


def is_same_file(path: Path, other: Input) -> bool:
    """By inode where both exist, which sees through hard links, and else by resolved name."""
    if other is None:
        return False
    with suppress(OSError, ValueError):
        if isinstance(other, str | os.PathLike):
            status = _real(other).stat()
        else:
            status = os.fstat(other.fileno())
        return path.is_file() and os.path.samestat(path.stat(), status)
    return isinstance(other, str | os.PathLike) and _real(path) == _real(other)


def _real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111, it never raises
