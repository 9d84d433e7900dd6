"""Chooses a plan for each class of sizes, and splits a class that no one plan suits."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from statistics import geometric_mean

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
from tiler.source.retile.trials import may_stay
from tiler.source.retile.vetting import LEAST_GAIN, SizeClass, Vetter

_SEARCHES_FOR_A_FAULT = 4  # in a row, after which it is taken to be the kernel's at any tiling
_WORTH_HALVING = 1.04
# How often a class may be cut in two: for more gain, and to keep a slower cure from sound sizes.
_CUTS_FOR_GAIN, _CUTS_FOR_A_CURE = 1, 2


class Judge:
    """Settles the classes of one family, smallest first, each from the last one's plans."""

    def __init__(self, searcher: Searcher) -> None:
        self.searcher, self.family = searcher, searcher.family
        self._samples = Samples(searcher)
        self._vetter = Vetter(searcher, self._samples)
        self._starts: dict[Split, tuple[int, Plan]] = {}
        self._unavoided: list[set[str]] = []  # the faults of each search since one found a plan

    def settle(self, least: int, most: int, cuts: int = 0) -> list[SizeClass]:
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
        if overlooked := self._overlooked(found):
            found, within_reach = self._best_class(least, most, cases + overlooked)
        self._unavoided = (
            [] if found.plan or within_reach == math.inf else [*self._unavoided, kinds]
        )
        whole = found._replace(remaining=found.remaining + crashes)
        if whole.slower and (confined := self._confined(whole, cuts)):
            return confined
        if whole.slower and cuts < _CUTS_FOR_A_CURE and second_half <= most:
            return self._parts(whole, second_half, cuts)
        is_near = found.cured or within_reach < _WORTH_HALVING * found.gain
        if is_near or cuts >= _CUTS_FOR_GAIN or second_half > most:
            return [whole]
        halves = self._parts(whole, second_half, cuts)
        is_worse = geometric_mean(each.gain for each in halves) < found.gain
        has_news = any(each.cured or (each.remaining and not whole.remaining) for each in halves)
        return [whole] if is_worse and not has_news else halves

    def reviewed(self, settled: SizeClass) -> list[SizeClass]:
        """A class whose split has woken a fault since it was settled is settled on more sizes."""
        if not self._vetter.is_in_doubt(settled):
            return [settled]
        return self.settle(settled.least, settled.most, _CUTS_FOR_GAIN)

    def extended(self, last: SizeClass, most: int) -> SizeClass | None:
        """The sizes from `last` up to `most` with its plan. They are too slow to search."""
        least = last.most + 1
        sizes = [least + self.family.row, 3 * least, self._samples.like_a_faulty_one(least)]
        if last.remainders:
            sizes = [size + (min(last.remainders) - size) % confining.PERIOD for size in sizes]
        if last.plan is None or not (cases := list(self._samples.accepted(sizes))):
            return None
        with suppress(Refused, Infeasible):
            self.searcher.tiled(self.family.at(most), last.plan)
            if found := self._vetter.held(least, least, last.plan, cases):
                most = MAX_ELEMENTS if found.cured else most
                return found._replace(most=most, remainders=last.remainders)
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
        return self._vetter.held(size, size, plan, [case], measured=True) or self._own(
            size, size, [case]
        )

    def _overlooked(self, found: SizeClass) -> list[Case]:
        """A case for each kind of the original's faults that only a rejected plan's trials met."""
        known = {fault.kind for fault in found.cured + found.remaining}
        cases = {
            fault.kind: case
            for size, case in list(self.searcher.faulty.items())
            if found.least <= size <= found.most
            for fault in self.searcher.own_trial(case).faults
            if fault.kind not in known
        }
        return list(dict.fromkeys(cases.values()))

    def _parts(self, whole: SizeClass, second: int, cuts: int) -> list[SizeClass]:
        ends = (whole.least, second - 1), (second, whole.most)
        return [each for a, b in ends for each in self.settle(a, b, cuts + 1)]

    def _confined(self, cure: SizeClass, cuts: int) -> list[SizeClass]:
        """Keeps a slower cure to the sizes that need it, if a border or a remainder tells them."""

        def is_faulty(size: int) -> bool:
            return any(
                self.searcher.own_trial(case).faults for case in self._samples.accepted([size])
            )

        if cuts < _CUTS_FOR_A_CURE and (
            border := confining.border(is_faulty, self.family.row, cure.sizes)
        ):
            return self._parts(cure, border, cuts)
        narrowest = min(tensor.dtype.itemsize for tensor in self.family.base.tensors())
        period = BLOCK_BYTES // narrowest
        if self.family.row == 1 and (
            remainders := confining.faulty_remainders(is_faulty, period, cure.sizes)
        ):
            sizes = tuple(size for size in cure.sizes if size % confining.PERIOD in remainders)
            return [cure._replace(sizes=sizes, slower=False, remainders=remainders)]
        return []

    def _best_class(self, least: int, most: int, cases: list[Case]) -> tuple[SizeClass, float]:
        """And the best plan's gain at the size that was searched, infinite if it avoids a fault."""
        searcher, within_reach, slower_cures = self.searcher, 1.0, []
        # A fault that a plan can avoid matters more than the time.
        case = next((case for case in cases if self.searcher.own_trial(case).faults), cases[0])
        own = searcher.score(case, searcher.own)

        def gains(plan: Plan) -> bool:
            faults, time_us = searcher.score(case, plan)
            return (faults, time_us * LEAST_GAIN) < own

        for plan in self._plans(case):
            faults, time_us = searcher.score(case, plan)
            if gains(plan):
                within_reach = max(within_reach, math.inf if faults < own[0] else own[1] / time_us)
                # The best plan at the middle of a class may have too few cores for its end.
                more = filter(gains, searcher.with_more_cores(plan) if least < most else ())
                for tried in chain([plan], more):
                    if (found := self._vetter.held(least, most, tried, cases)) and not found.slower:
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

    def _own(self, least: int, most: int, cases: list[Case]) -> SizeClass:
        faults = tuple(fault for case in cases for fault in self.searcher.own_trial(case).faults)
        sizes = tuple(case.leading.elements for case in cases)
        return SizeClass(least, most, None, 1, sizes, remaining=faults)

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
