"""dequantize's loops."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod

import numpy as np

from tiler.kernels.dequantize.problem import LONG_STRUCT, MODES, Dequantize
from tiler.kernels.dequantize.reference import constants, dequantize
from tiler.machine import Buffer, Core, Machine, Tensor, require
from tiler.machine.faults import require_range
from tiler.machine.indexing import broadcast_levels, levels_of, require_same_index
from tiler.machine.integers import c_divmod
from tiler.machine.nddma import nddma
from tiler.machine.stream import Step, outlined
from tiler.machine.work import Registers, Scalar, Vector, Work
from tiler.modelling.dtypes import DTYPES
from tiler.modelling.structs import Fields

FLOAT = DTYPES["float32"]
COPY_RANK = 5
LANES = 64  # floats in a register


def replay(machine: Machine, problem: Dequantize, fields: Fields) -> None:
    mode = MODES.index(problem.mode)
    machine.require_key(mode, mode + LONG_STRUCT)
    machine.require_workspace(0)
    kernel = _Kernel(machine, problem, fields)
    if not machine.computes:
        kernel.prove()
        kernel.require_dealt(machine.block_dim)
    each, long_cores = fields["multicore"]["tiles_main"], fields["multicore"]["cores_tail"]
    for core in machine.cores(long_cores):
        buffers = [core.buffer(name, fields["per_buf_bytes"]) for name in kernel.BUFFERS]
        first = core.index * each + min(core.index, long_cores)
        for tile in _tiles(core, first, each + (core.index < long_cores), fields["split"]["a_o"]):
            kernel.run_tile(core, buffers, tile)


def _tiles(core: Core, first: int, count: int, pieces: int) -> Iterator[int]:
    """`range(first, first + count)` as loops that each end a row, where the tail tile is."""
    pieces = max(pieces, 1)
    head = min(-first % pieces, max(count, 0))
    rows, rest = divmod(max(count, 0) - head, pieces)

    def run(start: int, length: int) -> Iterator[int]:
        for i in core.loop(length):
            core.tile = start + i - first
            yield start + i

    yield from run(first, head)
    for row in core.loop(rows):
        yield from run(first + head + row * pieces, pieces)
    yield from run(first + count - rest, rest)


class _Kernel:
    BUFFERS = ("x", "min", "max", "y", "temporary")

    def __init__(self, machine: Machine, problem: Dequantize, fields: Fields) -> None:
        self.problem, self.fields = problem, fields
        self.sizes, self.split = fields["max_bro_shape"], fields["split"]
        self.shapes = problem.shape, problem.min_shape, problem.max_shape
        self.reads = (0, 2) if problem.mode == "SCALED" else (0, 1, 2)

        def limit(name: str, shape: tuple[int, ...], sign: int) -> Tensor:
            count = prod(shape)
            return machine.input(
                name, count, FLOAT, lambda: sign * (0.5 + 3 * machine.rng.random(count, np.float32))
            )

        self.inputs = (
            machine.input("x", problem.elements, problem.dtype),
            limit("min_range", problem.min_shape, -1),
            limit("max_range", problem.max_shape, 1),
        )
        self.y = machine.output("y", problem.elements, FLOAT, self._reference, tracked=False)
        machine.spend(problem.elements / 100)
        self.axis = self.split["axis"]
        detail = f"split.axis is {self.axis}, outside 0 to {len(self.sizes) - 1}"
        require(0 <= self.axis < len(self.sizes), "array_index", detail)
        self.inner = prod(self.sizes[self.axis + 1 :])

    def _reference(self) -> np.typing.ArrayLike:
        x, low, high = (
            tensor.values.reshape(shape)
            for tensor, shape in zip(self.inputs, self.shapes, strict=True)
        )
        mode = self.problem.mode
        return dequantize(x, low, high, mode, *constants(self.problem.dtype, mode))

    def prove(self) -> None:
        """What a full run would find in the values: constants, coverage and source indices."""
        fields, sizes, split, n = self.fields, self.sizes, self.split, self.problem.elements
        wanted = dict(
            zip(
                ("bias", "inv_range"), constants(self.problem.dtype, self.problem.mode), strict=True
            )
        )
        for name in list(wanted)[self.problem.mode == "SCALED" :]:
            detail = f"{name} is {fields[name]}, not {wanted[name]}"
            require(fields[name] == wanted[name], "wrong_constant", detail)
        detail = f"max_bro_shape {sizes} holds {prod(sizes)} elements, not {n}"
        require(min(sizes) > 0 and prod(sizes) == n, "coverage", detail)
        covered = (split["a_o"] - 1) * split["a_i"] + split["a_i_tail"]
        detail = f"the pieces {split} cover {covered} of {sizes[self.axis]} along their axis"
        least = min(split["a_i"], split["a_o"], split["a_i_tail"])
        require(least > 0 and covered == sizes[self.axis], "coverage", detail)
        if len(sizes) - self.axis > COPY_RANK:
            detail = f"the tail of {split['a_i_tail']} is loaded as only {split['a_i']}"
            require(split["a_i_tail"] <= split["a_i"], "coverage", detail)
        for row in self.reads:
            got = levels_of(sizes, fields["input_strides"][row])
            right = broadcast_levels(self.shapes[row], self.problem.shape)
            require_same_index(self.inputs[row].name, got, right, n)
        require_same_index("y", levels_of(sizes, fields["output_strides"][0]), [(1, 1)], n)

    def require_dealt(self, cores: int) -> None:
        each, long_cores = (self.fields["multicore"][name] for name in ("tiles_main", "cores_tail"))
        dealt = each * cores + min(long_cores, cores)
        tiles = prod(self.sizes[: self.axis]) * self.split["a_o"]
        detail = f"the cores take {dealt} tiles of {tiles}"
        require(min(each, long_cores) >= 0 and dealt == tiles, "coverage", detail)

    def run_tile(self, core: Core, buffers: list[Buffer], tile: int) -> None:
        split, axis = self.split, self.axis
        rest, piece = c_divmod(tile, split["a_o"], "split.a_o")
        length = split["a_i_tail"] if piece == split["a_o"] - 1 else split["a_i"]
        coordinate = [0] * axis + [piece * split["a_i"]]
        for d in reversed(range(axis)):
            rest, coordinate[d] = c_divmod(rest, self.sizes[d], f"max_bro_shape[{d}]")

        def offset(strides: list[int]) -> int:
            return sum(at * stride for at, stride in zip(coordinate, strides, strict=False))

        core.record(outlined("coordinates", "scalar", Scalar(len(self.sizes) + 1, 0, 1)))
        core.wait("mte2", after="scalar")
        core.wait("mte2", after="mte3")
        for row in self.reads:
            strides = self.fields["input_strides"][row]
            self._load(core, buffers[row], self.inputs[row], offset(strides), strides, length)
        core.wait("vector", after="mte2")
        self._compute(core, buffers, length * self.inner)
        core.wait("mte3", after="vector")
        start = offset(self.fields["output_strides"][0])
        core.store(self.y, start, buffers[3], length * self.inner, pad=True)

    def _load(
        self, core: Core, to: Buffer, tensor: Tensor, start: int, strides: list[int], length: int
    ) -> None:
        """One copy takes five dimensions. Beyond them, a tail issues as many as a full tile."""
        sizes = [length, *self.sizes[self.axis + 1 :]]
        loops = list(zip(sizes, strides[self.axis :], strict=True))
        outer, inner = loops[:-COPY_RANK], loops[-COPY_RANK:]
        copies = self.split["a_i"] * prod(size for size, _ in outer[1:]) if outer else 1
        tile, per_copy = core.tile, prod(size for size, _ in inner)
        for copy in core.loop(copies):
            core.tile, rest, source = tile, copy, start
            for size, stride in reversed(outer):
                rest, at = c_divmod(rest, size, "a tile's extent")
                source += at * stride
            nddma(core, to, copy * per_copy, tensor, source, inner)
        core.tile = tile

    def _compute(self, core: Core, buffers: list[Buffer], count: int) -> None:
        dtype, mode = self.problem.dtype, self.problem.mode
        x, low, high, y, _ = buffers
        require_range("a vector count", count, 0, (1 << 31) - 1)
        y.require_room("Cast", count, FLOAT)  # the other buffers are as large
        if core.computes:
            y.view(FLOAT, count)[:] = dequantize(
                *(x.view(dtype, count), low.view(FLOAT, count), high.view(FLOAT, count), mode),
                *(np.float32(self.fields["bias"]), np.float32(self.fields["inv_range"])),
            )
        for call in _vector_calls(count, dtype.itemsize, mode):
            core.record(call, count / 1000)


@lru_cache(maxsize=64)
def _vector_calls(count: int, itemsize: int, mode: str) -> list[Step]:
    cast, passes = ("Cast", Vector(count, 4)), count / LANES
    calls: list[tuple[str, Work]] = [cast] * (2 if itemsize == 1 else 1)
    calls.append(("scale", Registers(count, passes * (5 if mode == "SCALED" else 9))))
    if mode == "MIN_FIRST" and itemsize == 1:
        calls += [("zero point", Registers(count, passes * 6, slow=passes)), cast, cast]
        calls.append(("correct", Registers(count, passes * 10)))
    return [outlined(op, "vector", work) for op, work in calls]
