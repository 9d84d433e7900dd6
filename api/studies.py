"""Studies that many hosts share: each asks for a tiling, measures it and reports the time."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime
from os import PathLike
from typing import Annotated, Any, Literal

import anyio
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from tiler.answer import Basis
from tiler.errors import InvalidRequest
from tiler.io.profile import with_profile
from tiler.request import parse_request
from tiler.solver import solve_request
from tiler.store.database import MAX_LABEL, request_key
from tiler.tuning.baselines import baseline_for
from tiler.tuning.command import DEFAULT_TIMEOUT_S
from tiler.tuning.runs import Kind, State, parse_time
from tiler.tuning.store import Record, Store
from tiler.tuning.study import MAX_TRIALS, NoSuchRun, NotPending, Study, TuningFailed

from .guard import guarded_router
from .handlers import RETRY_SECONDS
from .schemas import Answer, TilingRequest

_STUDY_ID = re.compile(r"[0-9a-f]{32}")
_THREADS = 2  # they share the GIL with the event loop, so more would only slow other requests


class NewStudy(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    request: SkipValidation[TilingRequest]  # the library's messages are the same everywhere
    label: str = Field("default", max_length=MAX_LABEL, description="The build that is measured.")
    baseline: dict[str, Any] | None = Field(
        None, description="The tiling to beat, as an answer or as choices; else the untuned answer."
    )
    trials: int = Field(10, ge=1, le=MAX_TRIALS)
    timeout: float = Field(DEFAULT_TIMEOUT_S, description="Seconds until a trial expires.")


class Outcome(BaseModel):
    """A trial's result: either `time_us` or `error`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    time_us: float | None = None
    error: str | None = Field(None, description="Why there is no time.")


class Run(BaseModel):
    number: int
    kind: Kind = Field(description="A repeat measures a leader again.")
    choices: dict[str, int]
    predicted_us: float
    state: State
    time_us: float | None
    error: str | None


class Tuning(BaseModel):
    time_us: float
    untuned_us: float | None
    gain: float | None = Field(description="The share of the untuned time that is saved.")
    noise: float
    kept_untuned: bool


class StudySummary(BaseModel):
    id: str
    request: TilingRequest
    label: str
    basis: Basis
    trials: int
    timeout: float | None
    time_us: float | None = Field(description="Of the winner that solves get, if there is one.")


class StudyList(BaseModel):
    studies: list[StudySummary]


class StudyDetail(StudySummary):
    status: Literal["running", "finished", "failed"]
    runs: list[Run]
    winner: Answer | None = None
    tuning: Tuning | None = None


class Step(BaseModel):
    """On `wait`, other hosts hold what is left: ask again. The rest comes with `measure`."""

    status: Literal["measure", "wait", "finished"]
    number: int | None = None
    kind: Kind | None = None
    answer: Answer | None = None
    expires_at: datetime | None = None


class _Studies:
    def __init__(self, store: str, profile: str | PathLike[str] | None) -> None:
        self._store = Store(store, create=True)
        self._profile = profile

    def create(self, new: NewStudy) -> dict[str, Any]:
        """Creates the study of a request and a label, or sets new limits for one that exists."""
        keys = parse_request(new.request).to_dict()
        keys.pop("in_model", None)  # a host times a kernel alone
        untuned = solve_request(parse_request(keys), check="auto", profile=self._profile)
        limits: dict[str, Any] = {"trials": new.trials, "timeout": new.timeout}
        baseline = baseline_for(untuned, new.baseline)
        study = Study.open(self._store, baseline, label=new.label, basis="measured", **limits)
        return self.show(study.name)

    def list(
        self,
        limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
        offset: Annotated[int, Query(ge=0, lt=1 << 31)] = 0,
    ) -> dict[str, Any]:
        """The store's studies, those of `tiler tune` included."""
        return {"studies": [_summary(r) for r in self._store.studies(limit=limit, offset=offset)]}

    def show(self, study_id: str) -> dict[str, Any]:
        """A study with its runs and, once it is finished, its winner."""
        study = self._study(self._record(study_id))
        outcome: dict[str, Any] = {"status": "running"}
        try:
            if (winner := study.result()) is not None:
                answer = winner.to_dict()
                outcome = {"status": "finished", "tuning": answer.pop("tuning"), "winner": answer}
        except TuningFailed:
            outcome = {"status": "failed"}
        runs = [run.to_dict() for run in study.runs()]
        return {**_summary(self._record(study_id)), "runs": runs, **outcome}

    def ask(self, study_id: str, response: Response) -> dict[str, Any]:
        """Hands out the next tiling to measure. If it is not reported in time, it goes out anew."""
        step = self._measured(study_id).ask()
        if step == "wait":
            response.headers["Retry-After"] = str(RETRY_SECONDS)
        if isinstance(step, str):
            return {"status": step}
        return {
            "status": "measure",
            "number": step.run.number,
            "kind": step.run.kind,
            "answer": step.run.tiling.to_dict(),
            "expires_at": step.expires and datetime.fromtimestamp(step.expires, UTC),
        }

    def tell(self, study_id: str, number: int, outcome: Outcome) -> dict[str, Any]:
        """Takes a trial's time, or why it has none. One that is no longer pending gets 409."""
        if (outcome.time_us is None) == (outcome.error is None):
            raise InvalidRequest("time_us", "give either it or an error")
        study = self._measured(study_id)
        told = parse_time(outcome.time_us) if outcome.error is None else outcome.error
        try:
            run = study.tell(number, told)
        except NotPending as error:
            raise HTTPException(404 if isinstance(error, NoSuchRun) else 409, str(error)) from None
        with suppress(TuningFailed):
            study.result()  # the last report names the winner, whether or not anyone asks again
        return run.to_dict()

    def _record(self, study_id: str) -> Record:
        found = self._store.studies(name=study_id) if _STUDY_ID.fullmatch(study_id) else []
        if not found:
            raise HTTPException(404, "there is no such study")
        return found[0]

    def _measured(self, study_id: str) -> Study:
        if (record := self._record(study_id)).basis != "measured":
            raise HTTPException(409, "the study is simulated, so it takes no measured times")
        return self._study(record)

    def _study(self, record: Record) -> Study:
        request = parse_request(record.request)
        if request_key(request) != record.request_key:
            raise HTTPException(409, "the study is of another version of the kernel's model")
        if self._profile is not None:
            request = with_profile(request, self._profile)
        return Study(self._store, record.name, request)


def _summary(record: Record) -> dict[str, Any]:
    time_us = record.winner and record.winner["time_us"]
    return record._asdict() | {"id": record.name, "time_us": time_us, "winner": None}


def studies_router(store: str, token: str, profile: str | PathLike[str] | None) -> APIRouter:
    """Makes the store if it is missing. Every route needs `token`, and none runs a command."""
    router = guarded_router(token, "/v1/studies", "studies")
    studies, turns = _Studies(store, profile), anyio.Semaphore(_THREADS)

    async def turn() -> AsyncIterator[None]:
        async with turns:
            yield

    for method, path, endpoint, reply, status in (
        ("POST", "", studies.create, StudyDetail, 201),
        ("GET", "", studies.list, StudyList, 200),
        ("GET", "/{study_id}", studies.show, StudyDetail, 200),
        ("POST", "/{study_id}/trials", studies.ask, Step, 200),
        ("POST", "/{study_id}/trials/{number}", studies.tell, Run, 200),
    ):
        router.add_api_route(
            path,
            endpoint,
            methods=[method],
            dependencies=[Depends(turn, scope="function")],
            status_code=status,
            response_model=reply,
            response_model_exclude_unset=True,
        )
    return router
