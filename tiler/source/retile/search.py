"""Finds the fastest plans for one case, by simulating the operator's real kernel."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from cost_models.socs import Soc, host_view
from tiler.errors import Infeasible
from tiler.machine.launch import Launch
from tiler.source.case import Case
from tiler.source.host import Refused, Tiled
from tiler.source.recording.stream import Stream
from tiler.source.retile.derivation import derive
from tiler.source.retile.family import Family
from tiler.source.retile.plans import Derived, Plan, Split
from tiler.source.retile.proof import Underivable
from tiler.source.retile.trials import Trial, Trials

# Starting a core costs about what it takes to move so many bytes, for each core that is running.
_BYTES_WORTH_A_CORE = 4096
_CORES_STEP, _UB_STEP = 1.25, 1.5
LEAST_UB_BYTES = 2048
_WORTH_A_STEP, _MOST_STEPS = 0.998, 8
_CHARGE_FOR_A_LOSS = 20
_REJECTED = 1000, math.inf


class Allowed(NamedTuple):
    """The splits that a search may use, and the chip whose constants time them."""

    splits: Sequence[Split] = tuple(Split)
    soc: Soc | None = None


class Searcher:
    """`splits` are those that it may use. `soc` has the constants, if not the shipped ones."""

    def __init__(
        self, family: Family, splits: Sequence[Split] = tuple(Split), soc: Soc | None = None
    ) -> None:
        self.family, self.operator = family, family.operator
        self.trials = Trials(family, soc or self.operator.soc)
        self.chip = host_view(self.operator.soc)
        self.own = Plan(Split.HOST, self.chip.vector_cores, self.chip.ub_bytes)
        self._splits = splits
        self.why_underived = ""
        self.woke: set[Split] = set()  # those of which some plan has brought in a fault
        self.faulty: dict[int, Case] = {}  # by size, where the operator's own tiling had one

    @cached_property
    def derived(self) -> Derived | None:
        try:
            return derive(self.trials) if self.family.base.shape else None
        except Underivable as reason:
            self.why_underived = str(reason)
            return None

    @property
    def splits(self) -> list[Split]:
        """The likeliest to win first."""
        known = (Split.HOST, *(self.derived.splits if self.derived else ()))
        return [split for split in sorted(self._splits, reverse=True) if split in known]

    def with_change(self, change: Callable[[Stream], Stream]) -> "Searcher":
        """One that searches as if the kernel had been edited so."""
        changed = copy(self)
        changed.trials = Trials(self.family, self.trials.soc, change)
        changed.trials.deadline = self.trials.deadline
        return changed

    def tiled(self, case: Case, plan: Plan) -> Tiled:
        """Raises Refused or Infeasible if the plan gives none."""
        if plan.split == Split.HOST:
            return self.operator.tile(case, plan.cores, plan.ub_bytes)
        if self.derived is None:
            raise Infeasible(
                f"only the host's split is known: {self.why_underived}", ("pin.split",)
            )
        if plan.split not in self.derived.splits:
            raise Infeasible(f"the kernel goes wrong with split {plan.split:d}", ("pin.split",))
        own = self.operator.tile(case)
        return own._replace(launch=self.derived.rewritten(own.launch, case.leading.elements, plan))

    def trial(self, case: Case, plan: Plan) -> Trial:
        """Raises as `tiled` does."""
        trial = self.trials.trial(case, self.tiled(case, plan))
        if trial.faults and trial._replace(warnings=()).brings_in(self.own_trial(case)):
            self.woke.add(plan.split)
        return trial

    def own_trial(self, case: Case) -> Trial:
        trial = self.trials.trial(case, self.operator.tile(case))
        if trial.faults:
            self.faulty[case.leading.elements] = case
        return trial

    def score(self, case: Case, plan: Plan) -> tuple[int, float]:
        """The kinds of fault that are left and then the time, so that the least is the best.

        Each core fetches a large kernel's code, which favours few cores. A program that launches
        the kernel often may not pay for that, so a plan is charged heavily for what it would lose.
        """
        try:
            trial = self.trial(case, plan)
        except (Refused, Infeasible):
            return _REJECTED
        own = self.own_trial(case)
        if trial.brings_in(own):
            return _REJECTED
        is_hedged = trial.warm_code_us < trial.time_us and not trial.cures(own)
        loss = max(trial.warm_code_us - own.warm_code_us, 0) if is_hedged else 0
        return len({f.kind for f in trial.faults}), trial.time_us + _CHARGE_FOR_A_LOSS * loss

    def with_more_cores(self, plan: Plan) -> list[Plan]:
        """The next two on the ladder of cores."""
        more = [cores for cores in self.ladders(self.own)["cores"] if cores > plan.cores]
        return [plan._replace(cores=cores) for cores in more[:2]]

    def first_guess(self, case: Case) -> Plan:
        cores = round(math.sqrt(case.bytes / _BYTES_WORTH_A_CORE))
        return self.own._replace(cores=min(max(cores, 1), self.own.cores))

    def block_dim(self, case: Case, plan: Plan) -> int:
        """0 if the plan gives no tiling."""
        launch = self.launch(case, plan)
        return launch.block_dim if launch else 0

    def ladders(self, limits: Plan) -> dict[str, list[int]]:
        """The values that a search tries for each choice."""
        return {
            "cores": _ladder(limits.cores, 1, _CORES_STEP),
            "ub_bytes": ub_ladder(limits.ub_bytes),
        }

    def best(self, case: Case, start: Plan, ladders: Mapping[str, list[int]] | None = None) -> Plan:
        """Moves one choice at a time from `start`, for as long as that gains."""
        ladders = {
            name: sorted(rungs) for name, rungs in (ladders or self.ladders(self.own)).items()
        }
        plan = Plan(
            start.split,
            min(ladders["cores"], key=lambda cores: abs(cores - start.cores)),
            min(ladders["ub_bytes"], key=lambda ub_bytes: abs(ub_bytes - start.ub_bytes)),
        )
        for turn in range(6):
            name = ("cores", "ub_bytes")[turn % 2]
            before, plan = plan, self._along(case, plan, name, ladders[name])
            if plan == before and turn:
                break
        # Cores that this size leaves idle would only be a guess for the others of its class.
        used, launch = self.block_dim(case, plan), self.launch(case, plan)
        fewer = (plan._replace(cores=cores) for cores in ladders["cores"] if used <= cores)
        return next((each for each in fewer if self.launch(case, each) == launch), plan)

    def _along(self, case: Case, start: Plan, name: str, ladder: list[int]) -> Plan:
        best, at = start, ladder.index(getattr(start, name))
        for rungs in (ladder[:at][::-1], ladder[at + 1 :]):
            plans = (start._replace(**dict[str, Any]({name: rung})) for rung in rungs)
            for plan in islice(self._distinct(case, start, plans), _MOST_STEPS):
                (faults, time_us), least = self.score(case, plan), self.score(case, best)
                if (faults, time_us) < (least[0], least[1] * _WORTH_A_STEP):
                    best = plan
                elif not least[0] and not faults:  # past a fault there may be better
                    break
            if best != start:
                break
        return best

    def _distinct(self, case: Case, start: Plan, plans: Iterator[Plan]) -> Iterator[Plan]:
        """Those whose launch differs from the one before."""
        last = self.launch(case, start)
        for plan in plans:
            if (launch := self.launch(case, plan)) not in (None, last):
                last = launch
                yield plan

    def launch(self, case: Case, plan: Plan) -> Launch | None:
        try:
            return self.tiled(case, plan).launch
        except (Refused, Infeasible):
            return None


def ub_ladder(most: int) -> list[int]:
    return _ladder(most, LEAST_UB_BYTES, _UB_STEP)


def _ladder(most: int, least: int, step: float) -> list[int]:
    count = int(math.log(max(most / least, 1), step)) + 1
    return sorted({max(round(most / step**rung), 1) for rung in range(count + 1)})
