"""The text of one cell, on its way into a spreadsheet and back."""

import re
from functools import lru_cache

from tiler.modelling.values import as_ascii

_SYNONYMS = {"chip": "soc", "soc_version": "soc", "data_type": "dtype", "pins": "pin"}
_SYNONYMS |= {"shapes": "shape", "dtypes": "dtype"}
_SIGN = r"[=+\-@\uff1d\uff0b\uff0d\uff20]"  # signs that start a formula, ASCII or full-width
_FORMULA = re.compile(rf"['\s]*{_SIGN}")


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """`Task Duration(us)` is `task_duration_us`, and `pin.cores` is `pin_cores`."""
    name = "_".join(re.findall(r"[^\W_]+", as_ascii(text).lower()))
    return _SYNONYMS.get(name, name)


def as_text(cell: str) -> str:
    """The cell on one line, marked so that no spreadsheet runs it."""
    cell = cell if cell.isprintable() else "".join(c if c.isprintable() else " " for c in cell)
    if ";" in cell:  # where a spreadsheet in much of Europe would start a new cell
        cell = re.sub(rf';(?=[\s"]*{_SIGN})', ";'", cell)
    return "'" + cell if _FORMULA.match(cell) else cell


def plain(cell: str) -> str:
    """With ASCII for its look-alikes, and without the mark of `as_text`."""
    cell = as_ascii(cell).strip()
    return cell[1:].strip() if cell[:1] == "'" and _FORMULA.match(cell) else cell
