"""All that one launch recorded, in the order in which its cores ran."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiler.machine.call import Place
from tiler.machine.faults import Fault, Finding
from tiler.machine.instruction import Instruction
from tiler.source.recording.records import Record
from tiler.source.recording.steps import Touch
from tiler.source.recording.tensors import Argument

Indices: TypeAlias = NDArray[np.int64]
Level: TypeAlias = Literal["fault", "warning", "note"]


class Found(NamedTuple):
    level: Level
    finding: Finding


def found(level: Level, kind: str, detail: str, place: Place | None, core: int | None) -> Found:
    return Found(level, Finding(kind, detail, core, None, *(place or ())))


def found_fault(fault: Fault, place: Place | None, core: int | None) -> Found:
    level: Level = "warning" if fault.mild else "fault"
    return found(level, fault.kind, fault.detail, fault.place or place, core)


def briefly(place: Place | None) -> str:
    """For a second place in a finding, whose first gives the folder."""
    return f"{Path(place.file).name}:{place.line}" if place else "an unknown line"


class Guess(NamedTuple):
    """The first read of a value that the launch did not have."""

    position: int
    place: Place | None


@dataclass
class Log:
    """A position indexes `ids`, which index `records`, and `offsets`.

    A turn is a stretch of one core's records. Its phase counts the SyncAll calls before it.
    """

    tensors: list[Argument]
    records: list[Record]
    ids: NDArray[np.int32]
    offsets: Indices
    turns: Indices  # rows of first position, core and phase
    ended: bool  # whether every core ran to its end
    met: list[Found] = field(default_factory=list)  # while it ran
    guess: Guess | None = None
    signals: bool = False  # whether cores waited for each other by other means than SyncAll
    reached_by_pointer: frozenset[Argument] = frozenset()  # known only of those without values
    outputs: dict[Argument, NDArray[np.uint8]] = field(default_factory=dict)
    code_lines: int = 0  # of the kernel

    def cores_at(self, positions: Any) -> Any:
        return self._turns_at(positions)[..., 1]

    def phases_at(self, positions: Any) -> Any:
        return self._turns_at(positions)[..., 2]

    def _turns_at(self, positions: Any) -> Any:
        return self.turns[np.searchsorted(self.turns[:, 0], positions, "right") - 1]

    def where(self, position: int) -> tuple[Place | None, int]:
        """The place and the core of a record."""
        return self.records[self.ids[position]].place, int(self.cores_at(position))

    def first_of(self, number: int) -> tuple[Place | None, int]:
        return self.where(int(np.argmax(self.ids == number)))

    def end(self) -> tuple[Place | None, int]:
        """Where to blame what no call did: the last call, or else the last record of any kind."""
        calls = [n for n, record in enumerate(self.records) if isinstance(record.step, Instruction)]
        return self.first_of((calls or [len(self.records) - 1])[-1]) if self.records else (None, 0)

    @cached_property
    def by_core(self) -> dict[int, list[slice]]:
        starts, cores = self.turns[:, 0].tolist(), self.turns[:, 1].tolist()
        turns = defaultdict(list)
        for start, stop, core in zip(starts, [*starts[1:], len(self.ids)], cores, strict=True):
            turns[core].append(slice(start, stop))
        return dict(sorted(turns.items()))

    @cached_property
    def addressed(self) -> list[tuple[int, Indices]]:
        """The id and the positions of each record that has an offset."""
        has_offset = [r.tensor is not None or isinstance(r.step, Touch) for r in self.records]
        positions = np.flatnonzero(np.array(has_offset, bool)[self.ids])
        ids = self.ids[positions].astype(np.min_scalar_type(len(self.records)))  # sorts faster
        order = np.argsort(ids, kind="stable")
        ids, positions = ids[order], positions[order]
        starts = [0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1).tolist()] if len(ids) else []
        stops = [*starts[1:], len(ids)]
        return [(int(ids[a]), positions[a:b]) for a, b in zip(starts, stops, strict=False)]

    def until(self, position: int) -> "Log":
        ids, offsets = self.ids[:position], self.offsets[:position]
        records = self.records[: int(ids.max(initial=-1)) + 1]
        turns = self.turns[self.turns[:, 0] <= position]
        return Log(self.tensors, records, ids, offsets, turns, ended=False)
