"""The loops that the two usual structs drive."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cost_models.ops import ceil_div
from tiler.machine.buffers import Buffer
from tiler.machine.core import Core
from tiler.machine.faults import require, require_range
from tiler.machine.integers import signed
from tiler.machine.machine import Machine
from tiler.machine.tensors import Tensor
from tiler.modelling.structs import Fields


class Share(NamedTuple):
    """One core's work: `tiles` tiles of `tile` elements from `start`, the last of `tail`."""

    core: Core
    start: int
    tiles: int
    tile: int
    tail: int

    def pieces(self) -> Iterator[tuple[int, int]]:
        """The start and length of each tile."""
        for i in self.core.loop(self.tiles):
            yield self.start + i * self.tile, self.tail if i == self.tiles - 1 else self.tile


def tail_core_shares(machine: Machine, fields: Fields) -> Iterator[Share]:
    return shares(machine, fields["totalNum"], fields["blockFactor"], fields["ubFactor"])


def shares(machine: Machine, total: int, per_core: int, tile: int) -> Iterator[Share]:
    """Each core takes `per_core` of `total`, or what is left, in tiles with a shorter last one."""
    require_range("a core's length", per_core, 1, 1 << 64)
    require_range("a tile's length", tile, 1, 1 << 64)
    full_cores = total // per_core
    for core in machine.cores(full_cores, full_cores + 1):
        start = core.index * per_core
        length = max(min(per_core, total - start), 0)
        tiles = ceil_div(length, tile)
        yield Share(core, start, tiles, tile, length - (tiles - 1) * tile)


def big_small_shares(machine: Machine, fields: Fields) -> Iterator[Share]:
    big_cores = fields["tailBlockNum"]
    for core in machine.cores(big_cores):
        size = "Big" if core.index < big_cores else "Small"
        tiles, tail = fields[f"final{size}TileNum"], fields[f"{size.lower()}TailDataNum"]
        require(tiles, "runaway_loop", f"final{size}TileNum is 0, so its unsigned bound wraps")
        start = min(core.index, big_cores) * fields["bigCoreDataNum"]
        start += max(core.index - big_cores, 0) * fields["smallCoreDataNum"]
        yield Share(core, signed(start), tiles, fields["tileDataNum"], tail)


def stream(
    share: Share,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    compute: Callable[[Core, list[Buffer], list[Buffer], int], None],
    *,
    pad: bool,
    depth: int = 2,
) -> None:
    """Gives each tensor a queue, and takes each tile through load, `compute` and store."""
    core = share.core
    loaded, results = (
        [core.buffer(tensor.name, share.tile * tensor.itemsize, depth) for tensor in tensors]
        for tensors in (inputs, outputs)
    )
    for start, count in share.pieces():
        for queue, tensor in zip(loaded, inputs, strict=True):
            core.load(queue, tensor, start, count, pad=pad)
        compute(core, loaded, results, count)
        for queue, tensor in zip(results, outputs, strict=True):
            core.store(tensor, start, queue, count, pad=pad)
