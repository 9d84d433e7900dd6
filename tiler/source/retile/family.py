"""The cases of an operator that differ only in size."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from tiler.errors import TilerError
from tiler.source.case import Case, Dims, Side
from tiler.source.operator import Operator

# Sizes at which a family is tried out. The first has small factors, so it has many shapes.
_SIZE, _OTHER_SIZE = 3 * 5 * 2048, 7 * 1024
_SHAPES = ((3, 5, 2048), (2048, 15))


@dataclass(frozen=True)
class Family:
    """`base` with any number of rows. A size counts the elements of the leading tensor.

    It is `flat` if the operator sees only that count, as an elementwise one does. Its rows are
    then single elements, and it holds shapes of every rank.
    """

    operator: Operator
    base: Case
    flat: bool

    @property
    def row(self) -> int:
        return self.base.leading.elements // self.base.shape[0] if self.base.shape else 1

    @property
    def has_an_empty_tensor(self) -> bool:
        return not all(tensor.elements for tensor in self.base.tensors())

    def at(self, size: int) -> Case:
        """With as many whole rows as `size` holds, and at least one."""
        return self.operator.resized(self.base, max(size // self.row, 1))

    def holds(self, case: Case) -> bool:
        with suppress(TilerError):
            own = self.at(case.leading.elements) if self.base.shape else self.base
            return case == (reshaped(own, case.shape) if self.flat else own)
        return False

    def __str__(self) -> str:
        dtypes = dict.fromkeys(tensor.dtype.name for tensor in self.base.tensors())
        dims = "" if self.flat else f" [{', '.join(['N', *map(str, self.base.shape[1:])])}]"
        return "/".join(dtypes) + dims


def family_of(operator: Operator, case: Case) -> Family:
    with suppress(TilerError):
        flat = Family(operator, reshaped(case, (_SIZE,)), flat=True)
        if flat.holds(case) and _sees_only_the_count(flat):
            return flat
    return Family(operator, case, flat=False)


def guessed_families(operator: Operator, combination: int) -> Iterator[Family]:
    """The likeliest families with these dtypes, a flat one first. Raises Refused for none."""
    flat = []
    with suppress(TilerError):
        family = family_of(operator, next(operator.guesses({"shape": [_SIZE]}, combination)))
        flat = [family] if family.flat else []
    others = (family_of(operator, case) for case in operator.guesses({}, combination))
    return chain(flat, others)


def reshaped(case: Case, shape: Dims) -> Case:
    """`case`, with `shape` for each tensor that has the leading one's."""

    def side(ports: Side) -> Side:
        return tuple(
            tuple(t._replace(shape=shape) if t.shape == case.shape else t for t in tensors)
            for tensors in ports
        )

    return replace(case, inputs=side(case.inputs), outputs=side(case.outputs))


def _sees_only_the_count(family: Family) -> bool:
    operator, base = family.operator, family.base
    if family.at(_OTHER_SIZE) != reshaped(base, (_OTHER_SIZE,)):
        return False
    tiled = operator.tile(base)
    for case in (reshaped(base, shape) for shape in _SHAPES):
        # A struct may hold the dimensions for a broadcast, and make no use of them otherwise.
        if (other := operator.tile(case)).launch != tiled.launch:
            a, b = (
                operator.run(*it, values=True, twice=False) for it in ((base, tiled), (case, other))
            )
            same = (np.array_equal(a.outputs[n].ravel(), b.outputs[n].ravel()) for n in a.outputs)
            if not (a.verdict.ok and b.verdict.ok and a.time_us == b.time_us and all(same)):
                return False
    return True
