"""The matrices of a replayed matmul in global memory, and the blocks into which `c` is cut."""

from math import prod, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import ceil_div
from cost_models.socs import SYSTEM_WORKSPACE_BYTES
from tiler.kernels.matmul.buffers import require_rule
from tiler.kernels.matmul.problem import Matmul
from tiler.kernels.matmul.product import Product, Source
from tiler.machine import Machine
from tiler.modelling.structs import Fields
from tiler.modelling.values import Shape

Array = NDArray[Any]
_OUTPUT_STEP = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-14, "int8": 0}


def block_grid(machine: Machine, p: Matmul, t: Fields) -> tuple[int, int]:
    """The blocks along M and N. They are cut short at the edges, so they cover `c` exactly."""
    for name, size in {"M": p.m, "N": p.n, "Ka": p.k, "Kb": p.k, "singleCoreK": p.k}.items():
        require_rule(t[name] == size, "M1", f"{name} is {t[name]}, not {size}")
    single = t["singleCoreM"], t["singleCoreN"]
    require_rule(min(single) >= 1, "M3", f"a core's block is {single[0]} by {single[1]}")
    machine.require_workspace(SYSTEM_WORKSPACE_BYTES)
    return ceil_div(p.m, single[0]), ceil_div(p.n, single[1])


class Matrices:
    """a, b, bias and c. The batch axes of a and b have one rank, and broadcast to those of c."""

    def __init__(
        self, machine: Machine, p: Matmul, a_batch: Shape = (1,), b_batch: Shape = (1,)
    ) -> None:
        self._p, self._a_batch, self._b_batch = p, a_batch, b_batch
        self._batch = tuple(map(max, a_batch, b_batch))
        self._a = machine.input("a", prod(a_batch) * p.m * p.k, p.dtype)
        self._b = machine.input("b", prod(b_batch) * p.k * p.n, p.dtype)
        self._bias = machine.input("bias", p.n, p.accumulator) if p.bias else None
        # Sums of the sample data stay below this, and may round to the output's next value.
        tolerance = _OUTPUT_STEP[p.dtype.name] * (1 + sqrt(p.k) / 2)
        count = prod(self._batch)
        self._c = machine.output(
            "c", count * p.m * p.n, p.output, self._reference, tolerance=tolerance, tracked=False
        )
        machine.spend(count * (p.m * p.n * p.k / 20_000 + (p.m + p.n) * p.k / 200))

    def _operands(self) -> tuple[Array, Array]:
        """A as `[..., M, K]` and B as `[..., N, K]`."""
        p = self._p
        a = self._a.values.reshape(*self._a_batch, -1, p.pitch_a)
        b = self._b.values.reshape(*self._b_batch, -1, p.pitch_b)
        return a.swapaxes(-1, -2) if p.transpose_a else a, b if p.transpose_b else b.swapaxes(
            -1, -2
        )

    def _reference(self) -> Array:
        a, b = self._operands()
        c: Array = a.astype(np.float64) @ b.astype(np.float64).swapaxes(-1, -2)
        if self._bias:
            c += self._bias.values
        return c.astype(np.int64 if a.itemsize == 1 else np.float32)

    def multiply(
        self, product: Product, top: int, m: int, left: int, n: int, matrix: int = 0
    ) -> None:
        """Computes the `m` by `n` block at `top` and `left` of the `matrix`-th of c."""
        rows, columns = slice(top, top + m), slice(left, left + n)
        place = np.unravel_index(matrix, self._batch)
        a, b = (np.broadcast_to(x, self._batch + x.shape[-2:])[place] for x in self._operands())
        bias = self._bias.values[columns] if self._bias else None
        c = self._c.values.reshape(-1, self._p.m, self._p.n)[matrix, rows, columns]
        product.run(Source(a[rows]), Source(b[columns]), bias, c)
        self._c.mark_covered()  # the grid of blocks is shown to cover it
