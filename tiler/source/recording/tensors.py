"""A launch's tensors in global memory, and the pointers by which the kernel is given them."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cost_models.ops import round_up
from cost_models.socs import LINE_BYTES, SYSTEM_WORKSPACE_BYTES
from tiler.errors import InvalidRequest
from tiler.machine.launch import Launch
from tiler.modelling.dtypes import DTYPES, DType
from tiler.source.recording.runtime import SharedTensor, bytes_at, runtime

# Unmapped addresses round each tensor, so that even a stray pointer shows whose it is.
_GAP_BYTES = 1 << 36
_PAGE_BYTES = 1 << 16  # the largest in use
_SAMPLE_PERIOD = 65_521  # a prime, so that no tile's length hides a misplaced tile

# An integer and a float that suit most inputs that may steer a kernel.
PLAIN_VALUES = ((0, 2.0), (1, 1.0))


@dataclass(frozen=True, eq=False)
class Argument:
    """A tensor that a kernel is given. The same object twice is one tensor.

    An input's `values` are used even in a launch without values. An `output` starts as leftovers
    and must be written whole, unless it is also an input (`inplace`, or it has `values`) or the
    framework fills it with `initial`.
    """

    name: str
    shape: Sequence[int]
    dtype: DType
    values: NDArray[Any] | None = None
    output: bool = False
    initial: float | None = None
    inplace: bool = False

    @property
    def bytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def is_output(self) -> bool:
        return self.output or self.inplace

    @property
    def is_input(self) -> bool:
        return not self.output or self.inplace or self.values is not None

    @property
    def starts_with_values(self) -> bool:
        return self.is_input or self.initial is not None


Arguments: TypeAlias = Sequence[Argument | Sequence[Argument] | None]
Values: TypeAlias = Mapping[Argument, NDArray[Any]]


def tensors_of(arguments: Arguments, launch: Launch) -> list[Argument]:
    """Each tensor once, then the workspace and the tiling."""
    given = [[each] if isinstance(each, Argument) else each or [] for each in arguments]
    workspace, byte = max(launch.workspace_bytes - SYSTEM_WORKSPACE_BYTES, 0), DTYPES["uint8"]
    after = "" if workspace else f" after the system's {SYSTEM_WORKSPACE_BYTES >> 20} MiB"
    return [
        *dict.fromkeys(tensor for group in given for tensor in group),
        Argument(f"the workspace{after}", [workspace], byte),
        Argument("the tiling", [len(launch.data)], byte, np.frombuffer(launch.data, np.uint8)),
    ]


def given_values(tensors: Sequence[Argument]) -> dict[Argument, NDArray[Any]]:
    given = {t: np.asarray(t.values) for t in tensors if t.values is not None}
    for tensor, values in given.items():
        if values.size != prod(tensor.shape):
            detail = f"{tensor.name} has {values.size} values, not {prod(tensor.shape)}"
            raise InvalidRequest("inputs", detail)
    return {
        t: values.astype(t.dtype.numpy, copy=False).reshape(t.shape) for t, values in given.items()
    }


def made_up(tensor: Argument, seed: int, plain: tuple[int, float] | None = None) -> NDArray[Any]:
    """Floats from -1 to 1 and never 0, or integers from 1 to 99, unless told to be `plain`."""
    if plain and may_steer(tensor):
        return np.full(tensor.shape, plain["int" not in tensor.dtype.name], tensor.dtype.numpy)
    period, elements = _period(tensor.dtype, seed), prod(tensor.shape)
    return np.resize(period[:elements], elements).reshape(tensor.shape)


def may_steer(tensor: Argument) -> bool:
    """Integers may be indices or counts, and a single number may be a setting."""
    return "int" in tensor.dtype.name or prod(tensor.shape) == 1


@lru_cache(maxsize=128)
def _period(dtype: DType, seed: int) -> NDArray[Any]:
    rng = np.random.default_rng(seed)
    if dtype.numpy.kind in "iub":
        low, high = (0, 2) if dtype.name == "bool" else (1, 100)
        return rng.integers(low, high, _SAMPLE_PERIOD).astype(dtype.numpy)
    parts = rng.uniform(-0.95, 0.95, (_SAMPLE_PERIOD, 2))
    parts += np.copysign(0.05, parts)
    values = parts.view(np.complex128) if dtype.numpy.kind == "c" else parts
    return values[:, 0].astype(dtype.numpy)


class GlobalMemory(NamedTuple):
    """`data` has each tensor's bytes and its allocation's padding, if it holds values."""

    shared: "ctypes.Array[SharedTensor]"
    data: list[NDArray[np.uint8] | None]
    pointers: NDArray[np.uint64]  # the kernel's arguments


@contextmanager
def global_memory(
    tensors: Sequence[Argument],
    arguments: Arguments,
    values: Values,
    leftovers: Sequence[int | None],
) -> Iterator[GlobalMemory]:
    """Tensors with no `values` are full of their byte in `leftovers`, or of nothing for None."""
    gap = min(_GAP_BYTES, round_up((1 << 44) // len(tensors), _PAGE_BYTES))
    rooms = [round_up(tensor.bytes + 1, _PAGE_BYTES) for tensor in tensors]
    total = sum(rooms) + gap * (len(tensors) + 1)
    if not (start := runtime().tiler_reserve(min(total, 1 << 62))):
        raise MemoryError(f"tensors of {sum(rooms)} B do not fit this machine's addresses")
    try:
        shared, at = (SharedTensor * len(tensors))(), start + gap
        data: list[NDArray[np.uint8] | None] = []
        for index, (tensor, room, leftover) in enumerate(
            zip(tensors, rooms, leftovers, strict=True)
        ):
            written = tensor.is_output or tensor is tensors[-2]
            known = tensor in values or leftover is not None
            shared[index] = SharedTensor(at, round_up(tensor.bytes, LINE_BYTES), known, written)
            if known and not runtime().tiler_open(at, room):
                raise MemoryError(f"there is no memory for the {tensor.bytes} B of {tensor.name}")
            data.append(bytes_at(at, shared[index].bytes) if known else None)
            if (memory := data[-1]) is not None:
                _fill(memory, tensor, values.get(tensor), leftover or 0)
            at += room + gap
        bases = {tensor: entry.base for tensor, entry in zip(tensors, shared, strict=True)}
        tables = [_table(a, bases) if isinstance(a, Sequence) else None for a in arguments]
        pointers = [
            bases.get(argument, 0) if table is None else table.ctypes.data  # type: ignore[arg-type]
            for argument, table in zip(
                [*arguments, *tensors[-2:]], [*tables, None, None], strict=True
            )
        ]
        yield GlobalMemory(shared, data, np.array(pointers, np.uint64))
    finally:
        runtime().tiler_release(start, total)


def _fill(
    memory: NDArray[np.uint8], tensor: Argument, values: NDArray[Any] | None, leftover: int
) -> None:
    start = tensor.initial if values is None else values.reshape(-1)
    if start is not None:
        memory[: tensor.bytes].view(tensor.dtype.numpy)[:] = start
    if leftover:
        memory[0 if start is None else tensor.bytes :] = leftover


def _table(tensors: Sequence[Argument], bases: Mapping[Argument, int]) -> NDArray[np.uint64]:
    """A list of tensors: the offset of their pointers, each rank and shape, and the pointers.

    The upper 32 bits of a rank's word hold the tensor's index or, for the first tensor, the count.
    """
    shapes = []
    for index, tensor in enumerate(tensors):
        shapes += [len(tensor.shape) | (index or len(tensors)) << 32]
        shapes += tensor.shape or [0xFFFFFFFF]
    shapes = shapes or [0]
    return np.array([8 * (1 + len(shapes)), *shapes, *map(bases.get, tensors)], np.uint64)
