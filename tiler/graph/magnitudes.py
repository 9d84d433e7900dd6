"""How large a graph's integers can get, which decides whether int64 may be computed in int32."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from math import prod
from typing import TypeAlias

from onnx import NodeProto

from tiler.errors import InvalidRequest
from tiler.graph.dynamic_shapes import Conditions
from tiler.graph.inference import STANDARD_DOMAINS
from tiler.graph.tensors import Tensor, of_stored
from tiler.kernels.fused.narrowing import INT32_MAX
from tiler.operators import Skip
from tiler.operators.sizes import Size, at_least, magnitude

Bound: TypeAlias = "Size | None"  # on the magnitude of a tensor's elements

_OF_DTYPES = {"bool": 1, "int8": 1 << 7, "uint8": 1 << 8, "int16": 1 << 15, "int32": INT32_MAX}
# Their results are elements of their first input.
_PICKING = (
    "Cast CastLike Expand Flatten Gather GatherElements GatherND Identity ReduceMax ReduceMin "
    "Reshape Sign Slice Split Squeeze Tile Transpose Trilu Unsqueeze"
)


def _largest(bounds: Iterable[Size]) -> Size:
    return reduce(lambda a, b: a if at_least(a, b) else b if at_least(b, a) else a + b, bounds)


_OF_ALL_INPUTS: dict[str, Callable[[Sequence[Size]], Size]] = {
    **dict.fromkeys(("Clip", "Concat", "Max", "Min", "Mod", "Where"), _largest),
    **dict.fromkeys(("Add", "Range", "Sub"), sum),
    **dict.fromkeys(("Abs", "Div", "Neg"), lambda bounds: bounds[0] + 1),  # as for -(-2^31)
    "Mul": prod,
}


class Magnitudes:
    """Bounds each integer tensor. `conditions` keep those that must fit int32 within it."""

    def __init__(self, protos: Sequence[NodeProto], tensors: Mapping[str, Tensor]) -> None:
        self._protos, self._tensors = protos, tensors
        self.conditions = Conditions()

    def require_int32(self, proto: NodeProto) -> None:
        """Raises Skip unless each int64 that the node reads or writes is sure to fit int32."""
        names = [name for name in (*proto.input, *proto.output) if name in self._tensors]
        bounds = []
        for name in (name for name in names if self._tensors[name].dtype == "int64"):
            if (bound := self._bound(name, self._computed)) is None:
                raise Skip(
                    f"its int64 would be computed in int32, which {name!r} may not fit; "
                    "if it does, give --attr narrow_int64=true"
                )
            bounds.append(bound)
        for bound in bounds:
            if not any(at_least(other, bound + 1) for other in bounds):
                self.conditions.within(bound, INT32_MAX)

    @cached_property
    def _computed(self) -> dict[str, Bound]:
        found: dict[str, Bound] = {}
        for proto in (proto for proto in self._protos if proto.domain in STANDARD_DOMAINS):
            for name in proto.output:
                if (tensor := self._tensors.get(name)) and "int" in tensor.dtype:
                    with suppress(InvalidRequest):  # a size that is too involved
                        found[name] = None if tensor.is_known else self._of_result(proto, found)
        return found

    def _bound(self, name: str, computed: Mapping[str, Bound]) -> Bound:
        """None if its elements may be past int32."""
        if (tensor := self._tensors.get(name)) is None:
            return None
        bound = _of_values(tensor) if tensor.is_known else computed.get(name)
        fits = bound is not None and not at_least(bound, INT32_MAX + 1)
        return bound if fits else _OF_DTYPES.get(tensor.dtype)

    def _of_result(self, proto: NodeProto, computed: Mapping[str, Bound]) -> Bound:
        op, names = proto.op_type, list(filter(None, proto.input))
        if op == "ConstantOfShape" and proto.attribute:
            return _of_values(of_stored(proto.attribute[0].t))
        if not names or (shape := self._tensors[names[0]].shape) is None:
            return None
        if op in ("ArgMax", "ArgMin", "NonZero"):
            return _largest((1, *map(magnitude, shape)))
        bounds = [self._bound(name, computed) for name in names]
        if bounds[0] is None or op in _PICKING.split():
            return bounds[0]
        if op in ("CumSum", "ReduceSum"):
            return bounds[0] * magnitude(prod(shape))
        known = [bound for bound in bounds if bound is not None]
        return _OF_ALL_INPUTS[op](known) if op in _OF_ALL_INPUTS and known == bounds else None


def _of_values(tensor: Tensor) -> Bound:
    if "int" not in tensor.dtype or (values := tensor.value()) is None:
        return None
    return _largest((0, *map(magnitude, values.ravel().tolist())))
