"""C's integer arithmetic, which a wrong tiling can reach where Python's would differ."""

from tiler.machine.faults import Fault


def unsigned(value: int, bits: int = 64) -> int:
    return value & ((1 << bits) - 1)


def signed(value: int, bits: int = 64) -> int:
    half = 1 << (bits - 1)
    return ((value + half) & (2 * half - 1)) - half


def c_divmod(a: int, b: int, divisor: str) -> tuple[int, int]:
    """Rounds towards zero. `divisor` names `b` in the fault."""
    if b == 0:
        raise Fault("division_by_zero", f"the kernel divides by {divisor}, which is 0")
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return quotient, a - quotient * b
