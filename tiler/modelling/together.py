"""Kernels whose cores work together: through a workspace, by atomic stores and across SyncAll."""

from cost_models import rates
from cost_models.launch import memory
from cost_models.ops import Int, round_up
from cost_models.socs import BLOCK_BYTES, SYSTEM_WORKSPACE_BYTES, Soc


def workspace_size(*tensor_bytes: Int) -> Int:
    """A launch's `workspace_bytes`: the system's part, and then each tensor in whole blocks."""
    return sum((round_up(size, BLOCK_BYTES) for size in tensor_bytes), SYSTEM_WORKSPACE_BYTES)


def sync_all_cost(soc: Soc, *, stored: Int = 0, loaded: Int = 0) -> Int:
    """Cycles of a SyncAll, before which a core has `stored` bytes and after which it loads some."""
    return _store(soc, stored) + rates.barrier(soc) + _load(soc, loaded)


def atomic_cost(soc: Soc, cores: Int, size_bytes: Int, *, through_workspace: bool = False) -> Int:
    """Cycles for each of `cores` to add `size_bytes` to one tensor, which the runtime has zeroed.

    `through_workspace` is the usual way without that help: one core zeroes a workspace tensor
    before a SyncAll, and copies it to the output after another. An atomic store is priced as a
    plain one, as in the simulator: we know of no measurement of cores that meet at an address.
    """
    added = _store(soc, size_bytes) + memory(soc, read=0, written=(cores - 1) * size_bytes)
    if not through_workspace:
        return added
    before = sync_all_cost(soc, stored=size_bytes)
    return before + added + sync_all_cost(soc, loaded=size_bytes) + _store(soc, size_bytes)


def _store(soc: Soc, size_bytes: Int) -> Int:
    return (rates.store(soc, 1)(size_bytes) + rates.store_latency(soc)) * (size_bytes > 0)


def _load(soc: Soc, size_bytes: Int) -> Int:
    return (rates.load(soc, 1)(size_bytes) + rates.load_latency(soc)) * (size_bytes > 0)
