"""The vector steps of a tile. Each says what it reads and writes, and makes its calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cost_models.ops import Int, ceil_div, round_up
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.kernels.fused.compiler.forms import LANES, Value
from tiler.kernels.fused.compiler.nodes import Access, Constant
from tiler.kernels.fused.compiler.sweeps import sweep, walked
from tiler.kernels.fused.compiler.target import InUb, Option, Params, Scalar, Target
from tiler.kernels.fused.compiler.tile import FLOATS_IN_BLOCK, Tile
from tiler.kernels.fused.language.sizes import Size
from tiler.kernels.fused.language.terms import FLOAT32, INT32
from tiler.modelling.dtypes import DTYPES, DType

UINT32 = DTYPES["uint32"]


def local(value: Value, dtype: DType | None = None, at: Int = 0) -> InUb:
    return InUb(value.slot, dtype or value.dtype, at)


@dataclass(eq=False)
class Step:
    """It makes the values in `writes`, with the result first and any scratch after it."""

    writes: Sequence[Value]
    reads: Sequence[Value]

    @property
    def in_place(self) -> bool:
        """Whether the result may take the buffer of an argument of its width."""
        return False

    def run(self, target: Target, tile: Tile) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class Compute(Step):
    """One call on values of one layout."""

    op: str
    constant: Constant | None = None
    mode: str = ""

    @property
    def in_place(self) -> bool:
        return len(self.writes) == 1

    def run(self, target: Target, tile: Tile) -> None:
        result, count = self.writes[0], tile.count(self.writes[0].layout)
        dtype = self.reads[-1].dtype if self.reads else result.dtype
        sources = [local(value) for value in self.reads]
        if self.op == "Select":  # takes floats only, but just moves their bits
            dtype, sources[1:] = FLOAT32, [local(value, FLOAT32) for value in self.reads[1:]]
        arguments: dict[str, Any] = {"dst": local(result, dtype if self.op == "Select" else None)}
        names = {1: ["src"], 2: ["src0", "src1"]}.get(len(sources), [])
        if self.op == "Select":
            names = ["selMask", "src0", "src1"]
        elif self.op == "Compares":
            names = ["src0"]
        arguments |= zip(names, sources, strict=False)
        if self.constant:
            value, inverse = self.constant
            value = value.value(tile.sizes) if isinstance(value, Size) else value
            arguments["scalar"] = Scalar(value, dtype, inverse)
        if self.op == "Cast":
            arguments["roundMode"] = Option("RoundMode", f"CAST_{self.mode}")
        elif self.op == "Select":
            second = "SCALAR" if self.constant else "TENSOR"
            arguments["selMode"] = Option("SELMODE", f"VSEL_TENSOR_{second}_MODE")
        elif self.op.startswith("Compare"):  # ignores what follows the last whole repeat
            arguments["cmpMode"] = Option("CMPMODE", self.mode)
            count = round_up(count, REGISTER_BYTES // dtype.itemsize)
        if self.writes[1:]:
            arguments["tmp"] = local(self.writes[1])
        target.call(self.op, **arguments, count=count)


@dataclass(eq=False)
class Move(Step):
    """Copies a value to another buffer."""

    def run(self, target: Target, tile: Tile) -> None:
        move(target, tile, self.writes[0], self.reads[0])


def move(target: Target, tile: Tile, to: Value, source: Value) -> None:
    count = round_up(tile.count(to.layout), BLOCK_BYTES // to.dtype.itemsize)
    target.call("DataCopy", dst=local(to), src=local(source), count=count)


@dataclass(eq=False)
class Count(Step):
    """The indices of the tile along one axis."""

    access: Access

    def run(self, target: Target, tile: Tile) -> None:
        first, count = Scalar(tile.offset(self.access), INT32), tile.count(self.writes[0].layout)
        target.call("CreateVecIndex", dst=local(self.writes[0]), firstValue=first, count=count)


@dataclass(eq=False)
class Spread(Step):
    """Repeats each value to fill a block, which is the least that a call can broadcast."""

    def run(self, target: Target, tile: Tile) -> None:
        target.call(
            "Brcb",
            dst=local(self.writes[0]),
            src=local(self.reads[0]),
            repeatTime=ceil_div(tile.count(self.reads[0].layout), 8),
            params=Params("BrcbRepeatParams", {"dstBlkStride": 1, "dstRepStride": 8}),
        )


@dataclass(eq=False)
class Broadcast(Step):
    """A call on two values, or a Copy of one, of which some are smaller than the result."""

    op: str

    @property
    def in_place(self) -> bool:
        return True

    def run(self, target: Target, tile: Tile) -> None:
        operands = [walked(value, tile) for value in (*self.writes, *self.reads)]
        sweep(target, self.op, operands, *tile.matrix(self.writes[0].form))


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
class Finish(Step):
    """Reduces each row's 64 partial results to one."""

    op: str

    def run(self, target: Target, tile: Tile) -> None:
        result, lanes = self.writes[0], self.reads[0]
        rows = tile.count(result.layout)
        if result.dtype is INT32:
            self._of_integers(target, rows)
            return
        order = {} if self.op == "Add" else {"order": Option("ReduceOrder", "ORDER_ONLY_VALUE")}
        target.call(
            "WholeReduce" + self.op.replace("Add", "Sum"),
            dst=local(result),
            src=local(lanes),
            mask=LANES,
            repeatTime=rows,
            dstRepStride=1,
            srcBlkStride=1,
            srcRepStride=8,
            **order,
        )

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


def gather(
    target: Target, to: InUb, source: InUb, offsets: InUb, count: Int, base: Int = 0
) -> None:
    table = offsets._replace(dtype=UINT32)
    target.call("Gather", dst=to, src=source, srcOffset=table, srcBaseAddr=base, count=count)
