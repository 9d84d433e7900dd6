"""What both add kernels are asked to do."""

from typing import NamedTuple

from cost_models.ops import Int
from tiler.modelling.dtypes import DType
from tiler.modelling.values import Shape, count_elements

DTYPES = ("float32", "int32")  # in the order of their tiling keys


class Add(NamedTuple):
    elements: Int
    dtype: DType

    @classmethod
    def of(cls, shape: Shape, dtype: DType) -> "Add":
        return cls(count_elements(shape), dtype)

    @property
    def tiling_key(self) -> int:
        return DTYPES.index(self.dtype.name)
