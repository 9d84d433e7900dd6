"""The quick search in NumPy: each stage of each branch, with an array element for each candidate.

Under pins or with few cores, `evolution.py` goes on from the best of a search in several stages.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import Int
from tiler.errors import InvalidRequest
from tiler.ir.arrays import Block, Column, Program, Run
from tiler.ir.expr import Expr, Scope
from tiler.ir.graph import Branch
from tiler.ir.node import INT64_MAX
from tiler.ir.operations import below, larger, smaller
from tiler.ir.walk import Copier, nodes_of
from tiler.search.direct import Unsuited, search_directly
from tiler.search.evolution import Effort, evolve
from tiler.search.graphs import graph_of, shared_graph
from tiler.search.stages import BEAM, Stage, may_take, stages_of
from tiler.search.task import Candidate, Task

MAX_CANDIDATES = 1 << 20
_BEAMS_UNDER_PINS = 96, 24  # after the first stage, and after later ones
_NEARBY = Effort(parents=16)  # with no pin, the best is near the best tries
_THOROUGH = Effort(children=3072, parents=128, generations=40, patience=8)
_COSTLY = 200  # for a cost of this many nodes, drop duplicate candidates before scoring
_FEW = 150  # below this, scoring duplicates is quicker than finding them
_REPEATS = 16  # the most tries that are taken to give one tiling
_RECORD = "cycles to beat"


class _Search(NamedTuple):
    """One stage as a program. `loops` says of each level whether it has a loop counter."""

    program: Program
    loops: list[bool]
    steps: list[str]
    choices: list[str]


class _Scored(NamedTuple):
    """The legal candidates of a stage."""

    cycles: Column
    identity: Any
    steps: list[Column]
    choices: list[Any]


class Goal(NamedTuple):
    """What a search is for: the `limit` cheapest candidates that cost `under` so many cycles."""

    pins: Mapping[str, Sequence[int]]
    limit: int = 1
    under: int = INT64_MAX
    few_cores: bool = False  # whether the request has fewer cores than the chip

    @classmethod
    def of(cls, task: Task, limit: int, under: int = INT64_MAX) -> "Goal":
        whole = task.whole_chip
        return cls(task.pins, limit, under, bool(whole and task.soc.cube_cores < whole.cube_cores))


def best_of_grid(task: Task, under: int = INT64_MAX) -> Candidate | None:
    """The cheapest legal candidate, if there is any that costs `under` so many cycles."""
    graph = shared_graph(task, waits=True)
    if graph is None:
        with suppress(Unsuited):
            return search_directly(task, under)
    found = search_branches(*(graph or graph_of(task)), Goal.of(task, 1, under))
    return found[0] if found and found[0].cycles < under else None


def grid_candidates(task: Task, limit: int) -> list[Candidate]:
    """Up to `limit` distinct legal candidates, cheapest first."""
    return search_branches(*graph_of(task), Goal.of(task, limit))


def search_branches(branches: list[Branch], sizes: dict[str, int], goal: Goal) -> list[Candidate]:
    """`sizes` are the values of the graph's parameters."""
    pins, limit, under, _ = goal
    # Pinned values are parameters too, so that other values need no new program.
    for name, values in pins.items():
        sizes = sizes | dict(zip(_labels(name, len(values)), values, strict=True))
    found: list[Candidate] = []
    with np.errstate(all="ignore"):  # an illegal candidate may overflow
        for branch in branches:
            if may_take(branch, pins):
                sizes[_RECORD] = min(found[-1].cycles, under) if len(found) == limit else under
                if len(branches) == 1 or _may_win(branch, sizes):
                    found = _cheapest(found + _search(branch, sizes, goal), limit)
    return found


def _labels(name: str, count: int) -> list[str]:
    return [f"pin.{name}[{place}]" for place in range(count)]


def _cheapest(found: list[Candidate], limit: int) -> list[Candidate]:
    if len(found) < 2:
        return found
    distinct = {tuple(candidate.choices.items()): candidate for candidate in found}
    return sorted(distinct.values(), key=attrgetter("cycles"))[:limit]


def _may_win(branch: Branch, sizes: Mapping[str, int]) -> bool:
    """By the rules and bounds on sizes alone, which spares most branches their search."""
    run = branch.cached("gate", lambda: _gate(branch)).start(sizes)
    return bool(run.next()[0] and run.next()[0] < sizes[_RECORD])


def _gate(branch: Branch) -> Program:
    copy = Copier(Scope())

    def on_sizes(values: Sequence[Int]) -> Iterator[Int]:
        return (copy(value) for value in values if type(value) is not Expr or value.is_of_sizes)

    legal = reduce(smaller, on_sizes([rule.holds for rule in branch.rules]), 1)
    least = reduce(larger, on_sizes(branch.lower_bounds), 0)
    return Program([Block([], [legal]), Block([], [least])])


def _search(branch: Branch, sizes: Mapping[str, int], goal: Goal) -> list[Candidate]:
    pins = tuple((name, len(each)) for name, each in goal.pins.items() if name not in branch.taken)
    searches = _searches_of(branch, pins, bounded=sizes[_RECORD] < INT64_MAX)
    if len(searches) == 1:
        scored = _run(searches[0], sizes, [])
        return _candidates(branch, searches[0], scored, goal.limit) if scored else []
    # An early stage scores its candidates with later choices at their first try, which may suit a
    # pin badly. So under pins, more candidates go on to the next stage.
    widths = _BEAMS_UNDER_PINS if pins else (BEAM, BEAM)
    found, kept = _through_stages(branch, searches, sizes, widths, goal.limit)
    effort = Effort() if pins else _NEARBY
    if pins and not kept:  # the pin is far from every first try
        effort = _THOROUGH if goal.limit == 1 else effort
        searches = _searches_of(branch, pins, merged=True)
        with suppress(InvalidRequest):  # too many candidates
            found, kept = _through_stages(branch, searches, sizes, widths, goal.limit)
    # With few cores each has a long share, and the tries for that lie far apart.
    if pins or goal.few_cores or not found:
        found += evolve(branch, sizes, goal.pins, kept, effort)
    return found


def _through_stages(
    branch: Branch,
    searches: list[_Search],
    sizes: Mapping[str, int],
    widths: tuple[int, int],
    limit: int,
) -> tuple[list[Candidate], dict[str, Column]]:
    """The best candidates, and the steps of the beam at the last stage that had any legal."""
    found: list[Candidate] = []
    kept: dict[str, Column] = {}
    for search in searches:
        if (scored := _run(search, sizes, list(kept.values()))) is None:
            break
        if search is searches[-1] or limit > 1:
            found += _candidates(branch, search, scored, limit)
        places = _best_places(scored, widths[bool(kept)], distinct=True)
        kept = {name: steps[places] for name, steps in zip(search.steps, scored.steps, strict=True)}
    return found, kept


def _candidates(branch: Branch, search: _Search, scored: _Scored, limit: int) -> list[Candidate]:
    found = []
    for place in _best_places(scored, limit * _REPEATS if limit > 1 else 1):
        choices = dict.fromkeys(branch.order, 0) | branch.taken
        for name, value in zip(search.choices, scored.choices, strict=True):
            choices[name] = int(value.item(place) if type(value) is np.ndarray else value)
        found.append(Candidate(scored.cycles.item(place), choices))
    return found


def _best_places(scored: _Scored, limit: int, *, distinct: bool = False) -> list[int]:
    if limit == 1:
        return [int(scored.cycles.argmin())]
    order = scored.cycles.argsort(kind="stable")
    if not distinct:
        return order[:limit].tolist()  # type: ignore[no-any-return]
    places: dict[tuple[int, int], int] = {}
    for place in order:
        identity = scored.identity.item(place) if type(scored.identity) is np.ndarray else 0
        places.setdefault((scored.cycles.item(place), identity), place)
        if len(places) == limit:
            break
    return list(places.values())


def _searches_of(
    branch: Branch,
    pins: tuple[tuple[str, int], ...],
    *,
    bounded: bool = False,
    merged: bool = False,
) -> list[_Search]:
    """`pins` are the pinned choices, each with the number of its values."""

    def make() -> list[_Search]:
        scope, labels = Scope(), {name: _labels(name, count) for name, count in pins}
        stages = stages_of(branch, labels, scope, merged=merged)
        staged = merged or len(stages) > 1
        made = [_compile(stage, bounded=bounded and not staged, staged=staged) for stage in stages]
        scope.nodes.clear()  # they point back at it, and would wait for a full collection
        return made

    return branch.cached((bounded, merged, pins), make)


def _compile(stage: Stage, *, bounded: bool, staged: bool) -> _Search:
    blocks, costly = [], len(nodes_of([stage.cycles])) > _COSTLY
    for level in stage.levels:
        tests = [*level.filters, *(holds for _, holds in level.rules)]
        for least in level.lower_bounds:
            if bounded and type(least) is Expr:
                tests.append(below(least, least.scope.parameter(_RECORD, 0, INT64_MAX)))
        if level.count is not None:
            blocks.append(Block([], [level.count]))
        fingerprint = level.fingerprint if costly and level.fingerprint is not None else 0
        blocks.append(Block(level.steps, [reduce(smaller, tests, 1), fingerprint]))
    steps, identity = (stage.steps, stage.identity) if staged else ([], 0)
    blocks.append(Block([], [stage.cycles, identity, *steps, *stage.choices.values()]))
    loops = [level.count is not None for level in stage.levels]
    return _Search(Program(blocks), loops, [step.label for step in steps], list(stage.choices))


def _run(search: _Search, sizes: Mapping[str, int], kept: list[Column]) -> _Scored | None:
    run, size = search.program.start(sizes), 1
    for depth, loops in enumerate(search.loops):
        steps = []
        if loops:
            steps = [_count(run, size)]
        elif depth:
            steps = kept
        size = len(steps[0]) if steps else size
        if not size:
            return None
        goes_on, fingerprints = run.next(*steps)
        if size > _FEW and type(fingerprints) is np.ndarray:
            goes_on = np.logical_and(goes_on, _first_of_each(fingerprints))
        if type(goes_on) is np.ndarray:
            if len(places := goes_on.nonzero()[0]) < size:
                run.select(places)
            size = len(places)
        elif not goes_on:
            size = 0
        if not size:
            return None
    cycles, identity, *values = run.next()
    if type(cycles) is not np.ndarray:
        cycles = np.full(size, cycles)
    return _Scored(cycles, identity, values[: len(search.steps)], values[len(search.steps) :])


def _count(run: Run, size: int) -> Column:
    """Repeats each candidate once for each pass of the next loop, and returns those passes."""
    (count,) = run.next()
    steps: Column
    if type(count) is np.ndarray:
        count = np.maximum(count, 0)
        ends = count.cumsum()
        _require_few(ends[-1])
        places = np.arange(size).repeat(count)
        steps = np.arange(len(places)) - (ends - count)[places]
    else:
        _require_few(size * count)
        places, steps = (_small_table if size * count < 4096 else _table)(size, max(count, 0))
    run.select(places)
    return steps


def _require_few(candidates: int) -> None:
    if candidates > MAX_CANDIDATES:
        raise InvalidRequest("pin", f"makes over {MAX_CANDIDATES} candidates; list fewer values")


def _table(rows: int, columns: int) -> tuple[Column, Column]:
    """The row and the column of each cell."""
    return np.divmod(np.arange(rows * columns), max(columns, 1))


_small_table = lru_cache(maxsize=256)(_table)


def _first_of_each(fingerprints: Column) -> NDArray[np.bool_]:
    """False for most repeats, found with a hash table since a sort would take too long."""
    bits = len(fingerprints).bit_length() + 2
    cells, places = (fingerprints >> (64 - bits)), np.arange(len(fingerprints))
    table = np.empty(1 << bits, np.intp)
    table[cells[::-1]] = places[::-1]
    first = table[cells]
    return (first >= places) | (fingerprints[first] != fingerprints)  # type: ignore[no-any-return]
