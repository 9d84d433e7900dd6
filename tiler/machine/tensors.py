"""Tensors in global memory: their bounds, their values and which parts were written."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cost_models.ops import round_up
from cost_models.socs import BLOCK_BYTES
from tiler.errors import InvalidRequest
from tiler.machine.faults import Fault
from tiler.modelling.dtypes import DType

POISON = 0xFF  # undefined memory: NaN as a float


class Tensor:
    """A flat tensor. `memory` exists in a full run only, and includes the allocator's padding."""

    memory: NDArray[Any]
    writer: NDArray[np.uint8]  # of each output element: its last writer's core + 1

    def __init__(self, name: str, elements: int, dtype: DType, slack_bytes: int) -> None:
        self.name = name
        self.elements = elements
        self.dtype = dtype
        self.itemsize = dtype.itemsize
        # The runtime rounds an allocation up to a block, and may add slack that can be read.
        self.writable: int = round_up(elements, BLOCK_BYTES // self.itemsize)
        self.readable = self.writable + slack_bytes // self.itemsize
        self.written: list[tuple[int, int]] = []

    def allocate(self) -> None:
        raw = np.full(self.readable * self.itemsize, POISON, np.uint8)
        self.memory = raw.view(self.dtype.numpy)
        self.writer = np.zeros(self.readable, np.uint8)

    @property
    def values(self) -> NDArray[Any]:
        return self.memory[: self.elements]

    def overrun(self, start: int, count: int, *, writes: bool) -> int:
        """Bytes past the end that are still allocated; faults on an access that goes further."""
        past = (start + count - self.elements) * self.itemsize
        if start < 0 or start + count > (self.writable if writes else self.readable):
            verb = "write" if writes else "read"
            outside = (
                f"{-start * self.itemsize} B before" if start < 0 else f"{past} B past the end of"
            )
            raise Fault(
                f"gm_{verb}_out_of_bounds",
                f"a {verb} of {count} elements from element {start} goes {outside} {self.name}, "
                f"which has {self.elements}",
            )
        return max(past, 0)

    def write(self, start: int, values: NDArray[Any], core: int) -> None:
        span = slice(start, start + len(values))
        writers = self.writer[span]
        if writers.any():
            bits = f"V{self.itemsize}"
            differ = self.memory[span].view(bits) != values.view(bits)
            clashes = np.flatnonzero((writers != 0) & (writers != core + 1) & differ)
            if clashes.size and start + clashes[0] < self.elements:
                raise Fault(
                    "write_conflict",
                    f"core {writers[clashes[0]] - 1} wrote another value to "
                    f"{self.name}[{start + clashes[0]}]",
                )
        self.memory[span] = values
        writers[:] = core + 1

    def require_written(self) -> None:
        reached, gaps = 0, []
        for start, stop in [*sorted(self.written), (self.elements, self.elements)]:
            if min(start, self.elements) > reached:
                gaps.append((reached, min(start, self.elements)))
            reached = max(reached, stop)
        if gaps:
            missing = sum(stop - start for start, stop in gaps)
            raise Fault(
                "output_unwritten",
                f"{missing} of the {self.elements} elements of {self.name} are never written, "
                f"the first at {gaps[0][0]}",
            )


def given_values(given: ArrayLike, tensor: Tensor) -> NDArray[Any]:
    """A caller's values for `tensor`. Floats may round, but an integer must keep its value."""
    name, dtype = tensor.name, tensor.dtype
    try:
        values = np.ravel(given)
        converted = values.astype(dtype.numpy)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidRequest("inputs", f"{name} is no array of {dtype.name}: {error}") from None
    if values.size != tensor.elements:
        raise InvalidRequest("inputs", f"{name} has {values.size} elements, not {tensor.elements}")
    if converted.dtype.kind in "iub" and (converted != values).any():
        raise InvalidRequest("inputs", f"{name} has values that {dtype.name} cannot hold")
    return converted


def sample(dtype: DType, elements: int, rng: np.random.Generator) -> NDArray[Any]:
    """Test data in which a misplaced element shows."""
    kind = dtype.numpy
    if kind.kind in "iu":
        limits = np.iinfo(kind)
        return rng.integers(limits.min, limits.max, elements, kind, endpoint=True)
    if kind.kind == "b":
        return rng.random(elements, np.float32) < 0.5
    if kind.kind == "c":
        return (rng.random(2 * elements, np.float32) - np.float32(0.5)).view(np.complex64)
    return (rng.random(elements, np.float32) - np.float32(0.5)).astype(kind, copy=False)
