"""The pass: from a model to a tiling, or a reason, for each of its nodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from onnx import ModelProto, NodeProto

from tiler.answer import Tiling
from tiler.errors import Infeasible, InvalidRequest
from tiler.graph import model_file
from tiler.graph.dims import declared_dims, input_dims, parse_dims
from tiler.graph.inference import Inferred, infer
from tiler.graph.magnitudes import Magnitudes
from tiler.graph.nodes import Mapped, Nodes, View, operator_of
from tiler.graph.tilings import DynamicRequest, GraphTilings, NodeTiling
from tiler.graph.unknown_shapes import no_size_for, why_unknown
from tiler.graph.warmth import Cache
from tiler.io.profile import read_profile
from tiler.kernels.registry import find_kernel, find_soc
from tiler.modelling.values import parse_integer
from tiler.operators import Match, NoLaunch, Overrides, Skip
from tiler.operators.sizes import Polynomial, Size, value_of
from tiler.request import Request, as_mapping, parse_request
from tiler.solver import CheckLevel, Engine, require_known_label, solve_request

# What is warm in L2 is settled before dynamic dimensions are known, at the first of these sizes
# that the graph allows.
_TYPICAL_SIZES = (32, 8, 2, 1)


def tile_graph(
    model: ModelProto | str | PathLike[str] | model_file.Source,
    soc: str,
    dims: Mapping[str, int] | None = None,
    *,
    mapping: Mapping[str, str] | None = None,
    attrs: Mapping[str, Any] | None = None,
    max_cores: int | None = None,
    max_ub_bytes: int | None = None,
    engine: Engine = "auto",
    check: CheckLevel = "none",
    store: str | PathLike[str] | None = None,
    label: str | None = None,
    profile: str | PathLike[str] | None = None,
) -> GraphTilings:
    """Tiles each node that a kernel can run exactly.

    Args:
        model: An ONNX model or its path. It is not changed, and external weights are not read.
        soc: The chip's name.
        dims: Sizes for dynamic dimensions, by name. The others stay dynamic. A size that depends
            on data is given under `TENSOR:AXIS`.
        mapping: The kernel for an operator's type or a node's name, in place of the usual one.
        attrs: Attrs that a node does not hold, under `NAME`, `KERNEL.NAME` or `OPERATOR.NAME`.
        max_cores, max_ub_bytes, engine, check, store, label, profile: As for `solve`.
    """
    limits = {"max_cores": max_cores, "max_ub_bytes": max_ub_bytes}
    chip: dict[str, Any] = {k: parse_integer(v, k, 1) for k, v in limits.items() if v is not None}
    chip["soc"] = find_soc(soc).name
    if profile is not None:  # refused now, even if no node is solved before its sizes are known
        read_profile(profile).applied_to(find_soc(soc))
    require_known_label(store, label)
    source = model if isinstance(model, model_file.Source) else model_file.load(model)
    graph = source.model.graph
    overrides = Overrides(as_mapping(mapping or {}, "mapping"), as_mapping(attrs or {}, "attrs"))
    if overrides.kernels or overrides.attrs:
        present = {name for node in graph.node for name in (operator_of(node), str(node.name))}
        for name, option in overrides.unused(present):
            raise InvalidRequest(option.strip("-"), f"the graph has no operator or node {name!r}")
    sizes = parse_dims(dims, graph)
    unbound = tuple(name for name in input_dims(graph) if name not in sizes)
    inferred = infer(source.model, sizes)
    for name in sizes.keys() - set(declared_dims(graph)).union(*inferred.open_dims.values()):
        raise InvalidRequest(f"dims.{name}", "is no axis whose size inference leaves open")
    nodes = Nodes(source.model, inferred.tensors, overrides, why_unknown(graph, inferred, unbound))

    def solve(request: Request) -> Tiling:
        return solve_request(request, engine, check, store, label, profile)

    tiling = _Pass(nodes, inferred, unbound, chip, solve)
    tiled = tiling.run()
    conditions = (*inferred.conditions, *tiling.magnitudes.conditions)
    return GraphTilings(chip["soc"], sizes, unbound, tiled, source, conditions, profile)


class _Pass:
    def __init__(
        self,
        nodes: Nodes,
        inferred: Inferred,
        unbound: Sequence[str],
        chip: Mapping[str, Any],
        solve: Callable[[Request], Tiling],
    ) -> None:
        self.nodes, self.faults, self.chip, self.solve = nodes, inferred.faults, chip, solve
        self.unsized = no_size_for(unbound)
        bounds = [condition for condition in inferred.conditions if condition.sign == "<="]
        guesses = [dict.fromkeys(unbound, size) for size in _TYPICAL_SIZES]
        self.typical = next((g for g in guesses if all(c.holds(g) for c in bounds)), guesses[0])
        self.magnitudes = Magnitudes(nodes.protos, inferred.tensors)
        self.solved: dict[Request, Tiling | Infeasible] = {}

    def run(self) -> tuple[NodeTiling, ...]:
        folds = self.nodes.foldable_transposes()
        while True:
            cache = Cache(find_soc(self.chip["soc"]).l2_bytes)
            protos = self.nodes.protos
            tiled = [self.visit(index, proto, folds, cache) for index, proto in enumerate(protos)]
            # If a matmul gets no tiling, the transpose that was folded into it must run after all.
            failed = [n.index for n in tiled if n.launches and not (n.tiling or n.dynamic)]
            needed = folds.keys() & {name for index in failed for name in protos[index].input}
            if not needed:
                return tuple(tiled)
            folds = {name: source for name, source in folds.items() if name not in needed}

    def visit(
        self, index: int, proto: NodeProto, folds: Mapping[str, str], cache: Cache
    ) -> NodeTiling:
        node = NodeTiling(index, str(proto.name), proto.op_type)
        inputs = [folds.get(name, name) for name in proto.input]
        try:
            if index in self.faults:
                raise Skip(f"ONNX rejects it: {self.faults[index]}")
            if proto.op_type == "Transpose" and not folds.keys().isdisjoint(proto.output):
                raise View("it is folded into the matmul that reads it")
            mapped = self.nodes.mapped(proto, inputs)
            if (found := mapped.found).narrows:
                self.magnitudes.require_int32(proto)
                found = found._replace(attrs={**found.attrs, "narrow_int64": True})
                mapped = mapped._replace(found=found)
            read = {ours: inputs[position] for ours, position in mapped.found.inputs.items()}
            warm = cache.warm_share({n: self.guess(self.nodes.bytes_of(n)) for n in read.values()})
            node = self.answered(node._replace(inputs=read), mapped, warm)
        except NoLaunch as reason:
            if isinstance(reason, View) and inputs and proto.output:
                cache.share_memory(proto.output[0], inputs[reason.position])
            return node._replace(skipped=str(reason), launches=False)
        except Skip as reason:
            node = node._replace(skipped=str(reason))
        moved = self.nodes.moved_bytes(proto, inputs)
        for name, size in moved.items():
            cache.use(name, self.guess(size))
        sizes = [size for size in moved.values() if isinstance(size, int)]
        is_known = len(sizes) == len(moved) and self.nodes.has_shapes(proto)
        return node._replace(moved_bytes=sum(sizes) if is_known else None)

    def guess(self, size: Size) -> int:
        return size if isinstance(size, int) else max(value_of(size, self.typical), 1)

    def answered(self, node: NodeTiling, mapped: Mapped, warm: float) -> NodeTiling:
        found, names = mapped.found, dict[Size, str]()
        if not all(isinstance(size, int) for size in found.shape):
            warm = round(2 * warm) / 2  # a guess, so let more nodes share one function
        keys = self.keys_of(found, warm, lambda size: names.setdefault(size, f"s{len(names)}"))
        request = _parsed(self.keys_of(found, warm, self.guess) if names else keys)
        if names:
            _require_sense(request)
            keys = request.to_dict() | {"shape": keys["shape"], "attrs": keys["attrs"]}
            dynamic = DynamicRequest(keys, {name: size for size, name in names.items()})
            return node._replace(skipped=self.unsized, dynamic=dynamic)
        if request not in self.solved:
            _require_sense(request)
            try:
                self.solved[request] = self.solve(request)
            except Infeasible as error:
                self.solved[request] = error
        if isinstance(answer := self.solved[request], Infeasible):
            raise Skip(f"{found.kernel} has no tiling: {answer}")
        notes = answer.notes + mapped.notes
        return node._replace(tiling=replace(answer, notes=notes) if mapped.notes else answer)

    def keys_of(self, found: Match, warm: float, name: Callable[[Size], Any]) -> dict[str, Any]:
        """The request, with `name(size)` for each dynamic size."""

        def named(shape: Sequence[Size]) -> list[Any]:
            return [name(size) if isinstance(size, Polynomial) else size for size in shape]

        shape, known = named(found.shape or (1,)), find_kernel(found.kernel).attrs
        attrs = {k: named(v) if known[k].kind == "shape" else v for k, v in found.attrs.items()}
        if any(isinstance(value, Polynomial) for value in attrs.values()):
            raise Skip(f"an attr of {found.kernel} is dynamic: {self.unsized}")
        keys = {"kernel": found.kernel, "shape": shape, "dtype": found.dtype, "attrs": attrs}
        return {**keys, **self.chip, "warm": warm, "in_model": True}


def _parsed(keys: Mapping[str, Any]) -> Request:
    try:
        return parse_request(keys)
    except InvalidRequest as error:
        raise Skip(str(error)) from None


def _require_sense(request: Request) -> None:
    try:
        request.problem()
    except (InvalidRequest, Infeasible) as error:
        raise Skip(str(error)) from None
