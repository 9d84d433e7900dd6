"""add_example's loops."""

from collections.abc import Callable

import numpy as np

from tiler.kernels.add_example.problem import Add
from tiler.replay import Core, Machine, Tensor, require
from tiler.replay.integers import c_divmod, signed, unsigned
from tiler.structs import Fields


def replay(machine: Machine, problem: Add, fields: Fields) -> None:
    tensors = add_tensors(machine, problem)
    per_core, _ = c_divmod(fields["totalLength"], machine.block_dim, "block_dim")
    pair, _ = c_divmod(per_core, fields["tileNum"], "tileNum")
    length, tiles = unsigned(c_divmod(pair, 2, "2")[0], 32), signed(2 * fields["tileNum"], 32)
    last = (tiles - 1) * length
    require(last < 1 << 32, "offset_overflow", f"a core's last tile starts at {last}, past 32 bits")
    for core in machine.cores():
        add_tile = add_queues(core, tensors, length, pad=False)
        for tile in core.loop(tiles):
            add_tile(core.index * per_core + tile * length, length)


def add_tensors(machine: Machine, problem: Add) -> tuple[Tensor, Tensor, Tensor]:
    machine.require_key(problem.tiling_key)
    x, y = (machine.input(name, problem.elements, problem.dtype) for name in "xy")
    return x, y, machine.output("z", problem.elements, problem.dtype, lambda: x.values + y.values)


def add_queues(
    core: Core, tensors: tuple[Tensor, Tensor, Tensor], length: int, *, pad: bool
) -> Callable[[int, int], None]:
    """Allocates the three queues, and returns the work of one tile."""
    x, y, z = tensors
    x_queue, y_queue, z_queue = (core.buffer(t.name, length * t.itemsize, depth=2) for t in tensors)

    def add_tile(start: int, count: int) -> None:
        core.load(x_queue, x, start, count, pad=pad)
        core.load(y_queue, y, start, count, pad=pad)
        core.vector("Add", np.add, z_queue, (x_queue, y_queue), count, z.dtype)
        core.store(z, start, z_queue, count, pad=pad)

    return add_tile
