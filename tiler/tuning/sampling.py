"""Draws the devices that could have given the times, by sequential Monte Carlo.

Devices start as draws from the prior. The times are then given more weight step by step, and at
each step the devices are resampled and each of their parts is drawn again (Gibbs sampling).
"""

from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr, ndtri

from tiler.tuning.columns import Array, Columns
from tiler.tuning.evidence import REGIME_PRIOR, Evidence
from tiler.tuning.surprises import (
    CORE_EFFECTS,
    SLOWDOWN,
    SLOWDOWN_DOUBT,
    Slowdown,
    core_effect_prior,
    slowdown_prior,
    with_core_effects,
)

Indices: TypeAlias = NDArray[np.intp]

DEVICES = 256
_SLOTS = 3  # the most slowdowns of one device
_EMPTY_SLOT = 0.65  # the prior chance that a slot holds none
# The power to which each step raises the likelihood, so that the devices approach it gradually.
_WEIGHTS_OF_TIMES = (0.01, 0.04, 0.12, 0.3, 0.6, 1.0, 1.0)


class Devices(NamedTuple):
    """A row for each device.

    `core_effect` indexes CORE_EFFECTS and `regime` REGIME_PRIOR. A device has a few slots for
    slowdowns: `slowdown` indexes `slowdowns`, and `size` is the log time that it adds, or 0.
    """

    core_effect: Indices
    slowdowns: list[Slowdown]
    slowdown: Indices
    size: Array
    regime: Indices

    def every(self, step: int) -> "Devices":
        """One device in so many."""
        rows = slice(None, None, step)
        return Devices(
            self.core_effect[rows],
            self.slowdowns,
            self.slowdown[rows],
            self.size[rows],
            self.regime[rows],
        )

    def log_times(self, tilings: Columns) -> Array:
        """With a row for each device and a column for each tiling."""
        used, places = np.unique(self.slowdown, return_inverse=True)
        sizes = np.zeros((len(self.size), len(used)))
        np.add.at(
            sizes, (np.arange(len(sizes))[:, None], places.reshape(self.size.shape)), self.size
        )
        slowed: Array = sizes @ _hits([self.slowdowns[index] for index in used], tilings)
        effects, rows = np.unique(self.core_effect, return_inverse=True)
        return slowed + with_core_effects(CORE_EFFECTS[effects], tilings)[rows]


def sample_devices(present: Evidence, earlier: Sequence[Evidence]) -> Devices:
    """All requests share a core effect, and those of one kernel and dtype share their slowdowns."""
    sampler, weight = _Sampler(present, earlier), 0.0
    for next_weight in _WEIGHTS_OF_TIMES:
        if next_weight > weight:
            sampler.resample(next_weight - weight)
        sampler.redraw(weight := next_weight)
    return sampler.devices()


def _hits(slowdowns: Sequence[Slowdown], tilings: Columns) -> NDArray[np.bool_]:
    absent = np.zeros_like(tilings.cores)
    return np.array([each.hits(tilings.choices.get(each.choice, absent)) for each in slowdowns])


class _Sampler:
    """The runs of all requests lie side by side, in columns.

    Each request has its own regime: a size of the model's error and of the noise (see evidence.py).
    """

    def __init__(self, present: Evidence, earlier: Sequence[Evidence]) -> None:
        self._draw = np.random.default_rng(len(present.tilings))
        self._evidence = evidence = [present, *earlier]
        ends = np.cumsum([len(each.tilings) for each in evidence])
        self._columns = [
            slice(end - len(e.tilings), end) for e, end in zip(evidence, ends, strict=True)
        ]

        prior = slowdown_prior(present.pool)
        self._slowdowns = [Slowdown("", "inside", 1), *prior]  # the first hits nothing
        self._prior = np.array([_EMPTY_SLOT / (1 - _EMPTY_SLOT), *prior.values()])
        hits = np.hstack(
            [
                _hits(self._slowdowns, e.features.columns) & e.is_alike(present.pool.request)
                for e in evidence
            ]
        )
        # Slowdowns that hit the same runs cannot be told apart, so each such pattern is one option.
        patterns, self._pattern_of = np.unique(hits, axis=0, return_inverse=True)
        self._patterns = patterns.astype(float)
        self._log_pattern_prior = np.log(np.bincount(self._pattern_of, self._prior))

        self._log_core_prior = np.log(core_effect_prior(present.pool))
        # For each core effect, the part of each run's log time that it leaves unexplained.
        self._unexplained = np.hstack(
            [e.log_times - with_core_effects(CORE_EFFECTS, e.features.columns) for e in evidence]
        )
        self._pattern_norms = self._norms(self._patterns)
        self._core_norms = self._norms(self._unexplained)

        self._core = self._choose(np.tile(self._log_core_prior, (DEVICES, 1)))
        self._regime = self._choose(np.tile(np.log(REGIME_PRIOR), (DEVICES, len(evidence), 1)))
        self._pattern = self._choose(np.tile(self._log_pattern_prior, (DEVICES, _SLOTS, 1)))
        self._size = self._positive(np.full((DEVICES, _SLOTS), SLOWDOWN), SLOWDOWN_DOUBT)

    def resample(self, more_weight: float) -> None:
        """Copies the devices that fit the times well over those that do not."""
        fit = np.take_along_axis(self._log_likelihoods(), self._regime[:, :, None], 2).sum((1, 2))
        chances = np.cumsum(np.exp(more_weight * (fit - fit.max())))
        kept = np.searchsorted(chances, (np.arange(DEVICES) + 0.5) / DEVICES * chances[-1])
        self._core, self._regime = self._core[kept], self._regime[kept]
        self._pattern, self._size = self._pattern[kept], self._size[kept]

    def redraw(self, weight: float) -> None:
        """Each part of each device, given its other parts and the times at this weight."""
        norms = weight * self._in_own_regimes(self._pattern_norms)
        precision = norms + SLOWDOWN_DOUBT**-2
        for slot in range(_SLOTS):
            self._size[:, slot] = 0
            pull = weight * self._weighted(self._residuals()) @ self._patterns.T
            # Each pattern's posterior mean size, in standard deviations. A size is never negative.
            z = (pull + SLOWDOWN / SLOWDOWN_DOUBT**2) / np.sqrt(precision)
            chosen = self._choose(
                self._log_pattern_prior + (z * z - np.log(precision)) / 2 + log_ndtr(z)
            )
            at = np.arange(DEVICES), chosen
            self._pattern[:, slot] = chosen
            self._size[:, slot] = self._positive(z[at], 1) / np.sqrt(precision[at])
        pull = self._weighted(self._slowed()) @ self._unexplained.T
        fit = pull - self._in_own_regimes(self._core_norms) / 2
        self._core = self._choose(self._log_core_prior + weight * fit)
        self._regime = self._choose(np.log(REGIME_PRIOR) + weight * self._log_likelihoods())

    def devices(self) -> Devices:
        slowdown = np.zeros_like(self._pattern)
        for pattern in np.unique(self._pattern):
            members, slots = np.flatnonzero(self._pattern_of == pattern), self._pattern == pattern
            chances = self._prior[members] / self._prior[members].sum()
            slowdown[slots] = self._draw.choice(members, slots.sum(), p=chances)
        size = np.where(slowdown > 0, self._size, 0)
        return Devices(self._core, self._slowdowns, slowdown, size, self._regime[:, 0])

    def _slowed(self) -> Array:
        slowed: Array = (self._size[:, :, None] * self._patterns[self._pattern]).sum(1)
        return slowed

    def _residuals(self) -> Array:
        residuals: Array = self._unexplained[self._core] - self._slowed()
        return residuals

    def _norms(self, rows: Array) -> Array:
        """Each row's squared length under each precision matrix, by request, regime and row."""
        pairs = zip(self._evidence, self._columns, strict=True)
        return np.array([(rows[:, at] @ e.precision * rows[:, at]).sum(2) for e, at in pairs])

    def _in_own_regimes(self, norms: Array) -> Array:
        """For each device, the `norms` of its regimes, summed over the requests."""
        return reduce(np.add, map(getitem, norms, self._regime.T))

    def _weighted(self, rows: Array) -> Array:
        """Each device's row times the precision matrices of its regimes."""
        parts = zip(self._evidence, self._columns, self._regime.T, strict=True)
        devices = np.arange(DEVICES)
        return np.hstack([(rows[:, at] @ e.precision)[regime, devices] for e, at, regime in parts])

    def _log_likelihoods(self) -> Array:
        """By device, request and regime."""
        determinants = np.array([each.log_determinant for each in self._evidence])
        fit: Array = -(self._norms(self._residuals()).transpose(2, 0, 1) + determinants) / 2
        return fit

    def _choose(self, log_chances: Array) -> Indices:
        """Draws an index along the last axis, by these unnormalised log probabilities."""
        # Much of the sampler's time is spent here, and single precision is faster.
        gaps = (log_chances - log_chances.max(-1, keepdims=True)).astype(np.float32)
        chances = np.exp(np.maximum(gaps, -60)).cumsum(-1)
        point = self._draw.random((*chances.shape[:-1], 1), np.float32) * chances[..., -1:]
        chosen: Indices = (chances >= point).argmax(-1)
        return chosen

    def _positive(self, mean: Array, deviation: float) -> Array:
        """Draws from normal distributions that are cut off at zero."""
        above = ndtr(mean / deviation) * self._draw.random(mean.shape)
        drawn: Array = mean - deviation * ndtri(np.maximum(above, 1e-300))
        return np.clip(drawn, 0, np.maximum(mean, 0) + 6 * deviation)
