"""An instruction, unpriced: the memory that it touches, what it computes, and its work."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cost_models.trace import Pipe
from tiler.machine.call import Global, Local, Place
from tiler.machine.faults import Fault
from tiler.machine.work import Work

# "update" reads and then writes. "scratch" is written with values that mean nothing afterwards.
Access: TypeAlias = Literal["read", "write", "update", "scratch"]
Atomic: TypeAlias = Literal["", "add", "max", "min"]
Offsets: TypeAlias = NDArray[np.int64]


class Operand(NamedTuple):
    """An array of `shape` at the start of the tensor `at`, with `strides` in bytes.

    If `lanes` is given, only those indices of the last axis take part, as under a mask.
    An `open_ended` operand reaches as far as the values decide, like a Gather's source: its shape
    is then what it is taken to touch.
    """

    at: Local | Global
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    access: Access = "read"
    lanes: Offsets | None = None
    open_ended: bool = False

    @property
    def start(self) -> int:
        """Its first byte. In global memory, bytes count from the call's own address."""
        return self.at.address if isinstance(self.at, Local) else 0

    @property
    def extent(self) -> int:
        """The bytes from its first to its last, gaps included."""
        at, shape, strides, _, _, _ = self
        extent = at.dtype.itemsize
        for axis, count in enumerate(shape):
            if not count:
                return 0
            extent += (count - 1) * strides[axis]
        return extent

    @property
    def stop(self) -> int:
        return self.start + self.extent

    @property
    def dense(self) -> bool:
        """Whether it touches every byte from `start` to `stop`."""
        return self.lanes is None and not self._runs()[1]

    def runs(self) -> tuple[Offsets, Offsets]:
        """The starts and stops of the unbroken runs of bytes that it touches, in order."""
        if not self.extent:
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        if self.lanes is None:
            length, axes = self._runs()
            starts = np.zeros(1, np.int64)
        else:
            length = self.at.dtype.itemsize
            axes = list(zip(self.strides[:-1], self.shape[:-1], strict=True))
            starts = self.lanes * self.strides[-1]
        for stride, count in axes:
            starts = np.add.outer(np.arange(count) * stride, starts).ravel()
        starts = np.sort(starts) + self.start
        gaps = np.diff(starts) > length
        return starts[np.append(True, gaps)], starts[np.append(gaps, True)] + length

    def _runs(self) -> tuple[int, list[tuple[int, int]]]:
        """The length of a run, and the stride and count of each axis that repeats it."""
        length, outer = self.at.dtype.itemsize, []
        for stride, count in sorted(zip(self.strides, self.shape, strict=True)):
            if stride <= length:
                length += (count - 1) * stride
            elif count > 1:
                outer.append((stride, count))
        return length, outer


def packed(at: Local | Global, *shape: int, access: Access = "read") -> Operand:
    """An operand whose elements lie end to end."""
    strides = [at.dtype.itemsize]
    for count in shape[:0:-1]:
        strides.append(strides[-1] * count)
    return Operand(at, shape, tuple(strides[::-1]), access)


class Instruction(NamedTuple):
    """What one call does.

    `meaning` takes the values of the operands that are read or updated, in order, and returns
    those of the operands that are written or updated: an array, or a tuple of several.
    """

    op: str
    pipe: Pipe
    operands: tuple[Operand, ...]
    meaning: Callable[..., Any] | None
    work: Work
    place: Place | None = None
    atomic: Atomic = ""  # how a write to global memory combines with what is there
    spare_bytes: int = 0  # of UB that it needs beyond all buffers
    syncs: tuple[tuple[Pipe, Pipe], ...] = ()  # flags that it sets itself, as (pipe, waits for)
    serial: int = 0  # if set, it takes so many lanes at a time, and sees what it wrote before
    alignment: tuple[int, int] = (32, 32)  # in bytes, of what it writes and of what it reads in UB
    warnings: tuple[Fault, ...] = ()  # faults of the call itself that leave it a meaning
    in_place: bool = False  # if set, `meaning` takes the core's Memory and changes it

    @property
    def reads(self) -> tuple[Operand, ...]:
        return tuple([o for o in self.operands if o.access in ("read", "update")])

    @property
    def writes(self) -> tuple[Operand, ...]:
        return tuple([o for o in self.operands if o.access != "read"])

    @property
    def in_global(self) -> Operand | None:
        """The operand in global memory. There is at most one."""
        for operand in self.operands:
            if isinstance(operand.at, Global):
                return operand
        return None
