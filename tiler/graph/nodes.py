"""What each node asks for: its call, by the table of operators, and the bytes that it moves."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from onnx import AttributeProto, ModelProto, NodeProto, helper

from tiler.graph.inference import SIZE_DTYPES, STANDARD_DOMAINS, names_read, subgraphs
from tiler.graph.tensors import Tensor, of_stored
from tiler.modelling.dtypes import DTYPES
from tiler.operators import Call, Match, NoLaunch, Overrides, Skip, match
from tiler.operators import Tensor as Operand
from tiler.operators.sizes import Size

_VIEWS = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_READ_ONLY_WHAT_THEY_WRITE = ("Gather", "GatherElements", "GatherND", "Slice")
_TRANSPOSE_FLAGS = ("transA", "transB")


class View(NoLaunch):
    """The node's output is the memory of its input at `position`."""

    def __init__(self, reason: str = "it moves no data", position: int = 0) -> None:
        super().__init__(reason)
        self.position = position


class _NoShape(Skip):
    """One of the node's tensors has no known shape."""


class Mapped(NamedTuple):
    found: Match
    notes: tuple[str, ...]


class Nodes:
    """The main graph's nodes, given its `tensors`. `why_unknown` explains each missing shape."""

    def __init__(
        self,
        model: ModelProto,
        tensors: Mapping[str, Tensor],
        overrides: Overrides,
        why_unknown: Mapping[str, str],
    ) -> None:
        self.protos: Sequence[NodeProto] = list(model.graph.node)
        self._results = {output.name for output in model.graph.output}
        self._tensors, self._overrides, self._why_unknown = tensors, overrides, why_unknown
        versions = [opset.version for opset in model.opset_import if _is_standard(opset)]
        self._opset = max(versions, default=0)
        self._seen: dict[tuple[object, ...], Mapped | Skip] = {}  # a model repeats its layers

    def foldable_transposes(self) -> dict[str, str]:
        """From output to input, for each swap of the last two axes that only products read."""
        readers = defaultdict(list)
        for proto in self.protos:
            for position, name in enumerate(names_read(proto)):
                is_product = proto.op_type in ("MatMul", "Gemm") and _is_standard(proto)
                is_usual = is_product and not self._is_overridden(proto)
                readers[name].append(is_usual and position < 2)
        folds = {}
        for proto in self.protos:
            if proto.op_type != "Transpose" or not _is_standard(proto) or not proto.output:
                continue
            name = proto.output[0]
            rank = len(self._tensors[name].shape or ()) if name in self._tensors else 0
            order = next((list(a.ints) for a in proto.attribute), [*range(rank)][::-1])
            swaps = order == [*range(rank - 2), rank - 1, rank - 2]
            only_multiplied = all(readers[name] or [False]) and name not in self._results
            if swaps and only_multiplied and not self._is_overridden(proto):
                folds[name] = proto.input[0]
        return folds

    def _is_overridden(self, proto: NodeProto) -> bool:
        call = Call(operator_of(proto), (), (), name=str(proto.name))
        return bool(self._overrides.asked_for(call) or self._overrides.namesake(call))

    def mapped(self, proto: NodeProto, inputs: Sequence[str]) -> Mapped:
        """Raises Skip. `inputs` differ from the node's own where a transpose is folded into it."""
        swapped = [a != b for a, b in zip(inputs, proto.input, strict=True)]
        key = (
            (proto.domain, proto.op_type, len(inputs), *swapped),
            proto.name if self._overrides.kernels or self._overrides.attrs else "",
            *[attribute.SerializeToString() for attribute in proto.attribute],
            *[self._tensors.get(name, name) for name in (*inputs, *proto.output)],
        )
        if key not in self._seen:
            try:
                self._seen[key] = self._map(proto, inputs, swapped)
            except _NoShape:
                raise  # its message names this node's own tensor, so no other node may share it
            except Skip as reason:
                self._seen[key] = reason
        if isinstance(outcome := self._seen[key], Skip):
            raise outcome.with_traceback(None)
        return outcome

    def _map(self, proto: NodeProto, inputs: Sequence[str], swapped: Sequence[bool]) -> Mapped:
        operator = operator_of(proto)
        if subgraphs(proto):
            raise Skip(f"no kernel for {operator}, and the nodes inside it are not tiled")
        results = [self._tensors.get(name) for name in proto.output]
        if operator in ("Constant", "Shape", "Size") or (results and all(map(_is_known, results))):
            raise NoLaunch("its result is known before the graph runs")
        if operator in _VIEWS or (operator == "Dropout" and self._is_inference(proto)):
            raise View
        attrs = {attribute.name: _value_of(attribute) for attribute in proto.attribute}
        call = Call(operator, (), (), attrs, opset=self._opset, name=str(proto.name))
        for flag, is_swapped in zip(_TRANSPOSE_FLAGS, swapped, strict=False):
            if is_swapped:
                attrs[flag] = not attrs.get(flag)
        call.inputs = [self._operand(name) for name in inputs]
        if self._overrides.asked_for(call) or self._overrides.namesake(call):
            # Nothing may declare a custom operator's output, and a user's kernel needs none.
            known = [name if self.bytes_of(name) != 0 else "" for name in proto.output]
            call.outputs = [self._operand(name) for name in known]
        elif _is_standard(proto):
            call.outputs = [self._operand(name) for name in proto.output]
        if any(call.outputs) and all(not t or prod(t.shape) == 0 for t in call.outputs):
            raise NoLaunch("its result is empty")
        found = match(call, self._overrides)
        if found.is_copy:
            raise View(position=next(iter(found.inputs.values())))
        if found.lacking:
            advice = " ".join(f"--attr {operator}.{name}=VALUE" for name in found.lacking)
            raise Skip(f"{found.kernel} needs more than the node holds; give {advice}")
        return Mapped(found, tuple(call.notes))

    def _is_inference(self, dropout: NodeProto) -> bool:
        training = [self._tensors.get(name) for name in dropout.input[2:] if name]
        is_off = all(t and t.is_known and not t.value() for t in training)
        return is_off and not any(dropout.output[1:])

    def _operand(self, name: str) -> Operand | None:
        if not name:
            return None
        if (tensor := self._tensors.get(name)) is None or tensor.shape is None:
            why = self._why_unknown.get(name, "the model does not declare it")
            raise _NoShape(f"the shape of {name!r} is not known: {why}")
        return Operand(tensor.shape, tensor.dtype, tensor.value())

    def has_shapes(self, proto: NodeProto) -> bool:
        tensors = (self._tensors.get(name) for name in (*proto.input, *proto.output) if name)
        return all(tensor and tensor.shape is not None for tensor in tensors)

    def bytes_of(self, name: str) -> Size:
        """0 if its shape is not known."""
        if (tensor := self._tensors.get(name)) is None or tensor.shape is None:
            return 0
        return prod(tensor.shape) * (DTYPES[tensor.dtype].itemsize if tensor.dtype in DTYPES else 1)

    def moved_bytes(self, proto: NodeProto, inputs: Sequence[str]) -> dict[str, Size]:
        """The least that a kernel for the node reads and writes, by tensor."""
        moved = {name: self.bytes_of(name) for name in (*inputs, *proto.output) if name}
        if proto.op_type in _READ_ONLY_WHAT_THEY_WRITE and inputs and proto.output:
            moved[inputs[0]] = self.bytes_of(proto.output[0])
        return moved


def operator_of(proto: NodeProto) -> str:
    return proto.op_type if _is_standard(proto) else f"{proto.domain}.{proto.op_type}"


def _is_standard(proto: Any) -> bool:
    return proto.domain in STANDARD_DOMAINS


def _is_known(tensor: Tensor | None) -> bool:
    """Shapes and scalars are worked out by the host."""
    if tensor is None or not tensor.is_known:
        return False
    return tensor.dtype in SIZE_DTYPES or prod(tensor.shape or ()) == 1


def _value_of(attribute: AttributeProto) -> Any:
    if attribute.HasField("t"):
        tensor = of_stored(attribute.t)
        if (value := tensor.value()) is None or value.size != 1:
            return value
        return float(value.item()) if "float" in tensor.dtype else value.item()
    if attribute.HasField("s"):
        return attribute.s.decode(errors="replace")
    try:
        return helper.get_attribute_value(attribute)
    except ValueError:
        raise Skip(f"its attribute {attribute.name!r} is damaged") from None
