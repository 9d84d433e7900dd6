"""A plain matmul: each cube core multiplies one block of `c`."""

from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import ceil_div
from cost_models.socs import SYSTEM_WORKSPACE_BYTES
from tiler.kernels.matmul.buffers import require_rule
from tiler.kernels.matmul.cost import ROW_ALIGNMENT
from tiler.kernels.matmul.problem import MAX_ROW, Matmul
from tiler.kernels.matmul.product import Product, Source
from tiler.machine import Core, Machine, require
from tiler.modelling.structs import Fields

Array = NDArray[Any]
_OUTPUT_STEP = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-14, "int8": 0}


def replay(machine: Machine, p: Matmul, t: Fields) -> None:
    machine.require_key(0)
    matrices = _Matrices(machine, p)
    row_cores, column_cores = _core_grid(machine, p, t)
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


def _core_grid(machine: Machine, p: Matmul, t: Fields) -> tuple[int, int]:
    """The cores along M and N. Blocks are cut short at the edges, so they cover `c` exactly."""
    for name, size in {"M": p.m, "N": p.n, "Ka": p.k, "Kb": p.k, "singleCoreK": p.k}.items():
        require_rule(t[name] == size, "M1", f"{name} is {t[name]}, not {size}")
    longest = max(p.pitch_a, p.pitch_b)
    require_rule(longest <= MAX_ROW, "M1", f"rows of {longest} elements are over {MAX_ROW}")
    single = t["singleCoreM"], t["singleCoreN"]
    require_rule(min(single) >= 1, "M3", f"a core's block is {single[0]} by {single[1]}")
    rows, columns = ceil_div(p.m, single[0]), ceil_div(p.n, single[1])
    for name, cores in (("usedCoreNum", t["usedCoreNum"]), ("block_dim", machine.block_dim)):
        detail = f"{name} is {cores}, but c has {rows} by {columns} blocks"
        require_rule(cores == rows * columns, "M2", detail)
    detail = f"the system needs {SYSTEM_WORKSPACE_BYTES} B, and has {machine.workspace_bytes}"
    require(machine.workspace_bytes >= SYSTEM_WORKSPACE_BYTES, "workspace_overrun", detail)
    return rows, columns


class _Matrices:
    def __init__(self, machine: Machine, p: Matmul) -> None:
        self._p = p
        self._a = machine.input("a", p.m * p.k, p.dtype)
        self._b = machine.input("b", p.k * p.n, p.dtype)
        self._bias = machine.input("bias", p.n, p.accumulator) if p.bias else None
        # Sums of the sample data stay below this, and may round to the output's next value.
        tolerance = _OUTPUT_STEP[p.dtype.name] * (1 + sqrt(p.k) / 2)
        self._c = machine.output(
            "c", p.m * p.n, p.output, self._reference, tolerance=tolerance, tracked=False
        )
        machine.spend(p.m * p.n * p.k / 20_000 + (p.m + p.n) * p.k / 200)

    def _operands(self) -> tuple[Array, Array]:
        """A as `[M, K]` and B as `[N, K]`."""
        p = self._p
        a, b = self._a.values.reshape(-1, p.pitch_a), self._b.values.reshape(-1, p.pitch_b)
        return a.T if p.transpose_a else a, b if p.transpose_b else b.T

    def _reference(self) -> Array:
        a, b = self._operands()
        c: Array = a.astype(np.float64) @ b.astype(np.float64).T
        if self._bias:
            c += self._bias.values
        return c.astype(np.int64 if a.itemsize == 1 else np.float32)

    def multiply(self, product: Product, top: int, m: int, left: int, n: int) -> None:
        (a, b), rows, columns = self._operands(), slice(top, top + m), slice(left, left + n)
        bias = self._bias.values[columns] if self._bias else None
        c = self._c.values.reshape(self._p.m, -1)[rows, columns]
        product.run(Source(a[rows]), Source(b[columns]), bias, c)
        self._c.written = [(0, self._c.elements)]  # the core grid is shown to cover it
