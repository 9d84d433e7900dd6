"""Extents, strides and offsets, as polynomials in the request's sizes d0, d1, ...

They are kept in one normal form, so two that are equal for every shape compare as equal.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from cost_models.ops import Int

_MAX_TEXT = 4000


class Refusal(Exception):
    """Why a formula cannot be built. Whoever knows the place turns it into an InvalidRequest."""


class Factor(NamedTuple):
    """`shape[axis]`, or else `dividend // divisor`."""

    text: str
    axis: int = -1
    dividend: "Size | None" = None
    divisor: int = 1

    def value(self, shape: Sequence[Int]) -> Int:
        if self.dividend is None:
            return shape[self.axis]
        return self.dividend.value(shape) // self.divisor


Product: TypeAlias = tuple[Factor, ...]


@dataclass(frozen=True)
class Size:
    text: str
    terms: tuple[tuple[Product, int], ...] = field(compare=False)

    @staticmethod
    def of(value: "Size | int") -> "Size":
        return value if isinstance(value, Size) else _sum([((), value)])

    @staticmethod
    def named(axis: int) -> "Size":
        return _sum([((Factor(f"d{axis}", axis),), 1)])

    @property
    def constant(self) -> int | None:
        if any(factors for factors, _ in self.terms):
            return None
        return sum(times for _, times in self.terms)

    @property
    def axis(self) -> int | None:
        """`n`, if this is just `dn`."""
        return int(self.text[1:]) if self.text[0] == "d" and self.text[1:].isdigit() else None

    @property
    def axes(self) -> set[int]:
        """Each `n` whose `dn` it depends on."""
        factors = [factor for product, _ in self.terms for factor in product]
        return {n for f in factors for n in (f.dividend.axes if f.dividend else [f.axis])}

    def value(self, shape: Sequence[Int]) -> Int:
        total: Int = None
        for factors, times in self.terms:
            product: Int = None if factors and times == 1 else times
            for factor in factors:
                product = factor.value(shape) if product is None else product * factor.value(shape)
            total = product if total is None else total + product
        return 0 if total is None else total

    def __add__(self, other: "Size | int") -> "Size":
        return _sum(self.terms + Size.of(other).terms)

    def __sub__(self, other: "Size | int") -> "Size":
        return self + Size.of(other) * -1

    def __mul__(self, other: "Size | int") -> "Size":
        return _sum(
            (tuple(sorted(ours + theirs, key=lambda factor: factor.text)), a * b)
            for ours, a in self.terms
            for theirs, b in Size.of(other).terms
        )

    def __floordiv__(self, divisor: int) -> "Size":
        if self.constant is not None or all(times % divisor == 0 for _, times in self.terms):
            return _sum((factors, times // divisor) for factors, times in self.terms)
        dividend = self.text if self.axis is not None else f"({self.text})"
        return _sum([((Factor(f"({dividend} // {divisor})", -1, self, divisor),), 1)])

    def __repr__(self) -> str:
        return self.text


def _sum(terms: Iterable[tuple[Product, int]]) -> Size:
    totals: Counter[Product] = Counter()
    for factors, times in terms:
        totals[factors] += times
    kept = sorted(
        ((factors, times) for factors, times in totals.items() if times),
        key=lambda term: (term[1] < 0, -len(term[0]), [factor.text for factor in term[0]]),
    )
    products = (
        " * ".join([str(times)] * (times != 1 or not factors) + [f.text for f in factors])
        for factors, times in kept
    )
    text = " + ".join(products).replace("+ -1 * ", "- ").replace("+ -", "- ") or "0"
    if len(text) > _MAX_TEXT or any(abs(times) >> 62 for _, times in kept):
        raise Refusal("a size is too large or too involved")
    return Size(text, tuple(kept))


ZERO, ONE = Size.of(0), Size.of(1)
Dims: TypeAlias = tuple[Size, ...]


class Condition(NamedTuple):
    """`left == right` or `left <= right` must hold, or else `problem`, which shows both."""

    left: Size
    equal: bool
    right: Size
    problem: str
    place: str

    def explain(self, left: object, right: object) -> str:
        return self.place + self.problem.format(left, right)


def product(sizes: Iterable[Size]) -> Size:
    total = ONE
    for size in sizes:
        total *= size
    return total


def strides_of(shape: Dims) -> Dims:
    """Of a contiguous tensor, in elements, with 0 along an axis that broadcasts."""
    return tuple(ZERO if size == ONE else product(shape[i + 1 :]) for i, size in enumerate(shape))
