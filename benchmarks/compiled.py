"""`tiler.compile` on fresh sizes: the time of a call and of a compile, and the answers' cost.

It exits 1 if a target is missed. A call's target is its speed-up over the `tiler.solve` of 0.1.0,
if that is given as `--before`, and else the microseconds that the speed-up stands for.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from random import Random
from statistics import mean, median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

import tiler
from benchmarks.report import figure, print_table, spread
from benchmarks.workloads import Keys

_FIRST_SECONDS, _CACHED_SECONDS = 5, 0.05
_MEAN_LOSS, _WORST_LOSS, _TAIL = 1.01, 1.05, 4

_MOST_US = {50: 5, 120: 25}  # by the speed-up


class Case(NamedTuple):
    """Sizes are log-uniform within `ranges`. `speed_up` is the target against 0.1.0."""

    keys: Keys
    ranges: Sequence[tuple[int, int]]
    speed_up: int = 50


def _case(kernel: str, soc: str, shape: str, dtype: str, **attrs: Any) -> Keys:
    return {"kernel": kernel, "soc": soc, "shape": [*shape], "dtype": dtype, "attrs": attrs}


_FLAT, _ROWS, _SIDE = [(10_000, 1 << 26)], [(1, 4096), (64, 16384)], (16, 16384)
CASES = {
    "add_example": Case(
        _case("add_example", "910B2", "", "float32") | {"shape": ["N", 16]}, [(600, 1 << 22)]
    ),
    "add_example_v2": Case(_case("add_example_v2", "910B2", "N", "float32"), _FLAT),
    "elementwise": Case(_case("elementwise", "910B2", "N", "half", layout="big_small_64"), _FLAT),
    "expandv": Case(
        _case("expandv", "910B2", "", "half", out_shape=["B", "H"]) | {"shape": ["B", 1]}, _ROWS
    ),
    "dequantize": Case(
        _case(
            "dequantize",
            "950PR_9599",
            "BH",
            "int8",
            min_shape=["H"],
            max_shape=["H"],
            mode="SCALED",
        ),
        _ROWS,
    ),
    "matmul": Case(_case("matmul", "910B2", "MNK", "half"), [(1, 8192), _SIDE, _SIDE], 120),
    "matmul, weights": Case(
        _case("matmul", "910B2", "MNK", "half", transpose_b=True),
        [(1, 8192), *[(1024, 16384)] * 2],
        120,
    ),
    "cumsum": Case(
        _case("cumsum", "950PR_9599", "MR", "float32", axis=1), [(1, 2048), (16, 1 << 18)], 120
    ),
    "stft": Case(
        _case("stft", "910B2", "BL", "complex64", n_fft=400, hop_length=160),
        [(1, 64), (400, 1 << 20)],
        120,
    ),
}

# Both run in a new process, and print seconds of its own and its children's CPU time.
_COMPILE = """
import json, os, sys, time, tiler
def spent(): return time.process_time() + sum(os.times()[2:4])
start = spent()
tiler.compile(**json.load(sys.stdin))
print(spent() - start)
"""
_SOLVE = """
import json, statistics, sys, time, tiler
times = []
for request in json.load(sys.stdin):
    start = time.process_time()
    tiler.solve(**request)
    times.append(time.process_time() - start)
print(statistics.median(times))
"""


def _seconds(script: str, given: object, folder: str | None = None) -> float:
    """With a `folder`, the script imports the tiler that is there."""
    environment = os.environ | ({"PYTHONPATH": folder} if folder else {})
    command, text = [sys.executable, "-c", script], json.dumps(given)
    return float(
        subprocess.check_output(command, input=text, text=True, cwd=folder, env=environment)
    )


def _sizes(case: Case, count: int) -> list[tuple[int, ...]]:
    rng = Random(31)
    drawn = ([int(lo * (hi / lo) ** rng.random()) for lo, hi in case.ranges] for _ in range(count))
    return list(dict.fromkeys(map(tuple, drawn)))


def _call_us(function: Callable[..., object], sizes: list[tuple[int, ...]]) -> list[float]:
    """The least of three passes over all sizes, which leaves out the host's interruptions."""

    def timed() -> Iterator[float]:
        for each in sizes:
            start = perf_counter()
            function(*each)
            yield (perf_counter() - start) * 1e6

    return list(map(min, *(list(timed()) for _ in range(3))))


def _row(name: str, count: int, before: str | None) -> tuple[list[object], list[str]]:
    case = CASES[name]
    first, cached = (_seconds(_COMPILE, case.keys) for _ in range(2))
    function, sizes = tiler.compile(**case.keys), _sizes(case, count)
    calls = _call_us(function, sizes)
    tilings = [function.tiling(*each) for each in sizes]
    requests = [tiling.request for tiling in tilings]
    solved = [tiler.solve(**request) for request in requests]
    losses = [a.cost.time_us / b.cost.time_us for a, b in zip(tilings, solved, strict=True)]
    same = mean(function(*each).data == b.data for each, b in zip(sizes, solved, strict=True))
    now = _seconds(_SOLVE, requests) * 1e6
    then = _seconds(_SOLVE, requests, before) * 1e6 if before else now
    targets = {
        "speed": median(calls) <= (then / case.speed_up if before else _MOST_US[case.speed_up]),
        "tail": np.percentile(calls, 99) <= _TAIL * median(calls),
        "compile": first < _FIRST_SECONDS and cached < _CACHED_SECONDS,
        "cost": mean(losses) <= _MEAN_LOSS and max(losses) <= _WORST_LOSS,
        "check": all(tiler.check(tiling, "bounds").ok for tiling in tilings[::8]),
    }
    row: list[object] = [name, spread(calls), now, *([then] if before else [])]
    row += [f"{figure(then / median(calls))}x", first, cached * 1e3]
    row += [f"{mean(losses) - 1:.2%} / {max(losses) - 1:.1%}", f"{same:.0%}"]
    return row, [f"{name}: {target}" for target, met in targets.items() if not met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--sizes", type=int, default=300, help="for each case")
    parser.add_argument("--before", help="a checkout whose `tiler.solve` the speed-up is against")
    arguments = parser.parse_args()
    with TemporaryDirectory() as cache:
        os.environ["TILER_CACHE"] = cache
        results = [_row(name, arguments.sizes, arguments.before) for name in arguments.cases]
    header = ["Case", "Call, us", "Solve, us", *(["Solve before, us"] if arguments.before else [])]
    header += ["Speed-up", "First compile, s", "Cached, ms", "Costs more", "Same bytes"]
    print_table(header, (row for row, _ in results))
    missed = [target for _, targets in results for target in targets]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
