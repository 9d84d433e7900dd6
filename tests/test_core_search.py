from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiler
from benchmarks.exhaustive import least_cycles
from benchmarks.workloads import KERNELS, VECTOR_KERNELS, random_requests
from cost_models import ops
from tests.helpers import ADD, DEQUANTIZE, EXPAND, OLD_ADD, tilings
from tiler.ir.expr import Scope
from tiler.request import parse_request
from tiler.search import grid
from tiler.search.cpsat import minimise
from tiler.solver import candidates, solve_request
from tiler.solver.building import task_of, tiling_at


def cycles(tiling):
    return round(tiling.cost.time_us * tiling.parsed.soc.mhz)


@pytest.mark.parametrize("kernel", VECTOR_KERNELS)
def test_cpsat_proves_what_brute_force_finds_on_shrunken_chips(kernel):
    for keys in random_requests(kernel, 8, least=40, most=400):
        request = parse_request(keys | {"max_cores": 3, "max_ub_bytes": 2500})
        # With cores nearly free to launch, small shapes are worth splitting.
        constants = type(request.soc.constants)(
            **vars(request.soc.constants) | {"launch_core_us": 0.001}
        )
        request = request._replace(soc=replace(request.soc, constants=constants))
        everything = {"cores": range(1, 4), "per_core": range(1, 450), "tile": range(1, 450)}
        tiling = solve_request(request, "cpsat", "full")
        assert tiling.search == ("cpsat", "optimal")
        assert cycles(tiling) == least_cycles(request, everything), tiling


@pytest.mark.parametrize("kernel", ["add_example", "add_example_v2", "expandv", "dequantize"])
def test_the_grid_is_within_half_a_percent_of_cpsat(kernel):
    for tiling in tilings(kernel, 6, least=1000, most=1 << 24):
        exact = solve_request(tiling.parsed, "cpsat", "bounds")
        assert cycles(exact) <= cycles(tiling) <= 1.005 * cycles(exact), (tiling, exact)


@pytest.mark.parametrize("kernel", VECTOR_KERNELS)
def test_no_cost_or_field_wraps_up_to_the_limit(kernel):
    """Every legal candidate of the 64-bit grid is run again in Python integers, and packed."""
    most = 1 << (37 if kernel == "add_example" else 40)
    for tiling in tilings(kernel, 8, least=most >> 3, most=most):
        for candidate in grid.grid_candidates(task_of(tiling.parsed), 10_000)[::-5]:
            assert cycles(tiling_at(tiling.parsed, candidate.choices)) == candidate.cycles > 0
        assert tiler.check(tiling).ok


@pytest.mark.parametrize("keys", [ADD, EXPAND | {"shape": [1]}, DEQUANTIZE])
@pytest.mark.parametrize("limits", [{}, {"max_cores": 1, "max_ub_bytes": 1000}])
@pytest.mark.parametrize("engine", ["grid", "cpsat"])
def test_the_largest_request_gets_a_right_tiling(keys, limits, engine):
    shape = [1 << 20, 1 << 20]
    if keys["kernel"] == "expandv":
        keys = keys | {"attrs": {"out_shape": shape}}
    else:
        keys = keys | {"shape": shape}
    if keys["kernel"] == "dequantize":
        keys["attrs"] = keys["attrs"] | {"min_shape": [1 << 20, 1]}
    tiling = tiler.solve(**keys, **limits, engine=engine, check="auto")
    assert tiling.check.ok
    assert tiling.cost.time_us > tiling.cost.floor_us > 1e5


@pytest.mark.parametrize("kernel", KERNELS)
def test_answers_are_right_and_come_back_from_their_choices_and_bytes(kernel):
    for tiling in tilings(kernel, 12, most=1 << 22, any_soc=True):
        assert tiler.check(tiling).ok, tiling
        assert tiler.check(tiling, "bounds").ok, tiling
        assert tiler.solve(**tiling.request, pin=tiling.choices).data == tiling.data
        assert tiling_at(tiling.parsed, tiling.choices).data == tiling.data
        assert tiler.estimate(tiling.to_dict()).time_us == tiling.cost.time_us


@pytest.mark.parametrize("keys", [ADD, OLD_ADD, EXPAND, DEQUANTIZE])
def test_limits_and_pins_are_kept(keys):
    assert tiler.solve(**keys, pin={"cores": 2}, check="full").block_dim == 2
    assert tiler.solve(**keys, pin={"cores": [2, 4]}).block_dim == 4
    assert tiler.solve(**keys, max_cores=2, max_ub_bytes=999, check="full").block_dim == 2
    assert tiler.solve(**keys, max_cores=1000).data == tiler.solve(**keys).data


def test_candidates_are_distinct_legal_and_in_order():
    found = candidates(parse_request(ADD), 20)
    assert found[0].data == tiler.solve(**ADD).data
    assert len({(t.block_dim, t.data) for t in found}) == 20
    assert [cycles(t) for t in found] == sorted(map(cycles, found))


@pytest.mark.parametrize(
    ("keys", "rules", "says"),
    [
        (
            ADD | {"pin": {"tile": 9000}},
            {"pin.tile", "ub_capacity"},
            ["216000 B", "196352", "8176 would"],
        ),
        (ADD | {"max_ub_bytes": 100}, {"ub_capacity"}, ["needs 192 B, has 100"]),
        (ADD | {"pin": {"cores": 49}}, {"core_count"}, ["49", "48"]),
        (ADD | {"pin": {"tiling_key": 1}}, {"pin.tiling_key"}, ["only be 0"]),
        (
            ADD | {"pin": {"cores": 2, "per_core": 9}},
            {"pin.cores", "pin.per_core", "tail_core"},
            ["50002"],
        ),
        (OLD_ADD | {"pin": {"cores": 3}}, {"pin.cores", "equal_tiles"}, ["would work"]),
    ],
)
def test_a_refusal_names_the_rules_the_amounts_and_a_way_out(keys, rules, says):
    with pytest.raises(tiler.Infeasible) as error:
        tiler.solve(**keys)
    assert set(error.value.rules) <= rules
    assert set(error.value.rules) >= rules - {"pin.cores"}
    assert all(words in str(error.value) for words in says), error.value


def test_cpsat_takes_over_where_the_grid_has_nothing():
    keys = ADD | {"shape": [300], "pin": {"per_core": 10}}  # the grid stops at three cores
    tiling = tiler.solve(**keys, check="full")
    assert (tiling.block_dim, tiling.search.engine) == (30, "cpsat")
    with pytest.raises(tiler.Infeasible, match="'auto' finds one"):
        tiler.solve(**keys, engine="grid")


FORMULAS = [
    lambda a, b: ops.ceil_div(a - 3, b) - (a - 9) % b,
    lambda a, b: ops.maximum(a, 2 * b) * ops.minimum(a - 4, b),
    lambda a, b: ops.where((a > b) & (a != 7) | (b == 2), a // b, -a),
    lambda a, b: ops.implies(a >= 4, b < 3) + ops.negate(a <= b) * 2,
    lambda a, b: ops.lookup(b - 1, [5, 3, 9, 1, 4]) + ops.lookup(a % 2, [a, b]),
    lambda a, b: (
        (1 << ops.ceil_log2(a)) + ops.gcd(a, 8) + ops.round_up(a, b) - ops.round_down(a, 4)
    ),
]


@pytest.mark.parametrize("formula", FORMULAS)
@given(a=st.integers(0, 12), b=st.integers(1, 5))
def test_an_operation_means_the_same_in_every_space(formula, a, b):
    wanted = formula(a, b)
    assert formula(np.array([a]), np.array([b])).tolist() == [wanted]
    scope = Scope()
    variables = {"a": scope.variable("a", 0, 12), "b": scope.variable("b", 1, 5)}
    expr = formula(*variables.values())
    assert all(expr.lo <= formula(*p) <= expr.hi for p in product(range(13), range(1, 6)))
    fixed = [variables["a"] == a, variables["b"] == b]
    assert minimise(expr, variables, fixed, work=1).objective == wanted
    assert minimise(-expr, variables, fixed, work=1).objective == -wanted
