"""Finds legal tilings that are worth measuring. The tuner reaches the solver only from here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from cost_models.fitting import with_constants
from cost_models.socs import Soc
from tiler.answer import Tiling
from tiler.errors import TilerError
from tiler.machine.launch import Launch
from tiler.request import Pins, Request
from tiler.search.domains import Domains, domains_at
from tiler.search.grid import grid_candidates
from tiler.solver.building import task_of, tiling_at
from tiler.tuning.archive import Archive, archive_of
from tiler.tuning.batch import Batch

CHIPS = 24  # with moved constants, on which each tiling is also priced
CONSTANT_DOUBT = 0.2  # standard deviation of a constant's logarithm
SMALL = 128  # a choice up to this is also tried 1 or 2 away; a larger one only at round values
_GRID_BEST = 48
_EACH_SEARCH = 4  # tilings kept from one search under a limit or a pin
_CORE_STEP = 1.25  # between one limit on the cores and the next
_FACTORS = (1 / 8, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 5 / 6, 6 / 5, 3 / 2, 2, 3, 4, 8)


@lru_cache(maxsize=16)
def plausible_chips(soc: Soc) -> list[Soc]:
    """What the chip might really be like, given that each of its constants is in doubt."""
    constants = vars(soc.constants)
    # Seeded by name, so that a new constant leaves the others' draws as they are.
    draws = (np.random.default_rng(list(name.encode())) for name in constants)
    shifts = np.array([draw.normal(0, CONSTANT_DOUBT, CHIPS) for draw in draws]).T
    moved = np.exp(shifts - shifts.mean(0)) * list(constants.values())
    # `overlap_leak` is a share, so it cannot pass 1.
    return [
        with_constants(soc, values | {"overlap_leak": min(values["overlap_leak"], 1)})
        for values in (dict(zip(constants, row, strict=True)) for row in moved.tolist())
    ]


class Pool:
    """Tilings of the request that `start` answers. Each keeps to its pins and limits."""

    def __init__(self, start: Tiling) -> None:
        self.start = start
        self.request: Request = start.parsed
        self._task = task_of(self.request)
        self._shifts: dict[Launch, NDArray[np.float64]] = {}
        self.domains = cache(self._domains)
        self.neighbours = cache(self._neighbours)
        self.from_archive = cache(self._from_archive)
        self._search = cache(self._search_anew)

    @cached_property
    def opening(self) -> list[Tiling]:
        """The candidates of every trial.

        They are the model's best tilings, its best on each branch under lower and lower limits on
        the cores, and the neighbours of its answer.
        """
        found = [
            self.start,
            *self._built(c.choices for c in grid_candidates(self._task, _GRID_BEST)),
        ]
        branches = [
            {name: [option]}
            for name in self.domains(self.start).branches
            for option in (self.start.choices[name], *self._moves(self.start, name))
        ]
        for branch in branches or [{}]:
            limit = None
            while limit != 0 and (best := self.best_with(branch, limit)):
                found += best
                limit = min(round(best[0].block_dim / _CORE_STEP), best[0].block_dim - 1)
        return distinct([*found, *self.neighbours(self.start)])

    @cached_property
    def archive(self) -> Archive:
        return archive_of(self._task, self.start.cost.risk)

    def _from_archive(self, row: int) -> list[Tiling]:
        return self._built([self.archive.choices(row)])

    @cached_property
    def varying_options(self) -> list[tuple[str, int]]:
        """Each option of each branch, such as the tiling key, that has several in the opening."""
        options = (pair for t in self.opening for pair in t.chosen if pair[0] in self._branches)
        return sorted({pair for pair in options if pair[0] in self._varying})

    @cached_property
    def varying_sizes(self) -> list[str]:
        """The other choices that have several values in the opening."""
        return sorted(self._varying - self._branches)

    @cached_property
    def _branches(self) -> set[str]:
        return {name for tiling in self.opening for name in self.domains(tiling).branches}

    @cached_property
    def _varying(self) -> set[str]:
        pairs = {pair for tiling in self.opening for pair in tiling.chosen}
        archived = {name for name, each in self.archive.values.items() if len(set(each) - {0}) > 1}
        return archived | {name for name, _ in pairs - set(self.start.chosen)}

    def best_with(
        self, pins: Mapping[str, Sequence[int]], cores: int | None = None
    ) -> list[Tiling]:
        """The model's best few that keep to these further pins, on at most so many cores."""
        allowed = {name: tuple(values) for name, values in self._task.pins.items()}
        for name, values in pins.items():
            allowed[name] = tuple(v for v in values if v in allowed.get(name, values))
        if not all(allowed.values()):
            return []
        return self._search(tuple(sorted(allowed.items())), cores)

    def _search_anew(self, pins: Pins, cores: int | None) -> list[Tiling]:
        limit = min(filter(None, (cores, self.request.max_cores)), default=None)
        with suppress(TilerError):
            task = task_of(self.request._replace(max_cores=limit))._replace(pins=dict(pins))
            return self._built(found.choices for found in grid_candidates(task, _EACH_SEARCH))
        return []

    def _neighbours(self, tiling: Tiling) -> list[Tiling]:
        """Each choice moved with the others held, and the best on slightly more or fewer cores."""
        choices, cores = tiling.choices, tiling.block_dim
        found = self._built(
            choices | {name: value} for name in choices for value in self._moves(tiling, name)
        )
        branch = self.branch_of(tiling)
        for near in range(max(cores - 2, 1), cores + 3):
            # Pin the cores if they are a choice: under a mere limit the model may take fewer.
            exactly = {"cores": [near]} if choices.get("cores") == cores else {}
            found += self.best_with(branch | exactly, None if exactly else near)
        return found

    def branch_of(self, tiling: Tiling) -> dict[str, list[int]]:
        """The pins that keep a search on the tiling's branch."""
        return {name: [tiling.choices[name]] for name in self.domains(tiling).branches}

    def _domains(self, tiling: Tiling) -> Domains:
        return domains_at(self._task, tiling.choices)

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

    def _built(self, choices: Iterable[Mapping[str, int]]) -> list[Tiling]:
        tilings = []
        for each in choices:
            with suppress(TilerError):
                tilings.append(tiling_at(self.request, each))
        return [tiling for tiling in tilings if tiling.cost.risk <= self.start.cost.risk]

    def plausible_shifts(self, tilings: Sequence[Tiling]) -> NDArray[np.float64]:
        """The change in log time, with a row for each tiling and a column for each chip."""
        branches: dict[str, list[Tiling]] = defaultdict(list)
        for tiling in tilings:
            if tiling.launch not in self._shifts:
                branches[str(self.branch_of(tiling))].append(tiling)
        for members in branches.values():
            chosen = [tiling.choices for tiling in members]
            batch = Batch({name: np.array([each[name] for each in chosen]) for name in chosen[0]})
            cycles = np.empty((len(members), 1 + CHIPS))
            for column, chip in enumerate([self._task.soc, *plausible_chips(self._task.soc)]):
                cycles[:, column] = batch.plan(self._task._replace(soc=chip)).cost.predicted_cycles
            logs = np.log(np.maximum(cycles, 1))
            rows = logs[:, 1:] - logs[:, :1]
            self._shifts.update(zip((t.launch for t in members), rows, strict=True))
        return np.array([self._shifts[tiling.launch] for tiling in tilings])


def _ladder(value: int) -> Iterator[int]:
    """Values to try in place of `value`: the next ones, and round multiples and fractions."""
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
