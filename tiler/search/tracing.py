"""Runs a model on symbols, once for each of its branches, to get its graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cost_models.ops import Bool, Int, lookup
from tiler.errors import Infeasible, InvalidRequest, ModelError
from tiler.ir.expr import Expr, Scope, integer
from tiler.ir.graph import Branch, Choice, Rule, Step
from tiler.ir.node import bounds
from tiler.ir.operations import larger, smaller
from tiler.modelling import Plan, Space
from tiler.modelling.mistakes import mistake
from tiler.modelling.space import Advice, Tries
from tiler.search.task import DeadEnd, Task

MAX_UNGUIDED = 4096  # values of a choice that has no `tries`
MAX_FORKS = 64  # Python branches on sizes, over all of a trace
MAX_OPTIONAL_FORKS = 4  # conditions that only help, such as a dimension being 1


class Graph(NamedTuple):
    """The branches that may have a tiling, and why each of the others has none."""

    branches: list[Branch]
    dead_ends: list[DeadEnd]


class Tracer(Space, Scope):
    """Records what a model declares. Make the parameters with it, and then call `trace`."""

    def __init__(self, *, optional_forks: int = MAX_OPTIONAL_FORKS) -> None:
        super().__init__()
        self._branch = Branch()
        self._pins: Mapping[str, Sequence[int]] = {}
        # For each fork of the current path, the ways not yet finished. The current one is first.
        self._ways: dict[Any, list[int]] = {}
        self._forks = 0
        self._optional: set[str] = set()
        self._most_optional = optional_forks

    def trace(
        self, make_task: Callable[[], Task], finish: Callable[[Task, Plan], Any] | None = None
    ) -> Graph:
        """Follows every path, depth first. What `finish` returns is the branch's `result`."""
        graph = Graph([], [])
        while True:
            branch = self._branch = Branch()
            try:
                task = make_task()
                self._pins = task.pins
                plan = task.run(self)
                for name in task.pins.keys() - set(branch.order):
                    raise DeadEnd(f"pin.{name}", f"there is no choice {name} with {branch.taken}")
                branch.cycles = self._cycles(task, plan)
                branch.result = finish and finish(task, plan)
                graph.branches.append(branch)
            except DeadEnd as end:
                graph.dead_ends.append(end.with_traceback(None))
            except (Infeasible, InvalidRequest) as refusal:
                if not any(isinstance(fork, int) for fork in self._ways):
                    raise
                graph.dead_ends.append(DeadEnd("request", str(refusal)))  # of some sizes only
            if not self._next_path():
                return graph

    def _cycles(self, task: Task, plan: Plan) -> Int:
        try:
            return integer(plan.cost.cycles)
        except ModelError as error:
            raise mistake(ModelError(f"the cost must be an int: {error}"), task.model) from None

    def _next_path(self) -> bool:
        while self._ways:
            fork, ways = self._ways.popitem()
            if ways[1:]:
                self._ways[fork] = ways[1:]
                return True
        return False

    def decide(self, condition: Expr, *, optional: bool = False) -> bool:
        if optional and condition.name not in self._optional:
            if len(self._optional) == self._most_optional:
                return False
            self._optional.add(condition.name)
        if condition.number not in self._ways:
            self._forks += 1
            if self._forks > MAX_FORKS:
                raise ModelError("it branches on sizes too often; use where, minimum and maximum")
            self._ways[condition.number] = [0, 1]
        way = self._ways[condition.number][0]
        self.assume("these sizes take another path", condition == way)
        return bool(way)

    def assume(self, rule: str, holds: Bool) -> None:
        self._add(Rule(rule, holds))

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        tried = options if tries is None else tries
        if name not in self._ways:
            ways = [way for way in dict.fromkeys([*tried, *options]) if way in options]
            ways = [way for way in ways if way in self._pins.get(name, ways)]
            if not ways:
                raise DeadEnd(f"pin.{name}", f"{name} can only be {', '.join(map(str, options))}")
            self._ways[name] = ways
        value = self._branch.taken[name] = self._ways[name][0]
        self._branch.order.append(name)
        self._branch.places.append(list(options).index(value))
        if value not in tried:
            self._branch.needs_pin.add(name)
        return value

    def step(self, name: str, count: Int, stage: int = 0) -> Int:
        count = integer(count)
        if bounds(count) == (1, 1):
            return 0
        variable = self.variable(f"step of {name}", 0, max(bounds(count)[1] - 1, 0))
        self._branch.steps.append(Step(name, variable, count, stage))
        return variable

    def choose(
        self,
        name: str,
        lo: Int,
        hi: Int,
        *,
        tries: Tries | None = None,
        count: Int = 1,
        keep: Callable[[Int], Bool] | None = None,
        stage: int = 0,
        rule: str = "",
    ) -> Int:
        if not all(type(end) is int or (type(end) is Expr and end.is_of_sizes) for end in (lo, hi)):
            raise ModelError(f"the bounds of {name} must be ints that depend on no other choice")
        reason = f"{name} needs at least {lo} and can have at most {hi}"
        self._add(Rule(rule or name, lo <= hi, reason))
        variable = self.variable(name, bounds(lo)[0], bounds(hi)[1])
        if name in self._pins:
            tries, count, keep = [lo], 1, None
        elif tries is None:
            tries, count = (lambda k: lo + k), hi - lo + 1
            if (most := bounds(count)[1]) > MAX_UNGUIDED:
                raise ModelError(f"{name} has {most} values; say which are worth `tries`")
        # A choice with `keep` cannot wait for its stage, since its first value may not be kept.
        stage = 0 if keep else stage
        if callable(tries):
            tried = _tried(tries, self.step(name, count, stage))
        else:
            tried = lookup(self.step(name, len(tries), stage), tries)
        tried = smaller(larger(integer(tried), lo), hi)
        kept = integer(keep(variable)) if keep else 1
        self._branch.choices.append(Choice(name, variable, lo, hi, tried, kept, rule))
        self._branch.order.append(name)
        return variable

    def require(self, rule: str, holds: Bool, advice: Advice = "") -> None:
        self._add(Rule(rule, holds, advice))

    def fits(self, rule: str, need: Int, have: Int, unit: str = "B", advice: Advice = "") -> None:
        self._add(Rule(rule, need <= have, advice, (need, have, unit)))

    def at_least(self, cycles: Callable[[], Int]) -> None:
        self._branch.lower_bounds.append(integer(cycles()))

    def _add(self, rule: Rule) -> None:
        if type(rule.holds) is Expr:
            self._branch.rules.append(rule)
        elif not rule.holds:
            need, have, _ = rule.amounts or (None, None, "")
            if type(need) is not Expr or need.is_of_sizes:
                raise DeadEnd(rule.name, describe(rule, bounds(need)[0], bounds(have)[1]))
            self._branch.rules.append(rule)  # so that a refusal finds the least that it needs


def _tried(tries: Callable[[Int], Int], step: Int) -> Int:
    try:
        return tries(step)
    except (IndexError, TypeError):  # it uses the step as only a number can be, say as an index
        if type(step) is not Expr or step.hi >= MAX_UNGUIDED:
            raise
        return lookup(step, [tries(k) for k in range(step.hi + 1)])


def trace(task: Task) -> Graph:
    """The graph of this task alone, whose sizes are constants in it."""
    return Tracer().trace(lambda: task)


def describe(rule: Rule, need: Int = None, have: Int = None) -> str:
    """Why a rule fails, and what would work."""
    advice = rule.advice() if callable(rule.advice) else rule.advice
    parts = [advice] if advice else []
    if rule.amounts and need is not None:
        parts.insert(0, f"needs {need} {rule.amounts[2]}, has {have}")
    return "; ".join(parts) or "does not hold"
