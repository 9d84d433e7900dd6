"""The steps that change the order of a tile's elements in UB."""

from dataclasses import dataclass
from typing import Any

from cost_models.ops import Int, ceil_div, negate, where
from cost_models.socs import BLOCK_BYTES
from tiler.kernels.fused.compiler.forms import TURNED, Form, Layout, Staged
from tiler.kernels.fused.compiler.steps import Step, gather, local
from tiler.kernels.fused.compiler.target import Blocks, InUb, Option, Params, Scalar, Target
from tiler.kernels.fused.compiler.tile import Tile
from tiler.kernels.fused.language.terms import FLOAT32, INT32
from tiler.modelling.dtypes import DTYPES


@dataclass(eq=False)
class Turn(Step):
    """Transposes a staged value into a tile, or back."""

    def run(self, target: Target, tile: Tile) -> None:
        result, source = self.writes[0], self.reads[0]
        staged = result.layout if isinstance(result.layout, Staged) else source.layout
        assert isinstance(staged, Staged)
        sides = [(tile.rows, tile.pitch), (tile.columns, tile.staged_pitch(staged))]
        (lines, pitch), (length, to_pitch) = sides if source.layout is Form.TILE else sides[::-1]
        size = result.dtype.itemsize
        if tile.cut.run:
            blocks, by_line = tile.run * size // BLOCK_BYTES, lines <= length
            for _ in target.when(by_line):
                for i in target.loop("line", lines):
                    ends = local(result, at=i * tile.run), local(source, at=i * pitch * tile.run)
                    _copy_runs(target, *ends, length, blocks, to_pitch, 1)
            for _ in target.when(negate(by_line)):
                for i in target.loop("line", length):
                    ends = local(result, at=i * to_pitch * tile.run), local(source, at=i * tile.run)
                    _copy_runs(target, *ends, lines, blocks, 1, pitch)
            return
        bits, per_block = DTYPES[f"uint{8 * size}"], BLOCK_BYTES // size
        repeats = target.let("repeats", ceil_div(length, per_block))
        # A single repeat starts one stride in, so its strides must be 0.
        fields = {"dstHighHalf": False, "srcHighHalf": False, "repeatTimes": repeats}
        fields["dstRepStride"] = where(repeats > 1, to_pitch, 0)
        fields["srcRepStride"] = where(repeats > 1, 1, 0)
        for group in target.loop("group", ceil_div(lines, TURNED)):
            target.call(
                "TransDataTo5HD",
                dstList=Blocks(local(result, bits, group * TURNED), to_pitch, TURNED // per_block),
                srcList=Blocks(local(source, bits, group * TURNED * pitch), pitch, 1),
                params=Params("TransDataTo5HDParams", fields),
            )


def _copy_runs(
    target: Target, to: InUb, source: InUb, count: Int, blocks: Int, to_step: Int, step: Int
) -> None:
    """`count` runs of so many `blocks`, which are so many steps of a run apart on each side."""
    fields = {"blockCount": count, "blockLen": blocks}
    fields |= {"srcStride": (step - 1) * blocks, "dstStride": (to_step - 1) * blocks}
    target.call("DataCopy", dst=to, src=source, params=Params("DataCopyParams", fields))


@dataclass(eq=False)
class Gather(Step):
    """Gathers the first value that it reads by the offsets in the second.

    If it is `held`, it fills the largest tile, since it serves every one.
    """

    held: bool

    def run(self, target: Target, tile: Tile) -> None:
        result, (source, table) = self.writes[0], self.reads
        count = tile.count(result.layout)
        if isinstance(result.layout, Staged):
            count = tile.rows * tile.columns
        elif self.held and result.layout is Form.TILE:
            count = tile.room(Form.TILE)
        gather(target, local(result), local(source), local(table), count)


@dataclass(eq=False)
class Tabulate(Step):
    """Makes the byte offsets with which to gather values of `itemsize` that lie as `source`."""

    source: Layout
    itemsize: int

    def run(self, target: Target, tile: Tile) -> None:
        layout, source = self.writes[0].layout, self.source
        table, count = local(self.writes[0]), tile.room(layout)

        def by_scalar(op: str, x: InUb, value: Any, *, inverse: bool = False) -> None:
            target.call(op, dst=x, src=x, scalar=Scalar(value, x.dtype, inverse), count=count)

        def cast(to: InUb, x: InUb, mode: str) -> None:
            target.call("Cast", dst=to, src=x, roundMode=Option("RoundMode", mode), count=count)

        target.call("CreateVecIndex", dst=table, firstValue=Scalar(0, INT32), count=count)
        if isinstance(source, Staged) and not source.transposed:
            by_scalar("Muls", table, source.step * self.itemsize)
            return
        # Element i of line n, in lines of `length`, comes from `n * per_line + i * per_element`.
        length, per_line, per_element = tile.pitch, 1, tile.most_rows
        if isinstance(layout, Staged):
            length, per_element = tile.most_rows, tile.pitch
        elif isinstance(source, Form):
            per_line, per_element = int(source.has_rows), int(source.has_columns)
        line, ratio = local(self.writes[1]), local(self.writes[1], FLOAT32)
        cast(ratio, table, "CAST_RINT")
        by_scalar("Adds", ratio, 0.5)  # keeps the quotient clear of a whole number
        by_scalar("Muls", ratio, length, inverse=True)
        cast(line, ratio, "CAST_FLOOR")
        by_scalar("Muls", line, (per_line - length * per_element) * self.itemsize)
        by_scalar("Muls", table, per_element * self.itemsize)
        target.call("Add", dst=table, src0=table, src1=line, count=count)
        if tile.cut.row_grain > 1:  # the rows of padding stay inside the buffer
            by_scalar("Mins", table, (tile.room(source) - 1) * self.itemsize)
