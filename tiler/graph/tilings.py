"""The pass: from a model to a tiling, or a reason, for each of its nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, NamedTuple

from onnx import ModelProto

from tiler.answer import Tiling
from tiler.errors import Infeasible, InvalidRequest
from tiler.graph import model_file
from tiler.graph.dims import input_dims, parse_dims
from tiler.graph.inference import infer
from tiler.graph.node import Match, Node, Skip
from tiler.graph.operators import match
from tiler.kernels.registry import find_soc
from tiler.modelling.values import parse_integer
from tiler.request import Request, parse_request
from tiler.solver import CheckLevel, Engine, solve_request


class NodeTiling(NamedTuple):
    """A node has either a `tiling` or the reason why it is `skipped`."""

    index: int  # type: ignore[assignment]
    node: str
    op: str
    tiling: Tiling | None = None
    inputs: Mapping[str, str] = {}  # from the kernel's name for a tensor to the graph's
    skipped: str | None = None

    def to_dict(self) -> dict[str, Any]:
        line = {"index": self.index, "node": self.node, "op": self.op}
        if self.tiling is None:
            return {**line, "skipped": self.skipped}
        return {**line, "inputs": dict(self.inputs), **self.tiling.to_dict()}


@dataclass(frozen=True)
class GraphTilings:
    """Each node of the main graph, in order. The tilings hold only for `soc` and `dims`."""

    soc: str
    dims: Mapping[str, int]
    unbound_dims: tuple[str, ...]
    nodes: tuple[NodeTiling, ...] = field(repr=False)
    source: model_file.Source = field(repr=False, compare=False)

    def __iter__(self) -> Iterator[NodeTiling]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: int) -> NodeTiling:
        return self.nodes[index]

    @property
    def tilings(self) -> dict[int, Tiling]:
        """By index, since names may be empty or repeated."""
        return {node.index: node.tiling for node in self.nodes if node.tiling is not None}

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model with these tilings attached, in place of any that it had."""
        nodes = [node.to_dict() for node in self.nodes if node.tiling is not None]
        model_file.save(self.source, {"soc": self.soc, "dims": self.dims, "nodes": nodes}, path)


def tile_graph(
    model: ModelProto | str | PathLike[str] | model_file.Source,
    soc: str,
    dims: Mapping[str, int] | None = None,
    *,
    max_cores: int | None = None,
    max_ub_bytes: int | None = None,
    engine: Engine = "auto",
    check: CheckLevel = "none",
    store: str | PathLike[str] | None = None,
    label: str | None = None,
    profile: str | PathLike[str] | None = None,
) -> GraphTilings:
    """Tiles each node that a kernel can run exactly. `dims` sizes the dynamic dimensions.

    The model is not changed, and its external weights are not read. The options are `solve`'s.
    """
    limits = {"max_cores": max_cores, "max_ub_bytes": max_ub_bytes}
    chip: dict[str, Any] = {k: parse_integer(v, k, 1) for k, v in limits.items() if v is not None}
    chip["soc"] = find_soc(soc).name
    source = model if isinstance(model, model_file.Source) else model_file.load(model)
    graph = source.model.graph
    sizes = parse_dims(dims, graph)
    unbound = tuple(name for name in input_dims(graph) if name not in sizes)
    tensors, faults = infer(source.model, sizes)
    solved: dict[Request, Tiling | Infeasible] = {}

    def solve(found: Match) -> Tiling:
        request = _request(found, chip)
        if request not in solved:
            try:
                solved[request] = solve_request(request, engine, check, store, label, profile)
            except Infeasible as error:
                solved[request] = error
        if isinstance(answer := solved[request], Infeasible):
            raise Skip(f"{found.kernel} has no tiling: {answer}")
        return replace(answer, notes=answer.notes + found.notes) if found.notes else answer

    nodes, why_unknown = [], _why_unknown(unbound, faults)
    for index, proto in enumerate(graph.node):
        node = NodeTiling(index, str(proto.name), proto.op_type)
        try:
            if index in faults:
                raise Skip(f"ONNX rejects it: {faults[index]}")
            found = match(Node(proto, tensors, why_unknown))
            nodes.append(node._replace(tiling=solve(found), inputs=found.inputs))
        except Skip as reason:
            nodes.append(node._replace(skipped=str(reason)))
    return GraphTilings(chip["soc"], sizes, unbound, tuple(nodes), source)


def _request(found: Match, chip: Mapping[str, Any]) -> Request:
    keys = {key: getattr(found, key) for key in ("kernel", "shape", "dtype", "attrs")}
    try:
        request = parse_request({**keys, **chip})
        request.problem()
    except InvalidRequest as error:
        raise Skip(str(error)) from None
    return request


def _why_unknown(unbound: Sequence[str], faults: Mapping[int, str]) -> str:
    if unbound:
        return f"no size is given for {', '.join(unbound)}"
    if faults:
        return f"ONNX rejects node {min(faults)}"
    return "it depends on run-time values, external data or an unknown operator"
