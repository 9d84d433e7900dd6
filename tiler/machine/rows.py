"""Instructions on rows that lie end to end in global memory, and padded to 32 B in UB."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from cost_models import rates
from cost_models.ops import round_up
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, MAX_COPY_ROWS
from cost_models.trace import Instruction
from tiler.machine.core import MAX_COPY_BYTES, Buffer, Core
from tiler.machine.faults import require_range
from tiler.machine.tensors import Tensor
from tiler.modelling.dtypes import DType


class Rows(NamedTuple):
    """A tile of so many `rows` from row `first`."""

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
        start, elements, values = self._copy(to, tensor, writes=False)
        if self.core.computes:
            values[:] = tensor.memory[start : start + elements].reshape(values.shape)
        soc, size = self.core.soc, tensor.itemsize
        cycles = rates.load(soc, size, self._aligned(size))(elements) + rates.burst(soc)(self.rows)
        latency, writes = rates.load_latency(soc), (to.name,)
        self.core.record(
            Instruction(
                "mte2", "DataCopyPad", cycles, latency, (), writes, elements, elements * size
            )
        )

    def store(self, tensor: Tensor, source: Buffer) -> None:
        start, elements, values = self._copy(source, tensor, writes=True)
        if self.core.computes:
            tensor.write(start, values.ravel(), self.core.index)
        soc, size = self.core.soc, tensor.itemsize
        cycles = rates.store(soc, size, self._aligned(size))(elements) + rates.burst(soc)(self.rows)
        copy = Instruction("mte3", "DataCopyPad", cycles, rates.store_latency(soc), (source.name,))
        self.core.record(copy._replace(elements=elements, written_bytes=elements * size))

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
        elements = self.rows * self.columns
        cycles = sum(rates.vector(self.core.soc, 4, w)(elements, self.rows) for w in calls)
        self.core.record(
            Instruction("vector", "rows", cycles, 0, (source.name,), (to.name,), elements),
            effort=len(calls) * (5 + elements / 200),
        )

    def _aligned(self, itemsize: int) -> bool:
        return self.columns * itemsize % LINE_BYTES == 0

    def _copy(self, buffer: Buffer, tensor: Tensor, *, writes: bool) -> tuple[int, int, Any]:
        require_range("the rows of a DataCopyPad", self.rows, 1, MAX_COPY_ROWS)
        require_range("the bytes of a row", self.columns * tensor.itemsize, 1, MAX_COPY_BYTES)
        values, elements = self.view("DataCopyPad", buffer, tensor.dtype), self.rows * self.columns
        start = self.core.touch(tensor, self.first * self.columns, elements, writes=writes)
        return start, elements, values
