"""What the tuner is compared with: searches that draw choices and have no cost model.

Drawing from a choice's whole domain would almost never give a legal tiling. These draw among the
values that the model lists as worth trying, and pay nothing for an illegal or a repeated draw.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import optuna

from cost_models.ops import Bool, Int
from tiler import Tiling
from tiler.errors import TilerError
from tiler.modelling import Space
from tiler.request import Request
from tiler.search.task import DeadEnd
from tiler.solver.building import task_of, tiling_at

Pick = Callable[[str, int], int]  # a choice's name and its number of values -> one's place
_PATIENCE = 300  # useless draws in a row, after which a search has run out


class _Drawn(Space):
    def __init__(self, pick: Pick) -> None:
        self._pick = pick
        self.choices: dict[str, int] = {}

    def choose(
        self,
        name: str,
        lo: Int,
        hi: Int,
        *,
        tries: Callable[[Int], Int] | None = None,
        count: Int = 1,
        keep: Callable[[Int], Bool] | None = None,
        **_: Any,
    ) -> int:
        if tries is not None and keep is None:
            step = self._pick(name, count) if count > 1 else 0
            self.choices[name] = min(max(int(tries(step)), lo), hi)
            return self.choices[name]
        listed = np.arange(lo, hi + 1) if tries is None else tries(np.arange(count))
        values = np.unique(np.clip(listed, lo, hi))
        return self.branch(name, (values if keep is None else values[keep(values)]).tolist())

    def branch(self, name: str, options: Sequence[int], tries: Sequence[int] | None = None) -> int:
        values = options if tries is None else tries
        if not values:
            raise DeadEnd
        self.choices[name] = values[self._pick(name, len(values)) if values[1:] else 0]
        return self.choices[name]

    def require(self, rule: str, holds: Bool, advice: str = "") -> None:
        if not holds:
            raise DeadEnd


def _draw(request: Request, pick: Pick) -> Tiling | None:
    space = _Drawn(pick)
    with suppress(DeadEnd, TilerError):
        task_of(request).run(space)
        return tiling_at(request, space.choices)
    return None


def random_search(request: Request, seed: int) -> Iterator[Tiling]:
    draw, seen, useless = random.Random(seed), set(), 0
    while useless < _PATIENCE:
        tiling = _draw(request, lambda _, count: draw.randrange(count))
        useless += 1
        if tiling is not None and tiling.launch not in seen:
            seen.add(tiling.launch)
            useless = 0
            yield tiling


def tpe_search(
    request: Request, measure: Callable[[Tiling], float], seed: int
) -> Iterator[tuple[Tiling, float]]:
    """Optuna's default sampler. When it repeats itself or goes astray, a random draw steps in."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    draw, seen, useless = random.Random(seed), set(), 0
    unit = optuna.distributions.FloatDistribution(0, 1)
    while useless < _PATIENCE:
        trial = study.ask() if useless < 3 else None
        params: dict[str, float] = {}

        def pick(name: str, count: int, trial: Any = trial, params: Any = params) -> int:
            params[name] = trial.suggest_float(name, 0, 1) if trial else draw.random()
            return min(int(params[name] * count), count - 1)

        tiling = _draw(request, pick)
        useless += 1
        if trial:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        if tiling is not None and tiling.launch not in seen:
            seen.add(tiling.launch)
            useless, time_us = 0, measure(tiling)
            distributions: dict[str, Any] = dict.fromkeys(params, unit)
            study.add_trial(
                optuna.create_trial(params=params, distributions=distributions, value=time_us)
            )
            yield tiling, time_us
