"""The adds, expandv and dequantize against the real kernels and the vendor's answers."""

from math import prod
from random import Random

import pytest

import tiler
from benchmarks.workloads import random_requests

WITH_ORACLE = ("add_example", "expandv", "dequantize")


def outputs(request):
    return prod(request["attrs"].get("out_shape", request["shape"]))


def oracle_runs(request):
    return request["attrs"].get("mode", "MIN_FIRST") == "MIN_FIRST"


def solved(requests):
    results = tiler.solve_many(requests)
    assert not [result for result in results if isinstance(result, tiler.InvalidRequest)]
    return [result for result in results if isinstance(result, tiler.Tiling)]


def seeded(kernel, count, seed, most):
    rng, requests = Random(seed), random_requests(kernel, count, seed=seed, most=most)
    for request in requests:
        if kernel == "dequantize":
            request["attrs"]["mode"] = "MIN_FIRST"
        request["max_cores"] = rng.choice([None, None, rng.randint(2, 48)])
        request["max_ub_bytes"] = rng.choice([None, None, rng.randint(1000, 20000)])
    return requests


@pytest.mark.parametrize("kernel", WITH_ORACLE)
def test_the_oracle_passes_our_answers(kernel, oracle, recorded):
    requests = [line["request"] for line in recorded(f"vendor/{kernel}.jsonl")]
    tilings = solved([*filter(oracle_runs, requests), *seeded(kernel, 150, 1, 1 << 20)])
    assert len(tilings) > 200
    for tiling in tilings:
        verdict = oracle(tiling.to_dict(), compute=outputs(tiling.request) <= 1 << 24)
        assert verdict["ok"], (tiling, verdict)
        assert not verdict["notes"] or tiling.notes, (tiling, verdict)


@pytest.mark.parametrize(
    ("kernel", "wrong"), [("add_example", 100), ("expandv", 13), ("dequantize", 0)]
)
def test_our_check_agrees_on_the_vendors_answers(kernel, wrong, oracle, recorded):
    answers = [line for line in recorded(f"vendor/{kernel}.jsonl") if "error" not in line]
    assert sum(not tiler.check(answer, "bounds").ok for answer in answers) == wrong
    for answer in answers:
        if oracle_runs(answer["request"]) and outputs(answer["request"]) <= 1 << 23:
            expected = oracle(answer)["ok"]
            assert tiler.check(answer, "full").ok == expected, answer["request"]
            assert tiler.check(answer, "bounds").ok == expected, answer["request"]


def damaged(tiling, rng):
    answer = tiling.to_dict()
    for limit in ("max_cores", "max_ub_bytes"):  # our check holds an answer to them; the oracle not
        answer["request"].pop(limit, None)
    data = bytearray(tiling.data)
    integers = [leaf for leaf in tiling.struct.leaves if leaf.type.code != "f"]
    values = tiling.struct.flatten(tiling.fields)
    in_use = [leaf for leaf, value in zip(integers, values, strict=False) if value > 1]
    leaf = rng.choice(rng.choice([integers, integers[:10], in_use or integers]))
    place = slice(leaf.offset, leaf.offset + 8)
    old = int.from_bytes(data[place], "little")
    new = rng.choice([old + 1, old - 1, old * 2, old // 2, 0, 1, old + 8, old - 8, old + 32, -old])
    data[place] = (new % 2**64).to_bytes(8, "little")
    return answer | {"data": data.hex()}, f"{leaf.path}: {old} -> {new}"


@pytest.mark.parametrize("kernel", WITH_ORACLE)
def test_our_check_agrees_on_damaged_answers(kernel, oracle):
    rng, rejected, total = Random(2), 0, 0
    for tiling in solved(seeded(kernel, 150, 2, 1 << 16)):
        for _ in range(5):
            answer, damage = damaged(tiling, rng)
            expected = oracle(answer, time_limit=5)
            assert tiler.check(answer, "full").ok == expected["ok"], (tiling, damage, expected)
            assert expected["ok"] or not tiler.check(answer, "bounds").ok, (
                tiling,
                damage,
                expected,
            )
            total, rejected = total + 1, rejected + (not expected["ok"])
    assert total // 5 < rejected < total


@pytest.mark.parametrize("kernel", [*WITH_ORACLE, "add_example_v2"])
def test_no_right_answer_of_the_vendors_is_predicted_to_beat_ours(kernel, recorded):
    for answer in recorded(f"vendor/{kernel}.jsonl"):
        if "error" not in answer and tiler.check(answer, "bounds").ok:
            ours = tiler.solve(**answer["request"]).cost.time_us
            assert ours <= 1.005 * tiler.estimate(answer).time_us, answer["request"]


def test_each_known_case_has_its_outcome(recorded):
    for case in recorded("cases.jsonl"):
        (result,) = tiler.solve_many([case["request"]], check="auto")
        if case["expect"] == "valid":
            assert isinstance(result, tiler.Tiling), (case, result)
            assert result.check.ok
        else:
            assert isinstance(result, tiler.InvalidRequest | tiler.Infeasible), case
