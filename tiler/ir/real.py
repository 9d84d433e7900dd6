"""Floating-point arithmetic on symbolic sizes, which only a struct's float field may hold."""

from collections.abc import Callable
from typing import Any, NoReturn

from tiler.errors import ModelError


def _method(op: str, *, swapped: bool = False) -> Callable[[Any, Any], "Real"]:
    return lambda a, b: Real(op, b, a) if swapped else Real(op, a, b)


class Real:
    """`a op b` in doubles. `op` is Python's operator; an operand is a number, Expr or Real.

    With the `op` "bits", it is the float32 whose bits are the integer `a`.
    """

    def __init__(self, op: str, a: Any, b: Any) -> None:
        self.op, self.a, self.b = op, a, b

    __add__, __radd__ = _method("+"), _method("+", swapped=True)
    __sub__, __rsub__ = _method("-"), _method("-", swapped=True)
    __mul__, __rmul__ = _method("*"), _method("*", swapped=True)
    __truediv__, __rtruediv__ = _method("/"), _method("/", swapped=True)
    __pow__, __rpow__ = _method("**"), _method("**", swapped=True)

    def __neg__(self) -> "Real":
        return self * -1

    def __bool__(self) -> NoReturn:
        raise ModelError("a model computes in integers, but met a float")

    def __eq__(self, other: object) -> bool:
        return bool(self)
