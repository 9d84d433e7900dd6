"""A batched matmul: each task is a block of one matrix of `c`, under the rules of a matmul."""

from cost_models.socs import SYSTEM_WORKSPACE_BYTES, Soc
from tiler.kernels.batch_matmul.problem import BATCH_INFO, L2_TILES, TILING_KEY, BatchMatmul
from tiler.kernels.matmul.bounds import promise_least
from tiler.kernels.matmul.cost import launch_of_products
from tiler.kernels.matmul.model import read as read_matmul
from tiler.kernels.matmul.problem import MAX_ROW
from tiler.kernels.matmul.rules import cube_tiling, require_blocking
from tiler.kernels.matmul.tries import choose_core_block, choose_mdl_blocking
from tiler.machine.launch import Launch
from tiler.modelling import Plan, Space, ceil_div, gcd, minimum
from tiler.modelling.structs import Fields, i32, u32

_MANY_TASKS = 32  # on a core, so that one more adds only 3%


def model(s: Space, problem: BatchMatmul, soc: Soc) -> Plan:
    p, batches = problem.matrix, problem.batches
    for name, pitch in (("a", p.pitch_a), ("b", p.pitch_b)):
        advice = f"store {name} the other way round (transpose_{name}), or run each as a matmul"
        s.fits("M1_row_length", pitch, MAX_ROW, f"elements in a row of {name}", advice)
    for name, size in (("M", p.m), ("N", p.n), ("K", p.k)):
        s.fits_width(name, size, i32)
    s.fits_width("cBatchDimAll", batches.c, u32)

    # A matrix is cut only to even out the cores: until they are even, or each has many tasks.
    evenly = soc.cube_cores // gcd(batches.c, soc.cube_cores)
    enough = ceil_div(_MANY_TASKS * soc.cube_cores, batches.c)
    m, n = choose_core_block(s, p, minimum(evenly, enough))
    tasks = batches.c * ceil_div(p.m, m) * ceil_div(p.n, n)
    fewest = ceil_div(tasks, ceil_div(tasks, soc.cube_cores))  # that finish in as few rounds
    cores = s.choose("cores", 1, soc.cube_cores, tries=lambda _: fewest, rule="core_count")
    t = choose_mdl_blocking(s, soc, p, m, n)
    promise_least(s, soc, p, m, n, t, cores, batches)
    l1_bytes = require_blocking(s, soc, p, m, n, t)

    def fields() -> Fields:
        stated = problem.stated()
        batch_info = {"batchUsedCoreNum": cores, "mOri": p.m, "batchTileBlock": batches.c}
        return {
            "matmulTiling": cube_tiling(p, m, n, t, l1_bytes, cores),
            "tileL2cacheTiling": dict.fromkeys(L2_TILES.members, 0)
            | {"mTileCntL2": 1, "nTileCntL2": 1},
            "matmulRunInfo": stated["matmulRunInfo"],
            "repacking": [0] * 6,
            "multiBatchInfo": dict.fromkeys(BATCH_INFO.members, 0)
            | stated["multiBatchInfo"]
            | batch_info,
            "vectorTilingInfo": [0] * 14,
        }

    cost = launch_of_products(soc, p, m, n, t, cores, batches)
    return Plan(cores, cost, fields, TILING_KEY, SYSTEM_WORKSPACE_BYTES)


def read(problem: BatchMatmul, launch: Launch, t: Fields) -> tuple[BatchMatmul, dict[str, int]]:
    return problem, read_matmul(problem.matrix, launch, t["matmulTiling"])[1]
