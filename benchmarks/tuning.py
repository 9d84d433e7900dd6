"""Ten trials of the tuner on simulated devices that the cost model is wrong about.

    python -m benchmarks.tuning [--all] [--seed N] [--kernel NAME]...

Each request meets a device of each family in `tuning_devices.py`. A score is the time of the best
tiling known on that device over the time of a search's pick, both without noise. Without `--all`,
a few quick requests run. It exits 1 if a target is missed.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import optuna

import tiler
from benchmarks.tuning_baselines import random_search, tpe_search
from benchmarks.tuning_devices import FAMILIES, Device
from tiler import Tiling
from tiler.tuning.final import decide, next_repeat
from tiler.tuning.result import TunedTiling
from tiler.tuning.runs import Run
from tiler.tuning.strategy import Strategy, strategy_for

TRIALS = 10
TARGET_SCORE, TARGET_FALSE_GAINS = 0.99, 0.01
PURE_NOISE = 0.04
QUICK = (1, 4, 6, 9, 14, 19)  # places in REQUESTS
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


class Scores(NamedTuple):
    untuned: float
    tuned: float
    tpe_10: float
    tpe_20: float
    random_10: float
    random_20: float
    repeats: int


def _trials(strategy: Strategy, measure: Callable[[Tiling], float]) -> tuple[Run, ...]:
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


def compare(keys: dict[str, Any], family: str, seed: int) -> Scores:
    device, untuned = Device(keys, family, seed), tiler.solve(**keys)
    strategy = strategy_for(untuned, "bounds")
    winner, repeats = _winner(strategy, _trials(strategy, device.measure), device.measure)
    tpe = _picks(tpe_search(device.request, device.measure, seed))
    drawn = _picks((t, device.measure(t)) for t in random_search(device.request, seed))
    times = [device.exact(tiling) for tiling in (untuned, winner, *tpe, *drawn)]
    best = device.best()
    return Scores._make([*(best / time_us for time_us in times), repeats])


def false_gains(keys: dict[str, Any], studies: int, seed: int) -> int:
    """Studies that claim a gain though every tiling takes the same time.

    Which tilings are tried cannot matter then, so all studies share one set of them.
    """
    draw, strategy = random.Random(seed), strategy_for(tiler.solve(**keys), "bounds")

    def measure(_: Tiling) -> float:
        return draw.gauss(10, 10 * PURE_NOISE)

    tried, claims = _trials(strategy, measure), 0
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


def _row(name: str, results: list[Scores]) -> None:
    *means, repeats = map(fmean, zip(*results, strict=True))
    cells = "".join(f"{mean:10.1%}" for mean in means)
    worst = min(result.tuned for result in results)
    print(f"{name:<16}{len(results):8}{cells}{repeats:10.1f}{worst:10.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="every request; takes some minutes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kernel", action="append", choices=sorted({r[0] for r in REQUESTS}))
    arguments = parser.parse_args()
    seed, names = arguments.seed, ("kernel", "soc", "shape", "dtype", "attrs")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    requests: list[dict[str, Any]] = [dict(zip(names, row, strict=True)) for row in REQUESTS]
    if arguments.kernel:
        chosen = [keys for keys in requests if keys["kernel"] in arguments.kernel]
    else:
        chosen = requests if arguments.all else [requests[place] for place in QUICK]

    results = {
        (keys["kernel"], family, place): compare(keys, family, seed)
        for place, keys in enumerate(chosen)
        for family in FAMILIES
        if family != "key" or keys["kernel"] == "cumsum"  # the others' keys leave no choice
    }
    heads = (*(name.replace("_", " ") for name in Scores._fields), "worst")
    print(f"{'simulated':<16}{'devices':>8}" + "".join(f"{head:>10}" for head in heads))
    for part in (0, 1):
        for name in dict.fromkeys(key[part] for key in results):
            _row(str(name), [scores for key, scores in results.items() if key[part] == name])
        print()
    _row("all", list(results.values()))

    studies = 2000 if arguments.all else 200
    claims = false_gains(requests[4], studies, seed)
    print(f"\non pure {PURE_NOISE:.0%} noise, {claims} of {studies} studies claim a gain")
    with tempfile.TemporaryDirectory() as folder:
        rows = [workload(10 * seed + n, Path(folder)) for n in range(8 if arguments.all else 1)]
    untuned, alone, after = map(fmean, zip(*rows, strict=True))
    print(f"4 trials take lighter shapes from {untuned:.1%} to {alone:.1%} alone, ", end="")
    print(f"and to {after:.1%} after a heavier one")
    tuned = fmean(scores.tuned for scores in results.values())
    sys.exit(int(tuned < TARGET_SCORE or claims > TARGET_FALSE_GAINS * studies))


if __name__ == "__main__":
    main()
