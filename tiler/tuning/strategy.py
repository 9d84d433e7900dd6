"""Which tiling to measure next. It depends on the runs alone, so any worker can go on from any."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tiler.answer import Tiling
from tiler.checking import Level
from tiler.errors import ModelError
from tiler.machine.launch import Launch
from tiler.solver import checked
from tiler.tuning.belief import believe
from tiler.tuning.pool import Pool, distinct
from tiler.tuning.runs import Run, times_by_launch
from tiler.tuning.suggestions import suggestions

OPENING = 4  # trials that the model picks alone, before any time is heeded
REMEMBERED = 48  # of the fastest tilings, and as many of the latest; keeps long studies quick
_SEARCHES = 4  # for an untried tiling, before there is taken to be none


class Strategy:
    def __init__(self, untuned: Tiling, level: Level) -> None:
        self.untuned = untuned
        self._level = level
        self._verdicts: dict[Launch, Tiling | None] = {}
        self._neighbours: dict[Launch, list[Tiling]] = {untuned.launch: []}
        self._pool = Pool(untuned)
        # Waiting workers and status requests ask the same again and again.
        self.next_trial = lru_cache(maxsize=1)(self._next_trial)

    def checked(self, tiling: Tiling) -> Tiling | None:
        """The tiling with its verdict, or None if it fails its check."""
        if tiling.launch not in self._verdicts:
            try:
                self._verdicts[tiling.launch] = checked(tiling, self._level)
            except ModelError:
                self._verdicts[tiling.launch] = None
        return self._verdicts[tiling.launch]

    def _next_trial(self, trials: tuple[Run, ...]) -> Tiling | None:
        """A checked tiling that none of `trials` has; None if there is none left to find."""
        tried = {run.tiling.launch for run in trials}
        if self.untuned.launch not in tried:
            return self.checked(self.untuned)
        times = _remembered(times_by_launch(trials)) if len(trials) >= OPENING else {}
        # A tiling that failed, like one that is still out, makes those like it less attractive.
        unknown = [run.tiling for run in trials if run.time_us is None or not times][-REMEMBERED:]
        known = [run.tiling for run in trials if run.tiling.launch in times]
        for search in range(_SEARCHES):
            found = list(self._pool.tilings)
            if times:
                found += self._around(min(known, key=lambda tiling: times[tiling.launch]))
            if times or search:
                found += suggestions(self._pool, trials, len(trials) * _SEARCHES + search)
            tilings = distinct([*known, *unknown, *found])
            promise = believe(self._pool, tilings, times, [t.launch for t in unknown]).promise
            for row in np.argsort(-promise, kind="stable"):
                if tilings[row].launch not in tried and (tiling := self.checked(tilings[row])):
                    return tiling
        return None

    def _around(self, leader: Tiling) -> list[Tiling]:
        if leader.launch not in self._neighbours:
            self._neighbours[leader.launch] = self._pool.neighbours(leader)
        return self._neighbours[leader.launch]

    def ranked(self, runs: Sequence[Run]) -> list[Tiling]:
        """The tilings that have a time, the likeliest to be fastest first."""
        times = _remembered(times_by_launch(runs))
        tilings = distinct(run.tiling for run in runs if run.tiling.launch in times)
        if len(tilings) < 2:
            return tilings
        log_times = believe(self._pool, tilings, times).log_times
        return [tilings[row] for row in np.argsort(log_times, kind="stable")]


def _remembered(times: dict[Launch, list[float]]) -> dict[Launch, list[float]]:
    fastest = sorted(times, key=lambda launch: min(times[launch]))[:REMEMBERED]
    return {launch: times[launch] for launch in [*fastest, *list(times)[-REMEMBERED:]]}


@lru_cache(maxsize=32)
def strategy_for(untuned: Tiling, level: Level) -> Strategy:
    return Strategy(untuned, level)
