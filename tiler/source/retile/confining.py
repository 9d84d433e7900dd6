"""Finds the sizes at which the original has a fault, for a cure that would slow the others."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

PERIOD = 32  # elements; a 32 B block holds no more of any dtype

IsFaulty: TypeAlias = Callable[[int], bool]


def faulty_remainders(is_faulty: IsFaulty, period: int, seen: Sequence[int]) -> frozenset[int]:
    """Of sizes divided by PERIOD, for a fault that comes back every `period` elements.

    It is empty unless that pattern explains each of the sizes `seen`.
    """
    by_remainder: dict[int, bool] = {}
    for size in (*seen, *range(min(seen), min(seen) + period)):
        verdict = is_faulty(size)
        if by_remainder.setdefault(size % period, verdict) != verdict:
            return frozenset()
    return frozenset(n for n in range(PERIOD) if by_remainder[n % period])


def border(is_faulty: IsFaulty, row: int, seen: Sequence[int]) -> int | None:
    """The first size past the border between faulty and sound ones, if `seen` shows only one."""
    sizes = sorted(seen)
    changes = [(a, b) for a, b in pairwise(sizes) if is_faulty(a) != is_faulty(b)]
    if len(changes) != 1:
        return None
    [(before, after)] = changes
    between = range(before, after + 1, row)
    return between[bisect_left(between, True, key=lambda size: is_faulty(size) == is_faulty(after))]
