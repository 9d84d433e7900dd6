"""Decodes the runtime's records. Each distinct one is decoded and checked once for a kernel."""

import ctypes
import struct
from collections.abc import Hashable, Iterator
from enum import IntEnum
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from cost_models.socs import Soc
from cost_models.trace import Pipe
from tiler.machine.call import Call, Global, Local, Place
from tiler.machine.check import local_faults
from tiler.machine.faults import Fault, Unsupported
from tiler.machine.instruction import Instruction, packed
from tiler.machine.registers import FUNCTION, decode_function
from tiler.machine.table import decode
from tiler.modelling.dtypes import DTYPES
from tiler.source.recording.functions import function_of
from tiler.source.recording.places import Places, buffer_name
from tiler.source.recording.runtime import DTYPE_NAMES, runtime
from tiler.source.recording.steps import Buffer, Drain, Flag, SyncAll, Touch

_MAX_REMEMBERED = 50_000
_MAX_REMEMBERED_STEPS = 1_000_000
_PIPES: dict[int, Pipe] = {
    0: "scalar", 1: "vector", 2: "cube", 3: "mte1", 4: "mte2", 5: "mte3", 7: "fixpipe",
}  # fmt: skip


class _Tag(IntEnum):
    INTEGER = 0
    NATURAL = 1
    REAL = 2
    TYPE = 3
    LOCAL = 4
    GLOBAL = 5
    TUPLE = 6


class Record(NamedTuple):
    """`step` is None for a call that breaks a rule of the API, and so has no meaning."""

    step: Instruction | Flag | Drain | SyncAll | Touch | Buffer | None
    place: Place | None
    work: int  # the same for records that differ only in scalar operands and place
    tensor: int | None = None  # the launch's that it reaches; NONE through a null pointer
    faults: tuple[Fault, ...] = ()
    runs: bool = True  # whether it can be executed
    cut_short: bool = False  # whether it stores fewer bytes than it was asked to


class Decoder:
    def __init__(self, soc: Soc, places: Places) -> None:
        self.soc, self.places = soc, places
        self._records: dict[bytes, Record] = {}
        self._works: dict[Hashable, int] = {}
        self._numbers = count()
        self._buffer_name = cache(lambda number: buffer_name(places[number]))
        self._tensor: int | None = None
        self._steps = 0  # of the register functions among the records

    def forget_if_large(self) -> None:
        """Call it only between launches."""
        if len(self._records) > _MAX_REMEMBERED or self._steps > _MAX_REMEMBERED_STEPS:
            self._steps = 0
            self._records.clear()
            self._works.clear()

    def record(self, number: int) -> Record:
        """The running launch's record `number`."""
        library = runtime()
        words = ctypes.string_at(
            library.tiler_record(number), 8 * library.tiler_record_length(number)
        )
        if (record := self._records.get(words)) is None:
            record = self._records[words] = self._decode(words)
        return record

    def _decode(self, data: bytes) -> Record:
        words = iter(memoryview(data).cast("q").tolist())
        name, names, place = _text(next(words)), _names(next(words)), self.places[next(words)]
        allocated, self._tensor = next(words), None
        values = [self._value(words, place) for _ in names]
        if event := _event(name, values, place):
            return Record(event, place, self._work((name, *event[:-1], self._tensor)), self._tensor)
        arguments = tuple(zip(names, values, strict=True))
        try:
            if name == FUNCTION:
                function = function_of(values[0], self.places, self._buffer_name)
                self._steps += len(function.steps)
                instruction = decode_function(function, self.soc)
            else:
                instruction = decode(Call(name, arguments, place), self.soc)
        except Fault as fault:
            return Record(None, place, self._work(name), None, (fault,), runs=False)
        instruction, cut_short = _cut_short(instruction, dict(arguments))
        faults = tuple(local_faults(instruction, self.soc, allocated))
        runs = not any(fault.kind in ("ub_no_buffer", "ub_past_chip") for fault in faults)
        operands = [(*o[:4], o.lanes is None or o.lanes.tobytes()) for o in instruction.operands]
        steps = instruction.work if name == FUNCTION else None
        work = self._work((instruction.op, instruction.atomic, self._tensor, steps, *operands))
        tensor = self._tensor if instruction.in_global else None
        return Record(instruction, place, work, tensor, faults, runs, cut_short)

    def _work(self, key: Hashable) -> int:
        return self._works.setdefault(key, next(self._numbers))

    def _value(self, words: Iterator[int], place: Place | None) -> Any:
        head = next(words)
        tag, owner = head & 0xFF, head >> 32
        if tag == _Tag.INTEGER:
            return next(words)
        if tag == _Tag.NATURAL:
            return next(words) % (1 << 64)
        if tag == _Tag.REAL:
            return struct.unpack("d", struct.pack("q", next(words)))[0]
        if tag == _Tag.TUPLE:
            return tuple([self._value(words, place) for _ in range(next(words))])
        name = DTYPE_NAMES[head >> 8 & 0xFF]
        if (dtype := DTYPES.get(name)) is None:
            raise Unsupported(f"a tensor of {name}", place)
        if tag == _Tag.GLOBAL:
            self._tensor = owner
            return Global(dtype)
        address = next(words)
        if tag == _Tag.TYPE:
            return dtype
        begin, end, size = next(words), next(words), next(words) // dtype.itemsize
        return Local(dtype, address, begin, end, self._buffer_name(owner), size=size)


def _cut_short(instruction: Instruction, arguments: dict[str, Any]) -> tuple[Instruction, bool]:
    """Whether it is a store whose count was rounded down. It keeps its operand even if empty."""
    to = arguments.get("dst")
    if instruction.op != "DataCopy" or not isinstance(to, Global) or not arguments.get("count"):
        return instruction, False
    if instruction.in_global is None:
        return instruction._replace(operands=(packed(to, 0, access="write"),)), True
    return instruction, instruction.in_global.extent < arguments["count"] * to.dtype.itemsize


def _event(
    name: str, values: list[Any], place: Place | None
) -> Flag | Drain | SyncAll | Touch | Buffer | None:
    """The runtime's own records, which are no calls of the API's table."""
    match name, values:
        case "set" | "wait", [source, target, event]:
            return Flag(name == "set", _PIPES[source], _PIPES[target], event, place)
        case "drain", [pipe]:
            return Drain(_PIPES.get(pipe), place)
        case "sync_all", []:
            return SyncAll(place)
        case "scalar", [at, itemsize, access]:
            return Touch(at, itemsize, ("read", "write", "either")[access], place)
        case "buffer", [first, slots]:
            return Buffer(first, slots, place)
    return None


@cache
def _text(address: int) -> str:
    return ctypes.string_at(address).decode()


@cache
def _names(address: int) -> tuple[str, ...]:
    """From "dst, params.blockLen", `dst` and `blockLen`."""
    return tuple([name.rpartition(".")[2].strip() for name in _text(address).split(",") if name])
