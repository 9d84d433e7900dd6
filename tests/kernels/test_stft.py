import random

import numpy as np
import pytest

import tiler
from tests.helpers import changed, fault_kinds
from tests.kernels.cube import random_stfts, simulated_us, stft, with_choices
from tiler.checking import trace_of
from tiler.kernels.stft import dft_plan

ONE_PART = {"batch_cores": 1, "row_cores": 1}


def test_random_answers_compute_the_transform():
    for request in random_stfts(25, batch=8, frames=100, n_fft=150):
        t = tiler.solve(**request, check="full")
        assert (t.check.level, t.check.notes) == ("full", ())
        assert (t.tiling_key, t.schedule_mode) == (2, 1)


def test_large_answers_keep_to_the_limits_and_are_repeatable():
    for request in random_stfts(30, batch=300, frames=2000, n_fft=5000, seed=1):
        t = tiler.solve(**request, check="bounds")
        assert t.search.engine == "grid"
        assert t.choices["cores"] == t.block_dim <= request.get("max_cores", 24)
        ub = [b for b in trace_of(t).cores[0].buffers if b.memory == "UB"]
        assert ub[-1].offset + ub[-1].size <= request.get("max_ub_bytes", 196352)
        assert tiler.solve(**request, pin=t.choices).data == t.data
        assert tiler.estimate(t.to_dict()) == t.cost
        assert t.cost.floor_us <= t.cost.time_us


def test_the_cost_is_close_to_the_simulator():
    for request in random_stfts(8, batch=100, frames=2000, n_fft=2000, seed=2):
        t = tiler.solve(**request)
        assert t.cost.time_us == pytest.approx(simulated_us(t), rel=0.15)


def test_execute_needs_no_plan():
    tone = np.exp(2j * np.pi * 3 * np.arange(44) / 16)
    y = tiler.execute(tiler.solve(**stft(1, 8, normalized=True)), x=tone)["y"].reshape(16, 8)
    assert np.abs(y) == pytest.approx(np.outer(np.arange(16) == 3, np.full(8, 4)), abs=1e-5)


def test_the_plan_is_the_padded_dft_matrix():
    plan = dft_plan(20)
    assert (plan.shape, plan.dtype) == ((2, 20, 32), np.float32)
    assert plan[0, :, :20] + 1j * plan[1, :, :20] == pytest.approx(np.fft.fft(np.eye(20)), abs=1e-6)
    assert not plan[..., 20:].any()
    for n_fft in (0, 2.5, 65521):
        with pytest.raises(tiler.InvalidRequest, match="n_fft"):
            dft_plan(n_fft)


@pytest.mark.parametrize(
    ("frames", "choices", "rule", "kind"),
    [
        (7, {"row_cores": 3, "cores": 1}, "C1_vector_cores", "output_unwritten"),
        (33, {"mask": 288}, "C2_mask_alignment", "division_by_zero"),
        (7, {"mask": 24576}, "C3_ub_capacity", "ub_overflow"),
        (8, {"mask": 10240}, "G1_aligned_frames_hang", "deadlock"),
        (4, {"mask": 10240}, "G2_rows_shift", "wrong_output"),
        (33, {"mask": 256}, "G3_frames_fit_mask", "ub_out_of_bounds"),
    ],
)
def test_each_rule_alone_refuses_what_the_check_rejects(frames, choices, rule, kind):
    choices = ONE_PART | {"frames": frames} | choices
    answer, broken = with_choices(tiler.solve(**stft(1, frames)), choices)
    assert broken == {rule}
    assert fault_kinds(answer) == (kind, kind)


def test_the_model_and_the_check_agree_on_which_splits_are_legal():
    rng, legal = random.Random(3), 0
    for _ in range(200):
        n_fft, frames = rng.choice([1, 2, 3, 40]), rng.choice([rng.randint(1, 130), 64, 96])
        choices = {"batch_cores": rng.randint(1, 3), "row_cores": rng.randint(1, min(n_fft, 3))}
        choices["frames"] = min(rng.choice([rng.randint(26, 130), 32, 64]), frames)
        choices |= {"chunk": rng.randint(1, n_fft), "mask": 256 * rng.randint(1, 4)}
        answer, broken = with_choices(
            tiler.solve(**stft(2, frames, n_fft)), choices | {"cores": 24}
        )
        verdict = tiler.check(answer, "bounds" if broken else "full")
        assert verdict.ok == (not broken), (n_fft, frames, choices, broken, verdict)
        legal += verdict.ok
    assert 50 < legal < 150


@pytest.mark.parametrize(
    "blocking",
    [
        {"order": 0, "step_n": 2, "step_ka": 5, "step_kb": 5},  # groups that L1 holds whole
        {"order": 1, "step_m": 2, "step_ka": 2, "step_kb": 3},  # and in part
        {"order": 0, "step_m": 5, "step_ka": 5, "step_kb": 1, "db_l1b": 1},
    ],
)
def test_products_are_right_whatever_l1_keeps(blocking):
    blocks = {"base_m": 16, "base_n": 16, "base_k": 16, "frames": 51}
    t = tiler.solve(**stft(1, 51, n_fft=70), pin=ONE_PART | blocks | blocking, check="full")
    assert t.cost.time_us == pytest.approx(simulated_us(t), rel=0.15)


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        ({"mm0TilingData__singleCoreM": 40, "mm0TilingData__M": 40}, "matmul_tiling"),
        ({"mm3TilingData__baseM": 8}, "matmul_tiling"),  # unused, yet initialised
        ({"matmulNCoreNum": 3, "matmulNTailCoreNum": 2, "block_dim": 3}, "coverage"),
        ({"matmulMCoreNum": 0}, "division_by_zero"),
        ({"block_dim": 1}, "output_unwritten"),
        ({"nFactorUbTail": 19}, "coverage"),
        ({"nFactorUbTail": 32}, "gm_read_out_of_bounds"),
        ({"maskUBSize": 24576}, "ub_overflow"),
        ({"hopLength": 5}, "wrong_constant"),
        ({"normalized": 1}, "wrong_constant"),
        ({"workspace_bytes": 16 << 20}, "workspace_overrun"),
        ({"schedule_mode": 0}, "schedule_mode"),
        ({"schedule_mode": None, "copyUBSize": 7}, None),
    ],
)
def test_the_check_names_what_is_wrong(damage, kind):
    t = tiler.solve(**stft(2, 8, n_fft=20), pin={"batch_cores": 2, "row_cores": 1, "frames": 5})
    assert fault_kinds(changed(t, **damage)) == (kind, kind)


@pytest.mark.parametrize("limits", [{"max_cores": 1}, {"max_cores": 3, "max_ub_bytes": 6000}, {}])
def test_the_grid_serves_the_frames_that_a_refusal_promises(limits):
    with pytest.raises(tiler.Infeasible, match="G3_frames_fit_mask") as refusal:
        tiler.solve(**stft(1, 10**6, 64, 1, **limits))
    most = int(str(refusal.value).split("up to ")[1].split()[0])
    assert most == 145_824 or limits
    for frames in range(most - 12, most + 1):
        assert tiler.solve(**stft(1, frames, 64, 1, **limits), engine="grid", check="bounds")


@pytest.mark.parametrize("pin", [{"base_k": 1024}, {"step_m": 40}, {"step_kb": 500}, {"chunk": 7}])
def test_the_grid_serves_pins_far_from_its_tries(pin):
    t = tiler.solve(**stft(4, 98, 400, 160), pin=pin, engine="grid", check="bounds")
    assert pin.items() <= t.choices.items()


def test_a_feature_that_the_replay_lacks_is_a_note():
    verdict = tiler.check(changed(tiler.solve(**stft(1, 7)), mm2TilingData__BatchNum=4))
    assert verdict.ok
    assert [note.kind for note in verdict.notes] == ["unmodelled_field"]


def test_single_rows_may_be_longer_than_the_mask():
    t = tiler.solve(**stft(1, 2**20, 16, 1), engine="grid", check="bounds")
    assert t.choices["row_cores"] == 16
    assert t.choices["frames"] % (t.choices["mask"] // 8) == 0


def test_cp_sat_proves_a_tiny_transform_optimal():
    t = tiler.solve(**stft(1, 8), engine="cpsat", check="full")
    assert t.search.status == "optimal"
    assert t.cost.time_us <= tiler.solve(**stft(1, 8)).cost.time_us


@pytest.mark.parametrize(
    "request_",
    [
        stft(1, 65_000, 65_520, 1),
        stft(2**28 - 1, 1, 1, 1),
        stft(32_000, 1, 65_520, 1, max_cores=1, pin={"base_m": 16, "base_n": 16, "base_k": 16}),
    ],
)
def test_nothing_wraps_at_the_limits(request_):
    t = tiler.solve(**request_, check="auto")
    assert t.check.level == "bounds"
    assert t.cost.floor_us <= t.cost.time_us
    assert t.workspace_bytes > 2**32


@pytest.mark.parametrize(
    ("request_", "error", "words"),
    [
        (stft(1, 1) | {"shape": [1, 15]}, tiler.InvalidRequest, "n_fft.*pad the signal"),
        (stft(1, 1) | {"shape": [1, 1, 16]}, tiler.InvalidRequest, r"\[batch, length\]"),
        (stft(1, 1, hop=0), tiler.InvalidRequest, "hop_length"),
        (stft(1, 1, 65_521), tiler.Infeasible, "C10_row_pitch"),
        (stft(2**27, 1), tiler.Infeasible, "C10_offsets.*part of the batch"),
        (stft(1, 1, hop=2**32), tiler.Infeasible, "width_of_hopLength"),
        (stft(1, 10**6, 64, 1), tiler.Infeasible, "G3_frames_fit_mask .needs 1000000 frames"),
        (
            stft(1, 1, max_ub_bytes=3000),
            tiler.Infeasible,
            "C3_ub.*3584 B, has 3000; allow more UB.$",
        ),
        (stft(1, 145_825, 64, 1), tiler.Infeasible, "up to 145824 frames.*G1_aligned"),
        (stft(1, 8, pin={"frames": 8}), tiler.Infeasible, "7 would work.*G1_aligned"),
    ],
)
def test_a_refusal_names_its_cause(request_, error, words):
    with pytest.raises(error, match=words):
        tiler.solve(**request_)
