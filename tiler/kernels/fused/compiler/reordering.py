"""The steps that change the order of a tile's elements in UB."""

from dataclasses import dataclass
from typing import Any

from cost_models.ops import Int, ceil_div, negate, where
from cost_models.socs import BLOCK_BYTES
from tiler.kernels.fused.compiler.forms import TURNED, Form, Layout, Lines, Staged
from tiler.kernels.fused.compiler.steps import Step, gather, local
from tiler.kernels.fused.compiler.target import Blocks, InUb, Option, Params, Scalar, Target
from tiler.kernels.fused.compiler.tile import Tile
from tiler.kernels.fused.language.terms import FLOAT32, INT32
from tiler.modelling.dtypes import DTYPES


@dataclass(eq=False)
class Turn(Step):
    """Transposes a staged value into a tile, or back."""

    def run(self, target: Target, tile: Tile) -> None:
        with target.independent():
            self._turn(target, tile)

    def _turn(self, target: Target, tile: Tile) -> None:
        result, source = self.writes[0], self.reads[0]
        staged = result.layout if isinstance(result.layout, Staged) else source.layout
        assert isinstance(staged, Staged)
        sides = [(tile.rows, tile.pitch), (tile.columns, tile.staged_pitch(staged))]
        (lines, pitch), (length, to_pitch) = sides if source.layout is Form.TILE else sides[::-1]
        size = result.dtype.itemsize
        if tile.cut.style == "runs":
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
    """Copies `count` runs of `blocks` blocks, from every `step`-th run to every `to_step`-th."""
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


class _Indices:
    """Arithmetic in place on `count` int32 values."""

    def __init__(self, target: Target, count: Int) -> None:
        self.target, self.count = target, count

    def number(self, x: InUb) -> None:
        self.target.call("CreateVecIndex", dst=x, firstValue=Scalar(0, INT32), count=self.count)

    def by_scalar(self, op: str, x: InUb, value: Any, *, to: InUb | None = None) -> None:
        scalar = value if isinstance(value, Scalar) else Scalar(value, x.dtype)
        self.target.call(op, dst=to or x, src=x, scalar=scalar, count=self.count)

    def by_tensor(self, op: str, x: InUb, other: InUb) -> None:
        self.target.call(op, dst=x, src0=x, src1=other, count=self.count)

    def divide(self, to: InUb, x: InUb, divisor: Int) -> None:
        """By way of float32, which is exact for the indices that UB can hold."""
        ratio = to._replace(dtype=FLOAT32)
        self._cast(ratio, x, "CAST_RINT")
        self.by_scalar("Adds", ratio, 0.5)  # keeps the quotient clear of a whole number
        self.by_scalar("Muls", ratio, Scalar(divisor, FLOAT32, inverse=True))
        self._cast(to, ratio, "CAST_FLOOR")

    def _cast(self, to: InUb, x: InUb, mode: str) -> None:
        rounding = Option("RoundMode", mode)
        self.target.call("Cast", dst=to, src=x, roundMode=rounding, count=self.count)


@dataclass(eq=False)
class Tabulate(Step):
    """Makes the byte offsets with which to gather values of `itemsize` that lie as `source`."""

    source: Layout
    itemsize: int

    def run(self, target: Target, tile: Tile) -> None:
        layout, source, size = self.writes[0].layout, self.source, self.itemsize
        indices, (table, *scratch) = _Indices(target, tile.room(layout)), map(local, self.writes)
        if isinstance(layout, Lines) and isinstance(source, Lines):
            self._permutation(indices, tile, layout, source)
        elif isinstance(source, Staged) and not source.transposed:
            indices.number(table)
            indices.by_scalar("Muls", table, source.step * size)
        else:
            # Element i of line n, in lines of `length`, is at `n * per_line + i * per_element`.
            length, per_line, per_element = tile.pitch, 1, tile.most_rows
            if isinstance(layout, Staged):
                length, per_element = tile.most_rows, tile.pitch
            elif isinstance(source, Form):
                per_line, per_element = int(source.has_rows), int(source.has_columns)
            indices.number(table)
            indices.divide(scratch[0], table, length)
            indices.by_scalar("Muls", scratch[0], (per_line - length * per_element) * size)
            indices.by_scalar("Muls", table, per_element * size)
            indices.by_tensor("Add", table, scratch[0])
        if tile.cut.row_grain > 1 or isinstance(source, Lines):  # padding stays inside the buffer
            indices.by_scalar("Mins", table, (tile.room(source) - 1) * size)

    def _permutation(self, indices: _Indices, tile: Tile, layout: Lines, source: Lines) -> None:
        table, inside, quotient = map(local, self.writes)
        bytes_apart, step = {}, self.itemsize
        for axis, extent in reversed(source.inner):
            bytes_apart[axis], step = step, step * extent.value(tile.sizes)
        if source.across:
            bytes_apart[source.across[0]] = tile.lines(source)[2] * self.itemsize
        # From the innermost axis to the rows, with the source's bytes for a step along each.
        steps = [*(bytes_apart[axis] for axis, _ in reversed(layout.inner)), step]
        indices.number(inside)
        if layout.across:
            pitch = tile.lines(layout)[2]
            indices.divide(table, inside, pitch)
            indices.by_scalar("Muls", table, pitch, to=quotient)
            indices.by_tensor("Sub", inside, quotient)
            indices.by_scalar("Muls", table, bytes_apart[layout.across[0]])
            indices.by_scalar("Muls", inside, steps[0], to=quotient)
            indices.by_tensor("Add", table, quotient)
        else:
            indices.by_scalar("Muls", inside, steps[0], to=table)
        length = 1
        for i, (_, size) in enumerate(reversed(layout.inner)):
            extent = size.value(tile.sizes)
            length = length * extent
            indices.divide(quotient, inside, length)
            indices.by_scalar("Muls", quotient, steps[i + 1] - extent * steps[i])
            indices.by_tensor("Add", table, quotient)
