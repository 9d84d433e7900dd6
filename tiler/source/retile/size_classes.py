"""Chooses a plan for each class of sizes, and keeps it only if ragged sizes bear it out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from statistics import geometric_mean
from typing import NamedTuple

from cost_models.socs import BLOCK_BYTES
from tiler.errors import Infeasible
from tiler.machine.faults import Finding
from tiler.modelling.values import MAX_ELEMENTS
from tiler.source.case import Case
from tiler.source.host import HostFailed, Refused
from tiler.source.retile import confining
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.samples import Samples
from tiler.source.retile.search import Searcher
from tiler.source.retile.trials import Trial, may_stay

LEAST_GAIN = 1.02  # on average over a class. No size of it that was tried may lose.
_NO_LOSS, _NO_LOSS_WITH_WARM_CODE = 0.997, 0.99
_STEADY_SWING, _LEAST_SWINGING_GAIN = 0.05, 1.06
_SAFE_GAIN, _MORE_SIZES = 1.05, 8  # a plan that gains less at some size is run at so many more
_VALUES_UP_TO = 1 << 21  # elements; the plans of larger sizes differ only in counts of tiles
_SEARCHES_FOR_A_FAULT = 4  # in a row, after which it is taken to be the kernel's at any tiling
_MOST_HALVINGS, _WORTH_HALVING = 1, 1.06


class SizeClass(NamedTuple):
    """What the copy does from `least` to `most` elements. With no `plan`, what the original does.

    `gain` is the geometric mean of the simulated gain on the `sizes` that were run. A plan that
    avoids a fault may be `slower` where the original has none. If there are `remainders`, the plan
    is only for the sizes that leave one of them when divided by `confining.PERIOD`.
    """

    least: int
    most: int
    plan: Plan | None
    gain: float
    sizes: tuple[int, ...]
    cured: tuple[Finding, ...] = ()
    remaining: tuple[Finding, ...] = ()
    measured: bool = False
    slower: bool = False
    remainders: frozenset[int] = frozenset()


class _Pair(NamedTuple):
    case: Case
    ours: Trial
    own: Trial

    @property
    def gain(self) -> float:
        return self.own.time_us / self.ours.time_us

    @property
    def is_comparable(self) -> bool:
        """Whether both give the same outputs, so that only the time tells them apart."""
        return self.ours.keeps_the_faults_of(self.own)

    @property
    def loses(self) -> bool:
        warm_gain = self.own.warm_code_us / self.ours.warm_code_us
        return self.is_comparable and (self.gain < _NO_LOSS or warm_gain < _NO_LOSS_WITH_WARM_CODE)


class Judge:
    """Settles the classes of one family, smallest first, each from the last one's plans."""

    def __init__(self, searcher: Searcher) -> None:
        self.searcher, self.family, self.trials = searcher, searcher.family, searcher.trials
        self._samples = Samples(searcher)
        self._starts: dict[Split, tuple[int, Plan]] = {}
        self._unavoided: list[set[str]] = []  # the faults of each search since one found a plan

    def settle(self, least: int, most: int, halvings: int = _MOST_HALVINGS) -> list[SizeClass]:
        """One class, or its parts if no one plan suits it well. `least` is in whole rows."""
        sizes = self._samples.usual(least, most)
        crashes, second_half = self._crashes(sizes), sizes[0] + self.family.row
        if not (cases := list(self._samples.accepted(sizes))):
            return [SizeClass(least, most, None, 1, (), remaining=crashes)]
        own = self._own(least, most, cases)
        kinds = {fault.kind for fault in own.remaining if not may_stay(fault)}
        if kinds and self._unavoided[-_SEARCHES_FOR_A_FAULT:] == [kinds] * _SEARCHES_FOR_A_FAULT:
            return [own._replace(remaining=own.remaining + crashes)]
        found, within_reach = self._best_class(least, most, cases)
        self._unavoided = (
            [] if found.plan or within_reach == math.inf else [*self._unavoided, kinds]
        )
        whole = found._replace(remaining=found.remaining + crashes)
        if whole.slower:
            return self._confined(whole, halvings)
        is_near = found.cured or within_reach < _WORTH_HALVING * found.gain
        if is_near or halvings < 1 or second_half > most:
            return [whole]
        halves = self._parts(whole, second_half, halvings)
        is_worse = geometric_mean(each.gain for each in halves) < found.gain
        return [whole] if is_worse and not any(each.cured for each in halves) else halves

    def extended(self, last: SizeClass, most: int) -> SizeClass | None:
        """The sizes from `last` up to `most` with its plan. They are too slow to search."""
        least = last.most + 1
        cases = list(self._samples.accepted((least + self.family.row, 3 * least)))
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

    def _parts(self, whole: SizeClass, second: int, halvings: int) -> list[SizeClass]:
        ends = (whole.least, second - 1), (second, whole.most)
        return [each for a, b in ends for each in self.settle(a, b, halvings - 1)]

    def _confined(self, cure: SizeClass, halvings: int) -> list[SizeClass]:
        """Keeps a slower cure to the sizes that need it, if a border or a remainder tells them."""

        def is_faulty(size: int) -> bool:
            return any(self._own_trial(case).faults for case in self._samples.accepted([size]))

        border = confining.border(is_faulty, self.family.row, cure.sizes)
        if border and halvings >= 0:
            return self._parts(cure, border, halvings)
        narrowest = min(tensor.dtype.itemsize for tensor in self.family.base.tensors())
        period = BLOCK_BYTES // narrowest
        if self.family.row == 1 and (
            remainders := confining.faulty_remainders(is_faulty, period, cure.sizes)
        ):
            sizes = tuple(size for size in cure.sizes if size % confining.PERIOD in remainders)
            return [cure._replace(gain=1, sizes=sizes, slower=False, remainders=remainders)]
        return [cure]

    def _best_class(self, least: int, most: int, cases: list[Case]) -> tuple[SizeClass, float]:
        """And the best plan's gain at the size that was searched, infinite if it avoids a fault."""
        searcher, within_reach, slower_cures = self.searcher, 1.0, []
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
                    if (found := self._held(least, most, tried, cases)) and not found.slower:
                        return found, within_reach
                    slower_cures += [found] if found else []
            elif plan.split != Split.HOST and not faults and not gains(searcher.first_guess(case)):
                break  # the host's own splits are among those that the derived model has tried
        fastest = max(slower_cures, key=lambda cure: cure.gain, default=None)
        return fastest or self._own(least, most, cases), within_reach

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
            plan = searcher.best(case, start)
            # One core has no share to get wrong and none to race with, but is far down the ladder.
            faults, alone = searcher.score(case, plan)[0], plan._replace(cores=1)
            if faults and searcher.score(case, alone)[0] < faults:
                plan = searcher.best(case, alone)
            self._starts[split] = size, plan
            return plan

        splits = searcher.splits
        if Split.ALIGNED in splits and Split.EVEN in splits:
            derived = [aligned := best(Split.ALIGNED), aligned._replace(split=Split.EVEN)]
            if searcher.score(case, aligned)[0]:
                derived[1] = best(Split.EVEN)
            # Where the two tie, the aligned one has the same speed at every size.
            costs = [searcher.score(case, plan) for plan in derived]
            yield from derived[:: -1 if (costs[1][0], costs[1][1] * 1.01) < costs[0] else 1]
            splits = splits[len(derived) :]
        yield from map(best, splits)

    def _held(
        self, least: int, most: int, plan: Plan, cases: list[Case], measured: bool = False
    ) -> SizeClass | None:
        """The class with `plan`, unless it brings in a fault, changes an output or loses.

        Only a plan that avoids a fault is taken although it loses.
        """
        novel = self._samples.novel(least, most, plan) if least < most else {}
        tried = [*cases, *novel.values()]
        may_lose = measured or any(self._own_trial(case).faults for case in tried)
        if not (pairs := self._pairs(plan, tried, may_lose)):
            return None
        if least < most and min(pair.gain for pair in pairs) < _SAFE_GAIN:
            more = self._pairs(plan, self._samples.spread(least, most, _MORE_SIZES), may_lose)
            if more is None:
                return None
            pairs += more
        cured = [
            f
            for _, ours, own in pairs
            if ours.cures(own)
            for f in own.faults
            if f not in ours.faults
        ]
        gains = [pair.gain for pair in pairs if pair.is_comparable] or [1]
        slower = not measured and any(pair.loses for pair in pairs)
        is_better = measured or (is_clear_gain(gains) and not slower)
        if not cured and not (is_better and all(pair.is_comparable for pair in pairs)):
            return None
        for pair in (pairs[0], *pairs[len(cases) : len(tried)]):
            is_small = pair.case.elements <= _VALUES_UP_TO >> (0 if pair is pairs[0] else 3)
            if is_small and (pair.is_comparable or not pair.ours.faults):
                tilings = (
                    self.searcher.tiled(pair.case, plan),
                    self.searcher.operator.tile(pair.case),
                )
                if not self.trials.computes_the_same(pair.case, *tilings):
                    return None
        remaining = tuple(fault for pair in pairs for fault in pair.ours.faults)
        self._samples.proven.update(() if cured or remaining else novel)
        sizes = tuple(pair.case.leading.elements for pair in pairs)
        gain = geometric_mean(gains)
        return SizeClass(least, most, plan, gain, sizes, tuple(cured), remaining, measured, slower)

    def _pairs(self, plan: Plan, cases: Iterable[Case], may_lose: bool) -> list[_Pair] | None:
        """None as soon as one case rules the plan out."""
        pairs = []
        for case in cases:
            try:
                ours = self.trials.trial(case, self.searcher.tiled(case, plan))
            except (Refused, Infeasible):
                return None
            pairs.append(pair := _Pair(case, ours, self._own_trial(case)))
            if ours.brings_in(pair.own) or (pair.loses and not may_lose):
                return None
        return pairs

    def _own(self, least: int, most: int, cases: list[Case]) -> SizeClass:
        faults = tuple(fault for case in cases for fault in self._own_trial(case).faults)
        sizes = tuple(case.leading.elements for case in cases)
        return SizeClass(least, most, None, 1, sizes, remaining=faults)

    def _own_trial(self, case: Case) -> Trial:
        return self.trials.trial(case, self.searcher.operator.tile(case))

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


def is_clear_gain(gains: Sequence[float]) -> bool:
    """A small gain that swings from size to size is a loss at some size that was not run."""
    is_steady = max(gains) - min(gains) <= _STEADY_SWING
    return geometric_mean(gains) >= (LEAST_GAIN if is_steady else _LEAST_SWINGING_GAIN)
