"""Makes an operator's folder a kernel, with no model: its answers come from simulation."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from math import prod
from typing import Any, Literal, NamedTuple

from cost_models.ops import ceil_div, minimum, round_up
from cost_models.socs import SOCS, Soc
from tiler.answer import Search, Tiling
from tiler.errors import Infeasible, TilerError
from tiler.kernels.kernel import BySimulation, Kernel
from tiler.kernels.replaying import Replay
from tiler.machine import require
from tiler.modelling import Plan as ModelPlan
from tiler.modelling import Space
from tiler.modelling import Split as Cut
from tiler.modelling.dtypes import DType, parse_dtype
from tiler.modelling.streaming import Stream
from tiler.modelling.structs import Struct
from tiler.modelling.values import Attr, Shape, count_elements, list_from_text, parse_shape
from tiler.request import Request
from tiler.source.definition import AttrDef, Definition, frozen
from tiler.source.folder import Folder, same_name, snake_case
from tiler.source.replaying import Asked, SourceReplay
from tiler.source.requests import parse_attr, parse_values
from tiler.source.retile import answering
from tiler.source.retile.answering import Found, Outline
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.search import ub_ladder
from tiler.source.toolkit import TYPE_NAMES, TYPE_NUMBERS

CHOICES = {
    "split": "0: the host's own, on a pretended chip; 1: an even split; 2: an aligned one",
    "cores": "the most cores to use",
    "ub_bytes": "the most UB to use, which sets the tile",
}
_USUAL_CHIPS = ("Ascend910B2", "Ascend950PR_9599")
_USUAL_ARCHITECTURE = SOCS[_USUAL_CHIPS[0]].architecture
_GUIDE_CALLS = 3  # vector calls for each tile, in the rough cost


class _Problem(NamedTuple):
    shape: Shape
    dtype: DType
    attrs: tuple[tuple[str, Any], ...]


def folder_kernels(folder: Folder) -> list[Kernel[Any]]:
    """The folder's own operator, or else each of a project's several."""
    op_types = folder.op_types(_USUAL_ARCHITECTURE)
    own = [name for name in op_types if same_name(name, folder.path.name)]
    return [folder_kernel(folder, name) for name in own or op_types] or [folder_kernel(folder)]


def folder_kernel(folder: Folder, name: str | None = None) -> Kernel[Any]:
    """`name` picks one of a project's several operators."""
    source = _Source(folder, folder.op_type(_USUAL_ARCHITECTURE, name))
    soc, (definition, dtypes, example) = source.usual_soc, source.outline
    inputs, outputs = (max(len(side), 1) for side in (definition.inputs, definition.outputs))

    def problem(shape: Shape, dtype: DType, **attrs: Any) -> _Problem:
        return _Problem(shape, dtype, tuple(attrs.items()))

    @lru_cache(maxsize=16)
    def stream(size: int) -> Stream:
        return Stream((size,) * inputs, (size,) * outputs, ((size, 1),) * _GUIDE_CALLS)

    def model(s: Space, problem: _Problem, soc: Soc) -> ModelPlan:
        return _guide(s, stream(problem.dtype.itemsize), count_elements(problem.shape), soc)

    @lru_cache(maxsize=256)
    def struct(problem: _Problem) -> Struct:
        return source.call(answering.own_struct, source.asked(kernel, soc, *problem))

    kernel: Kernel[_Problem] = Kernel(
        name=snake_case(definition.op_type),
        summary=f"The operator {definition.op_type}, run from its C++ source",
        dtypes=dtypes,
        attrs=dict(_attrs(definition)),
        choices=CHOICES,
        examples=[{"soc": soc.name, "shape": list(example.shape), "dtype": example.dtype.name}]
        if example and example.shape
        else [],
        problem=problem,
        struct=struct,
        model=model,
        replay=source,
        by_simulation=source,
        baseline=lambda _, soc: {"split": 0, "cores": soc.vector_cores, "ub_bytes": soc.ub_bytes},
        source_digest=folder.digest(),
    )
    return kernel


def _guide(s: Space, stream: Stream, elements: int, soc: Soc) -> ModelPlan:
    """The choices, with a plain elementwise kernel's cost, which suggests what to simulate."""
    split = s.branch("split", [int(each) for each in reversed(Split)])
    cores = s.cores(soc.vector_cores)
    ub_bytes = s.choose("ub_bytes", 1, soc.ub_bytes, tries=ub_ladder(soc.ub_bytes), stage=1)
    share = round_up(ceil_div(elements, cores), stream.line if split == Split.ALIGNED else 1)
    per_element = stream.depth * sum(stream.inputs + stream.outputs)
    tiles = Cut.of(share, minimum(ceil_div(ub_bytes, per_element), share))
    cost = stream.cost(soc, elements, cores, tiles, tiles.tail, split == Split.ALIGNED)
    return ModelPlan(cores, cost, dict)


class _Source(SourceReplay, BySimulation):
    def __init__(self, folder: Folder, op_type: str) -> None:
        super().__init__(folder, op_type)
        self.usual_soc, self.outline = self._outlined()

    def _outlined(self) -> tuple[Soc, Outline]:
        """On the first usual chip that the operator is built for."""
        errors = []
        for name in _USUAL_CHIPS:
            try:
                operator = self.folder, name, self.op_type, self.root
                return SOCS[name], self.call(answering.outline, *operator)
            except TilerError as error:
                errors.append(error)
        raise errors[0]

    def require_launch(self, replay: Replay) -> None:
        """The struct may differ from key to key, so the source is left to judge it."""
        block_dim, most = replay.launch.block_dim, replay.max_cores
        require(not most or block_dim <= most, "block_dim", f"{block_dim} is outside 1 to {most}")

    def best(self, request: Request) -> Tiling:
        soc = request.usable_soc()
        limits = Plan(Split.HOST, soc.vector_cores, soc.ub_bytes)
        found = self._ask(answering.best, request, limits, dict(request.pin))
        return _tiling(request, found, Search("simulation", "best_within_limit"))

    def tiling(self, request: Request, choices: Mapping[str, int], search: Search) -> Tiling:
        plan = Plan(Split(choices["split"]), choices["cores"], choices["ub_bytes"])
        found = self._ask(answering.planned, request, plan)
        if request.max_ub_bytes and found.ub_bytes > request.max_ub_bytes:
            raise Infeasible(f"the kernel's buffers take {found.ub_bytes} B of UB")
        tiling = _tiling(request, found, search)
        if request.max_cores and tiling.block_dim > request.max_cores:
            raise Infeasible("the operator's host ignores the cores that it is shown")
        return tiling

    def receipt(self, tiling: Tiling) -> str:
        request = tiling.parsed
        dtype = TYPE_NUMBERS[TYPE_NAMES[request.dtype]]
        return f"{prod(request.shape)} {dtype} {tiling.block_dim}"

    def _ask(self, function: Callable[..., Found], request: Request, *arguments: object) -> Found:
        return self.call(function, self.asked_by(request), request.soc, *arguments)

    def asked_by(self, request: Request) -> Asked:
        return self.asked(request.kernel, request.soc, request.shape, request.dtype, request.attrs)


def _tiling(request: Request, found: Found, search: Search) -> Tiling:
    launch = found.tiled.launch
    return Tiling(
        request,
        *launch[:3],
        found.tiled.schedule_mode,
        launch.data,
        found.struct,
        tuple(zip(Plan._fields, map(int, found.plan), strict=True)),
        found.cost,
        search._replace(engine="simulation"),
        (*found.notes, *request.soc.notes),
        own_us=found.own_us,
    )


def _attrs(definition: Definition) -> Iterator[tuple[str, Attr]]:
    """The OpDef's, then those that say what the other tensors are. What is left out is guessed."""
    sides: dict[Literal["Input", "Output"], Any] = {
        "Input": definition.inputs,
        "Output": definition.outputs,
    }
    rows = definition.combinations()
    for attr in definition.attrs:
        yield attr.name, _own_attr(attr)
    for side, ports in sides.items():
        for index, port in enumerate(ports):
            if port.name == definition.leading.name or port.kind == "dynamic":
                continue
            about, tensor = f"of the {side.lower()} {port.name}", (side, index)
            shape = Attr(
                "shape",
                f"the shape {about}",
                _optional(parse_shape),
                list_from_text,
                None,
                tensor=tensor,
            )
            yield f"{port.name}_shape", shape
            pairs = {(definition.leading.dtypes[row], port.dtypes[row]) for row in rows}
            if len(pairs) > len(dict(pairs)):  # the first input's dtype does not settle it
                parse = _optional(lambda value, key: parse_dtype(value, key).name)
                yield (
                    f"{port.name}_dtype",
                    Attr("dtype", f"the dtype {about}", parse, str.strip, None, tensor=tensor),
                )
            if port.host_reads:
                yield (
                    port.name,
                    Attr("values", f"the values {about}", _optional(parse_values), str, None),
                )


def _own_attr(attr: AttrDef) -> Attr:
    parse = _optional(lambda value, key: parse_attr(attr.type, value, key))
    return Attr(
        attr.type.lower(), f"the OpDef's {attr.type} attr", parse, str.strip, frozen(attr.default)
    )


def _optional(parse: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    return lambda value, key: None if value is None else parse(value, key)


def operator_request(request: Request) -> dict[str, Any]:
    """A request of a folder's kernel, as `tiler.audit` and `tiler.retile` take it."""
    source = request.kernel.by_simulation
    assert isinstance(source, _Source)
    return source.asked_by(request).request(source.outline.definition)
