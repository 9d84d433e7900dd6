"""How near our answer is, in the simulator, to the best that a long search finds there.

The search simulates the grid's leading candidates, then climbs from the best by changing one
choice at a time and letting the solver fill in the rest. It exits 1 if a kernel averages under 99%.
"""

import argparse
import sys
from collections.abc import Iterator
from random import Random
from statistics import mean

import tiler
from benchmarks.report import print_table
from benchmarks.sensitivity import simulated_us
from benchmarks.workloads import KERNELS, random_requests
from tiler.search.grid import best_of_grid
from tiler.solver import candidates
from tiler.solver.building import task_of, tiling_at

TARGET = 0.99


def _neighbours(tiling: tiler.Tiling, rng: Random) -> Iterator[tiler.Tiling]:
    """One try: a choice moves, some others stay, and the grid settles what is left."""
    choices = tiling.choices
    name = rng.choice(list(choices))
    old, unit = choices[name], choices[name] & -choices[name]
    step = rng.choice([1, 2, min(unit, 128), unit, old // 2, old])
    pins = {other: [value] for other, value in choices.items() if rng.random() < 0.5}
    pins[name] = [old + rng.choice([-step, step])]
    task = task_of(tiling.parsed)
    # The task's own pins keep out choices that trade accuracy for time.
    if found := best_of_grid(task._replace(pins={**pins, **task.pins})):
        yield tiling_at(tiling.parsed, found.choices)


def share_of_best(ours: tiler.Tiling, steps: int) -> float:
    times = {t.launch: (simulated_us(t), t) for t in [ours, *candidates(ours.parsed, steps // 4)]}
    rng = Random(0)
    for _ in range(steps):
        best = min(times.values(), key=lambda pair: pair[0])[1]
        for tiling in _neighbours(best, rng):
            # The default gives up time on purpose to keep clear of a kernel's own faults.
            if tiling.launch not in times and tiling.cost.risk <= ours.cost.risk:
                times[tiling.launch] = simulated_us(tiling), tiling
    return min(time for time, _ in times.values()) / times[ours.launch][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=KERNELS)
    parser.add_argument("--requests", type=int, default=10)
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()
    shares = {}
    for kernel in arguments.kernels:
        results = tiler.solve_many(random_requests(kernel, arguments.requests, seed=7, least=1000))
        tilings = [result for result in results if isinstance(result, tiler.Tiling)]
        shares[kernel] = [share_of_best(tiling, arguments.steps) for tiling in tilings]
    rows = ([kernel, f"{mean(s):.1%}", f"{min(s):.1%}"] for kernel, s in shares.items())
    print_table(["Kernel", "Mean", "Worst"], rows)
    sys.exit(any(mean(each) < TARGET for each in shares.values()))


if __name__ == "__main__":
    main()
