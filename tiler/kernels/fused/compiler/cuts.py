"""Lists the cuts that are worth a program, from the strides alone."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

from cost_models.socs import BLOCK_BYTES, LINE_BYTES
from tiler.kernels.fused.compiler.forms import TURNED, Form, Layout, Lines, Staged
from tiler.kernels.fused.compiler.layouts import layout_of
from tiler.kernels.fused.compiler.lowering import Lowered
from tiler.kernels.fused.compiler.nodes import Access
from tiler.kernels.fused.compiler.tile import Cut, Dimension
from tiler.kernels.fused.language.sizes import ONE, ZERO

_MAX_ROW_AXES = 3


class _Operand(NamedTuple):
    access: Access
    itemsize: int
    stored: bool

    def layout(self, cut: Cut) -> Layout:
        return layout_of(cut, self.access, self.itemsize)


def cuts_of(lowered: Lowered) -> list[Cut]:
    operands = list(_operands(lowered))
    *others, last = lowered.axes
    plain = [Cut(row, last) for row in reversed(others)] or [Cut(None, last)]
    plain = [cut for cut in plain if _can_store(operands, cut)]
    least = min(_loads_with_gaps(operands, cut) for cut in plain)
    plain = [cut for cut in plain if _loads_with_gaps(operands, cut) == least][:_MAX_ROW_AXES]
    cuts = plain + [
        cut
        for cut in _for_short_axes(lowered, operands, plain)
        if _can_store(operands, cut) and _loads_with_gaps(operands, cut) <= least
    ]
    cuts = [_completed(lowered, operands, cut) for cut in cuts]
    if not any(axis.reduced for axis in lowered.axes):
        return cuts
    in_one_tile = [cut for cut in cuts if all(d.name != "depth" for d in cut.dimensions)]
    return in_one_tile + [cut._replace(streamed=True) for cut in cuts]


def _for_short_axes(lowered: Lowered, operands: list[_Operand], plain: list[Cut]) -> Iterator[Cut]:
    *others, last = lowered.axes
    if not others or len(lowered.parts) > 1:
        return
    flat = Cut(others[-1], last, "flat")
    tiles = [x.access for x in operands if _form(x.layout(flat)) is Form.TILE]
    is_flat = not any(axis.reduced for axis in lowered.axes) and all(
        flat.strides(access, Form.TILE) == (last.extents[0], ONE) for access in tiles
    )
    across = Cut(last, others[-1])
    for cut in (cut._replace(style="packed") for cut in plain + [across] * (not is_flat)):
        if any(staged.packed for staged in _staged(operands, cut)):
            yield cut
    if is_flat:
        yield flat
    (_, node), *more = lowered.parts[0].stores
    if node.op == "Load" and node.access and node.dtype.itemsize in (2, 4) and not more:
        yield from _for_permutations(lowered, operands, node.access)


def _for_permutations(lowered: Lowered, operands: list[_Operand], load: Access) -> Iterator[Cut]:
    *others, last = lowered.axes
    for row in others[:-1]:  # the last axis stays, as in the split of attention heads
        strides = load.strides[row.last], load.strides[last.last]
        if strides == (last.extents[0], ONE) and load.strides[others[-1].last] != ZERO:
            yield Cut(row, others[-1], "runs", (last,))
    for row in others:
        # Add the fewest further axes with which the load and the store are one copy each.
        rest = [axis for axis in others if axis != row]
        subsets = (also for count in range(1, 4) for also in combinations(rest, count))
        cuts = (Cut(row, last, "blocks", also) for also in subsets)
        fitting = (c for c in cuts if all(isinstance(x.layout(c), Lines) for x in operands))
        yield from islice((c for c in fitting if len({x.layout(c) for x in operands}) > 1), 1)


def _operands(lowered: Lowered) -> Iterator[_Operand]:
    for part in lowered.parts:
        for node in part.nodes:
            if node.op == "Load" and node.access:
                yield _Operand(node.access, node.dtype.itemsize, stored=False)
        for access, node in part.stores:
            yield _Operand(access, node.dtype.itemsize, stored=True)


def _form(layout: Layout) -> Form:
    return layout if isinstance(layout, Form) else layout.form


def _staged(operands: list[_Operand], cut: Cut) -> list[Staged]:
    return [layout for x in operands if isinstance(layout := x.layout(cut), Staged)]


def _can_store(operands: list[_Operand], cut: Cut) -> bool:
    return all(staged.transposed for staged in _staged([x for x in operands if x.stored], cut))


def _loads_with_gaps(operands: list[_Operand], cut: Cut) -> int:
    """The whole tiles that are loaded with gaps, or an element at a time."""
    return sum(s.form is Form.TILE and not s.transposed for s in _staged(operands, cut))


def _completed(lowered: Lowered, operands: list[_Operand], cut: Cut) -> Cut:
    """With its dimensions and grains."""
    values = [n for part in lowered.parts for n in part.nodes if not n.op.startswith("Compare")]
    pitch_grain, row_grain = BLOCK_BYTES // min(node.dtype.itemsize for node in values), 1
    # A core's share starts on a line of the widest operand, so that its copies are aligned.
    line = LINE_BYTES // min(max(x.itemsize for x in operands), 4)
    row_share, column_share = 1, line
    if cut.style in ("runs", "blocks"):
        pitch_grain = column_share = 1
    elif cut.style == "flat":
        pitch_grain, row_share = 1, line
    elif any(s.transposed and not s.packed for s in _staged(operands, cut)):
        pitch_grain, row_grain, row_share = max(pitch_grain, TURNED), TURNED, line // 4
    rest = [axis for axis in lowered.axes if axis not in (cut.row, cut.column, *cut.also)]
    dimensions = [
        Dimension("outer", tuple(axis for axis in rest if not axis.reduced)),
        Dimension("depth", tuple(axis for axis in rest if axis.reduced)),
        Dimension("row", (cut.row,) if cut.row else (), row_share),
        Dimension("column", (cut.column,), column_share),
    ]
    ordered = sorted((d for d in dimensions if d.axes), key=lambda dimension: dimension.reduced)
    return cut._replace(dimensions=tuple(ordered), pitch_grain=pitch_grain, row_grain=row_grain)
