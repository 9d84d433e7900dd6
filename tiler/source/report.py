"""What an audit found."""

from collections import Counter
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from cost_models.trace import Trace
from tiler.machine.faults import Finding, Verdict
from tiler.machine.launch import Launch

Site: TypeAlias = tuple[str, str | None, int | None]


def site_of(finding: Finding) -> Site:
    """Findings of one kind on one line are one problem, whatever the case."""
    return finding.kind, finding.file, finding.line


class Answer(NamedTuple):
    """One case, run. `launch` is None if the host crashed, and `time_us` if the kernel did."""

    request: dict[str, Any]
    launch: Launch | None
    schedule_mode: int
    time_us: float | None  # simulated
    check: Verdict
    warnings: tuple[Finding, ...] = ()
    guessed: tuple[str, ...] = ()  # the parts of the request that tiler made up
    fields: dict[str, Any] | None = None
    trace: Trace | None = None


class Problem(NamedTuple):
    """A fault or a warning, as it shows in the `smallest` failing request that was found.

    `command` repeats it. `dtypes` are those of the cases that have it.
    """

    level: Literal["fault", "warning"]
    finding: Finding
    smallest: dict[str, Any]
    command: str
    dtypes: tuple[str, ...]


class Failure(NamedTuple):
    """Something that could not be built or run. That says nothing of the operator's faults."""

    message: str
    request: dict[str, Any] | None = None


class LeftOut(NamedTuple):
    """A case that audit chose itself, and did not run."""

    reason: str


@dataclass
class Report:
    """Of one operator. `left_out` counts, by reason, the chosen cases that were not run."""

    folder: Path
    name: str
    answers: list[Answer] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)

    @property
    def faults(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.level == "fault"]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.level == "warning"]

    @property
    def exit_status(self) -> int:
        """0: no fault; 1: a fault; 2: something could not be built or run."""
        return 2 if self.failures else int(not all(answer.check.ok for answer in self.answers))

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    def records(self) -> list[dict[str, Any]]:
        """The lines of `--format json`: each answer, then each failure."""
        head = {"kernel": self.name, "operator": str(self.folder)}
        errors = [{"request": head | (f.request or {}), "error": f.message} for f in self.failures]
        return [_as_json(record) for record in (*map(self._record, self.answers), *errors)]

    def _record(self, answer: Answer) -> dict[str, Any]:
        problems = {site_of(problem.finding): problem for problem in self.problems}

        def described(finding: Finding) -> dict[str, Any]:
            if (problem := problems.get(site_of(finding))) is None:
                return finding.to_dict()
            return {**finding.to_dict(), "smallest": problem.smallest, "command": problem.command}

        launch = answer.launch._asdict() if answer.launch else dict.fromkeys(Launch._fields)
        return {
            "request": answer.request,
            **launch,
            "data": answer.launch and answer.launch.data.hex(),
            "schedule_mode": answer.schedule_mode,
            **({} if answer.fields is None else {"fields": answer.fields}),
            "guessed": list(answer.guessed),
            "cost": {"time_us": answer.time_us, "basis": "simulated"},
            "check": {
                **answer.check.to_dict(),
                "faults": list(map(described, answer.check.faults)),
                "warnings": list(map(described, answer.warnings)),
            },
        }


def _as_json(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they are spelled as text, which a request may hold."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    return str(value) if isinstance(value, float) and not isfinite(value) else value


@dataclass
class Audit:
    """A `Report` for each operator, in the order of the folders."""

    reports: list[Report]

    @property
    def answers(self) -> list[Answer]:
        return [answer for report in self.reports for answer in report.answers]

    @property
    def faults(self) -> list[Problem]:
        return [problem for report in self.reports for problem in report.faults]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for report in self.reports for problem in report.warnings]

    @property
    def failures(self) -> list[Failure]:
        return [failure for report in self.reports for failure in report.failures]

    @property
    def exit_status(self) -> int:
        return max((report.exit_status for report in self.reports), default=0)

    @property
    def ok(self) -> bool:
        """Whether everything ran, and without a fault."""
        return self.exit_status == 0
