"""What dequantize's tiles cost. Nothing overlaps: load, compute and store run in turn."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from cost_models import rates
from cost_models.launch import Cost, launch_cost, memory
from cost_models.pipeline import Stages, in_turn
from cost_models.rates import Rate
from cost_models.socs import LINE_BYTES, Soc
from tiler.kernels.dequantize.problem import Dequantize
from tiler.modelling import EvenSplit, Int, Split
from tiler.modelling.dtypes import DType
from tiler.modelling.values import Shape

LINE = LINE_BYTES // 4


class Tiles(NamedTuple):
    """A tile is one index of each dimension before `axis`, a piece of it, and all after it."""

    axis: Int  # in the view
    along: Split
    inner: Int
    elements: Int
    copies: Int  # of each input
    over_cores: EvenSplit


def cost(soc: Soc, problem: Dequantize, rank: int, tiles: Tiles) -> Cost:
    along, n, itemsize, view = tiles.along, problem.elements, problem.dtype.itemsize, problem.view
    # Core 0 is the busiest: it has the most tiles, and starts furthest from a short one.
    rounds, row = tiles.over_cores.busiest, along.total * tiles.inner
    rows, more_tiles = rounds // along.pieces, rounds % along.pieces
    elements = rows * row + more_tiles * tiles.elements

    ranges = view.varies[problem.mode == "SCALED" :]
    load, compute = _load_and_compute(soc, problem.dtype, problem.mode)
    bursts = sum([_burst_ticks(soc, view.sizes, varies) for varies in ranges])
    load = Rate(load.fixed * tiles.copies, load.per_element + bursts)
    off_line = tiles.elements % LINE * (along.pieces > 1) + row % LINE * (row < n)
    store = rates.either(off_line == 0, rates.store(soc, 4), rates.store(soc, 4, False))
    stages = Stages(load, compute, store)
    # Finding a tile's coordinates takes up to a division for each dimension. Only the first tile's
    # count, since the scalar unit does the others while the tile before runs.
    scalar = rates.scalar_loop(soc, accesses=0, divides=1)(rank + 1)

    range_bytes = 4 * (prod(problem.max_shape) + prod(problem.min_shape) * (len(ranges) - 1))
    return launch_cost(
        soc,
        cores=tiles.over_cores.cores,
        busiest_core=in_turn(soc, stages, elements, rounds) + scalar,
        memory_cycles=memory(soc, read=n * itemsize + range_bytes, written=4 * n),
        pipes=lambda: {"scalar": scalar * rounds, **stages.busy(elements, rounds)},
    )


def _burst_ticks(soc: Soc, sizes: Shape, varies: tuple[bool, ...]) -> Int:
    """For each element: a range's copy starts a new burst wherever it stops or starts varying."""
    for d in range(len(sizes) - 1, 0, -1):
        if varies[d] != varies[d - 1]:
            return rates.burst(soc).per_element // prod(sizes[d:])
    return 0


@lru_cache(maxsize=256)
def _load_and_compute(soc: Soc, dtype: DType, mode: str) -> tuple[Rate, Rate]:
    load = rates.nddma(soc, dtype.itemsize) + rates.nddma(soc, 4) * (1 if mode == "SCALED" else 2)
    cast = rates.vector(soc, 4)
    work = cast * (2 if dtype.itemsize == 1 else 1)
    work += rates.register_loop(soc, 4, operations=5 if mode == "SCALED" else 9)
    if mode == "MIN_FIRST" and dtype.itemsize == 1:
        work += rates.register_loop(soc, 4, operations=6, divides=1) + cast * 2
        work += rates.register_loop(soc, 4, operations=10)
    return load, work
