"""`tiler.audit`: runs operators from their source, each in a child process, on all cores."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from cost_models.socs import Soc
from tiler.errors import InvalidRequest, TilerError, shown, unknown
from tiler.io.compiler import find_compiler
from tiler.kernels.registry import find_soc
from tiler.request import as_mapping
from tiler.source.auditor import Job, audit_operator
from tiler.source.folder import Folder, same_name, snake_case
from tiler.source.isolation import MEMORY_BYTES, SECONDS, Worker
from tiler.source.report import Answer, Audit, Failure, LeftOut, Problem, Report
from tiler.source.requests import KEYS

AnyPath: TypeAlias = str | PathLike[str]
# With these, one file of requests serves many operators, and an answer's request can be run again.
_NAMING_KEYS = ("kernel", "operator", "soc")


def audit(
    folders: AnyPath | Iterable[AnyPath],
    soc: str,
    shape: Sequence[int] | str | None = None,
    dtype: object = None,
    attrs: Mapping[str, Any] | None = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    requests: Iterable[Mapping[str, Any]] | None = None,
    strict: bool = False,
    reference: AnyPath | None = None,
    trace: bool = False,
    name: str | None = None,
    root: AnyPath | None = None,
    jobs: int | None = None,
    seconds: float = SECONDS,
    memory_bytes: int = MEMORY_BYTES,
    progress: Callable[[Report, int], object] | None = None,
) -> Audit:
    """Builds each operator with g++, runs its own tiling and its kernel, and checks every call.

    What cannot be built or run is among the result's `failures`, and is not raised.

    folders: One folder with `op_host` and `op_kernel` in it, or several.
    soc: The chip, such as Ascend910B2.
    shape: Of the first input. With none, audit chooses the sizes.
    dtype: Of the first input. With none, it runs every one that the OpDef lists.
    attrs: Values by name. Those left out take their defaults, or are guessed.
    inputs: By name: a shape; a dict with any of `shape`, `dtype`, `format`, `value` and `below`;
        a list of those for a dynamic input; or None for an absent one. The rest are guessed.
    outputs: Likewise, where InferShape does not tell.
    requests: Dicts with any of those five keys, which the arguments above fill in. One with a
        `kernel` is only for the operator of that name.
    strict: Whether warnings are faults.
    reference: A Python file whose function `reference` the outputs must match.
    trace: Whether each answer keeps the trace of its launch.
    name: The operator to audit, in a project that holds several. The default is all.
    root: The repository whose shared sources a folder uses, if it does not lie in it.
    jobs: How many operators to audit at once. The default is one for each core.
    seconds: The processor time after which an operator is stopped, counted from its last answer.
    memory_bytes: The most that one operator's process may hold.
    progress: Called with each report when it is done, in order, and the number of all.
    """
    chip = find_soc(soc)
    find_compiler()
    if reference is not None and not Path(reference).expanduser().is_file():
        raise InvalidRequest("reference", f"{reference} is not a file")
    given = dict(zip(KEYS, (shape, dtype, attrs, inputs, outputs), strict=True))
    wanted = [_merged(given, request, chip) for request in ([{}] if requests is None else requests)]
    paths = [folders] if isinstance(folders, str | PathLike) else list(folders)
    for key, listed in (("folders", paths), ("requests", wanted)):
        if not listed:
            raise InvalidRequest(key, "none is given")
    flags = ["--soc", chip.name, *["--strict"] * strict]
    for flag, path in (("--reference", reference), ("--root", root)):
        flags += [] if path is None else [flag, os.fspath(path)]
    template = Job(
        Path(), "", _absolute(root), chip.name, wanted, strict, _absolute(reference), trace, flags
    )
    work = [item for path in paths for item in _jobs(path, name, template, chip)]
    workers = [Worker(seconds, memory_bytes) for _ in work]
    reports = []
    with ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0))) as pool:
        try:
            for report in pool.map(_report, work, workers):
                reports.append(report)
                if progress is not None:
                    progress(report, len(work))
        finally:  # after an interrupt, nothing is left running
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.close()
    return Audit(reports)


def _absolute(path: AnyPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser().resolve()


def _merged(given: dict[str, Any], request: object, chip: Soc) -> dict[str, Any]:
    keys = as_mapping(request, "request")
    keys = as_mapping(keys.get("request", keys), "request")
    for key in keys.keys() - {*KEYS, *_NAMING_KEYS}:
        raise unknown("request", key, [*KEYS, *_NAMING_KEYS])
    if keys.get("soc") is not None and find_soc(keys["soc"]) is not chip:
        raise InvalidRequest(
            "soc", f"a request is for {keys['soc']}, and the audit for {chip.name}"
        )
    if not isinstance(keys.get("kernel") or "", str):
        raise InvalidRequest("kernel", f"must be an operator's name, not {shown(keys['kernel'])}")
    merged = {key: v for key, v in (*given.items(), *keys.items()) if v is not None}
    for key in ("attrs", "inputs", "outputs"):
        if key in merged:
            merged[key] = {**as_mapping(given[key] or {}, key), **as_mapping(merged[key], key)}
    return merged


def _jobs(path: AnyPath, name: str | None, template: Job, chip: Soc) -> Iterator[Job | Report]:
    """A job for each operator in the folder, or else the report of why there is none."""
    try:
        folder = Folder.at(path, template.root)
        op_types = folder.op_types(chip.architecture)
        chosen = (
            op_types if name is None and op_types else [folder.op_type(chip.architecture, name)]
        )
    except (TilerError, OSError) as error:
        yield Report(Path(path).absolute(), Path(path).name, failures=[Failure(str(error))])
        return
    for op_type in chosen:
        names = [op_type] if len(op_types) > 1 else [op_type, folder.path.name]
        requests = [
            {key: request[key] for key in KEYS if key in request}
            for request in template.requests
            if any(same_name(request.get("kernel") or one, one) for one in names)
        ]
        naming = ["--name", snake_case(op_type)] if len(op_types) > 1 else []
        if not requests:
            problem = f"requests: none is for the kernel {snake_case(op_type)}"
            yield Report(folder.path, snake_case(op_type), failures=[Failure(problem)])
            continue
        shown = [os.fspath(path), *naming, *template.shown]
        yield template._replace(
            folder=folder.path, name=op_type, requests=list(requests), shown=shown
        )


def _report(job: Job | Report, worker: Worker) -> Report:
    if isinstance(job, Report):
        return job
    report = Report(job.folder, snake_case(job.name))
    with worker:
        try:
            for event in worker.stream(audit_operator, job):
                match event:
                    case Answer():
                        report.answers.append(event)
                    case Problem():
                        report.problems.append(event)
                    case Failure():
                        report.failures.append(event)
                    case LeftOut():
                        report.left_out[event.reason] += 1
        except (TilerError, OSError) as error:
            report.failures.append(Failure(str(error)))
        except Exception as error:  # one operator that trips tiler must not cost the others theirs
            report.failures.append(Failure(f"tiler itself failed on it: {error!r}"))
            if os.environ.get("TILER_DEBUG"):
                raise
    return report
