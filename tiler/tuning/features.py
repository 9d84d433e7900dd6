"""Tilings as the arrays that the tuner's statistics work on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiler.answer import Tiling
from tiler.tuning.columns import Array, Columns, is_tile_size
from tiler.tuning.pool import Pool

_REACH = 1.5  # doublings of a choice over which the model's error stays alike
_TWIN_GAP = 0.003  # predicted log times this close count as the same


class Features(NamedTuple):
    """A row for each tiling."""

    predicted_us: Array  # the geometric mean over the chips with moved constants
    cores: Array
    choices: dict[str, Array]  # 0 where a tiling's branch has no such choice
    sensitivities: Array  # how log time on each such chip differs from that mean
    coordinates: Array  # the choices, as a point for `similarity`

    @classmethod
    def of(cls, pool: Pool, tilings: Sequence[Tiling]) -> "Features":
        chosen = [tiling.choices for tiling in tilings]
        choices = {
            name: np.array([each.get(name, 0) for each in chosen], float)
            for name in pool.request.kernel.choices
        }
        predicted = np.array([max(tiling.cost.time_us, 1e-6) for tiling in tilings])
        moved = pool.plausible_shifts(tilings)
        shift = moved.mean(1)
        columns = [
            *(np.log2(1 + np.abs(choices[name])) / _REACH for name in pool.varying_sizes),
            *(choices[name] == option for name, option in pool.varying_options),
        ]
        return cls(
            predicted * np.exp(shift),
            np.array([tiling.block_dim for tiling in tilings], float),
            choices,
            (moved - shift[:, None]) / math.sqrt(moved.shape[1]),
            np.array(columns, float).reshape(len(columns), len(tilings)).T,
        )

    @property
    def columns(self) -> Columns:
        return Columns(self.predicted_us, self.cores, self.choices)

    def similarity(self, other: "Features") -> Array:
        """The correlation of two tilings' errors.

        It is the mean of two Matern kernels: one for errors that each choice causes alone, and one
        for errors that depend on all choices together.
        """
        gaps = np.abs(self.coordinates[:, None] - other.coordinates)
        each = _matern(gaps).mean(2) if gaps.shape[2] else 1
        similarity: Array = (each + _matern(np.linalg.norm(gaps, axis=2))) / 2
        return similarity

    def twins(self, other: "Features") -> NDArray[np.bool_]:
        """Pairs with the same cores, tile sizes and predicted time. They differ in a detail."""
        twins = np.abs(np.log(self.predicted_us[:, None] / other.predicted_us)) < _TWIN_GAP
        twins &= self.cores[:, None] == other.cores
        for name in self.choices:
            if is_tile_size(name) or name == "tiling_key":
                twins &= self.choices[name][:, None] == other.choices[name]
        return twins


def _matern(distance: Array) -> Array:
    return (1 + math.sqrt(3) * distance) * np.exp(-math.sqrt(3) * distance)
