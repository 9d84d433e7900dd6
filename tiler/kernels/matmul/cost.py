"""How long one cube core takes over its block of a product, and a launch over all blocks."""

from collections.abc import Callable
from typing import NamedTuple

from cost_models import cube, hedges, rates
from cost_models.cube import ROW_ALIGNMENT, copy_cycles, within_lines
from cost_models.launch import Cost, launch_cost, memory
from cost_models.ops import Bool, Int, ceil_div, maximum, minimum, where
from cost_models.socs import BLOCK_BYTES, Soc
from tiler.kernels.matmul.problem import FRACTAL, MAX_ROW, UNBATCHED, Batches, Blocking, Matmul


class Axis(NamedTuple):
    """M or N of one core's block: `size` of `whole`, in `blocks`, which form `groups`."""

    whole: Int
    size: Int
    base: Int
    step: Int
    blocks: Int
    groups: Int

    @classmethod
    def of(cls, whole: Int, size: Int, base: Int, step: Int) -> "Axis":
        blocks = ceil_div(size, base)
        return cls(whole, size, base, step, blocks, ceil_div(blocks, step))


class Loads(NamedTuple):
    """What an operand takes of MTE2. It is gone through afresh in each of its `sweeps`."""

    copies: Int
    cycles: Int
    bytes: Int
    sweeps: Int
    double: Bool
    first: Int = 0  # MDL: cycles of the full tile with which each block starts, unless it spans K


class Timing(NamedTuple):
    cycles: Int
    a: Loads
    b: Loads
    pipes: Callable[[], dict[str, Int]]
    following: Callable[[], Int]  # what one more such block adds, started as this one drains


def launch_of_products(
    soc: Soc, p: Matmul, m: Int, n: Int, t: Blocking, cores: Int, batches: Batches = UNBATCHED
) -> Cost:
    """The cost of a launch whose `cores` share the `m` by `n` blocks of all matrices of `c`."""
    timing = product_time(soc, p, m, n, t)
    row_blocks, column_blocks = ceil_div(p.m, m), ceil_div(p.n, n)
    itemsize = p.dtype.itemsize
    a, b, c = p.m * p.k * itemsize, p.k * p.n * itemsize, p.m * p.n * p.output.itemsize
    # Traffic is counted in units that keep the largest products within 64 bits.
    unit = 1 + batches.c * p.m * p.n * p.k // (1 << 40)
    loaded = timing.a.bytes // m * column_blocks * p.m + timing.b.bytes // n * row_blocks * p.n
    busiest, tasks, live_a, live_b = timing.cycles, 1, a, b
    if batches is not UNBATCHED:
        tasks = ceil_div(batches.c * row_blocks * column_blocks, cores)
        busiest = busiest + (tasks - 1) * timing.following()
        live_a, live_b = a * minimum(batches.a, cores), b * minimum(batches.b, cores)
    a, b, c = a * batches.a, b * batches.b, c * batches.c
    # Matrices in use at one time that L2 cannot hold come from memory again in each sweep.
    read = a * where(live_a > soc.l2_bytes, timing.a.sweeps, 1)
    read = read + b * where(live_b > soc.l2_bytes, timing.b.sweeps, 1)
    traffic = memory(
        soc,
        read=cube.l1_traffic(soc, read) // unit,
        written=c // unit,
        cached=(loaded * batches.c - read) // unit,
        footprint=a + b + c,
    )

    def floor() -> Int:
        terms = batches.c * p.m * p.n * p.k
        fractals = terms * itemsize // (FRACTAL**2 * BLOCK_BYTES * soc.cube_cores)
        return max(cube.mmad(soc, itemsize)(fractals, 0), memory(soc, read=a + b, written=c))

    busy = timing.pipes()
    cost = launch_cost(
        soc,
        cores=cores,
        busiest_core=busiest,
        memory_cycles=traffic * unit,
        pipes=lambda: {pipe: tasks * cycles for pipe, cycles in busy.items()},
        floor=floor,
    )
    return cost.hedged(tasks * hedges.hidden_loads(busy["mte2"], busy["mte1"]))


def product_time(soc: Soc, p: Matmul, m: Int, n: Int, t: Blocking) -> Timing:
    """The time for an `m` by `n` block of `p`."""
    rows, columns = Axis.of(p.m, m, t.base_m, t.step_m), Axis.of(p.n, n, t.base_n, t.step_n)
    k_steps = ceil_div(p.k, t.base_k)
    a = _Operand(rows, not p.transpose_a, p.pitch_a, t.step_ka, t.db_l1a, t.order == 1)
    b = _Operand(columns, p.transpose_b, p.pitch_b, t.step_kb, t.db_l1b, t.order == 0)
    loads_a = a.loads(soc, p, t.base_k, k_steps, columns)
    loads_b = b.loads(soc, p, t.base_k, k_steps, rows)

    blocks = rows.blocks * columns.blocks
    steps = blocks * k_steps
    high, wide = ceil_div(m, FRACTAL), ceil_div(n, FRACTAL)
    deep = ceil_div(p.k * p.dtype.itemsize, BLOCK_BYTES)
    strip = deep * FRACTAL * BLOCK_BYTES
    to_l0a = cube.l0a_load(soc)(high * strip, rows.blocks * k_steps) * columns.blocks
    mte1 = to_l0a + cube.l0b_load(soc)(wide * strip, columns.blocks * k_steps) * rows.blocks
    if p.bias:
        mte1 = mte1 + cube.l0b_load(soc)(4 * n, columns.blocks) * rows.blocks
    mmad = cube.mmad(soc, p.dtype.itemsize)(high * wide * deep, steps)
    fixpipe = cube.fixpipe(soc)(high * wide * FRACTAL**2, blocks)

    # With double-buffered L0, loads into L0 overlap the Mmads: of the shorter of the two, only one
    # step adds to the time.
    shorter = minimum(mte1, mmad)
    on_chip = mte1 + mmad - (t.db_l0a + t.db_l0b == 4) * (shorter - shorter // steps)
    if p.mdl:  # a short last step along K does not hide the next block's first load
        full, tail = minimum(t.base_k, p.k), (p.k - 1) % t.base_k + 1
        shows = (mte1 // blocks * full - mmad // blocks * tail) // p.k
        on_chip = maximum(on_chip, mmad + mte1 // steps + shows * (blocks - 1))
    # MDL refills L1 a tile at a time, and Norm at any step.
    refills = maximum(loads_a.copies, loads_b.copies) if p.mdl else steps
    use = on_chip // refills
    # `held` is how long a tile occupies its L1 buffer while in use. The buffer is free once the
    # tile's last block is in L0, up to two Mmads before the tile is finished. About half of the
    # last step's loads into L0 are the other operand's.
    held = maximum(mte1 // refills, use - 2 * (on_chip - mte1) // steps) - mte1 // (2 * steps)
    latency = rates.load_latency(soc)

    # A tile of one step is held only for its own load into L0, which for B is over half of both.
    longer_b = (mte1 - 2 * to_l0a) // (2 * steps) * (refills == steps)

    def stall(copy: Int, double: Bool, longer: Int = 0) -> Int:
        round_trip = copy + (held + latency) + longer
        return maximum(where(double, maximum(copy, round_trip // 2), round_trip) - use, 0)

    copy_a, copy_b = loads_a.cycles // loads_a.copies, loads_b.cycles // loads_b.copies
    if p.mdl:
        both = minimum(loads_a.copies, loads_b.copies)
    else:
        both = maximum(loads_a.copies // k_steps * loads_b.copies // blocks, 1)
    first_tiles = copy_a + copy_b
    double = loads_a.double & loads_b.double
    # While only the more frequently copied operand is refilled, MTE2 gains a lead of up to the two
    # steps that L0 holds. That shortens the stall when both are refilled at once.
    frequent = where(loads_a.copies > loads_b.copies, copy_a, copy_b)
    # Norm gains nothing by it: its steps that refill both come in one long run.
    lead = minimum((refills // both - 1) * (use - frequent), 2 * on_chip // steps) if p.mdl else 0
    stalls = (
        (both - 1) * maximum(stall(first_tiles, double) - maximum(lead, 0) * double, 0)
        + (loads_a.copies - both) * stall(copy_a, loads_a.double, 0 - longer_b)
        + (loads_b.copies - both) * stall(copy_b, loads_b.double, longer_b)
    )
    if p.mdl:
        # A short last tile along K is too brief to hide the next block's first copies to L1.
        tile = minimum(t.step_ka, t.step_kb)
        last_use = on_chip // steps * ((k_steps - 1) % tile + 1)
        shows = loads_a.first + loads_b.first + (latency + held - use - last_use)
        after_block = shows * (tile < k_steps)
        between_blocks = after_block * (blocks - 1)
        stalls = maximum(stalls, between_blocks)
    # With one L0C buffer the cube waits for each Fixpipe write. MTE2 meanwhile prefetches up to a
    # tile, so that wait overlaps with the stalls for L1 (`spare`).
    mte2 = loads_a.cycles + loads_b.cycles
    multiplied = on_chip + stalls
    last_write = fixpipe // blocks
    earlier_writes = fixpipe - last_write
    beside = maximum(multiplied, earlier_writes + multiplied // blocks)
    if p.mdl and not p.unit_flag:
        spare = where(refills > blocks, maximum(stalls // refills - latency, 0) * blocks, stalls)
        prefetches = loads_a.double & (loads_a.copies > 1) | loads_b.double & (loads_b.copies > 1)
        spare = maximum(spare, between_blocks) * prefetches
        beside = where(t.db_l0c == 2, beside, multiplied + maximum(earlier_writes - spare, 0))
    cycles = first_tiles + beside + last_write + (latency + rates.store_latency(soc))

    def round_trips(loads: Loads, awaited: Int) -> Int:
        """The least time in which an operand's tiles pass through its buffers."""
        tile_use = on_chip // loads.copies
        tile_held = maximum(mte1 // loads.copies, tile_use - 2 * (on_chip - mte1) // steps)
        trip = loads.cycles + loads.copies * (tile_held - mte1 // (2 * steps) + latency) + awaited
        return where(loads.double, trip // 2, trip)

    def behind_the_other() -> Int:
        """The waits of the operand with more copies, which queue behind the other's."""
        is_a = loads_a.copies > loads_b.copies
        wait = stall(frequent, where(is_a, loads_a.double, loads_b.double))
        idle = 2 * wait + maximum(use - copy_b, 0) * (1 - is_a)  # hides the other's copy
        queued = frequent + maximum(first_tiles - frequent - idle, 0)
        late = queued + latency + held - use - where(tile < k_steps, last_use, use)
        return (both * late + maximum(refills - 2 * both, 0) * wait) * (refills > both)

    def following() -> Int:
        # B's copy queues behind A's, and an A that serves several steps is held until B has come.
        for_b = both * copy_b * (steps > loads_a.copies)
        for_a = both * copy_a * (t.db_l1a == 1)
        trips = maximum(round_trips(loads_a, for_b), round_trips(loads_b, for_a))
        loaded_ahead = (t.db_l0a + t.db_l0b == 4) * (shorter // steps) * (tile >= k_steps)
        waits = maximum(after_block * blocks, behind_the_other())
        multiplies = on_chip + where(waits > 0, waits, 0 - loaded_ahead)
        return maximum(maximum(trips, multiplies), maximum(fixpipe, mte2))

    return Timing(
        cycles,
        loads_a,
        loads_b,
        lambda: {"mte2": mte2, "mte1": mte1, "cube": mmad, "fixpipe": fixpipe},
        following,
    )


class _Operand(NamedTuple):
    axis: Axis
    along_k: bool  # whether its rows in global memory run along K
    pitch: Int
    step_k: Int
    buffers: Int
    outer: Bool  # whether the outermost loop runs over its groups

    def loads(self, soc: Soc, p: Matmul, base_k: Int, k_steps: Int, other: Axis) -> Loads:
        axis, itemsize = self.axis, p.dtype.itemsize
        stays = self.outer | (axis.groups == 1)
        sweeps = where(stays, 1, other.groups)
        if p.mdl:
            across, along = axis.groups, ceil_div(k_steps, self.step_k)
            width = base_k * self.step_k if self.along_k else axis.base * axis.step
        else:
            across, along = axis.blocks, k_steps
            width = base_k if self.along_k else axis.base
        line = ROW_ALIGNMENT // itemsize
        aligned = within_lines(width, line) | ((along if self.along_k else across) == 1)
        if not self.along_k:
            aligned = aligned & ((axis.size % line == 0) | (axis.size == axis.whole))
        aligned = aligned & (self.pitch % line == 0)
        size, copies = axis.size * (p.k * itemsize), across * along
        rows = axis.size * along if self.along_k else p.k * across
        cycles = copy_cycles(soc, size, rows, aligned, where(self.pitch > MAX_ROW, rows, copies))
        if p.mdl:
            streams = along > 1
            passes = where(streams, other.blocks, sweeps)
            totals = copies * passes, cycles * passes, size * passes
            first = cycles * self.step_k // (across * k_steps) * streams
            return Loads(*totals, sweeps, self.buffers == 2, first)
        depth = self.buffers * axis.step * self.step_k
        lines = where(stays, minimum(axis.step, axis.blocks), 1)
        kept = where(depth >= lines * k_steps, k_steps, maximum(depth - 2, 0) // lines)
        strips = k_steps * other.blocks - kept * (other.blocks - sweeps)
        return Loads(
            across * strips,
            cycles * strips // k_steps,
            size * strips // k_steps,
            sweeps,
            depth >= 2,
        )
