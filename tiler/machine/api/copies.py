"""DataCopy and its kin: between global memory and UB, and inside UB."""

from math import prod

import numpy as np

from cost_models.ops import round_up
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, MAX_COPY_ROWS, REGISTER_BYTES
from tiler.machine.api.entry import BYTE, WORDS, Arguments, Array, Meaning, entry, scalar_of
from tiler.machine.api.repeats import Repeats
from tiler.machine.call import Global, Local
from tiler.machine.faults import Fault, Unsupported, require_range
from tiler.machine.instruction import Atomic, Instruction, Operand, packed
from tiler.machine.work import Transfer
from tiler.modelling.dtypes import DTYPES, DType

MAX_COPY_BYTES = (1 << 21) - 1
_MAX_BLOCKS = 65535
_MAX_STRIDE = (1 << 40) - 1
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
        rows = _rows(a)
        length = a.within("blockLen", 0, _MAX_BLOCKS) * BLOCK_BYTES
        gaps = a.within("dstStride", 0, _MAX_BLOCKS, 0), a.within("srcStride", 0, _MAX_BLOCKS, 0)
    to_pitch, from_pitch = length + gaps[0] * BLOCK_BYTES, length + gaps[1] * BLOCK_BYTES
    return _copy(a, rows, (length, to_pitch), (length, from_pitch))


@entry("DataCopyPad")
def _data_copy_pad(a: Arguments) -> Instruction:
    """Rows of any length. Gaps are in bytes in global memory, and in blocks in UB."""
    rows, length = _rows(a), a.blockLen
    require_range("the byte count of DataCopyPad", length, 0, MAX_COPY_BYTES)
    to_gap, from_gap = (a.get("dstStride", 0), a.get("srcStride", 0)) if rows > 1 else (0, 0)
    if to_gap or from_gap:  # only the 950's are signed, so that a load can repeat a row
        least = 0 if isinstance(a.src, Local) else -length
        require_range("srcStride of DataCopyPad", from_gap, least, _MAX_STRIDE)
        require_range("dstStride of DataCopyPad", to_gap, 0, _MAX_STRIDE)
    size = a.src.dtype.itemsize
    if length % size:
        a.warn("api_range", f"moves {length} B, which is no whole number of {a.src.dtype.name}")
    if a.get("compact"):
        return _compact_copy(a, rows, length, to_gap if isinstance(a.src, Local) else from_gap)
    if isinstance(a.src, Local):
        in_ub = length, round_up(length, BLOCK_BYTES) + from_gap * BLOCK_BYTES
        return _copy(a, rows, (length, length + to_gap), in_ub)
    left, right = a.get("leftPadding", 0) * size, a.get("rightPadding", 0) * size
    if max(left, right) > BLOCK_BYTES:
        a.warn("api_range", f"pads by {max(left, right)} B, and the limit is {BLOCK_BYTES}")
    padded = round_up(left + length + right, BLOCK_BYTES)
    in_ub = padded, padded + to_gap * BLOCK_BYTES
    filler = _filler(a, size) if left or right or length < size else None
    pad = _padding(left, padded, size, filler)
    return _copy(a, rows, in_ub, (length, length + from_gap), _same if padded == length else pad)


def _rows(a: Arguments) -> int:
    """The manual gives the 950 the 910B's limit, though the vendor's own kernels go past it."""
    if a.soc.architecture == 2201 or a.get("blockCount", 1) <= MAX_COPY_ROWS:
        return a.within("blockCount", 0, MAX_COPY_ROWS, 1)
    a.warn("api_range", f"moves {a.blockCount} rows, and the manual's limit is {MAX_COPY_ROWS}")
    return a.within("blockCount", 0, _MAX_BLOCKS)


def _compact_copy(a: Arguments, rows: int, length: int, gap: int) -> Instruction:
    """The rows lie end to end in UB, and a load pads only the last."""
    if isinstance(a.src, Local):
        return _copy(a, rows, (length, length + gap), (length, length))
    size, padded = a.src.dtype.itemsize, round_up(rows * length, BLOCK_BYTES)
    pad = _padding(0, padded, size, _filler(a, size))
    load = _copy(a, rows, (length, length), (length, length + gap))
    if not load.operands or padded == rows * length:
        return load
    to, source = load.operands
    to = to._replace(shape=(*to.shape[:-2], 1, padded))
    return load._replace(
        operands=(to, source), meaning=lambda x: pad(x.reshape(*x.shape[:-2], 1, -1))
    )


def _filler(a: Arguments, size: int) -> bytes:
    bits: int = a.get("padBits", 0) % 2 ** (8 * size)
    return bits.to_bytes(size, "little")


def _padding(left: int, padded: int, itemsize: int, filler: bytes | None) -> Meaning:
    """With no padding asked for, the last block is filled with the row's first element."""

    def pad(values: Array) -> Array:
        rows = values.reshape(-1, values.shape[-1])
        result, stop = np.empty((len(rows), padded), np.uint8), left + rows.shape[1]
        element = rows[:, None, :itemsize] if filler is None else np.frombuffer(filler, np.uint8)
        elements = result.reshape(len(rows), -1, itemsize)
        elements[:, stop // itemsize :] = elements[:, : left // itemsize] = element
        result[:, left:stop] = rows
        return result.reshape(*values.shape[:-1], padded)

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
    times, to_steps, from_steps = _loops(a) if a.get("loops") else ((), (), ())
    shape, step = (*times, rows), unit.itemsize
    operands = (
        Operand(a.dst.cast(unit), (*shape, to[0] // step), (*to_steps, to[1], step), "write"),
        Operand(a.src.cast(unit), (*shape, source[0] // step), (*from_steps, source[1], step)),
    )
    rows = prod(shape)
    size, moved = a.src.dtype.itemsize, rows * source[0]
    if isinstance(a.dst, Local) and isinstance(a.src, Local):
        return a.instruction(operands, meaning, a.vector_work(moved, 1))
    loads = isinstance(a.src, Global)
    length, pitch = source if loads else to
    lined = rows == 1 or pitch % LINE_BYTES == 0
    ragged = length % BLOCK_BYTES != 0
    cached = a.get("cached", 0)  # a replay may know that L2 has a share of it
    work = Transfer(
        -(-moved // size), size, rows, lined, lined or pitch == length, ragged, 1, cached
    )
    return a.instruction(operands, meaning, work, "mte2" if loads else "mte3", atomic=atomic)


def _loops(a: Arguments) -> tuple[tuple[int, int], tuple[int, int], tuple[int, int]]:
    """The 950's loop mode repeats a copy: the counts, and the steps of `dst` and of `src`."""
    inner, outer, inner_from, inner_to, outer_from, outer_to = a.loops
    require_range("a loop mode's size", max(inner, outer), 0, MAX_COPY_BYTES)
    # A loop that runs once takes no step, whatever its stride.
    to, source = (
        (outer_step * (outer > 1), inner_step * (inner > 1))
        for outer_step, inner_step in ((outer_to, inner_to), (outer_from, inner_from))
    )
    in_ub, in_global = (to, source) if isinstance(a.dst, Local) else (source, to)
    require_range("a loop mode's stride in global memory", max(in_global), 0, _MAX_STRIDE)
    for stride in in_ub:
        require_range("a loop mode's stride in UB", stride, 0, MAX_COPY_BYTES)
        if stride % BLOCK_BYTES:
            detail = f"{a.op} loops with a stride of {stride} B in UB, which is no multiple of 32"
            raise Fault("ub_misaligned", detail)
    return (outer, inner), to, source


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
