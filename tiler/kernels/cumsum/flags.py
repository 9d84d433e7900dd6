"""Two faults in the kernels' own flags, and which tilings meet them.

Avoiding them everywhere is impossible, or up to five times slower than the vendor's tiling. So a
search avoids each wherever the vendor's tiling does. docs/kernels/cumsum.md has the reasons.
"""

from typing import NamedTuple

from cost_models.socs import Soc
from tiler.kernels.cumsum.layout import TWO_WAY_TABLES, Layout, unfolded_bytes
from tiler.kernels.cumsum.problem import LANES, Key, Scan
from tiler.modelling import Bool, Int, ceil_div, ceil_log2, maximum, minimum, where

_VENDOR_CORES, _VENDOR_FOLDED_N, _VENDOR_FOLD_LEN = 64, 16, 256  # most, most, least


class FlagFault(NamedTuple):
    kind: str  # as an audit of the source names it
    detail: str


RACE = FlagFault(
    "missing_sync",
    "no flag makes a core's next two-way tile wait for the store of the last; "
    "the keys 1001, 1011, 1101, 1102 and 1111 have no such race",
)
FLAG_LEFT_SET = FlagFault(
    "flag_unbalanced",
    "in 16 bits a one-way key leaves a V_MTE2 flag set for the next kernel; a two-way key does not",
)


def fault_of(layout: Layout) -> FlagFault | None:
    if layout.key.two_way:
        return RACE if layout.shares.m.size * layout.tiles.first.tiles.pieces > 1 else None
    return FLAG_LEFT_SET if layout.problem.widens else None


def risk(problem: Scan, key: Key, soc: Soc, m_per_core: Int) -> Int:
    """For `Cost.risking`: 2 for a race and 1 for a flag left set, where the vendor's has none."""
    if not (key.two_way or problem.widens) or key.number == 1102:
        return 0
    is_folded, in_one_tile = _vendors_tiling(problem, soc)
    if key.two_way:
        races = True if key.carries else m_per_core > 1
        return where(races, 2, 0) * where(is_folded, where(in_one_tile, 1, 0), 1)
    return where(is_folded & in_one_tile, 1, 0)


def _vendors_tiling(problem: Scan, soc: Soc) -> tuple[Bool, Bool]:
    """Whether it is two-way on these cores and UB, and if so, whether a core has one tile."""
    cores, n = minimum(soc.vector_cores, _VENDOR_CORES), minimum(problem.n, _VENDOR_FOLDED_N)

    def fit(rows: Int) -> Bool:
        held = 1 << ceil_log2(rows)
        length = maximum(held // (LANES // problem.padded(n)), _VENDOR_FOLD_LEN)
        folded = length * (LANES * problem.dtype.itemsize * problem.with_twin)
        unfolded = unfolded_bytes(problem._replace(n=n), held)
        return folded + unfolded + sum(TWO_WAY_TABLES.values()) <= soc.ub_bytes

    # It shares R between cores only if R does not fit one tile.
    share = where(fit(problem.r), problem.r, ceil_div(problem.r, maximum(cores // problem.m, 1)))
    is_folded = (problem.n <= _VENDOR_FOLDED_N) & (problem.m < cores) & (share > _VENDOR_FOLD_LEN)
    return is_folded, fit(share)
