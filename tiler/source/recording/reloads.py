"""Finds a core that loads from global memory what its own store may not have written yet."""

from collections.abc import Hashable, Iterator

import numpy as np

from cost_models.trace import Pipe
from tiler.machine.instruction import Instruction
from tiler.source.recording.footprints import Footprint
from tiler.source.recording.log import Found, Log, briefly, found
from tiler.source.recording.steps import Drain, Flag, SyncAll, Touch

_PAIRS_FOLLOWED = 8  # those with the fewest calls between them, which are likeliest to race
_CALLS_FOLLOWED = 10_000


def early_reloads(log: Log, footprint: Footprint) -> Iterator[Found]:
    if "load" not in footprint.uses or footprint.uses.isdisjoint(("store", "atomic")):
        return
    stores, loads = footprint.runs("store", "atomic"), footprint.runs("load")
    # Each load is paired with the last store before it that starts at the same byte.
    starts = np.concatenate([stores.starts, loads.starts])
    positions = np.concatenate([stores.positions, loads.positions])
    order = np.lexsort((positions, starts))
    first, second = order[:-1], order[1:]
    paired = (starts[first] == starts[second]) & (first < len(stores.starts))
    paired &= second >= len(stores.starts)
    first, second = first[paired], second[paired]
    same_core = log.cores_at(positions[first]) == log.cores_at(positions[second])
    first, second = first[same_core], second[same_core]
    for pair in np.argsort(positions[second] - positions[first])[:_PAIRS_FOLLOWED]:
        store, load = stores.taken(first[pair]), loads.taken(second[pair] - len(stores.starts))
        if not _is_ordered(log, int(store.positions), int(load.positions)):
            shared = min(store.stops, load.stops) - load.starts
            detail = (
                f"it loads {shared} B of {footprint.tensor.name} that the store at "
                f"{briefly(log.where(int(store.positions))[0])} may still be writing: "
                "no queue, barrier or MTE3_MTE2 flag orders them"
            )
            yield found("fault", "missing_sync", detail, *log.where(int(load.positions)))
            return


def _is_ordered(log: Log, store: int, load: int) -> bool:
    """Whether a chain of flags, from pipe to pipe, makes the load wait for the store."""
    pipes: set[Pipe] = {"mte3"}
    flags: set[Hashable] = set()
    for number in log.ids[store + 1 : min(load, store + _CALLS_FOLLOWED)].tolist():
        match log.records[number].step:
            case Flag(True, source, target, event) if source in pipes:
                flags.add((source, target, event))
            case Flag(False, source, target, event) if (source, target, event) in flags:
                pipes.add(target)
            case Instruction(syncs=syncs):
                pipes.update([waiting for waiting, after in syncs if after in pipes])
            case Drain(None) | SyncAll() | Touch():  # the compiler may put a flag before a Touch
                return True
        if pipes & {"mte2", "scalar"}:
            return True
    return load - store > _CALLS_FOLLOWED
