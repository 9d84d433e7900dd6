"""Reads JSON Lines, in which one bad line costs only that line."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from tiler.errors import InvalidRequest
from tiler.io.lines import MAX_LINE_CHARACTERS, Line, read_lines


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest("json", f"is not valid: {error}") from None


def content_lines(stream: BinaryIO) -> Iterator[Line]:
    """The lines that are not blank, a comment or a Markdown fence."""
    for number, line in read_lines(stream):
        if (text := line.strip()) and not text.startswith(("#", "//", "```")):
            yield number, line.rstrip()


def read_records(stream: BinaryIO) -> Iterator[tuple[int, Any]]:
    """Each record with its line number; an InvalidRequest stands for one that is not JSON.

    Indented objects, as `jq` prints them, and one array read the same as their lines would.
    """
    lines = content_lines(stream)
    for first in lines:
        start = first[1].strip()
        if start == "{" or (start.startswith("[") and not _is_stray_list(start)):
            yield from _documents(chain([first], lines))
        else:
            yield from ((n, _record(line.removesuffix(","))) for n, line in chain([first], lines))


def _is_stray_list(line: str) -> bool:
    """A first line such as `[8, 4096]` is one bad record, and does not open an array of them."""
    return line[1:].lstrip()[:1] not in ("", "{", "]")


def _documents(lines: Iterator[Line]) -> Iterator[tuple[int, Any]]:
    """Values that span lines. An array's items are numbered from 1."""
    for number, text in _top_level(lines):
        value = _record(text)
        yield from enumerate(value, 1) if isinstance(value, list) else [(number, value)]


def _top_level(lines: Iterator[Line]) -> Iterator[Line]:
    parts: list[str] = []
    start = size = depth = 0
    for number, line in lines:
        # No JSON goes on like this, so the value before is broken and a new one starts.
        if parts and line.startswith("{") and not parts[-1].endswith(("[", ",", ":")):
            yield start, "\n".join(parts)
            parts = []
        if not parts:
            start, size, depth = number, 0, 0
        parts.append(line)
        size, depth = size + len(line), depth + _depth(line)
        if size >= MAX_LINE_CHARACTERS:
            limit = f"over {MAX_LINE_CHARACTERS >> 20} MiB; write one record a line"
            raise InvalidRequest("file", f"the JSON value at line {start} is {limit}")
        if depth <= 0:
            yield start, "\n".join(parts)
            parts = []
    if parts:
        yield start, "\n".join(parts)


def _depth(line: str) -> int:
    outside_strings = "".join(line.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    return sum(map(outside_strings.count, "[{")) - sum(map(outside_strings.count, "]}"))


def _record(text: str) -> Any:
    try:
        return parse_json(text)
    except InvalidRequest as error:
        return error
