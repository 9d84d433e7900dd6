"""The ways to cut the merged axes, and the numbers that place one tile."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, Literal, NamedTuple

from cost_models.ops import Bool, Int, ceil_div, round_up, where
from cost_models.socs import BLOCK_BYTES
from tiler.kernels.fused.compiler.forms import (
    LANES,
    TURNED,
    UNIT,
    Form,
    Gathered,
    Layout,
    Lines,
    Slot,
    Staged,
)
from tiler.kernels.fused.compiler.lowering import Axis
from tiler.kernels.fused.compiler.nodes import Access
from tiler.kernels.fused.compiler.target import Target
from tiler.kernels.fused.language.sizes import ZERO, Size, product

FLOATS_IN_BLOCK = BLOCK_BYTES // 4


class Dimension(NamedTuple):
    """The axes that one loop walks. Its own number of cores share it, in multiples of `grain`.

    "row" and "column" are the tile's axes. "outer" is all other kept axes, and "depth" all other
    reduced ones; those two go one index at a time.
    """

    name: str
    axes: tuple[Axis, ...]
    grain: int = 1

    @property
    def reduced(self) -> bool:
        return self.axes[0].reduced

    def extent(self, part: int) -> Size:
        return _extent(self.axes, part)

    def share(self, extent: Int, cores: Int) -> Int:
        share = ceil_div(extent, cores)
        return share if self.grain == 1 else round_up(share, self.grain)


@lru_cache(maxsize=4096)
def _extent(axes: tuple[Axis, ...], part: int) -> Size:
    return product(axis.extents[part] for axis in axes)


class Cut(NamedTuple):
    """Which axes make a tile. A `streamed` reduction reads its tiles again in each pass.

    The `dimensions` are in the order of the cores' numbers, with the reduced ones last, so that
    the cores that share a reduction are neighbours. UB holds a multiple of `row_grain` rows of a
    multiple of `pitch_grain` elements.

    Copies and calls pay for each row, so these styles serve short axes:

    - "packed": the rows are a short axis, whole, and a transposed operand is one copy.
    - "flat": the columns are a short axis, whole and not padded.
    - "runs": the tile is transposed, and its elements are runs of the axis in `also`.
    - "blocks": each row is a block of the whole columns and the axes in `also`, to be permuted.
    """

    row: Axis | None
    column: Axis
    style: Literal["plain", "packed", "flat", "runs", "blocks"] = "plain"
    also: tuple[Axis, ...] = ()
    dimensions: tuple[Dimension, ...] = ()
    streamed: bool = False
    pitch_grain: int = 1
    row_grain: int = 1

    @property
    def whole(self) -> str | None:
        """The dimension of which each tile holds all."""
        return {"packed": "row", "flat": "column", "blocks": "column"}.get(self.style)

    @property
    def run(self) -> Size:
        """The elements at each row and column of a tile."""
        return _extent(self.also, 0)

    def rules(self, tile: "Tile") -> Iterator[tuple[str, Bool, str]]:
        """What its code takes for granted: each rule's name, whether it holds, and why it must."""
        for dimension in self.dimensions:
            if dimension.name == self.whole:
                fits = tile.most(dimension) == dimension.extent(0).value(tile.sizes)
                alone = tile.cores[dimension.name] == 1
                yield "whole_axis", fits & alone, f"a tile of this cut holds all {dimension.name}s"

    def strides(self, access: Access, form: Form) -> tuple[Size, Size]:
        """Between the rows and between the columns of an operand; a COLUMN counts as one row."""
        row = access.strides[self.row.last] if self.row else ZERO
        if form is Form.COLUMN:
            return ZERO, row
        return row, access.strides[self.column.last]


class Tile:
    """A tiling's fields and what follows from them. The loops move it over the core's share."""

    def __init__(self, target: Target, cut: Cut, fields: Mapping[str, Any]) -> None:
        let, self.cut = target.let, cut
        self.sizes: Sequence[Int] = fields["sizes"]
        self.cores = {d.name: fields[f"{d.name}Cores"] for d in cut.dimensions}
        self.most_rows = fields["tileRows"] if cut.row else 1
        self.most_columns = fields["tileColumns"]
        self.pitch = let("pitch", round_up(self.most_columns, cut.pitch_grain))
        self.peers: Int = 1  # the cores that share a reduction
        for dimension in cut.dimensions:
            if dimension.reduced:
                self.peers = self.peers * self.cores[dimension.name]
        self.peers = let("peers", self.peers)
        self.run: Int = cut.run.value(self.sizes)
        self.core: Int = 0
        self.rows, self.columns = self.most_rows, self.most_columns
        self.origin: dict[int, Int] = {}  # on each merged axis, under its `last`

    def most(self, dimension: Dimension) -> Int:
        return {"row": self.most_rows, "column": self.most_columns}.get(dimension.name, 1)

    def offset(self, access: Access) -> Int:
        offset = access.offset.value(self.sizes)
        for axis, origin in self.origin.items():
            if access.strides[axis] != ZERO:
                offset = offset + origin * access.strides[axis].value(self.sizes)
        return offset

    def matrix(self, form: Form) -> tuple[Int, Int]:
        """The rows and columns that a value has in UB."""
        if form is Form.TILE:
            return self.rows, self.columns
        return 1, {Form.ROW: self.columns, Form.COLUMN: self.rows}.get(form, 1)

    def count(self, layout: Layout) -> Int:
        """Of a call over a whole value, the padding between its rows included."""
        match layout:
            case Form.TILE:
                return (self.rows - 1) * self.pitch + self.columns
            case Form.COLUMN_LANES:
                return self.rows * LANES
            case Lines():
                count, block, pitch = self.lines(layout)
                return (count - 1) * pitch + self.rows * block
            case Form.ROW | Form.COLUMN | Form.ONE:
                return self.matrix(layout)[1]
        return self.room(layout)

    def room(self, layout: Layout) -> Int:
        """The elements that the largest tile needs. Blocks count as 32-bit elements."""
        match layout:
            case Staged(form, transposed=False):
                return self.room(form) * layout.step
            case Staged():
                return self.staged_pitch(layout) * self.pitch * self.run
            case Lines():
                count, _, pitch = self.lines(layout)
                return count * pitch
            case Gathered(form):
                return where(self.peers > 1, self.peers * self.slice(form), 1)
            case Form.TILE:
                return round_up(self.most_rows, self.cut.row_grain) * self.pitch * self.run
            case Form.ROW:
                return self.pitch
            case Form.COLUMN:
                return self.most_rows
            case Form.COLUMN_BLOCKS:
                return self.most_rows * FLOATS_IN_BLOCK
            case Form.COLUMN_LANES:
                return self.most_rows * LANES
        return 1 if layout is Form.ONE else LANES

    def units(self, layout: Layout) -> Int:
        return ceil_div(self.room(layout), UNIT)

    def slot_bytes(self, slot: Slot) -> Int:
        return self.units(slot.layout) * slot.unit_bytes

    def slice(self, form: Form) -> Int:
        """The elements of the workspace that one core's partial result takes."""
        return round_up(self.room(form), FLOATS_IN_BLOCK)

    def lines(self, layout: Lines) -> tuple[Int, Int, Int]:
        """The number of lines, the elements of one row in a line, and the lines' pitch."""
        block = prod(extent.value(self.sizes) for _, extent in layout.inner)
        count = layout.across[1].value(self.sizes) if layout.across else 1
        return count, block, round_up(self.most_rows * block, BLOCK_BYTES // layout.itemsize)

    def staged_pitch(self, staged: Staged) -> Int:
        """The elements from one column of a transposed operand to the next."""
        if staged.packed or self.cut.style == "runs":
            return self.most_rows
        return round_up(self.most_rows, max(BLOCK_BYTES // staged.itemsize, TURNED))
