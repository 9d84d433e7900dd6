"""What a formula gives in NumPy, in float64, and how far float32 arithmetic may be from that.

Each value carries a bound on its error, so a check is tight where the formula is well
conditioned, and lets either side pass where rounding decides a comparison or a `floor`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiler.kernels.fused.language.parser import Formula
from tiler.kernels.fused.language.sizes import Size
from tiler.kernels.fused.language.terms import (
    BFLOAT16,
    BOOL,
    COMPUTABLE,
    FLOAT16,
    FLOAT32,
    FLOATS,
    POINTWISE,
    REDUCTIONS,
    Term,
    promoted,
    walk,
)
from tiler.modelling.dtypes import DType

_ROUNDING = {FLOAT32: 2.0**-23, FLOAT16: 2.0**-10, BFLOAT16: 2.0**-7}
_TINY = {FLOAT32: 2.0**-126, FLOAT16: 2.0**-24, BFLOAT16: 2.0**-126}
_EPSILON = _ROUNDING[FLOAT32]
_EXACT = {"negative", "abs", "sign", "floor", "ceil", "round", "trunc", "maximum", "minimum"}
_ROUNDED_ONCE = frozenset(["add", "subtract", "multiply", "divide", "sqrt"])
# These subtract numbers near 1, so their error does not shrink with the result.
_ABSOLUTE = frozenset(["log", "log2", "sin", "cos", "tanh", "erf", "gelu", "gelu_tanh"])


class Bounded(NamedTuple):
    value: Any
    error: Any = 0.0


def evaluate(
    formula: Formula, shape: Sequence[int], inputs: Mapping[str, NDArray[Any]]
) -> list[Bounded]:
    """Each output, before its last rounding. The error allows for that rounding."""
    terms = walk(formula.results)
    last_use = {argument: term for term in terms for argument in term.args}
    values: dict[Term, Bounded] = {}
    with np.errstate(all="ignore"):
        for term in terms:
            extents = tuple(size.value(shape) for size in term.shape)
            if term.op == "input":
                values[term] = Bounded(_widened(inputs[term.detail].reshape(extents), term.dtype))
            else:
                values[term] = _value(term, [values[a] for a in term.args], extents, shape)
            for argument in set(term.args).difference(formula.results):
                if last_use[argument] is term:
                    del values[argument]
        return [_stored(values[term], term.dtype) for term in formula.results]


def accepted(got: NDArray[Any], wanted: Bounded, dtype: DType) -> NDArray[Any]:
    """`got` where it is within the bound, and elsewhere the value that it should have."""
    exact = np.ravel(wanted.value).astype(dtype.numpy)
    if dtype not in COMPUTABLE:
        return exact
    error = np.ravel(np.broadcast_to(wanted.error, np.shape(wanted.value)))
    wide, rounded = got.astype(float), exact.astype(float)
    near = (np.abs(wide - np.ravel(wanted.value)) <= error) & (error > 0)
    if dtype in FLOATS:
        near |= (wide == rounded) | (np.isnan(wide) & np.isnan(rounded))
    return np.where(near | (error == np.inf), got, exact)


def _widened(values: Any, dtype: DType) -> Any:
    if dtype not in COMPUTABLE:
        return values
    return np.asarray(values).astype(float if dtype in FLOATS else np.int64)


def _stored(x: Bounded, dtype: DType) -> Bounded:
    if dtype not in FLOATS or not np.any(x.error):
        return x
    return Bounded(x.value, x.error + _rounding(x.value, dtype))


def _rounding(value: Any, dtype: DType) -> Any:
    return np.where(np.isfinite(value), np.abs(value) * _ROUNDING[dtype] + _TINY[dtype], 0)


def _value(term: Term, args: list[Bounded], extents: tuple[int, ...], shape: Any) -> Bounded:
    match term.op:
        case "number":
            value = term.detail.value(shape) if isinstance(term.detail, Size) else term.detail
            return Bounded(
                _widened(np.float32(value) if term.dtype in FLOATS else value, term.dtype)
            )
        case "arange":
            return Bounded(np.arange(extents[0]))
        case "broadcast":
            return Bounded(*(np.broadcast_to(part, extents) for part in args[0]))
        case "view":
            grid = np.indices(extents, sparse=True)
            at = tuple(
                start.value(shape) + (0 if axis is None else step * grid[axis])
                for start, axis, step in term.detail
            )
            whole = np.broadcast_arrays(*args[0])
            return Bounded(*(np.broadcast_to(part[at], extents) for part in whole))
        case "concat":
            parts = zip(*(np.broadcast_arrays(*arg) for arg in args), strict=True)
            return Bounded(*(np.concatenate(part, term.detail) for part in parts))
        case "cast":
            return _spread(lambda x: _converted(x, term.dtype), args)
    if term.op in REDUCTIONS:
        return _reduced(term, *np.broadcast_arrays(*args[0]))
    return _pointwise(term, args)


def _converted(value: Any, dtype: DType) -> Any:
    """A cast, or an integer's wrapping round."""
    value = np.asarray(value)
    if dtype not in FLOATS and dtype is not BOOL:
        value = value.astype(np.int64)
    elif dtype in FLOATS:
        value = value.astype(np.float32)
    return _widened(value.astype(dtype.numpy), dtype)


def _reduced(term: Term, value: Any, error: Any) -> Bounded:
    def over_axes(op: str, values: Any) -> Any:
        return REDUCTIONS[op](values, term.detail, keepdims=True)

    result = over_axes(term.op, value)
    if term.op != "sum":
        return Bounded(result, over_axes("max", error))
    if term.dtype not in FLOATS:
        return Bounded(_converted(result, term.dtype), over_axes("sum", error))
    # Roundings add up like a random walk, in whatever order a kernel takes the elements.
    growth = 2 + (value.size // result.size) ** 0.5 / 4
    return Bounded(result, over_axes("sum", error + growth * _rounding(value, FLOAT32)))


def _pointwise(term: Term, args: list[Bounded]) -> Bounded:
    numpy, floats = POINTWISE[term.op].numpy, term.dtype in FLOATS
    in_floats = floats or promoted(term.args) in FLOATS

    def function(*values: Any) -> Any:
        result = numpy(*(np.asarray(v, float if in_floats else np.int64) for v in values))
        if floats:  # float32 overflows first
            return np.where(np.abs(result) > np.finfo(np.float32).max, result * np.inf, result)
        return _converted(result, term.dtype)

    if term.op == "where":
        (condition, doubt), a, b = args
        error = np.where(condition, a.error, b.error)
        if np.any(doubt):
            either = np.nan_to_num(np.abs(a.value - b.value), nan=np.inf) + a.error + b.error
            error = np.where(np.abs(condition) <= doubt, np.maximum(either, error), error)
        return Bounded(function(condition, a.value, b.value), error)
    if in_floats:  # an integer past 2^24 is rounded on its way in
        args = [
            arg if given.dtype in FLOATS else Bounded(arg.value, arg.error + _lost(arg.value))
            for arg, given in zip(args, term.args, strict=True)
        ]
    value, error = _spread(function, args)
    if term.op in ("floor_divide", "remainder", "fmod"):  # of integers, so undefined for 0
        error = np.where(args[1].value == 0, np.inf, error)
    if term.op in ("equal", "not_equal"):
        reach = args[0].error + args[1].error
        error = 1.0 * ((np.abs(args[0].value - args[1].value) <= reach) & (reach > 0))
    if floats and term.op not in _EXACT:
        error = error + _rounding(value, FLOAT32) * (1 if term.op in _ROUNDED_ONCE else 32)
        if term.op in _ABSOLUTE:
            size = np.abs(args[0].value) if term.op[:3] in ("gel", "sin", "cos") else 0
            error = error + 4 * _EPSILON * (1 + np.nan_to_num(size, posinf=0))
    return Bounded(value, error)


def _lost(value: Any) -> Any:
    return np.abs(np.asarray(value).astype(np.float32).astype(float) - value)


def _spread(function: Any, args: list[Bounded]) -> Bounded:
    """`function` of the values, and how far it moves as each goes to the ends of its bound."""
    values = [arg.value for arg in args]
    result = function(*values)
    total: Any = 0.0
    for i, (value, error) in enumerate(args):
        if np.any(error):
            moves = []
            for end in (value - error, value + error):
                moved = function(*values[:i], end, *values[i + 1 :])
                same = (moved == result) | (np.isnan(moved) & np.isnan(result))
                moves.append(np.where(same, 0, np.abs(moved - result)))
            move = np.where(error == np.inf, np.inf, np.maximum(*moves))
            total = total + np.where(np.isnan(move), np.inf, move)
    return Bounded(result, total)
