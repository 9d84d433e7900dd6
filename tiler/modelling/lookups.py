"""Several values that one choice selects."""

from collections.abc import Sequence

from cost_models.ops import Int, lookup


def lookup_row(index: Int, rows: Sequence[Sequence[Int]]) -> list[Int]:
    """`rows[index]`, for rows of equal length."""
    if isinstance(index, int):
        return list(rows[index])
    return [lookup(index, column) for column in zip(*rows, strict=True)]
