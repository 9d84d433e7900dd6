"""The steps that compute in registers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from tiler.machine.api.casts import RoundMode, convert
from tiler.machine.api.entry import BYTE, Array, is_float, wide
from tiler.machine.faults import Unsupported
from tiler.machine.registers.steps import KINDS, Batch, Form, Kind, Meaning
from tiler.modelling.dtypes import DTYPES

_COMPARISONS = (np.less, np.greater, np.equal, np.less_equal, np.greater_equal, np.not_equal)
_FIRST_LANES = (REGISTER_BYTES, 1, 2, 3, 4, 8, 16, 32, 64, 128)  # MaskPattern's ALL to VL128


def _same_lanes(form: Form) -> tuple[float, int]:
    return (form.source.itemsize / form.dtype.itemsize if form.registers == 2 else 1), 0


def _doubled(form: Form) -> tuple[float, int]:
    return 2, 0


def _halved(form: Form) -> tuple[float, int]:
    """Its mode says which half of its sources it spreads out."""
    return 0.5, form.source.itemsize + form.mode * form.width // 2


_BY_LANE: dict[str, Any] = {"needs": _same_lanes, "masked": True}
_SLOW: dict[str, Any] = {"operations": 0, "slow": 1}


def _kind(names: str, **traits: Any) -> Callable[[Meaning], Meaning]:
    def enter(meaning: Meaning) -> Meaning:
        KINDS.update(dict.fromkeys(names.split(), Kind(meaning, **traits)))
        return meaning

    return enter


def _lanewise(names: str, sources: int, function: Callable[..., Array], **traits: Any) -> None:
    """`function` takes so many `sources`, and then the scalar if it has a parameter left."""
    takes_scalar = (getattr(function, "nin", None) or function.__code__.co_argcount) > sources

    @_kind(names, **_BY_LANE, **traits)
    def meaning(b: Batch) -> Array:
        inputs = [b.source(index) for index in range(sources)]
        inputs += [b.scalar()] if takes_scalar else []
        if not traits.get("moves"):
            inputs = [wide(each) for each in inputs]
        return b.masked(function(*inputs).astype(b.form.dtype.numpy, copy=False))


def _divide(p: Array, q: Array) -> Array:
    if is_float(p.dtype):
        return p / q
    towards_zero: Array = (p - np.fmod(p, q)) // q
    return towards_zero


def _high_product(p: Array, q: Array) -> Array:
    product: Array = p.astype(f"{p.dtype.kind}8") * q
    return product >> 32


_lanewise("Abs", 1, np.abs)
_lanewise("Neg", 1, np.negative)
_lanewise("Relu", 1, lambda x: np.maximum(x, 0))
_lanewise("Exp", 1, np.exp, **_SLOW)
_lanewise("Sqrt", 1, np.sqrt, **_SLOW)
_lanewise("Ln Log", 1, np.log, **_SLOW)
_lanewise("Log2", 1, np.log2, slow=1)
_lanewise("Log10", 1, np.log10, slow=1)
_lanewise("Div", 2, _divide, **_SLOW)
for _name, _function in (
    ("Add", np.add),
    ("Mul", np.multiply),
    ("Max", np.maximum),
    ("Min", np.minimum),
    ("ShiftLeft", np.left_shift),
    ("ShiftRight", np.right_shift),
):
    _lanewise(_name, 2, _function)
    _lanewise(f"{_name}s", 1, _function)
_lanewise("Sub", 2, np.subtract)
_lanewise("Mull", 2, _high_product, operations=0)  # its low half is a Mul
_lanewise("AbsSub", 2, lambda p, q: np.abs(p - q))
_lanewise("Prelu", 2, lambda x, slope: np.where(x < 0, x * slope, x))
_lanewise("LeakyRelu", 1, lambda x, slope: np.where(x < 0, x * slope, x))
_lanewise("Axpy", 2, lambda y, x, scale: y + x * scale)
_lanewise("MulAddDst", 3, lambda y, p, q: p * q + y)
_lanewise("MulDstAdd", 3, lambda y, p, q: y * p + q)
_lanewise("Move Select", 1, lambda x: x, moves=True)
_lanewise("Duplicate", 0, lambda scalar: scalar, moves=True)


@_kind("And Or Xor Not", **_BY_LANE, moves=True)
def _bitwise(b: Batch) -> Array:
    bits = DTYPES[f"uint{8 * b.form.dtype.itemsize}"]
    if b.form.name == "Not":
        return b.masked(
            b.source(0, bits) == 0 if b.form.dtype.name == "bool" else ~b.source(0, bits)
        )
    function = getattr(np, f"bitwise_{b.form.name.lower()}")
    return b.masked(function(b.source(0, bits), b.source(1, bits)))


def _as_mask(active: Array) -> Array:
    """Sets the lowest bit of each active lane."""
    return active.astype(f"u{REGISTER_BYTES // active.shape[1]}")


@_kind("UpdateMask", operations=0, moves=True, makes_mask=True)
def _update_mask(b: Batch) -> Array:
    return _as_mask(np.arange(b.form.lanes) < b.steps["scalar"][:, None])


@_kind("CreateMask", operations=0, moves=True, makes_mask=True)
def _create_mask(b: Batch) -> Array:
    lane, count = np.arange(b.form.lanes)[None], b.form.lanes
    patterns = [lane < first for first in _FIRST_LANES]
    patterns += [lane % 3 == 0, lane % 4 == 0, lane < count // 2, lane < count // 4]
    return _as_mask(patterns[b.form.mode] if b.form.mode < len(patterns) else lane < 0)


@_kind("Compare Compares", masked=True)
def _compare(b: Batch) -> Array:
    other = b.source(1) if b.form.name == "Compare" else b.scalar()
    return _as_mask(
        _COMPARISONS[b.form.mode](wide(b.source()), wide(other)) & b.active(b.form.lanes)
    )


def _narrow_lanes(b: Batch, index: int, layout: int) -> tuple[Array, int]:
    """The source's element in each lane, and the bit of the lane's mask that stands for it."""
    form = b.form
    if form.registers == 2:  # one register's elements match a pair's one to one
        return b.source(index, form.source, form.lanes), 0
    group = max(form.dtype.itemsize // form.source.itemsize, 1)
    first = layout % group
    return b.source(index, form.source)[:, first::group], first * form.source.itemsize


@_kind("Cast", **_BY_LANE)
def _cast(b: Batch) -> Array:
    """In each lane of the wider type, the narrower has the place that the layout names."""
    to, layout, rounding = b.form.dtype, b.form.mode & 3, b.form.mode >> 2
    if rounding > max(RoundMode):
        raise Unsupported("Cast with CAST_HYBRID", b.form.place)
    source, first_bit = _narrow_lanes(b, 0, layout)
    result = convert(source, to, RoundMode(rounding))
    if (wraps := b.steps["scalar"][:, None] != 0).any():
        wrapped = convert(source, DTYPES["int64"], RoundMode(rounding)).astype(to.numpy)
        widens = not is_float(source.dtype) and source.itemsize < to.itemsize
        result = np.where(wraps & np.isfinite(wide(source)) & (not widens), wrapped, result)
    result, lane = np.ascontiguousarray(result), b.form.source.itemsize
    if b.form.registers == 2 or lane <= to.itemsize:
        return b.masked(result, first_bit)
    shift = 8 * to.itemsize * (layout % (lane // to.itemsize))
    return b.masked(result.view(f"u{to.itemsize}").astype(f"u{lane}") << shift)


@_kind("Truncate", **_BY_LANE)
def _truncate(b: Batch) -> Array:
    rounded = convert(b.source(), b.form.dtype, RoundMode(b.form.mode or RoundMode.CAST_RINT))
    return b.masked(rounded.astype(b.form.dtype.numpy))


@_kind("ExpSub", **_BY_LANE, **_SLOW)
def _exp_sub(b: Batch) -> Array:
    (p, first_bit), (q, _) = (_narrow_lanes(b, index, b.form.mode) for index in (0, 1))
    return b.masked(np.exp(wide(p) - wide(q)).astype(b.form.dtype.numpy), first_bit)


@_kind("Arange")
def _arange(b: Batch) -> Array:
    lane = np.arange(b.form.lanes)[:: -1 if b.form.mode else 1].astype(b.form.dtype.numpy)
    counted: Array = b.scalar() + lane
    return counted


@_kind("DuplicateLane", needs=lambda form: (0, form.width if form.mode else 8), moves=True)
def _duplicate_lane(b: Batch) -> Array:
    return b.masked(b.source()[:, [-b.form.mode]])


@_kind("Reduce ReduceDataBlock PairReduceElem", masked=True, **_SLOW)
def _reduce(b: Batch) -> Array:
    """Sums are taken in pairs. The extreme of a whole register is followed by its index."""
    form, x = b.form, b.source(0, b.form.source)
    lanes, to = x.shape[1], form.dtype.numpy
    group = {"Reduce": lanes, "ReduceDataBlock": BLOCK_BYTES // x.itemsize}.get(form.name, 2)
    bounds = (-np.inf, np.inf) if is_float(x.dtype) else (np.iinfo(to).min, np.iinfo(to).max)
    neutral = np.array((0, *bounds)[form.mode]).astype(x.dtype)
    groups = np.where(b.active(lanes), x, neutral).reshape(len(x), -1, group).astype(to)
    if not form.mode:
        while groups.shape[2] > 1:
            groups = groups[..., ::2] + groups[..., 1::2]
        return groups[..., 0]
    index = (np.argmax if form.mode == 1 else np.argmin)(wide(groups), axis=2, keepdims=True)
    extreme = np.take_along_axis(groups, index, 2)[..., 0]
    if form.name != "Reduce":
        return extreme
    return np.hstack([extreme, index[..., 0].astype(f"u{x.itemsize}").view(to)])


@_kind("Histograms", **_SLOW)
def _histograms(b: Batch) -> Array:
    bins = np.arange(128) + 128 * (b.form.mode & 1)
    counted = (np.less_equal if b.form.mode & 2 else np.equal)(b.source(0, BYTE)[..., None], bins)
    counts: Array = (counted & b.active(REGISTER_BYTES)[..., None]).sum(1, np.uint16)
    return counts + b.source(1, DTYPES["uint16"])


@_kind("Interleave", needs=_halved, moves=True)
def _interleave(b: Batch) -> Array:
    both = np.stack([b.source(0), b.source(1)], axis=2)
    return both.reshape(len(both), 2, -1)[:, b.form.mode]


@_kind("DeInterleave", needs=_doubled, moves=True)
def _deinterleave(b: Batch) -> Array:
    return np.hstack([b.source(0), b.source(1)])[:, b.form.mode :: 2]


@_kind("Pack", needs=_doubled, moves=True)
def _pack(b: Batch) -> Array:
    low_halves = b.source()[:, ::2]
    return np.hstack([np.zeros_like(low_halves), low_halves]) if b.form.mode else low_halves


@_kind("UnPack", needs=_halved, moves=True)
def _unpack(b: Batch) -> Array:
    source, lanes = b.source(0, b.form.source), b.form.lanes
    kind = "i" if source.dtype.kind == "i" else "u"
    half = source.view(f"{kind}{source.itemsize}")[:, b.form.mode * lanes :][:, :lanes]
    return half.astype(f"{kind}{2 * source.itemsize}")


@_kind("GatherLanes", moves=True)
def _gather_lanes(b: Batch) -> Array:
    index = b.source(1, b.form.source).astype(np.int64)
    return np.take_along_axis(b.source(), index % b.form.lanes, 1)


@_kind("Squeeze", masked=True, moves=True, **_SLOW)
def _squeeze(b: Batch) -> Array:
    inactive = ~b.active(b.form.lanes)
    return np.take_along_axis(b.masked(b.source()), inactive.argsort(axis=1, kind="stable"), 1)


@_kind("Unsqueeze")
def _unsqueeze(b: Batch) -> Array:
    active = b.active(b.form.lanes)
    before: Array = (active.cumsum(1) - active).astype(b.form.dtype.numpy)
    return before


@_kind("Join", needs=_halved, operations=0, moves=True)
def _join(b: Batch) -> Array:
    """A pair of registers, with the low and the high halves of its elements, as one value."""
    half = DTYPES[f"uint{4 * b.form.dtype.itemsize}"]
    parts = [b.source(index, half, b.form.lanes) for index in (0, 1)]
    return np.stack(parts, axis=2).reshape(len(b.steps), -1)


@_kind("Half", needs=_doubled, operations=0, moves=True)
def _half(b: Batch) -> Array:
    return b.source(0, DTYPES[f"uint{4 * b.form.dtype.itemsize}"])[:, b.form.mode :: 2]


@_kind("LocalMemBar LoadUnAlignPre StoreUnAlignPost")
def _nothing(b: Batch) -> None:
    """Loads and stores take effect whole, and in the order of the source."""
