"""Which of a node's inputs the launches before it have left in L2."""

from collections import OrderedDict
from collections.abc import Mapping


class Cache:
    """Holds whole tensors, and drops the least recently used. Inputs and weights start cold."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._held: OrderedDict[str, int] = OrderedDict()  # bytes, by the tensor that owns them
        self._owners: dict[str, str] = {}

    def share_memory(self, view: str, source: str) -> None:
        self._owners[view] = self._owner(source)

    def _owner(self, name: str) -> str:
        return self._owners.get(name, name)

    def warm_share(self, inputs: Mapping[str, int]) -> float:
        """Of the bytes of `inputs`, which are given by name."""
        warm = sum(min(self._held.get(self._owner(name), 0), size) for name, size in inputs.items())
        return warm / max(sum(inputs.values()), 1)

    def use(self, name: str, size: int) -> None:
        """A launch reads or writes `size` bytes of a tensor."""
        before = self._held.pop(owner := self._owner(name), 0)
        self._held[owner] = max(before, size)
        self._room -= self._held[owner] - before
        while self._room < 0:
            self._room += self._held.popitem(last=False)[1]
