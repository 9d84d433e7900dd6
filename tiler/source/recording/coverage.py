"""Finds the bytes of an output that no core writes."""

from collections.abc import Iterator, Sequence

import numpy as np

from tiler.machine.execute import POISON
from tiler.source.recording.bounds import instruction_of
from tiler.source.recording.footprints import WRITES, Footprint
from tiler.source.recording.log import Found, Indices, Log, found
from tiler.source.recording.tensors import Argument

IDLE = "the kernel moves no data at all with this tiling and key"


def unwritten(log: Log, footprint: Footprint, others: Sequence[Footprint]) -> Iterator[Found]:
    tensor, written = footprint.tensor, footprint.runs(*WRITES).in_order()
    starts = np.append(0, np.maximum.accumulate(written.stops))
    stops = np.append(written.starts, tensor.bytes)
    starts, stops = starts[stops > starts], stops[stops > starts]
    if not len(starts) or _written_by_pointer(log, tensor, starts, stops):
        return
    amount = f"{(stops - starts).sum()} of the {tensor.bytes} B of {tensor.name}"
    detail = f"{amount} are never written, from byte {starts[0]}"
    # A kernel may mean to write only part of a tensor that already has values. Bytes that a
    # DataCopy dropped by rounding down are a fault even there.
    if (position := _cut_short(log, footprint, starts)) is not None:
        detail += "; this DataCopy rounds its length down to 32 B"
        yield found("fault", "output_unwritten", detail, *log.where(position))
    elif not tensor.starts_with_values:
        where = log.end()
        if len(written.stops):  # the write before the first gap, or else the first write
            where = log.where(written.positions[np.argmax(written.stops == starts[0])])
        if twin := stands_for(footprint, others):
            detail += f", so its caller must pass one tensor as {twin.name} and {tensor.name}"
            yield found("warning", "output_in_place", detail, *where)
        elif _is_unused(footprint, others):
            detail += ", which is right only if this request leaves that output unused"
            yield found("warning", "output_unused", detail, *where)
        else:
            if not any(other.uses for other in others):
                detail += f"; {IDLE}"
            yield found("fault", "output_unwritten", detail, *where)


def stands_for(output: Footprint, others: Sequence[Footprint]) -> Argument | None:
    """The input that callers seem meant to pass as this output too, for an in-place update.

    The kernel writes to that input instead, or ignores it and writes where indices say.
    """
    tensor = output.tensor
    inputs = [other for other in others[:-2] if not other.tensor.is_output]
    indexed = any("int" in other.tensor.dtype.name and other.uses for other in inputs)
    for other in inputs:
        if (other.tensor.bytes, other.tensor.dtype) == (tensor.bytes, tensor.dtype):
            writes_input = not output.uses and not other.uses.isdisjoint(("store", "atomic", "set"))
            if writes_input or (indexed and output.uses and not other.uses):
                return other.tensor
    return None


def is_left_to_caller(output: Footprint, others: Sequence[Footprint]) -> bool:
    """Whether leftovers in it have been reported already, as a warning."""
    return stands_for(output, others) is not None or _is_unused(output, others)


def _is_unused(output: Footprint, others: Sequence[Footprint]) -> bool:
    """Attrs often switch one of several outputs off, and an OpDef does not say so."""
    return not output.uses and any(other.uses for other in others if other.tensor.is_output)


def _cut_short(log: Log, footprint: Footprint, gaps: Indices) -> int | None:
    """The position of a DataCopy that was asked to write the first bytes of a gap."""
    for _, record, positions in footprint.groups:
        if record.cut_short and (operand := instruction_of(record).in_global):
            hits = np.isin(log.offsets[positions] + operand.extent, gaps)
            if hits.any():
                return int(positions[hits.argmax()])
    return None


def _written_by_pointer(log: Log, tensor: Argument, starts: Indices, stops: Indices) -> bool:
    """Such writes are not recorded. With values, a gap among them shows as a leftover."""
    if (data := log.outputs.get(tensor)) is None:
        return tensor in log.reached_by_pointer
    gaps = zip(starts[:100], stops, strict=False)
    return not tensor.starts_with_values and any((data[a:b] != POISON).any() for a, b in gaps)
