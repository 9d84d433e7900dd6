"""The request that has each ONNX operator's meaning, or the reason why there is none."""

from collections.abc import Callable
from math import prod

from tiler.graph.inference import STANDARD_DOMAINS, subgraphs
from tiler.graph.node import Match, Node, Skip
from tiler.graph.pointwise import POINTWISE, pointwise
from tiler.kernels.add_example.problem import DTYPES as ADD_DTYPES

_MOVE_NO_DATA = ("Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze")
_SHAPE_DTYPES = ("int64", "bool")


def match(node: Node) -> Match:
    """Raises Skip."""
    operator = node.proto.op_type
    if node.proto.domain not in STANDARD_DOMAINS:
        raise Skip(f"no kernel for {node.proto.domain}.{operator}")
    if subgraphs(node.proto):
        raise Skip(f"no kernel for {operator}, and the nodes inside it are not tiled")
    result = node.tensors.get(node.output)
    is_shape = result and result.constant is not None and result.dtype in _SHAPE_DTYPES
    if is_shape or operator == "Constant":
        raise Skip("nothing to launch: its result is known before the graph runs")
    if operator in _MOVE_NO_DATA:
        raise Skip("nothing to launch: it moves no data")
    if operator not in _OPERATORS:
        raise Skip(f"no kernel for {operator}")
    return _OPERATORS[operator](node)


def _add(node: Node) -> Match:
    general = pointwise(node)
    if general.dtype not in ADD_DTYPES or len(general.inputs) != 2:
        return general
    inputs = {"x": node.input(0), "y": node.input(1)}
    return Match("add_example_v2", general.shape, general.dtype, {}, inputs)


def _expand(node: Node) -> Match:
    x = node.input(0)
    # The output's shape, not the target, which may have a 1 or no dimension where x has more.
    attrs = {"out_shape": node.shape(node.output)}
    return Match("expandv", node.shape(x), node.dtype(x), attrs, {"x": x})


def _cumsum(node: Node) -> Match:
    x = node.input(0)
    shape, axis = node.shape(x), node.integer(node.input(1), "axis")
    attrs = {
        "axis": axis + len(shape) if -len(shape) <= axis < 0 else axis,
        "exclusive": node.attribute("exclusive", 0),
        "reverse": node.attribute("reverse", 0),
    }
    return Match("cumsum", shape, node.dtype(x), attrs, {"x": x})


def _stft(node: Node) -> Match:
    signal, step, window, length = map(node.input, range(4))
    shape, dtype = node.shape(signal), node.dtype(signal)
    if shape[2:] != (2,):
        raise Skip(f"stft takes a complex signal, [batch, length, 2], not {list(shape)}")
    if dtype != "float32":
        raise Skip(f"stft takes pairs of float32, not of {dtype}")
    if node.attribute("onesided", 1):
        raise Skip("stft gives every bin, but onesided is 1 (which is ONNX's default)")
    if window and ((weights := node.value(window)) is None or (weights != 1).any()):
        raise Skip("stft applies no window, and this one is not a constant of ones")
    n_fft = prod(node.shape(window)) if window else shape[1]
    n_fft = node.integer(length, "frame_length") if length else n_fft
    attrs = {"n_fft": n_fft, "hop_length": node.integer(step, "frame_step")}
    note = "y is [batch, bins, frames]: swap its last two axes for ONNX's [batch, frames, bins, 2]"
    return Match("stft", shape[:2], "complex64", attrs, {"x": signal}, (note,))


def _dequantize(node: Node) -> Match:
    x, scale, zero_point = map(node.input, range(3))
    shape, dtype = node.shape(x), node.dtype(x)
    if node.attribute("block_size", 0):
        raise Skip("dequantize has no blocked scales")
    if dtype not in ("int8", "uint8", "int32"):
        raise Skip(f"dequantize takes int8, uint8 or int32, not {dtype}")
    if (result := node.dtype(node.output)) != "float32":
        raise Skip(f"dequantize gives float32, not {result}")
    ranges = _range_shape(node, shape, node.shape(scale))
    if zero_point and prod(node.shape(zero_point)) not in (1, prod(ranges)):
        raise Skip("its zero point and its scale differ in shape")
    if dtype == "int32":
        if zero_point and ((zeros := node.value(zero_point)) is None or zeros.any()):
            raise Skip("for int32 the zero point must be a constant 0")
        mode, formula = "SCALED", "max_range = scale * 2^31, and min_range is not read"
    else:
        offset = "(zero_point + 128)" if dtype == "int8" else "zero_point"
        mode = "MIN_COMBINED"
        formula = f"min_range = -{offset} * scale and max_range = min_range + 255 * scale"
    attrs = {"min_shape": ranges, "max_shape": ranges, "mode": mode}
    note = f"{formula}; both are float32{list(ranges)}"
    return Match("dequantize", shape, dtype, attrs, {"x": x}, (note,))


def _range_shape(node: Node, shape: tuple[int, ...], scale: tuple[int, ...]) -> tuple[int, ...]:
    if prod(scale) == 1:
        return (1,)
    axis: int = node.attribute("axis", 1)
    if not -len(shape) <= axis < len(shape) or scale != (shape[axis],):
        raise Skip(f"a scale of {list(scale)} is not one for each index of axis {axis}")
    return scale + (1,) * (len(shape) - 1 - axis % len(shape))


def _matmul(node: Node) -> Match:
    a, b = node.input(0), node.input(1)
    left, right = node.shape(a), node.shape(b)
    if prod(right[:-2]) != 1:
        raise Skip(f"matmul is one product, but the second operand {list(right)} is a batch")
    # Row-major, a batch of first operands is one tall matrix, and a vector is a row or a column.
    shape = (prod(left[:-1]), right[-1] if len(right) > 1 else 1, left[-1])
    return Match("matmul", shape, node.dtype(a), {}, {"a": a, "b": b})


def _gemm(node: Node) -> Match:
    a, b, c = map(node.input, range(3))
    left, result, dtype = node.shape(a), node.shape(node.output), node.dtype(a)
    transpose_a = bool(node.attribute("transA")) and len(left) > 1
    transpose_b = bool(node.attribute("transB"))
    alpha, beta = node.attribute("alpha", 1.0), node.attribute("beta", 1.0)
    # Since opset 29, A may be a vector or a batch.
    if transpose_a and prod(left[:-2]) != 1:
        raise Skip(f"matmul is one product, but the transposed operand {list(left)} is a batch")
    m, n, k = prod(result[:-1]), result[-1], left[-2 if transpose_a else -1]
    if node.shape(b) != ((n, k) if transpose_b else (k, n)):
        raise Skip(f"its operands {list(left)} and {list(node.shape(b))} do not multiply")
    if alpha != 1:
        raise Skip(f"matmul does not scale its product, but alpha is {alpha:g}")
    inputs, notes = {"a": a, "b": b}, []
    if c and beta:
        if beta != 1:
            raise Skip(f"matmul does not scale its bias, but beta is {beta:g}")
        if not prod(node.shape(c)) == prod(node.shape(c)[-1:]) == n:
            raise Skip(f"matmul's bias is one row of {n}, but C is {list(node.shape(c))}")
        inputs["bias"] = c
        if dtype != "float32":
            notes.append(f"the kernel's bias is float32: convert C from {dtype}")
    attrs = {"transpose_a": transpose_a, "transpose_b": transpose_b, "bias": "bias" in inputs}
    return Match("matmul", (m, n, k), dtype, attrs, inputs, tuple(notes))


_OPERATORS: dict[str, Callable[[Node], Match]] = {
    **dict.fromkeys(POINTWISE, pointwise),
    "Add": _add,
    "CumSum": _cumsum,
    "DequantizeLinear": _dequantize,
    "Expand": _expand,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "STFT": _stft,
}
