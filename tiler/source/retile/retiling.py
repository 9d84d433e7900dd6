"""`tiler.retile`: from an operator's folder to a copy that tiles better."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from tiler.errors import InvalidRequest, ModelError, TilerError
from tiler.io.outputs import new_folder
from tiler.kernels.registry import find_soc
from tiler.machine.faults import Finding
from tiler.source.folder import Folder
from tiler.source.isolation import SECONDS, Worker
from tiler.source.operator import Registration, open_operator
from tiler.source.retile.copying import require_editable, write_copy
from tiler.source.retile.header import Table, header_text
from tiler.source.retile.plans import Split
from tiler.source.retile.tabulating import (
    Source,
    Tabulated,
    Wanted,
    all_sizes,
    differing,
    given_sizes,
)

SEARCH_SECONDS = 80.0  # of CPU, which two cores spend in under a minute
MAX_REQUESTS = 10_000


@dataclass(frozen=True)
class Retiled:
    """`folder` is the copy, or None if there was nothing to gain. `tables` are by dtype."""

    operator: str
    folder: Path | None
    diff: str
    tables: list[Table]
    notes: list[str]

    @property
    def cured(self) -> list[Finding]:
        """The original's faults that the copy avoids, one for each kind and line."""
        return _distinct(f for table in self.tables for each in table.classes for f in each.cured)

    @property
    def remaining(self) -> list[Finding]:
        """The faults that no tiling avoided."""
        return _distinct(
            f for table in self.tables for each in table.classes for f in each.remaining
        )


class _Facts(NamedTuple):
    name: str
    registration: Registration
    combinations: list[int]


class _NoCopy(Exception):
    """Leaves the draft of a folder unpublished."""


def retile(
    folder: str | PathLike[str],
    soc: str,
    out: str | PathLike[str],
    *,
    requests: Iterable[Mapping[str, Any] | Wanted] | None = None,
    tuning: bool = False,
    name: str | None = None,
    root: str | PathLike[str] | None = None,
    seconds: float = SEARCH_SECONDS,
    jobs: int | None = None,
    progress: Callable[[Table], object] | None = None,
) -> Retiled:
    """Writes `out` as a copy of the operator in `folder` that tiles better on the chip `soc`.

    out: A folder that does not exist yet, or is empty. It is written only if there is a gain.
    requests: The real calls, as `tiler.audit` takes them. Without them all sizes are covered.
    tuning: Whether the copy takes its plan from `tiler tune`. It is then written in any case.
    name: One of a project's several operators.
    root: The repository whose shared sources the folder uses, if it does not lie there.
    seconds: The CPU time for the search over all sizes. Larger sizes are left out past it.
    jobs: The processes that search; by default one for each core.
    progress: Is called with each table as it is finished.
    """
    sources, chip = Folder.at(folder, root), find_soc(soc)
    source = Source(str(sources.path), chip.name, name, str(sources.root))
    wanted = None if requests is None else _wanted(requests)
    with ExitStack() as stack:
        try:
            with new_folder("out", out, [sources.path]) as draft:
                count = jobs or len(os.sched_getaffinity(0))
                workers = [stack.enter_context(Worker(SECONDS + seconds)) for _ in range(count)]
                facts = workers[0].call(_facts, source)
                require_editable(sources.path, facts.name, facts.registration)
                for splits in (tuple(Split), (Split.EVEN, Split.ALIGNED)):
                    found, notes = _search(
                        workers, source, facts, wanted, splits, seconds, progress
                    )
                    tables = [each.table for each in found]
                    if not tuning and not any(c.plan for table in tables for c in table.classes):
                        raise _NoCopy
                    header = header_text(facts.name, chip, tables, tuning)
                    diff = write_copy(sources.path, draft, facts.name, facts.registration, header)
                    copy = source._replace(folder=str(draft), name=facts.name)
                    launches = [launch for each in found for launch in each.launches]
                    if not (wrong := workers[0].call(differing, copy, launches)):
                        return Retiled(facts.name, Path(out), diff, tables, notes)
                    # A host that keeps the chip in its CompileInfo never asks for the pretended one.
                    if any(plan is None or plan.split != Split.HOST for plan in wrong):
                        break
                raise ModelError(
                    f"the copy does not give the bytes that were chosen for {wrong[0]}"
                )
        except _NoCopy:
            return Retiled(facts.name, None, "", tables, notes)


def _wanted(requests: Iterable[Mapping[str, Any] | Wanted]) -> list[Wanted]:
    wanted = [r if isinstance(r, Wanted) else Wanted(r) for r in islice(requests, MAX_REQUESTS + 1)]
    if not 0 < len(wanted) <= MAX_REQUESTS:
        raise InvalidRequest("requests", f"give from 1 to {MAX_REQUESTS} of them")
    return wanted


def _facts(source: Source) -> _Facts:
    operator = open_operator(*source)
    return _Facts(operator.name, operator.registration, operator.definition.combinations())


def _search(
    workers: list[Worker],
    source: Source,
    facts: _Facts,
    wanted: list[Wanted] | None,
    splits: Sequence[Split],
    seconds: float,
    progress: Callable[[Table], object] | None,
) -> tuple[list[Tabulated], list[str]]:
    """The tables, and the notes. Dtypes that cannot be run are noted, unless none can."""
    idle: SimpleQueue[Worker] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def table_of(combination: int) -> Tabulated | TilerError:
        worker, share = idle.get(), seconds / max(len(facts.combinations), len(workers))
        try:
            return worker.call(all_sizes, source, combination, splits, share)
        except TilerError as error:
            return error
        finally:
            idle.put(worker)

    found, errors = [], []
    with ThreadPoolExecutor(len(workers)) as threads:
        results: Callable[[], Iterable[Tabulated | TilerError]] = (
            partial(threads.map, table_of, facts.combinations)
            if wanted is None
            else partial(workers[0].stream, given_sizes, source, wanted, splits)
        )
        for result in results():
            if isinstance(result, TilerError):
                errors.append(result)
                continue
            found.append(result)
            if progress:
                progress(result.table)
    if not found:
        raise errors[0] if errors else InvalidRequest("dtype", "tiler runs none of the OpDef's")
    notes = [note for each in found for note in each.notes]
    notes += [f"some dtypes keep the operator's tiling: {error}" for error in errors]
    return found, list(dict.fromkeys(notes))


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    firsts: dict[object, Finding] = {}
    for finding in findings:
        firsts.setdefault((finding.kind, finding.file, finding.line), finding)
    return list(firsts.values())
