"""The legal tilings that are worth a thought, and what the model says of each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from cost_models.fitting import with_constants
from cost_models.socs import Soc
from tiler.answer import Tiling
from tiler.errors import TilerError
from tiler.machine.launch import Launch
from tiler.request import Request
from tiler.search.domains import Domains, domains_at
from tiler.search.grid import best_of_grid, grid_candidates
from tiler.solver.building import task_of, tiling_at
from tiler.tuning.batch import Batch

GRID_BEST = 64
CHIPS = 32
CONSTANT_DOUBT = 0.3  # standard deviation of a constant's logarithm
SMALL = 128  # past this, a step of one only spoils an alignment
_FACTORS = (1 / 16, 1 / 8, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 5 / 6, 6 / 5, 3 / 2, 2, 3, 4, 8, 16)


@lru_cache(maxsize=16)
def plausible_chips(soc: Soc) -> list[Soc]:
    """What the chip might really be like, given that each of its constants is in doubt."""
    constants = vars(soc.constants)
    shifts = np.random.default_rng(0).normal(0, CONSTANT_DOUBT, (CHIPS // 2, len(constants)))
    moved = np.exp([*shifts, *-shifts]) * list(constants.values())
    # The share of overlapped work that shows cannot pass 1, as a profile at its limit would.
    return [
        with_constants(soc, values | {"overlap_leak": min(values["overlap_leak"], 1)})
        for values in (dict(zip(constants, row, strict=True)) for row in moved.tolist())
    ]


class Pool:
    """Starts from the model's best on this chip and on each plausible one, and their neighbours.

    It holds one tiling for each launch, and each keeps to the request's pins and limits.
    """

    def __init__(self, untuned: Tiling) -> None:
        self.request: Request = untuned.parsed
        self._untuned = untuned
        self._task = task_of(self.request)
        self._chips = plausible_chips(self._task.soc)
        self._domains: dict[tuple[tuple[str, int], ...], Domains] = {}

    @cached_property
    def tilings(self) -> list[Tiling]:
        found = grid_candidates(self._task, GRID_BEST)
        found += filter(None, (best_of_grid(self._task._replace(soc=s)) for s in self._chips))
        best = self._built(candidate.choices for candidate in found)
        return distinct([self._untuned, *best, *self.neighbours(self._untuned)])

    def domains(self, tiling: Tiling) -> Domains:
        if tiling.chosen not in self._domains:
            self._domains[tiling.chosen] = domains_at(self._task, tiling.choices)
        return self._domains[tiling.chosen]

    def neighbours(self, tiling: Tiling) -> list[Tiling]:
        """Each choice moved, with the others held and with the others chosen anew."""
        choices = tiling.choices
        moves = [{name: value} for name in choices for value in self._moves(tiling, name)]
        held = self._built(choices | move for move in moves)
        return held + [found for move in moves if (found := self.best_with(move))]

    def _moves(self, tiling: Tiling, name: str) -> list[int]:
        value, domains = tiling.choices[name], self.domains(tiling)
        values: Iterable[int]
        if name in self._task.pins:
            pins = self._task.pins[name]
            values = pins[:: len(pins) // 32 + 1]
        elif name in domains.branches:
            values = domains.branches[name]
        else:
            lo, hi = domains.ranges[name]
            values = (min(max(near, lo), hi) for near in _ladder(value))
        return sorted(set(values) - {value})

    def best_with(self, fixed: Mapping[str, int]) -> Tiling | None:
        """The grid's best tiling that has these choices."""
        pins = {**self._task.pins, **{name: (value,) for name, value in fixed.items()}}
        best = best_of_grid(self._task._replace(pins=pins))
        return next(iter(self._built([best.choices] if best else [])), None)

    def _built(self, choices: Iterable[Mapping[str, int]]) -> list[Tiling]:
        tilings = []
        for each in choices:
            with suppress(TilerError):
                tilings.append(tiling_at(self.request, each))
        return tilings

    def plausible_log_times(self, tilings: Sequence[Tiling]) -> NDArray[np.float64]:
        """A row for each tiling, and a column for each plausible chip."""
        branches: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for row, tiling in enumerate(tilings):
            choices = tiling.choices
            branches[tuple(choices[name] for name in self.domains(tiling).branches)].append(row)
        cycles = np.empty((len(tilings), CHIPS))
        for rows in branches.values():
            batch = Batch([tilings[row].choices for row in rows])
            for column, chip in enumerate(self._chips):
                cycles[rows, column] = self._task._replace(soc=chip).run(batch).cost.cycles
        return np.log(np.maximum(cycles, 1) / self._task.soc.mhz)


def _ladder(value: int) -> Iterator[int]:
    """Values near and far."""
    if value <= SMALL:
        yield from (value - 2, value - 1, value + 1, value + 2)
    for factor in _FACTORS:
        target = round(value * factor)
        yield rounded(target, 3)
        if 2 * factor in (1, 4):
            yield target


def rounded(value: int, bits: int) -> int:
    """To so many leading bits: a round number is the most likely to be aligned or to divide."""
    grain = 1 << max(value.bit_length() - bits, 0)
    return (value + grain // 2) // grain * grain


def distinct(tilings: Iterable[Tiling]) -> list[Tiling]:
    first: dict[Launch, Tiling] = {}
    for tiling in tilings:
        first.setdefault(tiling.launch, tiling)
    return list(first.values())
