"""Calls that pick elements by offsets or by a pattern of bits."""

import numpy as np

from cost_models.ops import ceil_div, round_up
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.machine.api.entry import BYTE, WORDS, Arguments, Array, entry, register
from tiler.machine.api.repeats import MAX_REPEATS, Repeats
from tiler.machine.api.selection import unpacked
from tiler.machine.call import Local
from tiler.machine.faults import Fault
from tiler.machine.instruction import Access, Instruction, Operand, packed
from tiler.modelling.dtypes import DTYPES

# GatherMask's own patterns: every so many elements, from the first that it keeps.
_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}


def _open(at: Local, elements: int, access: Access = "read") -> Operand:
    return packed(at, max(elements, 1), access=access)._replace(open_ended=True)


def _taken(op: str, source: Array, indices: Array) -> Array:
    if (last := int(indices.max())) >= len(source):
        past = (last + 1 - len(source)) * source.itemsize
        raise Fault("ub_past_chip", f"{op} has an offset that reads {past} B past the end of UB")
    return source[indices]


@entry("Gather", 6)
def _gather(a: Arguments) -> Instruction:
    """Offsets are in bytes from `srcBaseAddr`, one for each lane of each repeat."""
    size, base = a.dst.dtype.itemsize, a.get("srcBaseAddr", 0)
    a.takes(a.dst.dtype, WORDS)
    repeats = Repeats(a, size)
    offsets = repeats.strided(a.srcOffset, 1, repeats.width * 4 // BLOCK_BYTES)
    operands = [repeats.operand("dst", "write"), _open(a.src, a.src.room), offsets]

    def meaning(source: Array, offsets: Array) -> Array:
        return _taken(a.op, source, (offsets.view(np.uint32) + np.uint32(base)) // size)

    return a.instruction(operands, meaning, a.vector_work(repeats.elements, size))


@entry("Gatherb")
def _gather_blocks(a: Arguments) -> Instruction:
    times = a.within("repeatTime", 0, MAX_REPEATS)
    strides = a.dstRepStride * BLOCK_BYTES, max(a.dstBlkStride, 1) * BLOCK_BYTES, 1
    source = a.src.cast(BYTE)
    operands = [
        Operand(a.dst.cast(BYTE), (times, 8, BLOCK_BYTES), strides, "write"),
        _open(source, source.room),
        packed(a.offset, times, 8, 1),
    ]
    return a.instruction(
        operands,
        lambda source, offsets: _taken(a.op, source, offsets + np.arange(BLOCK_BYTES)),
        a.vector_work(times * REGISTER_BYTES, 1),
    )


@entry("GatherMask")
def _gather_mask(a: Arguments) -> Instruction:
    """Packs the elements that a pattern keeps. With `reduceMode`, a repeat has `mask` elements."""
    size, times = a.dst.dtype.itemsize, a.repeatTimes
    a.takes(a.dst.dtype, WORDS)
    count = a.within("mask", 0, 1 << 20) if a.reduceMode else REGISTER_BYTES // size
    if not count * times:
        return a.nothing()
    lanes, in_block = np.arange(count), BLOCK_BYTES // size
    if not isinstance(a.src1Pattern, Local):
        step, first = _PATTERNS[a.within("src1Pattern", 1, 7)]
        lanes = lanes[first::step]
        if not len(lanes):
            return a.nothing()
    lanes = lanes // in_block * a.src0BlockStride * in_block + lanes % in_block
    shape, strides = (times, int(lanes.max()) + 1), (a.src0RepeatStride * BLOCK_BYTES, size)
    source = Operand(a.src0, shape, strides, lanes=None if lanes[-1] + 1 == len(lanes) else lanes)
    work = a.vector_work(times * round_up(count, REGISTER_BYTES // size), size)
    if not isinstance(a.src1Pattern, Local):
        return a.instruction(
            [packed(a.dst, times, len(lanes), access="write"), source], np.copy, work
        )
    bits = (times, ceil_div(count, 8)), (a.src1RepeatStride * BLOCK_BYTES, 1)
    operands = [
        _open(a.dst, min(times * count, a.dst.room), "write"),
        source,
        Operand(a.src1Pattern.cast(BYTE), *bits),
        packed(register("kept", DTYPES["uint64"]), 1, access="write"),
    ]

    def meaning(values: Array, pattern: Array) -> tuple[Array, int]:
        kept = values[unpacked(pattern)[:, :count]]
        return kept, len(kept)

    return a.instruction(operands, meaning, work)
