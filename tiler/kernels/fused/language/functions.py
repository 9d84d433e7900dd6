"""The functions that a formula may call, other than the pointwise ones that the chip is taught.

Each takes the builder and then the call's arguments: terms, tuples of them, dtypes or None.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from tiler.kernels.fused.language.sizes import ONE, ZERO, Dims, Refusal, Size, product
from tiler.kernels.fused.language.terms import (
    FLOAT32,
    FLOATS,
    INT32,
    MAX_RANK,
    POINTWISE,
    Builder,
    Index,
    Term,
    cast,
    number,
)
from tiler.modelling.dtypes import DType


def as_term(value: Any) -> Term:
    if not isinstance(value, Term):
        raise Refusal("a tensor or a number is needed here")
    return value


def as_size(value: Any) -> Size:
    found = as_term(value).number
    if type(found) not in (int, Size):
        raise Refusal("a size is needed here: whole numbers and d0, d1, ... with + - * and // 2")
    return Size.of(found)


def as_integer(value: Any) -> int:
    found = as_term(value).number
    if type(found) is not int:
        raise Refusal("a whole number is needed here")
    return found


def as_dims(b: Builder, value: Any) -> Dims:
    sizes = _listed(value)
    if len(sizes) > MAX_RANK:
        raise Refusal(f"it has {len(sizes)} axes; the limit is {MAX_RANK}")
    return tuple(b.extent(as_size(size)) for size in sizes)


def _listed(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _axes(x: Term, value: Any) -> list[int]:
    """Counted from the end. None stands for all."""
    rank = len(x.shape)
    axes = range(rank) if value is None else [as_integer(axis) for axis in _listed(value)]
    for axis in axes:
        if not -rank <= axis < rank:
            raise Refusal(f"there is no axis {axis} in a shape of {rank} axes")
    found = [axis % rank - rank for axis in axes]
    if len(set(found)) < len(found):
        raise Refusal("an axis is given twice")
    return found


def _pointwise(op: str, b: Builder, *args: Any) -> Term:
    if len(args) != POINTWISE[op].arguments:
        raise Refusal(f"{op} takes {POINTWISE[op].arguments} arguments, not {len(args)}")
    return b.apply(op, *map(as_term, args))


def _reduce(op: str, b: Builder, x: Any, axis: Any = None, keepdims: Any = None) -> Term:
    if keepdims is not None and not as_term(keepdims).number:
        raise Refusal("a reduction always keeps its axes, which leaves the output's bytes the same")
    if op != "sum" and isinstance(axis, Term) and type(axis.number) is not int:
        raise Refusal(f"{op} reduces over an axis; for two values write {op}imum(a, b)")
    return b.reduce(op, as_term(x), _axes(x, axis))


def _mean(b: Builder, x: Any, axis: Any = None, keepdims: Any = None) -> Term:
    x = x if as_term(x).dtype in FLOATS else cast(x, FLOAT32)
    count = product(x.shape[i] for i in _axes(x, axis))
    return b.apply("divide", _reduce("sum", b, x, axis, keepdims), number(count))


def _below_top(b: Builder, x: Any, axis: Any) -> tuple[Term, Any]:
    axis = number(-1) if axis is None else axis
    x = x if as_term(x).dtype in FLOATS else cast(x, FLOAT32)
    return b.apply("subtract", x, _reduce("max", b, x, axis)), axis


def _softmax(b: Builder, x: Any, axis: Any = None) -> Term:
    shifted, axis = _below_top(b, x, axis)
    powers = b.apply("exp", shifted)
    return b.apply("multiply", powers, _reciprocal(b, _reduce("sum", b, powers, axis)))


def _log_softmax(b: Builder, x: Any, axis: Any = None) -> Term:
    shifted, axis = _below_top(b, x, axis)
    total = _reduce("sum", b, b.apply("exp", shifted), axis)
    return b.apply("subtract", shifted, b.apply("log", total))


def _reciprocal(b: Builder, x: Any) -> Term:
    return b.apply("divide", number(1), as_term(x))


def _clip(b: Builder, x: Any, min: Any = None, max: Any = None) -> Term:
    for op, bound in (("maximum", min), ("minimum", max)):
        x = x if bound is None else _pointwise(op, b, x, bound)
    return as_term(x)


def _transpose(b: Builder, x: Any, *order: Any, axes: Any = None) -> Term:
    rank = len(as_term(x).shape)
    given = axes if not order else order[0] if len(order) == 1 else order
    taken = _axes(x, given) if given is not None else _axes(x, None)[::-1]
    if len(taken) != rank:
        raise Refusal(f"it needs all {rank} axes in their new order")
    indices = [Index(axis=taken.index(axis) - rank) for axis in range(-rank, 0)]
    return b.view(x, tuple(x.shape[axis] for axis in taken), indices)


def _concat(b: Builder, parts: Any, axis: Any = None) -> Term:
    if not isinstance(parts, tuple) or not parts:
        raise Refusal("write its parts in brackets, as in concat((a, b), -1)")
    terms = [as_term(part) for part in parts]
    return b.concat(terms, _axes(terms[0], number(0 if axis is None else as_integer(axis)))[0])


def _arange(b: Builder, stop: Any) -> Term:
    return Term("arange", (), (b.extent(as_size(stop)),), INT32)


def _triangle(op: str, b: Builder, x: Any, k: Any = None) -> Term:
    if len(as_term(x).shape) < 2:
        raise Refusal("it needs two axes")
    rows, columns = (_arange(b, number(size)) for size in x.shape[-2:])
    rows = subscript(b, rows, (slice(None), None))
    diagonal = rows if k is None else _pointwise("add", b, rows, k)
    return b.apply("where", b.apply(op, columns, diagonal), x, number(False))


def _full(b: Builder, shape: Any, value: Any, dtype: Any = None) -> Term:
    return b.broadcast(
        as_term(value) if dtype is None else _astype(b, value, dtype), as_dims(b, shape)
    )


def _astype(_: Builder, x: Any, dtype: Any) -> Term:
    if not isinstance(dtype, DType):
        raise Refusal("a dtype is needed here, such as float32")
    return cast(as_term(x), dtype)


def subscript(b: Builder, x: Term, keys: tuple[Any, ...]) -> Term:
    """`x[keys]`, where a key is a slice of terms, a term, None or Ellipsis."""
    spare = len(x.shape) - sum(key is not None and key is not ... for key in keys)
    if spare < 0 or keys.count(...) > 1:
        raise Refusal(f"these are too many indices for {len(x.shape)} axes")
    at = keys.index(...) if ... in keys else len(keys)
    keys = (*keys[:at], *[slice(None)] * spare, *keys[at + 1 :])
    rank = sum(key is None or isinstance(key, slice) for key in keys)
    shape: list[Size] = []
    indices: list[Index] = []
    for key in keys:
        if key is None:
            shape.append(ONE)
            continue
        size = x.shape[len(indices)]
        if isinstance(key, slice):
            start = ZERO if key.start is None else _position(b, key.start, size)
            stop = size if key.stop is None else _position(b, key.stop, size)
            step = 1 if key.step is None else as_integer(key.step)
            if step < 1:
                raise Refusal("a step must be 1 or more, since the chip copies forwards only")
            b.require(stop, size, "the slice ends at {}, past the axis of {}")
            indices.append(Index(start, len(shape) - rank, step))
            shape.append(b.extent((stop - start + (step - 1)) // step))
        else:
            start = _position(b, key, size)
            b.require(start, size - 1, "the index {} is past the last, which is {}")
            indices.append(Index(start))
    return b.view(x, tuple(shape), indices)


def _position(b: Builder, value: Any, size: Size) -> Size:
    position = as_size(value)
    if position.terms and all(times < 0 for _, times in position.terms):
        position += size
    if position.axis is None:
        b.require(ZERO, position, "an axis starts at {}, so there is no index {}")
    return position


FUNCTIONS: dict[str, Callable[..., Term]] = {
    **{op: partial(_pointwise, op) for op in POINTWISE},
    **{op: partial(_reduce, op) for op in ("sum", "max", "min")},
    "mean": _mean,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "reciprocal": _reciprocal,
    "rsqrt": lambda b, x: _reciprocal(b, _pointwise("sqrt", b, x)),
    "square": lambda b, x: _pointwise("multiply", b, x, x),
    "relu": lambda b, x: _pointwise("maximum", b, x, number(0)),
    "silu": lambda b, x: _pointwise("multiply", b, x, _pointwise("sigmoid", b, x)),
    "clip": _clip,
    "transpose": _transpose,
    "broadcast_to": lambda b, x, shape: b.broadcast(as_term(x), as_dims(b, shape)),
    "concat": _concat,
    "concatenate": _concat,
    "arange": _arange,
    "tril": partial(_triangle, "less_equal"),
    "triu": partial(_triangle, "greater_equal"),
    "full": _full,
    "astype": _astype,
}
