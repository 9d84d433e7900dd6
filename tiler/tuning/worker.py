"""Tunes one request from start to end."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

from tiler.solver import CheckLevel, Engine, solve
from tiler.solver.dropped_pins import dropped_pins
from tiler.store.database import parse_label
from tiler.store.location import StoreName, default_store
from tiler.tuning.result import TunedTiling
from tiler.tuning.runners import Measure, Runner, runner_for
from tiler.tuning.runs import Run
from tiler.tuning.store import Store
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
    """Measures tilings until the study has `trials` of them, and returns the winner.

    The request is as for `solve`. `runner` takes a Tiling and returns microseconds, or is a
    command; with none, times are simulated. `timeout` is in seconds for each run. `progress`
    hears of each finished run of the study, once, earlier and other workers' runs included.
    """
    trials, timeout = parse_limits(trials, timeout)
    level = "auto" if check == "none" else check
    untuned = solve(
        kernel, soc, shape, dtype, attrs, engine=engine, check=level, profile=profile, **keys
    )
    device = runner_for(runner, untuned.parsed, timeout)
    label = parse_label(device.label if label is None else label)
    opened = Store(default_store() if store is None else store, create=True)
    study = Study.open(
        opened,
        untuned,
        label=label,
        basis=device.basis,
        trials=trials,
        timeout=device.timeout,
        level=level,
    )
    worker = uuid.uuid4().hex
    with opened.database.lock(worker):
        winner = _work(study, worker, device, progress)
    notes = (*winner.notes, *dropped_pins(winner.parsed, winner.choices))
    return replace(winner, notes=tuple(dict.fromkeys(notes)))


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
