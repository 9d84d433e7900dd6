"""Symbolic integers that know their bounds: what a model computes, kept as a graph."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cost_models.ops import Int, lookup
from tiler.errors import ModelError

BRANCHED_ON_A_CHOICE = (
    "a Python `if`, `and`, `or`, `min` or `max` was applied to a choice; "
    "use where, &, |, minimum or maximum, or make the choice a branch"
)

# What each operation means. Division rounds down, as in Python, and takes a positive divisor.
MEANING: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a // max(b, 1),
    "mod": lambda a, b: a % max(b, 1),
    "max": max,
    "min": min,
    "le": lambda a, b: int(a <= b),
    "eq": lambda a, b: int(a == b),
    "where": lambda condition, a, b: a if condition else b,
    "lookup": lambda index, *table: table[min(max(index, 0), len(table) - 1)],
}


def bounds(value: Int) -> tuple[int, int]:
    return (value.lo, value.hi) if isinstance(value, Expr) else (value, value)


def _result_bounds(op: str, ranges: list[tuple[int, int]]) -> tuple[int, int]:
    if op in ("where", "lookup"):
        return min(lo for lo, _ in ranges[1:]), max(hi for _, hi in ranges[1:])
    (a_lo, a_hi), (b_lo, b_hi) = ranges
    if op == "mod":
        return 0, max(min(b_hi - 1, a_hi if a_lo >= 0 else b_hi), 0)
    if op == "eq":
        return 0, int(a_lo <= b_hi and b_lo <= a_hi)
    # The others are monotone in each argument, so their extremes lie at the corners.
    corners = [MEANING[op](a, b) for a in (a_lo, a_hi) for b in (b_lo, b_hi)]
    return min(corners), max(corners)


def apply(op: str, *args: Int) -> Int:
    """The expression for `op`, or something simpler that is always equal to it."""
    for arg in args:
        if not isinstance(arg, Expr | int | np.integer):
            raise ModelError(f"a model computes in integers, but met a {type(arg).__name__}")
    args = tuple(arg if isinstance(arg, Expr) else int(arg) for arg in args)
    ranges = [bounds(arg) for arg in args]
    a, b = args[:2]
    if op in ("le", "eq") and a is b:
        return True
    if op in ("add", "sub", "mul", "div"):
        neutral = (1, 1) if op in ("mul", "div") else (0, 0)
        if ranges[1] == neutral:
            return a
        if ranges[0] == neutral and op in ("add", "mul"):
            return b
    if op in ("max", "min"):
        for low, high in ((a, b), (b, a)):
            if bounds(low)[1] <= bounds(high)[0]:
                return high if op == "max" else low
    lo, hi = _result_bounds(op, ranges)
    if lo == hi:
        return bool(lo) if op in ("le", "eq") else lo
    return Expr(op, args, lo, hi)


def _binary(op: str, *, swapped: bool = False) -> Callable[[Int, Int], Int]:
    return lambda a, b: apply(op, b, a) if swapped else apply(op, a, b)


def _logical(op: str) -> Callable[[Int, Int], Int]:
    def method(a: Int, b: Int) -> Int:
        result = apply(op, a, b)
        return result if isinstance(result, Expr) else bool(result)

    return method


@dataclass(frozen=True)
class Ratio:
    """`a / b`, which can only be the value of a float field."""

    a: Int
    b: Int


class Expr:
    """A variable (`op` is "var" and `args` holds its name) or an operation. A truth is 0 or 1."""

    __slots__ = ("args", "hi", "lo", "op")

    def __init__(self, op: str, args: tuple[Any, ...], lo: int, hi: int) -> None:
        self.op, self.args, self.lo, self.hi = op, args, lo, hi

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swapped=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swapped=True)
    __floordiv__, __rfloordiv__ = _binary("div"), _binary("div", swapped=True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", swapped=True)
    __le__, __ge__ = _binary("le"), _binary("le", swapped=True)
    __and__ = __rand__ = _logical("min")
    __or__ = __ror__ = _logical("max")
    __hash__ = None  # type: ignore[assignment]  # or `size in {4096}` would quietly be false

    def __truediv__(self, other: Int) -> "Ratio":
        return Ratio(self, other)

    def __rtruediv__(self, other: float) -> "Ratio":
        return Ratio(other, self)

    def __eq__(self, other: Int) -> Int:
        return apply("eq", self, other)

    def __ne__(self, other: Int) -> Int:
        return (self == other) == 0

    def __lt__(self, other: Int) -> Int:
        return self + 1 <= other

    def __gt__(self, other: Int) -> Int:
        return self - 1 >= other

    def __neg__(self) -> Int:
        return 0 - self

    def __rlshift__(self, base: int) -> Int:
        return apply("lookup", self, *(base << shift for shift in range(min(self.hi, 62) + 1)))

    def __bool__(self) -> bool:
        raise ModelError(BRANCHED_ON_A_CHOICE)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Int) -> Int:
        if ufunc is np.gcd:
            return lookup(self % args[1], [math.gcd(rest, args[1]) for rest in range(args[1])])
        op = {"maximum": "max", "minimum": "min"}.get(ufunc.__name__)
        return apply(op, *args) if op else NotImplemented

    def __array_function__(self, func: Any, types: Any, args: Sequence[Any], kwargs: Any) -> Int:
        if func is np.where:
            condition, a, b = args
            return apply("where", *args) if isinstance(condition, Expr) else a if condition else b
        if func is np.choose:
            return apply("lookup", args[0], *args[1])
        if func is np.searchsorted:
            return sum(self > step for step in args[0].tolist() if step < self.hi)
        return NotImplemented

    @staticmethod
    def limited_product(factors: Sequence[Int], limit: int) -> "Expr":
        """A product of sizes, which ends generated code with "no tiling" if it passes `limit`."""
        return Expr("product", (limit, *factors), math.prod(bounds(f)[0] for f in factors), limit)

    def __repr__(self) -> str:
        return str(self.args[0]) if self.op == "var" else f"<{self.op} in {self.lo}..{self.hi}>"
