"""Symbolic integers: what a model computes, kept as a graph in which equal nodes are one object.

Each node knows the least and the most that it can be, and is simplified as it is built. A constant
stays a plain int, and a truth is 0 or 1. `exact.py` says what each operation means.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cost_models.ops import POWERS_OF_TWO, Bool, Int
from tiler.errors import ModelError
from tiler.ir.real import Real

BRANCHED_ON_A_CHOICE = (
    "a Python `if`, `and`, `or`, `min` or `max` was applied to a choice; "
    "use where, &, |, minimum or maximum, or make the choice a branch"
)
INT64_MAX = (1 << 63) - 1
MAX_SHIFT = 62


class Scope:
    """The nodes of one graph. A `parameter` is a variable that a request sets, such as a size."""

    def __init__(self) -> None:
        self.nodes: dict[tuple[Any, ...], Expr] = {}
        self.parameters = 0  # as bits of `Expr.inputs`
        self._variables = 0

    def variable(self, label: str, lo: int, hi: int) -> "Expr":
        key = "var", label, lo, hi
        if key not in self.nodes:
            self.nodes[key] = Expr(self, "var", (), lo, hi, 1 << self._variables)
            self.nodes[key].label = label
            self._variables += 1
        return self.nodes[key]

    def parameter(self, label: str, lo: int, hi: int) -> "Expr":
        variable = self.variable(label, lo, hi)
        self.parameters |= variable.inputs
        return variable

    def decide(self, condition: "Expr", *, optional: bool = False) -> bool:
        """What a Python `if` on parameters sees. A trace overrides it, to follow both ways."""
        raise ModelError(BRANCHED_ON_A_CHOICE)

    def assume(self, rule: str, holds: Bool) -> None:
        """Notes a limit on the parameters, outside of which there is no tiling."""


def bounds(value: Int) -> tuple[int, int]:
    return (value.lo, value.hi) if type(value) is Expr else (value, value)


def inputs_of(value: Int) -> int:
    return value.inputs if type(value) is Expr else 0


def integer(value: Any) -> Int:
    """`value` as an Expr or a plain int."""
    if type(value) is Expr or type(value) is int:
        return value
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    kind = "float" if isinstance(value, Real) else type(value).__name__
    raise ModelError(f"a model computes in integers, but met a {kind}")


def _node(op: str, args: tuple[Int, ...], lo: int, hi: int) -> Int:
    if lo == hi:
        return lo
    key, inputs = [op], 0
    for arg in args:
        if type(arg) is Expr:
            key.append(arg.name)
            inputs |= arg.inputs
            scope = arg.scope
        else:
            key.append(arg)
    known = scope.nodes.get(name := tuple(key))
    if known is None:
        known = scope.nodes[name] = Expr(scope, op, args, lo, hi, inputs)
    return known


def _constant_of(a: Int, op: str) -> int | None:
    """The `c` of an `a` that is `x op c`."""
    return a.args[1] if type(a) is Expr and a.op == op and type(a.args[1]) is int else None


def _ordered(a: Int, b: Int) -> tuple[Int, Int]:
    """The operands of a commutative operation: a constant last, and else the older first."""
    return (b, a) if type(a) is int or (type(b) is Expr and b.number < a.number) else (a, b)


def add(a: Int, b: Int) -> Int:
    a, b = _ordered(a, b)
    if type(b) is Expr:
        return _node("add", (a, b), a.lo + b.lo, a.hi + b.hi)
    if type(a) is int:
        return a + b
    if c := _constant_of(a, "add"):
        a, b = a.args[0], b + c
    return _node("add", (a, b), a.lo + b, a.hi + b) if b else a


def sub(a: Int, b: Int) -> Int:
    if type(b) is int:
        return add(a, -b)
    lo, hi = bounds(a)
    return 0 if a is b else _node("sub", (a, b), lo - b.hi, hi - b.lo)


def mul(a: Int, b: Int) -> Int:
    a, b = _ordered(a, b)
    if type(a) is int:
        return a * b
    if type(b) is Expr:
        corners = a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi
        return _node("mul", (a, b), min(corners), max(corners))
    if c := _constant_of(a, "mul"):
        a, b = a.args[0], b * c
    if b == 1:
        return a
    return _node("mul", (a, b), *((a.lo * b, a.hi * b) if b > 0 else (a.hi * b, a.lo * b)))


def div(a: Int, b: Int) -> Int:
    (a_lo, a_hi), (least, most) = bounds(a), bounds(b)
    if least < 0 and most <= 0:  # as in `-(a // -b)`, Python's way to round up
        return div(sub(0, a), sub(0, b))
    if most <= 1:
        return a
    if type(b) is int:
        if c := _constant_of(a, "div"):
            return div(a.args[0], b * c)
        if (c := _constant_of(a, "mul")) and (shared := math.gcd(b, c)) > 1:
            return div(mul(a.args[0], c // shared), b // shared)
    least = max(least, 1)
    lo, hi = a_lo // (most if a_lo > 0 else least), a_hi // (least if a_hi > 0 else most)
    return _node("div", (a, b), lo, hi)


def mod(a: Int, b: Int) -> Int:
    (a_lo, a_hi), (least, most) = bounds(a), bounds(b)
    if least < 0 and most <= 0:
        return sub(0, mod(sub(0, a), sub(0, b)))
    if most <= 1 or (type(b) is int and (_constant_of(a, "mul") or 1) % b == 0):
        return 0
    if type(a) is int and type(b) is int:
        return a % b
    if a_lo >= 0 and a_hi < least:
        return a
    return _node("mod", (a, b), 0, min(most - 1, a_hi) if a_lo >= 0 else most - 1)


def smaller(a: Int, b: Int) -> Int:
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a), bounds(b)
    if a is b or a_hi <= b_lo:
        return a
    return b if b_hi <= a_lo else _node("min", _ordered(a, b), min(a_lo, b_lo), min(a_hi, b_hi))


def larger(a: Int, b: Int) -> Int:
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a), bounds(b)
    if a is b or a_lo >= b_hi:
        return a
    return b if b_lo >= a_hi else _node("max", _ordered(a, b), max(a_lo, b_lo), max(a_hi, b_hi))


def at_most(a: Int, b: Int) -> Int:
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a), bounds(b)
    if (a_lo, a_hi, b_lo, b_hi) == (1, 1, 0, 1):
        return b
    return 1 if a is b else _node("le", (a, b), int(a_hi <= b_lo), int(a_lo <= b_hi))


def below(a: Int, b: Int) -> Int:
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a), bounds(b)
    if (a_lo, a_hi, b_lo, b_hi) == (0, 0, 0, 1):
        return b
    return 0 if a is b else _node("lt", (a, b), int(a_hi < b_lo), int(a_lo < b_hi))


def equal(a: Int, b: Int) -> Int:
    a, b = _ordered(a, b)
    if type(a) is int or a is b:
        return int(a is b or a == b)
    lo, hi = bounds(b)
    if (a.lo, a.hi, lo, hi) == (0, 1, 1, 1):
        return a
    if (lo, hi) == (0, 0) and a.op in ("le", "lt"):
        return (below if a.op == "le" else at_most)(*a.args[::-1])
    return _node("eq", (a, b), 0, int(a.lo <= hi and lo <= a.hi))


def unequal(a: Int, b: Int) -> Int:
    return equal(equal(a, b), 0)


def select(condition: Int, a: Int, b: Int) -> Int:
    if type(condition) is Expr and (condition.lo < 0 or condition.hi > 1):
        condition = unequal(condition, 0)
    if type(condition) is int:
        return a if condition else b
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a), bounds(b)
    return a if a is b else _node("where", (condition, a, b), min(a_lo, b_lo), max(a_hi, b_hi))


def constant_entry(index: Int, table: tuple[int, ...]) -> Int:
    first, last = (min(max(end, 0), len(table) - 1) for end in bounds(index))
    table = table[first : last + 1]
    return _node("table", (sub(index, first), table), min(table), max(table))


def entry(index: Int, *table: Int) -> Int:
    if set(map(type, table)) == {int}:
        return constant_entry(index, table)
    first, last = (min(max(end, 0), len(table) - 1) for end in bounds(index))
    if all(each is table[first] for each in table[first : last + 1]):
        return table[first]
    if last == first + 1:
        return select(below(first, index), table[last], table[first])
    lows, highs = zip(*map(bounds, table[first : last + 1]), strict=True)
    return _node("lookup", (index, *table[: last + 1]), min(lows), max(highs))


def power_of_two(exponent: Int) -> Int:
    lo, hi = (1 << min(max(end, 0), MAX_SHIFT) for end in bounds(exponent))
    return _node("exp2", (exponent,), lo, hi)


def log2_rounded_up(a: Int) -> Int:
    lo, hi = (min(max(end - 1, 0), INT64_MAX).bit_length() for end in bounds(a))
    return _node("log2", (a,), lo, hi)


def common_divisor(a: Int, b: Int) -> Int:
    if bounds(b)[0] < 1 or (type(b) is Expr and not b.is_of_sizes):
        raise ModelError("gcd's second argument must be positive, and depend on no choice")
    if type(a) is int and type(b) is int:
        return math.gcd(a, b)
    return _node("gcd", (a, b), 1, bounds(b)[1])


def capped_product(a: Int, b: Int, cap: int) -> Int:
    """`min(a * b, cap)` of positive numbers, which cannot overflow."""
    (a_lo, a_hi), (b_lo, b_hi) = bounds(a), bounds(b)
    if a_hi * b_hi <= INT64_MAX:
        return smaller(mul(a, b), cap)
    return _node("capped", (a, b, cap), min(a_lo * b_lo, cap), cap)


def mixed(digest: Int, value: Int) -> Int:
    """A 64-bit hash, with `value` mixed in. What all candidates share adds nothing to it."""
    if type(value) is int or value.is_of_sizes:
        return digest
    return _node("mix", (digest, value), -INT64_MAX - 1, INT64_MAX)


def _both(a: Int, b: Int) -> Int:
    if type(b) is int and b > 0 and b & (b + 1) == 0:  # a mask of the low bits
        return mod(a, b + 1)
    return smaller(*_truths(a, b))


def _truths(*values: Int) -> tuple[Int, ...]:
    if any(lo < 0 or hi > 1 for lo, hi in map(bounds, values)):
        raise ModelError("& and | join conditions; on numbers, use % and //")
    return values


def _method(
    build: Callable[[Int, Int], Int], real: str = "", *, swapped: bool = False, truth: bool = False
) -> Callable[[Int, Any], Int]:
    """One of Expr's operators. `real` is its sign where it also takes a float."""

    def method(a: Int, b: Any) -> Int:
        if type(b) is not Expr and type(b) is not int:
            if real and isinstance(b, float | Real):
                return Real(real, b, a) if swapped else Real(real, a, b)
            b = integer(b)
        result = build(b, a) if swapped else build(a, b)
        return bool(result) if truth and type(result) is int else result

    return method


def _power(base: Int, exponent: Int) -> Int:
    if type(exponent) is int:
        whole = exponent >= 0
        return math.prod([base] * exponent) if whole else Real("**", base, exponent)
    if type(base) is int and base == 2:
        return power_of_two(exponent)
    raise ModelError("only 2 can be raised to a power that is not a constant")


def _methods(build: Callable[[Int, Int], Int], real: str = "", **how: bool) -> tuple[Any, Any]:
    return _method(build, real, **how), _method(build, real, swapped=True, **how)


class Expr:
    """A variable (`op` is "var", and it has a `label`) or an operation on `args`.

    `inputs` has a bit for each variable that it depends on. `number` counts up from the first node
    of its scope, so operands come before their users.
    """

    __slots__ = ("args", "hi", "inputs", "label", "lo", "name", "number", "op", "scope")
    label: str

    def __init__(
        self, scope: Scope, op: str, args: tuple[Int, ...], lo: int, hi: int, inputs: int
    ) -> None:
        self.scope, self.op, self.args = scope, op, args
        self.lo, self.hi, self.inputs = lo, hi, inputs
        self.number = len(scope.nodes)
        self.name = f"v{self.number}"

    __add__, __radd__ = _methods(add, "+")
    __sub__, __rsub__ = _methods(sub, "-")
    __mul__, __rmul__ = _methods(mul, "*")
    __pow__, __rpow__ = _methods(_power, "**")
    __truediv__, __rtruediv__ = _methods(lambda a, b: Real("/", a, b), "/")
    __floordiv__, __rfloordiv__ = _methods(div)
    __mod__, __rmod__ = _methods(mod)
    __lshift__, __rlshift__ = _methods(lambda a, b: mul(a, power_of_two(b)))
    __rshift__, __rrshift__ = _methods(lambda a, b: div(a, power_of_two(b)))
    __le__, __ge__ = _methods(at_most, truth=True)
    __lt__, __gt__ = _methods(below, truth=True)
    __eq__, __ne__ = _method(equal, truth=True), _method(unequal, truth=True)
    __and__ = __rand__ = _method(_both, truth=True)
    __or__ = __ror__ = _method(lambda a, b: larger(*_truths(a, b)), truth=True)
    __hash__ = None  # type: ignore[assignment]  # or `size in {4096}` would quietly be false

    def __neg__(self) -> Int:
        return sub(0, self)

    def __abs__(self) -> Int:
        return larger(self, -self)

    def __divmod__(self, other: Int) -> tuple[Int, Int]:
        return self // other, self % other

    @property
    def is_of_sizes(self) -> bool:
        """Whether it depends on parameters alone, and so is the same for all candidates."""
        return not self.inputs & ~self.scope.parameters

    def __bool__(self) -> bool:
        if not self.is_of_sizes:
            raise ModelError(BRANCHED_ON_A_CHOICE)
        condition = unequal(self, 0) if self.lo < 0 or self.hi > 1 else self
        return bool(condition) if type(condition) is int else self.scope.decide(condition)

    # `cost_models.ops` and users' models reach these through NumPy's functions.
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Int) -> Int:
        build = _UFUNCS.get(ufunc)
        return build(*map(integer, args)) if build else NotImplemented

    def __array_function__(self, func: Any, types: Any, args: Sequence[Any], kwargs: Any) -> Int:
        if func is np.where:
            return select(*map(integer, args))
        if func is np.choose:
            table = args[1] if set(map(type, args[1])) == {int} else map(integer, args[1])
            return entry(args[0], *table)
        if func is np.clip:
            return smaller(larger(integer(args[0]), integer(args[1])), integer(args[2]))
        if func is np.searchsorted and args[0] is POWERS_OF_TWO:
            return log2_rounded_up(self)
        return NotImplemented

    @staticmethod
    def limited_product(factors: Sequence[Int], limit: int) -> Int:
        """A product of sizes. Where it passes `limit`, there is no tiling."""
        product: Int = 1
        for factor in factors:
            product = capped_product(product, factor, limit + 1)
        scope = next(factor.scope for factor in factors if type(factor) is Expr)
        scope.assume("tensor_size", product <= limit)
        return smaller(product, limit)

    def __format__(self, spec: str) -> str:
        return repr(self)  # for advice that quotes a size

    def __repr__(self) -> str:
        return self.label if self.op == "var" else f"<{self.op} in {self.lo}..{self.hi}>"


_UFUNCS: dict[np.ufunc, Callable[..., Int]] = {
    np.maximum: larger,
    np.minimum: smaller,
    np.gcd: common_divisor,
    np.add: add,
    np.subtract: sub,
    np.multiply: mul,
    np.floor_divide: div,
    np.remainder: mod,
}

# What builds each operation.
BUILDERS: dict[str, Callable[..., Int]] = {
    "add": add,
    "sub": sub,
    "mul": mul,
    "div": div,
    "mod": mod,
    "min": smaller,
    "max": larger,
    "le": at_most,
    "lt": below,
    "eq": equal,
    "where": select,
    "lookup": entry,
    "exp2": power_of_two,
    "log2": log2_rounded_up,
    "gcd": common_divisor,
    "table": constant_entry,
    "capped": capped_product,
    "mix": mixed,
}
