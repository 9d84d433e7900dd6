"""The space in which each choice is a loop over the values that the grid would try."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cost_models.ops import Bool, Int, lookup, maximum, minimum
from tiler.errors import InvalidRequest
from tiler.ir.expr import Expr, bounds
from tiler.modelling import Space
from tiler.search.symbolic import Rule, describe
from tiler.search.task import DeadEnd, Route, Task

MAX_STEPS = 4096  # of one loop


@dataclass
class Loop:
    """`step` counts up to `count`. With `keep`, only the steps for which that holds are run."""

    name: str
    step: Expr
    count: Int
    keep: Bool = True


@dataclass
class Nest:
    loops: list[Loop] = field(default_factory=list)
    rules: list[tuple[str, Bool]] = field(default_factory=list)
    lower_bounds: list[Int] = field(default_factory=list)
    ub_bytes: Int = 0
    choices: set[str] = field(default_factory=set)


class Loops(Space):
    def __init__(self, task: Task, route: Route) -> None:
        self._pins = task.pins
        self._route = route
        self.nest = Nest()

    def choose(
        self,
        name: str,
        lo: Int,
        hi: Int,
        *,
        tries: Callable[[Int], Int] | None = None,
        count: Int = 1,
        keep: Callable[[Int], Bool] | None = None,
        stage: int = 0,
        rule: str = "",
    ) -> Int:
        self.nest.choices.add(name)
        if stage:
            raise InvalidRequest(
                "kernel", "is searched by stages, which generated code is not; emit a --table"
            )
        self.require(rule or name, lo <= hi)
        if pins := self._pins.get(name):
            value = lookup(self._step(name, len(pins)), pins)
            self.require(f"pin.{name}", (lo <= value) & (value <= hi))
            return value
        step = self._step(name, hi - lo + 1 if tries is None else count)
        value = lo + step if tries is None else minimum(maximum(tries(step), lo), hi)
        if keep is not None and isinstance(step, Expr):
            self.nest.loops[-1].keep = keep(value)
        elif keep is not None:
            self.require(name, keep(value))
        return value

    def _step(self, name: str, count: Int) -> Int:
        most = bounds(count)[1]
        if most > MAX_STEPS:
            raise InvalidRequest("kernel", f"would try up to {most} values of {name} at run time")
        self.require(name, count >= 1)
        if most == 1:
            return 0
        step = Expr("var", (f"k{len(self.nest.loops)}",), 0, most - 1)
        self.nest.loops.append(Loop(name, step, count))
        return step

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        self.nest.choices.add(name)
        return self._route.take(name, options, tries)

    def require(self, rule: str, holds: Bool, advice: str = "") -> None:
        if isinstance(holds, Expr):
            self.nest.rules.append((rule, holds))
        elif not holds:
            raise DeadEnd(rule, advice)

    def fits(self, rule: str, need: Int, have: Int, unit: str = "B", advice: str = "") -> None:
        if rule == "ub_capacity":
            self.nest.ub_bytes = maximum(self.nest.ub_bytes, need)
        reason = describe(Rule(rule, False, advice, (need, have, unit)), bounds(need)[0], have)
        self.require(rule, need <= have, reason)

    def at_least(self, cycles: Callable[[], Int]) -> None:
        self.nest.lower_bounds.append(cycles())
