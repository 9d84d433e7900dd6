"""A formula's programs, one for each cut, and the walk of one core through a program."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cost_models.ops import Int, maximum, minimum
from tiler.kernels.fused.compiler.buffers import Buffers, Loop, flattened
from tiler.kernels.fused.compiler.forms import Form, Layout, Queue
from tiler.kernels.fused.compiler.lowering import Lowered
from tiler.kernels.fused.compiler.schedule import Scheduler
from tiler.kernels.fused.compiler.steps import Step
from tiler.kernels.fused.compiler.target import Target
from tiler.kernels.fused.compiler.tile import Cut, Dimension, Tile
from tiler.kernels.fused.compiler.transfers import Exchange, Transfer
from tiler.kernels.fused.language.sizes import Refusal

_MAX_ROW_AXES = 3
_MAX_BUFFERS = 64  # that one TPipe hands out


class Program:
    """`tables` run once, and then each of `parts`."""

    def __init__(self, lowered: Lowered, cut: Cut) -> None:
        self.cut, scheduler, buffers = cut, Scheduler(cut), Buffers()
        self.parts = [scheduler.part(part) for part in lowered.parts]
        self.tables = list(scheduler.tables.values())
        self.exchanges = scheduler.exchanges
        apart = [
            Loop((), [t.writes[0] for t in self.tables], cut.dimensions[0], part)
            for part in self.parts
        ]
        buffers.assign([*self.tables, *apart])
        self.slots = buffers.slots
        self.queues: list[Queue] = list({slot.queue: None for slot in self.slots if slot.queue})
        count = sum(not slot.queue for slot in self.slots) + sum(1 + q.deep for q in self.queues)
        if count > _MAX_BUFFERS:
            raise Refusal(f"it keeps {count} buffers at once; a kernel has {_MAX_BUFFERS}")

    @cached_property
    def steps(self) -> list[Step]:
        return [*self.tables, *(step for part in self.parts for step in flattened(part))]

    @cached_property
    def passes(self) -> int:
        """How often it goes through a part's tiles."""
        steps = self.parts[0]
        while len(steps) == 1 and isinstance(steps[0], Loop):
            steps = steps[0].body
        return max(sum(isinstance(step, Loop) for step in steps), 1)

    @cached_property
    def vector_steps(self) -> int:
        """About the calls that touch each element."""
        whole = Form.TILE if self.cut.row else Form.ROW
        values = [
            (*step.writes, *step.reads) for step in self.steps if not isinstance(step, Transfer)
        ]
        return sum(bool(used) and used[0].form is whole for used in values) // len(self.parts)

    @cached_property
    def unit_bytes(self) -> dict[Layout, tuple[int, int]]:
        """For a UNIT of each layout: its bytes in single buffers, and in each entry of a queue."""
        totals: dict[Layout, tuple[int, int]] = {}
        for slot in self.slots:
            single, queued = totals.get(slot.layout, (0, 0))
            deep = bool(slot.queue and slot.queue.deep)
            totals[slot.layout] = (
                single + slot.unit_bytes * (not deep),
                queued + slot.unit_bytes * deep,
            )
        return totals

    def walk(self, target: Target, tile: Tile) -> Iterator[None]:
        """Makes the calls of the core `tile.core`. It yields where that waits for the others."""
        for step in self.tables:
            step.run(target, tile)
        for number, part in enumerate(self.parts):
            yield from _run(part, target, tile, self.shares(target, tile, number))

    def shares(self, target: Target, tile: Tile, part: int) -> dict[str, "Share"]:
        """Those of the core `tile.core`, whose number counts through the grid."""
        shares, rest = {}, tile.core
        for dimension in reversed(self.cut.dimensions):
            name, cores = f"{dimension.name}{part or ''}", tile.cores[dimension.name]
            extent = dimension.extent(part).value(tile.sizes)
            share = target.let(f"{name}Share", dimension.share(extent, cores))
            first = target.let(f"{name}First", rest % cores * share)
            length = target.let(f"{name}Length", maximum(minimum(extent - first, share), 0))
            shares[dimension.name], rest = Share(part, first, length), rest // cores
        return shares


class Share(NamedTuple):
    """What a core takes of one dimension of a part."""

    part: int
    first: Int
    length: Int


def _run(
    steps: Sequence[Step], target: Target, tile: Tile, shares: dict[str, Share]
) -> Iterator[None]:
    for step in steps:
        if isinstance(step, Loop):
            for _ in _tiles(step.dimension, shares[step.dimension.name], target, tile):
                yield from _run(step.body, target, tile, shares)
        elif isinstance(step, Exchange):
            for _ in target.when(tile.peers > 1):
                step.send(target, tile)
                yield
                step.receive(target, tile)
        else:
            step.run(target, tile)


def _tiles(dimension: Dimension, share: Share, target: Target, tile: Tile) -> Iterator[None]:
    name, most = dimension.name, tile.most(dimension)
    for i in target.loop(f"{name}Tile", (share.length + (most - 1)) // most):
        index = target.let(name, share.first + i * most)
        if name == "row":
            tile.rows = target.let("rows", minimum(share.length - i * most, most))
        elif name == "column":
            tile.columns = target.let("columns", minimum(share.length - i * most, most))
        for axis in reversed(dimension.axes[1:]):
            extent = axis.extents[share.part].value(tile.sizes)
            tile.origin[axis.last], index = index % extent, index // extent
        tile.origin[dimension.axes[0].last] = index
        yield
    for axis in dimension.axes:
        tile.origin.pop(axis.last, None)
