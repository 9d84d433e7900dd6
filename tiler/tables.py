"""Reads CSV as spreadsheets save it and as people type it, and our request columns in it."""

import csv
import math
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache, partial
from itertools import islice
from typing import Any, BinaryIO

from tiler.errors import InvalidRequest, shown
from tiler.jsonl import parse_json
from tiler.kernel import Kernel
from tiler.lines import Line, read_lines
from tiler.registry import find_kernel
from tiler.request import as_mapping
from tiler.values import integer_from_text, list_from_text

MAX_TITLE_LINES = 100
MAX_CELL_LINES = 100

_SYNONYMS = {"chip": "soc", "soc_version": "soc", "data_type": "dtype", "pins": "pin"}
# What a Chinese keyboard or a word processor puts in place of ASCII.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0xD7: ord("x"), 0x2212: ord("-")}
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '])\d{3}(\1\d{3})*(?!\1)([,.]\d+)?")
# Only numbers and names start a list, so a stray bracket in a remark joins nothing.
_UNCLOSED_LIST = re.compile(r"(?:[\[(] ?['\d-][^\[\]()]*|\[\w+|^\{[^}]*)$")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([, ]\d{3})*[, ]0\d\d([, ]\d{3})*")
_PAIR = re.compile(r"(?:^|[\s;,])([A-Za-z_]\w*)\s*[=:]")


class Row(dict[str, str]):
    """The cells that are not empty, by `column_name`."""

    separator = ","

    def number(self, column: str) -> float:
        """A finite number. A lone comma is a decimal one in a file with semicolons."""
        if column not in self:
            raise InvalidRequest(column, "is required")
        text = " ".join(self[column].split())
        if grouped := _GROUPED.fullmatch(text):
            mark, only_mark = grouped[1], not grouped[2] and not grouped[3]
            if only_mark and mark == "," and self.separator == "\t":
                raise InvalidRequest(column, f"the comma in {text!r} is ambiguous; use a point")
            if not (only_mark and (mark == "." or (mark == "," and self.separator == ";"))):
                text = text.replace(mark, "")
        try:
            if math.isfinite(number := float(text.replace(",", "."))):
                return number
        except ValueError:
            pass
        raise InvalidRequest(column, f"{shown(self[column])} is not a number")


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """`Task Duration(us)` is `task_duration_us`, and `pin.cores` is `pin_cores`."""
    name = "_".join(re.findall(r"[^\W_]+", text.translate(_TO_ASCII).lower()))
    return _SYNONYMS.get(name, name)


def read_table(
    stream: BinaryIO, *headers: Collection[str]
) -> Iterator[tuple[int, Row | InvalidRequest]]:
    """Each row with its line number; an InvalidRequest stands for one that cannot be read.

    The header is the first line that has every column of one of `headers`, under any of the
    usual separators. Raises InvalidRequest if there is none.
    """
    lines = read_lines(stream)
    separator, names = _find_header(lines, headers)
    for number, cells in _split_lines(lines, separator):
        if isinstance(cells, InvalidRequest):
            yield number, cells
            continue
        if len(names) == 1:
            cells = [separator.join(cells).rstrip(separator)]
        whole = "".join(cells)
        cells = list(map(str.strip if whole.isascii() and "'" not in whole else _clean, cells))
        if not any(cells) or _is_header(cells, names):
            continue
        if any(cells[len(names) :]):
            problem = f"has more cells than the header's {len(names)}"
            yield number, InvalidRequest("row", f"{problem}; quote a cell that holds {separator!r}")
        else:
            row = Row({n: cell for n, cell in zip(names, cells, strict=False) if n and cell})
            row.separator = separator
            yield number, row


def as_text(cell: str) -> str:
    """The cell on one line, marked so that no spreadsheet runs it."""
    cell = cell if cell.isprintable() else "".join(c if c.isprintable() else " " for c in cell)
    if ";" in cell:  # where a spreadsheet in much of Europe would start a new cell
        cell = re.sub(r';(?=[\s"]*[=+\-@])', ";'", cell)
    return "'" + cell if _FORMULA.match(cell) else cell


def _clean(cell: str) -> str:
    cell = (cell if cell.isascii() else cell.translate(_TO_ASCII)).strip()
    return cell[1:].strip() if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _is_header(cells: list[str], names: list[str]) -> bool:
    """Files that were joined repeat it."""
    return column_name(cells[0][:200]) == names[0] and _names(cells) == names


def _names(cells: list[str]) -> list[str]:
    width = max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)
    return [column_name(cell[:200]) for cell in cells[:width]]


def _find_header(
    lines: Iterator[Line], headers: tuple[Collection[str], ...]
) -> tuple[str, list[str]]:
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
        if line.startswith(("# ", "```")):
            continue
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


def request_from_row(row: Mapping[str, str]) -> dict[str, Any]:
    """The request keys that a row holds; what is absent or malformed is for the parser to name.

    Attrs come from `attrs` (see `pairs_from_cell`) or a column each, `axis` or `attrs.axis`;
    pins from `pin` or columns such as `pin.cores`. Other columns are left alone.
    """
    kernel = find_kernel(row["kernel"]) if "kernel" in row else None
    request: dict[str, Any] = {key: row[key] for key in ("kernel", "soc", "dtype") if key in row}
    if "shape" in row:
        request["shape"] = list_from_text(_whole(row["shape"], "shape"))
    for key in ("max_cores", "max_ub_bytes"):
        if key in row:
            request[key] = integer_from_text(_whole(row[key], key))
    if kernel is not None:
        attr_columns, pin_columns = _named_columns(kernel, tuple(row))
        request["attrs"] = {}
        if attr_columns or "attrs" in row:
            request["attrs"] = _named(row, "attrs", attr_columns, partial(_attr_from_text, kernel))
        if pin_columns or "pin" in row:
            request["pin"] = _named(row, "pin", pin_columns, lambda _, text: list_from_text(text))
    return request


def pairs_from_cell(
    cell: str, key: str, from_text: Callable[[str, str], Any] = lambda _, t: integer_from_text(t)
) -> dict[str, Any]:
    """Reads a JSON object, or `cores=8 tile=1024` with each value by `from_text(name, text)`."""
    if cell.startswith("{"):
        try:
            return dict(as_mapping(parse_json(cell), key))
        except InvalidRequest:  # Python's spelling, or JSON whose quotes the CSV took
            cell = re.sub(r"[{}\"']", "", cell)
    before, *parts = _PAIR.split(cell)
    names = parts[::2]
    if before.strip() or len(set(names)) < len(names):
        raise InvalidRequest(key, f"write NAME=VALUE once for each name, not {shown(cell)}")
    texts = (text.strip(" ;,\n") for text in parts[1::2])
    return {name: from_text(name, text) for name, text in zip(names, texts, strict=True)}


def _attr_from_text(kernel: Kernel[Any], name: str, text: str) -> Any:
    return kernel.attrs[name].from_text(text) if name in kernel.attrs else text


@lru_cache(maxsize=256)
def _named_columns(kernel: Kernel[Any], columns: tuple[str, ...]) -> tuple[dict[str, str], ...]:
    """The attr that each column holds, and the pin."""
    known = {column_name(name): name for name in (*kernel.attrs, *kernel.choices)}
    attrs, pins = {}, {}
    for column in columns:
        prefix, _, name = column.partition("_")
        if known.get(column) in kernel.attrs:
            attrs[column] = known[column]
        elif name and prefix in ("attr", "attrs"):
            attrs[column] = known.get(name, name)
        elif name and prefix == "pin":
            pins[column] = known.get(name, name)
    return attrs, pins


def _named(
    row: Mapping[str, str], key: str, columns: dict[str, str], from_text: Callable[[str, str], Any]
) -> dict[str, Any]:
    values = pairs_from_cell(row[key], key, from_text) if key in row else {}
    for column, name in columns.items():
        if name in values:
            raise InvalidRequest(key, f"{shown(name)} is given twice")
        values[name] = from_text(name, _whole(row[column], f"{key}.{name}"))
    return values


def _whole(cell: str, key: str) -> str:
    """Undoes pandas' `12.0`, and refuses a number that a spreadsheet has dressed up."""
    if len(cell) < 100 and _THOUSANDS.fullmatch(cell):
        raise InvalidRequest(key, f"write {cell!r} without thousands separators")
    return cell[:-2] if cell.endswith(".0") and cell[:-2].lstrip("-").isdigit() else cell
