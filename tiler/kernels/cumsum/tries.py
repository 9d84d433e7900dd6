"""The values that the quick search tries. Nothing here is a rule: CP-SAT sees whole domains.

Each function returns the keywords for one `choose`. A value may come twice; the search skips it.
The tensor is [M, R, N], scanned along R. Cores share M, R, or slices of N. In the keys 11xx they
share R, and a second phase joins their sums. docs/kernels/cumsum.md explains keys and folds.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cost_models.socs import BLOCK_BYTES, MAX_COPY_ROWS, Soc
from tiler.kernels.cumsum.layout import (
    MAX_FOLDED_N,
    MAX_LOG2_FOLD_LEN,
    MAX_LOG2_FOLDS,
    MAX_R_CORES,
    MAX_SIDE_BY_SIDE,
    Shares,
    carry_slot_bytes,
    table_buffers,
)
from tiler.kernels.cumsum.prices import fold_index, folded_tiles, narrow_prices
from tiler.kernels.cumsum.problem import LANES, Key, Scan
from tiler.modelling import (
    Bool,
    Int,
    Split,
    ceil_div,
    ceil_log2,
    even_piece,
    lookup,
    maximum,
    minimum,
    round_down,
    round_up,
    where,
)
from tiler.modelling.dtypes import DType

# Likely winners come first, so that the rest can be skipped. This order also breaks ties.
KEY_ORDER = (1002, 1012, 1102, 1112, 1001, 1011, 1101, 1111)
_CORES_A_GROUP = (1024, 64, 56, 48, 40, 32, 24, 20, 16, 12, 10, 8, 6, 5, 4, 3, 2)
_TIGHT_UB = 64 << 10  # below it, carries and padding weigh enough to look closer
_LOG2_ROWS = MAX_LOG2_FOLDS + MAX_LOG2_FOLD_LEN + 1  # the sizes of a folded tile

Tries: TypeAlias = dict[str, Any]
Lazy: TypeAlias = Callable[[], Tries]


def only(value: Int) -> Tries:
    return {"tries": [value]}


def even(total: Int, pieces: Int) -> Tries:
    return only(ceil_div(total, pieces))


def _first(count: Int, values: Sequence[Int]) -> Tries:
    """The first `count` of `values`. Unlike a list's length, `count` may depend on the sizes."""
    return {"tries": lambda k: lookup(k, values), "count": count}


def _where_useful(first: Int, *others: tuple[Bool, Int]) -> Tries:
    """`first`, and each of the other values whose condition holds."""
    count: Int = 1
    for place, (useful, _) in enumerate(others, 2):
        count = where(useful, place, count)
    return _first(count, [first, *(where(useful, value, first) for useful, value in others)])


def _floor_log2(value: Int) -> Int:
    return ceil_log2(value + 1) - 1


def cores(problem: Scan, most: Int, most_slices: Int) -> Tries:
    """Core counts, from the most down.

    First come multiples of M, which cut N into slices. Then come counts up to M, but only those
    that leave no core idle.
    """
    m, whole = problem.m, minimum(problem.m, most)
    sliced = minimum(most_slices, ceil_div(problem.n, problem.block)) - 1
    return {
        "tries": lambda k: where(k < sliced, m * (sliced + 1 - k), whole + sliced - k),
        "count": sliced + whole,
        "keep": lambda count: (count > m) | (even_piece(m, count) == count),
    }


def slices(problem: Scan, most: Int, cores: Int) -> Tries:
    """Widths of a slice of N: even ones, rounded to a block, to a register or not at all.

    Where N is not whole blocks, also wider ones, which leave less to the slow ragged last slice.
    """
    n, pieces = problem.n, maximum(cores // problem.m, 1)
    least = problem.padded(ceil_div(n, pieces))
    widest = maximum(round_down(n // maximum(pieces - 1, 1), problem.block), least)
    ragged = [widest, problem.padded((least + widest) // 2), least + problem.block]
    count = where((pieces == 1) | (minimum(most, n) == 1), 1, 3 + 3 * problem.ragged(n))
    return _first(count, [least, round_up(least, LANES), ceil_div(n, pieces), *ragged])


def join_slices(problem: Scan, most: Int) -> Tries:
    """All of N, or the three widest powers of two up to 64 that make at most `most` slices."""
    n = problem.n
    widths = [minimum(1 << ceil_log2(n), 2 * LANES) // part for part in (2, 4, 8)]
    return _first(1 + sum(n <= most * width for width in widths), [n, *widths])


def join_cores(soc: Soc, groups: Int) -> Tries:
    """Core counts for the keys 11xx: all that each of the `groups` can have, and then fewer."""
    each = maximum(soc.vector_cores // groups, 1)
    too_many = sum(each <= step for step in _CORES_A_GROUP[1:])
    return {
        "tries": lambda k: groups * minimum(lookup(too_many + k, _CORES_A_GROUP), each),
        "count": len(_CORES_A_GROUP) - too_many,
    }


def r_shares(problem: Scan, key: Key, cores: Int) -> Tries:
    """Even shares for all `cores`, or for fewer, which saves levels of phase 2."""
    rows = ceil_div(problem.r, minimum(cores, MAX_R_CORES))
    if key.number == 1111:
        return only(rows)
    fewer = 1 << maximum(ceil_log2(cores) - 1, 1)
    # Phase 2 first adds to half of the shares. Two thirds of the cores as shares gives each of
    # those three cores, and half gives four.
    by_three = cores // 3 * 2
    counts = [fewer, fewer // 2, fewer // 4, cores - 1, by_three, by_three + 1, cores // 4 * 2]
    sizes = [rows, *(ceil_div(problem.r, maximum(count, 2)) for count in counts)]
    if key.two_way:
        # A fold is padded to a power of two of rows, so try the fewest shares that fill one.
        sizes += [even_piece(problem.r, times << ceil_log2(rows)) for times in (1, 2)]
    return {"tries": sizes}


def rest_of_ub(problem: Scan, soc: Soc, taken: Int) -> Tries:
    return only((soc.ub_bytes - taken) // (problem.with_twin * BLOCK_BYTES) * BLOCK_BYTES)


class OneWay(NamedTuple):
    """The tiles of a one-way key."""

    problem: Scan
    key: Key
    soc: Soc
    shares: Shares

    def _lanes_in_ub(self) -> Int:
        """How many columns fit in UB, if a tile holds all of R."""
        problem = self.problem
        column = problem.with_twin * problem.dtype.itemsize * problem.r
        return maximum(self.soc.ub_bytes // column, problem.block)

    def n_tile(self) -> Tries:
        """A tile's width: the usual one `first`, and others for the shapes that they may suit."""
        problem, share, block = self.problem, self.shares.n.size, self.problem.block
        n, tight = problem.n, self.soc.ub_bytes < _TIGHT_UB
        if self.key.carries:  # a row must fit one register
            first, others = 32, [(n > 32, LANES), ((n > block) & (n % 32 > 0), block)]
            others += [(n > LANES, problem.padded(even_piece(share, LANES)))]
            others += [(tight & (n > block), width) for width in range(block, LANES, block)]
        else:
            first = round_down(self._lanes_in_ub(), block)
            others = [
                ((first > LANES) & (n > LANES), round_down(first, LANES)),
                (n > first, problem.padded(even_piece(share, first))),
                # Half a row leaves room for more of M.
                (
                    (problem.m > self.soc.vector_cores) & (n > LANES),
                    problem.padded(ceil_div(share, 2)),
                ),
            ]
            if problem.widens:  # more tiles hide more of the loads
                others += [(n > LANES, round_up(ceil_div(share, t), LANES)) for t in (2, 4, 8)]
            others += [(tight & (n > block), block), (tight & (n > block), 2 * block)]
        return _where_useful(
            minimum(share, first), *((useful, minimum(share, width)) for useful, width in others)
        )

    def side_by_side(self) -> Tries:
        """How many values of M share a tile's row: each count that fits."""
        room = LANES if self.key.carries else self._lanes_in_ub()
        most = minimum(minimum(room // self.problem.block, MAX_SIDE_BY_SIDE), self.shares.m.size)
        return {"tries": lambda k: k + 1, "count": most}

    def m_tile(self, lanes: Int, side: Int) -> Tries:
        """The fewest tiles that fit; for 16 bits also more, which hide more of the loads."""
        share = self.shares.m.size
        if self.key.carries:
            return only(minimum(side, share))
        groups = ceil_div(share, side)
        fewest = ceil_div(groups, maximum(self._lanes_in_ub() // (lanes * side), 1))
        more = (0, 1, 2, 4, 8, 16)
        return {
            "tries": lambda k: minimum(ceil_div(groups, fewest + lookup(k, more)) * side, share),
            "count": minimum(groups, len(more)) if self.problem.widens else 1,
        }

    def r_tile(self, row_bytes: Int) -> Tries:
        """The longest tiles that fit beside their carries, and even ones with as many levels."""
        problem, r, ub_bytes = self.problem, self.shares.r, self.soc.ub_bytes
        row_bytes, slot = row_bytes * problem.with_twin, carry_slot_bytes(problem, self.key)
        most = minimum(r.tail - 1, MAX_COPY_ROWS)
        longest = minimum(ub_bytes // row_bytes, most)
        levels: Int = 0
        for turn in range(8):  # shorter tiles need more carries, which leave less room again
            goes_on = (turn < 2) | (ub_bytes < _TIGHT_UB)
            levels = where(goes_on, ceil_log2(ceil_div(r.size, maximum(longest, 1))), levels)
            longest = minimum((ub_bytes - slot * levels) // row_bytes, most)
        longest = maximum(longest, 1)
        sizes = [even_piece(r.size, longest), longest, ceil_div(r.size, 1 << levels)]
        if problem.widens:  # more tiles hide more of the loads
            sizes += [ceil_div(r.size, times << levels) for times in (2, 4)]
        return {"tries": sizes}


def folded_rows(problem: Scan, key: Key, soc: Soc, shares: Shares) -> Tries:
    """Powers of two, which waste nothing in a fold, from the longest that may fit."""
    folds = _floor_log2(maximum(LANES // problem.padded(problem.n), 1))
    room = maximum(soc.ub_bytes - sum(table_buffers(key).values()), 0)
    a_fold_row = LANES * problem.dtype.itemsize * problem.with_twin + (4 * problem.n << folds)
    longest = minimum(_floor_log2(maximum(room // a_fold_row, 1)), MAX_LOG2_FOLD_LEN) + folds
    longest = minimum(ceil_log2(shares.r.tail) - 1, longest)
    powers = [1 << maximum(longest - less, 0) for less in range(MAX_LOG2_FOLD_LEN)]
    sizes = powers[:3]
    if not problem.reverse:
        # The tail tile is padded to a power of two anyway. Filling it shortens the main tiles, and
        # so their carry passes.
        tiles = Split.of(shares.r.size, sizes[0])
        rest = tiles.total - (1 << ceil_log2(tiles.tail))
        least = ceil_div(rest, maximum(tiles.pieces - 1, 1))
        sizes.append(maximum(least, ceil_div(tiles.total, tiles.pieces)))
    if key.splits_r and not problem.reverse:  # the longest that leaves the tail core two tiles
        sizes.append(minimum(2 * sizes[0], shares.r.tail - 1))
    return _first(len(sizes) + len(powers[3:]) * (soc.ub_bytes < _TIGHT_UB), sizes + powers[3:])


def fold(problem: Scan, soc: Soc, rows: Int, *, may_pad_one: bool) -> tuple[Tries, Tries]:
    """Log2 of the count and of the length of the cheapest folds that hold `rows`."""
    log2_rows = minimum(ceil_log2(rows), _LOG2_ROWS - 1)
    one_will_do = True if may_pad_one and not problem.reverse else rows == 1 << log2_rows
    index = ((minimum(problem.n, MAX_FOLDED_N) - 1) * _LOG2_ROWS + log2_rows) * 2 + one_will_do
    return (
        {"tries": lambda _: lookup(index, _cheapest_folds(soc, problem.dtype)[0])},
        {"tries": lambda _: lookup(index, _cheapest_folds(soc, problem.dtype)[1])},
    )


@lru_cache(maxsize=256)
def _cheapest_folds(soc: Soc, dtype: DType) -> tuple[tuple[int, ...], ...]:
    """By `n`, by log2 of a tile's rows, and by whether a single fold will do."""
    n, rows, one_will_do, pieces = np.indices((MAX_FOLDED_N, _LOG2_ROWS, 2, MAX_LOG2_FOLDS + 1))
    row = Scan(1, 1, n + 1, dtype, exclusive=False, reverse=False)
    pieces = (pieces + 1) % (MAX_LOG2_FOLDS + 1)  # a single fold comes last, so it loses ties
    length = np.where(pieces, np.maximum(rows - pieces, ceil_log2(row.aligned_rows)), rows)
    allowed = (row.padded(row.n) << pieces <= LANES) & (pieces + one_will_do > 0)
    index = fold_index(row.n, pieces, np.minimum(length, MAX_LOG2_FOLD_LEN))
    cycles = np.take(folded_tiles(soc, dtype), index)
    cycles += narrow_prices(soc, dtype).load(1 << pieces, 0, 0)
    best = np.where(allowed & (length <= MAX_LOG2_FOLD_LEN), cycles, np.inf).argmin(axis=-1)
    return tuple(
        tuple(np.take_along_axis(part, best[..., None], -1).ravel().tolist())
        for part in (pieces, length)
    )
