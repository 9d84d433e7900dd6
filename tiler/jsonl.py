"""Reads JSON Lines, in which one bad line costs only that line."""

import io
import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from tiler.errors import InvalidRequest

MAX_RECORD_CHARACTERS = 1 << 24


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest("json", f"is not valid: {error}") from None


def read_records(stream: BinaryIO) -> Iterator[tuple[int, Any]]:
    """Each record with its line number; an InvalidRequest stands for one that is not JSON.

    A file that is one indented object or one array reads the same as its lines would.
    """
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    encoding = json.detect_encoding(buffered.peek(4)[:4])
    text = io.TextIOWrapper(buffered, encoding, errors="replace")
    lines = enumerate(iter(lambda: text.readline(MAX_RECORD_CHARACTERS), ""), 1)
    filled = ((number, line) for number, line in lines if line.strip())
    for number, first in filled:
        if first.strip() == "{" or first.lstrip().startswith("["):
            whole = _record(first + text.read(MAX_RECORD_CHARACTERS))
            yield from enumerate(whole if isinstance(whole, list) else [whole], 1)
        else:
            yield from ((n, _record(line)) for n, line in chain([(number, first)], filled))
        return


def _record(text: str) -> Any:
    try:
        return parse_json(text)
    except InvalidRequest as error:
        return error
