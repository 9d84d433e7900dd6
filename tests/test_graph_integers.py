"""A graph's int64 is computed in int32 only where its values are sure to fit."""

import numpy as np
import pytest

import tiler
from tests.graphs import A2, assert_each_node_matches_onnx, parsed


def model(nodes):
    constants = "<int64 zero = {0}, int64 one = {1}, int64 big = {2000000000}, int64 two = {2}>"
    inputs = "int64[n] ids, int32[n] narrow, float[n] x"
    return parsed(f"g ({inputs}) => (y) {constants} {{ count = Size(x) {nodes} }}")


def feeds(n):
    ids = 2**32 * (np.arange(n) % 3) + 1
    return {"ids": ids, "narrow": np.full(n, 2**31 - 1, np.int32), "x": np.full(n, 1e12, "f")}


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Add(ids, one)",
        "y = Cast<to = 6>(ids)",
        "a = Cast<to = 7>(x) y = Min(a, two)",
        "a = Cast<to = 7>(narrow) y = Add(a, one)",
        "a = Cast<to = 7>(narrow) y = ReduceSum(a)",
        "a = Range(zero, count, one) y = Mul(a, big)",
        "y = Pow(two, narrow)",
    ],
)
def test_a_node_whose_values_may_pass_int32_is_skipped(nodes):
    *_, node = tiler.graph(model(nodes), A2, {"n": 5000})
    assert "--attr narrow_int64=true" in node.skipped
    *_, node = tiler.graph(model(nodes), A2, {"n": 5000}, attrs={"narrow_int64": "true"})
    assert node.tiling


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Equal(ids, one) b = Cast<to = 7>(a) c = Sub(b, two) y = ReduceSum(c)",
        "a = Range(zero, count, one) b = Mul(a, a) y = Less(b, a)",
        "a = Cast<to = 7>(narrow) y = Max(a, big)",
    ],
)
def test_a_node_whose_values_fit_is_tiled(nodes):
    assert all(
        node.tiling or not node.launches for node in tiler.graph(model(nodes), A2, {"n": 5000})
    )
    assert assert_each_node_matches_onnx(model(nodes), feeds(5000), {"n": 5000})


def test_dynamic_dimensions_must_keep_the_values_inside_int32():
    graph = tiler.graph(model("a = Range(zero, count, one) y = Mul(a, a)"), A2)
    for n, holds in ((40_000, True), (50_000, False)):
        assert all(condition.holds({"n": n}) for condition in graph.conditions) == holds


@pytest.mark.parametrize(
    "nodes", ["y = ReduceMean(narrow)", "y = Pow(narrow, x)", "y = Mod<fmod = 1>(x, x)"]
)
def test_a_node_that_would_lose_digits_is_skipped(nodes):
    *_, node = tiler.graph(model(nodes), A2, {"n": 8})
    assert "digits" in node.skipped
