import numpy as np
import pytest

import tiler
from tests.helpers import ADD, EXPAND
from tiler.kernels.elementwise import apply


def elementwise(length, dtype="float32", pin=None, **attrs):
    keys = {"kernel": "elementwise", "shape": [length], "dtype": dtype, "attrs": attrs}
    return tiler.solve(**ADD | keys, pin=pin, check="auto")


@pytest.mark.parametrize("length", [1, 1000, 100003, 2**33 + 1])
def test_an_add_is_tiled_as_add_example_v2_is(length):
    add = tiler.solve(**ADD | {"shape": [length]})
    same = elementwise(length, inputs=["float32", "float32"])
    assert (same.block_dim, same.data) == (add.block_dim, add.data)


@pytest.mark.parametrize(("layout", "size"), [("big_small_32", 32), ("big_small_64", 64)])
def test_big_and_small_cores_are_expandvs_first_fields(layout, size):
    tiling = elementwise(65536, layout=layout)
    assert (len(tiling.data), tiling.tiling_key, tiling.notes) == (size, 0, ())
    assert list(tiling.fields) == list(tiler.solve(**EXPAND).fields)[:8]


@pytest.mark.parametrize("layout", ["tail_core", "big_small_32"])
def test_a_formula_with_mixed_types_runs_tile_by_tile(layout):
    tiling = elementwise(
        50001, "float16", inputs=["half", "int8"], outputs=["float", "bool"], layout=layout
    )
    x, y = np.arange(50001).astype(np.float16), np.arange(50001).astype(np.int8)
    total, greater = apply(tiling, lambda a, b: (a.astype(np.float32) + b, a > b), x, y)
    assert (total == x.astype(np.float32) + y).all()
    assert (greater == (x > y)).all()
    assert ("share memory" in " ".join(tiling.notes)) == (layout != "tail_core")


def test_each_buffer_is_rounded_up_on_its_own():
    keys = {"kernel": "elementwise", "dtype": "int8", "attrs": {"outputs": ["int64"]}}
    assert tiler.solve(**ADD | keys, max_ub_bytes=128, check="bounds").choices["tile"] == 4


def test_temporaries_and_buffers_take_their_share_of_ub():
    def largest(**attrs):
        with pytest.raises(tiler.Infeasible, match=r"(\d+) would work") as error:
            elementwise(10**7, pin={"tile": 10**6}, **attrs)
        return int(str(error.value).split(" would work")[0].split()[-1])

    assert largest() == 196352 // 16 // 8 * 8
    assert largest(temporaries=["float32"] * 4) == 196352 // 32 // 8 * 8
    assert largest(buffers=1) == 65535 // 4


@pytest.mark.parametrize(
    ("length", "keys", "rule"),
    [
        (2**32, {"layout": "big_small_32"}, "width_of_offsets"),
        (3, {"layout": "big_small_64", "outputs": ["int8"]}, "within_allocation"),
        (64, {"layout": "big_small_64", "pin": {"tile": 12}}, "align_32"),
    ],
)
def test_the_rules(length, keys, rule):
    with pytest.raises(tiler.Infeasible) as error:
        elementwise(length, **keys)
    assert rule in error.value.rules


@pytest.mark.parametrize(
    ("attrs", "says"),
    [
        ({"inputs": ["int8"]}, "request's dtype"),
        ({"vector_ops": ["Expp"]}, "Did you mean 'Exp'"),
        ({"buffers": 33}, "66 UB buffers"),
    ],
)
def test_bad_attrs(attrs, says):
    with pytest.raises(tiler.InvalidRequest, match=says):
        elementwise(8, **attrs)
