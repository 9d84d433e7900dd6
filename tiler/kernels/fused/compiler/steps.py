"""The vector steps of a tile. Each says what it reads and writes, and makes its calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cost_models.ops import Int, ceil_div, round_up
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.kernels.fused.compiler.forms import Value
from tiler.kernels.fused.compiler.nodes import Access, Constant
from tiler.kernels.fused.compiler.sweeps import sweep, walked
from tiler.kernels.fused.compiler.target import InUb, Option, Params, Scalar, Target
from tiler.kernels.fused.compiler.tile import Tile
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


def gather(
    target: Target, to: InUb, source: InUb, offsets: InUb, count: Int, base: Int = 0
) -> None:
    table = offsets._replace(dtype=UINT32)
    target.call("Gather", dst=to, src=source, srcOffset=table, srcBaseAddr=base, count=count)
