"""Kernels that take whole rows through UB, each row padded there to whole 32 B blocks."""

from collections.abc import Sequence

from cost_models import rates
from cost_models.launch import Cost, launch_cost, memory
from cost_models.ops import Int, minimum
from cost_models.pipeline import Stages, queued
from cost_models.rates import Rate
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, Soc
from tiler.modelling.splits import Split


def row_cost(
    soc: Soc,
    cores: Split,
    tiles: Split,
    *,
    columns: Int,
    itemsize: int,
    calls: Sequence[float],
    depth: int = 2,
    reduces: bool = False,
) -> Cost:
    """For one input and one output, with `cores` and `tiles` counted in rows.

    `calls` are the vector calls on each row, in float32, by their cost relative to an Add. The
    output has the input's shape or, if the kernel `reduces`, one value a row with no padding.
    """
    aligned = columns * itemsize % LINE_BYTES == 0
    load = rates.either(aligned, rates.load(soc, itemsize), rates.load(soc, itemsize, False))
    store = rates.either(aligned, rates.store(soc, itemsize), rates.store(soc, itemsize, False))
    vector = sum((rates.vector(soc, 4, weight) for weight in calls), Rate())
    ragged = columns * itemsize % BLOCK_BYTES != 0
    burst = rates.either(ragged, rates.burst(soc, ragged=True), rates.burst(soc)).per_element
    stages = Stages(
        Rate(load.fixed, load.per_element * columns + burst),
        Rate(0, vector.per_element * columns + vector.fixed),
        store if reduces else Rate(store.fixed, store.per_element * columns + burst),
    )
    tile = minimum(tiles.size, tiles.total)
    moved = cores.total * columns * itemsize
    return launch_cost(
        soc,
        cores=cores.pieces,
        busiest_core=queued(
            soc, stages, tiles=tiles.pieces, tile=tile, tail=tiles.tail, depth=depth
        ),
        memory_cycles=memory(soc, read=moved, written=cores.total * itemsize if reduces else moved),
        pipes=lambda: stages.busy(tiles.total, tiles.pieces),
    )
