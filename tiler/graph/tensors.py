"""What is known of a graph's tensor before it runs."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, TypeProto, helper, numpy_helper

from tiler.errors import InvalidRequest, shown

MAX_CONSTANT_ELEMENTS = 4096  # shapes, axes and windows are below it; weights need no value

_RENAMED = {"float": "float32", "double": "float64"}
_DTYPES = {
    code: _RENAMED.get(name.lower(), name.lower()) for name, code in TensorProto.DataType.items()
}


class Tensor(NamedTuple):
    """Hashable. `type` is a serialised TypeProto, and `constant` a TensorProto without a name."""

    type: bytes
    dtype: str
    shape: tuple[int, ...] | None  # None unless every dimension is known
    constant: bytes | None = None

    @property
    def is_small(self) -> bool:
        return self.shape is not None and prod(self.shape) <= MAX_CONSTANT_ELEMENTS

    def value(self) -> NDArray[Any] | None:
        if self.constant is None:
            return None
        return numpy_helper.to_array(TensorProto.FromString(self.constant))

    def holding(self, value: NDArray[Any]) -> "Tensor":
        return self._replace(constant=numpy_helper.from_array(value).SerializeToString())


def of_type(proto: TypeProto, sizes: Mapping[str, int] | None = None) -> Tensor:
    """A tensor of that type, with `sizes` for its named dimensions and no name for the rest."""
    bound = TypeProto()
    bound.CopyFrom(proto)
    dims = bound.tensor_type.shape.dim
    for dim in dims:
        if sizes and dim.dim_param in sizes:
            dim.dim_value = sizes[dim.dim_param]
        elif dim.dim_value < 0 or dim.HasField("dim_param"):
            dim.Clear()
    known = bound.tensor_type.HasField("shape") and all(d.HasField("dim_value") for d in dims)
    return Tensor(
        bound.SerializeToString(),
        _DTYPES.get(bound.tensor_type.elem_type, "undefined"),
        tuple([dim.dim_value for dim in dims]) if known else None,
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
