"""Explains a branch that has no tiling by a smallest set of rules that cannot all hold."""

from collections.abc import Collection

from cost_models.ops import Int, maximum
from tiler.ir.exact import value_at
from tiler.search.cpsat import Outcome, minimise
from tiler.search.formulation import Formulation
from tiler.search.task import DeadEnd
from tiler.search.tracing import describe

_WORK = 0.1  # for each of the small solves below


def find_conflict(branch: Formulation) -> list[DeadEnd]:
    names = list(dict.fromkeys(rule.name for rule in branch.rules))
    conflict = names
    # Pins go first, so that they are blamed only where the request has a tiling without them.
    for name in sorted(names, key=lambda name: not name.startswith("pin.")):
        rest = [other for other in conflict if other != name]
        outcome = _solve(branch, 0, rest)
        if outcome.values is None and outcome.proved:
            conflict = rest
    return [DeadEnd(name, _reason(branch, name, names, conflict)) for name in conflict]


def _solve(branch: Formulation, objective: Int, names: Collection[str]) -> Outcome:
    rules = [rule.holds for rule in branch.rules if rule.name in names]
    return minimise(objective, branch.variables, rules, work=_WORK)


def _reason(branch: Formulation, name: str, names: list[str], conflict: list[str]) -> str:
    rules = [rule for rule in branch.rules if rule.name == name]
    all_others = [other for other in names if other != name]
    if name.startswith("pin."):
        return _nearest_pin(branch, name.removeprefix("pin."), all_others)
    if rules[0].amounts is None:
        return describe(rules[0])
    shortfalls = [rule.amounts[0] - rule.amounts[1] for rule in rules if rule.amounts]
    worst = shortfalls[0]
    for shortfall in shortfalls[1:]:
        worst = maximum(worst, shortfall)
    for others in (all_others, [other for other in conflict if other != name]):
        if (values := _solve(branch, worst, others).values) is not None:
            rule = min(rules, key=lambda rule: value_at(rule.holds, values))
            return describe(
                rule, *(value_at(amount, values) for amount in (rule.amounts or ())[:2])
            )
    return describe(rules[0])


def _nearest_pin(branch: Formulation, choice: str, others: list[str]) -> str:
    variable, pinned = branch.variables[choice], branch.pins[choice][0]
    values = _solve(branch, maximum(variable - pinned, pinned - variable), others).values
    instead = "dropping it is not enough" if values is None else f"{values[choice]} would work"
    return f"{choice} is pinned to {', '.join(map(str, branch.pins[choice][:8]))}; {instead}"
