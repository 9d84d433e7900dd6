import json
from itertools import groupby, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiler
from benchmarks.agreement import compare
from cost_models.launch import memory, start_up
from cost_models.perfetto import perfetto_trace
from cost_models.simulator import simulate, timeline
from cost_models.socs import SOCS
from cost_models.trace import (
    Barrier,
    CoreTrace,
    Instruction,
    Loop,
    SetFlag,
    Span,
    Trace,
    Wait,
    WaitFlag,
)
from tiler.checking import trace_of
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.request import parse_request

SOC = SOCS["Ascend910B2"]
X, Y = Span("UB", 0, 32), Span("UB", 256, 288)
LOAD = Instruction("mte2", "load", 100, 40, writes=(X,))
WORK = Instruction("vector", "work", 70, reads=(X,))


def queued(steps, depth):
    def deep(step):
        if isinstance(step, Loop):
            return Loop(step.times, queued(step.body, depth))
        if isinstance(step, Instruction):
            reads, writes = (tuple(s._replace(slots=depth) for s in x) for x in step[4:6])
            return step._replace(reads=reads, writes=writes)
        return step

    return [deep(step) for step in steps]


def launch(*programs, depth=1, count=1, footprint=0):
    cores = [CoreTrace(i * count, count, [], queued(s, depth)) for i, s in enumerate(programs)]
    return Trace(count * len(cores), footprint, cores)


def cycles(trace):
    return simulate(trace, SOC).time_us * SOC.mhz - start_up(SOC, trace.launched_cores)


def unrolled(steps):
    flat = []
    for step in steps:
        flat += unrolled(step.body) * step.times if isinstance(step, Loop) else [step]
    return flat


def test_an_empty_launch_costs_its_start_up():
    assert cycles(launch([], count=7)) == cycles(Trace(3)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("depth", "expected"), [(1, 10**9 * 210), (2, 10**9 * 105 + 100), (3, 10**9 * 100 + 110)]
)
def test_buffers_hide_latency_and_compute(depth, expected):
    trace = launch([Loop(10**9, [LOAD, WORK])], depth=depth)
    assert cycles(trace) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("times", [3, 10**9])
@pytest.mark.parametrize("issue", [30, 100])
def test_a_call_starts_once_it_is_issued(times, issue):
    trace = launch([Loop(times, [WORK._replace(issue_cycles=issue)])])
    assert cycles(trace) == pytest.approx(issue + 70 + (times - 1) * max(issue, 70), abs=0.01)
    assert simulate(trace, SOC).busy_us["scalar"] * SOC.mhz == pytest.approx(times * issue)


def test_pipes_run_side_by_side_until_a_flag():
    store = Instruction("mte3", "store", 30)
    assert cycles(launch([LOAD, store])) == pytest.approx(140)
    assert cycles(launch([LOAD, Wait("mte3", after="mte2"), store])) == pytest.approx(170)


def test_work_is_ordered_by_the_bytes_that_it_shares():
    def after_loading(start, stop):
        return cycles(launch([LOAD, WORK._replace(reads=(Span("UB", start, stop),))]))

    assert after_loading(31, 64) == after_loading(-8, 1) == pytest.approx(210)
    assert after_loading(32, 64) == pytest.approx(140)


def test_two_halves_of_one_buffer_overlap_as_a_queue_does():
    other = [LOAD._replace(writes=(Y,)), WORK._replace(reads=(Y,))]
    by_hand = launch([Loop(500, [LOAD, WORK, *other])])
    assert cycles(by_hand) == pytest.approx(cycles(launch([Loop(1000, [LOAD, WORK])], depth=2)))


def test_a_flag_waits_only_for_what_came_before_it_was_set():
    store = Instruction("mte3", "store", 300)
    steps = [LOAD, SetFlag("mte2", "ping"), LOAD, WaitFlag("mte3", "ping"), store]
    assert cycles(launch(steps)) == pytest.approx(440)


def test_work_in_place_and_a_tile_loaded_in_parts_take_one_slot():
    half, in_place = LOAD._replace(cycles=50), WORK._replace(cycles=35, writes=(X,))
    parts = launch([Loop(1000, [half, half, in_place, WORK._replace(cycles=35)])], depth=2)
    assert cycles(parts) == pytest.approx(cycles(launch([Loop(1000, [LOAD, WORK])], depth=2)))


def test_a_barrier_waits_for_the_slowest_core_each_time():
    slow, quick = WORK._replace(cycles=1000), WORK._replace(cycles=10)
    first = [Loop(10**6, [slow, Barrier(5), quick, Barrier(5)])]
    second = [Loop(10**6, [quick, Barrier(5), slow, Barrier(5)])]
    assert cycles(launch(first, second)) == pytest.approx(2010 * 10**6)


def test_cores_share_the_memory_and_more_of_them_always_help():
    def streaming(cores):
        load = LOAD._replace(cycles=360, read_bytes=16384)
        return launch([Loop(48_000 // cores, [load, WORK])], depth=3, count=cores)

    floor = memory(SOC, read=48_000 * 16384, written=0)
    times = [cycles(streaming(cores)) for cores in (1, 8, 16, 24, 32, 48)]
    assert times[0] == pytest.approx(48_000 * 360, rel=0.01)
    assert all(a > b for a, b in pairwise(times))
    assert floor < times[-1] < 1.02 * floor


def test_writes_are_quicker_while_l2_holds_them():
    steps = [Loop(100, [Instruction("mte3", "store", 100, written_bytes=1 << 16)])]
    held, spilled = (launch(steps, count=48, footprint=SOC.l2_bytes * by) for by in (1, 8))
    assert cycles(spilled) > 3 * cycles(held)


def test_busy_time_is_that_of_the_core_that_uses_a_pipe_most():
    busy = simulate(launch([Loop(9, [LOAD]), WORK], [LOAD, Loop(18, [WORK])]), SOC).busy_us
    assert busy == pytest.approx({"mte2": 0.5, "vector": 0.7})


pipes = st.sampled_from(["mte2", "vector", "mte3"])
names = st.lists(st.sampled_from([X, Y]), max_size=2, unique=True).map(tuple)
amounts = st.integers(0, 500)
instructions = st.builds(
    Instruction, pipes, st.just("op"), amounts, amounts, names, names,
    elements=amounts, read_bytes=amounts, cached_bytes=amounts, written_bytes=amounts,
    issue_cycles=st.sampled_from([0, 27]),
)  # fmt: skip


def programs(*leaves):
    def loops(steps):
        return st.builds(Loop, st.integers(0, 7), st.lists(steps, max_size=4))

    step = st.one_of(instructions, st.builds(Wait, pipes, pipes), *leaves)
    return st.lists(step | loops(step | loops(step | loops(step))), min_size=2, max_size=4)


@given(programs(), st.integers(1, 3))
def test_folding_changes_nothing(steps, depth):
    steps = [Loop(5, [Loop(2, [LOAD]), *steps])]
    folded, flat = (launch(s, depth=depth, count=48) for s in (steps, unrolled(steps)))
    assert cycles(folded) == pytest.approx(cycles(flat), rel=1e-4)


@given(programs(st.just(Barrier(9))))
def test_folding_changes_nothing_across_barriers(steps):
    steps = [Loop(3, [*steps, Barrier(1), LOAD]), WORK]
    assert cycles(launch(steps)) == pytest.approx(cycles(launch(unrolled(steps))), rel=1e-4)


@given(programs(st.just(Barrier(9))), st.integers(1, 300))
def test_a_timeline_is_bounded_and_no_pipe_does_two_things_at_once(steps, most):
    trace = launch(steps, depth=2)
    events, total = timeline(trace, SOC, most), simulate(trace, SOC).time_us
    assert len(events) <= most
    assert all(event.start_us + event.duration_us <= total + 1e-9 for event in events)
    lasting = sorted((e for e in events if e.duration_us > 1e-9), key=lambda e: e.pipe)
    for _, on_pipe in groupby(lasting, key=lambda e: e.pipe):
        assert all(a.start_us + a.duration_us <= b.start_us + 1e-9 for a, b in pairwise(on_pipe))


def test_a_timeline_shows_the_first_passes_and_folds_the_rest():
    events = timeline(launch([Loop(10**9, [LOAD, WORK])], count=4), SOC, max_events=6)
    assert [(e.core, e.cores, e.pipe, e.op) for e in events if e.pipe == "vector"] == [
        (0, 4, "vector", "work"),
        (0, 4, "vector", "999999999 more passes"),
    ]
    busy = {event.pipe: event.busy for event in events if event.busy is not None}
    assert busy["vector"] == pytest.approx(WORK.cycles / 210)
    end = max(event.start_us + event.duration_us for event in events)
    assert end * SOC.mhz == pytest.approx(start_up(SOC, 4) + 210 * 10**9)


def test_the_perfetto_trace_names_every_track():
    tiling = tiler.solve("add_example_v2", "Ascend910B2", [1 << 40], "float32")
    events = json.loads(json.dumps(perfetto_trace(trace_of(tiling), SOC, 500)))["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert 100 < len(slices) <= 500
    assert {tracks[event["tid"]] for event in slices} == {"mte2", "vector", "mte3"}
    end = max(event["ts"] + event["dur"] for event in slices)
    assert end == pytest.approx(tiling.cost.time_us, rel=0.03)


@pytest.mark.parametrize("name", kernel_names())
def test_the_model_agrees_with_the_simulator(name):
    comparison = compare(parse_request({**find_kernel(name).examples[0], "kernel": name}))
    assert comparison.agrees, comparison
