"""cumsum's struct, and its fields for a layout."""

from typing import Any

from tiler.kernels.cumsum.layout import Fold, Join, Layout, Level
from tiler.modelling import Bool, Int, Split, ceil_div, ceil_log2, maximum, minimum
from tiler.modelling.structs import Fields, Struct, i32, i64

LEVELS = 6

FOLD = Struct("CumsumFoldPara", {"foldCount": i32, "foldLen": i64, "sklanskyIter": i32}, macro=True)
BLOCK = Struct(
    "CumsumBlockPara", {"blockCount": i32, "blockFactor": i64, "blockTailFactor": i64}, macro=True
)
UNIT = Struct("UbParaUnit", {"ubCount": i32, "ubFactor": i32, "ubTailFactor": i32}, macro=True)
UB = Struct("CumsumUbPara", {"mainCoreUbPara": UNIT, "tailCoreUbPara": UNIT}, macro=True)
GROUP = Struct(
    "CumsumIterGroupTiling",
    {
        "iterGroupBlockFactor": i64,
        "iterGroupMainBlockCount": i32,
        "iterGroupTailBlockCount": i32,
        "iterGroupMainCoreUbFactorCount": i32,
        "iterGroupMainCoreUbFactor": i32,
        "iterGroupMainCoreUbTailFactor": i32,
        "iterGroupTailCoreUbFactorCount": i32,
        "iterGroupTailCoreUbFactor": i32,
        "iterGroupTailCoreUbTailFactor": i32,
    },
    macro=True,
)
LEVEL = Struct(
    "CumsumSklanskyItersTiling",
    {
        "iterGroupCount": i32,
        "iterGroupAddCount": i32,
        "iterGroupAddOffset": i32,
        "iterGroupStartOffset": i32,
        "iterGroupCoreNum": i32,
        "mainIterGroupMainNTiling": GROUP,
        "tailIterGroupMainNTiling": GROUP,
        "mainIterGroupTailNTiling": GROUP,
        "tailIterGroupTailNTiling": GROUP,
    },
    macro=True,
)
STRUCT = Struct(
    "CumsumSklanskyTilingData",
    {
        "lenM": i64,
        "lenR": i64,
        "lenN": i64,
        "exclusive": i32,
        "reverse": i32,
        "realCoreNum": i32,
        "xBufSize": i32,
        "xUnfoldBufSize": i32,
        "ubSklanskyBufSize": i32,
        "addFactorRepeatTimesMain": i32,
        "addFactorRepeatTimesTail": i32,
        "coreGroupCount": i32,
        "coreGroupCoreNum": i32,
        "sklanskyItersCount": i32,
        "addFactorBufferSize": i32,
        "addDataBufferSize": i32,
        "addFactorOffsetBufferSize": i32,
        "nBorrow": i32,
        "rBorrow": i32,
        "mBorrow": i32,
        "mainCoreMainUbFoldPara": FOLD,
        "mainCoreTailUbFoldPara": FOLD,
        "tailCoreMainUbFoldPara": FOLD,
        "tailCoreTailUbFoldPara": FOLD,
        "mBlockPara": BLOCK,
        "rBlockPara": BLOCK,
        "nBlockPara": BLOCK,
        "mUbPara": UB,
        "rUbPara": UB,
        "nUbPara": UB,
        **{f"sklanskyItersTiling{index}": LEVEL for index in range(LEVELS)},
    },
    macro=True,
)
_ZEROS = STRUCT.unpack(bytes(STRUCT.size))


def fields_of(layout: Layout) -> Fields:
    """A field that does not apply to the key is 0."""
    problem, key, shares, tiles, join = layout
    fields = _ZEROS | {
        "lenM": problem.m,
        "lenR": problem.r,
        "lenN": problem.n,
        "exclusive": int(problem.exclusive),
        "reverse": int(problem.reverse),
        "realCoreNum": shares.m.pieces * shares.r.pieces * shares.n.pieces,
        "xBufSize": tiles.x_bytes,
        "xUnfoldBufSize": tiles.unfold_bytes,
        "ubSklanskyBufSize": 8192,  # which no kernel reads
        "nBorrow": shares.n.pieces,
        "rBorrow": shares.r.pieces,
        "mBorrow": tiles.side_by_side,
        "tailCoreMainUbFoldPara": _fold(tiles.last.main),
        "tailCoreTailUbFoldPara": _fold(tiles.last.tail),
    }
    if key.splits_r:
        fields["mainCoreMainUbFoldPara"] = _fold(tiles.first.main)
        fields["mainCoreTailUbFoldPara"] = _fold(tiles.first.tail)
    axes = (
        ("m", shares.m, tiles.m),
        ("r", shares.r, tiles.first.tiles.size),
        ("n", shares.n, tiles.n),
    )
    for axis, share, tile in axes:
        _, main, tail = block = _cut(share.total, share.size)
        fields[f"{axis}BlockPara"] = _named(BLOCK, *block)
        units = _named(UNIT, *_cut(main, tile)), _named(UNIT, *_cut(tail, tile))
        fields[f"{axis}UbPara"] = _named(UB, *units)
    return fields | _join_fields(layout, join) if join else fields


def _named(struct: Struct, *values: Any) -> Fields:
    return dict(zip(struct.members, values, strict=True))


def _cut(total: Int, size: Int) -> tuple[Int, Int, Int]:
    """Count, factor and tail, or zeros for nothing. A single piece has factor 0."""
    split = Split.of(total, size)
    return split.pieces, size * (split.pieces > 1), split.tail * (total > 0)


def _fold(fold: Fold | None) -> Fields:
    return _named(FOLD, *((fold.pieces, fold.length, fold.log2_length) if fold else (0, 0, 0)))


def _join_fields(layout: Layout, join: Join) -> Fields:
    shares = layout.shares
    sliced, levels = shares.n.pieces > 1, ceil_log2(shares.r.pieces)
    fields = {
        "addFactorRepeatTimesMain": join.source_bytes // 4 // shares.n.size * sliced,
        "addFactorRepeatTimesTail": join.source_bytes // 4 // shares.n.tail,
        "coreGroupCount": layout.problem.m * shares.n.pieces,
        "coreGroupCoreNum": shares.group,
        "sklanskyItersCount": levels,
        "addFactorBufferSize": join.source_bytes,
        "addDataBufferSize": join.data_bytes,
        "addFactorOffsetBufferSize": join.index_bytes,
    }
    for index in range(LEVELS):
        reach, groups, cores, rows, last_rows = Level.of(shares, index)
        entries = [
            _group(group_rows, cores, chunk, present)
            for chunk, present in ((join.main_chunk, sliced), (join.chunk, True))
            for group_rows in (rows * (shares.r.pieces > 2 * reach), last_rows)
        ]
        head = [value * (index < levels) for value in (groups, reach, 2 * reach, reach - 1, cores)]
        fields[f"sklanskyItersTiling{index}"] = _named(LEVEL, *head, *entries)
    return fields


def _group(rows: Int, cores: Int, chunk: Int, present: Bool) -> Fields:
    """`rows` dealt out over `cores`, and in chunks if a slice of this kind is `present`."""
    places = minimum(rows, cores)
    most = ceil_div(rows, maximum(places, 1))
    big = rows - (most - 1) * places
    fewer = (most - 1) * (big < places)
    chunks = _cut(most * present, chunk) + _cut(fewer * present, chunk)
    return _named(GROUP, most, big, places - big, *chunks)
