"""A task's graph as CP-SAT takes it: each choice is a variable over its whole domain."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cost_models.ops import Int
from tiler.ir.expr import Expr
from tiler.ir.graph import Branch, Choice, Rule
from tiler.search.task import DeadEnd, Task
from tiler.search.tracing import trace


class Formulation(NamedTuple):
    """One branch, with the options that it takes. A pin is a rule like any other."""

    branches: dict[str, int]
    variables: dict[str, Expr]
    rules: list[Rule]
    cycles: Int
    pins: Mapping[str, Sequence[int]]


def formulate(task: Task) -> tuple[list[Formulation], list[DeadEnd]]:
    """Each branch that may have a tiling, and why each of the others has none."""
    branches, dead = trace(task)
    alive = []
    for branch in sorted(branches, key=lambda branch: branch.places):
        try:
            alive.append(_formulation(branch, task.pins))
        except DeadEnd as end:
            dead.append(end)
    return alive, dead


def _formulation(branch: Branch, pins: Mapping[str, Sequence[int]]) -> Formulation:
    pinned = [
        _pin_rule(choice, pins[choice.name]) for choice in branch.choices if choice.name in pins
    ]
    variables = {choice.name: choice.variable for choice in branch.choices}
    return Formulation(branch.taken, variables, pinned + branch.rules, branch.cycles, pins)


def _pin_rule(choice: Choice, pins: Sequence[int]) -> Rule:
    name, variable, lo, hi = choice[:4]
    if not any(lo <= pin <= hi for pin in pins):
        raise DeadEnd(
            choice.rule or f"pin.{name}",
            f"{name} is pinned to {pins[0]} but ranges from {lo} to {hi}; "
            f"the nearest in range is {min(max(pins[0], lo), hi)}",
        )
    return Rule(f"pin.{name}", sum(variable == pin for pin in pins) >= 1)
