"""Predicted time against one choice, with every other choice made anew at each value."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tiler.answer import Tiling
from tiler.errors import TilerError
from tiler.request import Request
from tiler.search.domains import domains_at
from tiler.search.grid import best_of_grid, grid_candidates
from tiler.solver.building import task_of, tiling_at

MAX_POINTS = 80
CURVE_SECONDS = 1.0  # of CPU, which only a slow model or long lists of pins use up
_RUNNERS_UP = 24


@dataclass(frozen=True)
class CurvePoint:
    value: int
    time_us: float
    bound_by: str


@dataclass(frozen=True)
class Curve:
    """`key` is the part of a request that selects a point, such as `pin.tile` or `max_cores`.

    Values at which the quick search finds no tiling are left out. A curve is not `complete` if
    its time ran out before the values farthest from `chosen` were tried.
    """

    key: str
    chosen: int
    points: list[CurvePoint]
    complete: bool


def cores_curve(tiling: Tiling) -> Curve:
    """Against the choice `cores`, or against `max_cores` for a model that has no such choice."""
    if "cores" in tiling.choices:
        return choice_curve(tiling, "cores")
    request, soc = tiling.parsed, tiling.parsed.soc
    most = soc.cube_cores if request.kernel.on_cube_cores else soc.vector_cores
    limits = range(1, most + 1)
    return _curve(
        tiling, "max_cores", tiling.block_dim, limits, lambda n: request._replace(max_cores=n)
    )


def choice_curve(tiling: Tiling, name: str) -> Curve:
    request, chosen = tiling.parsed, tiling.choices[name]
    free = request._replace(pin=tuple(pin for pin in request.pin if pin[0] != name))
    values = domains_at(task_of(request), tiling.choices).values(name)
    if len(values) > MAX_POINTS:
        # Under a rule such as divisibility few round values are legal, so also take the values of
        # the search's best candidates.
        tried = {c.choices.get(name, chosen) for c in grid_candidates(task_of(free), _RUNNERS_UP)}
        centre = max(tried | {chosen})
        ladder = {step << shift >> 1 for step in (2, 3) for shift in range(62)}
        near = {value for value in ladder if min(chosen, centre // 32) <= value <= centre * 16}
        values = [value for value in near | tried if value in values]
    return _curve(
        tiling,
        f"pin.{name}",
        chosen,
        values,
        lambda value: free._replace(pin=(*free.pin, (name, (value,)))),
    )


def tile_choice(tiling: Tiling) -> str | None:
    """The choice that stands best for the tile's size: `tile`, else the largest that sizes one."""
    if "tile" in tiling.choices:
        return "tile"
    about = tiling.parsed.kernel.choices
    domains = domains_at(task_of(tiling.parsed), tiling.choices)

    def rank(name: str) -> tuple[int, ...]:
        by_name = name.endswith("tile") or name.startswith("base")  # the cube's word for it
        about_a_tile = by_name or "tile" in about.get(name, "")
        return len(domains.values(name)) > 1, by_name, about_a_tile, tiling.choices[name]

    return max(
        (n for n in tiling.choices if n not in ("cores", "tiling_key")), key=rank, default=None
    )


def _curve(
    tiling: Tiling, key: str, chosen: int, values: Iterable[int], at: Callable[[int], Request]
) -> Curve:
    found, deadline = {chosen: tiling}, time.thread_time() + CURVE_SECONDS
    left = sorted(set(values) - {chosen}, key=lambda value: -abs(value - chosen))[-MAX_POINTS:]
    while left and time.thread_time() < deadline:
        value = left.pop()
        if (best := _quick_best(at(value))) is not None:
            found[value] = best
    points = [CurvePoint(v, t.cost.time_us, t.cost.bound_by) for v, t in sorted(found.items())]
    return Curve(key, chosen, points, complete=not left)


def _quick_best(request: Request) -> Tiling | None:
    """Not `solve_request`, which would explain each refusal with CP-SAT and flood its cache."""
    try:
        best = best_of_grid(task_of(request))
        return None if best is None else tiling_at(request, best.choices)
    except TilerError:
        return None
