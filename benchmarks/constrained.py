"""A matmul under an odd `max_cores` or a pin, against a long evolutionary search of the same cost.

It exits 1 if an answer is more than 5% behind.
"""

import argparse
import sys
from random import Random
from statistics import mean, median
from time import process_time

import numpy as np

from benchmarks.report import print_table
from benchmarks.workloads import Keys, random_requests
from tiler.request import parse_request
from tiler.search.evolution import Effort, evolve
from tiler.search.graphs import graph_of
from tiler.search.grid import best_of_grid
from tiler.solver.building import task_of

TARGET = 1.05
_LONG = Effort(children=4096, parents=128, generations=60, patience=12)
_PINS = {
    **dict.fromkeys(("base_m", "base_n", "base_k"), (16, 32, 48, 64, 128, 256)),
    **dict.fromkeys(("step_m", "step_n", "step_ka", "step_kb"), (1, 2, 3, 4, 8)),
    **dict.fromkeys(("db_l0a", "db_l0c", "db_l1a", "db_l1b"), (1, 2)),
    "order": (0, 1),
    "cores": tuple(range(1, 25)),
}


def _odd_cores(rng: Random) -> Keys:
    return {"max_cores": rng.randrange(1, 24, 2)}


def _one_pin(rng: Random) -> Keys:
    name = rng.choice(list(_PINS))
    return {"pin": {name: rng.choice(_PINS[name])}}


def _behind(keys: Keys) -> tuple[float, float] | None:
    """Our cycles over the long search's, and our milliseconds; None if neither finds a tiling."""
    task = task_of(parse_request(keys))
    (branch,), sizes = graph_of(task)
    with np.errstate(all="ignore"):
        found = evolve(branch, sizes, task.pins, {}, _LONG)
    best_of_grid(task)  # which makes the program for these pins
    start, ours = process_time(), best_of_grid(task)
    took = (process_time() - start) * 1e3
    if ours is None:
        return (np.inf, took) if found else None
    best = min([ours, *found], key=lambda each: each.cycles)
    if ours.cycles > TARGET * best.cycles:
        print(f"{keys}: {ours.choices} is behind {best.choices}")
    return ours.cycles / best.cycles, took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100)
    parser.add_argument("--seed", type=int, default=67)
    options = parser.parse_args()
    requests = random_requests("matmul", options.requests, seed=options.seed, least=10_000)
    rows, worst, rng = [], 1.0, Random(options.seed)
    for name, constraint in (("An odd `max_cores`", _odd_cores), ("One pin", _one_pin)):
        results = filter(None, (_behind(keys | constraint(rng)) for keys in requests))
        ratios, times = zip(*results, strict=True)
        rows.append([name, f"{mean(ratios) - 1:.2%}", f"{max(ratios) - 1:.1%}", median(times)])
        worst = max(worst, *ratios)
    print_table(["Under", "Behind, mean", "Worst", "Search, ms"], rows)
    sys.exit(worst > TARGET)


if __name__ == "__main__":
    main()
