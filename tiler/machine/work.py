"""How much an instruction does, in terms that hold on any chip. `price` turns that into cycles."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from cost_models.rates import Rate


class Transfer(NamedTuple):
    """So many `copies` between global memory and UB, with `elements` and `bursts` between them."""

    elements: int
    itemsize: int
    bursts: int = 1
    aligned: bool = True  # whether it starts on a 512 B line
    bursts_aligned: bool = True  # whether each later burst does, or follows on from the last
    ragged: bool = False  # whether a burst is no whole number of 32 B blocks
    copies: int = 1
    cached: float = 0  # the share of a load that an earlier one has brought into L2
    warm: bool = False  # whether it runs at the speed of L2


class StridedLoad(NamedTuple):
    """An NDDMA copy that puts `elements` in UB, of which `fetched` differ."""

    elements: int
    itemsize: int
    bursts: int
    fetched: int


class Vector(NamedTuple):
    """Vector calls over `elements`, one for each weight: a repeat's cost relative to Add's.

    Each is issued `calls` times, as when it is made once for each row.
    """

    elements: int
    itemsize: int
    weights: tuple[float, ...] = (1,)
    calls: int = 1


class Registers(NamedTuple):
    """So many `calls` of register functions over `elements`, with `operations` in all.

    An operation is a load, a store or plain arithmetic on one register. A `slow` one is a division
    or a gather.
    """

    elements: int
    operations: float
    slow: float = 0
    calls: int = 1


class Scalar(NamedTuple):
    """A scalar loop of `elements` steps, with so many GetValue or SetValue calls in each."""

    elements: int
    accesses: int = 1
    divides: int = 0


class CacheMisses(NamedTuple):
    """The scalar unit waits for `elements` lines of global memory."""

    elements: int


class Rated(NamedTuple):
    """Work at a rate that a kernel's author gives."""

    elements: int
    rate: Rate


class L1Load(NamedTuple):
    """So many `copies` of a tile to L1, with `elements` and `rows` between them."""

    elements: int
    itemsize: int
    rows: int
    aligned: bool  # whether its rows start on `cube.ROW_ALIGNMENT`
    copies: int
    uncached: float  # the share that no core has brought into L2


class L0Load(NamedTuple):
    """From L1 to `memory`, in whole fractals of `size_bytes` in all."""

    elements: int
    size_bytes: int
    memory: str


class Mmad(NamedTuple):
    elements: int  # multiply-adds
    itemsize: int
    fractals: int


class Fixpipe(NamedTuple):
    """Writes `elements` out of L0C's `padded`. Only the `last` write's latency is waited for."""

    elements: int
    itemsize: int
    padded: int
    last: bool


class Message(NamedTuple):
    """A vector core hands a product to its cube core, and hears that it is done."""

    elements: int = 0


class Turn(NamedTuple):
    """A shared unit is busy for as long as another core's `steps()` take."""

    steps: Callable[[], Sequence[Any]]
    elements: int = 0


Work: TypeAlias = (
    Transfer
    | StridedLoad
    | Vector
    | Registers
    | Scalar
    | CacheMisses
    | Rated
    | L1Load
    | L0Load
    | Mmad
    | Fixpipe
    | Message
    | Turn
)
