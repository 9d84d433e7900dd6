"""A plain matmul: each cube core multiplies one block of `c`."""

from cost_models.cube import ROW_ALIGNMENT
from tiler.kernels.matmul.buffers import require_rule
from tiler.kernels.matmul.matrices import Matrices, block_grid
from tiler.kernels.matmul.problem import LONG_ROWS_KEY, Matmul
from tiler.kernels.matmul.product import Product, Source
from tiler.machine import Core, Machine
from tiler.modelling.structs import Fields


def replay(machine: Machine, p: Matmul, t: Fields) -> None:
    machine.require_key(LONG_ROWS_KEY if p.long_rows else 0)
    matrices = Matrices(machine, p)
    row_cores, column_cores = block_grid(machine, p, t)
    for name, cores in (("usedCoreNum", t["usedCoreNum"]), ("block_dim", machine.block_dim)):
        detail = f"{name} is {cores}, but c has {row_cores} by {column_cores} blocks"
        require_rule(cores == row_cores * column_cores, "M2", detail)
    single_m, single_n = t["singleCoreM"], t["singleCoreN"]

    def share(index: int) -> tuple[int, int, bool, bool]:
        """A core's rows and columns, and whether its parts of a and b start aligned."""
        top, left = index % row_cores * single_m, index // row_cores * single_n
        line = ROW_ALIGNMENT // p.dtype.itemsize
        aligned = top * p.transpose_a % line == 0, left * (not p.transpose_b) % line == 0
        return min(single_m, p.m - top), min(single_n, p.n - left), *aligned

    traced: dict[tuple[int, int, bool, bool], tuple[Product, Core]] = {}
    changes = [i for i in range(1, machine.block_dim) if share(i) != share(i - 1)]
    for core in machine.cores(*changes):
        m, n, aligned_a, aligned_b = kind = share(core.index)
        if machine.computes:
            column, row = divmod(core.index, row_cores)
            matrices.multiply(Product(core, p, t, m, n), row * single_m, m, column * single_n, n)
            continue
        if kind not in traced:
            product, l2 = Product(core, p, t, m, n), machine.soc.l2_bytes // p.dtype.itemsize
            product.run(
                Source(None, aligned_a, 1 / column_cores, p.m * p.k > l2),
                Source(None, aligned_b, 1 / row_cores, p.n * p.k > l2),
            )
            traced[kind] = product, core
        product, first = traced[kind]
        core.buffers[:] = first.buffers
        product.record(core)
