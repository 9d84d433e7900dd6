from tiler.kernels.dequantize.model import model, read
from tiler.kernels.dequantize.problem import MODES, STRUCTS, Dequantize
from tiler.kernels.dequantize.replay import replay
from tiler.kernels.kernel import Host, Kernel
from tiler.modelling.values import option_attr, shape_attr

KERNEL = Kernel(
    name="dequantize",
    summary="float32 from quantised integers and their broadcast min and max ranges",
    families=("ascend950",),
    dtypes=("int8", "uint8", "int32"),
    attrs={
        "min_shape": shape_attr(
            "the shape of min_range, which broadcasts to x's", tensor=("Input", 1)
        ),
        "max_shape": shape_attr(
            "the shape of max_range, which broadcasts to x's", tensor=("Input", 2)
        ),
        "mode": option_attr("the formula", MODES, default="MIN_COMBINED", index=0),
    },
    choices={
        "tiling_key": "the mode (0, 1, 2), plus 4 for the struct with arrays of 8",
        "cores": "block_dim",
        "axis": "what tiles cut: a dimension of the merged shape or, past those, a factor of one",
        "tile": "split.a_i: a tile's extent along that dimension",
    },
    examples=[
        {
            "soc": "Ascend950PR_9599",
            "shape": [144, 6400],
            "dtype": "int8",
            "attrs": {"min_shape": [144, 1], "max_shape": [144, 1], "mode": "MIN_FIRST"},
        }
    ],
    problem=Dequantize.of,
    struct=STRUCTS,
    model=model,
    read=read,
    replay=replay,
    host=Host(
        broadcast_to="shape",
        dtypes=lambda _, **__: dict.fromkeys(
            [("Input", 1), ("Input", 2), ("Output", 0)], ("float32",)
        ),
    ),
)
