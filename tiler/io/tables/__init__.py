"""CSV as spreadsheets save it and as people type it."""

from tiler.io.tables.cells import as_text, column_name
from tiler.io.tables.reader import Row, read_table, rows_of
from tiler.io.tables.requests import LAUNCH_KEYS, launch_from_row, pairs_from_cell, request_from_row

__all__ = [
    "LAUNCH_KEYS",
    "Row",
    "as_text",
    "column_name",
    "launch_from_row",
    "pairs_from_cell",
    "read_table",
    "request_from_row",
    "rows_of",
]
