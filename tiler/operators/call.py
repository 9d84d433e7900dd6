"""An operator's call as the mappings see it, and what they answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from tiler.operators.sizes import Size

Shape: TypeAlias = tuple[Size, ...]


class Skip(Exception):
    """No kernel has the call's meaning. The message says why."""


class NoLaunch(Skip):
    """The call needs no kernel."""

    def __str__(self) -> str:
        return f"nothing to launch: {self.args[0]}"


def require(holds: object, reason: str) -> None:
    if not holds:
        raise Skip(reason)


def shown_shape(shape: Sequence[Size]) -> str:
    return f"[{', '.join(map(str, shape))}]"


class Tensor(NamedTuple):
    shape: Shape
    dtype: str
    value: NDArray[Any] | None = None  # of a small constant; its entries may be dynamic sizes


@dataclass
class Call:
    """`inputs` and `outputs` have None where an optional one is left out.

    A profile's call has no values, and only the `attrs` that its name implies or the user gives.
    """

    operator: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor | None]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    profiled: bool = False
    opset: int = 0
    name: str = ""  # of the node or task
    notes: list[str] = field(default_factory=list)  # that the mapping adds

    def optional(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def input(self, position: int) -> Tensor:
        if (tensor := self.optional(position)) is None:
            raise Skip(f"it lacks its input {position}")
        return tensor

    @property
    def output(self) -> Tensor:
        if not self.outputs or self.outputs[0] is None:
            raise Skip("it lacks its first output")
        return self.outputs[0]

    def setting(self, name: str, default: Any) -> Any:
        """An attr that has a default. For a profile, the answer notes that it was assumed."""
        if name not in self.attrs and self.profiled:
            self.notes.append(f"the profile does not hold {name}, which is taken as {default}")
        return self.attrs.get(name, default)

    def sizes(self, name: str, position: int = -1) -> list[Any] | None:
        """Integers that are the attr `name`, or in later opsets the input at `position`."""
        if name in self.attrs:
            given = self.attrs[name]
            return list(given) if isinstance(given, list | tuple) else [given]
        if self.profiled or position < 0 or (tensor := self.optional(position)) is None:
            return None
        if tensor.value is None:
            raise Skip(f"its input `{name}` is not a constant held in the model")
        return list(tensor.value.ravel().tolist())

    def axes(self, name: str, rank: int, position: int = -1) -> list[int] | None:
        """As `sizes`, counted from 0."""
        if (axes := self.sizes(name, position)) is None:
            return None
        inside = all(isinstance(axis, int) and -rank <= axis < rank for axis in axes)
        require(inside, f"its {name} {shown_shape(axes)} is not among {rank} axes")
        return [axis % rank for axis in axes]

    def axis(self, default: int, rank: int) -> int:
        axis = self.setting("axis", default)
        require(isinstance(axis, int) and -rank <= axis < rank, f"it has no axis {axis}")
        return int(axis % rank)

    def undecided(self, name: str) -> Skip:
        advice = f"give --attr {self.operator}.{name}=VALUE"
        return Skip(f"its shapes leave its {name} open, and the profile does not hold it; {advice}")


class Match(NamedTuple):
    """A request without its chip, and how the call's tensors reach that kernel."""

    kernel: str
    shape: Shape
    dtype: str
    attrs: Mapping[str, Any] = {}  # what the call shows
    inputs: Mapping[str, int] = {}  # from the kernel's name for an input to its place in the call
    usual: Mapping[str, Any] = {}  # attrs that the user may replace
    lacking: Sequence[str] = ()  # attrs that only the user can give
    # Given the user's values for those attrs, says why they cannot be right, if so.
    objection: Callable[[Mapping[str, Any]], str | None] = lambda attrs: None
    is_copy: bool = False  # the result has the input's bytes, so a compiler would launch nothing
    narrows: bool = False  # it needs the attr narrow_int64, which only its values can justify


Mapper: TypeAlias = Callable[[Call], Match]
