"""Numbers in a table whose locale is not stated: `1.850` is 1.85 in London and 1850 in Berlin."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from tiler.errors import InvalidRequest, shown
from tiler.modelling.values import has_thousands

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([,.])\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,. '\u2019])\d{3}(?:\1\d{3})*(?!\1)(?:[,.]\d+)?")
_DECIMAL = re.compile(r"[+-]?\d*([,.])\d+(?:[eE][+-]?\d+)?")
_USUAL_DECIMAL = {",": ".", "\t": ".", ";": ","}  # by the file's separator


class Notation:
    """Reads a table's numbers. One that reads two ways follows the others in its column."""

    def __init__(self, separator: str, sample: Sequence[Mapping[str, str]]) -> None:
        self._separator, self._sample = separator, sample
        self._marks: dict[str, tuple[set[str], set[str]]] = {}

    def number(self, column: str, cell: str) -> float:
        text = " ".join(cell.split())
        if either := _EITHER.fullmatch(text):
            text = self._settled(column, text, either[1])
        elif grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        with suppress(ValueError):
            if math.isfinite(number := float(text.replace(",", "."))):
                return number
        raise InvalidRequest(column, f"{shown(cell)} is not a number")

    @cached_property
    def columns_with_thousands(self) -> set[str]:
        return {name for row in self._sample for name, cell in row.items() if has_thousands(cell)}

    def _settled(self, column: str, text: str, mark: str) -> str:
        if column not in self._marks:
            self._marks[column] = _marks_in([row.get(column, "") for row in self._sample])
        decimal, grouping = self._marks[column]
        whole = text.replace(mark, "")
        if mark in grouping - decimal:
            return whole
        if mark not in grouping and (decimal or {_USUAL_DECIMAL[self._separator]}) == {mark}:
            return text
        readings = f"{whole} if {mark!r} separates thousands, or {text}0 if it is the decimal mark"
        raise InvalidRequest(column, f"{text} is ambiguous; write {readings}")


def _marks_in(cells: list[str]) -> tuple[set[str], set[str]]:
    """The decimal marks and the thousands separators of the numbers that read only one way."""
    decimal, grouping = set(), set()
    for text in (" ".join(cell.split()) for cell in cells if not _EITHER.fullmatch(cell)):
        if grouped := _GROUPED.fullmatch(text):
            grouping.add(grouped[1])
            text = text.replace(grouped[1], "")
        if found := _DECIMAL.fullmatch(text):
            decimal.add(found[1])
    return decimal, grouping
