"""add_example: every core runs an even number of equal tiles."""

from functools import lru_cache

from cost_models import rates
from cost_models.launch import Cost, launch_cost, memory
from cost_models.pipeline import Stages, queued
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, Soc
from tiler.kernel import Launch
from tiler.kernels.add_example.problem import Add
from tiler.modelling import MAX_TILE, Bool, Int, Plan, Space, Split, maximum, settled
from tiler.structs import Fields, i32

ITEMSIZE = 4
BUFFERS = 6  # x, y and z, each twice
BLOCK = BLOCK_BYTES // ITEMSIZE
LINE = LINE_BYTES // ITEMSIZE

_USE_V2 = "add_example_v2 takes any length"


def model(s: Space, problem: Add, soc: Soc) -> Plan:
    n = problem.elements
    key = s.branch("tiling_key", [problem.tiling_key])
    s.require("no_tail", n % 16 == 0, f"16 must divide the length, {n}; {_USE_V2}")
    tile = s.choose(
        "tile",
        1,
        MAX_TILE,
        tries=lambda k: (k + 1) * BLOCK,
        count=soc.ub_bytes // (BUFFERS * BLOCK_BYTES),
        keep=lambda tile: n // 2 % tile == 0,
    )
    s.block_aligned(tile, ITEMSIZE)
    s.fits_ub(BUFFERS * ITEMSIZE * tile, soc)
    cores = s.cores(soc.vector_cores, keep=lambda cores: n // 16 % cores == 0)
    per_core = n // cores
    tiles = maximum(per_core // tile, 1)
    s.require(
        "equal_tiles", n // 2 % (cores * tile) == 0, f"2 * cores * tile must divide {n}; {_USE_V2}"
    )
    s.fits("offset_in_core", per_core, 1 << 32, "elements a core", _USE_V2)
    s.fits_width("loop_counter", tiles, i32)
    cost = add_cost(soc, n, cores, Split(per_core, tile, tiles), tile, aligned=tile % LINE == 0)
    return Plan(cores, cost, lambda: {"totalLength": n, "tileNum": tiles // 2}, key)


def add_cost(soc: Soc, elements: Int, cores: Int, tiles: Split, tail: Int, aligned: Bool) -> Cost:
    """`tiles` are those of the busiest core."""
    stages = Stages.either(settled(aligned), _stages(soc, True), _stages(soc, False))
    return launch_cost(
        soc,
        cores=cores,
        busiest_core=queued(soc, stages, tiles=tiles.pieces, tile=tiles.size, tail=tail),
        memory_cycles=memory(soc, read=2 * ITEMSIZE * elements, written=ITEMSIZE * elements),
        pipes=lambda: stages.busy(tiles.total, tiles.pieces),
    )


@lru_cache(maxsize=256)
def _stages(soc: Soc, aligned: bool) -> Stages:
    return Stages(
        rates.load(soc, ITEMSIZE, aligned) * 2,
        rates.vector(soc, ITEMSIZE),
        rates.store(soc, ITEMSIZE, aligned),
    )


def read(problem: Add, launch: Launch, fields: Fields) -> tuple[Add, dict[str, int]]:
    tile = fields["totalLength"] // launch.block_dim // fields["tileNum"] // 2
    return problem, {"cores": launch.block_dim, "tile": tile}
