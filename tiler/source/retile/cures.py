"""The usual changes to a kernel's source, each made on its recorded stream to see what it gains."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, cast

from cost_models.ops import ceil_div
from cost_models.trace import Pipe
from tiler.machine.call import Global, Local, Place
from tiler.machine.instruction import Access, Instruction, Operand, packed
from tiler.machine.work import Transfer, Vector, Work
from tiler.source.recording.steps import (
    Buffer,
    Drain,
    Flag,
    Issued,
    Loop,
    Program,
    ScalarRun,
    Step,
    Touch,
)

_LARGE_COPY_BYTES = 16 << 10  # from which a copy's fixed cost no longer shows
_LEAST_PASSES = 4  # that keep the pipes overlapping
_LONG_SCALAR_RUN = 32
_CALLS_FOR_A_SCALAR_LOOP = 2  # its arithmetic is not recorded, so this is a guess
_STAGED_ELEMENTS = 4096


class Cured(NamedTuple):
    """A core's program after a change, and the lines that would have to change."""

    program: Program
    places: list[Place | None]


class Cure(NamedTuple):
    """`apply` takes a program and the UB's size."""

    name: str
    apply: Callable[[Program, int], Cured]


def counted(steps: Sequence[Step], times: int = 1) -> Iterator[tuple[Step, int]]:
    """Each step that is no loop, with how often it runs."""
    for step in steps:
        if isinstance(step, Loop):
            yield from counted(step.body, times * step.times)
        else:
            yield step, times


def allocated(buffers: Iterable[Buffer]) -> int:
    return sum(slots * (first.end - first.begin) for first, slots, _ in buffers)


def _rewritten(steps: Sequence[Step], change: Callable[[Step], Iterable[Step]]) -> tuple[Step, ...]:
    """`steps`, with each replaced by what `change` gives for it. A loop comes after its body."""
    inner = (
        s._replace(body=_rewritten(s.body, change)) if isinstance(s, Loop) else s for s in steps
    )
    return tuple(new for step in inner for new in change(step))


def _copies(steps: Sequence[Step]) -> Iterator[tuple[Instruction, Transfer, int]]:
    for step, times in counted(steps):
        if isinstance(step, Issued) and isinstance(step.instruction.work, Transfer):
            yield step.instruction, step.instruction.work, times


def _double_buffers(program: Program, ub_bytes: int) -> Cured:
    """Each one-slot buffer that is copied to or from twice gets a second, if all of them fit."""
    uses = Counter[tuple[int, Pipe]]()
    for copy, _, times in _copies(program.steps):
        for operand in copy.operands:
            if isinstance(operand.at, Local):
                uses[operand.at.begin, copy.pipe] += times
    reused = {begin for (begin, _), count in uses.items() if count > 1}
    single = [b for b in program.buffers if b.slots == 1 and b.first.begin in reused]
    begins = {buffer.first.begin for buffer in single}
    if allocated(program.buffers) + allocated(single) > ub_bytes:
        return Cured(program, [])

    def change(step: Step) -> Iterator[Step]:
        if isinstance(step, Issued):
            operands = tuple(
                o._replace(at=o.at._replace(slots=2))
                if isinstance(o.at, Local) and o.at.begin in begins
                else o
                for o in step.instruction.operands
            )
            step = step._replace(instruction=step.instruction._replace(operands=operands))
        yield step

    steps = _rewritten(program.steps, change)
    return Cured(program._replace(steps=steps), [buffer.place for buffer in single])


def _queues_for_barriers(program: Program, ub_bytes: int) -> Cured:
    """The simulator still orders the uses of each buffer, as a queue would.

    A flag becomes a queue's, which holds up no other buffer but takes as long to issue.
    """
    places = []

    def change(step: Step) -> Iterator[Step]:
        if isinstance(step, Flag) and isinstance(step.id, int) and program.buffers:
            places.append(step.place)
            yield step._replace(id=program.buffers[0].first)
        elif isinstance(step, Drain) and step.pipe is None:
            places.append(step.place)
        else:
            yield step

    return Cured(program._replace(steps=_rewritten(program.steps, change)), places)


def _aligned_copies(program: Program, ub_bytes: int) -> Cured:
    places = []

    def change(step: Step) -> Iterator[Step]:
        if isinstance(step, Issued) and isinstance(work := step.instruction.work, Transfer):
            lined = work._replace(aligned=True, bursts_aligned=True, ragged=False)
            if step.aligned_share < 1 or (work.bursts > 1 and lined != work):
                places.append(step.instruction.place)
                step = step._replace(
                    instruction=step.instruction._replace(work=lined), aligned_share=1
                )
        yield step

    return Cured(program._replace(steps=_rewritten(program.steps, change)), places)


def _larger_copies(program: Program, ub_bytes: int) -> Cured:
    """Copies that one source line makes in a row, or in several passes of a loop, become one."""
    places: list[Place | None] = []
    room = ub_bytes // max(allocated(program.buffers), 1)  # how many times the buffers could grow
    program = program._replace(steps=tuple(_joined(program.steps, places)))

    def change(step: Step) -> Iterator[Step]:
        copies = list(_copies(step.body)) if isinstance(step, Loop) else []
        if isinstance(step, Loop) and copies and not any(isinstance(s, Loop) for s in step.body):
            longest = max(work.elements * work.itemsize for _, work, _ in copies)
            pipes = {s.instruction.pipe for s in step.body if isinstance(s, Issued)}
            # Copies one way, with no other work between them, fill or empty one buffer.
            most = step.times if len(pipes) == 1 else min(room, step.times // _LEAST_PASSES)
            if (passes := min(most, _LARGE_COPY_BYTES // max(longest, 1))) > 1:
                places.extend(copy.place for copy, _, _ in copies)
                whole, rest = divmod(step.times, passes)
                yield Loop(whole, tuple(_merged(each, passes) for each in step.body))
                yield from (_merged(each, rest) for each in step.body if rest)
                return
        yield step

    return Cured(program._replace(steps=_rewritten(program.steps, change)), places)


def _joined(steps: Sequence[Step], places: list[Place | None]) -> Iterator[Step]:
    """Copies that follow each other into or out of one buffer, as one with many bursts."""

    def pipe_if_copy(step: Step) -> Pipe | None:
        is_copy = isinstance(step, Issued) and isinstance(step.instruction.work, Transfer)
        return step.instruction.pipe if isinstance(step, Issued) and is_copy else None

    for pipe, run in groupby(steps, pipe_if_copy):
        if pipe is None:
            for step in run:
                if isinstance(step, Loop):
                    step = Loop(step.times, tuple(_joined(step.body, places)))
                yield step
            continue
        alike: dict[object, list[Issued]] = defaultdict(list)
        for copy in cast("Iterator[Issued]", run):
            buffers = [o.at.begin for o in copy.instruction.operands if isinstance(o.at, Local)]
            alike[copy.instruction.place, *buffers].append(copy)
        for first, *others in alike.values():
            places.extend([first.instruction.place] * bool(others))
            yield _one_copy([first, *others]) if others else first


def _one_copy(copies: list[Issued]) -> Issued:
    first, works = copies[0].instruction, [work for _, work, _ in _copies(copies)]
    elements, bursts = sum(work.elements for work in works), sum(work.bursts for work in works)
    operands = tuple(
        _whole(o.at, o.access) if isinstance(o.at, Local) else o for o in first.operands
    )
    work = works[0]._replace(elements=elements, bursts=bursts)
    return copies[0]._replace(instruction=first._replace(operands=operands, work=work))


def _whole(at: Local, access: Access) -> Operand:
    """All of the buffer that `at` lies in."""
    start = at._replace(address=at.begin)
    return packed(start, start.room or 1, access=access)


def _merged(step: Step, passes: int) -> Step:
    """A step of a loop's body, for `passes` at once. Only copies and queue calls become fewer."""
    if isinstance(step, ScalarRun):
        return step._replace(accesses=step.accesses * passes, misses=step.misses * passes)
    if not isinstance(step, Issued):
        return step
    if not isinstance(work := step.instruction.work, Transfer):
        return Loop(passes, (step,))
    work = work._replace(elements=work.elements * passes, bursts=work.bursts * passes)
    return step._replace(instruction=step.instruction._replace(work=work))


def _vector_calls(program: Program, ub_bytes: int) -> Cured:
    places: list[Place | None] = []

    def change(step: Step) -> Iterator[Step]:
        if not isinstance(step, ScalarRun) or step.accesses < _LONG_SCALAR_RUN:
            yield step
            return
        places.extend(touch.place for touch in step.touches)
        elements = ceil_div(step.accesses, len(step.touches))
        in_global = any(isinstance(touch.at, Global) for touch in step.touches)
        tiles = ceil_div(elements, _STAGED_ELEMENTS) if in_global else 1
        yield Loop(tiles, tuple(_as_vector(step.touches, ceil_div(elements, tiles))))

    return Cured(program._replace(steps=_rewritten(program.steps, change)), places)


def _as_vector(touches: Sequence[Touch], elements: int) -> Iterator[Issued]:
    """The copies and the vector call that replace a scalar loop.

    Each global tensor is staged in a new buffer, at an address that no real buffer can have.
    """

    def issued(pipe: Pipe, work: Work, *operands: tuple[Local, Access]) -> Issued:
        whole = tuple(_whole(at, access) for at, access in operands)
        return Issued(Instruction("cured", pipe, whole, None, work))

    operands: list[tuple[Local, Access]] = []
    stores = []
    for number, (at, itemsize, access, _) in enumerate(touches, 1):
        if isinstance(at, Global):
            begin, copy = number << 24, Transfer(elements, itemsize)
            at = Local(at.dtype, begin, begin, begin + elements * itemsize, slots=2)
            if access == "write":
                stores.append(issued("mte3", copy, (at, "read")))
            else:
                yield issued("mte2", copy, (at, "write"))
        operands.append((at, "write" if access == "write" else "read"))
    widest = max(touch.itemsize for touch in touches)
    yield issued("vector", Vector(elements, widest, (1,) * _CALLS_FOR_A_SCALAR_LOOP), *operands)
    yield from stores


# Where several are tried together, they are applied in this order.
CURES = (
    Cure("make the scalar loop a vector call", _vector_calls),
    Cure("replace the barriers and flags by queues", _queues_for_barriers),
    Cure("give each of these buffers two slots", _double_buffers),
    Cure("copy several rows or pieces at once", _larger_copies),
    Cure("start each copy on a 512 B line", _aligned_copies),
)
