"""Says what no tiling can do: which lines bound a kernel's time, and what changing them gains."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cost_models import launch
from cost_models.simulator import simulate
from cost_models.socs import Soc
from tiler.machine import price
from tiler.machine.call import Place
from tiler.source.case import Case
from tiler.source.host import Refused
from tiler.source.operator import Operator, open_operator
from tiler.source.recording import TooLong
from tiler.source.recording.steps import Flag, Issued, ScalarRun
from tiler.source.recording.stream import Stream, holds_scalar, scalar_cycles
from tiler.source.retile.cures import CURES, Cure, counted
from tiler.source.retile.family import family_of
from tiler.source.retile.likeliest import likeliest_searcher
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.search import LEAST_UB_BYTES, Allowed, Searcher
from tiler.source.retile.tabulating import Source
from tiler.source.retile.trials import is_scalar

WORTH_SAYING = 1.05
SECONDS = 15  # of CPU, for all the searches
_SIZE, _SIZE_IF_SCALAR, _SIZE_IF_SLOW = 4_000_037, 65_543, 4099
_SECONDS_A_RUN = 0.4  # the searches take dozens
_MOST_LINES = 3


class Line(NamedTuple):
    """A call, and its share of what its pipe does."""

    place: Place
    call: str
    share: float


class Change(NamedTuple):
    """A change to the kernel at `places`. `gain` is simulated, with the best tiling either way."""

    what: str
    places: list[Place]
    gain: float


class Advice(NamedTuple):
    """For the `case` named, at its best tiling. `bound_by` is a pipe, "memory" or "launch"."""

    case: str
    time_us: float
    bound_by: str
    busy_share: float
    lines: list[Line]
    changes: list[Change]


def advise(source: Source, requests: Sequence[Mapping[str, Any]], soc: Soc) -> Advice | None:
    """For the largest request, or for a large case. None if the kernel has a fault there.

    Raises TooLong past `SECONDS`. It loads the operator, so run it in a child.
    """
    operator = open_operator(*source)
    if requests:
        case = max(_taken(operator, requests), key=lambda case: case.bytes)
        searcher = Searcher(family_of(operator, case), soc=soc)
    else:
        first = operator.combinations({})[0]
        searcher = likeliest_searcher(operator, first, Allowed(soc=soc))
        case = _large_case(searcher)
    searcher.trials.deadline = time.process_time() + SECONDS
    try:
        return _advice(searcher, case, soc)
    except TooLong:
        problem = f"{case} takes over {SECONDS} s to advise on; give a smaller shape in --requests"
        raise TooLong(problem) from None


def _large_case(searcher: Searcher) -> Case:
    """The largest of three that is quick enough to search."""
    quick = searcher.family.at(_SIZE_IF_SLOW)
    with suppress(TooLong):
        for size in (_SIZE_IF_SCALAR, _SIZE):
            case = searcher.family.at(size)
            tiled = searcher.operator.tile(case)
            searcher.operator.kernel(case.combination, tiled.launch.tiling_key)  # not timed
            started = time.process_time()
            run = searcher.trials.run(case, tiled)
            if time.process_time() - started > _SECONDS_A_RUN:
                break
            quick = case
            if is_scalar(run, case.leading.elements):
                break
    return quick


def _advice(searcher: Searcher, case: Case, soc: Soc) -> Advice | None:
    plan = _fastest(searcher, case, searcher.own)
    if searcher.score(case, plan)[0] or (stream := _stream(searcher, case, plan)) is None:
        return None
    simulation = simulate(stream.trace(soc), soc)
    time_us = simulation.time_us
    busy = simulation.busy_us | {"launch": simulation.launch_us}
    # A copy pipe counts as busy while it waits for memory, so memory is blamed if it comes close.
    bound_by = max(busy, key=busy.__getitem__)
    if simulation.memory_us > 0.8 * busy[bound_by]:
        bound_by, busy = "memory", {"memory": simulation.memory_us}
    pipes = ("mte2", "mte3") if bound_by == "memory" else (bound_by,)
    changes = sorted(_changes(searcher, case, plan, time_us), key=lambda change: -change.gain)
    share = busy[bound_by] / time_us
    return Advice(str(case), time_us, bound_by, share, _lines(stream, pipes, soc), changes)


def _taken(operator: Operator, requests: Sequence[Mapping[str, Any]]) -> list[Case]:
    """Raises Refused if the host takes none."""
    cases, refusals = [], []
    for request in requests:
        try:
            cases.append(operator.parse(request))
        except Refused as refusal:
            refusals.append(refusal)
    if not cases:
        raise refusals[0]
    return cases


def _fastest(searcher: Searcher, case: Case, start: Plan) -> Plan:
    splits = dict.fromkeys((searcher.splits[0], Split.HOST))  # one derived split stands for both
    plans = [start, *(searcher.best(case, start._replace(split=split)) for split in splits)]
    return min(plans, key=lambda plan: searcher.score(case, plan))


def _stream(searcher: Searcher, case: Case, plan: Plan) -> Stream | None:
    if searcher.launch(case, plan) is None:  # the host refuses that chip
        return None
    return searcher.trials.run(case, searcher.tiled(case, plan)).stream


def _changes(searcher: Searcher, case: Case, plan: Plan, time_us: float) -> Iterator[Change]:
    """Each cure that gains alone, and all that apply together if that gains more."""
    soc = searcher.trials.soc
    # With a third of the UB, a core has several tiles and room for more buffers.
    starts = plan, plan._replace(ub_bytes=max(plan.ub_bytes // 3, LEAST_UB_BYTES))
    streams = [stream for start in starts if (stream := _stream(searcher, case, start))]
    fitting = [c for c in CURES if any(_cured(stream, [c], soc)[1] for stream in streams)]

    def tried(cures: list[Cure]) -> Change:
        changed = searcher.with_change(lambda stream: _cured(stream, cures, soc)[0])
        best = min((changed.best(case, s) for s in starts), key=lambda p: changed.score(case, p))
        stream = _stream(searcher, case, best)
        places = _cured(stream, cures, soc)[1] if stream else []
        what = ", and ".join(cure.name for cure in cures)
        before, after = (
            each.trials.trial(case, searcher.tiled(case, best)) for each in (searcher, changed)
        )
        # If this search found a tiling that is faster with no change, that gain is not the cure's.
        return Change(what, places, min(time_us, before.time_us) / after.time_us)

    alone = [tried([cure]) for cure in fitting]
    yield from (change for change in alone if change.gain >= WORTH_SAYING and change.places)
    if len(fitting) > 1:
        together = tried(fitting)
        for cure in list(fitting):  # one that adds nothing is not worth its edit
            rest = [other for other in fitting if other != cure]
            if len(rest) > 1 and (fewer := tried(rest)).gain * 1.02 > together.gain:
                fitting, together = rest, fewer
        if together.gain >= WORTH_SAYING * max(change.gain for change in alone):
            yield together


def _cured(stream: Stream, cures: Sequence[Cure], soc: Soc) -> tuple[Stream, list[Place]]:
    programs, places = [], set[Place]()
    for program in stream.programs:
        for cure in cures:
            program, changed = cure.apply(program, soc.ub_bytes - soc.reserved_bytes)
            places.update(filter(None, changed))
        programs.append(program)
    return stream._replace(programs=programs), sorted(places)


def _lines(stream: Stream, pipes: Sequence[str], soc: Soc) -> list[Line]:
    """The calls that keep `pipes` busiest, over all cores."""
    cycles = Counter[tuple[Place | None, str]]()
    call_cycles, wait_cycles = launch.issue(soc, stream.code_lines)
    for program in stream.programs:
        for step, times in counted(program.steps, len(program.cores)):
            if isinstance(step, Issued) and step.instruction.pipe in pipes:
                call = step.instruction
                cycles[call.place, call.op] += times * price.price(call, soc).cycles
            if "scalar" not in pipes:
                continue
            issuing = call_cycles + wait_cycles * holds_scalar(step)
            if isinstance(step, Issued):
                cycles[step.instruction.place, step.instruction.op] += times * issuing
            elif isinstance(step, Flag):
                name = "a flag" if isinstance(step.id, int) else "a queue's call"
                cycles[step.place, name] += times * issuing
            elif isinstance(step, ScalarRun):
                for touch in step.touches:
                    name = "SetValue" if touch.access == "write" else "GetValue"
                    cycles[touch.place, name] += (
                        times * scalar_cycles(step, soc) // len(step.touches)
                    )
    return [
        Line(place, call, count / cycles.total())
        for (place, call), count in cycles.most_common(_MOST_LINES)
        if place and count
    ]
