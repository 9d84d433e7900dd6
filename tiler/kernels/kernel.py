"""What tiler needs to know of a kernel."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from cost_models.socs import FAMILIES, Soc
from tiler.errors import InvalidRequest, ModelError, unknown
from tiler.machine import Machine
from tiler.machine.faults import Verdict
from tiler.machine.launch import Launch
from tiler.modelling import Plan, Space
from tiler.modelling.dtypes import DTYPES
from tiler.modelling.sharing import Sharing
from tiler.modelling.structs import Fields, Struct
from tiler.modelling.values import Attr

P = TypeVar("P")


class OptIn(NamedTuple):
    """Values of a choice that have a `drawback`, so that a search takes them only when pinned."""

    choice: str
    usual: tuple[int, ...]
    if_pinned: tuple[int, ...]
    drawback: str


@dataclass(frozen=True, kw_only=True)
class Host:
    """What a generated TilingFunc must know of the operator, beyond where each attr is."""

    # Inputs, by their number in the OpDef, that must have the shape of the first.
    same_shape: Sequence[int] = ()
    # Takes the first input's DType, and the attrs as keywords. It returns the names of the dtypes
    # that other tensors may have, as in {("Output", 1): ["float32"]}; [] for an absent one.
    # A tensor that it leaves out must have the first's, unless an attr is its dtype or its values.
    dtypes: Callable[..., Mapping[tuple[str, int], Sequence[str]]] | None = None
    # The operator has only the tensors that `dtypes` lists, all of one shape, and scalar inputs.
    pointwise: bool = False
    # The indices of the operator's attrs that mean nothing to the kernel.
    ignored_attrs: Sequence[int] = ()
    # The one value that the kernel is right for, of attrs that its model does not have.
    fixed_attrs: Mapping[int, bool | int | float | str] = field(default_factory=dict)
    # "shape", or a shape attr. The other shapes broadcast to it, and neighbouring axes that
    # broadcast alike may be merged.
    broadcast_to: str | None = None
    # Takes a shape for each of `input_ranks`, and the attrs as keywords. It returns the request's
    # "shape", and any attrs that follow from the shapes.
    from_inputs: Callable[..., Mapping[str, Any]] | None = None
    input_ranks: Sequence[int] = (8,)  # the highest rank of each of the first inputs

    def __post_init__(self) -> None:
        for name in ("same_shape", "ignored_attrs", "input_ranks"):
            numbers = getattr(self, name)
            if not isinstance(numbers, Sequence) or any(
                type(n) is not int or n < 0 for n in numbers
            ):
                raise ModelError(f"{name} must be a list of numbers from 0, such as [1]")
        for index, value in self.fixed_attrs.items():
            if type(index) is not int or index < 0 or type(value) not in (bool, int, float, str):
                raise ModelError("fixed_attrs maps an attr's index to a bool, number or string")


class OwnRun(ABC):
    """A replay that does not drive a `Machine` call by call, as an operator's source does not."""

    # Its time grows with the tensors, so a check of many sizes goes no further than this.
    quick_elements: int

    @abstractmethod
    def run(self, replay: Any, inputs: Mapping[str, Any] | None) -> tuple[Machine, Verdict]:
        """What `Replay.run` returns for `replay`."""


class BySimulation(ABC):
    """Gives the answers of a kernel whose model only lists the choices, and fills no struct."""

    @abstractmethod
    def best(self, request: Any) -> Any:
        """The fastest `Tiling` for a `Request`."""

    @abstractmethod
    def tiling(self, request: Any, choices: Mapping[str, int], search: Any) -> Any:
        """The `Tiling` with these choices. Raises Infeasible if it has a fault."""

    @abstractmethod
    def receipt(self, tiling: Any) -> str:
        """The line that a tuning build of the operator writes when it has taken `tiling`."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Kernel(Generic[P]):
    name: str
    summary: str
    families: Sequence[str] = FAMILIES
    dtypes: Sequence[str]
    attrs: Mapping[str, Attr] = field(default_factory=dict)
    # Every name that the model passes to `choose` or `branch`, with its meaning.
    choices: Mapping[str, str]
    # Requests to start from, without their `kernel` key.
    examples: Sequence[Mapping[str, Any]] = ()
    # Called as `problem(shape, dtype, **attrs)`; raises InvalidRequest for what makes no sense.
    problem: Callable[..., P]
    # One struct, one for each tiling key, or a function that picks one for the problem.
    struct: Struct | Mapping[int, Struct] | Callable[[P], Struct]
    model: Callable[[Space, P, Soc], Plan]
    # The choices behind anyone's fields, and the problem as those fields view it.
    read: Callable[[P, Launch, Fields], tuple[P, dict[str, int]]] | None = None
    replay: Callable[[Machine, P, Fields], None] | OwnRun | None = None
    by_simulation: BySimulation | None = None
    opt_in: Callable[[P], OptIn | None] | None = None
    # Generated code skips what the model's `at_least` shows cannot win by more than this share.
    # At 0 it gives the very answers that the library does.
    slack: float = 0
    sharing: Sharing = field(default_factory=Sharing)
    # The choices of the tiling that the kernel comes with, which tuning then has to beat.
    baseline: Callable[[P, Soc], Mapping[str, int]] | None = None
    # Whether block_dim counts cube cores rather than vector cores.
    on_cube_cores: bool = False
    # Whether `shape` is the first input's, so that a generated host function can read it there.
    shape_is_input: bool = True
    host: Host = field(default_factory=Host)
    # Raise it when choices change their meaning, which outdates stored measurements.
    version: int = 1
    # Of the files that define it, set by their loader. An edit outdates what was stored or swept.
    source_digest: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch("[a-z][a-z0-9_]*", self.name):
            raise ModelError(f"{self.name!r} is no kernel name: use a-z, 0-9 and _")
        attrs = self.attrs.values() if isinstance(self.attrs, Mapping) else [None]
        if not all(isinstance(attr, Attr) and isinstance(attr.about, str) for attr in attrs):
            raise ModelError('write attrs as {"name": integer_attr("what it means", default=2)}')
        shapes = [name for name, attr in self.attrs.items() if attr.kind == "shape" and attr.place]
        if self.host.broadcast_to not in (None, "shape", *shapes):
            raise ModelError('broadcast_to must be "shape", or a shape attr that has a tensor=')
        indices = [attr.index for attr in self.attrs.values() if attr.index is not None]
        indices += [*self.host.fixed_attrs, *self.host.ignored_attrs]
        if twice := [index for index in indices if indices.count(index) > 1]:
            raise ModelError(f"the operator's attr {twice[0]} is declared twice; check each index=")
        for given, valid in ((self.families, FAMILIES), (self.dtypes, DTYPES)):
            if wrong := [name for name in given if name not in valid]:
                raise ModelError(f"{wrong} are not among {', '.join(valid)}")

    def require_model(self, key: str) -> None:
        """For what needs a model's own arithmetic, which an operator's folder alone lacks."""
        if self.by_simulation:
            advice = "derive one with `tiler retile --save-model`, and give it as --kernel-file"
            raise InvalidRequest(key, f"this needs a model of {self.name}: {advice}")

    def require_known_choices(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.choices:
                raise unknown("choices", name, self.choices)

    def most_blocks(self, soc: Soc) -> int:
        return soc.cube_cores if self.on_cube_cores else soc.vector_cores

    def struct_for(self, problem: P, tiling_key: int) -> Struct | None:
        if isinstance(self.struct, Struct):
            return self.struct
        return self.struct(problem) if callable(self.struct) else self.struct.get(tiling_key)

    def __repr__(self) -> str:
        return f"Kernel({self.name})"
