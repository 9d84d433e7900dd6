"""Executes a register function, with the passes of its loops side by side where they allow it."""

from collections import Counter
from functools import cached_property

import numpy as np

from cost_models.socs import BLOCK_BYTES
from tiler.machine.api.entry import Array
from tiler.machine.execute import Memory
from tiler.machine.faults import Unsupported
from tiler.machine.registers.steps import (
    ALL_LANES,
    FIRST_STEP,
    KINDS,
    MOVES,
    UNDEFINED,
    Batch,
    Form,
    Function,
)

_MAX_BLOCKS = 17  # that are tracked one by one for a step. A longer one counts as its whole buffer.
_IN_TURN = ("StoreSqueezed", "ClearSpr")  # these share a special register


class Schedule:
    """`reach` has the bytes of UB that matter to each step, from its address on."""

    def __init__(self, function: Function, reach: Array) -> None:
        self._function, self._reach = function, reach

    def __call__(self, memory: Memory) -> None:
        forms, steps = self._function
        values = np.zeros((FIRST_STEP + len(steps), max(form.width for form in forms)), np.uint8)
        values[UNDEFINED], values[ALL_LANES] = memory.leftover, 1
        for form, batch, numbers in self._batches:
            try:
                result = KINDS[form.name].meaning(Batch(form, batch, values, memory))
            except TypeError:  # NumPy has no such function either, as for a shift of floats
                raise Unsupported(f"{form.name} of {form.source.name}", form.place) from None
            if result is not None:
                data = np.ascontiguousarray(result).view(np.uint8)
                values[numbers, : data.shape[1]] = data

    @cached_property
    def _batches(self) -> list[tuple[Form, Array, Array]]:
        """The steps of each form at each level, and the numbers of their values."""
        forms, steps = self._function
        keys = np.array(self._levels()) * len(forms) + steps["form"]
        order = np.argsort(keys, kind="stable")
        stops = [*(np.flatnonzero(np.diff(keys[order])) + 1).tolist(), len(order)]
        ordered, numbers = steps[order], FIRST_STEP + order
        which = ordered["form"].tolist()
        return [
            (forms[which[start]], ordered[start:stop], numbers[start:stop])
            for start, stop in zip([0, *stops], stops, strict=False)
        ]

    def _levels(self) -> list[int]:
        """A step's level is above those of its inputs, and of the steps that it follows in UB."""
        forms, steps = self._function
        starts = np.maximum(steps["address"], 0) // BLOCK_BYTES
        stops = np.where(self._reach, -(-(steps["address"] + self._reach) // BLOCK_BYTES), starts)
        memory = _Blocks(int(stops.max()))
        levels, in_turn = [0] * FIRST_STEP, 0
        columns = (steps["form"], starts, stops, steps["mask"], steps["kept"], *steps["sources"].T)
        traits = [(MOVES.get(f.name), f.buffer.begin, f.name in _IN_TURN) for f in forms]
        for form, start, stop, mask, kept, a, b, c in zip(
            *[x.tolist() for x in columns], strict=True
        ):
            level = 1 + max(levels[mask], levels[kept], levels[a], levels[b], levels[c])
            move, buffer, takes_turns = traits[form]
            if takes_turns:
                level = max(level, in_turn + 1)
            if move and (move.indexed or stop - start > _MAX_BLOCKS):
                level = memory.anywhere(level, buffer, stores=move.stores)
            elif move and start < stop:
                level = (memory.store if move.stores else memory.load)(level, buffer, start, stop)
            if takes_turns:
                in_turn = level
            levels.append(level)
        return levels[FIRST_STEP:]


class _Blocks:
    """The highest levels at which UB has been read and written. Each method takes the lowest
    level that a step's inputs allow, and gives the one that it gets."""

    def __init__(self, count: int) -> None:
        count = min(count, 1 << 16)  # a function that reaches past UB is never run
        self._read, self._written = [0] * count, [0] * count
        # The same levels by buffer: of any step that touches it, and of steps that may touch all of
        # it.
        self._any_read, self._any_written = Counter[int](), Counter[int]()
        self._all_read, self._all_written = Counter[int](), Counter[int]()

    def load(self, level: int, buffer: int, start: int, stop: int) -> int:
        level = max(level - 1, self._all_written.get(buffer, 0), *self._written[start:stop]) + 1
        self._read[start:stop] = [max(read, level) for read in self._read[start:stop]]
        self._any_read[buffer] = max(self._any_read[buffer], level)
        return level

    def store(self, level: int, buffer: int, start: int, stop: int) -> int:
        anywhere, written = (
            (self._all_read.get(buffer, 0), self._all_written.get(buffer, 0)),
            self._written[start:stop],
        )
        level = max(level - 1, *anywhere, *written, *self._read[start:stop]) + 1
        self._written[start:stop] = [level] * len(written)
        self._any_written[buffer] = max(self._any_written[buffer], level)
        return level

    def anywhere(self, level: int, buffer: int, *, stores: bool) -> int:
        level = max(level - 1, self._any_written[buffer], stores * self._any_read[buffer]) + 1
        kinds = (
            (self._any_written, self._all_written) if stores else (self._any_read, self._all_read)
        )
        for highest in kinds:
            highest[buffer] = max(highest[buffer], level)
        return level
