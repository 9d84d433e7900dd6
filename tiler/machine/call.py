"""A call of the Ascend C API as it was made, before anything is known of what it does."""

from typing import NamedTuple, TypeAlias

from tiler.modelling.dtypes import DType


class Place(NamedTuple):
    """Where a call stands in an operator's source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Local(NamedTuple):
    """A LocalTensor. It starts at byte `address`, and was cut from the buffer `begin` to `end`.

    A tensor that was never given a buffer has `end <= begin`. `size` is its `GetSize()`.
    `slots` is above 1 where one address stands for every slot of a queue, as in a replay.
    """

    dtype: DType
    address: int
    begin: int
    end: int
    name: str = ""
    memory: str = "UB"
    size: int = 0
    slots: int = 1

    def at(self, element: int) -> "Local":
        """`tensor[element]`."""
        return self._replace(address=self.address + element * self.dtype.itemsize)

    def cast(self, dtype: DType) -> "Local":
        """`tensor.ReinterpretCast<dtype>()`."""
        return Local(dtype, *self[1:])

    @property
    def room(self) -> int:
        """The elements from its start to the end of its buffer."""
        return max(self.end - self.address, 0) // self.dtype.itemsize


class Global(NamedTuple):
    """A GlobalTensor. Its address is kept apart, so that the passes of a loop are equal calls."""

    dtype: DType

    def cast(self, dtype: DType) -> "Global":
        return Global(dtype)


Value: TypeAlias = "Local | Global | DType | int | float | tuple[Value, ...]"


class Call(NamedTuple):
    """`arguments` are by name. They include template arguments, structs' fields and modes."""

    name: str
    arguments: tuple[tuple[str, Value], ...]
    place: Place | None = None
