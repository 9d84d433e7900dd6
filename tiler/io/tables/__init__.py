"""CSV as spreadsheets save it and as people type it."""

from tiler.io.tables.cells import as_text, column_name
from tiler.io.tables.reader import Row, read_table
from tiler.io.tables.requests import pairs_from_cell, request_from_row

__all__ = ["Row", "as_text", "column_name", "pairs_from_cell", "read_table", "request_from_row"]
