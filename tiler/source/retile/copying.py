"""Copies an operator's folder, with the least edit that makes it use a generated header."""

import re
import shutil
from difflib import unified_diff
from pathlib import Path

from tiler.errors import InvalidRequest
from tiler.source.folder import code_of
from tiler.source.operator import Registration
from tiler.source.retile.header import namespace_of

_INCLUDE = re.compile(r"\s*#\s*include\b")
_OPENS, _CLOSES = re.compile(r"\s*#\s*if"), re.compile(r"\s*#\s*endif")


def require_editable(folder: Path, operator: str, registration: Registration) -> None:
    file, line = registration.file, registration.line
    if namespace_of(operator) in code_of(file):
        raise InvalidRequest("folder", f"{folder} is a retiled copy already; give the original")
    if folder not in file.resolve().parents or not registration.function:
        raise InvalidRequest(
            "folder",
            f"{file}:{line}: the TilingFunc is registered outside the folder, or not by its name",
        )


def write_copy(
    folder: Path, copy: Path, operator: str, registration: Registration, header: str
) -> str:
    """Fills the folder `copy`, and returns the edit as a unified diff."""
    inside = registration.file.resolve().relative_to(folder)
    header_name = f"{namespace_of(operator)}.h"
    # Links are followed, so that the edit cannot reach the original through one.
    shutil.copytree(
        folder,
        copy,
        ignore=shutil.ignore_patterns(".git", "build_out"),
        copy_function=shutil.copy,
        ignore_dangling_symlinks=True,
        dirs_exist_ok=True,
    )
    # Latin-1 keeps every byte as it is, whatever the file's encoding and line ends.
    before = re.findall(r"[^\n]*\n|[^\n]+", registration.file.read_bytes().decode("latin-1"))
    after = _edited(
        before, code_of(registration.file).split("\n"), operator, registration, header_name
    )
    (copy / inside).unlink()  # it may be read-only
    (copy / inside).write_bytes("".join(after).encode("latin-1"))
    (copy / inside).with_name(header_name).write_text(header, encoding="utf-8")
    lines = unified_diff(before, after, f"a/{inside}", f"b/{inside}", n=1)
    diff = "".join(line.removesuffix("\n") + "\n" for line in lines)
    return diff.encode("latin-1").decode(errors="replace")


def _edited(
    lines: list[str], code: list[str], operator: str, registration: Registration, header_name: str
) -> list[str]:
    """`code` is `lines` without their comments."""
    name = re.compile(rf"&?(?<![\w:]){re.escape(registration.function)}(?=\s*[,)])")
    at = next(i for i in range(registration.line - 1, len(code)) if name.search(code[i]))
    edited = list(lines)
    edited[at] = name.sub(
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
