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
from tiler.ir.expr import Expr, Scope
from tiler.ir.graph import Branch, Choice
from tiler.ir.node import INT64_MAX, inputs_of
from tiler.ir.operations import at_most, entry, larger, mixed, smaller
from tiler.ir.walk import Copier, nodes_of

BEAM = 8  # candidates that go on from one stage to the next
_SEED = 0x2545F4914F6CDD1D  # a hash that started at 0 would not tell (0, 1) from (1,)


@dataclass
class Level:
    """One loop, and the tests that can be made once its `steps` are known.

    A candidate goes on if all `filters` and `rules` hold, if no earlier one had its `fingerprint`,
    and if none of the `lower_bounds` shows that it cannot win. The last two only save time:
    they do not change the result.
    """

    name: str
    steps: list[Expr]
    # None for the outermost levels: the sizes, and the last stage's beam
    count: Int = None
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
    branch: Branch, pins: Mapping[str, Sequence[int | str]], scope: Scope, *, merged: bool = False
) -> list[Stage]:
    """The branch's stages, with their nodes in `scope`, which must be new.

    A pin's value is a number or a parameter's label, known from stage 0.
    `merged` makes one stage of the first two. Under a pin, the first stage alone may find nothing
    legal, since it takes only the first try of each later choice.
    """
    pinned, pin_loops = _pinned_values(branch, pins, scope)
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
            levels += pin_loops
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
        waiting = _waiting(branch, pinned, number)
        for cycles in (copy(each) for each in branch.lower_bounds if not inputs_of(each) & waiting):
            _level_of(cycles, levels).lower_bounds.append(cycles)
        digest = _add_fingerprints(levels, branch, free, choices, copy, number)
        known = [step for level in levels for step in level.steps]
        # After the first stage, equal costs nearly always mean tilings that differ in nothing that
        # matters, and those would crowd out the rest.
        stages.append(Stage(levels, known, choices, copy(branch.cycles), 0 if stages else digest))
    return stages


def _pinned_values(
    branch: Branch, pins: Mapping[str, Sequence[int | str]], scope: Scope
) -> tuple[dict[str, Int], list[Level]]:
    """The value of each pinned choice, and a loop for each that has several."""
    values, loops = {}, []
    for name in (choice.name for choice in branch.choices if choice.name in pins):
        table = [
            scope.parameter(pin, -INT64_MAX, INT64_MAX) if isinstance(pin, str) else pin
            for pin in pins[name]
        ]
        step = scope.variable(f"pin of {name}", 0, len(table) - 1)
        values[name] = entry(step, *table)
        loops += [Level(name, [step], len(table))] if table[1:] else []
    return values, loops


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


def _waiting(branch: Branch, pinned: Mapping[str, Int], stage: int) -> int:
    """The variables that a later stage may still change, as bits of `Expr.inputs`."""
    bits = sum(step.variable.inputs for step in branch.steps if step.stage > stage)
    for choice in branch.choices:
        if choice.name not in pinned and inputs_of(choice.tried) & bits:
            bits |= choice.variable.inputs
    return bits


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
    free: list[Choice],
    values: Mapping[str, Int],
    copy: Copier,
    stage: int,
) -> Int:
    """Hashes all that inner loops can see of a candidate, since many tries give equal values.

    That is the choices made so far, and what the tries of the others take from the steps so far.
    It returns the hash of all choices.
    """
    steps = sum(step.variable.inputs for step in branch.steps if step.stage <= stage)
    # A choice whose tries read no step follows from the others, and need not be hashed.
    implied = {choice.name for choice in free if not inputs_of(choice.tried) & steps}
    tried = {choice.name for choice in free}
    depths = {name: _depth_of(value, levels) for name, value in values.items()}
    digest: Int = _SEED
    for depth, level in enumerate(levels):
        made = [values[name] for name in values if depths[name] == depth and name not in implied]
        digest = reduce(mixed, made, digest)
        if level.count is None or level.name in values.keys() - tried:
            continue
        later = [choice for choice in branch.choices if depths[choice.name] > depth]
        inner = [step for step in branch.steps if _depth_of(copy(step.variable), levels) > depth]
        unknown = sum(c.variable.inputs for c in later) + sum(s.variable.inputs for s in inner)
        read = [v for c in later if c.name in tried for v in (c.tried, c.keep)]
        read += [step.count for step in inner]
        taken = {
            value.name: value
            for value in map(copy, _known_parts(read, unknown, steps))
            if type(value) is Expr
        }
        if level.steps[0].name not in taken and (made or taken):
            level.fingerprint = reduce(mixed, taken.values(), digest)
    return digest


def _known_parts(values: list[Int], unknown: int, steps: int) -> list[Expr]:
    """The largest parts of `values` that read some of `steps` and nothing `unknown`."""
    open_nodes = [node for node in nodes_of(values) if node.inputs & unknown]
    parts = [*values, *(arg for node in open_nodes for arg in node.args)]
    return [part for part in parts if inputs_of(part) & steps and not inputs_of(part) & unknown]
