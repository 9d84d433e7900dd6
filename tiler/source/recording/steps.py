"""What a core's recorded program is made of. Nothing here is priced."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from cost_models.trace import Pipe
from tiler.machine.call import Global, Local, Place
from tiler.machine.instruction import Instruction


class Issued(NamedTuple):
    """An instruction. The shares are of all its uses in the launch, if it reaches `tensor`."""

    instruction: Instruction
    tensor: str | None = None
    aligned_share: float = 1  # that start a 512 B line
    repeated_share: float = 0  # of the bytes that it reads, that the launch has read before


class Flag(NamedTuple):
    """SetFlag or WaitFlag of event `id`, or the same that a queue does for one of its buffers.

    EnQue and FreeTensor set a flag. DeQue and AllocTensor wait for it.
    """

    sets: bool
    source: Pipe
    target: Pipe
    id: int | Local
    place: Place | None


class Drain(NamedTuple):
    """PipeBarrier of one pipe, or of all if `pipe` is None."""

    pipe: Pipe | None
    place: Place | None


class SyncAll(NamedTuple):
    place: Place | None


class Touch(NamedTuple):
    """GetValue or SetValue, somewhere in a buffer or a tensor. `tensor(i)` may be "either"."""

    at: Local | Global
    itemsize: int
    access: Literal["read", "write", "either"]
    place: Place | None


class ScalarRun(NamedTuple):
    """So many `accesses` in a row, of which `misses` wait for global memory."""

    touches: tuple[Touch, ...]
    accesses: int
    misses: int


class Buffer(NamedTuple):
    """InitBuffer: so many `slots` like `first`, end to end."""

    first: Local
    slots: int
    place: Place | None

    @property
    def end(self) -> int:
        return self.first.begin + self.slots * (self.first.end - self.first.begin)


class Loop(NamedTuple):
    times: int
    body: "tuple[Step, ...]"


Step: TypeAlias = Issued | Flag | Drain | SyncAll | ScalarRun | Loop


class Program(NamedTuple):
    """What each of `cores` does. They differ only in global addresses and scalar operands."""

    cores: tuple[int, ...]
    buffers: tuple[Buffer, ...]
    steps: tuple[Step, ...]


def unrolled(steps: Sequence[Step], passes: int) -> Iterator[Step]:
    """The steps in order, with at most so many `passes` of each loop."""
    for step in steps:
        if isinstance(step, Loop):
            for _ in range(min(step.times, passes)):
                yield from unrolled(step.body, passes)
        else:
            yield step
