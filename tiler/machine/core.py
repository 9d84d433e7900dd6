"""One core: its buffers, and the instructions that a replay gives it."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import round_up
from cost_models.rates import Rate
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, REGISTER_BYTES, Soc
from cost_models.trace import Allocation, Pipe, Wait
from tiler.errors import unknown
from tiler.machine.buffers import Buffer
from tiler.machine.call import Call, Global, Local
from tiler.machine.check import local_faults
from tiler.machine.execute import POISON, Memory, execute
from tiler.machine.faults import Fault, require_range
from tiler.machine.folding import folded
from tiler.machine.instruction import Instruction, Operand
from tiler.machine.integers import signed
from tiler.machine.ledger import Ledger
from tiler.machine.sharing import Issued
from tiler.machine.stream import Loop, Step
from tiler.machine.table import decode
from tiler.machine.tensors import InTensor, Reach, Tensor
from tiler.machine.work import Rated, Transfer, Vector
from tiler.modelling.dtypes import DType

_EFFORT_OF_A_STEP = 8
_ATOMICS = {None: 0, "add": 1, "max": 2, "min": 3}
_NO_VALUES = np.empty(0, np.uint8)


class Core:
    """An instruction is checked, and then executed (`full`) or kept for pricing (`bounds`).

    `index` is its GetBlockIdx(). In a bounds run it `stands_for` so many cores that work alike.
    After a SyncAll it takes over the buffers that it had `before`.
    """

    def __init__(
        self, machine: Ledger, index: int, stands_for: int, before: "Core | None" = None
    ) -> None:
        self.machine = machine
        self.soc = machine.soc
        self.computes = machine.computes
        self.index = index
        self.tile: int | None = None
        self.steps: list[Step] = []
        self._weight = stands_for
        self.buffers: list[Allocation] = [*before.buffers] if before else []
        self._inherited: dict[str, Allocation] = {a.name: a for a in self.buffers}
        self._used: dict[str, int] = dict(before._used) if before else {}
        memories = before._bytes if before else machine.shared_memories
        self._bytes: dict[str, NDArray[np.uint8]] = {} if memories is None else memories
        self._history: list[Issued] = [*before._history] if before else []
        self._memory = Memory(self._bytes)

    def buffer(self, name: str, size: int, depth: int = 1, memory: str = "UB") -> Buffer:
        """InitBuffer: `depth` slots of `size` bytes each, rounded up to a block, in `memory`.

        After a SyncAll, a name from before it gives that same buffer, with its values.
        """
        if allocation := self._inherited.get(name):
            return Buffer(allocation, self._values_of(allocation.memory))
        require_range(f"the length of the buffer {name}", size, 1, 1 << 64)
        size, start = round_up(size, BLOCK_BYTES), self._used.get(memory, 0)
        end = self._used[memory] = start + depth * size
        capacity = self.machine.capacity[memory]
        if end > capacity:
            raise Fault(
                f"{memory.lower()}_overflow",
                f"the buffer {name} ends at {end}, {end - capacity} B past {memory}'s {capacity}",
            )
        buffer = _without_values(name, start, size, depth, memory)
        self.buffers.append(buffer.allocation)
        if self.computes:
            return Buffer(buffer.allocation, self._values_of(memory, start, size))
        return buffer

    def _values_of(self, memory: str, start: int = 0, undefined: int = 0) -> NDArray[np.uint8]:
        if not self.computes:
            return _NO_VALUES
        if memory not in self._bytes:
            self._bytes[memory] = np.empty(self.machine.capacity[memory], np.uint8)
            self._bytes.setdefault("registers", np.zeros(REGISTER_BYTES, np.uint8))
        self._bytes[memory][start : start + undefined] = POISON
        return self._bytes[memory]

    def loop(self, count: int, *breaks: int) -> Iterator[int]:
        """`range(count)`. A pass may differ in kind from the one before only at one of `breaks`."""
        if self.computes:
            for self.tile in range(count):
                yield self.tile
            return
        steps, weight = self.steps, self._weight
        for index, passes in folded(count, breaks, self.machine.tracked):
            self.tile = index
            if passes > 1:
                self.steps, self._weight = [], weight * passes
                steps.append(Loop(passes, self.steps))
            yield index
            self.steps, self._weight = steps, weight

    def wait(self, pipe: Pipe, *, after: Pipe) -> None:
        """A flag: `pipe` goes on only when all that `after` was given so far is finished."""
        if not self.computes:
            self.steps.append(Wait(pipe, after))

    def load(
        self, to: Buffer, tensor: Tensor, start: int, count: int, *, pad: bool = False
    ) -> None:
        """DataCopy, or with `pad` DataCopyPad, of `count` elements from `tensor[start]`."""
        self._issue(_copy(self.soc, to.whole, tensor.dtype, count, pad, None), tensor, start)

    def store(
        self,
        tensor: Tensor,
        start: int,
        source: Buffer,
        count: int,
        *,
        pad: bool = False,
        atomic: str | None = None,
    ) -> None:
        """DataCopy, or with `pad` DataCopyPad, of `count` elements to `tensor[start]`.

        With `atomic` as "add", "max" or "min", they are combined with what is there.
        """
        if atomic not in _ATOMICS:
            raise unknown("atomic", atomic, ("add", "max", "min"))
        copy = _copy(self.soc, source.whole, tensor.dtype, count, pad, _ATOMICS[atomic])
        self._issue(copy, tensor, start)

    def vector(
        self,
        op: str,
        function: Callable[..., Any],
        to: Buffer,
        sources: Sequence[Buffer],
        count: int,
        dtype: DType,
        *,
        rate: Rate | None = None,
    ) -> None:
        """`to = function(*sources)` on `count` elements of `dtype`, under any name `op`.

        It costs `rate`, or else what an Add does.
        """
        for buffer in (to, *sources):
            buffer.require_room(op, count, dtype)
        if self.computes:
            to.view(dtype, count)[:] = function(*[s.view(dtype, count) for s in sources])
            self.machine.spend(count / 1000 + _EFFORT_OF_A_STEP)
        else:
            reads = tuple([source.whole for source in sources])
            self.record(_vector(op, to.whole, reads, count, dtype, rate), count / 1000)

    def call(self, op: str, **arguments: Any) -> None:
        """Any call of the Ascend C API, by its entry in the table, with that entry's `arguments`.

        Tensors are given as `buffer.local(dtype, at)` and `tensor.at(start)`.
        """
        tensor, start = None, 0
        for name, value in arguments.items():
            if isinstance(value, InTensor):
                (tensor, start), arguments[name] = value, Global(value.tensor.dtype)
        checked = _checked(self.soc, Call(op, tuple(arguments.items())), self._used.get("UB", 0))
        for note in checked.notes:
            self.machine.note(note.kind, note.detail)
        if tensor:
            self._issue(checked, tensor, start)
        elif checked.instruction.operands:
            if self.computes:
                execute(checked.instruction, self._memory)
            self.record(checked.instruction, 8 + checked.instruction.work.elements / 500)

    def _issue(self, copy: "_Checked", tensor: Tensor, start: int) -> None:
        instruction, off_line, _, reach = copy
        if reach is None:
            return
        kind, size = reach.kind, tensor.itemsize
        if start < 0 or start + reach.elements > tensor.elements:
            start = self.touch(tensor, start, reach.elements, writes=kind != "read")
        runs = tensor.track(reach, start, self.index, self._history) if tensor.is_shared else []
        if self.computes:
            held = tensor.claim(runs, self.index) if kind == "write" else None
            execute(instruction, self._memory, tensor.raw, start * size)
            if held:
                tensor.require_unchanged(held)
        else:
            self.steps.append(off_line if start * size % LINE_BYTES else instruction)
            self._history.append((instruction, tensor.name, start))
        self.machine.spend(self._weight * _EFFORT_OF_A_STEP)

    def record(self, step: Step, effort: float = 0) -> None:
        """Adds a step to the stream. A full run spends about `effort` microseconds on it."""
        self.machine.spend(self._weight * (effort + _EFFORT_OF_A_STEP))
        if not self.computes:
            self.steps.append(step)
            if isinstance(step, Instruction):
                self._history.append((step, "", 0))

    def touch(self, tensor: Tensor, start: int, count: int, *, writes: bool = False) -> int:
        """Checks an access to global memory; returns `start` as a 64-bit address leaves it."""
        if start < 0 or start + count > tensor.elements:
            start = signed(start * tensor.itemsize) // tensor.itemsize
            if note := tensor.overrun(start, count, writes=writes):
                self.machine.note(note.kind, note.detail)
        return start


@lru_cache(maxsize=1024)
def _without_values(name: str, start: int, size: int, depth: int, memory: str) -> Buffer:
    return Buffer(Allocation(name, start, size, depth, memory), _NO_VALUES)


class _Checked(NamedTuple):
    instruction: Instruction
    off_line: Instruction  # the same, for a global address that does not start a 512 B line
    notes: list[Fault]
    reach: Reach | None


def _check(soc: Soc, call: Call, allocated_bytes: int = 0) -> _Checked:
    instruction = decode(call, soc)
    faults = local_faults(instruction, soc, allocated_bytes)
    for fault in faults:  # a replay has no reason to leave a buffer, even to read
        if fault.kind.endswith(("past_buffer", "past_chip")):
            raise Fault("ub_out_of_bounds", fault.detail)
        if not fault.mild:
            raise fault
    work = instruction.work
    if not isinstance(work, Transfer):
        reach = Reach.of(instruction) if instruction.in_global else None
        return _Checked(instruction, instruction, faults, reach)
    off_line = instruction._replace(work=work._replace(aligned=False))
    return _Checked(instruction, off_line, faults, Reach.of(instruction))


_checked = lru_cache(maxsize=1024)(_check)


@lru_cache(maxsize=1024)
def _copy(
    soc: Soc, buffer: Local, dtype: DType, count: int, pad: bool, atomic: int | None
) -> _Checked:
    """A load if `atomic` is None, and else a store."""
    size, ends = count * dtype.itemsize, (buffer.cast(dtype), Global(dtype))
    to, source = ends if atomic is None else ends[::-1]
    length = ("blockLen", size) if pad else ("count", count)
    arguments = ("dst", to), ("src", source), length, ("atomic", atomic or 0)
    if not pad and size > 0 and size % BLOCK_BYTES:
        detail = f"DataCopy of {size} B drops the last {size % BLOCK_BYTES} B"
        raise Fault("copy_misaligned", detail)
    return _check(soc, Call("DataCopyPad" if pad else "DataCopy", arguments))


@lru_cache(maxsize=1024)
def _vector(
    op: str, to: Local, sources: tuple[Local, ...], count: int, dtype: DType, rate: Rate | None
) -> Instruction:
    shape = (count * dtype.itemsize,)
    operands = Operand(to, shape, (1,), "write"), *[Operand(at, shape, (1,)) for at in sources]
    work = Rated(count, rate) if rate else Vector(count, dtype.itemsize)
    return Instruction(op, "vector", operands, None, work)
