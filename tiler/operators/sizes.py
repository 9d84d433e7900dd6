"""Sizes that depend on a graph's dynamic dimensions, each of which is at least 1."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

from tiler.errors import InvalidRequest

_MAX_CHARACTERS = 5000  # of a size written out, which each node could double; real ones take 100

Size: TypeAlias = "int | Polynomial"
Factor: TypeAlias = "str | Quotient"
Term: TypeAlias = tuple[tuple[Factor, ...], int]  # sorted factors, and their coefficient


class Quotient(NamedTuple):
    """A division, rounded down, that does not come out even. Neither side is negative."""

    dividend: Size
    divisor: Size


@dataclass(frozen=True)
class Polynomial:
    """In a normal form, so equal sizes compare equal. What comes out constant is a plain int."""

    terms: tuple[Term, ...]

    @classmethod
    def named(cls, name: str) -> "Polynomial":
        return cls((((name,), 1),))

    def __add__(self, other: Size) -> Size:
        return _sum((*self.terms, *_terms(other)))

    def __mul__(self, other: Size) -> Size:
        return _sum((a + b, i * j) for a, i in self.terms for b, j in _terms(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _quotient(other, self)

    def __str__(self) -> str:
        return written(self)


def _terms(size: Size) -> tuple[Term, ...]:
    return size.terms if isinstance(size, Polynomial) else (((), int(size)),)


def _sum(terms: Iterable[Term]) -> Size:
    merged: Counter[tuple[Factor, ...]] = Counter()
    for factors, coefficient in terms:
        merged[tuple(sorted(factors, key=repr))] += coefficient
    kept = sorted((t for t in merged.items() if t[1]), key=lambda t: (-len(t[0]), repr(t[0])))
    if len(repr(kept)) > _MAX_CHARACTERS:
        raise InvalidRequest("dims", "a dynamic size is too involved to follow; give all sizes")
    return Polynomial(tuple(kept)) if kept and kept[0][0] else merged[()]


def _quotient(dividend: Size, divisor: Size) -> Size:
    """By long division, if that leaves nothing over."""
    result: Size = 0
    rest, (factors, coefficient) = dividend, _terms(divisor)[0]
    while rest != 0:
        leading, times = _terms(rest)[0]
        if times % coefficient or Counter(factors) - Counter(leading):
            return Polynomial((((Quotient(dividend, divisor),), 1),))
        step = _sum(
            [(tuple((Counter(leading) - Counter(factors)).elements()), times // coefficient)]
        )
        result, rest = result + step, rest - step * divisor
    return result


def at_least(size: Size, bound: Size) -> bool:
    """Whether `size >= bound` plainly holds for all dimensions. False may mean unknown."""
    terms = _terms(size - bound)
    if any(coefficient < 0 for factors, coefficient in terms if factors):
        return False
    return sum(c for factors, c in terms if all(isinstance(f, str) for f in factors)) >= 0


def magnitude(size: Size) -> Size:
    """At least `abs(size)`, for all dimensions."""
    if not isinstance(size, Polynomial):
        return abs(int(size))
    return _sum((factors, abs(coefficient)) for factors, coefficient in size.terms)


def value_of(size: Size, dims: Mapping[str, Size]) -> Any:
    """With `dims` in place of those names. It is an int if they are ints and leave none out."""

    def factor(of: Factor) -> Size:
        if isinstance(of, str):
            return dims[of] if of in dims else Polynomial.named(of)
        return value_of(of.dividend, dims) // (value_of(of.divisor, dims) or 1)  # type: ignore[no-any-return]

    terms: list[Any] = [
        [coefficient, *map(factor, factors)] for factors, coefficient in _terms(size)
    ]
    return sum(map(prod, terms))


def names_in(size: Size) -> set[str]:
    factors = [factor for factors, _ in _terms(size) for factor in factors]
    inner = (names_in(side) for f in factors if isinstance(f, Quotient) for side in f)
    return {factor for factor in factors if isinstance(factor, str)}.union(*inner)


def written(size: Size, name: Callable[[str], str] = str, quotient: str = "(({}) // ({}))") -> str:
    """As an expression, with each dimension's `name` and in the form `quotient` for divisions."""

    def term(factors: tuple[Factor, ...], coefficient: int) -> str:
        texts = [
            name(f)
            if isinstance(f, str)
            else quotient.format(*(written(x, name, quotient) for x in f))
            for f in factors
        ]
        return "*".join([str(coefficient)] * (coefficient != 1 or not factors) + texts)

    return " + ".join(term(*each) for each in _terms(size)).replace("+ -", "- ")


def slice_start(start: Size, size: Size) -> Size:
    """Where a forward slice starts in an axis. A negative bound counts from the end."""
    start = start + size if at_least(-1, start) else start
    return 0 if at_least(0, start) else size if at_least(start, size) else start
