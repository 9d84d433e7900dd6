"""When the requests of a built-in kernel share one trace of its model."""

from typing import NamedTuple


class Sharing(NamedTuple):
    """It bears on the time of a solve, and never on the answer."""

    least: int = 2  # the least size that a trace stands for: 1 if a 1 is a size like any other
    after: int = 8  # requests of a kind that are searched directly, before a trace pays
