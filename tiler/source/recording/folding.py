"""Finds the loops in a sequence of numbers: stretches that repeat end to end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_PROBE = 6  # symbols that must recur before a whole period is compared
_MAX_PERIOD = 1 << 17
_MAX_SYMBOL = 0x10FFFF
_ENDLESS_PASSES = 10_000


class Repeat(NamedTuple):
    times: int
    body: tuple[int, ...]


class Folder:
    """Numbers from `first_free` up stand for the `repeats`, whose bodies may hold earlier ones.

    Sequences are held as text, one character a number, since Python searches text fastest.
    """

    def __init__(self, first_free: int) -> None:
        self.repeats: list[Repeat] = []
        self._first_free = first_free
        self._symbols: dict[tuple[int, str], str] = {}

    def fold(self, numbers: NDArray[np.int32]) -> tuple[int, ...]:
        text = numbers.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
        return tuple(map(ord, self._folded(text)))

    def _folded(self, text: str) -> str:
        while len(shorter := self._one_level(text)) < len(text):
            text = shorter
        return text

    def _one_level(self, text: str) -> str:
        parts, copied, at = [], 0, 0
        while at < len(text) - _PROBE and self._first_free + len(self.repeats) < _MAX_SYMBOL - 1000:
            again = text.find(text[at : at + _PROBE], at + 1, at + _MAX_PERIOD)
            if again < 0 or not _recurs(text, at, again):
                at += 1
                continue
            body = text[at:again]
            times = _times(text, at, body)
            parts += [text[copied:at], self._symbol(times, body)]
            at = copied = at + times * len(body)
        return "".join([*parts, text[copied:]])

    def _symbol(self, times: int, body: str) -> str:
        if (times, body) not in self._symbols:
            inner = tuple(map(ord, self._folded(body)))
            self._symbols[times, body] = chr(self._first_free + len(self.repeats))
            self.repeats.append(Repeat(times, inner))
        return self._symbols[times, body]


def endless_period(ids: NDArray[np.int32], offsets: NDArray[np.int64]) -> int | None:
    """The length of a loop that fills the second half of a log, with no address ever changing."""
    half = len(ids) // 2
    if not (longest := half // _ENDLESS_PASSES):
        return None
    recent = slice(-2, -2 - longest, -1)
    for period in np.flatnonzero((ids[recent] == ids[-1]) & (offsets[recent] == offsets[-1])) + 1:
        spans = (min(half, 4 * longest), half)  # the short one rules most periods out quickly
        if all(
            np.array_equal(each[-span:], each[-span - period : -period])
            for span in spans
            for each in (ids, offsets)
        ):
            return int(period)
    return None


def _recurs(text: str, start: int, again: int) -> bool:
    end = 2 * again - start
    return text[again - 1] == text[end - 1 : end] and text.startswith(text[start:again], again)


def _times(text: str, start: int, body: str) -> int:
    """How often `body` stands in a row from `start`, in steps that double and then halve."""
    times, step = 1, 1
    while step:
        if text.startswith(body * step, start + times * len(body)):
            times, step = times + step, 2 * step
        else:
            step //= 2
    return times
