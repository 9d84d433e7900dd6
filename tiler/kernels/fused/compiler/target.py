"""The three readers of a kernel's program share this interface: cost model, replay and C++.

A number here is an `Int` of the reader's: an array of candidates, a plain int, or C++ text.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from cost_models.ops import Bool, Int
from tiler.kernels.fused.compiler.forms import Queue, Slot
from tiler.modelling.dtypes import DType

WORKSPACE = "_workspace"  # no operand's name starts so


class InUb(NamedTuple):
    """A LocalTensor, from its element `at`."""

    slot: Slot
    dtype: DType
    at: Int = 0


class InGm(NamedTuple):
    """A GlobalTensor, from its element `at`."""

    tensor: str
    dtype: DType
    at: Int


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
    @abstractmethod
    def call(self, name: str, **arguments: Any) -> None:
        """A call of Ascend C, with the arguments in its documented order and under its names."""

    @abstractmethod
    def loop(self, name: str, count: Int) -> Iterator[Int]:
        """`for i in target.loop(...)` runs its body `count` times."""

    @abstractmethod
    def when(self, condition: Bool) -> Iterator[None]:
        """`for _ in target.when(...)` runs its body if the condition holds."""

    def let(self, name: str, value: Int) -> Int:
        """Names a number."""
        return value

    def queue(self, action: Literal["take", "pass", "free"], queue: Queue) -> None:  # noqa: B027
        """Takes an entry to fill, passes it on to the pipe that reads it, or gives it back."""
