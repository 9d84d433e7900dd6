"""Runs the cores of one launch in turn, and executes their instructions when values are wanted."""

import ctypes
import threading
import time
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiler.errors import TilerError
from tiler.machine.call import Place
from tiler.machine.execute import POISON, Memory, execute
from tiler.machine.faults import Fault, Unsupported
from tiler.machine.instruction import Instruction
from tiler.source.recording.folding import endless_period
from tiler.source.recording.log import Found, Guess, Log, briefly, found, found_fault
from tiler.source.recording.records import Decoder, Record
from tiler.source.recording.runtime import (
    NONE,
    REGISTER_BYTES,
    SharedLaunch,
    Status,
    bytes_at,
    runtime,
)
from tiler.source.recording.tensors import (
    Argument,
    Arguments,
    GlobalMemory,
    Values,
    global_memory,
)

MAX_RECORDS = 1 << 25
MAX_DISTINCT_RECORDS, _DECODED_AT_ONCE = 1 << 18, 256
# A launch that makes progress is a hang only if its work is out of all proportion to its tensors.
_HANG_RECORDS_AN_ELEMENT = 10_000
_HANG_SECONDS_AN_ELEMENT = 1e-5
_FEW_RECORDS_A_SECOND = 10_000
_POLLS_WITHOUT_VALUES = 300

_one_at_a_time = threading.Lock()


class TooLong(TilerError):
    """A launch is too much work to follow. That says nothing of whether the kernel is right."""


class Job(NamedTuple):
    """What is the same in every run of a launch."""

    entry: int
    decoder: Decoder
    block_dim: int
    arguments: Arguments
    tensors: list[Argument]
    seconds: float


class Conditions(NamedTuple):
    """What a right kernel's outputs do not depend on, and what it reads for a missing value."""

    leftover: int | None = POISON  # the byte in memory that was never written; None for no values
    backwards: bool = False  # the order of the cores
    guess: int = 1
    # The leftovers are 0 instead in the first so many tensors, and the first bytes of the UB.
    cleared_tensors: int = 0
    cleared_ub: int = 0

    def leftovers(self, tensors: int) -> list[int | None]:
        return [0 if index < self.cleared_tensors else self.leftover for index in range(tensors)]


class _Stopped(Exception):
    """A core cannot go on, and the launch ends there."""


def record(job: Job, values: Values, conditions: Conditions) -> tuple[Log, TooLong | None]:
    """Runs the kernel. If that took too long, the log is of its beginning."""
    with (
        _one_at_a_time,
        global_memory(
            job.tensors, job.arguments, values, conditions.leftovers(len(job.tensors))
        ) as memory,
        np.errstate(all="ignore"),
    ):
        launch = _Launch(job, memory, conditions)
        runtime().tiler_begin(ctypes.byref(launch.shared))
        ended, too_long = False, None
        try:
            launch.run()
            ended = True
        except _Stopped:
            pass
        except TooLong as error:
            too_long = error
        finally:
            runtime().tiler_end()
        if not launch.decode_in_time():
            ended, too_long = False, too_long or _too_long(f"{job.seconds:g} s")
        return launch.log(ended=ended), too_long


def _too_long(took: str) -> TooLong:
    return TooLong(f"the kernel was stopped after {took}; try a smaller shape")


@cache
def _log_arrays() -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Only the pages that a launch fills take up memory."""
    return np.empty(MAX_RECORDS, np.int32), np.empty(MAX_RECORDS, np.int64)


class _Launch:
    def __init__(self, job: Job, memory: GlobalMemory, conditions: Conditions) -> None:
        self._job, self._memory, self._conditions = job, memory, conditions
        self._soc, self._places = job.decoder.soc, job.decoder.places
        self._ids, self._offsets = _log_arrays()
        self._records: list[Record] = []
        self._turns: list[tuple[int, int, int]] = []
        self._met: list[Found] = []
        self._local: dict[int, Memory] = {}
        self._polls = 0
        self._skipped = False  # an instruction, so that later values mean nothing
        self._deadline = time.thread_time() + job.seconds
        self.shared = SharedLaunch(
            entry=job.entry,
            arguments=memory.pointers.ctypes.data,
            tensors=ctypes.addressof(memory.shared),
            workspace=memory.shared[-2].base,
            ids=self._ids.ctypes.data,
            offsets=self._offsets.ctypes.data,
            tensor_count=len(job.tensors),
            block_dim=job.block_dim,
            ub_bytes=self._soc.ub_bytes,
            max_records=MAX_RECORDS,
            max_distinct=MAX_DISTINCT_RECORDS,
            microseconds=max(int(job.seconds * 1e6), 1),
            computes=conditions.leftover is not None,
            leftover=conditions.leftover or 0,
            cleared=conditions.cleared_ub,
            guess=conditions.guess,
            first_guess=NONE,
            other_place=NONE,
        )

    def run(self) -> None:
        shared, phase = self.shared, 0
        ready = list(range(self._job.block_dim))[:: -1 if self._conditions.backwards else 1]
        at_barrier: dict[int, int] = {}  # the place of each
        ended: list[int] = []
        while ready:
            signals, awaiting, polling = shared.signals, dict[int, int](), list[int]()
            for core in ready:
                self._turns.append((shared.length, core, phase))
                status = self._resume(core)
                if status == Status.ENDED:
                    ended.append(core)
                elif status == Status.POLLS:
                    polling.append(core)
                else:
                    (at_barrier if status == Status.AT_BARRIER else awaiting)[core] = shared.place
            ready = [*polling, *awaiting]
            if polling:
                self._allow_polling(polling[0])
            elif awaiting and shared.signals == signals:
                self._deadlock(awaiting, "for a signal that no core sends")
            if at_barrier and not ready:
                self._require_all_arrive(at_barrier, ended)
                ready, at_barrier, phase = list(at_barrier), {}, phase + 1

    def _allow_polling(self, core: int) -> None:
        """Without values, what a core waits for never comes."""
        self._polls += 1
        if self.shared.first_guess != NONE and self._polls > _POLLS_WITHOUT_VALUES:
            self._stop("hang", "it waits for a value", self._places[self.shared.place], core)

    def _require_all_arrive(self, at_barrier: dict[int, int], ended: Sequence[int]) -> None:
        wanted, cores = self.shared.barrier_cores or self._job.block_dim, self._soc.vector_cores
        if wanted > min(cores, self._job.block_dim):
            running = min(cores, self._job.block_dim)
            self._deadlock(at_barrier, f"at a SyncAll of {wanted} cores, where {running} can run")
        if len(at_barrier) < wanted:
            self._deadlock(at_barrier, f"at a SyncAll that core {min(ended)} ends without reaching")

    def _deadlock(self, waiting: dict[int, int], why: str) -> None:
        core, count = min(waiting), len(waiting)
        who = "1 core waits" if count == 1 else f"{count} cores wait"
        self._stop("deadlock", f"{who} {why}", self._places[waiting[core]], core)

    def _stop(self, kind: str, detail: str, place: Place | None, core: int) -> None:
        if not self._skipped:
            self._met.append(found("fault", kind, detail, place, core))
        raise _Stopped

    def _resume(self, core: int) -> int:
        resume, shared = runtime().tiler_resume, self.shared
        while True:
            status: int = resume(core)
            if shared.pending_count and status != Status.OVER_LIMIT:
                self._execute(core, shared.pending[: shared.pending_count])
            if status >= Status.FAULT:
                self._fail(status, core)
            if status != Status.NEEDS_VALUES:
                return status

    def _fail(self, status: int, core: int) -> None:
        shared = self.shared
        kind, detail, place = (
            shared.kind.decode(),
            shared.detail.decode(),
            self._places[shared.place],
        )
        if status == Status.UNSUPPORTED:
            raise Unsupported(detail, place)
        if status == Status.OVER_LIMIT:
            kind, detail = "hang", self._hang(kind)
        elif kind == "pointer":
            index, offset = map(int, detail.split())
            tensor = self._job.tensors[index]
            side = f"{offset - tensor.bytes} B past" if offset >= 0 else f"{-offset} B before"
            kind, detail = "gm_pointer_out_of_bounds", f"a pointer is used {side} {tensor.name}"
        elif other := self._places[shared.other_place]:
            detail += f" at {briefly(other)}"
        self._stop(kind, detail, place, core)

    def _hang(self, limit: str) -> str:
        """Describes the hang, or raises TooLong if the kernel may just have much to do."""
        if limit == "memory":
            raise MemoryError("there is no memory for another core's stack and UB")
        elements = sum(prod(tensor.shape) for tensor in self._job.tensors[:-2])
        calls, seconds = self.shared.length, self._job.seconds
        if period := endless_period(self._ids[:calls], self._offsets[:calls]):
            return f"it is still running after {calls} calls, and only repeats the last {period}"
        if calls == MAX_RECORDS > _HANG_RECORDS_AN_ELEMENT * elements:
            return f"it is still running after {calls} calls, on tensors of {elements} elements"
        is_small = elements * _HANG_SECONDS_AN_ELEMENT < seconds
        if limit == "spin" and is_small and calls < _FEW_RECORDS_A_SECOND * seconds:
            return f"it is still in a loop without calls after {seconds:g} s"
        raise _too_long(f"{calls} calls" if limit == "records" else f"{seconds:g} s")

    def decode_in_time(self) -> bool:
        """Decodes the records that were not executed, or else cuts the log where the time ends.

        Calls that all differ take far longer to decode than to record.
        """
        shared, deadline = self.shared, time.thread_time() + max(self._job.seconds, 1)
        while len(self._records) < shared.distinct:
            if time.thread_time() > deadline:
                shared.length = int(np.argmax(self._ids[: shared.length] == len(self._records)))
                shared.first_guess = min(shared.first_guess, shared.length)
                self._turns = [turn for turn in self._turns if turn[0] <= shared.length]
                return False
            self._decode_up_to(min(shared.distinct, len(self._records) + _DECODED_AT_ONCE))
        return True

    def _decode_up_to(self, count: int) -> None:
        self._records += map(self._job.decoder.record, range(len(self._records), count))

    def _execute(self, core: int, positions: list[int]) -> None:
        records, data = self._records, self._memory.data
        if self.shared.distinct > len(records):
            self._decode_up_to(self.shared.distinct)
        memory = self._local.get(self.shared.ub) or self._new_local()
        for position in positions:
            record: Any = records[self._ids.item(position)]
            tensor, offset = None, 0
            if record.tensor is not None:
                tensor = None if record.tensor == NONE else data[record.tensor]
                offset = self._offsets.item(position)
                if not (extent := record.step.in_global.extent):
                    continue
                if tensor is None or offset < 0 or offset + extent > len(tensor):
                    self._skipped = True
                    continue
            if record.runs:
                self._execute_one(record.step, memory, tensor, offset, core)
            else:
                self._skipped = True
            if position % 256 == 0 and time.thread_time() > self._deadline:
                self._stop("hang", self._hang("time"), record.place, core)

    def _execute_one(
        self, instruction: Instruction, memory: Memory, tensor: Any, offset: int, core: int
    ) -> None:
        try:
            execute(instruction, memory, tensor, offset)
        except Fault as fault:
            if not self._skipped:
                self._met.append(found_fault(fault, instruction.place, core))
            self._skipped = True

    def _new_local(self) -> Memory:
        ub, size = self.shared.ub, self._soc.ub_bytes
        parts = {"UB": bytes_at(ub, size), "registers": bytes_at(ub + size, REGISTER_BYTES)}
        self._local[ub] = Memory(parts, self._conditions.leftover or 0)
        return self._local[ub]

    def log(self, *, ended: bool) -> Log:
        shared, tensors = self.shared, self._job.tensors
        guessed = shared.first_guess != NONE
        memories = list(zip(tensors, self._memory.shared, self._memory.data, strict=True))
        return Log(
            tensors,
            self._records,
            self._ids[: shared.length].copy(),
            self._offsets[: shared.length].copy(),
            np.array(self._turns, np.int64),
            ended,
            self._met,
            Guess(shared.first_guess, self._places[shared.guess_place]) if guessed else None,
            shared.signals > 0,
            frozenset(tensor for tensor, entry, _ in memories if entry.raw),
            {
                tensor: data[: tensor.bytes].copy()
                for tensor, _, data in memories
                if tensor.is_output and data is not None and shared.computes
            },
            self._places.code_lines,
        )
