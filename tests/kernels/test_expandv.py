import pytest

import tiler
from tests.helpers import EXPAND, changed, fault_kinds, tilings


def expand(shape, out_shape, **keys):
    return tiler.solve(**EXPAND | {"shape": shape, "attrs": {"out_shape": out_shape}} | keys)


@pytest.mark.parametrize(
    ("shape", "out_shape", "levels"),
    [
        ([4, 1, 1, 9], [4, 3, 9, 9], 3),
        ([4, 9, 1], [4, 9, 32], 1),
        ([1], [7, 99], 0),
        ([8], [4, 8], 2),
    ],
)
def test_the_index_loop_is_as_short_as_it_can_be(shape, out_shape, levels):
    assert expand(shape, out_shape, check="full").fields["in_rank"] == levels


def test_nothing_is_written_past_y_unless_a_note_says_how_much():
    for tiling in tilings("expandv", 60, most=3000):
        size = tiling.parsed.problem().elements * tiling.parsed.dtype.itemsize
        overruns = "gm_write_last_block" in [
            note.kind for note in tiler.check(tiling, "full").notes
        ]
        assert overruns == bool(tiling.notes) == (size < 32)
        assert size >= 32 or f"writes {32 - size} B past y" in tiling.notes[0]


@pytest.mark.parametrize("cores", [2, 3, 31, 47, 48])
def test_a_ragged_output_ends_exactly_on_any_number_of_cores(cores):
    tiling = expand([1], [16 * 50 + 1], pin={"cores": cores}, check="full")
    assert (tiling.block_dim, tiling.check.notes) == (cores, ())


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ({"max_cores": 1}, "no_overrun"),
        ({"pin": {"cores": 1}}, "no_overrun"),
        ({"pin": {"cores": 8}}, "no_idle_core"),
        ({"pin": {"cores": 2, "per_core": 16}}, "even_shares"),
        ({"pin": {"tile": 8}}, "align_32"),
        ({"max_ub_bytes": 63}, "ub_capacity"),
    ],
)
def test_the_rules(keys, rule):
    with pytest.raises(tiler.Infeasible) as error:
        expand([1], [100], **keys)
    assert rule in error.value.rules


def test_a_first_level_without_a_modulo_is_caught():
    """x's own rank, as the vendor's host gives it, lets the output's rows leak into the index."""
    plain = {"in_rank": 1, "inShapeArr[0]": 32, "inStrideArr[0]": 1}
    answer = changed(expand([32], [4, 32]), **plain)
    assert fault_kinds(answer) == ("source_index", "gm_read_out_of_bounds")


def test_a_core_with_no_tile_runs_away():
    assert fault_kinds(changed(expand([1], [16]), finalSmallTileNum=0)) == ("runaway_loop",) * 2
