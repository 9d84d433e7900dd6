"""Writes the stages of one branch as nested C++ loops."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from cost_models.ops import Int
from tiler.emit.code import Code
from tiler.emit.header import comment
from tiler.kernels.kernel import Shortcuts
from tiler.search.stages import Level, Stage


def write_search(code: Code, stages: Sequence[Stage], number: int, shortcuts: Shortcuts) -> None:
    """Puts a candidate in `best`, as one of branch `number`, if it is cheaper than that."""
    for index, stage in enumerate(stages):
        _StageWriter(code, stage, index, index == len(stages) - 1, number, shortcuts).write()


class _StageWriter:
    def __init__(
        self, code: Code, stage: Stage, index: int, last: bool, number: int, shortcuts: Shortcuts
    ) -> None:
        self._code, self._stage, self._index, self._last = code, stage, index, last
        self._number, self._shortcuts = number, shortcuts
        self._kept = f"kept_{index}"
        # What a candidate must be cheaper than.
        self._record = "best.cycles" if last else f"{self._kept}.record"

    def write(self) -> None:
        code, stage = self._code, self._stage
        if not self._last:
            width = self._shortcuts.beam_after(self._index)
            code.add(f"op::Beam<{width}, {len(stage.steps)}> {self._kept};")
        if any(level.fingerprint is not None for level in stage.levels):
            code.add(f"op::Seen seen_{self._index};")
        self._write_level(0)

    def _write_level(self, depth: int) -> None:
        """The level's tests, then all that it can compute for the levels inside, then those."""
        code, level, inner = self._code, self._stage.levels[depth], self._stage.levels[depth + 1 :]
        leave = "continue" if depth else "return"
        for holds in level.filters:
            code.add(f"if ({code.name(holds)} == 0) {leave};")
        if level.fingerprint is not None:
            code.add(f"if (!seen_{self._index}.is_new({code.name(level.fingerprint)})) {leave};")
        for rule, holds in level.rules:
            code.add(f"if ({code.name(holds)} == 0) {leave};  {comment(rule)}")
        for cycles in level.lower_bounds:
            least, slack = code.name(cycles), self._shortcuts.slack
            least += f" + {least} / {round(1 / slack)}" if slack else ""
            code.add(f"if ({least} >= {self._record}) {leave};  /* cannot win */")
        if not inner:
            self._write_score()
            return
        unknown = reduce(or_, (step.inputs for level in inner for step in level.steps), 0)
        needed = [value for level in inner for value in _values_of(level)]
        code.hoist([*needed, self._stage.cycles], unknown)
        self._write_loop(inner[0], depth + 1)

    def _write_loop(self, level: Level, depth: int) -> None:
        code = self._code
        code.add(comment(level.name))
        if level.count is None:
            with code.block(f"for (const auto& from : kept_{self._index - 1})"):
                for place, step in enumerate(level.steps):
                    name = code.declare(step)
                    code.add(f"[[maybe_unused]] const int64_t {name} = from.steps[{place}];")
                self._write_level(depth)
        else:
            count, k = code.name(level.count), code.declare(level.steps[0])
            with code.block(f"for (int64_t {k} = 0; {k} < {count}; ++{k})"):
                self._write_level(depth)

    def _write_score(self) -> None:
        code, stage = self._code, self._stage
        cycles = code.name(stage.cycles)
        with code.block(f"if (uint64_t({cycles}) < uint64_t({self._record}))"):
            if self._last:
                choices = ", ".join(map(code.name, stage.choices.values()))
                code.add(f"best = {{{cycles}, {self._number}, {{{choices}}}}};")
            else:
                steps, identity = ", ".join(map(code.name, stage.steps)), code.name(stage.identity)
                code.add(f"{self._kept}.offer({{{cycles}, {identity}, {{{steps}}}}});")


def _values_of(level: Level) -> list[Int]:
    rules = [holds for _, holds in level.rules]
    return [level.count, *level.filters, level.fingerprint, *rules, *level.lower_bounds]
