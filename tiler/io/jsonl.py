"""Reads JSON Lines, in which one bad line costs only that line."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import Any, BinaryIO

from tiler.errors import InvalidRequest
from tiler.io.lines import MAX_LINE_CHARACTERS, MAX_TITLE_LINES, Line, read_lines

_OPENS_JSON = re.compile(r"\s*(\[\s*)?\{|\s*\[\]?\s*$")
_NAMES_SHAPE = re.compile(r"(^|[,;\t])[\s\"]*(input )?shapes?[\s\"]*($|[,;\t])", re.IGNORECASE)


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest("json", f"is not valid: {error}") from None


def starts_as_json(lines: Iterator[Line]) -> tuple[bool, Iterator[Line]]:
    """Whether the file is JSON and no table, and its lines from the start again."""
    ahead, lines = tee(lines)
    for _, line in islice(ahead, MAX_TITLE_LINES):
        if _OPENS_JSON.match(line):
            return True, lines
        if _NAMES_SHAPE.search(line[:1000]):
            break
    return False, lines


def read_records(stream: BinaryIO) -> Iterator[tuple[int, Any]]:
    """Each record with its line number; an InvalidRequest stands for one that is not JSON.

    Indented objects, as `jq` prints them, and one array read the same as their lines would.
    """
    return records_of(read_lines(stream))


def records_of(lines: Iterator[Line]) -> Iterator[tuple[int, Any]]:
    """As `read_records`, from lines."""
    lines = ((number, line.rstrip()) for number, line in lines if line.strip())
    for first in lines:
        start, lines = first[1].strip(), chain([first], lines)
        # A first line such as `[8, 4096]` is one bad record, and opens no array of records.
        if start == "{" or (start.startswith("[") and _OPENS_JSON.match(start)):
            for number, text in _indented_values(lines):
                value = _record(text)
                yield from enumerate(value, 1) if isinstance(value, list) else [(number, value)]
        else:
            yield from ((number, _record(line)) for number, line in lines)


def _indented_values(lines: Iterator[Line]) -> Iterator[Line]:
    """A new value starts at a bracket in the first column, unless the line before runs on."""
    parts: list[str] = []
    start = size = 0
    for number, line in lines:
        if parts and line.startswith(("{", "[")) and not parts[-1].endswith(("[", ",", ":")):
            yield start, "\n".join(parts)
            parts = []
        if not parts:
            start, size = number, 0
        parts.append(line)
        if (size := size + len(line)) >= MAX_LINE_CHARACTERS:
            limit = f"over {MAX_LINE_CHARACTERS >> 20} MiB; write one record a line"
            raise InvalidRequest("file", f"the JSON value at line {start} is {limit}")
    yield start, "\n".join(parts)


def _record(text: str) -> Any:
    try:
        return parse_json(text)
    except InvalidRequest as error:
        return error
