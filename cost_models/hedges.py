"""Small charges that give a near tie to the tiling which loses least if a constant is wrong.

A model adds them with `Cost.hedged`, so every search and the generated C++ minimise them too.
They are no part of the predicted time.
"""

from cost_models.ops import Int, maximum, minimum
from cost_models.socs import Soc

_WARM_CORE_DIVISOR = 8
_HIDDEN_LOADS_DIVISOR = 12
# What a fit to the published matmul gives for copies to L1 if a row costs nothing of its own.
_FLAT_L1_BYTES_PER_CYCLE = 77


def warm_loads(soc: Soc, busiest_core: Int) -> Int:
    """For a launch with warm inputs, on few cores: no timing shows one core's top rate from L2."""
    return busiest_core // round(_WARM_CORE_DIVISOR / soc.warm)


def hidden_loads(mte2_cycles: Int, mte1_cycles: Int) -> Int:
    """For a product's loads: those that only just hide behind its Mmads show if a rate is off."""
    return (mte2_cycles + mte1_cycles) // _HIDDEN_LOADS_DIVISOR


def free_rows(loaded: Int, reloaded: Int, mmad_cycles: Int) -> Int:
    """For a product that loads more bytes into L1 in order to copy fewer rows.

    The timings hardly tell a fast copy that pays for each row from a slow one that does not.
    Where slow copies of the `loaded` bytes would outlast the Mmads, half of that excess is
    charged, as far as it comes from bytes that are `reloaded`.
    """
    excess = maximum(loaded // _FLAT_L1_BYTES_PER_CYCLE - mmad_cycles, 0)
    return minimum(excess, reloaded // _FLAT_L1_BYTES_PER_CYCLE) // 2
