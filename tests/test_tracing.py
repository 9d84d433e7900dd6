"""A model's graph: what is shared between requests, and that every back end reads it alike."""

import random
from contextlib import suppress

import numpy as np
import pytest

import tiler
from benchmarks.workloads import KERNELS, random_requests
from cost_models import ops
from tests.helpers import needs_compiler
from tests.test_emit import softmax_with
from tiler.emit import emit_function
from tiler.ir.arrays import Block, Program
from tiler.ir.exact import value_at
from tiler.ir.expr import Scope
from tiler.ir.node import bounds
from tiler.ir.walk import Copier
from tiler.kernels.registry import find_kernel
from tiler.request import parse_request
from tiler.search.direct import Unsuited, search_directly
from tiler.search.graphs import graph_of
from tiler.search.grid import grid_candidates
from tiler.solver.building import task_of

OPERATIONS = [
    *(lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, ops.minimum, ops.maximum),
    *(lambda a, b: a // ops.maximum(b, 1), lambda a, b: a % ops.maximum(b, 1)),
    *(lambda a, b: -(a // -4) + b % -3 + (a & 1), lambda a, b: a // -ops.maximum(b, 1)),
    lambda a, b: a % -ops.maximum(b, 1),
    *(lambda a, b: a < b, lambda a, b: a >= b, lambda a, b: a == b, lambda a, b: a != b),
    *(lambda a, b: (a > 0) & (b < 3) | (a == 2), lambda a, b: ops.where(a > b, a + 1, b * 4)),
    *(lambda a, b: a * 12 // 8 + b // 2 // 3, lambda a, b: ops.lookup(a % 3, [b, 5, a])),
    *(lambda a, b: ops.lookup(a % 4, [3, -1, 4, 1]) << b % 3, lambda a, b: (a >> 2) + (b & 7)),
    *(
        lambda a, b: ops.ceil_log2(a * 1) + ops.gcd(b * 1, 12),
        lambda a, b: (a < 2) + (b < 2) - (a < b),
    ),
]


def formula(seed, a, b):
    rng, values = random.Random(seed), [a, b, a, b, 0, 1, 4, -3]
    for _ in range(7):
        values.append(1 * rng.choice(OPERATIONS)(rng.choice(values[-3:]), rng.choice(values)))
    return sum(values[-4:])


def test_simplified_expressions_keep_their_values_and_bounds():
    points = [(a, b) for a in range(-4, 10) for b in range(1, 6)]
    for seed in range(150):
        scope = Scope()
        traced = formula(seed, scope.variable("a", -4, 9), scope.parameter("b", 1, 5))
        copy = Copier(Scope())
        program = Program([Block([copy(scope.variable("a", -4, 9))], [copy(traced)])])
        for a, b in random.Random(seed).sample(points, 6):
            wanted, (lo, hi) = formula(seed, a, b), bounds(traced)
            assert lo <= value_at(traced, {"a": a, "b": b}) == wanted <= hi, seed
            assert program.start({"b": b}).next(np.array([a]))[0] == wanted, seed


def test_equal_expressions_are_one_node():
    scope = Scope()
    a, b = scope.variable("a", 1, 99), scope.variable("b", 1, 99)
    assert (a * b + 1) // 4 is (1 + b * a) // 2 // 2
    assert ops.ceil_div(a, b) - 1 is (a - 1) // b


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_built_in_model_is_traced_once_and_answers_as_if_traced_for_the_request(kernel):
    for keys in random_requests(kernel, 3, seed=4, least=1000):
        task = task_of(parse_request(keys | {"max_ub_bytes": 90_000}))
        branches, values = graph_of(task)
        assert values, "it needs plain sizes"
        # A Python branch on a size doubles them. stft has two, and cumsum has eight keys.
        assert len(branches) <= {"stft": 4, "cumsum": 8, "dequantize": 2}.get(kernel, 1)
        assert graph_of(task_of(parse_request(keys | {"max_cores": 5})))[0] is branches
        (best,) = grid_candidates(task, 1)
        assert [best] == grid_candidates(task._replace(origin=None), 1)
        with suppress(Unsuited):
            assert search_directly(task) == best


@pytest.mark.parametrize(
    "kernel", [name for name in KERNELS if find_kernel(name).sharing.least == 1]
)
def test_one_trace_serves_sizes_of_one_where_the_kernel_says_so(kernel):
    with_ones = [keys for keys in random_requests(kernel, 60, most=5000) if 1 in keys["shape"]]
    for keys in with_ones[:4]:
        task = task_of(parse_request(keys))
        larger = keys | {"shape": [size + 1 for size in keys["shape"]]}
        assert graph_of(task)[0] is graph_of(task_of(parse_request(larger)))[0]
        assert grid_candidates(task, 1) == grid_candidates(task._replace(origin=None), 1)
    assert len(with_ones) >= 4


def test_a_direct_search_takes_no_step_past_a_count_that_depends_on_a_choice():
    for keys in random_requests("cumsum", 16, least=10_000):
        task = task_of(parse_request(keys | {"pin": {"tiling_key": 1101}}))
        assert search_directly(task) == next(iter(grid_candidates(task, 1)), None)


TILES = "tiles = tv.split_tiles(s, cores.size, largest=most_rows)"


def with_tile(tmp_path, choice):
    tiles = f"tiles = tv.Split.of(cores.size, s.choose('tile', 1, 4000, {choice}))"
    return softmax_with(tmp_path, {TILES: tiles})


@pytest.mark.parametrize(
    ("choice", "tiles"),
    [
        ("tries=[2 if rows < 100 else min(rows // 40, 9)]", [2, 5, 9]),
        ("tries=[int(rows**0.5)]", [7, 14, 31]),
        ("tries=[len(range(rows)[::50])]", [1, 4, 20]),
        ("tries=[rows & 10 | 1]", [3, 9, 9]),
        ("tries=lambda k: np.array([3, 3])[k], count=2", [3, 3, 3]),
    ],
)
def test_a_model_may_do_as_it_likes_with_sizes(tmp_path, choice, tiles):
    keys = with_tile(tmp_path, choice)
    for rows in range(2, 12):  # after which it is traced, if it can be
        tiler.solve(**keys | {"shape": [rows, 64]})
    solved = [tiler.solve(**keys | {"shape": [rows, 64]}) for rows in (50, 200, 1000)]
    assert [tiling.choices["tile"] for tiling in solved] == tiles


def test_a_model_that_tells_symbols_from_ints_is_solved_rightly_and_not_emitted(tmp_path):
    def answers(keys):
        return [tiler.solve(**keys | {"shape": [rows, 64]}).data for rows in range(500, 520)]

    edit = {"    row_bytes = ": "    rows = rows if isinstance(rows, int) else 1\n    row_bytes = "}
    plain, keys = answers(softmax_with(tmp_path, {})), softmax_with(tmp_path, edit)
    assert answers(keys) == plain
    with pytest.raises(tiler.InvalidRequest, match="differs from its trace"):
        emit_function(keys, "f", check=False)


def test_a_computed_key_selects_its_struct(tmp_path):
    changes = {
        "block_dim=cores.pieces": "tiling_key=1 * (rows > 9), block_dim=cores.pieces",
        "struct=tv.Struct(": "struct=(lambda *a, **k: dict.fromkeys((0, 1), tv.Struct(*a, **k)))(",
    }
    assert "tiling_key = uint64_t(v" in emit_function(softmax_with(tmp_path, changes), "f")


@needs_compiler
def test_python_branches_on_sizes_are_compiled_both_ways(tmp_path):
    function = tiler.compile(
        **with_tile(tmp_path, "tries=[2 if rows < 100 else min(rows // 40, 9)]")
    )
    assert [function.tiling(rows).choices["tile"] for rows in (99, 200, 1000)] == [2, 5, 9]
    assert function.tiling(99).search.engine == "compiled"
