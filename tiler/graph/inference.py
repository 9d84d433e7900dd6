"""Finds each tensor's type and shape, in one pass over the nodes.

ONNX's own inference stops where an exporter computes a shape inside the graph. Here it is asked
about one node at a time, and small constants are evaluated on the way, so it knows such shapes.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, checker, defs, helper
from onnx.reference import ReferenceEvaluator
from onnx.shape_inference import InferenceError, infer_shapes

from tiler.graph.dims import dim_names, input_dims, named_type
from tiler.graph.dynamic_shapes import Condition, Conditions, dynamic_shapes, ties
from tiler.graph.dynamic_values import dynamic_values
from tiler.graph.tensors import Tensor, dim_param, of_stored, of_type
from tiler.operators.sizes import Polynomial, Size, value_of

STANDARD_DOMAINS = ("", "ai.onnx")
SIZE_DTYPES = ("int64", "int32", "bool")  # in which graphs compute shapes
_OVERRIDABLE_FROM_IR = 4  # since then, an initializer that is also an input is only a default
# What shapes, axes and scalars are computed with. None is random, and all are quick.
_FOLDED = frozenset(
    {"Abs", "Add", "And", "Cast", "CastLike", "Ceil", "Clip", "Concat", "Constant"}
    | {"ConstantOfShape", "Div", "Equal", "Expand", "Flatten", "Floor", "Gather", "Greater"}
    | {"GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Max", "Min", "Mod", "Mul", "Neg"}
    | {"Not", "Or", "Pow", "Range", "Reciprocal", "ReduceMax", "ReduceMin", "ReduceProd"}
    | {"ReduceSum", "Reshape", "Round", "ScatterND", "Slice", "Split", "Sqrt", "Squeeze", "Sub"}
    | {"Tile", "Transpose", "Unsqueeze", "Where"}
)

Outputs = list[Tensor | None]


class Inferred(NamedTuple):
    tensors: Mapping[str, Tensor]
    faults: Mapping[int, str]  # by a node's index: why ONNX rejects it
    conditions: tuple[Condition, ...]  # on the dynamic dimensions, for these shapes to hold
    open_dims: Mapping[str, list[str]]  # by tensor: each TENSOR:AXIS that inference could not size


def infer(model: ModelProto, sizes: Mapping[str, int]) -> Inferred:
    """An input's dimension that has no size stays dynamic."""
    graph = model.graph
    dims: dict[str, Size] = {name: Polynomial.named(name) for name in input_dims(graph)} | {**sizes}
    required: list[Condition] = []
    while True:
        inference, tensors = _Inference(model, dims), _initializers(graph)
        for given in graph.input:
            if given.name not in tensors or model.ir_version >= _OVERRIDABLE_FROM_IR:
                tensors[given.name] = of_type(named_type(given.name, given.type), dims)
        faults = inference.walk(graph, tensors)
        # A dimension that must equal another size becomes it, so that shapes compare equal.
        if not (tied := ties(inference.conditions)):
            conditions = (*required, *inference.conditions)
            return Inferred(tensors, faults, conditions, inference.open_dims)
        required += [Condition(Polynomial.named(name), "==", size) for name, size in tied.items()]
        dims = {name: value_of(size, tied) for name, size in dims.items()}


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _initializers(graph: GraphProto) -> dict[str, Tensor]:
    tensors = {stored.name: of_stored(stored) for stored in graph.initializer}
    for sparse in graph.sparse_initializer:
        dense = helper.make_tensor_type_proto(sparse.values.data_type, sparse.dims)
        tensors[sparse.values.name] = of_type(dense)
    return tensors


def names_read(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in subgraphs(node):
        yield from chain.from_iterable(map(names_read, graph.node))


class _Inference:
    def __init__(self, model: ModelProto, sizes: Mapping[str, Size]) -> None:
        self.sizes = sizes
        self.conditions = Conditions()
        self.open_dims: dict[str, list[str]] = {}
        self.carried: dict[str, Size] = {}  # dynamic sizes, by the names under which ONNX has them
        self.context = checker.C.CheckerContext()
        self.context.ir_version = model.ir_version
        self.opsets = {
            "" if opset.domain in STANDARD_DOMAINS else opset.domain: opset.version
            for opset in model.opset_import
        }
        self.context.opset_imports = self.opsets
        self.functions = model.functions
        self.function_names = {(function.domain, function.name) for function in model.functions}
        # A model repeats its layers, so most nodes have been seen under other names.
        self.seen: dict[tuple[object, ...], Outputs] = {}

    def walk(self, graph: GraphProto, tensors: MutableMapping[str, Tensor]) -> dict[int, str]:
        declared = {info.name: info.type for info in chain(graph.value_info, graph.output)}
        faults = {}
        for index, node in enumerate(graph.node):
            inputs = [tensors.get(name) for name in node.input if name]
            if None in inputs:
                continue
            try:
                outputs = self.outputs(node, tensors)
            except (InferenceError, checker.ValidationError, ValueError) as error:
                faults[index] = " ".join(str(error).split())
                continue
            for name, tensor in zip(node.output, outputs, strict=False):
                if tensor and tensor.shape is None:
                    tensor = self.with_given_sizes(name, tensor)
                # An annotation may be stale, so it counts only where nothing else could tell.
                is_open = name in declared and (tensor is None or tensor.shape is None)
                if is_open and all(given and given.shape is not None for given in inputs):
                    annotated = of_type(declared[name], self.sizes)
                    tensor = tensor if tensor and annotated.shape is None else annotated
                if name and tensor:
                    tensors[name] = tensor
        return faults

    def with_given_sizes(self, name: str, tensor: Tensor) -> Tensor:
        """Only the caller can know a size that depends on data, such as NonZero's count."""
        named = named_type(name, TypeProto.FromString(tensor.type))
        ours = [dim for dim in dim_names(named) if dim.rpartition(":")[0] == name]
        self.open_dims[name] = ours
        if not any(dim in self.sizes for dim in ours):
            return tensor
        return of_type(named, {**self.sizes, **self.carried})

    def outputs(self, node: NodeProto, tensors: MutableMapping[str, Tensor]) -> Outputs:
        operator = node.op_type if node.domain in STANDARD_DOMAINS else None
        if operator == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            return [of_stored(node.attribute[0].t)]
        if operator == "If" and (branch := _branch_taken(node, tensors)):
            inner = ChainMap(_initializers(branch), tensors)
            self.walk(branch, inner)
            return [inner.get(output.name) for output in branch.output]
        if subgraphs(node):
            return self.ask_onnx(node, tensors)
        key = (
            (node.domain, node.op_type, node.overload, *map(bool, node.output)),
            *[attribute.SerializeToString() for attribute in node.attribute],
            *[tensors.get(name) for name in node.input],
        )
        if key not in self.seen:
            self.seen[key] = self.ask_onnx(node, tensors)
        return self.seen[key]

    def ask_onnx(self, original: NodeProto, tensors: Mapping[str, Tensor]) -> Outputs:
        inputs = {name: tensors[name] for name in names_read(original) if name in tensors}
        signal = inputs.get(next(iter(original.input), "")) if original.op_type == "STFT" else None
        if signal and signal.shape and len(signal.shape) == 2:
            # PyTorch exports a real signal without its last axis of 1, and runtimes accept that.
            inputs[original.input[0]] = signal.shaped((*signal.shape, 1))
        model = self.model_of(original, inputs)
        node = model.graph.node[0]
        if (node.domain, node.op_type) in self.function_names:
            model.functions.extend(self.functions)
        elif not defs.has(node.op_type, self.opsets.get(node.domain, 0), node.domain):
            return [None] * len(node.output)
        elif not subgraphs(node) and not any(a.t.external_data for a in node.attribute):
            checker.check_node(node, self.context)
        inferred = infer_shapes(model, check_type=True, strict_mode=True).graph.value_info
        dims = (size for tensor in inputs.values() for size in tensor.shape or ())
        sizes = {dim_param(size): size for size in dims if not isinstance(size, int)}
        self.carried |= sizes
        found = {info.name: of_type(info.type, sizes) for info in inferred}
        if not node.domain and any(tensor.is_dynamic for tensor in inputs.values()):
            return self.with_dynamic_sizes(node, inputs, [found.get(name) for name in node.output])
        if not node.domain and all(name in found and found[name].is_small for name in node.output):
            for name, value in zip(node.output, _evaluate(model, inputs), strict=False):
                if value.shape == found[name].shape and value.dtype.name == found[name].dtype:
                    found[name] = found[name].holding(value)
        return [found.get(name) for name in node.output]

    def with_dynamic_sizes(
        self, node: NodeProto, inputs: Mapping[str, Tensor], outputs: Outputs
    ) -> Outputs:
        """ONNX passes a dynamic size on, but does no arithmetic with it."""
        given = [inputs.get(name) for name in node.input]
        if not any(0 in (tensor.shape or ()) for tensor in inputs.values()):
            # Some of ONNX's rules, such as Attention's, read a dynamic size as 0.
            outputs = [t.shaped(None) if t and 0 in (t.shape or ()) else t for t in outputs]
        typed = [tensor for tensor in outputs if tensor]
        if len(typed) < len(outputs) or any(t.shape is None for t in inputs.values()):
            return outputs
        if shapes := dynamic_shapes(node, given, self.conditions):
            typed = [tensor.shaped(shape) for tensor, shape in zip(typed, shapes, strict=True)]

        def evaluate(constants: Mapping[str, Tensor]) -> list[np.ndarray]:
            return _evaluate(self.model_of(node, constants), constants)

        if all(tensor.is_small and tensor.dtype in SIZE_DTYPES for tensor in typed):
            for place, value in enumerate(dynamic_values(node, given, evaluate)[: len(typed)]):
                if value.shape == typed[place].shape:
                    typed[place] = typed[place].holding(value)
        return list(typed)

    def model_of(self, node: NodeProto, inputs: Mapping[str, Tensor]) -> ModelProto:
        model = ModelProto(ir_version=max(self.context.ir_version, _OVERRIDABLE_FROM_IR))
        for domain, version in self.opsets.items():
            model.opset_import.add(domain=domain, version=version)
        model.graph.node.append(node)
        if node.domain in STANDARD_DOMAINS:
            model.graph.node[0].domain = ""
        for name, tensor in inputs.items():
            if tensor.constant is None:
                model.graph.input.add(name=name).type.ParseFromString(tensor.type)
            else:
                model.graph.initializer.append(TensorProto.FromString(tensor.constant))
                model.graph.initializer[-1].name = name
        return model


def _branch_taken(node: NodeProto, tensors: Mapping[str, Tensor]) -> GraphProto | None:
    condition = tensors[node.input[0]].value() if any(node.input[:1]) else None
    if condition is None:
        return None
    taken = "then_branch" if condition.all() else "else_branch"
    return next((attribute.g for attribute in node.attribute if attribute.name == taken), None)


def _evaluate(model: ModelProto, inputs: Mapping[str, Tensor]) -> list[np.ndarray]:
    """The values of the only node's outputs, or none if they depend on the run."""
    node = model.graph.node[0]
    feeds: dict[str, Any] = {}
    if node.op_type in ("Shape", "Size") and (shape := inputs[node.input[0]].shape) is not None:
        feeds[node.input[0]] = shape
    elif node.op_type not in _FOLDED or model.graph.input:
        return []
    if any(attribute.t.external_data for attribute in node.attribute):
        return []
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, node.output))
    try:
        # Only their shapes are read, so these inputs take no memory.
        hollow = {name: np.broadcast_to(np.False_, shape) for name, shape in feeds.items()}
        with np.errstate(all="ignore"):
            return [np.asarray(value) for value in ReferenceEvaluator(model).run(None, hollow)]
    except Exception:  # the evaluator raises whatever NumPy does; the value then stays unknown
        return []
