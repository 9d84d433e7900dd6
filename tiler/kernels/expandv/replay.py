"""expandv's loops."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cost_models import rates
from cost_models.ops import ceil_div
from tiler.kernels.expandv.problem import MAX_RANK, Expand
from tiler.machine import Buffer, Core, Machine, Tensor, require
from tiler.machine.indexing import Levels, broadcast_levels, require_same_index, source_index
from tiler.machine.instruction import Instruction
from tiler.machine.integers import signed, unsigned
from tiler.machine.loops import Share, big_small_shares
from tiler.machine.stream import outlined
from tiler.machine.work import CacheMisses, Scalar
from tiler.modelling.dtypes import DTYPES
from tiler.modelling.structs import Fields


def replay(machine: Machine, problem: Expand, fields: Fields) -> None:
    machine.require_key(problem.tiling_key)
    machine.require_workspace(0)
    n, dtype, x_elements = problem.elements, problem.dtype, prod(problem.shape)
    x = machine.input("x", x_elements, dtype, lambda: _distinct(machine, problem))
    y = machine.output(
        "y", n, dtype, lambda: np.broadcast_to(x.values.reshape(problem.shape), problem.out_shape)
    )
    levels = _levels(fields)
    if not machine.computes:
        require_same_index("x", levels, broadcast_levels(problem.shape, problem.out_shape), n)

    for share in big_small_shares(machine, fields):
        core = share.core
        queue = core.buffer("y", unsigned(share.tile * dtype.itemsize), depth=2)
        core.record(_misses(share, x, levels, n))
        for start, count in share.pieces():
            queue.require_room("SetValue", count, dtype)
            y.overrun(start, count, writes=True)
            _fill(core, queue, x, levels, range(start, start + count), n)
            core.store(y, start, queue, count)


def _distinct(machine: Machine, problem: Expand) -> NDArray[Any]:
    """Bit patterns that differ as far as the type allows; the kernel only moves bits."""
    bits, count = DTYPES[f"uint{8 * problem.dtype.itemsize}"].numpy, prod(problem.shape)
    top = np.iinfo(bits).max
    values = np.arange(1, count + 1) if count < top else machine.rng.integers(1, top, count)
    return values.astype(bits).view(problem.dtype.numpy)


def _levels(fields: Fields) -> Levels:
    in_rank, out_rank = fields["in_rank"], fields["out_rank"]
    first = signed(out_rank - in_rank, 32)
    require(
        in_rank == 0 or 0 <= first <= MAX_RANK - in_rank,
        "array_index",
        f"in_rank {in_rank} and out_rank {out_rank} lead outside arrays of {MAX_RANK}",
    )
    steps = fields["outStrideArr"][first : first + in_rank]
    require(all(steps), "division_by_zero", "the kernel divides by an outStrideArr entry of 0")
    strides = [
        0 if size == 1 else stride
        for size, stride in zip(fields["inShapeArr"], fields["inStrideArr"], strict=True)
    ]
    return list(zip(steps, strides, strict=False))


def _misses(share: Share, x: Tensor, levels: Levels, n: int) -> Instruction:
    """All of a core's waits for lines of x at once; a small x stays in the cache."""
    repeats = min((step for step, stride in levels if stride), default=n)
    length, x_bytes = (share.tiles - 1) * share.tile + share.tail, x.elements * x.itemsize
    lines = ceil_div(length * x.itemsize, repeats * rates.SCALAR_LINE_BYTES)
    if x_bytes <= rates.SCALAR_CACHE_BYTES:
        lines = min(lines, ceil_div(x_bytes, rates.SCALAR_LINE_BYTES))
    return outlined("cache misses", "scalar", CacheMisses(lines))


def _fill(core: Core, queue: Buffer, x: Tensor, levels: Levels, span: range, n: int) -> None:
    if core.computes and span:
        rest = np.arange(span.start, span.stop, dtype=np.uint64)
        sources = np.zeros_like(rest)
        for step, stride in levels:
            quotient = rest // np.uint64(step)
            rest -= quotient * np.uint64(step)
            sources += quotient * np.uint64(stride)
        core.touch(x, int(sources.max()), 1)
        queue.view(x.dtype, len(span))[:] = x.memory.take(sources.view(np.int64))
    else:
        for index in range(max(span.start, n), span.stop):  # those below n are shown right
            core.touch(x, source_index(levels, index), 1)
    core.record(
        outlined(
            "GetValue/SetValue", "scalar", Scalar(len(span), 2, len(levels)), (), (queue.whole,)
        ),
        effort=20 + (1 + len(levels)) * (4 + len(span) / 200),
    )
