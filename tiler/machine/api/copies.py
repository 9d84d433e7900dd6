"""DataCopy and its kin: between global memory and UB, and inside UB."""

import numpy as np

from cost_models.ops import ceil_div, round_up
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, MAX_COPY_ROWS, REGISTER_BYTES
from tiler.machine.api.entry import BYTE, WORDS, Arguments, Array, Meaning, entry, scalar_of
from tiler.machine.api.repeats import Repeats
from tiler.machine.call import Global, Local
from tiler.machine.faults import Fault, Unsupported, require_range
from tiler.machine.instruction import Access, Atomic, Instruction, Operand, packed
from tiler.machine.work import Transfer
from tiler.modelling.dtypes import DTYPES, DType

MAX_COPY_BYTES = (1 << 21) - 1
_MAX_BLOCKS = 65535
_ATOMICS: tuple[Atomic, ...] = ("", "add", "max", "min")
_ATOMIC_TYPES = ("float32", "float16", "int16", "int32", "int8", "bfloat16")


def _same(values: Array) -> Array:
    return values


@entry("DataCopy", 0.5)
def _data_copy(a: Arguments) -> Instruction:
    """Whole blocks: a `count` is rounded down, and lengths and gaps are in units of 32 B."""
    if "count" in a:
        size = a.count * a.src.dtype.itemsize
        require_range("the byte count of DataCopy", size, 0, MAX_COPY_BYTES)
        rows, length, gaps = 1, size - size % BLOCK_BYTES, (0, 0)
    else:
        rows = a.within("blockCount", 0, MAX_COPY_ROWS)
        length = a.within("blockLen", 0, _MAX_BLOCKS) * BLOCK_BYTES
        gaps = a.within("dstStride", 0, _MAX_BLOCKS, 0), a.within("srcStride", 0, _MAX_BLOCKS, 0)
    to_pitch, from_pitch = length + gaps[0] * BLOCK_BYTES, length + gaps[1] * BLOCK_BYTES
    return _copy(a, rows, (length, to_pitch), (length, from_pitch))


@entry("DataCopyPad")
def _data_copy_pad(a: Arguments) -> Instruction:
    """Rows of any length. Gaps are in bytes in global memory, and in blocks in UB."""
    rows, length = a.within("blockCount", 0, MAX_COPY_ROWS, 1), a.blockLen
    require_range("the byte count of DataCopyPad", length, 0, MAX_COPY_BYTES)
    to_gap, from_gap = (a.get("dstStride", 0), a.get("srcStride", 0)) if rows > 1 else (0, 0)
    if min(to_gap, from_gap) < 0:
        raise Unsupported("DataCopyPad with a negative stride")
    size = a.src.dtype.itemsize
    if length % size:
        a.warn("api_range", f"moves {length} B, which is no whole number of {a.src.dtype.name}")
    if isinstance(a.src, Local):
        in_ub = length, round_up(length, BLOCK_BYTES) + from_gap * BLOCK_BYTES
        return _copy(a, rows, (length, length + to_gap), in_ub)
    left, right = a.get("leftPadding", 0) * size, a.get("rightPadding", 0) * size
    if max(left, right) > BLOCK_BYTES:
        a.warn("api_range", f"pads by {max(left, right)} B, and the limit is {BLOCK_BYTES}")
    padded = round_up(left + length + right, BLOCK_BYTES)
    in_ub = padded, padded + to_gap * BLOCK_BYTES
    filler = (a.get("padBits", 0) % 2 ** (8 * size)).to_bytes(size, "little")
    pad = _padding(left, padded, size, filler if left or right or length < size else None)
    return _copy(a, rows, in_ub, (length, length + from_gap), _same if padded == length else pad)


def _padding(left: int, padded: int, itemsize: int, filler: bytes | None) -> Meaning:
    """With no padding asked for, the last block is filled with the row's first element."""

    def pad(rows: Array) -> Array:
        result, stop = np.empty((len(rows), padded), np.uint8), left + rows.shape[1]
        element = rows[:, None, :itemsize] if filler is None else np.frombuffer(filler, np.uint8)
        elements = result.reshape(len(rows), -1, itemsize)
        elements[:, stop // itemsize :] = elements[:, : left // itemsize] = element
        result[:, left:stop] = rows
        return result

    return pad


def _copy(
    a: Arguments, rows: int, to: tuple[int, int], source: tuple[int, int], meaning: Meaning = _same
) -> Instruction:
    """`to` and `source` are the length of a row and the distance between rows, in bytes."""
    if getattr(a.dst, "memory", "UB") != "UB" or getattr(a.src, "memory", "UB") != "UB":
        raise Unsupported(f"{a.op} for the cube's buffers")
    if isinstance(a.dst, Global) and isinstance(a.src, Global):
        raise Fault("api_range", f"{a.op} cannot copy from global memory to global memory")
    atomic, unit = _atomic(a, to[0])

    def operand(at: Local | Global, length: int, pitch: int, access: Access) -> Operand:
        shape = rows, length // unit.itemsize
        return Operand(at.cast(unit), shape, (pitch, unit.itemsize), access)

    operands = operand(a.dst, *to, "write"), operand(a.src, *source, "read")
    size, moved = a.src.dtype.itemsize, rows * source[0]
    if isinstance(a.dst, Local) and isinstance(a.src, Local):
        return a.instruction(operands, meaning, a.vector_work(moved, 1))
    loads = isinstance(a.src, Global)
    length, pitch = source if loads else to
    lined = rows == 1 or pitch % LINE_BYTES == 0
    ragged = length % BLOCK_BYTES != 0
    work = Transfer(ceil_div(moved, size), size, rows, lined, lined or pitch == length, ragged)
    work = work._replace(cached=a.get("cached", 0))  # a replay may know that L2 has a share of it
    return a.instruction(operands, meaning, work, "mte2" if loads else "mte3", atomic=atomic)


def _atomic(a: Arguments, length: int) -> tuple[Atomic, DType]:
    """How a store combines with memory, and as which dtype. A plain copy moves bytes."""
    if not isinstance(a.dst, Global) or not a.get("atomic"):
        return "", BYTE
    dtype = DTYPES[_ATOMIC_TYPES[a.atomicType]] if "atomicType" in a else a.dst.dtype
    if dtype.itemsize != a.dst.dtype.itemsize or length % dtype.itemsize:
        a.warn("api_dtype", f"stores {a.dst.dtype.name}, but atomics are set to {dtype.name}")
    return _ATOMICS[a.atomic], dtype


@entry("Copy", 0.5)
def _masked_copy(a: Arguments) -> Instruction:
    size = a.dst.dtype.itemsize
    a.takes(a.dst.dtype, WORDS)
    if not a.get("counter"):
        repeats = Repeats(a, size)
        return repeats.elementwise([repeats.operand("dst", "write"), repeats.operand("src")], _same)
    # Unlike other calls in counter mode, its mask counts the elements of each repeat.
    count, times = a.within("mask" if a.mask >= 0 else "low", 0, 1 << 20), a.repeatTime
    if not count:
        return a.nothing()
    block, lane = np.divmod(np.arange(count), BLOCK_BYTES // size)

    def operand(at: Local, block_stride: int, repeat_stride: int) -> Operand:
        lanes = block * block_stride * (BLOCK_BYTES // size) + lane
        shape, strides = (times, int(lanes.max()) + 1), (repeat_stride * BLOCK_BYTES, size)
        return Operand(at, shape, strides, lanes=None if block_stride == 1 else lanes)

    to = operand(a.dst, a.dstBlkStride, a.dstRepStride)._replace(access="write")
    work = a.vector_work(times * round_up(count, REGISTER_BYTES // size), size)
    return a.instruction([to, operand(a.src, a.srcBlkStride, a.srcRepStride)], _same, work)


@entry("InitGlobalMemory InitOutput Fill")
def _fill_global(a: Arguments) -> Instruction:
    """Fills spare UB with the value, and stores that as often as it takes."""
    count, dtype = a.within("count", 0, 1 << 62), a.dst.dtype
    value = scalar_of(a.scalar, dtype)
    a.needs_spare(BLOCK_BYTES)
    to, work = packed(a.dst, count, access="write"), Transfer(count, dtype.itemsize)
    atomic = _ATOMICS[a.get("atomic", 0)]
    return a.instruction(
        [to], lambda: value, work, "mte3", atomic=atomic, syncs=(("mte3", "vector"),)
    )
