"""fused: a grid of cores over the merged axes, and the tile that each walks its share in."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cost_models import launch
from cost_models.ops import Int, maximum, minimum, round_up, where
from cost_models.socs import MAX_COPY_ROWS, SYSTEM_WORKSPACE_BYTES, Soc
from tiler.kernels.fused import tries
from tiler.kernels.fused.compiler import steps
from tiler.kernels.fused.compiler.forms import LANES, Form, Staged
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.sweeps import MAX_REPEATS
from tiler.kernels.fused.compiler.tile import Dimension, Tile
from tiler.kernels.fused.compiler.transfers import Transfer, workspace_slice
from tiler.kernels.fused.cost import Meter, cost_of, traffic
from tiler.kernels.fused.language.sizes import Size
from tiler.kernels.fused.problem import DIMENSIONS, TILING_FIELDS, Fused
from tiler.machine.launch import Launch
from tiler.modelling import MAX_TILE, Plan, Space
from tiler.modelling.structs import Fields, i32, u32

SELECT_SPARE_BYTES = 8 << 10  # that Select needs outside all buffers on architecture 2201
MAX_NARROW = 128  # elements in a row that may go across the lanes
CHOICES = {
    "cut": "which merged axes are a tile's rows and columns, and whether reductions are streamed",
    "cores": "the most cores that the grid may have; block_dim is the grid's size",
    "outer_cores": "cores that share the kept axes outside the tile",
    "depth_cores": "cores that share the reduced axes outside the tile",
    "row_cores": "cores that share the axis of the tile's rows",
    "column_cores": "cores that share the axis of the tile's columns",
    "buffers": "entries in each queue; 2 is double buffering",
    "tile_columns": "elements in a row of a tile",
    "tile_rows": "rows in a tile",
}


class Limits(NamedTuple):
    """What the API's fields allow a program's tile, and strides that must fit 32 bits as bytes."""

    rows: int
    columns: int
    row_strides: frozenset[Size]
    column_strides: frozenset[Size]
    selects: bool


@lru_cache(maxsize=512)
def limits_of(program: Program) -> Limits:
    repeats = any(isinstance(step, steps.Broadcast | steps.Accumulate) for step in program.steps)
    rows, columns = (MAX_REPEATS, MAX_REPEATS * LANES) if repeats else (MAX_COPY_ROWS, MAX_TILE)
    row_strides: set[Size] = set()
    column_strides: set[Size] = set()
    for step in program.steps:
        if isinstance(step, Transfer):
            layout, form = step.value.layout, step.value.form
            row, column = (
                s * step.value.dtype.itemsize for s in program.cut.strides(step.access, form)
            )
            if isinstance(layout, Staged) and column != Size.of(layout.step * layout.itemsize):
                (row_strides if form is Form.COLUMN else column_strides).add(column)
                packed = program.narrow and layout.dense
                columns = columns if packed or form is Form.COLUMN else min(columns, MAX_COPY_ROWS)
            elif form is Form.TILE:
                row_strides.add(row)
    selects = any(isinstance(step, steps.Compute) and step.op == "Select" for step in program.steps)
    return Limits(rows, columns, frozenset(row_strides), frozenset(column_strides), selects)


def model(s: Space, problem: Fused, soc: Soc) -> Plan:
    for condition, holds in problem.conditions():
        s.require("sizes", holds, condition.place + condition.problem.format(*condition[0:3:2]))
    number = s.branch("cut", range(len(problem.kernel.programs)))
    program = problem.kernel.programs[number]
    cut, limits = program.cut, limits_of(program)
    extents = {d.name: _longest(d, program, problem) for d in cut.dimensions}
    if program.narrow:
        s.fits("short_rows", extents["row"], MAX_NARROW, "elements", "take another cut")
    for step in program.steps:
        if isinstance(step, steps.Count):
            s.fits_width("arange", _last_index(step, program, problem, extents), i32)

    fields: Fields = dict.fromkeys(TILING_FIELDS, 1) | {"sizes": list(problem.shape)}
    cores, peers, shares = _choose_grid(s, problem, soc, program, extents, fields)
    read, written = traffic(problem)
    s.at_least(lambda: launch.start_up(soc, cores) + launch.memory(soc, read=read, written=written))
    buffers = fields["buffers"] = s.choose(
        "buffers", problem.buffers or 1, problem.buffers or 2, tries=lambda k: 2 - k, count=2
    )
    spare = SELECT_SPARE_BYTES * (limits.selects and soc.architecture == 2201)
    room = tries.Room.of(program, buffers, peers, soc.ub_bytes - spare)
    _choose_tile(s, program, room, shares, fields)

    tile = Tile(Meter(soc), cut, fields)
    need = spare + sum(
        tile.units(layout) * (single + queued * buffers if queued else single)
        for layout, (single, queued) in program.unit_bytes.items()
    )
    advice = "buffers=1 needs less" if problem.buffers == 2 else "split the formula in two kernels"
    s.fits("ub_capacity", need, soc.ub_bytes, "B", advice)
    _require_legal(s, program, tile, shares, extents)
    if problem.kernel.lowered.words > 1 and not program.narrow:
        s.require("whole_elements", tile.most_columns % 2 == 0, "8 bytes count as two columns")
    shared = peers > 1
    workspace = program.exchanges * cores * workspace_slice(tile) * 4
    return Plan(
        cores,
        cost_of(soc, problem, program, tile, buffers, cores),
        lambda: fields,
        tiling_key=2 * number + where(shared, 1, 0),
        workspace_bytes=where(shared, SYSTEM_WORKSPACE_BYTES + workspace, 0),
        schedule_mode=where(shared, 1, 0),
        notes=lambda: list(_notes(problem)),
    )


def _longest(dimension: Dimension, program: Program, problem: Fused) -> Int:
    """Its extent in the part where that is largest."""
    first, *others = {dimension.extent(part): None for part in range(len(program.parts))}
    longest = first.value(problem.shape)
    for extent in others:
        longest = maximum(longest, extent.value(problem.shape))
    return longest


def _last_index(step: steps.Count, program: Program, problem: Fused, extents: Fields) -> Int:
    axes = [axis for dimension in program.cut.dimensions for axis in dimension.axes]
    along = [axis for axis in axes if step.access.strides[axis.last].constant]
    return sum(extent.value(problem.shape) for axis in along for extent in axis.extents)


def _choose_grid(
    s: Space, problem: Fused, soc: Soc, program: Program, extents: Fields, fields: Fields
) -> tuple[Int, Int, dict[str, Int]]:
    """Returns the cores in all, those that share a reduction, and each dimension's share."""
    elements = 1
    for extent in extents.values():
        elements = elements * extent
    cycles = sum(traffic(problem)) // 48 + elements * program.vector_steps // 48
    most = soc.vector_cores
    budget = s.choose(
        "cores",
        1,
        most,
        tries=lambda k: tries.cores(k, cycles, most),
        count=tries.CORE_TRIES,
        rule="core_count",
    )
    cores, peers, shares = 1, 1, {}
    for dimension in program.cut.dimensions:
        name, extent = dimension.name, extents[dimension.name]
        whole = program.narrow and name == "row"
        last = dimension is program.cut.dimensions[-1]
        count = s.choose(
            f"{name}_cores",
            1,
            1 if whole else most,
            tries=lambda k, d=dimension, e=extent, left=budget // cores: tries.cores_of_dimension(  # type: ignore[misc]
                k, d, e, maximum(left, 1)
            ),
            count=1 if whole or (last and not dimension.reduced) else 2,
        )
        share = dimension.share(extent, count)
        s.require("no_idle_core", (count - 1) * share < extent, f"take fewer {name}_cores")
        fields[f"{name}Cores"], shares[name], cores = count, minimum(share, extent), cores * count
        peers = peers * count if dimension.reduced else peers
    s.fits("core_count", cores, budget, "cores")
    return cores, peers, shares


def _choose_tile(
    s: Space, program: Program, room: tries.Room, shares: dict[str, Int], fields: Fields
) -> None:
    cut, limits = program.cut, limits_of(program)
    row_share, column_share = shares.get("row", 1), shares["column"]
    grains = {dimension.name: dimension.grain for dimension in cut.dimensions}
    all_columns = cut.column.reduced and not cut.streamed
    all_rows = not cut.row or program.narrow or (cut.row.reduced and not cut.streamed)

    def width(k: Int) -> Int:
        if all_columns:
            return column_share
        rows, more = (
            (row_share, tries.more_tiles(k)) if all_rows else tries.free_width(k, row_share)
        )
        most = minimum(room.widest(rows), limits.columns)
        return tries.even_tile(column_share, most, more, grains["column"], cut.pitch_grain)

    count = 1 if all_columns else tries.TILE_TRIES
    columns = fields["tileColumns"] = s.choose(
        "tile_columns", 1, MAX_TILE, tries=width, count=count
    )

    def height(k: Int) -> Int:
        if all_rows:
            return row_share
        most = minimum(room.tallest(round_up(columns, cut.pitch_grain)), limits.rows)
        return tries.even_tile(row_share, most, tries.more_tiles(k), grains["row"], 1)

    if cut.row:
        count = 1 if all_rows else tries.TILE_TRIES
        fields["tileRows"] = s.choose("tile_rows", 1, MAX_COPY_ROWS, tries=height, count=count)


def _require_legal(
    s: Space, program: Program, tile: Tile, shares: dict[str, Int], extents: Fields
) -> None:
    limits = limits_of(program)
    s.fits("tile_rows", tile.most_rows, limits.rows, "rows")
    s.fits("tile_columns", tile.most_columns, limits.columns, "elements")
    for strides, count in (limits.row_strides, tile.rows), (limits.column_strides, tile.columns):
        for stride in sorted(strides, key=str):
            s.fits_width("copy_stride", where(count > 1, stride.value(tile.sizes), 0), u32)
    if program.narrow:
        s.require("short_rows", tile.most_rows == extents["row"], "this cut takes whole rows")
    for dimension in program.cut.dimensions:
        one_tile = tile.most(dimension) >= shares[dimension.name]
        if dimension.reduced and not program.cut.streamed:
            s.require("in_one_tile", one_tile, "this cut holds a core's share of a reduction whole")
        elif not dimension.reduced and program.exchanges:
            advice = "cores that share a reduction take one tile of the kept axes each"
            s.require("one_round", one_tile | (tile.peers == 1), advice)


def _notes(problem: Fused) -> Iterator[str]:
    names = [operand.name for operand in problem.kernel.formula.inputs]
    if problem.guessed_inputs and len(names) > 1:
        yield f"{', '.join(names)} all have the request's shape; `inputs` can say otherwise"
    if problem.kernel.narrows_int64:
        yield "int64 is computed in int32, which the vector unit has, so its values must fit that"


def read(problem: Fused, launched: Launch, fields: Fields) -> tuple[Fused, dict[str, int]]:
    number = launched.tiling_key // 2
    cut = problem.kernel.programs[min(number, len(problem.kernel.programs) - 1)].cut
    names = [name for name in DIMENSIONS if any(d.name == name for d in cut.dimensions)]
    choices = {"cut": number, "cores": launched.block_dim, "buffers": fields["buffers"]}
    choices |= {f"{name}_cores": fields[f"{name}Cores"] for name in names}
    choices["tile_columns"] = fields["tileColumns"]
    return problem, choices | ({"tile_rows": fields["tileRows"]} if cut.row else {})
