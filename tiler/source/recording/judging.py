"""Decides how often to run a launch, and what its runs show together."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiler.errors import InvalidRequest
from tiler.machine.instruction import Instruction
from tiler.source.recording.bounds import address_faults, buffer_notes, call_faults
from tiler.source.recording.footprints import WRITES, Footprint, Overlap, footprints
from tiler.source.recording.launching import Conditions, Job, TooLong, record
from tiler.source.recording.log import Found, Log, found
from tiler.source.recording.programs import programs_of
from tiler.source.recording.races import pipe_races, unpaired_flags
from tiler.source.recording.reloads import early_reloads
from tiler.source.recording.run import Run
from tiler.source.recording.steps import Touch
from tiler.source.recording.stream import Stream
from tiler.source.recording.tensors import (
    PLAIN_VALUES,
    Argument,
    Values,
    given_values,
    made_up,
    may_steer,
)

# Sums that cores add up atomically round differently in another order.
_REORDERED_SUM_TOLERANCE = {"float32": 1e-3, "float16": 5e-2, "bfloat16": 2e-1}

_WHATEVER_THE_VALUES = {"missing_sync", "ub_no_buffer", "queue_exhausted", "queue_overflow"}


class _Checked(NamedTuple):
    found: list[Found]
    stream: Stream | None
    footprints: list[Footprint]
    overlaps: list[Overlap]


def run_without_values(job: Job) -> Run:
    """Where the kernel reads a value, it gets 1, and in a second run 0. Its calls must agree."""
    soc, values = job.decoder.soc, given_values(job.tensors)
    log, too_long = record(job, values, Conditions(leftover=None))
    asserted = any(finding.kind == "assertion" for _, finding in log.met)
    if log.guess and (
        asserted or not _same_work(log, record(job, values, Conditions(None, guess=0))[0])
    ):
        detail = "later calls depend on a value that is read here, so they were not checked"
        note = found(
            "note", "needs_values", detail, log.guess.place, int(log.cores_at(log.guess.position))
        )
        before = _check(job, log.until(log.guess.position)).found
        return Run(
            soc, "bounds", [*before, note], _stream(job, log) if log.ended else None, followed=False
        )
    checked = _check(job, log, too_long)
    notes = [
        overlap.as_found(
            log, "note", "cores_overlap", "only a run with values shows if that matters"
        )
        for overlap in checked.overlaps
    ]
    return Run(soc, "bounds", checked.found + notes, checked.stream)


def run_with_values(job: Job, *, twice: bool) -> Run:
    """Made-up values may be wrong as indices or settings. A fault that they could have caused
    must show with plainer ones too."""
    given = given_values(job.tensors)
    missing = [t for t in job.tensors[:-2] if t.is_input and t not in given]
    steering = [t for t in missing if may_steer(t)]
    runs: list[Run] = []
    for plain in (None, *PLAIN_VALUES):
        values = given | {t: made_up(t, seed, plain) for seed, t in enumerate(missing)}
        run, log = _run_on(job, values, twice=twice)
        kinds = {fault.kind for fault in run.verdict.faults}
        if not (kinds and missing and _reads_values(log)) or kinds & _WHATEVER_THE_VALUES:
            break
        runs.append(run)
        if not steering:
            return _unless_asserted(run, missing)
    else:
        return _unless_asserted(min(runs, key=lambda run: len(run.verdict.faults)), missing)
    if runs and run.verdict.ok:
        fault, names = runs[0].verdict.faults[0], ", ".join(t.name for t in steering)
        detail = f"random values in {names} gave {fault.kind}, plain ones not; give real ones"
        run.found.append(Found("note", fault._replace(kind="needs_values", detail=detail)))
    return run


def _unless_asserted(run: Run, missing: list[Argument]) -> Run:
    for fault in run.verdict.faults:
        if fault.kind == "assertion":
            names = ", ".join(tensor.name for tensor in missing)
            problem = f"{fault.file}:{fault.line}: {fault.detail}; give the values of {names}"
            raise InvalidRequest("inputs", f"made-up values do not suit the kernel. {problem}")
    return run


def _run_on(job: Job, values: Values, *, twice: bool) -> tuple[Run, Log]:
    log, too_long = record(job, values, Conditions())
    checked = _check(job, log, too_long)
    if twice and log.ended and not _has_fault(checked.found):
        checked.found.extend(_instability(job, values, log, checked))
    inputs = {t.name: values[t] for t in job.tensors[:-2] if t in values}
    outputs = {t.name: data.view(t.dtype.numpy).reshape(t.shape) for t, data in log.outputs.items()}
    return Run(job.decoder.soc, "full", checked.found, checked.stream, True, inputs, outputs), log


def _has_fault(findings: list[Found]) -> bool:
    return any(level == "fault" for level, _ in findings)


def _stream(job: Job, log: Log) -> Stream:
    return Stream(job.block_dim, sum(t.bytes for t in log.tensors[:-1]), programs_of(log))


def _check(job: Job, log: Log, too_long: TooLong | None = None) -> _Checked:
    """All that one run shows."""
    soc = job.decoder.soc
    findings = [*call_faults(log), *address_faults(log, soc), *log.met, *buffer_notes(log, soc)]
    if too_long and not _has_fault(findings):
        raise too_long
    if not log.ended:
        return _Checked(findings, None, [], [])
    stream, tensors, overlaps = _stream(job, log), footprints(log), list[Overlap]()
    complete = all(record.step for record in log.records)
    for program in stream.programs:
        findings += [*pipe_races(program), *unpaired_flags(program)]
    for footprint in tensors:
        try:
            if footprint.tensor.is_output and complete:
                findings += footprint.unwritten()
            findings += early_reloads(log, footprint)
            if job.block_dim > 1 and not log.signals:
                overlaps += filter(None, [footprint.overlap()])
                if line := footprint.shared_line():
                    outcome = (
                        "SetValue writes whole cache lines back, so one core's values are lost"
                    )
                    findings.append(line.as_found(log, "fault", "cache_line_race", outcome))
        except OverflowError:
            detail = f"{footprint.tensor.name} is reached in too many pieces to check their gaps"
            findings.append(found("note", "not_checked", detail, None, None))
    return _Checked(findings, stream, tensors, overlaps)


def _same_work(a: Log, b: Log) -> bool:
    """Whether two runs made the same calls and wrote the same places, whatever they read."""

    def work(log: Log) -> Iterator[NDArray[Any]]:
        counts = [
            not isinstance(r.step, Touch) or (r.tensor is not None and r.step.access != "read")
            for r in log.records
        ]
        positions = np.flatnonzero(np.array(counts, bool)[log.ids])
        yield np.array([record.work for record in log.records], np.int64)[log.ids[positions]]
        yield log.offsets[positions]

    same_end = a.ended == b.ended and a.met == b.met
    return same_end and all(map(np.array_equal, work(a), work(b)))


def _reads_values(log: Log) -> bool:
    """Whether values can steer the kernel, as scalars or as the offsets of a Gather."""
    return any(
        (isinstance(step, Touch) and step.access != "write")
        or (isinstance(step, Instruction) and any(o.open_ended for o in step.operands))
        for step, *_ in log.records
    )


def _instability(job: Job, values: Values, log: Log, checked: _Checked) -> Iterator[Found]:
    """Runs again with other leftovers and the cores in reverse. The outputs must not change."""
    atomic = any("atomic" in footprint.uses for footprint in checked.footprints)

    def changes(conditions: Conditions) -> dict[Argument, NDArray[np.int64]]:
        other, too_long = record(job, values, conditions)
        if too_long:
            raise too_long
        changed = {
            t: _changed(t, data, other.outputs[t], atomic) for t, data in log.outputs.items()
        }
        return {tensor: elements for tensor, elements in changed.items() if len(elements)}

    if not (changed := changes(Conditions(leftover=0, backwards=True))):
        return
    by_order = changes(Conditions(backwards=True)) if job.block_dim > 1 else {}
    tensor, elements = next(iter((by_order or changed).items()))
    what = f"{len(elements)} elements of {tensor.name}, from element {elements[0]},"
    if by_order and checked.overlaps:
        outcome = f"{what} depend on which core is first"
        overlap = min(checked.overlaps, key=lambda overlap: overlap.tensor is not tensor)
        yield overlap.as_found(log, "fault", "core_race", outcome)
        return
    byte = elements[0] * tensor.dtype.itemsize
    runs = checked.footprints[log.tensors.index(tensor)].runs(*WRITES)
    writers = runs.positions[(runs.starts <= byte) & (byte < runs.stops)]
    where = (
        log.where(writers.max(initial=0) if len(writers) else len(log.ids) - 1)
        if len(log.ids)
        else (None, 0)
    )
    if by_order:
        yield found("fault", "core_race", f"{what} depend on which core is first", *where)
    else:
        detail = f"{what} depend on what the UB or global memory held before the launch"
        yield found("fault", "output_depends_on_leftovers", detail, *where)


def _changed(
    tensor: Argument, a: NDArray[np.uint8], b: NDArray[np.uint8], atomic: bool
) -> NDArray[np.int64]:
    """The indices of the elements that differ."""
    bits = f"u{tensor.dtype.itemsize}"
    changed = np.flatnonzero(a.view(bits) != b.view(bits))
    if len(changed) and (tolerance := _REORDERED_SUM_TOLERANCE.get(tensor.dtype.name)):
        with np.errstate(all="ignore"):
            x, y = (data.view(tensor.dtype.numpy).astype(np.float32) for data in (a, b))
            slack = atomic * tolerance * np.abs(x[np.isfinite(x)]).max(initial=1)
            changed = changed[~np.isclose(x[changed], y[changed], 0, slack, equal_nan=True)]
    return changed
