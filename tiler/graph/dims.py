"""Gives sizes to a graph's dynamic dimensions."""

from collections.abc import Iterator
from itertools import chain

from onnx import GraphProto, TypeProto

from tiler.errors import unknown
from tiler.modelling.values import parse_integer
from tiler.request import as_mapping


def named_type(tensor: str, proto: TypeProto) -> TypeProto:
    """A tensor's type, in which a dynamic dimension without a name is called TENSOR:AXIS."""
    named = TypeProto()
    named.CopyFrom(proto)
    for axis, dim in enumerate(named.tensor_type.shape.dim):
        is_static = dim.HasField("dim_value") and dim.dim_value >= 0
        if not is_static and dim.dim_param in ("", "?"):
            dim.dim_param = f"{tensor}:{axis}"
    return named


def input_dims(graph: GraphProto) -> list[str]:
    names = (dim_names(named_type(given.name, given.type)) for given in graph.input)
    return list(dict.fromkeys(chain.from_iterable(names)))


def declared_dims(graph: GraphProto) -> list[str]:
    inner = (dim_names(info.type) for info in chain(graph.output, graph.value_info))
    return list(dict.fromkeys(chain(input_dims(graph), *inner)))


def parse_dims(given: object, graph: GraphProto) -> dict[str, int]:
    """The caller's sizes, each for a dimension that the graph names or for a result's axis."""
    names, results = declared_dims(graph), {name for node in graph.node for name in node.output}
    sizes = {}
    for name, size in as_mapping({} if given is None else given, "dims").items():
        if name not in names and str(name).rpartition(":")[0] not in results:
            raise unknown("dims", name, names)
        # 0 is a real size: a decoder's cache is empty at its first step.
        sizes[name] = parse_integer(size, f"dims.{name}", least=0)
    return sizes


def dim_names(proto: TypeProto) -> Iterator[str]:
    return (str(dim.dim_param) for dim in proto.tensor_type.shape.dim if dim.dim_param)
