"""cumsum against the vendor's answers and the verdicts of the real kernels."""

from collections import Counter
from statistics import mean

import pytest

import tiler
from benchmarks.versus_vendor import like_for_like
from cost_models.simulator import simulate
from tiler.checking import parse_answer, trace_of
from tiler.kernels.cumsum.flags import risk
from tiler.kernels.cumsum.problem import KEYS
from tiler.request import parse_request
from tiler.search.exact import search_exactly
from tiler.search.grid import best_of_grid
from tiler.search.point import Point
from tiler.solver import candidates
from tiler.solver.building import task_of


@pytest.fixture(scope="module")
def vendor(recorded):
    answers = [line for line in recorded("vendor/cumsum.jsonl") if "data" in line]
    assert len(answers) == 200
    return answers


@pytest.fixture(scope="module")
def verdicts(recorded):
    return recorded("vendor/cumsum_verdicts.jsonl")


@pytest.mark.parametrize("level", ["bounds", "full"])
def test_our_check_gives_the_real_kernels_verdicts(verdicts, level):
    assert len(verdicts) == 438
    assert [i for i, line in enumerate(verdicts) if tiler.check(line, level).ok != line["ok"]] == []


def test_the_vendors_choices_rebuild_its_structs(vendor):
    for answer in vendor:
        request, launch, _ = parse_answer(answer)
        kernel = request.kernel
        _, choices = kernel.read(request.problem(), launch, kernel.struct.unpack(launch.data))
        plan = task_of(request).run(Point(choices, strict=False))
        assert plan.fields() == answer["fields"]
        assert kernel.struct.pack(plan.fields()) == launch.data
        assert plan.workspace_bytes == launch.workspace_bytes


def test_the_api_rules_are_notes_on_the_vendors_answers(vendor):
    checks = [tiler.check(answer, "bounds") for answer in vendor]
    assert all(verdict.ok for verdict in checks)
    kinds = Counter(note.kind for verdict in checks for note in verdict.notes)
    flags = {"missing_sync": 58, "flag_unbalanced": 57}
    assert kinds == {"api_copy_rows": 16, "register_in_ub": 2} | flags


def noted(verdict):
    return {note.kind for note in verdict.notes}


def test_a_flag_fault_is_a_risk_just_where_the_vendors_tiling_has_none(vendor):
    for answer in vendor:
        request, theirs = parse_answer(answer).request, noted(tiler.check(answer, "bounds"))
        problem, key = request.problem(), answer["tiling_key"]
        assert (risk(problem, KEYS[1012], request.soc, 1) == 0) == ("missing_sync" in theirs)
        is_clean = problem.widens and key in (1002, 1102)
        assert risk(problem, KEYS[1011], request.soc, 1) == is_clean
        ours = tiler.solve(**like_for_like(answer), check="bounds")
        assert ours.cost.risk == 0
        assert "missing_sync" not in noted(ours.check) - theirs


def test_no_legal_recorded_answer_beats_ours(vendor, verdicts):
    for answer in [*vendor, *(line for line in verdicts if line["ok"])]:
        ours = tiler.solve(**like_for_like(answer), check="auto")
        assert noted(ours.check) <= {"missing_sync", "flag_unbalanced"}
        theirs = tiler.estimate(answer)
        if theirs.risk > ours.cost.risk:  # then ours must win at that risk
            key, m = answer["tiling_key"], answer["fields"]["mBlockPara"]
            pin = {"tiling_key": [key, key - 10 * KEYS[key].carries]}
            if KEYS[key].two_way:
                pin["m_per_core"] = m["blockFactor"] or m["blockTailFactor"]
            ours = tiler.solve(**answer["request"], pin=pin)
        assert ours.cost.time_us <= theirs.time_us, answer["request"]


def test_cases_and_refusals_have_their_outcomes(recorded):
    cases = [case for case in recorded("cases.jsonl") if case["request"]["kernel"] == "cumsum"]
    refusals = [line for line in recorded("vendor/cumsum.jsonl") if "error" in line]
    assert cases
    assert refusals
    for case in cases + refusals:
        if case.get("expect") == "valid":
            assert tiler.solve(**case["request"], check="full").check.ok
        else:
            with pytest.raises(tiler.InvalidRequest):
                tiler.solve(**case["request"])


def test_the_grid_is_close_to_cp_sat(vendor):
    losses = []
    for answer in vendor[::20]:
        task = task_of(parse_request(answer["request"]))
        quick = best_of_grid(task)
        losses.append(quick.cycles / search_exactly(task, quick, work=2).best.cycles - 1)
    assert mean(losses) < 0.01
    assert max(losses) < 0.03


def simulated_us(answer):
    return simulate(trace_of(answer), parse_answer(answer).request.soc).time_us


def test_the_cost_and_the_winner_agree_with_the_simulator(vendor):
    for answer in vendor[::4]:
        assert tiler.estimate(answer).time_us == pytest.approx(simulated_us(answer), rel=0.15)
        tilings = candidates(parse_request(answer["request"]), 12)
        times = [simulated_us(tiling) for tiling in tilings]
        assert [tiling.cost.time_us for tiling in tilings] == pytest.approx(times, rel=0.15)
        assert times[0] <= 1.05 * min(times), answer["request"]
