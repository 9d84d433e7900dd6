"""How values lie in UB. A tile has rows, each `pitch` elements after the last, and columns."""

from enum import Enum
from typing import NamedTuple, TypeAlias

from tiler.kernels.fused.language.sizes import Size
from tiler.modelling.dtypes import DType

# Every buffer holds a whole number of these, which is one repeat of a 16-bit call.
UNIT = 128
LANES = 64  # of a 32-bit call
TURNED = 16  # lines that TransDataTo5HD transposes at once


class Form(Enum):
    TILE = "a value for each row and column"
    ROW = "a value for each column"
    COLUMN = "a value for each row, side by side"
    ONE = "a single value"
    COLUMN_BLOCKS = "a value for each row, repeated to fill a 32 B block"
    ONE_BLOCK = "a single value, repeated to fill a 32 B block"
    COLUMN_LANES = "64 partial results for each row"
    ONE_LANES = "64 partial results"

    @staticmethod
    def of(*, rows: bool, columns: bool) -> "Form":
        return [[Form.ONE, Form.ROW], [Form.COLUMN, Form.TILE]][rows][columns]

    @property
    def has_rows(self) -> bool:
        return self in (Form.TILE, Form.COLUMN)

    @property
    def has_columns(self) -> bool:
        return self in (Form.TILE, Form.ROW)


class Staged(NamedTuple):
    """An operand of `form` in the order in which it is copied, from which it is reordered.

    It is transposed, or else its elements are `step` apart. `itemsize` is the operand's. A
    `packed` one is transposed, and is one run of global memory with no padding in UB.
    """

    form: Form
    itemsize: int
    transposed: bool = False
    step: int = 1
    packed: bool = False


class Gathered(NamedTuple):
    """A partial result of `form` from each of the cores that share a reduction."""

    form: Form


class Lines(NamedTuple):
    """A tile as it lies in the operand's memory: `[across, tile's rows, *inner]`.

    Each index of `across` is one contiguous line, and with no such axis there is a single line. An
    axis is given as its number and its extent.
    """

    across: tuple[int, Size] | None
    inner: tuple[tuple[int, Size], ...]
    itemsize: int
    form: Form = Form.TILE


Layout: TypeAlias = Form | Staged | Gathered | Lines


class Queue(NamedTuple):
    """A TQue, whose entries hold all the operands that are copied together.

    A `deep` one has as many entries as the tiling's `buffers`; else it has one.
    """

    name: str
    loads: bool
    stores: bool
    deep: bool


class Slot:
    """A buffer of `unit_bytes` for each UNIT elements: a TBuf, or a part of a queue's entries."""

    def __init__(self, name: str, layout: Layout, unit_bytes: int, queue: Queue | None) -> None:
        self.name, self.layout, self.unit_bytes, self.queue = name, layout, unit_bytes, queue


class Value:
    """What one step writes and others read. It gets its `slot` once all steps are known."""

    slot: Slot

    def __init__(self, dtype: DType, layout: Layout, unit_bytes: int = 0) -> None:
        self.dtype, self.layout = dtype, layout
        self.unit_bytes = unit_bytes or UNIT * dtype.itemsize
        self.queue: Queue | None = None

    @property
    def form(self) -> Form:
        return self.layout if isinstance(self.layout, Form) else self.layout.form
