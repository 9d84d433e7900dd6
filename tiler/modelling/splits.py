"""The usual ways to cut a range over cores and into tiles."""

from typing import NamedTuple

from cost_models.ops import Int, ceil_div, lookup, maximum, minimum, where
from tiler.modelling.space import Space

# Larger than any UB. A tile that is pinned too large then fails `ub_capacity`, whose message says
# how many bytes it needs, and not a bare range check.
MAX_TILE = 1 << 20
_MORE_TILES = tuple(more for more in (0, 1, 2, 3, 4, 7, 12, 24) for _ in range(2))


class Split(NamedTuple):
    """`total` in `pieces` of `size`, of which the last is the `tail`."""

    total: Int
    size: Int
    pieces: Int

    @classmethod
    def of(cls, total: Int, size: Int) -> "Split":
        return cls(total, size, ceil_div(total, size))

    @property
    def tail(self) -> Int:
        return self.total - (self.pieces - 1) * self.size

    def misalignment(self, grain: int) -> Int:
        """0 if every piece starts on a multiple of `grain`."""
        return self.size % grain * (self.size < self.total)


class EvenSplit(NamedTuple):
    """`total` over `cores`, of which the first `big_cores` take one more than the `small` ones."""

    total: Int
    cores: Int

    @property
    def small(self) -> Int:
        return self.total // self.cores

    @property
    def big_cores(self) -> Int:
        return self.total % self.cores

    @property
    def busiest(self) -> Int:
        return ceil_div(self.total, self.cores)


def split_cores(s: Space, total: Int, max_cores: Int, grain: int = 1) -> Split:
    """A tail-core split, with the choices `cores` and `per_core`; `grain` is worth aligning to."""
    grains = ceil_div(total, grain)
    cores = s.cores(max_cores, useful=grains)
    size = s.choose("per_core", 1, total, tries=lambda _: ceil_div(grains, cores) * grain)
    s.require("tail_core", cores * size >= total, "cores * per_core must cover the tensor")
    return Split(total, size, cores)


def split_evenly(s: Space, total: Int, max_cores: int) -> EvenSplit:
    """Deals out `total` tiles, with the choice `cores`: any count that leaves none idle."""
    return EvenSplit(total, s.cores(max_cores, useful=total))


def even_piece(total: Int, most: Int) -> Int:
    """The shortest piece that cuts `total` into as few pieces as one of `most` does."""
    return ceil_div(total, ceil_div(total, most))


class Tail(NamedTuple):
    """The last tile's length that drains a pipeline soonest: `sixtyfourths` of a tile + `extra`."""

    sixtyfourths: int = 40
    extra: int = 0


_USUAL_TAIL = Tail()


def split_tiles(
    s: Space,
    total: Int,
    largest: Int,
    *,
    grain: int = 1,
    block: int = 1,
    tail: Tail = _USUAL_TAIL,
    counts: int = 8,
) -> Split:
    """A tail-tile split, with the choice `tile`; the model still states the capacity rule.

    It tries `counts` numbers of tiles, from the fewest of at most `largest`, each rounded both
    ways to a multiple of `grain`, or of `block` where UB is too small for that.
    """
    step = where(grain <= largest, grain, block)
    most_steps = maximum(largest // step, 1)

    def tries(k: Int) -> Int:
        last = total - 1
        tiles = (last // (most_steps * step) + lookup(k, _MORE_TILES)) * 64 + tail.sixtyfourths
        steps = maximum(total - tail.extra, 0) * 64 // step // tiles + k % 2
        return minimum(maximum(steps, 1), minimum(last // step + 1, most_steps)) * step

    return Split.of(total, s.choose("tile", 1, MAX_TILE, tries=tries, count=2 * counts))
