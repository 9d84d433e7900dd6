"""The two usual structs of a kernel that works through one flat range."""

from tiler.modelling.structs import Scalar, i64

TAIL_CORE = dict.fromkeys(("totalNum", "blockFactor", "ubFactor"), i64)


def big_small(width: Scalar) -> dict[str, Scalar]:
    names = (
        "smallCoreDataNum",
        "bigCoreDataNum",
        "finalBigTileNum",
        "finalSmallTileNum",
        "tileDataNum",
        "smallTailDataNum",
        "bigTailDataNum",
        "tailBlockNum",
    )
    return dict.fromkeys(names, width)
