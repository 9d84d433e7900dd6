"""What the graph pass returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple

from tiler.answer import Tiling
from tiler.graph import model_file
from tiler.graph.dynamic_shapes import Condition
from tiler.operators.sizes import Size


class DynamicRequest(NamedTuple):
    """A request whose `keys` have names in its shapes, and the size that each name stands for."""

    keys: Mapping[str, Any]
    sizes: Mapping[str, Size]

    def to_dict(self) -> dict[str, Any]:
        return {"request": dict(self.keys), "sizes": {n: str(s) for n, s in self.sizes.items()}}


class NodeTiling(NamedTuple):
    """A node has either a `tiling` or the reason why it is `skipped`.

    One that only lacks the sizes of dimensions also has a `dynamic` request, which a compiled
    graph answers. `moved_bytes` is None for a node that `launches` nothing or lacks a size.
    """

    index: int  # type: ignore[assignment]
    node: str
    op: str
    tiling: Tiling | None = None
    inputs: Mapping[str, str] = {}  # from the kernel's name for a tensor to the graph's
    skipped: str | None = None
    dynamic: DynamicRequest | None = None
    launches: bool = True
    moved_bytes: int | None = None

    def to_dict(self) -> dict[str, Any]:
        line = {"index": self.index, "node": self.node, "op": self.op}
        if self.tiling is not None:
            return {**line, "inputs": dict(self.inputs), **self.tiling.to_dict()}
        if self.dynamic is not None:
            dynamic = {"inputs": dict(self.inputs), **self.dynamic.to_dict()}
            return {**line, "skipped": self.skipped, "dynamic": dynamic}
        return {**line, "skipped": self.skipped}


class Coverage(NamedTuple):
    """Of the nodes that launch a kernel, and of the bytes that they move, those that are tiled."""

    tiled: int
    launching: int
    tiled_bytes: int
    moved_bytes: int


@dataclass(frozen=True)
class GraphTilings:
    """Each node of the main graph, in order. The tilings hold only for `soc` and `dims`.

    The nodes' dynamic requests hold where the `unbound_dims` meet the `conditions`.
    """

    soc: str
    dims: Mapping[str, int]
    unbound_dims: tuple[str, ...]
    nodes: tuple[NodeTiling, ...] = field(repr=False)
    source: model_file.Source = field(repr=False, compare=False)
    conditions: tuple[Condition, ...] = field(default=(), repr=False)
    profile: str | PathLike[str] | None = field(default=None, repr=False)

    def __iter__(self) -> Iterator[NodeTiling]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, index: int) -> NodeTiling:
        return self.nodes[index]

    @property
    def tilings(self) -> dict[int, Tiling]:
        """By index, since names may be empty or repeated."""
        return {node.index: node.tiling for node in self.nodes if node.tiling is not None}

    @property
    def coverage(self) -> Coverage:
        launching = [node for node in self.nodes if node.launches]
        tiled = [node for node in launching if node.tiling is not None]
        tiled_bytes, moved = (sum(n.moved_bytes or 0 for n in side) for side in (tiled, launching))
        return Coverage(len(tiled), len(launching), tiled_bytes, moved)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model with these tilings attached, in place of any that it had."""
        nodes = [node.to_dict() for node in self.nodes if node.tiling is not None]
        model_file.save(self.source, {"soc": self.soc, "dims": self.dims, "nodes": nodes}, path)
