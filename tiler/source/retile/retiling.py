"""`tiler.retile`: from an operator's folder to a copy that tiles better."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from cost_models.socs import Soc
from tiler.errors import InvalidRequest, ModelError, TilerError
from tiler.io.compiler import BuildError
from tiler.io.outputs import new_folder
from tiler.io.profile import calibrated
from tiler.kernels.registry import find_soc
from tiler.machine.faults import Finding
from tiler.machine.launch import Launch
from tiler.source.case import Case
from tiler.source.folder import Folder
from tiler.source.isolation import SECONDS, Worker, isolated
from tiler.source.operator import Registration, open_operator
from tiler.source.retile import advice
from tiler.source.retile.copying import require_editable, write_copy
from tiler.source.retile.header import Table, header_text
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.pretence import Pretence, pretence_of
from tiler.source.retile.search import Allowed
from tiler.source.retile.sharing import search_all_sizes, search_requests
from tiler.source.retile.tabulating import (
    Source,
    Tabulated,
    Wanted,
    differing,
    given_sizes,
)

SEARCH_SECONDS = 80.0  # of CPU, which two cores spend in under a minute
MAX_REQUESTS = 10_000  # that differ
_SECONDS_A_REQUEST = 10
_NO_PRETENCE = (
    "a copy cannot show this host a smaller chip, since it does not get the chip anew for each "
    "request, from a PlatformAscendC or a CompileInfo in its own .cpp files. "
    "`tiler solve --operator` shows what a smaller one gains"
)


@dataclass(frozen=True)
class Retiled:
    """`folder` is the copy, or None if there was nothing to gain. `tables` are by dtype."""

    operator: str
    folder: Path | None
    diff: str
    tables: list[Table]
    notes: list[str]
    ignores_the_chip: bool = False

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
    pretence: Pretence | None


class _NoCopy(Exception):
    """Leaves the draft of a folder unpublished."""


def retile(
    folder: str | PathLike[str],
    soc: str,
    out: str | PathLike[str],
    *,
    requests: Iterable[Mapping[str, Any]] | None = None,
    measured: Iterable[Wanted] = (),
    tuning: bool = False,
    profile: str | PathLike[str] | None = None,
    name: str | None = None,
    root: str | PathLike[str] | None = None,
    seconds: float = SEARCH_SECONDS,
    jobs: int | None = None,
    progress: Callable[[Table], object] | None = None,
) -> Retiled:
    """Writes `out` as a copy of the operator in `folder` that tiles better on the chip `soc`.

    out: A folder that does not exist yet, or is empty. It is written only if there is a gain.
    requests: The real calls, as `tiler.audit` takes them. Without them all sizes are covered.
    measured: Requests with the plans that won their studies. These go before all other plans.
    tuning: Whether the copy takes its plan from `tiler tune`. It is then written in any case.
    profile: Constants from `tiler calibrate`, for the simulator.
    name: One of a project's several operators.
    root: The repository whose shared sources the folder uses, if it does not lie there.
    seconds: The CPU time for the search over all sizes. Past it, larger sizes and rarer
        dtypes are left out.
    jobs: The processes that search; by default one for each core.
    progress: Is called with each table as it is finished.
    """
    source, chip = _source_and_chip(folder, soc, profile, name, root)
    original = Path(source.folder)
    wanted, winners = None if requests is None else _wanted(requests), list(measured)
    with ExitStack() as stack, suppress(_NoCopy), new_folder("out", out, [original]) as draft:
        count = jobs or len(os.sched_getaffinity(0))
        limit = SECONDS + seconds + _SECONDS_A_REQUEST * len([*(wanted or ()), *winners])
        workers = [stack.enter_context(Worker(limit)) for _ in range(count)]
        facts = workers[0].call(_facts, source)
        require_editable(original, facts.name, facts.registration)
        # A host may also learn of the chip in a way that the copy does not reach, such as through
        # shared code. Only the built copy tells for sure.
        for pretends in (True, False) if facts.pretence else (False,):
            allowed = Allowed([s for s in Split if pretends or s != Split.HOST], chip)
            won = list(workers[0].stream(given_sizes, source, winners, allowed))
            searched = (
                search_all_sizes(workers, source, facts.combinations, allowed, seconds)
                if wanted is None
                else search_requests(workers, source, wanted, allowed)
            )
            found, notes = _gathered(chain(won, searched), progress)
            notes += [] if pretends else [_NO_PRETENCE]
            tables = [each.table for each in found]
            splits = {each.plan.split for table in tables for each in table.classes if each.plan}
            if not tuning and not splits:
                raise _NoCopy
            pretence = facts.pretence if pretends and (tuning or Split.HOST in splits) else None
            header = header_text(facts.name, chip, tables, tuning, pretence)
            diff = write_copy(original, draft, facts.name, facts.registration, header, pretence)
            copy = source._replace(folder=str(draft), name=facts.name)
            try:
                wrong = workers[0].call(differing, copy, _launches(found))
            except BuildError:
                if pretence:  # the file may need the real class somewhere
                    continue
                raise
            if not wrong:
                return Retiled(facts.name, Path(out), diff, tables, notes)
            if pretence is None:
                break
        plan = wrong[0] or "the operator's own tiling"
        raise ModelError(f"the copy does not give the bytes that were chosen for {plan}")
    return Retiled(facts.name, None, "", tables, notes, all(f.ignores_the_chip for f in found))


def advise(
    folder: str | PathLike[str],
    soc: str,
    *,
    requests: Iterable[Mapping[str, Any]] | None = None,
    profile: str | PathLike[str] | None = None,
    name: str | None = None,
    root: str | PathLike[str] | None = None,
) -> advice.Advice | None:
    """The lines that bound the kernel's time at its best tiling, and what changing them gains.

    It is for the largest of `requests`, or for a large case, and is None if the kernel has a fault
    there. The parameters are those of `retile`.
    """
    source, chip = _source_and_chip(folder, soc, profile, name, root)
    wanted = [] if requests is None else [each.request for each in _wanted(requests)]
    return isolated(advice.advise, source, wanted, chip)


def _source_and_chip(
    folder: str | PathLike[str],
    soc: str,
    profile: str | PathLike[str] | None,
    name: str | None,
    root: str | PathLike[str] | None,
) -> tuple[Source, Soc]:
    sources, chip = Folder.at(folder, root), find_soc(soc)
    source = Source(str(sources.path), chip.name, name, str(sources.root))
    return source, chip if profile is None else calibrated(chip, profile)


def _wanted(requests: Iterable[Mapping[str, Any]]) -> list[Wanted]:
    """Each once, since a profile has a row for every launch."""
    wanted: dict[str, Wanted] = {}
    for request in requests:
        wanted.setdefault(repr(request), Wanted(request))
        if len(wanted) > MAX_REQUESTS:
            break
    if not 0 < len(wanted) <= MAX_REQUESTS:
        raise InvalidRequest("requests", f"give from 1 to {MAX_REQUESTS} different ones")
    return list(wanted.values())


def _facts(source: Source) -> _Facts:
    operator = open_operator(*source)
    ports = operator.definition.ports
    # Mixed dtypes are the rarer calls, so they go last.
    combinations = sorted(
        operator.definition.combinations(),
        key=lambda row: len({port.dtypes[row] for port in ports}),
    )
    return _Facts(operator.name, operator.registration, combinations, pretence_of(operator))


def _gathered(
    results: Iterable[Tabulated | TilerError], progress: Callable[[Table], object] | None
) -> tuple[list[Tabulated], list[str]]:
    """The tables, and the notes. What cannot be run is noted, unless nothing can."""
    found, errors = [], []
    for result in results:
        if isinstance(result, TilerError):
            errors.append(result)
            continue
        found.append(result)
        if progress:
            progress(result.table)
    if not found:
        raise errors[0] if errors else InvalidRequest("dtype", "tiler runs none of the OpDef's")
    notes = [note for each in found for note in each.notes]
    notes += [f"some requests keep the operator's tiling: {error}" for error in errors]
    return found, list(dict.fromkeys(notes))


def _launches(found: list[Tabulated]) -> list[tuple[Case, Plan | None, Launch]]:
    """Where two tables cover one request, the copy follows the first, such as a measured winner.

    A table may cover any value of a float attr, so those do not tell two requests apart.
    """
    firsts: dict[object, tuple[Case, Plan | None, Launch]] = {}
    for case, plan, launch in (entry for each in found for entry in each.launches):
        attrs = tuple(value for value in case.attrs if not isinstance(value, float))
        key = case.combination, attrs, *(tensor.elements for tensor in case.tensors())
        if key not in firsts or (plan and not firsts[key][1]):
            firsts[key] = case, plan, launch
    return list(firsts.values())


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    firsts: dict[object, Finding] = {}
    for finding in findings:
        firsts.setdefault((finding.kind, finding.file, finding.line), finding)
    return list(firsts.values())
