"""Turns a core's trace into the stretches between its barriers, with each wait made explicit."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from cost_models.regions import regions
from cost_models.trace import (
    Barrier,
    CoreTrace,
    Instruction,
    Loop,
    Pipe,
    SetFlag,
    Span,
    Step,
    Wait,
    WaitFlag,
)

# A moment that a core keeps track of, such as ("free", "mte2") or ("slot 1", "UB 3").
Clock: TypeAlias = tuple[str, str]
_Filling: TypeAlias = frozenset[str]
ISSUER: Clock = ("free", "scalar")


class Task(NamedTuple):
    """An instruction. `demand` is the cycles that it takes of the memory which all cores share."""

    pipe: Pipe
    op: str
    cycles: int
    latency: int
    demand: float
    free: Clock  # of its pipe
    rotates: tuple[tuple[Clock, ...], ...]  # queues whose oldest slot it takes, before it starts
    after: tuple[Clock, ...]
    holds: tuple[Clock, ...]  # none of these is earlier than its end
    issue_cycles: int


class Flag(NamedTuple):
    free: Clock
    after: Clock


class Repeat(NamedTuple):
    times: int
    body: "Program"


Program: TypeAlias = tuple[Task | Flag | Repeat, ...]


class Stretch(NamedTuple):
    """What a core does up to a barrier of `barrier_cycles`, or to its end, `times` over."""

    times: int
    program: Program
    barrier_cycles: int


def stretches(cores: Sequence[CoreTrace], byte_cycles: Sequence[float]) -> list[list[Stretch]]:
    """Each core's. `byte_cycles` is the demand of a byte that is read, read from L2, or written."""
    translators: dict[frozenset[object], _Translator] = {}
    programs = []
    for core in cores:
        of_span = regions(core.steps)
        new = _Translator(of_span, byte_cycles)
        translate = translators.setdefault(frozenset(of_span.items()), new).program
        closed, rest = _cut(core.steps)
        programs.append(
            [
                Stretch(times, translate(steps, frozenset())[0], cycles)
                for times, steps, cycles in [*closed, (1, rest, 0)]
            ]
        )
    return programs


class _Translator:
    """Turns steps into tasks that name the clocks which they wait for.

    `filling` has the regions written since their last read. Another write to one of those goes to
    the same slot of its queue.
    """

    def __init__(self, of_span: dict[Span, tuple[str, ...]], byte_cycles: Sequence[float]) -> None:
        self._regions, self._byte_cycles = of_span, byte_cycles
        self._depths = {name: span.slots for span, names in of_span.items() for name in names}
        # Replays share loop bodies between cores and passes. The trace outlives these ids.
        self._bodies: dict[tuple[int, _Filling], tuple[Program, _Filling]] = {}

    def program(self, steps: list[Step], filling: _Filling) -> tuple[Program, _Filling]:
        program: list[Task | Flag | Repeat] = []
        for step in steps:
            if isinstance(step, Instruction):
                reads = [name for span in step.reads for name in self._regions[span]]
                writes = [name for span in step.writes for name in self._regions[span]]
                program.append(self._task(step, reads, writes, filling))
                filling = filling.difference(reads).union(writes)
            elif isinstance(step, SetFlag):
                program += [Flag(("event", step.event), (at, step.pipe)) for at in ("free", "done")]
            elif isinstance(step, WaitFlag):
                program.append(Flag(("free", step.pipe), ("event", step.event)))
            elif isinstance(step, Wait):
                program.append(Flag(("free", step.pipe), ("done", step.after)))
            elif isinstance(step, Loop) and step.times > 0:
                first, filling = self._body(step, filling)
                body, times = self._body(step, filling)[0], step.times
                if times == 1 or first != body:  # the first pass may take other slots than the rest
                    program += first
                    times -= 1
                if times and body:
                    program.append(Repeat(times, body))
        return tuple(program), filling

    def _body(self, loop: Loop, filling: _Filling) -> tuple[Program, _Filling]:
        key = id(loop.body), filling
        if key not in self._bodies:
            self._bodies[key] = self.program(loop.body, filling)
        return self._bodies[key]

    def _task(
        self, step: Instruction, reads: list[str], writes: list[str], filling: _Filling
    ) -> Task:
        read, cached, written = self._byte_cycles
        rotates = [
            tuple([(f"slot {i}", name) for i in range(depth)])
            for name in writes
            if name not in filling and name not in reads and (depth := self._depths[name]) > 1
        ]
        after = [("ready", name) for name in reads]
        after += [("slot 0", name) for name in writes]
        holds = [("slot 0", name) for name in reads]
        holds += [("ready", name) for name in writes]
        return Task(
            *(step.pipe, step.op, step.cycles, step.latency),
            step.read_bytes * read + step.cached_bytes * cached + step.written_bytes * written,
            ("free", step.pipe),
            tuple(rotates),
            tuple(after),
            (("done", step.pipe), *holds),
            step.issue_cycles,
        )


def _cut(steps: list[Step]) -> tuple[list[tuple[int, list[Step], int]], list[Step]]:
    """The runs of steps that end in a barrier, as (times, steps, its cycles), and the open rest."""
    closed: list[tuple[int, list[Step], int]] = []
    current: list[Step] = []
    for step in steps:
        inner, rest = _cut(step.body) if isinstance(step, Loop) and step.times else ([], [])
        if isinstance(step, Barrier):
            closed.append((1, current, step.cycles))
            current = []
        elif isinstance(step, Loop) and inner:
            (_, head, cycles), *others = inner
            closed.append((1, current + head, cycles))
            closed += [(times * step.times, body, wait) for times, body, wait in others]
            if step.times > 1:
                closed.append((step.times - 1, rest + head, cycles))
            current = list(rest)
        else:
            current.append(step)
    return closed, current


def workload(program: Program) -> tuple[Counter[Pipe], dict[Pipe, float]]:
    """Each pipe's own cycles, and its demand on the shared memory."""
    cycles: Counter[Pipe] = Counter()
    demand: dict[Pipe, float] = {}

    def add(steps: Program, times: int) -> None:
        for step in steps:
            if isinstance(step, Task):
                cycles[step.pipe] += times * step.cycles
                demand[step.pipe] = demand.get(step.pipe, 0) + times * step.demand
                if step.issue_cycles:
                    cycles["scalar"] += times * step.issue_cycles
                    demand.setdefault("scalar", 0)
            elif isinstance(step, Repeat):
                add(step.body, times * step.times)

    add(program, 1)
    return cycles, demand
