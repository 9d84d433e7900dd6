"""The lines of a text file, in bounded memory."""

import io
import json
from collections.abc import Iterator
from itertools import count
from typing import BinaryIO, TypeAlias

MAX_LINE_CHARACTERS = 1 << 24
MAX_TITLE_LINES = 100  # above a table's header

Line: TypeAlias = tuple[int, str]


def read_lines(stream: BinaryIO) -> Iterator[Line]:
    """Each line with its number. One past the limit is cut there, and so fails to parse.

    All that we read is ASCII, so a legacy code page spoils only text that we do not use.
    """
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    encoding = json.detect_encoding(buffered.peek(4)[:4])
    text = io.TextIOWrapper(buffered, encoding, errors="replace")
    for number in count(1):
        if not (line := text.readline(MAX_LINE_CHARACTERS)):
            return
        rest = line
        while len(rest) == MAX_LINE_CHARACTERS and not rest.endswith("\n"):
            rest = text.readline(MAX_LINE_CHARACTERS)
        yield number, line.lstrip("\ufeff")  # files joined by `cat` have a BOM in the middle
