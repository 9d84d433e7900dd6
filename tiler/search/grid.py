"""The quick search: each choice is a NumPy array of the values worth trying, on its own axis.

Of equally cheap candidates the first wins: the earliest branch, then the earliest value of the
first choice, and so on. A model with stages is searched one at a time, and under pins
`evolution.py` then goes on from the best.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import Bool, Int, maximum, minimum
from tiler.errors import InvalidRequest, ModelError
from tiler.modelling import Space
from tiler.search.evolution import evolve
from tiler.search.task import Candidate, DeadEnd, Route, Task

MAX_UNGUIDED = 4096  # values of a choice that has no `tries`
MAX_CANDIDATES = 1 << 20
BEAM = 8  # candidates that go on from one stage to the next
_ALIKE = 16  # the most candidates of one cost that the beam allows for
_ILLEGAL = np.iinfo(np.int64).max


@lru_cache(maxsize=1024)
def _steps(count: int, axis: int) -> NDArray[np.int64]:
    steps = np.arange(count, dtype=np.int64).reshape((count,) + (1,) * axis)
    steps.flags.writeable = False
    return steps


class Grid(Space):
    """One stage of one branch. Axes count from the right; `settled` steps share the first."""

    def __init__(
        self, task: Task, route: Route, stage: int, settled: Mapping[str, Int], bound: int
    ) -> None:
        self._pins = task.pins
        self._route = route
        self._stage = stage
        self._settled = settled
        self._bound = bound
        self._axes = 1 if settled else 0
        self._size = BEAM if settled else 1
        self._legal: Bool = True
        self.values: dict[str, Int] = {}
        self.steps: dict[str, Int] = dict(settled)
        self.next_stage: int | None = None

    def choose(
        self,
        name: str,
        lo: Int,
        hi: Int,
        *,
        tries: Callable[[Int], Int] | None = None,
        count: int = 1,
        keep: Callable[[Int], Bool] | None = None,
        stage: int = 0,
        rule: str = "",
    ) -> Int:
        if type(lo) is not int or type(hi) is not int:
            raise ModelError(f"the bounds of {name} must be ints that depend on no other choice")
        listed = None
        if name in self._pins:
            listed = np.array([pin for pin in self._pins[name] if lo <= pin <= hi], np.int64)
            stage = 0  # a pin has no good default to wait at
        elif tries is None:
            if hi - lo >= MAX_UNGUIDED:
                raise ModelError(f"{name} has {hi - lo + 1} values; say which are worth `tries`")
            listed = np.arange(lo, hi + 1)
        elif keep is not None:
            listed = np.minimum(np.maximum(tries(_steps(count, 0)), lo), hi)
        if listed is not None:
            if keep is not None and name not in self._pins:
                listed = listed[keep(listed)]
            count = len(listed)
        if count < 1 or lo > hi:
            raise DeadEnd
        step = self._step(name, count, stage) if count > 1 else 0
        if listed is not None:
            value = listed.item(step) if type(step) is int else listed[step]
        elif tries is not None:
            value = minimum(maximum(tries(step), lo), hi)
        self.values[name] = value
        return value

    def _step(self, name: str, count: int, stage: int) -> Int:
        if stage < self._stage:
            return self._settled[name]
        if stage > self._stage:
            self.next_stage = min(stage, self.next_stage or stage)
            return 0
        self._size *= count
        if self._size > MAX_CANDIDATES:
            raise InvalidRequest(
                "pin", f"makes over {MAX_CANDIDATES} candidates; list fewer values"
            )
        step = self.steps[name] = _steps(count, self._axes)
        self._axes += 1
        return step

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        value = self.values[name] = self._route.take(name, options, tries)
        return value

    def require(self, rule: str, holds: Bool, advice: str = "") -> None:
        if holds is False:
            raise DeadEnd
        if holds is not True:
            self._legal = holds if self._legal is True else self._legal & holds

    def at_least(self, cycles: Callable[[], Int]) -> None:
        if self._bound != _ILLEGAL and not np.count_nonzero(self._legal & (cycles() < self._bound)):
            raise DeadEnd

    def _costs(self, cycles: Int) -> NDArray[np.int64]:
        if self._legal is not True:
            cycles = np.where(self._legal, cycles, _ILLEGAL)
        # Transposed, the first choice is the most significant, which is the rule for ties.
        return np.asarray(cycles).T

    def ranked(self, cycles: Int, limit: int) -> list[tuple[int, tuple[int, ...]]]:
        """The cost and index of the cheapest legal candidates, best first."""
        costs = self._costs(cycles)
        order = [int(costs.argmin())] if limit == 1 else _lowest(costs.ravel(), limit).tolist()
        found = []
        for flat in order:
            cost, index = costs.item(flat), []
            for length in costs.shape[::-1]:
                flat, position = divmod(flat, length)
                index.append(position)
            if cost != _ILLEGAL:
                found.append((cost, (0,) * (self._axes - len(index)) + tuple(index)))
        return found

    def beam(self, cycles: Int) -> dict[str, Int] | None:
        """The steps of the candidates that go on, or None if all are illegal."""
        costs = self._costs(cycles)
        flat = costs.ravel()
        places = _lowest(flat, _ALIKE * BEAM)
        if not len(places):
            return None
        if self._stage:  # tries that use earlier choices often coincide, and would fill the beam
            places = places[np.unique(flat[places], return_index=True)[1]]
        shape = costs.shape + (1,) * (self._axes + 1 - costs.ndim)
        index = np.unravel_index(places[:BEAM], shape)
        return {name: steps.ravel()[index[steps.ndim - 1]] for name, steps in self.steps.items()}


def _lowest(costs: NDArray[np.int64], limit: int) -> NDArray[np.intp]:
    """The places of the lowest `limit` legal costs, in a stable order, without sorting the rest."""
    last = min(limit, len(costs)) - 1
    places = np.flatnonzero(costs <= min(np.partition(costs, last)[last], _ILLEGAL - 1))
    return places[costs[places].argsort(kind="stable")[:limit]]


def _pick(arrays: Mapping[str, Any], index: tuple[int, ...]) -> dict[str, int]:
    picked = {}
    for name, array in arrays.items():
        if type(array) is int:
            picked[name] = array
        else:
            flat = 0
            for length, position in zip(array.shape, index[len(index) - array.ndim :], strict=True):
                if length > 1:
                    flat = flat * length + position
            picked[name] = int(array.item(flat))
    return picked


def _search_route(task: Task, route: Route, limit: int, bound: int) -> list[Candidate]:
    found: list[Candidate] = []
    settled: dict[str, Int] = {}
    grid, staged = Grid(task, route, 0, settled, bound), False
    while True:
        cycles = task.run(grid).cost.cycles
        if not task.pins.keys() <= grid.values.keys():
            raise DeadEnd
        last = grid.next_stage is None
        if last or limit > 1:
            ranked = grid.ranked(cycles, limit)
            found += [Candidate(cost, _pick(grid.values, index)) for cost, index in ranked]
        if last and not (staged and task.pins):
            return found
        beam = grid.beam(cycles)
        if grid.next_stage is None or beam is None:
            # Earlier stages ran under first tries that know nothing of the pins.
            found += evolve(task, route, beam or settled)
            return sorted(found, key=lambda candidate: candidate.cycles)
        settled, staged = beam, True
        grid = Grid(task, route, grid.next_stage, settled, _ILLEGAL)


def best_of_grid(task: Task) -> Candidate | None:
    best = None
    for route in Route(task.pins):
        try:
            found = _search_route(task, route, 1, best.cycles if best else _ILLEGAL)
        except DeadEnd:
            continue
        if found and (best is None or found[0].cycles < best.cycles):
            best = found[0]
    return best


def grid_candidates(task: Task, limit: int) -> list[Candidate]:
    """Up to `limit` distinct legal candidates, cheapest first."""
    found: list[Candidate] = []
    for route in Route(task.pins):
        try:
            found += _search_route(task, route, limit, _ILLEGAL)
        except DeadEnd:
            continue
    distinct = {tuple(candidate.choices.items()): candidate for candidate in found}
    return sorted(distinct.values(), key=lambda candidate: candidate.cycles)[:limit]
