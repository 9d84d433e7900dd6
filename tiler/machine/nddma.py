"""The strided, many-dimensional copy from global memory to a dense run of UB."""

from collections.abc import Sequence
from math import prod

import numpy as np

from cost_models.socs import BLOCK_BYTES
from tiler.machine.buffers import Buffer
from tiler.machine.core import Core
from tiler.machine.faults import require_range
from tiler.machine.stream import outlined
from tiler.machine.tensors import Tensor
from tiler.machine.work import StridedLoad


def nddma(
    core: Core, to: Buffer, at: int, tensor: Tensor, start: int, loops: Sequence[tuple[int, int]]
) -> None:
    """`loops` are sizes and source strides in elements, outermost first."""
    for size, stride in reversed(loops):
        require_range("an NDDMA loop's size", size, 0, (1 << 20) - 1)
        require_range("an NDDMA loop's source stride", stride, 0, (1 << 40) - 1)
        if size == 0:
            return
    sizes, itemsize = [size for size, _ in loops], tensor.itemsize
    count = prod(sizes)
    to.require_room("NDDMA", count, tensor.dtype, at)
    if at * itemsize % BLOCK_BYTES:
        core.machine.note("nddma_unaligned", f"a copy lands at byte {at * itemsize} of {to.name}")
    start = core.touch(tensor, start, 1 + sum((size - 1) * stride for size, stride in loops))
    if core.computes:
        strides = [stride * itemsize for _, stride in loops]
        source = np.ndarray(sizes, tensor.memory.dtype, tensor.memory, start * itemsize, strides)
        to.view(tensor.dtype, count, at).reshape(sizes)[:] = source
    fetched = prod([size for size, stride in loops if stride])
    work = StridedLoad(count, itemsize, count // _burst_length(loops), fetched)
    core.record(outlined("NDDMA", "mte2", work, writes=(to.whole,)), 12)


def _burst_length(loops: Sequence[tuple[int, int]]) -> int:
    """Elements in the innermost run, once adjoining loops are merged."""
    length, step = 1, None
    for size, stride in reversed(loops):
        if size > 1:
            step = stride if step is None else step
            if stride != step * length:
                break
            length *= size
    return length
