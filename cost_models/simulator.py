"""Schedules a launch's trace: each core's pipes, the barriers, and the memory that all share.

Between two barriers the shared memory is one queue. Its backlog grows without limit as it nears
saturation and slows every copy, until the cores ask for no more than it delivers.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cost_models.launch import byte_cycles, start_up
from cost_models.program import Program, Repeat, Task, stretches, workload
from cost_models.rates import load_bytes_per_cycle
from cost_models.schedule import Clocks, Scheduler, at_rest
from cost_models.socs import Soc
from cost_models.trace import CoreTrace, Pipe, Step, Trace

MAX_EVENTS = 20_000
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Simulation:
    time_us: float
    busy_us: dict[str, float]  # each pipe on the core that uses it most, waits for memory included
    launch_us: float
    memory_us: float  # for which the shared memory is busy


class Event(NamedTuple):
    """A pipe's work on each of `cores` cores, numbered from `core`.

    If it stands for many passes of a loop, `busy` is the share of it in which the pipe works.
    """

    core: int
    cores: int
    pipe: Pipe
    op: str
    start_us: float
    duration_us: float
    busy: float | None = None


class _Phase(NamedTuple):
    """What all cores do between two barriers, `times` over."""

    times: int
    programs: list[tuple[CoreTrace, Program]]
    scheduler: Scheduler
    cycles: float
    memory_cycles: float


def simulate(trace: Trace, soc: Soc) -> Simulation:
    """`soc` must be the chip for which `trace` was recorded, since that holds its cycles."""
    phases = list(_phases(trace, soc))
    busy: dict[tuple[int, Pipe], float] = {}
    for phase in phases:
        for core, program in phase.programs:
            for pipe, held in _held_cycles(program, phase.scheduler).items():
                busy[id(core), pipe] = busy.get((id(core), pipe), 0) + phase.times * held
    launch = start_up(soc, trace.launched_cores) + trace.fetch_cycles
    return Simulation(
        (launch + sum(phase.times * phase.cycles for phase in phases)) / soc.mhz,
        {pipe: busy[core, pipe] / soc.mhz for core, pipe in sorted(busy, key=busy.__getitem__)},
        launch / soc.mhz,
        sum(phase.times * phase.memory_cycles for phase in phases) / soc.mhz,
    )


def cycles_alone(steps: list[Step]) -> float:
    """The time of steps with no barrier, on a core that has the memory to itself."""
    (stretch,) = stretches([CoreTrace(0, 1, [], steps)], (0, 0, 0))[0]
    return Scheduler(0).cycles(stretch.program)


def _phases(trace: Trace, soc: Soc) -> Iterator[_Phase]:
    rates = byte_cycles(soc, trace.footprint_bytes)
    # The scale of the backlog. It is set so that loads which just saturate the memory take the
    # share `overlap_knee` longer, as in the cost model's `overlap`.
    pressure = soc.constants.overlap_knee**2 / (rates[0] * load_bytes_per_cycle(soc))
    ahead = list(zip(trace.cores, stretches(trace.cores, rates), strict=True))
    while ahead:
        times = min(rest[0].times for _, rest in ahead)
        programs = [(core, rest[0].program) for core, rest in ahead]
        cores: Counter[Program] = Counter()
        for core, program in programs:
            cores[program] += core.count
        memory = sum(n * sum(workload(program)[1].values()) for program, n in cores.items())
        scheduler, cycles = _settle(list(cores), memory, pressure)
        barrier = max(rest[0].barrier_cycles for _, rest in ahead)
        yield _Phase(times, programs, scheduler, cycles + barrier, memory)
        for _, rest in ahead:
            left = rest[0].times - times
            rest[:1] = [rest[0]._replace(times=left)] if left else []
        ahead = [(core, rest) for core, rest in ahead if rest]


def _settle(programs: list[Program], memory: float, pressure: float) -> tuple[Scheduler, float]:
    """The schedule at the backlog that the slowest program causes, and that program's cycles.

    Only programs that have proved slowest are settled, so most are scheduled just once or twice.
    """
    slowest = max(programs, key=lambda program: workload(program)[0].total())
    for _ in programs:  # each round lowers the backlog, so none is the slowest twice
        scheduler, cycles = _settle_one(slowest, memory, pressure)
        times = [cycles if p is slowest else scheduler.cycles(p) for p in programs]
        if max(times) <= cycles * (1 + _TOLERANCE):
            break
        slowest = programs[times.index(max(times))]
    return scheduler, max(times)


def _settle_one(program: Program, memory: float, pressure: float) -> tuple[Scheduler, float]:
    """Finds the backlog `pressure * u / (1 - u)`, where the utilisation u is `memory / cycles`."""
    scheduler = Scheduler(0)
    cycles = scheduler.cycles(program)
    if not memory:
        return scheduler, cycles
    # The time is piecewise linear in the backlog, so secants reach the answer in a few runs.
    slope, target = sum(workload(program)[1].values()), pressure * memory
    for _ in range(30):
        slope = max(slope, memory * 1e-6)
        slack = cycles - slope * scheduler.backlog - memory
        root = math.sqrt(slack * slack + 4 * slope * target)
        backlog = 2 * target / (slack + root) if slack > 0 else (root - slack) / (2 * slope)
        if math.isclose(backlog, scheduler.backlog, rel_tol=_TOLERANCE):
            break
        last_backlog, last_cycles = scheduler.backlog, cycles
        scheduler = Scheduler(backlog)
        cycles = scheduler.cycles(program)
        slope = (cycles - last_cycles) / (backlog - last_backlog)
    return scheduler, cycles


def timeline(trace: Trace, soc: Soc, max_events: int = MAX_EVENTS) -> list[Event]:
    """The launch in at most `max_events` events, by start time.

    Loops show as many passes as there is room for, and the rest as one event on each pipe.
    """
    phases = list(_phases(trace, soc))
    programs = [program for phase in phases for _, program in phase.programs]
    shown = max_events
    while shown and sum(_event_count(program, shown) for program in programs) > max_events:
        shown //= 2
    events, mhz = [], soc.mhz
    origin = float(start_up(soc, trace.launched_cores) + trace.fetch_cycles)
    for phase in phases:
        for core, program in phase.programs:
            spans = list(_spans(phase.scheduler, at_rest(), program, shown))
            if phase.times > 1:
                more = f"{phase.times - 1} more rounds", phase.cycles, phase.times * phase.cycles
                held = _held_cycles(program, phase.scheduler)
                spans += [(pipe, *more, _share(held[pipe], phase.cycles)) for pipe in held]
            events += [
                Event(core.first, core.count, pipe, op, (origin + a) / mhz, (b - a) / mhz, busy)
                for pipe, op, a, b, busy in spans
            ]
        origin += phase.times * phase.cycles
    return sorted(events, key=lambda event: event.start_us)[:max_events]


def _event_count(program: Program, shown: int) -> int:
    count = sum(isinstance(step, Task) for step in program)
    for loop in (step for step in program if isinstance(step, Repeat)):
        folded = len(workload(loop.body)[0]) if loop.times > shown else 0
        count += folded + min(loop.times, shown) * _event_count(loop.body, shown)
    return count


def _spans(
    scheduler: Scheduler, clocks: Clocks, program: Program, shown: int
) -> Iterator[tuple[Pipe, str, float, float, float | None]]:
    for step in program:
        if not isinstance(step, Repeat):
            scheduler.advance(clocks, step)
            if isinstance(step, Task):
                end = clocks[step.free]
                yield step.pipe, step.op, end - scheduler.duration(step), end, None
            continue
        yield from _spans(scheduler, clocks, step.body * min(step.times, shown), shown)
        if (left := step.times - shown) > 0:
            held = _held_cycles(step.body, scheduler)
            starts = {pipe: clocks["free", pipe] for pipe in held}
            scheduler.advance(clocks, Repeat(left, step.body))
            for pipe, start in starts.items():
                end = clocks["free", pipe]
                yield (
                    pipe,
                    f"{left} more passes",
                    start,
                    end,
                    _share(left * held[pipe], end - start),
                )


def _held_cycles(program: Program, scheduler: Scheduler) -> dict[Pipe, float]:
    """For how long each pipe works, its waits for the shared memory included."""
    cycles, demand = workload(program)
    return {pipe: cycles[pipe] + demand[pipe] * scheduler.backlog for pipe in cycles}


def _share(part: float, whole: float) -> float:
    return min(part / whole, 1) if whole else 0
