"""What cumsum's instructions cost. The cost model adds these up, and the trace lists them."""

from functools import lru_cache
from math import gcd
from typing import NamedTuple

from cost_models import rates
from cost_models.rates import TICKS, Rate
from cost_models.socs import LINE_BYTES, Soc
from tiler.kernels.cumsum.layout import Fold, registers
from tiler.kernels.cumsum.problem import LANES, Scan
from tiler.modelling import Int

STEP = 3  # register operations: a load, an add and a store


class Copy(NamedTuple):
    """A strided copy, in ticks."""

    fixed: int
    burst: int
    element: int

    @classmethod
    def of(cls, contiguous: Rate, burst: Rate) -> "Copy":
        return cls(contiguous.fixed - burst.per_element, burst.per_element, contiguous.per_element)

    def __call__(self, copies: Int, bursts: Int, elements: Int) -> Int:
        return (self.fixed * copies + self.burst * bursts + self.element * elements) // TICKS


class Prices(NamedTuple):
    load: Copy
    store: Copy
    load_latency: int
    store_latency: int
    zero: Rate  # by elements of x
    whole: Rate  # a cast or an add, by float32 elements
    operations: Rate  # register functions, by their loads, stores and plain operations
    gather: int  # in such operations
    scalar_stores: Rate
    barrier: int

    def folded_scan(self, n: int, fold: Fold) -> dict[str, Int]:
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

    def carry_indices(self, n: int) -> Int:
        """A two-way carry pass first rebuilds its index table."""
        return self.scalar_stores(LANES * min(n, n // gcd(n, LANES) + 1))

    def gathered_add(self, elements: Int, calls: Int = 1) -> Int:
        """Adds a row to dense rows: an index load, a gather and a step for each register."""
        return self.operations(registers(elements) * (1 + self.gather + STEP), calls)

    def folded_carry(self, elements: Int) -> Int:
        return self.operations(2 * self.gather) + self.gathered_add(elements)


def prices(problem: Scan, soc: Soc) -> Prices:
    itemsize = problem.dtype.itemsize
    return _prices(soc, itemsize, problem.n * itemsize % LINE_BYTES == 0)


@lru_cache(maxsize=256)
def _prices(soc: Soc, itemsize: int, aligned: bool) -> Prices:
    burst, plain = rates.burst(soc, aligned), rates.register_loop(soc, 4, 1)
    # A 32-bit gather takes 16 lanes a cycle, as a division does (asc-devkit@0da921b).
    gather = rates.register_loop(soc, 4, 0, divides=1)
    return Prices(
        Copy.of(rates.load(soc, itemsize, aligned), burst),
        Copy.of(rates.store(soc, itemsize, aligned), burst),
        rates.load_latency(soc),
        rates.store_latency(soc),
        rates.vector(soc, itemsize),
        rates.vector(soc, 4),
        Rate(plain.fixed, plain.per_element * LANES),
        round(gather.per_element / max(plain.per_element, 1)),
        rates.scalar_loop(soc, accesses=1),
        rates.barrier(soc),
    )
