"""One core: its on-chip buffers, and the instructions that a replay gives it."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cost_models import rates
from cost_models.ops import round_up
from cost_models.socs import BLOCK_BYTES, LINE_BYTES
from cost_models.trace import Allocation, Instruction, Loop, Pipe, Step, Wait
from tiler.machine.faults import Fault, require_range
from tiler.machine.folding import folded
from tiler.machine.integers import signed
from tiler.machine.tensors import POISON, Tensor
from tiler.modelling.dtypes import DType

if TYPE_CHECKING:
    from tiler.machine.machine import Machine

MAX_COPY_BYTES = (1 << 21) - 1


class Buffer:
    """A buffer, or a queue's slot: passes run in order here, so one slot holds all the values."""

    def __init__(self, name: str, size: int, *, computes: bool) -> None:
        self.name = name
        self.size = size
        self._bytes = np.full(size if computes else 0, POISON, np.uint8)

    def require_room(self, op: str, count: int, dtype: DType, at: int = 0) -> None:
        end = (at + count) * dtype.itemsize
        if end > self.size or count < 0:
            raise Fault(
                "ub_out_of_bounds",
                f"{op} reaches byte {end} of the buffer {self.name}, which has {self.size}",
            )

    def view(self, dtype: DType, count: int, at: int = 0) -> NDArray[Any]:
        """Its values, in a full run."""
        return self._bytes[at * dtype.itemsize : (at + count) * dtype.itemsize].view(dtype.numpy)


class Core:
    """An instruction checks its rules, then moves values (`full`) or is traced (`bounds`)."""

    def __init__(self, machine: "Machine", index: int, stands_for: int) -> None:
        self.machine = machine
        self.soc = machine.soc
        self.computes = machine.computes
        self.index = index
        self.tile: int | None = None
        self.buffers: list[Allocation] = []
        self.steps: list[Step] = []
        self._weight = stands_for
        self._used: dict[str, int] = {}

    def buffer(self, name: str, size: int, depth: int = 1, memory: str = "UB") -> Buffer:
        """InitBuffer: `depth` slots of `size` bytes, each rounded up to a block."""
        require_range(f"the length of the buffer {name}", size, 1, 1 << 64)
        size, start = round_up(size, BLOCK_BYTES), self._used.get(memory, 0)
        end = self._used[memory] = start + depth * size
        capacity = self.machine.capacity[memory]
        if end > capacity:
            raise Fault(
                f"{memory.lower()}_overflow",
                f"the buffer {name} ends at {end}, {end - capacity} B past {memory}'s {capacity}",
            )
        self.buffers.append(Allocation(name, start, size, depth, memory))
        return Buffer(name, size, computes=self.computes)

    def loop(self, count: int, *breaks: int) -> Iterator[int]:
        """`range(count)`. A pass may differ from the one before it in kind only at a break."""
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

    def record(self, step: Step, effort: float = 0) -> None:
        """Adds to the trace. `effort` is the microseconds that a full run spends on its values."""
        self.machine.spend(self._weight * (effort + _EFFORT_OF_A_STEP))
        if not self.computes:
            self.steps.append(step)

    def wait(self, pipe: Pipe, *, after: Pipe) -> None:
        if not self.computes:
            self.steps.append(Wait(pipe, after))

    def touch(self, tensor: Tensor, start: int, count: int, *, writes: bool = False) -> int:
        """Checks an access to global memory; returns `start` as a 64-bit address leaves it."""
        start = signed(start * tensor.itemsize) // tensor.itemsize
        if past := tensor.overrun(start, count, writes=writes):
            verb = "write" if writes else "read"
            detail = f"{verb}s {past} B past the end of {tensor.name}, inside its allocation"
            self.machine.note(f"gm_{verb}_last_block", detail)
        if writes:
            tensor.written.append((start, start + count))
        return start

    def load(
        self, to: Buffer, tensor: Tensor, start: int, count: int, *, pad: bool = False
    ) -> None:
        """DataCopy, or with `pad` DataCopyPad, of `count` elements from global memory."""
        if op := _copy(to, tensor, count, pad):
            start, size = self.touch(tensor, start, count), tensor.itemsize
            if self.computes:
                to.view(tensor.dtype, count)[:] = tensor.memory[start : start + count]
            cycles = rates.load(self.soc, size, start * size % LINE_BYTES == 0)(count)
            latency = rates.load_latency(self.soc)
            self.record(
                Instruction("mte2", op, cycles, latency, (), (to.name,), count, count * size)
            )

    def store(
        self, tensor: Tensor, start: int, source: Buffer, count: int, *, pad: bool = False
    ) -> None:
        """DataCopy, or with `pad` DataCopyPad, of `count` elements to global memory."""
        if op := _copy(source, tensor, count, pad):
            start, size = self.touch(tensor, start, count, writes=True), tensor.itemsize
            if self.computes:
                tensor.write(start, source.view(tensor.dtype, count), self.index)
            cycles = rates.store(self.soc, size, start * size % LINE_BYTES == 0)(count)
            latency, moved = rates.store_latency(self.soc), count * size
            self.record(
                Instruction("mte3", op, cycles, latency, (source.name,), (), count, 0, 0, moved)
            )

    def vector(
        self,
        op: str,
        function: Callable[..., Any],
        to: Buffer,
        sources: Sequence[Buffer],
        count: int,
        dtype: DType,
        *,
        rate: rates.Rate | None = None,
    ) -> None:
        """`to = function(*sources)` on `count` elements, at `rate` or else an Add's cost."""
        for buffer in (to, *sources):
            buffer.require_room(op, count, dtype)
        if self.computes:
            to.view(dtype, count)[:] = function(*(s.view(dtype, count) for s in sources))
        cycles = (rate or rates.vector(self.soc, dtype.itemsize))(count)
        reads = tuple([source.name for source in sources])
        self.record(Instruction("vector", op, cycles, 0, reads, (to.name,), count), count / 1000)


_EFFORT_OF_A_STEP = 8


def _copy(buffer: Buffer, tensor: Tensor, count: int, pad: bool) -> str | None:
    """The name of a legal copy, or None if it moves nothing."""
    op, size = "DataCopyPad" if pad else "DataCopy", count * tensor.itemsize
    require_range(f"the byte count of {op}", size, 0, MAX_COPY_BYTES)
    if not pad and size % BLOCK_BYTES:
        raise Fault(
            "copy_misaligned", f"DataCopy of {size} B drops the last {size % BLOCK_BYTES} B"
        )
    buffer.require_room(op, count, tensor.dtype)
    return op if count else None
