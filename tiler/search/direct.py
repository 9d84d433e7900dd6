"""The quick search with no graph: the model itself runs on arrays, each step on its own axis.

A trace costs as much as ten of these searches. So this one answers the first requests of each
kind, and models that cannot be traced with symbolic sizes. It finds what the graph's search does.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any

import numpy as np

from cost_models.ops import Bool, Int, lookup, maximum, minimum, where
from tiler.errors import ModelError
from tiler.ir.arrays import Column
from tiler.ir.node import INT64_MAX
from tiler.modelling import Plan
from tiler.modelling.space import Advice, Tries
from tiler.search.task import Candidate, DeadEnd, Task
from tiler.search.tracing import MAX_UNGUIDED, Tracer

_MOST_CANDIDATES = 1 << 15


class Unsuited(ModelError):
    """The search has stages, pinned choices, many candidates or a mistake: leave it to a graph."""


def search_directly(task: Task, under: int = INT64_MAX) -> Candidate | None:
    direct = Direct()
    direct.record = under
    try:
        with np.errstate(all="ignore"):  # an illegal candidate may divide by zero
            direct.trace(lambda: direct.start(task))
    except ModelError:
        raise Unsuited from None
    return direct.best


@lru_cache(maxsize=1024)
def _steps(count: int, axis: int) -> Column:
    steps = np.arange(count).reshape((count,) + (1,) * axis)
    steps.flags.writeable = False
    return steps


class Direct(Tracer):
    """Runs the model on arrays. It inherits only the walk through the model's branches."""

    best: Candidate | None = None
    record = INT64_MAX  # the cycles to beat

    def start(self, task: Task) -> Task:
        self._shape: tuple[int, ...] = ()
        self._values: dict[str, Int] = {}
        self._legal: Bool = True
        return task

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        value = self._values[name] = super().branch(name, options, tries)
        self.require(name, name in self._pins or name not in self._branch.needs_pin)
        return value

    def step(self, name: str, count: Int, stage: int = 0) -> Int:
        most = count if type(count) is int else int(np.max(count))
        self.require(name, most > 0)
        step: Int = 0
        if most > 1:
            step, self._shape = _steps(most, len(self._shape)), (most, *self._shape)
            if stage or prod(self._shape) > _MOST_CANDIDATES:
                raise Unsuited
        if type(count) is not int:
            self.require(name, within := step < count)
            step = step * within  # a step past its own count might index past a table
        return step

    def choose(
        self,
        name: str,
        lo: Int,
        hi: Int,
        *,
        tries: Tries | None = None,
        count: Int = 1,
        keep: Callable[[Int], Bool] | None = None,
        stage: int = 0,
        rule: str = "",
    ) -> Int:
        plain = type(lo) is int and type(hi) is int
        if name in self._pins or not plain or (tries is None and hi - lo >= MAX_UNGUIDED):
            raise Unsuited
        self.require(name, lo <= hi)
        if tries is None:
            tries, count = (lambda k: lo + k), hi - lo + 1
        elif not callable(tries):
            count, tries = len(tries), partial(lookup, table=tries)
        shape, legal = self._shape, self._legal
        value = minimum(maximum(tries(self.step(name, count, stage)), lo), hi)
        kept: Bool = keep(value) if keep else True
        if (
            self._shape is not shape
            and (keep or shape)
            and self._legal is legal
            and _is_own(value, self._shape)
        ):
            # Values that no earlier choice bears on can be thinned now, which shrinks the grid.
            if _is_own(kept, self._shape):
                value, kept = value[kept.ravel() != 0], True
            if kept is True and shape:
                value = np.array(list(dict.fromkeys(value.ravel().tolist())))
            value = value.reshape((-1,) + (1,) * len(shape))
            self._shape = (len(value), *shape)
            self.require(name, len(value) > 0)
        self.require(name, kept)
        self._values[name] = value
        self._branch.order.append(name)
        return value

    def require(self, rule: str, holds: Bool, advice: Advice = "") -> None:
        if type(holds) is np.ndarray:
            self._legal = holds if self._legal is True else np.logical_and(self._legal, holds)
        elif not holds:
            raise DeadEnd

    def fits(self, rule: str, need: Int, have: Int, unit: str = "B", advice: Advice = "") -> None:
        self.require(rule, need <= have)

    def at_least(self, cycles: Callable[[], Int]) -> None:
        if self.record < INT64_MAX and not np.count_nonzero(self._legal & (cycles() < self.record)):
            raise DeadEnd

    def _cycles(self, task: Task, plan: Plan) -> Int:
        costs = np.asarray(where(self._legal, plan.cost.cycles, INT64_MAX))
        if costs.dtype != np.int64:
            raise ModelError("the cost must be an int")
        # Ties go to the lowest first step, then the lowest second, and so on. `argmin` does that
        # once the first step is the first axis.
        costs = costs.reshape((1,) * (len(self._shape) - costs.ndim) + costs.shape).T
        cycles = costs.item(first := costs.argmin())
        if cycles < self.record:
            self.record = cycles
            place = np.unravel_index(first, costs.shape)[::-1]
            self.best = Candidate(cycles, {n: _at(v, place) for n, v in self._values.items()})
        return cycles


def _is_own(values: Any, shape: tuple[int, ...]) -> bool:
    """Whether `values` vary along the newest axis alone."""
    return (
        type(values) is np.ndarray
        and values.ndim == len(shape)
        and len(values) == values.size == shape[0]
    )


def _at(values: Int, place: tuple[Any, ...]) -> int:
    if type(values) is not np.ndarray:
        return int(values)
    axes = zip(place[len(place) - values.ndim :], values.shape, strict=True)
    return int(values[tuple([index if length > 1 else 0 for index, length in axes])])
