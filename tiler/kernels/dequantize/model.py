"""dequantize: single-buffered tiles that cut one dimension of the merged shape."""

from math import prod

from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES, Soc
from tiler.kernels.dequantize.cost import LINE, Tiles, cost
from tiler.kernels.dequantize.cuts import Cut, cuts_of
from tiler.kernels.dequantize.problem import LONG_STRUCT, MODES, Dequantize
from tiler.machine.launch import Launch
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
    lookup_row,
    maximum,
    minimum,
    round_down,
    round_up,
)
from tiler.modelling.shapes import View, row_major
from tiler.modelling.structs import Fields

BUFFERS = 5  # each holds a tile as float32
COPY_RANK = 5  # dimensions of one NDDMA copy


def model(s: Space, problem: Dequantize, soc: Soc) -> Plan:
    view = problem.view
    sizes, mode = view.sizes, MODES.index(problem.mode)
    keys = [mode, mode + LONG_STRUCT][len(sizes) > 4 :]
    # The long struct is slower to index, but may have room for a cut that the short one lacks.
    more_cuts = len(sizes) == 4 and len(problem.cuts) > 4
    key = s.branch("tiling_key", keys, tries=keys[: 1 + more_cuts])
    rank = 8 if key >= LONG_STRUCT else 4

    cuts = problem.cuts if len(sizes) < rank else problem.cuts[:rank]
    which = s.choose("axis", 0, len(cuts) - 1)
    dimension, outer, extent, inner = lookup_row(which, [cut[:4] for cut in cuts])
    longest = maximum(_largest_tile(soc, problem) // inner, 1)
    fewest = ceil_div(extent, longest)

    def tiles_worth_trying(k: Int) -> Int:
        # Cut the axis evenly into `fewest`, `fewest + 1`, ... pieces, so that some count fills
        # every core. An odd k rounds the piece so that each store starts on a 512 B line.
        grain = maximum(k % 2 * (LINE // gcd(inner, LINE)), 1)
        return minimum(ceil_div(extent, (fewest + k // 2) * grain), longest // grain) * grain

    count = 2 * minimum(soc.vector_cores, problem.elements)
    piece = s.choose("tile", 1, MAX_TILE, tries=tiles_worth_trying, count=count)
    s.require("within_axis", piece <= extent, "a tile cannot be longer than the dimension it cuts")
    along, elements = Split.of(extent, piece), piece * inner
    buffer = ceil_div(elements, BLOCK_BYTES // 4) * BLOCK_BYTES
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
    # The tile's tries already vary the count of tiles, so take the fewest cores that suit each.
    total, most = outer * along.pieces, soc.vector_cores
    cores = s.choose(
        "cores", 1, most, tries=[ceil_div(total, ceil_div(total, most))], rule="core_count"
    )
    over_cores = EvenSplit(total, cores)
    tiles = Tiles(dimension, along, inner, elements, copies, over_cores)
    return Plan(
        over_cores.cores,
        cost(soc, problem, rank, tiles),
        lambda: (
            _fields(problem, _shapes(view, rank, cuts, which), tiles, buffer)
            | {"rank": lookup(which, [len(sizes) + cut.factored for cut in cuts])}
        ),
        key,
    )


def _has_zero_point(problem: Dequantize) -> bool:
    return problem.mode == "MIN_FIRST" and problem.dtype.itemsize == 1


def _largest_tile(soc: Soc, problem: Dequantize) -> Int:
    """Only a guide for the quick search; `ub_capacity` is the rule."""
    largest = round_down(soc.ub_bytes // (4 * BUFFERS), 8)
    if not _has_zero_point(problem):
        return largest
    others = soc.ub_bytes - round_up(4 * largest, REGISTER_BYTES)
    ragged = minimum(round_down(others // (4 * (BUFFERS - 1)), 8), largest)
    return maximum(ragged, round_down(largest, 64))


def _shapes(view: View, rank: int, cuts: list[Cut], which: Int) -> list[list[Int]]:
    """Only a factored cut has shapes of its own."""
    whole = cuts[0].shapes(view, rank)
    options = [cut.shapes(view, rank) if cut.factored else whole for cut in cuts]
    return [lookup_row(which, rows) for rows in zip(*options, strict=True)]


def _fields(problem: Dequantize, shapes: list[list[Int]], tiles: Tiles, buffer: Int) -> Fields:
    strides = [
        [stride * (size > 1) for size, stride in zip(shape, row_major(shape), strict=True)]
        for shape in shapes
    ]
    bits, signed = 8 * problem.dtype.itemsize, problem.dtype.name != "uint8"
    scaled, along, over_cores = problem.mode == "SCALED", tiles.along, tiles.over_cores
    return {
        "split": {
            "axis": len(shapes[0]) - len(problem.view.sizes) + tiles.axis,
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
    view = View(tuple(sizes[d] for d in kept), varies)
    return problem._replace(view=view, cuts=cuts_of(view)), choices
