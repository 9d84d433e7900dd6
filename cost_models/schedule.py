"""Schedules one core's program on its pipes.

A pass of a loop only takes maxima of clocks and adds constants to them, so it is a matrix in the
(max, +) algebra. Squaring that matrix gives the exact effect of any number of passes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cost_models.program import ISSUER, Clock, Flag, Program, Repeat, Task

# Cycles, or while a loop's matrix is built, a row of cycles after each clock at the loop's start.
Clocks: TypeAlias = dict[Clock, Any]
Matrix: TypeAlias = NDArray[np.float64]

_UNROLLED_STEPS = 200  # up to which running a flat loop is quicker than squaring its matrix


def at_rest() -> Clocks:
    return defaultdict(float)


class Scheduler:
    """Each copy finds `backlog` others of its size before it in the memory system."""

    def __init__(self, backlog: float) -> None:
        self.backlog = backlog
        self._effects: dict[Repeat, tuple[list[Clock], Matrix]] = {}

    def cycles(self, program: Program) -> float:
        clocks = at_rest()
        for step in program:
            self.advance(clocks, step)
        return float(max(clocks.values(), default=0))

    def duration(self, task: Task) -> float:
        return task.cycles + task.demand * self.backlog

    def advance(
        self, clocks: Clocks, step: Task | Flag | Repeat, later: Callable[[Any, Any], Any] = max
    ) -> None:
        if isinstance(step, Task):
            for slots in step.rotates:
                oldest_first = [clocks[slot] for slot in (slots[-1], *slots[:-1])]
                clocks.update(zip(slots, oldest_first, strict=True))
            start = clocks[step.free]
            if step.issue_cycles:
                clocks[ISSUER] = issued = clocks[ISSUER] + step.issue_cycles
                start = later(start, issued)
            for clock in step.after:
                start = later(start, clocks[clock])
            clocks[step.free] = free = start + self.duration(step)
            end = free + step.latency if step.latency else free
            for clock in step.holds:
                clocks[clock] = later(clocks[clock], end)
        elif isinstance(step, Flag):
            clocks[step.free] = later(clocks[step.free], clocks[step.after])
        elif later is max and _is_short(step):
            for inner in step.body * step.times:
                self.advance(clocks, inner)
        else:
            names, effect = self._effect(step)
            before = np.array([clocks[name] for name in names])
            after = (
                (effect + before).max(axis=1).tolist() if later is max else _then(before, effect)
            )
            clocks.update(zip(names, after, strict=True))

    def _effect(self, loop: Repeat) -> tuple[list[Clock], Matrix]:
        if known := self._effects.get(loop):
            return known
        names = list(dict.fromkeys(_clocks(loop.body)))
        rows = dict(zip(names, np.where(np.eye(len(names)), 0, -np.inf), strict=True))
        for step in loop.body:
            self.advance(rows, step, np.maximum)
        effect = one_pass = np.array([rows[name] for name in names])
        for bit in f"{loop.times:b}"[1:]:
            effect = _then(effect, effect)
            if bit == "1":
                effect = _then(effect, one_pass)
        self._effects[loop] = names, effect
        return names, effect


def _then(first: Matrix, second: Matrix) -> Matrix:
    both: Matrix = (second.T[:, :, None] + first[:, None, :]).max(axis=0)
    return both


def _is_short(loop: Repeat) -> bool:
    few_steps = loop.times * len(loop.body) <= _UNROLLED_STEPS
    return few_steps and not any(isinstance(step, Repeat) for step in loop.body)


def _clocks(program: Program) -> Iterator[Clock]:
    for step in program:
        if isinstance(step, Task):
            yield from (step.free, *step.after, *step.holds)
            if step.issue_cycles:
                yield ISSUER
            for slots in step.rotates:
                yield from slots
        else:
            yield from step if isinstance(step, Flag) else _clocks(step.body)
