"""Tensors in global memory: their bounds, their values and which parts were written."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cost_models.ops import round_up
from cost_models.socs import BLOCK_BYTES
from tiler.errors import InvalidRequest
from tiler.machine.check import overrun
from tiler.machine.execute import POISON
from tiler.machine.faults import Fault
from tiler.machine.instruction import Instruction
from tiler.machine.sharing import Issued, Touch, require_no_race
from tiler.machine.work import StridedLoad, Transfer
from tiler.modelling.dtypes import DType

_POOL_PERIOD = 65521  # a prime, so that no stride of a tiling brings the same values round
Run = tuple[int, int]  # the start and stop of some elements


class InTensor(NamedTuple):
    tensor: "Tensor"
    start: int


class Reach(NamedTuple):
    """The elements that an instruction touches in global memory, from its address."""

    kind: str  # as of a Touch
    elements: int  # from the first to the last
    runs: list[Run]

    @classmethod
    def of(cls, instruction: Instruction) -> "Reach":
        operand, work = instruction.in_global, instruction.work
        assert operand
        assert isinstance(work, Transfer | StridedLoad)
        elements = -(-operand.extent // work.itemsize)
        runs = [(0, elements)]
        if work.bursts > 1 and not operand.dense:
            starts, stops = ((at // work.itemsize).tolist() for at in operand.runs())
            runs = list(zip(starts, stops, strict=True))
        return cls("atomic" if instruction.atomic else operand.access, elements, runs)


class _Held(NamedTuple):
    """What other cores had written from `start` on, before a store."""

    start: int
    values: NDArray[Any]
    writers: NDArray[np.uint8]


class Tensor:
    """A flat tensor. `memory` exists in a full run only, and includes the allocator's padding."""

    raw: NDArray[np.uint8]
    memory: NDArray[Any]
    writer: NDArray[np.uint8]  # of each element: the core + 1 that last wrote it since a SyncAll

    def __init__(self, name: str, elements: int, dtype: DType, slack_bytes: int) -> None:
        self.name = name
        self.elements = elements
        self.dtype = dtype
        self.itemsize = dtype.itemsize
        # The runtime rounds an allocation up to a block, and may add slack that can be read.
        self.writable: int = round_up(elements, BLOCK_BYTES // self.itemsize)
        self.readable = self.writable + slack_bytes // self.itemsize
        self.is_shared = True  # whether cores may write it, and so can meet in it
        self.must_be_covered = False
        self.written: list[Run] = []
        self._has_values = False
        self._touches: list[Touch] = []  # since the last SyncAll

    def allocate(self) -> None:
        self._has_values = True
        self.raw = np.full(self.readable * self.itemsize, POISON, np.uint8)
        self.memory = self.raw.view(self.dtype.numpy)
        self.writer = np.zeros(self.readable, np.uint8)

    @property
    def values(self) -> NDArray[Any]:
        """Its elements, in a full run."""
        return self.memory[: self.elements]

    def at(self, start: int) -> InTensor:
        """The GlobalTensor from element `start` on, for `Core.call`."""
        return InTensor(self, start)

    def overrun(self, start: int, count: int, *, writes: bool) -> Fault | None:
        """A note for an access past the end that is still allocated. One that goes further faults.

        Only the runtime's own rounding counts here, and not an allocator's usual 512 B.
        """
        size, verb = self.itemsize, "write" if writes else "read"
        op = f"an access to {count} elements from element {start}"
        found = overrun(
            op, self.name, self.elements * size, start * size, count * size, writes=writes
        )
        if found and (start < 0 or start + count > (self.writable if writes else self.readable)):
            raise Fault(f"gm_{verb}_out_of_bounds", found.detail)
        return found and Fault(f"gm_{verb}_last_block", found.detail, mild=True)

    def track(self, reach: Reach, start: int, core: int, history: Sequence[Issued]) -> list[Run]:
        """Notes a core's access from element `start`, which comes next in its `history`."""
        kind, _, runs = reach
        if len(runs) == 1:
            runs = [(start, start + reach.elements)]
        else:
            if not self.must_be_covered and not self._has_values:
                runs = [runs[0], runs[-1]]  # so that a bounds run does not grow with the rows
            runs = [(start + first, start + stop) for first, stop in runs]
        if kind == "write":
            self.written += runs
        for first, stop in runs:
            if first < self.elements:
                touch = Touch(first, min(stop, self.elements), core, kind, history, len(history))
                self._touches.append(touch)
        return runs

    def claim(self, runs: list[Run], core: int) -> list[_Held]:
        """Marks `runs` as `core`'s, before it writes them."""
        held = []
        for start, stop in runs:
            writers = self.writer[start:stop]
            if np.count_nonzero(writers):
                others = np.where(writers == core + 1, 0, writers)[: max(self.elements - start, 0)]
                held.append(_Held(start, self.memory[start : start + len(others)].copy(), others))
            writers[:] = core + 1
        return held

    def require_unchanged(self, held: list[_Held]) -> None:
        bits = f"V{self.itemsize}"
        for start, values, writers in held:
            differ = self.memory[start : start + len(values)].view(bits) != values.view(bits)
            if (clashes := np.flatnonzero(differ & (writers != 0))).size:
                raise Fault(
                    "write_conflict",
                    f"core {writers[clashes[0]] - 1} wrote another value to "
                    f"{self.name}[{start + clashes[0]}]",
                )

    def settle(self) -> None:
        """Judges what the cores did since the last SyncAll."""
        touches, self._touches = self._touches, []
        needed = {(t.start, t.kind) for t in touches if t.kind != "write"}
        if needed or not self._has_values:  # a full run has compared the values of plain writes
            require_no_race(self.name, touches, computes=self._has_values)
        needed |= {(t.stop - 1, t.kind) for t in touches if t.kind == "atomic"}
        gaps = self._gaps() if needed else []
        for at, kind in sorted(needed):
            if any(start <= at < stop for start, stop in gaps):
                does = "is read" if kind == "read" else "takes an atomic write"
                raise Fault("uninitialised", f"{self.name}[{at}] {does}, but nothing has set it")

    def mark_covered(self) -> None:
        """For a replay that shows by itself that all of it is written."""
        self.written = [(0, self.elements)]

    def _gaps(self) -> list[Run]:
        reached, gaps = 0, []
        for start, stop in [*sorted(self.written), (self.elements, self.elements)]:
            if min(start, self.elements) > reached:
                gaps.append((reached, min(start, self.elements)))
            reached = max(reached, stop)
        return gaps

    def require_written(self) -> None:
        if gaps := self._gaps():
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


def fill_with_samples(tensor: Tensor, which: int) -> None:
    """Gives the `which`-th input test data of its own, cut from one pool for each dtype."""
    pool, values = _pool(tensor.dtype), tensor.values
    shift = which * 7919 % _POOL_PERIOD
    for start in range(0, len(values), _POOL_PERIOD):
        part = values[start : start + _POOL_PERIOD]
        part[:] = pool[shift : shift + len(part)]


@cache
def _pool(dtype: DType) -> NDArray[Any]:
    return np.tile(sample(dtype, _POOL_PERIOD, np.random.default_rng(0)), 2)


def sample(dtype: DType, elements: int, rng: "np.random.Generator") -> NDArray[Any]:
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
