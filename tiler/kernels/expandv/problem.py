"""What expandv is asked to do, and its struct."""

from typing import NamedTuple

from cost_models.ops import Int
from tiler.errors import InvalidRequest
from tiler.modelling import layouts
from tiler.modelling.dtypes import DType
from tiler.modelling.shapes import merged_view, require_broadcast
from tiler.modelling.structs import Struct, u64
from tiler.modelling.values import Shape, count_elements

MAX_RANK = 10
# In the order of their tiling keys.
DTYPES = (
    *("float32", "int32", "float16", "bfloat16", "int8"),
    *("uint8", "bool", "int16", "uint16", "uint32"),
)

STRUCT = Struct(
    "ExpandvTilingData",
    {
        **layouts.big_small(u64),
        "in_rank": u64,
        "out_rank": u64,
        "inShapeArr": u64[MAX_RANK],
        "outShapeArr": u64[MAX_RANK],
        "inStrideArr": u64[MAX_RANK],
        "outStrideArr": u64[MAX_RANK],
    },
)


class IndexLoop(NamedTuple):
    """The shortest view of the broadcast. The kernel runs its first `levels` dimensions."""

    in_shape: Shape
    out_shape: Shape
    levels: int

    @classmethod
    def of(cls, shape: Shape, out_shape: Shape) -> "IndexLoop":
        view = merged_view(out_shape, [shape])
        # A last level that is broadcast adds nothing to the index.
        return cls(view.input_shape(0), view.sizes, len(view.sizes) - (not view.varies[0][-1]))


class Expand(NamedTuple):
    shape: Shape
    out_shape: Shape
    dtype: DType
    elements: Int
    loop: IndexLoop
    spare_levels: int = 0  # of the index loop, beyond the fewest: only others' tilings have any

    @classmethod
    def of(cls, shape: Shape, dtype: DType, out_shape: Shape) -> "Expand":
        key = "attrs.out_shape"
        if len(out_shape) > MAX_RANK:
            raise InvalidRequest(key, f"has {len(out_shape)} dimensions; expandv takes {MAX_RANK}")
        require_broadcast(key, shape, out_shape)
        return cls(
            shape, out_shape, dtype, count_elements(out_shape, key), IndexLoop.of(shape, out_shape)
        )

    @property
    def tiling_key(self) -> int:
        return DTYPES.index(self.dtype.name)
