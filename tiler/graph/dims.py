"""Gives sizes to a graph's dynamic dimensions."""

from collections.abc import Iterator
from itertools import chain

from onnx import GraphProto, TypeProto, ValueInfoProto

from tiler.errors import unknown
from tiler.modelling.values import parse_integer
from tiler.request import as_mapping


def named_type(graph_input: ValueInfoProto) -> TypeProto:
    """An input's type, in which a dynamic dimension without a name is called INPUT:AXIS."""
    named = TypeProto()
    named.CopyFrom(graph_input.type)
    for axis, dim in enumerate(named.tensor_type.shape.dim):
        is_static = dim.HasField("dim_value") and dim.dim_value >= 0
        if not is_static and dim.dim_param in ("", "?"):
            dim.dim_param = f"{graph_input.name}:{axis}"
    return named


def input_dims(graph: GraphProto) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(_names(named_type(i)) for i in graph.input)))


def parse_dims(given: object, graph: GraphProto) -> dict[str, int]:
    """The caller's sizes, each for a dimension that the graph names."""
    inner = (_names(info.type) for info in chain(graph.output, graph.value_info))
    names = dict.fromkeys(chain(input_dims(graph), *inner))
    sizes = {}
    for name, size in as_mapping({} if given is None else given, "dims").items():
        if name not in names:
            raise unknown("dims", name, names)
        # 0 is a real size: a decoder's cache is empty at its first step.
        sizes[name] = parse_integer(size, f"dims.{name}", least=0)
    return sizes


def _names(proto: TypeProto) -> Iterator[str]:
    return (str(dim.dim_param) for dim in proto.tensor_type.shape.dim if dim.dim_param)
