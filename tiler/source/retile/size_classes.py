"""Chooses a plan for each class of sizes, and keeps it only if ragged sizes bear it out."""

import math
import random
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from statistics import geometric_mean
from typing import NamedTuple

from cost_models.ops import round_down
from cost_models.socs import LINE_BYTES
from tiler.errors import Infeasible
from tiler.machine.faults import Finding
from tiler.modelling.values import MAX_ELEMENTS
from tiler.source.case import Case
from tiler.source.host import HostFailed, Refused
from tiler.source.retile.family import reshaped
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.search import Searcher
from tiler.source.retile.trials import Trial

LEAST_GAIN = 1.02  # on average over a class. No size of it that was tried may lose.
_NO_LOSS, _NO_LOSS_WITH_WARM_CODE = 0.997, 0.99
_STEADY_SWING, _LEAST_SWINGING_GAIN = 0.05, 1.06
_SIZES_SCANNED, _MOST_NOVEL = 48, 5
_VALUES_UP_TO = 1 << 21  # elements; the plans of larger sizes differ only in counts of tiles
_SEARCHES_FOR_A_FAULT = 4  # in a row, after which it is taken to be the kernel's at any tiling
_MOST_HALVINGS, _WORTH_HALVING = 1, 1.06


class SizeClass(NamedTuple):
    """What the copy does from `least` to `most` elements. With no `plan`, what the original does.

    `gain` is the geometric mean of the simulated gain on the `sizes` that were run.
    """

    least: int
    most: int
    plan: Plan | None
    gain: float
    sizes: tuple[int, ...]
    cured: tuple[Finding, ...] = ()
    remaining: tuple[Finding, ...] = ()
    measured: bool = False


class Judge:
    """Settles the classes of one family, smallest first, each from the last one's plans."""

    def __init__(self, searcher: Searcher) -> None:
        self.searcher, self.family, self.trials = searcher, searcher.family, searcher.trials
        self._random = random.Random(0)
        self._starts: dict[Split, tuple[int, Plan]] = {}
        self._proven: set[Hashable] = set()
        self._unavoided: list[set[str]] = []  # the faults of each search since one found a plan

    def settle(self, least: int, most: int, halvings: int = _MOST_HALVINGS) -> list[SizeClass]:
        """One class, or its halves if no one plan suits it well. `least` is in whole rows."""
        row, line = self.family.row, LINE_BYTES // self.family.base.dtype.itemsize
        middle = max(round_down(math.isqrt(least * most) | 1, row), least)
        # A host that ignores alignment is at its best where every core's share is whole lines.
        lucky = round_down(most, math.lcm(row, line * self._own_cores(middle)))
        sizes = dict.fromkeys(
            n for n in (middle, least, round_down(most, row), lucky) if n >= least
        )
        crashes = self._crashes(sizes)
        if not (cases := list(self._accepted(sizes))):
            return [SizeClass(least, most, None, 1, (), remaining=crashes)]
        own = self._own(least, most, cases)
        kinds = {fault.kind for fault in own.remaining}
        if kinds and self._unavoided[-_SEARCHES_FOR_A_FAULT:] == [kinds] * _SEARCHES_FOR_A_FAULT:
            return [own._replace(remaining=own.remaining + crashes)]
        found, within_reach = self._best_class(least, most, cases)
        self._unavoided = (
            [] if found.plan or within_reach == math.inf else [*self._unavoided, kinds]
        )
        whole = found._replace(remaining=found.remaining + crashes)
        is_near = found.cured or within_reach < _WORTH_HALVING * found.gain
        if is_near or not halvings or middle + row > most:
            return [whole]
        ends = (least, middle + row - 1), (middle + row, most)
        halves = [each for a, b in ends for each in self.settle(a, b, halvings - 1)]
        is_worse = geometric_mean(each.gain for each in halves) < found.gain
        return (
            [whole]
            if is_worse and not any(each.remaining or each.cured for each in halves)
            else halves
        )

    def extended(self, last: SizeClass, most: int) -> SizeClass | None:
        """The sizes from `last` up to `most` with its plan. They are too slow to search."""
        least = last.most + 1
        cases = list(self._accepted(dict.fromkeys((least + self.family.row, 3 * least))))
        if last.plan is None or not cases:
            return None
        with suppress(Refused, Infeasible):
            self.searcher.tiled(self.family.at(most), last.plan)
            found = self._held(least, least, last.plan, cases)
            return found and found._replace(most=MAX_ELEMENTS if found.cured else most)
        return None

    def settle_case(self, case: Case, plan: Plan | None = None) -> SizeClass:
        """The class of one size. A `plan` that has been measured need not win in simulation."""
        size = case.leading.elements
        try:
            self.searcher.operator.tile(case)
        except HostFailed as failure:
            return SizeClass(size, size, None, 1, (), remaining=(failure.fault(),))
        if plan is None:
            return self._best_class(size, size, [case])[0]
        return self._held(size, size, plan, [case], measured=True) or self._own(size, size, [case])

    def _best_class(self, least: int, most: int, cases: list[Case]) -> tuple[SizeClass, float]:
        """And the best plan's gain at the size that was searched, infinite if it avoids a fault."""
        searcher, within_reach = self.searcher, 1.0
        # A fault that a plan can avoid matters more than the time.
        case = next((case for case in cases if self._own_trial(case).faults), cases[0])
        own = searcher.score(case, searcher.own)

        def gains(plan: Plan) -> bool:
            faults, time_us = searcher.score(case, plan)
            return (faults, time_us * LEAST_GAIN) < own

        for plan in self._plans(case):
            faults, time_us = searcher.score(case, plan)
            if gains(plan):
                within_reach = max(within_reach, math.inf if faults < own[0] else own[1] / time_us)
                # The best plan at the middle of a class may have too few cores for its end.
                for tried in (plan, *(searcher.with_more_cores(plan) if least < most else ())):
                    if found := self._held(least, most, tried, cases):
                        return found, within_reach
            elif plan.split != Split.HOST and not faults and not gains(searcher.first_guess(case)):
                break  # the host's own splits are among those that the derived model has tried
        return self._own(least, most, cases), within_reach

    def _plans(self, case: Case) -> Iterator[Plan]:
        """The best plan of each split, the fastest first. The host's is searched only if needed."""
        searcher, size = self.searcher, case.leading.elements

        def best(split: Split) -> Plan:
            starts = [searcher.first_guess(case)._replace(split=split)]
            if split in self._starts:
                before, last = self._starts[split]
                cores = round(last.cores * math.sqrt(size / before))
                starts.insert(0, last._replace(cores=min(max(cores, 1), searcher.own.cores)))
            start = min(starts, key=lambda plan: searcher.score(case, plan))
            self._starts[split] = size, (plan := searcher.best(case, start))
            return plan

        derived = []
        if Split.ALIGNED in searcher.splits:
            derived = [aligned := best(Split.ALIGNED), aligned._replace(split=Split.EVEN)]
            if searcher.score(case, aligned)[0]:
                derived[1] = best(Split.EVEN)
            # Where the two tie, the aligned one has the same speed at every size.
            costs = [searcher.score(case, plan) for plan in derived]
            yield from derived[:: -1 if (costs[1][0], costs[1][1] * 1.01) < costs[0] else 1]
        if Split.HOST in searcher.splits:
            yield best(Split.HOST)

    def _held(
        self, least: int, most: int, plan: Plan, cases: list[Case], measured: bool = False
    ) -> SizeClass | None:
        """The class with `plan`, unless it brings in a fault, changes an output or loses."""
        pairs: list[tuple[Trial, Trial]] = []
        novel = self._novel(least, most, plan) if least < most else {}
        tried = [*cases, *novel.values()]
        must_not_lose = not measured and not any(self._own_trial(case).faults for case in tried)
        for case in tried:
            try:
                ours = self.trials.trial(case, self.searcher.tiled(case, plan))
            except (Refused, Infeasible):
                return None
            pairs.append((ours, own := self._own_trial(case)))
            if ours.brings_in(own) or (must_not_lose and _loses(ours, own)):
                return None
        cured = [
            f for ours, own in pairs if ours.cures(own) for f in own.faults if f not in ours.faults
        ]
        remaining = [fault for ours, _ in pairs for fault in ours.faults]
        gains = [own.time_us / ours.time_us for ours, own in pairs if not own.faults] or [1]
        gain = geometric_mean(gains)
        if not cured and (remaining or (not measured and not is_clear_gain(gains))):
            return None
        for case in (cases[0], *novel.values()):
            if case.elements <= _VALUES_UP_TO >> (0 if case is cases[0] else 3):
                own_tiled = self.searcher.operator.tile(case)
                if not self.trials.computes_the_same(
                    case, self.searcher.tiled(case, plan), own_tiled
                ):
                    return None
        self._proven.update(novel if not cured else ())
        sizes = tuple(case.leading.elements for case in tried)
        return SizeClass(least, most, plan, gain, sizes, tuple(cured), tuple(remaining), measured)

    def _own(self, least: int, most: int, cases: list[Case]) -> SizeClass:
        faults = tuple(fault for case in cases for fault in self._own_trial(case).faults)
        sizes = tuple(case.leading.elements for case in cases)
        return SizeClass(least, most, None, 1, sizes, remaining=faults)

    def _own_trial(self, case: Case) -> Trial:
        return self.trials.trial(case, self.searcher.operator.tile(case))

    def _own_cores(self, size: int) -> int:
        with suppress(Refused):
            return max(self.searcher.operator.tile(self.family.at(size)).launch.block_dim, 1)
        return 1

    def _crashes(self, sizes: Iterable[int]) -> tuple[Finding, ...]:
        """The host's first crash or hang at `sizes`, if it has one."""
        for size in sizes:
            try:
                self.searcher.operator.tile(self.family.at(size))
            except HostFailed as failure:
                return (failure.fault(),)
            except Refused:
                continue
        return ()

    def _accepted(self, sizes: Iterable[int]) -> Iterator[Case]:
        for size in sizes:
            with suppress(Refused):
                self.searcher.operator.tile(case := self.family.at(size))
                yield case

    def _novel(self, least: int, most: int, plan: Plan) -> dict[Hashable, Case]:
        """Cases at which the tiling takes a form that has not been run, such as an empty tail.

        Tiling is so much quicker than running that many sizes can be looked at for these.
        """
        novel: dict[Hashable, Case] = {}
        for case in self._accepted(dict.fromkeys(self._awkward_sizes(least, most, plan))):
            if self.family.flat and case.leading.elements % 6 == 0:
                case = reshaped(case, (2, 3, case.leading.elements // 6))
            try:
                form = self._form(case, plan)
            except (Refused, Infeasible):
                return {None: case}
            if form not in self._proven and len(novel) < _MOST_NOVEL:
                novel.setdefault(form, case)
        return novel

    def _awkward_sizes(self, least: int, most: int, plan: Plan) -> Iterator[int]:
        """Ragged sizes, and those next to a multiple of a line, a tile or a core's share."""
        grains = {1, LINE_BYTES // self.family.base.dtype.itemsize}
        for probe in (plan, self.searcher.own):
            with suppress(Refused, Infeasible):
                cores, numbers = self._numbers(self.family.at(most), probe)
                grains |= {n * k for n in numbers for k in (1, cores) if 1 < n * k < most}
        for _ in range(_SIZES_SCANNED):
            size = self._random.randint(least, most)
            size = round_down(size, self._random.choice(sorted(grains)))
            size += self._random.choice((-1, 0, 0, 1, 32)) * self.family.row
            if least <= size <= most:
                yield size

    def _numbers(self, case: Case, plan: Plan) -> tuple[int, list[int]]:
        """The cores, and the whole numbers in the struct."""
        launch = self.searcher.tiled(case, plan).launch
        struct = self.searcher.operator.struct(case, launch)
        values = struct.flatten(struct.unpack(launch.data))
        return launch.block_dim, [value for value in values if isinstance(value, int)]

    def _form(self, case: Case, plan: Plan) -> Hashable:
        """Which fields are 0, 1 or equal, and whether the end of the tensor is ragged."""
        size, (cores, numbers) = case.leading.elements, self._numbers(case, plan)
        keys = [self.searcher.tiled(case, p).launch.tiling_key for p in (plan, self.searcher.own)]
        equal = [min(number, 2) if number < 2 else -numbers.index(number) - 1 for number in numbers]
        edges = [size * case.dtype.itemsize % 32 == 0, cores == 1]
        if plan.split != Split.HOST and self.searcher.derived:
            known = self.searcher.derived.values(size, plan)
            edges += [known["small"] % known["tile"] == 0, known["small"] <= known["block"]]
        return plan.split, *keys, *equal, *edges


def is_clear_gain(gains: list[float]) -> bool:
    """A small gain that swings from size to size is a loss at some size that was not run."""
    is_steady = max(gains) - min(gains) <= _STEADY_SWING
    return geometric_mean(gains) >= (LEAST_GAIN if is_steady else _LEAST_SWINGING_GAIN)


def _loses(ours: Trial, own: Trial) -> bool:
    return (
        own.time_us < _NO_LOSS * ours.time_us
        or own.warm_code_us < _NO_LOSS_WITH_WARM_CODE * ours.warm_code_us
    )
