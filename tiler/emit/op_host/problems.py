"""Groups the cases whose problems differ only in their sizes, so that one search serves them all.

A problem may be any object, so pickle takes it apart and puts it together again.
"""

import io
import pickle
from collections import defaultdict
from collections.abc import Hashable, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from cost_models.ops import Int, minimum
from tiler.emit.op_host.forms import Case
from tiler.emit.op_host.sources import USUAL_RANK
from tiler.errors import InvalidRequest
from tiler.ir.expr import Expr
from tiler.ir.node import bounds
from tiler.modelling.dtypes import DType
from tiler.modelling.structs import Struct
from tiler.modelling.values import MAX_ELEMENTS

MAX_SEARCHES = 96  # each takes a compiler 0.2 to 2 s
_NUMBER, _OBJECT = 0, 1


class Parts(NamedTuple):
    """A pickled problem, `outline`, with its integers and shared `objects` taken out in order."""

    outline: bytes
    objects: tuple[Hashable, ...]
    numbers: Sequence[Int]

    @classmethod
    def of(cls, problem: Any) -> "Parts":
        objects, numbers, stream = [], [], io.BytesIO()

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: Any) -> int | None:
                if type(part) is int or type(part) is Expr:
                    numbers.append(part)
                    return _NUMBER
                is_plain_function = isinstance(part, FunctionType) and not part.__closure__
                if is_plain_function or isinstance(part, type | ModuleType | DType | Struct):
                    objects.append(part)
                    return _OBJECT
                return None

        pickler = Pickler(stream)
        pickler.fast = True  # or the outline would tell equal tuples from identical ones
        try:
            pickler.dump(problem)
        except (pickle.PicklingError, AttributeError, TypeError, ValueError) as error:
            raise InvalidRequest("kernel", f"its problem must be plain data: {error}") from None
        return cls(stream.getvalue(), tuple(objects), numbers)

    def joined(self) -> Any:
        parts = {_NUMBER: iter(self.numbers), _OBJECT: iter(self.objects)}

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, kind: int) -> Any:
                return next(parts[kind])

        return Unpickler(io.BytesIO(self.outline)).load()


class Size(NamedTuple):
    """One size, found at these `places` of a problem's numbers.

    A search's sizes start at 1, so it is passed shifted, with `least` as 1.
    """

    places: list[int]
    least: int
    most: int


class Group(NamedTuple):
    members: list[tuple[Case, Parts]]
    sizes: list[Size]

    def problem(self, counted: Sequence[Int]) -> Any:
        """The inverse of `counted`."""
        parts = self.members[0][1]
        numbers = list(parts.numbers)
        for (places, least, most), value in zip(self.sizes, counted, strict=True):
            for place in places:
                numbers[place] = minimum(value + (least - 1), most)
        return parts._replace(numbers=numbers).joined()

    def counted(self, parts: Parts) -> list[Int]:
        return [parts.numbers[size.places[0]] - (size.least - 1) for size in self.sizes]

    def holds(self, parts: Parts) -> bool:
        """Whether a problem of plain numbers is one of these."""
        return parts[:2] == self.members[0][1][:2] and parts == Parts.of(
            self.problem(self.counted(parts))
        )


def groups_of(cases: Sequence[Case]) -> list[Group]:
    """Leaves out the highest ranks, where each rank needs searches of its own."""
    members = [(case, Parts.of(case.problem)) for case in cases]
    ranks = sorted({case.rank for case in cases}, reverse=True)

    def up_to(rank: int) -> list[Group]:
        return _grouped([member for member in members if member[0].rank <= rank])

    if ranks[0] > USUAL_RANK >= ranks[-1] and len(up_to(ranks[0])) > len(up_to(USUAL_RANK)):
        ranks = [rank for rank in ranks if rank <= USUAL_RANK]
    for rank in ranks:
        if len(groups := up_to(rank)) <= MAX_SEARCHES:
            return groups
    advice = f"the limit is {MAX_SEARCHES}, so give --dtype or some attrs"
    raise InvalidRequest("op_host", f"the function would hold {len(groups)} searches; {advice}")


def _grouped(members: Sequence[tuple[Case, Parts]]) -> list[Group]:
    """Groups problems that have one outline and the same constants.

    A number counts as a size, and no constant, if it is symbolic in any problem of the outline.
    """
    by_outline, groups = defaultdict(list), []
    for member in members:
        by_outline[member[1][:2]].append(member)
    for alike in by_outline.values():
        columns = zip(*(parts.numbers for _, parts in alike), strict=True)
        varies = [Expr in map(type, column) for column in columns]
        by_constants = defaultdict(list)
        for case, parts in alike:
            constants = [n for n, is_size in zip(parts.numbers, varies, strict=True) if not is_size]
            by_constants[tuple(constants)].append((case, parts))
        groups += [Group(same, _sizes(same)) for same in by_constants.values()]
    return groups


def _sizes(members: Sequence[tuple[Case, Parts]]) -> list[Size]:
    """Places that are equal in every member share a size, since a model may rely on that."""
    sizes: dict[tuple[int | str, ...], Size] = {}
    for place, column in enumerate(zip(*(parts.numbers for _, parts in members), strict=True)):
        names = tuple(number.name if type(number) is Expr else number for number in column)
        if Expr in map(type, column) or len(set(names)) > 1:
            lows, highs = zip(*map(bounds, column), strict=True)
            least = max(min(lows), -MAX_ELEMENTS // 2)
            sizes.setdefault(names, Size([], least, max(highs))).places.append(place)
    return list(sizes.values())
