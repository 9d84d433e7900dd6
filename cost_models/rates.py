"""What one instruction costs on one core, as a fixed part and a part for each element."""

from functools import lru_cache

from cost_models.ops import Bool, Int, where
from cost_models.socs import REGISTER_BYTES, Soc

TICKS = 1024  # to a cycle: fine enough for a rate, yet an integer, which CP-SAT needs


class Rate:
    """`fixed + per_element * elements` ticks.

    Add and scale rates first and apply the sum once: a search pays for each operation on an array.
    """

    __slots__ = ("fixed", "per_element")

    def __init__(self, fixed: Int = 0, per_element: Int = 0) -> None:
        self.fixed = fixed
        self.per_element = per_element

    def __add__(self, other: "Rate") -> "Rate":
        return Rate(self.fixed + other.fixed, self.per_element + other.per_element)

    def __mul__(self, times: Int) -> "Rate":
        return Rate(self.fixed * times, self.per_element * times)

    def __call__(self, elements: Int, calls: Int = 1) -> Int:
        """Cycles for `calls` instructions that handle `elements` between them."""
        cycles: Int = (self.per_element * elements + self.fixed * calls) // TICKS
        return cycles


def rate(fixed_cycles: float = 0, cycles_per_element: float = 0) -> Rate:
    return Rate(round(fixed_cycles * TICKS), round(cycles_per_element * TICKS))


def either(condition: Bool, if_true: Rate, if_false: Rate) -> Rate:
    if type(condition) is bool:
        return if_true if condition else if_false
    return Rate(
        where(condition, if_true.fixed, if_false.fixed),
        where(condition, if_true.per_element, if_false.per_element),
    )


def _copy(soc: Soc, bytes_per_cycle: float, itemsize: int, aligned: bool) -> Rate:
    c = soc.constants
    if aligned:
        return rate(c.copy_issue_cycles, itemsize / bytes_per_cycle)
    return rate(
        c.copy_issue_cycles + c.misaligned_burst_bytes / bytes_per_cycle,
        itemsize / bytes_per_cycle * (1 + c.misaligned_slowdown),
    )


def load_bytes_per_cycle(soc: Soc) -> float:
    """One core's rate for its inputs, of which `soc.warm` come from L2 and the rest from memory."""
    c = soc.constants
    per_byte = soc.warm / c.l2_load_bytes_per_cycle + (1 - soc.warm) / c.load_bytes_per_cycle
    return float(1 / per_byte)


@lru_cache(maxsize=1024)
def load(soc: Soc, itemsize: int, aligned: bool = True, *, warm: bool = False) -> Rate:
    """MTE2's time for one contiguous copy of an input, or if `warm` of what is surely in L2.

    Its latency comes on top.
    """
    bytes_per_cycle = soc.constants.l2_load_bytes_per_cycle if warm else load_bytes_per_cycle(soc)
    return _copy(soc, bytes_per_cycle, itemsize, aligned)


@lru_cache(maxsize=1024)
def store(soc: Soc, itemsize: int, aligned: bool = True) -> Rate:
    """MTE3's time for one contiguous copy to global memory. Its latency comes on top."""
    return _copy(soc, soc.constants.store_bytes_per_cycle, itemsize, aligned)


@lru_cache(maxsize=1024)
def burst(soc: Soc, aligned: bool = True, *, ragged: bool = False) -> Rate:
    """What each burst of a strided copy adds after the first; its elements are bursts.

    A `ragged` burst is not a whole number of 32 B blocks.
    """
    c = soc.constants
    extra_line = 0 if aligned else c.misaligned_burst_bytes / load_bytes_per_cycle(soc)
    return rate(0, (c.ragged_burst_cycles if ragged else c.burst_cycles) + extra_line)


@lru_cache(maxsize=1024)
def nddma(soc: Soc, itemsize: int) -> Rate:
    """A multi-dimensional copy, by the elements that it puts in UB."""
    return rate(soc.constants.nddma_issue_cycles, itemsize / load_bytes_per_cycle(soc))


@lru_cache(maxsize=256)
def load_latency(soc: Soc) -> int:
    """Cycles from the end of a load's turn on its pipe until its data can be used."""
    c = soc.constants
    return int(soc.warm * c.l2_load_latency_cycles + (1 - soc.warm) * c.load_latency_cycles)


@lru_cache(maxsize=256)
def store_latency(soc: Soc) -> int:
    """Cycles from the end of a store's turn on its pipe until its buffer is free."""
    return int(soc.constants.store_latency_cycles)


@lru_cache(maxsize=1024)
def vector(soc: Soc, itemsize: int, weight: float = 1) -> Rate:
    """One vector call from UB to UB. `weight` is a repeat's cost relative to Add's."""
    c = soc.constants
    return rate(c.vector_call_cycles, weight * c.vector_repeat_cycles * itemsize / REGISTER_BYTES)


@lru_cache(maxsize=1024)
def register_loop(soc: Soc, itemsize: int, operations: int, divides: int = 0) -> Rate:
    """A register function with `operations` loads, stores and plain operations a repeat."""
    c = soc.constants
    repeat = operations * c.register_op_cycles + divides * c.register_divide_cycles
    return rate(c.vector_call_cycles, repeat * itemsize / REGISTER_BYTES)


@lru_cache(maxsize=1024)
def scalar_loop(soc: Soc, accesses: int, divides: int = 0) -> Rate:
    """A scalar loop with so many GetValue or SetValue calls and divisions a step."""
    c = soc.constants
    return rate(
        c.queue_cycles, accesses * c.scalar_access_cycles + divides * c.scalar_divide_cycles
    )


SCALAR_CACHE_BYTES = 32 << 10
SCALAR_LINE_BYTES = 64


@lru_cache(maxsize=256)
def scalar_miss(soc: Soc) -> int:
    """Cycles that a scalar read of global memory waits for a line that is not cached."""
    return int(soc.constants.scalar_miss_cycles)


@lru_cache(maxsize=256)
def barrier(soc: Soc) -> int:
    """Cycles of a barrier across all cores, once the last has arrived."""
    return int(soc.constants.barrier_cycles)
