"""Choices that follow from others. They are still choices, so that they can be pinned and read."""

from cost_models.ops import Int, maximum
from tiler.modelling.space import Space

_MAX_INT32 = (1 << 31) - 1


def fixed(s: Space, name: str, value: Int, rule: str) -> Int:
    """A choice that `rule` holds to `value`."""
    chosen = s.choose(name, 1, _MAX_INT32, tries=lambda _: value, rule=rule)
    s.require(rule, chosen == value, f"this variant leaves no freedom in {name}")
    return value


def buffer_bytes(s: Space, name: str, need: Int, rule: str, usual: int = 0) -> Int:
    """The size, in whole blocks, of a buffer that `rule` asks to hold `need` bytes.

    The quick search takes the least, but no less than `usual`.
    """
    worth_trying = maximum(need, usual) if usual else need
    size = s.choose(name, 1, _MAX_INT32, tries=lambda _: worth_trying, rule=rule)
    s.fits(rule, need, size, f"B in {name}")
    s.block_aligned(size, 1)
    return size
