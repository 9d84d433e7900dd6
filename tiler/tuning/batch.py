"""Runs a model on many tilings at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import Bool, Int
from tiler.modelling import Plan, Space
from tiler.modelling.space import Advice
from tiler.search.task import Task


class Batch(Space):
    """Legal tilings of one branch, side by side in arrays."""

    def __init__(self, columns: Mapping[str, NDArray[np.int64]]) -> None:
        self._columns = columns

    def plan(self, task: Task) -> Plan:
        with np.errstate(divide="ignore"):  # a model may divide by zero in a term that it discards
            return task.run(self)

    def choose(self, name: str, lo: Int, hi: Int, **_: Any) -> Int:
        column = self._columns[name]
        # As in the grid, a choice with one value is a plain int.
        return column if np.ptp(column) else column.item(0)

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        return self._columns[name].item(0)

    def require(self, rule: str, holds: Bool, advice: Advice = "") -> None:
        """The members are known to be legal."""
