"""One call of an operator: every tensor's shape and dtype, the attrs, and small inputs' values."""

from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tiler.modelling.dtypes import DType
from tiler.source.definition import Definition, Port

Dims: TypeAlias = tuple[int, ...]


class Tensor(NamedTuple):
    """`value` lists its elements, or holds one for all. An index tensor's are `below` a bound."""

    shape: Dims
    dtype: DType
    format: str = "ND"
    value: tuple[float, ...] | None = None
    below: int | None = None

    @property
    def elements(self) -> int:
        return prod(self.shape)

    def array(self) -> NDArray[Any] | None:
        """Its elements, flat, if the case says what they are. Indices rise, and seldom repeat."""
        if self.value is not None:
            given = np.array(self.value).astype(self.dtype.numpy).ravel()
            # `resize` alone makes a Python object for each repeat.
            repeats = max(self.elements // max(given.size, 1), 1)
            return np.resize(np.tile(given, repeats), self.elements)
        if self.below is not None:
            steps = np.arange(self.elements) * self.below // max(self.elements, 1)
            return steps.astype(self.dtype.numpy)
        return None

    def to_dict(self) -> dict[str, Any]:
        more = {"format": self.format, "value": plain(self.value), "below": self.below}
        given = {key: value for key, value in more.items() if value not in (None, "ND")}
        return {"shape": list(self.shape), "dtype": self.dtype.name, **given}


# For each port, its tensors: none if it is absent, and any number if it is dynamic.
Side: TypeAlias = tuple[tuple[Tensor, ...], ...]


@dataclass(frozen=True)
class Case:
    """`combination` indexes the OpDef's lists of dtypes. `attrs` are in the OpDef's order."""

    definition: Definition = field(compare=False, repr=False)
    combination: int
    inputs: Side
    outputs: Side
    attrs: tuple[Any, ...]
    # The inputs, outputs and attrs that tiler made up, as "inputs.gamma".
    guessed: tuple[str, ...] = field(default=(), compare=False)
    # Whether the outputs' shapes are all InferShape's.
    inferred: bool = field(default=False, compare=False)
    # Which of guessing's rules made each guess that follows the leading shape.
    rules: tuple[tuple[str, int], ...] = field(default=(), compare=False, repr=False)

    @property
    def leading(self) -> Tensor:
        return next(tensors[0] for tensors in (*self.inputs, *self.outputs) if tensors)

    @property
    def shape(self) -> Dims:
        return self.leading.shape

    @property
    def dtype(self) -> DType:
        return self.leading.dtype

    @property
    def elements(self) -> int:
        """Of its largest tensor."""
        return max(tensor.elements for tensor in self.tensors())

    @property
    def bytes(self) -> int:
        return sum(tensor.elements * tensor.dtype.itemsize for tensor in self.tensors())

    def tensors(self) -> list[Tensor]:
        return [tensor for tensors in (*self.inputs, *self.outputs) for tensor in tensors]

    def with_size(self, axis: int, size: int) -> "Case":
        """With `size` on the leading tensor's `axis`, and wherever another tensor shares it."""
        rank, old = len(self.shape), self.shape[axis]

        def resized(tensor: Tensor) -> Tensor:
            shape = list(tensor.shape)
            if len(tensor.value or ()) > 1:
                return tensor
            from_start, from_end = axis % rank, axis % rank - rank + len(shape)
            # A shorter shape matches the end, as in a broadcast, or else the start.
            at = from_end if tensor.shape == self.shape[rank - len(shape) :] else from_start
            at = next((i for i in (at, from_end) if shape[i : i + 1] == [old] and i >= 0), -1)
            if at < 0 and self.shape.count(old) == 1 and old > 1 and old in shape:
                at = shape.index(old)
            if at >= 0:
                shape[at] = size
            return tensor._replace(
                shape=tuple(shape), below=tensor.below and min(tensor.below, size)
            )

        inputs, outputs = (
            tuple(tuple(map(resized, tensors)) for tensors in side)
            for side in (self.inputs, self.outputs)
        )
        return replace(self, inputs=inputs, outputs=outputs)

    def to_dict(self) -> dict[str, Any]:
        """A request that leaves nothing to guess."""
        names = [attr.name for attr in self.definition.attrs]
        return {
            "shape": list(self.shape),
            "dtype": self.dtype.name,
            "attrs": dict(zip(names, map(plain, self.attrs), strict=True)),
            "inputs": _side_dict(self.definition.inputs, self.inputs),
            "outputs": _side_dict(self.definition.outputs, self.outputs),
        }

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


def plain(value: Any) -> Any:
    return list(map(plain, value)) if isinstance(value, tuple) else value


def _side_dict(ports: tuple[Port, ...], side: Side) -> dict[str, Any]:
    listed = [[tensor.to_dict() for tensor in tensors] for tensors in side]
    return {
        port.name: tensors if port.kind == "dynamic" else next(iter(tensors), None)
        for port, tensors in zip(ports, listed, strict=True)
    }
