"""Sorting, largest first. It works on records of 8 B: a score, and its index in the upper half."""

import numpy as np

from cost_models.ops import round_up
from cost_models.socs import BLOCK_BYTES
from tiler.machine.api.entry import FLOATS, UINT32, Arguments, Array, entry, register, wide
from tiler.machine.api.repeats import MAX_REPEATS
from tiler.machine.call import Local
from tiler.machine.faults import Unsupported, require_range
from tiler.machine.instruction import Instruction, Operand, packed
from tiler.modelling.dtypes import DTYPES, DType

_RECORD = DTYPES["uint64"]
_RUN = 32  # records that one repeat sorts
_SORT_WEIGHT, _MERGE_WEIGHT = 8, 16


def _scores(records: Array, dtype: DType) -> Array:
    return records.astype(f"u{dtype.itemsize}").view(dtype.numpy)


def _order(scores: Array) -> Array:
    return np.argsort(-wide(scores), kind="stable")


@entry("Sort32 Sort", _SORT_WEIGHT)
def _sort(a: Arguments) -> Instruction:
    """Sorts each run of 32, or with `isFullSort` merges those too, four at a time."""
    dtype, times = a.src.dtype, a.within("repeatTime", 0, MAX_REPEATS)
    a.takes(dtype, FLOATS)
    shape = (1, times * _RUN) if a.get("isFullSort") else (times, _RUN)
    merges = ((times - 1).bit_length() + 1) // 2 if a.get("isFullSort") else 0
    if merges:
        a.needs_scratch(times * _RUN * 8, times * _RUN * 8)
    operands = [
        packed(a.dst.cast(_RECORD), *shape, access="write"),
        packed(a.src, *shape),
        packed(a.index.cast(UINT32), *shape),
    ]

    def meaning(scores: Array, indices: Array) -> Array:
        records = indices.astype(np.uint64) << 32 | scores.view(f"u{dtype.itemsize}")
        return np.take_along_axis(records, _order(scores), axis=1)

    work = a.vector_work(times * _RUN, 8)._replace(weights=a.weights + (_MERGE_WEIGHT,) * merges)
    return a.instruction(operands, meaning, work)


@entry("MrgSort", _MERGE_WEIGHT)
def _merge(a: Arguments) -> Instruction:
    """Merges two to four sorted lists. It may be told to stop when the first runs out."""
    dtype, times = a.dst.dtype, a.within("repeatTimes", 0, MAX_REPEATS)
    lengths = a.elementLengths[: a.within("validBit", 1, 15).bit_length()]
    require_range("a length of MrgSort", max(lengths), 0, 4095)
    total, stops = sum(lengths), a.ifExhaustedSuspension
    lists = [
        packed(at.cast(_RECORD), times, length)._replace(strides=(8 * total, 8))
        for at, length in zip(a.srcList, lengths, strict=False)
        if length
    ]
    to = packed(a.dst.cast(_RECORD), times * total, access="write")._replace(open_ended=bool(stops))
    counts = packed(register("merged", DTYPES["uint16"]), 4, access="write")
    origins = np.repeat(np.arange(len(lengths)), lengths)

    def meaning(*sources: Array) -> tuple[Array, Array]:
        records = np.concatenate(sources, axis=1)
        order = _order(_scores(records, dtype))
        if stops:
            lasts = np.cumsum([length for length in lengths if length]) - 1
            order = order[:, : np.isin(order[0], lasts).argmax() + 1]
        merged = np.take_along_axis(records, order, axis=1).ravel()
        return merged, np.bincount(origins[order[0]], minlength=4)

    work = a.vector_work(times * total, 8)
    return a.instruction([to, *lists, counts], meaning, work, alignment=(32, 8))


@entry("TopK", _SORT_WEIGHT, _MERGE_WEIGHT, 1, 1)
def _top(a: Arguments) -> Instruction:
    """The first `k` of each sorted row of `n`. Rows of results are padded, unless it `isSmall`."""
    if a.isHasfinish:
        raise Unsupported("TopK with finished rows")
    rows, size, k = a.outter, a.src.dtype.itemsize, a.within("k", 1, a.n)
    a.takes(a.src.dtype, FLOATS)
    if a.inner % _RUN or not a.n <= a.inner <= 4096:
        a.warn("api_range", f"needs rows of a multiple of 32 that hold {a.n}, not of {a.inner}")
    a.needs_scratch(8 * a.inner, 16 * a.inner)

    def results(at: Local) -> Operand:
        step = at.dtype.itemsize
        pitch = round_up(k * step, 1 if a.isSmall else BLOCK_BYTES)
        return Operand(at, (rows, k), (pitch, step), "write")

    operands = [results(a.dst), results(a.dstIndex)]
    operands.append(Operand(a.src, (rows, a.n), (a.inner * size, size)))
    if a.isInitIndex:
        operands.append(Operand(a.index, (rows, a.n), (4 * a.inner * a.isSmall, 4)))

    def meaning(scores: Array, indices: Array | None = None) -> tuple[Array, Array]:
        order = _order(scores if a.isLargest else -scores)[:, :k]
        found = order if indices is None else np.take_along_axis(indices, order, axis=1)
        return np.take_along_axis(scores, order, axis=1), found

    return a.instruction(operands, meaning, a.vector_work(rows * a.inner, 8, rows))


@entry("Extract", 1, 1)
def _extract(a: Arguments) -> Instruction:
    count, dtype = a.within("repeatTime", 0, MAX_REPEATS) * _RUN, a.dst.dtype
    operands = [
        packed(a.dst, count, access="write"),
        packed(a.dstIndex.cast(UINT32), count, access="write"),
        packed(a.src.cast(_RECORD), count),
    ]
    work = a.vector_work(count, 8)
    return a.instruction(operands, lambda records: (_scores(records, dtype), records >> 32), work)
