"""The leader against the untuned answer: the repeats, the noise that they show, and the winner."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, takewhile
from statistics import median
from typing import NamedTuple

from tiler.answer import Tiling
from tiler.machine.launch import Launch
from tiler.tuning.runs import Run, times_by_launch
from tiler.tuning.strategy import Strategy

MAX_REPEATS = 4
# Of the median gap between two runs of one tiling. Under normal noise, a leader that is no
# faster clears this in about one study of ten, and one that is four deviations faster in 19 of 20.
_NOISE_MARGIN = 1.5
_LEAST_NOISE = 0.001


class Decision(NamedTuple):
    """Times are medians. `noise` is the share of the untuned time that a gain must exceed."""

    winner: Tiling
    time_us: float
    untuned_us: float | None
    noise: float


def next_repeat(strategy: Strategy, runs: Sequence[Run]) -> Tiling | None:
    """The leader and the untuned answer in turn, so that a drifting device favours neither."""
    repeats = len(_last_repeats(runs))
    if repeats >= MAX_REPEATS or not times_by_launch(runs):
        return None
    rivals = _rivals(strategy, runs)
    untuned_works = _untuned_works(strategy, runs)
    if not rivals:
        return strategy.checked(strategy.untuned) if untuned_works and repeats < 2 else None
    if repeats % 2 and untuned_works:
        return strategy.checked(strategy.untuned)
    # Once repeats have shown the noise, a time that is faster beyond it outranks any belief.
    times = times_by_launch(runs)
    fastest = min(rivals, key=lambda tiling: _cautious(times[tiling.launch]))
    lead = 1 - _cautious(times[fastest.launch]) / _cautious(times[rivals[0].launch])
    return strategy.checked(fastest if repeats and lead > _noise(times) else rivals[0])


def decide(strategy: Strategy, runs: Sequence[Run]) -> Decision | None:
    """None if no tiling ran soundly, or if the runner no longer times those that did."""
    times = times_by_launch(runs)
    if not times or {run.state for run in _last_repeats(runs)} == {"failed"}:
        return None
    noise = max(_noise(times), _LEAST_NOISE)
    untuned = times.get(strategy.untuned.launch) if _untuned_works(strategy, runs) else None
    rivals = _rivals(strategy, runs)
    confirmed = [tiling for tiling in rivals if len(times[tiling.launch]) > 1]
    leader = min(confirmed, key=lambda tiling: _cautious(times[tiling.launch]), default=None)
    if untuned is None:
        leader = leader or next(iter(rivals), None)
        return Decision(leader, median(times[leader.launch]), None, noise) if leader else None
    if leader is not None and 1 - _cautious(times[leader.launch]) / median(untuned) > noise:
        return Decision(leader, median(times[leader.launch]), median(untuned), noise)
    return Decision(strategy.untuned, median(untuned), median(untuned), noise)


def _last_repeats(runs: Sequence[Run]) -> list[Run]:
    return list(takewhile(lambda run: run.kind == "repeat", reversed(runs)))


def disqualified(untuned: Tiling, runs: Sequence[Run]) -> set[Launch]:
    """A tiling that has failed cannot win, however fast it was when it ran.

    The untuned answer is forgiven once, since no gain can be told without its time.
    """
    failures = Counter(run.tiling.launch for run in runs if run.state == "failed")
    return set(failures - Counter([untuned.launch]))


def _untuned_works(strategy: Strategy, runs: Sequence[Run]) -> bool:
    return strategy.untuned.launch not in disqualified(strategy.untuned, runs)


def _cautious(times: list[float]) -> float:
    """A leader's trial was the luckiest of many, so its repeats alone must be as fast."""
    return max(median(times), median(times[1:] or times))


def _noise(times: dict[Launch, list[float]]) -> float:
    gaps = [abs(math.log(a / b)) for each in times.values() for a, b in combinations(each, 2)]
    return _NOISE_MARGIN * median(gaps or [0])


def _rivals(strategy: Strategy, runs: Sequence[Run]) -> list[Tiling]:
    out = {strategy.untuned.launch, *disqualified(strategy.untuned, runs)}
    return [t for t in strategy.ranked(runs) if t.launch not in out and strategy.checked(t)]
