"""One C++ header for a graph, whose function gives every node's launch for its dimensions."""

import json
from pathlib import Path
from typing import NamedTuple

from tiler.answer import Tiling
from tiler.emit import emit_function
from tiler.emit.frame import SUPPORT, require_function_name
from tiler.emit.header import comment, digest
from tiler.errors import InvalidRequest, TilerError
from tiler.graph.tilings import DynamicRequest, GraphTilings, NodeTiling
from tiler.operators.sizes import Size, written


class Header(NamedTuple):
    """`nodes` are those that its function answers, and `left_out` says why the others are not."""

    text: str
    nodes: tuple[NodeTiling, ...]
    left_out: dict[int, str]


def emit_graph(graph: GraphTilings, name: str) -> Header:
    """Nodes with one request share a launch, and requests of one pattern share a function.

    Args:
        graph: The result of `tile_graph`. Its `unbound_dims` are the function's, in order.
        name: Of the C++ function.
    """
    require_function_name(name)
    writer, nodes, rows, left_out = _Writer(graph, name), [], [], {}
    for node in graph:
        if request := node.tiling or node.dynamic:
            try:
                rows.append(f"    {{{node.index}, {writer.launch_of(request, node.index)}}},")
                nodes.append(node)
            except _NotEmitted as reason:
                left_out[node.index] = str(reason)
        elif node.launches:
            left_out[node.index] = str(node.skipped)
    if not nodes:
        reasons = "".join(f"; node {index}: {why}" for index, why in list(left_out.items())[:1])
        raise InvalidRequest("model", f"has no node that a kernel can run{reasons}")
    notes = [f"Not tiled: node {i} ({graph[i].op}): {why}" for i, why in left_out.items()]
    return Header(writer.text(rows, notes), tuple(nodes), left_out)


class _NotEmitted(Exception):
    """A kernel's model cannot be written as C++ for a node's pattern."""


class _Writer:
    def __init__(self, graph: GraphTilings, name: str) -> None:
        self._graph, self._name = graph, name
        self._functions: dict[str, str | _NotEmitted] = {}  # by request: its function's name
        self._headers: list[str] = []
        self._launches: dict[object, str] = {}  # by request and sizes: the rest of a TilerNode
        self._body: list[str] = []
        self._offsets = ["0"]  # of each launch's data, and of the end

    def launch_of(self, request: Tiling | DynamicRequest, index: int) -> str:
        if isinstance(request, Tiling):
            key: object = request.launch, request.schedule_mode
        else:
            key = json.dumps(request.keys), *request.sizes.values()
        if key not in self._launches:
            number = len(self._launches)
            place = f"&result->launches[{number}], result->data + {self._name}_offset_{number}"
            if isinstance(request, Tiling):
                size, call = str(len(request.data)), _constant(request, place)
            else:
                function = self._function(request)
                sizes = ", ".join(f"({self._size(size)}).value" for size in request.sizes.values())
                size, call = f"sizeof({function}_data)", f"run({function}, {{{sizes}}}, {place})"
            self._body.append(f"    if (!{call}) return refuse({index});")
            self._offsets.append(f"{self._name}_offset_{number} + ({size} + 7) / 8 * 8")
            self._launches[key] = f"{number}, {self._name}_offset_{number}, {size}"
        return self._launches[key]

    def _function(self, request: DynamicRequest) -> str:
        if (key := json.dumps(request.keys)) not in self._functions:
            name = f"{self._name}_{request.keys['kernel']}_{len(self._functions)}"
            try:
                header = emit_function(request.keys, name, profile=self._graph.profile, check=False)
                self._headers.append(header)
                self._functions[key] = name
            except TilerError as error:
                self._functions[key] = _NotEmitted(str(error))
        if isinstance(function := self._functions[key], _NotEmitted):
            raise function
        return function

    def _size(self, size: Size) -> str:
        dims = self._graph.unbound_dims
        text = written(size, lambda name: f"Size(dims[{dims.index(name)}])", "quotient({}, {})")
        return f"Size({text})" if isinstance(size, int) else text

    def text(self, rows: list[str], notes: list[str]) -> str:
        graph, name = self._graph, self._name
        checks = [f"dims[{index}] >= 1" for index in range(len(graph.unbound_dims))]
        checks += [f"{self._size(a)} {sign} {self._size(b)}" for a, sign, b in graph.conditions]
        guard = f"TILER_GRAPH_{digest(name, *self._headers, *self._body, *rows, *checks)}".upper()
        fixed = "".join(f", {dim} = {size}" for dim, size in graph.dims.items())
        dims = ", ".join(graph.unbound_dims) or "nothing"
        conditions = "".join(f"; {condition}" for condition in graph.conditions)
        lines = [
            comment(f"Generated by tiler for the graph {graph.source.model.graph.name!r}"),
            comment(f"Chip: {graph.soc}{fixed}"),
            *map(comment, notes),
            f"#ifndef {guard}\n#define {guard}\n",
            SUPPORT,
            Path(__file__).with_name("support.h").read_text(encoding="ascii"),
            '#pragma push_macro("TILER_HIDE_STRUCT_NAMES")',
            "#undef TILER_HIDE_STRUCT_NAMES\n#define TILER_HIDE_STRUCT_NAMES\n",
            *self._headers,
            '#pragma pop_macro("TILER_HIDE_STRUCT_NAMES")\n',
            *(
                f"constexpr uint32_t {name}_offset_{i} = {at};"
                for i, at in enumerate(self._offsets)
            ),
            f"\ninline constexpr TilerNode {name}_nodes[] = {{",
            *rows,
            f"}};\n\nstruct {name}_result {{",
            f"    TilerLaunch launches[{len(self._launches)}];",
            f"    alignas(8) uint8_t data[{name}_offset_{len(self._launches)}];",
            "    int64_t refused;  // after false: a node with no tiling, or -1 for dims\n};\n",
            comment(f"dims holds {dims}. Each is at least 1{conditions}."),
            f"inline bool {name}([[maybe_unused]] const int64_t* dims, {name}_result* result)\n{{",
            "    using namespace tiler_graph_support;",
            "    const auto refuse = [&](int64_t node) { result->refused = node; return false; };",
            *(f"    if (!({check})) return refuse(-1);" for check in checks),
            *self._body,
            "    return true;\n}\n\n#endif\n",
        ]
        return "\n".join(lines)


def _constant(tiling: Tiling, place: str) -> str:
    launch = tiling.block_dim, tiling.schedule_mode, tiling.tiling_key, tiling.workspace_bytes
    values, data = ", ".join(f"{value}u" for value in launch), ", ".join(map(str, tiling.data))
    return f"fixed({{{values}}}, {{{data}}}, {place})"
