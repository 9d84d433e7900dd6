"""What a program costs: its calls at the machine's prices, overlapped as its queues allow."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from cost_models import launch, rates
from cost_models.launch import Cost
from cost_models.ops import Bool, Int, ceil_div, gcd, maximum, minimum, where
from cost_models.rates import Rate
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, REGISTER_BYTES, Soc
from tiler.kernels.fused.compiler.buffers import Loop
from tiler.kernels.fused.compiler.forms import Queue
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.steps import Step
from tiler.kernels.fused.compiler.target import InGm, InUb, Target
from tiler.kernels.fused.compiler.tile import Tile
from tiler.kernels.fused.problem import Fused
from tiler.machine.api import ENTRIES
from tiler.machine.api.entry import Arguments
from tiler.machine.call import Call


@lru_cache(maxsize=1024)
def vector_rate(soc: Soc, name: str, itemsize: int) -> Rate:
    work = Arguments(Call(name, ()), soc, ENTRIES[name].weights).vector_work(1, itemsize)
    return sum((rates.vector(soc, work.itemsize, weight) for weight in work.weights), Rate())


class Meter(Target):
    """Adds up each pipe's cycles. A loop's body is met once, and counts as often as it runs."""

    def __init__(self, soc: Soc) -> None:
        self.soc = soc
        self.computes = False
        self.load: Int = 0
        self.store: Int = 0
        self.loaded_bytes: Int = 0
        self.until_freed: Int = 0  # vector cycles until the inputs' queue entry is given back
        self.until_taken: Int = 0  # and until the outputs' is needed
        self._ticks: Int = 0  # of the vector pipe
        self._times: Int = 1
        self._alike: dict[tuple[int, int], tuple[Int, Int, Rate]] = {}

    @property
    def vector(self) -> Int:
        for times, elements, rate in self._alike.values():
            self._ticks = self._ticks + times * (rate.fixed + rate.per_element * elements)
        self._alike.clear()
        return self._ticks // rates.TICKS

    def call(self, name: str, **arguments: Any) -> None:
        if name == "DataCopyPad":
            self._copy(arguments["dst"], arguments["src"], arguments["params"].fields)
            return
        if name == "SyncAll":  # the vector pipe waits while the results go out and come back
            waits = rates.store_latency(self.soc) + rates.load_latency(self.soc)
            self._ticks = (
                self._ticks + self._times * (waits + rates.barrier(self.soc)) * rates.TICKS
            )
            return
        self.computes = True
        tensors = [value for key, value in arguments.items() if key[:3] in ("dst", "src")]
        itemsize = max(value.dtype.itemsize for value in tensors[:2] if isinstance(value, InUb))
        rate = vector_rate(self.soc, name, itemsize)
        if "count" not in arguments:
            rate = Rate(rate.fixed, rate.per_element * REGISTER_BYTES // itemsize)
        elements = arguments.get("count", arguments.get("repeatTime"))
        key = id(self._times), id(elements)
        earlier = self._alike[key][2] if key in self._alike else Rate()
        self._alike[key] = self._times, elements, earlier + rate

    def _copy(self, to: InUb | InGm, source: InUb | InGm, fields: dict[str, Int]) -> None:
        loads = isinstance(source, InGm)
        far, bursts, length = source if loads else to, fields["blockCount"], fields["blockLen"]
        pitch = where(bursts > 1, length + fields["srcStride" if loads else "dstStride"], 0)
        aligned = (far.at * far.dtype.itemsize % LINE_BYTES == 0) & (pitch % LINE_BYTES == 0)
        of_pipe = rates.load if loads else rates.store
        rate = rates.either(aligned, of_pipe(self.soc, 1, True), of_pipe(self.soc, 1, False))
        whole = length % BLOCK_BYTES == 0
        lined = (pitch % LINE_BYTES == 0) | (pitch == length)
        burst = rates.either(whole, rates.burst(self.soc), rates.burst(self.soc, ragged=True))
        line = rates.burst(self.soc, False).per_element - rates.burst(self.soc).per_element
        burst += Rate(0, where(lined, 0, line))
        cycles = self._times * (rate(bursts * length) + burst(bursts - 1))
        if loads:
            self.load = self.load + cycles
            self.loaded_bytes = self.loaded_bytes + self._times * (bursts * length)
        else:
            self.store = self.store + cycles

    def loop(self, name: str, count: Int) -> Iterator[Int]:
        times, self._times = self._times, self._times * count
        yield 0
        self._times = times

    def when(self, condition: Bool) -> Iterator[None]:
        if condition is not False:
            times, self._times = self._times, where(condition, self._times, 0)
            yield
            self._times = times

    def queue(self, action: Literal["take", "pass", "free"], queue: Queue) -> None:
        if queue.deep and action == "free" and not queue.stores:
            self.until_freed = self.vector
        elif queue.deep and action == "take" and not queue.loads:
            self.until_taken = self.vector


class _Scope(NamedTuple):
    """Steps that the busiest core runs so many `times`. An `innermost` one holds no loop."""

    times: Int
    meter: Meter
    innermost: bool


def _scopes(
    soc: Soc, steps: Sequence[Step], tile: Tile, tiles: dict[str, Int], times: Int = 1
) -> Iterator[_Scope]:
    meter, loops = Meter(soc), [step for step in steps if isinstance(step, Loop)]
    for loop in loops:
        yield from _scopes(soc, loop.body, tile, tiles, times * tiles[loop.dimension.name])
    for step in steps:
        if not isinstance(step, Loop):
            step.run(meter, tile)
    if len(loops) < len(steps):
        yield _Scope(times, meter, not loops)


def _typical_tile(program: Program, part: int, tile: Tile) -> dict[str, Int]:
    """Moves `tile` to the mean one of the busiest core. Returns its tiles on each dimension."""
    tiles = {}
    for dimension in program.cut.dimensions:
        extent, most = dimension.extent(part).value(tile.sizes), tile.most(dimension)
        share = minimum(dimension.share(extent, tile.cores[dimension.name]), extent)
        count = tiles[dimension.name] = ceil_div(share, most)
        origin: Int = 1
        if dimension.name in ("row", "column"):  # as badly aligned as any
            of_tiles = where(count > 1, gcd(most, LINE_BYTES), LINE_BYTES)
            origin = minimum(of_tiles, where(share < extent, gcd(share, LINE_BYTES), LINE_BYTES))
            setattr(tile, dimension.name + "s", ceil_div(share, count))
        tile.origin[dimension.axes[-1].last] = origin
    return tiles


def traffic(problem: Fused) -> tuple[Int, Int]:
    """The bytes that any tiling must read and write."""
    read: dict[str, Int] = {}
    lowered, formula = problem.kernel.lowered, problem.kernel.formula
    for number, part in enumerate(lowered.parts):
        for node in part.nodes:
            if node.op == "Load" and node.access:
                size = node.dtype.itemsize
                for axis in lowered.axes:
                    if node.access.strides[axis.last].constant != 0:
                        size = size * axis.extents[number].value(problem.shape)
                read[node.access.tensor] = read.get(node.access.tensor, 0) + size
    inputs, outputs = (
        {operand.name: problem.elements(operand) * operand.dtype.itemsize for operand in operands}
        for operands in (formula.inputs, formula.outputs)
    )
    return sum(minimum(size, inputs[name]) for name, size in read.items()), sum(outputs.values())


def cost_of(
    soc: Soc, problem: Fused, program: Program, tile: Tile, buffers: Int, cores: Int
) -> Cost:
    tables = Meter(soc)
    for step in program.tables:
        step.run(tables, tile)
    scopes: list[_Scope] = []
    for number, part in enumerate(program.parts):
        scopes += _scopes(soc, part, tile, _typical_tile(program, number, tile))
    load_latency, store_latency = rates.load_latency(soc), rates.store_latency(soc)
    read, written = traffic(problem)

    steady: list[Int] = []  # of each innermost loop, once its pipes are full
    first_load: Int = 0  # what the first tile waits for besides its own loads
    between: Int = 0  # work that the tiles wait for
    for times, meter, innermost in scopes:
        load, vector, store = meter.load, meter.vector, meter.store
        if not innermost:
            first_load = first_load + load
            between = between + (times * vector + store if program.cut.streamed else 0)
            continue
        # An entry comes round again only when its copy has landed and its values are done with.
        round_trip = maximum(
            load + load_latency + meter.until_freed,
            vector - meter.until_taken + store + store_latency,
        )
        if not meter.computes:  # one entry serves the load and the store
            round_trip = load + load_latency + store + store_latency
        period = maximum(maximum(maximum(load, store), vector), round_trip // buffers)
        steady.append(times * period)
        ramp = maximum(load + load_latency, tables.vector) + vector + store + store_latency - period

    def total(pipe: str) -> Int:
        return sum(scope.times * getattr(scope.meter, pipe) for scope in scopes)

    busiest = maximum(sum(steady) + between + first_load, maximum(total("load"), total("vector")))
    busiest = busiest + ramp
    if program.exchanges:  # nothing after a barrier overlaps with the reads before it
        reading = launch.memory(soc, read=read, written=0, footprint=read + written)
        refills = (len(steady) - 1) * (load_latency + scopes[0].meter.load)
        busiest = busiest + where(
            tile.peers > 1, maximum(reading - steady[0] - load_latency, 0) + refills, 0
        )
    again = maximum(total("loaded_bytes") * cores - read, 0)
    return launch.launch_cost(
        soc,
        cores=cores,
        busiest_core=busiest,
        memory_cycles=launch.memory(soc, read=read, written=written, cached=again),
        pipes=lambda: {
            "mte2": total("load"),
            "vector": total("vector") + tables.vector,
            "mte3": total("store"),
        },
        floor=lambda: launch.memory(soc, read=read, written=written),
    )
