"""Shapes, the command, saved models and external weights."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import tiler
from tests.graphs import A2, model_of, parsed, random, typed
from tiler.graph import tile_graph, tiling_pass

# How exporters write mask[:, None, :].expand(-1, x.shape[1], -1) and x.view(x.shape[0], -1).
EXPORTED = """
g (float[batch, 1, length] mask, float[batch, length, 16] x) => (float[batch, ?] y)
<int64 zero = {0}, int64 one = {1}, int64[1] axes = {0}, int64[1] keep = {-1}> {
    sizes = Shape(x)
    length = Gather(sizes, one)
    lengths = Unsqueeze(length, axes)
    wanted = Concat<axis = 0>(keep, lengths, keep)
    rank = Shape(wanted)
    ones = ConstantOfShape<value = int64[1] {1}>(rank)
    kept = Mul(ones, keep)
    is_kept = Equal(wanted, kept)
    target = Where(is_kept, ones, wanted)
    square = Expand(mask, target)
    batch = Gather(sizes, zero)
    batches = Unsqueeze(batch, axes)
    flat_shape = Concat<axis = 0>(batches, keep)
    flat = Reshape(square, flat_shape)
    y = Add(flat, flat)
}"""
DIMS = {"batch": 4, "length": 24}


def shapes(graph):
    return {node.op: node.tiling.request["shape"] for node in graph if node.tiling}


@pytest.fixture
def exported(tmp_path):
    onnx.save(parsed(EXPORTED), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def external(tmp_path):
    nodes = [helper.make_node("Add", ["x", "w"], ["y"])]
    x, y = (typed(name, "float32", [64, 64]) for name in "xy")
    model, path = model_of(nodes, [x], {"w": random((64, 64))}, [y]), tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path


def attached(path):
    entries = onnx.load(path, load_external_data=False).metadata_props
    (text,) = [entry.value for entry in entries if entry.key == "tiler.tilings"]
    return json.loads(text)


def test_shapes_computed_in_the_graph_are_followed():
    graph = tile_graph(parsed(EXPORTED), "910b2", DIMS)
    assert shapes(graph) == {"Expand": [4, 24, 24], "Add": [4, 576]}
    assert graph.tilings[14].data == tiler.solve(**graph[14].tiling.request).data
    assert "known before the graph runs" in graph[6].skipped


def test_a_dimension_without_a_size_is_named():
    graph = tiler.graph(parsed(EXPORTED), soc=A2, dims={"batch": 4})
    assert (graph.tilings, graph.unbound_dims) == ({}, ("length",))
    assert "no size is given for length" in graph[-1].skipped


SIZED_BY_DATA = """g (float[n, 8] x, int64 frames) => (float[] y) {
    zero = Constant<value = int64 {0}>()
    one = Constant<value = int64 {1}>()
    steps = Range(zero, frames, one)
    wrong = MatMul(x, steps)
    real = Cast<to = 1>(steps)
    y = Relu(real)
}"""


def test_a_lost_shape_is_traced_to_its_node_and_can_be_given(cli, tmp_path):
    onnx.save(model := parsed(SIZED_BY_DATA), path := tmp_path / "model.onnx")
    cause = "node 2 (Range) gives a size that depends on run-time values; give --dim steps:0=SIZE"
    assert tile_graph(model, A2, {"n": 4})[-1].skipped.endswith(cause)
    assert f"3 skipped: {cause}" in cli("graph", path, "--soc", A2, "--dim", "n=4").err
    assert shapes(tile_graph(model, A2, {"n": 4, "steps:0": 300}))["Relu"] == [300]
    for known in ("steps:1", "zero:0"):
        with pytest.raises(tiler.InvalidRequest, match="no axis whose size inference leaves open"):
            tile_graph(model, A2, {"n": 4, known: 300})


def test_a_graphs_lines_can_be_checked_and_swept_despite_its_skipped_nodes(cli, tmp_path):
    onnx.save(parsed(EXPORTED), model := tmp_path / "model.onnx")
    dims, lines = ("--dim", "batch=4", "--dim", "length=24"), tmp_path / "nodes.jsonl"
    cli("graph", model, "--soc", A2, *dims, "--out", lines)
    assert "2 of 2 ok" in cli("check", lines).err
    assert "2 of 2 requests tiled" in cli("sweep", lines, "--jobs", "1").err


def test_shapes_are_followed_past_an_stft_as_pytorch_exports_it():
    text = """g (float[2, 100] x) => (float[] y) {
        step = Constant<value = int64 {10}>()
        length = Constant<value = int64 {20}>()
        spectrum = STFT<onesided = 1>(x, step, "", length)
        y = Relu(spectrum)
    }"""
    assert shapes(tile_graph(parsed(text), A2)) == {"Relu": [2, 9, 11, 2]}


@pytest.mark.parametrize("size", [None, -1])
def test_a_dimension_without_a_name_goes_by_its_place(size):
    model = model_of([helper.make_node("Relu", ["x"], ["y"])], [typed("x", "float32", [size, 9])])
    assert shapes(tile_graph(model, A2, {"x:0": 5})) == {"Relu": [5, 9]}


def test_a_stale_annotation_is_not_believed():
    model = parsed("g (float[n, 8] x) => (float[1, 8] y) <float[1, 8] t> {t = Exp(x) y = Abs(t)}")
    assert shapes(tile_graph(model, A2, {"n": 3})) == {"Exp": [3, 8], "Abs": [3, 8]}
    assert shapes(tile_graph(model, A2)) == {}


def test_an_annotation_carries_shapes_past_an_unknown_operator():
    model = parsed("g (float[n] x) => (float[n] y) <float[n] t> {t = mine.Add(x, x) y = Abs(t)}")
    model.opset_import.add(domain="mine", version=1)
    graph = tile_graph(model, A2, {"n": 30})
    assert (graph[0].skipped, shapes(graph)) == ("no kernel for mine.Add; see --map", {"Abs": [30]})


def test_shapes_pass_through_functions_sequences_and_decided_branches():
    model = parsed("""g (float[n, 1] x) => (float[?] y) <int64 one = {1}, int64 first = {0}> {
        doubled = mine.Twice(x)
        parts = SequenceConstruct(doubled, doubled)
        part = SequenceAt(parts, first)
        sizes = Shape(part)
        last = Gather(sizes, one)
        is_one = Equal(last, one)
        z = If(is_one) <then_branch = a () => (float[?] s) {s = Squeeze(part)},
                        else_branch = b () => (float[?, ?] i) {i = Identity(part)}>
        y = Exp(z)
    }
    <domain: "mine", opset_import: ["" : 21]> Twice (a) => (b) {b = Concat<axis = 0>(a, a)}""")
    model.opset_import.add(domain="mine", version=1)
    assert shapes(tile_graph(model, A2, {"n": 30})) == {"Exp": [60]}


def test_an_initializer_that_a_run_may_override_is_no_constant():
    nodes = [helper.make_node("Expand", ["x", "to"], ["y"])]
    inputs = [typed("x", "float32", [1]), typed("to", "int64", [1])]
    assert not tile_graph(model_of(nodes, inputs, {"to": [64]}), A2).tilings
    assert tile_graph(model_of(nodes, inputs, {"to": [64]}, opset=8, ir_version=3), A2).tilings


def test_each_distinct_request_is_solved_once_even_without_a_tiling(monkeypatch):
    requests, solve = [], tiling_pass.solve_request
    monkeypatch.setattr(tiling_pass, "solve_request", lambda *a: requests.append(a) or solve(*a))
    model = parsed("g (float[999] x) => (float[999] y) {a = Exp(x) b = Add(a, a) y = Add(b, a)}")
    assert (len(tile_graph(model, A2).tilings), len(requests)) == (3, 2)
    starved = tile_graph(model, A2, max_ub_bytes=8)
    assert all("has no tiling" in node.skipped for node in starved)
    assert len(requests) == 4


def test_what_recent_nodes_left_in_l2_is_warm():
    model = parsed("""g (float[n, 64] x, float[64, 64] w) => (float[n, 64] y) {
        a = Exp(x) view = Identity(a) b = MatMul(view, w) c = Abs(b) d = Abs(c) y = Sub(d, a)
    }""")

    def warm(n):
        return [t.request.get("warm", 0) for t in tile_graph(model, A2, {"n": n}).tilings.values()]

    assert all(t.request["in_model"] for t in tile_graph(model, A2, {"n": 8}).tilings.values())
    assert warm(192) == [0, 0.75, 1, 1, 1]
    assert warm(1 << 18)[-1] == 0.5  # 64 MiB a tensor: three others have pushed `a` out
    assert warm(1 << 22) == [0] * 5


def test_a_users_kernel_goes_by_its_name_or_by_a_mapping():
    for name in ("rms_norm", "softmax"):
        tiler.load_kernel_file(Path(__file__).parents[1] / f"examples/{name}.py")
    model = parsed("""g (float[9, 64] x) => (float[9, 64] y) {
        a = Softmax(x) b = Softmax<axis = 0>(x) c = mine.RmsNorm<buffers = 1>(a) y = mine.Other(b)
    }""")
    model.opset_import.add(domain="mine", version=1)
    requests = [t.request for t in tile_graph(model, A2).tilings.values()]
    assert [request["kernel"] for request in requests] == ["softmax", "fused", "rms_norm"]
    assert requests[2]["attrs"] == {"buffers": 1}
    mapped = tile_graph(model, A2, mapping={"Other": "rms_norm", "softmax": "fused"})
    assert [t.request["kernel"] for t in mapped.tilings.values()] == ["fused"] * 2 + [
        "rms_norm"
    ] * 2


def test_a_custom_operator_takes_the_users_formula(cli, tmp_path):
    model = parsed("g (float[9, 64] x, float[64] g) => (float[9, 64] y) {y = mine.Gate(x, g)}")
    model.opset_import.add(domain="mine", version=1)
    onnx.save(model, tmp_path / "m.onnx")
    command = ["graph", tmp_path / "m.onnx", "--soc", A2, "--map", "Gate=fused"]
    assert "give --attr mine.Gate.formula=" in cli(*command).out
    assert "1 of 1 nodes tiled" in cli(*command, "--attr", "Gate.formula=y = x0 / x1").err


def test_threads_share_a_model_and_nothing_is_printed(capfd):
    model = parsed(EXPORTED)
    before = model.SerializeToString()

    def lines(batch):
        return [node.to_dict() for node in tile_graph(model, A2, {"batch": batch, "length": 7})]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lines, range(1, 17))) == list(map(lines, range(1, 17)))
    assert model.SerializeToString() == before
    assert capfd.readouterr() == ("", "")


def test_command_prints_a_table_and_writes_a_line_for_each_node(cli, exported, tmp_path):
    out = tmp_path / "tilings.jsonl"
    result = cli("graph", exported, "--soc", A2, "--dim=batch=4", "--dim=length=24", "--out", out)
    assert (result.code, len(result.out.splitlines())) == (0, 16)
    assert "2 of 15 nodes tiled" in result.err
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(line["index"], line["node"]) for line in lines] == [(i, "") for i in range(15)]
    assert all(("skipped" in line) != ("data" in line) for line in lines)
    assert lines[14]["inputs"] == {"x": "flat", "y": "flat"}
    assert lines[14]["check"]["ok"]
    assert tiler.check(lines[9]).ok


def test_a_name_cannot_steer_the_terminal(cli, tmp_path):
    nodes = [helper.make_node("Abs", ["x"], ["y"], name="a\x1b[2J\nb")]
    onnx.save(model_of(nodes, [typed("x", "float32", [8])]), tmp_path / "m.onnx")
    result = cli("graph", tmp_path / "m.onnx", "--soc", A2)
    assert ("\x1b" in result.out, len(result.out.splitlines())) == (False, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dim", "bach=4"], "Did you mean 'batch'"),
        (["--dim", "batch=many"], "dims.batch"),
        (["--dim", "batch=-1"], "at least 0"),
        (["--dim", "batch"], "NAME=VALUE"),
        (["--map", "Ad=fused"], "no operator or node 'ad'"),
        (["--map", "Add=fuse"], "Did you mean 'fused'"),
        (["--max-cores", "0"], "max_cores"),
        (["--dim=batch=4", "--dim=length=4", "--profile", "absent.json"], "cannot read"),
        (["--attach", "absent/model.onnx"], "cannot write"),
    ],
)
def test_bad_usage_is_an_error_not_a_skip(cli, exported, arguments, message):
    result = cli("graph", exported, "--soc", A2, *arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize(
    "contents", [b"", b"version https://git-lfs", parsed(EXPORTED).SerializeToString()[:-40]]
)
def test_a_file_that_is_no_model(tmp_path, contents):
    (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(tiler.InvalidRequest, match="ONNX model"):
        tile_graph(tmp_path / "m.onnx", A2)


def test_attached_tilings_replace_the_old_and_change_nothing_else(exported):
    original = onnx.load(exported)
    original.metadata_props.add(key="author", value="someone")
    tile_graph(original, A2, {"batch": 1, "length": 9}).save(exported)
    graph = tile_graph(exported, A2, DIMS)
    graph.save(exported)
    onnx.checker.check_model(exported, full_check=True)
    nodes = [graph[9].to_dict(), graph[14].to_dict()]
    assert attached(exported) == {"format_version": 1, "soc": A2, "dims": DIMS, "nodes": nodes}
    saved = onnx.load(exported)
    del saved.metadata_props[1]
    assert saved == original


def test_external_weights_are_not_needed(external):
    external.with_name("weights.bin").unlink()
    graph = tile_graph(external, A2)
    graph.save(external.with_name("tiled.onnx"))
    assert shapes(graph) == {"Add": [64, 64]}
    assert sorted(path.name for path in external.parent.iterdir()) == ["model.onnx", "tiled.onnx"]


def test_a_saved_model_keeps_its_external_weights(cli, external):
    tiled = external.with_name("tiled.onnx")
    assert cli("graph", external, "--soc", A2, "--attach", tiled).code == 0
    onnx.checker.check_model(tiled)
    weights = onnx.numpy_helper.to_array(onnx.load(tiled).graph.initializer[0])
    np.testing.assert_array_equal(weights, random((64, 64)))


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ("--attach", "elsewhere/tiled.onnx"),
        ("--attach", "weights.bin"),
        ("--out", "weights.bin"),
        ("--out", "model.onnx"),
    ],
)
def test_no_output_costs_the_model_its_weights(cli, external, option, name):
    def files():
        return {path: path.read_bytes() for path in external.parent.rglob("*.*")}

    external.with_name("elsewhere").mkdir()
    before = files()
    result = cli("graph", external, "--soc", A2, option, external.parent / name)
    assert (result.code, files()) == (2, before)
    assert ("weights" if option == "--attach" else "in use") in result.err
