"""The library's conversions between floats and scaled integers."""

import numpy as np

from cost_models.ops import round_up
from cost_models.socs import BLOCK_BYTES
from tiler.machine.api.casts import convert
from tiler.machine.api.entry import FLOAT, FLOATS, Arguments, Array, entry, wide
from tiler.machine.call import Local
from tiler.machine.faults import Fault, Unsupported
from tiler.machine.instruction import Instruction, Operand, packed


class _Factors:
    """`scale` and `offset`. Each is a scalar, or a tensor of `shape`, which broadcasts."""

    def __init__(self, a: Arguments, *shape: int) -> None:
        self._given = a.scale, a.get("offset", 0.0)
        self.operands = [packed(at, *shape) for at in self._given if isinstance(at, Local)]

    def values(self, *tensors: Array) -> list[Array]:
        loaded = iter(tensors)
        return [
            wide(next(loaded) if isinstance(x, Local) else np.array(x, np.float32))
            for x in self._given
        ]


def _rows(a: Arguments, count: int, columns: int) -> int:
    if columns <= 0 or count % columns:
        raise Fault("api_range", f"{a.op} cannot cut {count} elements into rows of {columns}")
    return count // columns


@entry("AscendQuant", 0.5, 0.5, 0.5)
def _quantise(a: Arguments) -> Instruction:
    """`src * scale + offset` in float16, rounded to int8. Tensors hold a factor for each column."""
    count = a.within("count", 0, 1 << 20)
    a.takes(a.src.dtype, FLOATS)
    a.needs_scratch(BLOCK_BYTES, 2 * count)
    columns = a.scaleCount if isinstance(a.scale, Local) else max(count, 1)
    shape, factors = (_rows(a, count, columns), columns), _Factors(a, columns)

    def meaning(x: Array, *tensors: Array) -> Array:
        scale, offset = (factor.astype(np.float16) for factor in factors.values(*tensors))
        return convert(x.astype(np.float16) * scale + offset, a.dst.dtype)

    operands = [packed(a.dst, *shape, access="write"), packed(a.src, *shape), *factors.operands]
    return a.instruction(operands, meaning, a.vector_work(count, a.src.dtype.itemsize))


@entry("AscendDequant", 0.5, 1, 0.5)
def _dequantise(a: Arguments) -> Instruction:
    """`src * scale` on the first `calCount` of each of `m` rows of `n`."""
    rows, pitch, columns, size = a.m, a.n, a.within("calCount", 1, a.n), a.dst.dtype.itemsize
    if a.foldsRow and rows == 1 and columns * size % BLOCK_BYTES == 0 and pitch % columns == 0:
        rows, pitch = pitch // columns, columns
    a.needs_scratch(BLOCK_BYTES, 4 * (rows + 1) * pitch)
    factors = _Factors(a, columns)
    if isinstance(a.scale, Local) and a.scale.dtype.name == "uint64":  # a float in its low half
        factors.operands = [Operand(a.scale.cast(FLOAT), (columns,), (8,))]
    operands = [
        Operand(a.dst, (rows, columns), (round_up(pitch * size, BLOCK_BYTES), size), "write"),
        Operand(a.src, (rows, columns), (4 * pitch, 4)),
        *factors.operands,
    ]
    return a.instruction(
        operands,
        lambda x, *tensors: x.astype(np.float32) * factors.values(*tensors)[0],
        a.vector_work(rows * pitch, 4),
    )


@entry("AscendAntiQuant", 0.5, 1, 1)
def _expand(a: Arguments) -> Instruction:
    """`scale * (src + offset)` on `[k, n]`, or transposed. Groups along k share their factors."""
    count, k, groups = a.src.size, a.k, 1
    n = _rows(a, count, k)
    if isinstance(a.scale, Local):
        groups = a.scaleWidth if a.isTranspose else a.scaleHeight
    if not groups or k % groups:
        raise Unsupported("AscendAntiQuant with no AntiQuantShapeInfo, or a ragged last group")
    if a.dst.dtype.name == "bfloat16":
        a.needs_scratch(BLOCK_BYTES, 4 * count)
    shape = (n, groups, k // groups) if a.isTranspose else (groups, k // groups, n)
    factors = _Factors(a, *((n, groups, 1) if a.isTranspose else (groups, 1, n)))

    def meaning(x: Array, *tensors: Array) -> Array:
        scale, offset = factors.values(*tensors)
        result: Array = scale * (x + offset)
        return result

    operands = [packed(a.dst, *shape, access="write"), packed(a.src, *shape), *factors.operands]
    return a.instruction(operands, meaning, a.vector_work(count, 2))
