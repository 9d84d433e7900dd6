"""Calls a built host. include/host/driver.cpp is the other side of each struct and encoding."""

import ctypes
import json
import struct
import subprocess
from array import array
from collections.abc import Iterator
from ctypes import c_char, c_char_p, c_int64, c_uint64, c_void_p
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from cost_models.socs import SYSTEM_WORKSPACE_BYTES, Soc
from tiler.errors import TilerError
from tiler.io.compiler import BuildError
from tiler.machine.call import Place
from tiler.machine.faults import Finding, Unsupported
from tiler.machine.launch import Launch
from tiler.source.case import Case, Dims, Tensor
from tiler.source.toolkit import FORMAT_NUMBERS, INCLUDE, TYPE_NAMES, TYPE_NUMBERS

_DONE, _REFUSED, _CRASHED, _HUNG, _UNSUPPORTED = range(5)
_ATTR_CODES = {"Int": "q", "Float": "f", "Bool": "?"}
DEVICE_MEMORY_BYTES = 64 << 30


class Usage(NamedTuple):
    """What a host read of its request, which ranks guesses. `Usage` in include/host/tensors.h."""

    questions: int = 0
    past_rank: int = 0
    wanted_values: int = 0


class Refused(TilerError):
    """The operator's host does not take the request. `log` is what it said."""

    case: Case | None = None  # what was guessed, if its TilingFunc was reached

    def __init__(self, message: str, log: str = "", usage: Usage = Usage()) -> None:  # noqa: B008
        super().__init__(message)
        self.log = log
        self.usage = usage


class HostFailed(Refused):
    """The host crashed or hung, at one of `frames` in `library`."""

    hung: bool
    library: Path
    frames: list[int]

    def fault(self) -> Finding:
        file, line = _user_place(self.library, self.frames) or (None, None)
        return Finding(
            "host_hang" if self.hung else "host_crash", str(self), None, None, file, line
        )


class Tiled(NamedTuple):
    """A TilingFunc's answer. `struct_name` is known if it asked for a plain struct."""

    launch: Launch
    schedule_mode: int
    clears_outputs: bool = False
    struct_name: str = ""
    usage: Usage = Usage()


class _Result(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("status", "block_dim")),
        *((name, c_uint64) for name in ("key", "workspace_bytes")),
        *((name, c_int64) for name in ("schedule_mode", "clears_outputs", "size")),
        ("data", c_void_p),
        ("struct_name", c_char_p),
        ("log", c_char_p),
        ("usage", c_int64 * 3),
        ("frames", c_int64 * 24),
    )


class _Chip(ctypes.Structure):
    _fields_ = (("numbers", c_int64 * 14), ("family", c_char * 32), ("name", c_char * 32))


class Host:
    """A host's library, loaded into this process. `notes` is all that it registered."""

    def __init__(self, library: Path, soc: Soc) -> None:
        self.library, self.soc = library, soc
        try:
            self._calls = ctypes.PyDLL(str(library))  # it holds the GIL: the driver has one state
        except OSError as error:
            raise BuildError(f"the host does not load: {error}") from None
        self._calls.tiler_describe.restype = c_char_p
        for call in (self._calls.tiler_infer, self._calls.tiler_parse, self._calls.tiler_tile):
            call.restype = ctypes.POINTER(_Result)
        text = self._calls.tiler_describe().decode(errors="replace")
        self.notes: dict[str, Any] = json.loads(text, strict=False)

    def infer(self, case: Case) -> tuple[list[Dims], Usage]:
        """The shape of each output tensor, after InferShape."""
        chip = _chip(self.soc, None, None)
        result = self._checked("InferShape", self._calls.tiler_infer(_encoded(case), chip)[0])
        words = iter(array("q", ctypes.string_at(result.data, result.size)))
        return [tuple(next(words) for _ in range(rank)) for rank in words], Usage(*result.usage)

    def compile_info(self, case: Case, cores: int, ub_bytes: int) -> bytes:
        """The struct that TilingParse fills on a chip that reports so many cores and bytes."""
        chip = _chip(self.soc, cores, ub_bytes)
        result = self._checked("TilingParse", self._calls.tiler_parse(_encoded(case), chip)[0])
        return ctypes.string_at(result.data, result.size)

    def tile(self, case: Case, cores: int | None = None, ub_bytes: int | None = None) -> Tiled:
        chip = _chip(self.soc, cores, ub_bytes)
        result = self._checked("TilingFunc", self._calls.tiler_tile(_encoded(case), chip)[0])
        data = ctypes.string_at(result.data, result.size)
        return Tiled(
            Launch(result.block_dim, result.key, result.workspace_bytes, data),
            result.schedule_mode,
            bool(result.clears_outputs),
            result.struct_name.partition(b"T = ")[2].rstrip(b"]").decode(errors="replace"),
            Usage(*result.usage),
        )

    def _checked(self, function: str, result: Any) -> Any:
        if result.status == _DONE:
            return result
        log, usage = result.log.decode(errors="replace"), Usage(*result.usage)
        if result.status == _REFUSED:
            said = f": {log.splitlines()[0].strip()}" if log else ", and logs no reason"
            raise Refused(f"the operator's {function} refuses the request{said}", log, usage)
        frames = [offset for offset in result.frames if offset]
        if result.status == _UNSUPPORTED:
            raise Unsupported(log, _user_place(self.library, frames))
        failure = HostFailed(f"the operator's {function} {log}", log, usage)
        failure.hung, failure.library, failure.frames = result.status == _HUNG, self.library, frames
        raise failure


def _user_place(library: Path, frames: list[int]) -> Place | None:
    """The innermost frame that is in the operator's own source."""
    command = ["addr2line", "-e", str(library), *(hex(offset - 1) for offset in frames or [1])]
    for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines():
        file, _, number = line.partition(" (discriminator")[0].rpartition(":")
        if number.isdigit() and int(number) and not file.startswith((str(INCLUDE), "/usr/", "?")):
            return Place(str(Path(file).resolve()), int(number))
    return None


def cube_cores_beside(soc: Soc, vector_cores: int) -> int:
    """On a pretended chip."""
    return max(1, soc.cube_cores * vector_cores // soc.vector_cores)


@lru_cache(maxsize=4096)
def _chip(soc: Soc, cores: int | None, ub_bytes: int | None) -> bytes:
    """`ub_bytes` is what PlatformAscendC reports, which leaves out the chip's reserve."""
    ub = soc.ub_bytes if ub_bytes is None else ub_bytes + soc.reserved_bytes
    cores = cores or soc.vector_cores
    cube_cores = cube_cores_beside(soc, cores)
    numbers = (soc.architecture, cores, cube_cores, soc.reserved_bytes, SYSTEM_WORKSPACE_BYTES)
    memory = (soc.l0a_bytes, soc.l0b_bytes, soc.l0c_bytes, soc.l1_bytes, soc.l2_bytes, ub)
    more = (DEVICE_MEMORY_BYTES, 0, soc.bias_table_bytes)
    family = "Ascend" + soc.family.removeprefix("ascend").upper()
    return bytes(_Chip((*numbers, *memory, *more), family.encode(), soc.name.encode()))


def _encoded(case: Case) -> bytes:
    """Kept with the case, since a search tiles one case many times."""
    if (kept := case.__dict__.get("_encoded")) is None:
        kept = case.__dict__["_encoded"] = array("q", _words(case)).tobytes()
    assert isinstance(kept, bytes)
    return kept


def _words(case: Case) -> Iterator[int]:
    yield from _padded(case.definition.op_type.encode())
    for side in (case.inputs, case.outputs):
        yield len(side)
        for tensors in side:
            yield len(tensors)
            for tensor in tensors:
                yield from _tensor_words(tensor)
    yield len(case.attrs)
    for attr, value in zip(case.definition.attrs, case.attrs, strict=True):
        depth, code = attr.type.count("List"), _ATTR_CODES.get(attr.type.replace("List", ""))
        yield depth
        if depth == 0:
            yield from _padded(_packed(code, [value]) if code else value.encode(errors="replace"))
            continue
        if depth == 2:
            yield len(value)
        for row in value if depth == 2 else [value]:
            yield len(row)
            yield from _padded(_packed(code, row))


def _tensor_words(tensor: Tensor) -> Iterator[int]:
    yield from (TYPE_NUMBERS[TYPE_NAMES[tensor.dtype]], FORMAT_NUMBERS[tensor.format])
    yield from (len(tensor.shape), *tensor.shape)
    values = None if tensor.value is None else tensor.array()
    yield values is not None
    if values is not None:
        yield from _padded(values.tobytes())


def _packed(code: str | None, values: Any) -> bytes:
    return (
        array("f", values).tobytes()
        if code == "f"
        else struct.pack(f"{len(values)}{code}", *values)
    )


def _padded(data: bytes) -> list[int]:
    return [len(data), *array("q", data + bytes(8 - len(data) % 8))]
