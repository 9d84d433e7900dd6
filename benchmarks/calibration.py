"""Whether calibration brings untuned answers for other shapes closer to a device's best.

    python -m benchmarks.calibration [--seed N]... [--kernel NAME]...

A device is the tuning benchmark's: the simulator, with each constant moved by up to 30% and 2%
noise. Here one serves all of a chip's requests. Each of those is tuned for ten trials, those times
are fitted, and then resized requests are solved with and without the profile. A loss is how
much slower an answer is than the best of a long search. It exits 1 if the mean loss does not fall.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import tiler
from benchmarks.tuning import A5, B2, REQUESTS, SEED, Keys, requests_of, trials_of
from benchmarks.tuning_devices import Device
from tiler.calibration.fit import Measurement, calibrate
from tiler.solver import solve_request
from tiler.tuning.strategy import strategy_for

RESIZINGS = (0.375, 1.5)


class SameDevice(Device):
    """The constants of `first`, for another request."""

    def __init__(self, keys: Keys, seed: int, first: Device) -> None:
        super().__init__(keys, "constants", seed)
        self._truth = self.request._replace(soc=first._truth.soc)

    def knowing_answer(self) -> tiler.Tiling:
        """The model's answer with the true constants: what a perfect fit would give."""
        return solve_request(self._truth)


class Losses(NamedTuple):
    shipped: float
    calibrated: float
    true_constants: float


def resized(keys: Keys, factor: float) -> Keys:
    def scale(shape: list[int]) -> list[int]:
        return [size if size == 1 else max(2, round(size * factor)) for size in shape]

    attrs = {k: scale(v) if k.endswith("shape") else v for k, v in keys["attrs"].items()}
    return keys | {"shape": scale(keys["shape"]), "attrs": attrs}


def losses(requests: list[Keys], seed: int, folder: Path) -> Iterator[tuple[str, Losses]]:
    first = Device(requests[0], "constants", seed)
    profile, times = folder / "profile.json", []
    for keys in requests:
        strategy = strategy_for(tiler.solve(**keys), "bounds")
        runs = trials_of(strategy, SameDevice(keys, seed, first).measure)
        times += [Measurement(run.tiling, run.time_us, "simulated") for run in runs if run.time_us]
    calibration = calibrate(times)
    profile.write_text(json.dumps(calibration.to_dict()))
    print(
        f"seed {seed}, {requests[0]['soc']}: {calibration.tilings} tilings; median error on those "
        f"left out {calibration.before.median:.1%} before, {calibration.after.median:.1%} after",
        flush=True,
    )
    for keys in (resized(keys, factor) for keys in requests for factor in RESIZINGS):
        device = SameDevice(keys, seed, first)
        answers = tiler.solve(**keys), tiler.solve(**keys, profile=profile), device.knowing_answer()
        exact = [device.exact(answer) for answer in answers]
        best = device.best()
        yield keys["kernel"], Losses(*(time_us / best - 1 for time_us in exact))


def _row(name: str, results: list[Losses]) -> Losses:
    mean = Losses(*map(fmean, zip(*results, strict=True)))
    print(f"{f'{name} ({len(results)})':<24}" + "".join(f"{loss:16.2%}" for loss in mean))
    return mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, action="append")
    parser.add_argument("--kernel", action="append", choices=sorted({r[0] for r in REQUESTS}))
    arguments = parser.parse_args()
    chosen = requests_of(arguments.kernel)
    results: list[tuple[str, Losses]] = []
    for seed in arguments.seed or [SEED]:
        for soc in (B2, A5):
            if requests := [keys for keys in chosen if keys["soc"] == soc]:
                with tempfile.TemporaryDirectory() as folder:
                    results += losses(requests, seed, Path(folder))
    print(f"{'simulated loss':<24}" + "".join(f"{name:>16}" for name in Losses._fields))
    for kernel in dict(results):
        _row(kernel, [result for name, result in results if name == kernel])
    mean = _row("all", [result for _, result in results])
    sys.exit(0 if mean.calibrated < mean.shipped else 1)


if __name__ == "__main__":
    main()
