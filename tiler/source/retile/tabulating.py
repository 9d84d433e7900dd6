"""Makes the tables of plans. It loads the operator, so it runs in a child process."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from cost_models.ops import round_up
from tiler.errors import Infeasible, TilerError
from tiler.machine.launch import Launch
from tiler.source.case import Case
from tiler.source.host import HostFailed, Refused
from tiler.source.operator import Operator, open_operator
from tiler.source.recording import TooLong
from tiler.source.retile.family import Family, family_of
from tiler.source.retile.header import Table
from tiler.source.retile.likeliest import likeliest_searcher
from tiler.source.retile.membership import membership_test
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.search import Allowed, Searcher
from tiler.source.retile.size_classes import Judge
from tiler.source.retile.vetting import SizeClass

# Each class is an octave, since the best number of cores grows only with the root of the size.
_FIRST_SIZES = (1, *(1 << power for power in range(9, 23)), 1 << 24)
_LARGEST_BYTES = (1 << 31) - 1  # past this, kernels' 32-bit offsets begin to overflow
# Past so many elements, the search ends at a class that gains nothing and takes so long, both in
# seconds and as a share of its time.
_FEW, _SECONDS_IN_VAIN, _SHARE_IN_VAIN = 1 << 13, 1.5, 0.05
_SHARE_TO_FINISH = 0.2  # more time, to review doubtful classes and to extend the last


class Source(NamedTuple):
    """The arguments of `open_operator`."""

    folder: str
    soc: str
    name: str | None
    root: str | None


class Wanted(NamedTuple):
    """A request of the user's, with the plan that a study measured as its best, if one did."""

    request: Mapping[str, Any]
    measured: Plan | None = None


class Tabulated(NamedTuple):
    """`launches` are what the copy must give. `notes` say what was left out, and why."""

    table: Table
    launches: list[tuple[Case, Plan | None, Launch]]
    notes: list[str]
    ignores_the_chip: bool


def all_sizes(source: Source, combination: int, allowed: Allowed, seconds: float) -> Tabulated:
    """For one combination of dtypes. Large sizes are left out once `seconds` of CPU are spent."""
    started = time.process_time()
    searcher = likeliest_searcher(open_operator(*source), combination, allowed)
    family, judge = searcher.family, Judge(searcher)
    if family.has_an_empty_tensor:
        raise Infeasible("each guess at a request has an empty tensor; give yours in --requests")
    body, classes, notes = membership_test(family, one_size=False), [], []
    left = seconds - (time.process_time() - started)  # the guesses of a slow kernel take long
    settled = list(_settled(judge, max(left, seconds / 2)))
    searcher.trials.deadline = time.process_time() + _SHARE_TO_FINISH * seconds
    for each in settled:
        try:
            classes += judge.reviewed(each)
        except TooLong:
            classes.append(each._replace(plan=None, gain=1))
            notes.append(
                f"{family}: some plans were left out, being too slow to check in --seconds"
            )
    if (reached := classes[-1].most if classes else 0) + 1 < _FIRST_SIZES[-1]:
        notes.append(f"{family}: sizes past {reached:,} are too slow to search in --seconds")
    else:
        widest = max(tensor.dtype.itemsize for tensor in family.base.tensors())
        with suppress(TooLong):
            classes += filter(None, [judge.extended(classes[-1], _LARGEST_BYTES // widest)])
    if not family.flat:
        notes.append(f"{family}: other shapes keep the operator's tiling; give yours in --requests")
    cases = [(family.at(size), each.plan) for each in classes for size in each.sizes]
    return _tabulated(searcher, str(family), body, classes, cases, notes)


def _settled(judge: Judge, seconds: float) -> Iterator[SizeClass]:
    """From the smallest sizes up, for as long as the time lasts."""
    judge.searcher.trials.deadline = time.process_time() + seconds
    firsts = sorted({round_up(size, judge.family.row) for size in _FIRST_SIZES})
    had_a_plan = False
    with suppress(TooLong):
        for least, following in pairwise(firsts):
            started = time.process_time()
            yield from (classes := judge.settle(least, following - 1))
            took, has_a_plan = time.process_time() - started, any(each.plan for each in classes)
            is_slow = least > _FEW and took > max(_SECONDS_IN_VAIN, _SHARE_IN_VAIN * seconds)
            if is_slow and not (has_a_plan or had_a_plan):
                return  # each larger class would take twice as long, and gain no more
            had_a_plan = has_a_plan


def given_sizes(
    source: Source, wanted: Sequence[Wanted], allowed: Allowed
) -> Iterator[Tabulated | TilerError]:
    """A table for each family among the requests, and an error for each that can have none."""
    operator = open_operator(*source)
    groups: dict[Family, dict[int, tuple[Case, Plan | None]]] = {}
    for request, measured in wanted:
        try:
            case = operator.parse(request)
            with suppress(HostFailed):  # a crash is a fault to report
                operator.tile(case)
        except Refused as refusal:
            yield TilerError(f"{list(request.get('shape') or ())}: {refusal}")
            continue
        family = next((f for f in groups if f.holds(case)), None) or family_of(operator, case)
        sizes = groups.setdefault(family, {})
        if measured or case.leading.elements not in sizes:
            sizes[case.leading.elements] = case, measured
    for family, sizes in groups.items():
        try:
            yield _table_of_given(family, [sizes[size] for size in sorted(sizes)], allowed)
        except Infeasible as reason:
            yield TilerError(f"{family}: {reason}")


def _table_of_given(
    family: Family, given: list[tuple[Case, Plan | None]], allowed: Allowed
) -> Tabulated:
    """With a class for each size. The plan beside a case is its measured winner."""
    body = membership_test(family, one_size=not family.flat and len(given) == 1)
    searcher = Searcher(family, *allowed)
    judge, classes, cases, notes = Judge(searcher), [], [], []
    for case, measured in given:
        if measured and measured.split not in allowed.splits:
            notes.append(f"{case}: the measured winner is left out, since it needs a smaller chip")
            continue
        try:
            classes.append(found := judge.settle_case(case, measured))
        except TooLong as error:
            notes.append(f"{case} keeps the operator's tiling: {error}")
            continue
        cases.append((case, found.plan))
        if measured and not found.plan:
            notes.append(f"{case}: the measured winner is left out, since it fails its check")
    return _tabulated(searcher, str(family), body, classes, cases, notes)


def joined(results: Iterable[Tabulated | TilerError]) -> list[Tabulated | TilerError]:
    """With one table for a family whose sizes several processes have shared."""
    merged: list[Tabulated | TilerError] = []
    places: dict[object, int] = {}
    for result in results:
        family = _family_key(result.table) if isinstance(result, Tabulated) else str(result)
        if (place := places.setdefault(family, len(merged))) == len(merged):
            merged.append(result)
        elif isinstance(first := merged[place], Tabulated) and isinstance(result, Tabulated):
            # Two shapes of one size may both have been searched. The first one's plan stands.
            classes = {each.least: each for each in (*result.table.classes, *first.table.classes)}
            taken = {each.least for each in first.table.classes}
            table = first.table._replace(
                classes=[classes[size] for size in sorted(classes)],
                own_keys=sorted({*first.table.own_keys, *result.table.own_keys}),
                shown_keys=sorted({*first.table.shown_keys, *result.table.shown_keys}),
            )
            more = [each for each in result.launches if each[0].leading.elements not in taken]
            ignores = first.ignores_the_chip and result.ignores_the_chip
            merged[place] = Tabulated(
                table, first.launches + more, first.notes + result.notes, ignores
            )
    return merged


def _family_key(table: Table) -> object:
    derived = table.derived
    return *table.membership, derived and (
        derived.sizes,
        derived.row,
        derived.workspace,
        *derived.written.items(),
    )


def differing(
    source: Source, launches: Sequence[tuple[Case, Plan | None, Launch]]
) -> list[Plan | None]:
    """The plans for which the copy in `source` does not give the launch that was chosen.

    The smallest pretended chip goes first, to show up a host that remembers the first one it sees.
    """

    def pretended_chip(entry: tuple[Case, Plan | None, Launch]) -> tuple[float, ...]:
        plan = entry[1]
        return plan[1:] if plan and plan.split == Split.HOST else (math.inf,)

    copy, found = Operator(*source), []
    for case, plan, launch in sorted(launches, key=pretended_chip):
        with suppress(Refused):
            if copy.tile(case).launch == launch:
                continue
        found.append(plan)
    return found


def _tabulated(
    searcher: Searcher,
    name: str,
    body: list[str],
    classes: list[SizeClass],
    cases: list[tuple[Case, Plan | None]],
    notes: list[str],
) -> Tabulated:
    launches, searcher.trials.deadline = [], math.inf
    for case, plan in cases:
        with suppress(TilerError):
            launches.append((case, plan, searcher.tiled(case, plan or searcher.own).launch))
    if searcher.why_underived:
        notes = [*notes, f"{name}: no model could be derived: {searcher.why_underived}"]
    own_keys, shown_keys = set(), set()
    for case, plan, launch in launches:
        if plan and plan.split == Split.HOST:
            shown_keys.add(launch.tiling_key)
        elif plan:
            own_keys.add(searcher.operator.tile(case).launch.tiling_key)
    table = Table(name, body, searcher.derived, classes, sorted(own_keys), sorted(shown_keys))
    return Tabulated(table, launches, notes, _ignores_the_chip(searcher, [c for c, _ in cases]))


def _ignores_the_chip(searcher: Searcher, cases: list[Case]) -> bool:
    """A small case fits any chip, so a large one is tried too."""
    own, smaller = searcher.own, Plan(Split.HOST, 2, searcher.own.ub_bytes // 2)
    with suppress(TilerError):
        cases = (
            [*cases, searcher.family.at(_FIRST_SIZES[-1])] if searcher.family.base.shape else cases
        )
    return all(searcher.launch(case, smaller) == searcher.launch(case, own) for case in cases)
