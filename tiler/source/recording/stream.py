"""A launch's programs, and their pricing for the simulator."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from cost_models import launch, rates, trace
from cost_models.simulator import simulate
from cost_models.socs import Soc
from tiler.machine import price
from tiler.machine.call import Local
from tiler.source.recording.races import event_name
from tiler.source.recording.steps import (
    Drain,
    Flag,
    Issued,
    Loop,
    Program,
    ScalarRun,
    Step,
    SyncAll,
)

_ISSUED: tuple[trace.Pipe, ...] = ("mte2", "vector", "mte3")
_SCALAR_HOLDS_ALL = [trace.Wait(pipe, "scalar") for pipe in _ISSUED]


class Stream(NamedTuple):
    """What a launch did, unpriced. Change its steps and ask for the time again to try a cure."""

    block_dim: int
    footprint_bytes: int
    programs: Sequence[Program]
    code_lines: int = 0  # of the operator's source that were compiled for its tiling key
    tiling_bytes: int = 0

    def time_us(self, soc: Soc) -> float:
        return simulate(self.trace(soc), soc).time_us

    def trace(self, soc: Soc) -> trace.Trace:
        pricer = _Pricer(soc, self.code_lines)
        priced = [pricer.steps(program.steps) for program in self.programs]
        of_block = {core: n for n, program in enumerate(self.programs) for core in program.cores}
        cores, traces = min(self.block_dim, soc.vector_cores), []
        # Blocks beyond the chip's cores run on them in turn.
        turns = [[of_block[b] for b in range(core, self.block_dim, cores)] for core in range(cores)]
        for numbers, alike in groupby(range(cores), turns.__getitem__):
            first, *others = alike
            steps = priced[numbers[0]]
            if len(numbers) > 1:
                runs = groupby(numbers)
                steps = [trace.Loop(len(list(run)), priced[number]) for number, run in runs]
            buffers = [
                trace.Allocation(at.name, at.begin, at.end - at.begin, slots)
                for at, slots, _ in self.programs[numbers[0]].buffers
            ]
            traces.append(trace.CoreTrace(first, 1 + len(others), buffers, steps))
        fetch = launch.fetch(soc, cores, self.code_lines, self.tiling_bytes)
        return trace.Trace(cores, self.footprint_bytes, traces, fetch)


class _Pricer:
    def __init__(self, soc: Soc, code_lines: int) -> None:
        self._soc = soc
        self._call_cycles, self._wait_cycles = launch.issue(soc, code_lines)
        self._priced: dict[tuple[int, int], list[trace.Step]] = {}

    def steps(self, steps: Sequence[Step]) -> list[trace.Step]:
        """The scalar pipe issues every call. Its time for flags goes with the next other step."""
        priced: list[trace.Step] = []
        owed = 0
        for step in steps:
            due = 0
            if isinstance(step, Flag | Issued):
                owed += self._call_cycles
            if (holds := holds_scalar(step)) or not isinstance(step, Flag):
                due, owed = owed, self._wait_cycles * holds
            if (key := (id(step), due)) not in self._priced:
                self._priced[key] = list(self._step(step, due))
            priced += self._priced[key]
        return priced + _issuing(owed)

    def _step(self, step: Step, issue_cycles: int) -> Iterator[trace.Step]:
        if not isinstance(step, Issued):
            yield from _issuing(issue_cycles)
        match step:
            case Issued():
                yield self._instruction(step)._replace(issue_cycles=issue_cycles)
                for pipe, after in step.instruction.syncs:
                    for waiting in (pipe, *_ISSUED) if pipe == "scalar" else (pipe,):
                        yield trace.Wait(waiting, after)
            case Loop(times, body):
                yield trace.Loop(times, self.steps(body))
            # A queue's flags are left out: the simulator orders the uses of a buffer by itself.
            case Flag(sets, source, target, int(number)):
                event = f"{event_name(source, target)} {number}"
                if sets:
                    yield trace.SetFlag(source, event)
                else:
                    waiting_pipes = (target, *_ISSUED) if target == "scalar" else (target,)
                    yield from (trace.WaitFlag(pipe, event) for pipe in waiting_pipes)
            case Drain(None):
                yield from (trace.Wait("scalar", pipe) for pipe in _ISSUED)
                yield trace.SetFlag("scalar", "drained")
                yield from (trace.WaitFlag(pipe, "drained") for pipe in _ISSUED)
            case Drain(pipe) if pipe:
                yield trace.Wait(pipe, pipe)
            case SyncAll():
                yield trace.Barrier(rates.barrier(self._soc))
            case ScalarRun():
                yield self._scalar(step)
                yield from _SCALAR_HOLDS_ALL

    def _instruction(self, step: Issued) -> trace.Instruction:
        priced = price.price(step.instruction, self._soc, aligned=step.aligned_share > 0)
        if 0 < step.aligned_share < 1:
            extra = price.price(step.instruction, self._soc, aligned=False).cycles - priced.cycles
            priced = priced._replace(cycles=priced.cycles + round(extra * (1 - step.aligned_share)))
        if cached := round(priced.read_bytes * step.repeated_share):
            priced = priced._replace(read_bytes=priced.read_bytes - cached, cached_bytes=cached)
        return priced

    def _scalar(self, run: ScalarRun) -> trace.Instruction:
        local = [
            (trace.Span("UB", at.begin, at.end), how)
            for at, _, how, _ in run.touches
            if isinstance(at, Local)
        ]
        reads = tuple([span for span, how in local if how != "write"])
        writes = tuple([span for span, how in local if how != "read"])
        priced = price.scalar(self._soc, run.accesses, reads, writes)
        return priced._replace(cycles=scalar_cycles(run, self._soc))


def scalar_cycles(run: ScalarRun, soc: Soc) -> int:
    return price.scalar(soc, run.accesses).cycles + run.misses * rates.scalar_miss(soc)


def holds_scalar(step: Step) -> bool:
    """Whether the scalar pipe waits there for another pipe's result."""
    if isinstance(step, Issued):
        return any(pipe == "scalar" for pipe, _ in step.instruction.syncs)
    return isinstance(step, Flag) and step.target == "scalar" and not step.sets


def _issuing(cycles: int) -> list[trace.Step]:
    return [trace.Instruction("scalar", "flags and queues", cycles)] if cycles else []
