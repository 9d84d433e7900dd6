"""What the measurements so far say of each tiling's time.

Log time is the model's prediction plus an error, and the error is a Gaussian process of three
parts: what wrong constants would do, a wrong scale of all differences, and a smooth function of
the choices for what the model lacks. The measurements weigh a few hypotheses on how much it lacks.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from tiler.answer import Tiling
from tiler.machine.launch import Launch
from tiler.tuning.pool import Pool

Vector = NDArray[np.float64]

# How far the model's differences are real, the deviation of what it lacks, and the prior weight.
_HYPOTHESES = (
    (1.0, 0.015, 0.4),
    (1.0, 0.05, 0.3),
    (1.0, 0.15, 0.2),
    (0.5, 0.15, 0.05),
    (0.3, 0.4, 0.02),
    (0.0, 0.1, 0.005),
)
_SCALE_DOUBT = 0.15
# A run's deviation in log time, and its prior weight.
_NOISE = {0.004: 0.2, 0.02: 0.6, 0.06: 0.2}
_TWIN_GAP, _APART = 0.002, 0.08  # in log time
_REACH = 1.5  # doublings of a choice over which the unmodelled error stays alike


class Belief(NamedTuple):
    log_times: Vector
    promise: Vector  # the improvement to expect from measuring each


def believe(
    pool: Pool,
    tilings: Sequence[Tiling],
    times: Mapping[Launch, Sequence[float]],
    unknown: Sequence[Launch] = (),
) -> Belief:
    """`tilings` must hold `times` and `unknown`, which are tried but give no time to heed."""
    row_of = {tiling.launch: row for row, tiling in enumerate(tilings)}
    seen = [row_of[launch] for launch, values in times.items() for _ in values]
    rows, n = seen + [row_of[launch] for launch in unknown], len(seen)
    predicted = np.log([max(tiling.cost.time_us, 1e-6) for tiling in tilings])
    measured = np.log([time_us for values in times.values() for time_us in values])

    by_chip = pool.plausible_log_times(tilings)
    novelty = _novelty(by_chip, rows, measured)
    by_chip = (by_chip - by_chip.mean(1, keepdims=True)) / math.sqrt(by_chip.shape[1])
    doubts = np.column_stack([by_chip, _SCALE_DOUBT * (predicted - predicted.min())])
    likeness = _likeness(_places(pool, tilings), rows)
    hypotheses = []
    for (trust, lack, p), (noise, q) in product(_HYPOTHESES, _NOISE.items()):
        prior = trust * predicted + ((measured - trust * predicted[seen]).mean() if seen else 0)
        # The last column lets all times be off by one factor.
        linear = np.column_stack([trust * doubts, np.ones(len(prior))])
        shared = linear @ linear[rows].T + lack**2 * likeness
        root = np.linalg.cholesky(shared[rows] + noise**2 * np.eye(len(rows)))
        inverse = np.linalg.inv(root)
        explained, surprise = shared @ inverse.T, inverse[:n, :n] @ (measured - prior[seen])
        fit = math.log(p * q) - surprise @ surprise / 2 - np.log(root.diagonal()[:n]).sum()
        mean = prior + explained[:, :n] @ surprise
        # Only the difference from the leader counts, so it is that whose variance is taken.
        column = int(mean[rows].argmin())
        leader, own = rows[column], (linear**2).sum(1) + lack**2
        variance = own + own[leader] - 2 * shared[:, column]
        variance -= ((explained - explained[leader]) ** 2).sum(1)
        hypotheses.append((fit, mean, _expected_gain(mean[leader] - mean, variance)))
    fits, means, gains = map(np.array, zip(*hypotheses, strict=True))
    weights = np.exp(fits - fits.max())
    return Belief(weights @ means / weights.sum(), novelty * (weights @ gains) / weights.sum())


def _novelty(by_chip: Vector, rows: list[int], measured: Vector) -> Vector:
    """Halves for each tried twin, unless twins have measured apart.

    Twins cost the same on every plausible chip, as when they differ in a spare buffer's size.
    """
    twins = np.abs(by_chip[:, None] - by_chip[rows]).max(2) < _TWIN_GAP
    timed = twins[:, : len(measured)]
    slowest = np.where(timed, measured, -np.inf).max(1, initial=-np.inf)
    fastest = np.where(timed, measured, np.inf).min(1, initial=np.inf)
    return np.where(slowest - fastest > _APART, 1, 0.5 ** twins.sum(1))


def _expected_gain(lead: Vector, variance: Vector) -> Vector:
    deviation = np.sqrt(np.maximum(variance, 1e-12))
    z = lead / deviation
    gain: Vector = deviation * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
    return gain


def _likeness(places: Vector, rows: list[int]) -> Vector:
    """The error has an effect of each choice, one of all together, and a tiling's own."""
    gaps = np.abs(places[:, None] - places[rows]) / _REACH
    each = _matern(gaps).mean(2) if gaps.shape[2] else 1
    same = np.arange(len(places))[:, None] == rows
    likeness: Vector = 0.48 * (each + _matern(np.linalg.norm(gaps, axis=2))) + 0.04 * same
    return likeness


def _matern(distance: Vector) -> Vector:
    return (1 + math.sqrt(3) * distance) * np.exp(-math.sqrt(3) * distance)


def _places(pool: Pool, tilings: Sequence[Tiling]) -> Vector:
    """A column for each choice that varies, in doublings, and for each option of a branch."""
    columns: dict[tuple[str, int | None], Vector] = {}
    for row, tiling in enumerate(tilings):
        branches = pool.domains(tiling).branches
        for name, value in tiling.chosen:
            key = (name, value if name in branches else None)
            if key not in columns:
                columns[key] = np.zeros(len(tilings))
            columns[key][row] = _REACH if name in branches else math.log2(1 + abs(value))
    varying = [column for column in columns.values() if np.ptp(column)]
    return np.array(varying).reshape(len(varying), len(tilings)).T
