"""From one core's time to the whole launch: start-up, and the memory that all cores share."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from cost_models.ops import Int, maximum, where
from cost_models.socs import Soc

_SCALE = 1 << 16  # bytes to which a memory rate refers, so that it is a whole number of cycles
_KNEE_SCALE = 64


class Cost(NamedTuple):
    """A launch's time in cycles. The rest is asked of the winner only."""

    cycles: Int
    pipes: Callable[[], dict[str, Int]]  # busy cycles on the busiest core, with launch and memory
    floor: Callable[[], Int]  # the roofline: no tiling can be faster


@lru_cache(maxsize=256)
def _chip_rates(soc: Soc) -> tuple[int, int, int, int]:
    c = soc.constants
    cycles_at_1_gb_s = _SCALE * soc.mhz / 1000
    return (
        round(c.launch_us * soc.mhz),
        round(c.launch_core_us * soc.mhz),
        round(cycles_at_1_gb_s / (c.memory_gb_s * soc.memory_scale)),
        round(cycles_at_1_gb_s / c.l2_gb_s),
    )


@lru_cache(maxsize=256)
def _overlap_terms(soc: Soc) -> tuple[int, int]:
    c = soc.constants
    return max(round(1 / c.overlap_leak), 1), round((1 + c.overlap_knee) * _KNEE_SCALE / 2)


def start_up(soc: Soc, cores: Int) -> Int:
    """Cycles that an empty kernel takes on so many cores."""
    fixed, per_core, _, _ = _chip_rates(soc)
    return fixed + per_core * cores


def memory(soc: Soc, *, read: Int, written: Int, cached: Int = 0, footprint: Int = None) -> Int:
    """Cycles that the shared memory system needs for so many bytes.

    `read` bytes come from device memory and `cached` ones from L2. Writes stay in L2 if the
    launch's `footprint` (by default `read + written`) fits there.
    """
    _, _, from_memory, from_l2 = _chip_rates(soc)
    footprint = read + written if footprint is None else footprint
    write_rate = where(footprint <= soc.l2_bytes, from_l2, from_memory)
    return (read * from_memory + written * write_rate + cached * from_l2) // _SCALE


def byte_cycles(soc: Soc, footprint: int) -> tuple[float, float, float]:
    """What `memory` charges for a byte that is read, read from L2, and written."""
    _, _, from_memory, from_l2 = _chip_rates(soc)
    written = memory(soc, read=0, written=_SCALE, footprint=footprint)
    return from_memory / _SCALE, from_l2 / _SCALE, written / _SCALE


def overlap(soc: Soc, a: Int, b: Int) -> Int:
    """Two things at once. The shorter never hides entirely: they meet in the same queues.

    `overlap_leak` of it always shows, and `overlap_knee` of it when the two are equally long.
    """
    leak, knee = _overlap_terms(soc)
    return maximum(maximum(a + b // leak, b + a // leak), (a + b) * knee // _KNEE_SCALE)


def launch_cost(
    soc: Soc,
    *,
    cores: Int,
    busiest_core: Int,
    memory_cycles: Int,
    pipes: Callable[[], dict[str, Int]],
    floor: Callable[[], Int] | None = None,
) -> Cost:
    """The cost of a launch. `floor` defaults to `memory_cycles`, the memory roofline."""
    launch = start_up(soc, cores)
    return Cost(
        launch + overlap(soc, busiest_core, memory_cycles),
        lambda: {"launch": launch, "memory": memory_cycles, **pipes()},
        floor or (lambda: memory_cycles),
    )
