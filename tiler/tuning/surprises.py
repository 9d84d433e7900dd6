"""What a device may do that the cost model has no term for, and how likely each is beforehand."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiler.tuning.features import Array, is_tile_size
from tiler.tuning.pool import Pool

# Microseconds that each launched core may cost beyond the model's figure.
CORE_COSTS_US = np.array([0, *np.geomspace(0.003, 300, 120)])
# The mean and deviation of the log time that a slowdown adds.
SLOWDOWN, SLOWDOWN_DOUBT = 0.3, 0.25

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


def core_cost_prior(pool: Pool) -> Array:
    """The prior chance of each of CORE_COSTS_US.

    Half is on zero. The rest is near 0.3 us, or near the cost that adds 50% to this request's time.
    """
    costs = np.log(CORE_COSTS_US[1:])
    centres = np.log([[0.3], [0.5 * max(pool.start.cost.time_us, 1e-6) / pool.start.block_dim]])
    density = np.exp(-(((costs - centres) / 1.4) ** 2) / 2).sum(0) + 0.01
    return np.array([0.5, *density / density.sum() / 2])


def slowdown_prior(pool: Pool) -> dict[Slowdown, float]:
    """A slow tiling key, or a cliff in one choice. The weights sum to 1."""
    prior: dict[Slowdown, float] = defaultdict(float)
    start = pool.start.choices
    weights = {name: 8 if is_tile_size(name) else 1 for name in pool.varying_sizes}
    for name, weight in weights.items():
        values = [value for tiling in pool.opening if (value := tiling.choices.get(name))]
        for cliff, share in _cliffs(name, start.get(name) or max(values, default=1)):
            prior[cliff] += share * weight / sum(weights.values())
    for name, option in pool.varying_options:
        share = _BRANCH_SHARE / len(pool.varying_options)
        prior[Slowdown(name, "inside", option, option)] += share
        if option == start.get(name):  # the only one whose slowness leaves something to gain
            prior[Slowdown(name, "inside", option, option)] += _BRANCH_SHARE
    total = sum(prior.values())
    return {slowdown: weight / total for slowdown, weight in prior.items()}


def _cliffs(name: str, usual: int) -> Iterator[tuple[Slowdown, float]]:
    """Cliffs within about three doublings of the `usual` value. The shares sum to 1."""
    octave = math.floor(math.log2(max(usual, 1)))
    powers = [2.0**power for power in range(max(octave - 3, 0), octave + 3)]
    edges = [edge for p in powers for edge in (p - 0.5, p + 0.5, 1.2 * p, 1.45 * p, 1.7 * p)]
    alignments = [2**power for power in range(max(octave - 6, 1), octave + 2)]
    kinds = (
        (0.3, [Slowdown(name, "inside", edge) for edge in edges]),
        (0.1, [Slowdown(name, "inside", 1, edge) for edge in edges]),
        (0.3, [Slowdown(name, "inside", e, e * w) for e in edges[::2] for w in (1.3, 2, 3.5)]),
        (0.15, [Slowdown(name, "multiple", alignment) for alignment in alignments]),
        (0.15, [Slowdown(name, "no multiple", alignment) for alignment in alignments]),
    )
    return ((cliff, share / len(cliffs)) for share, cliffs in kinds for cliff in cliffs)
