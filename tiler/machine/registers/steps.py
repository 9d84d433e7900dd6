"""The steps of a register function, and what the table of their kinds is written with.

Each step makes one value, which is never changed: a register's bytes, or a byte for each bit of a
mask. Steps name their inputs by number, so a function needs no registers.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from cost_models.socs import REGISTER_BYTES
from tiler.machine.api.entry import Array
from tiler.machine.call import Local, Place
from tiler.machine.execute import Memory
from tiler.modelling.dtypes import DType

# The values that every function starts with. Its step `i` makes the value `FIRST_STEP + i`.
UNDEFINED, ALL_LANES, ZEROS, FIRST_STEP = range(4)


class Form(NamedTuple):
    """One call in a function's source, which makes a step each time that it is reached.

    `dtype` is its result's, and `source` that of an input which may differ. `mode` holds its
    template arguments. It works on 1 or 2 `registers` at once, and is `opaque` if its real types
    are ones that NumPy lacks. A load or a store is meant to stay inside `buffer`.
    """

    name: str
    dtype: DType
    source: DType
    mode: int
    registers: int
    opaque: bool
    buffer: Local
    place: Place | None

    @property
    def width(self) -> int:
        return self.registers * REGISTER_BYTES

    @property
    def lanes(self) -> int:
        return self.width // max(self.dtype.itemsize, self.source.itemsize)


class Function(NamedTuple):
    """`steps` is a structured array.

    A step has the index of its `form`, the bits of a `scalar` and an `address` in UB. It takes the
    values `sources` and `mask`, and leaves `kept` in the lanes outside that mask. If it uses an
    UnalignReg, `after` is the value of the last step that did.
    """

    forms: list[Form]
    steps: Array


class Batch(NamedTuple):
    """Steps of one form that can run together. Its arrays have a row for each."""

    form: Form
    steps: Array
    values: Array
    memory: Memory

    def source(self, index: int = 0, dtype: DType | None = None, lanes: int = 0) -> Array:
        """The first `lanes` elements of an input, or else all."""
        dtype = dtype or self.form.dtype
        size = lanes * dtype.itemsize or self.form.width
        return self.values[self.steps["sources"][:, index], :size].view(dtype.numpy)

    def scalar(self) -> Array:
        bits = self.steps["scalar"].astype(f"u{self.form.dtype.itemsize}")
        return bits.view(self.form.dtype.numpy)[:, None]

    def active(self, lanes: int, first_bit: int = 0) -> Array:
        """The lowest of each lane's bits in the mask."""
        bits = slice(first_bit, REGISTER_BYTES, max(REGISTER_BYTES // lanes, 1))
        active: Array = self.values[self.steps["mask"], bits] != 0
        return active

    def masked(self, result: Array, first_bit: int = 0) -> Array:
        """`result`, which has an element for each lane, under the mask."""
        lanes = self.form.lanes
        kept = self.values[self.steps["kept"], : lanes * result.itemsize]
        bits = f"u{result.itemsize}"
        return np.where(self.active(lanes, first_bit), result.view(bits), kept.view(bits))


Meaning: TypeAlias = Callable[[Batch], Array | None]
# The first `n` bytes of a step's result need the first `factor * n + more` of its sources.
Needs: TypeAlias = Callable[[Form], tuple[float, int]]


class Kind(NamedTuple):
    """`meaning` gives the start of each step's value, of which the rest is 0.

    Its sources matter as far as it `needs` them and, if it is `masked`, only under its mask.
    A step counts as so many plain `operations` and `slow` ones. One that only `moves` bits takes
    any dtype. One that `makes_mask` takes no value, so its result is known without a run.
    """

    meaning: Meaning
    needs: Needs | None = None
    masked: bool = False
    operations: int = 1
    slow: int = 0
    moves: bool = False
    makes_mask: bool = False


class Route(NamedTuple):
    """How the bytes of a register lie in UB.

    `offsets` has, for each byte of the register, its distance from the step's address, or -1 if
    it is not moved. A store's mask has one lane for so many `lane_bytes`, or is ignored if 0.
    """

    offsets: Array
    alignment: int
    lane_bytes: int = 0


class Move(NamedTuple):
    """A load or a store. `reach` gives how far from their addresses its steps go, if only so many
    bytes of their registers matter. If the values decide that, it is `indexed`."""

    stores: bool
    route: Callable[[Form], Route]
    reach: Callable[[Form, Array, Array], Array]
    indexed: bool = False


KINDS: dict[str, Kind] = {}
MOVES: dict[str, Move] = {}
