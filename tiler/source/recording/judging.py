"""Decides how often to run a launch, and what its runs show together."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiler.errors import InvalidRequest
from tiler.machine.instruction import Instruction
from tiler.source.recording.checks import Checked, check
from tiler.source.recording.launching import Conditions, Job, TooLong, record
from tiler.source.recording.log import Found, Log, found
from tiler.source.recording.programs import stream_of
from tiler.source.recording.run import Run
from tiler.source.recording.stability import instability
from tiler.source.recording.steps import Touch
from tiler.source.recording.tensors import (
    PLAIN_VALUES,
    Argument,
    Values,
    given_values,
    made_up,
    may_steer,
)

_WHATEVER_THE_VALUES = {"missing_sync", "ub_no_buffer", "queue_exhausted", "queue_overflow"}


def run_without_values(job: Job) -> Run:
    """Where the kernel reads a value, it gets 1, and in a second run 0. Its calls must agree."""
    soc, values = job.decoder.soc, given_values(job.tensors)
    log, too_long = record(job, values, Conditions(leftover=None))
    # If the kernel stops after reading a made-up value, that value may be the cause.
    if log.guess and (
        log.met or not _same_work(log, record(job, values, Conditions(None, guess=0))[0])
    ):
        position, place = log.guess
        detail = "later calls depend on a value that is read here, so they were not checked"
        findings = check(log.until(position), soc).found
        findings.append(
            found("note", "needs_values", detail, place, int(log.cores_at(position - 1)))
        )
        return Run(soc, "bounds", findings, stream_of(log) if log.ended else None, followed=False)
    checked, unknown = _check(job, log, too_long), "only a run with values shows if that matters"
    notes = [each.as_found(log, "note", "cores_overlap", unknown) for each in checked.overlaps]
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
    if twice and log.ended and not checked.has_fault:
        checked.found.extend(instability(job, values, log, checked))
    inputs = {t.name: values[t] for t in job.tensors[:-2] if t in values}
    outputs = {t.name: data.view(t.dtype.numpy).reshape(t.shape) for t, data in log.outputs.items()}
    return Run(job.decoder.soc, "full", checked.found, checked.stream, True, inputs, outputs), log


def _check(job: Job, log: Log, too_long: TooLong | None) -> Checked:
    """Checks the log. If the launch was cut short for its length, only a fault is an answer."""
    checked = check(log, job.decoder.soc)
    if too_long and not checked.has_fault:
        raise too_long
    return checked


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

    return a.ended == b.ended and all(map(np.array_equal, work(a), work(b)))


def _reads_values(log: Log) -> bool:
    """Whether values can steer the kernel, as scalars or as the offsets of a Gather."""
    return any(
        (isinstance(step, Touch) and step.access != "write")
        or (isinstance(step, Instruction) and any(o.open_ended for o in step.operands))
        for step, *_ in log.records
    )
