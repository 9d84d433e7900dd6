"""The three readers of a kernel's program share this interface: cost model, replay and C++.

A number here is an `Int` of the reader's: an array of candidates, a plain int, or C++ text.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from cost_models.ops import Bool, Int, minimum
from cost_models.socs import BLOCK_BYTES
from tiler.kernels.fused.compiler.forms import Queue, Slot
from tiler.modelling.dtypes import DType

WORKSPACE = "_workspace"  # no operand's name starts so


class InUb(NamedTuple):
    """A LocalTensor, from its element `at`."""

    slot: Slot
    dtype: DType
    at: Int = 0


class Blocks(NamedTuple):
    """A list of 16 LocalTensors: the first `per_line` blocks of lines that are `pitch` apart."""

    first: InUb
    pitch: Int
    per_line: int

    @property
    def dtype(self) -> DType:
        return self.first.dtype

    def at(self, i: Int) -> InUb:
        inside = i % self.per_line * (BLOCK_BYTES // self.dtype.itemsize)
        return self.first._replace(at=self.first.at + i // self.per_line * self.pitch + inside)


class InGm(NamedTuple):
    """A GlobalTensor, from its element `at`. It is read `again` if an earlier pass has read it."""

    tensor: str
    dtype: DType
    at: Int
    again: bool = False


class Scalar(NamedTuple):
    """`value` as a `dtype`, or if `inverse` one over it."""

    value: Any
    dtype: DType
    inverse: bool = False


class Option(NamedTuple):
    """A member of one of the API's enums."""

    enum: str
    name: str


class Params(NamedTuple):
    """One of the API's parameter structs, with its fields in order."""

    struct: str
    fields: dict[str, Int]


class Target(ABC):
    _independent = False

    def call(self, name: str, **arguments: Any) -> None:
        """A call of Ascend C, with the arguments in its documented order."""
        self.issue(name, arguments)
        if name not in ("DataCopyPad", "SyncAll") and not self._independent:
            self.barrier()

    @contextmanager
    def independent(self) -> Iterator[None]:
        """For vector calls that do not read each other's results: one barrier follows them all."""
        self._independent = True
        yield
        self._independent = False
        self.barrier()

    @abstractmethod
    def issue(self, name: str, arguments: dict[str, Any]) -> None: ...

    def barrier(self) -> None:  # noqa: B027
        """PipeBarrier<PIPE_V>: the next vector call waits for the results of those before it."""

    @abstractmethod
    def loop(self, name: str, count: Int) -> Iterator[Int]:
        """`for i in target.loop(...)` runs its body `count` times."""

    @abstractmethod
    def when(self, condition: Bool) -> Iterator[None]:
        """`for _ in target.when(...)` runs its body if the condition holds."""

    def let(self, name: str, value: Int) -> Int:
        """Names a number."""
        return value

    def part_of(self, total: Int, most: int, i: Int) -> Int:
        """How much of `total` pass `i` of a loop takes, at `most` a pass."""
        return minimum(total - i * most, most)

    def queue(self, action: Literal["take", "pass", "free"], queue: Queue) -> None:  # noqa: B027
        """Takes an entry to fill, passes it on to the pipe that reads it, or gives it back."""
