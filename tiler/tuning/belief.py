"""What the measurements so far say of each tiling's time.

Log time is the cost model's prediction, plus a device's surprises (costly or crowded cores, slow
tiling keys and cliffs), plus a smooth error. The surprises are sampled. Given them, the smooth
error is a Gaussian process, whose mean and variance are exact.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from tiler.answer import Tiling
from tiler.tuning.columns import Array
from tiler.tuning.evidence import Evidence
from tiler.tuning.features import Features
from tiler.tuning.sampling import sample_devices

# A factor on a candidate's expected gain, for each measured tiling with the same cores, tile sizes
# and predicted time: measuring it too would teach little about the device.
_TWIN_DISCOUNT = 0.3
# Rows of the archive in each half of a shortlist. Fewer if each costs a run of C++ source.
_SHORTLIST, _SHORTLIST_FROM_SOURCE = 24, 8
_THINNING = 2  # one sampled device in so many judges the archive


class Belief:
    """`earlier` holds the times of other requests on the same device."""

    def __init__(self, evidence: Evidence, earlier: Sequence[Evidence] = ()) -> None:
        self._evidence = evidence
        self.devices = devices = sample_devices(evidence, earlier)
        residuals = evidence.log_times - devices.log_times(evidence.features.columns)
        self._weights = np.einsum("dij,dj->di", evidence.precision[devices.regime], residuals)

    def log_times(self, tilings: Sequence[Tiling]) -> Array:
        """The expected log time of each."""
        features = Features.of(self._evidence.pool, tilings)
        covariance = self._evidence.covariance(features, tilings)
        expected: Array = self._means(features, covariance).mean(0)
        return expected

    def shortlist(self) -> list[int]:
        """Rows of the archive: the best on the most devices, and those that gain most on average.

        It goes by the surprises alone, which is quick enough for thousands of tilings.
        """
        pool = self._evidence.pool
        archive = pool.archive.columns
        count = _SHORTLIST_FROM_SOURCE if pool.request.kernel.by_simulation else _SHORTLIST
        if not len(archive.cores):
            return []
        devices = self.devices.every(_THINNING)
        log_times = devices.log_times(archive)
        rows, votes = np.unique(log_times.argmin(1), return_counts=True)
        chosen: list[int] = rows[np.argsort(-votes, kind="stable")[:count]].tolist()
        leaders = devices.log_times(self._evidence.features.columns).min(1, keepdims=True)
        gains = np.maximum(leaders - log_times, 0).sum(0)
        return [*chosen, *np.argsort(-gains, kind="stable")[:count].tolist()]

    def expected_gains(self, candidates: Sequence[Tiling], pending: Sequence[Tiling]) -> Array:
        """The log time that measuring each is expected to save, over the best that is tried.

        Other workers are measuring the `pending`. They count as tried, and similar ones gain less.
        """
        evidence, regime = self._evidence, self.devices.regime
        timed, tilings = len(evidence.tilings), [*evidence.tilings, *pending, *candidates]
        features = Features.of(evidence.pool, tilings)
        covariance = evidence.covariance(features, tilings)
        means = self._means(features, covariance)

        # An error that a candidate shares with the leader cancels, so take the gap's variance.
        explained = covariance @ evidence.precision
        variances = evidence.variance(features) - (explained * covariance).sum(2)
        shared = covariance - explained @ covariance[:, :timed]
        leader = means[:, :timed].argmin(1)
        variance = (
            variances[regime] + variances[regime, leader, None] - 2 * shared[regime, :, leader]
        )
        tried = timed + len(pending)
        lead = means[:, :tried].min(1, keepdims=True) - means
        gains: Array = _expected_improvement(lead, variance).mean(0)
        gains *= _TWIN_DISCOUNT ** features.twins(evidence.features).sum(1)
        if pending:
            gains *= 1 - features.similarity(Features.of(evidence.pool, pending)).max(1) ** 4
        return gains[tried:]

    def _means(self, features: Features, covariance: Array) -> Array:
        """A row for each device, and a column for each tiling."""
        means = self.devices.log_times(features.columns)
        for regime in np.unique(self.devices.regime):
            rows = self.devices.regime == regime
            means[rows] += self._weights[rows] @ covariance[regime].T
        return means


def _expected_improvement(lead: Array, variance: Array) -> Array:
    deviation = np.sqrt(np.maximum(variance, 1e-12))
    z = lead / deviation
    gain: Array = deviation * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
    return gain
