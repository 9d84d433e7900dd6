"""Audits one operator, in the child process: chooses its cases, runs them, and sums them up."""

import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tiler.errors import InvalidRequest, TilerError
from tiler.source.case import Case
from tiler.source.host import HostFailed, Refused
from tiler.source.judging import QUICK_ELEMENTS, Judge, lacks_values
from tiler.source.operator import Operator
from tiler.source.recording import TooLong
from tiler.source.reference import Reference
from tiler.source.repeating import case_flags
from tiler.source.report import Answer, Failure, LeftOut, Problem, Site, site_of
from tiler.source.requests import parse_given
from tiler.source.sizes import first_where, free_axes, huge_sizes, sizes_along

# Processor seconds: for one run of a case that was asked for, and of one that audit chose; and
# for finding a smaller case with one fault.
ASKED_SECONDS, CHOSEN_SECONDS, SHRINKING_SECONDS = 30.0, 4.0, 1.0
# After this long on one operator, audit chooses only cases that are quick.
THOROUGH_SECONDS = 12.0
# Of a run, whatever its size.
_START_SECONDS = 0.03
MAX_GUESSES = 6
# Faults that no wrong shape, index or attr of ours could have caused.
_OF_THE_KERNEL_ALONE = ("ub_no_buffer", "ub_misaligned", "missing_sync", "queue", "wrong_output")
_WHAT_TO_GIVE = "--shape, --input, --output and --attr, or a file of --requests"

_LACKS_VALUES = LeftOut("too large for the values that the kernel needs")

Event: TypeAlias = Answer | Problem | Failure | LeftOut


class Job(NamedTuple):
    """One operator's audit. `shown` is its folder, and what else names it, on a command line."""

    folder: Path
    name: str
    root: Path | None
    soc: str
    requests: Sequence[Mapping[str, Any]]
    strict: bool
    reference: Path | None
    trace: bool
    shown: list[str]


class Unfitting(TilerError):
    """The host takes our guesses, but the kernel runs cleanly on none of them."""


def audit_operator(job: Job) -> Iterator[Event]:
    operator = Operator(job.folder, job.soc, job.name, job.root)
    reference = None if job.reference is None else Reference(job.reference)
    yield from _Auditor(job, Judge(operator, job.strict, reference)).events()


class _Auditor:
    def __init__(self, job: Job, judge: Judge) -> None:
        self.job, self.judge, self.operator = job, judge, judge.operator
        self.answers: dict[Case, Answer] = {}
        self.ran_huge = False
        self.start = time.process_time()

    def events(self) -> Iterator[Event]:
        failed = set()
        for request in self.job.requests:
            for event in self._request(request):
                if isinstance(event, Answer) and not self.job.trace:
                    event = event._replace(trace=None)
                if not isinstance(event, Failure):
                    yield event
                elif event.message not in failed:  # as a compile error is, for every dtype
                    failed.add(event.message)
                    yield event
        yield from self._problems()

    def _request(self, request: Mapping[str, Any]) -> Iterator[Event]:
        try:
            given = parse_given(self.operator.definition, request)
        except InvalidRequest as error:
            yield Failure(str(error), dict(request))
            return
        refusals, seen_dtypes = [], set()
        for combination in given.combinations:
            try:
                case, answer = self._fitted(request, combination)
                if given.shape is None:
                    yield self._kept(case, answer)
                    yield from self._sweeps(request, case, changes=case.dtype not in seen_dtypes)
                    seen_dtypes.add(case.dtype)
                else:
                    yield self._kept(case, self._with_fields(case, answer))
            except (Refused, Unfitting) as refusal:
                refusals.append(refusal)
            except TilerError as error:
                yield Failure(str(error), dict(request))
        if len(refusals) == len(given.combinations):
            yield Failure(f"{refusals[0]}{self._advice(request)}", dict(request))
        else:
            yield from (LeftOut(_reason(refusal)) for refusal in refusals)

    def _advice(self, request: Mapping[str, Any]) -> str:
        definition = self.operator.definition
        inputs = [
            port.name
            for port in definition.inputs
            if port.name not in (request.get("inputs") or ())
        ]
        attrs = [
            attr.name for attr in definition.attrs if attr.name not in (request.get("attrs") or ())
        ]
        if request.get("shape") is not None:
            inputs = [name for name in inputs if name != definition.leading.name]
        missing = [
            f"{what} {', '.join(names)}"
            for what, names in (("inputs", inputs), ("attrs", attrs))
            if names
        ]
        return f". Give the {' and the '.join(missing)}, with {_WHAT_TO_GIVE}" if missing else ""

    def _fitted(self, request: Mapping[str, Any], combination: int) -> tuple[Case, Answer]:
        """The first guess that the kernel, too, bears out. A wrong guess is never a fault."""
        tried, seconds = [], CHOSEN_SECONDS if request.get("shape") is None else ASKED_SECONDS
        for case in islice(self.operator.guesses(request, combination), MAX_GUESSES):
            answer = self.judge.thoroughly(case, seconds)
            if not case.guessed or _is_sound(answer) or self._is_sound_elsewhere(case):
                return case, answer
            tried.append((case, answer))
        case, answer = tried[0]
        if _is_elementwise(case):
            return case, answer
        guesses = ", ".join(key.partition(".")[2] for key in case.guessed)
        raise Unfitting(
            f"no guess of {guesses} fits the operator: at {case}, the likeliest gives "
            f"{answer.check.faults[0]}, which may be due to the guess"
        )

    def _is_sound_elsewhere(self, case: Case) -> bool:
        """Whether the same guesses work at a round size, so that the size is what is at fault."""
        if not case.shape:
            return False
        axis = case.shape.index(max(case.shape))
        for size in (49_152, 2048) if len(case.shape) == 1 else (384, 64):
            with suppress(Refused, TooLong):
                other = self.operator.resized(case, size, axis)
                if other.elements <= QUICK_ELEMENTS and _is_sound(
                    self.judge.thoroughly(other, CHOSEN_SECONDS)
                ):
                    return True
        return False

    def _sweeps(self, request: Mapping[str, Any], case: Case, *, changes: bool) -> Iterator[Event]:
        bases = [case, *self._with_rows(request, case)]
        for base in bases:
            for axis in free_axes(base):
                yield from self._sweep(
                    base, axis, sizes_along(self.operator, base, axis, changes=changes)
                )
        # Counts overflow at the same sizes in every dtype, and these runs are the slowest.
        if not self.ran_huge and (axes := free_axes(case)):
            self.ran_huge = True
            yield from self._sweep(case, axes[0], huge_sizes(case, axes[0]))

    def _with_rows(self, request: Mapping[str, Any], case: Case) -> list[Case]:
        """A case of two dimensions too, if the host does not tile it as it tiles one."""
        if len(case.shape) != 1:
            return []
        with suppress(Refused, Unfitting):
            request = {**request, "shape": (96, 256)}
            rows = next(self.operator.guesses(request, case.combination, tries=200))
            if (
                self.operator.tile(rows).launch
                != self.operator.tile(self.operator.resized(case, 96 * 256)).launch
            ):
                return [self._fitted(request, case.combination)[0]]
        return []

    def _sweep(self, base: Case, axis: int, sizes: list[int]) -> Iterator[Event]:
        """Each of the rising `sizes`, computed for as long as that promises to be quick."""
        # Seconds an element in the latest run with values, and in the latest without.
        pace = {True: 0.0, False: 0.0}
        needs_values = False
        for size in sizes:
            is_late = time.process_time() - self.start > THOROUGH_SECONDS
            seconds = CHOSEN_SECONDS / 8 if is_late else CHOSEN_SECONDS
            to_compute = seconds / (12 if self.job.reference is None else 2)
            try:
                case = self._resized(base, size, axis)
                if case in self.answers:
                    continue
                values = case.elements <= QUICK_ELEMENTS and pace[True] * case.elements < to_compute
                if not values and pace[False] * case.elements > 2 * seconds:
                    raise TooLong
                if not values and needs_values:
                    yield _LACKS_VALUES
                    continue
                try:
                    answer = self.judge.answer(case, values=values, seconds=seconds)
                finally:
                    pace[values] = max(0, self.judge.last_seconds - _START_SECONDS) / case.elements
                needs_values = lacks_values(answer)
                yield _LACKS_VALUES if needs_values else self._kept(case, answer)
            except (Refused, TooLong) as error:
                yield LeftOut(_reason(error))
            except TilerError as error:
                yield Failure(str(error), self.judge.request(base.with_size(axis, size)))

    def _resized(self, case: Case, size: int, axis: int) -> Case:
        sized = self.operator.resized(case, size, axis)
        if any(tensor.elements == 0 for tensors in sized.outputs for tensor in tensors):
            raise Refused("an output is empty")
        return sized

    def _kept(self, case: Case, answer: Answer) -> Answer:
        self.answers[case] = answer._replace(trace=None)
        return answer

    def _with_fields(self, case: Case, answer: Answer) -> Answer:
        with suppress(TilerError):  # the names are a help, and no part of the verdict
            if answer.launch and answer.launch.data:
                fields = self.operator.struct(case, answer.launch).unpack(answer.launch.data)
                return answer._replace(fields=fields)
        return answer

    def _problems(self) -> Iterator[Problem]:
        cases_at: dict[Site, list[Case]] = {}
        for case, answer in sorted(self.answers.items(), key=lambda item: item[0].elements):
            for finding in (*answer.check.faults, *answer.warnings):
                cases_at.setdefault(site_of(finding), []).append(case)
        for site, cases in cases_at.items():
            is_fault = any(site in map(site_of, self.answers[case].check.faults) for case in cases)
            case, answer = cases[0], self.answers[cases[0]]
            if is_fault:
                case, answer = self._smallest(site, case, answer)
            findings = (*answer.check.faults, *answer.warnings)
            yield Problem(
                "fault" if is_fault else "warning",
                next(finding for finding in findings if site_of(finding) == site),
                answer.request,
                shlex.join(["tiler", "audit", *self.job.shown, *case_flags(self.operator, case)]),
                tuple(dict.fromkeys(case.dtype.name for case in cases)),
            )

    def _smallest(self, site: Site, case: Case, answer: Answer) -> tuple[Case, Answer]:
        """Climbs each axis from 1 until the fault shows, and then halves the last step."""
        deadline = time.process_time() + SHRINKING_SECONDS
        needs_values = site[0] in ("wrong_output", "output_depends_on_leftovers", "core_race")

        def shows(start: Case, axis: int, size: int) -> bool:
            nonlocal case, answer
            with suppress(TilerError):
                if time.process_time() < deadline:
                    smaller = self._resized(start, size, axis)
                    values = answer.check.level == "full" and (
                        needs_values or smaller.elements < 1 << 14
                    )
                    found = self.answers.get(smaller) or self.judge.answer(
                        smaller, values=values, seconds=SHRINKING_SECONDS
                    )
                    if site in map(site_of, found.check.faults):
                        case, answer = smaller, found
                        return True
            return False

        for axis in range(len(case.shape)):
            start, low, high = case, 0, case.shape[axis]
            if high == 1 or (start.shape.count(high) > 1 and not _is_elementwise(start)):
                continue
            rungs = {2**n + more for n in range(40) for more in (0, 1)}
            with suppress(TilerError):
                rungs.update(sizes_along(self.operator, start, axis, changes=True))
            for size in sorted(rungs):
                if size >= high or shows(start, axis, size):
                    high = min(size, high)
                    break
                low = size
            first_where(partial(shows, start, axis), low, high)
        return case, answer


def _is_sound(answer: Answer) -> bool:
    return all(fault.kind.startswith(_OF_THE_KERNEL_ALONE) for fault in answer.check.faults)


def _is_elementwise(case: Case) -> bool:
    """Whether its tensors have one shape and no attr or value was made up, so little is guessed."""
    return (
        all(
            tensor.shape == case.shape and tensor.value is None and tensor.below is None
            for tensor in case.tensors()
        )
        and not any(key.startswith("attrs.") for key in case.guessed)
        and (case.inferred or len(case.definition.attrs) == 0)
    )


def _reason(error: TilerError) -> str:
    if isinstance(error, TooLong):
        return "too slow to run"
    return (
        "that no guess fits" if isinstance(error, Unfitting | HostFailed) else "refused by the host"
    )
