"""The table of the Ascend C API. A call's entry holds its preconditions, meaning and work."""

from tiler.machine.api import (  # noqa: F401  (each fills its part of the table)
    arithmetic,
    casts,
    copies,
    functions,
    gathers,
    layouts,
    normalising,
    quantising,
    reductions,
    selection,
    sorting,
    strided,
)
from tiler.machine.api.entry import ENTRIES

__all__ = ["ENTRIES"]
