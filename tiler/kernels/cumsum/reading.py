"""From anyone's fields back to the choices, looking only at what the key's kernel reads."""

from functools import cache

from tiler.kernels.cumsum.fields import GROUP, LEVEL, LEVELS, STRUCT
from tiler.kernels.cumsum.layout import Layout
from tiler.kernels.cumsum.problem import KEYS, Key, Scan
from tiler.machine.launch import Launch
from tiler.modelling import ceil_log2
from tiler.modelling.structs import Fields

_SIDE_BY_SIDE = (1001, 1011)
_SPLITS_R = (1101, 1102, 1111, 1112)
_TWO_WAY = (1002, 1012, 1102, 1112)

# The keys that read a field, by the start of its path. The first match counts.
_READERS: dict[str, tuple[int, ...]] = {
    "lenM": (),
    "realCoreNum": (1002, 1011, 1012, *_SPLITS_R),
    "xUnfoldBufSize": _TWO_WAY,
    "ubSklanskyBufSize": (),
    "mBorrow": _SIDE_BY_SIDE,
    **dict.fromkeys(("add", "coreGroup", "sklanskyIters", "nBorrow", "rBorrow"), _SPLITS_R),
    "mainCoreMainUbFoldPara": (1112,),
    "mainCoreTailUbFoldPara": (1102, 1112),
    "tailCoreMainUbFoldPara": (1012, 1112),
    "tailCoreTailUbFoldPara": _TWO_WAY,
    "mBlockPara.blockTailFactor": (1002, 1012),
    "mBlockPara": (1001, 1002, 1011, 1012),
    "rBlockPara.blockCount": (1101, 1111, 1112),
    "rBlockPara.blockFactor": _SPLITS_R,
    "rBlockPara": (),
    "nBlockPara.blockCount": (*_SIDE_BY_SIDE, 1101, 1111, 1112),
    "nBlockPara.blockFactor": (*_SIDE_BY_SIDE, *_SPLITS_R),
    "nBlockPara": _SPLITS_R,
    "mUbPara": _SIDE_BY_SIDE,
    "rUbPara.mainCoreUbPara.ubTailFactor": _SPLITS_R,
    "rUbPara.mainCoreUbPara": (1111, 1112),
    "rUbPara.tailCoreUbPara.ubTailFactor": (1002, 1011, 1012, *_SPLITS_R),
    "rUbPara": (1011, 1012, 1111, 1112),
    "nUbPara.tailCoreUbPara.ubTailFactor": (*_SIDE_BY_SIDE, 1111, 1002, 1012, 1102),
    "nUbPara": (*_SIDE_BY_SIDE, 1111),
    "": tuple(KEYS),
}
_NO_ROWS = 0, 1  # what the vendor leaves in the fold of a tile that does not exist


@cache
def _read_by(key: int) -> list[bool]:
    return [
        key in next(keys for start, keys in _READERS.items() if leaf.path.startswith(start))
        for leaf in STRUCT.leaves
    ]


def leaves_read(layout: Layout) -> list[bool]:
    """Whether the kernel reads each of the struct's leaves."""
    runs = ("main", layout.tiles.first), ("tail", layout.tiles.last)
    absent = (
        *(f"{core}CoreMainUbFoldPara" for core, run in runs if run.tiles.pieces == 1),
        *(f"sklanskyItersTiling{i}" for i in range(ceil_log2(layout.shares.r.pieces), LEVELS)),
    )
    return [
        read and not leaf.path.startswith(absent)
        for leaf, read in zip(STRUCT.leaves, _read_by(layout.key.number), strict=True)
    ]


def read(problem: Scan, launch: Launch, fields: Fields) -> tuple[Scan, dict[str, int]]:
    key = KEYS[launch.tiling_key]

    def share(axis: str, total: int, *, free: bool) -> int:
        return (free and fields[f"{axis}BlockPara"]["blockFactor"]) or total

    def tile(axis: str, total: int, per_core: int, *, free: bool) -> int:
        unit = fields[f"{axis}UbPara"]["mainCoreUbPara" if per_core < total else "tailCoreUbPara"]
        return (free and unit["ubFactor"]) or per_core

    m = 1 if key.splits_r else share("m", problem.m, free=True)
    r = share("r", problem.r, free=key.splits_r)
    n = share("n", problem.n, free=not key.two_way)
    side_by_side = key.number in _SIDE_BY_SIDE
    choices = {
        "tiling_key": key.number,
        "cores": launch.block_dim,
        "m_per_core": m,
        "r_per_core": r,
        "n_per_core": n,
        "m_tile": tile("m", problem.m, m, free=True) if side_by_side else 1,
        "r_tile": tile("r", problem.r, r, free=key.carries),
        "n_tile": tile("n", problem.n, n, free=side_by_side or key.number == 1111),
        "side_by_side": fields["mBorrow"] if side_by_side else 1,
        "x_bytes": fields["xBufSize"],
    }
    if key.two_way:
        choices |= {"unfold_bytes": fields["xUnfoldBufSize"], **_folds(key, fields)}
    if key.splits_r:
        choices |= {
            "group_cores": fields["coreGroupCoreNum"],
            "source_bytes": fields["addFactorBufferSize"],
            "index_bytes": fields["addFactorOffsetBufferSize"],
            "data_bytes": fields["addDataBufferSize"],
            "chunk": _largest_chunk(fields, "TailNTiling"),
            "main_chunk": _largest_chunk(fields, "MainNTiling"),
        }
    return problem, choices


def _folds(key: Key, fields: Fields) -> dict[str, int]:
    choices: dict[str, int] = {}
    for core in ("main", "tail") if key.splits_r else ("tail",):
        for tile in ("main", "tail") if key.carries else ("tail",):
            fold = fields[f"{core}Core{tile.title()}UbFoldPara"]
            exists = tile == "tail" or fields["rUbPara"][f"{core}CoreUbPara"]["ubFactor"]
            logs = ceil_log2(fold["foldCount"]), ceil_log2(fold["foldLen"])
            names = f"{core}_core_{tile}_log2_folds", f"{core}_core_{tile}_log2_fold_len"
            choices.update(zip(names, logs if exists else _NO_ROWS, strict=True))
    return choices


def _largest_chunk(fields: Fields, slice_kind: str) -> int:
    sizes = [name for name in GROUP.members if "Ub" in name and name.endswith("Factor")]
    chunks = [
        fields[f"sklanskyItersTiling{index}"][entry][size]
        for index in range(min(fields["sklanskyItersCount"], LEVELS))
        for entry in LEVEL.members
        if entry.endswith(slice_kind)
        for size in sizes
    ]
    return int(max([1, *chunks]))
