"""Which kernel has the meaning of a profile's operator, and with what request."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from tiler.kernels.registry import find_kernel, kernel_names
from tiler.modelling.shapes import require_broadcast


class Skip(Exception):
    """No kernel has this call's meaning."""


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


class Call(NamedTuple):
    operator: str
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class Match(NamedTuple):
    kernel: str
    shape: tuple[int, ...]
    dtype: str
    attrs: Mapping[str, Any] = {}  # what the tensors show
    unknown: Sequence[str] = ()  # what only the user can say
    usual: Mapping[str, Any] = {}  # what the operator's name implies
    objection: Callable[[Mapping[str, Any]], str | None] = lambda attrs: None


# The operators that are one vector call of Ascend C, and that call.
_BINARY = {
    **{name.lower(): name for name in ("Add", "Sub", "Mul", "Div")},
    "addv2": "Add",
    "realdiv": "Div",
    "maximum": "Max",
    "minimum": "Min",
}
_UNARY = {
    **{name.lower(): name for name in ("Abs", "Adds", "Muls", "Relu", "LeakyRelu", "Exp")},
    **{name.lower(): name for name in ("Sqrt", "Rsqrt", "Reciprocal")},
    "neg": "Muls",
    "square": "Mul",
}
_COMPOSITE = (
    *("cast", "gelu", "geluv2", "fastgelu", "sigmoid", "swish", "silu", "tanh", "erf", "log"),
    *("sin", "cos", "pow", "axpy", "addn", "relugrad", "gelugrad", "sigmoidgrad", "tanhgrad"),
)
_USUAL_KERNELS = {
    **dict.fromkeys((*_BINARY, *_UNARY, *_COMPOSITE), "elementwise"),
    **dict.fromkeys(("add", "addv2"), "add_example_v2"),
    **dict.fromkeys(("expand", "expandd", "broadcastto", "broadcasttod"), "expandv"),
    **dict.fromkeys(("matmulv2", "matmulv3"), "matmul"),
    **dict.fromkeys(("batchmatmul", "batchmatmulv2", "batchmatmulv3"), "matmul"),
    "cumsumd": "cumsum",
}


def usual_kernel(operator: str) -> str:
    """By the vendor's name for the operator, or the kernel's own."""
    if operator == "AddExample":
        raise Skip("both add kernels go by this name; choose one with --map AddExample=KERNEL")
    plain = operator.lower().replace("_", "")
    own = {name.lower().replace("_", ""): name for name in kernel_names()}
    if name := own.get(plain) or _USUAL_KERNELS.get(plain):
        return name
    raise Skip("no kernel goes by this name; see --map")


def match(call: Call, kernel: str, *, exact: bool) -> Match:
    """Raises Skip. Unless the kernel is `exact`, elementwise takes adds of other dtypes."""
    x = call.inputs[0]
    if kernel == "add_example_v2" and not exact and x.dtype not in find_kernel(kernel).dtypes:
        kernel = "elementwise"
    if kernel in _MATCHERS:
        return _MATCHERS[kernel](call, kernel)
    return Match(kernel, *x, unknown=tuple(find_kernel(kernel).attrs))


def _require(holds: bool, reason: str) -> None:
    if not holds:
        raise Skip(reason)


def _require_one_size(call: Call) -> None:
    output = call.outputs[0].shape
    for tensor in (*call.inputs, *call.outputs):
        same = prod(tensor.shape) == prod(output)
        _require(same, "its tensors differ in size, and the kernel does not broadcast")


def _add(call: Call, kernel: str) -> Match:
    _require((len(call.inputs), len(call.outputs)) == (2, 1), f"{kernel} adds two tensors into one")
    _require_one_size(call)
    dtypes = {tensor.dtype for tensor in (*call.inputs, *call.outputs)}
    _require(len(dtypes) == 1, f"{kernel} does not mix dtypes")
    return Match(kernel, *call.inputs[0])


def _elementwise(call: Call, kernel: str) -> Match:
    _require_one_size(call)
    inputs, outputs = ([tensor.dtype for tensor in side] for side in (call.inputs, call.outputs))
    attrs, unknown = {"inputs": inputs, "outputs": outputs}, ["vector_ops", "temporaries"]
    usual = _usual_formula(call.operator.lower().replace("_", ""), inputs, outputs)
    return Match(kernel, *call.inputs[0], attrs, unknown, usual)


def _usual_formula(operator: str, inputs: list[str], outputs: list[str]) -> dict[str, list[str]]:
    """Empty where there is more than one way to write the kernel."""
    dtypes = {*inputs, *outputs}
    if operator == "cast" and dtypes in ({"float32", "float16"}, {"float32", "bfloat16"}):
        return {"vector_ops": ["Cast"], "temporaries": []}
    call = {1: _UNARY, 2: _BINARY}.get(len(inputs), {}).get(operator)
    if call and dtypes in ({"float16"}, {"float32"}):
        return {"vector_ops": [call], "temporaries": []}
    if call and dtypes == {"bfloat16"}:  # which is computed in float32
        calls = ["Cast"] * len(inputs) + [call, "Cast"]
        return {"vector_ops": calls, "temporaries": ["float32"] * len(inputs)}
    return {}


def _expand(call: Call, kernel: str) -> Match:
    x, y = call.inputs[0], call.outputs[0]
    _require(x.dtype == y.dtype, "expandv does not change the dtype")
    require_broadcast("shapes", x.shape, y.shape)
    return Match(kernel, *x, {"out_shape": list(y.shape)})


def _dequantize(call: Call, kernel: str) -> Match:
    _require(len(call.inputs) == 3, "dequantize takes x, min_range and max_range")
    x, low, high = call.inputs
    _require(call.outputs[0] == (x.shape, "float32"), "dequantize gives float32 of x's shape")
    _require(low.dtype == high.dtype == "float32", "dequantize takes float32 ranges")
    return Match(
        kernel, *x, {"min_shape": list(low.shape), "max_shape": list(high.shape)}, ["mode"]
    )


def _cumsum(call: Call, kernel: str) -> Match:
    _require(call.inputs[0] == call.outputs[0], "cumsum keeps its input's shape and dtype")
    x = call.inputs[0]
    attrs = {"axis": 0} if len(x.shape) == 1 else {}
    return Match(kernel, *x, attrs, ["axis", "exclusive", "reverse"])


def _stft(call: Call, kernel: str) -> Match:
    x, y = call.inputs[0], call.outputs[0]
    _require(x.dtype == y.dtype == "complex64", "stft is from complex64 to complex64")
    _require(all(len(plan.shape) > 1 for plan in call.inputs[1:]), "stft applies no window")
    fits = len(x.shape) <= 2 and len(y.shape) == len(x.shape) + 1 and x.shape[:-1] == y.shape[:-2]
    _require(fits, "stft is from [batch, length] to [batch, bins, frames]")
    length, (n_fft, frames) = x.shape[-1], y.shape[-2:]

    def objection(attrs: Mapping[str, Any]) -> str | None:
        hop = attrs["hop_length"]
        if isinstance(hop, int) and hop > 0 and (length - n_fft) // hop + 1 != frames:
            return f"attrs.hop_length: {hop} does not give the profile's {frames} frames"
        return None

    shape, unknown = (prod(x.shape[:-1]), length), ["hop_length", "normalized"]
    return Match(kernel, shape, x.dtype, {"n_fft": n_fft}, unknown, objection=objection)


def _matmul(call: Call, kernel: str) -> Match:
    _require(len(call.inputs) in (2, 3), "matmul takes two operands and perhaps a bias")
    (a, b, *bias), c = call.inputs, call.outputs[0]
    for tensor in (a, b, c):
        _require(len(tensor.shape) > 1, "matmul takes matrices")
        _require(prod(tensor.shape[:-2]) == 1, "matmul is one product, not a batch")
    output, accumulator = ("int32", "int32") if a.dtype == "int8" else (a.dtype, "float32")
    _require((b.dtype, c.dtype) == (a.dtype, output), f"matmul of {a.dtype} gives {output}")
    m, n = c.shape[-2:]
    k = prod(a.shape) // m
    for row in bias:
        is_row = (prod(row.shape), row.shape[-1], row.dtype) == (n, n, accumulator)
        _require(is_row, f"matmul's bias is one row of {accumulator}")
    attrs = {"bias": bool(bias)}
    for name, stored, plain in (("transpose_a", a, (m, k)), ("transpose_b", b, (k, n))):
        _require(stored.shape[-2:] in (plain, plain[::-1]), "its shapes are not a matrix product")
        if plain[0] != plain[1] or k == 1:  # a square operand looks the same either way
            attrs[name] = stored.shape[-2:] != plain
    return Match(kernel, (m, n, k), a.dtype, attrs, ["transpose_a", "transpose_b"])


_MATCHERS: dict[str, Callable[[Call, str], Match]] = {
    "add_example": _add,
    "add_example_v2": _add,
    "cumsum": _cumsum,
    "dequantize": _dequantize,
    "elementwise": _elementwise,
    "expandv": _expand,
    "matmul": _matmul,
    "stft": _stft,
}
