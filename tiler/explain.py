"""The data behind the pictures of a tiling. Its size does not grow with the tensor."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from cost_models.ops import ceil_div
from cost_models.simulator import simulate, timeline
from cost_models.trace import Barrier, Instruction, Pipe, Step, Trace, unfolded
from tiler.answer import Tiling
from tiler.checking import trace_of
from tiler.emit.header import c_header
from tiler.errors import unknown
from tiler.machine import Machine
from tiler.modelling.structs import f32
from tiler.solver.landscape import Curve, choice_curve, cores_curve, tile_choice

MAX_SPANS = 6000
_SPANS_OF_A_GROUP = 800
_MOST_GROUPS = 50  # past so many, each group gets fewer spans


@dataclass(frozen=True)
class Member:
    """A number or a row of numbers. Values are text: JSON readers round 64-bit integers."""

    path: str
    offset: int
    type: str
    values: list[str]


@dataclass(frozen=True)
class Layout:
    name: str
    size: int
    members: list[Member]


@dataclass(frozen=True)
class Stores:
    """`count` stores to global memory of `size` bytes each.

    They are a `tail` if they are what is left of the core's share after its full tiles.
    """

    size: int
    count: int
    tail: bool


@dataclass(frozen=True)
class Span:
    """A pipe's simulated work. A `folded` span stands for many passes of a loop.

    `busy` is the share of the span in which the pipe works.
    """

    pipe: Pipe
    op: str
    start_us: float
    duration_us: float
    folded: bool
    busy: float = 1


@dataclass(frozen=True)
class CoreGroup:
    """What each of `count` cores does, numbered from `first`.

    Where groups are many, only some have their `spans`, and the slowest is always among them.
    """

    first: int
    count: int
    read_bytes: int
    stores: list[Stores]
    spans: list[Span]


@dataclass(frozen=True)
class Buffer:
    """`depth` slots of `size` bytes each."""

    name: str
    offset: int
    size: int
    depth: int


@dataclass(frozen=True)
class Memory:
    """An on-chip memory on the core that fills it most. `capacity` is what a tiling may use."""

    name: str
    capacity: int
    used: int
    buffers: list[Buffer]


@dataclass(frozen=True)
class Run:
    """The replay of a launch. It is not `complete` if its last spans were left out."""

    simulated_us: float
    launch_us: float
    usable_cores: int
    cores: list[CoreGroup]
    memories: list[Memory]
    complete: bool


@dataclass(frozen=True)
class Pictures:
    """`run` is null for a kernel with no replay; `by_choice`, if it chooses nothing but cores."""

    struct: Layout
    header: str
    run: Run | None
    by_cores: Curve
    by_choice: Curve | None


def explain(tiling: Tiling, against: str | None = None) -> Pictures:
    """The pictures of `tiling`. `against` names the choice that the second curve varies.

    The tile's size is the default, and is also used if this tiling makes no such choice.
    """
    kernel = tiling.parsed.kernel
    if against is not None and against not in list(kernel.choices):
        raise unknown("against", against, kernel.choices)
    name = against if against in tiling.choices else tile_choice(tiling)
    return Pictures(
        _layout(tiling),
        c_header(tiling),
        None if kernel.replay is None else _run(tiling),
        cores_curve(tiling),
        None if name is None else choice_curve(tiling, name),
    )


def _layout(tiling: Tiling) -> Layout:
    struct, members = tiling.struct, []
    pairs = zip(struct.leaves, struct.flatten(tiling.fields), strict=True)
    for path, row in groupby(pairs, lambda pair: re.sub(r"\[\d+\]$", "", pair[0].path)):
        leaves, values = zip(*row, strict=True)
        length = "" if path == leaves[0].path else f"[{len(leaves)}]"
        ctype = leaves[0].type.c_name + length
        texts = [str(np.float32(value) if leaves[0].type is f32 else value) for value in values]
        members.append(Member(path, leaves[0].offset, ctype, texts))
    return Layout(struct.name, struct.size, members)


def _run(tiling: Tiling) -> Run:
    trace, soc = _merged(trace_of(tiling)), tiling.parsed.soc
    room = _SPANS_OF_A_GROUP * min(len(trace.cores) + 2, _MOST_GROUPS)
    events, simulation = timeline(trace, soc, room), simulate(trace, soc)
    spans: dict[int, list[Span]] = {core.first: [] for core in trace.cores}
    for core, _, pipe, op, start_us, duration_us, busy in events:
        folded = busy is not None
        spans[core].append(Span(pipe, op, start_us, duration_us, folded, busy or float(not folded)))
    shown = dict(_worth_showing(spans))
    return Run(
        simulation.time_us,
        simulation.launch_us,
        _usable_cores(tiling, trace),
        list(_core_groups(trace, shown)),
        list(_memories(tiling, trace)),
        complete=len(events) < room and all(shown[core] == spans[core] for core in shown),
    )


def _worth_showing(spans: dict[int, list[Span]]) -> Iterator[tuple[int, list[Span]]]:
    """The slowest group, the first, the last, and then as many more as there is room for."""

    def finish(core: int) -> float:
        return max((span.start_us + span.duration_us for span in spans[core]), default=0)

    cores, room = list(spans), MAX_SPANS
    for core in dict.fromkeys(
        [*sorted(cores, key=finish, reverse=True)[:1], *cores[:1], *cores[::-1]]
    ):
        if room == MAX_SPANS or len(spans[core]) <= room:
            yield core, spans[core][:room]
            room -= len(spans[core])


def _merged(trace: Trace) -> Trace:
    """A replay runs the first and last of like cores apart; a picture shows them as one."""
    cores = []
    for _, group in groupby(trace.cores, lambda core: (core.buffers, core.steps)):
        alike = list(group)
        cores.append(replace(alike[0], count=sum(core.count for core in alike)))
    return replace(trace, cores=cores)


def _usable_cores(tiling: Tiling, trace: Trace) -> int:
    """Counted as the trace counts: a block may be a cube core with two vector cores."""
    soc = tiling.parsed.usable_soc()
    blocks = soc.cube_cores if tiling.parsed.kernel.on_cube_cores else soc.vector_cores
    traced = sum(core.count for core in trace.cores)
    return blocks * int(ceil_div(traced, tiling.block_dim))


def _core_groups(trace: Trace, spans: dict[int, list[Span]]) -> Iterator[CoreGroup]:
    sizes_by_core = [_store_sizes(core.steps) for core in trace.cores]
    for core, own in zip(trace.cores, sizes_by_core, strict=True):
        counts = Counter[tuple[int, bool]]()
        for source, sizes in own.items():
            # A store is a tail if it is shorter than a full tile. A core with a single store cannot
            # show the full size, so take that from the other cores.
            peers = sizes_by_core if sizes.total() == 1 else [own]
            full = max(size for peer in peers for size in peer.get(source, ()))
            counts.update({(size, size < full): times for size, times in sizes.items()})
        read = sum(
            times * (step.read_bytes + step.cached_bytes)
            for step, times in unfolded(core.steps)
            if isinstance(step, Instruction)
        )
        stores = [Stores(size, count, tail) for (size, tail), count in counts.items()]
        yield CoreGroup(core.first, core.count, read, stores, spans.get(core.first, []))


def _store_sizes(steps: list[Step]) -> dict[object, Counter[int]]:
    """How often a core stores each size, by buffer and phase. A barrier begins a new phase."""
    sizes: dict[object, Counter[int]] = defaultdict(Counter)
    phase = 0
    for step, times in unfolded(steps):
        phase += isinstance(step, Barrier)
        if isinstance(step, Instruction) and step.written_bytes:
            sizes[phase, step.reads][step.written_bytes] += times
    return sizes


def _memories(tiling: Tiling, trace: Trace) -> Iterator[Memory]:
    for name, capacity in Machine(tiling.parsed.usable_soc(), tiling.launch).capacity.items():
        maps = (
            [Buffer(b.name, b.offset, b.size, b.depth) for b in core.buffers if b.memory == name]
            for core in trace.cores
        )
        if fullest := max(maps, key=_end, default=[]):
            yield Memory(name, capacity, _end(fullest), fullest)


def _end(buffers: list[Buffer]) -> int:
    return max((buffer.offset + buffer.depth * buffer.size for buffer in buffers), default=0)
