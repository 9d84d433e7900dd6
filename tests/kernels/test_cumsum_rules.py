"""Each of cumsum's rules at its limit, and one step past it, where no other rule is broken."""

import pytest

import tiler
from tests.kernels.test_cumsum import request
from tiler.kernels.cumsum.fields import STRUCT
from tiler.kernels.cumsum.flags import FLAG_LEFT_SET, RACE
from tiler.kernels.cumsum.problem import KEYS
from tiler.request import parse_request
from tiler.search.point import Point
from tiler.solver.building import task_of

NOTES = ("api_copy_rows", "api_empty_buffer", "register_in_ub", "no_idle_core", "tested_range")
TILES = ("main_core_main", "main_core_tail", "tail_core_main", "tail_core_tail")


def fold(pieces, length, tile="tail_core_tail"):
    logs = pieces.bit_length() - 1, length.bit_length() - 1
    return dict(zip((f"{tile}_log2_folds", f"{tile}_log2_fold_len"), logs, strict=True))


def run(key, changes):
    """The broken rules, request and plan of a roomy tiling of [2, 64, 20] with these changes."""
    asked = {name: changes[name] for name in ("dtype", "exclusive", "reverse") if name in changes}
    asked = request(changes.get("shape", [2, 64, 20]), **asked)
    (m, r, n), splits_r = asked["shape"], KEYS[key].splits_r
    share = r // 2 if splits_r else r
    tile = 16 if KEYS[key].carries else share
    choices = {"tiling_key": key, "cores": 2 * m if splits_r else 1, "group_cores": 2}
    choices |= {"m_per_core": 1 if splits_r else m, "r_per_core": share, "n_per_core": n}
    choices |= {"m_tile": 1, "r_tile": tile, "n_tile": n, "side_by_side": 1}
    choices |= {"x_bytes": 32768, "unfold_bytes": 16384, "source_bytes": 512}
    choices |= {"index_bytes": 8192, "data_bytes": 32768, "chunk": 8, "main_chunk": 1}
    for name in TILES:
        choices |= fold(2, tile // 2, name)
    parsed, point = parse_request(asked), Point(choices | changes, strict=False)
    return point.broken, asked, task_of(parsed).run(point)


HALF, REVERSE, EXCLUSIVE = {"dtype": "float16"}, {"reverse": True}, {"exclusive": True}
SLICED = {"cores": 8, "n_per_core": 16, "n_tile": 16}
SHARES_64 = {"shape": [1, 64, 20], "r_per_core": 1, "r_tile": 1, "cores": 64, "group_cores": 32}
FULL_JOIN = {"shape": [2, 20000, 20], "data_bytes": 81600, "index_bytes": 8128}
ONE_M = {"x_bytes": 253952, "m_per_core": 1, "cores": 2}
LONG = {"shape": [2, 9000, 1], "x_bytes": 200_000}

# The rule, a key, changes that keep the rule, and further changes that break it.
IN_THE_BYTES = [
    ("block_dim", 1001, {}, {"cores": 2}),
    ("block_dim", 1002, {"m_per_core": 1, "cores": 2}, {"cores": 1}),
    ("block_dim", 1101, {"group_cores": 3, "cores": 6}, {"cores": 4}),
    ("no_idle_core", 1002, {}, {"cores": 2}),
    ("two_r_shares", 1101, {"r_per_core": 63, "r_tile": 63}, {"r_per_core": 64, "r_tile": 64}),
    ("one_m_a_slice", 1001, SLICED | {"m_per_core": 1, "cores": 4}, {"m_per_core": 2, "cores": 2}),
    ("one_m_a_slice", 1001, SLICED | {"m_per_core": 1, "cores": 4}, {"side_by_side": 2}),
    ("ub_capacity", 1001, HALF | {"x_bytes": 84640}, {"x_bytes": 84672}),
    ("ub_capacity", 1011, {"x_bytes": 253440}, {"x_bytes": 253472}),
    ("ub_capacity", 1012, {"x_bytes": 218176}, {"x_bytes": 218208}),
    ("tile_fits", 1001, {"side_by_side": 2, "x_bytes": 12288}, {"x_bytes": 12256}),
    ("carry_in_register", 1011, {"side_by_side": 2}, {"side_by_side": 3}),
    ("one_carry", 1011, {}, {"m_tile": 2}),
    ("narrow_rows", 1002, {"shape": [2, 64, 32]}, {"shape": [2, 64, 33]} | fold(1, 64)),
    ("fold_covers", 1002, {}, {"shape": [2, 65, 20]}),
    ("fold_in_register", 1002, {}, fold(4, 16)),
    ("fold_aligned", 1002, {"shape": [2, 2, 20]} | fold(2, 2), fold(2, 1)),
    ("tile_fits", 1002, {"x_bytes": 8192}, {"x_bytes": 8160}),
    ("tile_fits", 1002, {"unfold_bytes": 5120}, {"unfold_bytes": 5088}),
    ("reverse_padding", 1002, REVERSE | fold(1, 64), {"shape": [2, 63, 20]}),
    ("carry_reach", 1012, REVERSE, fold(2, 16)),
    ("carry_reach", 1012, REVERSE, fold(2, 16, "tail_core_main")),
    ("first_copy", 1002, EXCLUSIVE | fold(1, 64), {"shape": [2, 63, 20]}),
    ("first_copy", 1112, EXCLUSIVE | fold(1, 32), fold(1, 32, "main_core_main")),
    ("core_a_group", 1101, {"r_per_core": 16, "r_tile": 16, "cores": 8}, {"group_cores": 1}),
    ("all_at_barrier", 1111, {}, {"group_cores": 3, "cores": 6}),
    ("ub_capacity", 1101, HALF | {"data_bytes": 81568}, {"data_bytes": 81600}),
    (
        "source_covers",
        1101,
        {"shape": [2, 64, 65], "index_bytes": 16640, "source_bytes": 544},
        {"source_bytes": 512},
    ),
    ("index_table", 1101, {"index_bytes": 1280}, {"index_bytes": 1248}),
    ("chunk_fits", 1101, {"data_bytes": 672}, {"chunk": 9}),
    ("chunk_fits", 1101, SLICED | {"data_bytes": 512, "main_chunk": 2}, {"main_chunk": 3}),
    ("slice_width", 1101, SLICED, {"n_per_core": 12, "n_tile": 12}),
    ("align_32", 1001, {}, {"x_bytes": 32784}),
    ("align_32", 1002, {}, {"x_bytes": 32784}),
    ("align_32", 1002, {}, {"unfold_bytes": 16400}),
    ("align_32", 1101, {}, {"source_bytes": 528}),
    ("align_32", 1101, {}, {"index_bytes": 8208}),
    ("align_32", 1101, {}, {"data_bytes": 32784}),
    ("api_copy_rows", 1011, LONG | {"r_tile": 4095}, {"r_tile": 4096}),
    ("api_copy_rows", 1111, {"shape": [2, 20000, 1], "chunk": 4095}, {"chunk": 4096}),
    ("api_empty_buffer", 1011, {"r_tile": 63}, {"r_tile": 64}),
    ("register_in_ub", 1001, ONE_M | {"shape": [2, 2643, 20]}, {"shape": [2, 2644, 20]}),
    ("register_in_ub", 1111, HALF | FULL_JOIN | {"chunk": 2038}, {"chunk": 2039}),
    ("tested_range", 1001, {"side_by_side": 8, "x_bytes": 65536}, {"side_by_side": 9}),
    ("tested_range", 1101, {}, {"source_bytes": 480}),
]
# The kernel ignores these choices, the struct cannot hold them, or the launch fails first.
IN_THE_MODEL = [
    ("core_count", 1101, {"group_cores": 36, "cores": 72}, {"group_cores": 37, "cores": 74}),
    ("r_per_core", 1101, SHARES_64, {"shape": [1, 65, 20], "cores": 65}),
    ("one_m_a_core", 1101, {}, {"m_per_core": 2}),
    ("one_m_a_core", 1101, {}, {"m_tile": 2}),
    ("one_r_tile", 1001, {}, {"r_tile": 32}),
    ("one_m_a_row", 1101, {}, {"side_by_side": 2}),
    ("one_m_a_row", 1002, {}, {"side_by_side": 2}),
    ("one_n_tile", 1101, {}, {"n_tile": 8}),
    ("whole_rows", 1002, {}, {"n_tile": 8}),
    ("one_m_a_tile", 1002, {}, {"m_tile": 2}),
    ("tile_in_share", 1001, {"m_per_core": 1, "cores": 2}, {"m_tile": 2}),
]


@pytest.mark.parametrize(("rule", "key", "kept", "broken"), IN_THE_BYTES + IN_THE_MODEL)
def test_the_model_draws_the_line(rule, key, kept, broken):
    assert run(key, kept)[0] == []
    assert run(key, kept | broken)[0] == [rule]


@pytest.mark.parametrize(("rule", "key", "kept", "broken"), IN_THE_BYTES)
def test_the_check_draws_the_same_line(rule, key, kept, broken):
    def findings(changes):
        _, asked, plan = run(key, changes)
        answer = {"request": asked, "tiling_key": key, "data": STRUCT.pack(plan.fields())}
        launch = {"block_dim": plan.block_dim, "workspace_bytes": plan.workspace_bytes}
        verdict = tiler.check(answer | launch, "bounds")
        notes = [note for note in verdict.notes if note.kind not in (RACE.kind, FLAG_LEFT_SET.kind)]
        return [[finding.kind for finding in each] for each in (verdict.faults, notes)]

    assert findings(kept) == [[], []]
    assert findings(kept | broken) == ([[], [rule]] if rule in NOTES else [[rule], []])
