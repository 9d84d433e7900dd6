"""The text of one cell, on its way into a spreadsheet and back."""

import re
from functools import lru_cache

_SYNONYMS = {"chip": "soc", "soc_version": "soc", "data_type": "dtype", "pins": "pin"}
_SYNONYMS |= {"shapes": "shape", "dtypes": "dtype"}
# What a Chinese keyboard or a word processor puts in place of ASCII.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0xD7: ord("x"), 0x2212: ord("-")}
_SIGN = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"  # East Asian spreadsheets also run the wide ones
_FORMULA = re.compile(rf"['\s]*{_SIGN}")


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """`Task Duration(us)` is `task_duration_us`, and `pin.cores` is `pin_cores`."""
    name = "_".join(re.findall(r"[^\W_]+", text.translate(_TO_ASCII).lower()))
    return _SYNONYMS.get(name, name)


def as_text(cell: str) -> str:
    """The cell on one line, marked so that no spreadsheet runs it."""
    cell = cell if cell.isprintable() else "".join(c if c.isprintable() else " " for c in cell)
    if ";" in cell:  # where a spreadsheet in much of Europe would start a new cell
        cell = re.sub(rf';(?=[\s"]*{_SIGN})', ";'", cell)
    return "'" + cell if _FORMULA.match(cell) else cell


def plain(cell: str) -> str:
    """With ASCII for its look-alikes, and without the mark of `as_text`."""
    cell = (cell if cell.isascii() else cell.translate(_TO_ASCII)).strip()
    return cell[1:].strip() if cell[:1] == "'" and _FORMULA.match(cell) else cell
