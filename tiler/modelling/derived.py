"""Choices that follow from others. They are still choices, so that they can be pinned and read."""

from cost_models.ops import Int
from tiler.modelling.space import Space

_MAX_INT32 = (1 << 31) - 1


def fixed(s: Space, name: str, value: Int, rule: str) -> Int:
    """A choice that `rule` holds to `value`."""
    chosen = s.choose(name, 1, _MAX_INT32, tries=lambda _: value, rule=rule)
    s.require(rule, chosen == value, f"this variant leaves no freedom in {name}")
    return value


def buffer_bytes(s: Space, name: str, need: Int, rule: str) -> Int:
    """The size of a buffer that `rule` asks to hold `need` bytes, a whole number of blocks."""
    size = s.choose(name, 1, _MAX_INT32, tries=lambda _: need, rule=rule)
    s.fits(rule, need, size, f"B in {name}")
    s.block_aligned(size, 1)
    return size
