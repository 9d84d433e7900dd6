"""Dynamic dimensions: sizes as expressions, the graph's header and its compiled function."""

import random
import shutil
import subprocess

import onnx
import pytest

import tiler
from benchmarks.decoder import decoder
from tests.graphs import A2, parsed
from tiler.graph.inference import infer
from tiler.operators.sizes import Polynomial, at_least, value_of

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
POSITIONS = """
g (float[batch, length] x, float[batch, other] y, float[512] table) => (float[batch, ?] z)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}> {
    sizes = Shape(x)
    end = Slice(sizes, one, two)
    part = Slice(table, zero, end)
    twice = Add(table, table)
    both = Add(x, y)
    again = Add(both, both)
    z = CumSum(again, one)
}"""


def test_sizes_compute_as_integers_do():
    draw = random.Random(0)
    for _ in range(200):
        dims = {name: draw.randint(1, 9) for name in "abc"}
        pool = [(Polynomial.named(name), size) for name, size in dims.items()] + [(2, 2), (3, 3)]
        for _ in range(5):
            (x, i), (y, j) = draw.choices(pool, k=2)
            pool.append(draw.choice([(x + y, i + j), (x * y, i * j), (x - y, i - j)]))
            if i >= 0 and j > 0:
                pool.append((x // y, i // j))
            assert not at_least(x, y) or i >= j
        assert [value_of(size, dims) for size, _ in pool] == [value for _, value in pool]


def test_equal_sizes_compare_equal():
    a, b = map(Polynomial.named, "ab")
    assert (a + b) * 384 * a // (12 * (b + a)) == 32 * a
    assert (a + 1) - a == 1


def test_a_size_that_keeps_growing_is_refused():
    squares = " ".join(f"s{i + 1} = Mul(s{i}, s{i})" for i in range(60))
    with pytest.raises(tiler.InvalidRequest, match="too involved"):
        tiler.graph(parsed(f"g (float[n] x) => (int64[1] s60) {{s0 = Shape(x) {squares}}}"), A2)


def test_a_decoders_shapes_are_followed():
    model, dims = decoder(1), {"batch": 3, "sequence": 70, "past": 9, "total": 79}
    dynamic = infer(model, {})
    assert [str(condition) for condition in dynamic.conditions] == ["total == past + sequence"]
    for name, tensor in infer(model, dims).tensors.items():
        assert tuple(value_of(size, dims) for size in dynamic.tensors[name].shape) == tensor.shape


def test_a_dynamic_node_has_its_request():
    graph = tiler.graph(parsed(POSITIONS), A2)
    assert sorted(map(str, graph.conditions)) == ["length <= 512", "other == length"]
    line = graph[4].to_dict()["dynamic"]
    assert (line["request"]["shape"], line["sizes"]) == (
        ["s0", "s1"],
        {"s0": "batch", "s1": "length"},
    )
    assert list(graph.tilings) == [3]


@needs_compiler
def test_the_compiled_graph_gives_the_launches_of_the_pass():
    tile = tiler.compile(parsed(POSITIONS), A2)
    assert (tile.names, list(tile.left_out)) == (("batch", "length", "other"), [6])
    for batch, length in ((1, 70), (300, 511)):
        static = tiler.graph(
            parsed(POSITIONS), A2, {"batch": batch, "length": length, "other": length}
        )
        launches = tile(batch, other=length, length=length)
        assert list(launches) == [2, 3, 4, 5]
        for node in (tile.graph[3], static[4], static[5]):
            wanted = tuple(getattr(node.tiling, name) for name in launches[3]._fields)
            assert launches[node.index] == wanted
    for dims, words in (
        ((1, 513, 513), "needs length <= 512"),
        ((1, 5, 6), "needs other == length"),
        ((0, 5, 5), "dims.batch"),
        ((1, 5), "give each of"),
        ((1 << 61, 512, 512), r"node 4 \(Add\) has no tiling.*2\^40"),
    ):
        with pytest.raises(tiler.TilerError, match=words):
            tile(*dims)


@needs_compiler
def test_the_header_builds_without_warnings(cli, tmp_path):
    onnx.save(parsed(POSITIONS), tmp_path / "m.onnx")
    result = cli("graph", tmp_path / "m.onnx", "--soc", A2, "--header", tmp_path / "m.h")
    assert "tile_graph answers 4 nodes" in result.err
    (tmp_path / "main.cpp").write_text("""#include "m.h"
        #include "m.h"
        int main() {
            const int64_t dims[] = {8, 100, 100}, bad[] = {8, 100, 99};
            tile_graph_result result;
            if (tile_graph(bad, &result) || result.refused != -1) return 1;
            if (!tile_graph(dims, &result)) return 1;
            for (const TilerNode& node : tile_graph_nodes)
                if (!result.launches[node.launch].block_dim) return 2;
        }""")
    build = ["g++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "main.cpp", "-o", "main"]
    subprocess.run(build, cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "main"], check=True)


@pytest.mark.parametrize(
    "node",
    [
        "Conv<strides = [2], pads = [1, 2], dilations = [3]>(x, w)",
        'Conv<strides = [3], auto_pad = "SAME_UPPER">(x, w)',
        "ConvTranspose<strides = [2], pads = [1, 1], output_padding = [1], group = 2>(x, v)",
        "MaxPool<kernel_shape = [3], strides = [2]>(x)",
        "Pad(x, pads)",
    ],
)
def test_a_dynamic_length_is_followed_through_windows_as_onnx_infers_it(node):
    inputs = "float[2, 4, n] x, float[6, 4, 3] w, float[4, 5, 3] v"
    pads = "pads = Constant<value = int64[6] {0, 0, 3, 0, 1, -2}>()"
    model = parsed(f"g ({inputs}) => (float[] y) {{ {pads}\n y = {node} }}")
    dynamic = infer(model, {}).tensors["y"].shape
    for n in (4, 5, 6, 7, 100):
        static = infer(model, {"n": n}).tensors["y"].shape
        assert tuple(value_of(size, {"n": n}) for size in dynamic) == static
