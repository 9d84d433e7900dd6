"""Symbolic integers: what a model computes, kept as a graph in which equal nodes are one object."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cost_models.ops import POWERS_OF_TWO, Bool, Int
from tiler.errors import ModelError
from tiler.ir import operations as build
from tiler.ir.node import Node, bounds
from tiler.ir.real import Real

BRANCHED_ON_A_CHOICE = (
    "a Python `if`, `and`, `or`, `min` or `max` was applied to a choice; "
    "use where, &, |, minimum or maximum, or make the choice a branch"
)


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


def integer(value: Any) -> Int:
    """`value` as an Expr or a plain int."""
    if type(value) is Expr or type(value) is int:
        return value
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    kind = "float" if isinstance(value, Real) else type(value).__name__
    raise ModelError(f"a model computes in integers, but met a {kind}")


def _both(a: Int, b: Int) -> Int:
    if type(b) is int and b > 0 and b & (b + 1) == 0:  # a mask of the low bits
        return build.mod(a, b + 1)
    return build.smaller(*_truths(a, b))


def _truths(*values: Int) -> tuple[Int, ...]:
    if any(lo < 0 or hi > 1 for lo, hi in map(bounds, values)):
        raise ModelError("& and | join conditions; on numbers, use % and //")
    return values


def _method(
    operation: Callable[[Int, Int], Int],
    real: str = "",
    *,
    swapped: bool = False,
    truth: bool = False,
) -> Callable[[Int, Any], Int]:
    """One of Expr's operators. `real` is its sign where it also takes a float."""

    def method(a: Int, b: Any) -> Int:
        if type(b) is not Expr and type(b) is not int:
            if real and isinstance(b, float | Real):
                return Real(real, b, a) if swapped else Real(real, a, b)
            b = integer(b)
        result = operation(b, a) if swapped else operation(a, b)
        return bool(result) if truth and type(result) is int else result

    return method


def _power(base: Int, exponent: Int) -> Int:
    if type(exponent) is int:
        whole = exponent >= 0
        return math.prod([base] * exponent) if whole else Real("**", base, exponent)
    if type(base) is int and base == 2:
        return build.power_of_two(exponent)
    raise ModelError("only 2 can be raised to a power that is not a constant")


def _methods(operation: Callable[[Int, Int], Int], real: str = "", **how: bool) -> tuple[Any, Any]:
    return _method(operation, real, **how), _method(operation, real, swapped=True, **how)


class Expr(Node):
    """A node that a model can compute with, by Python's operators and NumPy's functions."""

    __slots__ = ()
    scope: Scope

    __add__, __radd__ = _methods(build.add, "+")
    __sub__, __rsub__ = _methods(build.sub, "-")
    __mul__, __rmul__ = _methods(build.mul, "*")
    __pow__, __rpow__ = _methods(_power, "**")
    __truediv__, __rtruediv__ = _methods(lambda a, b: Real("/", a, b), "/")
    __floordiv__, __rfloordiv__ = _methods(build.div)
    __mod__, __rmod__ = _methods(build.mod)
    __lshift__, __rlshift__ = _methods(lambda a, b: build.mul(a, build.power_of_two(b)))
    __rshift__, __rrshift__ = _methods(lambda a, b: build.div(a, build.power_of_two(b)))
    __le__, __ge__ = _methods(build.at_most, truth=True)
    __lt__, __gt__ = _methods(build.below, truth=True)
    __eq__, __ne__ = _method(build.equal, truth=True), _method(build.unequal, truth=True)
    __and__ = __rand__ = _method(_both, truth=True)
    __or__ = __ror__ = _method(lambda a, b: build.larger(*_truths(a, b)), truth=True)
    __hash__ = None  # type: ignore[assignment]  # or `size in {4096}` would quietly be false

    def __neg__(self) -> Int:
        return build.sub(0, self)

    def __abs__(self) -> Int:
        return build.larger(self, -self)

    def __divmod__(self, other: Int) -> tuple[Int, Int]:
        return self // other, self % other

    def __bool__(self) -> bool:
        if not self.is_of_sizes:
            raise ModelError(BRANCHED_ON_A_CHOICE)
        condition = build.unequal(self, 0) if self.lo < 0 or self.hi > 1 else self
        return bool(condition) if type(condition) is int else self.scope.decide(condition)

    # `cost_models.ops` and users' models reach these through NumPy's functions.
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Int) -> Int:
        operation = _UFUNCS.get(ufunc)
        return operation(*map(integer, args)) if operation else NotImplemented

    def __array_function__(self, func: Any, types: Any, args: Sequence[Any], kwargs: Any) -> Int:
        if func is np.where:
            return build.select(*map(integer, args))
        if func is np.choose:
            table = args[1] if set(map(type, args[1])) == {int} else map(integer, args[1])
            return build.entry(args[0], *table)
        if func is np.clip:
            return build.smaller(build.larger(integer(args[0]), integer(args[1])), integer(args[2]))
        if func is np.searchsorted and args[0] is POWERS_OF_TWO:
            return build.log2_rounded_up(self)
        return NotImplemented

    @staticmethod
    def limited_product(factors: Sequence[Int], limit: int) -> Int:
        """A product of sizes. Where it passes `limit`, there is no tiling."""
        product: Int = 1
        for factor in factors:
            product = build.capped_product(product, factor, limit + 1)
        scope = next(factor.scope for factor in factors if type(factor) is Expr)
        scope.assume("tensor_size", product <= limit)
        return build.smaller(product, limit)

    def __format__(self, spec: str) -> str:
        return repr(self)  # for advice that quotes a size


_UFUNCS: dict[np.ufunc, Callable[..., Int]] = {
    np.maximum: build.larger,
    np.minimum: build.smaller,
    np.gcd: build.common_divisor,
    np.add: build.add,
    np.subtract: build.sub,
    np.multiply: build.mul,
    np.floor_divide: build.div,
    np.remainder: build.mod,
}
