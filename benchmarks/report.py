"""Prints a benchmark's rows as a Markdown table, ready for the manual."""

from collections.abc import Iterable, Sequence

import numpy as np


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (figure(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
    print()


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return (
        f"{value:,.0f}"
        if value >= 100
        else np.format_float_positional(float(f"{value:.3g}"), trim="-")
    )


def spread(values: Sequence[float]) -> str:
    """The median and the 99th percentile."""
    return " / ".join(figure(float(value)) for value in np.percentile(values, [50, 99]))
