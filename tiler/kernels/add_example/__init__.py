from tiler.kernels.add_example.model import model, read
from tiler.kernels.add_example.problem import DTYPES, Add
from tiler.kernels.add_example.replay import replay
from tiler.kernels.kernel import Host, Kernel
from tiler.modelling.structs import Struct, i64

KERNEL = Kernel(
    name="add_example",
    summary="z = x + y, by the first tutorial kernel, which has no tails",
    families=("ascend910b",),
    dtypes=DTYPES,
    choices={
        "tiling_key": "0 for float32, 1 for int32",
        "cores": "block_dim",
        "tile": "elements in a tile, from which tileNum follows",
    },
    examples=[{"soc": "Ascend910B2", "shape": [8, 2048], "dtype": "float32"}],
    problem=Add.of,
    struct=Struct("AddExampleTilingData", {"totalLength": i64, "tileNum": i64}),
    model=model,
    read=read,
    replay=replay,
    host=Host(same_shape=(1,)),
)
