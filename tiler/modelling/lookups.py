"""Several values that one choice selects."""

from collections.abc import Sequence

import numpy as np

from cost_models.ops import Int, lookup


def lookup_row(index: Int, rows: Sequence[Sequence[Int]]) -> Sequence[Int]:
    """`rows[index]`, for rows that depend on no choice."""
    if type(index) is int:
        return rows[index]
    if type(index) is np.ndarray:
        return list(np.array(rows).T[:, index])
    return [lookup(index, column) for column in zip(*rows, strict=True)]
