"""Each mapped operator's replay equals ONNX's reference evaluator; the rest is skipped."""

import numpy as np
import pytest
from onnx import TensorProto, defs, helper

import tiler
from tests.graphs import A2, A5, assert_matches_onnx, one_node, random
from tiler.graph.pointwise import POINTWISE

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
F32 = np.float32
BINARY = ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum")
UNARY = sorted(set(POINTWISE) - {*BINARY, "Cast", "CastLike"})


def matches(op, soc, feeds, constants=None, **options):
    return assert_matches_onnx(one_node(op, feeds, constants, **options), soc, feeds)


def pair(left, right, dtype="float32"):
    return {"a": random(left, dtype), "b": random(right, dtype, seed=1)}


@pytest.mark.parametrize(
    ("dtype", "kernel"),
    [("float32", "add_example_v2"), ("int32", "add_example_v2"), ("float16", "elementwise")],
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
    request = matches("Expand", A2, {"x": random(shape)}, {"target": target})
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
    matches("DequantizeLinear", A5, {"x": random((6, 6, 6), dtype)}, constants, **axis)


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
    (node,) = tiler.graph(one_node("Gemm", pair((2, 33, 5), (33, 17)), opset=29, transA=1), A2)
    assert "is a batch" in node.skipped


@pytest.mark.parametrize("op", UNARY)
def test_unary(op):
    matches(op, A2, {"x": random((3, 700))})


@pytest.mark.parametrize("op", BINARY)
def test_binary(op):
    matches(op, A5, pair((3, 700), (3, 700)))
    for order in (["x", "c"], ["c", "x"]):
        request = matches(op, A2, {"x": random((3, 700))}, {"c": F32(0.3)}, order=order)
        assert request["attrs"]["inputs"] == ["float32"]


@pytest.mark.parametrize(
    ("op", "feeds", "constants", "calls", "temporaries"),
    [
        ("Pow", {"x": random((99,))}, {"c": F32(2)}, ["Mul"], 0),
        ("Div", {"x": random((99,))}, {"c": F32(2)}, ["Duplicate", "Div"], 1),
        ("Clip", {"x": random((99,))}, {"lo": F32(0.3), "hi": F32(0.6)}, ["Maxs", "Mins"], 0),
        ("Max", pair((99,), (99,)), {"c": F32(0.5)}, ["Max", "Maxs"], 0),
        ("Mul", pair((99,), (99,), BFLOAT16), {}, ["Cast", "Cast", "Mul", "Cast"], 2),
    ],
)
def test_calls_and_buffers(op, feeds, constants, calls, temporaries):
    attrs = matches(op, A2, feeds, constants)["attrs"]
    assert (attrs["vector_ops"], attrs["temporaries"]) == (calls, ["float32"] * temporaries)


@pytest.mark.parametrize(
    ("source", "target", "steps"),
    [
        ("float32", "float16", []),
        ("int64", "float32", []),
        ("int64", "int32", []),
        ("bool", "float32", ["float16"]),
        ("int8", BFLOAT16, ["float16", "float32"]),
        ("float16", BFLOAT16, ["float32"]),
    ],
)
def test_cast(source, target, steps):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    assert (
        matches("Cast", A2, {"x": random((999,), source)}, to=to)["attrs"]["temporaries"] == steps
    )


def test_cast_like():
    matches("CastLike", A2, {"x": random((999,))}, {"like": np.float16(0)})


SIGNAL, QUANTISED = {"x": random((1, 64, 2))}, {"x": random((4, 8), "int8")}
FRAMES = {"constants": {"step": 4, "length": 16}, "order": ["x", "step", "", "length"]}
PRODUCT = pair((4, 8), (8, 4))


@pytest.mark.parametrize(
    ("model", "soc", "reason"),
    [
        (one_node("Add", pair((8, 64), (64,))), A2, "broadcasts [64] to [8, 64]"),
        (one_node("Add", pair((8, 1), (1, 8))), A2, "broadcasts [8, 1] to [8, 8]"),
        (one_node("Mul", pair((8, 64), ())), A2, "broadcasts [] to [8, 64]"),
        (one_node("Add", pair((8,), (9,))), A2, "ONNX rejects it"),
        (one_node("Add", pair((8,), (8,), "float64")), A2, "Add on float64"),
        (one_node("Add", pair((0, 8), (0, 8))), A2, "nothing to launch"),
        (one_node("Div", pair((8,), (8,), "int32")), A2, "Div on int32"),
        (one_node("Clip", pair((8,), ())), A2, "broadcasts"),
        (one_node("Cast", {"x": random((8,))}, to=TensorProto.BOOL), A2, "float32 to bool"),
        (one_node("Softmax", {"x": random((8,))}), A2, "no kernel for Softmax"),
        (one_node("Expand", {"x": random((1,))}, {"to": [64]}), A5, "not built for"),
        (one_node("Expand", {"x": random((1,)), "to": np.array([64])}), A2, "run-time values"),
        (one_node("Expand", {"x": random((1,), "int64")}, {"to": [64]}), A2, "not int64"),
        (one_node("CumSum", {"x": random((8,)), "axis": np.array(0)}), A5, "axis is not one"),
        (one_node("CumSum", {"x": random((8,), "int32")}, {"axis": 0}), A5, "not int32"),
        (one_node("CumSum", {"x": random((8,))}, {"axis": -2}), A5, "axis"),
        (one_node("STFT", SIGNAL, **FRAMES), A2, "sided"),
        (one_node("STFT", {"x": random((1, 64, 1))}, **FRAMES, onesided=0), A2, "complex"),
        (one_node("STFT", SIGNAL, {"step": 4, "w": random((16,))}, onesided=0), A2, "window"),
        (one_node("DequantizeLinear", QUANTISED, {"s": np.float16(1)}), A5, "not float16"),
        (one_node("DequantizeLinear", QUANTISED, {"s": random((4,))}), A5, "axis 1"),
        (one_node("DequantizeLinear", QUANTISED, {"s": random((4, 2))}, block_size=4), A5, "block"),
        (
            one_node("DequantizeLinear", {"x": random((8,), "int16")}, {"s": F32(1)}),
            A5,
            "not int16",
        ),
        (
            one_node(
                "DequantizeLinear", {"x": random((8,), "int32")}, {"s": F32(1), "z": np.int32(3)}
            ),
            A5,
            "zero point",
        ),
        (one_node("MatMul", pair((2, 4, 8), (2, 8, 4))), A2, "is a batch"),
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
