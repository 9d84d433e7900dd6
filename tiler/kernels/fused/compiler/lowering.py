"""Moves slices and transposes into the loads, cuts the space at each concat, and merges axes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tiler.kernels.fused.compiler.arithmetic import ARITHMETIC, CONDITIONS, wrapped
from tiler.kernels.fused.compiler.nodes import (
    Access,
    Mask,
    Node,
    compare,
    convert,
    filled,
    node,
    ordered,
    rounded,
    select,
)
from tiler.kernels.fused.language.parser import Formula
from tiler.kernels.fused.language.sizes import ONE, ZERO, Dims, Refusal, Size, product, strides_of
from tiler.kernels.fused.language.terms import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT32,
    INT64,
    REDUCTIONS,
    UINT8,
    Index,
    Term,
    promoted,
)
from tiler.modelling.dtypes import DTYPES, DType

MAX_CALLS = 250
MAX_PARTS = 32
_REDUCING_CALLS = {"sum": "Add", "max": "Max", "min": "Min"}
_STAYS_IN_RANGE = {"where", "maximum", "minimum", "sign", "floor", "ceil", "round", "trunc"}

Indices: TypeAlias = tuple[Index, ...]


class Part(NamedTuple):
    """A box of the space in which each concat gives just one of its arguments."""

    extents: Dims
    stores: tuple[tuple[Access, Node], ...]

    @property
    def nodes(self) -> list[Node]:
        return ordered((value for _, value in self.stores), MAX_CALLS)

    @property
    def accesses(self) -> list[Access]:
        return [n.access for n in self.nodes if n.access] + [access for access, _ in self.stores]


class Axis(NamedTuple):
    """Neighbouring axes that every operand walks as one. Strides are those of the `last`."""

    last: int
    reduced: bool
    extents: Dims  # in each part


class Lowered(NamedTuple):
    parts: tuple[Part, ...]
    axes: tuple[Axis, ...]

    @property
    def words(self) -> int:
        """2 where elements of 8 bytes are moved as pairs of 32-bit words, and else 1."""
        return self.parts[0].extents[-1].constant or 1


class _Split(Exception):
    """The box meets a concat: it must be cut along `axis` into pieces of these extents."""

    def __init__(self, axis: int, extents: Dims) -> None:
        self.axis, self.extents = axis, extents


def lower(formula: Formula) -> Lowered:
    parts = _all_parts(formula, words=1)
    values = [value for part in parts for _, value in part.stores]
    if all(value.op == "Load" and value.dtype.itemsize == 8 for value in values):
        parts = _all_parts(formula, words=2)  # no vector call moves 8-byte elements
    return Lowered(parts, _merged(parts, {axis % len(formula.space) for axis in formula.reduced}))


def _all_parts(formula: Formula, words: int) -> tuple[Part, ...]:
    parts: list[Part] = []
    calls = 0
    for part in _parts(formula, (ZERO,) * len(formula.space), formula.space, words):
        parts.append(part)
        calls += len(part.nodes)
        if len(parts) > MAX_PARTS:
            raise Refusal(f"its concats make over {MAX_PARTS} parts; split it in two kernels")
        if calls > MAX_CALLS:
            raise Refusal(f"it needs over {MAX_CALLS} vector calls; split it in two kernels")
    return tuple(parts)


def _parts(formula: Formula, starts: Dims, extents: Dims, words: int) -> Iterator[Part]:
    try:
        yield _Box(starts, extents, words).part(formula)
    except _Split as split:
        if formula.reduced:
            raise Refusal("a formula that reduces cannot concat; split it in two kernels") from None
        axis, start = split.axis, starts[split.axis]
        for extent in split.extents:
            box = _with(starts, axis, start), _with(extents, axis, extent)
            yield from _parts(formula, *box, words)
            start += extent


def _with(sizes: Dims, axis: int, size: Size) -> Dims:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def _carrier(dtype: DType) -> DType:
    """What values of `dtype` are computed in."""
    return FLOAT32 if dtype in FLOATS or dtype is BOOL else INT32


def _stored_as(dtype: DType) -> DType:
    return UINT8 if dtype is BOOL else dtype


class _Box:
    """Lowers terms for one part. Each is asked for `at` the indices at which the box reads it.

    Every access gets one more axis than the space, over the `words` of an element.
    """

    def __init__(self, starts: Dims, extents: Dims, words: int) -> None:
        self.extents, self.words = extents, words
        self.whole = tuple(Index(start, axis) for axis, start in enumerate(starts))
        self.known: dict[tuple[Term, Indices], Node] = {}

    def part(self, formula: Formula) -> Part:
        stores = []
        for output, term in zip(formula.outputs, formula.results, strict=True):
            at = _aligned(term, self.whole)
            value = self.value(term, at)
            if self.words == 1:
                value = convert(value, _stored_as(output.dtype))
            stores.append((self.access(output.name, output.shape, at), value))
        return Part((*self.extents, Size.of(self.words)), tuple(stores))

    def access(self, tensor: str, shape: Dims, at: Indices) -> Access:
        offset, strides = ZERO, [ZERO] * len(self.extents)
        for (start, axis, step), stride in zip(at, strides_of(shape), strict=True):
            offset += start * stride * self.words
            if axis is not None:
                strides[axis] += stride * step * self.words
        return Access(tensor, offset, (*strides, ONE))

    def value(self, term: Term, at: Indices) -> Node:
        """In the dtype in which it is stored, or in the one in which it is computed."""
        if (term, at) not in self.known:
            if len(self.known) > 8 * MAX_CALLS:
                raise Refusal(f"it needs over {MAX_CALLS} vector calls; split it in two kernels")
            self.known[term, at] = self._lowered(term, at)
        return self.known[term, at]

    def argument(self, term: Term, at: Indices, dtype: DType) -> Node:
        if term.op == "number" and (dtype is FLOAT32 or term.dtype is not FLOAT32):
            return filled(term.detail, dtype)
        return convert(self.value(term, _aligned(term, at)), dtype)

    def _lowered(self, term: Term, at: Indices) -> Node:
        carrier = _carrier(term.dtype)
        match term.op:
            case "input":
                dtype = _stored_as(term.dtype) if self.words == 1 else DTYPES["uint32"]
                return node("Load", dtype, access=self.access(term.detail, term.shape, at))
            case "number":
                return filled(term.detail, carrier)
            case "arange":
                start, axis, step = at[0]
                index = node(
                    "Index", INT32, access=self.access("", term.shape, (Index(axis=axis),))
                )
                return index * step if start == ZERO else index * step + filled(start, INT32)
            case "broadcast":
                return self.value(term.args[0], _aligned(term.args[0], at))
            case "view":
                return self.value(term.args[0], tuple(_through(i, at) for i in term.detail))
            case "concat":
                piece, at = self._piece(term, at)
                alike = piece.dtype is term.dtype
                return self.value(piece, at) if alike else self.argument(piece, at, carrier)
            case "cast":
                return self._cast(term.args[0], at, term.dtype)
            case "where":
                a, b = (self.argument(arm, at, carrier) for arm in term.args[1:])
                return _in_range(select(self._mask(term.args[0], at), a, b), term)
        if term.op in CONDITIONS:
            return select(self._mask(term, at), filled(1, FLOAT32), 0)
        if term.op in REDUCTIONS:
            at = tuple(self.whole[i] if i in term.detail else x for i, x in enumerate(at, -len(at)))
            summand = self.argument(term.args[0], at, carrier)
            return node("Reduce", carrier, summand, mode=_REDUCING_CALLS[term.op])
        arguments = (self.argument(argument, at, carrier) for argument in term.args)
        return _in_range(ARITHMETIC[term.op](*arguments), term)

    def _mask(self, term: Term, at: Indices) -> Mask:
        """Where `term` is not zero."""
        at = _aligned(term, at)
        if term.op == "logical_not":
            return ~self._mask(term.args[0], at)
        if term.op in CONDITIONS:
            carrier = _carrier(promoted(term.args))
            return CONDITIONS[term.op](*(self.argument(a, at, carrier) for a in term.args))
        value = self.value(term, at)
        narrow = value.dtype.itemsize == 1 or value.dtype is FLOAT16
        wide = FLOAT32 if value.dtype is INT64 else _carrier(term.dtype)
        return compare("NE", convert(value, FLOAT16 if narrow else wide), 0)

    def _cast(self, term: Term, at: Indices, dtype: DType) -> Node:
        if dtype is BOOL:
            if term.dtype is BOOL:
                return self.value(term, at)
            return select(self._mask(term, at), filled(1, FLOAT32), 0)
        if dtype in FLOATS:
            if term.op == "number":
                return convert(filled(term.detail, FLOAT32), dtype)
            return convert(self.value(term, at), dtype)
        value = self.value(term, at)
        if term.dtype is BOOL or (term.dtype, dtype) == (UINT8, DTYPES["int16"]):
            return convert(value, INT32)
        if dtype is INT64 and term.dtype in FLOATS:
            return rounded(convert(value, FLOAT32), "TRUNC", INT64)
        return wrapped(convert(value, INT32), dtype)

    def _piece(self, term: Term, at: Indices) -> tuple[Term, Indices]:
        """The argument of a concat that the box lies in."""
        along = term.detail % len(at)
        start, axis, step = at[along]
        extent = ONE if axis is None else self.extents[axis]
        sizes = tuple(piece.shape[along] for piece in term.args)
        begin = ZERO
        for piece, size in zip(term.args, sizes, strict=True):
            inside = (start - begin, begin + size - start - (extent - 1) * step - 1)
            if all(times >= 0 for gap in inside for _, times in gap.terms):
                index = Index(start - begin, axis, step)
                return piece, _aligned(piece, (*at[:along], index, *at[along + 1 :]))
            begin += size
        if axis is None or start != ZERO or step != 1 or extent != begin:
            raise Refusal("a slice or another concat cuts across the parts of a concat")
        raise _Split(axis, sizes)


def _in_range(result: Node, term: Term) -> Node:
    """Wraps an integer round, unless it is sure to fit its dtype."""
    numbers = [argument.number for argument in term.args if argument.op == "number"]
    small = all(isinstance(number, int) and 0 <= number < 128 for number in numbers)
    if result.dtype is not INT32 or (term.op in _STAYS_IN_RANGE and small):
        return result
    return wrapped(result, term.dtype)


def _aligned(term: Term, at: Indices) -> Indices:
    """The indices at which a broadcast reads `term`."""
    own = zip(term.shape, at[len(at) - len(term.shape) :], strict=True)
    return tuple(Index() if size == ONE else index for size, index in own)


def _through(index: Index, at: Indices) -> Index:
    if index.axis is None:
        return index
    start, axis, step = at[index.axis]
    return Index(index.start + start * index.step, axis, index.step * step)


def _merged(parts: Sequence[Part], reduced: set[int]) -> tuple[Axis, ...]:
    accesses = [part.accesses for part in parts]

    def joins(outer: Axis, inner: Axis) -> bool:
        return outer.reduced == inner.reduced and all(
            access.strides[outer.last] == access.strides[inner.last] * extent
            for extent, of_part in zip(inner.extents, accesses, strict=True)
            for access in of_part
        )

    every = zip(*(part.extents for part in parts), strict=True)
    *found, unit = [Axis(i, i in reduced, extents) for i, extents in enumerate(every)]
    found = [axis for axis in found if set(axis.extents) != {ONE}]
    # A store needs an axis along which it is contiguous, if only one of a single element.
    apart = any(
        found and store.strides[found[-1].last] not in (ZERO, ONE)
        for part in parts
        for store, _ in part.stores
    )
    axes: list[Axis] = []
    for axis in [*found, unit] if apart or not found or unit.extents[0] != ONE else found:
        if axes and joins(axes[-1], axis):
            extents = map(product, zip(axes.pop().extents, axis.extents, strict=True))
            axis = axis._replace(extents=tuple(extents))
        axes.append(axis)
    return tuple(axes)
