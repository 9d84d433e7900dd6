"""Studies and their runs in Optuna's storage. Whoever writes to a study holds its lock."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, NamedTuple

import optuna
import sqlalchemy as sql
from optuna.distributions import IntDistribution
from optuna.exceptions import DuplicatedStudyError, StorageInternalError
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial
from sqlalchemy.exc import DBAPIError

from tiler.answer import Basis
from tiler.store.database import STUDIES, database
from tiler.store.location import StoreName
from tiler.tuning.runs import Kind, State

_STATES: dict[TrialState, State] = {
    TrialState.RUNNING: "pending",
    TrialState.COMPLETE: "done",
    TrialState.FAIL: "failed",
    TrialState.PRUNED: "lost",
}
_OPTUNA_STATES = {state: theirs for theirs, state in _STATES.items()}


class Record(NamedTuple):
    """A row of `tiler_studies`."""

    name: str
    request_key: str
    request: dict[str, Any]
    kernel_version: int
    label: str
    basis: Basis
    trials: int
    timeout: float | None
    untuned: dict[str, Any]  # the baseline
    first_run: int = 0  # runs before it are of an attempt that ended with no winner
    winner: dict[str, Any] | None = None


class Entry(NamedTuple):
    """An Optuna trial. One that is pending is lost at `expires`, or when `worker` is unlocked."""

    number: int
    state: State
    time_us: float | None
    kind: Kind
    tiling: dict[str, Any]
    expires: float | None
    worker: str | None
    error: str | None = None


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Optuna logs each new study; a caller's own studies keep the level that they had."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(level, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


class Store:
    def __init__(self, store: StoreName, *, create: bool) -> None:
        self.database = db = database(store)
        with db.setting_up() if create else db.transaction(), self._clear_errors():
            try:
                self._storage = optuna.storages.RDBStorage(
                    db.url.render_as_string(hide_password=False),
                    dict(db.engine_options),
                    skip_table_creation=not create,
                )
            except RuntimeError as error:  # the tables are of another Optuna
                raise db.unusable(error) from None

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except StorageInternalError as error:
            raise self.database.unusable(error.__cause__) from None
        except DBAPIError as error:
            raise self.database.unusable(error) from None

    def studies(
        self, *, name: str | None = None, limit: int | None = None, offset: int = 0
    ) -> list[Record]:
        query = sql.select(STUDIES).order_by(STUDIES.c.request_key, STUDIES.c.name)
        query = query.limit(limit).offset(offset)
        with self.database.transaction() as connection:
            rows = connection.execute(query.filter_by(name=name) if name is not None else query)
            return [Record(**row._mapping) for row in rows]

    def save(self, study: Record) -> None:
        with self._clear_errors(), quiet_optuna(), suppress(DuplicatedStudyError):
            self._storage.create_new_study([StudyDirection.MINIMIZE], study.name)
        with self.database.transaction() as connection:
            connection.execute(STUDIES.delete().filter_by(name=study.name))
            connection.execute(STUDIES.insert().values(study._asdict()))

    def entries(self, name: str) -> list[Entry]:
        with self._clear_errors():
            trials = self._storage.get_all_trials(self._id(name), deepcopy=False)
        return [_entry(trial) for trial in trials if "tiling" in trial.user_attrs]

    def start(
        self,
        name: str,
        kind: Kind,
        tiling: dict[str, Any],
        expires: float | None,
        worker: str | None,
    ) -> int:
        """Gives the run's number. One transaction writes it, so a kill leaves all of it or none."""
        choices = tiling["choices"]
        trial = create_trial(
            state=TrialState.RUNNING,
            params=choices,
            distributions={key: IntDistribution(value, value) for key, value in choices.items()},
            user_attrs={"kind": kind, "tiling": tiling, "expires": expires, "worker": worker},
        )
        trial.datetime_start = datetime.now()
        with self._clear_errors():
            trial_id = self._storage.create_new_trial(self._id(name), trial)
            return self._storage.get_trial_number_from_id(trial_id)

    def finish(self, name: str, number: int, state: State, outcome: float | str) -> None:
        """`outcome` is the time, or why there is none."""
        with self._clear_errors():
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._id(name), number)
            if isinstance(outcome, str):
                self._storage.set_trial_user_attr(trial_id, "error", outcome)
            values = None if isinstance(outcome, str) else [outcome]
            self._storage.set_trial_state_values(trial_id, _OPTUNA_STATES[state], values)

    def _id(self, name: str) -> int:
        try:
            return self._storage.get_study_id_from_name(name)
        except KeyError:
            raise self.database.error(f"has lost the study {name}; tuning starts anew") from None


def _entry(trial: FrozenTrial) -> Entry:
    attrs, state = trial.user_attrs, _STATES[trial.state]
    return Entry(
        trial.number,
        state,
        trial.value if state == "done" else None,
        attrs["kind"],
        attrs["tiling"],
        attrs["expires"],
        attrs["worker"],
        attrs.get("error") if state in ("failed", "lost") else None,
    )
