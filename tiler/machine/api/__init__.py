"""The table of the Ascend C API. A call's entry holds its preconditions, meaning and work."""

from tiler.machine.api.entry import ENTRIES

__all__ = ["ENTRIES"]
