"""The quick search of one branch, as nested loops that NumPy and C++ both carry out.

A stage loops over its own steps, for each candidate that the stage before it kept; the steps of
later stages are 0. Of equally cheap candidates the first wins.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from cost_models.ops import Bool, Int
from tiler.ir.expr import INT64_MAX, Expr, Scope, at_most, entry, inputs_of, larger, mixed, smaller
from tiler.ir.graph import Branch, Choice, Step
from tiler.ir.walk import Copier

BEAM = 8  # candidates that go on from one stage to the next
_SEED = 0x2545F4914F6CDD1D  # a hash that started at 0 would not tell (0, 1) from (1,)


@dataclass
class Level:
    """One loop, and the tests that can be made once its `steps` are known.

    A candidate goes on if all `filters` and `rules` hold, if no earlier one had its `fingerprint`,
    and if none of the `lower_bounds` shows that it cannot win. Only the first test changes the
    result.
    """

    name: str
    steps: list[Expr]
    count: Int = None  # without one, it is the level of the sizes or of the kept candidates
    filters: list[Bool] = field(default_factory=list)
    fingerprint: Int = None
    rules: list[tuple[str, Bool]] = field(default_factory=list)
    lower_bounds: list[Int] = field(default_factory=list)


class Stage(NamedTuple):
    """Two candidates with equal `cycles` and `identity` take only one place among those kept."""

    levels: list[Level]
    steps: list[Expr]  # its own, after those of the stages before it
    choices: dict[str, Int]
    cycles: Int
    identity: Int


def may_take(branch: Branch, pins: Mapping[str, Sequence[int]]) -> bool:
    """Whether the quick search runs this branch under these pins."""
    if not pins:
        return not branch.needs_pin
    return branch.needs_pin <= pins.keys() <= set(branch.order) and all(
        value in pins[name] for name, value in branch.taken.items() if name in pins
    )


def stages_of(
    branch: Branch, pins: Mapping[str, Sequence[int | str]], *, merged: bool = False
) -> list[Stage]:
    """A pin's value is a number, or the label of a parameter. A pin has no stage to wait for.

    `merged` makes one stage of the first two, for pins that no first try of the second one suits.
    """
    scope = Scope()
    pinned, pin_steps = {}, []
    for choice in branch.choices:
        if values := pins.get(choice.name):
            table = [
                scope.parameter(value, -INT64_MAX, INT64_MAX) if isinstance(value, str) else value
                for value in values
            ]
            step = scope.variable(f"pin of {choice.name}", 0, len(table) - 1)
            pinned[choice.name] = entry(step, *table)
            pin_steps += [Step(choice.name, step, len(table), 0)] if table[1:] else []
    free = [choice for choice in branch.choices if choice.name not in pinned]
    used = reduce(or_, (inputs_of(choice.tried) | inputs_of(choice.keep) for choice in free), 0)
    for step in reversed(branch.steps):
        used |= inputs_of(step.count) if step.variable.inputs & used else 0
    steps = [step for step in branch.steps if step.variable.inputs & used]

    stages: list[Stage] = []
    tested: set[str] = set()
    numbers = sorted({0, *(step.stage for step in steps)})
    for number in numbers[merged and len(numbers) > 1 :]:
        levels = [Level("sizes", [])]
        if stages:
            levels.append(Level("kept candidates", stages[-1].steps))
        else:
            levels += [Level(step.name, [step.variable], step.count) for step in pin_steps]
        copy = Copier(scope)
        for step in branch.steps:
            if step.stage > number or not step.variable.inputs & used:
                copy.bind(step.variable, 0)
        choices, filters = _bind_choices(branch, pinned, copy)
        own = [
            step for step in steps if step.stage == number or (step.stage < number and not stages)
        ]
        levels += [Level(step.name, [copy(step.variable)], copy(step.count)) for step in own]

        for holds in filters:
            if _is_new(holds, tested):
                _level_of(holds, levels).filters.append(holds)
        for rule in branch.rules:
            if _is_new(holds := copy(rule.holds), tested):
                _level_of(holds, levels).rules.append((rule.name, holds))
        for cycles in map(copy, branch.lower_bounds):
            _level_of(cycles, levels).lower_bounds.append(cycles)
        digest = _add_fingerprints(levels, branch, choices, pinned, copy)
        known = [step for level in levels for step in level.steps]
        # After the first stage, equal costs nearly always mean tilings that differ in nothing that
        # matters, and those would crowd out the rest.
        stages.append(Stage(levels, known, choices, copy(branch.cycles), 0 if stages else digest))
    return stages


def _bind_choices(
    branch: Branch, pinned: Mapping[str, Int], copy: Copier
) -> tuple[dict[str, Int], list[Bool]]:
    """Each choice's value in terms of the steps, and the conditions for trying those values."""
    values, filters = {}, []
    for choice in branch.choices:
        if choice.name in pinned:
            pin, lo, hi = pinned[choice.name], copy(choice.lo), copy(choice.hi)
            filters += [at_most(lo, pin), at_most(pin, hi)]
            values[choice.name] = smaller(larger(pin, lo), hi)
        else:
            values[choice.name] = copy(choice.tried)
        copy.bind(choice.variable, values[choice.name])
        if choice.name not in pinned:
            filters.append(copy(choice.keep))
    return values, filters


def _is_new(holds: Bool, tested: set[str]) -> bool:
    """Whether a condition can fail, and has not been tested in this stage or an earlier one."""
    if type(holds) is not Expr:
        return not holds
    new = holds.name not in tested
    tested.add(holds.name)
    return new


def _depth_of(value: Int, levels: list[Level]) -> int:
    inputs = inputs_of(value)
    for depth in range(len(levels) - 1, 0, -1):
        if any(step.inputs & inputs for step in levels[depth].steps):
            return depth
    return 0


def _level_of(value: Int, levels: list[Level]) -> Level:
    return levels[_depth_of(value, levels)]


def _add_fingerprints(
    levels: list[Level],
    branch: Branch,
    values: Mapping[str, Int],
    pinned: Mapping[str, Int],
    copy: Copier,
) -> Int:
    """Hashes all that inner loops can see of a candidate, since many tries give equal values.

    That is the choices made so far, and the steps that the others have yet to read. It returns the
    hash of all choices.
    """

    def reads(choice: Choice) -> int:
        """The steps that its tries read directly. A choice with none follows from the others."""
        if choice.name in pinned:
            return inputs_of(pinned[choice.name])
        read = inputs_of(choice.tried) | inputs_of(choice.keep)
        direct = [step.variable for step in branch.steps if step.variable.inputs & read]
        return reduce(or_, (inputs_of(copy(variable)) for variable in direct), 0)

    choices = [
        (values[c.name], _depth_of(values[c.name], levels), reads(c)) for c in branch.choices
    ]
    digest: Int = _SEED
    steps: list[Expr] = []
    for depth, level in enumerate(levels):
        steps += level.steps
        made = [value for value, at, read in choices if at == depth and read]
        digest = reduce(mixed, made, digest)
        to_read = reduce(or_, (read for _, at, read in choices if at > depth), 0)
        if made and level.count is not None and not level.steps[0].inputs & to_read:
            level.fingerprint = reduce(mixed, [s for s in steps if s.inputs & to_read], digest)
    return digest
