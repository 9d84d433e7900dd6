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
    """Substitutions for the dimensions that must equal another size. None refers to another."""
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
    """No rule here gives the shape, as when it depends on values that only a run has."""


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


def _pad(node: _Node) -> Shape:
    result, pads = list(node.shapes[0]), node.sizes(1, "pads")
    axes = node.sizes(3) or range(len(result))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        result[axis] += before + after
        node.assume.within(0, result[axis])  # a pad may be negative
    return tuple(result)


def _windowed(node: _Node) -> Shape:
    """A convolution or a pool, whose window slides along each axis after the channels."""
    (batch, channels, *sizes), *weights = node.shapes
    kind, padding, rank = node.proto.op_type, node.attribute("auto_pad", b"NOTSET"), len(sizes)
    if all(isinstance(size, int) for size in sizes) or len(node.proto.output) > 1:
        raise _Unknown
    if node.attribute("ceil_mode") or node.attribute("output_shape"):
        raise _Unknown
    if weights:
        channels = weights[0][0] if kind == "Conv" else weights[0][1] * node.attribute("group", 1)
    kernel, pads = node.attribute("kernel_shape") or weights[0][2:], node.attribute("pads")
    result = [batch, channels]
    for axis, size in enumerate(sizes):
        stride = node.attribute("strides", [1] * rank)[axis]
        window = (kernel[axis] - 1) * node.attribute("dilations", [1] * rank)[axis] + 1
        padded = pads[axis] + pads[axis + rank] if pads else 0
        if kind == "ConvTranspose":
            if padding.startswith(b"SAME"):
                raise _Unknown
            extra = node.attribute("output_padding", [0] * rank)[axis]
            result.append(stride * (size - 1) + window + extra - padded)
            node.assume.within(1, result[-1])
        elif padding.startswith(b"SAME"):
            result.append((size + stride - 1) // stride)
        else:
            node.assume.within(window, size + padded)
            result.append((size + padded - window + stride) // stride)
    return tuple(result)


_BROADCASTING = (
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or PRelu Pow "
    "Sub Sum Where Xor"
)
_RULES: dict[str, Callable[[_Node], Shape]] = {
    **dict.fromkeys(_BROADCASTING.split(), lambda node: node.assume.broadcast(node.shapes)),
    **dict.fromkeys(("AveragePool", "Conv", "ConvTranspose", "MaxPool"), _windowed),
    "Concat": _concat,
    "ConstantOfShape": lambda node: tuple(node.sizes(0)),
    "Expand": lambda node: node.assume.broadcast([node.shapes[0], node.sizes(1)]),
    "Flatten": _flatten,
    "MatMul": _matmul,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Tile": lambda node: tuple(map(prod, zip(node.shapes[0], node.sizes(1), strict=True))),
}
