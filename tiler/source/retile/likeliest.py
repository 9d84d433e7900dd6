"""Picks the shapes that stand for an operator when the user gives none of their own."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from tiler.errors import Infeasible, TilerError
from tiler.source.operator import Operator
from tiler.source.recording import TooLong
from tiler.source.retile.family import Family, family_of, guessed_families
from tiler.source.retile.membership import membership_test
from tiler.source.retile.search import Allowed, Searcher
from tiler.source.usual import SHAPES

_FIRST_GUESSES = 4  # with no shape given
_GUESSES_A_SHAPE, _TRIES = 2, 400  # for each usual shape: the guesses kept, and the host's calls
_MOST_RUN = 6  # of the guesses, since a slow kernel takes seconds for each
_SMALL, _LARGE = 1 << 12, 1 << 22


def likeliest_searcher(
    operator: Operator, combination: int, allowed: Allowed | None = None
) -> Searcher:
    """A searcher for the first guessed request that runs with no fault, or else for the first.

    A guess that the host takes may still be one that nobody makes, such as a softmax of a single
    row or a slice of nothing. So those go first that the host spreads over more cores as they grow.
    """
    searchers = []
    for family in islice(_by_likelihood(operator, combination), _MOST_RUN):
        searchers.append(searcher := Searcher(family, *(allowed or Allowed())))
        try:
            membership_test(family, one_size=False)
            if not searcher.trials.trial(family.base, operator.tile(family.base)).faults:
                return searcher
        except TooLong:  # its small sizes may still be quick enough
            return searcher
        except Infeasible:  # a copy could not tell these shapes from others
            continue
    return searchers[0]


def _by_likelihood(operator: Operator, combination: int) -> Iterator[Family]:
    """Raises Refused if the host takes no guess."""
    first = islice(guessed_families(operator, combination), _FIRST_GUESSES)
    seen, unlikely, likely = set(), [], 0
    for family in chain(first, _with_several_axes(operator, combination)):
        if family in seen:
            continue
        seen.add(family)
        if not _spreads(family):
            unlikely.append(family)
        elif (likely := likely + 1) < _MOST_RUN - 1:  # two runs are kept for unlikely ones
            yield family
        else:
            break
    yield from unlikely


def _with_several_axes(operator: Operator, combination: int) -> Iterator[Family]:
    for shape in SHAPES[1:5]:
        with suppress(TilerError):
            cases = operator.guesses({"shape": list(shape)}, combination, _TRIES)
            yield from [family_of(operator, case) for case in islice(cases, _GUESSES_A_SHAPE)]


def _spreads(family: Family) -> bool:
    """Whether the tiling follows the size, and takes several cores for a large one."""
    with suppress(TilerError):
        small, large = (family.operator.tile(family.at(n)).launch for n in (_SMALL, _LARGE))
        return large.block_dim > 1 and large != small and not family.has_an_empty_tensor
    return False
