import pytest

import tiler
from tests.helpers import ADD, OLD_ADD, changed, fault_kinds


@pytest.mark.parametrize("length", [1, 8, 1000, 2**20 + 8])
def test_the_old_kernel_refuses_a_length_that_16_does_not_divide(length):
    with pytest.raises(tiler.Infeasible, match=r"16 must divide.*add_example_v2"):
        tiler.solve(**OLD_ADD | {"shape": [length]})


@pytest.mark.parametrize("length", [16, 1040, 16 * 65537, 2**32, 48 * 2**32])
def test_the_old_kernel_tiles_every_multiple_of_16(length):
    assert (
        tiler.solve(**OLD_ADD | {"shape": [length]}, check="auto").fields["totalLength"] == length
    )


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ({"shape": [2**40]}, "offset_in_core"),
        ({"shape": [2**33], "pin": {"cores": 1}}, "offset_in_core"),
        ({"pin": {"tile": 4}}, "align_32"),
        ({"pin": {"tile": 8192}}, "ub_capacity"),
        ({"pin": {"tile": 24}}, "equal_tiles"),
    ],
)
def test_the_old_kernels_rules(keys, rule):
    with pytest.raises(tiler.Infeasible) as error:
        tiler.solve(**OLD_ADD | keys)
    assert rule in error.value.rules


@pytest.mark.parametrize(
    ("length", "kind"),
    [(1024, None), (256, "copy_misaligned"), (1040, "output_unwritten"), (1049600, "ub_overflow")],
)
def test_eight_cores_of_sixteen_tiles_suit_few_lengths(length, kind):
    tiling = tiler.solve(**OLD_ADD | {"shape": [length]})
    assert fault_kinds(changed(tiling, block_dim=8, tileNum=8)) == (kind, kind)


def test_the_new_kernels_cores_must_cover_the_tensor():
    with pytest.raises(tiler.Infeasible, match="tail_core"):
        tiler.solve(**ADD, pin={"per_core": 2000})


def test_little_work_takes_one_core_and_much_takes_all_on_aligned_boundaries():
    assert tiler.solve(**ADD | {"shape": [48]}).block_dim == 1
    large = tiler.solve(**ADD | {"shape": [2**28 + 1]})
    assert large.block_dim == 48
    assert large.fields["blockFactor"] % 128 == large.fields["ubFactor"] % 128 == 0
