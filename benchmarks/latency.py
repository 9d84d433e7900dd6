"""The library's time for a first solve, a repeat and a check, on fresh shapes of every size."""

import argparse
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from time import perf_counter

import tiler
from benchmarks.report import print_table, spread
from benchmarks.workloads import TIMED_KERNELS, Keys, random_requests
from tiler.solver import forget_answers

SIZES = {
    "Tiny": (1, 1000),
    "Usual": (10_000, 1 << 26),
    "Ten times that": (100_000, 10 << 26),
    "Huge": (1 << 32, 1 << 37),
}


def time_us(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return (perf_counter() - start) * 1e6


def first_solve_us(request: Keys) -> float:
    forget_answers()
    return time_us(partial(tiler.solve, **request))


def solvable(kernel: str, count: int, size: str, seed: int = 11) -> list[Keys]:
    least, most = SIZES[size]
    requests = random_requests(kernel, count, seed=seed, least=least, most=most)
    results = tiler.solve_many(requests)
    forget_answers()
    return [
        r for r, result in zip(requests, results, strict=True) if isinstance(result, tiler.Tiling)
    ]


def _peak_mb(action: Callable[[], object]) -> float:
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _row(kernel: str, count: int) -> Iterator[object]:
    by_size = [solvable(kernel, count, size) for size in SIZES]
    yield kernel
    for requests in by_size:
        yield spread([first_solve_us(request) for request in requests])
    tilings = [tiler.solve(**request) for requests in by_size for request in requests[::2]]
    yield median(time_us(partial(tiler.solve, **tiling.request)) for tiling in tilings)
    checks = [partial(tiler.check, tiling) for tiling in tilings]
    yield max(map(_peak_mb, checks[::3]))
    yield spread([time_us(check) / 1e3 for check in checks])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=TIMED_KERNELS)
    parser.add_argument("--requests", type=int, default=200, help="for each kernel and size")
    arguments = parser.parse_args()
    header = ["Kernel", *(f"{size}, us" for size in SIZES), "Repeat, us", "Check, MB", "Check, ms"]
    print_table(header, (list(_row(kernel, arguments.requests)) for kernel in arguments.kernels))


if __name__ == "__main__":
    main()
