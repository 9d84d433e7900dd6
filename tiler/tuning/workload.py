"""Tunes many requests under one budget, the heaviest first, each knowing the earlier times."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, TypeAlias

from tiler.answer import Tiling
from tiler.checking import Level
from tiler.errors import InvalidRequest, TilerError, shown
from tiler.modelling.values import parse_integer
from tiler.request import Request, as_mapping, parse_request
from tiler.solver import CheckLevel, Engine, solve_request
from tiler.store.location import StoreName
from tiler.tuning.baselines import baseline_for
from tiler.tuning.evidence import Evidence
from tiler.tuning.result import TunedTiling
from tiler.tuning.runners import Measure
from tiler.tuning.runs import Run
from tiler.tuning.study import TuningFailed, parse_limits
from tiler.tuning.worker import Worker

Outcome: TypeAlias = TunedTiling | TilerError | None

_LEAST_TRIALS = 4  # for each request, as long as the budget has so many left
_MOST_FAILURES = 2  # studies of a kernel and dtype that fail with no success, before it is given up
_CARRIED = 5  # earlier requests whose times inform a study; more would only slow it


@dataclass
class _Entry:
    """A distinct request, the time that the workload spends in it, and where it was listed."""

    baseline: Tiling
    is_users: bool  # whether a row gave the baseline
    total_us: float = 0
    places: list[int] = field(default_factory=list)


def tune_many(
    requests: Iterable[Mapping[str, Any]],
    *,
    budget: int = 100,
    runner: Measure | str | None = None,
    trials: int = 10,
    timeout: float | None = None,
    store: StoreName | None = None,
    label: str | None = None,
    engine: Engine = "auto",
    check: CheckLevel = "auto",
    profile: str | PathLike[str] | None = None,
    progress: Callable[[Run], object] | None = None,
) -> list[Outcome]:
    """For each request, in order: its winner, a TilerError, or None if the budget ran out first.

    Args:
        requests: Each has a request's keys, and may have `weight` (how often it runs),
            `profiled_us` (its time, else predicted) and `baseline` (as for `tune`).
        budget: The most trials of all requests together.
        trials: The most trials of one request.

    The others are as for `tune`.
    """
    left, (trials, timeout) = parse_integer(budget, "budget", 1), parse_limits(trials, timeout)
    fewest = min(2, trials, left)  # the baseline and one rival, unless the caller allows fewer
    level: Level = "auto" if check == "none" else check
    outcomes: list[Outcome] = []
    entries: dict[Request, _Entry] = {}
    for place, keys in enumerate(requests):
        try:
            row = _entry_of(keys, engine, level, profile)
        except TilerError as error:
            outcomes.append(error.with_traceback(None))
            continue
        outcomes.append(None)
        entry = entries.setdefault(row.baseline.parsed, _Entry(row.baseline, row.is_users))
        if row.is_users and not entry.is_users:
            entry.baseline, entry.is_users = row.baseline, True
        entry.total_us += row.total_us
        entry.places.append(place)

    queue = sorted(entries.values(), key=lambda entry: -entry.total_us)
    worker = Worker(runner, timeout, store, label, level, progress)
    known: list[Evidence] = []
    failures: Counter[object] = Counter()
    for index, entry in enumerate(queue):
        if left < fewest:
            break
        request = entry.baseline.parsed
        earlier = _closest(known, request)
        is_first_of_kind = not (earlier and earlier[0].is_alike(request))
        share = trials if is_first_of_kind else _share(left, queue[index:])
        allowed, kind = min(share, trials, left), (request.kernel.name, request.dtype)
        outcome: Outcome
        if is_first_of_kind and failures[kind] >= _MOST_FAILURES:
            # A runner may know only some of a profile's kernels: save the budget for those.
            reason = f"{failures[kind]} heavier requests of this kernel and dtype failed"
            outcome = TuningFailed(f"not tried: {reason}")
        else:
            study = worker.open(entry.baseline, allowed, earlier)
            try:
                outcome = worker.finish(study)
                left -= min(len(outcome.tuning.trials), allowed)
                known += filter(None, [study.evidence()])
            except TuningFailed as error:
                outcome, left = error, left - allowed
                failures[kind] += 1
        for place in entry.places:
            outcomes[place] = outcome
    return outcomes


def _entry_of(
    given: object, engine: Engine, level: Level, profile: str | PathLike[str] | None
) -> _Entry:
    """A request's baseline, and the microseconds that all its calls take."""
    keys = dict(as_mapping(given, "request"))
    calls, time_us = (_amount(keys, key) for key in ("weight", "profiled_us"))
    baseline = keys.pop("baseline", None)
    keys.pop("in_model", None)  # a runner times a kernel alone
    untuned = solve_request(parse_request(keys), engine, profile=profile)
    tiling = baseline_for(untuned, baseline, level)
    total_us = (1 if calls is None else calls) * (time_us or tiling.cost.time_us)
    return _Entry(tiling, baseline is not None, total_us)


def _amount(keys: dict[str, Any], key: str) -> float | None:
    value = keys.pop(key, None)
    if value is None or (isinstance(value, int | float) and 0 <= value < 1e30):
        return value
    raise InvalidRequest(key, f"must be a number of 0 or more, not {shown(value)}")


def _share(left: int, queue: list[_Entry]) -> int:
    """The first entry's trials. Spare ones go by the square root of time, as returns diminish."""
    reachable = queue[: max(left // _LEAST_TRIALS, 1)]
    roots = [math.sqrt(entry.total_us) for entry in reachable]
    spare = left - _LEAST_TRIALS * len(reachable)
    return _LEAST_TRIALS + round(max(spare, 0) * roots[0] / (sum(roots) or 1))


def _closest(known: list[Evidence], request: Request) -> tuple[Evidence, ...]:
    """Of the same chip: first those of the same kernel and dtype, and the heaviest of these."""
    on_chip = [each for each in known if each.pool.request.soc.name == request.soc.name]
    return tuple(sorted(on_chip, key=lambda each: not each.is_alike(request))[:_CARRIED])
