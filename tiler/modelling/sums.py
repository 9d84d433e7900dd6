"""Sums over a short loop, such as the levels of a tree."""

from collections.abc import Callable, Sequence

import numpy as np

from cost_models.ops import Int


def summed(terms: Callable[[Int], Sequence[Int]], count: int, *inputs: Int) -> list[Int]:
    """Adds up each of `terms(i)` for `i` below `count`, which is at least 1.

    Every term must depend on `i`. Given the `inputs` that the terms read, the quick search takes
    all `i` at once, on an axis beyond theirs.
    """
    if axes := max((value.ndim for value in inputs if type(value) is np.ndarray), default=0):
        every = np.arange(count).reshape((count,) + (1,) * axes)
        return [np.add.reduce(term) for term in terms(every)]
    return [sum(column) for column in zip(*map(terms, range(count)), strict=True)]
