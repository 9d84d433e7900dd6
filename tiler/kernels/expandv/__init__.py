from tiler.kernels.expandv.model import model, read
from tiler.kernels.expandv.problem import DTYPES, STRUCT, Expand
from tiler.kernels.expandv.replay import replay
from tiler.kernels.kernel import Host, Kernel
from tiler.modelling.values import shape_attr

KERNEL = Kernel(
    name="expandv",
    summary="y = broadcast_to(x, out_shape)",
    families=("ascend910b",),
    dtypes=DTYPES,
    attrs={
        "out_shape": shape_attr("the shape of y, with at most 10 dimensions", tensor=("Output", 0))
    },
    choices={
        "tiling_key": "the dtype's place in the list of dtypes",
        "cores": "block_dim",
        "per_core": "elements that the busiest core writes",
        "tile": "tileDataNum: elements in a full tile",
    },
    examples=[
        {
            "soc": "Ascend910B2",
            "shape": [8, 1],
            "dtype": "float16",
            "attrs": {"out_shape": [8, 4096]},
        }
    ],
    problem=Expand.of,
    struct=STRUCT,
    model=model,
    read=read,
    replay=replay,
    host=Host(broadcast_to="out_shape", ignored_attrs=(0,)),  # `shape`, which the output has
)
