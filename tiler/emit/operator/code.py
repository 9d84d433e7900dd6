"""Integer expressions as C++ text, which the same operations build as they do ints or arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

_ATOM, _PRODUCT, _SUM, _COMPARISON, _AND = range(5)


class Code:
    """An int64_t or a bool. `binding` says how loosely its outermost operator binds."""

    def __init__(self, text: str, binding: int = _ATOM, *, subtracts: bool = False) -> None:
        self.text, self.binding, self.subtracts = text, binding, subtracts

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        raise TypeError(f"{self.text} is known only when the kernel runs")

    def __add__(self, other: Any) -> Any:
        if type(other) is int and other <= 0:
            return self - -other
        return _joined(self, "+", other, _SUM)

    def __radd__(self, other: int) -> Any:
        return self + other

    def __sub__(self, other: Any) -> Any:
        return self if _is(other, 0) else _joined(self, "-", other, _SUM)

    def __rsub__(self, other: int) -> Any:
        return _joined(other, "-", self, _SUM)

    def __mul__(self, other: Any) -> Any:
        if _is(other, 0) or _is(other, 1):
            return self if other else 0
        return _joined(self, "*", other, _PRODUCT)

    __rmul__ = __mul__

    def __floordiv__(self, other: Any) -> Any:
        if _is(other, 1):
            return self
        if self.subtracts and type(other) is int:  # C++ rounds a negative quotient up
            return Code(f"FloorDiv({self}, {other})", subtracts=True)
        return _joined(self, "/", other, _PRODUCT)

    def __rfloordiv__(self, other: int) -> Any:
        return _joined(other, "/", self, _PRODUCT) if other else 0

    def __mod__(self, other: Any) -> Any:
        return 0 if _is(other, 1) else _joined(self, "%", other, _PRODUCT)

    def __and__(self, other: Any) -> Any:
        return (other and self) if type(other) is bool else _joined(self, "&&", other, _AND)

    __rand__ = __and__

    def __eq__(self, other: Any) -> Any:
        if self.binding >= _COMPARISON and _is(other, 0):
            return Code(f"!({self})")
        return _joined(self, "==", other, _COMPARISON)

    def __lt__(self, other: Any) -> Any:
        return _joined(self, "<", other, _COMPARISON)

    def __le__(self, other: Any) -> Any:
        return _joined(self, "<=", other, _COMPARISON)

    def __ge__(self, other: Any) -> Any:
        return _joined(self, ">=", other, _COMPARISON)

    def __gt__(self, other: Any) -> Any:
        return _joined(self, ">", other, _COMPARISON)

    def __array_ufunc__(self, function: np.ufunc, method: str, a: Any, b: Any) -> "Code":
        name = {"minimum": "Least", "maximum": "Greatest"}[function.__name__]
        return Code(f"{name}({a}, {b})")

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, keywords: Any
    ) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, if_true, if_false = arguments
        if str(if_true) == str(if_false):
            return if_true
        return Code(f"({condition} ? {if_true} : {if_false})")


def _is(value: Any, number: int) -> bool:
    return type(value) is int and value == number


def _joined(a: Any, sign: str, b: Any, binding: int) -> Code:
    def bracketed(value: Any, loosest: int) -> str:
        loose = isinstance(value, Code) and value.binding > loosest
        return f"({value})" if loose else str(value)

    right = bracketed(b, binding if sign in ("+", "&&") else binding - 1)
    negative = any(v.subtracts if isinstance(v, Code) else v < 0 for v in (a, b))
    text = f"{bracketed(a, binding)} {sign} {right}"
    return Code(text, binding, subtracts=negative or sign == "-")
