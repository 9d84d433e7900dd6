"""The time of a first solve, against plain CP-SAT and plain Optuna on the same models.

CP-SAT has its default parameters, one worker and no hint. Optuna's default sampler draws among
the values that the model lists, until it comes within 1% of our cost. Each stops at 5 s. It exits 1
unless we are 100 times as fast as CP-SAT at the median.
"""

import argparse
import sys
from math import inf
from statistics import median
from time import perf_counter

import optuna

import tiler
from benchmarks.latency import first_solve_us
from benchmarks.report import figure, print_table
from benchmarks.tuning_baselines import tpe_search
from benchmarks.workloads import KERNELS, random_requests
from tiler.search.cpsat import minimise
from tiler.search.formulation import formulate
from tiler.solver.building import task_of

SECONDS = 5.0
TARGET = 100


def cpsat_seconds(ours: tiler.Tiling) -> float:
    start = perf_counter()
    for branch in formulate(task_of(ours.parsed))[0]:
        if (left := SECONDS - (perf_counter() - start)) > 0:
            rules, plain = [rule.holds for rule in branch.rules], {"max_time_in_seconds": left}
            minimise(branch.cycles, branch.variables, rules, work=inf, parameters=plain)
    return min(perf_counter() - start, SECONDS)


def optuna_seconds(ours: tiler.Tiling) -> float:
    start = perf_counter()
    for _, time_us in tpe_search(ours.parsed, lambda tiling: tiling.cost.time_us, seed=0):
        if time_us <= 1.01 * ours.cost.time_us or perf_counter() - start > SECONDS:
            break
    return min(perf_counter() - start, SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=KERNELS)
    parser.add_argument("--requests", type=int, default=9)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rows, ratios = [], []
    for kernel in arguments.kernels:
        results = tiler.solve_many(random_requests(kernel, arguments.requests, seed=3, least=1000))
        tilings = [result for result in results if isinstance(result, tiler.Tiling)]
        ours = [median(first_solve_us(t.request) for _ in range(5)) / 1e6 for t in tilings]
        row: list[object] = [kernel, median(ours) * 1e3]
        for other in (cpsat_seconds, optuna_seconds):
            theirs = [other(tiling) for tiling in tilings]
            ratios.append(median(b / a for a, b in zip(ours, theirs, strict=True)))
            row += [median(theirs) * 1e3, f"{figure(ratios[-1])}x"]
        rows.append(row)
    print_table(["Kernel", "Ours, ms", "CP-SAT, ms", "Ratio", "Optuna, ms", "Ratio"], rows)
    sys.exit(min(ratios[::2]) < TARGET)


if __name__ == "__main__":
    main()
