"""Integer operations that give the same result on ints, NumPy arrays and symbolic expressions.

Expressions join in through NumPy's dispatch protocols. Plain ints stay plain, so they never wrap.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

# An int, an int64 array or an expression: a model must not care which, so no narrower type helps.
Int: TypeAlias = Any
Bool: TypeAlias = Any

POWERS_OF_TWO = 1 << np.arange(63, dtype=np.int64)


def ceil_div(a: Int, b: Int) -> Int:
    """`a / b` rounded up; `b` must be at least 1."""
    # Of two equal forms, the one with fewer operations on an array.
    return (a + (b - 1)) // b if type(b) is int else (a - 1) // b + 1


def round_up(a: Int, multiple: Int) -> Int:
    return (a + (multiple - 1)) // multiple * multiple


def round_down(a: Int, multiple: Int) -> Int:
    return a // multiple * multiple


def maximum(a: Int, b: Int) -> Int:
    if isinstance(a, int) and isinstance(b, int):
        return a if a > b else b
    return np.maximum(a, b)


def minimum(a: Int, b: Int) -> Int:
    if isinstance(a, int) and isinstance(b, int):
        return a if a < b else b
    return np.minimum(a, b)


def where(condition: Bool, if_true: Int, if_false: Int) -> Int:
    if isinstance(condition, int):
        return if_true if condition else if_false
    return np.where(condition, if_true, if_false)


def negate(condition: Bool) -> Bool:
    """Logical not. Python's `~True` is -2, so `~` will not do."""
    return condition == 0


def implies(premise: Bool, conclusion: Bool) -> Bool:
    return premise <= conclusion


def lookup(index: Int, table: Sequence[Int]) -> Int:
    """`table[index]`; a table that holds arrays has at most 64 entries."""
    if isinstance(index, int):
        return table[index]
    if type(index) is np.ndarray and set(map(type, table)) == {int}:
        return np.array(table)[index]
    return np.choose(index, table)


def ceil_log2(a: Int) -> Int:
    """The least `n` with `2**n >= a`."""
    if type(a) is int:
        return (a - 1).bit_length() if a > 1 else 0
    return np.searchsorted(POWERS_OF_TWO, a)


def gcd(a: Int, b: Int) -> Int:
    """`b` must be at least 1, and depend on no choice."""
    return math.gcd(a, b) if type(a) is int and type(b) is int else np.gcd(a, b)
