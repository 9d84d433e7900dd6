"""What an STFT's split must cost whatever the other choices are, so that a search can skip it."""

from cost_models import cube, rates
from cost_models.launch import memory, overlap, start_up
from cost_models.ops import Int, ceil_div, maximum, minimum, round_up
from cost_models.pipeline import Stages, queued
from cost_models.socs import REGISTER_BYTES, Soc
from tiler.kernels.matmul.bounds import Base, least_of_block
from tiler.kernels.stft.cost import combine_rates, index_table_cycles, split_rates
from tiler.kernels.stft.problem import PRODUCTS, Stft


def least_of_split(
    soc: Soc,
    p: Stft,
    batch_cores: Int,
    row_cores: Int,
    frame_cores: Int,
    cores: Int,
    base: Base | None = None,
) -> Int:
    """Cycles with the frames in even shares, and with the rows and columns of a `base` if known."""
    items, m = ceil_div(p.batch, batch_cores), ceil_div(p.n_fft, row_cores)
    n = ceil_div(p.frames, frame_cores)
    waits, message = rates.load_latency(soc) + rates.store_latency(soc), cube.message(soc)
    product = least_of_block(soc, p.product(m, n), m, n, base).cycles + waits

    one, c = split_rates(soc, p, True), combine_rates(soc)
    stages = Stages(one.load, one.compute * 2, one.store * 2)
    split = queued(soc, stages, tiles=n, tile=p.n_fft, tail=p.n_fft)
    # The last phase, as if in one round: a further round costs more than a further row.
    load = 4 * (c.load(m * n, 0) + c.load_rows(m - 1))
    gather = (c.gather * 2)(m * round_up(n, 8), 0) + (c.add * 2)(m * n, 0)
    store = c.store(m * n, 0) + c.store_rows(m - 1)
    combine = maximum(maximum(load, gather), (load + gather + store) // 2) + waits
    table = index_table_cycles(soc, REGISTER_BYTES)
    alone = split + combine + PRODUCTS * (product + message)
    # The other vector core's products lengthen all items but, if it has fewer, the last.
    paired = alone + (PRODUCTS - 1) * maximum(product - message, 0)
    lone = row_cores * frame_cores == 1
    busiest = (items - 1) * maximum(paired, 2 * PRODUCTS * product) + alone
    busiest = busiest + (paired - alone + product) * (1 - lone) + table

    # Every core writes its frames and its results, and reads them back with its part of the plan.
    runs = minimum(p.batch * row_cores * frame_cores, 1 << 20)
    frames, results = minimum(8 * p.n_fft * n, 1 << 24), minimum(m * n, 1 << 20)
    cached = 3 * frames + 16 * (results + minimum(m * p.n_fft, 1 << 20))
    written, cached = (frames + 24 * results) * runs, cached * runs
    traffic = memory(soc, read=0, written=written, cached=cached, footprint=0)
    return start_up(soc, cores) + overlap(soc, busiest, traffic)
