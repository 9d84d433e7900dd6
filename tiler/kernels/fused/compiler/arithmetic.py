"""Each pointwise function in the calls that the 910B has, on float32 or int32.

Reciprocal and Rsqrt are never used: they are approximations, where Div and Sqrt are not.
"""

import math
from collections.abc import Callable
from functools import partial

from tiler.kernels.fused.compiler.nodes import (
    Constant,
    Mask,
    Node,
    binary,
    compare,
    convert,
    filled,
    node,
    rounded,
    select,
    unary,
)
from tiler.kernels.fused.language.terms import FLOAT32, INT32, UINT8
from tiler.modelling.dtypes import DType

_MAX_MULTIPLIED_POWER = 16
# Below this, four terms of a series are closer than arithmetic on numbers near 1.
_SERIES_BELOW = 0.04


def wrapped(x: Node, dtype: DType) -> Node:
    """An int32 as a narrower integer would hold it."""
    if dtype is UINT8:
        return _low_bits(x - 128, 8) + 128
    return _low_bits(x, 8 * dtype.itemsize) if dtype.itemsize < 4 else x


def _low_bits(x: Node, bits: int) -> Node:
    by = Constant(32 - bits)
    return node("ShiftRight", INT32, node("ShiftLeft", INT32, x, constant=by), constant=by)


def _abs(x: Node) -> Node:
    return binary("Max", x, -x) if x.dtype is INT32 else unary("Abs", x)


def _sign(x: Node) -> Node:
    if x.dtype is INT32:
        return binary("Min", binary("Max", x, -1), 1)
    return select(~compare("LT", x, 0), select(~compare("GT", x, 0), x, 1), -1)


def _whole(mode: str, x: Node) -> Node:
    return x if x.dtype is INT32 else rounded(x, mode)


def _power(x: Node, exponent: Node) -> Node:
    n = exponent.number
    if n is None or not abs(n) <= _MAX_MULTIPLIED_POWER or (n % 1 and abs(n) != 0.5):
        return node("Power", x.dtype, x, exponent)
    if n < 0:
        return 1 / _power(x, filled(-n, x.dtype))
    if n == 0:
        return select(compare("EQ", x, x), filled(1, x.dtype), 1)  # keeps x in the dataflow
    if n <= 1:
        return x if n == 1 else unary("Sqrt", x)
    half = _power(x, filled(n // 2, x.dtype))
    return half * half * x if n % 2 else half * half


def _divided(a: Node, b: Node, *, floors: bool) -> tuple[Node, Node]:
    """Quotient and remainder of integers: a float32 estimate, refined once, and then corrected."""
    divisor = convert(b, FLOAT32)
    quotient = rounded(convert(a, FLOAT32) / divisor, "RINT", INT32)
    quotient += rounded(convert(a - quotient * b, FLOAT32) / divisor, "RINT", INT32)
    rest = a - quotient * b
    # The remainder must have the divisor's sign, or for C's division the dividend's.
    too_far = binary("Max", -(_sign(rest) * _sign(b if floors else a)), 0)
    quotient -= too_far if floors else too_far * _sign(a) * _sign(b)
    return quotient, a - quotient * b


def _log1p(x: Node) -> Node:
    series = x * (x * (x * (x * -0.25 + 1 / 3) - 0.5) + 1)
    return select(compare("LT", _abs(x), _SERIES_BELOW), series, unary("Ln", x + 1))


def _expm1(x: Node) -> Node:
    series = x * (x * (x * (x * (1 / 24) + 1 / 6) + 0.5) + 1)
    return select(compare("LT", _abs(x), _SERIES_BELOW), series, unary("Exp", x) - 1)


def _gelu_tanh(x: Node) -> Node:
    scale = -2 * math.sqrt(2 / math.pi)
    return x / (unary("Exp", (x * x * (0.044715 * scale) + scale) * x) + 1)


ARITHMETIC: dict[str, Callable[..., Node]] = {
    "add": partial(binary, "Add"),
    "subtract": partial(binary, "Sub"),
    "multiply": partial(binary, "Mul"),
    "divide": partial(binary, "Div"),
    "maximum": partial(binary, "Max"),
    "minimum": partial(binary, "Min"),
    "power": _power,
    "floor_divide": lambda a, b: _divided(a, b, floors=True)[0],
    "remainder": lambda a, b: _divided(a, b, floors=True)[1],
    "fmod": lambda a, b: _divided(a, b, floors=False)[1],
    # A bool is 0 or 1.
    "logical_and": partial(binary, "Mul"),
    "logical_or": partial(binary, "Max"),
    "logical_xor": lambda a, b: _abs(a - b),
    "logical_not": lambda x: 1 - x,
    "negative": lambda x: -x,
    "abs": _abs,
    "sign": _sign,
    "floor": partial(_whole, "FLOOR"),
    "ceil": partial(_whole, "CEIL"),
    "round": partial(_whole, "RINT"),
    "trunc": partial(_whole, "TRUNC"),
    **{op.lower(): partial(unary, op) for op in ("Sqrt", "Exp", "Sin", "Cos", "Tanh", "Erf")},
    "log": partial(unary, "Ln"),
    "log2": lambda x: unary("Ln", x) * (1 / math.log(2)),
    "log1p": _log1p,
    "expm1": _expm1,
    "sigmoid": lambda x: 1 / (unary("Exp", -x) + 1),
    "softplus": lambda x: binary("Max", x, 0) + _log1p(unary("Exp", -_abs(x))),
    "gelu": lambda x: (unary("Erf", x * math.sqrt(0.5)) + 1) * (x * 0.5),
    "gelu_tanh": _gelu_tanh,
}
CONDITIONS: dict[str, Callable[..., Mask]] = {
    "less": partial(compare, "LT"),
    "less_equal": partial(compare, "LE"),
    "greater": partial(compare, "GT"),
    "greater_equal": partial(compare, "GE"),
    "equal": partial(compare, "EQ"),
    "not_equal": partial(compare, "NE"),
    "isnan": lambda x: compare("NE", x, x),
    "isinf": lambda x: compare("EQ", _abs(convert(x, FLOAT32)), math.inf),
}
