"""How the pipes of one core overlap while it works through its tiles."""

from typing import NamedTuple

from cost_models import rates
from cost_models.ops import Bool, Int, maximum
from cost_models.rates import Rate
from cost_models.socs import Soc


class Stages(NamedTuple):
    """What one tile takes of each pipe."""

    load: Rate
    compute: Rate
    store: Rate

    @classmethod
    def either(cls, condition: Bool, if_true: "Stages", if_false: "Stages") -> "Stages":
        if type(condition) is bool:
            return if_true if condition else if_false
        return cls(*(rates.either(condition, a, b) for a, b in zip(if_true, if_false, strict=True)))

    def busy(self, elements: Int, tiles: Int) -> dict[str, Int]:
        return {
            "mte2": self.load(elements, tiles),
            "vector": self.compute(elements, tiles),
            "mte3": self.store(elements, tiles),
        }


def in_turn(soc: Soc, stages: Stages, elements: Int, tiles: Int) -> Int:
    """Cycles when nothing overlaps: each tile's loads wait for the last tile's store."""
    waits = Rate((rates.load_latency(soc) + rates.store_latency(soc)) * rates.TICKS)
    return (waits + stages.compute + stages.load + stages.store)(elements, tiles)


def queued(soc: Soc, stages: Stages, *, tiles: Int, tile: Int, tail: Int, depth: int = 2) -> Int:
    """Cycles for `tiles - 1` tiles and a tail that pass through queues of `depth` buffers."""
    load_latency, store_latency = rates.load_latency(soc), rates.store_latency(soc)
    load, compute, store = stages.load(tile), stages.compute(tile), stages.store(tile)
    step = maximum(maximum(load, store), compute)
    # A buffer comes round again only when its copy has landed and its compute is done.
    round_trip = maximum(load + load_latency, store + store_latency) + compute
    stall = maximum(round_trip - depth * step, 0)
    full = tiles - 1
    # A short tail may catch up with the tile before it, at the vector pipe or at the store.
    own_work = (stages.load + stages.compute)(tail) + full // depth * stall
    computed_before = load + compute - step + (full - 1) // depth * stall
    caught_up = (computed_before + maximum(store, stages.compute(tail))) * (full > 0)
    last = maximum(own_work, caught_up) + stages.store(tail)
    return full * step + last + (load_latency + store_latency)
