"""Choices whose worthwhile values come in sets, such as core counts with a bounded product."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from cost_models.ops import Int
from tiler.modelling.space import Space


class Together:
    """Its choices take their `k`-th tries together, so the quick search spends one axis on all.

    Each stays a choice of its own: pin one, and the others still run through all `count` tries.
    """

    def __init__(self, s: Space, count: int, stage: int = 0) -> None:
        self._s = s
        self._count = count
        self._stage = stage
        self._step: Int = None

    @property
    def step(self) -> Int:
        """The `k` that its choices have taken, for the tries of later choices."""
        return 0 if self._step is None else self._step

    def choose(self, name: str, lo: Int, hi: Int, tries: Callable[[Int], Int]) -> Int:
        if self._step is not None:
            return self._s.choose(name, lo, hi, tries=lambda _: tries(self._step))

        def lead(step: Int) -> Int:
            self._step = step
            return tries(step)

        return self._s.choose(name, lo, hi, tries=lead, count=self._count, stage=self._stage)


def entry(table: NDArray[Any], k: Int) -> Int:
    """The `k`-th of a table of tries."""
    return table.item(k) if type(k) is int else table[k]


def even_piece(total: Int, most: Int) -> Int:
    """The shortest piece that cuts `total` into as few as `most` does."""
    last = total - 1
    return last // (last // most + 1) + 1
