"""The matmul's choices, with the values that the quick search tries. No rule is here.

Stage 0 settles the grid of cores, stage 1 the base block and which operand stays in L1, and
stage 2 the L1 tiles. A stage runs under the first try of all later ones, so each table below
starts with the row that suits most shapes.

A "line" is ROW_ALIGNMENT bytes: copies are faster if their rows start at multiples of it. A tile
"spans" K if it holds all of K, so that it can stay in L1 while the other operand streams past.
"""

from typing import NamedTuple

from cost_models.cube import ROW_ALIGNMENT
from cost_models.socs import Soc
from tiler.kernels.matmul.problem import Blocking, Matmul
from tiler.kernels.matmul.rules import RANGES, block_bytes, grains
from tiler.modelling import (
    Int,
    Space,
    ceil_div,
    even_piece,
    gcd,
    lookup,
    lookup_row,
    maximum,
    minimum,
    round_up,
    where,
)

# The most rows of a base block. The first try is instead a guess from the block's width.
_MDL_HEIGHTS = (0, 128, 256, 192, 112, 64, 32)
_NORM_HEIGHTS = (0, 128, 256, 192, 96, 64, 48, 32)
# Its columns: how many buffers L0C is to hold, and eighths of the width that then fits.
_MDL_WIDTHS = ((1, 8), (2, 8), (2, 7), (1, 6), (2, 5), (2, 2))
_NORM_WIDTHS = ((1, 8), (1, 11), (1, 6), (1, 3))
_SHORT_K_BYTES = 2048  # up to here Fixpipe is worth hiding, so two L0C buffers are tried first
# Its depth: eighths of what fits in half of L0A and L0B, and whether it is in whole lines.
_MDL_DEPTHS = ((8, 1), (8, 0), (4, 1), (2, 1))
_NORM_DEPTHS = ((8, 1), (16, 1), (4, 1), (16, 0))
# iterateOrder; L1 buffers for A and for B; whether A's tile, and B's, spans all of K.
_MODES = (
    (0, 2, 2, 0, 0),
    (0, 2, 1, 0, 1),
    (1, 1, 2, 1, 0),
    (0, 2, 2, 0, 1),
    (1, 2, 2, 1, 0),
    (0, 2, 1, 1, 1),
    (1, 1, 2, 1, 1),
)
# The depths of A's tile and B's, as multiples of the shorter; the sixteenths of L1 that they fill.
_L1_LAYOUTS = (
    *((1, 1, sixteenths) for sixteenths in (10, 16, 12, 7, 4, 2, 1)),
    *((2, 1, 16), (1, 2, 16), (4, 1, 16), (1, 4, 16), (2, 1, 8), (1, 2, 8)),
)


def _choose(s: Space, name: str, value: Int) -> Int:
    """A choice with one try, which the steps before it vary. CP-SAT and pins see its range."""
    return s.choose(name, *RANGES[name], tries=[value])


def _line(p: Matmul, pitch: Int, contiguous: bool) -> Int:
    """Elements at whose multiples a row starts aligned, or 1 where that is no concern."""
    line = ROW_ALIGNMENT // p.dtype.itemsize
    return where(pitch % line == 0, line, 1) if contiguous else 1


def _line_along_k(p: Matmul) -> Int:
    return _line(p, p.k + p.padding, p.transpose_b or not p.transpose_a)


def _piece(total: Int, most: Int, grain: int, line: Int = 1) -> Int:
    """An even piece of `total` within `most`, in multiples of `line` if one fits, else `grain`."""
    unit = where((most >= line) & (total > most), maximum(line, grain), grain)
    return even_piece(ceil_div(total, unit), maximum(most // unit, 1)) * unit


def choose_core_block(s: Space, p: Matmul, cores: Int) -> tuple[Int, Int]:
    """Every grid of up to `cores`, from the finest down."""
    m = _choose_share(s, "single_m", p.m, cores, _line(p, p.m, p.transpose_a))
    left = maximum(cores // ceil_div(p.m, m), 1)  # a pin may cut a batch's matrices finer
    return m, _choose_share(s, "single_n", p.n, left, _line(p, p.n, not p.transpose_b))


def _choose_share(s: Space, name: str, size: Int, cores: Int, line: Int) -> Int:
    """An even share for each number of parts, and the same rounded up to whole lines."""
    most = minimum(cores, size)
    even = ceil_div(size, most - s.step(f"parts for {name}", most))
    shares = [even, round_up(even, line)]
    return s.choose(name, 1, size, tries=lambda k: lookup(k, shares), count=1 + (line > 1))


class _Base(NamedTuple):
    """The base block, its bytes of A and of B, and their buffers in L0."""

    m: Int
    n: Int
    k: Int
    a_bytes: Int
    b_bytes: Int
    db_l0a: Int
    db_l0b: Int


def _choose_base(s: Space, soc: Soc, p: Matmul, m: Int, n: Int) -> _Base:
    heights: tuple[int, ...] = _MDL_HEIGHTS if p.mdl else _NORM_HEIGHTS
    if p.transpose_a:  # a taller block then makes the rows of a copy longer, and fewer
        heights = (*heights, 1024)
    widths = _MDL_WIDTHS if p.mdl else _NORM_WIDTHS
    depths = _MDL_DEPTHS if p.mdl else _NORM_DEPTHS
    grain_m, grain_n, grain_k = grains(p)
    half_l0 = min(soc.l0a_bytes, soc.l0b_bytes) // 2
    elements, sums = half_l0 // p.dtype.itemsize, soc.l0c_bytes // 4
    columns = round_up(n, grain_n)
    short_k = p.mdl & (p.k * p.dtype.itemsize <= _SHORT_K_BYTES)

    if p.mdl:  # fill L0C
        filling = sums // (1 + short_k) // columns
        guess = minimum(maximum(filling, 128), 1024 if p.transpose_a else 256)
    else:  # a copy is one block, so leave it room to be deep
        guess = minimum(maximum(columns, 64), 128)
    k = s.step("heights", len(heights), stage=1)
    most = where(k == 0, guess, lookup(k, heights))
    base_m = _choose(s, "base_m", _piece(m, most, grain_m, _line(p, p.pitch_a, p.transpose_a)))

    k = s.step("widths", len(widths), stage=1)
    buffers, eighths = lookup_row(where(short_k & (k < 2), 1 - k, k), widths)
    longest = soc.bias_table_bytes // 4 if p.bias else elements // max(grain_k, 16)
    most = minimum(sums // (buffers * base_m), minimum(columns, longest if p.mdl else 128))
    line = _line(p, p.pitch_b, not p.transpose_b)
    base_n = _choose(s, "base_n", _piece(n, ceil_div(most * eighths, 8), grain_n, line))

    eighths, in_lines = lookup_row(s.step("depths", len(depths), stage=2 if p.mdl else 1), depths)
    most = minimum(elements // maximum(base_m, base_n), round_up(p.k, grain_k))
    most = maximum(most * eighths // 8, 16)
    base_k = _choose(s, "base_k", _piece(p.k, most, grain_k, _line_along_k(p) * in_lines))

    a, b = block_bytes(p, base_m, base_n, base_k)
    db_l0a = _choose(s, "db_l0a", 1 + (a <= half_l0))
    return _Base(base_m, base_n, base_k, a, b, db_l0a, _choose(s, "db_l0b", 1 + (b <= half_l0)))


def choose_mdl_blocking(s: Space, soc: Soc, p: Matmul, m: Int, n: Int) -> Blocking:
    """For a core's `m` by `n` block, in the MDL template."""
    base = _choose_base(s, soc, p, m, n)
    db_l0c = _choose(s, "db_l0c", 1 + (base.m * base.n <= soc.l0c_bytes // 8))
    order, buffers_a, buffers_b, spans_a, spans_b = lookup_row(
        s.step("modes", len(_MODES), stage=1), _MODES
    )
    room, k_steps = soc.l1_bytes - 4 * base.n * p.bias, ceil_div(p.k, base.k)
    spanning_bytes = base.a_bytes * buffers_a * spans_a + base.b_bytes * buffers_b * spans_b
    order = s.choose("order", 0, 1, tries=[order], keep=lambda _: spanning_bytes * k_steps <= room)
    db_l1a, db_l1b = _choose(s, "db_l1a", buffers_a), _choose(s, "db_l1b", buffers_b)

    # A tile that spans K takes its room first. The others share the rest, in multiples of a `unit`
    # of steps along K, so that the shorter tile divides the longer.
    units_a, units_b, sixteenths = lookup_row(
        s.step("L1 layouts", len(_L1_LAYOUTS), stage=2), _L1_LAYOUTS
    )
    units_a, units_b, both_span = (
        units_a * (1 - spans_a),
        units_b * (1 - spans_b),
        spans_a * spans_b,
    )
    a, b = base.a_bytes * db_l1a, base.b_bytes * db_l1b
    left = room - (a * spans_a + b * spans_b) * k_steps
    longest = maximum(maximum(units_a, units_b), 1)
    spanning = ceil_div(k_steps, longest)  # the unit with which the longer tile would span K
    most = minimum(left // maximum(a * units_a + b * units_b, 1), spanning)
    line = ROW_ALIGNMENT // p.dtype.itemsize
    steps_a_line = where(_line_along_k(p) > 1, line // gcd(base.k, line), 1)
    unit = where(both_span, 1, _piece(spanning, (most * sixteenths + 8) // 16, 1, steps_a_line))
    all_of_k = round_up(spanning, unit) * longest
    step_ka = _choose(s, "step_ka", where(spans_a, all_of_k, unit * units_a))
    unit = where(spans_a, unit, step_ka // maximum(units_a, 1))  # as step_ka may be pinned
    step_kb = _choose(s, "step_kb", where(spans_b, all_of_k, unit * units_b))

    def choose_blocks(name: str, blocks: Int, fit: Int, step_k: Int, first: Int) -> Int:
        """A tile has one block along M or N or, if it spans K, a share of those that `fit`."""
        several = (step_k >= k_steps) & (blocks > 1)
        parts = where(several, maximum(8 // sixteenths, 1), 1)  # as small a share as along K
        # Try one block, and then as many as fit. Where both operands' tiles span K, the one marked
        # `first` tries many first.
        many = several & (s.step(name, 1 + several, stage=2) != first * both_span)
        return _choose(s, name, even_piece(blocks, maximum(fit * many // parts, 1)))

    tile_a, tile_b = a * step_ka, b * step_kb
    fit = (room - tile_b) // tile_a
    step_m = choose_blocks("step_m", ceil_div(m, base.m), fit, step_ka, order)
    fit = (room - tile_a * step_m) // tile_b
    step_n = choose_blocks("step_n", ceil_div(n, base.n), fit, step_kb, 1 - order)
    return Blocking(
        *(base.m, base.n, base.k, step_m, step_n, step_ka, step_kb),
        *(db_l1a, db_l1b, base.db_l0a, base.db_l0b, db_l0c, order),
    )


def choose_norm_blocking(s: Space, soc: Soc, p: Matmul) -> Blocking:
    """For a single core's `p`, in the Norm template. L1 keeps what it can."""
    base = _choose_base(s, soc, p, p.m, p.n)
    db_l0c = _choose(s, "db_l0c", 1)  # the unit flag overlaps Fixpipe with no second buffer
    k_steps, rows, columns = ceil_div(p.k, base.k), ceil_div(p.m, base.m), ceil_div(p.n, base.n)
    # The operand that would be loaded again most goes outside, where it can stay.
    order = _choose(s, "order", 1 * (p.m * (columns - 1) > p.n * (rows - 1)))

    # A strip is the base blocks along all of K. L1 keeps as many of the outer operand's strips as
    # fit beside one of the inner's, or else what fits of one strip.
    rows_outer, strip = order == 1, maximum(k_steps, 2)
    outer = where(rows_outer, base.a_bytes, base.b_bytes)
    inner = where(rows_outer, base.b_bytes, base.a_bytes)
    strips = maximum((soc.l1_bytes // strip - inner) // outer, 1)
    strips = minimum(strips, where(rows_outer, rows, columns))
    inner_depth = where(strips > 1, strip, 2)
    outer_depth = minimum((soc.l1_bytes - inner_depth * inner) // outer, strip)
    db_l1 = 1 + (k_steps == 1)
    return Blocking(
        *(base.m, base.n, base.k),
        _choose(s, "step_m", where(rows_outer, strips, 1)),
        _choose(s, "step_n", where(rows_outer, 1, strips)),
        _choose(s, "step_ka", where(rows_outer, outer_depth, inner_depth) // db_l1),
        _choose(s, "step_kb", where(rows_outer, inner_depth, outer_depth) // db_l1),
        _choose(s, "db_l1a", db_l1),
        _choose(s, "db_l1b", db_l1),
        *(base.db_l0a, base.db_l0b, db_l0c, order),
    )
