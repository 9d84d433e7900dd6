"""`batch_mat_mul_v3`: each cube core takes a run of tasks, and one `IterateAll` for each."""

from collections import Counter
from typing import NamedTuple

from cost_models.cube import ROW_ALIGNMENT
from tiler.kernels.batch_matmul.problem import TILING_KEY, BatchMatmul
from tiler.kernels.matmul.buffers import require_rule
from tiler.kernels.matmul.matrices import Matrices, block_grid
from tiler.kernels.matmul.problem import MAX_ROW
from tiler.kernels.matmul.product import Product, Source
from tiler.machine import Machine
from tiler.machine.stream import Loop, Step
from tiler.modelling.structs import Fields


class _Tasks(NamedTuple):
    """The blocks of all matrices of c, numbered with the column fastest and the matrix slowest."""

    matrices: int
    rows: int
    columns: int

    def of_core(self, core: int, cores: int) -> range:
        each, longer = divmod(self.matrices * self.rows * self.columns, cores)
        first = core * each + min(core, longer)
        return range(first, first + each + (core < longer))

    def edges(self, tasks: range) -> Counter[tuple[bool, bool]]:
        """How many of `tasks` there are, by whether they are in the last row and last column."""
        return self._edges_before(tasks.stop) - self._edges_before(tasks.start)

    def _edges_before(self, task: int) -> Counter[tuple[bool, bool]]:
        corners, rest = divmod(task, self.rows * self.columns)
        bottom = corners * (self.columns - 1) + max(rest - (self.rows - 1) * self.columns, 0)
        right = task // self.columns - corners
        counts = task - bottom - right - corners, right, bottom, corners
        kinds = (False, False), (False, True), (True, False), (True, True)
        return Counter(dict(zip(kinds, counts, strict=True)))


def replay(machine: Machine, problem: BatchMatmul, fields: Fields) -> None:
    machine.require_key(TILING_KEY)
    p, t = problem.matrix, fields["matmulTiling"]
    matrices = Matrices(machine, p, problem.a_batch, problem.b_batch)
    grid = _Tasks(problem.batches.c, *block_grid(machine, p, t))
    _require_fields(machine, problem, fields)
    high, wide = min(t["singleCoreM"], p.m), min(t["singleCoreN"], p.n)
    if not machine.computes:
        _trace(machine, problem, t, grid, high, wide)
        return
    for core in machine.cores():
        product = Product(core, p, t, high, wide)
        for task in grid.of_core(core.index, machine.block_dim):
            core.tile = task
            matrix, block = divmod(task, grid.rows * grid.columns)
            top, left = block // grid.columns * high, block % grid.columns * wide
            m, n = min(high, p.m - top), min(wide, p.n - left)
            product.cut_to(m, n)
            matrices.multiply(product, top, m, left, n, matrix)


def _require_fields(machine: Machine, problem: BatchMatmul, fields: Fields) -> None:
    p = problem.matrix
    longest = max(p.pitch_a, p.pitch_b)
    require_rule(longest <= MAX_ROW, "M1", f"rows of {longest} elements are over {MAX_ROW}")
    for member, stated in problem.stated().items():
        for name, value in stated.items():
            found = fields[member][name]
            require_rule(found == value, "M1", f"{name} is {found}, not {value}")
    cores = fields["matmulTiling"]["usedCoreNum"]
    detail = f"usedCoreNum is {cores}, but block_dim is {machine.block_dim}"
    require_rule(cores == machine.block_dim, "M2", detail)
    for name in ("mTileCntL2", "nTileCntL2"):
        if (count := fields["tileL2cacheTiling"][name]) != 1:
            machine.note("unmodelled_field", f"{name} is {count}; its effect is not checked")


def _trace(
    machine: Machine, problem: BatchMatmul, t: Fields, grid: _Tasks, high: int, wide: int
) -> None:
    """A bounds run, in which each core takes its tasks of one size together."""
    p, batches, cores = problem.matrix, problem.batches, machine.block_dim
    line, l2 = ROW_ALIGNMENT // p.dtype.itemsize, machine.soc.l2_bytes // p.dtype.itemsize
    a = Source(
        aligned=not p.transpose_a or grid.rows == 1 or high % line == 0,
        uncached=batches.a / (batches.c * grid.columns),
        evicted=min(batches.a, cores) * p.m * p.k > l2,
    )
    b = Source(
        aligned=p.transpose_b or grid.columns == 1 or wide % line == 0,
        uncached=batches.b / (batches.c * grid.rows),
        evicted=min(batches.b, cores) * p.n * p.k > l2,
    )
    shares = [grid.edges(grid.of_core(index, cores)) for index in range(cores)]
    traced: dict[tuple[int, int], tuple[list[Step], float]] = {}
    for core in machine.cores(*(i for i in range(1, cores) if shares[i] != shares[i - 1])):
        product = Product(core, p, t, high, wide)
        sizes: Counter[tuple[int, int]] = Counter()
        for (bottom, right), count in shares[core.index].items():
            m = p.m - (grid.rows - 1) * high if bottom else high
            sizes[m, p.n - (grid.columns - 1) * wide if right else wide] += count
        for size, count in sizes.items():
            if size not in traced:
                product.cut_to(*size)
                product.run(a, b)
                traced[size] = product.steps, product.effort
            steps, effort = traced[size]
            core.record(Loop(count, steps), count * effort)
