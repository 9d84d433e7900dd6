"""The strided, many-dimensional copy from global memory to a dense run of UB."""

from functools import lru_cache

import numpy as np

from cost_models.socs import BLOCK_BYTES
from tiler.machine.api.strided import Loops, strided_load
from tiler.machine.buffers import Buffer
from tiler.machine.call import Local
from tiler.machine.core import Core
from tiler.machine.instruction import Instruction
from tiler.machine.stream import outlined
from tiler.machine.tensors import Tensor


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
    work = strided_load(loops, itemsize)
    if not work.elements:
        return None
    reach = 1 + sum([(size - 1) * stride for size, stride in loops])
    return outlined("NDDMA", "mte2", work, writes=(to,)), reach
