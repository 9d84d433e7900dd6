"""What the tuner is compared with: searches that draw choices and have no cost model.

Drawing from a choice's whole domain would almost never give a legal tiling. These draw among the
values that the model lists as worth trying, and pay nothing for an illegal or a repeated draw.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import optuna

from tiler import Tiling
from tiler.errors import TilerError
from tiler.ir.exact import value_at
from tiler.ir.node import inputs_of
from tiler.request import Request
from tiler.search.graphs import graph_of
from tiler.search.stages import may_take
from tiler.solver.building import task_of, tiling_at

Pick = Callable[[str, int], int]  # a choice's name and its number of values -> one's place
_PATIENCE = 300  # useless draws in a row, after which a search has run out


def _draw(request: Request, pick: Pick) -> Tiling | None:
    task = task_of(request)
    branches, values = graph_of(task)
    branches = [branch for branch in branches if may_take(branch, task.pins)]
    branch = branches[pick("branch", len(branches))] if branches[1:] else branches[0]
    steps = list(branch.steps)
    for choice in branch.choices:
        label, count = "", 1
        while steps and inputs_of(choice.tried) & sum(step.variable.inputs for step in steps):
            name, variable, most, _ = steps.pop(0)
            label, count = variable.label, value_at(most, values)
            values[label] = pick(name, count) if count > 1 else 0
        for _ in range(count):  # a value that the model does not keep gives way to the next
            values[choice.name] = value_at(choice.tried, values)
            if value_at(choice.keep, values):
                break
            values[label] = (values.get(label, 0) + 1) % count
        else:
            return None
    with suppress(TilerError):
        return tiling_at(request, branch.taken | {c.name: values[c.name] for c in branch.choices})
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
