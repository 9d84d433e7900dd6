import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tiler
from tests.helpers import ADD, EXPAND, needs_compiler
from tiler import vocabulary as tv
from tiler.kernels.registry import register

ROWS = EXPAND | {"shape": ["B", 1], "attrs": {"out_shape": ["B", "H"]}}
MATMUL = {"kernel": "matmul", "soc": "910B2", "shape": ["M", "N", 4096], "dtype": "float16"}


def launch_of(answer):
    return (
        *(answer.block_dim, answer.tiling_key, answer.workspace_bytes),
        *(answer.schedule_mode, answer.data),
    )


@needs_compiler
def test_many_threads_compile_once_and_get_the_librarys_answers():
    def answer(rows):
        return tiler.compile(**ROWS)(rows, 777)

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(answer, range(1, 30)))
    for rows, compiled in enumerate(answers, 1):
        keys = EXPAND | {"shape": [rows, 1], "attrs": {"out_shape": [rows, 777]}}
        assert launch_of(compiled) == launch_of(tiler.solve(**keys))
    assert pickle.loads(pickle.dumps(tiler.compile(**ROWS)))(5, 777) == answers[4]


@needs_compiler
def test_sizes_may_be_given_by_name_as_for_a_graph():
    function = tiler.compile(**ROWS)
    assert function(H=777, B=5) == function(5, H=777) == function(5, 777)
    assert function.tiling(H=777, B=5).data == function(5, 777).data
    with pytest.raises(tiler.InvalidRequest, match="give each of B, H once"):
        function(5, B=777)


@needs_compiler
@pytest.mark.parametrize(
    ("sizes", "says"),
    [
        ((8,), r"takes 2 sizes \(B, H\), not 1"),
        ((0, 8), "empty"),
        ((-1, 8), "dynamic"),
        ((2.5, 8), "not a whole number"),
        ((None, 8), "dynamic"),
        ((np.array([8, 8]), 8), "not a whole number"),
        ((1 << 30, 1 << 30), r"2\^40"),
        ((1 << 70, 1), "too large"),
    ],
)
def test_bad_sizes_get_the_librarys_errors(sizes, says):
    function = tiler.compile(**ROWS)
    for call in (function, function.tiling):
        with pytest.raises(tiler.InvalidRequest, match=says):
            call(*sizes)


@needs_compiler
def test_a_staged_search_is_compiled_and_its_limits_can_wait_until_run_time():
    function = tiler.compile(**MATMUL, max_cores="cores")
    assert function.names == ("M", "N", "cores")
    for m, n, cores in [(1, 4096, 24), (77, 11008, 7), (4096, 4096, 100), (513, 33, 1)]:
        tiling = function.tiling(m, n, cores)
        assert tiling.search.engine == "compiled"
        assert launch_of(tiling) == launch_of(function(m, n, cores))
        assert tiler.check(tiling, "bounds").ok
        solved = tiler.solve(**MATMUL | {"shape": [m, n, 4096]}, max_cores=cores)
        assert tiling.cost.time_us <= 1.05 * solved.cost.time_us


def compiled_with_field(field):
    """Of a kernel whose one field is `field(n, k)`, for a size `n` and an attr `k`."""

    def model(s, problem, soc):
        cores = tv.split_cores(s, problem[0], soc.vector_cores)
        s.require("square", problem[0] * problem[0] < 1 << 50)
        cost = tv.launch_cost(
            soc, cores=cores.pieces, busiest_core=cores.size, memory_cycles=0, pipes=dict
        )
        return tv.Plan(cores.pieces, cost, lambda: {"value": field(*problem)})

    kernel = tv.Kernel(
        name="one_field",
        summary="for tests",
        dtypes=("float32",),
        attrs={"k": tv.integer_attr("a number", least=2, most=64)},
        choices={"cores": "block_dim", "per_core": "elements"},
        problem=lambda shape, dtype, k: (shape[0], k),
        struct=tv.Struct("OneField", {"value": tv.u64}),
        model=model,
    )
    register(kernel)
    return tiler.compile("one_field", "910B2", ["N"], "float32", {"k": "K"})


@needs_compiler
def test_your_own_model_gets_exact_integers_or_the_librarys_errors():
    def field(n, k):
        return (1 << k) - 1 - (n // -32) * (k < 60)

    function = compiled_with_field(field)
    with pytest.raises(tiler.InvalidRequest, match="no int64 holds"):
        compiled_with_field(lambda n, k: ((1 << 64) - 1) // n)
    # That has replaced the kernel of this name, and the function keeps its own.
    for sizes in [(100, 2), (100, 62), (100, 63), (100, 64)]:
        assert function(*sizes).data == field(*sizes).to_bytes(8, "little")
    assert function.tiling(100, 5).fields == {"value": field(100, 5)}
    for k, says in [(1, "at least 2"), (65, "at most 64")]:
        with pytest.raises(tiler.InvalidRequest, match=says):
            function(100, k)
    with pytest.raises(tiler.TilerError):
        function(1 << 32, 2)  # whose square wraps to 0


def test_a_cache_that_cannot_be_written_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TILER_CACHE", str(tmp_path / "file"))
    with pytest.raises(tiler.TilerError, match="TILER_CACHE"):
        tiler.compile(**ADD | {"shape": ["N"]})


def test_a_missing_compiler_is_named(monkeypatch, cli):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(tiler.TilerError, match="no-such-compiler was not found"):
        tiler.compile(**ADD | {"shape": ["N"]})
    arguments = "--compile --kernel add_example --soc 910B2 --dtype float --shape 16"
    result = cli("sweep", *arguments.split())
    assert result.code and not result.out
    assert "no-such-compiler was not found" in result.err


@needs_compiler
def test_a_compiled_sweep_gives_the_rows_of_a_plain_one(cli):
    arguments = (
        "sweep --kernel add_example --soc 910B2 --dtype float --shape 1/3,8/16/4096 --jobs 1"
    )
    plain, compiled = (
        [json.loads(line) for line in cli(*arguments.split(), *more).out.splitlines()]
        for more in ([], ["--compile"])
    )
    engines = [row.pop("search", {}).get("engine") for row in plain + compiled]
    assert engines == [None, "grid", "grid"] * 2 + [None, "compiled", "compiled"] * 2
    assert plain == compiled
