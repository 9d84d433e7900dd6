"""A runner's default label: a hash of the runner and of the files that it names.

So a rebuild, or the same command in another folder, starts a new study.
"""

import hashlib
import inspect
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tokenize import TokenError

from platformdirs import user_state_path

from tiler.store.database import digest

_CODE_SUFFIXES = (".sh", ".py", ".so", ".o")
_FILE_NAME = re.compile(r"[\w./+~@-]+")
_MAX_SCRIPT_BYTES = 1 << 16


def command_label(words: Sequence[str]) -> str:
    """Changes with each file that the command names, except those that it is known to write."""
    named = [file for file in _named_by(words) if not _output_marker(words, file).exists()]
    files = [file for file in named if _has_contents(file)]
    # A command that names no file, such as `make run`, finds its build in the working folder.
    texts = words if files else [*words, str(Path.cwd())]
    folders = list(filter(os.path.isdir, named))
    files += _programs_in(" ".join(words), folders)
    if program := shutil.which(words[0]):
        files.append(Path(program).resolve())
    return _label(texts, files, folders)


def callable_label(runner: object) -> str:
    """Changes with the programs that the callable's source names, or that it is bound to."""
    texts = list(_identity(runner))
    return _label(texts, filter(_is_program, _named_by(texts)))


@contextmanager
def noting_outputs(words: Sequence[str]) -> Iterator[None]:
    """Remembers the named files that changed during the last run, such as a log: they are no build.

    One that a run leaves alone is followed again, since it may have been rebuilt during a run.
    """
    before = {file: _stamp(file) for file in _named_by(words)}
    try:
        yield
    finally:
        for file, stamp in before.items():
            marker = _output_marker(words, file)
            with suppress(OSError):  # at worst, the next call measures afresh
                if _stamp(file) != stamp and not _is_program(file):
                    marker.parent.mkdir(parents=True, exist_ok=True)
                    marker.touch()
                else:
                    marker.unlink(missing_ok=True)


def _output_marker(words: Sequence[str], file: Path) -> Path:
    return user_state_path("tiler") / "runner_outputs" / digest(words, str(file))


def _label(texts: Sequence[str], files: Iterable[Path], folders: Sequence[Path] = ()) -> str:
    contents: dict[str, str] = {}
    waiting = list(files)
    while waiting:
        file = waiting.pop()
        with suppress(OSError):
            if str(file) not in contents and _has_contents(file):
                with file.open("rb") as stream:
                    contents[str(file)] = hashlib.file_digest(stream, "sha256").hexdigest()
                if _is_program(file) and file.stat().st_size <= _MAX_SCRIPT_BYTES:
                    text = file.read_bytes().decode(errors="replace")
                    waiting += _programs_in(text, [Path.cwd(), file.parent, *folders])
    return digest(texts, contents)[:12]


def _programs_in(script: str, folders: Sequence[Path]) -> set[Path]:
    """The programs that a script names, in `folders` or in a folder that it names itself."""
    words = set(_FILE_NAME.findall(script)) if "\0" not in script else set()
    # Of `$BUILD/host` and `$(dirname "$0")/host`, only what follows the slash is known.
    names = {os.path.expanduser(word) for word in words}  # noqa: PTH111, it never raises
    names |= {word.partition("/")[2] for word in words}
    paths = {folder / name for folder in folders for name in names if name.strip("./")}
    paths |= {folder / name for folder in filter(os.path.isdir, paths) for name in names}
    return {path.resolve() for path in paths if _is_program(path)}


def _named_by(texts: Iterable[str]) -> set[Path]:
    """All that could be a file: a whole word, the value in `--kernel=FILE`, or part of a word."""
    return {
        _real(name)
        for text in texts
        for name in (text, text.partition("=")[2], *_FILE_NAME.findall(text))
        if name and "\0" not in name
    }


def _real(name: str) -> Path:
    return Path(os.path.realpath(os.path.expanduser(name)))  # noqa: PTH111, it never raises


def _stamp(file: Path) -> tuple[int, int] | None:
    """The size and the time of change of a regular file."""
    with suppress(OSError):
        if file.is_file():
            return (status := file.stat()).st_size, status.st_mtime_ns
    return None


def _has_contents(file: Path) -> bool:
    return bool((stamp := _stamp(file)) and stamp[0])


def _is_program(file: Path) -> bool:
    return bool(_stamp(file)) and (file.suffix in _CODE_SUFFIXES or os.access(file, os.X_OK))


def _identity(runner: object) -> Iterator[str]:
    """A callable's name and source, and the texts and paths that it is bound to."""
    bound: list[object] = []
    if isinstance(runner, partial):
        bound += [*runner.args, *runner.keywords.values()]
        yield from _identity(runner.func)
    else:
        definition = runner if inspect.isroutine(runner) else type(runner)
        yield getattr(definition, "__qualname__", "")
        with suppress(OSError, TypeError, SyntaxError, TokenError):  # it may have none to read
            yield inspect.getsource(definition)
        bound += getattr(getattr(runner, "__self__", runner), "__dict__", {}).values()
        bound += getattr(runner, "__defaults__", None) or ()
        for cell in getattr(runner, "__closure__", None) or ():
            with suppress(ValueError):  # a variable that is not yet assigned
                bound.append(cell.cell_contents)
    yield from (os.fspath(value) for value in bound if isinstance(value, str | os.PathLike))
