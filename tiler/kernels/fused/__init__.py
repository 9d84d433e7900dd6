from tiler.kernels.fused.model import CHOICES, model, read
from tiler.kernels.fused.problem import ATTRS, DTYPE_NAMES, Fused
from tiler.kernels.fused.replay import replay
from tiler.kernels.kernel import Kernel

KERNEL = Kernel(
    name="fused",
    summary="your own formula, with broadcasts, transposes, slices and reductions",
    families=("ascend910b", "ascend910_93", "ascend950"),
    dtypes=DTYPE_NAMES,
    attrs=ATTRS,
    choices=CHOICES,
    examples=[
        {
            "soc": "Ascend910B2",
            "shape": [512, 768],
            "dtype": "float16",
            "attrs": {
                "formula": "y = x * rsqrt(mean(x * x, -1) + 1e-6) * gamma",
                "inputs": "x; gamma[d1]",
            },
        },
        {
            "soc": "Ascend910B2",
            "shape": [8, 12, 128, 128],
            "dtype": "float16",
            "attrs": {
                "formula": "y = softmax(where(mask, x * 0.125, -10000), -1)",
                "inputs": "x; mask: bool[d0, 1, 1, d3]",
            },
        },
        {
            "soc": "Ascend910B2",
            "shape": [8, 128, 12, 64],
            "dtype": "bfloat16",
            "attrs": {"formula": "y = transpose(x, (0, 2, 1, 3))"},
        },
    ],
    problem=Fused.of,
    struct=lambda problem: problem.kernel.struct,
    model=model,
    read=read,
    replay=replay,
    shape_is_input=False,
)
