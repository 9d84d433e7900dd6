"""How much an instruction does, in terms that hold on any chip. `price` turns that into cycles."""

from typing import NamedTuple, TypeAlias

from cost_models.rates import Rate


class Transfer(NamedTuple):
    """A copy between global memory and UB, of `elements` in all, in so many `bursts`."""

    elements: int
    itemsize: int
    bursts: int = 1
    pitch: int = 0  # bytes from one burst to the next in global memory


class Vector(NamedTuple):
    """Vector calls over `elements`, one for each weight: a repeat's cost relative to Add's.

    Each is issued `calls` times, as when it is made once for each row.
    """

    elements: int
    itemsize: int
    weights: tuple[float, ...] = (1,)
    calls: int = 1


class Scalar(NamedTuple):
    """A scalar loop of `elements` steps, with so many GetValue or SetValue calls in each."""

    elements: int
    accesses: int = 1
    divides: int = 0


class Rated(NamedTuple):
    """Work at a rate that a kernel's author gives."""

    elements: int
    rate: Rate


Work: TypeAlias = Transfer | Vector | Scalar | Rated
