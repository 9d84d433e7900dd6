"""The candidates that the quick search looks at. The model's rules judge them."""

from collections.abc import Sequence
from typing import NamedTuple

from cost_models.ops import Int, ceil_div, ceil_log2, gcd, lookup, maximum, minimum, round_up, where
from cost_models.socs import BLOCK_BYTES
from tiler.kernels.fused.compiler.forms import LANES, TURNED, UNIT, Form, Gathered, Lines, Staged
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.tile import FLOATS_IN_BLOCK, Cut, Dimension

# Starting a core takes about 60 cycles, so the best count is near sqrt(cycles on one core / 60).
_CORES = tuple(max(round(2 ** ((log - 6) / 2)), 1) for log in range(22))


def cores(cycles: Int, most: Int) -> list[Int]:
    """For work that takes one core about so many `cycles`."""
    log = ceil_log2(cycles)

    def near(step: int) -> Int:
        return lookup(minimum(maximum(log + step, 0), len(_CORES) - 1), _CORES)

    # Three quarters of the cores already saturate the memory.
    return [minimum(near(0), most), minimum(near(-1), most * 3 // 4), minimum(near(1), most)]


def cores_of_dimension(cut: Cut, dimension: Dimension, extent: Int, left: Int) -> list[Int]:
    """As many of those `left` as help, or fewer, to leave some to the dimensions after it."""
    if dimension.name == cut.whole:
        return [1]
    counts = [minimum(ceil_div(extent, dimension.grain), left)]
    later = [
        d for d in cut.dimensions[cut.dimensions.index(dimension) + 1 :] if d.name != cut.whole
    ]
    # An even share of the rows leaves the other cores to split each long row.
    splits_rows = cut.streamed and dimension.name == "row" and not dimension.reduced
    if later and (dimension.name == "outer" or splits_rows):
        counts.append(minimum(gcd(extent, 48), left))
    elif later and cut.row_grain > 1 and dimension.name == "row":
        counts.append(maximum(left // 3, 1))
    elif dimension.reduced or (later and not later[0].reduced) or dimension.name == "column":
        counts += [1] * bool(later or dimension.reduced)
    return [ceil_div(extent, dimension.share(extent, count)) for count in counts]


def buffers(cut: Cut) -> list[int]:
    """Queue depths to try. A streamed tile can be any size, so it is always double-buffered."""
    return [2] if cut.streamed else [2, 1]


class Room(NamedTuple):
    """Bounds a tile's bytes by `area * rows * pitch + column * pitch + row * rows + fixed`.

    All are in bytes for a UNIT, and `left` is what UB has after the fixed part.
    """

    area: Int
    column: Int
    row: Int
    left: Int

    @classmethod
    def of(
        cls, program: Program, buffers: Int, peers: Int, sizes: Sequence[Int], ub_bytes: Int
    ) -> "Room":
        terms: dict[str, Int] = dict.fromkeys(("area", "column", "row", "fixed"), 0)
        for layout, (single, queued) in program.unit_bytes.items():
            size = single + queued * buffers if queued else single
            terms["fixed"] = terms["fixed"] + size * UNIT  # each is rounded up
            if isinstance(layout, Gathered):
                size = where(peers > 1, size * peers, 0)
                terms["fixed"] = terms["fixed"] + size * FLOATS_IN_BLOCK
            elif isinstance(layout, Lines):  # each line is padded to a block
                lines = layout.across[1].value(sizes) if layout.across else 1
                terms["fixed"] = terms["fixed"] + size * lines * (BLOCK_BYTES // layout.itemsize)
            elif isinstance(layout, Staged):
                if layout.transposed and layout.itemsize == 1:  # its rows go by 32, and not by 16
                    terms["column"] = terms["column"] + size * (BLOCK_BYTES - TURNED)
                size = size * layout.step
            form = layout if isinstance(layout, Form) else layout.form
            if form in _TERMS:
                name, times = _TERMS[form]
                terms[name] = terms[name] + size * times
        left = ub_bytes * UNIT - terms["fixed"]
        return cls(
            terms["area"] * program.cut.run.value(sizes), terms["column"], terms["row"], left
        )

    def widest(self, rows: Int) -> Int:
        return maximum(self.left - self.row * rows, 0) // maximum(self.area * rows + self.column, 1)

    def tallest(self, pitch: Int) -> Int:
        left = maximum(self.left - self.column * pitch, 0)
        return left // maximum(self.area * pitch + self.row, 1)


_TERMS = {
    Form.TILE: ("area", 1),
    Form.ROW: ("column", 1),
    Form.COLUMN: ("row", 1),
    Form.COLUMN_BLOCKS: ("row", FLOATS_IN_BLOCK),
    Form.COLUMN_LANES: ("row", LANES),
}


class Shape(NamedTuple):
    """A tile that is as wide as leaves room for so many `rows`, and then as tall as fits.

    It then shrinks so that a core takes some tiles more, whose copies overlap with the work.
    """

    rows: Int
    more_across: Int
    more_down: Int


_MORE = (0, 1, 3, 8)
_WHOLE_ROWS = tuple(Shape(1, more, 0) for more in _MORE)
_WHOLE_COLUMNS = tuple(Shape(1, 0, more) for more in _MORE)
_FREE = (*_WHOLE_COLUMNS, Shape(1, 1, 0), Shape(8, 0, 0), Shape(64, 0, 0))
_TRANSPOSING = tuple(Shape(rows, 0, more) for rows in (128, 16, 256) for more in (0, 1, 3))


def whole_sides(cut: Cut) -> tuple[bool, bool]:
    """Whether a tile holds all of the core's rows, and all of its columns."""
    rows = not cut.row or cut.whole == "row" or (cut.row.reduced and not cut.streamed)
    return rows, cut.whole == "column" or (cut.column.reduced and not cut.streamed)


def shapes(cut: Cut) -> tuple[Shape, ...]:
    match whole_sides(cut):
        case True, True:
            return _WHOLE_ROWS[:1]
        case True, False:
            return _WHOLE_ROWS
        case False, True:
            return _WHOLE_COLUMNS
    return _TRANSPOSING if cut.row_grain > 1 or cut.style == "runs" else _FREE


def shape(cut: Cut, k: Int) -> Shape:
    return Shape(*(lookup(k, values) for values in zip(*shapes(cut), strict=True)))


def even_tile(share: Int, most: Int, more: Int, grain: int, block: int) -> Int:
    """Cuts `share` into `more` tiles than it must, each a multiple of `grain` if that fits."""
    grain = max(grain, block)
    step = where(most >= grain, grain, block)
    largest = maximum(most // step, 1) * step
    fewest = where(round_up(share, block) <= most, 1, ceil_div(share, largest))
    tiles = fewest + more + where(more == _MORE[-1], fewest, 0)  # the last try doubles them too
    return minimum(round_up(ceil_div(share, tiles), step), share)
