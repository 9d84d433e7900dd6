"""A plain matmul on the cube cores: rules M1 and M2 here, and M3 to M10 in `rules.py`."""

from cost_models.socs import SYSTEM_WORKSPACE_BYTES, Soc
from tiler.kernels.matmul.bounds import promise_least
from tiler.kernels.matmul.cost import launch_of_products
from tiler.kernels.matmul.problem import LONG_ROWS_KEY, Blocking, Matmul
from tiler.kernels.matmul.rules import cube_tiling, require_blocking
from tiler.kernels.matmul.tries import choose_core_block, choose_mdl_blocking
from tiler.machine.launch import Launch
from tiler.modelling import Plan, Space, ceil_div, where
from tiler.modelling.structs import Fields, i32

_LONG_ROWS_NOTE = (
    f"A row of a or b has over 65,535 elements, so tiling key {LONG_ROWS_KEY} must run a Matmul "
    "configured with intrinsicsCheck, as by GetMDLConfig(true). Without it the results are wrong."
)


def model(s: Space, p: Matmul, soc: Soc) -> Plan:
    for name, size in (("M", p.m), ("N", p.n), ("K", p.k)):
        s.fits_width(name, size, i32)

    m, n = choose_core_block(s, p, soc.cube_cores)
    blocks = ceil_div(p.m, m) * ceil_div(p.n, n)
    cores = s.choose("cores", 1, soc.cube_cores, tries=lambda _: blocks, rule="core_count")
    s.require("M2_core_grid", cores == blocks, "cores is ceil(M / single_m) * ceil(N / single_n)")

    t = choose_mdl_blocking(s, soc, p, m, n)
    promise_least(s, soc, p, m, n, t, cores)
    l1_bytes = require_blocking(s, soc, p, m, n, t)
    return Plan(
        cores,
        launch_of_products(soc, p, m, n, t, cores),
        lambda: cube_tiling(p, m, n, t, l1_bytes, cores),
        tiling_key=where(p.long_rows, LONG_ROWS_KEY, 0),
        workspace_bytes=SYSTEM_WORKSPACE_BYTES,
        notes=lambda: [_LONG_ROWS_NOTE] if p.long_rows else [],
    )


def read(p: Matmul, launch: Launch, t: Fields) -> tuple[Matmul, dict[str, int]]:
    block = {"single_m": min(t["singleCoreM"], p.m), "single_n": min(t["singleCoreN"], p.n)}
    return p, block | {"cores": launch.block_dim} | Blocking.read(t)._asdict()
