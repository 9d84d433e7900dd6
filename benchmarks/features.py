"""The time of each feature besides a plain solve, through each interface that has it.

Each runs once on a small input and once on a large one, with imports and headers' builds paid for.
A command's time includes its start, and comes with its largest process's memory.
"""

import json
import os
from collections.abc import Iterator
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import onnx

import tiler
from benchmarks.audit import EXAMPLE
from benchmarks.decoder import decoder
from benchmarks.interfaces import TILER, options_of, post, time_and_memory
from benchmarks.latency import time_us
from benchmarks.report import figure, print_table
from benchmarks.serving import running
from benchmarks.workloads import Keys
from tiler.emit import emit_function, emit_op_host
from tiler.explain import explain
from tiler.graph import tile_graph

SOC = "Ascend910B2"
_TOKEN = "for the benchmark"


class Inputs(NamedTuple):
    request: Keys
    dynamic: list[str]  # a shape for the same kernel
    ranges: str  # of a sweep's shapes
    layers: int  # of a decoder
    elements: int  # for an operator from source


def _request(kernel: str, *shape: int) -> Keys:
    return {"kernel": kernel, "soc": SOC, "shape": list(shape), "dtype": "float32", "attrs": {}}


SMALL = Inputs(_request("add_example_v2", 1000), ["N"], "1..100", 1, 1000)
LARGE = Inputs(_request("matmul", 4000, 11008, 4096), [*"MNK"], "1..4000,11008,4096", 16, 1 << 26)


def _library(inputs: Inputs) -> Iterator[tuple[str, Any]]:
    request, dims = inputs.request, {"batch": 1, "sequence": 512, "past": 0, "total": 512}
    tiling, dynamic = tiler.solve(**request), request | {"shape": inputs.dynamic}
    yield "CP-SAT", partial(tiler.solve, **request, engine="cpsat")
    yield "check", partial(tiler.check, tiling)
    yield "explain", partial(explain, tiling)
    yield "tune", partial(tiler.tune, **request, store="library.db")
    yield "emit", partial(emit_function, dynamic, "tile")
    yield "emit an op host", partial(emit_op_host, dynamic, "tile")
    yield "graph", partial(tile_graph, decoder(inputs.layers), SOC, dims)
    yield "audit", partial(tiler.audit, EXAMPLE, SOC, [inputs.elements], "float16")


def _commands(inputs: Inputs) -> Iterator[tuple[str, list[str]]]:
    request, kernel = inputs.request, inputs.request["kernel"]
    Path("answer.jsonl").write_text(json.dumps(tiler.solve(**request).to_dict()))
    onnx.save(decoder(inputs.layers), "model.onnx")
    keys, chip = [kernel, *options_of(request)], f"--soc={SOC}"
    dynamic = [kernel, *options_of(request | {"shape": ",".join(inputs.dynamic)})]
    sweep = ["sweep", f"--kernel={kernel}", *options_of(request | {"shape": inputs.ranges})]
    case = [chip, f"--shape={inputs.elements + 1}", "--dtype=float16"]
    dims = ["--dim=batch=1", "--dim=sequence=512", "--dim=past=0", "--dim=total=512"]
    yield "CP-SAT", ["solve", *keys, "--engine=cpsat"]
    yield "check", ["check", "answer.jsonl"]
    yield "tune", ["tune", *keys, "--store=command.db"]
    yield "calibrate", ["calibrate", "--store=command.db", "--force"]
    yield "emit", ["emit", *dynamic]
    yield "emit an op host", ["emit", *dynamic, "--op-host"]
    yield "sweep, compiled", [*sweep, "--check=none", "--compile"]
    yield "graph", ["graph", "model.onnx", chip, *dims]
    yield "graph, as C++", ["graph", "model.onnx", chip, "--header=model.h"]
    yield "audit", ["audit", str(EXAMPLE), *case]
    yield "retile one shape", ["solve", EXAMPLE.name, f"--operator={EXAMPLE}", *case]


def _study(connection: HTTPConnection, request: Keys) -> None:
    """A whole study, with the predicted time of each trial reported as its measurement."""

    def send(path: str, body: object) -> Any:
        return json.loads(post(connection, path, body, _TOKEN))

    trials = f"/v1/studies/{send('/v1/studies', {'request': request, 'label': 'a'})['id']}/trials"
    while (step := send(trials, None))["status"] == "measure":
        send(f"{trials}/{step['number']}", {"time_us": step["answer"]["cost"]["time_us"]})


def _routes(inputs: Inputs, connection: HTTPConnection) -> Iterator[tuple[str, Any]]:
    request, send = inputs.request, partial(post, connection)
    yield "CP-SAT", partial(send, "/v1/tilings?engine=cpsat", request)
    yield "check", partial(send, "/v1/checks", tiler.solve(**request).to_dict())
    yield "explain", partial(send, "/v1/explanations", request)
    yield "tune", partial(_study, connection, request)


def _cells(inputs: Inputs, address: str) -> Iterator[tuple[tuple[str, str], str]]:
    for feature, action in _library(inputs):
        yield (feature, "library"), figure(time_us(action) / 1e3)
    for feature, arguments in _commands(inputs):
        took, peak = time_and_memory(TILER, *arguments)
        yield (feature, "CLI"), f"{figure(took)} ({figure(peak)} MB)"
    for feature, action in _routes(inputs, HTTPConnection(address)):
        yield (feature, "HTTP"), figure(time_us(action) / 1e3)


def main() -> None:
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TILER_CACHE"] = str(Path(folder, "cache"))
        # Pays for the imports, and for the builds of the headers and of the example.
        first = SMALL._replace(request=_request("add_example_v2", 9), elements=9)
        for _, action in _library(first):
            action()
        with running(store="service.db", token=_TOKEN) as server:
            address = server.url.removeprefix("http://")
            small, large = (dict(_cells(inputs, address)) for inputs in (SMALL, LARGE))
    interfaces = ("library", "CLI", "HTTP")
    rows = (
        [feature]
        + [f"{small[k]} / {large[k]}" if (k := (feature, i)) in small else "" for i in interfaces]
        for feature in dict.fromkeys(feature for feature, _ in small)
    )
    print_table(["Small / large, ms", "Library", "CLI", "HTTP"], rows)


if __name__ == "__main__":
    main()
