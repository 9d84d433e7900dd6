"""A plain matmul on the cube cores: rules M1 and M2 here, and M3 to M10 in `rules.py`."""

from cost_models import cube
from cost_models.launch import Cost, launch_cost, memory
from cost_models.socs import BLOCK_BYTES, SYSTEM_WORKSPACE_BYTES, Soc
from tiler.kernels.matmul.cost import product_time
from tiler.kernels.matmul.problem import FRACTAL, MAX_ROW, Blocking, Matmul
from tiler.kernels.matmul.rules import cube_tiling, require_blocking
from tiler.kernels.matmul.tries import choose_core_block, choose_mdl_blocking
from tiler.machine.launch import Launch
from tiler.modelling import Int, Plan, Space, ceil_div
from tiler.modelling.structs import Fields, i32


def model(s: Space, p: Matmul, soc: Soc) -> Plan:
    for name, pitch in (("a", p.pitch_a), ("b", p.pitch_b)):
        advice = f"store {name} the other way round (transpose_{name}), or cut the product up"
        s.fits("M1_row_length", pitch, MAX_ROW, f"elements in a row of {name}", advice)
    for name, size in (("M", p.m), ("N", p.n), ("K", p.k)):
        s.fits_width(name, size, i32)

    m, n = choose_core_block(s, p, soc.cube_cores)
    row_cores, column_cores = ceil_div(p.m, m), ceil_div(p.n, n)
    blocks = row_cores * column_cores
    cores = s.choose("cores", 1, soc.cube_cores, tries=lambda _: blocks, rule="core_count")
    s.require("M2_core_grid", cores == blocks, "cores is ceil(M / single_m) * ceil(N / single_n)")

    t = choose_mdl_blocking(s, soc, p, m, n)
    l1_bytes = require_blocking(s, soc, p, m, n, t)
    return Plan(
        cores,
        _cost(soc, p, m, n, t, row_cores, column_cores, cores),
        lambda: cube_tiling(p, m, n, t, l1_bytes, cores),
        workspace_bytes=SYSTEM_WORKSPACE_BYTES,
    )


def _cost(
    soc: Soc, p: Matmul, m: Int, n: Int, t: Blocking, row_cores: Int, column_cores: Int, cores: Int
) -> Cost:
    timing = product_time(soc, p, m, n, t)
    itemsize = p.dtype.itemsize
    a, b, c = p.m * p.k * itemsize, p.k * p.n * itemsize, p.m * p.n * p.output.itemsize
    # Traffic is counted in units that keep the largest products within 64 bits.
    unit = 1 + (p.m * p.n * p.k >> 40)
    loaded = timing.a.bytes // m * column_cores * p.m + timing.b.bytes // n * row_cores * p.n
    # A matrix that L2 cannot hold comes from memory again in each sweep.
    read = (a * timing.a.sweeps if a > soc.l2_bytes else a) + (
        b * timing.b.sweeps if b > soc.l2_bytes else b
    )
    traffic = memory(
        soc,
        read=read // unit,
        written=c // unit,
        cached=(loaded - read) // unit,
        footprint=a + b + c,
    )

    def floor() -> Int:
        fractals = p.m * p.n * p.k * itemsize // (FRACTAL**2 * BLOCK_BYTES * soc.cube_cores)
        return max(cube.mmad(soc, itemsize)(fractals, 0), memory(soc, read=a + b, written=c))

    return launch_cost(
        soc,
        cores=cores,
        busiest_core=timing.cycles,
        memory_cycles=traffic * unit,
        pipes=timing.pipes,
        floor=floor,
    )


def read(p: Matmul, launch: Launch, t: Fields) -> tuple[Matmul, dict[str, int]]:
    block = {"single_m": min(t["singleCoreM"], p.m), "single_n": min(t["singleCoreN"], p.n)}
    return p, block | {"cores": launch.block_dim} | Blocking.read(t)._asdict()
