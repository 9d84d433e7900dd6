import random
import shutil
from dataclasses import replace

import numpy as np
import pytest

import tiler
from cost_models.trace import Instruction, Loop
from tests.helpers import changed, fault_kinds
from tests.kernels.cube import log_uniform, matmul, simulated_us, with_choices
from tiler.checking import trace_of
from tiler.request import parse_request
from tiler.solver.building import tiling_at

FLAGS = ("transpose_a", "transpose_b", "bias")
SQUARE = matmul([1024, 1024, 1024])
# One core, 2 by 2 base blocks and 4 steps along K, of which L1 holds two at a time.
BY_HAND = {
    "single_m": 64,
    "single_n": 64,
    "cores": 1,
    "base_m": 32,
    "base_n": 32,
    "base_k": 32,
    "step_m": 1,
    "step_n": 1,
    "step_ka": 2,
    "step_kb": 2,
    "order": 0,
    **dict.fromkeys(("db_l1a", "db_l1b", "db_l0a", "db_l0b", "db_l0c"), 2),
}


def random_matmuls(count, most, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        shape = [log_uniform(rng, most) for _ in range(3)]
        dtype = rng.choice(["float16", "bfloat16", "float32", "int8"])
        flags = [flag for flag in FLAGS if rng.random() < 0.5]
        yield matmul(shape, dtype, *flags, max_cores=rng.choice([None, rng.randint(1, 24)]))


def by_hand(*flags, dtype="float16", **choices):
    return tiling_at(parse_request(matmul([64, 64, 128], dtype, *flags)), BY_HAND | choices)


def loaded_bytes(steps):
    return sum(
        step.times * loaded_bytes(step.body)
        if isinstance(step, Loop)
        else 2 * step.elements * (step.pipe == "mte2")
        for step in steps
        if isinstance(step, Loop | Instruction)
    )


def test_random_answers_compute_the_product():
    for request in random_matmuls(40, 300):
        t = tiler.solve(**request, check="full")
        assert t.check.level == "full"
        assert t.block_dim == t.fields["usedCoreNum"] <= (request["max_cores"] or 24)


def test_large_answers_are_legal_repeatable_and_scored_alike():
    for request in random_matmuls(40, 60_000, seed=1):
        t = tiler.solve(**request, check="bounds")
        assert t.search.engine == "grid"
        assert tiler.solve(**request, pin=t.choices).data == t.data
        assert tiler.estimate(t.to_dict()) == t.cost
        assert t.cost.floor_us <= t.cost.time_us


def test_the_cost_is_close_to_the_simulator():
    for request in random_matmuls(12, 8000, seed=2):
        t = tiler.solve(**request)
        assert t.cost.time_us == pytest.approx(simulated_us(t), rel=0.15)


@pytest.mark.parametrize(
    ("shape", "choices"),
    [
        ([4096, 96, 16], {"base_k": 16, "step_m": 8, "step_ka": 1, "step_kb": 1, "db_l1a": 1}),
        ([1280, 96, 170], {"base_k": 64, "step_ka": 2, "step_kb": 4}),
        ([1024, 512, 3952], {"base_m": 128, "base_n": 256, "step_ka": 14, "step_kb": 7}),
    ],
)
def test_the_cost_is_close_to_the_simulator_where_a_and_b_refill_unlike(shape, choices):
    one_core = {"single_m": shape[0], "single_n": shape[1], "base_m": 160, "base_n": 96}
    choices = BY_HAND | one_core | {"db_l0c": 1, "order": 1} | choices
    t = tiling_at(parse_request(matmul(shape, "float16", "transpose_b")), choices)
    assert t.cost.time_us == pytest.approx(simulated_us(t), rel=0.15)


def test_execute_multiplies_the_callers_matrices():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (70, 45)), rng.integers(-128, 128, (70, 33))
    bias = rng.integers(-999, 999, 33)
    t = tiler.solve(**matmul([45, 33, 70], "int8", "transpose_a", "bias"))
    c = tiler.execute(t, a=a, b=b, bias=bias)["c"]
    assert c.dtype == np.int32
    assert np.array_equal(c.reshape(45, 33), a.T @ b + bias)


def test_the_model_and_the_check_agree_on_which_blockings_are_legal():
    rng, legal = random.Random(3), 0
    for _ in range(500):
        flags = [flag for flag in FLAGS if rng.random() < 0.5]
        request = matmul([100, 90, 150], rng.choice(["float16", "float32", "int8"]), *flags)
        choices = {"single_m": 50, "single_n": 90, "cores": 2, "order": rng.randint(0, 1)}
        choices |= {f"base_{x}": rng.choice([16, 24, 32, 32, 48, 64, 96, 288]) for x in "mnk"}
        choices |= {f"step_{x}": rng.choice([1, 1, 1, 2, 3]) for x in "mn"}
        choices |= {f"step_k{x}": rng.choice([1, 2, 3, 4, 12]) for x in "ab"}
        choices |= {name: rng.randint(1, 2) for name in BY_HAND if name.startswith("db_")}
        answer, broken = with_choices(tiler.solve(**request), choices)
        verdict = tiler.check(answer, "bounds" if broken else "full")
        assert verdict.ok == (not broken), (request, choices, broken, verdict)
        legal += verdict.ok
    assert legal > 40


@pytest.mark.parametrize(
    ("dtype", "choices", "rule"),
    [
        ("float16", {"cores": 2}, "M2_core_grid"),
        ("float16", {"base_m": 24}, "M4_base_alignment"),
        ("float16", {"base_n": 24}, "M4_base_alignment"),
        ("float16", {"base_k": 24}, "M4_base_alignment"),
        ("int8", {"base_m": 48}, "M4_int8_alignment"),
        ("float16", {"base_m": 272, "base_k": 64}, "M5_l0a_capacity"),
        ("float16", {"base_n": 144, "base_k": 128}, "M5_l0b_capacity"),
        ("float16", {"base_m": 144, "base_n": 128}, "M5_l0c_capacity"),
        ("float16", {"base_n": 272}, "M6_bias_table"),
        ("float16", {"step_ka": 126}, "M7_l1_capacity"),
        ("float16", {"step_m": 2}, "M9_tile_shape"),
        ("float16", {"step_n": 2}, "M9_tile_shape"),
        ("float16", {"step_ka": 3}, "M10_tiles_nest"),
        ("float16", {"base_k": 16, "step_ka": 3, "step_kb": 6}, "M10_tiles_nest"),
    ],
)
def test_each_rule_alone_refuses_what_the_check_rejects(dtype, choices, rule):
    answer, broken = with_choices(by_hand("transpose_a", "bias", dtype=dtype), choices)
    assert broken == {rule}
    assert not tiler.check(answer).ok


def test_a_base_k_of_8_takes_one_step_of_b():
    assert by_hand("transpose_b", dtype="float32", base_k=8, step_kb=1)
    with pytest.raises(tiler.Infeasible, match="narrow_base_k"):
        by_hand("transpose_b", dtype="float32", base_k=8)


@pytest.mark.parametrize(
    ("choices", "passes"),
    [
        ({}, 2 + 2),
        ({"step_kb": 4}, 2 + 1),  # B stays while the rows go by
        ({"step_kb": 4, "order": 1}, 2 + 2),
        ({"step_ka": 4, "order": 1}, 1 + 2),
        ({"step_ka": 4, "step_kb": 4, "step_n": 2}, 1 + 1),
    ],
)
def test_only_a_tile_that_spans_k_is_reused(choices, passes):
    t = by_hand(**choices)
    assert loaded_bytes(trace_of(t).cores[0].steps) == passes * 64 * 128 * 2
    assert fault_kinds(t) == (None, None)


@pytest.mark.parametrize("single", ["db_l1a", "db_l0b", "db_l0c"])
def test_a_single_buffer_costs_time(single):
    request = parse_request(matmul([512, 512, 256]))
    choices = BY_HAND | {"single_m": 512, "single_n": 512, "base_m": 128, "base_n": 128}
    choices |= {"base_k": 64, "step_ka": 4, "step_kb": 4}
    fast, slow = (tiling_at(request, choices | {single: db}) for db in (2, 1))
    assert fast.cost.time_us < slow.cost.time_us
    assert simulated_us(fast) < simulated_us(slow)


@pytest.mark.parametrize(
    ("damage", "kind", "words"),
    [
        ({"Kb": 64}, "matmul_tiling", "M1"),
        ({"isBias": 0}, "matmul_tiling", "M1"),
        ({"singleCoreM": 32}, "matmul_tiling", "M2"),
        ({"block_dim": 2}, "matmul_tiling", "M2"),
        ({"singleCoreN": 0}, "matmul_tiling", "M3"),
        ({"dbL0C": 3}, "matmul_tiling", "M3"),
        ({"baseK": 24}, "matmul_tiling", "M4"),
        ({"baseM": 528}, "l0a_overflow", "L0A"),
        ({"baseM": 144, "baseN": 128}, "l0c_overflow", "L0C"),
        ({"baseN": 272}, "bt_overflow", "bias table"),
        ({"stepKa": 128, "depthA1": 256}, "l1_overflow", "L1"),
        ({"depthA1": 3}, "matmul_tiling", "M8"),
        ({"stepM": 2}, "matmul_tiling", "M9"),
        ({"stepKa": 3, "depthA1": 3}, "matmul_tiling", "M10"),
        ({"workspace_bytes": 0}, "workspace_overrun", "16777216"),
    ],
)
def test_the_check_names_what_is_wrong(damage, kind, words):
    answer = changed(by_hand("bias"), **damage)
    assert fault_kinds(answer) == (kind, kind)
    assert words in tiler.check(answer).faults[0].detail


def test_a_feature_that_the_replay_lacks_is_a_note():
    verdict = tiler.check(changed(by_hand(), shareMode=1))
    assert verdict.ok
    assert [note.kind for note in verdict.notes] == ["unmodelled_field"]


@pytest.mark.parametrize(
    ("pin", "slowdown"),
    [
        ({"cores": 7}, 3),
        ({"base_m": 128, "base_n": 256, "base_k": 64}, 1.1),
        ({"base_k": 512}, 2.1),
        ({"base_m": 2048}, 12),
        ({"step_m": 2}, 1.1),
        ({"step_n": 12}, 8),
        ({"step_ka": 3}, 1.15),
        ({"step_kb": 1000}, 27),
    ],
)
def test_the_grid_serves_pins_far_from_its_tries(pin, slowdown):
    t = tiler.solve(**SQUARE, pin=pin, engine="grid", check="bounds")
    assert t.cost.time_us < slowdown * tiler.solve(**SQUARE).cost.time_us
    assert pin.items() <= t.choices.items()
    assert t.block_dim == t.choices["cores"]


def test_cp_sat_proves_a_tiny_product_optimal_and_claims_nothing_of_a_huge_one():
    tiny = tiler.solve(**matmul([16, 16, 16]), engine="cpsat", check="full")
    assert (tiny.block_dim, tiny.search.status) == (1, "optimal")
    huge = tiler.solve(**matmul([2**20, 2**20, 65535], "float32", "transpose_b"), engine="cpsat")
    assert huge.search.status == "best_within_limit"


@pytest.mark.parametrize(
    "request_",
    [
        matmul([2**20, 2**20, 65535], "float32", "transpose_b"),
        matmul([65535, 65535, 2**24], "float32", "transpose_a"),
        matmul([2**31 - 1, 512, 512], "int8"),
    ],
)
@pytest.mark.parametrize("slowest", [False, True])
def test_nothing_wraps_at_the_limits(request_, slowest):
    pin = {"cores": 1, "base_m": 16, "base_n": 32, "step_ka": 1, "step_kb": 1} if slowest else None
    t = tiler.solve(**request_, pin=pin, check="auto")
    assert t.check.level == "bounds"
    assert t.cost.floor_us <= t.cost.time_us < (1000 if slowest else 3) * t.cost.floor_us


@pytest.mark.parametrize(
    ("request_", "error", "words"),
    [
        (matmul([8, 8]), tiler.InvalidRequest, r"\[M, N, K\]"),
        (matmul([2**21, 2**20, 1], "int8", "transpose_b"), tiler.InvalidRequest, r"2\^40"),
        (matmul([2**31, 1, 1]), tiler.Infeasible, "width_of_M"),
        (matmul([1, 2**31, 1], "int8", "transpose_b"), tiler.Infeasible, "width_of_N"),
        (matmul([1, 1, 2**31], "int8", "transpose_a"), tiler.Infeasible, "width_of_K"),
        (SQUARE | {"pin": {"base_k": 40}}, tiler.Infeasible, "would work.*M4_base.*base_k of 16"),
        (
            SQUARE | {"pin": {"base_m": 256, "base_n": 256}},
            tiler.Infeasible,
            "128 would work.*M5_l0c_capacity .needs 262144 B, has 131072",
        ),
    ],
)
def test_a_refusal_names_its_cause(request_, error, words):
    with pytest.raises(error, match=words):
        tiler.solve(**request_)


def test_rows_past_16_bits_take_the_key_that_copies_them_one_by_one():
    long = tiler.solve(**matmul([20, 24, 65600], "float32"), check="full")
    assert (long.tiling_key, long.check.ok) == (1, True)
    assert "intrinsicsCheck" in long.notes[0]
    assert tiler.check(replace(long, tiling_key=0)).faults[0].kind == "tiling_key"
    short, long = (tiler.solve(**matmul([512, 512, k])) for k in (65472, 65600))
    assert (short.tiling_key, short.notes) == (0, ())
    assert simulated_us(long) > 1.1 * simulated_us(short)
    assert long.cost.time_us == pytest.approx(simulated_us(long), rel=0.1)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_compiled_code_takes_sizes_whose_product_passes_the_limit_of_a_tensor():
    tile = tiler.compile("matmul", "Ascend910B2", ["M", 128256, 2048], "float16")
    assert tile.tiling(10_000).search.engine == "compiled"
