"""A request's `warm`, and what L2 holds."""

import json
from itertools import pairwise

import pytest

import tiler
from cost_models.launch import memory
from cost_models.simulator import simulate
from cost_models.socs import SOCS, warmed
from tiler.checking import trace_of
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.request import as_typed, parse_request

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
