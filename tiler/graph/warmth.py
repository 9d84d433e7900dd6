"""Which of a node's inputs the launches before it have left in L2."""

from collections.abc import Iterable, Mapping


class Cache:
    """A tensor stays until launches have moved an L2's worth of bytes since its last use.

    The graph's inputs and weights start cold.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._moved = 0
        self._last_use: dict[str, int] = {}  # by a tensor's memory: `_moved` before that launch
        self._memory: dict[str, str] = {}

    def share_memory(self, view: str, source: str) -> None:
        self._memory[view] = self._memory.get(source, source)

    def warm_share(self, inputs: Mapping[str, int]) -> float:
        """Of the bytes of `inputs`, which are given by name."""
        uses = ((self._last_use.get(self._memory.get(n, n)), size) for n, size in inputs.items())
        oldest = self._moved - self._capacity
        warm = sum(size for use, size in uses if use is not None and use >= oldest)
        return warm / max(sum(inputs.values()), 1)

    def launch(self, tensors: Iterable[str], moved_bytes: int) -> None:
        for name in tensors:
            self._last_use[self._memory.get(name, name)] = self._moved
        self._moved += moved_bytes
