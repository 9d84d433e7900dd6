import random
import struct
from dataclasses import replace

import numpy as np
import pytest

import tiler
from tests.kernels.cube import log_uniform, matmul, simulated_us


def batched(shape, dtype="float16", *flags, **attrs):
    request = matmul(shape, dtype, *flags, kernel="batch_matmul")
    return request | {"attrs": request["attrs"] | attrs}


def random_requests(count, batch, size, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        axes = [log_uniform(rng, batch) for _ in range(rng.randint(1, 2))]
        flags = [flag for flag in ("transpose_a", "transpose_b", "bias") if rng.random() < 0.4]
        part = [axis for axis in range(len(axes)) if rng.random() < 0.5]
        attrs = rng.choice([{}, {"broadcast_a": part}, {"broadcast_b": part}])
        sizes = [log_uniform(rng, size) for _ in range(3)]
        dtype = rng.choice(["float16", "bfloat16", "float32"])
        yield batched([*axes, *sizes], dtype, *flags, **attrs)


def test_the_bytes_lie_where_the_kernel_reads_them():
    tiling = tiler.solve(**batched([2, 5, 240, 96, 288], "float16", "transpose_b", broadcast_b=[0]))
    words = struct.unpack("<120I", tiling.data)
    assert tiling.tiling_key == 65536
    assert words[:5] == (tiling.block_dim, 240, 96, 288, 288)
    assert words[200 // 4 :][:2] == (1, 1)
    assert words[224 // 4 :][:7] == (0, 1, 0, 0, 0, 0, 0)
    assert words[280 // 4 :][:4] == (tiling.block_dim, 10, 5, 10)
    assert words[296 // 4 :][:12] == (1, 1, 1, 1, 1, 1, 2, 1, 2, 5, 5, 5)
    assert words[344 // 4 :] == (0, 0, 240, 10, *[0] * 30)


def test_it_computes_a_product_whose_operands_both_broadcast():
    request = batched([2, 3, 40, 50, 24], "float32", "bias", broadcast_a=[1], broadcast_b=[0])
    tiling = tiler.solve(**request, pin={"single_m": 32, "single_n": 48, "cores": 5})
    rng = np.random.default_rng(0)
    a, b, bias = (rng.integers(-4, 5, shape) for shape in ((2, 1, 40, 24), (3, 24, 50), 50))
    assert (tiler.execute(tiling, a=a, b=b, bias=bias)["c"] == (a @ b + bias).ravel()).all()


def test_random_answers_pass_a_full_check():
    for request in random_requests(12, 6, 150):
        assert tiler.solve(**request, check="full").check.ok, request


def test_the_cost_follows_the_simulator():
    answers = [tiler.solve(**request) for request in random_requests(20, 40, 1500, seed=1)]
    errors = [abs(answer.cost.time_us / simulated_us(answer) - 1) for answer in answers]
    assert np.median(errors) < 0.06
    assert max(errors) < 0.3


def test_two_matrices_are_cut_up_for_more_cores():
    request = batched([2, 512, 512, 1024])
    whole = tiler.solve(**request, pin={"single_m": 512, "single_n": 512})
    assert whole.block_dim == 2
    assert 2 * simulated_us(tiler.solve(**request)) < simulated_us(whole)


@pytest.mark.parametrize(
    ("member", "name"),
    [
        ("multiBatchInfo", "bBatchDim3"),
        ("matmulRunInfo", "transB"),
        ("matmulTiling", "usedCoreNum"),
    ],
)
def test_a_wrong_field_fails_the_check(member, name):
    tiling = tiler.solve(**batched([3, 64, 64, 64]))
    fields = tiling.fields
    fields[member][name] += 1
    assert name in tiler.check(replace(tiling, data=tiling.struct.pack(fields))).faults[0].detail


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (batched([8, 8, 8]), "1 to 4 batch axes"),
        (batched([4, 8, 8, 8], broadcast_a=[1]), "broadcast_a.*axes are 0 to 0"),
        (batched([4, 8, 8, 8], broadcast_a=[0], broadcast_b=[0]), "along axis 0 too"),
        (batched([2, 4, 70000, 4]), "M1_row_length.*70000.*transpose_b"),
    ],
)
def test_a_refusal_names_its_cause(request_, words):
    with pytest.raises(tiler.TilerError, match=words):
        tiler.solve(**request_)


def test_a_pin_may_cut_finer_than_the_search_would():
    tiling = tiler.solve(**batched([48, 100, 64, 64]), pin={"single_m": 16}, engine="grid")
    assert (tiling.choices["single_m"], tiling.block_dim) == (16, 24)


@pytest.mark.parametrize(
    ("shape", "flags", "rule"),
    [
        ([1, 1 << 31, 16, 16], (), "width_of_M"),
        ([1, 16, 1 << 31, 16], ("transpose_b",), "width_of_N"),
        ([1, 16, 16, 1 << 31], ("transpose_a",), "width_of_K"),
        ([1 << 16, 1 << 16, 1, 1, 1], (), "width_of_cBatchDimAll"),
    ],
)
def test_a_size_that_its_field_cannot_hold_is_refused(shape, flags, rule):
    with pytest.raises(tiler.Infeasible) as refusal:
        tiler.solve(**batched(shape, "float16", *flags))
    assert rule in refusal.value.rules
