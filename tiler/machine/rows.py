"""Instructions on rows that lie end to end in global memory, and padded to 32 B in UB."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from cost_models.ops import round_up
from cost_models.socs import BLOCK_BYTES
from tiler.machine.buffers import Buffer
from tiler.machine.core import Core
from tiler.machine.faults import require_range
from tiler.machine.stream import outlined
from tiler.machine.tensors import Tensor
from tiler.machine.work import Vector
from tiler.modelling.dtypes import DType


class Rows(NamedTuple):
    """A tile on `core` of so many `rows` from row `first`, each of `columns` elements."""

    core: Core
    first: int
    rows: int
    columns: int

    def view(self, op: str, buffer: Buffer, dtype: DType) -> NDArray[Any]:
        """Checks that the rows fit `buffer`; in a full run, gives their values."""
        pitch = round_up(self.columns, BLOCK_BYTES // dtype.itemsize)
        buffer.require_room(op, self.rows * pitch, dtype)
        return buffer.view(dtype, self.rows * pitch).reshape(-1, pitch)[:, : self.columns]

    def load(self, to: Buffer, tensor: Tensor) -> None:
        """One DataCopyPad of the rows from `tensor`."""
        self._copy(tensor, dst=to.local(tensor.dtype), src=tensor.at(self.first * self.columns))

    def store(self, tensor: Tensor, source: Buffer) -> None:
        """One DataCopyPad of the rows to `tensor`."""
        self._copy(tensor, dst=tensor.at(self.first * self.columns), src=source.local(tensor.dtype))

    def compute(
        self,
        function: Callable[[NDArray[Any]], Any],
        to: Buffer,
        source: Buffer,
        dtype: DType,
        calls: Sequence[float],
        *,
        reduces: bool = False,
    ) -> None:
        """`to = function(source)`, on a 2-D array. `calls` and `reduces` are as in `row_cost`."""
        op = "a vector call"
        values = self.view(op, source, dtype)
        if reduces:
            to.require_room(op, self.rows, dtype)
        result = to.view(dtype, self.rows) if reduces else self.view(op, to, dtype)
        if self.core.computes:
            result[:] = function(values)
        work = Vector(self.rows * self.columns, 4, tuple(calls), self.rows)
        self.core.record(
            outlined("rows", "vector", work, (source.whole,), (to.whole,)),
            effort=len(calls) * (5 + work.elements / 200),
        )

    def _copy(self, tensor: Tensor, **ends: object) -> None:
        length = self.columns * tensor.itemsize
        require_range("the bytes of a tile", min(self.rows, length), 1, 1 << 64)
        self.core.call("DataCopyPad", blockCount=self.rows, blockLen=length, **ends)
