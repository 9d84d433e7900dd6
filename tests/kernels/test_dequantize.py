import numpy as np
import pytest

import tiler
from tests.helpers import DEQUANTIZE, changed, fault_kinds

ALTERNATING = {"shape": [3] * 6, "attrs": {"min_shape": [3, 1] * 3, "max_shape": [1]}}


def dequantize(shape, ranges=(1,), mode="MIN_FIRST", **keys):
    attrs = {"min_shape": ranges, "max_shape": ranges, "mode": mode}
    return tiler.solve(**DEQUANTIZE | {"shape": shape, "attrs": attrs} | keys)


@pytest.mark.parametrize(
    ("mode", "dtype", "bias", "inv_range_bits", "key"),
    [
        ("MIN_COMBINED", "int8", 128, 0x3B808081, 0),
        ("MIN_FIRST", "uint8", 0, 0x3B808081, 1),
        ("MIN_FIRST", "int32", 2**31, 0x2F800000, 1),
        ("SCALED", "int8", 0, 0x3C010204, 2),
        ("SCALED", "uint8", 0, 0x3B808081, 2),
        ("SCALED", "int32", 0, 0x30000000, 2),
    ],
)
def test_each_mode_has_its_constants_and_both_structs(mode, dtype, bias, inv_range_bits, key):
    for pinned, size in ((key, 392), (key + 4, 680)):
        tiling = dequantize(
            [9, 50], [9, 1], mode, dtype=dtype, pin={"tiling_key": pinned}, check="full"
        )
        assert (len(tiling.data), tiling.fields["bias"]) == (size, bias)
        assert int.from_bytes(tiling.data[-4:], "little") == inv_range_bits


def test_the_values_are_the_operators():
    tiling = dequantize([3], mode="MIN_COMBINED", dtype="uint8")
    y = tiler.execute(tiling, x=[0, 51, 255], min_range=[-1], max_range=[4])["y"]
    np.testing.assert_allclose(y, [-1, 0, 4], atol=1e-6)


def test_dimensions_merge_and_all_cores_are_used():
    assert dequantize([2] * 9).fields["max_bro_shape"] == [1, 1, 1, 512]
    assert dequantize([144, 6400]).block_dim == 72
    assert tiler.solve(**DEQUANTIZE | ALTERNATING, check="full").tiling_key == 4
    with pytest.raises(tiler.InvalidRequest, match="9 dimensions even when merged"):
        dequantize([2] * 9, [2, 1] * 4 + [2])


def test_whole_registers_of_the_last_buffer_stay_inside_ub():
    assert dequantize([20000], mode="SCALED", pin={"tile": 12696}, check="full")
    assert dequantize([72 * 12688]).choices["tile"] == 12688
    with pytest.raises(tiler.Infeasible, match="12688 would work"):
        dequantize([20000], pin={"tile": 12696})


@pytest.mark.parametrize(
    ("pin", "rule"), [({"axis": 0, "tile": 2}, "align_32"), ({"axis": 5, "tile": 4}, "within_axis")]
)
def test_the_rules(pin, rule):
    with pytest.raises(tiler.Infeasible) as error:
        tiler.solve(**DEQUANTIZE | ALTERNATING, pin=pin)
    assert rule in error.value.rules


def test_a_tile_of_several_copies_is_right():
    keys = DEQUANTIZE | ALTERNATING | {"shape": [3, 3, 3, 3, 3, 32], "pin": {"axis": 0, "tile": 2}}
    assert tiler.solve(**keys, check="full").check.notes == ()


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({"bias": 0}, ("wrong_constant", "wrong_output")),
        ({"input_strides[1][2]": 0}, ("source_index", "wrong_output")),
        ({"split__axis": 4}, ("array_index", "array_index")),
        ({"per_buf_bytes": 32}, ("ub_out_of_bounds", "ub_out_of_bounds")),
        ({"multicore__tiles_main": 0}, ("coverage", "output_unwritten")),
        ({"rank": 99}, (None, None)),  # never read
    ],
)
def test_damage_is_found(change, kinds):
    assert fault_kinds(changed(tiler.solve(**DEQUANTIZE), **change)) == kinds


def test_short_tiles_between_full_ones_even_out_the_cores():
    """Two rows fit a tile and each core has three, so the best is a tile of two and one of one."""
    tiling = dequantize([72, 3, 5120], [5120], check="bounds")
    assert tiling.fields["max_bro_shape"] == [1, 72, 3, 5120]
    assert (tiling.fields["split"]["a_i"], tiling.fields["multicore"]["tiles_main"]) == (2, 2)
