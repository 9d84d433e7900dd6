"""Sums and extremes: of a whole tensor, of each repeat, block or pair, and along an axis."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from cost_models.ops import ceil_div, round_up
from cost_models.socs import BLOCK_BYTES, REGISTER_BYTES
from cost_models.trace import Pipe
from tiler.machine.api.entry import FLOATS, Arguments, Array, entry, register, wide
from tiler.machine.api.repeats import Repeats
from tiler.machine.faults import Unsupported
from tiler.machine.instruction import Instruction, Offsets, Operand, packed

# These calls hand their result through the scalar unit, with flags of their own.
_THROUGH_SCALAR: tuple[tuple[Pipe, Pipe], ...] = (
    ("scalar", "vector"),
    ("vector", "scalar"),
    ("mte3", "scalar"),
)
_NEUTRAL = {"Sum": 0.0, "Max": -np.inf, "Min": np.inf}
_FIND = {"Max": np.argmax, "Min": np.argmin}
_WHOLE_REPEAT = 3.5  # the weight of a reduction across a repeat's lanes


class Order(IntEnum):
    VALUE_INDEX = 0
    INDEX_VALUE = 1
    ONLY_VALUE = 2
    ONLY_INDEX = 3


def _with_index(values: Array, indices: Array) -> Array:
    """Pairs of a value and its index, which is stored as an integer in the value's own width."""
    bits = f"u{values.itemsize}"
    return np.stack([values.view(bits), indices.astype(bits)], axis=-1).view(values.dtype)


@entry("ReduceSum ReduceMax ReduceMin", _WHOLE_REPEAT)
def _reduce(a: Arguments) -> Instruction:
    if "pattern" in a:
        return _reduce_axis(a)
    dtype, kind, indexed = a.src.dtype, a.op[-3:], bool(a.get("calIndex"))
    a.takes(dtype, FLOATS)
    repeats = Repeats(a, dtype.itemsize, most=1 << 16)
    operands = [packed(a.dst, 1 + indexed, access="write"), repeats.operand("src")]
    # The count form of ReduceSum adds up in a register. The rest keep a result for each repeat.
    if "tmp" in a and repeats.times > 1 and not (kind == "Sum" and "count" in a):
        partial = repeats.times * (1 if kind == "Sum" else 2)
        operands.append(packed(a.tmp.cast(dtype), partial, access="scratch"))
    operands.append(
        packed(register("sum" if kind == "Sum" else "extreme", dtype), 1, access="write")
    )

    def meaning(values: Array) -> tuple[Array, Array]:
        if kind == "Sum":
            return (np.asarray(wide(values).sum()),) * 2
        flat = values.ravel()
        at = _FIND[kind](wide(flat), keepdims=True)
        return (
            _with_index(flat[at], repeats.positions.flat[at])[0] if indexed else flat[at]
        ), flat[at]

    # The 950 stores the sum of no elements too, which is 0.
    elements = max(repeats.elements, kind == "Sum" and a.soc.architecture == 3510)
    work = a.vector_work(elements, dtype.itemsize, 1 if len(operands) == 3 else 2)
    alignment = dtype.itemsize, BLOCK_BYTES
    return a.instruction(operands, meaning, work, syncs=_THROUGH_SCALAR, alignment=alignment)


def _grouped(repeats: Repeats, size: int, kind: str) -> tuple[Offsets, Callable[[Array], Array]]:
    """The groups of `size` lanes that have an active lane, and a function to make each a row."""
    if repeats.count is None and isinstance(repeats.active, range):
        if size == repeats.width:
            return np.arange(repeats.times), wide
        if len(repeats.active) == repeats.width:
            return np.arange(repeats.elements // size), lambda x: wide(x).reshape(-1, size)
    group, lane = np.divmod(repeats.positions.ravel(), size)
    groups, row = np.unique(group, return_inverse=True)

    def rows(values: Array) -> Array:
        table = np.full((len(groups), size), _NEUTRAL[kind], np.float32)
        table[row, lane] = values.ravel()
        return table

    return groups, rows


def _scattered(a: Arguments, lanes: Offsets) -> Operand:
    to = packed(a.dst, int(lanes.max()) + 1, access="write")
    return to if np.array_equal(lanes, np.arange(to.shape[0])) else to._replace(lanes=lanes)


@entry("WholeReduceSum WholeReduceMax WholeReduceMin RepeatReduceSum", _WHOLE_REPEAT)
def _reduce_repeats(a: Arguments) -> Instruction:
    """One result for each repeat. The result of all repeats goes to a register."""
    dtype, kind, size = a.src.dtype, a.op[-3:], a.src.dtype.itemsize
    a.takes(dtype, FLOATS)
    repeats = Repeats(a, size)
    if not repeats.elements:
        return a.nothing()
    order = Order.ONLY_VALUE if kind == "Sum" else Order(a.get("order", 0))
    width = {Order.ONLY_VALUE: 1, Order.ONLY_INDEX: 4 // size}.get(order, 2)
    groups, rows = _grouped(repeats, repeats.width, kind)
    stride = a.within("dstRepStride", 0, 65535, 1)
    to = _scattered(a, np.add.outer(groups * stride * width, np.arange(width)).ravel())
    held = (
        packed(register("sum", dtype), 1)
        if kind == "Sum"
        else packed(register("extreme", dtype), 2)
    )

    def meaning(values: Array) -> tuple[Array, Array]:
        table = rows(values)
        if kind == "Sum":
            sums = table.sum(axis=1)
            return sums, sums.sum()
        at = _FIND[kind](table, axis=1)
        best = table[np.arange(len(table)), at]
        pairs, top = _with_index(best.astype(dtype.numpy), at), _FIND[kind](best, keepdims=True)
        overall = _with_index(pairs[top, 0], groups[top] * repeats.width + at[top])[0]
        if order == Order.ONLY_INDEX:
            return at.astype(np.uint32).view(dtype.numpy), overall
        return (pairs, pairs[:, ::-1], pairs[:, 0])[order].ravel(), overall

    operands = [to, repeats.operand("src"), held._replace(access="write")]
    work = a.vector_work(repeats.elements, size)
    return a.instruction(operands, meaning, work, alignment=(width * size, BLOCK_BYTES))


@entry("BlockReduceSum BlockReduceMax BlockReduceMin PairReduceSum", 0.65)
def _reduce_parts(a: Arguments) -> Instruction:
    """One result for each block or pair. `dstRepStride` counts the results of whole repeats."""
    kind, size = a.op[-3:], a.src.dtype.itemsize
    a.takes(a.src.dtype, FLOATS)
    repeats, part = Repeats(a, size), 2 if a.op == "PairReduceSum" else BLOCK_BYTES // size
    if not repeats.elements:
        return a.nothing()
    groups, rows = _grouped(repeats, part, kind)
    in_repeat = repeats.width // part
    turn, lane = np.divmod(groups, in_repeat)
    to = _scattered(a, turn * a.within("dstRepStride", 0, 65535, 1) * in_repeat + lane)
    reduce = _ALONG[kind]
    return a.instruction(
        [to, repeats.operand("src")],
        lambda values: reduce(rows(values), axis=1),
        a.vector_work(repeats.elements, size)._replace(
            weights=(_WHOLE_REPEAT,) if part > 8 else a.weights
        ),
        alignment=(min(in_repeat * size, BLOCK_BYTES), BLOCK_BYTES),
    )


_ALONG: dict[str, Callable[..., Array]] = {
    "Sum": np.sum,
    "Max": np.max,
    "Min": np.min,
    "Mean": np.mean,
    "Prod": np.prod,
    "Any": np.max,
    "All": np.min,
}


@entry("ReduceMean ReduceProd ReduceAny ReduceAll", 1, 1)
def _reduce_axis(a: Arguments) -> Instruction:
    """The library's form. `pattern` is the axis of a matrix whose rows are padded to 32 B."""
    if a.pattern not in (0, 1):
        raise Unsupported(f"{a.op} with a pattern other than AR and RA")
    size, (rows, columns) = a.src.dtype.itemsize, a.srcShape
    pitch = round_up(columns * size, BLOCK_BYTES)
    source = Operand(a.src, (rows, columns), (pitch, size))
    if not a.get("isReuseSource"):
        halved = ceil_div(rows, 2) * pitch if a.pattern == 0 else rows * REGISTER_BYTES
        a.needs_scratch(BLOCK_BYTES * (a.pattern == 0 or pitch > REGISTER_BYTES), halved)
    to = packed(a.dst, rows if a.pattern else columns, access="write")
    reduce, axis = _ALONG[a.op.removeprefix("Reduce")], a.pattern
    # It folds with Add and its kin, and only then reduces across lanes, if at all.
    calls = ceil_div(pitch, REGISTER_BYTES) if axis else max(rows - 1, 1).bit_length()
    lanes = int(rows * _WHOLE_REPEAT * REGISTER_BYTES) // size * axis
    work = a.vector_work(rows * columns and rows * columns + lanes, size, calls)._replace(
        weights=(1,)
    )
    return a.instruction([to, source], lambda x: reduce(wide(x), axis=axis), work)


@entry("Sum Mean", _WHOLE_REPEAT)
def _reduce_rows(a: Arguments) -> Instruction:
    """Of the first `n` in each of `outter` rows of `inner`."""
    size, reduce = a.src.dtype.itemsize, _ALONG[a.op]
    a.takes(a.src.dtype, FLOATS)
    if a.inner * size % BLOCK_BYTES or a.n > a.inner:
        a.warn("api_range", f"needs rows of whole blocks that hold n = {a.n}, not of {a.inner}")
    turns = ceil_div(a.n * size, REGISTER_BYTES)
    partial = a.outter * round_up(turns * size, BLOCK_BYTES) * (turns > 1)
    a.needs_scratch(partial, partial)
    operands = [
        packed(a.dst, a.outter, access="write"),
        Operand(a.src, (a.outter, a.n), (a.inner * size, size)),
    ]
    work = a.vector_work(
        a.outter * turns * REGISTER_BYTES // size, size, a.outter if turns > 1 else 1
    )
    return a.instruction(operands, lambda x: reduce(wide(x), axis=1), work)


@entry("CumSum")
def _cumulative_sum(a: Arguments) -> Instruction:
    size, axis, shape = a.src.dtype.itemsize, int(a.isLastAxis), (a.outter, a.inner)
    a.takes(a.src.dtype, FLOATS)
    if a.inner * size % BLOCK_BYTES:
        a.warn("api_range", f"needs rows of whole blocks, not of {a.inner} elements")
    # It adds row to row, so for the last axis it transposes 16 rows at a time, there and back.
    a.needs_scratch(2 * 16 * a.inner * size * axis, 2 * 16 * a.inner * size)
    operands = [packed(a.dst, *shape, access="write"), packed(a.src, *shape)]
    operands += [packed(a.lastRow, a.inner, access="write")] * bool(a.outputLastRow)

    def meaning(values: Array) -> Array | tuple[Array, Array]:
        sums = np.cumsum(wide(values), axis)
        return (sums, sums[-1]) if a.outputLastRow else sums

    work = a.vector_work(a.outter * a.inner * (1 + 2 * axis), 4, shape[axis])
    return a.instruction(operands, meaning, work)
