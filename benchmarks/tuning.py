"""Ten trials of the tuner against Optuna's plain TPE and random search, on simulated devices.

    python -m benchmarks.tuning [--seed N] [--kernel NAME]...

Each request gets a device of its own: the simulator, with each constant moved by up to 30% and
2% noise on each run. A loss is how much slower a search's pick is, without noise, than the best
of a long fixed search. It exits 1 if a target is missed.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import optuna

import tiler
from benchmarks.tuning_baselines import random_search, tpe_search
from cost_models.fitting import with_constants
from tiler import Tiling
from tiler.machine.launch import Launch
from tiler.request import parse_request
from tiler.solver import candidates
from tiler.solver.building import tiling_at
from tiler.tuning.pool import Pool
from tiler.tuning.runners import simulated_time

MOVE, NOISE = 0.3, 0.02
TRIALS, BASELINE_TRIALS = 10, 40
TARGET_LOSS = 0.01
B2, A5 = "Ascend910B2", "Ascend950PR_9599"
_SWIGLU = {
    "inputs": ["float16", "float16"],
    "temporaries": ["float32", "float32"],
    "vector_ops": ["Cast", "Muls", "Exp", "Adds", "Div", "Cast", "Mul"],
}
REQUESTS: list[tuple[str, str, list[int], str, dict[str, Any]]] = [
    ("add_example", B2, [8, 2048], "float32", {}),
    ("add_example", B2, [96, 4096], "float32", {}),
    ("add_example", "Ascend910B4", [1536, 5120], "int32", {}),
    ("add_example_v2", B2, [50_001], "float32", {}),
    ("add_example_v2", "Ascend910B3", [1_000_003], "float32", {}),
    ("add_example_v2", A5, [700, 9001], "int32", {}),
    ("elementwise", B2, [32, 11008], "float16", _SWIGLU),
    ("elementwise", A5, [2048, 4096], "float16", _SWIGLU),
    ("elementwise", "Ascend910B4", [77, 1000], "float16", _SWIGLU),
    ("expandv", B2, [8, 1], "float16", {"out_shape": [8, 4096]}),
    ("expandv", B2, [1, 33], "float32", {"out_shape": [15, 33]}),
    ("expandv", B2, [4, 1, 128], "int8", {"out_shape": [4, 500, 128]}),
    ("dequantize", A5, [144, 6400], "int8", {"min_shape": [144, 1], "max_shape": [144, 1]}),
    ("dequantize", A5, [4096, 4096], "uint8", {"min_shape": [1], "max_shape": [1]}),
    ("dequantize", A5, [8, 64, 300], "int32", {"min_shape": [64, 1], "max_shape": [64, 1]}),
    ("dequantize", A5, [30, 1000], "int8", {"min_shape": [1000], "max_shape": [1000]}),
    ("cumsum", A5, [720, 1280], "float32", {"axis": 0}),
    ("cumsum", A5, [64, 4096], "float16", {"axis": 1}),
    ("cumsum", A5, [1_000_000], "float32", {"axis": 0}),
    ("cumsum", A5, [33, 1024, 16], "float32", {"axis": 1}),
    ("cumsum", A5, [4, 300, 2000], "bfloat16", {"axis": 1, "reverse": True}),
    ("stft", B2, [1, 16000], "complex64", {"n_fft": 400, "hop_length": 160}),
    ("stft", B2, [8, 48000], "complex64", {"n_fft": 512, "hop_length": 128}),
    ("stft", B2, [32, 4000], "complex64", {"n_fft": 64, "hop_length": 16}),
    ("stft", B2, [2, 100_000], "complex64", {"n_fft": 1024, "hop_length": 256}),
    ("matmul", B2, [1024, 1024, 1024], "float16", {}),
    ("matmul", B2, [16, 4096, 4096], "float16", {"transpose_b": True}),
    ("matmul", B2, [4096, 11008, 4096], "bfloat16", {}),
    ("matmul", B2, [300, 500, 700], "float32", {"bias": True}),
    ("matmul", B2, [2048, 256, 8192], "int8", {}),
]


class Device:
    def __init__(self, keys: dict[str, Any], seed: int) -> None:
        self._draw = random.Random(f"{seed} {keys}")
        self.request = request = parse_request(keys)
        moved = {
            name: value * self._draw.uniform(1 - MOVE, 1 + MOVE)
            for name, value in vars(request.soc.constants).items()
        }
        self._truth = request._replace(soc=with_constants(request.soc, moved))
        self._times: dict[Launch, float] = {}

    def exact(self, tiling: Tiling) -> float:
        if tiling.launch not in self._times:
            self._times[tiling.launch] = simulated_time(tiling_at(self._truth, tiling.choices))
        return self._times[tiling.launch]

    def measure(self, tiling: Tiling) -> float:
        return self.exact(tiling) * self._draw.gauss(1, NOISE)

    def best(self) -> float:
        """The long search, which knows the true constants and meets no noise.

        It takes the grid's 150 best, 300 random tilings, and three rounds of the leader's
        neighbours, less those that the true constants put a quarter behind. Anything faster
        that another search has met counts too.
        """
        found = [*candidates(self._truth, 150), *islice(random_search(self._truth, 0), 300)]
        limit, pool = 1.25 * found[0].cost.time_us, Pool(found[0])

        def fastest(tilings: list[Tiling]) -> Tiling:
            return min((t for t in tilings if t.cost.time_us <= limit), key=self.exact)

        leader = fastest(found)
        for _ in range(3):
            last, leader = leader, fastest([leader, *pool.neighbours(leader)])
            if leader is last:
                break
        return min(self._times.values())


class Losses(NamedTuple):
    """A baseline has one for each number of trials."""

    untuned: float
    tuned: float
    tpe: list[float]
    random: list[float]


def _picks(device: Device, runs: Iterable[tuple[Tiling, float]]) -> list[float]:
    """The exact time of the tiling that has measured fastest, after each trial."""
    done = list(islice(runs, BASELINE_TRIALS))
    fastest = (min(done[: n + 1], key=lambda run: run[1]) for n in range(BASELINE_TRIALS))
    return [device.exact(tiling) for tiling, _ in fastest]


def compare(keys: dict[str, Any], seed: int, store: Path) -> Losses:
    device = Device(keys, seed)
    tuned = device.exact(tiler.tune(**keys, runner=device.measure, trials=TRIALS, store=store))
    untuned = device.exact(tiler.solve(**keys))
    tpe = _picks(device, tpe_search(device.request, device.measure, seed))
    drawn = _picks(device, ((t, device.measure(t)) for t in random_search(device.request, seed)))
    best = device.best()
    return Losses(
        untuned / best - 1,
        tuned / best - 1,
        [time_us / best - 1 for time_us in tpe],
        [time_us / best - 1 for time_us in drawn],
    )


def _row(name: str, results: list[Losses]) -> None:
    columns = [[r.untuned, r.tuned, *r.tpe[9:20:10], *r.random[9:20:10]] for r in results]
    means = "".join(f"{fmean(column):10.2%}" for column in zip(*columns, strict=True))
    print(f"{name:<40}{means}", flush=True)


def _trials_needed(curves: list[list[float]], loss: float) -> int | None:
    means = map(fmean, zip(*curves, strict=True))
    return next((trials for trials, mean in enumerate(means, 1) if mean <= loss), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kernel", action="append", choices=sorted({r[0] for r in REQUESTS}))
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    heads = ("untuned", "tuned 10", "TPE 10", "TPE 20", "random 10", "random 20")
    print(f"{'simulated loss':<40}" + "".join(f"{head:>10}" for head in heads))
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for row in REQUESTS:
            if row[0] in (arguments.kernel or row[:1]):
                keys = dict(zip(("kernel", "soc", "shape", "dtype", "attrs"), row, strict=True))
                results.append(compare(keys, arguments.seed, Path(folder, "tuning.db")))
                _row(f"{row[0]} {row[2]}", results[-1:])
    _row(f"mean of {len(results)}", results)
    tuned = fmean(result.tuned for result in results)
    met = tuned <= TARGET_LOSS
    for name in ("tpe", "random"):
        curves = [getattr(result, name) for result in results]
        needed = _trials_needed(curves, max(tuned, TARGET_LOSS))
        met &= needed is None or needed >= 2 * TRIALS
        print(
            f"{name} needs {needed or f'over {BASELINE_TRIALS}'} trials to come within "
            f"{max(tuned, TARGET_LOSS):.2%}; after {BASELINE_TRIALS} it loses "
            f"{fmean(curve[-1] for curve in curves):.2%}"
        )
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
