"""Workspace, atomic stores and SyncAll in a replay: a sum of squares over all cores."""

import numpy as np
import pytest

import tiler
from cost_models import rates
from cost_models.simulator import simulate
from cost_models.trace import Barrier
from tiler import vocabulary as tv
from tiler.checking import trace_of
from tiler.kernels.registry import register

FLOAT = tv.DTYPES["float32"]
FLAWS = ("none", "no_zeroing", "no_first_sync", "no_second_sync", "plain_stores")
WORKSPACE = tv.workspace_size(4)


def model(s, problem, soc):
    cores = tv.split_cores(s, problem[0], soc.vector_cores, grain=128)
    tiles = tv.split_tiles(s, cores.size, largest=4096, grain=128)
    calls = tv.rates.vector(soc, 4) * 2 + tv.rates.vector(soc, 4, 4)
    stages = tv.Stages(tv.rates.load(soc, 4), calls, tv.rates.Rate())
    cost = tv.launch_cost(
        soc,
        cores=cores.pieces,
        busiest_core=tv.queued(soc, stages, tiles=tiles.pieces, tile=tiles.size, tail=tiles.tail),
        memory_cycles=tv.memory(soc, read=4 * problem[0], written=0),
        pipes=dict,
    ).followed_by(tv.atomic_cost(soc, cores.pieces, 4, through_workspace=True))
    fields = {"perCore": cores.size, "tile": tiles.size}
    return tv.Plan(cores.pieces, cost, lambda: fields, tv.where(cores.pieces > 1, 1, 0), WORKSPACE)


def replay(machine, problem, fields):
    n, flaw = problem
    x = machine.input("x", n, FLOAT)
    z = machine.output("z", 1, FLOAT, lambda: [np.square(x.values).sum()], tolerance=1e-5 * n)
    total = z if flaw == "plain_stores" else machine.workspace("total", 1, FLOAT)
    for core in machine.cores(1):
        part = core.buffer("part", 32)
        core.call("Duplicate", dst=part.local(FLOAT), scalar=0, count=1)
        if core.index == 0 and flaw not in ("no_zeroing", "plain_stores"):
            core.store(total, 0, part, 1, pad=True)
    if flaw != "no_first_sync":
        machine.sync_all()
    for share in tv.shares(machine, n, fields["perCore"], fields["tile"]):
        core = share.core
        part, tile = core.buffer("part", 32), core.buffer("tile", 4 * share.tile, 2)
        values, summed = tile.local(FLOAT), part.local(FLOAT)
        if flaw == "no_first_sync":
            core.call("Duplicate", dst=summed, scalar=0, count=1)
        for start, count in share.pieces():
            core.load(tile, x, start, count, pad=True)
            core.call("Mul", dst=values, src0=values, src1=values, count=count)
            core.call("ReduceSum", dst=values, src=values, count=count)
            core.call("Add", dst=summed, src0=summed, src1=values, count=1)
        core.store(total, 0, part, 1, pad=True, atomic=None if flaw == "plain_stores" else "add")
    if flaw == "plain_stores":
        return
    if flaw != "no_second_sync":
        machine.sync_all()
    for core in machine.cores(1):
        if core.index == 0:
            part = core.buffer("part", 32)
            core.load(part, total, 0, 1, pad=True)
            core.store(z, 0, part, 1, pad=True)


@pytest.fixture
def solve():
    register(
        tv.Kernel(
            name="squares",
            summary="the sum of squares",
            dtypes=("float32",),
            attrs={"flaw": tv.option_attr("what the replay gets wrong", FLAWS, default="none")},
            choices={"cores": "block_dim", "per_core": "elements", "tile": "elements"},
            problem=lambda shape, dtype, flaw: (tv.count_elements(shape), flaw),
            struct=tv.Struct("SquaresTilingData", {"perCore": tv.u64, "tile": tv.u32}),
            model=model,
            replay=replay,
        )
    )
    return lambda n=100_003, flaw="none": tiler.solve(
        "squares", "Ascend910B2", [n], "float32", {"flaw": flaw}
    )


def kinds(answer):
    return [[f.kind for f in tiler.check(answer, level).faults] for level in ("bounds", "full")]


@pytest.mark.parametrize("n", [1, 1000, 100_003])
def test_cores_add_up_in_the_workspace(solve, n):
    tiling = solve(n)
    assert kinds(tiling.to_dict()) == [[], []]
    assert tiler.execute(tiling, x=np.full(n, 2))["z"] == [4 * n]


@pytest.mark.parametrize(
    ("flaw", "kind"),
    [
        ("no_zeroing", "uninitialised"),
        ("no_first_sync", "missing_sync"),
        ("no_second_sync", "missing_sync"),
        ("plain_stores", "write_conflict"),
    ],
)
def test_both_levels_find_cores_that_meet(solve, flaw, kind):
    assert kinds(solve(flaw=flaw)) == [[kind], [kind]]


def test_each_core_is_simulated_through_both_barriers(solve):
    tiling = solve(1 << 32)
    trace, soc = trace_of(tiling), tiling.parsed.soc
    assert sum(core.count for core in trace.cores) == tiling.block_dim
    assert {sum(type(step) is Barrier for step in core.steps) for core in trace.cores} == {2}
    with_barriers = simulate(trace, soc).time_us
    for core in trace.cores:
        core.steps = [step for step in core.steps if type(step) is not Barrier]
    assert with_barriers - simulate(trace, soc).time_us > 2 * rates.barrier(soc) / soc.mhz


@pytest.mark.parametrize("n", [10, 100_003, 1 << 24])
def test_the_models_words_cost_what_the_replays_do(solve, n):
    tiling = solve(n)
    simulated = simulate(trace_of(tiling), tiling.parsed.soc).time_us
    assert tiling.cost.time_us == pytest.approx(simulated, rel=0.12)


def test_a_replay_that_names_no_key_or_workspace_is_held_to_its_models(solve):
    answer, alone = solve().to_dict(), solve(100, "plain_stores").to_dict()
    assert (answer["tiling_key"], alone["tiling_key"]) == (1, 0)
    assert kinds(alone) == [[], []]
    for wrong in (
        answer | {"tiling_key": 0},
        answer | {"tiling_key": 7},
        alone | {"tiling_key": 1},
    ):
        assert kinds(wrong) == [["tiling_key"]] * 2
    for given in (answer, alone):
        assert kinds(given | {"workspace_bytes": 0}) == [["workspace_overrun"]] * 2
