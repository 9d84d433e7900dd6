"""Turns a core's trace into the stretches between its barriers, with each wait made explicit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from cost_models.trace import Barrier, CoreTrace, Instruction, Loop, Pipe, Step, Wait

# A moment that a core keeps track of, such as ("free", "mte2") or ("slot 1", "x").
Clock: TypeAlias = tuple[str, str]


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


def stretches(core: CoreTrace, byte_cycles: Sequence[float]) -> list[Stretch]:
    """`byte_cycles` is the demand of a byte that is read, read from L2, and written."""
    depths = {buffer.name: buffer.depth for buffer in core.buffers}

    def task(step: Instruction, filling: set[str]) -> Task:
        # Writes with no read between them fill one slot, and so does work in place.
        fresh = [name for name in step.writes if name not in filling and name not in step.reads]
        filling.difference_update(step.reads)
        filling.update(step.writes)
        queues = [tuple((f"slot {i}", name) for i in range(depths.get(name, 1))) for name in fresh]
        moved = step.read_bytes, step.cached_bytes, step.written_bytes
        after = [("ready", name) for name in step.reads]
        after += [("slot 0", name) for name in step.writes]
        holds = [("slot 0", name) for name in step.reads]
        holds += [("ready", name) for name in step.writes]
        return Task(
            *(step.pipe, step.op, step.cycles, step.latency),
            sum(size * cycles for size, cycles in zip(moved, byte_cycles, strict=True)),
            ("free", step.pipe),
            tuple(queue for queue in queues if len(queue) > 1),
            tuple(after),
            (("done", step.pipe), *holds),
        )

    def translate(steps: list[Step], filling: set[str]) -> Iterator[Task | Flag | Repeat]:
        for step in steps:
            if isinstance(step, Instruction):
                yield task(step, filling)
            elif isinstance(step, Wait):
                yield Flag(("free", step.pipe), ("done", step.after))
            elif isinstance(step, Loop) and step.times > 0:
                before = set(filling)
                body, times = tuple(translate(step.body, filling)), step.times
                if filling != before:  # the first pass may take other slots than the rest
                    yield from body
                    body, times = tuple(translate(step.body, filling)), times - 1
                if times and body:
                    yield Repeat(times, body)

    closed, rest = _cut(core.steps)
    return [
        Stretch(times, tuple(translate(steps, set())), cycles)
        for times, steps, cycles in [*closed, (1, rest, 0)]
    ]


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
            elif isinstance(step, Repeat):
                add(step.body, times * step.times)

    add(program, 1)
    return cycles, demand
