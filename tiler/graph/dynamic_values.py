"""The values of the small integer tensors in which a graph computes shapes from dynamic sizes."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from tiler.graph.tensors import Tensor
from tiler.operators.sizes import Size, at_least

Array: TypeAlias = NDArray[Any]
Evaluate: TypeAlias = Callable[[Mapping[str, Tensor]], list[Array]]

# Operators that only move elements, and the inputs that those come from.
_MOVING = "Cast Expand Flatten Gather Identity Reshape Slice Split Squeeze Transpose Unsqueeze"
_MOVED = {**dict.fromkeys(_MOVING.split(), slice(1)), "Concat": slice(None), "Where": slice(1, 3)}


class _Undecided(Exception):
    """The result is not the same expression for all sizes."""


def _at_least(a: Size, b: Size) -> bool:
    if at_least(a, b) or at_least(b, a + 1):
        return at_least(a, b)
    raise _Undecided


def _ordered(a: Size, b: Size) -> tuple[Size, Size]:
    return (a, b) if at_least(b, a) or not _at_least(a, b) else (b, a)


def _divide(a: Size, b: Size) -> Size:
    if at_least(a, 0) and at_least(b, 1):
        return a // b
    raise _Undecided


_BINARY: dict[str, Callable[[Size, Size], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Mod": lambda a, b: a - _divide(a, b) * b,
    "Equal": lambda a, b: _at_least(a, b) and _at_least(b, a),
    "GreaterOrEqual": _at_least,
    "Greater": lambda a, b: not _at_least(b, a),
    "LessOrEqual": lambda a, b: _at_least(b, a),
    "Less": lambda a, b: not _at_least(a, b),
    "Min": lambda a, b: _ordered(a, b)[0],
    "Max": lambda a, b: _ordered(a, b)[1],
}


def dynamic_values(
    node: NodeProto, inputs: Sequence[Tensor | None], evaluate: Evaluate
) -> list[Array]:
    """Those of the outputs, or none. `evaluate` runs the node on constants."""
    given, kind = [tensor for tensor in inputs if tensor], node.op_type
    if kind in ("Shape", "Size"):
        bounds = {attribute.name: attribute.i for attribute in node.attribute}
        shape = (given[0].shape or ())[bounds.get("start") : bounds.get("end")]
        return [np.array(shape if kind == "Shape" else prod(shape), object)]
    if not all(tensor.is_known for tensor in given):
        return []
    if kind in _MOVED:
        return _moved(node, inputs, evaluate)
    values = [np.asarray(tensor.value()).astype(object) for tensor in given]
    try:
        if kind in _BINARY:
            return [np.asarray(reduce(np.frompyfunc(_BINARY[kind], 2, 1), values), object)]
    except _Undecided:
        return []
    if kind == "ReduceProd" and values[0].ndim == 1 and len(values) == 1:
        keeps = next((a.i for a in node.attribute if a.name == "keepdims"), 1)
        return [np.array([prod(values[0])] if keeps else prod(values[0]), object)]
    return [np.asarray(-values[0], object)] if kind == "Neg" else []


def _moved(node: NodeProto, inputs: Sequence[Tensor | None], evaluate: Evaluate) -> list[Array]:
    """ONNX cannot hold a symbolic size. So run the node on indices, and look the sizes up."""
    elements: list[Size] = []
    constants = {name: t for name, t in zip(node.input, inputs, strict=True) if t}
    moved = node.input[_MOVED[node.op_type]]
    if not all(moved):
        return []
    if len(moved) < len(node.input) and len(constants) < len(list(filter(None, node.input))):
        return []  # one tensor may be both data and an index
    for name in dict.fromkeys(moved):
        value = np.asarray(constants[name].value())
        numbers = np.arange(len(elements), len(elements) + value.size).reshape(value.shape)
        constants[name] = (
            constants[name]._replace(sizes=None).holding(numbers.astype(constants[name].dtype))
        )
        elements += value.ravel().tolist()
    results = evaluate(constants)
    if any(result.dtype.kind != "i" for result in results):
        return []
    return [np.asarray(np.array(elements, object)[result], object) for result in results]
