"""The rows of a CSV file under any usual separator, of which a bad one costs only itself."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

from tiler.errors import InvalidRequest
from tiler.io.lines import MAX_TITLE_LINES, Line, read_lines
from tiler.io.tables.cells import column_name, plain
from tiler.io.tables.numbers import Notation

MAX_CELL_LINES = 100
SAMPLE_ROWS = 500  # which show how a column writes its numbers

# Only numbers and names start a list, so a stray bracket in a remark joins nothing.
_UNCLOSED_LIST = re.compile(r"(?:[\[(] ?['\d-][^\[\]()]*|\[\w+|^\{[^}]*)$")


class Row(dict[str, str]):
    """The cells that are not empty, by `column_name`."""

    notation: Notation

    def number(self, column: str) -> float:
        """A finite number. Raises InvalidRequest if the file leaves open which one is meant."""
        if column not in self:
            raise InvalidRequest(column, "is required")
        return self.notation.number(column, self[column])


def read_table(
    stream: BinaryIO, *headers: Collection[str]
) -> Iterator[tuple[int, Row | InvalidRequest]]:
    """Each row with its line number; an InvalidRequest stands for one that cannot be read.

    The header is the first line that has every column of one of `headers`, under any of the
    usual separators. Raises InvalidRequest if there is none.
    """
    return rows_of(read_lines(stream), *headers)


def rows_of(
    lines: Iterator[Line], *headers: Collection[str]
) -> Iterator[tuple[int, Row | InvalidRequest]]:
    """As `read_table`, from lines."""
    separator, names = _find_header(lines, headers)
    rows = _rows(lines, separator, names)
    first = list(islice(rows, SAMPLE_ROWS))
    notation = Notation(separator, [row for _, row in first if isinstance(row, Row)])
    for number, row in chain(first, rows):
        if isinstance(row, Row):
            row.notation = notation
        yield number, row


def _rows(
    lines: Iterator[Line], separator: str, names: list[str]
) -> Iterator[tuple[int, Row | InvalidRequest]]:
    for number, cells in _split_lines(lines, separator):
        if isinstance(cells, InvalidRequest):
            yield number, cells
            continue
        if len(names) == 1:
            cells = [separator.join(cells).rstrip(separator)]
        whole = "".join(cells)
        cells = list(map(str.strip if whole.isascii() and "'" not in whole else plain, cells))
        if not any(cells) or _is_header(cells, names):
            continue
        if any(cells[len(names) :]):
            problem = f"has more cells than the header's {len(names)}"
            yield number, InvalidRequest("row", f"{problem}; quote a cell that holds {separator!r}")
        else:
            yield (
                number,
                Row({n: cell for n, cell in zip(names, cells, strict=False) if n and cell}),
            )


def _is_header(cells: list[str], names: list[str]) -> bool:
    """Whether a row repeats the header, as happens when files are joined."""
    return column_name(cells[0][:200]) == names[0] and _names(cells) == names


def _names(cells: list[str]) -> list[str]:
    width = max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)
    return [column_name(cell[:200]) for cell in cells[:width]]


def _find_header(
    lines: Iterator[Line], headers: tuple[Collection[str], ...]
) -> tuple[str, list[str]]:
    """The separator that yields the wanted columns, and the columns' names.

    csv.Sniffer guesses from the rows instead, and so splits a lone column of shapes at its commas.
    """
    top = (entry for entry in islice(lines, MAX_TITLE_LINES) if entry[1].strip())
    number = 0
    for number, line in top:
        for separator in sorted(",;\t", key=line.count, reverse=True):
            cells: list[str] = next(_reader([line[: csv.field_size_limit()]], separator), [])
            names = _names(cells)
            if any(set(header) <= set(names) for header in headers):
                for name, times in Counter(filter(None, names)).items():
                    if times > 1:
                        raise InvalidRequest("file", f"line {number} has two columns {name!r}")
                return separator, names
    if not number:
        raise InvalidRequest("file", "is empty, with not even a header row")
    wanted = "; or ".join(", ".join(header) for header in headers)
    raise InvalidRequest("file", f"must be CSV with a header row that has the columns: {wanted}")


def _reader(lines: list[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split_lines(
    lines: Iterator[Line], separator: str
) -> Iterator[tuple[int, list[str] | InvalidRequest]]:
    """A cell in quotes may span lines, but a quote left open spoils only its own."""
    ahead: deque[Line] = deque()
    while entry := ahead.popleft() if ahead else next(lines, None):
        number, line = entry
        if is_open := line.count('"') % 2 == 1:
            ahead.extend(islice(lines, MAX_CELL_LINES - len(ahead)))
        texts = [line, *(text for _, text in ahead)] if is_open else [line]
        reader = _reader(texts, separator, strict=is_open)
        try:
            cells: list[str] = next(reader, [])
        except csv.Error as error:
            problem = "has a quote that is not closed" if is_open else f"is not CSV: {error}"
            yield number, InvalidRequest("row", problem)
            continue
        for _ in range(reader.line_num - 1):
            ahead.popleft()
        is_split = any(map(_UNCLOSED_LIST.search, cells))
        yield number, _join_brackets(cells, separator) if is_split else cells


def _join_brackets(cells: list[str], separator: str) -> list[str]:
    """People type `[8, 4096]` without quotes."""
    joined: list[str] = []
    start = depth = 0
    for index, cell in enumerate(cells):
        depth += sum(map(cell.count, "[({")) - sum(map(cell.count, "])}"))
        if depth <= 0 or not _UNCLOSED_LIST.search(cells[start]):
            joined.append(separator.join(cells[start : index + 1]))
            start, depth = index + 1, 0
    return joined + cells[start:]
