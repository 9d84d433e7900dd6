from tiler.kernels.elementwise.model import model, read
from tiler.kernels.elementwise.problem import (
    ATTRS,
    DTYPE_NAMES,
    STRUCTS,
    Elementwise,
    tensor_dtypes,
)
from tiler.kernels.elementwise.replay import apply, replay
from tiler.kernels.kernel import Host, Kernel

__all__ = ["KERNEL", "apply"]

KERNEL = Kernel(
    name="elementwise",
    summary="your own formula on tensors of one shape, in either of the two usual structs",
    families=("ascend910b", "ascend910_93", "ascend950"),
    dtypes=DTYPE_NAMES,
    attrs=ATTRS,
    choices={
        "tiling_key": "always 0",
        "cores": "block_dim",
        "per_core": "elements on the busiest core",
        "tile": "elements in a full tile",
    },
    examples=[
        {
            "soc": "Ascend910B2",
            "shape": [32, 11008],
            "dtype": "float16",
            "attrs": {
                "inputs": ["float16", "float16"],
                "temporaries": ["float32", "float32"],
                "vector_ops": ["Cast", "Muls", "Exp", "Adds", "Div", "Cast", "Mul"],
            },
        }
    ],
    problem=Elementwise.of,
    struct=lambda problem: STRUCTS[problem.layout],
    model=model,
    read=read,
    replay=replay,
    host=Host(dtypes=tensor_dtypes, pointwise=True),
)
