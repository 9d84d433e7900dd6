"""Calls that only rearrange: broadcasts and transposes."""

from math import prod

import numpy as np

from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.machine.api.entry import WORDS, Arguments, Array, entry
from tiler.machine.api.repeats import MAX_REPEATS
from tiler.machine.call import Local
from tiler.machine.faults import Fault, Unsupported
from tiler.machine.instruction import Access, Instruction, Operand, packed

_NO_CHANGE, _PLAIN, _TO_NHWC, _TO_NCHW = 0, 10, 11, 12  # of TransposeType


@entry("Brcb", 0.5)
def _fill_blocks(a: Arguments) -> Instruction:
    """Fills a block with each element, eight in a repeat."""
    size, times = a.dst.dtype.itemsize, a.within("repeatTime", 0, MAX_REPEATS)
    a.takes(a.dst.dtype, WORDS)
    block, repeat = max(a.get("dstBlkStride", 1), 1), a.get("dstRepStride", 8)
    strides = repeat * BLOCK_BYTES, block * BLOCK_BYTES, size
    to = Operand(a.dst, (times, 8, BLOCK_BYTES // size), strides, "write")
    work = a.vector_work(times * REGISTER_BYTES // size, size)
    return a.instruction([to, packed(a.src, times, 8, 1)], np.copy, work)


@entry("Broadcast BroadCast", 0.5, 0.5)
def _broadcast(a: Arguments) -> Instruction:
    size, to, source = a.dst.dtype.itemsize, a.dstShape, a.srcShape
    if any(have not in (1, want) for have, want in zip(source, to, strict=True)):
        raise Fault("api_range", f"{a.op} cannot stretch {list(source)} to {list(to)}")
    if prod(source) > 1 and source != to:
        if source[-1] == 1:  # through Brcb, and for ragged rows GatherMask too
            a.needs_scratch(BLOCK_BYTES**2 // size, prod(source) * BLOCK_BYTES)
        elif source[-1] * size % BLOCK_BYTES and a.soc.architecture == 2201:
            a.warn("api_range", f"repeats rows of {source[-1] * size} B, which are no whole blocks")
    operands = [packed(a.dst, *to, access="write"), packed(a.src, *source)]
    return a.instruction(operands, np.copy, a.vector_work(prod(to), size))


@entry("Transpose", 2)
def _transpose(a: Arguments) -> Instruction:
    """A matrix of 16 by 16, or NCHW to NHWC and back."""
    kind, size = a.get("transposeType", _PLAIN), a.dst.dtype.itemsize
    if kind == _NO_CHANGE:
        return a.nothing()
    if kind == _PLAIN:
        a.takes(a.dst.dtype, "int16 uint16 float16")
        images, rows, columns = 1, 16, 16
    elif kind in (_TO_NHWC, _TO_NCHW):
        channels, plane = a.within("cSize", 0, 4095), a.hSize * a.wSize
        if plane > 4095 or plane * size % BLOCK_BYTES:
            a.warn("api_range", f"needs planes of whole blocks and under 4096, not of {plane}")
        tiles = channels + 2 if kind == _TO_NHWC else 2 * channels + 1
        scratch = tiles * (32 if size == 1 else 16) * BLOCK_BYTES
        a.needs_scratch(scratch, scratch)
        images, (rows, columns) = a.nSize, (channels, plane)[:: 1 if kind == _TO_NHWC else -1]
    else:
        raise Unsupported(f"Transpose of type {kind}")
    operands = [
        packed(a.dst, images, columns, rows, access="write"),
        packed(a.src, images, rows, columns),
    ]
    work = a.vector_work(images * rows * columns, size)
    return a.instruction(operands, lambda x: x.transpose(0, 2, 1), work)


@entry("TransDataTo5HD", 2)
def _transpose_blocks(a: Arguments) -> Instruction:
    """Transposes 16 blocks at any addresses into 16 others. Bytes use half of each block."""
    size, times = a.dstList[0].dtype.itemsize, a.within("repeatTimes", 0, MAX_REPEATS)
    width = min(BLOCK_BYTES // size, 16)

    def blocks(starts: tuple[Local, ...], stride: int, high: bool, access: Access) -> list[Operand]:
        # The manual says that a single repeat starts one stride in.
        skipped = stride * BLOCK_BYTES // size * (times == 1)
        lanes = np.arange(16, 32) if high and size == 1 else None
        shape, strides = (times, width if lanes is None else 32), (stride * BLOCK_BYTES, size)
        return [Operand(at.at(skipped), shape, strides, access, lanes) for at in starts]

    def meaning(*rows: Array) -> tuple[Array, ...]:
        turned = np.stack(rows, axis=2).reshape(times, 16, width)
        return tuple(turned.swapaxes(0, 1))

    operands = [
        *blocks(a.dstList, a.dstRepStride, a.get("dstHighHalf"), "write"),
        *blocks(a.srcList, a.srcRepStride, a.get("srcHighHalf"), "read"),
    ]
    return a.instruction(operands, meaning, a.vector_work(times * 16 * BLOCK_BYTES // size, size))
