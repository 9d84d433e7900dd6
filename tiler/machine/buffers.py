"""A replay's buffers in a core's own memories."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models.trace import Allocation
from tiler.machine.call import Local
from tiler.machine.faults import Fault
from tiler.modelling.dtypes import DTYPES, DType

_BYTE = DTYPES["uint8"]


def whole(allocation: Allocation) -> Local:
    """A buffer as bytes. A queue's first slot stands for all of them."""
    name, start, size, depth, memory = allocation
    return Local(_BYTE, start, start, start + size, name, memory, size, depth)


class Buffer:
    """A buffer, or a queue's slot: passes run in order here, so one slot holds all the values."""

    def __init__(self, allocation: Allocation, memory: NDArray[np.uint8]) -> None:
        self.name, start, self.size, _, _ = allocation
        self.allocation = allocation
        self.whole = whole(allocation)
        self._bytes = memory[start : start + self.size]

    def local(self, dtype: DType, at: int = 0) -> Local:
        """The LocalTensor of `dtype` that starts at its element `at`, for `Core.call`."""
        _, start, _, end, name, memory, _, slots = self.whole
        size = self.size // dtype.itemsize - at
        return Local(dtype, start + at * dtype.itemsize, start, end, name, memory, size, slots)

    def require_room(self, op: str, count: int, dtype: DType, at: int = 0) -> None:
        end = (at + count) * dtype.itemsize
        if end > self.size or count < 0:
            raise Fault(
                "ub_out_of_bounds",
                f"{op} reaches byte {end} of the buffer {self.name}, which has {self.size}",
            )

    def view(self, dtype: DType, count: int, at: int = 0) -> NDArray[Any]:
        """`count` of its values from element `at`, in a full run."""
        return self._bytes[at * dtype.itemsize : (at + count) * dtype.itemsize].view(dtype.numpy)
