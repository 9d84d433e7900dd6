"""expandv: a scalar loop fills each tile, so time follows the busiest core and the loop's depth."""

from math import prod
from typing import Any

from cost_models import rates
from cost_models.launch import Cost, launch_cost, memory
from cost_models.socs import BLOCK_BYTES, Soc
from tiler.kernels.expandv.problem import MAX_RANK, Expand, IndexLoop
from tiler.machine.launch import Launch
from tiler.modelling import (
    MAX_TILE,
    Int,
    Plan,
    Space,
    Split,
    ceil_div,
    maximum,
    minimum,
    round_down,
    where,
)
from tiler.modelling.big_small import overrun_note, read_big_small, split_big_small
from tiler.modelling.shapes import row_major
from tiler.modelling.structs import Fields

BUFFERS = 2


def model(s: Space, problem: Expand, soc: Soc) -> Plan:
    n, itemsize = problem.elements, problem.dtype.itemsize
    block = BLOCK_BYTES // itemsize
    key = s.branch("tiling_key", [problem.tiling_key])
    split = split_big_small(s, n, soc.vector_cores, block)
    cores, per_core = split.cores, split.per_core
    largest = maximum(round_down(soc.ub_bytes // (BUFFERS * itemsize), block), block)

    def tiles_worth_trying(k: Int) -> Int:
        # Every store but the last hides behind the scalar loop. So try the fewest tiles, and then
        # the same with one more short tile at the end.
        work = per_core - k * block
        return ceil_div(work, ceil_div(maximum(work, 1), largest) * block) * block

    tile = s.choose("tile", 1, MAX_TILE, tries=tiles_worth_trying, count=2)
    s.block_aligned(tile, itemsize)
    s.fits_ub(BUFFERS * itemsize * tile, soc)

    return Plan(
        cores,
        _cost(soc, problem, cores, Split.of(per_core, tile)),
        lambda: split.fields(tile) | _loop_fields(problem.loop),
        key,
        notes=lambda: [overrun_note("y", n, itemsize, block)] if n < block else [],
    )


def _cost(soc: Soc, problem: Expand, cores: Int, tiles: Split) -> Cost:
    itemsize, loop = problem.dtype.itemsize, problem.loop
    x_bytes = prod(loop.in_shape) * itemsize
    # x is read in order, each element `repeats` times running; a small x stays in the cache.
    repeats = prod(loop.out_shape[loop.levels :])
    lines = ceil_div(tiles.total, repeats * (rates.SCALAR_LINE_BYTES // itemsize))
    cached_lines = ceil_div(x_bytes, rates.SCALAR_LINE_BYTES)
    misses = where(x_bytes <= rates.SCALAR_CACHE_BYTES, minimum(lines, cached_lines), lines)
    step = rates.scalar_loop(soc, accesses=2, divides=loop.levels + problem.spare_levels)
    scalar = step(tiles.total, tiles.pieces) + misses * rates.scalar_miss(soc)
    store = rates.store(soc, itemsize)
    return launch_cost(
        soc,
        cores=cores,
        busiest_core=scalar + store(tiles.tail) + rates.store_latency(soc),
        memory_cycles=memory(soc, read=x_bytes, written=problem.elements * itemsize),
        pipes=lambda: {"scalar": scalar, "mte3": store(tiles.total, tiles.pieces)},
    )


def _loop_fields(loop: IndexLoop) -> dict[str, Any]:
    levels, unused = loop.levels, [0] * (MAX_RANK - loop.levels)
    return {
        "in_rank": levels,
        "out_rank": levels,
        "inShapeArr": [*loop.in_shape[:levels], *unused],
        "outShapeArr": [*loop.out_shape[:levels], *unused],
        "inStrideArr": row_major(loop.in_shape)[:levels] + unused,
        "outStrideArr": row_major(loop.out_shape)[:levels] + unused,
    }


def read(problem: Expand, launch: Launch, fields: Fields) -> tuple[Expand, dict[str, int]]:
    viewed = problem._replace(spare_levels=fields["in_rank"] - problem.loop.levels)
    return viewed, read_big_small(fields, launch.block_dim)
