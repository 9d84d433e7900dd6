"""Mends a staged search under pins, which can make the tries of other choices poor or illegal.

A candidate gives each choice one of its tries or a value of its own. A generation changes a few
choices of the best so far; those left at a try follow along, since tries use earlier choices.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import Bool, Int
from tiler.modelling import Space
from tiler.search.task import Candidate, DeadEnd, Route, Task

SIZE = 768
PARENTS = 24
MAX_GENERATIONS = 24
PATIENCE = 3  # generations in a row that may gain under `_GAIN`
_GAIN = 0.002
_CHANGED = 0.1  # the share of a child's choices that get a value of their own, or another try
_FACTORS = (0, 0.2, 0.4, 0.8, 1), (0, 0.5, 0.9, 1.1, 3)  # quantiles of a new value over the old
_AT_TRY = np.iinfo(np.int64).min

Genes = Mapping[str, NDArray[np.int64]]


class Generation(Space):
    """Each choice is an array with a value for each child. The first children are the parents."""

    def __init__(
        self, task: Task, route: Route, random: "np.random.RandomState", steps: Genes, own: Genes
    ) -> None:
        self._pins = task.pins
        self._route = route
        self._random = random
        self._inherited = steps, own
        self._parents = len(next(iter(steps.values()), [0]))
        self._parent = np.arange(SIZE) % self._parents
        self.steps: dict[str, NDArray[np.int64]] = {}
        self.own: dict[str, NDArray[np.int64]] = {}
        self.values: dict[str, NDArray[np.int64]] = {}
        self.broken = np.zeros(SIZE)  # 0 for a legal child

    def choose(
        self,
        name: str,
        lo: Int,
        hi: Int,
        *,
        tries: Callable[[Int], Int] | None = None,
        count: int = 1,
        **_: Any,
    ) -> Int:
        step, own = (
            genes[name][self._parent] if name in genes else np.full(SIZE, start)
            for genes, start in zip(self._inherited, (0, _AT_TRY), strict=True)
        )
        if name in self._pins:
            listed = np.array([pin for pin in self._pins[name] if lo <= pin <= hi], np.int64)
            tries, count = listed.take, len(listed)
        elif tries is None:
            tries, count = (lambda k: lo + k), hi - lo + 1
        retried, moved = self._random.randint(self._parents, SIZE, (2, int(SIZE * _CHANGED)))
        step[retried], own[retried] = self._random.randint(count, size=len(retried)), _AT_TRY
        value = np.where(own == _AT_TRY, np.minimum(np.maximum(tries(step), lo), hi), own)
        if name not in self._pins:
            own[moved] = value[moved] = self._near(value[moved]).clip(lo, hi)
        self.steps[name], self.own[name], self.values[name] = step, own, value
        return value

    def _near(self, value: NDArray[np.int64]) -> NDArray[np.int64]:
        """Up to three times `value` but mostly close, and rounded to some power of two."""
        draw, roundness = self._random.random_sample((2, len(value)))
        wanted = np.maximum(value, 1) * np.interp(draw, *_FACTORS)
        unit = 1 << (np.frexp(wanted + 1)[1] * np.sqrt(roundness)).astype(np.int64)
        rounded: NDArray[np.int64] = np.rint(wanted / unit).astype(np.int64) * unit
        return rounded

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        value = self._route.take(name, options, tries)
        self.values[name] = np.full(SIZE, value)
        return value

    def require(self, rule: str, holds: Bool, advice: str = "") -> None:
        if holds is False:
            raise DeadEnd
        if holds is not True:
            self.broken += ~holds

    def fits(self, rule: str, need: Int, have: Int, unit: str = "B", advice: str = "") -> None:
        # Under 1 and ever less as it nears, so that shrinking step by step is a way downhill.
        self.broken += np.maximum(need - have, 0) / np.maximum(need, 1)


def evolve(task: Task, route: Route, steps: Genes) -> list[Candidate]:
    """Legal candidates, cheapest first. `steps` are the tries that the first parents take."""
    random = np.random.RandomState(0)  # unlike a Generator, the same in every NumPy
    own: Genes = {}
    record, waited = (np.inf, np.inf), 0
    for _ in range(MAX_GENERATIONS):
        children = Generation(task, route, random, steps, own)
        with np.errstate(all="ignore"):  # an illegal child may divide by zero
            cycles = np.broadcast_to(task.run(children).cost.cycles, SIZE)
        broken = children.broken + (cycles <= 0)
        order = np.lexsort((cycles, broken))
        # Children that cost the same are nearly always alike, and would crowd out the rest.
        best = order[np.diff(cycles[order], prepend=-1) != 0][:PARENTS]
        steps = {name: genes[best] for name, genes in children.steps.items()}
        own = {name: genes[best] for name, genes in children.own.items()}
        waited += 1
        if (broken[best[0]], cycles[best[0]] * (1 + _GAIN)) < record:
            record, waited = (broken[best[0]], cycles[best[0]]), 0
        if waited >= PATIENCE and not record[0]:
            break
    return [
        Candidate(cycles.item(i), {name: each.item(i) for name, each in children.values.items()})
        for i in best
        if not broken[i]
    ]
