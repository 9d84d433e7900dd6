"""What a product must cost whatever its other choices are, so that a search can skip poor ones."""

from functools import partial
from typing import NamedTuple

from cost_models import cube, hedges, rates
from cost_models.launch import launch_cost, memory
from cost_models.ops import Int, ceil_div, maximum, minimum, where
from cost_models.socs import BLOCK_BYTES, Soc
from tiler.kernels.matmul.problem import FRACTAL, UNBATCHED, Batches, Blocking, Matmul
from tiler.modelling import Space

_SHALLOWEST = 4  # the quick search tries at most this many times the fewest steps along K
_MOST_BYTES = 1 << 44  # counting no more keeps the products within 64 bits


class Base(NamedTuple):
    """What is known of the base block. Without its depth `k`, the bound is for any depth."""

    m: Int
    n: Int
    db_l0c: Int
    k: Int = None


class Least(NamedTuple):
    """The cycles of one block of `c`, the bytes that it loads, and its cost's hedge."""

    cycles: Int
    loaded: Int
    hedge: Int
    following: Int  # what it adds after another such block, which hides its start


def least_of_block(soc: Soc, p: Matmul, m: Int, n: Int, base: Base | None = None) -> Least:
    """For an `m` by `n` block: its busiest pipe, and what no other work can hide."""
    itemsize, row_bytes = p.dtype.itemsize, p.k * p.dtype.itemsize
    high, wide, deep = ceil_div(m, FRACTAL), ceil_div(n, FRACTAL), ceil_div(row_bytes, BLOCK_BYTES)

    def load_once(lines: Int, along_k: bool, pitch: Int) -> Int:
        aligned = pitch * itemsize % cube.ROW_ALIGNMENT == 0
        return cube.copy_cycles(soc, lines * row_bytes, lines if along_k else p.k, aligned)

    once = load_once(m, not p.transpose_a, p.pitch_a), load_once(n, p.transpose_b, p.pitch_b)
    mte2, loaded, (rows, columns, k_steps) = (
        sum(once),
        (m + n) * row_bytes,
        _steps(soc, p, m, n, base),
    )
    if base is not None and p.mdl:
        orders = _passes(soc, row_bytes, (m, n), base, (rows, columns))
        mte2 = minimum(*(once[0] * a + once[1] * b for a, b in orders))
        loaded = minimum(*(m * a + n * b for a, b in orders)) * row_bytes

    strip, blocks = deep * FRACTAL * BLOCK_BYTES, rows * columns
    mte1 = cube.l0a_load(soc)(high * strip, rows * k_steps) * columns
    mte1 = mte1 + cube.l0b_load(soc)(wide * strip, columns * k_steps) * rows
    mmad = cube.mmad(soc, itemsize)(high * wide * deep, blocks * k_steps)
    fixpipe = cube.fixpipe(soc)(high * wide * FRACTAL**2, blocks)
    on_chip, hedge = maximum(mte1, mmad), hedges.hidden_loads(mte2, mte1)
    following = maximum(maximum(mte2, on_chip), fixpipe)
    if base is None:
        return Least(following, loaded, hedge, following)

    # The busiest pipe hides the others, except for one step while the pipeline fills and drains.
    steps = blocks * k_steps * (1 if base.k is not None else _SHALLOWEST)
    first_load, last_write = (once[0] * columns + once[1] * rows) // steps, fixpipe // blocks
    multiplying = first_load + on_chip + minimum(mte1, mmad) // steps + last_write
    if p.mdl and not p.unit_flag:  # with one L0C buffer, every write shows
        multiplying = multiplying + (fixpipe - last_write) * (base.db_l0c == 1)
    loading = mte2 + on_chip // steps + last_write
    writing = first_load + on_chip // blocks + fixpipe
    return Least(maximum(maximum(loading, multiplying), writing), loaded, hedge, following)


def _steps(soc: Soc, p: Matmul, m: Int, n: Int, base: Base | None) -> tuple[Int, Int, Int]:
    """The fewest base blocks along M, N and K."""
    if base is None:
        return 1, 1, 1
    if base.k is not None:
        k_steps = ceil_div(p.k, base.k)
    else:  # a deeper step has one L0 buffer, and loses more by that than it saves in calls
        longest = maximum(minimum(base.m, m), minimum(base.n, n)) * p.dtype.itemsize
        k_steps = ceil_div(longest * p.k, max(soc.l0a_bytes, soc.l0b_bytes) // 2)
    return ceil_div(m, base.m), ceil_div(n, base.n), k_steps


def _passes(
    soc: Soc, row_bytes: Int, size: tuple[Int, Int], base: Base, blocks: tuple[Int, Int]
) -> tuple[tuple[Int, Int], tuple[Int, Int]]:
    """How often A and B are loaded at the least, with A in the outer loop and with B there.

    An operand is loaded again for each block of the other, unless a part of it stays in L1 with all
    of K. Then it is loaded once, and the other once for each such part.
    """

    def with_outer(outer: int) -> tuple[Int, Int]:
        stays = minimum(base[outer], size[outer]) * row_bytes < soc.l1_bytes
        parts = minimum(ceil_div(size[outer] * row_bytes, soc.l1_bytes), blocks[outer])
        return where(stays, 1, blocks[1 - outer]), where(stays, parts, blocks[outer])

    return with_outer(0), with_outer(1)[::-1]


def _least_of_launch(
    soc: Soc,
    p: Matmul,
    m: Int,
    n: Int,
    cores: Int,
    batches: Batches,
    base: Base | None,
) -> Int:
    """Cycles of a launch whose `cores` share the `m` by `n` blocks of all matrices of `c`."""
    block, blocks = least_of_block(soc, p, m, n, base), ceil_div(p.m, m) * ceil_div(p.n, n)
    busiest, tasks = block.cycles, 1
    if batches is not UNBATCHED:
        tasks = ceil_div(batches.c * blocks, cores)
        busiest = busiest + (tasks - 1) * block.following
    busiest = busiest + rates.load_latency(soc) + rates.store_latency(soc)

    a, b = p.m * p.k * p.dtype.itemsize, p.k * p.n * p.dtype.itemsize
    read = minimum(a * batches.a + b * batches.b, _MOST_BYTES)
    written = minimum(p.m * p.n * p.output.itemsize * batches.c, _MOST_BYTES)
    each_once = a * ceil_div(p.n, n) + b * ceil_div(p.m, m)
    if base is not None:
        each_once = maximum(each_once, block.loaded * maximum(p.m * p.n // (m * n), 1))
    loaded = minimum(each_once * batches.c, _MOST_BYTES)
    traffic = memory(
        soc,
        read=cube.l1_traffic(soc, read),
        written=written,
        cached=loaded - read,
        footprint=read + written,
    )
    cost = launch_cost(soc, cores=cores, busiest_core=busiest, memory_cycles=traffic, pipes=dict)
    return cost.cycles + tasks * block.hedge


def promise_least(
    s: Space,
    soc: Soc,
    p: Matmul,
    m: Int,
    n: Int,
    t: Blocking,
    cores: Int,
    batches: Batches = UNBATCHED,
) -> None:
    """One bound for the grid of cores, one for the base block's area, and one with its depth."""
    for base in (
        None,
        Base(t.base_m, t.base_n, t.db_l0c),
        Base(t.base_m, t.base_n, t.db_l0c, t.base_k),
    ):
        s.at_least(partial(_least_of_launch, soc, p, m, n, cores, batches, base))
