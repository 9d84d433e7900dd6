"""What is known of a graph's tensor before it runs."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, TypeProto, helper, numpy_helper

from tiler.errors import InvalidRequest, shown
from tiler.operators.call import Shape
from tiler.operators.sizes import Polynomial, Size, written

MAX_CONSTANT_ELEMENTS = 4096  # shapes, axes and windows are below it; weights need no value

_RENAMED = {"float": "float32", "double": "float64"}
_DTYPES = {
    code: _RENAMED.get(name.lower(), name.lower()) for name, code in TensorProto.DataType.items()
}


class Tensor(NamedTuple):
    """Hashable. `type` is a serialised TypeProto, and `constant` a TensorProto without a name."""

    type: bytes
    dtype: str
    shape: Shape | None  # None unless every dimension is known, if only as a dynamic size
    constant: bytes | None = None
    sizes: Shape | None = None  # its elements, if some are dynamic sizes

    @property
    def is_dynamic(self) -> bool:
        return self.sizes is not None or any(type(size) is not int for size in self.shape or ())

    @property
    def is_small(self) -> bool:
        elements = None if self.shape is None else prod(self.shape)
        return isinstance(elements, int) and elements <= MAX_CONSTANT_ELEMENTS

    @property
    def is_known(self) -> bool:
        """Whether the host has its value before the graph runs."""
        return self.constant is not None or self.sizes is not None

    def value(self) -> NDArray[Any] | None:
        if self.sizes is not None:
            return np.array(self.sizes, object).reshape(self.shape)  # type: ignore[arg-type]
        if self.constant is None:
            return None
        return numpy_helper.to_array(TensorProto.FromString(self.constant))

    def holding(self, value: NDArray[Any]) -> "Tensor":
        if value.dtype == object and self.dtype != "string":
            if any(isinstance(size, Polynomial) for size in value.flat):
                return self._replace(sizes=tuple(value.flat))
            value = value.astype(self.dtype)
        return self._replace(constant=numpy_helper.from_array(value).SerializeToString())

    def shaped(self, shape: Shape | None) -> "Tensor":
        element = TypeProto.FromString(self.type).tensor_type.elem_type
        named = [size if isinstance(size, int) else dim_param(size) for size in shape or ()]
        dims = None if shape is None else named
        return Tensor(
            helper.make_tensor_type_proto(element, dims).SerializeToString(), self.dtype, shape
        )


def dim_param(size: Size) -> str:
    """The name under which ONNX's inference carries a dynamic size."""
    return written(size, repr)


def of_type(proto: TypeProto, sizes: Mapping[str, Size] | None = None) -> Tensor:
    """A tensor of that type, with `sizes` for its named dimensions and no name for the rest."""
    bound = TypeProto()
    bound.CopyFrom(proto)
    shape: list[Size] = []
    for dim in (dims := bound.tensor_type.shape.dim):
        if sizes and dim.dim_param in sizes:
            shape.append(size := sizes[dim.dim_param])
            if isinstance(size, int):
                dim.dim_value = size
            else:
                dim.dim_param = dim_param(size)
        elif dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
        else:
            dim.Clear()
    known = bound.tensor_type.HasField("shape") and len(shape) == len(dims)
    return Tensor(
        bound.SerializeToString(),
        _DTYPES.get(bound.tensor_type.elem_type, "undefined"),
        tuple(shape) if known else None,
    )


def of_stored(stored: TensorProto) -> Tensor:
    """An initializer or a Constant. Its value is taken only if it is small and in the model."""
    tensor = of_type(helper.make_tensor_type_proto(stored.data_type, stored.dims))
    if stored.data_location == TensorProto.EXTERNAL or not tensor.is_small:
        return tensor
    try:
        return tensor.holding(np.asarray(numpy_helper.to_array(stored)))
    except (ValueError, TypeError, KeyError) as error:
        raise InvalidRequest("model", f"tensor {shown(stored.name)} is damaged: {error}") from None
