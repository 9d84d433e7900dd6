"""Ranges on the command line."""

from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiler.errors import InvalidRequest
from tiler.sweep.items import Defaults
from tiler.sweep.ranges import range_source


def source(*shapes, kernel="add_example_v2", dims=None, socs=("a",), dtypes=("t",), **options):
    return range_source(shapes, dims or {}, Defaults([kernel], socs, dtypes, **options))


def shapes_of(*shapes, **options):
    return [item.request["shape"] for item in source(*shapes, **options).items]


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("8", [8]),
        ("1/8|32", [1, 8, 32]),
        ("3..5", [3, 4, 5]),
        ("10 .. 35 : 10", [10, 20, 30]),
        ("3..30:x2", [3, 6, 12, 24]),
        ("2^3..2^5/100", [8, 16, 32, 100]),
        ("2^3..2^5:2^3", [8, 16, 24, 32]),
    ],
)
def test_one_dimension(text, sizes):
    assert shapes_of(text) == [[size] for size in sizes]


def test_the_product_runs_over_chips_dtypes_and_dimensions():
    found = source("[1/2, 4..5]", "7x9", socs=["a", "b"], dtypes=["t", "u"])
    keys = [(r["soc"], r["dtype"], *r["shape"]) for r in (item.request for item in found.items)]
    grid = [(s, t, m, n) for s in "ab" for t in "tu" for m in (1, 2) for n in (4, 5)]
    assert keys == grid + [(s, t, 7, 9) for s in "ab" for t in "tu"]
    assert found.lines == len(keys)


def test_a_named_dimension_ties_the_shape_to_an_attr():
    found = source("B,1", kernel="expandv", dims={"B": "2/3"}, attrs={"out_shape": "B,8/9"})
    pairs = [(item.request["shape"], item.request["attrs"]["out_shape"]) for item in found.items]
    assert pairs == [([b, 1], [b, n]) for b in (2, 3) for n in (8, 9)]
    assert shapes_of("B,B", "5", dims={"B": "2/3"}) == [[2, 2], [3, 3], [5]]


def test_attrs_of_every_kind_take_alternatives():
    found = source("4,4", kernel="cumsum", attrs={"axis": "-1..0", "reverse": "true/false"})
    assert [tuple(item.request["attrs"].values()) for item in found.items] == [
        (-1, True),
        (-1, False),
        (0, True),
        (0, False),
    ]


def test_a_long_range_is_not_held_in_memory():
    assert [item.request["shape"] for item in islice(source("1..10^9").items, 2)] == [[1], [2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9..3", "empty"),
        ("1..9:0", "never grows"),
        ("0..9:x2", "never grows"),
        ("1..", "no number or range"),
        ("2^70", "too large"),
        ("1..2^40,1..2^40", "the limit"),
        ("batch,8", "--dim batch="),
    ],
)
def test_bad_ranges(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        source(text)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"0129,/:x^-B[ ", "..", "9" * 17]), max_size=9).map("".join))
def test_any_text_is_refused_or_gives_as_many_requests_as_it_says(text):
    try:
        found = source(text)
    except InvalidRequest as error:
        assert error.key == "shape"
        return
    items = list(islice(found.items, 50))
    assert len(items) == min(found.lines, 50) > 0
    assert all(type(size) is int for item in items for size in item.request["shape"])


def test_a_line_is_described_by_its_request():
    found = source("1/3..5,8/9", "7", socs=["a", "b"])
    for item in found.items:
        request = item.request
        assert found.request_at(item.line) == f"add_example_v2 {request['soc']} t{request['shape']}"


def test_a_failure_is_shown_by_its_request(cli):
    options = ["--kernel", "matmul", "--soc", "910B2", "--dtype", "float16", "--check", "none"]
    result = cli("sweep", *options, "--shape", "8,8,8", "--shape", "4/5,6")
    assert "2  matmul Ascend910B2 float16[4, 6]: shape: " in result.err


def test_a_formula_is_one_value():
    (item,) = source("8", kernel="fused", attrs={"formula": "y = a / b"}).items
    assert item.request["attrs"] == {"formula": "y = a / b"}
