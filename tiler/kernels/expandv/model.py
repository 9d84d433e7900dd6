"""expandv: a scalar loop fills each tile, so time follows the busiest core and the loop's depth."""

from math import prod
from typing import Any, NamedTuple

from cost_models import rates
from cost_models.launch import Cost, launch_cost, memory
from cost_models.socs import BLOCK_BYTES, Soc
from tiler.kernel import Launch
from tiler.kernels.expandv.problem import MAX_RANK, Expand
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
from tiler.shapes import merged_view, row_major
from tiler.structs import Fields
from tiler.values import Shape

BUFFERS = 2


class IndexLoop(NamedTuple):
    """The shortest view of the broadcast. The kernel runs its first `levels` dimensions."""

    in_shape: Shape
    out_shape: Shape
    levels: int

    @classmethod
    def of(cls, problem: Expand) -> "IndexLoop":
        view = merged_view(problem.out_shape, [problem.shape])
        # A last level that is broadcast adds nothing to the index.
        return cls(view.input_shape(0), view.sizes, len(view.sizes) - (not view.varies[0][-1]))


def model(s: Space, problem: Expand, soc: Soc) -> Plan:
    n, itemsize = problem.elements, problem.dtype.itemsize
    block = BLOCK_BYTES // itemsize
    blocks = ceil_div(n, block)
    key = s.branch("tiling_key", [problem.tiling_key])

    cores = s.cores(soc.vector_cores, useful=blocks)
    s.fits("no_idle_core", cores, blocks, "blocks of 32 B", "each core must write a block")
    share = ceil_div(blocks, cores) * block
    per_core = s.choose("per_core", 1, blocks * block, tries=lambda _: share)
    s.require("even_shares", per_core == share, "per_core follows from cores")
    s.require(
        "no_overrun",
        per_core <= maximum(n, block),
        "one core can write only whole 32 B blocks and so would write past y; allow two cores",
    )

    largest = maximum(round_down(soc.ub_bytes // (BUFFERS * itemsize), block), block)

    def tiles_worth_trying(k: Int) -> Int:
        # Only the last store is exposed: try the fewest tiles, then one more that is short.
        work = per_core - k * block
        return ceil_div(work, ceil_div(maximum(work, 1), largest) * block) * block

    tile = s.choose("tile", 1, MAX_TILE, tries=tiles_worth_trying, count=2)
    s.block_aligned(tile, itemsize)
    s.fits_ub(BUFFERS * itemsize * tile, soc)

    loop = IndexLoop.of(problem)
    return Plan(
        cores,
        _cost(soc, problem, loop, cores, Split.of(per_core, tile)),
        lambda: _core_fields(n, block, cores, per_core, tile) | _loop_fields(loop),
        key,
        notes=lambda: [_overrun_note(problem, loop)] if n < block else [],
    )


def _cost(soc: Soc, problem: Expand, loop: IndexLoop, cores: Int, tiles: Split) -> Cost:
    itemsize = problem.dtype.itemsize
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


def _core_fields(n: Int, block: int, cores: Int, per_core: Int, tile: Int) -> dict[str, Any]:
    """The two core sizes act only as strides between the cores' starts.

    Whole blocks are dealt out as usual. A ragged y is instead covered by cores of one length that
    overlap a little, writing equal values, so that the last ends exactly at y's end.
    """
    ragged = (n % block > 0) & (n > block)
    unit = where(ragged, 1, block)
    spread = where(ragged, n - per_core, ceil_div(n, block))
    gaps = maximum(where(ragged, cores - 1, cores), 1)
    small = spread // gaps * unit
    small_tiles = Split.of(where(ragged, per_core, small), tile)
    big_tiles = Split.of(where(ragged, per_core, small + unit), tile)
    return {
        "smallCoreDataNum": small,
        "bigCoreDataNum": small + unit,
        "finalBigTileNum": big_tiles.pieces,
        "finalSmallTileNum": small_tiles.pieces,
        "tileDataNum": tile,
        "smallTailDataNum": small_tiles.tail,
        "bigTailDataNum": big_tiles.tail,
        "tailBlockNum": spread % gaps,
    }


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


def _overrun_note(problem: Expand, loop: IndexLoop) -> str:
    size = problem.elements * problem.dtype.itemsize
    reads = " and may read past x, within its block" if loop.in_shape[0] > 1 else ""
    return (
        f"y has {size} B but the kernel stores a whole 32 B block, so it writes "
        f"{BLOCK_BYTES - size} B past y{reads}; y must not be a slice of a larger tensor"
    )


def read(problem: Expand, launch: Launch, fields: Fields) -> tuple[Expand, dict[str, int]]:
    tile, big_cores = fields["tileDataNum"], fields["tailBlockNum"]
    launched = {"Big": big_cores > 0, "Small": big_cores < launch.block_dim}
    per_core = max(
        (fields[f"final{size}TileNum"] - 1) * tile + fields[f"{size.lower()}TailDataNum"]
        for size, used in launched.items()
        if used
    )
    viewed = problem._replace(spare_levels=fields["in_rank"] - IndexLoop.of(problem).levels)
    return viewed, {"cores": launch.block_dim, "per_core": per_core, "tile": tile}
