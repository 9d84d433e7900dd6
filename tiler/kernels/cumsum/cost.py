"""cumsum's time: the busiest core's scan, then the levels that join the cores' shares of R."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cost_models.launch import Cost, launch_cost, memory, overlap, start_up
from cost_models.socs import Soc
from tiler.kernels.cumsum.layout import (
    MAX_LOG2_FOLD_LEN,
    MAX_LOG2_FOLDS,
    MAX_R_CORES,
    Fold,
    Join,
    Layout,
    Level,
    Run,
    registers,
)
from tiler.kernels.cumsum.prices import STEP, Prices, prices
from tiler.kernels.cumsum.problem import LANES, Key, Scan
from tiler.modelling import Int, Split, ceil_div, ceil_log2, lookup, maximum, minimum, where
from tiler.modelling.sums import summed


class Work(NamedTuple):
    """Cycles of one core from start to end, and how many of them each pipe is busy."""

    cycles: Int
    mte2: Int
    vector: Int
    mte3: Int
    scalar: Int = 0


def of(layout: Layout, soc: Soc) -> Cost:
    problem, price = layout.problem, prices(layout.problem, soc)
    if layout.key.two_way:
        scan = _two_way(layout, price, layout.tiles.first)
        busiest = scan.cycles
        if layout.key.splits_r:  # a tail core has fewer rows, but may fold them badly
            busiest = maximum(busiest, _two_way(layout, price, layout.tiles.last).cycles)
    else:
        scan = _one_way(layout, price)
        busiest = scan.cycles
    cost = launch_cost(
        soc,
        cores=layout.shares.cores,
        busiest_core=busiest,
        memory_cycles=_scan_memory(problem, soc),
        pipes=lambda: _pipes(scan),
    )
    if layout.join is None:
        return cost
    levels = ceil_log2(layout.shares.r.pieces)
    join, rows = _join(layout, layout.join, price, soc, levels)
    shared, barriers = _join_memory(problem, soc, rows), levels * price.barrier

    def pipes() -> dict[str, Int]:
        busy, more = cost.pipes(), _pipes(join) | {"memory": shared, "barrier": barriers}
        return {name: busy.get(name, 0) + more.get(name, 0) for name in busy | more}

    return Cost(cost.cycles + barriers + overlap(soc, join.cycles, shared), pipes, cost.floor)


def _pipes(work: Work) -> dict[str, Int]:
    return {pipe: busy for pipe, busy in work._asdict().items() if pipe != "cycles" and busy}


def _scan_memory(problem: Scan, soc: Soc) -> Int:
    size = problem.elements * problem.dtype.itemsize
    return memory(soc, read=size, written=size)


def _join_memory(problem: Scan, soc: Soc, rows: Int) -> Int:
    """Phase 2 reads and writes so many rows of each `m` again, in L2 if the tensors fit there."""
    size = rows * (problem.m * problem.n * problem.dtype.itemsize)
    footprint = problem.footprint_bytes
    if footprint <= soc.l2_bytes:
        return memory(soc, read=0, cached=size, written=size, footprint=footprint)
    return memory(soc, read=size, written=size, footprint=footprint)


def _tree(rows: Int) -> tuple[Int, Int]:
    """Calls of a one-way scan, and its operations for each register of a row.

    The steps are exact at powers of two and linear in between; each group also loads its source.
    """
    levels = ceil_log2(rows)
    return levels, ((STEP * levels + (STEP + 2)) * rows - (STEP << levels)) // 2 - 1


def _one_way(layout: Layout, price: Prices) -> Work:
    problem, key, shares, tiles, _ = layout
    run, side = tiles.first, tiles.side_by_side
    m, n, rows = Split.of(shares.m.size, tiles.m), Split.of(shares.n.size, tiles.n), run.tiles.total
    groups = (m.pieces - 1) * ceil_div(m.size, side) + ceil_div(m.tail, side)
    main_lanes, tail_lanes = side * problem.padded(n.size), side * problem.padded(n.tail)
    main_n = n.pieces - 1
    row_registers = groups * (main_n * registers(main_lanes) + registers(tail_lanes))

    calls, operations = _tree(run.tail_rows)
    if key.carries:
        main_calls, main_operations = _tree(run.tiles.size)
        main_r = run.tiles.pieces - 1
        calls = calls + main_r * main_calls + run.tiles.pieces * run.carry_levels
        operations = operations + main_r * main_operations + STEP * rows * run.carry_levels
    runs = m.pieces * n.pieces
    count, strips = runs * run.tiles.pieces, m.total * n.pieces
    vector = price.operations(row_registers * operations, runs * calls)
    moved = strips * run.tiles.pieces, strips * rows, m.total * n.total * rows
    load, store = price.load(*moved), price.store(*moved)
    if not problem.widens:
        waits = count * (price.load_latency + price.store_latency)
        return Work(load + vector + store + waits, load, vector, store)

    # A load may start once the tile before is widened; a widening waits for the store before.
    cast = price.whole(groups * (main_n * main_lanes + tail_lanes) * rows, count)
    bursts = m.size * run.tiles.size
    first_load = price.load(m.size, bursts, bursts * n.size) + price.load_latency
    rest = vector + cast + store + count * price.store_latency
    bound_by_loads = load + count * price.load_latency + rest // count
    return Work(cast + maximum(first_load + rest, bound_by_loads), load, vector + 2 * cast, store)


@lru_cache(maxsize=1024)
def _fold_table(price: Prices, n: int, widens: bool) -> list[int]:
    """Vector cycles of a two-way tile but for its carries, by its fold."""
    every = np.arange((MAX_LOG2_FOLDS + 1) * (MAX_LOG2_FOLD_LEN + 1))
    fold = Fold.of(*np.divmod(every, MAX_LOG2_FOLD_LEN + 1))
    cycles = price.zero(LANES * fold.length) + sum(price.folded_scan(n, fold).values())
    if widens:
        cycles += price.whole((LANES + fold.pieces * n) * fold.length, 2)
    return list(cycles.tolist())


def _two_way(layout: Layout, price: Prices, run: Run) -> Work:
    """Only the last store is waited for; all else goes in turn."""
    n, m, tiles = layout.problem.n, layout.shares.m.size, run.tiles
    table = _fold_table(price, n, layout.problem.widens)

    def folded(fold: Fold, rows: Int) -> tuple[Int, Int]:
        cycles = lookup(fold.log2_pieces * (MAX_LOG2_FOLD_LEN + 1) + fold.log2_length, table)
        return cycles, ceil_div(rows, fold.length)

    assert run.tail
    (vector, copies), scalar = folded(run.tail, run.tail_rows), 0
    if run.main:
        (main_vector, main_copies), main = folded(run.main, tiles.size), tiles.pieces - 1
        passes = tiles.pieces * run.carry_levels
        vector = vector + main * main_vector + passes * price.folded_carry(tiles.size * n)
        copies, scalar = copies + main * main_copies, passes * price.carry_indices(n)
    elements = tiles.total * n
    load = price.load(copies, tiles.total, elements)
    each = load + vector + scalar + tiles.pieces * price.load_latency
    last_store = price.store(1, 1, run.tail_rows * n) + price.store_latency
    store = price.store(tiles.pieces, tiles.pieces, elements)
    return Work(m * each + last_store, m * load, m * vector, m * store, m * scalar)


def _join(layout: Layout, join: Join, price: Prices, soc: Soc, levels: Int) -> tuple[Work, Int]:
    """Phase 2 on the core with the most rows at each level, and the rows that all cores add to."""
    problem, shares = layout.problem, layout.shares
    sliced, width = shares.n.pieces > 1, shares.n.size
    chunk = where(sliced, join.main_chunk, join.chunk)

    def level_terms(index: Int) -> tuple[Int, Int, Int]:
        level = Level.of(shares, index)
        all_rows = (level.groups - 1) * level.rows + level.last_rows
        rows = ceil_div(minimum(level.rows, all_rows), level.cores)
        return rows, ceil_div(rows, chunk), all_rows

    most = ceil_log2(max(min(soc.vector_cores // problem.m, MAX_R_CORES), 2))
    rows, chunks, all_rows = summed(level_terms, most, shares.r.size, shares.group, chunk)
    elements, source = rows * width, levels * (join.source_bytes // 4)
    load = price.load(chunks + levels, rows + levels, elements + source)
    store = price.store(chunks, rows, elements)
    vector = where(sliced, price.whole(rows * LANES, rows), price.gathered_add(elements, chunks))
    if problem.widens:
        vector = vector + price.whole(2 * elements + source, 2 * chunks + levels)
    waits = chunks * (price.load_latency + price.store_latency) + levels * price.load_latency
    return Work(load + vector + store + waits, load, vector, store), all_rows


def lower_bound(problem: Scan, key: Key, soc: Soc) -> Int:
    return start_up(soc, 1)
