"""One request's times, and a Gaussian process for the error that no surprise explains."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from tiler.answer import Tiling
from tiler.request import Request
from tiler.tuning.columns import Array
from tiler.tuning.features import Features
from tiler.tuning.pool import Pool

# How wrong the model may be, from nearly right to useless. A row has three standard deviations in
# log time, and a prior weight. They are of a smooth error over the choices, of a factor on the
# predicted gaps between tilings, and of one factor on all of a request's times.
_MODEL_ERRORS = (
    (0.012, 0.1, 0.35, 0.45),
    (0.035, 0.15, 0.45, 0.27),
    (0.1, 0.3, 0.7, 0.18),
    (0.3, 0.9, 1.5, 0.1),
)
# A run's deviation in log time, and its prior weight.
_NOISES = ((0.005, 0.2), (0.02, 0.6), (0.05, 0.2))
# Gaps in log time level off here. Else doubt about their factor would make the tiling that is
# predicted slowest look promising.
_WIDEST_GAP = 1.5
_OWN_SHARE = 0.04  # the part of the smooth error's variance that is independent for each tiling

# A regime is one model error with one noise.
_SMOOTH, _GAPS, _SCALE, _NOISE, REGIME_PRIOR = np.array(
    [(*errors, noise, p * q) for (*errors, p), (noise, q) in product(_MODEL_ERRORS, _NOISES)]
).T


class Evidence:
    """`tilings` has an entry for each time. Arrays have the regime as their first axis."""

    def __init__(self, pool: Pool, tilings: Sequence[Tiling], times_us: Sequence[float]) -> None:
        self.pool = pool
        self.tilings = tilings
        self.features = Features.of(pool, tilings)
        self.log_times = np.log(times_us)
        noise = _NOISE[:, None, None] ** 2 * np.eye(len(tilings))
        covariance = self.covariance(self.features, tilings) + noise
        self.precision = np.linalg.inv(covariance)
        self.log_determinant = np.linalg.slogdet(covariance)[1]

    def covariance(self, features: Features, tilings: Sequence[Tiling]) -> Array:
        """Of the error of `tilings`, in rows, with that of the measured ones, in columns."""
        launches = [measured.launch for measured in self.tilings]
        same = np.array([[t == m for m in launches] for t in (each.launch for each in tilings)])
        smooth = (1 - _OWN_SHARE) * features.similarity(self.features) + _OWN_SHARE * same
        gaps = np.outer(self._gaps(features), self._gaps(self.features))
        constants = features.sensitivities @ self.features.sensitivities.T
        return _combined(smooth, gaps, constants)

    def variance(self, features: Features) -> Array:
        """Of each tiling's error, before any time is known."""
        gaps, constants = self._gaps(features) ** 2, (features.sensitivities**2).sum(1)
        return _combined(np.ones_like(gaps), gaps, constants)

    def is_alike(self, request: Request) -> bool:
        """Whether a tile size or a tiling key means the same in `request`."""
        return (request.kernel, request.dtype) == (
            self.pool.request.kernel,
            self.pool.request.dtype,
        )

    def _gaps(self, features: Features) -> Array:
        """How much slower than the untuned answer each is predicted to be, in log time."""
        gaps = np.log(features.predicted_us / max(self.pool.start.cost.time_us, 1e-6))
        return _WIDEST_GAP * np.tanh(gaps / _WIDEST_GAP)


def _combined(smooth: Array, gaps: Array, constants: Array) -> Array:
    by_regime = np.multiply.outer(_SMOOTH**2, smooth) + np.multiply.outer(_GAPS**2, gaps)
    combined: Array = by_regime + constants + np.multiply.outer(_SCALE**2, np.ones_like(gaps))
    return combined
