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
        }
    ],
    problem=Fused.of,
    struct=lambda problem: problem.kernel.struct,
    model=model,
    read=read,
    replay=replay,
    shape_is_input=False,
)
