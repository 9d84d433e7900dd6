"""Asks the solver for the best way round the cliffs that a sampled device has."""

from collections.abc import Iterator, Sequence

import numpy as np

from tiler.answer import Tiling
from tiler.tuning.features import Features
from tiler.tuning.pool import Pool, rounded
from tiler.tuning.sampling import Devices

_DEVICES = 6  # that get a search, at each trial
_VALUES = 24  # of a choice, in one search


def detours(pool: Pool, devices: Devices, known: Sequence[Tiling]) -> Iterator[Tiling]:
    """For a few devices, tilings that avoid the cliffs which spoil the best of the `known`."""
    features = Features.of(pool, known)
    on_branches = np.array([each.choice not in pool.varying_sizes for each in devices.slowdowns])
    no_cliffs = devices._replace(size=devices.size * on_branches[devices.slowdown])
    favourites, searched = no_cliffs.log_times(features).argmin(1), 0
    # In a fixed shuffled order, since resampling leaves copies of a device side by side.
    for device in np.random.default_rng(0).permutation(len(favourites)):
        favourite = known[favourites[device]]
        allowed: dict[str, np.ndarray] = {}
        for index in devices.slowdown[device]:
            cliff = devices.slowdowns[index]
            value = favourite.choices.get(cliff.choice)
            if value and not on_branches[index] and cliff.hits(np.array(value)):
                values = allowed.get(cliff.choice, _by_distance(value))
                allowed[cliff.choice] = values[~cliff.hits(values)]
        if allowed:
            pins = {name: sorted(values[:_VALUES].tolist()) for name, values in allowed.items()}
            yield from pool.best_with(pool.branch_of(favourite) | pins, favourite.block_dim)
            if (searched := searched + 1) == _DEVICES:
                return


def _by_distance(value: int) -> np.ndarray:
    """Round values within a factor of 16, and those a power of two away, the nearest first."""
    round_values = (rounded(round(value * 2 ** (step / 8)), 4) for step in range(-32, 33))
    steps = [1 << power for power in range(max(value.bit_length() - 8, 0), value.bit_length())]
    values = {*round_values, *(value + sign * step for step in steps for sign in (-1, 1))}
    return np.array(sorted((v for v in values if v > 0), key=lambda v: max(v / value, value / v)))
