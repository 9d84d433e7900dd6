"""Which tiling to measure next. It depends on the runs alone, so any worker can go on from any."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from statistics import median
from typing import TypeAlias

import numpy as np

from tiler.answer import Tiling
from tiler.checking import Level
from tiler.errors import ModelError
from tiler.machine.launch import Launch
from tiler.solver import checked, solve_request
from tiler.solver.foreign import is_foreign
from tiler.tuning.belief import Belief
from tiler.tuning.evidence import Evidence
from tiler.tuning.pool import Pool, distinct
from tiler.tuning.runs import Run, times_by_launch
from tiler.tuning.suggestions import suggestions

Earlier: TypeAlias = tuple[Evidence, ...]

REMEMBERED = 24  # a long study learns only from so many fastest runs and so many latest, for speed
_LONG_STUDY = 10  # trials, after which Optuna's suggestions widen the search
_SEARCHES = 4  # for an untried tiling, before there is taken to be none
_FAILED = 1.5  # a failed trial counts as this much slower than predicted, to steer away from it


class Strategy:
    """Tries the `baseline` first. `earlier` holds other requests' times on the same device."""

    def __init__(self, baseline: Tiling, level: Level, earlier: Earlier = ()) -> None:
        self.baseline = baseline
        self._level = level
        self._earlier = earlier
        self._verdicts: dict[Launch, Tiling | None] = {}
        # Waiting workers and status requests ask the same again and again.
        self.next_trial = lru_cache(maxsize=1)(self._next_trial)
        self.ranked = lru_cache(maxsize=1)(self._ranked)

    @cached_property
    def _pool(self) -> Pool:
        return _pool_of(solve_request(self.baseline.parsed))

    def checked(self, tiling: Tiling) -> Tiling | None:
        """The tiling with its verdict, or None if it fails its check."""
        if tiling.launch not in self._verdicts:
            try:
                self._verdicts[tiling.launch] = checked(tiling, self._level)
            except ModelError:
                self._verdicts[tiling.launch] = None
        return self._verdicts[tiling.launch]

    def evidence(self, runs: Sequence[Run], *, with_failed: bool = False) -> Evidence | None:
        """The times of the tilings that the model knows; None if there are none yet."""
        runs = [run for run in runs if not is_foreign(run.tiling)]
        timed = [(run.tiling, run.time_us) for run in runs if run.time_us is not None]
        if not timed:
            return None
        if with_failed:
            scale = _FAILED * median(t / max(tiling.cost.time_us, 1e-6) for tiling, t in timed)
            failed = (run.tiling for run in runs if run.state == "failed")
            timed = [*((t, scale * max(t.cost.time_us, 1e-6)) for t in failed), *timed]
        if len(timed) > 2 * REMEMBERED:
            fastest = sorted(timed[:-REMEMBERED], key=lambda pair: pair[1])[:REMEMBERED]
            timed = [*fastest, *timed[-REMEMBERED:]]
        return Evidence(self._pool, [pair[0] for pair in timed], [pair[1] for pair in timed])

    def _next_trial(self, trials: tuple[Run, ...]) -> Tiling | None:
        """A checked tiling that none of `trials` has; None if there is none left to find."""
        tried = {run.tiling.launch for run in trials}
        candidates = (t for t in self._best_first(trials) if t.launch not in tried)
        return next(filter(None, map(self.checked, candidates)), None)

    def _best_first(self, trials: Sequence[Run]) -> Iterator[Tiling]:
        yield self.baseline
        pool = self._pool
        if (evidence := self.evidence(trials, with_failed=True)) is None:
            if not self._earlier:
                yield pool.start
            # Until a time comes in, the model's own prediction stands for one.
            evidence = Evidence(pool, [pool.start], [max(pool.start.cost.time_us, 1e-6)])
        belief = Belief(evidence, self._earlier)
        untimed = (run.tiling for run in trials if run.time_us is None)
        pending = [tiling for tiling in untimed if not is_foreign(tiling)][-REMEMBERED:]
        archived = (tiling for row in belief.shortlist() for tiling in pool.from_archive(row))
        found = distinct([*pool.opening, *evidence.tilings, *archived])
        for search in range(_SEARCHES):
            promising = found[int(belief.expected_gains(found, pending).argmax())]
            leader = evidence.tilings[int(belief.log_times(evidence.tilings).argmin())]
            found += [*pool.neighbours(promising), *pool.neighbours(leader)]
            if search or len(trials) >= _LONG_STUDY:
                known = [run for run in trials if not is_foreign(run.tiling)]
                found += suggestions(pool, known, len(trials) * _SEARCHES + search)
            found = distinct(found)
            gains = belief.expected_gains(found, pending)
            yield from (found[row] for row in np.argsort(-gains, kind="stable"))

    def _ranked(self, runs: tuple[Run, ...]) -> list[Tiling]:
        """The tilings that have a time, the likeliest to be fastest first."""
        times = times_by_launch(runs)
        tilings = distinct(run.tiling for run in runs if run.tiling.launch in times)
        expected = {launch: float(np.log(median(each))) for launch, each in times.items()}
        if len(tilings) > 2 and (evidence := self.evidence(runs)):
            believed = Belief(evidence, self._earlier).log_times(evidence.tilings)
            expected.update(zip((t.launch for t in evidence.tilings), believed, strict=True))
        return sorted(tilings, key=lambda tiling: expected[tiling.launch])


_pool_of = lru_cache(maxsize=32)(Pool)
strategy_for = lru_cache(maxsize=32)(Strategy)
