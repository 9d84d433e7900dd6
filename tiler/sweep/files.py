"""Requests from a file: JSON Lines, our CSV columns, or a profile."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, TypeAlias

from tiler.errors import InvalidRequest, shown
from tiler.io.answers import without_skipped_nodes
from tiler.io.jsonl import records_of, starts_as_json
from tiler.io.lines import Line, read_lines
from tiler.io.tables import (
    LAUNCH_KEYS,
    Row,
    column_name,
    launch_from_row,
    request_from_row,
    rows_of,
)
from tiler.kernels.registry import find_kernel
from tiler.request import KEYS
from tiler.sweep.formats import COLUMNS
from tiler.sweep.items import Defaults, Item, Source
from tiler.sweep.profiles import PROFILE_HEADERS, profile_source

Rows: TypeAlias = Iterable[tuple[int, Row | InvalidRequest]]

_LIKE_ONE_NUMBER = re.compile(r"[1-9]\d{0,2}([, ][1-9]\d\d)+")
_MAX_DEPTH = 8  # of a record's lists and objects; far deeper ones would overflow a worker's stack


def file_source(
    path: Path, defaults: Defaults, mapping: Mapping[str, str], usual_kernel: str = ""
) -> Source:
    """The contents tell the format, whatever the file is called.

    `usual_kernel` is for requests that name none. A profile names all its operators.
    """
    given, kernels = defaults, [usual_kernel] if usual_kernel else defaults.kernels
    defaults = replace(defaults, kernels=kernels)
    source = Source(iter(()), _count_lines(path))
    items: Iterator[Item]
    is_json, lines = starts_as_json(_lines(path))
    if is_json:
        items = (_from_record(*entry) for entry in without_skipped_nodes(records_of(lines)))
    else:
        rows = rows_of(lines, ("shape",), *PROFILE_HEADERS)
        first = list(islice(rows, 100))
        columns = {name for _, row in first if isinstance(row, Row) for name in row}
        if "shape" not in columns and any(map(columns.issuperset, PROFILE_HEADERS)):
            return profile_source(chain(first, rows), given, mapping)
        items = _from_rows(chain(first, rows), defaults, source.notes)
    if mapping:
        raise InvalidRequest("map", "is for a profile's operators, but this file holds requests")
    defaults.require_kernel_scopes()
    source.items = _filled(items, defaults, source.notes)
    return source


def _lines(path: Path) -> Iterator[Line]:
    with path.open("rb") as stream:
        yield from read_lines(stream)


def _count_lines(path: Path) -> int:
    with path.open("rb") as stream:
        blocks = iter(lambda: stream.read(1 << 20), b"")
        return sum(max(block.count(b"\n"), block.count(b"\r")) for block in blocks)


def _from_record(line: int, record: Any) -> Item:
    if isinstance(record, InvalidRequest):
        return Item(line, None, str(record))
    if not isinstance(record, dict):
        return Item(line, None, f"request: must be a JSON object, not {shown(record)}")
    weight, given = record.pop("weight", None), None
    if "request" not in record:
        request = record
    else:
        request = record["request"]
        if any(key in record for key in ("data", "block_dim", "error")):
            given = {
                key: record[key]
                for key in ("request", "error", "choices", *LAUNCH_KEYS)
                if key in record
            }
    if not _is_shallow(given or request, _MAX_DEPTH):
        return Item(line, None, f"request: is nested over {_MAX_DEPTH} deep")
    if weight is not None and not _is_weight(weight):
        return Item(line, request, f"weight: must be a number from 0 to 10^15, not {shown(weight)}")
    return Item(line, request, None, weight, given)


def _is_shallow(value: Any, depth: int) -> bool:
    if type(value) is not dict and type(value) is not list:
        return True
    for inner in value.values() if type(value) is dict else value:
        if type(inner) in (dict, list) and not (depth and _is_shallow(inner, depth - 1)):
            return False
    return True


def _is_weight(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1e15


def _from_rows(rows: Rows, defaults: Defaults, notes: set[str]) -> Iterator[Item]:
    seen = {*KEYS, *COLUMNS}
    for line, row in rows:
        if isinstance(row, InvalidRequest):
            yield Item(line, None, str(row))
            continue
        for kernel in [row["kernel"]] if "kernel" in row else defaults.kernels or [""]:
            cells = {**row, "kernel": kernel} if kernel else row
            try:
                request = request_from_row(cells)
                _tell_lists_from_numbers(row, notes)
                record = {"request": request, "weight": _weight(row), **launch_from_row(row)}
            except InvalidRequest as error:
                yield Item(line, {key: cells[key] for key in KEYS if key in cells}, str(error))
                continue
            # An unread column may be a misspelt attr, which would leave a default in its place.
            for column in row.keys() - seen if kernel else ():
                seen.add(column)
                attrs = map(column_name, request["attrs"])
                if column not in attrs and not column.startswith(("attr_", "attrs_", "pin_")):
                    notes.add(f"column {column!r} means nothing to {request['kernel']}")
            yield _from_record(line, record)


def _tell_lists_from_numbers(row: Row, notes: set[str]) -> None:
    """`16,384` is two dimensions, unless its column is one of numbers such as `4,096`."""
    for column, cell in row.items():
        if ("shape" in column or column.startswith("pin_")) and _LIKE_ONE_NUMBER.fullmatch(cell):
            if column in row.notation.columns_with_thousands:
                advice = "write a list in brackets, and a number without thousands separators"
                raise InvalidRequest(column, f"{shown(cell)} is ambiguous; {advice}")
            notes.add(f"a cell such as '16,384' in column {column!r} is read as [16, 384]")


def _weight(row: Row) -> float | None:
    if "weight" not in row:
        return None
    weight = row.number("weight")
    return int(weight) if weight.is_integer() else weight


def _filled(items: Iterable[Item], defaults: Defaults, notes: set[str]) -> Iterator[Item]:
    """Each item with what it leaves out, once for each kernel, chip and dtype of the options."""
    lists = {"kernel": defaults.kernels, "soc": defaults.socs, "dtype": defaults.dtypes}
    lists = {key: values for key, values in lists.items() if values}
    constrains = defaults.attrs or defaults.pins or defaults.limits
    for item in items:
        if item.error or not isinstance(item.request, dict) or not (lists or constrains):
            yield item
            continue
        own = {key: value for key, value in item.request.items() if value is not None}
        for key in lists.keys() & own.keys():
            if own[key] not in lists[key]:
                notes.add(f"rows that name their own {key} keep it, in spite of --{key}")
        missing = [key for key in lists if key not in own]
        for values in product(*(lists[key] for key in missing)):
            request = dict(zip(missing, values, strict=True)) | own
            if constrains:
                with suppress(InvalidRequest):  # an unknown kernel, which the solver will name
                    request = _constrained(request, defaults, notes)
            yield item._replace(request=request)


def _constrained(request: dict[str, Any], defaults: Defaults, notes: set[str]) -> dict[str, Any]:
    kernel = find_kernel(request.get("kernel"))
    return _merged(
        request, {"attrs": defaults.attrs_of(kernel), **defaults.constraints(kernel)}, notes
    )


def _merged(own: dict[str, Any], options: dict[str, Any], notes: set[str]) -> dict[str, Any]:
    merged = dict(own)
    for key, value in options.items():
        if isinstance(value, dict) and isinstance(own.get(key), dict):
            merged[key] = _merged(own[key], value, notes)
        elif own.get(key) is None:
            merged[key] = value
        elif own[key] != value:
            notes.add(f"rows that name their own {key} keep it, in spite of the command line")
    return merged
