"""The steps that reduce a tile."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cost_models.ops import Int, ceil_div, negate
from tiler.kernels.fused.compiler.forms import LANES, UNIT, Form, Value
from tiler.kernels.fused.compiler.nodes import Constant
from tiler.kernels.fused.compiler.steps import Compute, Step, gather, local
from tiler.kernels.fused.compiler.sweeps import MAX_REPEATS, sweep, walked
from tiler.kernels.fused.compiler.target import InUb, Option, Params, Scalar, Target
from tiler.kernels.fused.compiler.tile import FLOATS_IN_BLOCK, Tile
from tiler.kernels.fused.language.terms import INT32
from tiler.modelling.dtypes import DType

# From this many rows on, three BlockReduce calls beat one WholeReduce, whose repeats are slow.
_MANY_ROWS = 12


def _neutral(op: str, dtype: DType) -> float:
    ends = (-(2**31), 2**31 - 1) if dtype is INT32 else (-math.inf, math.inf)
    return {"Add": 0, "Max": ends[0], "Min": ends[1]}[op]


def identity(op: str, total: Value) -> Step:
    """Sets `total` to what `op` leaves unchanged."""
    return Compute([total], (), "Duplicate", Constant(_neutral(op, total.dtype)))


def of_rows(op: str, source: Value, form: Form) -> Step:
    """Reduces each row of `source` to a value of `form`, which is the first that it writes."""
    lanes = Value(source.dtype, Form.COLUMN_LANES if form is Form.COLUMN else Form.ONE_LANES)
    writes = [Value(source.dtype, form), lanes, Value(source.dtype, source.layout, UNIT // 2)]
    return ReduceRows(writes, [source], op)


class _Reducer(NamedTuple):
    """WholeReduce and BlockReduce, over `repeats` runs of `mask` elements, `step` apart."""

    target: Target
    op: str

    def whole(
        self, to: InUb, source: InUb, repeats: Int, mask: Int = LANES, step: Int = LANES
    ) -> None:
        order = {} if self.op == "Add" else {"order": Option("ReduceOrder", "ORDER_ONLY_VALUE")}
        self._call("Whole", to, source, repeats, mask, step, **order)

    def blocks(
        self, to: InUb, source: InUb, repeats: Int, mask: Int = LANES, step: Int = LANES
    ) -> None:
        self._call("Block", to, source, repeats, mask, step)

    def _call(
        self, kind: str, to: InUb, source: InUb, repeats: Int, mask: Int, step: Int, **more: Option
    ) -> None:
        strides = {"dstRepStride": 1, "srcBlkStride": 1, "srcRepStride": step // FLOATS_IN_BLOCK}
        name = f"{kind}Reduce{self.op.replace('Add', 'Sum')}"
        self.target.call(name, dst=to, src=source, mask=mask, repeatTime=repeats, **strides, **more)


@dataclass(eq=False)
class Accumulate(Step):
    """Folds the first value that it reads into the second."""

    op: str

    def run(self, target: Target, tile: Tile) -> None:
        source, total = self.reads
        if source.layout is total.layout:
            to, count = local(total), tile.count(total.layout)
            target.call(self.op, dst=to, src0=local(source), src1=to, count=count)
        else:  # of the two sources, only the second may be the destination of every repeat
            operands = [walked(value, tile) for value in (total, source, total)]
            sweep(target, self.op, operands, *tile.matrix(source.form))


@dataclass(eq=False)
class ReduceRows(Step):
    """Reduces each row of a tile of floats. Its scratch is 64 lanes a row, and an eighth of a tile.

    Rows of whole repeats are first reduced block by block, which takes a call or two for any
    number of rows. Rows that are then still longer than a repeat are folded into one.
    """

    op: str

    def run(self, target: Target, tile: Tile) -> None:
        source, eighths = self.reads[0], self.writes[2]
        rows, columns = tile.matrix(source.form)
        by_blocks = (columns % LANES == 0) & (columns == tile.pitch) & (columns > LANES)
        for _ in target.when(by_blocks):
            repeats = target.let("repeats", rows * columns // LANES)
            with target.independent():
                for i in target.loop("batch", ceil_div(repeats, MAX_REPEATS)):
                    done = i * MAX_REPEATS
                    ends = local(eighths, at=done * FLOATS_IN_BLOCK), local(source, at=done * LANES)
                    _Reducer(target, self.op).blocks(*ends, target.part_of(repeats, MAX_REPEATS, i))
            length = columns // FLOATS_IN_BLOCK
            self._finish(target, tile, eighths, length, length)
        for _ in target.when(negate(by_blocks)):
            self._finish(target, tile, source, columns, tile.pitch)

    def _finish(self, target: Target, tile: Tile, value: Value, length: Int, pitch: Int) -> None:
        result, lanes = local(self.writes[0]), self.writes[1]
        reduce, rows = _Reducer(target, self.op), tile.matrix(value.form)[0]
        for _ in target.when((length <= LANES) & (rows < _MANY_ROWS)):
            reduce.whole(result, local(value), rows, length, pitch)
        for _ in target.when((length <= LANES) & (rows >= _MANY_ROWS)):
            neutral = Scalar(_neutral(self.op, value.dtype), value.dtype)
            target.call("Duplicate", dst=local(lanes), scalar=neutral, count=rows * FLOATS_IN_BLOCK)
            reduce.blocks(local(lanes), local(value), rows, length, pitch)
            reduce.blocks(result, local(lanes), ceil_div(rows, FLOATS_IN_BLOCK))
        for _ in target.when(length > LANES):
            identity(self.op, lanes).run(target, tile)
            total, source = walked(lanes, tile), walked(value, tile)._replace(row=pitch)
            sweep(target, self.op, [total, source, total], rows, length)
            reduce.whole(result, local(lanes), rows)


@dataclass(eq=False)
class Finish(Step):
    """Reduces each row's 64 partial results to one."""

    op: str

    def run(self, target: Target, tile: Tile) -> None:
        result, lanes = local(self.writes[0]), local(self.reads[0])
        rows = tile.count(self.writes[0].layout)
        if result.dtype is INT32:
            self._of_integers(target, rows)
        else:
            _Reducer(target, self.op).whole(result, lanes, rows)

    def _of_integers(self, target: Target, rows: Int) -> None:
        """No call reduces them: halve to one block a row, and gather its lanes one by one."""
        result, offsets, lane = map(local, self.writes)
        lanes = local(self.reads[0])
        keys = [
            f"{name}{kind}Stride" for kind in ("Blk", "Rep") for name in ("dst", "src0", "src1")
        ]
        params = Params("BinaryRepeatParams", dict(zip(keys, (1, 1, 1, 8, 8, 8), strict=True)))
        for half in (32, 16, 8):
            halves = {"dst": lanes, "src0": lanes, "src1": lanes._replace(at=half)}
            target.call(self.op, **halves, mask=half, repeatTime=rows, params=params)
        target.call("CreateVecIndex", dst=offsets, firstValue=Scalar(0, INT32), count=rows)
        target.call("Muls", dst=offsets, src=offsets, scalar=Scalar(4 * LANES, INT32), count=rows)
        gather(target, result, lanes, offsets, rows)
        for i in target.loop("i", FLOATS_IN_BLOCK - 1):
            gather(target, lane, lanes, offsets, rows, 4 * i + 4)
            target.call(self.op, dst=result, src0=result, src1=lane, count=rows)
