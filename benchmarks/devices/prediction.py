"""A run's time, put together from the formulas that the kernels' models call."""

import re
from math import gcd, prod
from typing import NamedTuple

from benchmarks.devices.runs import Run
from cost_models import cube, rates
from cost_models.launch import memory, overlap, start_up
from cost_models.ops import ceil_div
from cost_models.pipeline import Stages, in_turn, queued
from cost_models.rates import Rate
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, Soc
from tiler.kernels.matmul.cost import product_time
from tiler.kernels.matmul.problem import Blocking, Matmul


class Work(NamedTuple):
    block_cycles: int  # of the largest block
    memory_cycles: int  # of all blocks


def predicted_us(run: Run, soc: Soc) -> float:
    """`soc` is the run's chip, perhaps with other constants."""
    work = _matmul(run, soc) if run.k else _stream(run, soc)
    cores = min(run.blocks, soc.cube_cores if run.on_cube else soc.vector_cores)
    waves = ceil_div(run.blocks, cores)
    cycles = overlap(soc, waves * work.block_cycles, work.memory_cycles)
    if waves > 1:
        # Later blocks are dispatched one by one, while earlier ones run.
        dispatch = start_up(soc, run.blocks) - start_up(soc, cores)
        cycles = overlap(soc, cycles, dispatch + work.block_cycles)
    prologue_us = soc.constants.triton_start_us if run.triton else 0
    return float((start_up(soc, cores) + cycles) / soc.mhz + prologue_us)


def _setting(run: Run, name: str, default: int) -> int:
    found = re.search(rf"\b{name}=([1-9]\d*)", run.settings)
    return int(found[1]) if found else default


def _stream(run: Run, soc: Soc) -> Work:
    """Tiles that are loaded, worked on and stored."""
    tensor = prod(run.shape) * run.dtype.itemsize
    visits = max(run.blocks * run.passes * prod(run.block) // prod(run.shape), 1)
    footprint = tensor * (run.outputs + (0 if run.bypass else run.inputs))
    shared = run.block == run.shape and run.blocks > 1
    if run.bypass:
        cold_visits = visits
    elif run.warm and footprint <= soc.l2_bytes:
        cold_visits = 0
    else:
        held = footprint // _setting(run, "column_slices", 1) <= soc.l2_bytes
        cold_visits = 1 if held else min(visits, run.passes) if shared else visits

    copy = _Copy.of(run)
    # A burst fetches more than it asked for if it straddles lines, or if L2 keeps none of them.
    waste = 0 if copy.aligned else soc.constants.misaligned_burst_bytes
    waste += soc.constants.bypass_burst_bytes if run.bypass else 0
    fetched = round(run.inputs * tensor * (1 + waste / copy.burst_bytes))
    memory_cycles = memory(
        soc,
        read=(cube.l1_traffic(soc, fetched) if run.on_cube else fetched) * cold_visits,
        cached=fetched * (visits - cold_visits),
        written=tensor * run.outputs * visits,
        footprint=footprint,
    )
    if shared and "order=same" in run.settings:
        memory_cycles = round(memory_cycles * (1 + soc.constants.same_address_slowdown))
    cold = _pass(run, soc, copy, warm=False) * cold_visits if cold_visits else 0
    warm = _pass(run, soc, copy, warm=True) * (visits - cold_visits) if cold_visits < visits else 0
    return Work(run.passes * (cold + warm) // visits, memory_cycles)


class _Copy(NamedTuple):
    """How one tile lies in global memory."""

    bursts: int
    burst_bytes: int
    aligned: bool

    @classmethod
    def of(cls, run: Run) -> "_Copy":
        (rows, cols), size = run.tile, run.dtype.itemsize
        whole_rows = cols >= run.shape[1]
        bursts, length = (1, rows * cols) if whole_rows else (rows, cols)
        starts = [length, run.block[1] * (run.block[0] if whole_rows else 1)]
        starts += [run.shape[1]] * (not whole_rows and run.shape[0] > 1)
        grain = gcd(LINE_BYTES, *(start * size for start in starts))
        return cls(bursts, length * size, grain >= min(LINE_BYTES, length * size))


def _pass(run: Run, soc: Soc, copy: _Copy, *, warm: bool) -> int:
    """Cycles of one block's pass over its share."""
    size, tile = run.dtype.itemsize, prod(run.tile)
    tiles = prod(ceil_div(a, b) for a, b in zip(run.block, run.tile, strict=True))
    if run.on_cube:
        load, burst = cube.l1_load(soc, size), cube.l1_burst(soc, copy.aligned)
    else:
        load = rates.load(soc, size, copy.aligned, warm=warm)
        burst = rates.burst(soc, copy.aligned, ragged=copy.burst_bytes % BLOCK_BYTES > 0)
    strides = Rate(burst.per_element * (copy.bursts - 1))
    if "scalar" in run.kernel:
        compute = rates.scalar_loop(soc, run.inputs + run.outputs)
    else:
        compute = rates.vector(soc, size) * run.vector_calls
    stages = Stages(
        (load + strides) * run.inputs,
        Rate(round(compute.fixed), round(compute.per_element)),
        (rates.store(soc, size, copy.aligned) + strides) * run.outputs,
    )
    if "no waits" in run.settings:
        busy = max(stages.busy(prod(run.block), tiles).values())
        return int(busy + rates.load_latency(soc))
    if run.buffers:
        tail = prod((a - 1) % b + 1 for a, b in zip(run.block, run.tile, strict=True))
        return int(queued(soc, stages, tiles=tiles, tile=tile, tail=tail, depth=run.buffers))
    # A compiler masks a short tile, which saves nothing, and may or may not overlap tiles.
    overlapped = queued(soc, stages, tiles=tiles, tile=tile, tail=tile)
    return int(overlapped + in_turn(soc, stages, tiles * tile, tiles)) // 2


def _matmul(run: Run, soc: Soc) -> Work:
    a_turned, b_turned = (f"{operand} transposed" in run.settings for operand in "ab")
    (m, n), buffers = run.shape, run.buffers or 2
    # A refill of L1 brings several steps along K. Unless the row says, as many as it has buffers.
    step_ka = _setting(run, "stepka", buffers)
    steps = (1, 1, step_ka, _setting(run, "stepkb", step_ka))
    timing = product_time(
        soc,
        Matmul(m, n, run.k, run.dtype, a_turned, b_turned, mdl=buffers > 1),
        *run.block,
        Blocking(*run.tile, run.tile_k, *steps, buffers, buffers, 2, 2, db_l0c=1, order=0),
    )
    operands, product = sum(run.shape) * run.k, prod(run.shape)
    loaded = run.blocks * run.passes * (timing.a.bytes + timing.b.bytes)
    read = operands * run.dtype.itemsize
    return Work(
        run.passes * timing.cycles,
        memory(
            soc,
            read=cube.l1_traffic(soc, read),
            cached=max(loaded - read, 0),
            written=product * run.dtype.itemsize,
        ),
    )
