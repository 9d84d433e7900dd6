"""The time for each request through the CLI, HTTP, a batch, a sweep, a graph and generated C++.

Shapes are fresh, and of all sizes. The CLI checks at `auto`, its default; the rest do not check.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from http.client import HTTPConnection
from itertools import chain
from math import prod
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import onnx

from benchmarks.generated import ask, build
from benchmarks.latency import SIZES, first_solve_us, solvable, time_us
from benchmarks.report import figure, print_table, spread
from benchmarks.serving import Server, running
from benchmarks.workloads import TIMED_KERNELS, VECTOR_KERNELS, Keys
from tiler.emit import emit_function
from tiler.emit.pattern import Pattern
from tiler.graph import tile_graph
from tiler.solver import forget_answers

TILER = str(Path(sys.executable).with_name("tiler"))
BATCH = 20
# A child's peak memory starts at its parent's, so a small parent stands between.
_TIMER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _fresh(kernel: str, count: int, seed: int) -> list[Keys]:
    return list(
        chain.from_iterable(
            zip(*(solvable(kernel, count // 4, s, seed) for s in SIZES), strict=False)
        )
    )


def time_and_memory(*command: str) -> tuple[float, float]:
    """Milliseconds and peak MB."""
    took, kilobytes = subprocess.check_output([sys.executable, "-Sc", _TIMER, *command]).split()
    return float(took) * 1e3, int(kilobytes) / 1e3


def options_of(request: Keys) -> list[str]:
    options = [f"--{key}={request[key]}" for key in ("soc", "shape", "dtype")]
    return options + [f"--attr={name}={value}" for name, value in request["attrs"].items()]


def _cli(requests: Sequence[Keys]) -> str:
    times, peaks, baseline = [], [], []
    for request in requests[:8]:
        took, peak = time_and_memory(TILER, "solve", request["kernel"], *options_of(request))
        times.append(took)
        peaks.append(peak)
        baseline.append(time_and_memory(sys.executable, "-c", "import numpy")[0])
    return f"{spread(times)} ({median(times) / median(baseline):.1f}x), {figure(max(peaks))} MB"


def post(connection: HTTPConnection, path: str, body: object, token: str = "") -> bytes:
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    connection.request("POST", path, json.dumps(body).encode(), headers)
    reply = connection.getresponse()
    text = reply.read()
    if reply.status >= 300:
        raise RuntimeError(text)
    return text


def _http(server: Server, singles: Sequence[Keys], batched: Sequence[Keys]) -> Iterator[str]:
    connection = HTTPConnection(server.url.removeprefix("http://"))
    one, many = (partial(post, connection, f"/v1/tilings{at}?check=none") for at in ("", "/batch"))
    times = [time_us(partial(one, each)) for each in singles]
    yield f"{spread(times[8:])}, {figure(server.memory_bytes() / 1e6)} MB"
    batches = [batched[at : at + BATCH] for at in range(0, len(batched), BATCH)]
    yield spread([time_us(partial(many, batch)) / len(batch) for batch in batches][1:])
    connection.close()


def _sweep(requests: Sequence[Keys], folder: Path) -> str:
    """On one core, less the time of a sweep of one."""
    runs = []
    for count in (1, len(requests)):
        (file := folder / "in.jsonl").write_text("\n".join(map(json.dumps, requests[:count])))
        options = ["--out", str(folder / "out.jsonl"), "--overwrite", "--check=none", "--jobs=1"]
        runs.append(time_and_memory(TILER, "sweep", str(file), *options))
    return (
        f"{figure((runs[1][0] - runs[0][0]) * 1e3 / (len(requests) - 1))}, {figure(runs[1][1])} MB"
    )


def _one_node(request: Keys) -> onnx.ModelProto:
    shape, attrs = request["shape"], request["attrs"]

    def constant(name: str, value: int | list[int]) -> str:
        values = value if isinstance(value, list) else [value]
        rank = f"[{len(values)}]" if isinstance(value, list) else ""
        return f"int64{rank} {name} = {{{', '.join(map(str, values))}}}"

    inputs, constants, node = f"float{shape} x", "", "Add(x, x)"
    match request["kernel"]:
        case "elementwise":
            node = "Sigmoid(x)"
        case "fused":
            node = "Softmax(x)"
        case "expandv":
            constants, node = constant("to", attrs["out_shape"]), "Expand(x, to)"
        case "dequantize":
            inputs, constants, node = f"int8{shape} x", "float s = {0.1}", "DequantizeLinear(x, s)"
        case "cumsum":
            constants, node = constant("axis", attrs["axis"]), "CumSum(x, axis)"
        case "matmul":
            inputs, node = f"float{shape[::2]} x, float{shape[:0:-1]} w", "MatMul(x, w)"
        case "batch_matmul":
            batch, m, n, k = shape
            inputs, node = f"float{[batch, m, k]} x, float{[batch, k, n]} w", "MatMul(x, w)"
        case "stft":
            inputs, node = f"float{[*shape, 2]} x", "STFT<onesided = 0>(x, hop, , n)"
            constants = f"{constant('hop', attrs['hop_length'])}, {constant('n', attrs['n_fft'])}"
    head = f'<ir_version: 10, opset_import: ["" : 21]> one ({inputs}) => (float[] y)'
    return onnx.parser.parse_model(f"{head} <{constants}> {{y = {node}}}")


def _graph(requests: Sequence[Keys]) -> str:
    times = []
    for request in requests:
        model = _one_node(request)
        forget_answers()
        mapping = {model.graph.node[0].op_type: request["kernel"]}
        tile = partial(tile_graph, model, request["soc"], mapping=mapping)
        took = time_us(tile)
        if tile().tilings:
            times.append(took)
    return spread(times)


_DYNAMIC: dict[str, Keys] = {
    "add_example": {"shape": ["B", 16]},
    "add_example_v2": {"shape": ["B", 16]},
    "elementwise": {"shape": ["B", 16], "attrs": {}},
    "expandv": {"shape": ["B", 1], "attrs": {"out_shape": ["B", 16]}},
    "dequantize": {"shape": ["B", 16], "attrs": {"min_shape": [16], "max_shape": [16]}},
    "cumsum": {"shape": ["B", 16], "attrs": {"axis": 1}},
    "matmul": {"shape": ["B", 4096, 4096]},
    "stft": {"shape": ["B", 16000], "attrs": {"n_fft": 400, "hop_length": 160}},
    "batch_matmul": {"shape": ["B", 512, 512, 64]},
    "fused": {"shape": ["B", 768], "attrs": {"formula": "softmax(x, -1)"}},
}


def _generated(kernel: str, requests: Sequence[Keys], folder: Path) -> str:
    pattern = Pattern.parse(requests[0] | _DYNAMIC[kernel])
    sizes = [[prod(r["attrs"].get("out_shape", r["shape"])) // 16 + 1] for r in requests]
    if kernel not in VECTOR_KERNELS:
        sizes = [[size % 4096 + 1] for (size,) in sizes]
    program = build({"tile": emit_function(pattern.to_dict(), "tile")}, folder, ["-O2"])
    replies = ask(program, "tile", sizes, repeats=200)
    timed = [(size, r.time_us) for size, r in zip(sizes, replies, strict=True) if r.answer]
    gain = median(first_solve_us(pattern.bound(size).to_dict()) / took for size, took in timed)
    return f"{spread([took for _, took in timed])} ({figure(gain)}x)"


def _row(kernel: str, count: int, server: Server, folder: Path) -> Iterator[str]:
    requests = _fresh(kernel, count, seed=21)
    yield kernel
    yield _cli(requests)
    yield from _http(server, requests, _fresh(kernel, count, seed=22))
    yield _sweep(_fresh(kernel, 5 * count, seed=23), folder)
    yield _graph(requests)
    yield _generated(kernel, requests, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=TIMED_KERNELS)
    parser.add_argument("--requests", type=int, default=200)
    arguments = parser.parse_args()
    header = ["Kernel", "CLI, ms", "HTTP, us", "Batch, us", "Sweep, us", "Graph, us", "C++, us"]
    with TemporaryDirectory() as folder, running() as server:
        rows = (
            _row(kernel, arguments.requests, server, Path(folder)) for kernel in arguments.kernels
        )
        print_table(header, map(list, rows))


if __name__ == "__main__":
    main()
