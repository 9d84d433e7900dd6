"""Holds the cost model to timings of real devices.

python -m benchmarks.accuracy RUNS.csv [--predictions OUT.csv] [--leave-out] [--refit]
"""

import argparse
import csv
import sys
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.devices import refit
from benchmarks.devices.prediction import predicted_us
from benchmarks.devices.runs import Run, read_runs
from tiler.errors import InvalidRequest, TilerError
from tiler.io.tables import as_text

MAX_MEDIAN_ERROR = 0.15
MIN_ORDERED = 0.9
DISTINCT = 1.05  # two times that differ by less may be in either order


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
        return self.median <= MAX_MEDIAN_ERROR and self.ordered >= MIN_ORDERED * self.pairs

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


def left_out(runs: Sequence[Run], from_curves: refit.Values) -> list[tuple[Run, float]]:
    """Each series as predicted by a fit, from the start values, to all the others."""
    results = []
    for series in dict.fromkeys(run.series for run in runs):
        values = refit.fit_to_runs([run for run in runs if run.series != series], from_curves)
        results += _predicted([run for run in runs if run.series == series], values)
    return results


def _predicted(runs: Sequence[Run], values: refit.Values) -> list[tuple[Run, float]]:
    return [(run, predicted_us(run, refit.chip_with(run.soc, values))) for run in runs]


def _report(title: str, results: Sequence[tuple[Run, float]]) -> None:
    groups: dict[str, list[tuple[Run, float]]] = {"all": list(results)}
    for run, time_us in results:
        group = "cube cores" if run.on_cube else "Triton" if run.triton else "Ascend C, vector"
        groups.setdefault(group, []).append((run, time_us))
    print(title, *(f"  {name:17}{score(rows)}" for name, rows in groups.items()), sep="\n")


def _run(options: argparse.Namespace) -> int:
    runs = read_runs(options.runs)
    measured = [run for run in runs if run.task_us]
    values: refit.Values = {}
    if options.refit or options.leave_out:
        if len({run.series for run in measured}) < 2:
            raise InvalidRequest("task_us", "a fit needs measured times of at least two series")
        from_curves = refit.fit_to_curves(options.curves or options.runs.with_name("curves"))
    if options.refit:
        values = refit.fit_to_runs(measured, from_curves)
        refit.write(values)
    if options.predictions:
        with options.predictions.open("w", encoding="utf-8", newline="") as file:
            rows = [
                (as_text(run.series), as_text(run.case), f"{us:.4f}")
                for run, us in _predicted(runs, values)
            ]
            csv.writer(file).writerows([("series", "case", "predicted_us"), *rows])
    if measured:
        _report("With the shipped constants:", _predicted(measured, values))
    if options.leave_out:
        results = left_out(measured, from_curves)
        _report("With each series left out of the fit:", results)
        return 0 if score(results).meets_targets else 1
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Holds the cost model to real devices' timings.")
    parser.add_argument("runs", type=Path, help="CSV file of launches; task_us may be empty")
    parser.add_argument("--predictions", type=Path, help="write each row's predicted time here")
    parser.add_argument(
        "--leave-out",
        action="store_true",
        help="predict each series from a fit to the others; exit 1 if that misses the targets",
    )
    parser.add_argument("--refit", action="store_true", help="rewrite cost_models/data/arch_*.toml")
    parser.add_argument("--curves", type=Path, help="their folder; by default curves/ beside runs")
    try:
        return _run(parser.parse_args(arguments))
    except (TilerError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
