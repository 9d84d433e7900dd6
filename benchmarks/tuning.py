"""Ten trials of the tuner on simulated devices that the cost model is wrong about.

    python -m benchmarks.tuning [--all] [--seed N] [--kernel NAME]... [--jobs N]

Each request meets a device of each family in `FAULTY`, or with `--all` in `tuning_devices.py`. A
score is the time of the best tiling known on that device over the time of a search's pick, both
without noise. It exits 1 if a target is missed.
"""

import argparse
import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import optuna

import tiler
from benchmarks.tuning_baselines import random_search, tpe_search
from benchmarks.tuning_devices import FAMILIES, Device, tiling_keys
from tiler import Tiling
from tiler.request import parse_request
from tiler.tuning.final import decide, next_repeat
from tiler.tuning.result import TunedTiling
from tiler.tuning.runs import Run
from tiler.tuning.strategy import Strategy, strategy_for

TRIALS = 10
TARGET_SCORE, TARGET_FALSE_GAINS = 0.99, 0.01
# The target is for these. "constants" has no fault, and the tuner has no term for "slope".
FAULTY = ("cores", "cliff", "key", "all three", "contention")
PURE_NOISE, NOISY_STUDIES = 0.04, 1000
WORKLOADS = 2
SEED = 2027  # the search was developed on 0 and 1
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


Keys = dict[str, Any]


class Scores(NamedTuple):
    """Of one device. `rivals` are TPE's after 10 and 20 trials, and then random search's."""

    kernel: str
    family: str
    untuned: float
    tuned: float
    repeats: int
    rivals: list[float]


def requests_of(kernels: list[str] | None) -> list[Keys]:
    """Of these kernels, or of all."""
    names = ("kernel", "soc", "shape", "dtype", "attrs")
    rows = (row for row in REQUESTS if kernels is None or row[0] in kernels)
    return [dict(zip(names, row, strict=True)) for row in rows]


def trials_of(strategy: Strategy, measure: Callable[[Tiling], float]) -> tuple[Run, ...]:
    """As a study runs them, but with no store."""
    runs: tuple[Run, ...] = ()
    while len(runs) < TRIALS and (tiling := strategy.next_trial(runs)):
        runs += (Run(len(runs), "trial", tiling, "done", measure(tiling)),)
    return runs


def _winner(
    strategy: Strategy, trials: tuple[Run, ...], measure: Callable[[Tiling], float]
) -> tuple[Tiling, int]:
    """With the number of repeats that it took."""
    runs = list(trials)
    while tiling := next_repeat(strategy, runs):
        runs.append(Run(len(runs), "repeat", tiling, "done", measure(tiling)))
    decision = decide(strategy, runs)
    assert decision is not None
    return decision.winner, len(runs) - len(trials)


def _picks(runs: Iterable[tuple[Tiling, float]]) -> list[Tiling]:
    """The tiling that has measured fastest after 10 trials, and after 20."""
    done = list(islice(runs, 2 * TRIALS))
    return [min(done[:count], key=lambda run: run[1])[0] for count in (TRIALS, 2 * TRIALS)]


def compare(keys: Keys, seed: int, everything: bool) -> list[Scores]:
    """On a device of each family. Rivals are slow, so they meet only the one with three faults."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    untuned, results = tiler.solve(**keys), []
    strategy = strategy_for(untuned, "bounds")
    for family in FAMILIES if everything else FAULTY:
        if family == "key" and len(tiling_keys(parse_request(keys))) < 2:
            continue
        device, picks = Device(keys, family, seed), []
        winner, repeats = _winner(strategy, trials_of(strategy, device.measure), device.measure)
        best = device.best()
        if everything and family == "all three":
            picks += _picks(tpe_search(device.request, device.measure, seed))
            picks += _picks((t, device.measure(t)) for t in random_search(device.request, seed))
        before, after, *others = (best / device.exact(t) for t in (untuned, winner, *picks))
        results.append(Scores(keys["kernel"], family, before, after, repeats, others))
    return results


def false_gains(keys: Keys, studies: int, seed: int) -> int:
    """Studies that claim a gain though every tiling takes the same time.

    Which tilings are tried cannot matter then, so all studies share one set of them.
    """
    draw, strategy = random.Random(seed), strategy_for(tiler.solve(**keys), "bounds")

    def measure(_: Tiling) -> float:
        return draw.gauss(10, 10 * PURE_NOISE)

    tried, claims = trials_of(strategy, measure), 0
    for _ in range(studies):
        trials = tuple(run._replace(time_us=measure(run.tiling)) for run in tried)
        claims += _winner(strategy, trials, measure)[0].launch != strategy.baseline.launch
    return claims


def workload(seed: int, folder: Path) -> tuple[float, float, float]:
    """Mean scores of five light shapes at 4 trials: untuned, alone, and after a heavy one."""
    sizes = (1_000_003, 700_001, 400_000, 250_007, 131_072, 90_001)
    add: dict[str, Any] = {"kernel": "add_example_v2", "soc": B2, "dtype": "float32"}
    requests: list[dict[str, Any]] = [add | {"shape": [size]} for size in sizes]
    devices = {keys["shape"][0]: Device(keys, "all three", seed, requests[0]) for keys in requests}

    def measure(tiling: Tiling) -> float:
        return devices[tiling.request["shape"][0]].measure(tiling)

    how: dict[str, Any] = {"runner": measure, "store": folder / f"{seed}.db"}
    together = tiler.tune_many(requests, budget=TRIALS + 4 * 5, label="together", **how)
    scores = []
    for keys, carried in zip(requests[1:], together[1:], strict=True):
        assert isinstance(carried, TunedTiling)
        device, alone = (
            devices[keys["shape"][0]],
            tiler.tune(**keys, trials=4, label="alone", **how),
        )
        times = [device.exact(tiling) for tiling in (tiler.solve(**keys), alone, carried)]
        best = device.best()
        scores.append([best / time_us for time_us in times])
    untuned, separately, after = map(fmean, zip(*scores, strict=True))
    return untuned, separately, after


def _print_row(name: str, results: list[Scores]) -> None:
    untuned, tuned = fmean(r.untuned for r in results), fmean(r.tuned for r in results)
    worst, repeats = min(r.tuned for r in results), fmean(r.repeats for r in results)
    print(f"{name:<16}{len(results):8}{untuned:10.1%}{tuned:10.2%}{worst:10.1%}{repeats:10.1f}")


def _print_scores(results: list[Scores]) -> None:
    print(
        f"{'simulated':<16}{'devices':>8}{'untuned':>10}{'tuned':>10}{'worst':>10}{'repeats':>10}"
    )
    for family in FAMILIES:
        if of_family := [result for result in results if result.family == family]:
            _print_row(family, of_family)
    print(f"\nof the families {', '.join(FAULTY)}:")
    faulty = [result for result in results if result.family in FAULTY]
    for kernel in dict.fromkeys(result.kernel for result in faulty):
        _print_row(kernel, [result for result in faulty if result.kernel == kernel])
    _print_row("all", faulty)
    if rivals := [result.rivals for result in results if result.rivals]:
        means = map(fmean, zip(*rivals, strict=True))
        words = "TPE reaches {:.1%} and {:.1%}, and random search {:.1%} and {:.1%}".format(*means)
        print(f"\nwith all three faults, in {TRIALS} and {2 * TRIALS} trials {words}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--all", action="store_true", help="adds two families, TPE and random search"
    )
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--kernel", action="append", choices=sorted({r[0] for r in REQUESTS}))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    arguments = parser.parse_args()
    seed, requests = arguments.seed, requests_of(arguments.kernel)
    with ProcessPoolExecutor(arguments.jobs) as pool, tempfile.TemporaryDirectory() as folder:
        noisy = pool.submit(false_gains, requests_of(["add_example_v2"])[1], NOISY_STUDIES, seed)
        # The last requests take longest, so they start first.
        compared = pool.map(partial(compare, seed=seed, everything=arguments.all), requests[::-1])
        seeds = (10 * seed + number for number in range(WORKLOADS))
        workloads = list(pool.map(partial(workload, folder=Path(folder)), seeds))
    results = [scores for of_request in reversed(list(compared)) for scores in of_request]
    _print_scores(results)
    claims = noisy.result()
    print(f"\non pure {PURE_NOISE:.0%} noise, {claims} of {NOISY_STUDIES} studies claim a gain")
    untuned, alone, after = map(fmean, zip(*workloads, strict=True))
    print(f"4 trials take lighter shapes from {untuned:.1%} to {alone:.1%} alone, ", end="")
    print(f"and to {after:.1%} after a heavier one")
    tuned = fmean(scores.tuned for scores in results if scores.family in FAULTY)
    sys.exit(int(tuned < TARGET_SCORE or claims > TARGET_FALSE_GAINS * NOISY_STUDIES))


if __name__ == "__main__":
    main()
