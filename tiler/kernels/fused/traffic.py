"""The bytes that a launch moves between the cores and global memory."""

from collections.abc import Iterator, Sequence

from cost_models.ops import Int, ceil_div, minimum
from tiler.kernels.fused.compiler.buffers import Loop
from tiler.kernels.fused.compiler.lowering import Axis
from tiler.kernels.fused.compiler.nodes import Access
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.steps import Step
from tiler.kernels.fused.compiler.tile import Tile
from tiler.kernels.fused.compiler.transfers import Transfer
from tiler.kernels.fused.language.sizes import ZERO
from tiler.kernels.fused.problem import Fused


def least_read(problem: Fused) -> dict[str, Int]:
    """Of each input, the bytes that any tiling must read."""
    read: dict[str, Int] = {}
    lowered = problem.kernel.lowered
    for number, part in enumerate(lowered.parts):
        for node in part.nodes:
            if node.op == "Load" and node.access:
                size = node.dtype.itemsize
                for axis in lowered.axes:
                    if _walks(node.access, axis):
                        size = size * axis.extents[number].value(problem.shape)
                read[node.access.tensor] = read.get(node.access.tensor, 0) + size
    sizes = {x.name: problem.elements(x) * x.dtype.itemsize for x in problem.kernel.formula.inputs}
    return {name: minimum(size, sizes[name]) for name, size in read.items()}


def written(problem: Fused) -> Int:
    return sum(problem.elements(y) * y.dtype.itemsize for y in problem.kernel.formula.outputs)


def loaded(program: Program, tile: Tile, *, again: bool = True) -> dict[str, Int]:
    """Of each input, the bytes that all cores load. What is beyond the least comes from L2.

    Without `again`, it leaves out what an earlier pass has loaded.
    """
    totals: dict[str, Int] = {}
    for number, part in enumerate(program.parts):
        for load, inside in _loads(part, frozenset()):
            if load.again and not again:
                continue
            size = load.value.dtype.itemsize
            for dimension in program.cut.dimensions:
                name, extent = dimension.name, dimension.extent(number).value(tile.sizes)
                if name not in inside:  # once on each core
                    size = size * tile.cores[name]
                elif any(_walks(load.access, axis) for axis in dimension.axes):
                    size = size * extent
                else:  # once for each tile
                    size = size * ceil_div(extent, tile.most(dimension))
            size = size * tile.run
            totals[load.access.tensor] = totals.get(load.access.tensor, 0) + size
    return totals


def _walks(access: Access, axis: Axis) -> bool:
    return access.strides[axis.last] != ZERO


def _loads(
    steps: Sequence[Step], inside: frozenset[str]
) -> Iterator[tuple[Transfer, frozenset[str]]]:
    """Each load, with the dimensions whose loops it is in."""
    for step in steps:
        if isinstance(step, Loop):
            yield from _loads(step.body, inside | {step.dimension.name})
        elif isinstance(step, Transfer) and step.writes:
            yield step, inside
