"""Holds the cost model to timings of real devices.

python -m benchmarks.accuracy RUNS.csv [--predictions OUT.csv] [--leave-out] [--refit]
"""

import argparse
import csv
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.devices import refit
from benchmarks.devices.operator_prediction import group_of, is_matmul, is_modelled, predictor
from benchmarks.devices.operators import Call, read_calls
from benchmarks.devices.prediction import predicted_us
from benchmarks.devices.runs import Run, read_runs
from tiler.errors import InvalidRequest, TilerError
from tiler.io.tables import as_text

MAX_MEDIAN_ERROR = 0.15
MIN_ORDERED = 91 / 92
FOLDS = 10
DISTINCT = 1.05  # two times that differ by less may be in either order
# The rows of each figure, and the most that their median error may be.
_CALL_GROUPS: dict[str, tuple[float | None, Callable[[Call], bool]]] = {
    "L2 flushed, 2201": (0.08, lambda c: c.setting == "flushed" and c.soc.architecture == 2201),
    "L2 flushed, 3510": (0.08, lambda c: c.setting == "flushed" and c.soc.architecture == 3510),
    "L2 warm": (None, lambda c: c.setting == "repeated"),
    "matmuls over 20 us": (0.10, lambda c: is_matmul(c) and c.task_us > 20),
    "inside models": (0.18, lambda c: c.setting == "in a model"),
}


class Score(NamedTuple):
    """Relative errors, and the distinct pairs within a series. A tie is in the wrong order."""

    rows: int
    median: float
    ninetieth: float
    worst: float
    ordered: int
    pairs: int

    @property
    def meets_targets(self) -> bool:
        return self.median <= MAX_MEDIAN_ERROR and self.ordered / (self.pairs or 1) >= MIN_ORDERED

    def __str__(self) -> str:
        return (
            f"{self.rows:3} rows; error: median {self.median:.1%}, 90th percentile "
            f"{self.ninetieth:.0%}, worst {self.worst:.0%}; "
            f"{self.ordered} of {self.pairs} pairs in order"
        )


def score(results: Sequence[tuple[Run, float]]) -> Score:
    errors = [abs(time_us / run.task_us - 1) for run, time_us in results]
    by_time = sorted(results, key=lambda result: result[0].task_us)
    in_order = [
        first_us < second_us
        for (first, first_us), (second, second_us) in combinations(by_time, 2)
        if first.series == second.series and second.task_us > DISTINCT * first.task_us
    ]
    median, ninetieth, worst = np.percentile(errors, [50, 90, 100]).tolist()
    return Score(len(errors), median, ninetieth, worst, sum(in_order), len(in_order))


class Results(NamedTuple):
    """Timings, each with its predicted time."""

    runs: list[tuple[Run, float]]
    calls: list[tuple[Call, float]]


class CallScore(NamedTuple):
    """The relative errors of some operator calls, and the most that their median may be."""

    rows: int
    median: float
    ninetieth: float
    target: float | None

    @property
    def meets_target(self) -> bool:
        return self.target is None or self.median <= self.target

    def __str__(self) -> str:
        verdict = "met" if self.meets_target else "MISSED"
        return (
            f"{self.rows:3} rows; error: median {self.median:.1%}, 90th percentile "
            f"{self.ninetieth:.0%}" + (f"; {self.target:.0%} {verdict}" if self.target else "")
        )


def call_scores(results: Sequence[tuple[Call, float]]) -> dict[str, CallScore]:
    scores = {}
    for name, (target, belongs) in _CALL_GROUPS.items():
        if errors := [abs(us / call.task_us - 1) for call, us in results if belongs(call)]:
            median, ninetieth = np.percentile(errors, [50, 90]).tolist()
            scores[name] = CallScore(len(errors), median, ninetieth, target)
    return scores


def read_scored_calls(path: Path) -> list[Call]:
    return [
        call
        for call in read_calls(path)
        if is_modelled(call) and any(belongs(call) for _, belongs in _CALL_GROUPS.values())
    ]


def left_out(runs: Sequence[Run], calls: Sequence[Call], from_curves: refit.Values) -> Results:
    """Each row as predicted by a fit that saw nothing of its series, operator type or weights."""
    run_folds = _folds([run.series for run in runs])
    call_folds = _folds([group_of(call) for call in calls])
    results = Results([], [])
    for fold in range(FOLDS):
        seen_runs, seen_calls = (
            compress(runs, run_folds != fold),
            compress(calls, call_folds != fold),
        )
        values = refit.fit_to_runs(list(seen_runs), list(seen_calls), from_curves)
        unseen = predicted(
            compress(runs, run_folds == fold), compress(calls, call_folds == fold), values
        )
        results.runs.extend(unseen.runs)
        results.calls.extend(unseen.calls)
    return results


def _folds(groups: Sequence[str]) -> NDArray[np.int64]:
    """Each row's fold. The groups are dealt out in turn, by name."""
    return np.unique(groups, return_inverse=True)[1] % FOLDS


def predicted(runs: Iterable[Run], calls: Iterable[Call], values: refit.Values) -> Results:
    """With `values` in place of the shipped constants."""

    def call_us(call: Call) -> float:
        soc = refit.chip_with(call.soc, values)
        return predictor(call, soc)(soc)

    return Results(
        [(run, predicted_us(run, refit.chip_with(run.soc, values))) for run in runs],
        [(call, call_us(call)) for call in calls],
    )


def _report(title: str, results: Results) -> None:
    groups: dict[str, list[tuple[Run, float]]] = {"all": results.runs}
    for run, time_us in results.runs:
        group = "cube cores" if run.on_cube else "Triton" if run.triton else "Ascend C, vector"
        groups.setdefault(group, []).append((run, time_us))
    scores = {name: score(rows) for name, rows in groups.items()} | call_scores(results.calls)
    print(title, *(f"  {name:20}{errors}" for name, errors in scores.items()), sep="\n")


def _run(options: argparse.Namespace) -> int:
    runs = read_runs(options.runs)
    measured = [run for run in runs if run.task_us]
    fits = options.refit or options.leave_out
    if fits and len({run.series for run in measured}) < 2:
        raise InvalidRequest("task_us", "a fit needs measured times of at least two series")
    operators = options.operators or options.runs.with_name("operator_times.csv")
    calls = read_scored_calls(operators) if fits or options.operators or operators.exists() else []
    values: refit.Values = {}
    if fits:
        from_curves = refit.fit_to_curves(options.curves or options.runs.with_name("curves"))
    if options.refit:
        values = refit.fit_to_runs(measured, calls, from_curves)
        refit.write(values)
    if options.predictions:
        with options.predictions.open("w", encoding="utf-8", newline="") as file:
            rows = [
                (as_text(run.series), as_text(run.case), f"{us:.4f}")
                for run, us in predicted(runs, [], values).runs
            ]
            csv.writer(file).writerows([("series", "case", "predicted_us"), *rows])
    if measured:
        _report("With the shipped constants:", predicted(measured, calls, values))
        in_models = [call for call in calls if call.setting == "in a model"]
        if in_models:
            print(f"  {'  without in_model':20}{_as_if_flushed(in_models, values)}")
    if options.leave_out:
        results = left_out(measured, calls, from_curves)
        _report("With each series, operator type and shape of weights left out:", results)
        met = all(errors.meets_target for errors in call_scores(results.calls).values())
        return 0 if met and score(results.runs).meets_targets else 1
    return 0


def _as_if_flushed(calls: Sequence[Call], values: refit.Values) -> CallScore:
    """Calls inside models as a plain request predicts them, with room in L2 for their writes."""
    flushed = predicted([], [call._replace(setting="flushed") for call in calls], values).calls
    scores = call_scores([(call, us) for call, (_, us) in zip(calls, flushed, strict=True)])
    return scores["inside models"]._replace(target=None)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Holds the cost model to real devices' timings.")
    parser.add_argument("runs", type=Path, help="CSV file of launches; task_us may be empty")
    parser.add_argument("--predictions", type=Path, help="write each row's predicted time here")
    parser.add_argument(
        "--leave-out",
        action="store_true",
        help="predict each row from a fit that has not seen its kind; exit 1 if a target is missed",
    )
    parser.add_argument("--refit", action="store_true", help="rewrite cost_models/data/arch_*.toml")
    parser.add_argument("--curves", type=Path, help="their folder; by default curves/ beside runs")
    parser.add_argument(
        "--operators", type=Path, help="operator calls; by default operator_times.csv beside runs"
    )
    try:
        return _run(parser.parse_args(arguments))
    except (TilerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
