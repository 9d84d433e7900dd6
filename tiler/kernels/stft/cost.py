"""How long a vector core takes over its share: it splits frames, has them multiplied, combines."""

from functools import lru_cache
from typing import NamedTuple

from cost_models import cube, hedges, rates
from cost_models.launch import Cost, launch_cost, memory
from cost_models.ops import Bool, Int, ceil_div, maximum, minimum, round_up
from cost_models.pipeline import Stages, queued
from cost_models.rates import Rate
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, REGISTER_BYTES, Soc
from tiler.kernels.matmul.cost import Timing, product_time
from tiler.kernels.matmul.problem import FRACTAL, Blocking
from tiler.kernels.stft.problem import PRODUCTS, Stft

LINE = LINE_BYTES // 4  # floats
# A repeat of Gather against one of Add: 0.1875 and 0.0313 cycles an element in ge@3387edc's fit.
GATHER_WEIGHT = 6


class Shares(NamedTuple):
    """The cores along each axis, and the `items`, `m` rows and `n` frames of the busiest."""

    batch_cores: Int
    row_cores: Int
    frame_cores: Int
    items: Int
    m: Int
    n: Int
    tail: Int  # frames of the last core along them


def split_rates(soc: Soc, p: Stft, whole_lines: Bool) -> Stages:
    """For each sample of a chunk: its load, one of two GatherMask calls and one of two stores."""
    starts = p.hop * (p.frames > 1), p.length * (p.batch > 1)
    aligned = whole_lines & (sum(8 * start % LINE_BYTES for start in starts) == 0)
    load = rates.either(aligned, rates.load(soc, 8), rates.load(soc, 8, False))
    aligned = whole_lines & (p.pitch % LINE == 0)
    store = rates.either(aligned, rates.store(soc, 4), rates.store(soc, 4, False))
    return Stages(load, rates.vector(soc, 8), store)


class CombineRates(NamedTuple):
    load: Rate
    load_rows: Rate
    add: Rate
    gather: Rate
    store: Rate
    store_rows: Rate


@lru_cache(maxsize=256)
def combine_rates(soc: Soc) -> CombineRates:
    """Rows are ragged and start off lines, since the kernel cannot take a multiple of 8 frames."""
    return CombineRates(
        rates.load(soc, 4, False, warm=True),
        rates.burst(soc, ragged=True),
        rates.vector(soc, 4),
        rates.vector(soc, 4, GATHER_WEIGHT),
        rates.store(soc, 8, False),
        rates.burst(soc, False, ragged=True),
    )


def index_table_cycles(soc: Soc, mask: Int) -> Int:
    """Two arithmetic progressions, grown a repeat at a time, and four calls over all the table."""
    call = rates.vector(soc, 4)
    grow = call(REGISTER_BYTES // 4) * (mask // REGISTER_BYTES + 6)
    return 2 * grow + (call * 4)(mask // 4) + 2 * rates.scalar_loop(soc, 1)(8)


def _combine(soc: Soc, p: Stft, m: Int, n: Int, mask: Int) -> tuple[Int, Stages]:
    """The cycles of one item, and each pipe's part in them."""
    c, room, padded = combine_rates(soc), mask // 8, round_up(n, 8)
    rounds = ceil_div(m, maximum(room // padded, 1)) * ceil_div(n, room)
    later_rows, elements = maximum(m - rounds, 0), m * n
    load = 4 * (c.load(elements, rounds) + c.load_rows(later_rows))
    gather = c.gather + c.add if p.normalized else c.gather
    vector = (c.add * 2)(room) * rounds + (gather * 2)(m * padded, 0) + gather(0, rounds)
    store = c.store(elements, rounds) + c.store_rows(later_rows)
    # Ping and pong are each free again only when their round's store is done.
    trip = (load + vector + store) // rounds + (rates.load_latency(soc) + rates.store_latency(soc))
    slowest = maximum(maximum(load, vector), store)
    step = slowest // rounds
    paired = (rounds + 1) // 2 * trip + (1 - rounds % 2) * step
    return maximum(trip + slowest - step, paired), Stages(load, vector, store)


def _mean_turn(soc: Soc, p: Stft, shares: Shares, timing: Timing) -> Int:
    """The mean time of a product on the busiest cube core."""
    if p.turns:
        return max(
            sum(product_time(soc, p.product(m, n), m, n, t).cycles for m, n, t in pair) // 2
            for pair in p.turns
        )
    # With two parts along the frames, every cube core serves a full core and a tail core.
    wide, busy = ceil_div(shares.n, FRACTAL), timing.pipes()
    fewer = (wide - ceil_div(shares.tail, FRACTAL)) * (shares.frame_cores == 2)
    saved = minimum(busy["cube"] // wide * fewer, timing.cycles - busy["mte2"])
    return timing.cycles - maximum(saved, 0) // 2


def stft_cost(
    soc: Soc,
    p: Stft,
    shares: Shares,
    cores: Int,
    chunk: Int,
    mask: Int,
    t: Blocking,
    workspace: int,
) -> Cost:
    items, m, n = shares.items, shares.m, shares.n
    pieces = ceil_div(p.n_fft, chunk)
    one = split_rates(soc, p, (chunk % LINE == 0) | (pieces == 1))
    stages, even = Stages(one.load, one.compute * 2, one.store * 2), ceil_div(p.n_fft, pieces)
    split = queued(soc, stages, tiles=n * pieces, tile=even, tail=even)
    combine, combining = _combine(soc, p, m, n, mask)
    timing = product_time(soc, p.product(m, n), m, n, t)
    product = _mean_turn(soc, p, shares, timing)
    message, table = cube.message(soc), index_table_cycles(soc, mask)

    # Two vector cores take turns on their cube core. While one sends its message, the other's
    # product runs.
    around = split + combine + message + product
    paired = around + (PRODUCTS - 1) * (product + maximum(product, message))
    others = shares.row_cores * shares.frame_cores
    lone = (others == 1) & (p.batch % shares.batch_cores == 1)  # its partner has an item fewer
    busiest = (
        (items - lone - 1) * maximum(paired, 2 * PRODUCTS * product)
        + (paired + product + table)
        + lone * (around + (PRODUCTS - 1) * (product + message) - product)
    )

    x, y = 8 * p.batch * p.length, 8 * p.outputs
    read = 8 * p.n_fft * p.pitch + minimum(x, y)
    # Cores past the last part repeat the first ones. The unit keeps the sums within 64 bits.
    unit = 1 + (p.outputs * p.n_fft >> 32)
    runs, parts = 2 * cores * p.batch, shares.batch_cores
    frames, results = 8 * p.n_fft * n, m * n
    to_l1 = timing.a.bytes + timing.b.bytes
    loaded = frames + PRODUCTS * to_l1 + 16 * results
    traffic = memory(
        soc,
        read=read // unit,
        written=(frames + 24 * results) * runs // parts // unit,
        cached=maximum(loaded * runs // parts - read, 0) // unit,
        footprint=x + y + workspace,
    )

    def pipes() -> dict[str, Int]:
        splitting, turns = stages.busy(n * p.n_fft, n * pieces), PRODUCTS * (2 * items - lone)
        busy = {pipe: turns * cycles for pipe, cycles in timing.pipes().items()}
        for (pipe, cycles), more in zip(splitting.items(), combining, strict=True):
            # The cube core has an MTE2 of its own.
            busy[pipe] = maximum(busy.get(pipe, 0), items * (cycles + more))
        return busy | {"vector": busy["vector"] + table, "messages": items * PRODUCTS * message}

    def floor() -> Int:
        fractals = PRODUCTS * p.outputs * p.n_fft * 4 // (FRACTAL**2 * BLOCK_BYTES * soc.cube_cores)
        return max(cube.mmad(soc, 4)(fractals, 0), memory(soc, read=read, written=y))

    cost = launch_cost(
        soc,
        cores=cores,
        busiest_core=busiest,
        memory_cycles=traffic * unit,
        pipes=pipes,
        floor=floor,
    )
    reloaded = to_l1 - 4 * p.n_fft * (m + n)
    hedge = hedges.free_rows(to_l1, reloaded, timing.pipes()["cube"])
    return cost.hedged(2 * PRODUCTS * items * hedge)
