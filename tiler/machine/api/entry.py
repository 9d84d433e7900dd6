"""What an entry of the table is written with."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from cost_models.socs import REGISTER_BYTES, Soc
from cost_models.trace import Pipe
from tiler.machine.call import Call, Local
from tiler.machine.faults import Fault, Unsupported, require_range
from tiler.machine.instruction import Instruction, Operand, packed
from tiler.machine.work import Vector, Work
from tiler.modelling.dtypes import DTYPES, DType

Array: TypeAlias = NDArray[Any]
Meaning: TypeAlias = Callable[..., Any]

BYTE, UINT32, FLOAT = DTYPES["uint8"], DTYPES["uint32"], DTYPES["float32"]
FLOATS = "float16 float32"
NUMBERS = "int16 float16 int32 float32"
WORDS = "int16 uint16 float16 bfloat16 int32 uint32 float32"

# These take as long for an element of 16 bits as for one of 32.
_AS_SLOW_IN_16_BITS = {"Exp", "Ln", "Log", "Sqrt", "Div", "Gather"}

# Where a core's special registers lie in its memory "registers". calls_base.h reads them there.
_REGISTERS = {"compare_mask": 0, "sum": 32, "extreme": 40, "kept": 48, "merged": 56, "squeezed": 64}


def register(name: str, dtype: DType) -> Local:
    return Local(dtype, _REGISTERS[name], 0, REGISTER_BYTES, name, "registers")


def wide(values: Array) -> Array:
    """16-bit floats as float32, in which NumPy computes faster and rounds only at the end."""
    return values.astype(np.float32) if values.itemsize == 2 and is_float(values.dtype) else values


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "iub"


def scalar_of(value: float, dtype: DType) -> Array:
    """`value` as C converts it to `dtype`."""
    with np.errstate(all="ignore"):
        return np.array(value).astype(dtype.numpy)


@cache
def _field(name: str) -> str:
    """`blockLen` for `params.blockLen`."""
    return name.rpartition(".")[2].strip()


class Arguments:
    """A call's arguments, as attributes, and the words in which its entry states rules."""

    def __init__(self, call: Call, soc: Soc, weights: tuple[float, ...]) -> None:
        self.op, self.soc, self.weights = call.name, soc, weights
        self._place = call.place
        self._warnings: tuple[Fault, ...] = ()
        self._scratch: tuple[Operand, ...] = ()
        self._spare_bytes = 0
        self._values: dict[str, Any] = {_field(name): value for name, value in call.arguments}
        self.get: Callable[..., Any] = self._values.get
        self.__dict__.update(self._values)

    def __getattr__(self, name: str) -> Any:
        raise TypeError(f"{self.op} needs the argument {name}")

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def within(self, name: str, lo: int, hi: int, default: int | None = None) -> int:
        """An integer argument, which must lie in the documented range."""
        value: int = getattr(self, name) if default is None else self.get(name, default)
        if not lo <= value <= hi:
            require_range(f"{name} of {self.op}", value, lo, hi)
        return value

    def count_pairs(self) -> None:
        """Makes `count` and `mask` count pairs of elements, of which they must hold whole ones."""
        name = "count" if "count" in self else "mask"
        if self._values[name] < 0 and name == "mask":
            raise Unsupported(f"{self.op} of int4b_t under a mask of bits")
        if self._values[name] % 2:
            self.warn("api_range", f"needs an even {name} for int4b_t, not {self._values[name]}")
        self._values[name] = self.__dict__[name] = self._values[name] // 2

    def warn(self, kind: str, detail: str) -> None:
        """For what the API's manual forbids, but may well work."""
        self._warnings += (Fault(kind, f"{self.op} {detail}", mild=True),)

    def takes(self, dtype: DType, names: str) -> None:
        """The dtypes that the manual lists for architecture 2201. Later chips take more."""
        if self.soc.architecture == 2201 and dtype.name not in names.split():
            listed = names.replace(" ", ", ")
            self.warn("api_dtype", f"does not take {dtype.name} on this chip, only {listed}")

    def needs_spare(self, size_bytes: int) -> None:
        self._spare_bytes = size_bytes

    def needs_scratch(self, least: int, most: int) -> int:
        """A library call's scratch, in bytes: its argument `tmp`, or else UB outside all buffers.

        Returns the rounds that the call takes: with less than `most` it works piece by piece.
        """
        if not least:
            return 1
        if "tmp" not in self:
            self.needs_spare(least)
            return 1
        tmp: Local = self.tmp
        size = (tmp.size or tmp.room) * tmp.dtype.itemsize
        if size < least and tmp.end > tmp.begin:
            self.warn("scratch_too_small", f"is given {size} B of scratch, and needs {least}")
        used = max(min(size, tmp.room * tmp.dtype.itemsize, max(least, most)), 1)
        self._scratch = (packed(tmp.cast(BYTE), used, access="scratch"),)
        return -(-max(most, 1) // max(used, least))

    def vector_work(self, elements: int, itemsize: int, calls: int = 1) -> Vector:
        itemsize = max(itemsize, 4) if self.op in _AS_SLOW_IN_16_BITS else itemsize
        return Vector(elements, itemsize, self.weights, calls)

    def instruction(
        self,
        operands: Sequence[Operand],
        meaning: Meaning,
        work: Work,
        pipe: Pipe = "vector",
        **flags: Any,
    ) -> Instruction:
        """The call's instruction, with the warnings and scratch that were stated before."""
        if not work.elements:
            return self.nothing(pipe)
        return Instruction(
            self.op,
            pipe,
            (*operands, *self._scratch),
            meaning,
            work,
            self._place,
            spare_bytes=self._spare_bytes,
            warnings=self._warnings,
            **flags,
        )

    def nothing(self, pipe: Pipe = "vector") -> Instruction:
        """A call with a count of 0 is legal, and does nothing."""
        idle = Vector(0, 1, ())
        return Instruction(self.op, pipe, (), None, idle, self._place, warnings=self._warnings)


Decoder: TypeAlias = Callable[[Arguments], Instruction]
_D = TypeVar("_D", bound=Decoder)


class Entry(NamedTuple):
    """`weights` has one item for each vector instruction in the call: its cost relative to Add's.

    Single instructions follow the vendor's fits for architecture 2201 (pto-isa@3186c38 and
    ge@3387edc), with like calls assumed alike. The lengths of library routines are assumed.
    """

    decode: Decoder
    weights: tuple[float, ...]


ENTRIES: dict[str, Entry] = {}


def entry(names: str, *weights: float) -> Callable[[_D], _D]:
    """Enters a function in the table under each of `names`."""

    def enter(decode: _D) -> _D:
        for name in names.split():
            assert name not in ENTRIES, name
            ENTRIES[name] = Entry(decode, weights or (1,))
        return decode

    return enter
