"""The 950's register functions. Each is one instruction, made of many steps.

`lanes` and `moves` give each kind of step its meaning. `function` checks a function's steps and
counts its work, and `schedule` executes them.
"""

from tiler.machine.registers import lanes, moves  # noqa: F401  (each fills its part of the table)
from tiler.machine.registers.function import FUNCTION, decode_function

__all__ = ["FUNCTION", "decode_function"]
