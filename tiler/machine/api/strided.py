"""NDDMA: the 950's copy to UB in up to five dimensions, each with its own strides."""

from collections.abc import Sequence
from math import prod
from typing import TypeAlias

import numpy as np

from cost_models.socs import BLOCK_BYTES
from tiler.machine.api.entry import Arguments, Array, entry
from tiler.machine.faults import require_range
from tiler.machine.instruction import Instruction, Operand
from tiler.machine.work import StridedLoad
from tiler.modelling.dtypes import DTYPES

# Sizes and source strides in elements, outermost first.
Loops: TypeAlias = Sequence[tuple[int, int]]
_MAX_IN_UB = (1 << 20) - 1


@entry("NDDMA")
def _nddma(a: Arguments) -> Instruction:
    """Its lists start with the innermost dimension."""
    size = a.src.dtype.itemsize
    unit, sizes, strides = DTYPES[f"uint{8 * size}"], a.loopSize[::-1], a.loopSrcStride[::-1]
    work = strided_load(list(zip(sizes, strides, strict=True)), size)
    if not work.elements:
        return a.nothing("mte2")
    pads = list(zip(a.left[::-1], a.right[::-1], strict=True))
    padded = tuple([count + sum(pad) for count, pad in zip(sizes, pads, strict=True)])
    to_strides = [s * (count > 1) for s, count in zip(a.loopDstStride[::-1], padded, strict=True)]
    require_range("an NDDMA loop's stride in UB", max(to_strides), 0, _MAX_IN_UB)
    if a.dst.address % BLOCK_BYTES:  # against the manual, as the vendor's own kernels do
        a.warn("nddma_unaligned", f"lands at byte {a.dst.address} of UB, no multiple of 32")
    filler = unit.numpy.type(a.padBits)

    def pad(values: Array) -> Array:
        if padded == sizes:
            return values
        return (
            np.pad(values, pads, "edge")
            if a.nearest
            else np.pad(values, pads, constant_values=filler)
        )

    to = Operand(a.dst.cast(unit), padded, tuple([s * size for s in to_strides]), "write")
    source = Operand(a.src.cast(unit), sizes, tuple([s * size for s in strides]))
    work = work._replace(elements=prod(padded))
    return a.instruction([to, source], pad, work, "mte2", alignment=(size, size))


def strided_load(loops: Loops, itemsize: int) -> StridedLoad:
    for size, stride in reversed(loops):
        require_range("an NDDMA loop's size", size, 0, _MAX_IN_UB)
        require_range("an NDDMA loop's source stride", stride, 0, (1 << 40) - 1)
        if size == 0:
            return StridedLoad(0, itemsize, 0, 0)
    count = prod([size for size, _ in loops])
    fetched = prod([size for size, stride in loops if stride])
    return StridedLoad(count, itemsize, count // _burst_length(loops), fetched)


def _burst_length(loops: Loops) -> int:
    """Elements in the innermost run, once adjoining loops are merged."""
    length, step = 1, None
    for size, stride in reversed(loops):
        if size > 1:
            step = stride if step is None else step
            if stride != step * length:
                break
            length *= size
    return length
