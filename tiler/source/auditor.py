"""Audits one operator, in the child process: chooses its cases, runs them, and sums them up."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tiler.errors import InvalidRequest, TilerError
from tiler.source.case import Case
from tiler.source.fitting import Unfitting, fitted, may_be_too_small, what_to_give
from tiler.source.host import HostFailed, Refused
from tiler.source.judging import Judge, Pace
from tiler.source.operator import Operator
from tiler.source.recording import TooLong
from tiler.source.reference import Reference
from tiler.source.repeating import case_flags
from tiler.source.report import Answer, Failure, LeftOut, Problem, Site, site_of
from tiler.source.requests import parse_given
from tiler.source.shrinking import smallest
from tiler.source.sizes import free_axes, huge_sizes, sizes_along
from tiler.source.validity import mistake_in

# Processor seconds: for one run of a case that was asked for, and of one that audit chose; and
# for finding a smaller case with one fault.
ASKED_SECONDS, CHOSEN_SECONDS, SHRINKING_SECONDS = 30.0, 4.0, 1.0
# After this long on one operator, audit chooses only cases that are quick.
THOROUGH_SECONDS = 12.0
# One mistake often shows on many lines. Only the first few of a kind are worth shrinking.
LINES_OF_A_KIND = 3

_SHOWN_BY_VALUES = ("wrong_output", "output_depends_on_leftovers", "core_race")

Event: TypeAlias = Answer | Problem | Failure | LeftOut


class _Asserted(Refused):
    """The host takes a case that audit chose, and the kernel's own assertion does not."""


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
        request = {**request, "shape": given.shape}  # which may have been given as an input's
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
            refused = refusals[0].case if isinstance(refusals[0], Refused) else None
            advice = what_to_give(self.operator.definition, request, refused)
            yield Failure(str(refusals[0]).rstrip(".") + advice, dict(request))
        else:
            yield from (LeftOut(_reason(refusal)) for refusal in refusals)

    def _fitted(self, request: Mapping[str, Any], combination: int) -> tuple[Case, Answer]:
        seconds = CHOSEN_SECONDS if request.get("shape") is None else ASKED_SECONDS
        case, answer = fitted(self.judge, request, combination, seconds)
        if mistake := mistake_in(self.judge, case, answer, seconds):
            raise Unfitting(f"at {case}, {mistake}")
        if request.get("shape") is None:
            self._heed_assertion(case, answer)
        return case, answer

    def _sweeps(self, request: Mapping[str, Any], case: Case, *, changes: bool) -> Iterator[Event]:
        bases = [case, *self._with_rows(request, case)]
        for base in bases:
            for axis in free_axes(base):
                sizes = sizes_along(self.operator, base, axis, changes=changes)
                yield from self._sweep(base, axis, sizes)
        # Counts overflow at the same sizes in every dtype, and these runs are the slowest.
        if not self.ran_huge and (axes := free_axes(case)):
            self.ran_huge = True
            yield from self._sweep(case, axes[0], huge_sizes(case, axes[0]))

    def _with_rows(self, request: Mapping[str, Any], case: Case) -> list[Case]:
        """A 2-D version of a 1-D case, if the host tiles rows otherwise than a flat tensor."""
        if len(case.shape) != 1:
            return []
        with suppress(Refused, Unfitting):
            row = case.shape[0] if request.get("inputs") else 256
            request = {**request, "shape": (96, row)}
            rows = next(self.operator.guesses(request, case.combination, tries=200))
            flat = self.operator.resized(case, 96 * row)
            if self.operator.tile(rows).launch != self.operator.tile(flat).launch:
                return [self._fitted(request, case.combination)[0]]
        return []

    def _sweep(self, base: Case, axis: int, sizes: list[int]) -> Iterator[Event]:
        pace = Pace(self.judge)
        for size in sizes:
            is_late = time.process_time() - self.start > THOROUGH_SECONDS
            try:
                case = self.operator.resized(base, size, axis)
                if _has_empty_output(case):
                    raise Refused("an output is empty")
                if case in self.answers:
                    continue
                seconds = CHOSEN_SECONDS / 8 if is_late else CHOSEN_SECONDS
                answer = pace.answer(case, seconds)
                self._heed_assertion(case, answer)
                if self._is_unfitting(case, answer, seconds):
                    raise Unfitting
                yield self._kept(case, answer)
            except (Refused, TooLong, Unfitting) as error:
                yield LeftOut(_reason(error))
            except MemoryError:
                yield LeftOut("too large to check")
            except TilerError as error:
                yield Failure(str(error), self.judge.request(base.with_size(axis, size)))

    def _heed_assertion(self, case: Case, answer: Answer) -> None:
        """Leaves out a size that audit chose, if only the kernel's own assertion fails there."""
        faults = answer.check.faults
        if not self.job.strict and {fault.kind for fault in faults} == {"assertion"}:
            raise _Asserted(f"the kernel refuses {case}: {faults[0]}")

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
        lines: Counter[str] = Counter()
        for site, cases in cases_at.items():
            faulty = [case for case in cases if _has(self.answers[case], site)]
            case, kind = (faulty or cases)[0], site[0]
            lines[kind] += bool(faulty)
            # The sizes below a huge one that audit chose have passed, or are too slow to search.
            is_huge = self.ran_huge and case.elements > 1 << 30
            if faulty and lines[kind] <= LINES_OF_A_KIND and not is_huge:
                computed = self.answers[case].check.level == "full"
                case = smallest(
                    self.operator, case, partial(self._fails, site, computed), SHRINKING_SECONDS
                )
            answer = self.answers[case]
            yield Problem(
                "fault" if faulty else "warning",
                next(f for f in (*answer.check.faults, *answer.warnings) if site_of(f) == site),
                answer.request,
                shlex.join(["tiler", "audit", *self.job.shown, *case_flags(self.operator, case)]),
                tuple(dict.fromkeys(case.dtype.name for case in cases)),
            )

    def _fails(self, site: Site, computed: bool, case: Case) -> bool:
        if _has_empty_output(case):
            return False
        if case not in self.answers:
            values = computed and (site[0] in _SHOWN_BY_VALUES or case.elements < 1 << 14)
            self._kept(case, self.judge.answer(case, values=values, seconds=SHRINKING_SECONDS))
        answer = self.answers[case]
        return _has(answer, site) and not self._is_unfitting(case, answer, SHRINKING_SECONDS)

    def _is_unfitting(self, case: Case, answer: Answer, seconds: float) -> bool:
        return may_be_too_small(self.operator, case, answer) or bool(
            mistake_in(self.judge, case, answer, seconds)
        )


def _has(answer: Answer, site: Site) -> bool:
    return site in map(site_of, answer.check.faults)


def _has_empty_output(case: Case) -> bool:
    return any(tensor.elements == 0 for tensors in case.outputs for tensor in tensors)


def _reason(error: TilerError) -> str:
    if isinstance(error, TooLong):
        return "too slow to run"
    if isinstance(error, _Asserted):
        return "refused by the kernel's assertion"
    return (
        "that no guess fits" if isinstance(error, Unfitting | HostFailed) else "refused by the host"
    )
