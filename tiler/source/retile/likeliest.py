"""Picks the shapes that stand for an operator when the user gives none of their own."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile

from tiler.errors import Infeasible, TilerError
from tiler.source.operator import Operator
from tiler.source.recording import TooLong
from tiler.source.retile.family import Family, family_of, guessed_families
from tiler.source.retile.membership import membership_test
from tiler.source.retile.search import Allowed, Searcher
from tiler.source.retile.trials import does_work
from tiler.source.usual import SHAPES

_FIRST_GUESSES = 4  # with no shape given
# For each usual shape: the host's calls, the guesses looked at, and those of them that are run.
_TRIES, _LOOKED_AT, _RUN_A_SHAPE = 400, 100, 10
_MOST_RUN, _MOST_SECONDS = 16, 8
_SMALL, _LARGE = 1 << 12, 1 << 22


def likeliest_searcher(
    operator: Operator, combination: int, allowed: Allowed | None = None
) -> Searcher:
    """For the first guessed request that gives the kernel work and no fault, or else the nearest.

    A guess that the host takes may still be one that nobody makes, such as a softmax of a single
    row or a slice of nothing. So those go first that the host spreads over more cores as they grow.
    """
    searchers, idle, deadline = [], [], time.process_time() + _MOST_SECONDS
    for family in islice(_by_likelihood(operator, combination, deadline), _MOST_RUN):
        searchers.append(searcher := Searcher(family, *(allowed or Allowed())))
        try:
            run = searcher.trials.run(family.base, operator.tile(family.base), values=True)
            if run.verdict.ok:
                membership_test(family, one_size=False)
                if does_work(run, family.base):
                    return searcher
                idle.append(searcher)
        except TooLong:  # its small sizes may still be quick enough
            return searcher
        except Infeasible:  # a copy could not tell these shapes from others
            pass
        if time.process_time() > deadline:
            break
    return (idle or searchers)[0]


def _by_likelihood(operator: Operator, combination: int, deadline: float) -> Iterator[Family]:
    """Raises Refused if the host takes no guess."""
    first = islice(guessed_families(operator, combination), _FIRST_GUESSES)
    seen, of_one_row, unlikely = set(), [], []
    for family in chain(first, _spreading(operator, combination, deadline)):
        if family in seen:
            continue
        seen.add(family)
        if not _spreads(family):
            unlikely.append(family)
        elif family.flat or len(family.base.shape) > 1:
            yield family
        else:
            of_one_row.append(family)
    yield from (*of_one_row, *unlikely)


def _spreading(operator: Operator, combination: int, deadline: float) -> Iterator[Family]:
    for shape in SHAPES[:5]:
        with suppress(TilerError):
            guesses = operator.guesses({"shape": list(shape)}, combination, _TRIES)
            cases = takewhile(lambda _: time.process_time() < deadline, guesses)
            taken = (c for c in islice(cases, _LOOKED_AT) if _spreads(Family(operator, c, False)))
            yield from (family_of(operator, case) for case in islice(taken, _RUN_A_SHAPE))


def _spreads(family: Family) -> bool:
    """Whether the tiling follows the size, and takes several cores for a large one."""
    with suppress(TilerError):
        small, large = (family.operator.tile(family.at(n)).launch for n in (_SMALL, _LARGE))
        return large.block_dim > 1 and large != small and not family.has_an_empty_tensor
    return False
