from tiler.kernels import matmul
from tiler.kernels.batch_matmul.model import model, read
from tiler.kernels.batch_matmul.problem import STRUCT, BatchMatmul, axes_attr, from_inputs
from tiler.kernels.batch_matmul.replay import replay
from tiler.kernels.kernel import Host, Kernel
from tiler.kernels.matmul.problem import other_dtypes
from tiler.modelling.sharing import Sharing

KERNEL = Kernel(
    name="batch_matmul",
    summary="c[i] = a[i] @ b[i] + bias, as batch_mat_mul_v3; the shape is [batch..., M, N, K]",
    families=matmul.KERNEL.families,
    dtypes=("float16", "bfloat16", "float32"),
    attrs={
        **matmul.KERNEL.attrs,
        "broadcast_a": axes_attr("the batch axes along which a has a single matrix"),
        "broadcast_b": axes_attr("the batch axes along which b has a single matrix"),
    },
    choices={
        **matmul.KERNEL.choices,
        "cores": "block_dim: the cube cores, which share the tasks",
        "single_m": "singleCoreM: rows of one task's block of c",
    },
    examples=[
        {
            "soc": "Ascend910B2",
            "shape": [8, 12, 128, 128, 64],
            "dtype": "float16",
            "attrs": {"transpose_b": True},
        },
        {
            "soc": "Ascend910B2",
            "shape": [2, 3, 70, 96, 200],
            "dtype": "float32",
            "attrs": {"broadcast_b": [0], "bias": True},
        },
    ],
    problem=BatchMatmul.of,
    struct=STRUCT,
    model=model,
    read=read,
    replay=replay,
    slack=0.04,
    sharing=Sharing(least=1),
    on_cube_cores=True,
    shape_is_input=False,
    # Attr 2 is offset_x.
    host=Host(
        from_inputs=from_inputs,
        input_ranks=(6, 6, 1),
        dtypes=other_dtypes,
        fixed_attrs={2: 0},  # offset_x
        ignored_attrs=(3,),  # enable_hf32
    ),
)
