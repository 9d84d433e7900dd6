"""Kernels that stream equal-sized tensors through queues: load a tile, compute, store."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cost_models import rates
from cost_models.launch import Cost, launch_cost, memory
from cost_models.ops import Bool, Int, ceil_div, minimum, round_down
from cost_models.pipeline import Stages, queued
from cost_models.rates import Rate
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, Soc
from tiler.modelling.plan import Plan
from tiler.modelling.space import Space
from tiler.modelling.splits import Split, Tail, split_cores, split_tiles
from tiler.modelling.structs import Fields

_MAX_16_BIT_LENGTH = 65535  # the usual tail-core kernel holds a copy's length in 16 bits


@dataclass(frozen=True, eq=False)
class Stream:
    """Element sizes of the queues and plain buffers, and the vector calls for each tile."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    calls: tuple[tuple[int, float], ...]  # element size, and a repeat's cost relative to Add's
    temporaries: tuple[int, ...] = ()
    depth: int = 2
    advice: str = ""  # for a request that UB cannot hold

    @cached_property
    def block(self) -> int:
        """Elements that make whole 32 B blocks in every buffer."""
        return BLOCK_BYTES // min(self.inputs + self.outputs + self.temporaries)

    @cached_property
    def line(self) -> int:
        """Elements that make whole 512 B lines in every tensor."""
        return LINE_BYTES // min(self.inputs + self.outputs)

    @cached_property
    def widest(self) -> int:
        return max(self.inputs + self.outputs)

    @cached_property
    def _buffers(self) -> Counter[int]:
        """How many buffers there are of each type, by its elements to a block."""
        sizes = self.depth * (self.inputs + self.outputs) + self.temporaries
        return Counter(BLOCK_BYTES // size for size in sizes)

    @cached_property
    def _ub_per_element(self) -> int:
        return self.depth * sum(self.inputs + self.outputs) + sum(self.temporaries)

    def largest_tile(self, soc: Soc) -> Int:
        return soc.ub_bytes // (self._ub_per_element * self.block) * self.block

    def fits_ub(self, s: Space, tile: Int, soc: Soc) -> None:
        needs = [ceil_div(tile, block) * (n * BLOCK_BYTES) for block, n in self._buffers.items()]
        s.fits_ub(sum(needs[1:], needs[0]), soc, self.advice)

    def cost(
        self, soc: Soc, elements: Int, cores: Int, tiles: Split, tail: Int, aligned: Bool
    ) -> Cost:
        """`tiles` are those of the busiest core; `aligned` says that all copies start on lines."""
        stages = Stages.either(aligned, *_stages(self, soc))
        return launch_cost(
            soc,
            cores=cores,
            busiest_core=queued(
                soc, stages, tiles=tiles.pieces, tile=tiles.size, tail=tail, depth=self.depth
            ),
            memory_cycles=self._memory_cycles(soc, elements),
            pipes=lambda: stages.busy(tiles.total, tiles.pieces),
        )

    def tiled(
        self, s: Space, soc: Soc, cores: Split, largest: Int, off_line: Int
    ) -> tuple[Int, Cost]:
        """Chooses the tile for the busiest of `cores`; returns it and the launch's cost.

        `off_line` is 0 if every core starts on a line.
        """
        s.at_least(lambda: self._least_cycles(soc, cores))
        tiles = split_tiles(
            s,
            cores.size,
            largest,
            grain=self.line,
            block=self.block,
            tail=_best_tail(self, soc),
            counts=5,
        )
        self.fits_ub(s, tiles.size, soc)
        aligned = off_line + tiles.misalignment(self.line) == 0
        used = Split(tiles.total, minimum(tiles.size, tiles.total), tiles.pieces)
        return tiles.size, self.cost(soc, cores.total, cores.pieces, used, tiles.tail, aligned)

    def _memory_cycles(self, soc: Soc, elements: Int) -> Int:
        return memory(soc, read=elements * sum(self.inputs), written=elements * sum(self.outputs))

    def _least_cycles(self, soc: Soc, cores: Split) -> Int:
        """No tiling beats one in which the busiest pipe never waits."""
        busiest = max(_stages(self, soc)[0], key=lambda rate: rate.per_element)
        waits = rates.load_latency(soc) + rates.store_latency(soc)
        return launch_cost(
            soc,
            cores=cores.pieces,
            busiest_core=Rate(0, busiest.per_element)(cores.size) + waits,
            memory_cycles=self._memory_cycles(soc, cores.total),
            pipes=dict,
        ).cycles


@lru_cache(maxsize=256)
def _stages(stream: Stream, soc: Soc) -> tuple[Stages, Stages]:
    """With aligned copies, and without."""

    def stages(aligned: bool) -> Stages:
        return Stages(
            sum((rates.load(soc, size, aligned) for size in stream.inputs), Rate()),
            sum((rates.vector(soc, size, weight) for size, weight in stream.calls), Rate()),
            sum((rates.store(soc, size, aligned) for size in stream.outputs), Rate()),
        )

    return stages(True), stages(False)


@lru_cache(maxsize=256)
def _best_tail(stream: Stream, soc: Soc) -> Tail:
    """The last tile's ideal length: computed just as the store before it ends. Only a hint."""
    load, compute, store = _stages(stream, soc)[0]
    if stream.depth == 1:
        return Tail(32)
    if store.per_element >= max(load.per_element, compute.per_element):
        return Tail(64)
    if compute.per_element > load.per_element:
        return Tail(64 if load.per_element > store.per_element else 32)
    fill, drain = load + compute, compute + store
    return Tail(
        max(64 * drain.per_element // fill.per_element, 1),
        (drain.fixed - fill.fixed) // fill.per_element,
    )


def tail_core_plan(s: Space, soc: Soc, stream: Stream, elements: Int, key: int = 0) -> Plan:
    """A tail core, and a tail tile on each core. DataCopyPad needs no alignment."""
    cores = split_cores(s, elements, soc.vector_cores, grain=stream.line)
    longest_copy = _MAX_16_BIT_LENGTH // stream.widest
    largest = stream.largest_tile(soc)
    tried = minimum(largest, round_down(longest_copy, stream.block))
    tile, cost = stream.tiled(s, soc, cores, tried, cores.misalignment(stream.line))
    # Where UB is the tighter limit, a refusal should name that one.
    s.fits("copy_length", tile * stream.widest * (largest > longest_copy), _MAX_16_BIT_LENGTH)
    return Plan(
        cores.pieces,
        cost,
        lambda: {"totalNum": elements, "blockFactor": cores.size, "ubFactor": tile},
        key,
    )


def read_tail_core(fields: Fields, block_dim: int, elements: int) -> dict[str, int]:
    per_core = min(fields["blockFactor"], elements)
    return {"cores": block_dim, "per_core": per_core, "tile": fields["ubFactor"]}
