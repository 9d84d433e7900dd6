"""Sorting, largest first. It works on records of 8 B: a score, and its index in the upper half."""

import numpy as np

from tiler.machine.api.entry import FLOATS, UINT32, Arguments, Array, entry, register, wide
from tiler.machine.api.repeats import MAX_REPEATS
from tiler.machine.instruction import Instruction, packed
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
