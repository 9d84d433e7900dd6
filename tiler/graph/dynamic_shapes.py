"""The shapes that operators give where a size is dynamic and ONNX's inference cannot tell."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from math import prod
from typing import Any, Literal, NamedTuple

from onnx import NodeProto, helper

from tiler.graph.tensors import Tensor
from tiler.operators.call import Shape
from tiler.operators.sizes import Polynomial, Size, at_least, names_in, slice_start, value_of

_TO_THE_END = (1 << 31) - 1  # exporters end an open slice here or beyond


class Condition(NamedTuple):
    left: Size
    sign: Literal["==", "<="]
    right: Size

    def holds(self, dims: Mapping[str, int]) -> bool:
        left, right = value_of(self.left, dims), value_of(self.right, dims)
        return bool(left == right if self.sign == "==" else left <= right)

    def __str__(self) -> str:
        return f"{self.left} {self.sign} {self.right}"


class Conditions(dict[Condition, None]):
    """What the shapes found so far assume, each once and in order."""

    def equal(self, left: Size, right: Size) -> Size:
        if left != right:
            self[Condition(left, "==", right)] = None
        return right if isinstance(right, int) else left

    def within(self, size: Size, most: Size) -> Size:
        if not at_least(most, size):
            self[Condition(size, "<=", most)] = None
        return size

    def broadcast(self, shapes: Iterable[Sequence[Size]]) -> Shape:
        """A dynamic size is taken not to be broadcast, even when it is 1."""
        result = []
        for sizes in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
            size, *others = [size for size in sizes if size != 1] or [1]
            for other in others:
                size = self.equal(size, other)
            result.append(size)
        return tuple(result[::-1])


def ties(conditions: Iterable[Condition]) -> dict[str, Size]:
    """Dimensions that must equal a size in which none of them occurs."""
    tied: dict[str, Size] = {}
    used: set[str] = set()
    for left, sign, right in conditions:
        for one, other in ((right, left), (left, right)) if sign == "==" else ():
            name, needs = min(names_in(one), default=""), names_in(other)
            free = name not in {*tied, *used, *needs} and not needs & tied.keys()
            if one == Polynomial.named(name) and free:
                tied[name] = other
                used |= needs
                break
    return tied


class _Unknown(Exception):
    """A shape depends on values that only a run has."""


class _Node(NamedTuple):
    proto: NodeProto
    inputs: Sequence[Tensor | None]
    assume: Conditions

    @property
    def shapes(self) -> list[Shape]:
        return [tensor.shape or () for tensor in self.inputs if tensor]

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (helper.get_attribute_value(a) for a in self.proto.attribute if a.name == name)
        return next(found, default)

    def sizes(self, position: int, name: str = "") -> Any:
        """The input at `position`, which in early opsets is the attribute `name`."""
        if position >= len(self.inputs) or (tensor := self.inputs[position]) is None:
            return self.attribute(name, [])
        if (value := tensor.value()) is None or "int" not in tensor.dtype:
            raise _Unknown
        return value.ravel().tolist()


def dynamic_shapes(
    proto: NodeProto, inputs: Sequence[Tensor | None], conditions: Conditions
) -> list[Shape]:
    """One for each output, or none if ONNX's answer stands."""
    node = _Node(proto, inputs, conditions)
    try:
        if proto.op_type == "Split":
            return _split(node)
        return [_RULES[proto.op_type](node)] if proto.op_type in _RULES else []
    except (_Unknown, IndexError, TypeError, ZeroDivisionError):  # or a damaged model's axes
        return []


def _matmul(node: _Node) -> Shape:
    a, b = node.shapes
    node.assume.equal(a[-1], b[-2:][0])
    return node.assume.broadcast([a[:-2], b[:-2]]) + a[-2:-1] + b[1:][-1:]


def _reshape(node: _Node) -> Shape:
    old, copies = node.shapes[0], not node.attribute("allowzero")
    new = [
        old[i] if copies and size == 0 else size for i, size in enumerate(node.sizes(1, "shape"))
    ]
    for size in new:
        if isinstance(size, Polynomial):
            node.assume.within(1, size)  # or it would be one of Reshape's special numbers
    if -1 in new:
        new[new.index(-1)] = prod(old) // -prod(new)
    node.assume.equal(prod(old), prod(new))
    return tuple(new)


def _concat(node: _Node) -> Shape:
    first, *others = node.shapes
    axis, result = node.attribute("axis") % len(first), list(first)
    for shape in others:
        for i, size in enumerate(shape):
            result[i] = result[i] + size if i == axis else node.assume.equal(result[i], size)
    return tuple(result)


def _slice(node: _Node) -> Shape:
    result, starts = list(node.shapes[0]), node.sizes(1, "starts")
    axes, steps = node.sizes(3, "axes") or range(len(starts)), node.sizes(4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, node.sizes(2, "ends"), steps, strict=True):
        if not isinstance(step, int) or step < 1:
            raise _Unknown
        size = result[axis]
        first = slice_start(start, size)
        last = size if at_least(end, _TO_THE_END) else slice_start(end, size)
        for low, high in ((0, first), (first, last), (last, size)):
            node.assume.within(low, high)
        result[axis] = (last - first + step - 1) // step
    return tuple(result)


def _split(node: _Node) -> list[Shape]:
    shape, count = node.shapes[0], len(node.proto.output)
    axis = node.attribute("axis", 0) % len(shape)
    if not (parts := node.sizes(1, "split")):
        if isinstance(shape[axis], int):
            return []
        parts = [shape[axis] // count] * count
    node.assume.equal(shape[axis], sum(parts))
    return [(*shape[:axis], part, *shape[axis + 1 :]) for part in parts]


def _range(node: _Node) -> Shape:
    (start,), (limit,), (step,) = map(node.sizes, range(3))
    if not isinstance(step, int) or step < 1:
        raise _Unknown
    return ((limit - node.assume.within(start, limit) + step - 1) // step,)


def _flatten(node: _Node) -> Shape:
    shape, axis = node.shapes[0], node.attribute("axis", 1)
    return prod(shape[:axis]), prod(shape[axis:])


_BROADCASTING = (
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or PRelu Pow "
    "Sub Sum Where Xor"
)
_RULES: dict[str, Callable[[_Node], Shape]] = {
    **dict.fromkeys(_BROADCASTING.split(), lambda node: node.assume.broadcast(node.shapes)),
    "Concat": _concat,
    "ConstantOfShape": lambda node: tuple(node.sizes(0)),
    "Expand": lambda node: node.assume.broadcast([node.shapes[0], node.sizes(1)]),
    "Flatten": _flatten,
    "MatMul": _matmul,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Tile": lambda node: tuple(map(prod, zip(node.shapes[0], node.sizes(1), strict=True))),
}
