"""Several values that one choice selects."""

from collections.abc import Sequence

from cost_models.ops import Int, lookup


def lookup_row(index: Int, rows: Sequence[Sequence[Int]]) -> list[Int]:
    """`rows[index]`, for rows of equal length."""
    return [lookup(index, column) for column in zip(*rows, strict=True)]
