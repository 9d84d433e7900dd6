"""Copies an operator's folder, with the least edit that makes it use a generated header."""

import codecs
import os
import re
import shutil
import stat
from difflib import unified_diff
from pathlib import Path

from tiler.errors import InvalidRequest
from tiler.source.folder import code_of
from tiler.source.operator import Registration
from tiler.source.retile.header import namespace_of
from tiler.source.retile.pretence import READS_COMPILE_INFO, Pretence, after_the_includes

_NOT_COPIED = (".git", "build_out")
_BYTE_ORDER_MARK = codecs.BOM_UTF8.decode("latin-1")


def require_editable(folder: Path, operator: str, registration: Registration) -> None:
    file, line = registration.file, registration.line
    if namespace_of(operator) in code_of(file):
        raise InvalidRequest("folder", f"{folder} is a retiled copy already; give the original")
    if folder not in file.resolve().parents or _line_of_the_name(registration) is None:
        raise InvalidRequest(
            "folder",
            f"{file}:{line}: the TilingFunc is registered outside the folder, or through a lambda "
            "or a macro; register a function by its name, as in .Tiling(MyTiling)",
        )


def write_copy(
    folder: Path,
    copy: Path,
    operator: str,
    registration: Registration,
    header: str,
    pretence: Pretence | None = None,
) -> str:
    """Fills the folder `copy`, and returns the edits as a unified diff."""
    _copy_files(folder, copy)
    space, diff = namespace_of(operator), list[str]()
    header_file = registration.file.resolve().with_name(f"{space}.h")
    (copy / header_file.relative_to(folder)).write_text(header, encoding="utf-8")
    has_kept = bool(pretence and pretence.kept)
    for file in dict.fromkeys([registration.file, *(pretence.files if pretence else ())]):
        # Latin-1 keeps every byte as it is, whatever the file's encoding and line ends.
        before = re.findall(r"[^\n]*\n|[^\n]+", file.read_bytes().decode("latin-1"))
        after, code = list(before), code_of(file).split("\n")
        if has_kept:
            _wrap_compile_infos(after, code, space)
        if file == registration.file:
            code = code[: _wrap_tiling_func(after, registration, space, has_kept)]
        included = os.path.relpath(header_file, file.resolve().parent)
        _include(after, after_the_includes(code), included)
        inside = file.resolve().relative_to(folder)
        (copy / inside).write_bytes("".join(after).encode("latin-1"))
        diff += unified_diff(before, after, f"a/{inside}", f"b/{inside}", n=1)
    text = "".join(line.removesuffix("\n") + "\n" for line in diff)
    return text.encode("latin-1").decode(errors="replace")


def _wrap_compile_infos(lines: list[str], code: list[str], space: str) -> None:
    """`code` is the same lines without their comments."""
    for number, line in enumerate(code):
        if READS_COMPILE_INFO.search(line):
            lines[number] = READS_COMPILE_INFO.sub(rf"{space}::Shown(\g<0>)", lines[number])


def _wrap_tiling_func(
    lines: list[str], registration: Registration, space: str, has_kept: bool
) -> int:
    """Returns the index of the line that it edits."""
    at, own = _line_of_the_name(registration), registration.function
    assert at is not None
    if has_kept:
        own = f"{space}::WithShown<{own}, {registration.compile_info}>"
    lines[at] = _name_of(registration).sub(f"{space}::Tiling<{own}>", lines[at], 1)
    return at


def _include(lines: list[str], at: int, header: str) -> None:
    include = f'#include "{header}"' + ("\r\n" if lines[0].endswith("\r\n") else "\n")
    if at == 0 and lines[0].startswith(_BYTE_ORDER_MARK):  # which must stay first
        include, lines[0] = _BYTE_ORDER_MARK + include, lines[0].removeprefix(_BYTE_ORDER_MARK)
    lines.insert(at, include)


def _copy_files(folder: Path, copy: Path) -> None:
    """Links are followed, so that the edit cannot reach the original through one."""

    def left_out(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if name in _NOT_COPIED or not Path(parent, name).exists()]

    try:
        shutil.copytree(
            folder, copy, ignore=left_out, copy_function=shutil.copy, dirs_exist_ok=True
        )
    except OSError as error:
        raise InvalidRequest("folder", f"cannot copy {folder}: {error}") from None
    for each in (copy, *copy.rglob("*")):  # the original may be read-only
        each.chmod(each.stat().st_mode | stat.S_IWUSR)


def _name_of(registration: Registration) -> re.Pattern[str]:
    """The TilingFunc's name, where it is a whole argument."""
    return re.compile(rf"&?(?<![\w:]){re.escape(registration.function)}(?=\s*([,)]|/[/*]|$))")


def _line_of_the_name(registration: Registration) -> int | None:
    """Counted from 0. None if the registration names no function."""
    code, name = code_of(registration.file).split("\n"), _name_of(registration)
    lines = range(registration.line - 1, len(code)) if registration.function else ()
    return next((line for line in lines if name.search(code[line])), None)
