"""Finds pipes of a core that share bytes of the UB with nothing to order them, and lone flags.

Each pipe has a vector clock: how many instructions of every pipe are finished when its next one
starts. A flag carries its source's clock to its target. The device's compiler orders vector calls
among themselves and scalar accesses against every pipe, so those cannot race.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, get_args

import numpy as np

from cost_models.trace import Pipe
from tiler.machine.call import Local
from tiler.machine.instruction import Instruction, Operand
from tiler.source.recording.log import Found, briefly, found
from tiler.source.recording.steps import (
    Drain,
    Flag,
    Issued,
    Loop,
    Program,
    ScalarRun,
    Step,
    SyncAll,
    unrolled,
)

_PASSES = 3  # of a loop to follow; later passes repeat the same order between the pipes
_PIPES: tuple[Pipe, ...] = get_args(Pipe)
_INDEX = {pipe: index for index, pipe in enumerate(_PIPES)}
_SCALAR = _INDEX["scalar"]
_IN_EVENTS = {"scalar": "S", "vector": "V", "cube": "M", "fixpipe": "FIX"}


def event_name(source: Pipe, target: Pipe) -> str:
    """As in `HardEvent::MTE2_V`."""
    return "_".join(_IN_EVENTS.get(pipe, pipe.upper()) for pipe in (source, target))


class _Access(NamedTuple):
    start: int
    stop: int  # cut to its buffer: what lies beyond is another fault
    writes: bool
    buffer: Local
    operand: Operand
    instruction: Instruction


class _Pipes:
    def __init__(self) -> None:
        self._clocks = [[0] * len(_PIPES) for _ in _PIPES]
        self._flags: dict[Hashable, list[int]] = {}
        # For each pipe and buffer, its accesses by the count at which each was last made.
        self._history: dict[int, dict[tuple[int, int], dict[int, tuple[int, _Access]]]]
        self._history = defaultdict(lambda: defaultdict(dict))
        self._accesses: dict[int, list[_Access]] = {}
        self.races: dict[Hashable, tuple[_Access, _Access, int]] = {}

    def take(self, step: Step) -> None:
        if isinstance(step, Issued):
            self._issue(step.instruction)
        elif isinstance(step, Flag):
            key = step[1:4]
            if step.sets:
                self._flags[key] = self._clocks[_INDEX[step.source]].copy()
            elif key in self._flags:
                self._join(_INDEX[step.target], self._flags[key])
        elif isinstance(step, ScalarRun):
            self._scalar(step)
        elif isinstance(step, SyncAll) or (isinstance(step, Drain) and step.pipe is None):
            self._join(_SCALAR, [clock[pipe] for pipe, clock in enumerate(self._clocks)])

    def _join(self, pipe: int, other: list[int]) -> None:
        """The scalar pipe issues every instruction, so when it waits, all later ones do."""
        for waiting in range(len(_PIPES)) if pipe == _SCALAR else (pipe,):
            self._clocks[waiting] = list(map(max, self._clocks[waiting], other))

    def _unfinished(self, pipe: int, start: int, stop: int) -> Iterator[tuple[int, _Access]]:
        """The accesses to these bytes that other pipes may still be making when `pipe` goes on."""
        clock = self._clocks[pipe]
        for other, buffers in self._history.items():
            if other == pipe or clock[other] == self._clocks[other][other]:
                continue
            for (begin, end), accesses in buffers.items():
                if begin < stop and start < end:
                    for count, access in reversed(accesses.values()):
                        if count <= clock[other]:
                            break
                        if access.start < stop and start < access.stop:
                            yield other, access

    def _issue(self, instruction: Instruction) -> None:
        pipe = _INDEX[instruction.pipe]
        if (accesses := self._accesses.get(id(instruction))) is None:
            accesses = self._accesses[id(instruction)] = _accesses(instruction)
        for access in accesses:
            for other, earlier in self._unfinished(pipe, access.start, access.stop):
                if not (access.writes or earlier.writes):
                    continue
                key = instruction.place, earlier.instruction.place
                if _SCALAR in (pipe, other):
                    self._join(pipe, self._clocks[other])
                elif key not in self.races and (shared := _shared_bytes(access, earlier)):
                    self.races[key] = access, earlier, shared
        self._clocks[pipe][pipe] += 1
        for access in accesses:
            history = self._history[pipe][access.buffer.begin, access.buffer.end]
            history.pop(id(access), None)
            history[id(access)] = self._clocks[pipe][pipe], access
        for waiting, after in instruction.syncs:
            self._join(_INDEX[waiting], self._clocks[_INDEX[after]])

    def _scalar(self, run: ScalarRun) -> None:
        for at, _, access, _ in run.touches:
            if isinstance(at, Local):
                for other, earlier in self._unfinished(_SCALAR, at.begin, at.end):
                    if earlier.writes or access != "read":
                        self._join(_SCALAR, self._clocks[other])


def _accesses(instruction: Instruction) -> list[_Access]:
    return [
        _Access(o.start, min(o.stop, o.at.end), o.access != "read", o.at, o, instruction)
        for o in instruction.operands
        if isinstance(o.at, Local) and o.extent and o.at.memory == "UB"
    ]


def _shared_bytes(a: _Access, b: _Access) -> int:
    start, stop = max(a.start, b.start), min(a.stop, b.stop)
    if stop <= start or (a.operand.dense and b.operand.dense):
        return max(stop - start, 0)
    depth = np.zeros(stop - start + 1, np.int64)
    for access in (a, b):
        for ends, change in zip(access.operand.runs(), (1, -1), strict=True):
            np.add.at(depth, np.clip(ends, start, stop) - start, change)
    return int(np.count_nonzero(depth.cumsum() == 2))


def pipe_races(program: Program) -> Iterator[Found]:
    pipes = _Pipes()
    for step in unrolled(program.steps, _PASSES):
        pipes.take(step)
    for later, earlier, shared in pipes.races.values():
        this, that = later.instruction, earlier.instruction
        doing = "writing" if earlier.writes else "reading"
        detail = (
            f"{this.op} {'writes' if later.writes else 'reads'} {shared} B of {later.buffer.name} "
            f"that {that.op} at {briefly(that.place)} may still be {doing}: "
            f"no queue, barrier or {event_name(that.pipe, this.pipe)} flag orders them"
        )
        yield found("fault", "missing_sync", detail, this.place, program.cores[0])


def unpaired_flags(program: Program) -> Iterator[Found]:
    """Of a core that ran to its end."""
    counts = Counter[Flag]()
    _count_flags(program.steps, 1, counts)
    surplus, last = Counter[Hashable](), dict[Hashable, Flag]()
    for flag, count in counts.items():
        # A queue's flag for a free buffer stays set to the end, and TPipe takes it down.
        if isinstance(flag.id, int) and flag.source != flag.target:
            surplus[flag[1:4]] += count if flag.sets else -count
            last[flag[1:4], flag.sets] = flag
    for key, more in surplus.items():
        if more:
            flag = last[key, more > 0]
            name = f"the flag {event_name(flag.source, flag.target)} {flag.id}"
            kind, detail = "deadlock", f"{name} is waited for {-more} more times than it is set"
            if more > 0:
                kind = "flag_unbalanced"
                detail = f"{name} is set {more} more times than it is waited for"
            yield found("fault", kind, detail, flag.place, program.cores[0])


def _count_flags(steps: Sequence[Step], times: int, counts: Counter[Flag]) -> None:
    for step in steps:
        if isinstance(step, Flag):
            counts[step] += times
        elif isinstance(step, Loop):
            _count_flags(step.body, times * step.times, counts)
