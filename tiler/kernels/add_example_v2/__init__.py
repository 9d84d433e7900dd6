from tiler.kernels.add_example.problem import DTYPES, Add
from tiler.kernels.add_example_v2.model import model, read
from tiler.kernels.add_example_v2.replay import replay
from tiler.kernels.kernel import Host, Kernel
from tiler.modelling.layouts import TAIL_CORE
from tiler.modelling.structs import Struct

KERNEL = Kernel(
    name="add_example_v2",
    summary="z = x + y, by the current tutorial kernel, which takes any length",
    families=("ascend910b", "ascend910_93", "ascend950"),
    dtypes=DTYPES,
    choices={
        "tiling_key": "0 for float32, 1 for int32",
        "cores": "block_dim",
        "per_core": "blockFactor: elements on each core but the last",
        "tile": "ubFactor: elements in a full tile",
    },
    examples=[{"soc": "Ascend910B2", "shape": [1000003], "dtype": "float32"}],
    problem=Add.of,
    struct=Struct("AddExampleTilingData", TAIL_CORE),
    model=model,
    read=read,
    replay=replay,
    host=Host(same_shape=(1,)),
)
