"""A request's `warm` and `in_model`, and what L2 holds."""

import json
from itertools import pairwise

import pytest

import tiler
from cost_models.launch import SMALL_KERNEL_LINES, fetch, memory
from cost_models.simulator import simulate
from cost_models.socs import SOCS, warmed
from tiler.checking import trace_of
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.request import as_typed, parse_request
from tiler.store.database import request_keys

SOC = SOCS["Ascend910B2"]
ADD = {"kernel": "add_example_v2", "soc": SOC.name, "shape": [4_000_000], "dtype": "float32"}


@pytest.mark.parametrize("cold", [None, False, 0, 0.01])
def test_a_cold_request_is_the_one_that_does_not_say(cold):
    request = parse_request(ADD | {"warm": cold})
    assert request == parse_request(ADD)
    assert "warm" not in request.to_dict()


def test_an_answer_keeps_its_share_and_is_priced_with_it():
    tiling = tiler.solve(**ADD, warm=0.49)
    answer = json.loads(json.dumps(tiling.to_dict()))
    assert answer["request"]["warm"] == 0.5
    assert parse_request(answer["request"]) == tiling.parsed
    assert tiler.estimate(answer).time_us == tiling.cost.time_us


@pytest.mark.parametrize("wrong", [-0.1, 1.5, float("nan"), "hot", [1], 10**400])
def test_a_share_is_from_0_to_1(wrong):
    with pytest.raises(tiler.InvalidRequest, match=r"warm.*from 0 to 1"):
        tiler.solve(**ADD, warm=wrong)


@pytest.mark.parametrize(
    ("text", "share"), [("TRUE", 1), ("false", 0), ("0.5", 0.5), ("0,25", 0.25), ("75 %", 0.75)]
)
def test_a_share_as_people_type_it(text, share):
    assert parse_request(as_typed(ADD | {"warm": text})).soc.warm == share


def test_a_share_as_a_spreadsheet_writes_it():
    assert parse_request(as_typed(ADD | {"warm": "5.00E-01"})).soc.warm == 0.5


def test_warmer_inputs_are_faster():
    tilings = [tiler.solve(**ADD, warm=share) for share in (0, 0.5, 1)]
    assert all(a.cost.time_us > b.cost.time_us for a, b in pairwise(tilings))
    assert tilings[0].cost.time_us > 2 * tilings[-1].cost.time_us


@pytest.mark.parametrize("name", kernel_names())
def test_the_simulator_agrees_on_warm_inputs(name):
    tiling = tiler.solve(name, **find_kernel(name).examples[0], warm=True)
    simulated = simulate(trace_of(tiling), tiling.parsed.soc).time_us
    assert simulated == pytest.approx(tiling.cost.time_us, rel=0.15)


def test_inputs_far_larger_than_l2_gain_nothing_from_being_warm():
    traffic = {"read": 2 * SOC.l2_bytes, "written": SOC.l2_bytes}
    assert memory(warmed(SOC, 1), **traffic) == memory(SOC, **traffic)


def test_a_write_costs_more_the_less_of_it_l2_can_hold():
    cycles = [memory(SOC, read=0, written=1 << 20, footprint=SOC.l2_bytes << n) for n in range(4)]
    assert all(a < b for a, b in pairwise(cycles))


def test_a_file_and_the_command_line_say_it_too(cli, tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_text("shape;Warm\n65536;0,5\n65536;yes\n65536;\n")
    options = ["--soc", "910B2", "--dtype", "float32", "--warm", "0.25", "--format"]
    swept = cli("sweep", str(rows), "--kernel", "add_example_v2", *options, "jsonl").out
    assert [json.loads(line)["request"]["warm"] for line in swept.splitlines()] == [0.5, 1, 0.25]
    solved = cli("solve", "add_example_v2", "--shape", "65536", *options, "json").out
    assert json.loads(solved)["request"]["warm"] == 0.25


def test_in_a_model_writes_cost_what_they_do_in_memory():
    size = 1 << 24
    at_the_memorys_rate = size / SOC.constants.memory_write_gb_s * SOC.mhz / 1000
    inside = memory(warmed(SOC, 0, in_model=True), read=0, written=size)
    assert inside == pytest.approx(at_the_memorys_rate, rel=0.01)
    tiling = tiler.solve(**ADD, in_model=True)
    assert tiling.cost.time_us > 1.2 * tiler.solve(**ADD).cost.time_us
    assert tiler.estimate(json.loads(json.dumps(tiling.to_dict()))).time_us == tiling.cost.time_us


def test_in_model_is_true_or_false():
    assert parse_request(ADD | {"in_model": False}) == parse_request(ADD)
    assert parse_request(as_typed(ADD | {"in_model": "TRUE"})).soc.in_model
    with pytest.raises(tiler.InvalidRequest, match=r"in_model.*true or false"):
        tiler.solve(**ADD, in_model=0.5)


@pytest.mark.parametrize("warm", [0, 1])
def test_a_study_counts_inside_a_model_too(warm):
    alone, inside = (parse_request(ADD | {"warm": warm, "in_model": on}) for on in (False, True))
    assert request_keys(inside) == request_keys(alone)


def test_a_file_and_the_command_line_say_in_model(cli, tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_text("shape;In Model\n65536;no\n65536;WAHR\n65536;\n")
    options = ["--soc", "910B2", "--dtype", "float32", "--in-model", "--format"]
    swept = cli("sweep", str(rows), "--kernel", "add_example_v2", *options, "jsonl").out
    said = [json.loads(line)["request"].get("in_model") for line in swept.splitlines()]
    assert said == [None, True, True]
    solved = cli("solve", "add_example_v2", "--shape", "65536", *options, "json").out
    assert json.loads(solved)["request"]["in_model"]


def test_a_profiles_sweep_is_in_model_and_still_makes_a_table(cli, tmp_path):
    profile, answers = tmp_path / "op_summary.csv", tmp_path / "answers.jsonl"
    profile.write_text(
        "OP Type,Input Shapes,Input Data Types,Output Shapes,Output Data Types\n"
        "Add,4096;4096,FLOAT;FLOAT,4096,FLOAT\n"
    )
    cli("sweep", str(profile), "--soc=910B2", "--map=Add=add_example_v2", f"--out={answers}")
    assert json.loads(answers.read_text())["request"]["in_model"]
    plain = ["add_example_v2", "--soc=910B2", "--dtype=float32", "--shape=N"]
    assert "{{4096}" in cli("emit", *plain, f"--table={answers}").out


def test_only_a_large_cold_kernel_pays_for_its_fetch():
    assert fetch(SOC, 48, SMALL_KERNEL_LINES, 64) == 0
    assert fetch(SOC, 48, 300, 64) == pytest.approx(4 * fetch(SOC, 12, 300, 64), abs=4)
    assert fetch(SOC, 48, 300, 65) > fetch(SOC, 48, 300, 64) > 0
    assert fetch(warmed(SOC, 1), 48, 300, 1024) == 0
    assert fetch(warmed(SOC, 1, in_model=True), 48, 300, 1024) == fetch(SOC, 48, 300, 1024)
