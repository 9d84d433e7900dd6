"""fused: a grid of cores over the merged axes, and the tile that each walks its share in."""

from collections.abc import Iterator
from math import prod

from cost_models import launch
from cost_models.ops import Int, maximum, minimum, round_up, where
from cost_models.socs import BLOCK_BYTES, LINE_BYTES, SYSTEM_WORKSPACE_BYTES, Soc
from tiler.kernels.fused import traffic, tries
from tiler.kernels.fused.compiler import steps
from tiler.kernels.fused.compiler.program import Program
from tiler.kernels.fused.compiler.tile import Dimension, Tile
from tiler.kernels.fused.compiler.transfers import workspace_slice
from tiler.kernels.fused.cost import Meter, cost_of
from tiler.kernels.fused.language.sizes import Size
from tiler.kernels.fused.language.terms import INT32
from tiler.kernels.fused.limits import limits_of
from tiler.kernels.fused.problem import DIMENSIONS, TILING_FIELDS, Fused
from tiler.machine.launch import Launch
from tiler.modelling import MAX_TILE, Plan, Space
from tiler.modelling.structs import Fields, i32, u32

SELECT_SPARE_BYTES = 8 << 10  # that Select needs outside all buffers on architecture 2201
MAX_SHORT = {
    "packed": 128,
    "flat": 512,
    "blocks": 4095,
}  # elements of the axes that such a cut holds whole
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


def model(s: Space, problem: Fused, soc: Soc) -> Plan:
    for condition, holds in problem.conditions():
        s.require("sizes", holds, condition.explain(condition.left, condition.right))
    number = s.branch("cut", range(len(problem.kernel.programs)))
    program = problem.kernel.programs[number]
    cut = program.cut
    extents = {d.name: _longest(d, program, problem) for d in cut.dimensions}
    run = cut.run.value(problem.shape)
    _require_suited(s, program, problem, extents, run)

    read, written = sum(traffic.least_read(problem).values()), traffic.written(problem)
    memory = launch.memory(soc, read=read, written=written)
    cycles = (read + written + prod(extents.values()) * run * program.vector_steps) // 48
    fields: Fields = dict.fromkeys(TILING_FIELDS, 1) | {"sizes": list(problem.shape)}
    cores, peers, shares = _choose_grid(s, soc, program, cycles, extents, fields)
    s.at_least(lambda: launch.start_up(soc, cores) + memory)
    asked = problem.buffers
    buffers = fields["buffers"] = s.choose(
        "buffers", where(asked > 0, asked, 1), where(asked > 0, asked, 2), tries=tries.buffers(cut)
    )
    spare = SELECT_SPARE_BYTES * (limits_of(program).selects and soc.architecture == 2201)
    room = tries.Room.of(program, buffers, peers, problem.shape, soc.ub_bytes - spare)
    _choose_tile(s, program, room, shares, fields)

    tile = Tile(Meter(soc), cut, fields)
    need = spare + sum(
        tile.units(layout) * (single + queued * buffers if queued else single)
        for layout, (single, queued) in program.unit_bytes.items()
    )

    def advice() -> str:
        return (
            "the attr buffers=1 needs less"
            if asked == 2
            else "no tiling with these pins needs less"
        )

    s.fits("ub_capacity", need, soc.ub_bytes, "B", advice)
    _require_legal(s, program, tile, shares)
    if problem.kernel.lowered.words > 1 and cut.style == "plain":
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


def _require_suited(s: Space, program: Program, problem: Fused, extents: Fields, run: Int) -> None:
    """The rules that depend on the sizes alone."""
    cut, advice = program.cut, "take another cut"
    if cut.whole:
        s.fits("short_axis", extents[cut.whole] * run, MAX_SHORT[cut.style], "elements", advice)
    if cut.style == "runs":
        size = run * problem.kernel.lowered.parts[0].stores[0][1].dtype.itemsize
        s.require("short_runs", (size % BLOCK_BYTES == 0) & (size < LINE_BYTES), advice)
    for step in program.steps:
        if isinstance(step, steps.Count):
            axes = problem.kernel.lowered.axes
            along = [axis for axis in axes if step.access.strides[axis.last].constant]
            last = sum(extent.value(problem.shape) for axis in along for extent in axis.extents)
            s.fits_width("arange", last, i32)
        elif isinstance(step, steps.Compute) and step.constant:
            size, dtype = step.constant.value, (*step.reads, *step.writes)[0].dtype
            if isinstance(size, Size) and dtype is INT32:
                value = size.value(problem.shape)
                s.fits_width("integer_size", maximum(value, -value), i32)


def _choose_grid(
    s: Space, soc: Soc, program: Program, cycles: Int, extents: Fields, fields: Fields
) -> tuple[Int, Int, dict[str, Int]]:
    """Returns the cores in all, those that share a reduction, and each dimension's share."""
    most = soc.vector_cores
    budget = s.choose("cores", 1, most, tries=tries.cores(cycles, most), rule="core_count")
    cores, peers, shares = 1, 1, {}
    for dimension in program.cut.dimensions:
        name, extent = dimension.name, extents[dimension.name]
        left = maximum(budget // cores, 1)
        counts = tries.cores_of_dimension(program.cut, dimension, extent, left)
        count = s.choose(f"{name}_cores", 1, most, tries=counts, rule="core_count")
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
    grains = {dimension.name: dimension.grain for dimension in cut.dimensions}
    all_rows, all_columns = tries.whole_sides(cut)
    shape = tries.shape(cut, s.step("tile", len(tries.shapes(cut))))
    height, width = shares.get("row", 1), shares["column"]
    if not all_columns:
        rows = round_up(height if all_rows else minimum(shape.rows, height), cut.row_grain)
        most = room.widest(rows)
        if not all_rows and cut.row_grain == 1:  # a narrower tile only makes more bursts
            most = maximum(most, minimum(room.widest(1), grains["column"]))
        most = minimum(most, limits.columns)
        width = tries.even_tile(width, most, shape.more_across, grains["column"], cut.pitch_grain)
    columns = fields["tileColumns"] = s.choose("tile_columns", 1, MAX_TILE, tries=[width])
    if not all_rows:
        most = minimum(room.tallest(round_up(columns, cut.pitch_grain)), limits.rows)
        height = tries.even_tile(height, most, shape.more_down, grains["row"], cut.row_grain)
    if cut.row:
        fields["tileRows"] = s.choose("tile_rows", 1, MAX_TILE, tries=[height])


def _require_legal(s: Space, program: Program, tile: Tile, shares: dict[str, Int]) -> None:
    limits = limits_of(program)
    s.fits("tile_rows", tile.most_rows, limits.rows, "rows")
    s.fits("tile_columns", tile.most_columns, limits.columns, "elements")
    strided = limits.row_strides, limits.column_strides, limits.line_strides
    for strides, count in zip(strided, (tile.rows, tile.columns, 2), strict=True):
        for stride in strides:
            s.fits_width("copy_stride", where(count > 1, stride.value(tile.sizes), 0), u32)
    for rule in program.cut.rules(tile):
        s.require(*rule)
    reduced = [dimension for dimension in program.cut.dimensions if dimension.reduced]
    if program.cut.streamed and all(dimension.name != "depth" for dimension in reduced):
        several = sum(where(tile.most(d) < shares[d.name], 1, 0) for d in reduced) > 0
        s.require("streams", several, "another cut reads a reduction that fits one tile only once")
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


def read(problem: Fused, launched: Launch, fields: Fields) -> tuple[Fused, dict[str, int]]:
    number = launched.tiling_key // 2
    cut = problem.kernel.programs[min(number, len(problem.kernel.programs) - 1)].cut
    names = [name for name in DIMENSIONS if any(d.name == name for d in cut.dimensions)]
    choices = {"cut": number, "cores": launched.block_dim, "buffers": fields["buffers"]}
    choices |= {f"{name}_cores": fields[f"{name}Cores"] for name in names}
    choices["tile_columns"] = fields["tileColumns"]
    return problem, choices | ({"tile_rows": fields["tileRows"]} if cut.row else {})
