"""Anyone's answers from a file, as JSON or as the CSV that a sweep writes."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from tiler.errors import InvalidRequest
from tiler.io.jsonl import records_of, starts_as_json
from tiler.io.lines import read_lines
from tiler.io.tables import Row, launch_from_row, request_from_row, rows_of


def read_answers(stream: BinaryIO) -> Iterator[tuple[int, Any]]:
    """Each answer with its line number; an InvalidRequest stands for one that cannot be read."""
    is_json, lines = starts_as_json(read_lines(stream))
    if is_json:
        return without_skipped_nodes(records_of(lines))
    return ((line, _answer(row)) for line, row in rows_of(lines, ("shape", "data")))


def without_skipped_nodes(records: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """Leaves out the lines of `tiler graph --out` for nodes with no tiling, so no answer."""
    for line, record in records:
        if not (isinstance(record, dict) and {"index", "op", "skipped"} <= record.keys()):
            yield line, record


def _answer(row: Row | InvalidRequest) -> dict[str, Any] | InvalidRequest:
    if isinstance(row, InvalidRequest):
        return row
    try:
        request = request_from_row(row)
    except InvalidRequest as error:
        return error
    refusal = {"error": row["error"]} if "error" in row and "data" not in row else {}
    return {"request": request, **launch_from_row(row), **refusal}
