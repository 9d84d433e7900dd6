"""A replay's instructions with their loops folded, before they are priced."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from cost_models.trace import Allocation, Pipe, Wait
from tiler.machine.call import Local
from tiler.machine.instruction import Instruction, Operand
from tiler.machine.work import Work


class Loop(NamedTuple):
    times: int
    body: "list[Step]"


class SyncAll(NamedTuple):
    """Every core finishes its work so far before any goes on."""


Step: TypeAlias = Instruction | Wait | SyncAll | Loop


class CoreStream(NamedTuple):
    """The steps of `cores` cores that work alike, numbered from `first`."""

    first: int
    cores: int
    buffers: list[Allocation]
    steps: list[Step]


def repeated(times: int, body: list[Step]) -> list[Step]:
    return [Loop(times, body)] if times > 1 else body * times


@lru_cache(maxsize=1024, typed=True)
def outlined(
    op: str, pipe: Pipe, work: Work, reads: tuple[Local, ...] = (), writes: tuple[Local, ...] = ()
) -> Instruction:
    """An instruction on whole buffers, for a replay that checks and computes it by itself."""
    operands = [Operand(at, (at.end - at.address,), (1,)) for at in reads]
    operands += [Operand(at, (at.end - at.address,), (1,), "write") for at in writes]
    return Instruction(op, pipe, tuple(operands), None, work)


def joined(phases: Sequence[Sequence[CoreStream]]) -> list[CoreStream]:
    """Each core's phases in a row, with a SyncAll between them."""
    if len(phases) == 1:
        return list(phases[0])
    cuts = sorted({at for phase in phases for c in phase for at in (c.first, c.first + c.cores)})
    streams = []
    for first, stop in pairwise(cuts):
        buffers: list[Allocation] = []
        steps: list[Step] = []
        for phase in phases:
            for part in (c for c in phase if c.first <= first < c.first + c.cores):
                buffers = part.buffers
                steps += part.steps
            steps.append(SyncAll())
        streams.append(CoreStream(first, stop - first, buffers, steps[:-1]))
    return streams
