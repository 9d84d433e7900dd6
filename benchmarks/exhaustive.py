"""Brute force: a model run on every value of its choices, as the other searches' yardstick."""

from collections.abc import Mapping
from typing import Any

from cost_models.ops import Int
from tiler.request import Request
from tiler.search.grid import Grid
from tiler.search.task import DeadEnd, Route
from tiler.solver.building import task_of

_NO_BOUND = (1 << 63) - 1


class _Everything(Grid):
    """Takes the choices in `ranges` over all of their range, and the rest as the grid does."""

    ranges: Mapping[str, range]

    def choose(self, name: str, lo: Int, hi: Int, **how: Any) -> Int:
        if (values := self.ranges.get(name)) is not None:
            count = min(len(values), (hi - values.start) // values.step + 1)
            how = {"tries": lambda k: values.start + k * values.step, "count": count}
        return super().choose(name, lo, hi, **how)


def least_cycles(request: Request, ranges: Mapping[str, range]) -> int | None:
    """The cost of the best legal tiling of a one-stage model, if there is any."""
    task, costs = task_of(request), []
    for route in Route(task.pins):
        grid = _Everything(task, route, 0, {}, _NO_BOUND)
        grid.ranges = ranges
        try:
            costs += [cost for cost, _ in grid.ranked(task.run(grid).cost.cycles, 1)]
        except DeadEnd:
            continue
    return min(costs, default=None)
