"""What cumsum's instructions cost. The cost model adds these up."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cost_models import rates
from cost_models.rates import TICKS, Rate
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, Soc
from tiler.kernels.cumsum.layout import (
    MAX_FOLDED_N,
    MAX_LOG2_FOLD_LEN,
    MAX_LOG2_FOLDS,
    Fold,
    registers,
)
from tiler.kernels.cumsum.problem import LANES, Scan
from tiler.modelling import Bool, Int, gcd, minimum, where
from tiler.modelling.dtypes import DType

STEP = 3  # register operations: a load, an add and a store


class Copy(NamedTuple):
    """A strided copy, in ticks."""

    fixed: int
    burst: int
    ragged: int  # more for a burst that is no whole number of blocks
    element: int

    def __call__(self, copies: Int, bursts: Int, elements: Int, ragged: Int = 0) -> Int:
        ticks = self.fixed * copies + self.burst * bursts + self.element * elements
        return (ticks + self.ragged * ragged) // TICKS


class Prices(NamedTuple):
    load: Copy
    reload: Copy  # from y, in phase 2
    store: Copy
    load_latency: int
    store_latency: int
    zero: Rate  # by elements of x
    whole: Rate  # a cast or an add, by float32 elements
    operations: Rate  # register functions, by their loads, stores and plain operations
    gather: int  # in such operations
    scalar_stores: Rate
    barrier: int

    def folded_scan(self, n: Int, fold: Fold) -> dict[str, Int]:
        """The vector work of a two-way tile, between its widening and its carries."""
        pieces, length, gather = fold.pieces, fold.length, self.gather
        across = fold.log2_pieces * pieces // 2
        unfolded = registers(length * n)
        return {
            "scan down folds": self.operations(
                length // 2 * fold.log2_length * (STEP + 1), fold.log2_length
            ),
            # Six index operations, one of them a division, which costs what a gather does.
            "unfold": self.operations(unfolded * (5 + gather + pieces * (2 + gather))),
            "scan across folds": self.operations(
                (pieces - 1) * 2 * gather + across * unfolded * (2 + gather + STEP),
                2 * fold.log2_pieces,
            ),
        }

    def carry_indices(self, n: Int) -> Int:
        """A two-way carry pass first rebuilds its index table."""
        return self.scalar_stores(LANES * minimum(n, n // gcd(n, LANES) + 1))

    def gathered_add(self, elements: Int, calls: Int = 1) -> Int:
        """Adds a row to dense rows: an index load, a gather and a step for each register."""
        return self.operations(registers(elements) * (1 + self.gather + STEP), calls)

    def folded_carry(self, elements: Int) -> Int:
        return self.operations(2 * self.gather) + self.gathered_add(elements)


def prices(problem: Scan, soc: Soc) -> Prices:
    itemsize = problem.dtype.itemsize
    aligned, warm = problem.n * itemsize % LINE_BYTES == 0, problem.stays_in_l2(soc)
    on_lines, off_lines = (
        _either(warm, _prices(soc, itemsize, a, True), _prices(soc, itemsize, a, False))
        for a in (True, False)
    )
    return _either(aligned, on_lines, off_lines)


def narrow_prices(soc: Soc, dtype: DType) -> Prices:
    """For phase 1 of a two-way key, whose rows are shorter than a line."""
    return _prices(soc, dtype.itemsize, False, False)


def _either(condition: Bool, a: Prices, b: Prices) -> Prices:
    """Of two sets of prices that differ only in their copies."""
    if isinstance(condition, bool):
        return a if condition else b

    def either(x: Copy, y: Copy) -> Copy:
        return Copy(*[where(condition, *pair) for pair in zip(x, y, strict=True)])

    return a._replace(
        load=either(a.load, b.load),
        reload=either(a.reload, b.reload),
        store=either(a.store, b.store),
    )


@lru_cache(maxsize=256)
def _prices(soc: Soc, itemsize: int, aligned: bool, warm: bool) -> Prices:
    burst, ragged = (rates.burst(soc, aligned, ragged=r).per_element for r in (False, True))

    def copy(contiguous: Rate) -> Copy:
        return Copy(contiguous.fixed - burst, burst, ragged - burst, contiguous.per_element)

    # A 32-bit gather takes 16 lanes a cycle, as a division does (asc-devkit@0da921b).
    plain, gather = rates.register_loop(soc, 4, 1), rates.register_loop(soc, 4, 0, divides=1)
    return Prices(
        copy(rates.load(soc, itemsize, aligned)),
        copy(rates.load(soc, itemsize, aligned, warm=warm)),
        copy(rates.store(soc, itemsize, aligned)),
        rates.load_latency(soc),
        rates.store_latency(soc),
        rates.vector(soc, itemsize),
        rates.vector(soc, 4),
        Rate(plain.fixed, plain.per_element * LANES),
        round(gather.per_element / max(plain.per_element, 1)),
        rates.scalar_loop(soc, accesses=1),
        rates.barrier(soc),
    )


def fold_index(n: Int, log2_pieces: Int, log2_length: Int) -> Int:
    folds = (minimum(n, MAX_FOLDED_N) - 1) * (MAX_LOG2_FOLDS + 1) + log2_pieces
    return folds * (MAX_LOG2_FOLD_LEN + 1) + log2_length


@lru_cache(maxsize=256)
def folded_tiles(soc: Soc, dtype: DType) -> tuple[int, ...]:
    """Vector cycles of a two-way tile but for its carries, by `fold_index`."""
    n, *shape = np.indices((MAX_FOLDED_N, MAX_LOG2_FOLDS + 1, MAX_LOG2_FOLD_LEN + 1))
    n, fold, price = n + 1, Fold.of(*shape), narrow_prices(soc, dtype)
    cycles = price.zero(LANES * fold.length) + sum(price.folded_scan(n, fold).values())
    if dtype.itemsize == 2:
        cycles += price.whole((LANES + fold.pieces * n) * fold.length, 2)
    return tuple(cycles.ravel().tolist())


@lru_cache(maxsize=256)
def folded_rows(soc: Soc, dtype: DType) -> tuple[int, ...]:
    """The fewest vector ticks for each row of any two-way tile, by `n - 1`."""
    n, pieces, length = np.indices((MAX_FOLDED_N, MAX_LOG2_FOLDS + 1, MAX_LOG2_FOLD_LEN + 1))
    ticks = np.reshape(folded_tiles(soc, dtype), n.shape) * TICKS >> pieces + length
    in_register = (n // (BLOCK_BYTES // dtype.itemsize) + 1) * BLOCK_BYTES << pieces
    ticks[in_register > LANES * dtype.itemsize] = ticks.max()
    return tuple(ticks.min(axis=(1, 2)).tolist())
