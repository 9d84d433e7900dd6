"""Simulated devices that differ from the cost model, and the best tiling on each.

Every device is the simulator with each constant moved by up to 30%, and 2% noise on each run. Its
family adds what the model has no term for.
"""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from benchmarks.tuning_baselines import random_search
from cost_models.fitting import with_constants
from tiler import TilerError, Tiling, solve
from tiler.machine.launch import Launch
from tiler.request import Request, parse_request
from tiler.search.graphs import graph_of
from tiler.solver import candidates, solve_request
from tiler.solver.building import task_of, tiling_at
from tiler.tuning.runners import simulated_time

MOVE, NOISE = 0.3, 0.02
Twist = Callable[[Tiling, float], float]  # a tiling and its simulated time -> the device's time
_TILE_SIZES = ("tile", "n_tile", "r_tile", "base_m", "base_n", "base_k")


def costly_cores(untuned: Tiling, draw: random.Random) -> Twist:
    """Each core costs enough to add 20 to 200% to the untuned time."""
    each_us = 0.2 * 10 ** draw.random() * untuned.cost.time_us / untuned.block_dim
    return lambda tiling, time_us: time_us + each_us * tiling.block_dim


def cliff(untuned: Tiling, draw: random.Random) -> Twist:
    """Some values of a tile size are 15 to 80% slower; three times in four, the untuned one."""
    name = draw.choice([name for name in _TILE_SIZES if name in untuned.choices])
    usual, factor, hits_untuned = (
        untuned.choices[name],
        draw.uniform(1.15, 1.8),
        draw.random() < 0.75,
    )
    while (is_slow := _slow_sizes(usual, draw))(usual) != hits_untuned:
        continue
    return lambda t, time_us: time_us * (factor if is_slow(t.choices[name]) else 1)


def _slow_sizes(usual: int, draw: random.Random) -> Callable[[int], bool]:
    edge, width = usual * 2 ** draw.uniform(-2, 1), 2 ** draw.uniform(0.3, 1.5)
    grain = 1 << max(usual.bit_length() - draw.randint(0, 5), 1)
    kinds: list[Callable[[int], bool]] = [
        lambda size: size > edge,
        lambda size: size < 2 * edge,
        lambda size: edge < size < edge * width,
        lambda size: size % grain == 0,
        lambda size: size % grain != 0,
    ]
    return draw.choice(kinds)


def slow_key(untuned: Tiling, draw: random.Random) -> Twist:
    """The untuned tiling key is 20 to 100% slower."""
    factor = draw.uniform(1.2, 2)
    return lambda t, time_us: time_us * (factor if t.tiling_key == untuned.tiling_key else 1)


def contention(untuned: Tiling, draw: random.Random) -> Twist:
    """Past some number of cores, time grows with their square."""
    knee, most = draw.uniform(0.2, 0.7) * untuned.block_dim, draw.uniform(0.2, 1)
    scale = most / (untuned.block_dim - knee) ** 2
    return lambda t, time_us: time_us * (1 + scale * max(t.block_dim - knee, 0) ** 2)


def slope(untuned: Tiling, draw: random.Random) -> Twist:
    """Time follows a power of one tile size, by 7 to 23% for each doubling or each halving."""
    name = draw.choice([name for name in _TILE_SIZES if name in untuned.choices])
    usual, power = untuned.choices[name], draw.choice((-1, 1)) * draw.uniform(0.1, 0.3)
    return lambda t, time_us: time_us * (t.choices[name] / usual) ** power


FAMILIES = {
    "constants": (),
    "cores": (costly_cores,),
    "cliff": (cliff,),
    "key": (slow_key,),
    "all three": (costly_cores, cliff, slow_key),
    "contention": (contention,),
    "slope": (slope,),
}


class Device:
    """One request on a device, which is drawn for the request `like`, by default that one."""

    def __init__(
        self, keys: dict[str, Any], family: str, seed: int, like: dict[str, Any] | None = None
    ) -> None:
        device = f"{seed} {family} {like or keys}"
        draw = random.Random(device)
        self._noise = random.Random(f"noise {seed} {family} {keys}")
        self.request = request = parse_request(keys)
        moved = {
            name: value * random.Random(f"{device} {name}").uniform(1 - MOVE, 1 + MOVE)
            for name, value in vars(request.soc.constants).items()
        }
        self._truth = request._replace(soc=with_constants(request.soc, moved))
        self._twists = [twist(solve(**like or keys), draw) for twist in FAMILIES[family]]
        self._times: dict[Launch, float] = {}

    def exact(self, tiling: Tiling) -> float:
        if tiling.launch not in self._times:
            time_us = simulated_time(tiling_at(self._truth, tiling.choices))
            self._times[tiling.launch] = self._twisted(tiling, time_us)
        return self._times[tiling.launch]

    def measure(self, tiling: Tiling) -> float:
        return self.exact(tiling) * self._noise.gauss(1, NOISE)

    def _twisted(self, tiling: Tiling, time_us: float) -> float:
        for twist in self._twists:
            time_us = twist(tiling, time_us)
        return time_us

    def _predicted(self, tiling: Tiling) -> float:
        return self._twisted(tiling, tiling.cost.time_us)

    def best(self) -> float:
        """A long search that knows the device, meets no noise, and finds its own candidates.

        It scores a broad set by the model with the device's twists and true constants, simulates
        the best, and searches round the leader twice. Whatever else was measured counts too.
        """
        # With no twist, the model's own favourites are where to look.
        found = _broad_set(self.request) if self._twists else candidates(self._truth, 150)
        found = sorted(found, key=self._predicted)[:300]
        found = _rebuilt(self._truth, [tiling.choices for tiling in found])
        for _ in range(3):
            leader = min(sorted(found, key=self._predicted)[:25], key=self.exact)
            found = [leader, *_around(self._truth, leader)]
        return min(self._times.values())


@cache
def tiling_keys(request: Request) -> list[int]:
    """Those that have a legal tiling, if the key is a choice. Some are taken only under a pin."""
    task = task_of(request)
    keys = {branch.taken.get("tiling_key") for branch in graph_of(task)[0]}
    allowed = (key for key in keys if key is not None and key in task.pins.get("tiling_key", keys))
    return sorted(key for key in allowed if _best(request, {"tiling_key": [key]}, 1))


@lru_cache(maxsize=2)
def _broad_set(request: Request) -> list[Tiling]:
    """Each tiling key on each number of cores, each tile size on a few, and random tilings."""
    untuned = solve_request(request)
    found = [*candidates(request, 150), *islice(random_search(request, 0), 100)]
    most = request.kernel.most_blocks(request.soc)
    for pin in [{"tiling_key": [key]} for key in tiling_keys(request)] or [{}]:
        for cores in range(1, most + 1):
            found += _best(request, pin | {"cores": [cores]}, 12)
    for name in untuned.choices.keys() & _TILE_SIZES:
        # A search under a size that cannot be legal is the slowest of all.
        grain = math.gcd(16, *(tiling.choices[name] for tiling in found))
        for size in (size for size in _sizes_near(untuned.choices[name]) if size % grain == 0):
            for cores in {untuned.block_dim, math.ceil(untuned.block_dim / 2)}:
                found += _best(request, {name: [size]}, 2, cores)
    return list({tiling.launch: tiling for tiling in found}.values())


def _around(request: Request, leader: Tiling) -> Iterator[Tiling]:
    choices = leader.choices
    moves = [{name: size} for name in choices for size in _sizes_near(choices[name])]
    yield from _rebuilt(request, [choices | move for move in moves])
    held = {name: [choices[name]] for name in choices.keys() & {"tiling_key", *_TILE_SIZES}}
    yield from _best(request, held, 12)
    yield from _best(request, held, 12, leader.block_dim)


def _sizes_near(size: int) -> set[int]:
    """Eight to each doubling, within a factor of 8, and those a power of two away."""
    sizes = {m << shift >> 3 for m in range(8, 16) for shift in range(size.bit_length() + 3)}
    sizes |= {size + sign * (1 << power) for power in range(size.bit_length()) for sign in (-1, 1)}
    return {near for near in sizes if size <= 8 * near <= 64 * size}


def _best(
    request: Request, pins: dict[str, list[int]], count: int, cores: int | None = None
) -> list[Tiling]:
    pin = tuple(sorted((name, tuple(values)) for name, values in pins.items()))
    found = candidates(request._replace(pin=pin, max_cores=cores), count)
    return _rebuilt(request, [tiling.choices for tiling in found])


def _rebuilt(request: Request, choices: list[dict[str, int]]) -> list[Tiling]:
    """Those that are legal, and meet no fault of the kernel which the untuned answer avoids."""
    tilings, risk = [], solve_request(request).cost.risk
    for each in choices:
        with suppress(TilerError):
            tilings.append(tiling_at(request, each))
    return [tiling for tiling in tilings if tiling.cost.risk <= risk]
