"""Runs one case of an operator, with values if that is quick enough."""

import math
import time
from typing import Any

from tiler.machine.faults import Verdict
from tiler.source.case import Case
from tiler.source.host import HostFailed
from tiler.source.kernel_unit import keys_of
from tiler.source.operator import Operator
from tiler.source.recording import Run, TooLong
from tiler.source.recording.coverage import IDLE
from tiler.source.reference import Reference
from tiler.source.report import Answer

# A case of up to QUICK_ELEMENTS is run with values. With a reference, or for a kernel whose calls
# depend on its values, so is any case of up to MAX_COMPUTED_BYTES.
QUICK_ELEMENTS = 1_100_000
MAX_COMPUTED_BYTES = 1 << 30
# The fixed cost of a run, whatever its size.
_START_SECONDS = 0.03


class Judge:
    """`strict` makes warnings faults. `reference` is the formula that outputs must match."""

    def __init__(self, operator: Operator, strict: bool, reference: Reference | None) -> None:
        self.operator, self.strict, self.reference = operator, strict, reference
        self.last_seconds = 0.0  # of processor time in the last run, without its build

    def request(self, case: Case) -> dict[str, Any]:
        head = {"kernel": self.operator.name, "operator": str(self.operator.folder)}
        return {**head, "soc": self.operator.soc.name, **case.to_dict()}

    def thoroughly(self, case: Case, seconds: float) -> Answer:
        """As fully as is possible in `seconds` a run. Raises TooLong if nothing is."""
        fits = case.bytes <= MAX_COMPUTED_BYTES
        if self.reference is not None and not fits:
            raise TooLong(
                f"a reference needs tensors of at most {MAX_COMPUTED_BYTES >> 30} GiB in all"
            )
        if self.reference is None and case.elements > QUICK_ELEMENTS:
            answer = self.answer(case, values=False, seconds=seconds)
            if not _lacks_values(answer):
                return answer
            if not fits:
                raise TooLong(
                    "the kernel's calls depend on its values, which are too many to compute"
                )
        try:
            return self.answer(case, values=True, seconds=seconds)
        except TooLong:
            answer = self.answer(case, values=False, seconds=seconds)
            if self.reference is not None or _lacks_values(answer):
                raise
            return answer

    def answer(self, case: Case, *, values: bool, seconds: float) -> Answer:
        request = self.request(case)
        try:
            tiled = self.operator.tile(case)
        except HostFailed as failure:
            verdict = Verdict("none", (failure.fault(),))
            return Answer(request, None, 0, None, verdict, guessed=case.guessed)
        self.operator.kernel(case.combination, tiled.launch.tiling_key)
        start = time.process_time()
        try:
            run = self.operator.run(case, tiled, values, seconds=seconds)
            verdict = self._with_unknown_key(self._verdict(case, run), tiled.launch.tiling_key)
            warnings = () if self.strict else run.warnings
            return Answer(
                request, *tiled[:2], run.time_us, verdict, warnings, case.guessed, trace=run.trace
            )
        finally:
            self.last_seconds = time.process_time() - start

    def _verdict(self, case: Case, run: Run) -> Verdict:
        verdict = run.verdict
        if self.reference is not None and verdict.ok and verdict.level == "full":
            verdict = verdict._replace(faults=tuple(self.reference.faults(case, run)))
        return verdict._replace(faults=verdict.faults + (run.warnings if self.strict else ()))

    def _with_unknown_key(self, verdict: Verdict, key: int) -> Verdict:
        """Names the cause, where a kernel does nothing because it has no branch for the key."""
        idle = next((fault for fault in verdict.faults if fault.detail.endswith(IDLE)), None)
        if idle is None or not (keys := keys_of(self.operator.entry)) or key in keys:
            return verdict
        listed = ", ".join(map(str, keys))
        detail = f"the kernel does nothing with the key {key}: TILING_KEY_IS tests only {listed}"
        return verdict._replace(faults=(idle._replace(kind="unknown_key", detail=detail),))


class Pace:
    """Runs cases of rising size, and predicts each one's time from the one before."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        # Of the latest run with values, and of the latest without.
        self._seconds_an_element = {True: 0.0, False: 0.0}
        self._needs_values = judge.reference is not None

    def answer(self, case: Case, seconds: float) -> Answer:
        """Computed if that is quick, or needed and possible in `seconds`. Else raises TooLong."""
        with_values, without = (self._seconds_an_element[v] * case.elements for v in (True, False))
        can_compute = case.elements <= QUICK_ELEMENTS and with_values < seconds / 2
        if can_compute and (self._needs_values or with_values < seconds / 12):
            return self._timed(case, True, seconds)
        if without > 2 * seconds:
            raise TooLong
        if not _lacks_values(answer := self._timed(case, False, seconds)):
            return answer
        self._needs_values, self._seconds_an_element[False] = True, math.inf
        return self.answer(case, seconds)

    def _timed(self, case: Case, values: bool, seconds: float) -> Answer:
        try:
            return self._judge.answer(case, values=values, seconds=seconds)
        finally:
            spent = max(0, self._judge.last_seconds - _START_SECONDS)
            self._seconds_an_element[values] = spent / max(case.elements, 1)


def _lacks_values(answer: Answer) -> bool:
    """Whether it passed only up to where the kernel first acted on a value."""
    level, faults, notes = answer.check
    return level == "bounds" and not faults and any(note.kind == "needs_values" for note in notes)
