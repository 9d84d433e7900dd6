"""Gives each value a buffer. Values whose lives do not meet share one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tiler.kernels.fused.compiler.forms import Slot, Value
from tiler.kernels.fused.compiler.steps import Step
from tiler.kernels.fused.compiler.tile import Dimension


@dataclass(eq=False)
class Loop(Step):
    """Runs `body` for each tile of the core's share. It reads what the body takes from outside."""

    dimension: Dimension
    body: list[Step]

    @classmethod
    def nest(cls, dimensions: Sequence[Dimension], body: list[Step]) -> list[Step]:
        made = {value for step in body for value in step.writes}
        reads = list({v: None for step in body for v in step.reads if v not in made})
        for dimension in reversed(dimensions):
            body = [cls((), reads, dimension, body)]
        return body


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield from flattened(step.body) if isinstance(step, Loop) else [step]


class Buffers:
    def __init__(self) -> None:
        self.slots: list[Slot] = []
        self._busy: set[Slot] = set()

    def assign(self, steps: Sequence[Step]) -> None:
        made = {value for step in steps for value in step.writes}
        last = {v: step for step in steps for v in (*step.writes, *step.reads) if v in made}
        for step in steps:
            # What is in a queue stays until the whole entry is given back.
            dead = [v for v in (*step.reads, *step.writes) if last.get(v) is step and not v.queue]
            if isinstance(step, Loop):
                self.assign(step.body)
            elif step.in_place:
                width = step.writes[0].unit_bytes
                self._busy -= {v.slot for v in dead if v in step.reads and v.unit_bytes == width}
                dead = [v for v in dead if v not in step.reads or v.unit_bytes != width]
            for value in step.writes:
                value.slot = self._take(value)
            self._busy -= {value.slot for value in dead}
        self._busy -= {value.slot for value in made}

    def _take(self, value: Value) -> Slot:
        need, kind = value.unit_bytes, (value.layout, value.queue)
        free = [s for s in self.slots if (s.layout, s.queue) == kind and s not in self._busy]
        if not free:
            name = f"{value.queue.name if value.queue else 'work'}{len(self.slots)}"
            self.slots.append(Slot(name, value.layout, need, value.queue))
            free = self.slots[-1:]
        # The smallest that is large enough, or else the one that must grow least.
        slot = min(free, key=lambda slot: (slot.unit_bytes < need, abs(slot.unit_bytes - need)))
        slot.unit_bytes = max(slot.unit_bytes, need)
        self._busy.add(slot)
        return slot
