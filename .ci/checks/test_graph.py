"""The graph pass on the conformance cases that ship with ONNX, and on damaged models."""

import json
import random
import warnings
from collections import Counter
from functools import cache
from itertools import chain

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import tiler
from benchmarks.decoder import decoder
from benchmarks.graph import TARGET_SHARE, shares
from tests.graphs import A2, A5, assert_close, assert_each_node_matches_onnx, parsed, replayed
from tests.test_graph import DIMS, EXPORTED
from tiler.emit.pattern import Pattern
from tiler.graph.inference import infer
from tiler.operators.sizes import value_of
from tiler.operators.table import OPERATORS

# The inputs that a compiler would know, which the cases pass at run time.
CONSTANT_INPUTS = {
    **dict.fromkeys(("CumSum", "Expand", "Slice", "Split", "Tile", "Trilu"), slice(1, None)),
    **{name: slice(1, None) for name in OPERATORS if name.startswith("Reduce")},
    **dict.fromkeys(("ConstantOfShape", "Range"), slice(None)),
}
# Their cases are all of a kind that is skipped or needs no launch; tests/ has others.
WITHOUT_A_CASE = {"CumSum", "Gather", "Identity", "STFT"}


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_int64(value):
    return getattr(value, "dtype", None) == np.int64


@cache
def backend_cases():
    """Each as its model, feeds and results. The outputs' types are removed, lest they be read."""
    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases()
    found = {}
    for case in collected:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        feeds = {info.name: as_array(v) for info, v in zip(graph.input, inputs, strict=False)}
        for output in graph.output:
            output.ClearField("type")
        for name in filter(
            None, graph.node[0].input[CONSTANT_INPUTS.get(graph.node[0].op_type, slice(0))]
        ):
            if len(graph.node) == 1:
                graph.input.remove(next(info for info in graph.input if info.name == name))
                graph.initializer.append(numpy_helper.from_array(np.asarray(feeds.pop(name)), name))
        found[case.name] = case.model, feeds, [as_array(output) for output in outputs]
    return found


def test_inferred_shapes_are_the_real_ones():
    cases, known, wrong = backend_cases(), 0, []
    for name, (model, _, results) in cases.items():
        tensors = infer(model, {}).tensors
        for output, result in zip(model.graph.output, results, strict=False):
            if output.name in tensors and tensors[output.name].shape is not None:
                known += 1
                wrong += [name] * (tensors[output.name].shape != np.shape(result))
    assert not wrong
    assert known > len(cases) * 0.7


def tiled_cases(soc=A2):
    """For each case of one node that gets a tiling: its name, model, node, feeds and results."""
    for name, (model, feeds, results) in backend_cases().items():
        # The cases' int64 inputs are small, which their models do not show.
        attrs = {"narrow_int64": True} if any(map(is_int64, feeds.values())) else None
        if len(model.graph.node) == 1 and (graph := tiler.graph(model, soc, attrs=attrs)).tilings:
            yield name, model, graph[0], feeds, results


def test_each_tiled_case_gives_the_expected_result():
    held, wrong = set(), []
    on_the_950 = (case for case in tiled_cases(A5) if case[2].tiling.request["kernel"] != "fused")
    for name, model, node, feeds, results in chain(tiled_cases(), on_the_950):
        held.add(node.op)
        try:
            with warnings.catch_warnings(action="ignore"):
                for pair in zip(replayed(model, node, feeds), results, strict=True):
                    assert_close(*pair)
        except (AssertionError, tiler.TilerError) as fault:
            wrong.append((name, " ".join(str(fault).split())[:200]))
    assert not wrong
    assert {name for name in OPERATORS if onnx.defs.has(name)} - held <= WITHOUT_A_CASE


def test_dynamic_shapes_are_the_static_ones_of_each_case():
    """Every size over 1 of the inputs becomes a dimension, whose name is that size."""
    followed, wrong = 0, []
    for name, (model, _, _) in backend_cases().items():
        dynamic, dims = onnx.ModelProto.FromString(model.SerializeToString()), {}
        for dim in (d for info in dynamic.graph.input for d in info.type.tensor_type.shape.dim):
            if (size := dim.dim_value) > 1:
                dim.dim_param, dims[f"n{size}"] = f"n{size}", size
        found = infer(dynamic, {})
        if dims and all(condition.holds(dims) for condition in found.conditions):
            for output, static in infer(model, {}).tensors.items():
                if static.shape and output in found.tensors and found.tensors[output].shape:
                    shape = tuple(value_of(size, dims) for size in found.tensors[output].shape)
                    wrong += [(name, output, shape)] * (shape != static.shape)
                    followed += 1
    assert not wrong
    assert followed > 5000


def test_minilm_is_tiled():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    for dims in ((1, 7), (8, 128)):
        sizes = dict(zip(("batch_size", "sequence_length"), dims, strict=True))
        assert min(shares(tiler.graph(path, A2, sizes, check="bounds"))) >= TARGET_SHARE
    graph = tiler.graph(path, A2)
    assert [str(condition) for condition in graph.conditions] == ["sequence_length <= 512"]
    assert {node.op for node in graph if node.launches and not node.dynamic} == {"Gather"}
    ids = np.arange(1000, 1022).reshape(2, 11)
    feeds = {"input_ids": ids, "attention_mask": 1 * (ids < 1019), "token_type_ids": ids % 2}
    dims = {"batch_size": 2, "sequence_length": 11}
    assert assert_each_node_matches_onnx(onnx.load(path), feeds, dims) > 25


@pytest.mark.parametrize(("batch", "sequence", "past"), [(1, 512, 0), (16, 1, 2047)])
def test_a_decoder_is_tiled(batch, sequence, past):
    dims = {"batch": batch, "sequence": sequence, "past": past, "total": past + sequence}
    assert min(shares(tiler.graph(decoder(2), A2, dims, check="bounds"))) >= TARGET_SHARE


def test_a_compiled_decoders_launches_pass_their_checks():
    tile = tiler.compile(decoder(1), A2)
    assert list(tile.left_out.values()) == ["gathers have no kernel yet"]
    for batch, sequence, past in ((1, 1, 1), (3, 77, 130), (16, 1, 2047)):
        dims = {"batch": batch, "sequence": sequence, "past": past, "total": past + sequence}
        answers = {}
        for index, launch in tile(**dims).items():
            dynamic = tile.graph[index].dynamic
            sizes = [value_of(size, dims) for size in dynamic.sizes.values()]
            answers[Pattern.parse(dynamic.keys).at(sizes)] = launch
        for request, launch in answers.items():
            answer = {"request": request.to_dict(), **launch._asdict(), "data": launch.data.hex()}
            assert tiler.check(answer, "bounds").ok, answer


def test_a_damaged_model_gives_lines_or_a_clear_error(tmp_path):
    sound, draw, outcomes = parsed(EXPORTED).SerializeToString(), random.Random(0), Counter()
    for dims in (DIMS, None) * 700:
        damaged = bytearray(sound)
        for _ in range(draw.randint(1, 2)):
            damaged[draw.randrange(len(sound))] = draw.choice([draw.randrange(256), *range(20)])
        (tmp_path / "m.onnx").write_bytes(damaged)
        try:
            json.dumps([node.to_dict() for node in tiler.graph(tmp_path / "m.onnx", A2, dims)])
            outcomes["lines"] += 1
        except tiler.InvalidRequest:
            outcomes["error"] += 1
    assert min(outcomes["lines"], outcomes["error"]) > 140
