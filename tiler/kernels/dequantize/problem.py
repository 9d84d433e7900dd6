"""What dequantize is asked to do, and its two structs."""

from typing import NamedTuple

from cost_models.ops import Int
from tiler.errors import InvalidRequest
from tiler.kernels.dequantize.cuts import Cut, cuts_of
from tiler.modelling.dtypes import DType
from tiler.modelling.shapes import View, merged_view, require_broadcast
from tiler.modelling.structs import Struct, f32, i64
from tiler.modelling.values import Shape, count_elements

MODES = ("MIN_COMBINED", "MIN_FIRST", "SCALED")  # in the order of their tiling keys
LONG_STRUCT = 4  # added to the key for arrays of 8

_SPLIT = Struct("DequantizeSplit", dict.fromkeys(("axis", "a_i", "a_o", "a_i_tail"), i64))
_MULTICORE = Struct(
    "DequantizeMulticore",
    dict.fromkeys(("num_cores", "total_tiles", "tiles_main", "cores_tail"), i64),
)


def _struct(rank: int) -> Struct:
    return Struct(
        f"DequantizeTilingData{rank}",
        {
            "split": _SPLIT,
            "multicore": _MULTICORE,
            "rank": i64,
            "per_buf_bytes": i64,
            "max_bro_shape": i64[rank],
            "num_inputs": i64,
            "num_outputs": i64,
            "input_shapes": i64[3][rank],
            "input_strides": i64[3][rank],
            "output_shapes": i64[1][rank],
            "output_strides": i64[1][rank],
            "bias": f32,
            "inv_range": f32,
        },
    )


STRUCTS = {
    base + mode: struct
    for base, struct in ((0, _struct(4)), (LONG_STRUCT, _struct(8)))
    for mode in range(len(MODES))
}


class Dequantize(NamedTuple):
    shape: Shape
    dtype: DType
    min_shape: Shape
    max_shape: Shape
    mode: str
    elements: Int
    view: View  # fully merged, except when someone else's tiling is scored
    cuts: list[Cut]

    @classmethod
    def of(
        cls, shape: Shape, dtype: DType, min_shape: Shape, max_shape: Shape, mode: str
    ) -> "Dequantize":
        require_broadcast("attrs.min_shape", min_shape, shape)
        require_broadcast("attrs.max_shape", max_shape, shape)
        elements = count_elements(shape)
        # SCALED never reads min_range, so that need not hold dimensions apart.
        view = merged_view(shape, [(1,) if mode == "SCALED" else min_shape, max_shape])
        if (rank := len(view.sizes)) > 8:
            raise InvalidRequest("shape", f"has {rank} dimensions even when merged; the most is 8")
        return cls(shape, dtype, min_shape, max_shape, mode, elements, view, cuts_of(view))
