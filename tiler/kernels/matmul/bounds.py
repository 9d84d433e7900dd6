"""What a product must cost whatever its other choices are, so that a search can skip poor ones."""

from functools import partial
from typing import NamedTuple

from cost_models import cube, hedges, rates
from cost_models.launch import launch_cost, memory
from cost_models.ops import Int, ceil_div, maximum, minimum, where
from cost_models.socs import BLOCK_BYTES, Soc
from tiler.kernels.matmul.problem import FRACTAL, UNBATCHED, Batches, Blocking, Matmul
from tiler.modelling import Space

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
    rows = columns = k_steps = 1
    loaded = (m + n) * row_bytes
    if base is not None:
        rows, columns = ceil_div(m, base.m), ceil_div(n, base.n)
        if base.k is not None:
            k_steps = ceil_div(p.k, base.k)
        else:  # a deeper step has one L0 buffer, and loses more by that than it saves in calls
            longest = maximum(minimum(base.m, m), minimum(base.n, n))
            k_steps = ceil_div(longest * row_bytes, max(soc.l0a_bytes, soc.l0b_bytes) // 2)
        if p.mdl:
            loaded = _least_loaded(soc, row_bytes, (m, n), base, (rows, columns))

    def loads(lines: Int, along_k: bool, pitch: Int) -> Int:
        aligned = pitch * itemsize % cube.ROW_ALIGNMENT == 0
        return cube.copy_cycles(soc, 0, lines if along_k else p.k, aligned)

    mte2 = loads(m, not p.transpose_a, p.pitch_a) + loads(n, p.transpose_b, p.pitch_b)
    mte2 = mte2 + cube.l1_load(soc)(loaded, 0)
    strip = deep * FRACTAL * BLOCK_BYTES
    mte1 = cube.l0a_load(soc)(high * strip, rows * k_steps) * columns
    mte1 = mte1 + cube.l0b_load(soc)(wide * strip, columns * k_steps) * rows
    mmad = cube.mmad(soc, itemsize)(high * wide * deep, rows * columns * k_steps)
    fixpipe = cube.fixpipe(soc)(high * wide * FRACTAL**2, rows * columns)
    on_chip, hedge = maximum(mte1, mmad), hedges.hidden_loads(mte2, mte1)
    following = maximum(maximum(mte2, on_chip), fixpipe)
    if base is not None:
        # The first step's loads show, and the last block's write; with one L0C buffer, all writes.
        steps, last_write = rows * columns * k_steps, fixpipe // (rows * columns)
        if base.k is not None:
            on_chip = on_chip + minimum(mte1, mmad) // steps
        if p.mdl and not p.unit_flag:
            on_chip = on_chip + (fixpipe - last_write) * (base.db_l0c == 1)
        on_chip, mte2 = on_chip + last_write, mte2 + last_write
    cycles = maximum(maximum(mte2, on_chip), fixpipe)
    return Least(cycles, loaded, hedge, following)


def _least_loaded(
    soc: Soc, row_bytes: Int, size: tuple[Int, Int], base: Base, blocks: tuple[Int, Int]
) -> Int:
    """An operand is loaded for each block of the other, unless some of its lines span K in L1.

    Then it is loaded once, and the other once for each such part of it.
    """
    options = []
    for outer, inner in ((0, 1), (1, 0)):
        own, other = size[outer] * row_bytes, size[inner] * row_bytes
        stays = minimum(base[outer], size[outer]) * row_bytes < soc.l1_bytes
        parts = minimum(ceil_div(own, soc.l1_bytes), blocks[outer])
        options.append(
            where(stays, own + other * parts, own * blocks[inner] + other * blocks[outer])
        )
    return minimum(*options)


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
