"""From a request to its best tiling."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from typing import Any, Literal, TypeAlias, get_args

from tiler import checking
from tiler.answer import Search, Tiling
from tiler.errors import Infeasible, InvalidRequest, ModelError, TilerError, unknown
from tiler.io.profile import with_profile
from tiler.request import KEYS, Request, parse_request
from tiler.search.exact import search_exactly
from tiler.search.grid import best_of_grid, grid_candidates
from tiler.search.task import Task
from tiler.solver.building import build, task_of
from tiler.solver.dropped_pins import dropped_pins
from tiler.solver.opt_in import refusal_with_offer, with_offer

Engine: TypeAlias = Literal["auto", "grid", "cpsat"]
CheckLevel: TypeAlias = Literal["none", "auto", "bounds", "full"]
Quick: TypeAlias = Callable[[Request], Tiling | None]

CACHE_SIZE = 4096
_ENGINES, _CHECK_LEVELS = get_args(Engine), get_args(CheckLevel)
_BY_GRID = Search("grid", "best_of_grid")


def solve(
    kernel: str | None = None,
    soc: str | None = None,
    shape: Sequence[int] | None = None,
    dtype: object = None,
    attrs: Mapping[str, Any] | None = None,
    *,
    max_cores: int | None = None,
    max_ub_bytes: int | None = None,
    pin: Mapping[str, int | Sequence[int]] | None = None,
    warm: float | None = None,
    in_model: bool | None = None,
    engine: Engine = "auto",
    check: CheckLevel = "none",
    store: str | PathLike[str] | None = None,
    label: str | None = None,
    profile: str | PathLike[str] | None = None,
    **misspelt: object,
) -> Tiling:
    """The best legal tiling; raises InvalidRequest or Infeasible. The first four are required.

    Args:
        kernel: Its name, as `tiler kernels` lists it or as a loaded file or folder gives it.
        soc: The chip, such as "Ascend910B2". See `tiler socs`.
        shape: Of the first input, unless the kernel says otherwise. `[]` is a scalar.
        dtype: Of the first input: a name such as "float16", or a NumPy dtype.
        attrs: The kernel's attrs, by name. Those that are left out take their defaults.
        max_cores: The most blocks to launch, as on a stream that has only some of the cores.
        max_ub_bytes: The most UB to use on each core.
        pin: For some of the kernel's choices, the value or the values that it may take.
        warm: The share of the input bytes that is already in L2, from 0 to 1, or True for all.
        in_model: Whether it runs among other operators, whose results fill L2 and slow its writes.
        engine: "grid" scores the model's candidates, "cpsat" searches the whole domain, and "auto"
            asks CP-SAT only if the grid has no answer.
        check: Replays the answer first. "bounds" checks its addresses and rules, "full" also its
            values, and "auto" is "full" where that is quick. A failure is a ModelError.
        store: An SQLite file or a URL of tuning results. Its measured winner is the answer, where
            it has one for this very request.
        label: The build whose winner to take, where the store has several.
        profile: A file of constants from `tiler calibrate`.
    """
    if isinstance(kernel, dict):
        raise InvalidRequest("kernel", "is a name; pass a request's keys as solve(**request)")
    if misspelt:
        raise unknown(
            "request", next(iter(misspelt)), (*KEYS, "engine", "check", "store", "profile")
        )
    request = {
        "kernel": kernel,
        "soc": soc,
        "shape": shape,
        "dtype": dtype,
        "attrs": attrs,
        "max_cores": max_cores,
        "max_ub_bytes": max_ub_bytes,
        "pin": pin,
        "warm": warm,
        "in_model": in_model,
    }
    return solve_request(parse_request(request), engine, check, store, label, profile)


def solve_many(
    requests: Iterable[Mapping[str, Any]],
    *,
    engine: Engine = "auto",
    check: CheckLevel = "none",
    store: str | PathLike[str] | None = None,
    label: str | None = None,
    profile: str | PathLike[str] | None = None,
) -> list[Tiling | TilerError]:
    """A Tiling or a TilerError for each request, in order.

    Each of `requests` is a dict of `solve`'s arguments from `kernel` to `in_model`. `engine`,
    `check`, `store`, `label` and `profile` are as for `solve`, and hold for all of them.
    """
    results: list[Tiling | TilerError] = []
    for keys in requests:
        try:
            results.append(solve_request(parse_request(keys), engine, check, store, label, profile))
        except TilerError as error:
            results.append(error.with_traceback(None))
    return results


def solve_request(
    request: Request,
    engine: Engine = "auto",
    check: CheckLevel = "none",
    store: str | PathLike[str] | None = None,
    label: str | None = None,
    profile: str | PathLike[str] | None = None,
    quick: Quick | None = None,
) -> Tiling:
    """`solve` for a parsed request. `quick` stands in for the grid's search."""
    if engine not in _ENGINES:
        raise unknown("engine", engine, _ENGINES)
    if check not in _CHECK_LEVELS:
        raise unknown("check", check, _CHECK_LEVELS)
    # Both are asked before the cache, so that it never hides a new profile or a new winner.
    if profile is not None:
        request = with_profile(request, profile)
    require_store_for_label(store, label)
    if store is not None:
        from tiler.solver.winners import measured_winner  # SQLAlchemy is slow to import

        if (winner := measured_winner(request, store, label)) is not None:
            try:
                return _checked_once(winner, "auto" if check == "none" else check)
            except ModelError as fault:
                return _noted(
                    _solve(request, engine, check, quick), f"the stored winner is not used: {fault}"
                )
    return _solve(request, engine, check, quick)


def require_known_label(store: str | PathLike[str] | None, label: str | None) -> None:
    """For a caller that may solve nothing, or much: a bad store or label fails once, and first."""
    require_store_for_label(store, label)
    if store is not None:
        from tiler.store.database import database  # SQLAlchemy is slow to import

        with database(store).transaction():
            pass
        if label is not None:
            database(store).require_label(label)


def require_store_for_label(store: object, label: str | None) -> None:
    if store is None and label is not None:
        raise InvalidRequest("label", "names results in a store, so it needs one")


@lru_cache(maxsize=CACHE_SIZE)
def _solve(request: Request, engine: Engine, check: CheckLevel, quick: Quick | None) -> Tiling:
    if engine == "cpsat":
        request.kernel.require_model("engine")
    tiling = None if engine == "cpsat" else (quick or grid_tiling)(request)
    if tiling is None:
        task = task_of(request)
        try:
            best, proved = search_exactly(task, best_of_grid(task) if engine == "cpsat" else None)
        except Infeasible as refusal:
            raise refusal_with_offer(request, refusal) from None
        if engine == "grid":
            raise Infeasible("the grid holds no tiling, but the engine 'auto' finds one")
        search = Search("cpsat", "optimal" if proved else "best_within_limit")
        tiling = with_offer(build(request, task, best.choices, search, best.cycles), best.cycles)
    if request.pin:
        tiling = _noted(tiling, *dropped_pins(request, tiling.choices))
    return tiling if check == "none" else checked(tiling, check)


def _noted(tiling: Tiling, *notes: str) -> Tiling:
    return replace(tiling, notes=(*tiling.notes, *notes)) if notes else tiling


def forget_answers() -> None:
    _solve.cache_clear()
    grid_tiling.cache_clear()


@lru_cache(maxsize=CACHE_SIZE)
def grid_tiling(request: Request) -> Tiling | None:
    """The grid's answer, unchecked, if it has one."""
    if request.kernel.by_simulation:
        best: Tiling = request.kernel.by_simulation.best(request)
        return best
    task = task_of(request)
    try:
        return _grid_tiling(request, task)
    except (Infeasible, ModelError):
        # The winner is built by running the model on plain ints, which shows up a model that acts
        # otherwise on symbols, say through `isinstance`. A real mistake is raised again.
        return _grid_tiling(request, task._replace(origin=None))


def _grid_tiling(request: Request, task: Task) -> Tiling | None:
    if (best := best_of_grid(task)) is None:
        return None
    return with_offer(build(request, task, best.choices, _BY_GRID, best.cycles), best.cycles)


def checked(tiling: Tiling, level: Literal["auto", "bounds", "full"] = "auto") -> Tiling:
    """One of our tilings with its verdict. One that fails is an error, never an answer."""
    if tiling.parsed.kernel.replay is None:
        return tiling
    verdict = checking.check(tiling, level)
    if not verdict.ok:
        raise ModelError(
            f"the model's tiling {tiling.choices} fails its check: {verdict.faults[0]}"
        )
    return replace(tiling, check=verdict)


_checked_once = lru_cache(maxsize=CACHE_SIZE)(checked)


def candidates(request: Request, limit: int) -> list[Tiling]:
    """The grid's cheapest distinct tilings, best first. None runs more risk than the first."""
    task = task_of(request)
    found = [
        build(request, task, c.choices, _BY_GRID, c.cycles) for c in grid_candidates(task, limit)
    ]
    return [tiling for tiling in found if tiling.cost.risk <= found[0].cost.risk]
