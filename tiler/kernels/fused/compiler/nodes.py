"""A formula as calls of the vector unit, before they have a tile or a buffer."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from tiler.kernels.fused.language.sizes import Dims, Refusal, Size
from tiler.kernels.fused.language.terms import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    require_computable,
)
from tiler.modelling.dtypes import DType


class Access(NamedTuple):
    """Where each point of the space lies in a tensor, in elements."""

    tensor: str
    offset: Size
    strides: Dims


class Constant(NamedTuple):
    """A number, or one that follows from the sizes. If `inverse`, one over it."""

    value: float | Size
    inverse: bool = False


@dataclass(frozen=True, eq=False)
class Node:
    """`op` is an Ascend C call, Load or Index with an `access`, or Reduce with a call as `mode`.

    Equal nodes are one object, so what a formula says twice is computed once.
    """

    op: str
    dtype: DType
    args: tuple["Node", ...] = ()
    constant: Constant | None = None
    mode: str = ""
    access: Access | None = None

    def __add__(self, other: "Value") -> "Node":
        return binary("Add", self, other)

    def __sub__(self, other: "Value") -> "Node":
        return binary("Sub", self, other)

    def __rsub__(self, other: "Value") -> "Node":
        return binary("Sub", other, self)

    def __mul__(self, other: "Value") -> "Node":
        return binary("Mul", self, other)

    def __truediv__(self, other: "Value") -> "Node":
        return binary("Div", self, other)

    def __rtruediv__(self, other: "Value") -> "Node":
        return binary("Div", other, self)

    def __neg__(self) -> "Node":
        return self * -1

    @property
    def number(self) -> float | None:
        """Its value, if that is the same everywhere and for every shape."""
        if self.op != "Duplicate" or self.constant is None or isinstance(self.constant[0], Size):
            return None
        return self.constant[0]


Value: TypeAlias = Node | float
_NODES: WeakValueDictionary[Any, Node] = WeakValueDictionary()


def node(
    op: str,
    dtype: DType,
    *args: Node,
    constant: Constant | None = None,
    mode: str = "",
    access: Access | None = None,
) -> Node:
    key = op, dtype, args, repr(constant), mode, access  # the text tells 0.0 from -0.0
    return _NODES.setdefault(key, Node(op, dtype, args, constant, mode, access))


def ordered(roots: Iterable[Node], limit: float = math.inf) -> list[Node]:
    """Each node once, after its arguments."""
    seen: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack and len(seen) <= limit:
        if waiting := [argument for argument in stack[-1].args if argument not in seen]:
            stack += waiting[::-1]
        else:
            seen[stack.pop()] = None
    return list(seen)


def filled(value: float | Size, dtype: DType, *, inverse: bool = False) -> Node:
    """A constant in `dtype`, which is float32, float16 or int32."""
    if isinstance(value, Size):
        return node("Duplicate", dtype, constant=Constant(value, inverse))
    if dtype is not INT32:
        with np.errstate(over="ignore"):
            return node("Duplicate", dtype, constant=Constant(float(np.float32(value))))
    if not -(2**31) <= value < 2**31:
        raise Refusal(f"{value} is past int32, in which the vector unit computes integers")
    return node("Duplicate", dtype, constant=Constant(int(value)))


def _pair(a: Value, b: Value) -> tuple[Node, Node]:
    dtype = next(value.dtype for value in (a, b) if isinstance(value, Node))
    return (
        a if isinstance(a, Node) else filled(a, dtype),
        b if isinstance(b, Node) else filled(b, dtype),
    )


def unary(op: str, x: Node) -> Node:
    return node(op, x.dtype, x)


def binary(op: str, left: Value, right: Value) -> Node:
    """Add, Sub, Mul, Div, Max or Min; with a constant, the call that takes a scalar."""
    a, b = _pair(left, right)
    if a.op == "Duplicate" and b.op != "Duplicate" and op != "Div":
        return -b + a if op == "Sub" else binary(op, b, a)
    if b.op != "Duplicate" or b.constant is None:
        return node(op, a.dtype, a, b)
    value = b.constant.value
    if op == "Sub" and not b.constant.inverse and value != -(2**31):
        return a + filled(value * -1, a.dtype)
    if op == "Div" and isinstance(value, Size) and a.op == "Reduce":  # a mean
        return a * filled(value, a.dtype, inverse=not b.constant.inverse)
    if op == "Div" and not isinstance(value, Size) and abs(math.frexp(value)[0]) == 0.5:
        return a * (1 / value) if abs(value) > 2**-127 else node(op, a.dtype, a, b)  # exact
    if op in ("Sub", "Div"):
        return node(op, a.dtype, a, b)
    return a if op == "Mul" and value == 1 else node(op + "s", a.dtype, a, constant=b.constant)


class Mask(NamedTuple):
    """One bit for each element: set where a condition holds, or where it fails if `negated`."""

    bits: Node
    negated: bool = False

    def __invert__(self) -> "Mask":
        return Mask(self.bits, not self.negated)


_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "EQ": "EQ", "NE": "NE"}


def compare(mode: str, left: Value, right: Value) -> Mask:
    a, b = _pair(left, right)
    if a.op == "Duplicate" and b.op != "Duplicate":
        return compare(_MIRRORED[mode], b, a)
    if mode == "NE":
        return ~compare("EQ", a, b)
    if a.dtype is INT32 and mode != "EQ":  # the chip tells only whether integers are equal
        at_least = mode in ("GE", "LT")
        mask = compare("EQ", binary("Max" if at_least else "Min", a, b), a)
        return ~mask if mode in ("LT", "GT") else mask
    if b.op == "Duplicate":
        return Mask(node("Compares", UINT8, a, constant=b.constant, mode=mode))
    return Mask(node("Compare", UINT8, a, b, mode=mode))


def select(mask: Mask, if_true: Value, if_false: Value) -> Node:
    a, b = _pair(if_true, if_false)
    a, b = (b, a) if mask.negated else (a, b)
    if b.op == "Duplicate" and (b.dtype is FLOAT32 or b.number == 0):
        return node("Select", a.dtype, mask.bits, a, constant=b.constant)
    return node("Select", a.dtype, mask.bits, a, b)


def rounded(x: Node, mode: str, dtype: DType | None = None) -> Node:
    """One Cast. `mode` is NONE, RINT, FLOOR, CEIL or TRUNC."""
    return node("Cast", dtype or x.dtype, x, mode=mode)


_EXACT = {
    (INT8, FLOAT16),
    (UINT8, FLOAT16),
    (INT16, FLOAT32),
    (FLOAT16, FLOAT32),
    (BFLOAT16, FLOAT32),
    (INT32, INT64),
}


def convert(x: Node, dtype: DType) -> Node:
    """The casts that the 910B has, one after another. An integer must fit its new type."""
    source = x.dtype
    if source is dtype:
        return x
    require_computable(source, dtype)
    if x.op == "Cast" and (x.args[0].dtype, source) in _EXACT and x.args[0].dtype is dtype:
        return x.args[0]
    if x.op == "Duplicate" and x.constant and (source, dtype) == (INT32, FLOAT32):
        return filled(x.constant.value, dtype)
    if (source, dtype) in _EXACT or (source, dtype) in ((INT64, INT32), (INT32, INT16)):
        return rounded(x, "NONE", dtype)
    if source.itemsize == 1:
        return convert(convert(x, FLOAT16), dtype)
    if source is FLOAT16 and (dtype.itemsize == 1 or dtype is INT32):
        return rounded(x, "TRUNC", dtype)
    if dtype.itemsize == 1:
        return convert(convert(x, FLOAT16), dtype)
    if source is FLOAT32 or dtype is FLOAT32:
        return rounded(x, "RINT" if dtype in FLOATS else "TRUNC", dtype)
    return convert(convert(x, FLOAT32), dtype)
