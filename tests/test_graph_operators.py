"""Each mapped operator's replay equals ONNX's reference evaluator; the rest is skipped."""

import numpy as np
import pytest
from onnx import TensorProto, defs, helper

import tiler
from tests.graphs import A2, A5, assert_matches_onnx, one_node, parsed, random, replayed

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
F32 = np.float32
BINARY = ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum")
UNARY = ("Erf", "Gelu", "HardSigmoid", "LeakyRelu", "Log", "Neg", "Reciprocal", "Selu", "Softsign")


def matches(op, soc, feeds, constants=None, kernel=None, **options):
    model = one_node(op, feeds, constants, **options)
    return assert_matches_onnx(model, soc, feeds, mapping=kernel and {op: kernel})


def pair(left, right, dtype="float32"):
    return {"a": random(left, dtype), "b": random(right, dtype, seed=1)}


@pytest.mark.parametrize(
    ("dtype", "kernel"),
    [("float32", "add_example_v2"), ("int32", "add_example_v2"), ("float16", "fused")],
)
def test_add(dtype, kernel):
    assert matches("Add", A2, pair((1, 37, 301), (37, 301), dtype))["kernel"] == kernel


@pytest.mark.parametrize(
    ("shape", "target", "out_shape"),
    [
        ((8, 1), [8, 50], [8, 50]),
        ((3, 1), [2, 1, 6], [2, 3, 6]),
        ((5, 7, 1), [9], [5, 7, 9]),
        ((), [33], [33]),
    ],
)
def test_expand_broadcasts_both_ways(shape, target, out_shape):
    assert matches("Expand", A2, {"x": random(shape)}, {"target": target})["kernel"] == "fused"
    request = matches("Expand", A2, {"x": random(shape)}, {"target": target}, "expandv")
    assert request["attrs"]["out_shape"] == out_shape


@pytest.mark.parametrize("axis", [0, -1, 1])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 0), (0, 1), (1, 1)])
def test_cumsum(axis, exclusive, reverse):
    feeds = {"x": random((3, 21, 10))}
    matches("CumSum", A5, feeds, {"axis": axis}, exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize(
    ("constants", "order"),
    [({"length": 16}, ["", "length"]), ({"window": np.ones(24, F32)}, ["window"]), ({}, [])],
)
def test_stft(constants, order):
    feeds, constants = {"x": random((2, 101, 2))}, {"step": 7, **constants}
    matches("STFT", A2, feeds, constants, order=["x", "step", *order], onesided=0)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
@pytest.mark.parametrize(
    ("size", "axis"), [((), {}), ((6,), {}), ((6,), {"axis": 0}), ((6,), {"axis": -1})]
)
def test_dequantize(dtype, size, axis):
    constants = {"scale": random(size), "zero": random(size, dtype) * (dtype != "int32")}
    for kernel in (None, "dequantize"):
        matches("DequantizeLinear", A5, {"x": random((6, 6, 6), dtype)}, constants, kernel, **axis)


def test_the_zero_point_gives_exactly_zero_or_a_note():
    feeds = {"x": np.full(70, 37, np.int8)}
    model = one_node("DequantizeLinear", feeds, {"scale": F32(0.0123), "zero": np.int8(37)})
    assert not replayed(model, tiler.graph(model, A5)[0], feeds)[0].any()
    (ranged,) = tiler.graph(model, A5, mapping={"DequantizeLinear": "dequantize"})
    assert "0 only to within rounding" in str(ranged.tiling.notes)


def test_dequantize_without_a_zero_point():
    matches("DequantizeLinear", A5, {"x": random((70,), "int8"), "scale": random(())})


@pytest.mark.parametrize(
    ("left", "right", "shape"),
    [
        ((20, 33), (33, 17), [20, 17, 33]),
        ((2, 5, 33), (33, 17), [10, 17, 33]),
        ((5, 33), (1, 1, 33, 17), [5, 17, 33]),
        ((33,), (33, 17), [1, 17, 33]),
        ((2, 5, 33), (33,), [10, 1, 33]),
        ((33,), (33,), [1, 1, 33]),
        ((2, 3, 5, 33), (2, 3, 33, 17), [6, 5, 17, 33]),
        ((2, 1, 5, 33), (3, 33, 17), [2, 3, 5, 17, 33]),
        ((33,), (4, 33, 17), [4, 1, 17, 33]),
    ],
)
def test_matmul(left, right, shape):
    assert matches("MatMul", A2, pair(left, right))["shape"] == shape


@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize(
    ("dtype", "c", "beta"),
    [("float32", (17,), 1.0), ("float16", (1, 17), 1.0), ("float32", (20, 17), 0.0)],
)
def test_gemm(trans_a, trans_b, dtype, c, beta):
    feeds = pair((33, 20) if trans_a else (20, 33), (17, 33) if trans_b else (33, 17), dtype)
    constants = {"c": random(c, dtype)}
    request = matches("Gemm", A2, feeds, constants, transA=trans_a, transB=trans_b, beta=beta)
    assert request["attrs"]["bias"] == bool(beta)


@pytest.mark.skipif(defs.onnx_opset_version() < 29, reason="Gemm takes only matrices")
def test_gemm_of_a_vector_or_a_batch():
    bias = {"c": random((1, 1, 17))}
    assert matches("Gemm", A2, pair((2, 5, 33), (33, 17)), bias, opset=29)["shape"] == [10, 17, 33]
    assert matches("Gemm", A2, pair((33,), (33, 17)), opset=29, transA=1)["shape"] == [1, 17, 33]
    batch = matches("Gemm", A2, pair((2, 33, 5), (33, 17)), opset=29, transA=1)
    assert batch["kernel"] == "batch_matmul"


FOLDED = """g (float[2, 33, 5] a, float[2, 17, 33] b) => (float[2, 5, 17] y{results}) {{
    left = Transpose<perm = [0, 2, 1]>(a)
    right = Transpose<perm = [0, 2, 1]>(b)
    y = MatMul(left, right)
}}"""


def test_a_swap_of_the_last_axes_is_folded_into_its_matmul():
    model = parsed(FOLDED.format(results=""))
    attrs = assert_matches_onnx(model, A2, pair((2, 33, 5), (2, 17, 33)))["attrs"]
    assert attrs["transpose_a"] and attrs["transpose_b"]
    assert [node.launches for node in tiler.graph(model, A2)] == [False, False, True]


def test_a_swap_that_is_still_needed_is_not_folded():
    graph = tiler.graph(parsed(FOLDED.format(results=", float[2, 5, 33] left")), A2)
    assert (list(graph.tilings), graph[2].inputs) == ([0, 2], {"a": "left", "b": "b"})
    without_cube_kernels = tiler.graph(parsed(FOLDED.format(results="")), A5)
    assert list(without_cube_kernels.tilings) == [0, 1]


@pytest.mark.parametrize(
    ("op", "feeds", "constants", "attributes"),
    [
        ("Add", pair((8, 1, 40), (7, 1)), {}, {}),
        ("Softmax", {"x": random((3, 5, 20))}, {}, {"axis": 1}),
        ("ReduceMean", {"x": random((3, 5, 20))}, {"axes": [0, -1]}, {"keepdims": 0}),
        ("LayerNormalization", pair((3, 5, 20), (5, 20)), {}, {"axis": 1}),
        ("Transpose", {"x": random((2, 9, 3, 16))}, {}, {"perm": [0, 2, 3, 1]}),
        (
            "Slice",
            {"x": random((9, 40))},
            {"s": [-7, 3], "e": [99, -1], "a": [0, 1], "k": [2, 1]},
            {},
        ),
        ("Gather", {"x": random((4, 9, 8))}, {"index": -2}, {"axis": 1}),
        ("Concat", pair((4, 3, 8), (4, 5, 8)), {}, {"axis": -2}),
        ("Tile", {"x": random((3, 10))}, {"repeats": [2, 3]}, {}),
        ("Where", {"c": random((6, 9)) > 0.5}, {"a": F32(0), "b": F32(-np.inf)}, {}),
        ("Div", {"x": random((99,), "int32")}, {"by": np.int32(-7)}, {}),
    ],
)
def test_formulas(op, feeds, constants, attributes):
    assert matches(op, A2, feeds, constants, **attributes)["kernel"] == "fused"


def test_an_early_softmax_runs_over_all_later_axes():
    feeds = {"x": random((3, 5, 20))}
    model = one_node("Softmax", feeds, opset=11)
    (result,) = replayed(model, tiler.graph(model, A2)[0], feeds)
    np.testing.assert_allclose(result.reshape(3, 100).sum(1), 1, rtol=1e-5)


@pytest.mark.parametrize("op", UNARY)
def test_unary(op):
    matches(op, A2, {"x": random((3, 700))})


@pytest.mark.parametrize("op", BINARY)
def test_binary(op):
    matches(op, A5, pair((3, 700), (3, 700)))
    for order in (["x", "c"], ["c", "x"]):
        request = matches(op, A2, {"x": random((3, 700))}, {"c": F32(0.3)}, order=order)
        assert "0.3" in request["attrs"]["formula"]


@pytest.mark.parametrize(
    ("op", "feeds", "constants", "calls", "temporaries"),
    [
        ("Pow", {"x": random((99,))}, {"c": F32(2)}, ["Mul"], 0),
        ("Div", {"x": random((99,))}, {"c": F32(2)}, ["Duplicate", "Div"], 1),
        ("Clip", {"x": random((99,))}, {"lo": F32(0.3), "hi": F32(0.6)}, ["Maxs", "Mins"], 0),
        ("Max", pair((99,), (99,)), {"c": F32(0.5)}, ["Max", "Maxs"], 0),
        ("Mul", pair((99,), (99,), BFLOAT16), {}, ["Cast", "Cast", "Mul", "Cast"], 2),
        ("Reciprocal", {"x": random((99,))}, {}, ["Duplicate", "Div"], 1),
        ("Gelu", {"x": random((99,))}, {}, ["Muls", "Erf", "Adds", "Mul", "Muls"], 3),
    ],
)
def test_calls_and_buffers(op, feeds, constants, calls, temporaries):
    attrs = matches(op, A2, feeds, constants, "elementwise")["attrs"]
    assert (attrs["vector_ops"], attrs["temporaries"]) == (calls, ["float32"] * temporaries)


@pytest.mark.parametrize(
    ("source", "target", "steps"),
    [
        ("float32", "float16", []),
        ("int64", "float32", []),
        ("bool", "float32", ["float16"]),
        ("int8", BFLOAT16, ["float16", "float32"]),
        ("float16", BFLOAT16, ["float32"]),
    ],
)
def test_cast(source, target, steps):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    feeds = {"x": random((999,), source)}
    assert matches("Cast", A2, feeds, to=to)["kernel"] == "fused"
    assert matches("Cast", A2, feeds, kernel="elementwise", to=to)["attrs"]["temporaries"] == steps


def test_cast_like():
    matches("CastLike", A2, {"x": random((999,))}, {"like": np.float16(0)})


SIGNAL, QUANTISED = {"x": random((1, 64, 2))}, {"x": random((4, 8), "int8")}
FRAMES = {"constants": {"step": 4, "length": 16}, "order": ["x", "step", "", "length"]}
PRODUCT = pair((4, 8), (8, 4))


@pytest.mark.parametrize(
    ("model", "soc", "reason"),
    [
        (one_node("Add", pair((8,), (9,))), A2, "ONNX rejects it"),
        (one_node("Add", pair((8,), (8,), "float64")), A2, "float64"),
        (one_node("Add", pair((0, 8), (0, 8))), A2, "nothing to launch"),
        (one_node("Transpose", {"x": random((1, 8))}), A2, "moves no data"),
        (one_node("Asin", {"x": random((8,))}), A2, "no kernel for Asin"),
        (one_node("Conv", pair((1, 1, 8), (1, 1, 3))), A2, "convolution has no kernel yet"),
        (one_node("Gather", {"x": random((8,))}, {"at": [1, 3]}), A2, "gathers have no kernel"),
        (one_node("Expand", {"x": random((1,)), "to": np.array([64])}), A2, "run-time values"),
        (
            one_node("CumSum", {"x": random((8,)), "axis": np.array(0)}),
            A5,
            "`axis` is not a constant",
        ),
        (one_node("CumSum", {"x": random((8,), "int32")}, {"axis": 0}), A5, "not take int32"),
        (one_node("CumSum", {"x": random((8,))}, {"axis": -2}), A5, "axis"),
        (one_node("STFT", SIGNAL, **FRAMES), A2, "sided"),
        (one_node("STFT", {"x": random((1, 64, 1))}, **FRAMES, onesided=0), A2, "complex"),
        (one_node("STFT", SIGNAL, {"step": 4, "w": random((16,))}, onesided=0), A2, "window"),
        (one_node("DequantizeLinear", QUANTISED, {"s": random((4,))}), A5, "axis 1"),
        (one_node("DequantizeLinear", QUANTISED, {"s": random((4, 2))}, block_size=4), A5, "block"),
        (one_node("MatMul", pair((4, 8), (9, 4))), A2, "ONNX rejects it"),
        (one_node("MatMul", pair((4, 8), (8, 4), "int8")), A2, "ONNX rejects it"),
        (one_node("Gemm", PRODUCT, alpha=0.5), A2, "alpha is 0.5"),
        (one_node("Gemm", PRODUCT, {"c": random((4,))}, beta=2.0), A2, "beta is 2"),
        (one_node("Gemm", PRODUCT, {"c": random((4, 1))}), A2, "C is [4, 1]"),
        (one_node("Gemm", PRODUCT, {"c": random((4, 4))}), A2, "C is [4, 4]"),
        (one_node("Gemm", PRODUCT, {"c": random(())}), A2, "C is []"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_meaning_is_skipped(model, soc, reason):
    (node,) = tiler.graph(model, soc)
    assert node.tiling is None
    assert reason in node.skipped
