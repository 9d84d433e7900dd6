"""Declares the matmul's choices, with the values that the quick search tries. No rule is here.

A stage runs under the first try of all later ones, so that try is one that suits most shapes.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cost_models.socs import Soc
from tiler.kernels.matmul.cost import ROW_ALIGNMENT
from tiler.kernels.matmul.problem import Blocking, Matmul
from tiler.kernels.matmul.rules import RANGES, block_bytes, grains
from tiler.modelling import Int, Space, ceil_div, gcd, maximum, minimum, round_up, where
from tiler.modelling.together import Together, entry, even_piece

# The most rows of a base block; 0 stands for a guess from the block's width.
_MDL_HEIGHTS = np.array([0, 128, 256, 192, 112, 64, 32])
_NORM_HEIGHTS = np.array([0, 128, 256, 192, 96, 64, 48, 32])
# Its columns: the buffers that L0C is to hold, and eighths of what then fits or the core has.
_MDL_WIDTHS = np.array([(1, 8), (2, 8), (2, 7), (1, 6), (2, 5), (2, 2)]).T
_SHORT_K_WIDTHS = _MDL_WIDTHS[:, [1, 0, 2, 3, 4, 5]]  # Fixpipe is worth hiding from the start
_SHORT_K_BYTES = 2048
_NORM_WIDTHS = np.array([(1, 8), (1, 11), (1, 6), (1, 3)]).T
# Its depth, in eighths of what half of L0A and L0B then holds; and whether in whole lines.
_MDL_DEPTHS = np.array([(8, 1), (8, 0), (4, 1), (2, 1)]).T
_NORM_DEPTHS = np.array([(8, 1), (16, 1), (4, 1), (16, 0)]).T
# MDL's iterateOrder, L1 buffers for A and for B, and whether A's tile and B's span K.
_MODES = np.array(
    [
        (0, 2, 2, 0, 0),
        (0, 2, 1, 0, 1),
        (1, 1, 2, 1, 0),
        (0, 2, 2, 0, 1),
        (1, 2, 2, 1, 0),
        (0, 2, 1, 1, 1),
        (1, 1, 2, 1, 1),
    ]
).T
# Steps along K of A's tile and of B's, in units of the shorter; and the sixteenths of L1 they fill.
_LAYOUTS = np.array(
    [(1, 1, sixteenths) for sixteenths in (10, 16, 12, 7, 4, 2, 1)]
    + [(2, 1, 16), (1, 2, 16), (4, 1, 16), (1, 4, 16), (2, 1, 8), (1, 2, 8)]
).T
# A layout with small tiles also takes only a part of the blocks along M or N that would fit.
_LINE_PARTS = np.maximum(8 // _LAYOUTS[2], 1)


def _choose(
    s: Space, name: str, tries: Callable[[Int], Int], count: int = 1, stage: int = 0
) -> Int:
    return s.choose(name, *RANGES[name], tries=tries, count=count, stage=stage)


def _line(p: Matmul, pitch: int, applies: bool) -> int:
    """Elements at whose multiples a row starts aligned, or 1 where that is no concern."""
    line = ROW_ALIGNMENT // p.dtype.itemsize
    return line if applies and pitch % line == 0 else 1


def _line_along_k(p: Matmul) -> int:
    return _line(p, p.k + p.padding, p.transpose_b or not p.transpose_a)


def _piece(total: Int, most: Int, grain: int, line: Int = 1) -> Int:
    """An even piece of `total` within `most`, in whole lines where one fits."""
    unit: Int = grain
    if type(line) is not int or line > grain:
        unit = where((most >= line) & (total > most), maximum(line, grain), grain)
    return even_piece(ceil_div(total, unit), maximum(most // unit, 1)) * unit


def choose_core_block(s: Space, p: Matmul, cores: int) -> tuple[Int, Int]:
    table = _core_blocks(p, cores)
    grid = Together(s, table.shape[1])
    return (
        grid.choose("single_m", 1, p.m, lambda k: entry(table[0], k)),
        grid.choose("single_n", 1, p.n, lambda k: entry(table[1], k)),
    )


@lru_cache(maxsize=16)
def _core_blocks(p: Matmul, cores: int) -> NDArray[np.int64]:
    """Every grid of up to `cores`, with shares that are even or else rounded up to align."""

    def shares(size: int, line: int) -> NDArray[np.int64]:
        even = [-(-size // parts) for parts in range(1, min(cores, size) + 1)]
        return np.array(sorted({*even, *(min(x + -x % line, size) for x in even)}, reverse=True))

    high = shares(p.m, _line(p, p.m, p.transpose_a))
    wide = shares(p.n, _line(p, p.n, not p.transpose_b))
    i, j = np.nonzero(ceil_div(p.m, high)[:, None] * ceil_div(p.n, wide) <= cores)
    return np.array([high[i], wide[j]])


class _Base:
    """The base block, its bytes of A and B, and two L0 buffers for each where they fit."""

    def __init__(self, s: Space, soc: Soc, p: Matmul, m: Int, n: Int) -> None:
        heights, widths, depths = _NORM_HEIGHTS, _NORM_WIDTHS, _NORM_DEPTHS
        if p.mdl:
            heights, depths = _MDL_HEIGHTS, _MDL_DEPTHS
            widths = _SHORT_K_WIDTHS if p.k * p.dtype.itemsize <= _SHORT_K_BYTES else _MDL_WIDTHS
        grain_m, grain_n, grain_k = grains(p)
        half_l0 = min(soc.l0a_bytes, soc.l0b_bytes) // 2
        elements = half_l0 // p.dtype.itemsize
        area, columns = soc.l0c_bytes // 4, round_up(n, grain_n)

        def height(k: Int) -> Int:
            if p.mdl:  # fill L0C
                filling = area // entry(widths[0], 0) // columns
                guess = minimum(maximum(filling, 128), 1024 if p.transpose_a else 256)
            else:  # a copy is one block, so leave it room to be deep
                guess = minimum(maximum(columns, 64), 128)
            most = where(k == 0, guess, entry(heights, k))
            return _piece(m, most, grain_m, _line(p, p.pitch_a, p.transpose_a))

        def width(k: Int) -> Int:
            longest = soc.bias_table_bytes // 4 if p.bias else elements // max(grain_k, 16)
            most = minimum(columns, longest if p.mdl else 128)
            most = minimum(area // entry(widths[0], k) // self.m, most)
            line = _line(p, p.pitch_b, not p.transpose_b)
            return _piece(n, (most * entry(widths[1], k) + 7) // 8, grain_n, line)

        def depth(k: Int) -> Int:
            most = minimum(elements // maximum(self.m, self.n), round_up(p.k, grain_k))
            most, line = maximum(most * entry(depths[0], k) // 8, 16), _line_along_k(p)
            return _piece(p.k, most, grain_k, line * entry(depths[1], k) if line > 1 else 1)

        self.m = _choose(s, "base_m", height, len(heights), stage=1)
        self.n = _choose(s, "base_n", width, widths.shape[1], stage=1)
        self.k = _choose(s, "base_k", depth, depths.shape[1], stage=2 if p.mdl else 1)
        self.a, self.b = block_bytes(p, self.m, self.n, self.k)
        self.db_l0a = _choose(s, "db_l0a", lambda _: 1 + (self.a <= half_l0))
        self.db_l0b = _choose(s, "db_l0b", lambda _: 1 + (self.b <= half_l0))


def choose_mdl_blocking(s: Space, soc: Soc, p: Matmul, m: Int, n: Int) -> Blocking:
    """Stage 1 settles the base block and which operand stays in L1, and stage 2 the L1 tiles."""
    base = _Base(s, soc, p, m, n)
    db_l0c = _choose(s, "db_l0c", lambda _: 1 + (base.m * base.n <= soc.l0c_bytes // 8))
    k_steps = ceil_div(p.k, base.k)

    mode = Together(s, _MODES.shape[1], stage=1)
    order = mode.choose("order", 0, 1, lambda k: entry(_MODES[0], k))
    db_l1a = mode.choose("db_l1a", 1, 2, lambda k: entry(_MODES[1], k))
    db_l1b = mode.choose("db_l1b", 1, 2, lambda k: entry(_MODES[2], k))
    spans_a, spans_b = entry(_MODES[3], mode.step), entry(_MODES[4], mode.step)
    a, b, both_span = base.a * db_l1a, base.b * db_l1b, spans_a * spans_b
    room = soc.l1_bytes - 4 * base.n if p.bias else soc.l1_bytes

    known: list[tuple[Int, Int, Int, Int]] = []

    def layout(k: Int) -> tuple[Int, Int, Int, Int]:
        """The steps of a tile that spans K, those of a unit, and A's and B's units."""
        if not known:
            units_a = entry(_LAYOUTS[0], k) * (1 - spans_a)
            units_b = entry(_LAYOUTS[1], k) * (1 - spans_b)
            longest = maximum(maximum(units_a, units_b), 1)
            spanned = ceil_div(k_steps, longest)
            left = room - (a * spans_a + b * spans_b) * k_steps
            most = minimum(left // maximum(a * units_a + b * units_b, 1), spanned)
            line = _line_along_k(p)
            grain = line // gcd(base.k, line) if line > 1 else 1
            unit = _piece(spanned, (most * entry(_LAYOUTS[2], k) + 8) // 16, 1, grain)
            unit = where(both_span == 1, 1, unit)
            known.append((round_up(spanned, unit) * longest, unit, units_a, units_b))
        return known[0]

    def steps_of_a(k: Int) -> Int:
        whole, unit, units_a, _ = layout(k)
        return whole * spans_a + unit * units_a

    def steps_of_b(k: Int) -> Int:
        whole, unit, units_a, units_b = layout(k)
        unit = where(spans_a == 1, unit, step_ka // maximum(units_a, 1))  # step_ka may be pinned
        return whole * spans_b + unit * units_b

    tiles = Together(s, _LAYOUTS.shape[1], stage=2)
    step_ka = tiles.choose("step_ka", *RANGES["step_ka"], steps_of_a)
    step_kb = tiles.choose("step_kb", *RANGES["step_kb"], steps_of_b)
    tile_a, tile_b = a * step_ka, b * step_kb

    def lines(k: Int, outer: Int, blocks: Int, fit: Int, step_k: Int) -> Int:
        """One block, or where a tile spans K as many as fit: those first if both operands do."""
        many = (step_k >= k_steps) & (k != outer * both_span)
        return even_piece(blocks, maximum(fit * many // entry(_LINE_PARTS, tiles.step), 1))

    def rows(k: Int) -> Int:
        return lines(k, order, ceil_div(m, base.m), (room - tile_b) // tile_a, step_ka)

    def columns(k: Int) -> Int:
        return lines(k, 1 - order, ceil_div(n, base.n), (room - tile_a * step_m) // tile_b, step_kb)

    step_m = _choose(s, "step_m", rows, 2, stage=2)
    step_n = _choose(s, "step_n", columns, 2, stage=2)
    return Blocking(
        *(base.m, base.n, base.k, step_m, step_n, step_ka, step_kb),
        *(db_l1a, db_l1b, base.db_l0a, base.db_l0b, db_l0c, order),
    )


def choose_norm_blocking(s: Space, soc: Soc, p: Matmul) -> Blocking:
    """For a single core's `p`. Stage 1 settles the base block, and L1 keeps what it can."""
    base = _Base(s, soc, p, p.m, p.n)
    db_l0c = _choose(s, "db_l0c", lambda _: 1)  # the unit flag does the work of a second
    k_steps, rows, columns = ceil_div(p.k, base.k), ceil_div(p.m, base.m), ceil_div(p.n, base.n)
    # The operand that would be loaded again most goes outside, where it can stay.
    order = _choose(s, "order", lambda _: 1 * (p.m * (columns - 1) > p.n * (rows - 1)))

    # It keeps as many lines as fit beside one of the other's; or else what fits of one line.
    rows_outer, line = order == 1, maximum(k_steps, 2)
    outer, inner = where(rows_outer, base.a, base.b), where(rows_outer, base.b, base.a)
    lines = maximum((soc.l1_bytes // line - inner) // outer, 1)
    lines = minimum(lines, where(rows_outer, rows, columns))
    inner_depth = where(lines > 1, line, 2)
    outer_depth = minimum((soc.l1_bytes - inner_depth * inner) // outer, line)
    db_l1 = 1 + (k_steps == 1)
    return Blocking(
        *(base.m, base.n, base.k),
        _choose(s, "step_m", lambda _: where(rows_outer, lines, 1)),
        _choose(s, "step_n", lambda _: where(rows_outer, 1, lines)),
        _choose(s, "step_ka", lambda _: where(rows_outer, outer_depth, inner_depth) // db_l1),
        _choose(s, "step_kb", lambda _: where(rows_outer, inner_depth, outer_depth) // db_l1),
        _choose(s, "db_l1a", lambda _: db_l1),
        _choose(s, "db_l1b", lambda _: db_l1),
        *(base.db_l0a, base.db_l0b, db_l0c, order),
    )
