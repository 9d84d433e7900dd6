"""cumsum's answers: legal, repeatable, cheap, and refused only when there are none."""

import math
import random

import numpy as np
import pytest

import tiler
from cost_models.simulator import simulate
from tiler.checking import trace_of
from tiler.kernels.cumsum.cost import lower_bound
from tiler.kernels.cumsum.problem import KEYS
from tiler.request import parse_request
from tiler.solver import candidates
from tiler.solver.building import tiling_at
from tiler.tuning.pool import Pool

SOC = "Ascend950PR_9599"
# For each key, a request that it can serve.
SHAPES = {
    1001: [150, 11, 70],
    1002: [80, 300, 3],
    1011: [90, 51, 20],
    1012: [40, 1100, 3],
    1101: [2, 301, 150],
    1102: [3, 2500, 3],
    1111: [2, 601, 70],
    1112: [20, 2003, 2],
}
RACE, FLAG = {"missing_sync"}, {"flag_unbalanced"}


def request(shape, dtype="float32", *, exclusive=False, reverse=False, axis=1, **rest):
    attrs = {"axis": axis, "exclusive": exclusive, "reverse": reverse}
    return {"kernel": "cumsum", "soc": SOC, "shape": shape, "dtype": dtype, "attrs": attrs} | rest


def solve(*args, **keys):
    return tiler.solve(**request(*args, **keys))


def noted(tiling):
    return {note.kind for note in tiling.check.notes}


def random_requests(seed, count, log2_elements):
    rng = random.Random(seed)
    while count:
        shape = [int(2 ** rng.uniform(0, top)) for top in rng.choice([(6, 31, 6), (31, 31, 31)])]
        if math.prod(shape) <= 2**log2_elements:
            count -= 1
            dtype = rng.choice(["float32", "float16", "bfloat16"])
            limits = {"max_cores": rng.randint(1, 72), "max_ub_bytes": rng.randint(12_000, 260_000)}
            flags = {name: rng.random() < 0.5 for name in ("exclusive", "reverse")}
            yield request(shape, dtype, **flags, **(limits if rng.random() < 0.4 else {}))


@pytest.mark.parametrize("key", SHAPES)
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_every_key_scans_every_way(key, dtype):
    for exclusive, reverse in np.ndindex(2, 2):
        pin = {"tiling_key": key}
        t = solve(SHAPES[key], dtype, exclusive=exclusive, reverse=reverse, pin=pin, check="full")
        assert (t.tiling_key, t.schedule_mode, len(t.data)) == (key, key >= 1100, 1464)
        leaves_flag = key % 2 == 1 and dtype != "float32"
        assert noted(t) == (RACE if key in (1002, 1012, 1112) else FLAG if leaves_flag else set())
        assert any("rounds to" in note for note in t.notes) == (key >= 1100 and dtype != "float32")


@pytest.mark.parametrize(("log2_elements", "level"), [(15, "full"), (40, "bounds")])
def test_random_requests_get_right_and_repeatable_tilings(log2_elements, level):
    for asked in random_requests(log2_elements, 60, log2_elements):
        t = tiler.solve(**asked, engine="grid", check=level)
        assert noted(t) <= RACE | FLAG
        assert tiler.solve(**asked, pin=t.choices).data == t.data
        assert tiler.estimate(t.to_dict()).time_us == t.cost.time_us


def test_the_cheapest_key_wins_and_none_is_skipped_wrongly():
    ragged_slices = request([10, 4153, 661]), request([17, 7600, 404])
    for asked in (*random_requests(1, 40, 26), *ragged_slices):
        times = []
        for key in KEYS.values():
            pinned = parse_request(asked | {"pin": {"tiling_key": key.number}})
            for t in candidates(pinned, 1):
                bound = lower_bound(pinned.problem(), key, pinned.usable_soc())
                assert bound / pinned.soc.mhz <= t.cost.time_us
                times.append(t.cost.time_us * 16**t.cost.risk)
        best = tiler.solve(**asked, pin={"tiling_key": list(KEYS)}).cost
        assert best.time_us * 16**best.risk == min(times)


@pytest.mark.parametrize(
    ("shape", "dtype", "limits", "faults"),
    [
        ([64, 32000], "float32", {}, set()),
        ([63, 32000], "float32", {}, RACE),
        ([63, 32000], "float32", {"max_cores": 63}, set()),
        ([63, 4096], "float32", {}, set()),
        ([63, 4097], "float32", {}, RACE),
        ([150, 757], "float32", {}, set()),
        ([40, 9000, 17], "float32", {}, set()),
        ([3, 2627, 7], "float16", {}, FLAG),
        ([40, 300, 16], "float16", {}, set()),
    ],
)
def test_only_where_the_vendors_tiling_races_may_ours(shape, dtype, limits, faults):
    t = solve(shape, dtype, **limits, check="bounds")
    assert noted(t) == faults
    assert any("wait for the store" in note for note in t.notes) == (faults == RACE)


def test_a_race_that_the_vendor_avoids_takes_a_pin_and_a_study_keeps_away():
    safe, pinned = solve([64, 9000]), solve([64, 9000], pin={"tiling_key": 1012})
    assert pinned.cost.time_us < safe.cost.time_us / 2
    assert "the vendor's tiling avoids" in pinned.notes[0]
    assert solve([64, 9000], pin={"tiling_key": [1011, 1012]}).tiling_key == 1011
    assert tiling_at(safe.parsed, pinned.choices).data == pinned.data  # as a stored winner is
    assert Pool(safe).best_with({"tiling_key": [1012]}) == []
    assert all(t.tiling_key % 2 for t in candidates(safe.parsed, 200))


@pytest.mark.parametrize(
    ("shape", "pin"),
    [
        ([63, 32000], {"tiling_key": 1012, "r_tile": 4096, "cores": 63}),
        ([72, 512, 64], {"tiling_key": 1001, "m_per_core": 1, "cores": 72}),
        ([33, 2048, 128], {"tiling_key": 1011, "n_per_core": 64, "cores": 66}),
        ([36, 32000], {"tiling_key": 1112, "r_per_core": 16000, "cores": 72}),
    ],
)
def test_known_good_tilings_do_not_beat_ours(shape, pin):
    assert solve(shape).cost.time_us <= solve(shape, pin=pin).cost.time_us


@pytest.mark.parametrize("key", SHAPES)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_cost_agrees_with_the_simulator(key, dtype):
    t = solve(SHAPES[key], dtype, pin={"tiling_key": key})
    assert simulate(trace_of(t), t.parsed.soc).time_us == pytest.approx(t.cost.time_us, rel=0.1)


def test_cp_sat_proves_a_small_request():
    exact = solve([40, 700, 3], engine="cpsat", check="full")
    assert exact.search.status == "optimal"
    assert exact.cost.time_us <= solve([40, 700, 3]).cost.time_us <= 1.01 * exact.cost.time_us


def test_the_grid_reaches_two_way_tiles_of_a_row_or_two():
    keys = {"max_ub_bytes": 21576, "pin": {"tiling_key": 1012}, "engine": "grid", "check": "bounds"}
    assert solve([17530, 296535, 7], "bfloat16", reverse=True, **keys).choices["r_tile"] <= 2


@pytest.mark.parametrize("m", [7, 64, 200])
def test_the_grid_serves_any_pinned_share_of_m(m):
    for size in range(math.ceil(m / 72), m + 1, 2):
        t = solve([m, 300, 40], pin={"m_per_core": size})
        assert (t.search.engine, t.choices["m_per_core"]) == ("grid", size)


def test_only_the_view_of_the_shape_matters():
    assert solve([2, 3, 50, 4, 5], axis=-3).data == solve([6, 50, 20]).data
    assert solve([], axis=0).data == solve([1, 1, 1]).data


@pytest.mark.parametrize("engine", ["auto", "cpsat"])
def test_16_bit_sums_are_rounded_once_by_default(engine):
    tiling = tiler.solve(**request([32, 1024], "bfloat16", reverse=True), engine=engine)
    x = np.random.default_rng(0).normal(size=(32, 1024)).astype(tiling.parsed.dtype.numpy)
    exact = np.cumsum(x[:, ::-1].astype(float), axis=1)[:, ::-1].ravel()
    assert tiler.execute(tiling, x=x)["y"].astype(float) == pytest.approx(exact, 2**-8, 1e-4)


def test_keys_that_round_again_need_a_pin_and_a_note_says_what_it_gains():
    once = solve([1, 50257], "float16")
    pinned = solve([1, 50257], "float16", pin={"tiling_key": list(KEYS)})
    assert once.tiling_key < 1100 < pinned.tiling_key
    gain = once.cost.time_us / pinned.cost.time_us
    assert f"tiling_key to {pinned.tiling_key} would be {gain:.2f} times" in once.notes[-1]
    assert "rounds to float16 up to" in pinned.notes[0]
    assert all(t.tiling_key < 1100 for t in candidates(once.parsed, 200))
    assert tiling_at(once.parsed, pinned.choices).data == pinned.data  # as a stored winner is
    assert solve([1, 50257], "float32").tiling_key > 1100
    with pytest.raises(tiler.Infeasible, match="pinning tiling_key to 11"):
        solve([1, 1 << 31], "float16")


def test_the_last_register_of_a_chunk_lies_inside_ub():
    tiling = solve([1, 122380, 12], "float16", max_cores=7, pin={"tiling_key": 1112})
    c = tiling.choices
    floats_start = 2 * c["source_bytes"] + c["index_bytes"] + c["data_bytes"]
    assert floats_start + 256 * -(-c["chunk"] * 12 // 64) <= 253952


@pytest.mark.parametrize("axis", [2, -3])
def test_an_axis_out_of_range_is_refused(axis):
    with pytest.raises(tiler.InvalidRequest, match="-2 to 1"):
        solve([4, 8], axis=axis)


@pytest.mark.parametrize(
    ("shape", "keys", "rule"),
    [
        ([37, 1 << 31], {}, "extent_32_bits"),
        ([1 << 40, 1], {}, "extent_32_bits"),
        ([2, 500, 33], {"pin": {"tiling_key": 1012}}, "narrow_rows"),
        ([37, 5000], {"pin": {"tiling_key": 1102}}, "core_count"),
    ],
)
def test_a_refusal_names_its_rule(shape, keys, rule):
    with pytest.raises(tiler.Infeasible) as refusal:
        solve(shape, **keys)
    assert rule in refusal.value.rules


def test_a_refusal_for_ub_gives_the_least_that_works():
    # 1,024 rows in tiles of 8: 256 B of data and seven carry levels of 256 B.
    with pytest.raises(tiler.Infeasible, match="needs 2048 B, has 2047"):
        solve([40, 1024], max_ub_bytes=2047)
    assert solve([40, 1024], max_ub_bytes=2048, check="full").tiling_key == 1011
