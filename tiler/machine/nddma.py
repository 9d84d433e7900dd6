"""The strided, many-dimensional copy from global memory to a dense run of UB."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

import numpy as np

from cost_models.socs import BLOCK_BYTES
from tiler.machine.buffers import Buffer
from tiler.machine.call import Local
from tiler.machine.core import Core
from tiler.machine.faults import require_range
from tiler.machine.instruction import Instruction
from tiler.machine.stream import outlined
from tiler.machine.tensors import Tensor
from tiler.machine.work import StridedLoad

Loops = Sequence[tuple[int, int]]


def nddma(core: Core, to: Buffer, at: int, tensor: Tensor, start: int, loops: Loops) -> None:
    """`loops` are sizes and source strides in elements, outermost first."""
    itemsize = tensor.itemsize
    if not (copy := _copy(to.whole, itemsize, tuple(loops))):
        return
    instruction, reach = copy
    count = instruction.work.elements
    to.require_room("NDDMA", count, tensor.dtype, at)
    if at * itemsize % BLOCK_BYTES:
        core.machine.note("nddma_unaligned", f"a copy lands at byte {at * itemsize} of {to.name}")
    start = core.touch(tensor, start, reach)
    if core.computes:
        sizes, strides = [size for size, _ in loops], [stride * itemsize for _, stride in loops]
        source = np.ndarray(sizes, tensor.memory.dtype, tensor.memory, start * itemsize, strides)
        to.view(tensor.dtype, count, at).reshape(sizes)[:] = source
    core.record(instruction, 12)


@lru_cache(maxsize=256)
def _copy(to: Local, itemsize: int, loops: Loops) -> tuple[Instruction, int] | None:
    """The instruction, and the elements from its first source to its last; None if it is empty."""
    for size, stride in reversed(loops):
        require_range("an NDDMA loop's size", size, 0, (1 << 20) - 1)
        require_range("an NDDMA loop's source stride", stride, 0, (1 << 40) - 1)
        if size == 0:
            return None
    count = prod([size for size, _ in loops])
    fetched = prod([size for size, stride in loops if stride])
    work = StridedLoad(count, itemsize, count // _burst_length(loops), fetched)
    reach = 1 + sum([(size - 1) * stride for size, stride in loops])
    return outlined("NDDMA", "mte2", work, writes=(to,)), reach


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
