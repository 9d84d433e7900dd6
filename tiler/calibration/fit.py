"""Fits the constants to measurements, and judges the fit on requests that it has not seen."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cost_models.constants import shipped_constants
from cost_models.fitting import fit, with_constants
from tiler.answer import Basis, Tiling
from tiler.errors import InvalidRequest
from tiler.io.profile import WRITE_RATES, Profile, plausible_range
from tiler.search.point import Point
from tiler.solver.building import task_of

MIN_TILINGS = 8
MAX_TILINGS = 1000  # a few dozen constants learn nothing from more, so the rest are sampled away
FOLDS = 4
_FAR_FACTOR = 8
_ENOUGH_LEFT_OUT = 60  # further folds are fitted until so many tilings have been judged
_SPREAD = 0.3  # how far a shipped constant may be off: a standard deviation of its logarithm


class Measurement(NamedTuple):
    tiling: Tiling
    time_us: float
    basis: Basis = "measured"


class Errors(NamedTuple):
    """Relative errors of predicted times."""

    median: float
    mean: float
    worst: float

    @classmethod
    def of(cls, ratios: Sequence[float]) -> "Errors":
        errors = np.abs(np.array(ratios) - 1)
        return cls(float(np.median(errors)), float(errors.mean()), float(errors.max()))


class Calibration(NamedTuple):
    """`before` and `after` are errors on `left_out` tilings, which their fits did not see.

    If the fit is no better there, `profile` changes no constant.
    """

    profile: Profile
    socs: tuple[str, ...]
    tilings: int
    requests: int
    left_out: int
    before: Errors
    after: Errors
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The profile's file."""
        report = self._asdict() | {"before": self.before._asdict(), "after": self.after._asdict()}
        del report["profile"]
        return self.profile.to_dict() | {"report": report}


def calibrate(measurements: Iterable[Measurement]) -> Calibration:
    """Takes times of one architecture. Simulated ones count only where none is measured."""
    notes: list[str] = []
    rows = _distinct(_of_one_basis(list(measurements), notes), notes)
    socs = {row.tiling.parsed.soc.name: row.tiling.parsed.soc.architecture for row in rows}
    architecture, *others = set(socs.values())
    if others:
        raise InvalidRequest(
            "soc", f"a profile is for one architecture; choose a chip from {', '.join(socs)}"
        )
    requests = len({_request_of(row) for row in rows})
    if requests == 1:
        notes.append("all times are of one request, so the errors say little about other shapes")
    before: list[float] = []
    after: list[float] = []
    for seen, unseen in _folds(rows):
        before += _ratios(unseen, {})
        after += _ratios(unseen, _fitted(seen, architecture))
        if len(after) >= _ENOUGH_LEFT_OUT:
            break
    # By logarithms, so that a prediction far too low counts like one far too high.
    if np.abs(np.log(after)).mean() < np.abs(np.log(before)).mean():
        constants = _fitted(rows, architecture)
        notes += _strained(constants, architecture)
    else:
        constants = {}
        notes.append("the fit is no better than the shipped constants, so the profile keeps those")
    return Calibration(
        Profile(architecture, rows[0].basis, constants),
        tuple(sorted(socs)),
        len(rows),
        requests,
        len(after),
        Errors.of(before),
        Errors.of(after),
        tuple(notes),
    )


def _strained(constants: Mapping[str, float], architecture: int) -> Iterator[str]:
    """A note on the constants that the fit moved further than any chip is likely to differ."""
    shipped = vars(shipped_constants(architecture))
    far = [k for k, v in constants.items() if max(v / shipped[k], shipped[k] / v) > _FAR_FACTOR]
    if far:
        yield (
            f"the fit moved {', '.join(far)} by a factor of over {_FAR_FACTOR}: the times may "
            "include more than the kernel, or an effect that the model lacks, so check the profile "
            "on other shapes"
        )


def _of_one_basis(rows: list[Measurement], notes: list[str]) -> list[Measurement]:
    measured = [row for row in rows if row.basis == "measured"]
    if not measured:
        notes.append("all times are simulated: the profile describes the simulator, not a device")
    elif len(measured) < len(rows):
        notes.append(f"{len(rows) - len(measured)} simulated times are ignored for measured ones")
    return measured or rows


def _request_of(row: Measurement) -> str:
    """Pins and limits narrow the choices, but the work is the same."""
    return repr(row.tiling.parsed._replace(pin=(), max_cores=None, max_ub_bytes=None))


def _distinct(rows: list[Measurement], notes: list[str]) -> list[Measurement]:
    """One row for each tiling, with its median time, in an order that the input's does not set."""
    repeats = defaultdict(list)
    for row in rows:
        repeats[_request_of(row), row.tiling.launch].append(row)
    if len(repeats) < MIN_TILINGS:
        raise InvalidRequest(
            "measurements",
            f"a fit needs times of at least {MIN_TILINGS} different tilings, not {len(repeats)}",
        )
    keys = sorted(repeats)
    random.Random(0).shuffle(keys)
    if len(keys) > MAX_TILINGS:
        notes.append(f"a sample of {MAX_TILINGS} of the {len(keys)} tilings is used")
    return [
        repeats[key][0]._replace(time_us=median(row.time_us for row in repeats[key]))
        for key in keys[:MAX_TILINGS]
    ]


def _folds(rows: list[Measurement]) -> Iterator[tuple[list[Measurement], list[Measurement]]]:
    """Whole requests are left out, since one tiling's time gives away its neighbours'."""
    groups: list[object] = [_request_of(row) for row in rows]
    if len(set(groups)) == 1:
        groups = list(range(len(rows)))
    fold_of = {group: place % FOLDS for place, group in enumerate(dict.fromkeys(groups))}
    for fold in sorted(set(fold_of.values())):
        parts: tuple[list[Measurement], list[Measurement]] = ([], [])
        for row, group in zip(rows, groups, strict=True):
            parts[fold_of[group] == fold].append(row)
        yield parts


class _Predictor:
    """The model's times for fixed tilings, as the constants vary.

    The model of an operator's folder is only a plain elementwise kernel's. Its times are brought
    to the simulated ones first, or what it lacks would be blamed on the chip's constants.
    """

    def __init__(self, rows: Sequence[Measurement]) -> None:
        self.points = [(task_of(row.tiling.parsed), row.tiling.choices) for row in rows]
        self.socs = {task.soc for task, _ in self.points}
        modelled = self._modelled({})
        simulated = np.array([row.tiling.cost.time_us for row in rows])
        is_rough = np.array([row.tiling.parsed.kernel.by_simulation is not None for row in rows])
        self.scales = np.where(is_rough, np.minimum(simulated / modelled, 1), 1)
        self.lacking_us = np.where(is_rough, np.maximum(simulated - modelled, 0), 0)

    def __call__(self, constants: Mapping[str, float]) -> NDArray[np.float64]:
        times: NDArray[np.float64] = self.scales * self._modelled(constants) + self.lacking_us
        return times

    def _modelled(self, constants: Mapping[str, float]) -> NDArray[np.float64]:
        socs = {soc: with_constants(soc, constants) for soc in self.socs}
        return np.array(
            [
                task.model(
                    Point(choices, strict=False), task.problem, socs[task.soc]
                ).cost.predicted_cycles
                / task.soc.mhz
                for task, choices in self.points
            ]
        )


def _ratios(rows: Sequence[Measurement], constants: Mapping[str, float]) -> list[float]:
    return list(_Predictor(rows)(constants) / [row.time_us for row in rows])


def _fitted(rows: Sequence[Measurement], architecture: int) -> dict[str, float]:
    predict, shipped = _Predictor(rows), vars(shipped_constants(architecture))

    def plausible(values: Mapping[str, float]) -> dict[str, float]:
        return {k: min(v, plausible_range(architecture, k)[1]) for k, v in values.items()}

    # Each constant costs two runs of every model a step, so leave out those that move no time.
    unmoved = predict({})
    start = {
        name: value
        for name, value in shipped.items()
        if any((predict(plausible({name: value * by})) != unmoved).any() for by in (2, 0.5))
    }
    if not start:
        return {}
    times = [row.time_us for row in rows]
    found = fit(lambda values: predict(plausible(values)), times, start, spread=_SPREAD)
    # A profile's rate for reads would stand for writes too, unless it gives both.
    unfitted = {write: shipped[write] for read, write in WRITE_RATES.items() if read in found}
    return unfitted | {name: float(f"{value:.4g}") for name, value in plausible(found).items()}
