"""Prints one program of a `fused` kernel as the body of an Ascend C function."""

import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from cost_models.ops import Bool, Int
from tiler.emit.operator.code import Code
from tiler.kernels.fused.compiler.forms import Queue, Slot
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.target import (
    WORKSPACE,
    Blocks,
    InGm,
    InUb,
    Option,
    Params,
    Scalar,
    Target,
)
from tiler.kernels.fused.compiler.tile import Tile
from tiler.kernels.fused.problem import TILING_FIELDS
from tiler.modelling.dtypes import DType

_TYPES = {"float32": "float", "float16": "half"}
# Braces refuse to narrow, so each field of a parameter struct is cast to its own type.
_FIELD_TYPES = {
    "DataCopyExtParams": ("uint16_t", *["uint32_t"] * 4),
    "BinaryRepeatParams": ("uint8_t",) * 6,
    "DataCopyParams": ("uint16_t",) * 4,
    "TransDataTo5HDParams": ("bool", "bool", "uint8_t", "uint16_t", "uint16_t"),
    "CopyRepeatParams": ("uint16_t",) * 4,
}
# The API's manual has renamed these.
_CALLS = {
    f"{old}{kind}": f"{new}<AscendC::ReduceType::{kind.upper()}>"
    for old, new in (("WholeReduce", "ReduceRepeat"), ("BlockReduce", "ReduceDataBlock"))
    for kind in ("Sum", "Max", "Min")
}
_WIDTH = 120


def c_type(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def pointer_name(tensor: str) -> str:
    """With a prefix, so that no operand's name is a keyword or one of the kernel's own."""
    return "workspace" if tensor == WORKSPACE else f"gm_{tensor}"


class Printer(Target):
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._depth = 1
        self._named: set[str] = set()

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def _block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{".strip())
        self._depth += 1
        named = set(self._named)
        yield
        self._named = named
        self._depth -= 1
        self.line("}")

    def issue(self, name: str, arguments: dict[str, Any]) -> None:
        dtype = next((value.dtype for value in arguments.values()), None)
        for key, value in arguments.items():
            if isinstance(value, Blocks):
                self.line(f"AscendC::LocalTensor<{c_type(value.dtype)}> {key}[16];")
                tensor = _argument(value.at(Code("i")), dtype)
                self.line(f"for (int64_t i = 0; i < 16; ++i) {key}[i] = {tensor};")
                arguments[key] = key
        texts = [_argument(value, dtype) for value in arguments.values()]
        line = f"AscendC::{_CALLS.get(name, name)}({texts[0] if texts else ''}"
        for text in texts[1:]:
            if 4 * self._depth + len(f"{line}, {text});") <= _WIDTH:
                line = f"{line}, {text}"
            else:
                self.line(f"{line},")
                line = f"    {text}"
        self.line(f"{line});")

    def barrier(self) -> None:
        self.line("AscendC::PipeBarrier<PIPE_V>();")

    def loop(self, name: str, count: Int) -> Iterator[Int]:
        if type(count) is int and count == 1:
            with self._block(""):
                yield 0
            return
        with self._block(f"for (int64_t {name} = 0, end = {count}; {name} < end; ++{name})"):
            yield Code(name)

    def when(self, condition: Bool) -> Iterator[None]:
        if condition is True:
            yield
        elif condition is not False:
            with self._block(f"if ({condition})"):
                yield

    def let(self, name: str, value: Int) -> Int:
        if type(value) is int:
            return value
        if name in self._named:  # a step's own numbers may come again in one block
            name = f"{name}{len(self._named)}"
        self._named.add(name)
        self.line(f"const int64_t {name} = {value};")
        return Code(name)

    def queue(self, action: Literal["take", "pass", "free"], queue: Queue) -> None:
        entry, of = queue.name, f"{queue.name}Queue"
        if action == "take":
            self.line(f"{entry} = {of}.AllocTensor<uint8_t>();")
        elif action == "pass":
            self.line(f"{of}.EnQue({entry});")
            self.line(f"{entry} = {of}.DeQue<uint8_t>();")
        else:
            self.line(f"{of}.FreeTensor({entry});")

    def text(self) -> str:
        """Without the numbers that nothing uses."""
        kept: list[str] = []
        used: set[str] = set()
        for line in reversed(self._lines):
            named = re.match(r" *const int64_t (\w+) =", line)
            if not named or named[1] in used:
                kept.append(line)
                used.update(
                    re.findall(r"(?<!\.)\b\w+", line.partition(" = ")[2] if named else line)
                )
        return "\n".join(reversed(kept))


def body_of(program: Program, rank: int) -> str:
    printer = Printer()
    let = printer.let
    # As constants, these leave the exchange between cores out of the keys that have none.
    sharing = [f"{d.name}Cores" for d in program.cut.dimensions if d.reduced and program.exchanges]
    fields = {
        name: let(
            name, Code(f"shared ? tiling.{name} : 1" if name in sharing else f"tiling.{name}")
        )
        for name in TILING_FIELDS
    }
    fields["sizes"] = [let(f"d{i}", Code(f"tiling.sizes[{i}]")) for i in range(rank)]
    tile = Tile(printer, program.cut, fields)
    tile.core = let("core", Code("AscendC::GetBlockIdx()"))
    for queue in program.queues:
        printer.line(f"{_queue_type(queue)} {queue.name}Queue;")
        printer.line(f"AscendC::LocalTensor<uint8_t> {queue.name};")
        end: Int = 0
        for slot in (slot for slot in program.slots if slot.queue == queue):
            end = let(f"{slot.name}At", Code(str(end))) + tile.slot_bytes(slot)
        printer.line(
            f"pipe.InitBuffer({queue.name}Queue, {'buffers' if queue.deep else 1}, {end});"
        )
    for slot in (slot for slot in program.slots if not slot.queue):
        printer.line(f"AscendC::TBuf<AscendC::TPosition::VECCALC> {slot.name}Buffer;")
        printer.line(f"pipe.InitBuffer({slot.name}Buffer, {tile.slot_bytes(slot)});")
        printer.line(f"const auto {slot.name} = {slot.name}Buffer.Get<uint8_t>();")
    for _ in program.walk(printer, tile):
        pass
    return printer.text()


def _queue_type(queue: Queue) -> str:
    sides = ["VECIN"] * queue.loads + ["VECOUT"] * queue.stores
    positions = ", ".join(f"AscendC::TPosition::{side}" for side in sides)
    return f"AscendC::{'TQueBind' if len(sides) == 2 else 'TQue'}<{positions}, 1>"


def _argument(value: Any, dtype: Any) -> str:
    match value:
        case InUb(slot, of, at):
            return f"Ub<{c_type(of)}>({_start(slot)})" + (f"[{at}]" if str(at) != "0" else "")
        case InGm(tensor, of, at):
            return f"Gm<{c_type(of)}>({pointer_name(tensor)}, {at})"
        case Scalar(number, of, inverse):
            text = _number(number, of)
            return f"1.0f / {text}" if inverse else text
        case Option(enum, name):
            return f"AscendC::{enum}::{name}"
        case Params("DataCopyPadExtParams", _):
            return f"AscendC::DataCopyPadExtParams<{c_type(dtype)}>()"
        case Params(name, fields):
            types = _FIELD_TYPES.get(name, [""] * len(fields))
            pairs = zip(fields.values(), types, strict=True)
            texts = (
                str(v).lower() if isinstance(v, int) else f"{ctype}({v})" for v, ctype in pairs
            )
            return f"AscendC::{name}{{{', '.join(texts)}}}"
    return str(value)


def _start(slot: Slot) -> str:
    return f"{slot.queue.name}[{slot.name}At]" if slot.queue else slot.name


def _number(value: Any, dtype: DType) -> str:
    if isinstance(value, Code) or dtype.name == "int32":
        return f"{c_type(dtype)}({value})"
    if math.isfinite(value):
        text = f"{value:.9g}"
        text += "f" if "." in text or "e" in text else ".0f"
    else:
        text = f"FloatOfBits(0x{struct.pack('>f', value).hex()}U)"
    return text if dtype.name == "float32" else f"{c_type(dtype)}({text})"
