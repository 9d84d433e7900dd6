"""Chooses the sizes worth running: those at which an operator's own tiling changes."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import TypeAlias

import numpy as np

from tiler.machine.launch import Launch
from tiler.source.case import Case
from tiler.source.host import DEVICE_MEMORY_BYTES, Refused
from tiler.source.operator import Operator

# Changes are looked for up to this many elements.
MAX_ELEMENTS = 1 << 23
MAX_CHANGES = 10
# Numbers of elements that no block or core count divides.
_RAGGED = (1001, 49_153, 1_000_003)
_PAST_32_BITS = ((1 << 26) + 5, (1 << 31) + 1000, (1 << 32) + 1000)
# A queue of two slots first reuses one on a third tile.
_MANY_TILES = 3

Regime: TypeAlias = tuple[int, ...] | None


def free_axes(case: Case) -> list[int]:
    """The first and the last, unless the operator seems to tie one down, as in a square."""
    shape = case.shape
    ends = dict.fromkeys((0, len(shape) - 1) if shape else ())
    return [
        axis for axis in ends if shape[axis] > 3 - 2 * (axis == 0) and shape.count(shape[axis]) == 1
    ]


def sizes_along(operator: Operator, case: Case, axis: int, *, changes: bool) -> list[int]:
    """Ragged sizes for an axis and, with `changes`, the sizes on each side of a change."""
    others = _others(case, axis)
    sizes = {case.shape[axis], 1, 7, *(elements // others | 1 for elements in _RAGGED)}
    if changes:
        for size in _changes(operator, case, axis, max(2, MAX_ELEMENTS // others)):
            sizes |= {size - 1, size}
    return sorted(sizes)


def huge_sizes(case: Case, axis: int) -> list[int]:
    """A large size, and then those past 2^31 and 2^32 elements that a device has memory for."""
    sizes = [-(-elements // _others(case, axis)) for elements in _PAST_32_BITS]
    return [size for size in sizes if case.with_size(axis, size).bytes <= DEVICE_MEMORY_BYTES]


def first_where(holds: Callable[[int], bool], low: int, high: int) -> int:
    """A size in (low, high] at which `holds` turns true, given that it does at `high`."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _others(case: Case, axis: int) -> int:
    return prod(case.shape) // case.shape[axis]


def _changes(operator: Operator, case: Case, axis: int, most: int) -> list[int]:
    """Where the key changes, a second core or the last one starts, or a core gets another tile.

    Nothing says which field counts tiles. It is taken to be any that is small, and stays or rises.
    """

    def launch_at(size: int) -> Launch | None:
        try:
            return operator.tile(operator.resized(case, size, axis)).launch
        except Refused:
            return None

    ladder = sorted({1, *(min(most, round(2 ** (step / 2))) for step in range(48))})
    launches = [launch_at(size) for size in ladder]
    taken = [launch for launch in launches if launch]
    counters = _counters([launch for launch in taken if len(launch.data) == len(taken[-1].data)])
    all_cores = max((launch.block_dim for launch in taken), default=0)

    def regime(launch: Launch | None) -> Regime:
        if launch is None:
            return None
        cores = 0 if launch.block_dim == all_cores else min(launch.block_dim, 2)
        words = _words(launch)
        return (
            launch.tiling_key,
            cores,
            *(min(words[i], _MANY_TILES) for i in counters if i < len(words)),
        )

    def has_left(old: Regime, size: int) -> bool:
        return regime(launch_at(size)) != old

    def changes() -> Iterator[tuple[bool, int]]:
        size, before, seen = 1, regime(launches[0]), set[Regime]()
        for rung, its_regime in zip(ladder, map(regime, launches), strict=True):
            while its_regime != before and its_regime not in seen:
                size = first_where(partial(has_left, before), size, rung)
                after = regime(launch_at(size))
                if after not in seen:
                    yield bool(before and after and before[0] == after[0]), size
                seen.add(before)
                if (before := after) in seen:  # it comes and goes, as with the size's alignment
                    break
            size, before = rung, its_regime

    # First the sizes at which the key changes or the host starts to refuse, since those run other
    # code. Then the largest of the rest, which is where the count of tiles changes.
    found = sorted(changes(), key=lambda change: (change[0], -change[1]))
    return [size for _, size in found[:MAX_CHANGES]]


def _words(launch: Launch) -> list[int]:
    words: list[int] = np.frombuffer(launch.data, np.uint32, len(launch.data) // 4).tolist()
    return words


def _counters(launches: list[Launch]) -> list[int]:
    """The indices of the words that look like a core's count of tiles."""
    columns = enumerate(zip(*map(_words, launches), strict=True))
    return [
        index
        for index, column in columns
        for later in [column[len(column) // 3 :]]
        if later[0] < _MANY_TILES
        and later[-1] > later[0]
        and list(later[-6:]) == sorted(later[-6:])
    ]
