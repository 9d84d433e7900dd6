"""add_example's loops."""

from collections.abc import Iterable, Iterator

import numpy as np

from tiler.kernels.add_example.problem import Add
from tiler.machine import Buffer, Core, Machine, require
from tiler.machine.integers import c_divmod, signed, unsigned
from tiler.machine.loops import Share, stream
from tiler.modelling.structs import Fields


def replay(machine: Machine, problem: Add, fields: Fields) -> None:
    add(machine, problem, _equal_shares(machine, fields), pad=False)


def _equal_shares(machine: Machine, fields: Fields) -> Iterator[Share]:
    per_core, _ = c_divmod(fields["totalLength"], machine.block_dim, "block_dim")
    pair, _ = c_divmod(per_core, fields["tileNum"], "tileNum")
    tile, tiles = unsigned(c_divmod(pair, 2, "2")[0], 32), signed(2 * fields["tileNum"], 32)
    last = (tiles - 1) * tile
    require(last < 1 << 32, "offset_overflow", f"a core's last tile starts at {last}, past 32 bits")
    for core in machine.cores():
        yield Share(core, core.index * per_core, tiles, tile, tile)


def add(machine: Machine, problem: Add, shares: Iterable[Share], *, pad: bool) -> None:
    machine.require_key(problem.tiling_key)
    machine.require_workspace(0)
    x, y = (machine.input(name, problem.elements, problem.dtype) for name in "xy")
    z = machine.output("z", problem.elements, problem.dtype, lambda: x.values + y.values)

    def compute(core: Core, loaded: list[Buffer], results: list[Buffer], count: int) -> None:
        core.vector("Add", np.add, results[0], loaded, count, z.dtype)

    for share in shares:
        stream(share, (x, y), (z,), compute, pad=pad)
