"""Brute force: a model run on every value of its choices, as the other searches' yardstick."""

from collections.abc import Mapping
from typing import Any

from cost_models.ops import Int
from tiler.request import Request
from tiler.search.grid import Goal, search_branches
from tiler.search.tracing import Tracer
from tiler.solver.building import task_of


class _Everything(Tracer):
    """Tries the choices in `ranges` over all of their range, and the rest as the model does."""

    ranges: Mapping[str, range]

    def choose(self, name: str, lo: Int, hi: Int, **how: Any) -> Int:
        if (values := self.ranges.get(name)) is not None:
            count = min(len(values), (hi - values.start) // values.step + 1)
            how = {"tries": lambda k: values.start + k * values.step, "count": count}
        return super().choose(name, lo, hi, **how)


def least_cycles(request: Request, ranges: Mapping[str, range]) -> int | None:
    """The cost of the best legal tiling of a one-stage model, if there is any."""
    task, tracer = task_of(request), _Everything()
    tracer.ranges = ranges
    found = search_branches(tracer.trace(lambda: task).branches, {}, Goal(task.pins))
    return found[0].cycles if found else None
