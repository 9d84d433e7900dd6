"""Seeded random requests over all kernels, chips, pins and limits. CAMPAIGN sets how many."""

import os
from math import prod
from random import Random

import pytest

import tiler
from benchmarks.workloads import KERNELS, random_requests

COUNT = int(os.environ.get("CAMPAIGN", 200))
SEED = int(os.environ.get("CAMPAIGN_SEED", 0))
ORACLE_SOCS = {
    "add_example": "Ascend910B2",
    "expandv": "Ascend910B2",
    "dequantize": "Ascend950PR_9599",
    "stft": "Ascend910B2",
}


def judge(request, oracle):
    """The tiling, held to our check, the request and the oracle; or None for a fair refusal."""
    (tiling,) = tiler.solve_many([request], check="auto")
    if isinstance(tiling, tiler.Infeasible):
        assert tiling.rules or "work limit" in str(tiling), (request, tiling)
        return None
    assert isinstance(tiling, tiler.Tiling), (request, tiling)
    assert tiler.check(tiling, "bounds").ok, tiling
    assert tiling.cost.time_us >= tiling.cost.floor_us, tiling
    assert request.get("pin", {}).items() <= tiling.choices.items(), tiling
    attrs = request["attrs"]
    small = prod(attrs.get("out_shape", request["shape"])) * attrs.get("n_fft", 1) < 1 << 21
    has_kernel = attrs.get("mode", "MIN_FIRST") == "MIN_FIRST"
    if small and has_kernel and ORACLE_SOCS.get(request["kernel"]) == request["soc"]:
        assert oracle(tiling.to_dict())["ok"], tiling
    return tiling


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_answer_is_right_and_every_refusal_names_its_rules(kernel, oracle):
    rng, answered = Random(SEED), 0
    requests = random_requests(kernel, COUNT // 2, seed=100 + SEED, most=1 << 20)
    requests += random_requests(kernel, COUNT // 2, seed=100 + SEED, most=1 << 40, any_soc=True)
    for request in requests:
        if rng.random() < 0.3:
            request["max_cores"] = int(2 ** rng.uniform(0, 6.5))
        if rng.random() < 0.3:
            request["max_ub_bytes"] = int(2 ** rng.uniform(8, 18))
        if (free := judge(request, oracle)) is None:
            continue
        answered += 1
        name, value = rng.choice(list(free.choices.items()))
        if rng.random() < 0.5:
            assert judge(request | {"pin": {name: value}}, oracle), (request, name, value)
        else:
            moved = rng.choice([value + 1, value - 1, value * 2, value // 2, value + 16])
            judge(request | {"pin": {name: moved}}, oracle)
    assert answered > COUNT // 2
