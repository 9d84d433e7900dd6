"""The share of a model that is tiled, and the time that the pass and its compiled function take.

    python -m benchmarks.graph [MODEL.onnx]... [--dim NAME=SIZE]...

With no file it takes a Llama-style decoder, and a graph whose layers all differ in size; each has
a thousand nodes or more. It exits 1 if under 95% of the launching nodes or their bytes are tiled,
if a thousand nodes take a second of CPU, or if the compiled function takes 200 us to answer.
"""

import argparse
import random
import sys
import time
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import onnx

from benchmarks.decoder import decoder
from benchmarks.report import spread
from tiler.graph import GraphTilings, tile_graph
from tiler.graph.compiled import CompiledGraph
from tiler.operators.sizes import value_of

SOC = "Ascend910B2"
TARGET_SHARE = 0.95
TARGET_SECONDS_PER_NODE = 1e-3
TARGET_COMPILED_US = 200
_LAYER = """
    sizes{i} = Shape(x{i})
    full{i} = Expand(row, sizes{i})
    masked{i} = Mul(x{i}, full{i})
    wide{i} = MatMul(masked{i}, w{i})
    weights{i} = DequantizeLinear(q{i}, scale)
    other{i} = Gemm(masked{i}, weights{i})
    sum{i} = Add(wide{i}, other{i})
    active{i} = Relu(sum{i})
    gate{i} = Sigmoid(active{i})
    x{next} = Softmax(gate{i})
"""


def layers(widths: Sequence[int]) -> onnx.ModelProto:
    """Ten nodes for each width after the first."""
    steps = list(enumerate(pairwise(widths)))
    weights = "".join(f", float[{k}, {n}] w{i}, int8[{k}, {n}] q{i}" for i, (k, n) in steps)
    nodes = "".join(_LAYER.format(i=i, next=i + 1) for i, _ in steps)
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 21]> layers (float[512, {widths[0]}] x0, '
        f"float[512, 1] row{weights}) => (float[512, {widths[-1]}] x{len(steps)}) "
        f"<float scale = {{0.1}}> {{{nodes}}}"
    )


def shares(graph: GraphTilings) -> tuple[float, float]:
    """Of the launching nodes, and of the bytes that they move."""
    tiled, launching, tiled_bytes, moved_bytes = graph.coverage
    return tiled / launching, tiled_bytes / max(moved_bytes, 1)


def measure(name: str, model: onnx.ModelProto | str, dims: dict[str, int]) -> bool:
    start = time.process_time()
    graph = tile_graph(model, SOC, dims)
    seconds = time.process_time() - start
    of_nodes, of_bytes = shares(graph)
    left = Counter(node.op for node in graph if node.launches and not node.tiling)
    print(
        f"{name}: {len(graph):,} nodes in {seconds:.2f} s, with "
        f"{len({t.parsed for t in graph.tilings.values()})} distinct requests; tiled are "
        f"{of_nodes:.1%} of the {graph.coverage.launching:,} that launch and {of_bytes:.1%} of "
        "their bytes" + "".join(f", not {count} {op}" for op, count in left.most_common())
    )
    in_time = seconds < TARGET_SECONDS_PER_NODE * max(len(graph), 1000)
    return in_time and min(of_nodes, of_bytes) >= TARGET_SHARE


def measure_compiled(name: str, model: onnx.ModelProto | str) -> bool:
    """On dimensions that are new in each call. A dimension that must equal others is their sum."""
    if not (graph := tile_graph(model, SOC)).unbound_dims:
        return True
    tile, draw, times = CompiledGraph(graph), random.Random(0), []
    for _ in range(500):
        dims = {dim: draw.randint(1, 32 if "batch" in dim else 512) for dim in tile.names}
        dims |= {str(a): value_of(b, dims) for a, sign, b in graph.conditions if sign == "=="}
        sizes = [dims[dim] for dim in tile.names]
        start = time.thread_time()
        launches = tile(*sizes)
        times.append(1e6 * (time.thread_time() - start))
    print(f"{name}, compiled: {len(launches):,} launches in {spread(times)} us (median / 99%)")
    return median(times) < TARGET_COMPILED_US


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=SIZE")
    arguments = parser.parse_args()
    dims = {name: int(size) for name, size in (text.split("=") for text in arguments.dim)}
    tile_graph(layers([3, 3]), SOC)  # imports the kernels and ONNX's operators
    if arguments.models:
        met = [measure(path, path, dims) for path in arguments.models]
        met += [measure_compiled(path, path) for path in arguments.models]
    else:
        first = {"batch": 1, "sequence": 512, "past": 0, "total": 512}
        later = {"batch": 16, "sequence": 1, "past": 2047, "total": 2048}
        met = [
            measure("decoder, first step", decoder(16), first),
            measure("decoder, later step", decoder(16), later),
            measure("all different", layers(range(256, 256 + 8 * 101, 8)), {}),
            measure_compiled("decoder", decoder(16)),
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
