"""add_example: every core runs an even number of equal tiles."""

from cost_models.socs import Soc
from tiler.kernels.add_example.problem import Add
from tiler.machine.launch import Launch
from tiler.modelling import MAX_TILE, Plan, Space, Split, maximum, minimum
from tiler.modelling.streaming import Stream
from tiler.modelling.structs import Fields

ADD = Stream(inputs=(4, 4), outputs=(4,), calls=((4, 1),))

_USE_V2 = "add_example_v2 takes any length"


def model(s: Space, problem: Add, soc: Soc) -> Plan:
    n = problem.elements
    key = s.branch("tiling_key", [problem.tiling_key])
    s.require("no_tail", n % 16 == 0, f"16 must divide the length, {n}; {_USE_V2}")
    tile = s.choose(
        "tile",
        1,
        MAX_TILE,
        tries=lambda k: (k + 1) * ADD.block,
        count=minimum(ADD.largest_tile(soc), n // 2) // ADD.block,
        keep=lambda tile: n // 2 % tile == 0,
    )
    s.block_aligned(tile, problem.dtype.itemsize)
    ADD.fits_ub(s, tile, soc)
    pairs = n // 2 // tile
    most = minimum(soc.vector_cores, pairs)
    cores = s.choose(
        "cores",
        1,
        soc.vector_cores,
        tries=lambda k: k + 1,
        count=most,
        keep=lambda cores: pairs % cores == 0,
        rule="core_count",
    )
    s.require(
        "equal_tiles", n // 2 % (cores * tile) == 0, f"2 * cores * tile must divide {n}; {_USE_V2}"
    )
    per_core = n // cores
    tiles = Split(per_core, tile, maximum(per_core // tile, 1))
    # This also keeps the count of tiles, each of at least 8 elements, within its 31 bits.
    s.fits("offset_in_core", per_core, 1 << 32, "elements a core", _USE_V2)
    cost = ADD.cost(soc, n, cores, tiles, tail=tile, aligned=tile % ADD.line == 0)
    return Plan(cores, cost, lambda: {"totalLength": n, "tileNum": tiles.pieces // 2}, key)


def read(problem: Add, launch: Launch, fields: Fields) -> tuple[Add, dict[str, int]]:
    tile = fields["totalLength"] // launch.block_dim // fields["tileNum"] // 2
    return problem, {"cores": launch.block_dim, "tile": tile}
