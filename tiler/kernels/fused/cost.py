"""What a program costs: its calls at the machine's prices, overlapped as its queues allow."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from typing import Any, Literal, NamedTuple

from cost_models import launch, rates
from cost_models.launch import Cost
from cost_models.ops import Bool, Int, ceil_div, gcd, maximum, minimum, where
from cost_models.rates import Rate
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, REGISTER_BYTES, Soc
from tiler.kernels.fused import traffic
from tiler.kernels.fused.compiler.buffers import Loop
from tiler.kernels.fused.compiler.forms import Form, Queue, Staged
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.schedule import THROUGH, TILE_IN, TILE_OUT
from tiler.kernels.fused.compiler.steps import Step
from tiler.kernels.fused.compiler.target import Blocks, InGm, InUb, Target
from tiler.kernels.fused.compiler.tile import Tile
from tiler.kernels.fused.compiler.transfers import Transfer
from tiler.kernels.fused.problem import Fused
from tiler.machine.api import ENTRIES
from tiler.machine.api.entry import Arguments
from tiler.machine.call import Call

_WHOLE = 256
_SIDES = {"row": "rows", "column": "columns"}  # a dimension, and a tile's size on it


@lru_cache(maxsize=1024)
def vector_rate(soc: Soc, name: str, itemsize: int) -> Rate:
    work = Arguments(Call(name, ()), soc, ENTRIES[name].weights).vector_work(1, itemsize)
    return sum((rates.vector(soc, work.itemsize, weight) for weight in work.weights), Rate())


class Meter(Target):
    """Adds up each pipe's cycles. A loop's body is met once, and counts as often as it runs."""

    def __init__(self, soc: Soc) -> None:
        self.soc = soc
        self.queues: set[Queue] = set()
        self.load: Int = 0
        self.store: Int = 0
        self.until_freed: Int = 0  # vector cycles until the inputs' queue entry is given back
        self.until_taken: Int = 0  # and until the outputs' is needed
        self.ragged_share: Int = 0  # of a copy's tiles, those that end inside a block, in _WHOLEs
        self._ticks: Int = 0  # of the vector pipe
        self._times: Int = 1
        self._alike: dict[tuple[int, int], tuple[Int, Int, Rate]] = {}

    @property
    def vector(self) -> Int:
        for times, elements, rate in self._alike.values():
            self._ticks = self._ticks + times * (rate.fixed + rate.per_element * elements)
        self._alike.clear()
        return self._ticks // rates.TICKS

    def issue(self, name: str, arguments: dict[str, Any]) -> None:
        if name == "DataCopyPad":
            self._copy(arguments["dst"], arguments["src"], arguments["params"].fields)
            return
        if name == "SyncAll":  # the vector pipe waits while the results go out and come back
            waits = rates.store_latency(self.soc) + rates.load_latency(self.soc)
            self._ticks = (
                self._ticks + self._times * (waits + rates.barrier(self.soc)) * rates.TICKS
            )
            return
        tensors = [value for key, value in arguments.items() if key[:3] in ("dst", "src")]
        itemsize = max(v.dtype.itemsize for v in tensors[:2] if isinstance(v, InUb | Blocks))
        rate = vector_rate(self.soc, name, itemsize)
        if name == "TransDataTo5HD":  # a repeat takes 16 blocks
            arguments = {"count": arguments["params"].fields["repeatTimes"] * (512 // itemsize)}
        elif name == "DataCopy" and "params" in arguments:
            fields = arguments["params"].fields
            arguments = {"count": fields["blockCount"] * fields["blockLen"] * (32 // itemsize)}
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
        plain, off_line = (rates.burst(self.soc, lined).per_element for lined in (True, False))
        ragged = rates.burst(self.soc, ragged=True).per_element
        share = where(length % BLOCK_BYTES == 0, self.ragged_share, _WHOLE)
        lined = (pitch % LINE_BYTES == 0) | (pitch == length)
        burst = Rate(0, where(lined, plain, off_line) + (ragged - plain) * share // _WHOLE)
        cycles = self._times * (rate(bursts * length) + burst(bursts - 1))
        if loads:
            self.load = self.load + cycles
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

    def part_of(self, total: Int, most: int, i: Int) -> Int:
        return ceil_div(total, ceil_div(total, most))  # the mean pass

    def queue(self, action: Literal["take", "pass", "free"], queue: Queue) -> None:
        self.queues.add(queue)
        if queue.deep and action == "free" and not queue.stores:
            self.until_freed = self.vector
        elif queue.deep and action == "take" and not queue.loads:
            self.until_taken = self.vector


class _Scope(NamedTuple):
    """Steps that the busiest core runs so many `times`. An `innermost` one holds no loop.

    On average they take `weight` of what the meter shows, in `_WHOLE`ths.
    """

    times: Int
    weight: Int
    meter: Meter
    innermost: bool

    def total(self, cycles: Int) -> Int:
        return self.times * cycles * self.weight // _WHOLE


class _Busiest:
    """Meters the share of the busiest core in one part of the space."""

    def __init__(self, soc: Soc, tile: Tile, part: int) -> None:
        self.soc, self.tile = soc, tile
        self.shares: dict[str, Int] = {}
        self.tiles: dict[str, Int] = {}
        for dimension in tile.cut.dimensions:
            name, most = dimension.name, tile.most(dimension)
            extent = dimension.extent(part).value(tile.sizes)
            share = self.shares[name] = minimum(dimension.share(extent, tile.cores[name]), extent)
            count = self.tiles[name] = ceil_div(share, most)
            origin: Int = 1
            if name in _SIDES:  # as badly aligned as any tile's
                of_tiles = where(count > 1, gcd(most, LINE_BYTES), LINE_BYTES)
                origin = minimum(
                    of_tiles, where(share < extent, gcd(share, LINE_BYTES), LINE_BYTES)
                )
                setattr(tile, _SIDES[name], minimum(most, share))
            tile.origin[dimension.axes[-1].last] = origin
        # A streamed row has few tiles, and the last may take quite other calls than the rest.
        self.last_apart = tile.cut.streamed and tile.cut.column.reduced and bool(tile.cut.row)

    def scopes(
        self, steps: Sequence[Step], times: Int = 1, weight: Int = _WHOLE
    ) -> Iterator[_Scope]:
        meter, loops = Meter(self.soc), [step for step in steps if isinstance(step, Loop)]
        for loop in loops:
            yield from self._passes(loop, times, weight)
        for step in steps:
            if isinstance(step, Transfer):
                meter.ragged_share = self._ragged_share(step)
            if not isinstance(step, Loop):
                step.run(meter, self.tile)
        if len(loops) < len(steps):
            yield _Scope(times, weight, meter, not loops)

    def _passes(self, loop: Loop, times: Int, weight: Int) -> Iterator[_Scope]:
        name, tile = loop.dimension.name, self.tile
        count, share = self.tiles[name], self.shares[name]
        if name == "column" and self.last_apart:
            full = tile.columns
            yield from self.scopes(loop.body, times * (count - 1), weight)
            tile.columns = share - (count - 1) * full
            yield from self.scopes(loop.body, times, weight)
            tile.columns = full
            return
        if name in _SIDES:
            # A short last tile makes as many calls as a full one, so it saves only about 3/4 of the
            # time of the elements that it lacks.
            weight = (weight + 3 * weight * share // (count * getattr(tile, _SIDES[name]))) // 4
        yield from self.scopes(loop.body, times * count, weight)

    def _ragged_share(self, step: Transfer) -> Int:
        """The last tile along a copy's bursts may end inside a block, unlike a full one."""
        layout, cut = step.value.layout, self.tile.cut
        transposed = isinstance(layout, Staged) and layout.transposed
        name, axis = ("row", cut.row) if transposed else ("column", cut.column)
        exact = self.last_apart and not transposed
        if step.value.form is not Form.TILE or cut.also or axis is None or exact:
            return 0
        size = axis.extents[0].value(self.tile.sizes) * step.value.dtype.itemsize
        return where(size % BLOCK_BYTES == 0, 0, _WHOLE // self.tiles[name])


def _period(soc: Soc, meter: Meter, buffers: Int) -> Int:
    """The cycles from one tile to the next, once the pipes are full."""
    load, vector, store = meter.load, meter.vector, meter.store
    # A queue's buffer can be used again only once its copy has finished and its values are used.
    inward = load + rates.load_latency(soc) + meter.until_freed
    outward = vector - meter.until_taken + store + rates.store_latency(soc)
    trips = {TILE_IN: inward, TILE_OUT: outward, THROUGH: inward + outward}
    round_trip = reduce(maximum, [trips[queue] for queue in trips if queue in meter.queues], 0)
    return maximum(maximum(maximum(load, store), vector), round_trip // buffers)


def cost_of(
    soc: Soc, problem: Fused, program: Program, tile: Tile, buffers: Int, cores: Int
) -> Cost:
    tables = Meter(soc)
    for step in program.tables:
        step.run(tables, tile)
    scopes: list[_Scope] = []
    for number, part in enumerate(program.parts):
        scopes += _Busiest(soc, tile, number).scopes(part)
    read, written = sum(traffic.least_read(problem).values()), traffic.written(problem)

    def total(pipe: str) -> Int:
        return sum(scope.total(getattr(scope.meter, pipe)) for scope in scopes)

    inner = [(s, _period(soc, s.meter, buffers)) for s in scopes if s.innermost]
    steady = [scope.total(period) for scope, period in inner]
    busiest = sum(steady)
    for scope in (scope for scope in scopes if not scope.innermost):
        busiest = busiest + scope.meter.load  # the first tile waits for this too
        if program.cut.streamed:  # between two passes, while the next one's first tile is loaded
            firsts = inner[:: len(inner) // program.passes]
            idle = sum(period - of.meter.vector for of, period in firsts)
            waited = maximum(scope.meter.vector - where(tile.peers > 1, 0, idle), 0)
            busiest = busiest + scope.total(waited) + scope.meter.store
    busiest = maximum(busiest, maximum(total("load"), total("vector")))

    # The pipes fill for the first tile, and drain for the last.
    (scope, period), latency = inner[-1], rates.load_latency(soc)
    filling = maximum(
        scope.meter.load + latency * bool(scope.meter.queues & {TILE_IN, THROUGH}), tables.vector
    )
    draining = scope.meter.store + rates.store_latency(soc)
    busiest = busiest + filling + scope.meter.vector + draining - period
    if program.exchanges:  # nothing after a barrier overlaps with the reads before it
        reading = launch.memory(soc, read=read, written=0, footprint=read + written)
        passes = program.passes
        first_pass = sum(steady[: len(steady) // passes]) + latency
        refills = (passes - 1) * (latency + inner[0][0].meter.load)
        busiest = busiest + where(tile.peers > 1, maximum(reading - first_pass, 0) + refills, 0)
    again = maximum(sum(traffic.loaded(program, tile).values()) - read, 0)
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
        # L2 takes writes faster than all cores together can store.
        floor=lambda: maximum(
            launch.memory(soc, read=read, written=written),
            rates.store(soc, 1)(written // soc.vector_cores, calls=0),
        ),
    )
