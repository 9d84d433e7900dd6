"""Fits the constants whose entries in the data files have a `start`, and writes them back.

An entry with `to = "curves"` is fitted to the curves alone. One with `to = "runs"` is fitted to
the timings of kernels and operators afterwards, and one with `follows` takes the value of the
architecture that it names.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from benchmarks.devices import operator_prediction
from benchmarks.devices.operators import Call
from benchmarks.devices.prediction import predicted_us
from benchmarks.devices.runs import Run, read_rows
from cost_models import cube, rates
from cost_models.constants import DATA, architecture_file
from cost_models.fitting import fit, with_constants
from cost_models.socs import SOCS, Soc

# By architecture and name, as in "2201.launch_us".
Values: TypeAlias = dict[str, float]

_ENTRIES = {
    f"{architecture}.{name}": entry
    for architecture in sorted({soc.architecture for soc in SOCS.values()})
    for name, entry in architecture_file(architecture)["constants"].items()
}
# The curves' names for their chips. The 910B3's loads are twice as fast, and so taken to hit L2.
_CHIPS = {"910B1": "Ascend910B1", "950": "Ascend950PR_9589"}
_KIB = 1024  # as an element, so that a rate is not rounded to the few ticks of a byte
_PATHS: dict[str, Callable[[Soc, int], int]] = {
    "GM_TO_UB": lambda soc, size: rates.load(soc, _KIB)(size // _KIB),
    "UB_TO_GM": lambda soc, size: rates.store(soc, _KIB)(size // _KIB),
    "GM_TO_L1": lambda soc, size: cube.l1_load(soc, _KIB)(size // _KIB),
    "L0C_TO_GM": lambda soc, size: cube.fixpipe(soc)(size // 4),
}
_POINTS_OF_A_CURVE = 4  # its largest copies, in which latency no longer shows
# A rotated matmul was timed by device events, which add some microseconds of their own.
_TIMER_NEGLIGIBLE_US = 100
_TINY_BYTES = 1 << 17  # so few that it matters little whether they are in L2
_MOST_OF_A_DATASET = 70  # rows in the fit, so that no one source outweighs the others


class Timing(NamedTuple):
    soc: Soc
    measured_us: float
    predict_us: Callable[[Soc], float]


def chip_with(soc: Soc, values: Values) -> Soc:
    own = tuple(
        (key.partition(".")[2], value)
        for key, value in values.items()
        if key.startswith(f"{soc.architecture}.")
    )
    return _chip_with(soc, own)


@lru_cache(maxsize=256)
def _chip_with(soc: Soc, own: tuple[tuple[str, float], ...]) -> Soc:
    return with_constants(soc, dict(own))


def fit_to_curves(folder: Path) -> Values:
    # What the runs taught an earlier fit must not reach this one.
    starts = {key: entry["start"] for key, entry in _ENTRIES.items() if "start" in entry}
    return _fit("curves", list(_copies(folder)), starts)


def fit_to_runs(runs: Sequence[Run], calls: Sequence[Call], from_curves: Values) -> Values:
    """Fits to the runs, and to those of the operator calls that tell of the constants."""
    timings = [Timing(run.soc, run.task_us, partial(predicted_us, run)) for run in runs]
    for call in _sampled(calls):
        # Tilings are chosen with the start values, so that no earlier fit reaches this one.
        predict = operator_prediction.predictor(call, chip_with(call.soc, from_curves))
        timings.append(Timing(call.soc, call.task_us, predict))
    return _fit("runs", timings, from_curves)


def _sampled(calls: Sequence[Call]) -> Iterator[Call]:
    for dataset in dict.fromkeys(call.dataset for call in calls):
        rows = [call for call in calls if call.dataset == dataset and _is_telling(call)]
        yield from random.Random(0).sample(rows, min(len(rows), _MOST_OF_A_DATASET))


def _is_telling(call: Call) -> bool:
    """False where the time turns on the timer, a guess at the kernel, or an unknown state of L2."""
    if not operator_prediction.is_plain(call):
        return False
    if call.setting == "rotated":
        return call.task_us > _TIMER_NEGLIGIBLE_US
    if call.setting == "in a model":
        return not _TINY_BYTES < call.footprint < 2 * call.soc.l2_bytes
    return True


def _fit(to: str, timings: list[Timing], settled: Values) -> Values:
    free = {key: entry for key, entry in _ENTRIES.items() if entry.get("to") == to}
    leaders = {
        key: f"{entry['follows']}.{key.partition('.')[2]}"
        for key, entry in _ENTRIES.items()
        if "follows" in entry
    }

    def completed(values: Values) -> Values:
        followers = {key: values[leader] for key, leader in leaders.items() if leader in values}
        return settled | values | followers

    by_chip: dict[Soc, list[Timing]] = {}
    for timing in timings:
        by_chip.setdefault(timing.soc, []).append(timing)

    # A step moves one constant, and so leaves the other architecture's times as they were.
    @lru_cache(maxsize=256)
    def times_on(soc: Soc, changed: Soc) -> list[float]:
        return [timing.predict_us(changed) for timing in by_chip[soc]]

    def predict(values: Values) -> list[float]:
        values = completed(values)
        return [time for soc in by_chip for time in times_on(soc, chip_with(soc, values))]

    found = fit(
        predict,
        [timing.measured_us for rows in by_chip.values() for timing in rows],
        {key: entry["start"] for key, entry in free.items()},
        spread={key: entry.get("spread", 0.5) for key, entry in free.items()},
    )
    return completed({key: float(f"{value:.3g}") for key, value in found.items()})


def _copies(folder: Path) -> Iterator[Timing]:
    def timing(soc: Soc, path: str, size: int, gib_per_s: float) -> Timing:
        measured_us = size / (gib_per_s * 2**30) * 1e6
        return Timing(soc, measured_us, lambda soc: _PATHS[path](soc, size) / soc.mhz)

    curves: dict[tuple[str, str], list[tuple[int, float]]] = {}
    for row in read_rows(folder / "copy_bandwidth.csv", ("path", "bytes_per_copy"), dict):
        if row["soc"] in _CHIPS and row["path"] in _PATHS:
            point = int(row["bytes_per_copy"]), float(row["gib_per_s"])
            curves.setdefault((row["soc"], row["path"]), []).append(point)
    for (chip, path), points in curves.items():
        for point in sorted(points)[-_POINTS_OF_A_CURVE:]:
            yield timing(SOCS[_CHIPS[chip]], path, *point)


def write(values: Values) -> None:
    import tomlkit

    for path in DATA.glob("arch_*.toml"):
        document = tomlkit.parse(path.read_text(encoding="utf-8"))
        for key, value in values.items():
            architecture, _, name = key.partition(".")
            if path.stem == f"arch_{architecture}":
                document["constants"][name]["value"] = int(value) if value >= 100 else value
        path.write_text(tomlkit.dumps(document), encoding="utf-8")
