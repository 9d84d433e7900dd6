"""The one table of operators: what each computes, and the names that the vendor's profiles use."""

import re
from contextlib import suppress
from typing import Any

from tiler.kernels.add_example.problem import DTYPES as ADD_DTYPES
from tiler.operators import movement, reductions, special
from tiler.operators import pointwise as each
from tiler.operators.call import Call, Mapper, Match, Skip
from tiler.operators.pointwise import folded, pointwise
from tiler.operators.products import product
from tiler.operators.reductions import reduction

_FUNCTIONS = (
    "Abs Ceil Cos Erf Exp Expm1 Floor IsNaN Log Log1p Reciprocal Relu Round Rsqrt Sigmoid Sign "
    "Sin Softplus Sqrt Square Tanh"
)
_INFIX = {
    "Add": "+",
    "Sub": "-",
    "Mul": "*",
    "And": "&",
    "Or": "|",
    "Xor": "^",
    "Equal": "==",
    "NotEqual": "!=",
    "Less": "<",
    "LessOrEqual": "<=",
    "Greater": ">",
    "GreaterOrEqual": ">=",
}

# Under ONNX's name where it has one, and else under the vendor's.
OPERATORS: dict[str, Mapper] = {
    **{name: pointwise(name.lower() + "({0})") for name in _FUNCTIONS.split()},
    **{name: pointwise(f"{{0}} {sign} {{1}}") for name, sign in _INFIX.items()},
    "Adds": pointwise("{0} + {value}", value=2),
    "Axpy": pointwise("{0} + {1} * {alpha}", alpha=2),
    "Cast": each.cast,
    "CastLike": each.cast,
    "Celu": pointwise("where({0} < 0, {alpha} * expm1({0} / {alpha}), {0})", alpha=1.0),
    "Clip": each.clip,
    "Cosh": pointwise("(exp({0}) + exp(-{0})) * 0.5"),
    "DequantizeLinear": each.dequantize_linear,
    "Div": each.divide,
    "Elu": pointwise("where({0} < 0, {alpha} * expm1({0}), {0})", alpha=1.0),
    "FastGelu": pointwise("{0} * sigmoid(1.702 * {0})"),
    "Gelu": each.gelu,
    "HardSigmoid": pointwise("clip({alpha} * {0} + {beta}, 0, 1)", alpha=0.2, beta=0.5),
    "HardSwish": pointwise("{0} * clip({0} / 6 + 0.5, 0, 1)"),
    "IsInf": each.is_inf,
    "LeakyRelu": pointwise("where({0} < 0, {alpha} * {0}, {0})", alpha=0.01),
    "MaskedFill": pointwise("where({1}, {2}, {0})"),
    "Max": folded("maximum({0}, {1})"),
    "Mean": folded("{0} + {1}", "({0}) / {1}"),
    "Min": folded("minimum({0}, {1})"),
    "Mish": pointwise("{0} * tanh(softplus({0}))"),
    "Mod": each.modulo,
    "Muls": pointwise("{0} * {value}", value=2),
    "Neg": pointwise("-{0}"),
    "Not": pointwise("~{0}"),
    "Pow": each.power,
    "PRelu": pointwise("where({0} < 0, {0} * {1}, {0})"),
    "RealDiv": pointwise("{0} / {1}"),
    "ReluGrad": pointwise("where({1} > 0, {0}, 0)"),
    "RotaryMul": each.rotary,
    "Selu": pointwise(
        "{gamma} * where({0} < 0, {alpha} * expm1({0}), {0})", alpha=1.6732632, gamma=1.050701
    ),
    "SigmoidGrad": pointwise("{1} * {0} * (1 - {0})"),
    "Sinh": pointwise("(expm1({0}) - expm1(-{0})) * 0.5"),
    "Softsign": pointwise("{0} / (1 + abs({0}))"),
    "Sum": folded("{0} + {1}"),
    "SwiGlu": each.swiglu,
    "Swish": pointwise("{0} * sigmoid({alpha} * {0})", alpha=1.0),
    "Tan": pointwise("sin({0}) / cos({0})"),
    "TanhGrad": pointwise("{1} * (1 - {0} * {0})"),
    "ThresholdedRelu": pointwise("where({0} > {alpha}, {0}, 0)", alpha=1.0),
    "Where": pointwise("where({0}, {1}, {2})"),
    # Reductions
    "AddRmsNorm": reductions.rms_norm(adds=True),
    "BatchNormalization": reductions.batch_norm,
    "GlobalAveragePool": reductions.global_pool("mean"),
    "GlobalMaxPool": reductions.global_pool("max"),
    "GroupNormalization": reductions.group_norm,
    "InstanceNormalization": reductions.group_norm,
    "LayerNorm": reductions.layer_norm(spread="variance"),
    "LayerNormalization": reductions.layer_norm(),
    "LayerNormV4": reductions.layer_norm(gamma=2),
    "LogSoftmax": reductions.softmax("log_softmax"),
    "LpNormalization": reductions.lp_norm,
    "RMSNormalization": reductions.rms_norm(),
    "ReduceL1": reduction("sum(abs(x), {0})", "abs(x)"),
    "ReduceL2": reduction("sqrt(sum(x * x, {0}))", "abs(x)"),
    "ReduceLogSum": reduction("log(sum(x, {0}))", "log(x)"),
    "ReduceMax": reduction("max(x, {0})"),
    "ReduceMean": reduction("mean(x, {0})"),
    "ReduceMin": reduction("min(x, {0})"),
    "ReduceSum": reduction("sum(x, {0})"),
    "ReduceSumSquare": reduction("sum(x * x, {0})", "x * x"),
    "ScaledMaskedSoftmax": reductions.masked_softmax,
    "Softmax": reductions.softmax("softmax"),
    # Movement
    "Concat": movement.concat,
    "ConstantOfShape": movement.filled(),
    "Expand": movement.expand,
    "Gather": movement.gather,
    "Identity": movement.copy,
    "OnesLike": movement.filled(1),
    "Range": movement.range_,
    "Slice": movement.slice_,
    "Split": movement.split,
    "Tile": movement.tile,
    "Transpose": movement.transpose,
    "Trilu": movement.triangle,
    "ZerosLike": movement.filled(0),
    # Kernels of their own
    "CumSum": special.cumsum,
    "Dequantize": special.dequantize,
    "Gemm": product,
    "MatMul": product,
    "STFT": special.stft,
}

_ALIASES = {
    "Add": "AddV2",
    "And": "LogicalAnd",
    "Clip": "ClipByValue ClipByValueV2",
    "Concat": "ConcatD ConcatV2D",
    "ConstantOfShape": "Fill Fills",
    "CumSum": "CumsumD",
    "Expand": "ExpandD BroadcastTo BroadcastToD",
    "FastGelu": "FastGeluV1",
    "Gelu": "GeluV2",
    "GreaterOrEqual": "GreaterEqual",
    "Identity": "TensorMove",
    "LayerNormalization": "LayerNormV3",
    "LessOrEqual": "LessEqual",
    "LogSoftmax": "LogSoftmaxV2",
    "MatMul": "MatMulV2 MatMulV3 BatchMatMul BatchMatMulV2 BatchMatMulV3",
    "Max": "Maximum",
    "Min": "Minimum",
    "Not": "LogicalNot",
    "Or": "LogicalOr",
    "RMSNormalization": "RmsNorm",
    "ReduceMax": "ReduceMaxD",
    "ReduceMean": "ReduceMeanD",
    "ReduceMin": "ReduceMinD",
    "ReduceSum": "ReduceSumD",
    "ScaledMaskedSoftmax": "ScaledMaskedSoftmaxV2",
    "Slice": "SliceD",
    "Softmax": "SoftmaxV2",
    "Split": "SplitD SplitV SplitVD",
    "Sum": "AddN",
    "Swish": "Silu",
    "Tile": "TileD",
    "Transpose": "TransposeD",
    "Where": "Select SelectV2",
}
# In a profile these are other operators than ONNX's, or their shapes do not show what they do.
_ONNX_ONLY = (
    "BatchNormalization Gemm GroupNormalization InstanceNormalization LpNormalization Mod PRelu "
    "Range Trilu Where"
)
# The vendor's Gelu is the tanh form. ONNX's, like GeluV2, is by default the exact one.
_IMPLIED_ATTRS = {"gelu": {"approximate": "tanh"}}
_NO_KERNEL = {  # by a pattern for the plain name
    "conv($|[123]d|transpose|integer)|convolution": "convolution has no kernel yet",
    "attention": "attention as one kernel has none yet",
    "^gather|^embedding|^index$": movement.GATHERS,
    "^hcom|^hccl": "it is communication between chips, which has no tiling",
    "^memset": "the runtime launches it to clear memory, and records no shapes for it",
}
# Attrs of operators that a user may give for a profile, as in `--attr Transpose.perm=0,2,1`.
OPERATOR_ATTRS = ("alpha", "approximate", "axes", "axis", "epsilon", "perm", "scale", "value")


def plain(name: str) -> str:
    """A name without the letter case and underscores in which tools differ."""
    return name.lower().replace("_", "")


_IN_PROFILES = {plain(name): name for name in OPERATORS if name not in _ONNX_ONLY.split()}
_IN_PROFILES |= {plain(alias): name for name, names in _ALIASES.items() for alias in names.split()}


def meaning_of(call: Call) -> str:
    """The call's name in the table, or an empty one."""
    if call.profiled:
        return _IN_PROFILES.get(plain(call.operator), "")
    return call.operator if call.operator in OPERATORS else ""


def implied_attrs(call: Call) -> dict[str, Any]:
    return _IMPLIED_ATTRS.get(plain(call.operator), {}) if call.profiled else {}


def known_gap(operator: str) -> str | None:
    """Why a whole kind of operator gets no tiling."""
    name = plain(operator.rpartition(".")[2])
    return next((why for pattern, why in _NO_KERNEL.items() if re.search(pattern, name)), None)


def usual_match(call: Call, meaning: str) -> Match:
    """A plain float32 or int32 add has a kernel of the vendor's. All else goes by the table."""
    if meaning == "Add" and call.output.dtype in ADD_DTYPES:
        with suppress(Skip):
            return special.plain_add(call)
    return OPERATORS[meaning](call)
