"""Runs a plan against the operator's own tiling over a class of sizes, to see if it may ship."""

import math
from collections.abc import Iterable, Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

from tiler.errors import Infeasible
from tiler.machine.faults import Finding
from tiler.source.case import Case
from tiler.source.host import Refused
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.samples import Samples
from tiler.source.retile.search import Searcher
from tiler.source.retile.trials import Trial

LEAST_GAIN = 1.02  # on average over a class. No size of it that was tried may lose.
_NO_LOSS, _NO_LOSS_WITH_WARM_CODE = 0.997, 0.99
_WORST_UNSEEN, _AMPLE_UNSEEN = 0.98, 1.03  # of the gain that the sizes between may fall to
_FEW_SIZES, _MANY_SIZES = 5, 20  # random ones, beside those that were picked
_VALUES_UP_TO = 1 << 21  # elements; the plans of larger sizes differ only in counts of tiles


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


class _RuledOut(Exception):
    """One case is enough to reject a plan."""


class Vetter:
    def __init__(self, searcher: Searcher, samples: Samples) -> None:
        self._searcher, self._samples = searcher, samples
        self._lightly_tried: set[tuple[int, Plan | None]] = set()

    def held(
        self, least: int, most: int, plan: Plan, cases: list[Case], measured: bool = False
    ) -> SizeClass | None:
        """The class with `plan`, unless it brings in a fault, changes an output or gains nothing.

        Only a plan that avoids all faults, or that has been `measured`, is taken if it loses.
        """
        novel = self._samples.novel(least, most, plan) if least < most else {}
        picked = [*cases, *novel.values()]
        may_lose = measured or any(self._searcher.own_trial(case).faults for case in picked)
        try:
            pairs = self._pairs(plan, picked, may_lose)
            between = self._between(least, most, plan, pairs, may_lose) if least < most else []
        except _RuledOut:
            return None
        every = pairs + between
        cured = tuple(
            fault
            for _, ours, own in every
            for fault in own.faults
            if ours.cures(own) and fault not in ours.faults
        )
        gain = geometric_mean(_gains(every) or [1])
        is_unsteady = worst_unseen(_gains(every), _gains(between)) < _WORST_UNSEEN
        slower = not measured and (is_unsteady or any(pair.loses for pair in every))
        remaining = tuple(fault for pair in every for fault in pair.ours.faults)
        if cured:
            is_worth_it = not (slower and remaining)
        else:
            is_better = measured or (gain >= LEAST_GAIN and not slower)
            is_worth_it = is_better and all(pair.is_comparable for pair in every)
        if not is_worth_it:
            return None
        valued = [
            (pairs[0], _VALUES_UP_TO),
            *((p, _VALUES_UP_TO // 8) for p in pairs[len(cases) :]),
        ]
        if not all(
            self._computes_the_same(p, plan) for p, limit in valued if p.case.elements <= limit
        ):
            return None
        self._samples.proven.update(() if cured or remaining else novel)
        sizes = tuple(dict.fromkeys(pair.case.leading.elements for pair in every))
        return SizeClass(
            least, most, plan, gain, sizes, cured, remaining, measured=measured, slower=slower
        )

    def is_in_doubt(self, size_class: SizeClass) -> bool:
        """Whether it was run at few sizes, before another plan of its split woke a fault."""
        least, _, plan, *_ = size_class
        return bool(
            plan and plan.split in self._searcher.woke and (least, plan) in self._lightly_tried
        )

    def _between(
        self, least: int, most: int, plan: Plan, picked: list[_Pair], may_lose: bool
    ) -> list[_Pair]:
        """Random sizes, in order: many, unless the split is understood and the gain ample."""
        is_understood = self._searcher.family.flat or plan.split != Split.HOST
        if is_understood and plan.split not in self._searcher.woke and not may_lose:
            pairs = self._pairs(plan, self._samples.spread(least, most, _FEW_SIZES), may_lose)
            gains = _gains(picked + pairs)
            is_futile = geometric_mean(gains or [1]) < math.sqrt(LEAST_GAIN)
            if is_futile or worst_unseen(gains, _gains(pairs)) >= _AMPLE_UNSEEN:
                self._lightly_tried.add((least, plan))
                return pairs
        return self._pairs(plan, self._samples.spread(least, most, _MANY_SIZES), may_lose)

    def _pairs(self, plan: Plan, cases: Iterable[Case], may_lose: bool) -> list[_Pair]:
        pairs = []
        for case in cases:
            try:
                ours = self._searcher.trial(case, plan)
            except (Refused, Infeasible):
                raise _RuledOut from None
            pairs.append(pair := _Pair(case, ours, self._searcher.own_trial(case)))
            if ours.brings_in(pair.own) or (pair.loses and not may_lose):
                raise _RuledOut
        return pairs

    def _computes_the_same(self, pair: _Pair, plan: Plan) -> bool:
        """Where both are wrong in different ways, there is no output to keep."""
        searcher, case = self._searcher, pair.case
        if pair.ours.faults and not pair.is_comparable:
            return True
        own = searcher.operator.tile(case)
        return searcher.trials.computes_the_same(case, searcher.tiled(case, plan), own)


def worst_unseen(gains: Sequence[float], in_order: Sequence[float]) -> float:
    """What the least of `gains` may fall to between the sizes that were run.

    `in_order` are those of evenly spread sizes. A trend or one step in them is no danger, since
    the ends were run. Jitter is, as where a tail's length decides the time.
    """
    logs = list(map(math.log, in_order))
    bends = [abs(a - 2 * b + c) for a, b, c in zip(logs, logs[1:], logs[2:], strict=False)]
    return min(gains, default=1) / math.exp(median(bends or [0]))


def _gains(pairs: Iterable[_Pair]) -> list[float]:
    return [pair.gain for pair in pairs if pair.is_comparable]
