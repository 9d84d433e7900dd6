"""From one core's time to the whole launch: start-up, and the memory that all cores share."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from cost_models import hedges
from cost_models.ops import Int, maximum, where
from cost_models.rates import SCALAR_LINE_BYTES
from cost_models.socs import Soc

SMALL_KERNEL_LINES = 64  # of source that becomes code, as in a plain elementwise kernel
_SCALE = 1 << 16  # bytes to which a memory rate refers, so that it is a whole number of cycles
_KNEE_SCALE = 64
_SHARES = 256  # fractions are counted in 256ths, to stay integers


class Cost(NamedTuple):
    """A launch's cost. The functions are called for the winner only."""

    cycles: Int  # what a search minimises: the launch's time, plus any hedge
    pipes: Callable[[], dict[str, Int]]  # busy cycles on the busiest core, with launch and memory
    floor: Callable[[], Int]  # the roofline: no tiling can be faster
    hedge: Int = 0
    risk: Int = 0  # see `risking`

    @property
    def predicted_cycles(self) -> Int:
        return self.cycles - self.hedge

    def followed_by(self, cycles: Int) -> "Cost":
        """With a further phase that nothing overlaps, such as one beyond a SyncAll."""
        return self._replace(cycles=self.cycles + cycles)

    def hedged(self, cycles: Int) -> "Cost":
        """With a charge for a risk, which counts in the search but not in the predicted time."""
        return self._replace(cycles=self.cycles + cycles, hedge=self.hedge + cycles)

    def risking(self, level: Int) -> "Cost":
        """For a tiling that meets a fault of the kernel itself, which no rule may forbid.

        Each `level` above 0 makes it count 16 times as much in a search, so that only a pin or a
        lack of others leads to it. A study keeps to the level of the model's answer.
        """
        return self.hedged(weighted(self.cycles, level) - self.cycles)._replace(risk=level)


def weighted(cycles: Int, risk: Int) -> Int:
    """What `cycles` count as under `Cost.risking`, for a model's lower bounds."""
    return cycles * (1 << 4 * risk)


class _Traffic(NamedTuple):
    """Cycles of the shared memory system for `_SCALE` bytes."""

    read: Int
    cached: Int
    written: Int


@lru_cache(maxsize=256)
def _launch_terms(soc: Soc) -> tuple[int, int]:
    c = soc.constants
    return round(c.launch_us * soc.mhz), round(c.launch_core_us * soc.mhz)


@lru_cache(maxsize=256)
def _path_rates(soc: Soc) -> tuple[int, int, int, int]:
    """Cycles for `_SCALE` bytes: read from memory, read from L2, written to memory, and to L2."""
    c = soc.constants
    cycles_at_1_gb_s = _SCALE * soc.mhz / 1000
    written = round(cycles_at_1_gb_s / (c.memory_write_gb_s * soc.memory_scale))
    return (
        round(cycles_at_1_gb_s / (c.memory_gb_s * soc.memory_scale)),
        round(cycles_at_1_gb_s / c.l2_gb_s),
        written,
        # In a model, each write to L2 waits for an earlier operator's result to be written back.
        written if soc.in_model else round(cycles_at_1_gb_s / c.l2_write_gb_s),
    )


def _traffic(soc: Soc, footprint: Int) -> _Traffic:
    """The rates of a launch whose tensors have `footprint` bytes in all."""
    read, cached, written, kept = _path_rates(soc)
    # The launch ends with its latest bytes still in L2, and does not wait to write those back.
    still_held = round(soc.constants.l2_held_share * soc.l2_bytes * _SHARES)
    held = where(footprint <= soc.l2_bytes, _SHARES, still_held // maximum(footprint, soc.l2_bytes))
    if soc.warm:
        # A launch larger than L2 evicts warm inputs before it reads them. None is left once its
        # tensors are twice the size that L2 holds.
        hits = maximum(2 * held - _SHARES, 0)
        read = read - round((read - cached) * soc.warm) * hits // _SHARES
    return _Traffic(read, cached, written - (written - kept) * held // _SHARES)


@lru_cache(maxsize=256)
def _overlap_terms(soc: Soc) -> tuple[int, int]:
    c = soc.constants
    return max(round(1 / c.overlap_leak), 1), round((1 + c.overlap_knee) * _KNEE_SCALE / 2)


def start_up(soc: Soc, cores: Int) -> Int:
    """Cycles to start so many cores, and for each to fetch a small kernel and its tiling."""
    fixed, per_core = _launch_terms(soc)
    return fixed + per_core * cores


def fetch(soc: Soc, cores: int, code_lines: int, tiling_bytes: int) -> int:
    """Cycles that a large kernel adds to `start_up`, if its code and its tiling are not in L2.

    The cores fetch the same code, and the hardware serves them one after another.
    """
    code = max(code_lines - SMALL_KERNEL_LINES, 0) * cores * soc.constants.code_line_cycles
    tiling = max(tiling_bytes - 1, 0) // SCALAR_LINE_BYTES * soc.constants.tiling_line_cycles
    # Outside a model, inputs are warm because the same launch has just run.
    return int((code + tiling) * (1 if soc.in_model else 1 - soc.warm))


def issue(soc: Soc, code_lines: int) -> tuple[int, int]:
    """The scalar pipe's cycles to issue a call, and to go on after it has waited for a result.

    The compiler folds a small kernel's address and queue arithmetic away: an add issues a whole
    tile in 26 to 55 cycles (asc-devkit@0da921b). The costs are in full from twice that size.
    """
    share = min(max(code_lines / SMALL_KERNEL_LINES - 1, 0), 1)
    c = soc.constants
    return round(share * c.call_issue_cycles), round(share * c.scalar_wait_cycles)


def memory(soc: Soc, *, read: Int, written: Int, cached: Int = 0, footprint: Int = None) -> Int:
    """Cycles that the shared memory system needs for so many bytes.

    `read` bytes come from device memory, but for the share `soc.warm`, and `cached` ones from L2.
    The launch's `footprint`, by default `read + written`, decides how much of it L2 can hold.
    """
    rate = _traffic(soc, read + written if footprint is None else footprint)
    return (read * rate.read + written * rate.written + cached * rate.cached) // _SCALE


def byte_cycles(soc: Soc, footprint: int) -> tuple[float, float, float]:
    """What `memory` charges for a byte that is read, read from L2, and written."""
    read, cached, written = _traffic(soc, footprint)
    return read / _SCALE, cached / _SCALE, written / _SCALE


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
    cost = Cost(
        launch + overlap(soc, busiest_core, memory_cycles),
        lambda: {"launch": launch, "memory": memory_cycles, **pipes()},
        floor or (lambda: memory_cycles),
    )
    return cost.hedged(hedges.warm_loads(soc, busiest_core)) if soc.warm else cost
