"""What `tiler tune` reads and prints besides an answer."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tiler.answer import Tiling
from tiler.cli.output import print_table
from tiler.errors import InvalidRequest, TilerError, shown
from tiler.io.answers import read_answers
from tiler.io.tables import pairs_from_cell
from tiler.sweep.items import Item, Source
from tiler.tuning.result import Report, TunedTiling
from tiler.tuning.runs import Run
from tiler.tuning.workload import Outcome


def read_baseline(text: str) -> Any:
    """Choices such as `cores=8,tile=1024`, or the one answer in a file."""
    if "=" in text and not Path(text).exists():
        return pairs_from_cell(text, "baseline")
    try:
        with Path(text).open("rb") as stream:
            answers = [answer for _, answer in read_answers(stream)]
    except (OSError, InvalidRequest) as error:
        forms = "choices such as cores=8,tile=512, or a file with an answer"
        raise InvalidRequest("baseline", f"takes {forms}, not {shown(text)}: {error}") from None
    if len(answers) != 1:
        raise InvalidRequest("baseline", f"{text} must hold one answer, not {len(answers)}")
    if not isinstance(answers[0], dict):
        raise InvalidRequest("baseline", f"{text} holds no answer: {answers[0]}")
    return answers[0]


def keys_of(item: Item) -> Any:
    """A row of a file as `tune_many` takes it. A row that is an answer is its own baseline."""
    if not isinstance(item.request, dict):
        return item.request
    given = {key: value for key, value in (item.given or {}).items() if key != "request"}
    baseline = given if "data" in given else None
    return item.request | {
        "weight": item.weight,
        "profiled_us": item.profiled_us,
        "baseline": baseline,
    }


class Progress:
    """A line for each run, which suits a log as well as a terminal."""

    def __init__(self, basis: str, trials: int | None) -> None:
        """With no fixed number of `trials`, there are several requests, and each gets a heading."""
        self._basis = basis
        self._trials = trials
        self._request: object = None
        self._done = 0

    def __call__(self, run: Run) -> None:
        if run.state == "lost":
            return
        if self._trials is None and self._request != run.tiling.parsed:
            self._request, self._done = run.tiling.parsed, 0
            print(_name(run.tiling), file=sys.stderr)
        self._done += run.kind == "trial"
        total = f"/{self._trials}" if self._trials else ""
        step = f"trial {self._done}{total}" if run.kind == "trial" else "repeat"
        outcome = f"failed: {run.error}" if run.error else f"{run.time_us:.2f} us {self._basis}"
        print(f"{step:<12} {outcome}  {_choices(run.tiling)}", file=sys.stderr)


def summary(report: Report, baseline: str) -> Iterator[tuple[str, str]]:
    """`baseline` is what to call the tiling that the study had to beat."""
    yield "time", f"{report.time_us:.2f} us {report.basis}"
    noise = f"the noise of {report.noise:.1%}"
    if report.gain is None:
        yield "gain", f"unknown: the {baseline} failed"
    elif report.kept_untuned:
        yield "gain", f"0.0%: the {baseline} stays, as nothing beat it by more than {noise}"
    else:
        over = f"the {report.untuned_us:.2f} us of the {baseline}"
        yield "gain", f"{report.gain:.1%} over {over}, above {noise}"
    for name, runs in (("trials", report.trials), ("repeats", report.repeats)):
        failed = sum(run.state == "failed" for run in runs)
        yield name, f"{len(runs)}, of which {failed} failed" if failed else str(len(runs))
    if report.reused:
        yield "reused", f"{report.reused} runs from the store; a new --label measures afresh"
    yield "store", f"{report.store} (label {report.label})"


def print_workload(
    items: Sequence[Item], outcomes: Sequence[Outcome], source: Source, as_json: bool
) -> None:
    """A row for each request that was tuned or failed, and the totals on stderr."""
    rows: list[Sequence[object]] = [
        ("line", "request", "trials", "baseline us", "us", "gain", "choices")
    ]
    before = after = 0.0
    for item, outcome in zip(items, outcomes, strict=True):
        if isinstance(outcome, TilerError):
            print(f"line {item.line}: {outcome}", file=sys.stderr)
        elif outcome is not None:
            report, calls = outcome.tuning, 1 if item.weight is None else item.weight
            before += calls * (report.untuned_us or report.time_us)
            after += calls * report.time_us
            rows.append((item.line, *_row(outcome)))
            if as_json:
                print(json.dumps(outcome.to_dict() | {"weight": calls}))
    if rows[1:] and not as_json:
        print_table(rows)
    print_table(_totals(outcomes, source, before, after), sys.stderr)


def _row(winner: TunedTiling) -> tuple[object, ...]:
    report = winner.tuning
    baseline = "failed" if report.untuned_us is None else f"{report.untuned_us:.2f}"
    gain = "unknown" if report.gain is None else f"{report.gain:.1%}"
    return (
        _name(winner),
        len(report.trials),
        baseline,
        f"{report.time_us:.2f}",
        gain,
        _choices(winner),
    )


def _totals(
    outcomes: Sequence[Outcome], source: Source, before: float, after: float
) -> Iterator[tuple[str, str]]:
    reports = [outcome.tuning for outcome in outcomes if isinstance(outcome, TunedTiling)]
    yield "tuned", f"{len(reports)} of {len(outcomes)} requests"
    if before:
        gain = (
            f"{before:.2f} to {after:.2f} us {reports[0].basis}, a gain of {1 - after / before:.1%}"
        )
        yield "their calls", gain
    if left := sum(outcome is None for outcome in outcomes):
        yield "left", f"the {left} lightest; a larger --budget goes on to them"
    for (operator, reason), count in source.skipped.most_common():
        yield "skipped", f"{count} rows of {shown(operator)}: {reason}"
    yield from (("note", note) for note in sorted(source.notes))
    for label in dict.fromkeys(report.label for report in reports):
        yield "store", f"{reports[0].store} (label {label})"


def _name(tiling: Tiling) -> str:
    request = tiling.request
    return f"{request['kernel']} {request['dtype']}{request['shape']}"


def _choices(tiling: Tiling) -> str:
    return " ".join(f"{name}={value}" for name, value in tiling.chosen) or "the given bytes"
