"""A model bound to one problem, and the walk through its branches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cost_models.launch import Cost
from cost_models.socs import Soc
from tiler.errors import Infeasible, InvalidRequest, ModelError
from tiler.modelling import Plan, Space
from tiler.modelling.mistakes import mistake


class Task(NamedTuple):
    model: Callable[[Space, Any, Soc], Plan]
    problem: Any
    soc: Soc
    pins: Mapping[str, Sequence[int]]

    def run(self, space: Space) -> Plan:
        try:
            plan = self.model(space, self.problem, self.soc)
            if type(plan) is not Plan or type(plan.cost) is not Cost or not callable(plan.fields):
                raise ModelError("a model returns Plan(block_dim, a Cost, lambda: the fields)")
        except (DeadEnd, Infeasible, InvalidRequest):
            raise
        except Exception as error:
            raise mistake(error, self.model) from error
        return plan


class Candidate(NamedTuple):
    cycles: int
    choices: dict[str, int]


class DeadEnd(Exception):
    """Ends a run of the model that can give nothing."""

    def __init__(self, rule: str = "", reason: str = "") -> None:
        super().__init__(rule, reason)
        self.rule = rule
        self.reason = reason


class Route:
    """Which option each `branch` call takes. Iterating visits every route, depth first."""

    def __init__(self, pins: Mapping[str, Sequence[int]]) -> None:
        self._pins = pins
        self._left: dict[str, list[int]] = {}  # the current option is first

    def take(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        if name not in self._left:
            if name in self._pins:
                tries = [option for option in options if option in self._pins[name]]
            left = list(options if tries is None else tries)
            if not left:
                raise DeadEnd(f"pin.{name}", f"{name} can only be {', '.join(map(str, options))}")
            self._left[name] = left
        return self._left[name][0]

    def __iter__(self) -> Iterator["Route"]:
        yield self
        while self._left:
            name, left = self._left.popitem()
            if len(left) > 1:
                self._left[name] = left[1:]
                yield self
