"""Optuna's TPE suggests choices like those that measured best, and the model makes them legal."""

import math
import random
from collections.abc import Iterator, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import create_trial

from tiler.answer import Tiling
from tiler.tuning.pool import SMALL, Pool, rounded
from tiler.tuning.runs import Run
from tiler.tuning.store import quiet_optuna

SUGGESTIONS = 8


def suggestions(pool: Pool, trials: Sequence[Run], seed: int) -> Iterator[Tiling]:
    """From a study in memory, so that suggestions which never run leave nothing in the store."""
    timed = [(run.tiling, run.time_us) for run in trials if run.time_us is not None]
    if not timed:
        return
    leader = min(timed, key=lambda pair: pair[1])[0]
    space, grains = _search_space(pool, leader, [*pool.opening, *(pair[0] for pair in timed)])
    with quiet_optuna():
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, n_ei_candidates=4, seed=seed)
        study = optuna.create_study(sampler=sampler)
    for tiling, time_us in timed:
        params = {name: value // grains[name] for name, value in tiling.chosen if name in space}
        known = {name: space[name] for name in params}
        study.add_trial(create_trial(params=params, distributions=known, value=time_us))
    listed = {name for name in space if isinstance(space[name], CategoricalDistribution)}
    draw = random.Random(seed)
    for _ in range(SUGGESTIONS if space else 0):
        wish = [(name, value * grains[name]) for name, value in study.ask(space).params.items()]
        wish = [(n, v if v <= SMALL or n in listed else rounded(v, 4)) for n, v in wish]
        draw.shuffle(wish)
        # The suggested values may clash, so pin all of them, then half, and so on.
        kept = len(wish)
        while kept:
            yield from pool.best_with({name: [value] for name, value in wish[:kept]})[:1]
            kept //= 2


def _search_space(
    pool: Pool, leader: Tiling, known: Sequence[Tiling]
) -> tuple[dict[str, BaseDistribution], dict[str, int]]:
    """For each of the leader's choices: the range of its known values, and their common divisor."""
    space: dict[str, BaseDistribution] = {}
    grains = {}
    choices = [tiling.choices for tiling in known]
    for name in leader.choices:
        values = sorted({each[name] for each in choices if name in each})
        if len(values) < 2:
            continue
        if name in pool.domains(leader).branches or name in dict(pool.request.pin):
            grains[name], space[name] = 1, CategoricalDistribution(values)
        else:
            grain = grains[name] = math.gcd(*values)
            space[name] = IntDistribution(values[0] // grain, values[-1] // grain, values[0] > 0)
    return space, grains
