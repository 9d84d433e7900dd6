"""Cast, and its ways to round."""

from enum import IntEnum

import numpy as np

from tiler.machine.api.entry import BYTE, UINT32, Arguments, Array, entry, is_float, wide
from tiler.machine.api.repeats import Repeats
from tiler.machine.instruction import Instruction
from tiler.modelling.dtypes import DTYPES, DType


class RoundMode(IntEnum):
    CAST_NONE = 0  # as CAST_RINT, where anything is lost
    CAST_RINT = 1  # to the nearest, and ties to even
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4  # to the nearest, and ties away from zero
    CAST_TRUNC = 5
    CAST_ODD = 6


_EXACT, _ROUNDED, _EITHER = range(1), range(1, 6), range(6)
# The modes that architecture 2201 has, by source and destination.
_MODES = {
    "int8": {"float16": _EXACT},
    "uint8": {"float16": _EXACT},
    "int16": {"float16": _EITHER, "float32": _EXACT},
    "int32": {"int16": _EXACT, "int64": _EXACT, "float16": range(7), "float32": _EITHER},
    "int64": {"int32": _EXACT, "float32": _ROUNDED},
    "float16": {"float32": _EXACT, "int8": _EITHER, "uint8": _EITHER}
    | dict.fromkeys(("int16", "int32"), _ROUNDED),
    "bfloat16": {"float32": _EXACT, "int32": _ROUNDED},
    "float32": {"float16": range(7)}
    | dict.fromkeys(("bfloat16", "float32", "int16", "int32", "int64"), _ROUNDED),
}


@entry("Cast", 0.5)
def _cast(a: Arguments) -> Instruction:
    source, to, mode = a.src.dtype, a.dst.dtype, RoundMode(a.within("roundMode", 0, 6))
    if a.get("int4"):
        return _cast_int4(a, mode)
    on_2201 = a.soc.architecture == 2201
    if on_2201 and mode not in _MODES.get(source.name, {}).get(to.name, ()):
        a.warn("api_dtype", f"has no {mode.name} from {source.name} to {to.name} on this chip")
    repeats = Repeats(a, max(source.itemsize, to.itemsize))
    operands = [repeats.operand("dst", "write"), repeats.operand("src")]
    if (source.name, to.name) == ("int32", "float16"):
        scale = np.float32(a.get("deqScale", 1))
        return repeats.elementwise(operands, lambda x: x.astype(np.float32) * scale)
    return repeats.elementwise(operands, lambda x: convert(x, to, mode))


def _cast_int4(a: Arguments, mode: RoundMode) -> Instruction:
    """Between a pair of float16 and a byte, whose low half is the first of the pair."""
    a.count_pairs()
    repeats, packs = Repeats(a, 4), a.dst.dtype is BYTE
    to, source = (at if at.dtype is BYTE else at.cast(UINT32) for at in (a.dst, a.src))

    def pack(pairs: Array) -> Array:
        halves = np.ascontiguousarray(pairs).view(np.float16)
        nibbles = convert(halves, DTYPES["int8"], mode).clip(-8, 7).view(np.uint8) & 15
        return nibbles[..., ::2] | nibbles[..., 1::2] << 4

    def unpack(packed: Array) -> Array:
        nibbles = np.stack([packed << 4, packed], axis=-1).view(np.int8) >> 4
        return nibbles.astype(np.float16).view(np.uint32)[..., 0]

    operands = [repeats.operand("dst", "write", to), repeats.operand("src", at=source)]
    return repeats.elementwise(operands, pack if packs else unpack)


def convert(values: Array, to: DType, mode: RoundMode = RoundMode.CAST_NONE) -> Array:
    """`values` as `to`. Integers saturate, and NaN becomes 0."""
    if to.numpy == values.dtype:
        return _whole(wide(values), mode) if mode and is_float(values.dtype) else values
    if is_float(to.numpy):
        return _to_float(values, to, mode)
    if to.name == "bool":
        return values.astype(bool)
    limits = np.iinfo(to.numpy)
    if not is_float(values.dtype):
        held = np.iinfo(np.uint8 if values.dtype == bool else values.dtype)
        return values.clip(max(limits.min, held.min), min(limits.max, held.max)).astype(to.numpy)
    whole = np.nan_to_num(_whole(wide(values), mode).astype(np.float64))
    result = whole.clip(limits.min, limits.max).astype(to.numpy)
    result[whole >= limits.max] = limits.max  # no float64 is the largest int64
    return result


def _whole(values: Array, mode: RoundMode) -> Array:
    if mode == RoundMode.CAST_ROUND:
        whole = np.trunc(values)
        return np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole)
    ways = {
        RoundMode.CAST_FLOOR: np.floor,
        RoundMode.CAST_CEIL: np.ceil,
        RoundMode.CAST_TRUNC: np.trunc,
    }
    rounded: Array = ways.get(mode, np.rint)(values)
    return rounded


def _to_float(values: Array, to: DType, mode: RoundMode) -> Array:
    nearest = values.astype(to.numpy)
    if mode <= RoundMode.CAST_RINT:
        return nearest
    # The result is the nearest value, or else its neighbour on the other side of the exact one.
    exact = wide(values).astype(np.longdouble if values.itemsize == 8 else np.float64)
    error = wide(nearest).astype(exact.dtype) - exact
    other = np.nextafter(nearest, np.where(error > 0, -np.inf, np.inf).astype(to.numpy))
    outwards = np.sign(error) * np.sign(exact)
    if mode == RoundMode.CAST_FLOOR:
        wrong = error > 0
    elif mode == RoundMode.CAST_CEIL:
        wrong = error < 0
    elif mode == RoundMode.CAST_TRUNC:
        wrong = outwards > 0
    elif mode == RoundMode.CAST_ROUND:
        wrong = (outwards < 0) & (wide(other).astype(exact.dtype) - exact == -error)
    else:
        wrong = (np.abs(error) > 0) & (nearest.view(f"u{to.itemsize}") % 2 == 0)
    return np.where(wrong, other, nearest)
