"""The leader against the baseline: repeats until a t-test can tell a gain from noise.

The leader's trial was the luckiest of many, so only its repeats count towards a gain.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean, median
from typing import NamedTuple

from scipy.special import stdtrit

from tiler.answer import Tiling
from tiler.machine.launch import Launch
from tiler.tuning.runs import Run, times_by_launch
from tiler.tuning.strategy import Strategy

MIN_REPEATS, MAX_REPEATS = 4, 24
# For this many repeats, the rival is whichever tiling looks fastest. Then it stays the same, so
# that the test gets enough runs of it.
_OPEN_RACE = 8
# The chance that the last test takes noise for a gain. Earlier tests are stricter, so that all of
# a study's tests together do so about 4 times in 1,000.
_FALSE_GAIN = 0.0015
_LEAST_GAIN = 0.001
_LEAST_OUTLIER = 0.2  # in log time, from a tiling's median


class Decision(NamedTuple):
    """Times are medians. `noise` is the share of the baseline's time that a gain must exceed."""

    winner: Tiling
    time_us: float
    baseline_us: float | None
    noise: float


class _Comparison(NamedTuple):
    """In log time: the lead in the rival's repeats, its standard error, and the least gain."""

    lead: float
    error: float
    margin: float

    @property
    def is_gain(self) -> bool:
        return self.lead > self.margin


def next_repeat(strategy: Strategy, runs: Sequence[Run]) -> Tiling | None:
    """The leader and the baseline in turn, so that a drifting device favours neither."""
    repeats, baseline = _last_repeats(runs), strategy.baseline
    if not times_by_launch(runs) or _runner_is_broken(runs) or len(repeats) >= MAX_REPEATS:
        return None
    out = disqualified(baseline, runs)
    if len(repeats) % 2 and baseline.launch not in out:
        return strategy.checked(baseline)
    if len(repeats) >= MIN_REPEATS and _is_settled(baseline, runs):
        return None
    if (
        len(repeats) >= _OPEN_RACE
        and (leader := _leader(baseline, runs))
        and leader.launch not in out
    ):
        return strategy.checked(leader)
    if rivals := _rivals(strategy, runs):
        return strategy.checked(rivals[0])
    return strategy.checked(baseline) if baseline.launch not in out and len(repeats) < 2 else None


def decide(strategy: Strategy, runs: Sequence[Run]) -> Decision | None:
    """None if no tiling ran soundly, or if the runner no longer times those that did."""
    times, baseline = times_by_launch(runs), strategy.baseline
    if not times or {run.state for run in _last_repeats(runs)} == {"failed"}:
        return None
    out = disqualified(baseline, runs)
    repeated = {run.tiling.launch: run.tiling for run in runs if run.kind == "repeat"}
    rivals = [
        tiling for launch, tiling in repeated.items() if launch not in {*out, baseline.launch}
    ]
    rivals = [tiling for tiling in rivals if tiling.launch in times]
    rivals.sort(key=lambda tiling: median(times[tiling.launch]))
    if baseline.launch in out or baseline.launch not in times:
        leader = next(iter(rivals or _rivals(strategy, runs)), None)
        return Decision(leader, median(times[leader.launch]), None, 0) if leader else None
    baseline_us = median(times[baseline.launch])
    comparisons = [_compare(rival, baseline, runs) for rival in rivals]
    for rival, comparison in zip(rivals, comparisons, strict=True):
        if comparison.is_gain and (time_us := median(times[rival.launch])) < baseline_us:
            return Decision(rival, time_us, baseline_us, -math.expm1(-comparison.margin))
    margin = min((comparison.margin for comparison in comparisons), default=_LEAST_GAIN)
    return Decision(baseline, baseline_us, baseline_us, -math.expm1(-margin))


def disqualified(baseline: Tiling, runs: Sequence[Run]) -> set[Launch]:
    """A tiling that has failed cannot win, however fast it was when it ran.

    The baseline is forgiven once, since no gain can be told without its time.
    """
    failures = Counter(run.tiling.launch for run in runs if run.state == "failed")
    return set(failures - Counter([baseline.launch]))


def _last_repeats(runs: Sequence[Run]) -> list[Run]:
    """Those since the last trial, the latest first."""
    return list(takewhile(lambda run: run.kind == "repeat", reversed(runs)))


def _runner_is_broken(runs: Sequence[Run]) -> bool:
    return [run.state for run in _last_repeats(runs)[:MIN_REPEATS]] == ["failed"] * MIN_REPEATS


def _leader(baseline: Tiling, runs: Sequence[Run]) -> Tiling | None:
    """The rival that was repeated last."""
    return next((r.tiling for r in _last_repeats(runs) if r.tiling.launch != baseline.launch), None)


def _is_settled(baseline: Tiling, runs: Sequence[Run]) -> bool:
    """Whether the latest leader is clearly faster, or too close for more repeats to show it."""
    repeats, out = _last_repeats(runs), disqualified(baseline, runs)
    leader = _leader(baseline, runs)
    if leader is None or baseline.launch in out or baseline.launch not in times_by_launch(runs):
        return True
    if leader.launch in out:
        return False
    comparison = _compare(leader, baseline, runs)
    if comparison.is_gain or comparison.margin <= _LEAST_GAIN:
        return True
    # Stop if the lead is too small for the remaining repeats to prove. The bar, in standard errors,
    # rises from -0.5 at MIN_REPEATS to 2.5 at MAX_REPEATS. The leader's trial may not prove a gain,
    # but it may speak for more repeats.
    times = times_by_launch(runs)
    lead_in_all_runs = math.log(fmean(times[baseline.launch]) / fmean(times[leader.launch]))
    bar = 3.6 * len(repeats) / MAX_REPEATS - 1.1
    return max(comparison.lead, lead_in_all_runs) < bar * comparison.error


def _compare(rival: Tiling, baseline: Tiling, runs: Sequence[Run]) -> _Comparison:
    """Student's t-test, with the noise pooled over every tiling that ran more than once."""
    logs = {launch: list(map(math.log, each)) for launch, each in times_by_launch(runs).items()}
    gaps = [abs(each - median(row)) for row in logs.values() if len(row) > 2 for each in row]
    limit = max(10 * median(gaps or [0]), _LEAST_OUTLIER)

    def usual(launch: Launch, row: list[float]) -> list[float]:
        """Without the rare run that was disturbed, which would hide a real gain."""
        whole = logs[launch]
        return [x for x in row if len(whole) < 3 or abs(x - median(whole)) <= limit] or row

    rows = [usual(launch, row) for launch, row in logs.items()]
    freedom = sum(len(row) - 1 for row in rows)
    if not freedom or len(logs[rival.launch]) < 2:
        return _Comparison(0, math.inf, math.inf)
    variance = sum((x - fmean(row)) ** 2 for row in rows for x in row) / freedom
    theirs = usual(rival.launch, logs[rival.launch][1:])
    ours = usual(baseline.launch, logs[baseline.launch])
    error = math.sqrt(variance * (1 / len(theirs) + 1 / len(ours)))
    chance = _FALSE_GAIN * min(2 * len(theirs) / MAX_REPEATS, 1) ** 1.5
    margin = max(float(stdtrit(freedom, 1 - chance)) * error, _LEAST_GAIN)
    return _Comparison(fmean(ours) - fmean(theirs), error, margin)


def _rivals(strategy: Strategy, runs: Sequence[Run]) -> list[Tiling]:
    out = {strategy.baseline.launch, *disqualified(strategy.baseline, runs)}
    return [t for t in strategy.ranked(tuple(runs)) if t.launch not in out and strategy.checked(t)]
