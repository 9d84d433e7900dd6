"""Copies an operator's folder, with the least edit that makes it use a generated header."""

import re
import shutil
import stat
from difflib import unified_diff
from pathlib import Path

from tiler.errors import InvalidRequest
from tiler.source.folder import code_of
from tiler.source.operator import Registration
from tiler.source.retile.header import namespace_of

_INCLUDE = re.compile(r"\s*#\s*include\b")
_OPENS, _CLOSES = re.compile(r"\s*#\s*if"), re.compile(r"\s*#\s*endif")
_NOT_COPIED = (".git", "build_out")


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


def can_pretend(registration: Registration) -> bool:
    """Whether the header can put its own class in the place of PlatformAscendC.

    It does so by a macro, for the rest of the one file. That would break a pointer to the real
    class, as PlatformAscendCManager gives, and the declarations in a header included later.
    """
    lines = code_of(registration.file).split("\n")
    rest = lines[_after_the_includes(lines[: registration.line]) :]
    code = "\n".join(rest)
    return (
        re.search(r"\bPlatformAscendC\b", code) is not None
        and re.search(r"\bPlatformAscendC\s*(const\s*)?\*", code) is None
        and not any(map(_INCLUDE.match, rest))
    )


def write_copy(
    folder: Path, copy: Path, operator: str, registration: Registration, header: str
) -> str:
    """Fills the folder `copy`, and returns the edit as a unified diff."""
    inside = registration.file.resolve().relative_to(folder)
    header_name = f"{namespace_of(operator)}.h"
    _copy_files(folder, copy)
    # Latin-1 keeps every byte as it is, whatever the file's encoding and line ends.
    before = re.findall(r"[^\n]*\n|[^\n]+", registration.file.read_bytes().decode("latin-1"))
    after = _edited(before, operator, registration, header_name)
    (copy / inside).write_bytes("".join(after).encode("latin-1"))
    (copy / inside).with_name(header_name).write_text(header, encoding="utf-8")
    lines = unified_diff(before, after, f"a/{inside}", f"b/{inside}", n=1)
    diff = "".join(line.removesuffix("\n") + "\n" for line in lines)
    return diff.encode("latin-1").decode(errors="replace")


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
    return re.compile(rf"&?(?<![\w:]){re.escape(registration.function)}(?=\s*([,)]|/[/*]|$))")


def _line_of_the_name(registration: Registration) -> int | None:
    """Counted from 0. None if the registration names no function."""
    code, name = code_of(registration.file).split("\n"), _name_of(registration)
    lines = range(registration.line - 1, len(code)) if registration.function else ()
    return next((line for line in lines if name.search(code[line])), None)


def _edited(
    lines: list[str], operator: str, registration: Registration, header_name: str
) -> list[str]:
    code, at = code_of(registration.file).split("\n"), _line_of_the_name(registration)
    assert at is not None
    edited = list(lines)
    edited[at] = _name_of(registration).sub(
        f"{namespace_of(operator)}::Tiling<{registration.function}>", lines[at], 1
    )
    ending = "\r\n" if lines[0].endswith("\r\n") else "\n"
    edited.insert(_after_the_includes(code[:at]), f'#include "{header_name}"{ending}')
    return edited


def _after_the_includes(code: list[str]) -> int:
    """The line after the includes that open a file, outside any #if.

    So the header renames the platform's class in this file alone, and not in headers it shares.
    """
    after, depth, pending = 0, 0, False
    for number, line in enumerate(code, 1):
        if line.strip() and not line.lstrip().startswith("#") and not depth and after:
            break
        depth += bool(_OPENS.match(line)) - bool(_CLOSES.match(line))
        pending |= bool(_INCLUDE.match(line))
        if pending and not depth:
            after, pending = number, False
    return after
