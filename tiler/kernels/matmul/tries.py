"""Declares the matmul's choices, with the values that the quick search tries. No rule is here."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models.socs import Soc
from tiler.kernels.matmul.cost import ROW_ALIGNMENT
from tiler.kernels.matmul.problem import Blocking, Matmul
from tiler.kernels.matmul.rules import RANGES, block_bytes, grains
from tiler.modelling import (
    Int,
    Space,
    ceil_div,
    maximum,
    minimum,
    round_down,
    round_up,
    where,
)
from tiler.modelling.together import Together, entry, even_piece

_HEIGHTS = np.array([128, 256, 192, 96, 64, 32, 16, 512])
_WIDTH_EIGHTHS = np.array([8, 6, 4, 2])
_DEPTH_EIGHTHS = np.array([8, 4, 2])
# Steps along K of A's tile and of B's, in units of the shorter; and that unit's share of L1.
_LAYOUTS = np.array(
    [(a, b, part) for part in (2, 1, 4) for a, b in ((1, 1), (2, 1), (1, 2), (4, 1), (1, 4))]
    + [(1, 1, 3), (1, 1, 8), (1, 1, 16)]
).T


def _line(p: Matmul, pitch: int) -> int:
    """Elements at whose multiples a row starts aligned, or 1 if the pitch rules that out."""
    line = ROW_ALIGNMENT // p.dtype.itemsize
    return 1 if pitch % line else line


def choose_core_block(s: Space, p: Matmul, cores: int) -> tuple[Int, Int]:
    """Every grid of up to `cores`, with shares that are even or else rounded up to align."""

    def shares(size: int, line: int) -> NDArray[np.int64]:
        even = [ceil_div(size, parts) for parts in range(1, min(cores, size) + 1)]
        return np.array(sorted({*even, *(min(round_up(x, line), size) for x in even)})[::-1])

    high = shares(p.m, _line(p, p.m) if p.transpose_a else 1)
    wide = shares(p.n, 1 if p.transpose_b else _line(p, p.n))
    i, j = np.nonzero(ceil_div(p.m, high)[:, None] * ceil_div(p.n, wide) <= cores)
    grid = Together(s, len(i))
    return (
        grid.choose("single_m", 1, p.m, lambda k: entry(high[i], k)),
        grid.choose("single_n", 1, p.n, lambda k: entry(wide[j], k)),
    )


def _choose(s: Space, name: str, tries: Any, count: int = 1, stage: int = 0) -> Int:
    return s.choose(name, *RANGES[name], tries=tries, count=count, stage=stage)


def _piece(total: Int, most: Int, grain: int, line: int) -> Int:
    """An even piece of at most `most`, in whole lines where one fits."""
    most = maximum(most, grain)
    if line <= grain:
        return even_piece(total, round_down(most, grain), grain)
    unit = where((most >= line) & (total > most), line, grain)
    return even_piece(total, round_down(most, unit), unit)


def _choose_base(
    s: Space, soc: Soc, p: Matmul, m: Int, n: Int, db_l0: Int, db_l0c: Int, stage: int, k_stage: int
) -> tuple[Int, Int, Int]:
    grain_m, grain_n, grain_k = grains(p)
    l0_elements = min(soc.l0a_bytes, soc.l0b_bytes) // p.dtype.itemsize // db_l0
    line_m = _line(p, p.pitch_a) if p.transpose_a else 1
    line_n = 1 if p.transpose_b else _line(p, p.pitch_b)
    line_k = _line(p, p.k + p.padding) if p.transpose_b or not p.transpose_a else 1

    def height(k: Int) -> Int:
        return _piece(m, entry(_HEIGHTS, k), grain_m, line_m)

    def width(k: Int) -> Int:
        longest = soc.bias_table_bytes // 4 if p.bias else l0_elements // max(grain_k, 16)
        most = minimum(soc.l0c_bytes // 4 // db_l0c // base_m, longest)
        most = minimum(most, round_up(n, grain_n))
        return _piece(n, most * entry(_WIDTH_EIGHTHS, k) // 8, grain_n, line_n)

    def depth(k: Int) -> Int:
        most = minimum(l0_elements // maximum(base_m, base_n), round_up(p.k, grain_k))
        return _piece(p.k, maximum(most * entry(_DEPTH_EIGHTHS, k) // 8, 16), grain_k, line_k)

    base_m = _choose(s, "base_m", height, len(_HEIGHTS), stage)
    base_n = _choose(s, "base_n", width, len(_WIDTH_EIGHTHS), stage)
    return base_m, base_n, _choose(s, "base_k", depth, len(_DEPTH_EIGHTHS), k_stage)


def choose_mdl_blocking(s: Space, soc: Soc, p: Matmul, m: Int, n: Int) -> Blocking:
    """Stage 1 settles the base block and which operands stay in L1, and stage 2 the L1 tiles."""
    db_l0a, db_l0b = _choose(s, "db_l0a", lambda _: 2), _choose(s, "db_l0b", lambda _: 2)
    db_l0c = _choose(s, "db_l0c", lambda k: k + 1, 2, stage=1)
    base_m, base_n, base_k = _choose_base(s, soc, p, m, n, maximum(db_l0a, db_l0b), db_l0c, 1, 2)
    k_steps = ceil_div(p.k, base_k)
    a, b = block_bytes(p, base_m, base_n, base_k)
    room = soc.l1_bytes - 4 * base_n if p.bias else soc.l1_bytes

    # Both operands stream; or B, A or both have a tile that spans K, in one buffer or two.
    mode = Together(s, _MODES.shape[1], stage=1)
    order = mode.choose("order", 0, 1, lambda k: entry(_MODES[0], k))
    db_l1a = mode.choose("db_l1a", 1, 2, lambda k: entry(_MODES[1], k))
    db_l1b = mode.choose("db_l1b", 1, 2, lambda k: entry(_MODES[2], k))
    spans_a, spans_b = entry(_MODES[3], mode.step), entry(_MODES[4], mode.step)
    a, b = a * db_l1a, b * db_l1b

    layout = Together(s, _LAYOUTS.shape[1], stage=2)
    found: list[Int] = []

    def steps(k: Int) -> list[Int]:
        if not found:
            units_a, units_b, part = (entry(row, k) for row in _LAYOUTS)
            units_a, units_b = units_a * (1 - spans_a), units_b * (1 - spans_b)
            longest = maximum(maximum(units_a, units_b), 1)
            left = room - (a * spans_a + b * spans_b) * k_steps
            most = minimum(
                left // maximum(a * units_a + b * units_b, 1), ceil_div(k_steps, longest)
            )
            unit = even_piece(k_steps, maximum(most // part, 1) * longest, longest) // longest
            whole = round_up(k_steps, where(spans_a * spans_b == 1, 1, unit * longest))
            found.extend((whole * spans_a + unit * units_a, whole * spans_b + unit * units_b))
        return found

    step_ka = layout.choose("step_ka", *RANGES["step_ka"], lambda k: steps(k)[0])
    step_kb = layout.choose("step_kb", *RANGES["step_kb"], lambda k: steps(k)[1])
    a, b = a * step_ka, b * step_kb

    def lines(k: Int, blocks: Int, most: Int, step_k: Int) -> Int:
        most = where(step_k >= k_steps, minimum(most, blocks), 1)
        return even_piece(blocks, maximum(where(k == 0, 1, most // maximum(k, 1)), 1))

    step_m = _choose(
        s, "step_m", lambda k: lines(k, ceil_div(m, base_m), (room - b) // a, step_ka), 2, 2
    )
    step_n = _choose(
        s,
        "step_n",
        lambda k: lines(k, ceil_div(n, base_n), (room - a * step_m) // b, step_kb),
        2,
        2,
    )
    return Blocking(
        *(base_m, base_n, base_k, step_m, step_n, step_ka, step_kb),
        *(db_l1a, db_l1b, db_l0a, db_l0b, db_l0c, order),
    )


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


def choose_norm_blocking(s: Space, soc: Soc, p: Matmul) -> Blocking:
    """For a single core's `p`. Stage 1 settles the base block and the order; L1 is then filled."""
    l0 = Together(s, 2, stage=1)
    db_l0a = l0.choose("db_l0a", 1, 2, lambda k: 2 - k)
    db_l0b = l0.choose("db_l0b", 1, 2, lambda k: 2 - k)
    db_l0c = _choose(s, "db_l0c", lambda _: 1)  # the unit flag does its work
    base_m, base_n, base_k = _choose_base(
        s, soc, p, p.m, p.n, maximum(db_l0a, db_l0b), db_l0c, 1, 1
    )
    order = _choose(s, "order", lambda k: (k + (p.m < p.n)) % 2, 2, stage=1)
    k_steps = ceil_div(p.k, base_k)
    a, b = block_bytes(p, base_m, base_n, base_k)

    # The outer operand keeps as many lines as fit beside one of the inner; or else part of one.
    rows_outer, line = order == 1, maximum(k_steps, 2)
    outer = where(rows_outer, a, b)
    inner, blocks = a + b - outer, where(rows_outer, ceil_div(p.m, base_m), ceil_div(p.n, base_n))
    lines = even_piece(blocks, maximum((soc.l1_bytes // line - inner) // outer, 1))
    inner_depth = where(lines > 1, line, 2)
    outer_depth = minimum((soc.l1_bytes - inner_depth * inner) // outer, line)
    db_l1 = 1 + (k_steps == 1)
    step_a = where(rows_outer, outer_depth, inner_depth) // db_l1
    step_b = where(rows_outer, inner_depth, outer_depth) // db_l1
    return Blocking(
        *(base_m, base_n, base_k),
        _choose(s, "step_m", lambda _: where(rows_outer, lines, 1)),
        _choose(s, "step_n", lambda _: where(rows_outer, 1, lines)),
        _choose(s, "step_ka", lambda _: step_a),
        _choose(s, "step_kb", lambda _: step_b),
        _choose(s, "db_l1a", lambda _: db_l1),
        _choose(s, "db_l1b", lambda _: db_l1),
        *(db_l0a, db_l0b, db_l0c, order),
    )
