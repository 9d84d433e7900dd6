"""What a cube core's instructions cost."""

from functools import lru_cache

from cost_models.ops import Bool, Int, maximum, minimum
from cost_models.rates import Rate, either, rate
from cost_models.socs import BLOCK_BYTES, Soc

ROW_ALIGNMENT = 128  # bytes; rows that start off it load into L1 at about half the speed


@lru_cache(maxsize=256)
def mmad(soc: Soc, itemsize: int) -> Rate:
    """One Mmad. Its elements are fractals: products of 16 rows, 16 columns and 32 B along K."""
    c = soc.constants
    macs = {1: c.int8_macs_per_cycle, 2: c.half_macs_per_cycle, 4: c.float_macs_per_cycle}
    return rate(c.mmad_call_cycles, 16 * 16 * (BLOCK_BYTES // itemsize) / macs[itemsize])


@lru_cache(maxsize=256)
def l1_load(soc: Soc, itemsize: int = 1) -> Rate:
    """One copy from global memory to L1; `l1_burst` adds what its rows cost."""
    c = soc.constants
    return rate(c.copy_issue_cycles, itemsize / c.l1_load_bytes_per_cycle)


@lru_cache(maxsize=256)
def l1_burst(soc: Soc, aligned: bool = True) -> Rate:
    """What each row adds to a copy to L1; its elements are rows."""
    c = soc.constants
    extra_line = 0 if aligned else c.misaligned_burst_bytes / c.l1_load_bytes_per_cycle
    return rate(0, c.l1_burst_cycles + extra_line)


def copy_cycles(soc: Soc, size: Int, rows: Int, aligned: Bool, copies: Int = 1) -> Int:
    """MTE2's time for `copies` into L1, of `size` bytes and so many rows between them."""
    burst = either(aligned, l1_burst(soc), l1_burst(soc, False))
    return l1_load(soc)(size, copies) + burst(rows)


def within_lines(width: Int, line: int) -> Bool:
    """Whether pieces of `width`, laid end to end, touch no more lines than they must."""
    return maximum(width, line) % minimum(width, line) == 0


def l1_traffic(soc: Soc, size: Int) -> Int:
    """What `size` bytes from device memory to L1 count for there: rows far apart read slower."""
    return size + size // 1024 * round(1024 * soc.constants.l1_read_slowdown)


@lru_cache(maxsize=256)
def l0a_load(soc: Soc) -> Rate:
    """One load from L1 to L0A, by the bytes."""
    return rate(soc.constants.l0_load_call_cycles, 1 / soc.constants.l0a_bytes_per_cycle)


@lru_cache(maxsize=256)
def l0b_load(soc: Soc) -> Rate:
    """One load from L1 to L0B, by the bytes."""
    return rate(soc.constants.l0_load_call_cycles, 1 / soc.constants.l0b_bytes_per_cycle)


@lru_cache(maxsize=256)
def fixpipe(soc: Soc) -> Rate:
    """One write of a block from L0C to global memory, by its 4 B accumulators."""
    return rate(soc.constants.fixpipe_call_cycles, 4 / soc.constants.fixpipe_bytes_per_cycle)


@lru_cache(maxsize=256)
def message(soc: Soc) -> int:
    """Cycles for a vector core to hand a product to its cube core and hear that it is done."""
    return int(soc.constants.cube_message_cycles)
