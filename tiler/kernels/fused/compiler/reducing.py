"""The steps that reduce a tile."""

import math
from dataclasses import dataclass

from cost_models.ops import Int, ceil_div, negate
from tiler.kernels.fused.compiler.forms import LANES, Value
from tiler.kernels.fused.compiler.nodes import Constant
from tiler.kernels.fused.compiler.steps import Compute, Step, gather, local
from tiler.kernels.fused.compiler.sweeps import MAX_REPEATS, sweep, walked
from tiler.kernels.fused.compiler.target import InUb, Option, Params, Scalar, Target
from tiler.kernels.fused.compiler.tile import FLOATS_IN_BLOCK, Tile
from tiler.kernels.fused.language.terms import INT32


def identity(op: str, total: Value) -> Step:
    """Sets `total` to what `op` leaves unchanged."""
    ends = (-(2**31), 2**31 - 1) if total.dtype is INT32 else (-math.inf, math.inf)
    value = {"Add": 0, "Max": ends[0], "Min": ends[1]}[op]
    return Compute([total], (), "Duplicate", Constant(value))


def _reduce(
    target: Target,
    kind: str,
    op: str,
    to: InUb,
    source: InUb,
    *,
    mask: Int,
    repeats: Int,
    step: Int,
) -> None:
    """WholeReduce or BlockReduce, on repeats that are `step` elements apart."""
    only_value = {"order": Option("ReduceOrder", "ORDER_ONLY_VALUE")}
    target.call(
        f"{kind}Reduce{op.replace('Add', 'Sum')}",
        dst=to,
        src=source,
        mask=mask,
        repeatTime=repeats,
        dstRepStride=1,
        srcBlkStride=1,
        srcRepStride=step // FLOATS_IN_BLOCK,
        **(only_value if kind == "Whole" and op != "Add" else {}),
    )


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
        result, lanes, eighths = self.writes
        source, (rows, columns) = self.reads[0], tile.matrix(self.reads[0].form)

        def finish(value: Value, length: Int, pitch: Int) -> None:
            for _ in target.when(length <= LANES):
                _reduce(
                    target,
                    "Whole",
                    self.op,
                    local(result),
                    local(value),
                    mask=length,
                    repeats=rows,
                    step=pitch,
                )
            for _ in target.when(length > LANES):
                identity(self.op, lanes).run(target, tile)
                total = walked(lanes, tile)
                sweep(
                    target,
                    self.op,
                    [total, walked(value, tile)._replace(row=pitch), total],
                    rows,
                    length,
                )
                _reduce(
                    target,
                    "Whole",
                    self.op,
                    local(result),
                    local(lanes),
                    mask=LANES,
                    repeats=rows,
                    step=LANES,
                )

        by_blocks = (columns % LANES == 0) & (columns == tile.pitch) & (columns > LANES)
        for _ in target.when(by_blocks):
            repeats = target.let("repeats", rows * columns // LANES)
            for i in target.loop("batch", ceil_div(repeats, MAX_REPEATS)):
                done = i * MAX_REPEATS
                ends = local(eighths, at=done * 8), local(source, at=done * LANES)
                count = target.part_of(repeats, MAX_REPEATS, i)
                _reduce(target, "Block", self.op, *ends, mask=LANES, repeats=count, step=LANES)
            finish(eighths, columns // FLOATS_IN_BLOCK, tile.pitch // FLOATS_IN_BLOCK)
        for _ in target.when(negate(by_blocks)):
            finish(source, columns, tile.pitch)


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
            _reduce(target, "Whole", self.op, result, lanes, mask=LANES, repeats=rows, step=LANES)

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
