"""The graph pass on the conformance cases that ship with ONNX, and on damaged models."""

import json
import random
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import tiler
from tests.graphs import A2, A5, assert_close, parsed, replayed
from tests.test_graph import DIMS, EXPORTED
from tiler.graph.inference import infer

# The input that a compiler would know, which the cases pass at run time.
CONSTANT_INPUT = {"Expand": 1, "CumSum": 1}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@pytest.fixture(scope="module")
def cases():
    """Each as its model, feeds and results. The outputs' types are removed, lest they be read."""
    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases()
    found = {}
    for case in collected:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        feeds = {info.name: as_array(v) for info, v in zip(graph.input, inputs, strict=False)}
        for output in graph.output:
            output.ClearField("type")
        if position := CONSTANT_INPUT.get(graph.node[0].op_type):
            name = graph.input.pop(position).name
            graph.initializer.append(numpy_helper.from_array(np.asarray(feeds.pop(name)), name))
        found[case.name] = case.model, feeds, [as_array(output) for output in outputs]
    return found


def test_inferred_shapes_are_the_real_ones(cases):
    known, wrong = 0, []
    for name, (model, _, results) in cases.items():
        tensors = infer(model, {}).tensors
        for output, result in zip(model.graph.output, results, strict=False):
            if output.name in tensors and tensors[output.name].shape is not None:
                known += 1
                wrong += [name] * (tensors[output.name].shape != np.shape(result))
    assert not wrong
    assert known > len(cases) * 0.7


def test_each_tiled_case_gives_the_expected_result(cases):
    kernels = Counter()
    for name, (model, feeds, results) in cases.items():
        for soc in (A2, A5):
            graph = tiler.graph(model, soc)
            if len(graph) == 1 and graph.tilings:
                print(name)
                with warnings.catch_warnings(action="ignore"):
                    assert_close(replayed(model, graph[0], feeds), results[0])
                kernels[graph[0].tiling.request["kernel"]] += 1
    print(kernels)
    assert set(kernels) >= {"add_example_v2", "dequantize", "elementwise", "expandv", "matmul"}


def test_a_damaged_model_gives_lines_or_a_clear_error(tmp_path):
    sound, draw, outcomes = parsed(EXPORTED).SerializeToString(), random.Random(0), Counter()
    for _ in range(2000):
        damaged = bytearray(sound)
        for _ in range(draw.randint(1, 2)):
            damaged[draw.randrange(len(sound))] = draw.choice([draw.randrange(256), *range(20)])
        (tmp_path / "m.onnx").write_bytes(damaged)
        try:
            json.dumps([node.to_dict() for node in tiler.graph(tmp_path / "m.onnx", A2, DIMS)])
            outcomes["lines"] += 1
        except tiler.InvalidRequest:
            outcomes["error"] += 1
    assert min(outcomes["lines"], outcomes["error"]) > 200
