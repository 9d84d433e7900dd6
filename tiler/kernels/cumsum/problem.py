"""What cumsum is asked to do, and its eight tiling keys."""

from math import prod
from typing import NamedTuple

from cost_models.ops import Bool, Int, gcd, round_up
from cost_models.socs import BLOCK_BYTES, Soc
from tiler.errors import InvalidRequest
from tiler.modelling.dtypes import DType
from tiler.modelling.values import Shape, count_elements

LANES = 64  # float32 values in a vector register


class Scan(NamedTuple):
    """The tensor as `[m, r, n]`, scanned along `r`. A row is the `n` values at one `(m, r)`."""

    m: Int
    r: Int
    n: Int
    dtype: DType
    exclusive: bool
    reverse: bool

    @classmethod
    def of(cls, shape: Shape, dtype: DType, axis: int, exclusive: bool, reverse: bool) -> "Scan":
        rank = len(shape)
        if not -rank <= axis < rank:
            raise InvalidRequest(
                "attrs.axis", f"{axis} is out of range; {list(shape)} has {-rank} to {rank - 1}"
            )
        count_elements(shape)
        axis %= rank
        m, n = prod(shape[:axis]), prod(shape[axis + 1 :])
        return cls(m, shape[axis], n, dtype, exclusive, reverse)

    @property
    def elements(self) -> Int:
        return self.m * self.r * self.n

    @property
    def footprint_bytes(self) -> Int:
        return 2 * self.elements * self.dtype.itemsize

    @property
    def widens(self) -> bool:
        """16-bit values are added in float32."""
        return self.dtype.itemsize == 2

    @property
    def with_twin(self) -> int:
        """Bytes of UB for each byte of data: 16-bit values also need a float32 copy."""
        return 3 if self.widens else 1

    @property
    def block(self) -> int:
        return BLOCK_BYTES // self.dtype.itemsize

    @property
    def aligned_rows(self) -> Int:
        """The fewest dense float32 rows that fill whole blocks."""
        return 8 // gcd(self.n, 8)

    def stays_in_l2(self, soc: Soc) -> Bool:
        return self.footprint_bytes <= soc.l2_bytes

    def ragged(self, width: Int) -> Bool:
        """Whether a row of `width` ends inside a block."""
        return width % self.block > 0

    def padded(self, width: Int) -> Int:
        """Elements that a row of `width` takes in UB."""
        return round_up(width, self.block)


class Key(NamedTuple):
    """The digits of a tiling key."""

    number: int
    splits_r: bool  # over cores, which a second phase joins between barriers
    carries: bool  # between the tiles of a core's share of R
    two_way: bool  # narrow rows are folded, so that pieces of R sit side by side in the lanes


# Those that need the least UB come first, since a refusal explains the first few.
KEYS = {
    key: Key(key, key // 100 == 11, key // 10 % 10 == 1, key % 10 == 2)
    for key in (1011, 1111, 1001, 1101, 1012, 1112, 1002, 1102)
}
