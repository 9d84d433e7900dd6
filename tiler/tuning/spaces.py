"""Two more ways to run a model: for the domains of its choices, and on many tilings at once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import Bool, Int
from tiler.modelling import Space
from tiler.search.point import Point
from tiler.search.task import Task


class Domains(NamedTuple):
    ranges: dict[str, tuple[int, int]]
    branches: dict[str, Sequence[int]]


class _Surveyor(Point):
    def __init__(self, choices: Mapping[str, int]) -> None:
        super().__init__(choices, strict=False)
        self.domains = Domains({}, {})

    def choose(self, name: str, lo: Int, hi: Int, *, rule: str = "", **_: Any) -> int:
        self.domains.ranges[name] = (lo, hi)
        return super().choose(name, lo, hi)

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        self.domains.branches[name] = options
        return super().branch(name, options)


def domains_at(task: Task, choices: Mapping[str, int]) -> Domains:
    """What each choice could be, on the branch that `choices` take."""
    surveyor = _Surveyor(choices)
    task.run(surveyor)
    return surveyor.domains


class Batch(Space):
    """Legal tilings of one branch, side by side in arrays."""

    def __init__(self, members: Sequence[Mapping[str, int]]) -> None:
        self._first = members[0]
        self._columns: dict[str, NDArray[np.int64]] = {
            name: np.array([member[name] for member in members]) for name in self._first
        }

    def choose(self, name: str, lo: Int, hi: Int, **_: Any) -> Int:
        column = self._columns[name]
        # As in the grid, a choice with one value is a plain int.
        return column if np.ptp(column) else self._first[name]

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        return self._first[name]

    def require(self, rule: str, holds: Bool, advice: str = "") -> None:
        """The members are known to be legal."""
