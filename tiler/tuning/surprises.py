"""What a device may do that the cost model has no term for, and how likely each is beforehand."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiler.tuning.columns import Array, Columns, is_tile_size
from tiler.tuning.pool import Pool

# What cores may cost beyond the model's figure: a time for each that is launched, or crowding,
# which slows a launch by its strength times the square of the cores past a knee.
_COSTS_US = np.geomspace(0.003, 300, 100)
_KNEES, _STRENGTHS = np.reshape(
    np.meshgrid(np.geomspace(2, 48, 10), np.geomspace(3e-5, 0.3, 30)), (2, -1)
)
# A row for each core effect, of which the first is none.
CORE_EFFECTS = np.array(
    [
        (0, 0, 0),
        *((cost, 0, 0) for cost in _COSTS_US),
        *((0, *crowding) for crowding in zip(_KNEES, _STRENGTHS, strict=True)),
    ]
)
# The mean and deviation of the log time that a slowdown adds.
SLOWDOWN, SLOWDOWN_DOUBT = 0.35, 0.25

_CORE_EFFECT_SHARES = 0.45, 0.35, 0.2  # of the prior: none, a cost for each core, crowding
_TILE_SHARE = 0.88  # of cliffs are in tile sizes, and the rest in other choices
_BRANCH_SHARE = 0.25  # of the prior, where there are several tiling keys or other branches


class Slowdown(NamedTuple):
    """Tilings are slower where a choice is inside `low` to `high`, or is a multiple of `low`."""

    choice: str
    where: Literal["inside", "multiple", "no multiple"]
    low: float
    high: float = math.inf

    def hits(self, values: Array) -> NDArray[np.bool_]:
        if self.where == "inside":
            return (self.low <= values) & (values <= self.high)
        hit: NDArray[np.bool_] = (values % self.low == 0) == (self.where == "multiple")
        return hit & (values > 0)


def with_core_effects(effects: Array, tilings: Columns) -> Array:
    """Log times, with a row for each of these CORE_EFFECTS and a column for each tiling."""
    cost_us, knee, strength = effects.T[:, :, None]
    crowding = 1 + strength * np.maximum(tilings.cores - knee, 0) ** 2
    log_times: Array = np.log((tilings.predicted_us + cost_us * tilings.cores) * crowding)
    return log_times


def core_effect_prior(pool: Pool) -> Array:
    """The prior chance of each of CORE_EFFECTS.

    A cost is near 0.3 us, or near what adds 50% to the untuned time. Crowding adds about as much.
    """
    cores, time_us = pool.start.block_dim, max(pool.start.cost.time_us, 1e-6)
    costs = _near(_COSTS_US, 0.3) + _near(_COSTS_US, 0.5 * time_us / cores) + 0.01
    crowdings = _near(_STRENGTHS * np.maximum(cores - _KNEES, 1e-3) ** 2, 0.5) + 0.001
    crowdings *= _KNEES  # knees are spaced geometrically, but all core counts are equally likely
    none, costly, crowded = _CORE_EFFECT_SHARES
    return np.array([none, *costly * costs / costs.sum(), *crowded * crowdings / crowdings.sum()])


def _near(values: Array, centre: float) -> Array:
    """A bell curve over the logarithms, whose deviation is a factor of 4."""
    return np.exp(-((np.log(values / centre) / 1.4) ** 2) / 2)


@lru_cache(maxsize=8)
def slowdown_prior(pool: Pool) -> dict[Slowdown, float]:
    """A slow tiling key, or a cliff in one choice. The weights sum to 1."""
    prior: dict[Slowdown, float] = defaultdict(float)
    start = pool.start.choices
    tiles = list(filter(is_tile_size, pool.varying_sizes))
    others = [name for name in pool.varying_sizes if name not in tiles]
    weights = {name: _TILE_SHARE / len(tiles) for name in tiles}
    weights |= {name: (1 - _TILE_SHARE) / len(others) for name in others}
    for name, weight in weights.items():
        values = np.array([tiling.choices.get(name, 0) for tiling in pool.opening])
        values = np.unique([*values, *pool.archive.values.get(name, ())])
        values = values[values > 0]
        for cliff, share in _cliffs(name, start.get(name) or values.max(initial=1), values):
            prior[cliff] += share * weight / sum(weights.values())
    for name, option in pool.varying_options:
        share = _BRANCH_SHARE / len(pool.varying_options)
        prior[Slowdown(name, "inside", option, option)] += share
        if option == start.get(name):  # if another is slow, the untuned answer does not suffer
            prior[Slowdown(name, "inside", option, option)] += _BRANCH_SHARE
    total = sum(prior.values())
    return {slowdown: weight / total for slowdown, weight in prior.items()}


def _cliffs(name: str, usual: int, values: Array) -> Iterator[tuple[Slowdown, float]]:
    """Cliffs within about three doublings of the `usual` value, which hit only some `values`.

    The shares sum to at most 1.
    """
    octave = math.floor(math.log2(max(usual, 1)))
    powers = [2.0**power for power in range(max(octave - 3, 0), octave + 3)]
    edges = [edge for p in powers for edge in (p - 0.5, p + 0.5, 1.2 * p, 1.45 * p, 1.7 * p)]
    alignments = [2**power for power in range(max(octave - 6, 1), octave + 2)]
    kinds = (
        (0.25, [Slowdown(name, "inside", edge) for edge in edges]),
        (0.22, [Slowdown(name, "inside", 1, edge) for edge in edges]),
        (0.23, [Slowdown(name, "inside", e, e * w) for e in edges[::2] for w in (1.3, 2, 3.5)]),
        (0.15, [Slowdown(name, "multiple", alignment) for alignment in alignments]),
        (0.15, [Slowdown(name, "no multiple", alignment) for alignment in alignments]),
    )
    for share, cliffs in kinds:
        parting = [cliff for cliff in cliffs if 0 < cliff.hits(values).sum() < len(values)]
        yield from ((cliff, share / len(parting)) for cliff in parting)
