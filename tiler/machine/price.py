"""The price pass: gives an instruction its cycles on one chip, for the simulator."""

from collections.abc import Iterable

from cost_models import rates, trace
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, Soc
from cost_models.trace import Span
from tiler.machine.call import Local
from tiler.machine.instruction import Instruction, Operand
from tiler.machine.work import Rated, Scalar, Transfer, Vector


def price(instruction: Instruction, soc: Soc, aligned: bool = True) -> trace.Instruction:
    """`aligned` says whether its address in global memory, if it has one, starts a 512 B line."""
    work, latency, traffic = instruction.work, 0, (0, 0, 0)
    match work:
        case Transfer():
            loads, moved = instruction.pipe == "mte2", work.elements * work.itemsize
            cycles = _transfer(soc, work, loads=loads, aligned=aligned)
            latency = rates.load_latency(soc) if loads else rates.store_latency(soc)
            traffic = (moved, 0, 0) if loads else (0, 0, moved)
        case Vector(elements, itemsize, weights, calls):
            cycles = sum([rates.vector(soc, itemsize, w)(elements, calls) for w in weights])
        case Scalar(elements, accesses, divides):
            cycles = rates.scalar_loop(soc, accesses, divides)(elements)
        case Rated(elements, rate):
            cycles = rate(elements)
    reads, writes = _spans(instruction.reads), _spans(instruction.writes)
    return trace.Instruction(
        instruction.pipe, instruction.op, cycles, latency, reads, writes, work.elements, *traffic
    )


def scalar(
    soc: Soc, accesses: int, reads: tuple[Span, ...] = (), writes: tuple[Span, ...] = ()
) -> trace.Instruction:
    """So many GetValue or SetValue calls in a row."""
    cycles = rates.scalar_loop(soc, 1)(accesses, 0)
    return trace.Instruction("scalar", "GetValue/SetValue", cycles, 0, reads, writes, accesses)


def _transfer(soc: Soc, work: Transfer, *, loads: bool, aligned: bool) -> int:
    aligned = aligned and work.pitch % LINE_BYTES == 0
    cycles: int = (rates.load if loads else rates.store)(soc, work.itemsize, aligned)(work.elements)
    if work.bursts > 1:
        ragged = work.elements * work.itemsize // work.bursts % BLOCK_BYTES != 0
        cycles += rates.burst(soc, ragged=ragged)(work.bursts - 1)
    return cycles


def _spans(operands: Iterable[Operand]) -> tuple[Span, ...]:
    return tuple(
        [
            Span(o.at.memory, o.start, o.stop)
            if o.at.slots == 1
            else Span(o.at.memory, o.at.begin, o.at.end, o.at.slots)
            for o in operands
            if isinstance(o.at, Local) and o.extent
        ]
    )
