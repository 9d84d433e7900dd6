"""The values that the quick search tries. Nothing here is a rule: CP-SAT sees whole domains."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from cost_models.socs import BLOCK_BYTES, MAX_COPY_ROWS, Soc
from tiler.kernels.cumsum.layout import (
    MAX_LOG2_FOLD_LEN,
    MAX_LOG2_FOLDS,
    MAX_R_CORES,
    MAX_SIDE_BY_SIDE,
    Shares,
    carry_slot_bytes,
    table_buffers,
)
from tiler.kernels.cumsum.prices import fold_index, folded_tiles, prices
from tiler.kernels.cumsum.problem import LANES, Key, Scan
from tiler.modelling import (
    Int,
    Split,
    ceil_div,
    ceil_log2,
    lookup,
    maximum,
    minimum,
    round_down,
    round_up,
)
from tiler.modelling.together import entry, even_piece

# Likely winners come first, so that the rest can be skipped. This order also breaks ties.
KEY_ORDER = (1002, 1012, 1102, 1112, 1001, 1011, 1101, 1111)
_LADDER = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 56, 64)
_TIGHT_UB = 64 << 10  # below it, carries and padding weigh enough to look closer


class Tries(TypedDict):
    tries: Callable[[Int], Int]
    count: int


Lazy: TypeAlias = Callable[[], Tries]


def only(value: Int) -> Tries:
    return {"tries": lambda _: value, "count": 1}


def _among(values: Sequence[Int]) -> Tries:
    if set(map(type, values)) == {int}:
        table = np.array(list(dict.fromkeys(values)))
        return {"tries": lambda k: entry(table, k), "count": len(table)}
    return {"tries": lambda k: lookup(k, values), "count": len(values)}


def even(total: Int, pieces: Int) -> Tries:
    return only(ceil_div(total, pieces))


def _floor_log2(value: Int) -> Int:
    return ceil_log2(value + 1) - 1


def _ladder(most: int) -> list[int]:
    return [*(step for step in _LADDER if step < most), most]


def cores(problem: Scan, most: int, most_slices: int) -> Tries:
    """Every count that some `m_per_core` gives, pinned or not, and a ladder of N slices."""
    m, n = problem.m, problem.n
    counts = _busy_counts(m, most)
    if min(most_slices, n) > 1:
        widths = {width for step in _ladder(most_slices) for width in _widths(problem, step)}
        widths |= {LANES, 32, 16}  # which may make few slices
        sliced = {m * ceil_div(n, width) for width in widths}
        counts = sorted({*counts, *(count for count in sliced if count <= most)})
    return _among(counts)


@lru_cache(maxsize=256)
def _busy_counts(m: int, most: int) -> list[int]:
    return [count for count in range(1, min(m, most) + 1) if even_piece(m, count) == count]


def _widths(problem: Scan, slices: Int) -> list[Int]:
    """Even slices of whole blocks or registers, or wider ones that spare a ragged last slice."""
    even = problem.padded(ceil_div(problem.n, slices))
    widths = [even, round_up(even, LANES)]
    if problem.ragged(problem.n):
        widest = maximum(round_down(problem.n // maximum(slices - 1, 1), problem.block), even)
        widths += [widest, problem.padded((even + widest) // 2), even + problem.block]
    return widths


def slices(problem: Scan, most: int, cores: Int) -> Tries:
    if min(most, problem.n) == 1:
        return only(problem.n)
    return _among(_widths(problem, maximum(cores // problem.m, 1)))


def join_slices(problem: Scan, most: int) -> Tries:
    widths = [width for width in (64, 32, 16, 8, 4, 2, 1) if width < problem.n <= most * width]
    return _among([problem.n, *widths[:3]])


def join_cores(problem: Scan, soc: Soc, groups: Int) -> Tries:
    most = soc.vector_cores
    steps, each = _ladder(most // problem.m), maximum(most // groups, 1)
    return {"tries": lambda k: groups * minimum(lookup(k, steps), each), "count": len(steps)}


def r_shares(problem: Scan, key: Key, cores: Int) -> Tries:
    """Even shares for all `cores`, or for fewer, which saves levels of phase 2."""
    rows = ceil_div(problem.r, minimum(cores, MAX_R_CORES))
    if key.number == 1111:
        return only(rows)
    fewer = 1 << maximum(ceil_log2(cores) - 1, 1)
    # At the first level, half the shares are added to, each by a whole number of cores.
    by_three = cores // 3 * 2
    counts = [fewer, fewer // 2, fewer // 4, cores - 1, by_three, by_three + 1, cores // 4 * 2]
    sizes = [rows, *(ceil_div(problem.r, maximum(count, 2)) for count in counts)]
    if key.two_way:  # the fewest shares that are folded no longer than these
        sizes += [even_piece(problem.r, times << ceil_log2(rows)) for times in (1, 2)]
    return _among(sizes)


def rest_of_ub(problem: Scan, soc: Soc, taken: Int) -> Tries:
    return only((soc.ub_bytes - taken) // (problem.with_twin * BLOCK_BYTES) * BLOCK_BYTES)


class OneWay(NamedTuple):
    problem: Scan
    key: Key
    soc: Soc
    shares: Shares

    def _lanes_in_ub(self) -> Int:
        """Of a tile that holds all of R."""
        problem = self.problem
        column = problem.with_twin * problem.dtype.itemsize * problem.r
        return max(self.soc.ub_bytes // column, problem.block)

    def n_tile(self) -> Tries:
        problem, share = self.problem, self.shares.n.size
        if problem.n <= problem.block:
            return only(share)
        if self.key.carries:
            step = problem.block if self.soc.ub_bytes < _TIGHT_UB else 32
            widths = [width for width in range(step, LANES + 1, step) if width - step < problem.n]
            widths += [problem.block] if problem.n % 32 else []
            widths += [problem.padded(even_piece(share, LANES))] if problem.n > LANES else []
            return _among([minimum(share, width) for width in widths])
        widest = round_down(self._lanes_in_ub(), problem.block)
        widths = [widest]
        if widest > LANES and problem.n > LANES:
            widths.append(round_down(widest, LANES))
        if problem.n > widest:
            widths.append(problem.padded(even_piece(share, widest)))
        if problem.m > self.soc.vector_cores and problem.n > LANES:  # leaves room for more of m
            widths.append(problem.padded(ceil_div(share, 2)))
        if self.soc.ub_bytes < _TIGHT_UB:
            widths += [problem.block, 2 * problem.block]
        if problem.widens and problem.n > LANES:  # more tiles hide more of the loads
            widths += [round_up(ceil_div(share, tiles), LANES) for tiles in (2, 4, 8)]
        return _among([minimum(share, width) for width in widths])

    def side_by_side(self) -> Tries:
        room = LANES if self.key.carries else self._lanes_in_ub()
        most = min(MAX_SIDE_BY_SIDE, room // self.problem.block, self.problem.m)
        return {"tries": lambda k: k + 1, "count": most}

    def m_tile(self, lanes: Int, side: Int) -> Tries:
        share = self.shares.m.size
        if self.key.carries:
            return only(minimum(side, share))
        groups = ceil_div(share, side)
        fewest = ceil_div(groups, maximum(self._lanes_in_ub() // (lanes * side), 1))
        more = (0, 1, 2, 4, 8, 16) if self.problem.widens and self.problem.m > 1 else (0,)
        return {
            "tries": lambda k: minimum(ceil_div(groups, fewest + lookup(k, more)) * side, share),
            "count": len(more),
        }

    def r_tile(self, row_bytes: Int) -> Tries:
        """The longest tiles that fit beside their carries, and even ones with as many levels."""
        problem, r, ub_bytes = self.problem, self.shares.r, self.soc.ub_bytes
        row_bytes, slot = row_bytes * problem.with_twin, carry_slot_bytes(problem, self.key)
        most = minimum(r.tail - 1, MAX_COPY_ROWS)
        longest = minimum(ub_bytes // row_bytes, most)
        for _ in range(8 if ub_bytes < _TIGHT_UB else 2):  # shorter tiles need more carries
            levels = ceil_log2(ceil_div(r.size, maximum(longest, 1)))
            longest = minimum((ub_bytes - slot * levels) // row_bytes, most)
        longest = maximum(longest, 1)
        sizes = [even_piece(r.size, longest), longest, ceil_div(r.size, 1 << levels)]
        if problem.widens:  # more tiles hide more of the loads
            sizes += [ceil_div(r.size, times << levels) for times in (2, 4)]
        return _among(sizes)


def _log2_folds_in_register(problem: Scan) -> int:
    return int(_floor_log2(LANES // problem.padded(problem.n)))


def folded_rows(problem: Scan, key: Key, soc: Soc, shares: Shares) -> Tries:
    """Powers of two, which waste nothing in a fold, from the longest that may fit."""
    folds = _log2_folds_in_register(problem)
    room = max(soc.ub_bytes - sum(table_buffers(key).values()), 0)
    a_fold_row = LANES * problem.dtype.itemsize * problem.with_twin + (4 * problem.n << folds)
    longest = min(_floor_log2(max(room // a_fold_row, 1)), MAX_LOG2_FOLD_LEN) + folds
    longest = minimum(ceil_log2(shares.r.tail) - 1, longest)
    count = MAX_LOG2_FOLD_LEN if soc.ub_bytes < _TIGHT_UB else 3
    sizes = [1 << maximum(longest - less, 0) for less in range(count)]
    if not problem.reverse:  # shorter main tiles carry less, if the tail's fold has room to spare
        tiles = Split.of(shares.r.size, sizes[0])
        rest = tiles.total - (1 << ceil_log2(tiles.tail))
        least = ceil_div(rest, maximum(tiles.pieces - 1, 1))
        sizes.append(maximum(least, ceil_div(tiles.total, tiles.pieces)))
    if key.splits_r and not problem.reverse:  # the longest that leaves the tail core two tiles
        sizes.append(minimum(2 * sizes[0], shares.r.tail - 1))
    return _among(sizes)


def fold(problem: Scan, soc: Soc, rows: Int, *, may_pad_one: bool) -> tuple[Tries, Tries]:
    """Log2 of the count and the length of the cheapest folds that hold `rows`."""
    log2_rows = minimum(ceil_log2(rows), MAX_LOG2_FOLDS + MAX_LOG2_FOLD_LEN)
    one_will_do = True if may_pad_one and not problem.reverse else rows == 1 << log2_rows
    index, any_size = 2 * log2_rows + one_will_do, problem._replace(m=1, r=1)

    def of(part: int) -> Tries:
        return {"tries": lambda _: entry(_cheapest_folds(any_size, soc)[part], index), "count": 1}

    return of(0), of(1)


@lru_cache(maxsize=256)
def _cheapest_folds(problem: Scan, soc: Soc) -> NDArray[np.int64]:
    """For each log2 of a tile's rows: among several folds, and then among one or several."""
    price, most = prices(problem, soc), _log2_folds_in_register(problem)
    table, aligned = folded_tiles(price, problem.n, problem.widens), ceil_log2(problem.aligned_rows)

    def cycles(fold: tuple[int, int]) -> Int:
        too_long = fold[1] > MAX_LOG2_FOLD_LEN
        return inf if too_long else table[fold_index(*fold)] + price.load(1 << fold[0], 0, 0)

    best = []
    for rows in range(MAX_LOG2_FOLDS + MAX_LOG2_FOLD_LEN + 1):
        several = min(((p, max(rows - p, aligned)) for p in range(1, most + 1)), key=cycles)
        best += [several, min(several, (0, rows), key=cycles)]
    return np.array(best).T
