"""Runs tilings on an operator's real kernel, and holds one against another."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cost_models.simulator import simulate
from cost_models.socs import Soc
from cost_models.trace import Trace
from tiler.machine.faults import Finding
from tiler.machine.instruction import Instruction
from tiler.machine.launch import Launch
from tiler.source.case import Case
from tiler.source.host import Refused, Tiled
from tiler.source.recording import Run, TooLong
from tiler.source.recording.steps import Issued, Step, unrolled
from tiler.source.recording.stream import Stream
from tiler.source.retile.cures import counted
from tiler.source.retile.family import Family

# The relative change that reordering a sum may make, by the size of an element.
_REORDERING = {2: 2**-7, 4: 2**-14, 8: 2**-14}
_OVERRUNS = "_out_of_bounds", "_within_512", "_last_block"  # ends of kinds, the worst first
_FAULTS_THAT_MAY_STAY = {"output_unwritten", "gm_read_out_of_bounds", "gm_write_out_of_bounds"}
_OTHER_CORES = 1, 5
_KEPT_TRIALS = 1024
_SECONDS = 5  # of one run; a search needs dozens


class Trial(NamedTuple):
    """`time_us` is simulated, and infinite if the kernel did not reach its end.

    `warm_code_us` leaves out the fetch of the kernel's code, as when it is still in the cache.
    """

    time_us: float
    faults: tuple[Finding, ...]
    warnings: tuple[Finding, ...]
    trace: Trace | None = None
    warm_code_us: float = math.inf

    def brings_in(self, own: "Trial") -> bool:
        """Whether it has a kind of fault or of warning that `own` lacks."""
        # A launch that stopped at a fault never came to its warnings.
        known = _with_milder_overruns(_kinds(own.warnings + own.faults))
        if self.cures(own):  # a dropped tail, once it is copied, is copied as a whole block
            known |= {kind for kind in _kinds(self.warnings) if kind.endswith(_OVERRUNS[-1])}
        new_warning = math.isfinite(own.time_us) and _kinds(self.warnings) - known
        return bool(_kinds(self.faults) - _kinds(own.faults) or new_warning)

    def keeps_the_faults_of(self, own: "Trial") -> bool:
        """Whether both ran to the end, with no fault or with the very same ones that may stay."""
        ours, theirs = ({f._replace(core=None, tile=None) for f in t.faults} for t in (self, own))
        return ours == theirs and all(map(may_stay, ours)) and math.isfinite(self.time_us)

    def cures(self, own: "Trial") -> bool:
        return _kinds(self.faults) < _kinds(own.faults)


class Trials:
    """The launches of one family. Each is run once, and timed with the constants of `soc`.

    `change` stands for an edit to the kernel: it is made to each stream before that is timed.
    """

    def __init__(
        self, family: Family, soc: Soc, change: Callable[[Stream], Stream] = lambda stream: stream
    ) -> None:
        self._change = change
        self.deadline = math.inf  # in processor time
        self.family, self.operator, self.soc = family, family.operator, soc
        self._own_rounding_varies = False
        self._done: dict[tuple[int, Launch], Trial] = {}

    def run(self, case: Case, tiled: Tiled, values: bool = False) -> Run:
        """A kernel whose calls depend on `values` gets them in any case."""
        self._heed_deadline()
        run = partial(self.operator.run, case, tiled, seconds=_SECONDS)
        if (first := run(values=values)).followed:
            return first
        self._heed_deadline()
        return run(values=True, twice=False)

    def trial(self, case: Case, tiled: Tiled) -> Trial:
        key = case.leading.elements, tiled.launch
        if key not in self._done:
            if len(self._done) >= _KEPT_TRIALS:
                self._done.clear()
            run = self.run(case, tiled)
            trace = self._change(run.stream).trace(self.soc) if run.stream else None
            time_us = simulate(trace, self.soc).time_us if trace else math.inf
            warm_us = time_us - trace.fetch_cycles / self.soc.mhz if trace else math.inf
            self._done[key] = Trial(time_us, run.verdict.faults, run.warnings, trace, warm_us)
        return self._done[key]

    def computes_the_same(self, case: Case, ours: Tiled, own: Tiled) -> bool:
        """Whether `ours`, run with values, gives the outputs of `own` or else avoids its fault."""
        self._heed_deadline()
        run = self.operator.run(case, ours, values=True)
        # A second run looks for unstable outputs, which in the original only excuse our own.
        theirs = self.operator.run(case, own, values=True, twice=not run.verdict.ok)
        if untimed(run).brings_in(untimed(theirs)):
            return False
        if not untimed(run).keeps_the_faults_of(untimed(theirs)):
            return untimed(run).cures(untimed(theirs))
        # An output for each element holds no sum that a tiling could reorder.
        size = case.leading.elements if self.family.flat else None
        return _same_outputs(run, theirs, size, exact=True) or (
            _same_outputs(run, theirs, size, exact=False) and self._rounds_by_the_chip(case, theirs)
        )

    def _rounds_by_the_chip(self, case: Case, own: Run) -> bool:
        """Whether the host's own tilings differ in their last bits, as with a scalar tail."""
        for cores in _OTHER_CORES:
            with suppress(Refused):
                if not self._own_rounding_varies:
                    tiled = self.operator.tile(case, cores, self.soc.ub_bytes // 4)
                    run = self.operator.run(case, tiled, values=True, twice=False)
                    is_same = partial(_same_outputs, run, own, case.leading.elements)
                    self._own_rounding_varies = (
                        run.verdict.ok and is_same(exact=False) and not is_same(exact=True)
                    )
        return self._own_rounding_varies

    def _heed_deadline(self) -> None:
        if time.process_time() > self.deadline:
            raise TooLong("the time for the search ran out")


def instructions(run: Run) -> Iterator[Instruction]:
    """Those of a launch that reached its end, with one pass of each loop."""
    for program in run.stream.programs if run.stream else ():
        for step in unrolled(program.steps, 1):
            if isinstance(step, Issued):
                yield step.instruction


def is_scalar(run: Run, elements: int) -> bool:
    """Whether the kernel takes a step for every few elements, so that a long run is slow."""
    return sum(times * getattr(step, "accesses", 1) for step, times in _steps(run)) > elements // 2


def does_work(run: Run, case: Case) -> bool:
    """Whether it moves about as much as the leading tensor holds. A wrong guess may leave none."""
    moved = sum(
        times * copy.extent
        for step, times in _steps(run)
        if isinstance(step, Issued) and (copy := step.instruction.in_global)
    )
    return moved >= case.leading.elements or is_scalar(run, case.leading.elements)


def _steps(run: Run) -> Iterator[tuple[Step, int]]:
    """Each with how often it runs, over all cores."""
    for program in run.stream.programs if run.stream else ():
        yield from counted(program.steps, len(program.cores))


def may_stay(fault: Finding) -> bool:
    """Whether its report says which bytes are wrong, so that two tilings can be equally wrong.

    A race or an overrun of a buffer may do no harm under one tiling, and wake under another.
    """
    return fault.kind in _FAULTS_THAT_MAY_STAY


def untimed(run: Run) -> Trial:
    return Trial(0 if run.stream else math.inf, run.verdict.faults, run.warnings)


def _kinds(findings: tuple[Finding, ...]) -> set[str]:
    return {finding.kind for finding in findings}


def _with_milder_overruns(kinds: set[str]) -> set[str]:
    """An access that overruns a tensor by less than before is no new fault."""
    for worse, milder in pairwise(_OVERRUNS):
        kinds = kinds | {kind.replace(worse, milder) for kind in kinds}
    return kinds


def _same_outputs(run: Run, own: Run, elementwise_size: int | None, exact: bool) -> bool:
    """An output of that size must be `exact`, or else near in each element. Others hold sums."""
    return all(
        _same(run.outputs[name], expected, expected.size == elementwise_size, exact)
        for name, expected in own.outputs.items()
    )


def _same(found: NDArray[Any], expected: NDArray[Any], elementwise: bool, exact: bool) -> bool:
    if found.tobytes() == expected.tobytes():
        return True
    if found.dtype.kind in "iub":
        return False
    with np.errstate(all="ignore"):
        a, b = found.astype(np.complex128), expected.astype(np.complex128)
        rounding = _REORDERING[expected.dtype.itemsize]
        if elementwise:
            return np.allclose(a, b, rtol=0 if exact else rounding, atol=0, equal_nan=True)
        # Terms may cancel, so a sum's error is relative to the largest.
        largest = np.abs(b[np.isfinite(b)]).max(initial=0)
        return np.allclose(a, b, rtol=0, atol=largest * rounding, equal_nan=True)
