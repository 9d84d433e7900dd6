from tiler.kernels.cumsum.fields import STRUCT
from tiler.kernels.cumsum.model import model, opt_in
from tiler.kernels.cumsum.problem import Scan
from tiler.kernels.cumsum.reading import read
from tiler.kernels.cumsum.replay import replay
from tiler.kernels.kernel import Kernel
from tiler.modelling.sharing import Sharing
from tiler.modelling.values import axis_attr, boolean_attr

KERNEL = Kernel(
    name="cumsum",
    summary="y = the running sum of x along an axis",
    families=("ascend950",),
    dtypes=("float32", "float16", "bfloat16"),
    attrs={
        "axis": axis_attr("the scanned axis, from -rank to rank - 1", tensor=("Input", 1)),
        "exclusive": boolean_attr("leave each element out of its own sum", index=0),
        "reverse": boolean_attr("scan from the end", index=1),
    },
    choices={
        "tiling_key": "1000, +100 to split R over cores, +10 for carries, +1 one-way or +2 two-way",
        "cores": "block_dim",
        "m_per_core": "a core's extent along M, the axes before the scanned one",
        "r_per_core": "a core's extent along R, the scanned axis",
        "n_per_core": "a core's extent along N, the axes after the scanned one",
        "m_tile": "a tile's extent along M",
        "r_tile": "a tile's extent along R",
        "n_tile": "a tile's extent along N",
        "side_by_side": "mBorrow: values of m in one UB row",
        "x_bytes": "xBufSize",
        "unfold_bytes": "xUnfoldBufSize, in two-way keys",
        **{
            f"{core}_core_{tile}_log2_{choice}": f"log2 {field} of a {core} core's {tile} tile"
            for core in ("main", "tail")
            for tile in ("main", "tail")
            for choice, field in (("folds", "foldCount"), ("fold_len", "foldLen"))
        },
        "group_cores": "coreGroupCoreNum: cores for each m and N slice in phase 2",
        "source_bytes": "addFactorBufferSize",
        "index_bytes": "addFactorOffsetBufferSize",
        "data_bytes": "addDataBufferSize",
        "chunk": "rows that phase 2 adds at once in the last or only N slice",
        "main_chunk": "rows that phase 2 adds at once in the other N slices",
    },
    examples=[
        {"soc": "Ascend950PR_9599", "shape": [64, 32000], "dtype": "float32", "attrs": {"axis": 1}},
        {"soc": "Ascend950PR_9599", "shape": [1, 50257], "dtype": "float16", "attrs": {"axis": -1}},
    ],
    problem=Scan.of,
    struct=STRUCT,
    model=model,
    opt_in=opt_in,
    read=read,
    replay=replay,
    slack=0.04,
    sharing=Sharing(least=1, after=256),  # a direct search skips most keys, and a trace cannot
)
