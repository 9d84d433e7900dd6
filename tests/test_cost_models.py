import csv
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiler
from benchmarks import accuracy
from benchmarks.devices.runs import read_runs
from cost_models.constants import architecture_file
from cost_models.launch import overlap, start_up
from cost_models.pipeline import Stages, queued
from cost_models.rates import load_latency, rate, store_latency
from cost_models.simulator import simulate
from cost_models.socs import SOCS
from cost_models.trace import CoreTrace, Instruction, Span, Trace

SOC = SOCS["Ascend910B2"]
ENTRIES = {arch: architecture_file(arch)["constants"] for arch in (2201, 3510)}
ROW = {
    "series": "mul",
    "case": "a",
    "kernel": "mul",
    "language": "ascendc",
    "unit": "vector",
    "soc_assumed": "Ascend910B2",
    "dtype": "float32",
    "rows": 1,
    "cols": 1 << 24,
    "inputs": 2,
    "outputs": 1,
    "vector_calls": 1,
    "block_dim": 32,
    "block_rows": 1,
    "block_cols": 1 << 19,
    "tile_rows": 1,
    "tile_cols": 4096,
    "buffers": 2,
    "cache_mode": "default",
    "l2_state": "cold",
    "task_us": "",
}


def test_every_constant_is_in_both_files_and_has_a_source():
    assert ENTRIES[2201].keys() == ENTRIES[3510].keys()
    for entries in ENTRIES.values():
        for name, entry in entries.items():
            assert entry["value"] > 0, name
            assert re.search(r"assumed|\w@[0-9a-f]{7}|pypto", entry["source"]), name


def test_the_manual_names_every_constant():
    page = (Path(__file__).parents[1] / "docs/cost-model.md").read_text(encoding="utf-8")
    assert [name for name in ENTRIES[2201] if f"`{name}`" not in page] == []


@given(st.integers(0, 1 << 52), st.integers(0, 1 << 52))
def test_overlap_lies_between_the_longer_and_the_sum_for_ints_and_arrays(a, b):
    both = overlap(SOC, a, b)
    assert max(a, b) <= both <= min(a + b, overlap(SOC, a + 1, b))
    assert both == overlap(SOC, b, a) == overlap(SOC, np.array([a]), b)[0]


@given(st.tuples(*[st.integers(1, 9)] * 3), st.integers(1, 30), st.integers(1, 200))
def test_the_formula_for_queues_follows_the_schedule(per_element, tiles, tail):
    stages, steps = Stages(*(rate(20, cycles) for cycles in per_element)), []
    x, y = Span("UB", 0, 32, slots=2), Span("UB", 64, 96, slots=2)
    for size in [200] * (tiles - 1) + [tail]:
        steps += [
            Instruction("mte2", "", stages.load(size), load_latency(SOC), (), (x,)),
            Instruction("vector", "", stages.compute(size), 0, (x,), (y,)),
            Instruction("mte3", "", stages.store(size), store_latency(SOC), (y,)),
        ]
    core = CoreTrace(0, 1, [], steps)
    scheduled = simulate(Trace(1, 0, [core]), SOC).time_us * SOC.mhz - start_up(SOC, 1)
    formula = queued(SOC, stages, tiles=tiles, tile=200, tail=tail)
    assert formula == pytest.approx(scheduled, rel=0.03)


def test_a_memory_bound_kernel_takes_more_cores_than_saturate_memory():
    def cores(elements):
        return tiler.solve("add_example_v2", "Ascend910B2", [elements], "float32").block_dim

    assert cores(1 << 8) == 1
    assert cores(1 << 24) >= 40
    assert cores(1 << 28) == 48


def write_runs(path, *changes):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ROW)
        writer.writeheader()
        writer.writerows(ROW | change for change in changes)
    return path


def predict(folder, *changes):
    runs, out = write_runs(folder / "runs.csv", *changes), folder / "out.csv"
    assert accuracy.main([str(runs), "--predictions", str(out)]) == 0
    rows = list(csv.DictReader(out.read_text().splitlines()))
    assert list(rows[0]) == ["series", "case", "predicted_us"]
    return [float(row["predicted_us"]) for row in rows]


def test_a_row_is_predicted_as_the_kernel_of_its_kind_is(tmp_path):
    pin = {"cores": 32, "tile": 4096}
    tiling = tiler.solve("add_example", "Ascend910B2", [1 << 24], "float32", pin=pin)
    assert predict(tmp_path, {}) == pytest.approx([tiling.cost.time_us], abs=1e-3)


def test_a_prediction_ignores_names_and_measured_times_but_not_conditions(tmp_path):
    renamed = {"series": "other", "case": "7", "task_us": 1}
    plain, same, warm, tiny = predict(tmp_path, {}, renamed, {"l2_state": "warm"}, {"tile_cols": 8})
    assert warm < plain == same < tiny


@pytest.mark.parametrize(
    "change", [{"block_dim": 0}, {"tile_cols": ""}, {"cols": "4.096"}, {"dtype": "f17"}]
)
def test_a_bad_cell_is_named_with_its_line(tmp_path, capsys, change):
    assert accuracy.main([str(write_runs(tmp_path / "runs.csv", {}, change))]) == 2
    assert f"line 3: {next(iter(change))}" in capsys.readouterr().err


def test_the_score_counts_distinct_pairs_of_a_series_and_a_tie_as_wrong(tmp_path):
    times = [{"task_us": us} for us in (100, 104, 200)] + [{"series": "other", "task_us": 400}]
    runs = read_runs(write_runs(tmp_path / "runs.csv", *times))
    score = accuracy.score(list(zip(runs, (110, 104, 110, 400), strict=True)))
    assert (score.ordered, score.pairs, score.meets_targets) == (1, 2, False)
    assert (score.median, score.worst) == pytest.approx((0.05, 0.45))


OPERATORS = """\
dataset,soc,op_type,input_shapes,input_dtypes,output_shapes,output_dtypes,duration_us
cann-bench-910b2,Ascend910B2,Sigmoid,"2048,2048",float32,,,9
cannbot-torch,Ascend910B2,Sigmoid,"2048,2048",float32,,,9
vTriton,Ascend910B2,Sigmoid,"2048,2048",float32,,,9
vTriton,Ascend910B2,MatMulV2,"64,512;256,512",float16;float16,"64,256",float16,30
vTriton,Ascend910B2,RmsNorm,"64,512;512",float16;float16,,,9
"""


def test_an_operator_call_is_predicted_with_l2_as_its_source_left_it(tmp_path):
    (tmp_path / "calls.csv").write_text(OPERATORS)
    calls = accuracy.read_scored_calls(tmp_path / "calls.csv")
    flushed, warm, in_a_model, matmul = (us for _, us in accuracy.predicted([], calls, {}).calls)
    assert warm < flushed < in_a_model
    assert 1 < matmul < 10
