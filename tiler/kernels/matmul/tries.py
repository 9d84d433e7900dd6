"""Declares the matmul's choices, with the values that the quick search tries. No rule is here.

Stage 0 settles each core's block under the first try of everything else, so those come first
that are good for most shapes.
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

# The most rows of a base block, in MDL and in Norm; 0 stands for a guess from the block's width.
_HEIGHTS = {
    True: np.array([0, 128, 256, 192, 112, 64, 32]),
    False: np.array([0, 128, 96, 64, 48, 32, 16, 192]),
}
# Its columns, in eighths of what L0C then holds or the core has.
_WIDTHS = {True: np.array([8, 5, 2]), False: np.array([8, 6, 3])}
# Its depth, in eighths of what L0A and L0B then hold; and whether in whole lines.
_DEPTHS = np.array([(8, 1), (8, 0), (4, 1), (2, 1)]).T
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
# Steps along K of A's tile and of B's, in units of the shorter; and what part of L1 they fill.
_LAYOUTS = np.array(
    [(1, 1, part) for part in (2, 1, 3, 4, 8, 16)]
    + [(a, b, part) for part in (1, 2) for a, b in ((2, 1), (1, 2), (4, 1), (1, 4))]
).T


def _choose(
    s: Space, name: str, tries: Callable[[Int], Int], count: int = 1, stage: int = 0
) -> Int:
    return s.choose(name, *RANGES[name], tries=tries, count=count, stage=stage)


def _line(p: Matmul, pitch: int, applies: bool) -> int:
    """Elements at whose multiples a row starts aligned, or 1 where that is no concern."""
    line = ROW_ALIGNMENT // p.dtype.itemsize
    return line if applies and pitch % line == 0 else 1


def choose_core_block(s: Space, p: Matmul, cores: int) -> tuple[Int, Int]:
    grid = Together(s, _core_blocks(p, cores).shape[1])
    return (
        grid.choose("single_m", 1, p.m, lambda k: entry(_core_blocks(p, cores)[0], k)),
        grid.choose("single_n", 1, p.n, lambda k: entry(_core_blocks(p, cores)[1], k)),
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


def _piece(total: Int, most: Int, grain: int, line: Int = 1) -> Int:
    """An even piece of `total` within `most`, in whole lines where one fits."""
    if type(line) is not int or line > grain:
        grain = where((most >= line) & (total > most), maximum(line, grain), grain)
    return even_piece(ceil_div(total, grain), maximum(most // grain, 1)) * grain


def _choose_base(
    s: Space, soc: Soc, p: Matmul, m: Int, n: Int, db_l0: Int, db_l0c: Int
) -> tuple[Int, Int, Int]:
    grain_m, grain_n, grain_k = grains(p)
    l0_elements = min(soc.l0a_bytes, soc.l0b_bytes) // p.dtype.itemsize // db_l0
    area, columns = soc.l0c_bytes // 4 // db_l0c, round_up(n, grain_n)

    def height(k: Int) -> Int:
        if p.mdl:  # fill L0C
            guess = minimum(maximum(area // columns, 128), 1024 if p.transpose_a else 256)
        else:  # a copy is one block, so leave it room to be deep
            guess = minimum(maximum(columns, 64), 128)
        most = where(k == 0, guess, entry(_HEIGHTS[p.mdl], k))
        return _piece(m, most, grain_m, _line(p, p.pitch_a, p.transpose_a))

    def width(k: Int) -> Int:
        longest = soc.bias_table_bytes // 4 if p.bias else l0_elements // max(grain_k, 16)
        most = minimum(area // base_m, minimum(columns, longest if p.mdl else 128))
        most = most * entry(_WIDTHS[p.mdl], k) // 8
        return _piece(n, most, grain_n, _line(p, p.pitch_b, not p.transpose_b))

    def depth(k: Int) -> Int:
        line = _line(p, p.k + p.padding, p.transpose_b or not p.transpose_a)
        most = minimum(l0_elements // maximum(base_m, base_n), round_up(p.k, grain_k))
        most = maximum(most * entry(_DEPTHS[0], k) // 8, 16)
        return _piece(p.k, most, grain_k, line * entry(_DEPTHS[1], k) if line > 1 else 1)

    base_m = _choose(s, "base_m", height, len(_HEIGHTS[p.mdl]), stage=1)
    base_n = _choose(s, "base_n", width, len(_WIDTHS[p.mdl]), stage=1)
    depths = 4 if p.mdl else 3
    return base_m, base_n, _choose(s, "base_k", depth, depths, stage=1 + p.mdl)


def choose_mdl_blocking(s: Space, soc: Soc, p: Matmul, m: Int, n: Int) -> Blocking:
    """Stage 1 settles the base block and which operand stays in L1, and stage 2 the L1 tiles."""
    db_l0a, db_l0b = _choose(s, "db_l0a", lambda _: 2), _choose(s, "db_l0b", lambda _: 2)
    short_k = p.k * p.dtype.itemsize <= 2048  # then Fixpipe is worth hiding
    db_l0c = _choose(s, "db_l0c", lambda k: 2 - k if short_k else 1 + k, 2, stage=1)
    base_m, base_n, base_k = _choose_base(s, soc, p, m, n, maximum(db_l0a, db_l0b), db_l0c)
    k_steps = ceil_div(p.k, base_k)

    mode = Together(s, _MODES.shape[1], stage=1)
    order = mode.choose("order", 0, 1, lambda k: entry(_MODES[0], k))
    db_l1a = mode.choose("db_l1a", 1, 2, lambda k: entry(_MODES[1], k))
    db_l1b = mode.choose("db_l1b", 1, 2, lambda k: entry(_MODES[2], k))
    spans_a, spans_b = entry(_MODES[3], mode.step), entry(_MODES[4], mode.step)
    a, b = block_bytes(p, base_m, base_n, base_k)
    a, b = a * db_l1a, b * db_l1b
    room = soc.l1_bytes - 4 * base_n if p.bias else soc.l1_bytes

    layout = Together(s, _LAYOUTS.shape[1], stage=2)
    steps: list[Int] = []

    def steps_along_k(k: Int) -> list[Int]:
        if not steps:
            units_a, units_b = entry(_LAYOUTS[0], k), entry(_LAYOUTS[1], k)
            units_a, units_b = units_a * (1 - spans_a), units_b * (1 - spans_b)
            longest = maximum(maximum(units_a, units_b), 1)
            spanned = ceil_div(k_steps, longest)
            left = room - (a * spans_a + b * spans_b) * k_steps
            most = minimum(left // maximum(a * units_a + b * units_b, 1), spanned)
            line = _line(p, p.k, p.transpose_b or not p.transpose_a)
            grain = line // gcd(base_k, line) if line > 1 else 1
            unit = _piece(spanned, ceil_div(most, entry(_LAYOUTS[2], k)), 1, grain)
            unit = where(spans_a * spans_b == 1, 1, unit)
            whole = round_up(spanned, unit) * longest
            steps.extend((whole * spans_a + unit * units_a, whole * spans_b + unit * units_b))
        return steps

    step_ka = layout.choose("step_ka", *RANGES["step_ka"], lambda k: steps_along_k(k)[0])
    step_kb = layout.choose("step_kb", *RANGES["step_kb"], lambda k: steps_along_k(k)[1])
    a, b = a * step_ka, b * step_kb

    def lines(k: Int, outer: Int, blocks: Int, fit: Int, step_k: Int) -> Int:
        """One block, or where a tile spans K as many as fit: those first if both operands do."""
        many = (step_k >= k_steps) & (k != outer * spans_a * spans_b)
        return even_piece(blocks, maximum(fit * many, 1))

    def rows(k: Int) -> Int:
        return lines(k, order, ceil_div(m, base_m), (room - b) // a, step_ka)

    def columns(k: Int) -> Int:
        return lines(k, 1 - order, ceil_div(n, base_n), (room - a * step_m) // b, step_kb)

    step_m = _choose(s, "step_m", rows, 2, stage=2)
    step_n = _choose(s, "step_n", columns, 2, stage=2)
    return Blocking(
        *(base_m, base_n, base_k, step_m, step_n, step_ka, step_kb),
        *(db_l1a, db_l1b, db_l0a, db_l0b, db_l0c, order),
    )


def choose_norm_blocking(s: Space, soc: Soc, p: Matmul) -> Blocking:
    """For a single core's `p`. Stage 1 settles the base block, and L1 keeps what it can."""
    l0 = Together(s, 2, stage=1)
    db_l0a = l0.choose("db_l0a", 1, 2, lambda k: 2 - k)
    db_l0b = l0.choose("db_l0b", 1, 2, lambda k: 2 - k)
    db_l0c = _choose(s, "db_l0c", lambda _: 1)  # the unit flag does its work
    base_m, base_n, base_k = _choose_base(s, soc, p, p.m, p.n, maximum(db_l0a, db_l0b), db_l0c)
    k_steps, rows, columns = ceil_div(p.k, base_k), ceil_div(p.m, base_m), ceil_div(p.n, base_n)
    # The operand that would be loaded again most goes outside, where it can stay.
    order = _choose(s, "order", lambda _: 1 * (p.m * (columns - 1) > p.n * (rows - 1)))
    a, b = block_bytes(p, base_m, base_n, base_k)

    # It keeps as many lines as fit beside one of the other's; or else what fits of one line.
    rows_outer, line = order == 1, maximum(k_steps, 2)
    outer, inner = where(rows_outer, a, b), where(rows_outer, b, a)
    lines = maximum((soc.l1_bytes // line - inner) // outer, 1)
    lines = minimum(lines, where(rows_outer, rows, columns))
    inner_depth = where(lines > 1, line, 2)
    outer_depth = minimum((soc.l1_bytes - inner_depth * inner) // outer, line)
    db_l1 = 1 + (k_steps == 1)
    return Blocking(
        *(base_m, base_n, base_k),
        _choose(s, "step_m", lambda _: where(rows_outer, lines, 1)),
        _choose(s, "step_n", lambda _: where(rows_outer, 1, lines)),
        _choose(s, "step_ka", lambda _: where(rows_outer, outer_depth, inner_depth) // db_l1),
        _choose(s, "step_kb", lambda _: where(rows_outer, inner_depth, outer_depth) // db_l1),
        _choose(s, "db_l1a", lambda _: db_l1),
        _choose(s, "db_l1b", lambda _: db_l1),
        *(db_l0a, db_l0b, db_l0c, order),
    )
