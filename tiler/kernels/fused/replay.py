"""Runs the generated kernel's program on the packed fields, against the formula in NumPy."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiler.kernels.fused import traffic
from tiler.kernels.fused.compiler.forms import Slot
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
from tiler.kernels.fused.compiler.transfers import workspace_slice
from tiler.kernels.fused.language import reference
from tiler.kernels.fused.language.parser import Formula, Operand
from tiler.kernels.fused.language.terms import COMPUTABLE, FLOAT32, FLOATS, walk
from tiler.kernels.fused.problem import TILING_FIELDS, Fused
from tiler.machine import Buffer, Core, Machine, require
from tiler.machine.tensors import Tensor, sample
from tiler.modelling.structs import Fields

_OPTIONS = {
    "RoundMode": ("CAST_NONE", "CAST_RINT", "CAST_FLOOR", "CAST_CEIL", "CAST_ROUND", "CAST_TRUNC"),
    "CMPMODE": ("LT", "GT", "EQ", "LE", "GE", "NE"),
    "SELMODE": ("VSEL_CMPMASK_SPR", "VSEL_TENSOR_SCALAR_MODE", "VSEL_TENSOR_TENSOR_MODE"),
    "ReduceOrder": ("ORDER_VALUE_INDEX", "ORDER_INDEX_VALUE", "ORDER_ONLY_VALUE"),
}
_MOVES = frozenset(("input", "view", "broadcast", "concat", "number"))
_EFFORT_OF_A_VALUE = 0.02  # microseconds for one term of the reference, with its bound


class _Player(Target):
    """Hands each call to a core. `cached` is the share of a tensor's first pass that L2 serves."""

    core: Core

    def __init__(self, tensors: Mapping[str, Tensor], cached: Mapping[str, float]) -> None:
        self.tensors, self.cached = tensors, cached
        self.buffers: dict[Slot, Buffer] = {}

    def issue(self, name: str, arguments: dict[str, Any]) -> None:
        if name == "SyncAll":  # the walk yields after it
            return
        flat: dict[str, Any] = {}
        for key, value in arguments.items():
            match value:
                case InUb(slot, dtype, at):
                    flat[key] = self.buffers[slot].local(dtype, at)
                case Blocks():
                    blocks = map(value.at, range(16))
                    flat[key] = tuple(self.buffers[b.slot].local(b.dtype, b.at) for b in blocks)
                case InGm(name_of_tensor, dtype, at, again):
                    tensor = self.tensors[name_of_tensor]
                    start, inside = divmod(at * dtype.itemsize, tensor.itemsize)
                    require(
                        not inside, "split_element", f"a tile starts inside {tensor.name}[{start}]"
                    )
                    flat[key] = tensor.at(start)
                    flat["cached"] = 1 if again else self.cached.get(name_of_tensor, 0)
                case Params(_, fields):
                    flat |= fields
                case Scalar(number, _, inverse):
                    flat[key] = float(1 / np.float32(number)) if inverse else number
                case Option(enum, member):
                    flat[key] = _OPTIONS[enum].index(member)
                case _:
                    flat[key] = value
        if name == "DataCopyPad":  # the machine counts a copy in the tensor's own elements
            near = "src" if isinstance(arguments["dst"], InGm) else "dst"
            flat[near] = flat[near].cast(tensor.dtype)
        self.core.call(name, **flat)

    def loop(self, name: str, count: int) -> Iterator[int]:
        return self.core.loop(count)

    def when(self, condition: bool) -> Iterator[None]:
        if condition:
            yield


def replay(machine: Machine, problem: Fused, fields: Fields) -> None:
    programs = problem.kernel.programs
    machine.require_key(
        *(2 * i + j for i, p in enumerate(programs) for j in range(1 + bool(p.exchanges)))
    )
    program, sizes = programs[machine.tiling_key // 2], fields["sizes"]
    require(sizes == list(problem.shape), "wrong_constant", f"sizes is {sizes}, not the shape")
    for name in TILING_FIELDS:
        require(fields[name] > 0, "division_by_zero", f"{name} is 0")
    require(fields["buffers"] <= 2, "queue_depth", "the queues have 1 or 2 entries")
    tensors = _tensors(machine, problem)
    tile = Tile(_Player({}, {}), program.cut, fields)
    lengths = _shares(machine, program, tile)
    if tile.peers > 1:
        floats = program.exchanges * machine.block_dim * workspace_slice(tile)
        tensors[WORKSPACE] = machine.workspace("workspace", floats, FLOAT32)
    else:
        machine.require_workspace(0)

    least, loaded = traffic.least_read(problem), traffic.loaded(program, tile, again=False)
    cached = {name: 1 - least[name] / loaded[name] for name in loaded}
    breaks = [core for core in range(1, machine.block_dim) if lengths[core] != lengths[core - 1]]
    walks: dict[int, tuple[_Player, Iterator[None]]] = {}
    for phase in range(1 + program.exchanges * (tile.peers > 1)):
        if phase:
            machine.sync_all()
        for core in machine.cores(*breaks):
            if not phase:
                player = _Player(tensors, cached)
                walks[core.index] = player, _start(player, core, program, fields)
            player, steps = walks[core.index]
            player.core = core
            next(steps, None)


def _start(player: _Player, core: Core, program: Program, fields: Fields) -> Iterator[None]:
    tile = Tile(player, program.cut, fields)
    tile.core = core.index
    for slot in program.slots:
        depth = fields["buffers"] if slot.queue and slot.queue.deep else 1
        player.buffers[slot] = core.buffer(slot.name, tile.slot_bytes(slot), depth)
    return program.walk(player, tile)


def _shares(machine: Machine, program: Program, tile: Tile) -> list[list[int]]:
    """Each core's length on each dimension. A whole grid of them covers the space once."""
    grid = int(np.prod(list(tile.cores.values()), dtype=object))
    detail = f"the fields make a grid of {grid} cores, and block_dim is {machine.block_dim}"
    require(grid == machine.block_dim, "block_dim", detail)
    for rule, holds, detail in program.cut.rules(tile):
        require(holds, rule, detail)
    shared = tile.peers > 1
    detail = "a reduction that cores share needs the odd key, and only that does"
    require(machine.tiling_key % 2 == shared, "tiling_key", detail)
    detail = "SyncAll needs schedule_mode 1"
    require(not shared or machine.schedule_mode in (None, 1), "schedule_mode", detail)
    player, lengths = _Player({}, {}), []
    for tile.core in range(grid):
        shares = [program.shares(player, tile, part) for part in range(len(program.parts))]
        lengths.append([share.length for of_part in shares for share in of_part.values()])
        for dimension in program.cut.dimensions:
            name, length = dimension.name, shares[0][dimension.name].length
            if length > tile.most(dimension) and dimension.reduced and not program.cut.streamed:
                detail = f"this key reduces within a tile, which has too few {name}s for {length}"
                require(False, "wrong_output", detail)
            if shared and not (length and (dimension.reduced or length <= tile.most(dimension))):
                detail = (
                    f"core {tile.core} takes {length} of {name}, and not one tile like the rest"
                )
                require(False, "deadlock", detail)
    return lengths


def _tensors(machine: Machine, problem: Fused) -> dict[str, Tensor]:
    formula = problem.kernel.formula
    tensors = {}
    for operand in formula.inputs:
        elements = problem.elements(operand)
        make = partial(_sample, machine, formula, operand, elements)
        tensors[operand.name] = machine.input(operand.name, elements, operand.dtype, make)

    @cache
    def wanted() -> list[reference.Bounded]:
        given = {operand.name: tensors[operand.name].values for operand in formula.inputs}
        return reference.evaluate(formula, problem.shape, given)

    def accepted(number: int) -> NDArray[Any]:
        name, dtype, _ = formula.outputs[number]
        return reference.accepted(tensors[name].values, wanted()[number], dtype)

    for number, operand in enumerate(formula.outputs):
        elements, values = problem.elements(operand), partial(accepted, number)
        # `_shares` shows that every element is written.
        tensors[operand.name] = machine.output(
            operand.name, elements, operand.dtype, values, tracked=False
        )
    machine.spend(problem.points * len(walk(formula.results)) * _EFFORT_OF_A_VALUE)
    return tensors


def _sample(machine: Machine, formula: Formula, operand: Operand, elements: int) -> NDArray[Any]:
    """Values for which the formula is defined, since NaN everywhere would hide any fault."""
    ops = {term.op for term in walk(formula.results)}
    if ops <= _MOVES or operand.dtype not in COMPUTABLE or operand.dtype.name == "bool":
        return sample(operand.dtype, elements, machine.rng)
    values = machine.rng.uniform(0.25, 2, elements)
    if operand.dtype not in FLOATS:
        values = np.ceil(values * (4 if "power" in ops else 50))
    restricted = ("sqrt", "log", "log2", "log1p", "power")
    if ops.isdisjoint(restricted) and operand.dtype.name != "uint8":
        values *= machine.rng.choice((-1, 1), elements)
    return values.astype(operand.dtype.numpy)
