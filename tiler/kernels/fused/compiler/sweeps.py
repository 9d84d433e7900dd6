"""Calls over a matrix whose operands do not all have its form: broadcasts and reductions.

They use the API's repeat form, in which each operand has its own strides.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from cost_models.ops import Bool, Int, ceil_div, minimum, negate
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.kernels.fused.compiler.forms import LANES, Form, Value
from tiler.kernels.fused.compiler.target import InUb, Params, Target
from tiler.kernels.fused.compiler.tile import Tile

MAX_REPEATS = 255  # and the longest stride between two, in blocks


class Walked(NamedTuple):
    """An operand. It moves by a `block` within a repeat, by a `chunk` of one repeat along a row,
    each 0 or 1, and by `row` elements from one row to the next."""

    value: Value
    block: int
    chunk: int
    row: Int


def walked(value: Value, tile: Tile) -> Walked:
    match value.layout:
        case Form.TILE:
            return Walked(value, 1, 1, tile.pitch)
        case Form.COLUMN_BLOCKS:
            return Walked(value, 0, 0, BLOCK_BYTES // value.dtype.itemsize)
        case Form.ONE_BLOCK:
            return Walked(value, 0, 0, 0)
        case Form.COLUMN_LANES:
            return Walked(value, 1, 0, LANES)
        case Form.ONE_LANES:
            return Walked(value, 1, 0, 0)
    return Walked(value, 1, 1, 0)


def sweep(target: Target, op: str, operands: Sequence[Walked], rows: Int, columns: Int) -> None:
    """`op` on every element, with the destination first. It goes the way that takes fewer calls."""
    itemsize = operands[0].value.dtype.itemsize
    lanes, per_block = REGISTER_BYTES // itemsize, BLOCK_BYTES // itemsize

    def call(row: Int, chunk: Int, mask: Int, repeats: Int, strides: Sequence[Int]) -> None:
        names = ("dst", "src") if op == "Copy" else ("dst", "src0", "src1")
        tensors = {
            name: InUb(o.value.slot, o.value.dtype, row * o.row + chunk * (o.chunk * lanes))
            for name, o in zip(names, operands, strict=True)
        }
        struct = "CopyRepeatParams" if op == "Copy" else "BinaryRepeatParams"
        keys = [f"{name}{kind}Stride" for kind in ("Blk", "Rep") for name in names]
        fields = dict(zip(keys, [*(o.block for o in operands), *strides], strict=True))
        target.call(op, **tensors, mask=mask, repeatTime=repeats, params=Params(struct, fields))

    def along_rows(chunk: Int, mask: Int, repeats: Int) -> None:
        strides = [o.chunk * REGISTER_BYTES // BLOCK_BYTES for o in operands]
        with target.independent() if rows_apart else nullcontext():
            for row in target.loop("r", rows):
                call(row, chunk, mask, repeats, strides)

    def down_rows(chunk: Int, mask: Int) -> None:
        call(0, chunk, mask, rows, [o.row // per_block for o in operands])

    # A destination that stays in place is a running result, so each call needs the last one's.
    rows_apart = not (type(operands[0].row) is int and operands[0].row == 0)
    whole, rest, chunks = columns // lanes, columns % lanes, ceil_div(columns, lanes)
    can_go_down: Bool = not (type(rows) is int and rows == 1)
    for row_stride in {id(o.row): o.row for o in operands}.values() if can_go_down else ():
        can_go_down = can_go_down & (row_stride <= MAX_REPEATS * per_block)
    down = can_go_down is not False and can_go_down & (whole <= rows)
    for _ in target.when(down):
        with target.independent() if operands[0].chunk else nullcontext():
            for chunk in target.loop("c", chunks):
                down_rows(chunk, minimum(columns - chunk * lanes, lanes))
    for _ in target.when(negate(down)):
        for _ in target.when(whole > 0):
            along_rows(0, lanes, whole)
        for _ in target.when(rest > 0):
            for _ in target.when(can_go_down):  # one call takes the ends of all rows
                down_rows(whole, rest)
            for _ in target.when(negate(can_go_down)):
                along_rows(whole, rest, 1)
