"""Finds where a host learns of the chip, so that a copy can show it a smaller one.

A host asks a `PlatformAscendC`, or reads what its TilingParse kept in a CompileInfo. The generated
header puts a class of its own in the place of the first, and gives a changed copy of the second.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cost_models.socs import host_view
from tiler.errors import TilerError
from tiler.source.folder import code_of
from tiler.source.host import cube_cores_beside
from tiler.source.operator import Operator

READS_COMPILE_INFO = re.compile(r"\b(?:\w+(?:->|\.))*\w+->GetCompileInfo(<[\w:\s]+>)?\(\)")
_ASKS_THE_PLATFORM = re.compile(r"\bPlatformAscendC\b")
_DECLARED_PARAMETER = re.compile(r"\bPlatformAscendC\b[^(){};]*\)\s*(const\s*)?;")
_INCLUDE = re.compile(r"\s*#\s*include\b")
_OPENS, _CLOSES = re.compile(r"\s*#\s*if"), re.compile(r"\s*#\s*endif")
_SMALLER_CHIPS = (14, 100_000), (6, 70_016)  # cores and UB that no constant equals by chance


class KeptNumber(NamedTuple):
    """A number in a CompileInfo: a count of cores, or else the reported UB plus `ub_excess`."""

    offset: int
    size: int
    is_ub: bool
    ub_excess: int = 0


class Pretence(NamedTuple):
    """The `files` that must include the header, and the `kept` numbers that it must change."""

    files: list[Path]
    kept: list[KeptNumber]


def pretence_of(operator: Operator) -> Pretence | None:
    """None if no edit of the operator's own files can show it another chip."""
    registering = operator.registration.file
    others = [file for file in operator.host_files if "tiling" in file.name]
    code = {file: code_of(file) for file in (registering, *others)}
    reading = [file for file in code if READS_COMPILE_INFO.search(code[file])]
    kept = list(_kept_numbers(operator)) if reading and operator.registration.compile_info else []
    files = [f for f in code if _ASKS_THE_PLATFORM.search(code[f]) or (kept and f in reading)]
    # With the class renamed, the definition of such a function would no longer match it.
    if any(_DECLARED_PARAMETER.search(code_of(header)) for header in operator.host_headers):
        return None
    needed_at = dict.fromkeys(files) | {registering: operator.registration.line}
    if files and all(can_rename_the_platform(code[f], line) for f, line in needed_at.items()):
        return Pretence(files, kept)
    return None


def can_rename_the_platform(code: str, needed_at: int | None = None) -> bool:
    """Whether a macro may put another class in the place of PlatformAscendC in a file.

    That would break a pointer to the real class, as PlatformAscendCManager gives, and the
    declarations in a header that is included further down. The macro comes with the generated
    header, which goes before the line `needed_at`.
    """
    lines = code.split("\n")
    rest = lines[after_the_includes(lines[:needed_at]) :]
    has_pointer = re.search(r"\bPlatformAscendC\s*(const\s*)?\*", "\n".join(rest))
    return not has_pointer and not any(map(_INCLUDE.match, rest))


def after_the_includes(code: list[str]) -> int:
    """The index of the line after the includes that open a file, outside any #if.

    Included there, the generated header renames the platform's class in this file alone, and not
    in the headers that it shares with other files.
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


def _kept_numbers(operator: Operator) -> Iterator[KeptNumber]:
    """The numbers in the CompileInfo that equal the cores or the UB on each of three chips."""
    soc = host_view(operator.soc)
    cores, ub_bytes = zip((soc.vector_cores, soc.ub_bytes), *_SMALLER_CHIPS, strict=True)
    cube_cores = tuple(cube_cores_beside(soc, count) for count in cores)
    with suppress(TilerError):
        case = operator.case()
        infos = [operator.compile_info(case, *chip) for chip in zip(cores, ub_bytes, strict=True)]
        for offset in range(0, len(infos[0]), 2):
            for size in (4, 2):  # of a 64-bit number only the low half changes
                values = tuple(int.from_bytes(i[offset : offset + size], "little") for i in infos)
                excesses = {value - ub for value, ub in zip(values, ub_bytes, strict=True)}
                if offset + size <= len(infos[0]) and values in (cores, cube_cores):
                    yield KeptNumber(offset, size, is_ub=False)
                    break
                if len(excesses) == 1:
                    yield KeptNumber(offset, size, True, *excesses)
                    break
