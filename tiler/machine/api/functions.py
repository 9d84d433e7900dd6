"""The library's elementwise functions. Each is a routine of many instructions, with scratch.

Meanings are the exact functions, which the library approximates. Scratch sizes are those that its
host side asks for (asc-devkit@0da921b, impl/adv_api/tiling).
"""

from importlib import import_module

import numpy as np

from cost_models.socs import REGISTER_BYTES
from tiler.machine.api.entry import FLOATS, Arguments, Array, Meaning, entry, scalar_of, wide
from tiler.machine.call import Local
from tiler.machine.instruction import Instruction, packed


def _function(
    name: str, steps: int, scratch: tuple[int, int], function: Meaning, dtypes: str = FLOATS
) -> None:
    """`steps` is the routine's length in Adds.

    `scratch` is how many tensors of the source's size it keeps, for 32 bits and for fewer.
    `function` takes the sources, of which any may be a scalar, and then `scalar`.
    """

    @entry(name, *(1,) * steps)
    def decode(a: Arguments) -> Instruction:
        given = [a.get(name) for name in ("src", "src0", "src1", "scalar") if name in a]
        tensors = [at for at in given if isinstance(at, Local)]
        dtype, count = tensors[0].dtype, a.within("count", 0, 1 << 20)
        a.takes(dtype, dtypes)
        kept = scratch[dtype.itemsize < 4]
        rounds = a.needs_scratch(kept * REGISTER_BYTES, kept * count * dtype.itemsize)
        scalars = {
            place: wide(scalar_of(value, dtype))
            for place, value in enumerate(given)
            if not isinstance(value, Local)
        }

        def meaning(*values: Array) -> Array:
            arguments = list(map(wide, values))
            for place, value in scalars.items():
                arguments.insert(place, value)
            result: Array = function(*arguments)
            return result

        operands = [packed(a.dst, count, access="write"), *(packed(at, count) for at in tensors)]
        # A routine that keeps more scratch for 16 bits computes those as float32.
        itemsize = 4 if scratch[1] > scratch[0] else dtype.itemsize
        return a.instruction(operands, meaning, a.vector_work(count, itemsize, rounds))


def _special(name: str) -> Meaning:
    """SciPy takes a fifth of a second to import, so it waits for the first value."""
    return lambda x: getattr(import_module("scipy.special"), name)(x)


def _sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


def _gelu(x: Array) -> Array:
    result: Array = x * _sigmoid(1.5957691216057308 * (x + 0.044715 * x**3))
    return result


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        return np.power(base, exponent)
    whole = np.power(base, np.abs(exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, whole)


_function("Log", 1, (0, 0), np.log)
_function("Log2", 2, (0, 2), np.log2)
_function("Log10", 2, (0, 0), np.log10)
_function("Power", 12, (4, 14), _power, FLOATS + " int32")
_function("Fmod", 12, (1, 8), np.fmod)
_function("Hypot", 12, (3, 3), np.hypot)

_function("Sin", 12, (3, 8), np.sin)
_function("Cos", 12, (3, 8), np.cos)
_function("Tan", 12, (4, 10), np.tan)
_function("Asin", 12, (2, 6), np.arcsin)
_function("Acos", 12, (2, 6), np.arccos)
_function("Atan", 12, (5, 12), np.arctan)
_function("Sinh", 12, (1, 4), np.sinh)
_function("Cosh", 12, (2, 6), np.cosh)
_function("Tanh", 6, (1, 4), np.tanh)
_function("Asinh", 12, (3, 3), np.arcsinh)
_function("Acosh", 12, (1, 2), np.arccosh)
_function("Atanh", 12, (1, 4), np.arctanh)
_function("Erf", 12, (3, 8), _special("erf"))
_function("Erfc", 24, (7, 16), _special("erfc"))
_function("Lgamma", 60, (8, 13), _special("gammaln"))
_function("Digamma", 60, (7, 8), _special("digamma"))

_function("Floor", 4, (0, 2), np.floor)
_function("Ceil", 4, (1, 2), np.ceil)
_function("Round", 4, (0, 1), np.rint)
_function("Trunc", 4, (1, 2), np.trunc)
_function("Frac", 4, (0, 4), lambda x: x - np.trunc(x))
_function("Sign", 4, (3, 3), lambda x: (x > 0).astype(x.dtype) - (x < 0))
_function("ClampMax", 2, (1, 1), np.minimum)
_function("ClampMin", 2, (1, 1), np.maximum)
_function("Xor", 4, (1, 1), np.bitwise_xor, "int16 uint16")

_function("Sigmoid", 4, (1, 1), _sigmoid)
_function("Silu", 4, (0, 0), lambda x: x * _sigmoid(x))
_function("Swish", 4, (0, 0), lambda x, beta: x * _sigmoid(beta * x))
_function("Gelu", 8, (3, 3), _gelu)
_function("FasterGelu", 6, (3, 3), lambda x: x * _sigmoid(1.702 * x))
_function("GeGLU", 9, (0, 4), lambda x, gate: x * _gelu(gate))
_function("SwiGLU", 6, (0, 6), lambda x, gate, beta: x * gate * _sigmoid(beta * gate))
_function("ReGlu", 2, (0, 6), lambda x, gate: x * np.maximum(gate, 0), FLOATS + " bfloat16")
