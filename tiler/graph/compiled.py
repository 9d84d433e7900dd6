"""A graph's header as machine code, called from Python."""

import ctypes
import struct
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any, NoReturn

from onnx import ModelProto

from tiler.emit.compiled import Tiled
from tiler.emit.library import FLAGS
from tiler.emit.pattern import Pattern
from tiler.errors import Infeasible, InvalidRequest, TilerError, unknown
from tiler.graph.header import emit_graph
from tiler.graph.tiling_pass import tile_graph
from tiler.graph.tilings import GraphTilings
from tiler.io.compiler import shared_library
from tiler.modelling.values import parse_integer
from tiler.operators.sizes import value_of
from tiler.solver import solve_request

_EXPORTS = """
#define TILER_EXPORT extern "C" __attribute__((visibility("default")))
TILER_EXPORT const TilerNode* tiler_nodes() { return graph_nodes; }
TILER_EXPORT int tiler_result_bytes() { return sizeof(graph_result); }
TILER_EXPORT int tiler_tile(const int64_t* dims, graph_result* out) { return graph(dims, out); }
"""
_NODE = struct.Struct("<4I")  # a TilerNode
_LAUNCH = struct.Struct("<IIQQ")  # a TilerLaunch
_REFUSED = struct.Struct("<q")  # the result's last member


class Launches(Mapping[int, Tiled]):
    """Each node's launch by the node's index, read from the function's result when asked for."""

    def __init__(self, result: bytes, places: Mapping[int, tuple[int, slice]]) -> None:
        self._result, self._places = result, places

    def __getitem__(self, index: int) -> Tiled:
        launch, data = self._places[index]
        block_dim, mode, key, workspace = _LAUNCH.unpack_from(self._result, launch)
        return Tiled(block_dim, key, workspace, mode, self._result[data])

    def __iter__(self) -> Iterator[int]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class CompiledGraph:
    """Call it with the dimensions in `names`, by place or by name, from any thread.

    It returns each node's launch by the node's index. `left_out` has the reason for each node that
    launches a kernel but is not among them.
    """

    def __init__(self, graph: GraphTilings) -> None:
        header = emit_graph(graph, "graph")
        self.graph, self.names, self.left_out = graph, graph.unbound_dims, header.left_out
        library = ctypes.PyDLL(str(shared_library(header.text + _EXPORTS, FLAGS)))
        library.tiler_nodes.restype = ctypes.c_void_p
        table = ctypes.string_at(library.tiler_nodes(), _NODE.size * len(header.nodes))
        nodes = list(_NODE.iter_unpack(table))
        start = _LAUNCH.size * len({launch for _, launch, _, _ in nodes})
        self._places = {
            index: (_LAUNCH.size * launch, slice(start + offset, start + offset + size))
            for index, launch, offset, size in nodes
        }
        self._result = ctypes.c_uint64 * (library.tiler_result_bytes() // 8)
        self._tile, self._pack = library.tiler_tile, struct.Struct(f"<{len(self.names)}q").pack

    def __call__(self, *sizes: int, **named: int) -> Launches:
        dims, result = self._dims(sizes, named), self._result()
        succeeded = self._tile(self._pack(*dims.values()), result)
        raw = bytes(result)
        if not succeeded:
            self._refuse(dims, *_REFUSED.unpack(raw[-_REFUSED.size :]))
        return Launches(raw, self._places)

    def _dims(self, sizes: tuple[int, ...], named: Mapping[str, int]) -> dict[str, int]:
        for name in named.keys() - self.names:
            raise unknown("dims", name, self.names)
        given = dict(zip(self.names, sizes, strict=False)) | dict(named)
        if not len(given) == len(sizes) + len(named) == len(self.names):
            raise InvalidRequest("dims", f"give each of {list(self.names)} once")
        return {name: parse_integer(given[name], f"dims.{name}", 1) for name in self.names}

    def _refuse(self, dims: Mapping[str, int], index: int) -> NoReturn:
        """Raises the reason, which the compiled code does not keep."""
        for condition in self.graph.conditions:
            if not condition.holds(dims):
                raise InvalidRequest("dims", f"the graph needs {condition}, but they are {dims}")
        if index < 0 or (dynamic := self.graph[index].dynamic) is None:
            raise InvalidRequest("dims", f"{dims} make a size too large for 64 bits")
        start = f"node {index} ({self.graph[index].op}) has no tiling for {dims}"
        try:
            sizes = [value_of(size, dims) for size in dynamic.sizes.values()]
            solve_request(Pattern.parse(dynamic.keys).at(sizes))
        except TilerError as error:
            raise Infeasible(f"{start}: {error}", getattr(error, "rules", ())) from None
        raise Infeasible(f"{start} in the compiled search; tiler.graph finds one")

    def __repr__(self) -> str:
        return f"CompiledGraph({list(self.names)}, {len(self._places)} nodes)"


def compile_graph(
    model: GraphTilings | ModelProto | str | PathLike[str], *arguments: Any, **options: Any
) -> CompiledGraph:
    """Takes what `tile_graph` takes, or else its result alone."""
    if not isinstance(model, GraphTilings):
        if not arguments and "soc" not in options:
            raise InvalidRequest("soc", "is required")
        return CompiledGraph(tile_graph(model, *arguments, **options))
    if arguments or options:
        raise InvalidRequest("model", "is tiled already, so it takes no chip or options")
    return CompiledGraph(model)
