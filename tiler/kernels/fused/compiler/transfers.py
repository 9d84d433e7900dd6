"""The steps that copy between global memory and UB, and those that order the pipes and cores."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from cost_models.ops import Int, ceil_div, where
from cost_models.socs import BLOCK_BYTES
from tiler.kernels.fused.compiler.forms import Form, Lines, Queue, Staged, Value
from tiler.kernels.fused.compiler.nodes import Access
from tiler.kernels.fused.compiler.steps import Step, local, move
from tiler.kernels.fused.compiler.sweeps import Walked, sweep, walked
from tiler.kernels.fused.compiler.target import WORKSPACE, InGm, InUb, Params, Target
from tiler.kernels.fused.compiler.tile import Tile


class Bursts(NamedTuple):
    """`count` runs of `length` elements, `far` apart in global memory and `near` apart in UB."""

    count: Int
    length: Int
    far: Int = 0
    near: Int = 0


def copy(target: Target, near: InUb, far: InGm, bursts: Bursts, *, loads: bool) -> None:
    size = near.dtype.itemsize
    length, several = bursts.length * size, bursts.count > 1
    far_gap = where(several, bursts.far * size - length, 0)
    near_gap = where(several, bursts.near * size // BLOCK_BYTES - ceil_div(length, BLOCK_BYTES), 0)
    gaps = (far_gap, near_gap) if loads else (near_gap, far_gap)
    fields = {"blockCount": bursts.count, "blockLen": length, "srcStride": gaps[0]}
    params = Params("DataCopyExtParams", fields | {"dstStride": gaps[1], "rsv": 0})
    if loads:
        padding = {"isPad": False, "leftPadding": 0, "rightPadding": 0, "paddingValue": 0}
        pad = Params("DataCopyPadExtParams", padding)
        target.call("DataCopyPad", dst=near, src=far, params=params, padParams=pad)
    else:
        target.call("DataCopyPad", dst=far, src=near, params=params)


@dataclass(eq=False)
class Transfer(Step):
    """A load of the value that it writes, or a store of the one that it reads."""

    access: Access
    again: bool = False

    @property
    def value(self) -> Value:
        return (*self.writes, *self.reads)[0]

    def run(self, target: Target, tile: Tile) -> None:
        reduced = [axis for d in tile.cut.dimensions if d.reduced for axis in d.axes]
        if self.reads and reduced and self.access.strides[reduced[0].last].constant == 0:
            for _ in target.when(tile.core % tile.peers == 0):  # the peers have the same result
                self._copy(target, tile)
        else:
            self._copy(target, tile)

    def _copy(self, target: Target, tile: Tile) -> None:
        value, layout, loads = self.value, self.value.layout, bool(self.writes)
        rows, columns = tile.matrix(value.form)
        strides = tile.cut.strides(self.access, value.form)
        row_stride, column_stride = (stride.value(tile.sizes) for stride in strides)
        far = InGm(self.access.tensor, value.dtype, tile.offset(self.access), self.again)
        run = tile.run
        if isinstance(layout, Lines):
            count, block, pitch = tile.lines(layout)
            apart = self.access.strides[layout.across[0]].value(tile.sizes) if layout.across else 0
            bursts = Bursts(count, rows * block, apart, pitch)
        elif not isinstance(layout, Staged):
            bursts = Bursts(1, columns)
            if layout is Form.TILE and tile.cut.style == "flat":
                bursts = Bursts(1, rows * columns)
            elif layout is Form.TILE:
                joined = (columns == tile.pitch) & (columns * run == row_stride)
                count = target.let("bursts", where(joined, 1, rows))
                length = target.let("length", where(joined, rows * columns, columns) * run)
                bursts = Bursts(count, length, row_stride, tile.pitch * run)
        elif layout.packed:
            bursts = Bursts(1, rows * columns)
        elif layout.transposed:
            bursts = Bursts(columns, rows * run, column_stride, tile.staged_pitch(layout) * run)
        elif strides[1].constant == layout.step:
            length = (columns - 1) * layout.step + 1
            bursts = Bursts(rows, length, row_stride, tile.pitch * layout.step)
        else:  # each element is a burst
            for row in target.loop("r", rows):
                near = local(value, at=row * tile.pitch * layout.step)
                there = far._replace(at=far.at + row * row_stride)
                copy(
                    target, near, there, Bursts(columns, 1, column_stride, layout.step), loads=loads
                )
            return
        copy(target, local(value), far, bursts, loads=loads)


@dataclass(eq=False)
class Signal(Step):
    action: Literal["take", "pass", "free"]
    queue: Queue

    def run(self, target: Target, tile: Tile) -> None:
        target.queue(self.action, self.queue)


SEND = Queue("send", loads=False, stores=True, deep=False)
RECEIVE = Queue("receive", loads=True, stores=False, deep=False)


@dataclass(eq=False)
class Exchange(Step):
    """Combines the partial results of the cores that share a reduction; each gets the whole.

    It writes a value to send and one to receive. Exchanges are `number`ed, and each has its own
    part of the workspace, with a slice for every core.
    """

    op: str
    number: int
    first: Step  # sets the result to the reduction's identity

    def _slices(self, tile: Tile, core: Int) -> InGm:
        cores: Int = 1
        for count in tile.cores.values():
            cores = cores * count
        at = self.number * cores * workspace_slice(tile) + core * tile.slice(self.reads[0].form)
        return InGm(WORKSPACE, self.reads[0].dtype, at, again=True)

    def send(self, target: Target, tile: Tile) -> None:
        sent, bursts = self.writes[0], Bursts(1, tile.slice(self.reads[0].form))
        target.queue("take", SEND)
        move(target, tile, sent, self.reads[0])
        target.queue("pass", SEND)
        copy(target, local(sent), self._slices(tile, tile.core), bursts, loads=False)
        target.queue("free", SEND)
        target.call("SyncAll")

    def receive(self, target: Target, tile: Tile) -> None:
        result, received = self.reads[0], self.writes[1]
        each, first_peer = tile.slice(result.form), tile.core // tile.peers * tile.peers
        bursts = Bursts(1, tile.peers * each)
        target.queue("take", RECEIVE)
        copy(target, local(received), self._slices(tile, first_peer), bursts, loads=True)
        target.queue("pass", RECEIVE)
        self.first.run(target, tile)
        total = walked(result, tile)._replace(row=0)
        operands = [total, Walked(received, 1, 1, each), total]
        sweep(target, self.op, operands, tile.peers, tile.count(result.layout))
        target.queue("free", RECEIVE)

    def run(self, target: Target, tile: Tile) -> None:
        for _ in target.when(tile.peers > 1):
            self.send(target, tile)
            self.receive(target, tile)


def workspace_slice(tile: Tile) -> Int:
    """The most elements that a core sends in one exchange."""
    row, column = tile.cut.row, tile.cut.column
    return tile.slice(Form.of(rows=bool(row and not row.reduced), columns=not column.reduced))
