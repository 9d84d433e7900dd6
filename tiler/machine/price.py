"""The price pass: gives instructions their cycles on one chip, for the simulator."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cost_models import cube, rates, trace
from cost_models.simulator import cycles_alone
from cost_models.socs import REGISTER_BYTES, Soc
from cost_models.trace import Span
from tiler.machine import work as kinds
from tiler.machine.call import Local
from tiler.machine.instruction import Instruction, Operand
from tiler.machine.stream import Loop, Step, SyncAll


class _Price(NamedTuple):
    cycles: int
    latency: int = 0
    read_bytes: int = 0
    cached_bytes: int = 0
    written_bytes: int = 0


def price(instruction: Instruction, soc: Soc, aligned: bool = True) -> trace.Instruction:
    """`aligned` says whether its address in global memory, if it has one, starts a 512 B line."""
    work, pipe = instruction.work, instruction.pipe
    if isinstance(work, kinds.Transfer):
        cost = _transfer(soc, work, loads=pipe == "mte2", aligned=aligned and work.aligned)
    else:
        cost = _price(soc, work)
    reads, writes = _spans(instruction.reads), _spans(instruction.writes)
    return trace.Instruction(
        pipe, instruction.op, *cost[:2], reads, writes, work.elements, *cost[2:]
    )


def scalar(
    soc: Soc, accesses: int, reads: tuple[Span, ...] = (), writes: tuple[Span, ...] = ()
) -> trace.Instruction:
    """So many GetValue or SetValue calls in a row."""
    cycles = rates.scalar_loop(soc, 1)(accesses, 0)
    return trace.Instruction("scalar", "GetValue/SetValue", cycles, 0, reads, writes, accesses)


class StreamPrices:
    """Prices streams. What their cores and loops share is priced once, and stays shared."""

    def __init__(self, soc: Soc) -> None:
        self._soc = soc
        # By id, and with the original, so that its id is not used again.
        self._bodies: dict[int, tuple[Sequence[Step], list[trace.Step]]] = {}
        self._instructions: dict[int, trace.Instruction] = {}

    def __call__(self, steps: Sequence[Step]) -> list[trace.Step]:
        if id(steps) not in self._bodies:
            self._bodies[id(steps)] = steps, [self._step(step) for step in steps]
        return self._bodies[id(steps)][1]

    def _step(self, step: Step) -> trace.Step:
        if isinstance(step, Instruction):
            if id(step) not in self._instructions:
                self._instructions[id(step)] = price(step, self._soc)
            return self._instructions[id(step)]
        if isinstance(step, Loop):
            return trace.Loop(step.times, self(step.body))
        return trace.Barrier(rates.barrier(self._soc)) if isinstance(step, SyncAll) else step


def _transfer(soc: Soc, work: kinds.Transfer, *, loads: bool, aligned: bool) -> _Price:
    size, elements = work.itemsize, work.elements
    rate = (
        rates.load(soc, size, aligned, warm=work.warm) if loads else rates.store(soc, size, aligned)
    )
    burst = rates.burst(soc, work.bursts_aligned, ragged=work.ragged)
    cycles = rate(elements, work.copies) + burst(max(work.bursts - work.copies, 0))
    if not loads:
        return _Price(cycles, rates.store_latency(soc), written_bytes=elements * size)
    cached = round(elements * size * work.cached)
    return _Price(cycles, rates.load_latency(soc), elements * size - cached, cached)


def _price(soc: Soc, work: kinds.Work) -> _Price:
    match work:
        case kinds.Vector(elements, itemsize, weights, calls):
            return _Price(sum([rates.vector(soc, itemsize, w)(elements, calls) for w in weights]))
        case kinds.Registers(_, operations, slow, calls):
            lanes = REGISTER_BYTES // 4
            plain = rates.register_loop(soc, 4, 1)(round(operations * lanes), calls)
            return _Price(plain + rates.register_loop(soc, 4, 0, 1)(round(slow * lanes), 0))
        case kinds.Scalar(elements, accesses, divides):
            return _Price(rates.scalar_loop(soc, accesses, divides)(elements))
        case kinds.CacheMisses(lines):
            return _Price(lines * rates.scalar_miss(soc))
        case kinds.Rated(elements, rate):
            return _Price(rate(elements))
        case kinds.StridedLoad(elements, itemsize, bursts, fetched):
            cycles = rates.nddma(soc, itemsize)(elements) + rates.burst(soc)(bursts - 1)
            # An input smaller than the output is read again and again, and so comes from L2.
            traffic = (0, fetched * itemsize) if fetched < elements else (fetched * itemsize, 0)
            return _Price(cycles, rates.load_latency(soc), *traffic)
    return _on_cube(soc, work)


def _on_cube(soc: Soc, work: kinds.Work) -> _Price:
    match work:
        case kinds.L1Load(elements, itemsize, rows, aligned, copies, uncached):
            size, fresh = elements * itemsize, round(elements * itemsize * uncached)
            cycles = cube.copy_cycles(soc, size, rows, aligned, copies)
            return _Price(
                cycles, rates.load_latency(soc), cube.l1_traffic(soc, fresh), size - fresh
            )
        case kinds.L0Load(_, size_bytes, memory):
            return _Price((cube.l0a_load if memory == "L0A" else cube.l0b_load)(soc)(size_bytes))
        case kinds.Mmad(_, itemsize, fractals):
            return _Price(cube.mmad(soc, itemsize)(fractals))
        case kinds.Fixpipe(elements, itemsize, padded, last):
            latency = last * rates.store_latency(soc)
            return _Price(cube.fixpipe(soc)(padded), latency, written_bytes=elements * itemsize)
        case kinds.Message():
            return _Price(cube.message(soc))
        case kinds.Turn(steps):
            return _Price(round(cycles_alone(StreamPrices(soc)(steps()))))
    raise TypeError(f"{work!r} has no price")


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
