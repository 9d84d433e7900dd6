"""Builds each operation's node, simplified as far as its operands' bounds allow.

A constant stays a plain int, and a truth is 0 or 1. `exact.py` says what each operation means.
"""

import math
from collections.abc import Callable

from cost_models.ops import Int
from tiler.errors import ModelError
from tiler.ir.node import INT64_MAX, MAX_SHIFT, Node, bounds


def _node(op: str, args: tuple[Int, ...], lo: int, hi: int) -> Int:
    if lo == hi:
        return lo
    key, inputs = [op], 0
    for arg in args:
        if isinstance(arg, Node):
            key.append(arg.name)
            inputs |= arg.inputs
            scope, kind = arg.scope, type(arg)
        else:
            key.append(arg)
    known = scope.nodes.get(name := tuple(key))
    if known is None:
        known = scope.nodes[name] = kind(scope, op, args, lo, hi, inputs)
    return known


def _constant_of(a: Int, op: str) -> int | None:
    """The `c` of an `a` that is `x op c`."""
    return a.args[1] if isinstance(a, Node) and a.op == op and type(a.args[1]) is int else None


def _ordered(a: Int, b: Int) -> tuple[Int, Int]:
    """The operands of a commutative operation: a constant last, and else the older first."""
    return (b, a) if type(a) is int or (isinstance(b, Node) and b.number < a.number) else (a, b)


def add(a: Int, b: Int) -> Int:
    a, b = _ordered(a, b)
    if isinstance(b, Node):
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
    if isinstance(b, Node):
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
    if isinstance(condition, Node) and (condition.lo < 0 or condition.hi > 1):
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
    if bounds(b)[0] < 1 or (isinstance(b, Node) and not b.is_of_sizes):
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
