"""dequantize: single-buffered tiles that cut one dimension of the merged shape."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from cost_models import rates
from cost_models.launch import Cost, launch_cost, memory
from cost_models.pipeline import Stages, in_turn
from cost_models.rates import Rate
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, REGISTER_BYTES, Soc
from tiler.dtypes import DType
from tiler.errors import InvalidRequest
from tiler.kernel import Launch
from tiler.kernels.dequantize.problem import LONG_STRUCT, MODES, Dequantize
from tiler.modelling import (
    MAX_TILE,
    EvenSplit,
    Int,
    Plan,
    Space,
    Split,
    ceil_div,
    gcd,
    implies,
    lookup,
    maximum,
    minimum,
    round_down,
    round_up,
    split_evenly,
)
from tiler.shapes import View, merged_view, row_major
from tiler.structs import Fields
from tiler.values import Shape

BUFFERS = 5  # each holds a tile as float32
COPY_RANK = 5  # dimensions of one NDDMA copy
LINE = LINE_BYTES // 4


class Tiles(NamedTuple):
    """A tile is one index of each dimension before `axis`, a piece of it, and all after it."""

    axis: Int
    along: Split
    inner: Int
    elements: Int
    over_cores: EvenSplit


def model(s: Space, problem: Dequantize, soc: Soc) -> Plan:
    view = problem.view or _shortest_view(problem)
    sizes, mode = view.sizes, MODES.index(problem.mode)
    keys = [mode, mode + LONG_STRUCT][len(sizes) > 4 :]
    key = s.branch("tiling_key", keys, tries=keys[:1])

    axis = s.choose("axis", 0, len(sizes) - 1)
    extent, inner = lookup(axis, sizes), lookup(axis, row_major(sizes))
    outer = lookup(axis, [prod(sizes[:d]) for d in range(len(sizes))])
    longest = maximum(_largest_tile(soc, problem) // inner, 1)
    fewest = ceil_div(extent, longest)

    def tiles_worth_trying(k: Int) -> Int:
        # Even pieces, in enough counts that one fills every core; odd k starts stores on lines.
        grain = maximum(k % 2 * (LINE // gcd(inner, LINE)), 1)
        return minimum(ceil_div(extent, (fewest + k // 2) * grain), longest // grain) * grain

    count = 2 * minimum(soc.vector_cores, problem.elements)
    piece = s.choose("tile", 1, MAX_TILE, tries=tiles_worth_trying, count=count)
    s.require("within_axis", piece <= extent, "a tile cannot be longer than the dimension it cuts")
    along, elements = Split.of(extent, piece), piece * inner
    buffer = round_up(4 * elements, BLOCK_BYTES)
    # 8-bit MIN_FIRST loads whole registers from the last buffer, and they must stay inside UB.
    last_buffer = round_up(buffer, REGISTER_BYTES) if _has_zero_point(problem) else buffer
    s.fits_ub((BUFFERS - 1) * buffer + last_buffer, soc)

    copies: Int = 1
    if len(sizes) > COPY_RANK:
        per_copy = prod(sizes[-COPY_RANK:])
        copies = maximum(elements // per_copy, 1)
        s.require(
            "align_32",
            implies(copies > 1, per_copy * problem.dtype.itemsize % BLOCK_BYTES == 0),
            "a tile of several copies would put them at unaligned UB addresses",
        )
    over_cores = split_evenly(s, outer * along.pieces, soc.vector_cores)
    tiles = Tiles(axis, along, inner, elements, over_cores)
    return Plan(
        over_cores.cores,
        _cost(soc, problem, view, tiles, copies),
        lambda: _fields(problem, view, 8 if key >= LONG_STRUCT else 4, tiles, buffer),
        key,
    )


def _shortest_view(problem: Dequantize) -> View:
    # SCALED never reads min_range, so that need not hold dimensions apart.
    min_shape = (1,) if problem.mode == "SCALED" else problem.min_shape
    view = merged_view(problem.shape, [min_shape, problem.max_shape])
    if len(view.sizes) > 8:
        raise InvalidRequest(
            "shape", f"has {len(view.sizes)} dimensions even when merged; dequantize takes 8"
        )
    return view


def _has_zero_point(problem: Dequantize) -> bool:
    return problem.mode == "MIN_FIRST" and problem.dtype.itemsize == 1


def _largest_tile(soc: Soc, problem: Dequantize) -> Int:
    """Only a guide for the quick search; `ub_capacity` is the rule."""
    largest = round_down(soc.ub_bytes // (4 * BUFFERS), 8)
    if not _has_zero_point(problem):
        return largest
    others = soc.ub_bytes - round_up(4 * largest, REGISTER_BYTES)
    return max(round_down(others // (4 * (BUFFERS - 1)), 8), round_down(largest, 64))


def _cost(soc: Soc, problem: Dequantize, view: View, tiles: Tiles, copies: Int) -> Cost:
    along, n, itemsize = tiles.along, problem.elements, problem.dtype.itemsize
    # Core 0 is the busiest: it has the most tiles, and starts furthest from a short one.
    rounds = tiles.over_cores.busiest
    tails_save = rounds // along.pieces * (along.pieces * along.size - along.total) * tiles.inner
    elements = rounds * tiles.elements - tails_save

    ranges = view.varies[problem.mode == "SCALED" :]
    load = rates.nddma(soc, itemsize) + rates.nddma(soc, 4) * len(ranges)
    bursts = sum(_burst_ticks(soc, view.sizes, varies) for varies in ranges)
    load = Rate(load.fixed * copies, load.per_element + bursts)
    row = along.total * tiles.inner
    aligned = tiles.elements % LINE * (along.pieces > 1) + row % LINE * (row < n) == 0
    store = rates.either(aligned, rates.store(soc, 4), rates.store(soc, 4, False))
    stages = Stages(load, _vector_work(soc, problem.dtype, problem.mode), store)
    # Later tiles find their coordinates while the tile before them runs.
    scalar = rates.scalar_loop(soc, accesses=0, divides=1)(len(view.sizes) + 1)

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
    changes = [d for d in range(1, len(sizes)) if varies[d] != varies[d - 1]]
    return rates.burst(soc).per_element // prod(sizes[changes[-1] :]) if changes else 0


@lru_cache(maxsize=256)
def _vector_work(soc: Soc, dtype: DType, mode: str) -> Rate:
    cast = rates.vector(soc, 4)
    work = cast * (2 if dtype.itemsize == 1 else 1)
    work += rates.register_loop(soc, 4, operations=5 if mode == "SCALED" else 9)
    if mode == "MIN_FIRST" and dtype.itemsize == 1:
        work += rates.register_loop(soc, 4, operations=6, divides=1) + cast * 2
        work += rates.register_loop(soc, 4, operations=10)
    return work


def _fields(problem: Dequantize, view: View, rank: int, tiles: Tiles, buffer: Int) -> Fields:
    ones = (1,) * (rank - len(view.sizes))
    shapes = [ones + shape for shape in (view.sizes, view.input_shape(0), view.input_shape(1))]
    strides = [
        [stride * (size > 1) for size, stride in zip(shape, row_major(shape), strict=True)]
        for shape in shapes
    ]
    bits, signed = 8 * problem.dtype.itemsize, problem.dtype.name != "uint8"
    scaled, along, over_cores = problem.mode == "SCALED", tiles.along, tiles.over_cores
    return {
        "split": {
            "axis": len(ones) + tiles.axis,
            "a_i": along.size,
            "a_o": along.pieces,
            "a_i_tail": along.tail,
        },
        "multicore": {
            "num_cores": over_cores.cores,
            "total_tiles": over_cores.total,
            "tiles_main": over_cores.small,
            "cores_tail": over_cores.big_cores,
        },
        "rank": len(view.sizes),
        "per_buf_bytes": buffer,
        "max_bro_shape": shapes[0],
        "num_inputs": 3,
        "num_outputs": 1,
        "input_shapes": shapes,
        "input_strides": strides,
        "output_shapes": shapes[:1],
        "output_strides": strides[:1],
        "bias": 2.0 ** (bits - 1) if signed and not scaled else 0.0,
        "inv_range": 1 / (2 ** (bits - (signed and scaled)) - 1),
    }


def read(problem: Dequantize, launch: Launch, fields: Fields) -> tuple[Dequantize, dict[str, int]]:
    sizes, axis = fields["max_bro_shape"], fields["split"]["axis"]
    kept = [d for d, size in enumerate(sizes) if size > 1 or d == axis]
    varies = tuple(tuple(row[d] != 0 for d in kept) for row in fields["input_strides"][1:])
    piece = min(fields["split"]["a_i"], sizes[axis])
    choices = {"cores": launch.block_dim, "axis": kept.index(axis), "tile": piece}
    return problem._replace(view=View(tuple(sizes[d] for d in kept), varies)), choices
