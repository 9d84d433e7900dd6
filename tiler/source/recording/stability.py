"""Runs a launch again with other leftovers and its cores in reverse. No output may change."""

from bisect import bisect_left
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from tiler.source.recording.checks import Checked
from tiler.source.recording.coverage import is_left_to_caller
from tiler.source.recording.footprints import WRITES
from tiler.source.recording.launching import Conditions, Job, record
from tiler.source.recording.log import Found, Log, found
from tiler.source.recording.steps import Buffer
from tiler.source.recording.tensors import Argument, Values

# Sums that cores add up atomically round differently in another order.
_REORDERED_SUM_TOLERANCE = {"float32": 1e-3, "float16": 5e-2, "bfloat16": 2e-1}
_MAX_CALLS_TO_TRACE = 50_000


def instability(job: Job, values: Values, log: Log, checked: Checked) -> Iterator[Found]:
    footprints = {footprint.tensor: footprint for footprint in checked.footprints}
    atomic = any("atomic" in footprint.uses for footprint in checked.footprints)
    outputs = [t for t in log.outputs if not is_left_to_caller(footprints[t], checked.footprints)]

    def changes(conditions: Conditions) -> dict[Argument, NDArray[np.int64]]:
        other, too_long = record(job, values, conditions)
        if too_long:
            raise too_long
        changed = {t: _changed(t, log.outputs[t], other.outputs[t], atomic) for t in outputs}
        return {tensor: elements for tensor, elements in changed.items() if len(elements)}

    if not (changed := changes(Conditions(leftover=0, backwards=True))):
        return
    by_order = changes(Conditions(backwards=True)) if job.block_dim > 1 else {}
    tensor, elements = next(iter((by_order or changed).items()))
    cause = (
        "which core is first" if by_order else _source(log, lambda each: tensor in changes(each))
    )
    detail = (
        f"{len(elements)} elements of {tensor.name}, from element {elements[0]}, depend on {cause}"
    )
    if by_order and checked.overlaps:
        overlap = min(checked.overlaps, key=lambda overlap: overlap.tensor is not tensor)
        yield overlap.as_found(log, "fault", "core_race", detail)
        return
    byte, runs = elements[0] * tensor.dtype.itemsize, footprints[tensor].runs(*WRITES)
    writers = runs.positions[(runs.starts <= byte) & (byte < runs.stops)]
    kind = "core_race" if by_order else "output_depends_on_leftovers"
    yield found("fault", kind, detail, *(log.where(writers.max()) if len(writers) else log.end()))


def _source(log: Log, changes: Callable[[Conditions], bool]) -> str:
    """Which leftovers get into an output: clears more and more of them, until it changes."""
    suspects = [
        (
            Conditions(cleared_tensors=count),
            f"the bytes past the end of {tensor.name}"
            if tensor.starts_with_values and tensor is not log.tensors[-2]
            else f"what {tensor.name} held before the launch",
        )
        for count, tensor in enumerate(log.tensors, 1)
    ]
    buffers = {step.end: step.first.name for step, *_ in log.records if isinstance(step, Buffer)}
    suspects += [
        (
            Conditions(cleared_tensors=len(log.tensors), cleared_ub=end),
            f"bytes of the buffer {name} that were never written",
        )
        for end, name in sorted(buffers.items())
    ]
    if len(log.ids) <= _MAX_CALLS_TO_TRACE:
        first = bisect_left(suspects, True, key=lambda suspect: changes(suspect[0]))
        if first < len(suspects):
            return suspects[first][1]
    return "what memory held before the launch"


def _changed(
    tensor: Argument, a: NDArray[np.uint8], b: NDArray[np.uint8], atomic: bool
) -> NDArray[np.int64]:
    """The indices of the elements that differ."""
    bits = f"u{tensor.dtype.itemsize}"
    changed = np.flatnonzero(a.view(bits) != b.view(bits))
    if len(changed) and (tolerance := _REORDERED_SUM_TOLERANCE.get(tensor.dtype.name)):
        with np.errstate(all="ignore"):
            x, y = (data.view(tensor.dtype.numpy).astype(np.float32) for data in (a, b))
            slack = atomic * tolerance * np.abs(x[np.isfinite(x)]).max(initial=1)
            changed = changed[~np.isclose(x[changed], y[changed], 0, slack, equal_nan=True)]
    return changed
