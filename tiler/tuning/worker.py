"""Tunes one request from start to end."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

from tiler.answer import Tiling
from tiler.checking import Level
from tiler.solver import CheckLevel, Engine, solve
from tiler.solver.dropped_pins import dropped_pins
from tiler.store.database import parse_label
from tiler.store.location import StoreName, default_store
from tiler.tuning.baselines import Baseline, baseline_for
from tiler.tuning.result import TunedTiling
from tiler.tuning.runners import Measure, Runner, runner_for
from tiler.tuning.runs import Run
from tiler.tuning.store import Store
from tiler.tuning.strategy import Earlier
from tiler.tuning.study import Assignment, NotPending, Study, parse_limits

_POLL_S = 0.2


def tune(
    kernel: str | None = None,
    soc: str | None = None,
    shape: Sequence[int] | None = None,
    dtype: object = None,
    attrs: Mapping[str, Any] | None = None,
    *,
    runner: Measure | str | None = None,
    baseline: Baseline | None = None,
    trials: int = 10,
    timeout: float | None = None,
    store: StoreName | None = None,
    label: str | None = None,
    engine: Engine = "auto",
    check: CheckLevel = "auto",
    profile: str | PathLike[str] | None = None,
    progress: Callable[[Run], object] | None = None,
    **keys: Any,
) -> TunedTiling:
    """Measures tilings of one request, stores the winner and returns it.

    Args:
        runner: Takes a Tiling and returns microseconds, or is a command. With none, times are
            simulated.
        baseline: The tiling to beat: an answer, or choices such as `{"cores": 8}`. By default it
            is the kernel's own, or else the untuned answer.
        trials: The tilings to measure, the baseline and those of earlier runs included.
        timeout: Seconds for each run. By default 300 for a command, and none for a callable.
        store: An SQLite file or a PostgreSQL URL. By default, a file in the user's data folder.
        label: Names the build. By default, a hash of the runner and of the files that it names.
        check: How each tiling is checked before it runs. `none` counts as `auto`.
        progress: Hears of each finished run once, earlier and other workers' runs included.

    The request, `engine` and `profile` are as for `solve`.
    """
    trials, timeout = parse_limits(trials, timeout)
    level = "auto" if check == "none" else check
    keys.pop("in_model", None)  # a runner times a kernel alone
    untuned = solve(
        kernel, soc, shape, dtype, attrs, engine=engine, check=level, profile=profile, **keys
    )
    worker = Worker(runner, timeout, store, label, level, progress)
    return worker.finish(worker.open(baseline_for(untuned, baseline, level), trials))


@dataclass
class Worker:
    """Runs studies on one runner. The fields are `tune`'s parameters."""

    runner: Measure | str | None
    timeout: float | None
    store: StoreName | None
    label: str | None
    level: Level
    progress: Callable[[Run], object] | None
    _device: Runner | None = None

    @cached_property
    def _store(self) -> Store:
        return Store(default_store() if self.store is None else self.store, create=True)

    def open(self, baseline: Tiling, trials: int, earlier: Earlier = ()) -> Study:
        # A real runner keeps one label for all requests. The simulator's follows their chip.
        if self._device is None or self.runner is None:
            self._device = runner_for(self.runner, baseline.parsed, self.timeout)
        label = parse_label(self._device.label if self.label is None else self.label)
        return Study.open(
            self._store,
            baseline,
            label=label,
            basis=self._device.basis,
            trials=trials,
            timeout=self._device.timeout,
            level=self.level,
            earlier=earlier,
        )

    def finish(self, study: Study) -> TunedTiling:
        """Measures until the study that was opened last has a winner."""
        assert self._device is not None
        name = uuid.uuid4().hex
        with self._store.database.lock(name):
            winner = _work(study, name, self._device, self.progress)
        if not winner.chosen:
            return winner
        return replace(winner, notes=(*winner.notes, *dropped_pins(winner.parsed, winner.choices)))


def _work(
    study: Study, worker: str, device: Runner, progress: Callable[[Run], object] | None
) -> TunedTiling:
    own: set[int] = set()
    heard: set[int] = set()
    while True:
        step = study.ask(worker)
        if progress is not None:
            for run in study.runs():
                if run.state != "pending" and run.number not in heard:
                    heard.add(run.number)
                    progress(run)
        if isinstance(step, Assignment):
            own.add(step.run.number)
            with suppress(NotPending):  # given up for lost, and so handed out again
                study.tell(step.run.number, device.outcome(step.run.tiling))
        elif step == "wait":
            time.sleep(_POLL_S)
        elif (winner := study.result()) is not None:
            report = winner.tuning
            reused = sum(run.number not in own for run in (*report.trials, *report.repeats))
            return replace(winner, tuning=report._replace(reused=reused))
