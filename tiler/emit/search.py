"""Writes the stages of one branch as nested C++ loops."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from cost_models.ops import Int
from tiler.emit.code import Code
from tiler.emit.header import comment
from tiler.search.stages import BEAM, Level, Stage


def write_search(code: Code, stages: Sequence[Stage], branch: int, slack: float) -> None:
    """Puts a candidate in `best`, under the number `branch`, if it is cheaper than that one."""
    for index, stage in enumerate(stages):
        _StageWriter(code, stage, index, index == len(stages) - 1, branch, slack).write()


class _StageWriter(NamedTuple):
    code: Code
    stage: Stage
    number: int
    last: bool
    branch: int
    slack: float

    @property
    def _record(self) -> str:
        """What a candidate must be cheaper than."""
        return "best.cycles" if self.last else f"kept_{self.number}.record"

    def write(self) -> None:
        if not self.last:
            self.code.add(f"op::Beam<{BEAM}, {len(self.stage.steps)}> kept_{self.number};")
        if any(level.fingerprint is not None for level in self.stage.levels):
            self.code.add(f"op::Seen seen_{self.number};")
        self._write_level(0)

    def _write_level(self, depth: int) -> None:
        """The level's tests, then all that it can compute for the levels inside, then those."""
        code, level, inner = self.code, self.stage.levels[depth], self.stage.levels[depth + 1 :]
        leave = "continue" if depth else "return"
        for holds in level.filters:
            code.add(f"if ({code.name(holds)} == 0) {leave};")
        if level.fingerprint is not None:
            fingerprint = code.name(level.fingerprint)
            code.add(f"if (!seen_{self.number}.is_new({fingerprint}, {depth})) {leave};")
        for cycles in level.lower_bounds:
            code.add(f"if ({self._cannot_win(code.name(cycles))}) {leave};  /* cannot win */")
        for rule, holds in level.rules:
            code.add(f"if ({code.name(holds)} == 0) {leave};  {comment(rule)}")
        if not inner:
            self._write_score()
            return
        unknown = reduce(or_, (step.inputs for level in inner for step in level.steps), 0)
        needed = [value for level in inner for value in _values_of(level)]
        code.hoist([*needed, self.stage.cycles], unknown)
        self._write_loop(inner[0], depth + 1)

    def _cannot_win(self, least: str) -> str:
        if not self.slack:
            return f"{least} >= {self._record}"
        by_much = f"{least} >= best.cycles - (best.cycles >> 10) * {round(1024 * self.slack)}"
        return by_much if self.last else f"{least} >= {self._record} || {by_much}"

    def _write_loop(self, level: Level, depth: int) -> None:
        code = self.code
        code.add(comment(level.name))
        if level.count is None:
            with code.block(f"for (const auto& from : kept_{self.number - 1})"):
                for place, step in enumerate(level.steps):
                    name = code.declare(step)
                    code.add(f"[[maybe_unused]] const int64_t {name} = from.steps[{place}];")
                self._write_level(depth)
        else:
            count, k = code.name(level.count), code.declare(level.steps[0])
            with code.block(f"for (int64_t {k} = 0; {k} < {count}; ++{k})"):
                self._write_level(depth)

    def _write_score(self) -> None:
        """The comparison is unsigned, so that a cost that wrapped below 0 never wins."""
        code, stage = self.code, self.stage
        cycles = code.name(stage.cycles)
        with code.block(f"if (uint64_t({cycles}) < uint64_t({self._record}))"):
            if self.last or self.slack:
                # With slack, later stages may prune this candidate itself, so record it now.
                choices = ", ".join(map(code.name, stage.choices.values()))
                test = "" if self.last else f"if ({cycles} < best.cycles) "
                code.add(f"{test}best = {{{cycles}, {self.branch}, {{{choices}}}}};")
            if not self.last:
                steps, identity = ", ".join(map(code.name, stage.steps)), code.name(stage.identity)
                code.add(f"kept_{self.number}.offer({{{cycles}, {identity}, {{{steps}}}}});")


def _values_of(level: Level) -> list[Int]:
    rules = [holds for _, holds in level.rules]
    return [level.count, *level.filters, level.fingerprint, *rules, *level.lower_bounds]
