"""A study hands out tilings and takes their times back, for any number of workers."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tiler.answer import Basis, Tiling
from tiler.checking import Level
from tiler.errors import InvalidRequest, TilerError, shown
from tiler.machine.launch import Launch
from tiler.modelling.values import parse_integer
from tiler.request import Request
from tiler.solver.winners import restored, stored
from tiler.store.database import digest, parse_label, request_key
from tiler.tuning.command import DEFAULT_TIMEOUT_S
from tiler.tuning.evidence import Evidence
from tiler.tuning.final import decide, disqualified, next_repeat
from tiler.tuning.result import Report, TunedTiling
from tiler.tuning.runs import Kind, Run
from tiler.tuning.store import Entry, Record, Store
from tiler.tuning.strategy import Earlier, Strategy, strategy_for

MAX_TRIALS = 1000
MAX_TIMEOUT_S = 7 * 24 * 3600
MAX_LOSSES = 5  # a tiling whose workers die this often counts as failed: it may be the cause
MAX_REASON = 1000
_GRACE_S = 60  # past the timeout, for a local worker, which ends a slow run by itself


class TuningFailed(TilerError):
    """The study ended with no winner."""


class NotPending(TilerError):
    """The run has been reported already, or has expired."""


class NoSuchRun(NotPending):
    """The run was never handed out."""


class Assignment(NamedTuple):
    """A run to measure. `expires` is in seconds since the epoch."""

    run: Run
    expires: float | None


def parse_limits(trials: object, timeout: object) -> tuple[int, float | None]:
    if (count := parse_integer(trials, "trials", 1)) > MAX_TRIALS:
        raise InvalidRequest("trials", f"must be at most {MAX_TRIALS}, not {count}")
    if timeout is None:
        return count, None
    if not isinstance(timeout, int | float) or not 0 < timeout <= MAX_TIMEOUT_S:
        raise InvalidRequest(
            "timeout", f"must be seconds, above 0 and up to {MAX_TIMEOUT_S}, not {shown(timeout)}"
        )
    return count, float(timeout)


class Study:
    """Holds no state of its own: each call reads the store under the study's lock."""

    def __init__(
        self,
        store: Store,
        name: str,
        request: Request,
        level: Level = "auto",
        earlier: Earlier = (),
    ) -> None:
        self.name = name
        self._store = store
        self._request = request
        self._level = level
        self._earlier = earlier

    @classmethod
    def open(
        cls,
        store: Store,
        baseline: Tiling,
        *,
        label: str,
        basis: Basis,
        trials: int,
        timeout: float | None,
        level: Level = "auto",
        earlier: Earlier = (),
    ) -> "Study":
        """Creates the study or joins it. The latest caller's baseline and limits hold for all."""
        request, key = baseline.parsed, request_key(baseline.parsed)
        name = digest(key, parse_label(label), basis)
        identity = (name, key, request.to_dict(), request.kernel.version, label, basis)
        record = Record(*identity, *parse_limits(trials, timeout), stored(baseline))
        study = cls(store, name, request, level, earlier)
        with store.database.lock(name):
            [old] = store.studies(name=name) or [record]
            record = record._replace(first_run=old.first_run, winner=old.winner)
            store.save(record)
            # A study that failed starts anew, since its runner may have been mended.
            entries = store.entries(name)
            if study._has_failed(entries[record.first_run :], old.trials):
                store.save(record._replace(first_run=len(entries)))
        return study

    def _has_failed(self, entries: Sequence[Entry], budget: int) -> bool:
        if (states := {entry.state for entry in entries}) <= {"failed", "lost"}:
            return bool(entries)
        if "pending" in states:
            return False
        _, strategy, runs = self._read()
        is_finished = _next_step(strategy, runs, budget) == "finished"
        return is_finished and not decide(strategy, _counted(runs))

    def ask(self, worker: str | None = None) -> Assignment | Literal["wait", "finished"]:
        """`worker` names a lock that the caller holds while it lives."""
        with self._store.database.lock(self.name):
            record, strategy, runs = self._read()
            step = _next_step(strategy, runs, record.trials)
            if step == "finished":
                self._settle_winner(record, strategy, runs)
            if isinstance(step, str):
                return step
            kind, tiling = step
            if worker is None:
                expires: float | None = time.time() + (record.timeout or DEFAULT_TIMEOUT_S)
            else:
                expires = record.timeout and time.time() + record.timeout + _GRACE_S
            number = self._store.start(self.name, kind, stored(tiling), expires, worker)
            return Assignment(Run(number, kind, tiling, "pending"), expires)

    def tell(self, number: int, outcome: float | str) -> Run:
        """`outcome` is the time in microseconds, or why there is none."""
        with self._store.database.lock(self.name):
            run = next((run for run in self._read()[2] if run.number == number), None)
            if run is None:
                raise NoSuchRun(f"run {number} has not been handed out")
            if run.state != "pending":
                raise NotPending(f"run {number} is already {run.state}: {run.error or run.time_us}")
            if isinstance(outcome, str):
                run = run._replace(state="failed", error=_printable(outcome))
            else:
                run = run._replace(state="done", time_us=outcome)
            self._store.finish(self.name, number, run.state, run.error or outcome)
            if run.state == "failed":
                self._read()  # which withdraws the winner at once, if it was this tiling
            return run

    def runs(self) -> list[Run]:
        with self._store.database.lock(self.name):
            return self._read()[2]

    def evidence(self) -> Evidence | None:
        """What the study has measured, for the study of another request to learn from."""
        with self._store.database.lock(self.name):
            _, strategy, runs = self._read()
            return strategy.evidence(runs)

    def result(self) -> TunedTiling | None:
        """None while the study runs; raises TuningFailed if it has ended with no winner."""
        with self._store.database.lock(self.name):
            record, strategy, runs = self._read()
            counted = _counted(runs)
            if _next_step(strategy, runs, record.trials) != "finished":
                return None
            if (winner := self._settle_winner(record, strategy, runs)) is None:
                reasons = Counter(run.error for run in counted if run.error).most_common(3)
                listed = "; ".join(f"{reason} ({count}x)" for reason, count in reasons)
                raise TuningFailed(f"no tiling ran soundly in {len(counted)} runs: {listed}")
            return winner

    def _read(self) -> tuple[Record, Strategy, list[Run]]:
        [record] = self._store.studies(name=self.name)
        if (baseline := restored(self._request, record.untuned)) is None:
            raise InvalidRequest("study", "the kernel's model has changed; create the study again")
        runs = []
        for entry in self._store.entries(self.name)[record.first_run :]:
            if entry.state == "pending" and (reason := self._why_lost(entry)):
                self._store.finish(self.name, entry.number, "lost", reason)
                entry = entry._replace(state="lost", error=reason)
            if tiling := restored(self._request, entry.tiling):
                outcome = (entry.state, entry.time_us, entry.error)
                runs.append(Run(entry.number, entry.kind, tiling, *outcome))
        winner = record.winner and restored(self._request, record.winner)
        if winner and winner.launch in disqualified(baseline, _counted(runs)):
            self._store.save(record := record._replace(winner=None))
        return record, strategy_for(baseline, self._level, self._earlier), runs

    def _why_lost(self, entry: Entry) -> str | None:
        if entry.worker and not self._store.database.is_locked(entry.worker):
            return "its worker ended"
        return "it expired unreported" if time.time() > (entry.expires or math.inf) else None

    def _settle_winner(
        self, record: Record, strategy: Strategy, runs: list[Run]
    ) -> TunedTiling | None:
        counted = _counted(runs)
        decision = decide(strategy, counted)
        if decision is None or (tiling := strategy.checked(decision.winner)) is None:
            return None  # an earlier winner stands, unless it has failed
        if (winner := stored(tiling) | {"time_us": decision.time_us}) != record.winner:
            self._store.save(record._replace(winner=winner))
        report = Report(
            record.basis,
            record.label,
            str(self._store.database.location),
            decision.time_us,
            decision.baseline_us,
            tiling.launch == strategy.baseline.launch,
            decision.noise,
            tuple(run for run in counted if run.kind == "trial"),
            tuple(run for run in counted if run.kind == "repeat"),
        )
        return TunedTiling.of(tiling, report)


def _next_step(
    strategy: Strategy, runs: Sequence[Run], budget: int
) -> tuple[Kind, Tiling] | Literal["wait", "finished"]:
    lost = [run.tiling for run in runs if run.kind == "trial" and run.state == "lost"]
    runs = _counted(runs)
    trials = tuple(run for run in runs if run.kind == "trial")
    tried = {run.tiling.launch for run in trials}
    has_room = len(trials) < budget
    for owed in (strategy.baseline, *(lost if has_room else ())):
        if owed.launch not in tried and (tiling := strategy.checked(owed)):
            return "trial", tiling
    if has_room and (tiling := strategy.next_trial(trials)):
        return "trial", tiling
    if any(run.state == "pending" for run in runs):
        return "wait"
    tiling = next_repeat(strategy, runs)
    return "finished" if tiling is None else ("repeat", tiling)


def _counted(runs: Sequence[Run]) -> list[Run]:
    """A lost run does not count, so its tiling goes out again, until it is lost too often."""
    losses: Counter[Launch] = Counter()
    counted = []
    for run in runs:
        losses[run.tiling.launch] += run.state == "lost"
        if run.state != "lost":
            counted.append(run)
        elif losses[run.tiling.launch] >= MAX_LOSSES:
            counted.append(run._replace(state="failed", error=f"lost {MAX_LOSSES} times"))
    return counted


def _printable(reason: str) -> str:
    """Without control characters, since a runner's output is shown on terminals."""
    return "".join(c if c.isprintable() else " " for c in reason[:MAX_REASON]).strip() or "failed"
