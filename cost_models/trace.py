"""The instructions of a launch, with repeats folded, as a replay records them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

Pipe: TypeAlias = Literal["scalar", "mte2", "vector", "mte3", "mte1", "cube", "fixpipe"]


class Span(NamedTuple):
    """The bytes `start` to `stop` of an on-chip memory.

    With several `slots` they stand for a whole queue, and each new write takes its next slot.
    """

    memory: str
    start: int
    stop: int
    slots: int = 1


class Instruction(NamedTuple):
    """Holds its pipe for `cycles`; its result is ready `latency` cycles later.

    It starts after the last write of the bytes that it reads, and the last read of those that it
    writes. A write to a queue takes the next slot, and so waits for the readers of the write
    `slots` writes before. Writes with no read between them share a slot, and so does work in place.
    """

    pipe: Pipe
    op: str
    cycles: int
    latency: int = 0
    reads: tuple[Span, ...] = ()
    writes: tuple[Span, ...] = ()
    elements: int = 0
    read_bytes: int = 0  # from device memory
    cached_bytes: int = 0  # read from L2
    written_bytes: int = 0
    issue_cycles: int = 0  # if set, it starts only when the scalar pipe has spent these on it


class Wait(NamedTuple):
    """A flag: `pipe` goes on only when all that `after` was given so far is finished."""

    pipe: Pipe
    after: Pipe


class SetFlag(NamedTuple):
    """`pipe` raises the flag `event` once all that it was given so far is finished."""

    pipe: Pipe
    event: str


class WaitFlag(NamedTuple):
    """`pipe` goes on only when the latest SetFlag of `event` has raised it."""

    pipe: Pipe
    event: str


class Barrier(NamedTuple):
    """Every core finishes its work so far, and all go on together `cycles` later."""

    cycles: int


class Loop(NamedTuple):
    times: int
    body: "list[Step]"


Step: TypeAlias = Instruction | Wait | SetFlag | WaitFlag | Barrier | Loop


def unfolded(steps: Sequence[Step], times: int = 1) -> Iterator[tuple[Step, int]]:
    """Each step that is no loop, once, with how often it runs."""
    for step in steps:
        if not isinstance(step, Loop):
            yield step, times
        elif step.times:
            yield from unfolded(step.body, times * step.times)


class Allocation(NamedTuple):
    """`depth` slots of `size` bytes each, from `offset` in an on-chip memory."""

    name: str
    offset: int
    size: int
    depth: int = 1
    memory: str = "UB"


@dataclass
class CoreTrace:
    """The program of `count` cores that work alike, numbered from `first`."""

    first: int
    count: int
    buffers: list[Allocation] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)


@dataclass
class Trace:
    launched_cores: int
    footprint_bytes: int = 0  # of all tensors, which decides whether L2 holds them
    cores: list[CoreTrace] = field(default_factory=list)
    fetch_cycles: int = 0  # for its code and tiling, beyond what any launch includes
