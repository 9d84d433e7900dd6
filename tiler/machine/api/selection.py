"""Compare, which makes a bit for each element, and Select, which reads those bits."""

import numpy as np

from cost_models.ops import ceil_div, round_up
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.machine.api.entry import BYTE, FLOATS, Arguments, Array, entry, register, scalar_of, wide
from tiler.machine.api.repeats import MAX_REPEATS, Repeats
from tiler.machine.call import Local
from tiler.machine.faults import Unsupported
from tiler.machine.instruction import Instruction, Operand, packed

_COMPARISONS = (np.less, np.greater, np.equal, np.less_equal, np.greater_equal, np.not_equal)
_MASK_REGISTER, _MASK_REGISTER_BYTES = register("compare_mask", BYTE), 16
_SELECT_SPARE_BYTES = 8 << 10


def unpacked(bits: Array) -> Array:
    """The bits of bytes, lowest first, as truths."""
    return np.unpackbits(bits, axis=-1, bitorder="little").view(bool)


@entry("Compare CompareScalar Compares")
def _compare(a: Arguments) -> Instruction:
    """Works on whole repeats: it ignores the mask, and what follows the last whole 256 B."""
    names = [name for name in ("src", "src0", "src1") if name in a]
    dtype, compare = a.get(names[0]).dtype, _COMPARISONS[a.within("cmpMode", 0, 5)]
    a.takes(dtype, FLOATS + " int32" * (compare is np.equal))
    repeats = Repeats(a, dtype.itemsize, masked=False, most=MAX_REPEATS if "dst" in a else 1)
    if "count" in a and (left := a.count - repeats.elements):
        a.warn("compare_ragged", f"ignores the last {left} of {a.count}, past a multiple of 256 B")
    sources = [repeats.operand(name) for name in names]
    scalar = [wide(scalar_of(a.scalar, dtype))] if "scalar" in a else []
    to = packed(a.get("dst", _MASK_REGISTER).cast(BYTE), repeats.elements // 8, access="write")

    def meaning(*values: Array) -> Array:
        return np.packbits(compare(*map(wide, values), *scalar), bitorder="little")

    return a.instruction([to, *sources], meaning, a.vector_work(repeats.elements, dtype.itemsize))


@entry("GetCmpMask SetCmpMask", 0.5)
def _move_mask(a: Arguments) -> Instruction:
    to, source = (a.get(name, _MASK_REGISTER).cast(BYTE) for name in ("dst", "src"))
    operands = [
        packed(to, _MASK_REGISTER_BYTES, access="write"),
        packed(source, _MASK_REGISTER_BYTES),
    ]
    work = a.vector_work(REGISTER_BYTES, 1)
    return a.instruction(operands, np.copy, work, alignment=(16, 16))


@entry("Select")
def _select(a: Arguments) -> Instruction:
    """Takes `src0` where the bit is set. In mode 0, each repeat reads the same bits."""
    dtype, mode = a.dst.dtype, a.within("selMode", 0, 2, 2)
    a.takes(dtype, FLOATS)
    if mode and a.soc.architecture == 2201 and "selMask" in a:
        a.needs_spare(_SELECT_SPARE_BYTES)
    repeats = Repeats(a, dtype.itemsize)
    if not repeats.elements:
        return a.nothing()
    if mode == 2 and "selMask" not in a:
        raise Unsupported("Select with its mask's address in a register")
    flat = mode and repeats.count is not None
    which = slice(repeats.count) if flat else repeats.positions % (2**62 if mode else repeats.width)
    bits = repeats.count if isinstance(which, slice) else int(which.max()) + 1
    operands = [
        repeats.operand("dst", "write"),
        packed(a.get("selMask", _MASK_REGISTER).cast(BYTE), ceil_div(bits, 8)),
        repeats.operand("src0"),
    ]
    scalar = [scalar_of(a.scalar, dtype)] if "scalar" in a else []
    if not scalar:
        held = packed(_MASK_REGISTER.cast(dtype), 1)
        operands.append(repeats.operand("src1") if "src1" in a else held)

    def meaning(mask: Array, *values: Array) -> Array:
        return np.where(unpacked(mask)[which], *values, *scalar)

    return a.instruction(operands, meaning, a.vector_work(repeats.elements, dtype.itemsize))


@entry("SelectWithBytesMask", 0.5, 1, 1)
def _select_by_bytes(a: Arguments) -> Instruction:
    """Takes `src0` where the mask's element is 0. One of the sources is a scalar."""
    rows, columns, size = a.firstAxis, a.srcLastAxis, a.dst.dtype.itemsize
    a.takes(a.dst.dtype, FLOATS)
    if columns * size % BLOCK_BYTES or a.maskLastAxis < columns:
        a.warn("api_range", f"needs whole blocks in a row of {columns}, and a mask as long")
    a.needs_scratch(2 * REGISTER_BYTES, round_up(rows * columns * 2, REGISTER_BYTES))
    tensor_first, step = isinstance(a.src0, Local), a.mask.dtype.itemsize
    source, scalar = (a.src0, a.src1) if tensor_first else (a.src1, a.src0)
    value = scalar_of(scalar, a.dst.dtype)
    operands = [
        packed(a.dst, rows, columns, access="write"),
        Operand(a.mask, (rows, columns), (a.maskLastAxis * step, step)),
        packed(source, rows, columns),
    ]

    def meaning(mask: Array, values: Array) -> Array:
        return np.where((mask == 0) == tensor_first, values, value)

    return a.instruction(operands, meaning, a.vector_work(rows * columns, size))
