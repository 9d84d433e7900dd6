"""The matmul against the vendor's recorded answers, CP-SAT and the simulator."""

from statistics import mean

import pytest

import tiler
from tests.kernels.cube import cp_sat_gain, simulated_us
from tiler.solver import candidates


@pytest.fixture(scope="module")
def vendor(recorded):
    return recorded("vendor/matmul.jsonl")


def legal_answers(line):
    others = [line["alternative"] | {"request": line["request"]}] if "alternative" in line else []
    return others if line["breaks"] else [line, *others]


def test_the_check_accepts_the_vendor_but_for_the_answer_that_breaks_m4(vendor):
    rejected = [line for line in vendor if not tiler.check(line).ok]
    assert rejected == [line for line in vendor if line["breaks"]]
    assert [line["breaks"] for line in rejected] == [["M4"]]
    assert "(M4)" in tiler.check(rejected[0]).faults[0].detail
    assert all(tiler.check(answer).ok for line in vendor for answer in legal_answers(line))


def test_the_struct_reads_as_the_vendor_wrote_it(vendor):
    struct = tiler.solve(**vendor[0]["request"]).struct
    for line in vendor:
        assert struct.unpack(bytes.fromhex(line["data"])) == line["fields"]


def test_no_legal_answer_of_the_vendor_beats_ours(vendor):
    for line in vendor:
        ours = tiler.solve(**line["request"], check="auto")
        assert ours.search.engine == "grid"
        for answer in legal_answers(line):
            # A near tie goes to the tiling that is safer, which may be predicted a little slower.
            assert ours.cost.time_us <= 1.002 * tiler.estimate(answer).time_us, line["request"]


def test_the_grid_is_close_to_cp_sat(vendor):
    gains = [cp_sat_gain(line["request"]) for line in vendor[::10]]
    assert mean(gains) < 0.01
    assert max(gains) < 0.03


def test_the_cost_and_the_winner_agree_with_the_simulator(vendor):
    for line in vendor:
        ours = tiler.solve(**line["request"])
        time = simulated_us(ours)
        assert ours.cost.time_us == pytest.approx(time, rel=0.15), line["request"]
        rivals = [*candidates(ours.parsed, 8), *legal_answers(line)]
        assert time <= 1.05 * min(map(simulated_us, rivals)), line["request"]
