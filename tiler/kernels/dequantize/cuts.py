"""Where a dequantize tile can cut the shape."""

from math import prod
from typing import NamedTuple

from cost_models.ops import Int
from tiler.modelling.shapes import View, row_major


class Cut(NamedTuple):
    """Tiles take pieces of `extent`, which is a dimension of the view or its inner factor."""

    dimension: int
    outer: Int
    extent: Int
    inner: Int
    factored: bool = False

    def shapes(self, view: View, rank: int) -> list[list[Int]]:
        """Of x, min_range and max_range, padded to `rank`."""
        at, sizes, varies = self.dimension, list(view.sizes), [list(row) for row in view.varies]
        if self.factored:
            sizes[at : at + 1] = sizes[at] // self.extent, self.extent
            for row in varies:
                row.insert(at, row[at])
        ones = [1] * (rank - len(sizes))
        ranges = ([size if v else 1 for size, v in zip(sizes, row, strict=True)] for row in varies)
        return [ones + shape for shape in (sizes, *ranges)]


def cuts_of(view: View) -> list[Cut]:
    """Each dimension whole; then its factors as the caller gave them.

    A factor puts a short tile after every few full ones, which evens out the cores where a tile
    holds only a few rows. The last dimension can be cut evenly without that.
    """
    sizes, inners = view.sizes, row_major(view.sizes)
    whole = [Cut(d, prod(sizes[:d]), size, inners[d]) for d, size in enumerate(sizes)]
    return whole + [
        Cut(d, prod((*sizes[:d], *parts[:i])), prod(parts[i:]), inners[d], factored=True)
        for d, parts in enumerate(view.parts[:-1])
        for i in range(1, len(parts))
    ]
