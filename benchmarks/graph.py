"""The share of a model's nodes that are tiled, and the time that the pass takes.

    python -m benchmarks.graph [MODEL.onnx]... [--dim NAME=SIZE]...

With no file it takes two built graphs of a thousand nodes: a layer repeated, as in real models,
and one whose layers all differ in size. It exits 1 if a thousand nodes take a second of CPU.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import onnx

from tiler.graph import tile_graph

SOCS = ("Ascend910B2", "Ascend950PR_9599")
TARGET_SECONDS_PER_NODE = 1e-3
_LAYER = """
    sizes{i} = Shape(x{i})
    full{i} = Expand(row, sizes{i})
    masked{i} = Mul(x{i}, full{i})
    wide{i} = MatMul(masked{i}, w{i})
    weights{i} = DequantizeLinear(q{i}, scale)
    other{i} = Gemm(masked{i}, weights{i})
    sum{i} = Add(wide{i}, other{i})
    running{i} = CumSum(sum{i}, axis)
    gate{i} = Sigmoid(running{i})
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
        f"<float scale = {{0.1}}, int64 axis = {{1}}> {{{nodes}}}"
    )


def measure(name: str, model: onnx.ModelProto | str, soc: str, dims: dict[str, int]) -> bool:
    start = time.process_time()
    graph = tile_graph(model, soc, dims)
    seconds = time.process_time() - start
    tiled = Counter(node.op for node in graph if node.tiling)
    idle = sum((node.skipped or "").startswith("nothing to launch") for node in graph)
    print(
        f"{name} on {soc}: {seconds:.2f} s; {tiled.total()} of {len(graph)} nodes tiled "
        f"({tiled.total() / len(graph):.0%}), which is {tiled.total() / (len(graph) - idle):.0%} "
        f"of those that launch; {len({t.parsed for t in graph.tilings.values()})} distinct\n  "
        + ", ".join(f"{op} {count}" for op, count in tiled.most_common())
    )
    return seconds < TARGET_SECONDS_PER_NODE * max(len(graph), 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=SIZE")
    arguments = parser.parse_args()
    dims = {name: int(size) for name, size in (text.split("=") for text in arguments.dim)}
    models = {path: path for path in arguments.models} or {
        "repeated": layers([768] * 101),
        "all different": layers(range(256, 256 + 8 * 101, 8)),
    }
    for soc in SOCS:
        tile_graph(layers([3, 3]), soc)  # imports the kernels and ONNX's operators
    met = [measure(name, model, soc, dims) for name, model in models.items() for soc in SOCS]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
