"""The cost model against real devices' timings, and against the simulator."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import accuracy, agreement
from benchmarks.devices import refit
from benchmarks.devices.runs import read_runs
from tiler.kernels.registry import kernel_names

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def runs(reference):
    return read_runs(reference / "hardware/runs.csv")


@pytest.fixture(scope="module")
def calls(reference):
    return accuracy.read_scored_calls(reference / "hardware/operator_times.csv")


@pytest.fixture(scope="module")
def from_curves(reference):
    return refit.fit_to_curves(reference / "hardware/curves")


def test_a_fit_predicts_what_the_shipped_constants_do(runs, calls, from_curves):
    """Times are compared, since constants that trade off against each other can drift apart."""
    fitted = refit.fit_to_runs(runs, calls, from_curves)
    flushed = [call for call in calls if call.setting == "flushed"]
    shipped, refitted = (
        np.array([us for rows in accuracy.predicted(runs, flushed, values) for _, us in rows])
        for values in ({}, fitted)
    )
    assert np.percentile(abs(refitted / shipped - 1), 90) < 0.03


def test_rows_left_out_of_the_fit_meet_the_targets(runs, calls, from_curves):
    results = accuracy.left_out(runs, calls, from_curves)
    score, scores = accuracy.score(results.runs), accuracy.call_scores(results.calls)
    assert score.meets_targets, str(score)
    assert len(scores) == 5
    assert {name: str(errors) for name, errors in scores.items() if not errors.meets_target} == {}


def test_every_row_is_predicted_without_its_measured_columns(reference, runs, tmp_path):
    rows = list(csv.DictReader((reference / "hardware/runs.csv").read_text().splitlines()))
    blind, out = tmp_path / "blind.csv", tmp_path / "out.csv"
    with blind.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows({k: v for k, v in row.items() if not k.endswith("_us")} for row in rows)
    assert accuracy.main([str(blind), "--predictions", str(out)]) == 0
    predicted = [float(row["predicted_us"]) for row in csv.DictReader(out.read_text().splitlines())]
    score = accuracy.score(list(zip(runs, predicted, strict=True)))
    assert score.meets_targets, str(score)


@pytest.mark.parametrize("kernel", kernel_names())
def test_the_model_agrees_with_the_simulator(reference, kernel):
    arguments = ["--recorded", str(reference / "vendor"), "--kernel", kernel, "--requests", "20"]
    assert agreement.main(arguments) == 0


def test_an_operator_from_source_is_held_to_its_timings(tmp_path):
    """In a child, since the benchmark loads the operator's code."""
    folder, timings = ROOT / "tests/source/halve", tmp_path / "timings.csv"
    request = ["--soc=910B2", "--shape=1048576", "--dtype=float32", "--format=json"]

    def run(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    audited_us = json.loads(run("tiler", "audit", folder, *request).stdout)["cost"]["time_us"]
    for factor, status, verdict in ((1, 0, "0.0%"), (2, 1, "50.0%")):
        timings.write_text(
            "dataset,soc,op_type,input_shapes,input_dtypes,duration_us\n"
            f"cann-bench-910b2,Ascend910B2,Halve,1048576,float32,{factor * audited_us}\n"
        )
        done = run("benchmarks.from_source", timings, folder)
        assert done.returncode == status, done.stderr
        assert f"median error {verdict}" in done.stdout
