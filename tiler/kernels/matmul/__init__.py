from tiler.kernels.kernel import Host, Kernel
from tiler.kernels.matmul.model import model, read
from tiler.kernels.matmul.problem import STRUCT, Matmul, from_inputs, other_dtypes
from tiler.kernels.matmul.replay import replay
from tiler.kernels.matmul.rules import CHOICES
from tiler.modelling.sharing import Sharing
from tiler.modelling.values import boolean_attr

KERNEL = Kernel(
    name="matmul",
    summary="c = a @ b + bias on the cube cores; the shape is [M, N, K]",
    families=("ascend910b", "ascend910_93"),
    dtypes=("float16", "bfloat16", "float32", "int8"),
    attrs={
        "transpose_a": boolean_attr("a is stored as [K, M]", index=0),
        "transpose_b": boolean_attr("b is stored as [N, K]", index=1),
        "bias": boolean_attr("a bias of [N] is added to each row", tensor=("Input", 2)),
    },
    choices={
        "cores": "block_dim: the cube cores, one for each block of c",
        "single_m": "singleCoreM: rows of one core's block of c",
        "single_n": "singleCoreN: its columns",
        **CHOICES,
    },
    examples=[
        {"soc": "Ascend910B2", "shape": [1024, 1024, 1024], "dtype": "float16"},
        {
            "soc": "Ascend910B2",
            "shape": [77, 200, 96],
            "dtype": "int8",
            "attrs": {"transpose_b": True, "bias": True},
        },
    ],
    problem=Matmul.of,
    struct=STRUCT,
    model=model,
    read=read,
    replay=replay,
    slack=0.04,
    sharing=Sharing(least=1),
    on_cube_cores=True,
    shape_is_input=False,
    host=Host(
        from_inputs=from_inputs,
        input_ranks=(2, 2, 1),
        dtypes=other_dtypes,
        fixed_attrs={2: 0},  # offset_x
        ignored_attrs=(3,),  # which allows HF32 sums, and never requires them
    ),
)
