"""cumsum's time: the busiest core's scan, then the levels that join the cores' shares of R."""

from functools import reduce
from typing import NamedTuple

from cost_models.launch import Cost, launch_cost, memory, overlap, start_up
from cost_models.rates import TICKS
from cost_models.socs import MAX_COPY_ROWS, Soc
from tiler.kernels.cumsum.layout import (
    MAX_FOLDED_N,
    MAX_R_CORES,
    Fold,
    Join,
    Layout,
    Level,
    Run,
    Shares,
    registers,
)
from tiler.kernels.cumsum.prices import STEP, Prices, fold_index, folded_rows, folded_tiles, prices
from tiler.kernels.cumsum.problem import LANES, Key, Scan
from tiler.modelling import Int, Split, ceil_div, ceil_log2, lookup, maximum, minimum, where


class Work(NamedTuple):
    """Cycles of one core from start to end, and how many of them each pipe is busy."""

    cycles: Int
    mte2: Int
    vector: Int
    mte3: Int
    scalar: Int = 0


def of(layout: Layout, soc: Soc) -> Cost:
    problem, price = layout.problem, prices(layout.problem, soc)
    shares, tiles = layout.shares, layout.tiles
    if layout.key.two_way:  # a tail core has fewer rows, but may fold them badly
        runs = (tiles.first, tiles.last) if layout.key.splits_r else (tiles.last,)
        scans = [_two_way(layout, price, soc, run) for run in runs]
    else:
        scans = [_one_way(layout, price, shares.n.size)]
        # The last slice is narrower, but may be the only one whose rows are ragged.
        last = _one_way(layout, price, shares.n.tail)
        scans.append(last._replace(cycles=last.cycles * problem.ragged(problem.n)))
    cost = launch_cost(
        soc,
        cores=shares.cores,
        busiest_core=_longest(scans),
        memory_cycles=_scan_memory(problem, soc),
        pipes=lambda: _pipes(scans),
    )
    if layout.join is None:
        return cost
    levels = ceil_log2(shares.r.pieces)
    joins, rows = _join(layout, layout.join, price, levels)
    shared, barriers = _join_memory(problem, soc, rows), levels * price.barrier

    def pipes() -> dict[str, Int]:
        busy, more = cost.pipes(), _pipes(joins) | {"memory": shared, "barrier": barriers}
        return {name: busy.get(name, 0) + more.get(name, 0) for name in busy | more}

    joined = cost.cycles + barriers + overlap(soc, _longest(joins), shared)
    return cost._replace(cycles=joined, pipes=pipes)


def _longest(cores: list[Work]) -> Int:
    return reduce(maximum, [work.cycles for work in cores])


def _pipes(cores: list[Work]) -> dict[str, Int]:
    return {pipe: busy for pipe, busy in max(cores)._asdict().items() if pipe != "cycles" and busy}


def _scan_memory(problem: Scan, soc: Soc) -> Int:
    size = problem.elements * problem.dtype.itemsize
    return memory(soc, read=size, written=size)


def _join_memory(problem: Scan, soc: Soc, rows: Int) -> Int:
    """Phase 2 reads and writes so many rows of each `m` again, in L2 if the tensors fit there."""
    size = rows * (problem.m * problem.n * problem.dtype.itemsize)
    footprint = problem.footprint_bytes
    cached = size * problem.stays_in_l2(soc)
    return memory(soc, read=size - cached, cached=cached, written=size, footprint=footprint)


def _tree(rows: Int) -> tuple[Int, Int]:
    """Calls of a one-way scan, and its operations for each register of a row.

    The count is exact where `rows` is a power of two, and interpolated in between. It includes the
    load of each group's source row.
    """
    levels = ceil_log2(rows)
    return levels, ((STEP * levels + (STEP + 2)) * rows - (STEP << levels)) // 2 - 1


def _one_way(layout: Layout, price: Prices, width: Int) -> Work:
    problem, key, shares, tiles, _ = layout
    run, side = tiles.first, tiles.side_by_side
    m, n, rows = Split.of(shares.m.size, tiles.m), Split.of(width, tiles.n), run.tiles.total
    groups = (m.pieces - 1) * ceil_div(m.size, side) + ceil_div(m.tail, side)
    main_n, tail_n = n.pieces - 1, n.tail
    main_lanes, tail_lanes = side * problem.padded(n.size), side * problem.padded(tail_n)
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
    all_rows, ragged = m.total * rows, main_n * problem.ragged(n.size) + problem.ragged(tail_n)
    moved = strips * run.tiles.pieces, all_rows * n.pieces, all_rows * width, all_rows * ragged
    load, store = price.load(*moved), price.store(*moved)
    if not problem.widens:
        waits = count * (price.load_latency + price.store_latency)
        return Work(load + vector + store + waits, load, vector, store)

    # A load may start once the tile before is widened; a widening waits for the store before.
    cast = price.whole(groups * (main_n * main_lanes + tail_lanes) * rows, count)
    bursts, first_n = m.size * run.tiles.size, minimum(n.size, width)
    first_load = price.load(m.size, bursts, bursts * first_n, bursts * problem.ragged(first_n))
    first_load = first_load + price.load_latency
    rest = vector + cast + store + count * price.store_latency
    if key.carries:  # a short tail cannot hide the load of the next run's first tile
        hidden = rest // (runs * rows) * run.tail_rows
        first_load = first_load + (runs - 1) * maximum(first_load - hidden, 0)
    bound_by_loads = load + count * price.load_latency + rest // count
    return Work(cast + maximum(first_load + rest, bound_by_loads), load, vector + 2 * cast, store)


def _two_way(layout: Layout, price: Prices, soc: Soc, run: Run) -> Work:
    """Only the last store is waited for; all else goes in turn."""
    n, m, tiles = layout.problem.n, layout.shares.m.size, run.tiles
    table = folded_tiles(soc, layout.problem.dtype)

    def folded(fold: Fold, rows: Int) -> tuple[Int, Int]:
        cycles = lookup(fold_index(n, fold.log2_pieces, fold.log2_length), table)
        return cycles, ceil_div(rows, fold.length)

    assert run.tail
    (vector, copies), scalar = folded(run.tail, run.tail_rows), 0
    if run.main:
        (main_vector, main_copies), main = folded(run.main, tiles.size), tiles.pieces - 1
        passes = tiles.pieces * run.carry_levels
        vector = vector + main * main_vector + passes * price.folded_carry(tiles.size * n)
        copies, scalar = copies + main * main_copies, passes * price.carry_indices(n)
    elements = tiles.total * n
    load = price.load(copies, tiles.total, elements, tiles.total * layout.problem.ragged(n))
    each = load + vector + scalar + tiles.pieces * price.load_latency
    last_store = price.store(1, 1, run.tail_rows * n) + price.store_latency
    store = price.store(tiles.pieces, tiles.pieces, elements)
    return Work(m * each + last_store, m * load, m * vector, m * store, m * scalar)


def _join(layout: Layout, join: Join, price: Prices, levels: Int) -> tuple[list[Work], Int]:
    """Phase 2 on the busiest core of each kind of N slice, and the rows that all cores add to."""
    problem, shares = layout.problem, layout.shares
    # A copy of more rows than the documented limit is priced as copies at that limit.
    sizes = [minimum(rows, MAX_COPY_ROWS) for rows in (join.chunk, join.main_chunk)]

    def level_terms(index: Int) -> list[Int]:
        level = Level.of(shares, index)
        all_rows = (level.groups - 1) * level.rows + level.last_rows
        rows = ceil_div(minimum(level.rows, all_rows), level.cores)
        return [all_rows, rows, *(ceil_div(rows, size) for size in sizes)]

    every_level = map(level_terms, range(ceil_log2(MAX_R_CORES)))
    all_rows, rows, *counts = map(sum, zip(*every_level, strict=True))
    source = levels * (join.source_bytes // 4)

    def work(width: Int, chunks: Int, adds: Int) -> Work:
        elements, ragged = rows * width, rows * problem.ragged(width)
        load = price.reload(chunks + levels, rows + levels, elements + source, ragged)
        store = price.store(chunks, rows, elements, ragged)
        if problem.widens:
            adds = adds + price.whole(2 * elements + source, 2 * chunks + levels)
        waits = chunks * (price.load_latency + price.store_latency) + levels * price.load_latency
        return Work(load + adds + store + waits, load, adds, store)

    last = shares.n.tail
    works = [work(last, counts[0], price.gathered_add(rows * last, counts[0]))]
    main = work(shares.n.size, counts[1], price.whole(rows * LANES, rows))
    works.append(main._replace(cycles=main.cycles * (shares.n.pieces > 1)))
    return works, all_rows


def lower_bound(problem: Scan, key: Key, soc: Soc) -> Int:
    """A lower bound on the key's cost, from the smallest share that a core could get."""
    each = maximum(soc.vector_cores // problem.m, 1)
    m = ceil_div(problem.m, soc.vector_cores)
    rows = ceil_div(problem.r, each) if key.splits_r else problem.r
    elements = m * problem.r * problem.n // (each if key.splits_r or not key.two_way else 1)
    # Slices of whole blocks can leave the ragged bursts to one core with little else to do.
    sliced = (each > 1) & (not key.two_way) & (problem.n > problem.block)
    ragged = where(sliced, 0, problem.ragged(problem.n))
    return start_up(soc, 1) + _least(problem, key, soc, m, rows, elements, ragged, key.splits_r)


def lower_bound_of(shares: Shares, problem: Scan, key: Key, soc: Soc) -> Int:
    """What these shares must cost, however they are tiled."""
    m, rows, width = shares.m.size, shares.r.size, shares.n.size
    levels = ceil_log2(shares.r.pieces) if key.splits_r else 0
    least = _least(problem, key, soc, m, rows, m * rows * width, problem.ragged(width), levels)
    if key.splits_r:  # each level but the last adds to a third of the rows or more
        price, last = prices(problem, soc), shares.n.tail
        added = maximum(shares.r.pieces // 2 * shares.r.tail, (levels - 1) * (problem.r // 3))
        added = added // shares.group
        moved = 0, added, added * last, added * problem.ragged(last)
        least = least + price.reload(*moved) + price.store(*moved)
        least = least + price.gathered_add(added * last, levels)
    return start_up(soc, shares.cores) + least


def _least(
    problem: Scan, key: Key, soc: Soc, m: Int, rows: Int, elements: Int, ragged: Int, levels: Int
) -> Int:
    """A lower bound without the start-up, for a core that scans `rows` of each of `m`."""
    price, moved = prices(problem, soc), (1, m * rows, elements, m * rows * ragged)
    if key.two_way:
        per_row = lookup(minimum(problem.n, MAX_FOLDED_N) - 1, folded_rows(soc, problem.dtype))
        busiest = price.load(*moved) + (m - 1) * price.load_latency + m * rows * per_row // TICKS
    else:
        lanes = maximum(elements // rows, m * problem.block)
        busiest = price.store(*moved) + (0 if problem.widens else price.load(*moved))
        busiest += price.operations(maximum(lanes, LANES) * _tree(rows)[1] // LANES, 0)
    waits = price.load_latency + price.store_latency
    join = levels * (price.barrier + waits + price.load_latency)
    return overlap(soc, busiest + waits, _scan_memory(problem, soc)) + join
