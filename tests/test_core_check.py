import gc

import numpy as np
import pytest

import tiler
from benchmarks.workloads import VECTOR_KERNELS
from tests.helpers import ADD, DEQUANTIZE, EXPAND, changed, fault_kinds, tilings
from tiler.checking import trace_of
from tiler.kernels.catalog import describe_kernels
from tiler.machine import Tensor


@pytest.mark.parametrize("kernel", VECTOR_KERNELS)
def test_bounds_rejects_whatever_full_rejects(kernel):
    rng, rejected = np.random.default_rng(0), 0
    for tiling in tilings(kernel, 25, most=20_000):
        values = tiling.struct.flatten(tiling.fields)
        in_use = [p for p in zip(tiling.struct.leaves, values, strict=True) if p[1] >= 1]
        for _ in range(4):
            leaf, old = in_use[rng.integers(len(in_use))]
            new = [old + 1, old - 1, old * 2, old // 2, old + 32][rng.integers(5)]
            bounds, full = fault_kinds(changed(tiling, **{leaf.path: new}))
            assert bounds or not full, (tiling, leaf.path, new, full)
            rejected += full is not None
    assert rejected > 10


def test_a_fault_says_what_where_and_by_how_much():
    tiling = tiler.solve(**ADD, pin={"cores": 2, "per_core": 60000, "tile": 8000})
    (fault,) = tiler.check(changed(tiling, totalNum=100103), "full").faults
    assert (fault.kind, fault.core, fault.tile) == ("gm_read_out_of_bounds", 1, 5)
    assert "400 B past the end of x" in fault.detail


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"block_dim": 49}, "block_dim"),
        ({"block_dim": 0}, "block_dim"),
        ({"block_dim": 1}, "output_unwritten"),
        ({"tiling_key": 1}, "tiling_key"),
        ({"workspace_bytes": -1}, "workspace"),
        ({"ubFactor": 8193}, "ub_overflow"),
        ({"ubFactor": 8192}, None),  # past what a host is told, yet inside the real UB
        ({"ubFactor": 0}, "api_range"),
    ],
)
def test_the_launch_is_held_to_the_chip(change, kind):
    assert fault_kinds(changed(tiler.solve(**ADD), **change)) == (kind, kind)


def test_an_answer_is_held_to_its_requests_limits_and_its_struct():
    answer = tiler.solve(**ADD).to_dict()
    assert fault_kinds(answer | {"request": ADD | {"max_cores": 2}})[0] == "block_dim"
    assert fault_kinds(answer | {"request": ADD | {"max_ub_bytes": 999}})[0] == "ub_overflow"
    assert fault_kinds(answer | {"data": "00"})[0] == "tiling_size"


@pytest.mark.parametrize(
    ("answer", "says"),
    [({"request": ADD}, "block_dim"), ({"request": ADD, "error": "no"}, "refusal"), ([], "object")],
)
def test_what_is_no_answer_is_an_error(answer, says):
    with pytest.raises(tiler.InvalidRequest, match=says):
        tiler.check(answer)


def test_auto_is_full_where_that_is_quick_and_bounds_does_not_grow():
    assert tiler.check(tiler.solve(**ADD)).level == "full"
    huge = tiler.solve(**ADD | {"shape": [1 << 40]})
    assert tiler.check(huge).level == "bounds"
    assert len(trace_of(huge).cores) <= 6
    with pytest.raises(tiler.InvalidRequest, match="too large"):
        tiler.check(huge, "full")


def test_a_wrong_tiling_has_no_estimate():
    with pytest.raises(tiler.InvalidRequest, match="output_unwritten"):
        tiler.estimate(changed(tiler.solve(**ADD), block_dim=1))


def test_execute_runs_on_the_callers_values():
    tiling, x = tiler.solve(**EXPAND), np.arange(8).reshape(8, 1)
    assert (tiler.execute(tiling, x=x)["y"] == np.repeat(np.arange(8), 4096)).all()
    with pytest.raises(tiler.InvalidRequest, match="x is missing"):
        tiler.execute(tiling)
    with pytest.raises(tiler.InvalidRequest, match="3 elements, not 8"):
        tiler.execute(tiling, x=[1, 2, 3])
    with pytest.raises(tiler.InvalidRequest, match="no array of float16"):
        tiler.execute(tiling, x=["a"] * 8)
    with pytest.raises(tiler.InvalidRequest, match="int8 cannot hold"):
        tiler.execute(tiler.solve(**EXPAND | {"dtype": "int8"}), x=[300] * 8)


def test_a_runaway_loop_ends_with_the_verdict_of_bounds():
    answer = changed(tiler.solve(**DEQUANTIZE), multicore__tiles_main=2**56)
    verdict = tiler.check(answer)
    assert (verdict.level, verdict.faults[0].kind) == ("bounds", "coverage")


@pytest.mark.parametrize("kernel", describe_kernels(), ids=lambda kernel: kernel["name"])
def test_a_full_check_frees_its_tensors_at_once(kernel):
    def tensors():
        return sum(type(each) is Tensor and hasattr(each, "memory") for each in gc.get_objects())

    tiling = tiler.solve(**kernel["examples"][-1])
    gc.disable()
    try:
        before = tensors()
        assert tiler.check(tiling, "full").ok
        assert tensors() == before
    finally:
        gc.enable()
