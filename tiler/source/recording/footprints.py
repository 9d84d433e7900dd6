"""The bytes of each tensor that the cores reach, and those that two cores share."""

from collections import defaultdict
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cost_models.rates import SCALAR_LINE_BYTES
from tiler.source.recording.bounds import instruction_of
from tiler.source.recording.log import Found, Indices, Log, briefly, found
from tiler.source.recording.records import Record
from tiler.source.recording.runtime import NONE
from tiler.source.recording.steps import Touch
from tiler.source.recording.tensors import Argument

MAX_RUNS = 1 << 24
# `tensor(i)` gives a reference, so it may be "either" a read or a write.
Use: TypeAlias = Literal["load", "store", "atomic", "get", "set", "either"]
WRITES: tuple[Use, ...] = ("store", "atomic", "set", "either")


class Runs(NamedTuple):
    """Runs of a tensor's bytes, each with the position in the log of the call that reaches it."""

    starts: Indices
    stops: Indices
    positions: Indices

    def taken(self, which: Indices) -> "Runs":
        return Runs(self.starts[which], self.stops[which], self.positions[which])

    def in_order(self) -> "Runs":
        return self.taken(np.argsort(self.starts, kind="stable"))


class Overlap(NamedTuple):
    """Two calls of different cores reach `bytes` from byte `start`, with no SyncAll between."""

    tensor: Argument
    write: int  # positions in the log
    other: int
    start: int
    bytes: int

    def as_found(self, log: Log, level: Literal["fault", "note"], kind: str, outcome: str) -> Found:
        place, core = log.where(self.other)
        verb = "reads" if use_of(log.records[log.ids[self.other]]) in ("load", "get") else "writes"
        its_place, its_core = log.where(self.write)
        writer = f"core {its_core} writes at {briefly(its_place)}"
        detail = (
            f"it {verb} {self.bytes} B from byte {self.start} of {self.tensor.name} that {writer}"
        )
        return found(level, kind, f"{detail}, with no SyncAll between; {outcome}", place, core)


def use_of(record: Record) -> Use:
    if isinstance(record.step, Touch):
        uses: dict[str, Use] = {"read": "get", "write": "set", "either": "either"}
        return uses[record.step.access]
    instruction = instruction_of(record)
    return "load" if instruction.pipe == "mte2" else "atomic" if instruction.atomic else "store"


class Footprint:
    """All that the launch does with one tensor."""

    def __init__(self, log: Log, tensor: Argument, groups: list[tuple[Record, Indices]]) -> None:
        self._log, self.tensor = log, tensor
        self.groups = [(use_of(record), record, positions) for record, positions in groups]
        self.uses = {use for use, _, _ in self.groups}

    def runs(self, *uses: Use) -> Runs:
        """Cut to the tensor. Raises OverflowError if there are too many to hold."""
        parts, total = [Runs(*np.zeros((3, 0), np.int64))], 0
        for use, record, positions in self.groups:
            if use in uses and (operand := instruction_of(record).in_global):
                offsets = self._log.offsets[positions]
                if operand.dense:
                    parts.append(Runs(offsets, offsets + operand.extent, positions))
                    continue
                starts, stops = operand.runs()
                if (total := total + len(starts) * len(offsets)) > MAX_RUNS:
                    raise OverflowError
                starts, stops = (np.add.outer(offsets, ends).ravel() for ends in (starts, stops))
                parts.append(Runs(starts, stops, positions.repeat(len(starts) // len(offsets))))
        starts, stops, positions = map(np.concatenate, zip(*parts, strict=True))
        runs = Runs(np.maximum(starts, 0), np.minimum(stops, self.tensor.bytes), positions)
        return runs.taken(np.flatnonzero(runs.starts < runs.stops))

    def overlap(self) -> Overlap | None:
        """Of a write with another core's read or write. Atomic writes may overlap each other."""
        if self.uses.isdisjoint(WRITES):
            return None
        writes = self.runs("store", "set")
        overlap = self._clash(writes, writes)
        if not overlap and self.uses & {"load", "get", "atomic"}:
            overlap = self._clash(writes, self.runs("load", "get", "atomic"))
        if not overlap and "atomic" in self.uses:
            overlap = self._clash(self.runs("atomic"), self.runs("load", "get"))
        return overlap

    def shared_line(self) -> Overlap | None:
        """SetValue goes through a core's own cache, which writes whole lines back."""
        if "set" not in self.uses:
            return None
        sets = self.runs("set")
        starts = sets.starts // SCALAR_LINE_BYTES * SCALAR_LINE_BYTES
        lines = Runs(starts, starts + SCALAR_LINE_BYTES, sets.positions)
        if (clash := self._clash(lines, lines)) and self.uses == {"set"}:
            lines = lines.taken(np.flatnonzero(~self._set_alike(sets)))
            return self._clash(lines, lines)
        return clash

    def _set_alike(self, sets: Runs) -> NDArray[np.bool_]:
        """For each SetValue, whether every core that writes its cache line sets the same elements.

        Then no element is lost, whichever core writes the line back last.
        """
        _, line = np.unique(sets.starts // SCALAR_LINE_BYTES, return_inverse=True)
        cores, within = self._log.cores_at(sets.positions), sets.starts % SCALAR_LINE_BYTES

        def distinct(keys: Indices) -> Indices:
            span = keys.max() + 1
            return np.bincount(np.unique(line * span + keys) // span)

        pairs = distinct(cores.astype(np.int64) * SCALAR_LINE_BYTES + within)
        alike: NDArray[np.bool_] = pairs == distinct(cores) * distinct(within)
        return alike[line]

    def _clash(self, writes: Runs, others: Runs) -> Overlap | None:
        if not len(writes.starts) or not len(others.starts):
            return None
        span = self.tensor.bytes + SCALAR_LINE_BYTES
        same = others is writes
        writes = self._apart_by_phase(writes, span).in_order()
        others = writes if same else self._apart_by_phase(others, span)
        writers = self._log.cores_at(writes.positions)
        cores = writers if same else self._log.cores_at(others.positions)
        # The writes that may reach each of the others, and whether any is of another core.
        low = np.searchsorted(np.maximum.accumulate(writes.stops), others.starts, "right")
        high = np.searchsorted(writes.starts, others.stops) - 1
        changes = np.append(0, np.cumsum(writers[1:] != writers[:-1]))
        some = np.flatnonzero(low <= high)
        foreign = (writers[low[some]] != cores[some]) | (changes[low[some]] != changes[high[some]])
        for other in some[foreign][:100]:
            near = np.arange(low[other], high[other] + 1)
            near = near[
                (writers[near] != cores[other]) & (writes.stops[near] > others.starts[other])
            ]
            if len(near):
                start = int(max(writes.starts[near[0]], others.starts[other]))
                stop = int(min(writes.stops[near[0]], others.stops[other]))
                positions = int(writes.positions[near[0]]), int(others.positions[other])
                return Overlap(self.tensor, *positions, start % span, stop - start)
        return None

    def _apart_by_phase(self, runs: Runs, span: int) -> Runs:
        if not self._log.turns[-1, 2]:
            return runs
        shift = self._log.phases_at(runs.positions) * span
        return Runs(runs.starts + shift, runs.stops + shift, runs.positions)


def footprints(log: Log) -> list[Footprint]:
    groups = defaultdict(list)
    for number, positions in log.addressed:
        if (record := log.records[number]).tensor not in (None, NONE):
            groups[record.tensor].append((record, positions))
    return [Footprint(log, tensor, groups[index]) for index, tensor in enumerate(log.tensors)]
