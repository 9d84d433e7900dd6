"""Which elements a vector call covers: the first `count`, or repeats of 256 B under a mask."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cost_models.ops import ceil_div
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.machine.api.entry import Arguments, Meaning
from tiler.machine.call import Local
from tiler.machine.instruction import Access, Instruction, Offsets, Operand, packed

MAX_REPEATS = 255
_MAX_COUNT = 1 << 20  # far past any UB, so the exact overrun is still reported


class Repeats:
    """Reads `count`, or else `repeatTime` and the mask.

    The mask is a length `mask`, or if that is negative the bits `low` and `high`. With `counter`
    set it counts all the call's elements, and `repeatTime` is ignored.
    `itemsize` is that of the widest operand, which decides the elements in a repeat.
    """

    def __init__(
        self, a: Arguments, itemsize: int, *, masked: bool = True, most: int = MAX_REPEATS
    ) -> None:
        self._a, self.itemsize = a, itemsize
        self.width = REGISTER_BYTES // itemsize
        self.count: int | None = None  # if it counts, and the last repeat is not whole
        self.active: range | list[int] = range(self.width)
        if "count" in a or (masked and a.get("counter")):
            name = "count" if "count" in a else "mask" if a.mask >= 0 else "low"
            count = a.within(name, 0, _MAX_COUNT)
            count -= 0 if masked else count % self.width
            self.times = ceil_div(count, self.width)
            self.count = count if "count" in a or count % self.width else None
        else:
            self.times = a.within("repeatTime", 0, most)
            if masked:
                self.active = self._lanes()

    def _lanes(self) -> range | list[int]:
        a = self._a
        if a.mask > self.width:
            a.warn("api_range", f"has a mask of {a.mask}, and a repeat has {self.width} elements")
        if a.mask >= 0:
            return range(min(a.mask, self.width))
        bits = a.low % 2**64 | a.high << 64
        lanes = [lane for lane in range(self.width) if bits >> lane & 1]
        return lanes if lanes and lanes[-1] >= len(lanes) else range(len(lanes))

    @property
    def elements(self) -> int:
        """Those that it pays for: a repeat costs the same under any mask."""
        if self.count is not None:
            return self.count
        return self.times * self.width if self.active else 0

    @cached_property
    def positions(self) -> Offsets:
        """For each element of an operand's values, `repeat * width + lane`."""
        if self.count is not None:
            return np.arange(self.count)
        return np.add.outer(np.arange(self.times) * self.width, np.array(self.active, np.int64))

    def operand(self, name: str, access: Access = "read", at: Local | None = None) -> Operand:
        """The argument `name`, with the strides `{name}BlkStride` and `{name}RepStride`."""
        a = self._a
        at = at or getattr(a, name)
        natural = self.width * at.dtype.itemsize // BLOCK_BYTES
        block = a.within(f"{name}BlkStride", 0, 65535, 1)
        return self.strided(at, block, a.within(f"{name}RepStride", 0, 65535, natural), access)

    def strided(self, at: Local, block: int, repeat: int, access: Access = "read") -> Operand:
        """`at`, with strides in blocks of 32 B between its blocks and between its repeats."""
        size = at.dtype.itemsize
        in_block = BLOCK_BYTES // size
        if not self.elements:
            return packed(at, 0, access=access)
        if self.count is not None:
            if block == 1 and (self.times == 1 or repeat * in_block == self.width):
                return packed(at, self.count, access=access)
            turn, lane = np.divmod(self.positions, self.width)
            lanes = (turn * repeat + lane // in_block * block) * in_block + lane % in_block
            return Operand(at, (int(lanes.max()) + 1,), (size,), access, lanes)
        strides = repeat * BLOCK_BYTES, size
        if isinstance(self.active, range) and (block == 1 or len(self.active) <= in_block):
            return Operand(at, (self.times, len(self.active)), strides, access)
        lane = np.array(self.active)
        lanes = lane // in_block * block * in_block + lane % in_block
        return Operand(at, (self.times, int(lanes.max()) + 1), strides, access, lanes)

    def elementwise(self, operands: Sequence[Operand], meaning: Meaning) -> Instruction:
        """The instruction of a call that treats each element alike. Its destination comes first."""
        a, serial = self._a, 0
        if self.times > 1 and self.elements and self._chained(operands):
            operands, serial = [_listed(operand) for operand in operands], len(self.active)
            if "count" in a:  # with strides of 0 it is a documented way to accumulate
                a.warn("operands_overlap", "overwrites part of its source before it reads that")
        work = a.vector_work(self.elements, self.itemsize)
        return a.instruction(operands, meaning, work, serial=serial)

    def _chained(self, operands: Sequence[Operand]) -> bool:
        """Whether a repeat reads what an earlier one wrote, as a sum into one repeat does."""
        to = operands[0]
        for source in operands:
            if source.access == "write" or source.start >= to.stop or to.start >= source.stop:
                continue
            if (
                self.count
                and to.lanes is None
                and (source.start, source.stop) == (to.start, to.stop)
            ):
                continue  # in place, the usual case
            turns = self.positions.ravel() // self.width
            written, read = _blocks(to), _blocks(source)
            first = np.full(max(written.max(), read.max()) + 1, self.times)
            first[written[::-1]] = turns[::-1]
            if (first[read] < turns).any():
                return True
        return False


def _indices(operand: Operand) -> Offsets:
    """Of each of its elements in turn, from its start."""
    lanes = np.arange(operand.shape[-1]) if operand.lanes is None else operand.lanes
    if len(operand.shape) == 1:
        return lanes
    step = operand.strides[0] // operand.at.dtype.itemsize
    return np.add.outer(np.arange(operand.shape[0]) * step, lanes).ravel()


def _blocks(operand: Operand) -> Offsets:
    addresses = max(operand.start, 0) + _indices(operand) * operand.at.dtype.itemsize
    return addresses // BLOCK_BYTES


def _listed(operand: Operand) -> Operand:
    lanes = _indices(operand)
    return packed(operand.at, int(lanes.max()) + 1, access=operand.access)._replace(lanes=lanes)
