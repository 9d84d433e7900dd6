"""The space in which each choice is a variable over its whole domain."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cost_models.ops import Bool, Int
from tiler.ir.expr import Expr
from tiler.modelling import Space
from tiler.search.task import DeadEnd, Route, Task


class Rule(NamedTuple):
    name: str
    holds: Bool
    advice: str = ""
    amounts: tuple[Int, Int, str] | None = None  # of a capacity: need, have, unit


class Formulation(Space):
    """One branch of a model as variables, rules and a cost. A pin is a rule like any other."""

    def __init__(self, task: Task, route: Route) -> None:
        self.pins = task.pins
        self._route = route
        self.branches: dict[str, int] = {}
        self.variables: dict[str, Expr] = {}
        self.rules: list[Rule] = []
        self.cycles: Int = task.run(self).cost.cycles
        for name in task.pins.keys() - self.variables.keys() - self.branches.keys():
            raise DeadEnd(f"pin.{name}", f"there is no choice {name} with {self.branches}")

    def choose(self, name: str, lo: Int, hi: Int, *, rule: str = "", **_: Any) -> Int:
        if lo > hi:
            raise DeadEnd(rule or name, f"{name} needs at least {lo} and can have at most {hi}")
        variable = self.variables[name] = Expr("var", (name,), lo, hi)
        if pins := self.pins.get(name):
            if not any(lo <= pin <= hi for pin in pins):
                nearest = min(max(pins[0], lo), hi)
                raise DeadEnd(
                    rule or f"pin.{name}",
                    f"{name} is pinned to {pins[0]} but ranges from {lo} to {hi}; "
                    f"the nearest in range is {nearest}",
                )
            self.rules.append(Rule(f"pin.{name}", sum(variable == pin for pin in pins) >= 1))
        return variable

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        value = self.branches[name] = self._route.take(name, options)
        return value

    def require(self, rule: str, holds: Bool, advice: str = "") -> None:
        self._add(Rule(rule, holds, advice))

    def fits(self, rule: str, need: Int, have: Int, unit: str = "B", advice: str = "") -> None:
        self._add(Rule(rule, need <= have, advice, (need, have, unit)))

    def _add(self, rule: Rule) -> None:
        if isinstance(rule.holds, Expr):
            self.rules.append(rule)
        elif not rule.holds:
            if rule.amounts and isinstance(rule.amounts[0], Expr):
                self.rules.append(rule)  # so that the least amount that would work is found
            else:
                raise DeadEnd(rule.name, describe(rule, *(rule.amounts or ())[:2]))


def describe(rule: Rule, need: Int = None, have: Int = None) -> str:
    """Why a rule fails, and what would work."""
    parts = [rule.advice] if rule.advice else []
    if rule.amounts and need is not None:
        parts.insert(0, f"needs {need} {rule.amounts[2]}, has {have}")
    return "; ".join(parts) or "does not hold"


def formulate(task: Task) -> tuple[list[Formulation], list[DeadEnd]]:
    """Each branch that may have a tiling, and why each of the others has none."""
    alive, dead = [], []
    for route in Route(task.pins):
        try:
            alive.append(Formulation(task, route))
        except DeadEnd as end:
            dead.append(end)
    return alive, dead
