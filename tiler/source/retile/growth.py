"""Measures how the work of a derived model's kernel grows with its tile."""

from typing import NamedTuple

from cost_models import rates
from cost_models.launch import fetch
from cost_models.pipeline import Stages, in_turn, queued
from cost_models.rates import Rate
from cost_models.simulator import simulate
from cost_models.trace import Instruction, unfolded
from tiler.errors import Infeasible
from tiler.source.retile.plans import Derived, Plan, Split
from tiler.source.retile.search import Searcher

_TILES = 16
_RAGGED_SIZES = (1021, 70_001, 1_000_003)


class Growth(NamedTuple):
    """A tile's cost: a copy of each element size in `loads` and `stores`, and the rest in cycles.

    `core_cycles` is what each core that is launched adds for the fetch of a large kernel's code.
    `depth` is how many tiles are in flight, or 0 if the pipes never overlap. `splits` are those
    that the kernel computes right with, and `constants` the host's values of the other fields.
    """

    loads: list[int]
    stores: list[int]
    fixed_cycles: float
    cycles_per_element: float
    core_cycles: int
    depth: int
    splits: list[Split]
    constants: dict[str, float]
    tiling_key: int
    workspace_bytes: int


def measure_growth(searcher: Searcher, derived: Derived) -> Growth:
    """Raises Infeasible if a model's formulas alone cannot fill the struct."""
    family, soc, sizes = searcher.family, searcher.operator.soc, derived.sizes
    points = []
    for ub_bytes in (sizes.fixed_bytes + 2 * sizes.grain_bytes, searcher.own.ub_bytes):
        plan = Plan(derived.splits[0], 1, ub_bytes)
        case = family.at(_TILES * derived.values(1 << 30, plan)["tile"] - sizes.unit)
        tiled = searcher.tiled(case, plan)
        run = searcher.trials.run(case, tiled)
        if (trace := run.trace) is None or run.stream is None:
            raise Infeasible("the kernel does not run to its end on one core")
        core_cycles = fetch(soc, 1, run.stream.code_lines, tiling_bytes=0)
        calls = [(s, n) for s, n in unfolded(trace.cores[0].steps) if isinstance(s, Instruction)]
        computing = sum(n * s.cycles for s, n in calls if s.pipe in ("vector", "scalar"))
        points.append((derived.values(case.leading.elements, plan)["tile"], computing / _TILES))
    (small, less), (tile, more) = points
    slope = (more - less) / (tile - small) if tile > small else more / tile
    fixed, whole = max(more - slope * tile, 0), case.leading.elements
    loads, stores = (
        [t.dtype.itemsize for tensors in side for t in tensors if t.elements >= whole]
        for side in (case.inputs, case.outputs)
    )
    stages = Stages(
        sum((rates.load(soc, size) for size in loads), Rate()),
        rates.rate(fixed, slope),
        sum((rates.store(soc, size) for size in stores), Rate()),
    )
    predicted = {0: in_turn(soc, stages, _TILES * tile, _TILES)} | {
        depth: queued(soc, stages, tiles=_TILES, tile=tile, tail=tile, depth=depth)
        for depth in (1, 2)
    }
    assert trace is not None
    simulation = simulate(trace, soc)
    cycles = (simulation.time_us - simulation.launch_us) * soc.mhz
    return Growth(
        loads,
        stores,
        round(fixed, 1),
        round(slope, 5),
        core_cycles,
        min(predicted, key=lambda depth: abs(predicted[depth] - cycles)),
        _right_splits(searcher, derived),
        _constants(searcher, derived),
        tiled.launch.tiling_key,
        max(tiled.launch.workspace_bytes, derived.workspace_bytes(searcher.own.cores)),
    )


def _right_splits(searcher: Searcher, derived: Derived) -> list[Split]:
    cases = [searcher.family.at(size) for size in _RAGGED_SIZES]
    right = [
        split
        for split in derived.splits
        if not any(
            searcher.score(c, searcher.first_guess(c)._replace(split=split))[0] for c in cases
        )
    ]
    if not right:
        raise Infeasible("the kernel has a fault at ragged sizes with either split")
    return right


def _constants(searcher: Searcher, derived: Derived) -> dict[str, float]:
    """The fields that have no formula. They must be the same at every size."""
    struct, known = derived.struct, {*derived.written, *derived.sized}
    cases = [searcher.family.at(size) for size in _RAGGED_SIZES]
    launches = [
        searcher.tiled(case, searcher.own._replace(split=derived.splits[0])).launch
        for case in cases
    ]
    if len({launch.tiling_key for launch in launches}) > 1:
        raise Infeasible("the tiling key changes with the size")
    columns = zip(*(struct.flatten(struct.unpack(launch.data)) for launch in launches), strict=True)
    constants = {}
    for leaf, values in zip(struct.leaves, columns, strict=True):
        if leaf.path not in known:
            if len(set(map(repr, values))) > 1:
                raise Infeasible(f"{leaf.path} changes with the size, and fits no formula")
            constants[leaf.path] = values[0]
    return constants
