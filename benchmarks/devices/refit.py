"""Fits the constants whose entries in the data files have a `start`, and writes them back.

An entry with `to = "curves"` is fitted to the curves alone. One with `to = "runs"` is fitted to
the runs afterwards, and one with `follows` takes the value of the architecture that it names.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from benchmarks.devices.prediction import predicted_us
from benchmarks.devices.runs import Run, read_rows
from cost_models import cube, rates
from cost_models.constants import DATA, architecture_file
from cost_models.fitting import fit, with_constants
from cost_models.launch import start_up
from cost_models.socs import SOCS, Soc

# By architecture and name, as in "2201.launch_us".
Values: TypeAlias = dict[str, float]

_ENTRIES = {
    f"{architecture}.{name}": entry
    for architecture in sorted({soc.architecture for soc in SOCS.values()})
    for name, entry in architecture_file(architecture)["constants"].items()
}
# The curves' names for their chips. The 910B3's loads are twice as fast, and so taken to hit L2.
_CHIPS = {
    "910B1": "Ascend910B1",
    "910B4": "Ascend910B4",
    "950": "Ascend950PR_9589",
    "950PR": "Ascend950PR_9589",
}
_KIB = 1024  # as an element, so that a rate is not rounded to the few ticks of a byte
_PATHS: dict[str, Callable[[Soc, int], int]] = {
    "GM_TO_UB": lambda soc, size: rates.load(soc, _KIB)(size // _KIB),
    "UB_TO_GM": lambda soc, size: rates.store(soc, _KIB)(size // _KIB),
    "GM_TO_L1": lambda soc, size: cube.l1_load(soc, _KIB)(size // _KIB),
    "L0C_TO_GM": lambda soc, size: cube.fixpipe(soc)(size // 4),
}
_POINTS_OF_A_CURVE = 4  # its largest copies, in which latency no longer shows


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
    return _fit("curves", [*_launches(folder), *_copies(folder)], starts)


def fit_to_runs(runs: Sequence[Run], from_curves: Values) -> Values:
    def timing(run: Run) -> Timing:
        return Timing(run.soc, run.task_us, lambda soc: predicted_us(run, soc))

    return _fit("runs", [timing(run) for run in runs], from_curves)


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

    def predict(values: Values) -> list[float]:
        values = completed(values)
        chips = {soc: chip_with(soc, values) for soc in {timing.soc for timing in timings}}
        return [timing.predict_us(chips[timing.soc]) for timing in timings]

    found = fit(
        predict,
        [timing.measured_us for timing in timings],
        {key: entry["start"] for key, entry in free.items()},
        spread={key: entry.get("spread", 0.5) for key, entry in free.items()},
    )
    return completed({key: float(f"{value:.3g}") for key, value in found.items()})


def _launches(folder: Path) -> Iterator[Timing]:
    def timing(soc: Soc, blocks: int, measured_us: float) -> Timing:
        return Timing(soc, measured_us, lambda soc: start_up(soc, blocks) / soc.mhz)

    for row in read_rows(folder / "launch.csv", ("soc", "kernel", "block_dim", "task_us"), dict):
        if "two VF calls" not in row["kernel"]:
            yield timing(SOCS[_CHIPS[row["soc"]]], int(row["block_dim"]), float(row["task_us"]))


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
