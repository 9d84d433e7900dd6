"""A node as the operators' mappings see it, and what they answer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray
from onnx import NodeProto, helper

from tiler.graph.tensors import Tensor


class Skip(Exception):
    """No kernel has the node's meaning. The message says why."""


class Match(NamedTuple):
    """A request without its chip, and how the node's tensors reach that kernel."""

    kernel: str
    shape: tuple[int, ...]
    dtype: str
    attrs: dict[str, Any]
    inputs: dict[str, str]  # from the kernel's name for a tensor to the graph's
    notes: tuple[str, ...] = ()


class Node(NamedTuple):
    proto: NodeProto
    tensors: Mapping[str, Tensor]
    why_unknown: str  # what would explain a shape that is not known

    def input(self, position: int) -> str:
        """The name of an input; empty if it is left out."""
        return self.proto.input[position] if position < len(self.proto.input) else ""

    @property
    def output(self) -> str:
        return self.proto.output[0] if self.proto.output else ""

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (helper.get_attribute_value(a) for a in self.proto.attribute if a.name == name)
        return next(found, default)

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self.tensors or (shape := self.tensors[name].shape) is None:
            raise Skip(f"the shape of {name!r} is not known: {self.why_unknown}")
        return shape

    def dtype(self, name: str) -> str:
        self.shape(name)
        return self.tensors[name].dtype

    def value(self, name: str) -> NDArray[Any] | None:
        return self.tensors[name].value() if name in self.tensors else None

    def integer(self, name: str, role: str) -> int:
        if (value := self.value(name)) is None or value.size != 1:
            raise Skip(f"its {role} is not one constant held in the model")
        return int(value.item())
