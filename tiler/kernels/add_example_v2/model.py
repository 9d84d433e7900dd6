"""add_example_v2: a tail core, and a tail tile on each core."""

from cost_models.socs import Soc
from tiler.kernel import Launch
from tiler.kernels.add_example.model import BLOCK, BUFFERS, ITEMSIZE, LINE, add_cost
from tiler.kernels.add_example.problem import Add
from tiler.modelling import Plan, Space, Split, minimum, round_down, split_cores, split_tiles
from tiler.structs import Fields


def model(s: Space, problem: Add, soc: Soc) -> Plan:
    n = problem.elements
    key = s.branch("tiling_key", [problem.tiling_key])
    cores = split_cores(s, n, soc.vector_cores, grain=LINE)
    largest = round_down(soc.ub_bytes // (BUFFERS * ITEMSIZE), BLOCK)
    tiles = split_tiles(s, cores.size, largest, grain=LINE)
    # The 16-bit byte count of a copy is no further limit: no UB holds six tiles of 64 KiB.
    s.fits_buffers(tiles.size, ITEMSIZE, BUFFERS, soc)
    aligned = cores.misalignment(LINE) + tiles.misalignment(LINE) == 0
    used = Split(tiles.total, minimum(tiles.size, tiles.total), tiles.pieces)
    return Plan(
        cores.pieces,
        add_cost(soc, n, cores.pieces, used, tiles.tail, aligned),
        lambda: {"totalNum": n, "blockFactor": cores.size, "ubFactor": tiles.size},
        key,
    )


def read(problem: Add, launch: Launch, fields: Fields) -> tuple[Add, dict[str, int]]:
    per_core = min(fields["blockFactor"], problem.elements)
    return problem, {"cores": launch.block_dim, "per_core": per_core, "tile": fields["ubFactor"]}
