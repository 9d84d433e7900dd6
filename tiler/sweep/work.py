"""Solves a chunk of items: the same code in this process, in a local one and on Dask."""

import hashlib
import json
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tiler.answer import Tiling
from tiler.errors import InvalidRequest, TilerError
from tiler.kernels.registry import find_kernel
from tiler.request import parse_request
from tiler.solver import CheckLevel, Engine, solve_request
from tiler.source.folder import Folder
from tiler.source.loading import load_kernels
from tiler.sweep.compare import compare, digest
from tiler.sweep.compiled import compiled_tiling
from tiler.sweep.formats import FORMATS, FormatName, Outcome, Record
from tiler.sweep.items import Item

# Threads of one Dask worker share its kernel registry, and gain nothing from running at once.
_ONE_AT_A_TIME = threading.Lock()


class Shipped(NamedTuple):
    """A file that goes with the job, since a worker on another host may not have it.

    An operator's folder goes by its path and its digest, so each host needs it there.
    """

    path: str
    contents: bytes
    is_folder: bool = False

    @classmethod
    def of(cls, path: Path) -> "Shipped":
        if path.is_dir():
            return cls(str(path.resolve()), Folder.at(path).digest().encode(), is_folder=True)
        return cls(str(path.resolve()), path.read_bytes())


class Job(NamedTuple):
    """All that a worker needs besides the items."""

    format: FormatName = "jsonl"
    engine: Engine = "auto"
    check: CheckLevel = "auto"
    store: str | None = None
    label: str | None = None
    profile: Shipped | None = None
    kernel_files: tuple[Shipped, ...] = ()
    for_report: bool = False
    compiled: bool = False


class Done(NamedTuple):
    """A solved chunk, up to line `reached` of the source."""

    text: str
    outcomes: list[Outcome]
    reached: int
    seconds: float


def solve_chunk(job: Job, items: Sequence[Item]) -> Done:
    with _ONE_AT_A_TIME:
        _load_kernels(job.kernel_files)
        profile = None if job.profile is None else _local_copy(job.profile)
        start, encode = time.perf_counter(), FORMATS[job.format].encode
        # Each step runs over the whole chunk, which keeps its code in the processor's cache.
        results = [_solved(job, item, profile) for item in items]
        records = [_record(job, *pair) for pair in zip(items, results, strict=True)]
        text = "".join(map(encode, records))
        if not job.for_report:  # sending the requests back would cost a twentieth of the sweep
            for record in records:
                record["request"] = None
        outcomes = list(map(Outcome.of, records))
        return Done(text, outcomes, items[-1].line, time.perf_counter() - start)


def head_of(item: Item) -> Record:
    """The first keys of the item's record, known without solving it."""
    try:
        request = item.request if item.error else parse_request(item.request).to_dict()
    except Exception:
        request = item.request
    # NaN and Infinity, which Python reads, are not JSON.
    return _head(json.loads(json.dumps(request), parse_constant=str), item)


def _head(request: Any, item: Item) -> Record:
    return (
        {"request": request} if item.weight is None else {"request": request, "weight": item.weight}
    )


def model_digest(job: Job, item: Item) -> str | None:
    """Ties a row to its kernel's files and to the profile, so that `--resume` sees an edit."""
    source = ""
    if isinstance(item.request, dict):
        with suppress(TilerError):
            source = find_kernel(item.request.get("kernel")).source_digest
    return _digest(source, job.profile)


@lru_cache(maxsize=64)
def _digest(source: str, profile: Shipped | None) -> str | None:
    if not source and not profile:
        return None
    contents = source.encode() + (b"" if profile is None else profile.contents)
    return "0x" + hashlib.sha256(contents).hexdigest()[:16]


def _solved(job: Job, item: Item, profile: Path | None) -> Tiling | str:
    """The tiling, or why there is none."""
    if item.error is not None:
        return item.error
    try:
        request = parse_request(item.request)
        quick = compiled_tiling if job.compiled else None
        return solve_request(request, job.engine, job.check, job.store, job.label, profile, quick)
    except TilerError as refusal:
        return str(refusal)
    except Exception as fault:  # in a user's kernel, say; it still costs only this row
        return f"the kernel's code failed: {type(fault).__name__}: {fault}"


def _record(job: Job, item: Item, result: Tiling | str) -> Record:
    tiling = None if isinstance(result, str) else result
    if tiling is None:
        record = {**head_of(item), "error": result}
    else:
        record = tiling.to_dict()
        if item.weight is not None:
            record = _head(record["request"], item) | record
    if item.operator is not None:
        record["operator"] = item.operator
    if item.profiled_us is not None:
        record["profiled_us"] = item.profiled_us
    if item.given is not None:
        level = "auto" if job.check == "none" else job.check
        record["given"] = compare(item.given, item.request, tiling, level)
        record["given"]["digest"] = digest(item.given)
    if model := (
        _digest(tiling.parsed.kernel.source_digest, job.profile)
        if tiling
        else model_digest(job, item)
    ):
        record["model_digest"] = model
    if tiling is None or item.given is not None:
        record["line"] = item.line
    return record


@lru_cache(maxsize=1)  # a Dask worker outlives a sweep, and the next may bring other versions
def _load_kernels(files: tuple[Shipped, ...]) -> None:
    load_kernels(map(_local_copy, files))


def _local_copy(file: Shipped) -> Path:
    """The file itself where it is at hand, so that it can find its neighbours."""
    path = Path(file.path)
    if path.exists() and Shipped.of(path).contents == file.contents:
        return path
    if file.is_folder:
        raise InvalidRequest("operator", f"a worker lacks {path}, or has another version of it")
    return Path(_folder_with(file).name) / path.name


@lru_cache(maxsize=64)
def _folder_with(file: Shipped) -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="tiler-")
    (Path(folder.name) / Path(file.path).name).write_bytes(file.contents)
    return folder
