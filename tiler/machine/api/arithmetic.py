"""The vector unit's elementwise instructions, in count and mask forms."""

import numpy as np

from tiler.machine.api.casts import convert
from tiler.machine.api.entry import (
    FLOATS,
    NUMBERS,
    WORDS,
    Arguments,
    Array,
    Meaning,
    entry,
    scalar_of,
    wide,
)
from tiler.machine.api.repeats import Repeats
from tiler.machine.instruction import Instruction
from tiler.modelling.dtypes import DTYPES

_SHIFTED = "int16 uint16 int32 uint32"


def _arithmetic(
    name: str, weight: float, dtypes: str, function: Meaning, *, updates: bool = False
) -> None:
    """`function` takes `dst` if the call `updates` it, then the sources, then the scalar."""

    @entry(name, weight)
    def decode(a: Arguments) -> Instruction:
        names = [name for name in ("src", "src0", "src1") if name in a]
        dtype, to = getattr(a, names[0] if names else "dst").dtype, a.dst.dtype
        a.takes(dtype, dtypes)
        repeats = Repeats(a, max(dtype.itemsize, to.itemsize))
        scalar = [wide(scalar_of(a.scalar, dtype))] if "scalar" in a else []
        narrows = to.itemsize < dtype.itemsize

        def meaning(*values: Array) -> Array:
            result: Array = function(*map(wide, values), *scalar)
            return convert(result, to) if narrows else result

        operands = [repeats.operand("dst", "update" if updates else "write")]
        return repeats.elementwise(operands + [repeats.operand(name) for name in names], meaning)


def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


_arithmetic("Abs", 0.5, FLOATS, np.abs)
_arithmetic("Exp", 1, FLOATS, np.exp)
_arithmetic("Ln", 1, FLOATS, np.log)
_arithmetic("Sqrt", 1, FLOATS, np.sqrt)
_arithmetic("Rsqrt", 0.5, FLOATS, lambda x: 1 / np.sqrt(x))
_arithmetic("Reciprocal", 0.5, FLOATS, lambda x: 1 / x)
_arithmetic("Relu", 0.5, "float16 int32 float32", _relu)
_arithmetic("Not", 0.5, "int16 uint16", np.invert)

_arithmetic("Add", 1, NUMBERS, np.add)
_arithmetic("Sub", 1, NUMBERS, np.subtract)
_arithmetic("Mul", 1, NUMBERS, np.multiply)
_arithmetic("Div", 2, FLOATS, np.divide)
_arithmetic("Max", 1, NUMBERS, np.maximum)
_arithmetic("Min", 1, NUMBERS, np.minimum)

_arithmetic("Adds", 0.5, NUMBERS, np.add)
_arithmetic("Muls", 0.5, NUMBERS, np.multiply)
_arithmetic("Subs", 0.5, NUMBERS, np.subtract)
_arithmetic("Divs", 2, FLOATS, np.divide)
_arithmetic("Maxs", 0.5, NUMBERS, np.maximum)
_arithmetic("Mins", 0.5, NUMBERS, np.minimum)
_arithmetic("LeakyRelu", 0.5, FLOATS, lambda x, slope: np.where(x < 0, x * slope, x))

_arithmetic("Axpy", 1, FLOATS, lambda y, x, scale: y + x * scale, updates=True)
_arithmetic("MulAddDst", 1, FLOATS, lambda y, p, q: p * q + y, updates=True)
_arithmetic("FusedMulAdd", 1, FLOATS, lambda y, p, q: p * y + q, updates=True)
_arithmetic("MulAddRelu FusedMulAddRelu", 1, FLOATS, lambda y, p, q: _relu(p * y + q), updates=True)
_arithmetic("AddRelu AddReluCast", 1, "int16 float16 float32", lambda p, q: _relu(p + q))
_arithmetic("SubRelu SubReluCast", 1, "int16 float16 float32", lambda p, q: _relu(p - q))
_arithmetic("MulCast", 1, "float16", np.multiply)


@entry("AddDeqRelu")
def _add_dequantise_relu(a: Arguments) -> Instruction:
    repeats, scale = Repeats(a, 4), np.float32(a.deqScale)
    operands = [repeats.operand("dst", "write"), repeats.operand("src0"), repeats.operand("src1")]
    return repeats.elementwise(operands, lambda p, q: _relu((p + q).astype(np.float32) * scale))


@entry("And Or")
def _bitwise(a: Arguments) -> Instruction:
    """Architecture 2201 takes any tensor as 16-bit words, and counts those."""
    a.takes(a.dst.dtype, "int16 uint16")
    unit = DTYPES["uint16" if a.soc.architecture == 2201 else f"uint{8 * a.dst.dtype.itemsize}"]
    repeats = Repeats(a, unit.itemsize)
    operands = [repeats.operand("dst", "write", a.dst.cast(unit))]
    operands += [repeats.operand(name, at=a.get(name).cast(unit)) for name in ("src0", "src1")]
    return repeats.elementwise(operands, np.bitwise_and if a.op == "And" else np.bitwise_or)


@entry("ShiftLeft ShiftRight", 0.5)
def _shift(a: Arguments) -> Instruction:
    size = a.dst.dtype.itemsize
    a.takes(a.dst.dtype, _SHIFTED)
    bits, repeats = a.within("scalar", 0, 8 * size), Repeats(a, size)
    rounds = a.get("roundEn") and bits and a.dst.dtype.name.startswith("int")

    def shift(x: Array) -> Array:
        if a.op == "ShiftLeft":
            return x << bits
        return (x >> bits) + (x >> (bits - 1) & 1) if rounds else x >> bits

    return repeats.elementwise([repeats.operand("dst", "write"), repeats.operand("src")], shift)


@entry("Duplicate", 0.5)
def _duplicate(a: Arguments) -> Instruction:
    a.takes(a.dst.dtype, WORDS)
    repeats, value = Repeats(a, a.dst.dtype.itemsize), scalar_of(a.scalar, a.dst.dtype)
    return repeats.elementwise([repeats.operand("dst", "write")], lambda: value)


@entry("CreateVecIndex ArithProgression Arange", 0.5, 0.5)
def _progression(a: Arguments) -> Instruction:
    a.takes(a.dst.dtype, NUMBERS)
    repeats, first, step = Repeats(a, a.dst.dtype.itemsize), a.firstValue, a.get("diffValue", 1)
    to = repeats.operand("dst", "write")
    return repeats.elementwise([to], lambda: first + step * repeats.positions)
