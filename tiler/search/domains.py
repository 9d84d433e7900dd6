"""Runs a model on one tiling, to learn which values each of its choices could take."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cost_models.ops import Int
from tiler.search.point import Point
from tiler.search.task import Task


class Domains(NamedTuple):
    ranges: dict[str, tuple[int, int]]
    branches: dict[str, Sequence[int]]

    def values(self, name: str) -> Sequence[int]:
        if name in self.branches:
            return self.branches[name]
        lo, hi = self.ranges[name]
        return range(lo, hi + 1)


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
