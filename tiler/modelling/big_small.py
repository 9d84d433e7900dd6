"""The split into big and small cores, for kernels whose copies move whole 32 B blocks."""

from typing import NamedTuple

from cost_models.ops import Bool, Int, ceil_div, maximum, round_up, where
from tiler.modelling.space import Space
from tiler.modelling.splits import Split
from tiler.modelling.structs import Fields


class BigSmall(NamedTuple):
    elements: Int
    block: int
    unit: Int  # what is dealt out: blocks, or larger pieces where those come out even
    cores: Int
    per_core: Int

    @property
    def ragged(self) -> Bool:
        return (self.elements % self.block > 0) & (self.elements > self.block)

    def misalignment(self, grain: int) -> Int:
        """0 if every core starts on a multiple of `grain`."""
        return self.unit % grain * (self.cores > 1)

    def fields(self, tile: Int) -> Fields:
        """The two core sizes act only as strides between the cores' starts.

        Whole units are dealt out as usual. A ragged range is instead covered by cores of one
        length that overlap a little, writing equal values, so that the last ends at its end.
        """
        ragged = self.ragged
        step = where(ragged, 1, self.unit)
        spread = where(ragged, self.elements - self.per_core, ceil_div(self.elements, self.unit))
        gaps = maximum(self.cores - ragged, 1)
        small = spread // gaps * step
        small_tiles = Split.of(where(ragged, self.per_core, small), tile)
        big_tiles = Split.of(where(ragged, self.per_core, small + step), tile)
        return {
            "smallCoreDataNum": small,
            "bigCoreDataNum": small + step,
            "finalBigTileNum": big_tiles.pieces,
            "finalSmallTileNum": small_tiles.pieces,
            "tileDataNum": tile,
            "smallTailDataNum": small_tiles.tail,
            "bigTailDataNum": big_tiles.tail,
            "tailBlockNum": spread % gaps,
        }


def split_big_small(
    s: Space, elements: Int, max_cores: int, block: int, grain: int = 0
) -> BigSmall:
    """The choices `cores` and `per_core`. Cores start on multiples of `grain` where they can."""
    blocks = ceil_div(elements, block)
    cores = s.cores(max_cores, useful=blocks)
    s.fits("no_idle_core", cores, blocks, "blocks", "each core must write a 32 B block")
    unit = (
        where((elements % grain == 0) & (cores <= elements // grain), grain, block)
        if grain
        else block
    )
    share = ceil_div(elements, cores * unit) * unit
    s.require(
        "no_overrun",
        share <= maximum(elements, block),
        "one core writes whole 32 B blocks and so would write past the output; allow two cores",
    )
    # `per_core` follows from `cores`. It is a choice all the same, so that `estimate` can score
    # someone else's tiling with another share.
    per_core = s.choose("per_core", 1, round_up(elements, block), tries=lambda _: share)
    s.require("even_shares", per_core == share, "per_core follows from cores")
    return BigSmall(elements, block, unit, cores, per_core)


def read_big_small(fields: Fields, block_dim: int) -> dict[str, int]:
    tile, big_cores = fields["tileDataNum"], fields["tailBlockNum"]
    launched = {"Big": big_cores > 0, "Small": big_cores < block_dim}
    per_core = max(
        (fields[f"final{size}TileNum"] - 1) * tile + fields[f"{size.lower()}TailDataNum"]
        for size, used in launched.items()
        if used
    )
    return {"cores": block_dim, "per_core": per_core, "tile": tile}


def overrun_note(name: str, elements: int, itemsize: int, block: int) -> str:
    return (
        f"{name} has {elements * itemsize} B but the kernel stores whole 32 B blocks, so it writes "
        f"{(block - elements) * itemsize} B past {name}, which must not be a slice of a larger "
        "tensor; it may read as far past its input"
    )
