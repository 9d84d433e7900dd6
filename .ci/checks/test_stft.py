"""The STFT against the real kernel, the vendor's recorded answers, CP-SAT and the simulator."""

import random
from statistics import geometric_mean, mean

import pytest

import tiler
from tests.helpers import changed
from tests.kernels.cube import cp_sat_gain, random_stfts, simulated_us, stft
from tiler.solver import candidates

MOST_COMPUTED = 2 * 10**8  # multiply-adds of a product that the oracle is asked to compute


@pytest.fixture(scope="module")
def vendor(recorded):
    return recorded("vendor/stft.jsonl")


def repaired(line):
    return line["repaired"] | {"request": line["request"]}


def require_right(oracle, request):
    ours = tiler.solve(**request, check="auto")
    p = ours.parsed.problem()
    verdict = oracle(ours.to_dict(), compute=p.outputs * p.n_fft <= MOST_COMPUTED)
    assert verdict["ok"], (request, verdict)
    assert not verdict["notes"], (request, verdict)


def test_the_real_kernel_is_right_with_our_answer_to_each_recorded_request(vendor, oracle):
    for line in vendor:
        require_right(oracle, line["request"])


def test_the_real_kernel_is_right_with_our_answers_to_random_requests(oracle):
    long_rows = [stft(1, 145_824, 50, 1), stft(1, 150_016, 3, 1), stft(2, 200_001, 1, 2)]
    for request in [*random_stfts(150, batch=100, frames=600, n_fft=500), *long_rows]:
        require_right(oracle, request)


def test_the_check_rejects_the_vendor_and_accepts_the_repairs(vendor):
    assert len(vendor) == 120
    for line in vendor:
        assert not tiler.check(line).ok, line["request"]
        assert tiler.check(repaired(line)).ok, line["request"]


def test_the_struct_reads_as_the_vendor_wrote_it(vendor):
    struct = tiler.solve(**vendor[0]["request"]).struct
    for line in vendor:
        assert struct.pack(line["fields"]).hex() == line["data"]


def test_the_check_agrees_with_the_real_kernel_on_damaged_fields(oracle):
    rng, verdicts = random.Random(1), []
    for request in random_stfts(40, batch=6, frames=60, n_fft=70, seed=1):
        request.pop("max_ub_bytes", None)  # the oracle knows of no such limits
        request.pop("max_cores", None)
        ours = tiler.solve(**request)
        values = zip(ours.struct.leaves, ours.struct.flatten(ours.fields), strict=True)
        targets = {leaf.path: value for leaf, value in values if "Layout" not in leaf.path}
        targets |= {"block_dim": ours.block_dim, "workspace_bytes": ours.workspace_bytes}
        outer = [name for name in targets if "." not in name]
        for name in rng.sample(outer, 12) + rng.sample(sorted(targets), 8):
            old = targets[name]
            new = rng.choice([old + 1, max(old - 1, 0), old * 2, old // 2, old + 16, 0])
            answer = changed(ours, **{name: new})
            real = oracle(answer)
            # We also reject a workspace that only its allocation's padding saves, and wrong sizes
            # that a plan of one element hides.
            lucky = real["notes"] or request["attrs"]["n_fft"] == 1
            right = {real["ok"], real["ok"] and not lucky}
            verdicts.append(real["ok"])
            for level in ("bounds", "full"):
                assert tiler.check(answer, level).ok in right, (request, name, old, new, level)
    assert 0.2 < mean(verdicts) < 0.8


def test_cases_have_their_outcomes(recorded, oracle):
    cases = [case for case in recorded("cases.jsonl") if case["request"]["kernel"] == "stft"]
    assert cases
    for case in cases:
        if case["expect"] == "valid":
            require_right(oracle, case["request"])
        else:
            with pytest.raises(tiler.InvalidRequest):
                tiler.solve(**case["request"])


def test_ours_is_never_slower_than_the_repaired_vendor(vendor):
    gains = [
        tiler.estimate(repaired(line)).time_us / tiler.solve(**line["request"]).cost.time_us
        for line in vendor
    ]
    assert min(gains) >= 1
    assert geometric_mean(gains) > 1.7


def test_the_grid_is_close_to_cp_sat(vendor):
    gains = [cp_sat_gain(line["request"]) for line in vendor[::12]]
    assert mean(gains) < 0.01
    assert max(gains) < 0.03


def test_the_cost_and_the_winner_agree_with_the_simulator(vendor):
    for line in vendor[::3]:
        ours = tiler.solve(**line["request"])
        time = simulated_us(ours)
        assert ours.cost.time_us == pytest.approx(time, rel=0.15), line["request"]
        rivals = [*candidates(ours.parsed, 6), repaired(line)]
        assert time <= 1.05 * min(map(simulated_us, rivals)), line["request"]
