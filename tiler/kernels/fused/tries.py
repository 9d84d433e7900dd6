"""The candidates that the quick search looks at. The model's rules judge them."""

from typing import NamedTuple

from cost_models.ops import Int, ceil_div, ceil_log2, gcd, lookup, maximum, minimum, round_up, where
from cost_models.socs import BLOCK_BYTES
from tiler.kernels.fused.compiler.forms import LANES, UNIT, Form, Gathered, Staged
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.tile import FLOATS_IN_BLOCK, Dimension

# Starting a core takes about 60 cycles, so the best count is near sqrt(cycles on one core / 60).
_CORES = tuple(max(round(2 ** ((log - 6) / 2)), 1) for log in range(22))
_CORE_STEPS = (0, -1, 1, -2)
CORE_TRIES = len(_CORE_STEPS)
_MORE_TILES = (0, 1, 2, 4, 9)
TILE_TRIES = len(_MORE_TILES)
# Where rows are free as well, a width leaves room for so many rows, in so many tiles more.
_ROOM_FOR_ROWS, _MORE_COLUMN_TILES = (1, 1, 1, 8, 96), (0, 1, 3, 0, 0)


def cores(k: Int, cycles: Int, most: Int) -> Int:
    log = minimum(maximum(ceil_log2(cycles) + lookup(k, _CORE_STEPS), 0), len(_CORES) - 1)
    return minimum(lookup(log, _CORES), where(k == 3, most * 3 // 4, most))


def cores_of_dimension(k: Int, dimension: Dimension, extent: Int, left: Int) -> Int:
    """As many as help; or else one, or a divisor of the extent, to leave more to the others."""
    wanted = minimum(ceil_div(extent, dimension.grain), left)
    other = minimum(gcd(extent, 48), left) if dimension.name == "outer" else 1
    return ceil_div(extent, dimension.share(extent, where(k == 0, wanted, other)))


class Room(NamedTuple):
    """Bounds a tile's bytes by `area * rows * pitch + column * pitch + row * rows + fixed`.

    All are in bytes for a UNIT, and `left` is what UB has after the fixed part.
    """

    area: Int
    column: Int
    row: Int
    left: Int

    @classmethod
    def of(cls, program: Program, buffers: Int, peers: Int, ub_bytes: Int) -> "Room":
        terms: dict[str, Int] = dict.fromkeys(("area", "column", "row", "fixed"), 0)
        for layout, (single, queued) in program.unit_bytes.items():
            size = single + queued * buffers if queued else single
            terms["fixed"] = terms["fixed"] + size * UNIT  # each is rounded up
            if isinstance(layout, Gathered):
                size = where(peers > 1, size * peers, 0)
                terms["fixed"] = terms["fixed"] + size * FLOATS_IN_BLOCK
            elif isinstance(layout, Staged):
                if layout.transposed and not (program.narrow and layout.dense):
                    terms["column"] = terms["column"] + size * (BLOCK_BYTES // layout.itemsize - 1)
                size = size * layout.step
            form = layout if isinstance(layout, Form) else layout.form
            if form in _TERMS:
                name, times = _TERMS[form]
                terms[name] = terms[name] + size * times
        return cls(terms["area"], terms["column"], terms["row"], ub_bytes * UNIT - terms["fixed"])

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


def even_tile(share: Int, most: Int, more: Int, grain: int, block: int) -> Int:
    """Cuts `share` into `more` tiles than it must, each a multiple of `grain` if that fits."""
    step = where(most >= grain, grain, block)
    largest = maximum(most // step, 1) * step
    fewest = where(round_up(share, block) <= most, 1, ceil_div(share, largest))
    return minimum(round_up(ceil_div(share, fewest + more), step), share)


def more_tiles(k: Int) -> Int:
    return lookup(k, _MORE_TILES)


def free_width(k: Int, row_share: Int) -> tuple[Int, Int]:
    """The rows to leave room for, and the tiles more than it must take."""
    return minimum(lookup(k, _ROOM_FOR_ROWS), row_share), lookup(k, _MORE_COLUMN_TILES)
