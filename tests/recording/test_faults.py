import shutil

import numpy as np
import pytest

from tests.recording.planted import SOURCE, launch, line_of
from tiler.machine.faults import Unsupported

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

RIGHT = ("none", "hand_made_flags", "two_phases", "atomic_sum", "scalar_loop", "pointer_loop")
# The kind of each planted fault, its core, and words that give its amount.
FAULTS = {
    "tail_rounded_down": ("output_unwritten", 3, "12 of the 40012 B of z"),
    "last_core_takes_full_share": ("gm_write_out_of_bounds", 3, "948 B past the end of z"),
    "starts_too_early": ("gm_read_out_of_bounds", 0, "32 B before the start of x"),
    "absent_input": ("gm_no_tensor", 0, "2048 B"),
    "workspace_too_small": ("gm_write_out_of_bounds", 2, "20006 B past the end of the workspace"),
    "scratch_too_small": ("ub_write_past_buffer", 0, "1024 B past the end of its buffer scratch"),
    "scratch_never_made": ("ub_no_buffer", 0, "Duplicate"),
    "scratch_past_ub": ("ub_past_chip", 0, "1984 B past"),
    "misaligned_call": ("ub_misaligned", 0, "byte 12300"),
    "scalar_past_buffer": ("ub_write_past_buffer", 0, "SetValue writes 4 B past"),
    "too_many_rows": ("api_range", 0, "5000"),
    "slot_leaked": ("queue_exhausted", 0, "2 buffers"),
    "dequeue_twice": ("queue_empty", 0, "0 tensors"),
    "enqueue_twice": ("queue_overflow", 0, "depth 1"),
    "store_from_input_queue": ("missing_sync", 0, "2048 B of xQueue"),
    "load_not_awaited": ("missing_sync", 0, "MTE2_V"),
    "buffer_reused_too_soon": ("missing_sync", 0, "1024 B of scratch"),
    "reload_too_soon": ("missing_sync", 0, "loads 32 B of z"),
    "flag_never_set": ("deadlock", 0, "V_MTE2 3"),
    "flag_left_set": ("flag_unbalanced", 0, "V_MTE2 3"),
    "scalars_share_a_line": ("cache_line_race", 0, "64 B from byte 10176 of z"),
    "core_skips_sync_all": ("deadlock", 0, "3 cores wait at a SyncAll that core 1 ends without"),
    "signal_never_sent": ("deadlock", 0, "4 cores wait"),
    "divides_by_zero": ("division_by_zero", 0, "by 0"),
    "null_pointer": ("crash", 0, "address 0"),
    "index_past_array": ("array_index", 2, "outside its array"),
    "asserts": ("assertion", 0, "length < 0"),
}
FAULTS_IN_VALUES = {
    "pointer_runs_off": ("gm_pointer_out_of_bounds", 0, "4154292 B past z"),
    "scratch_not_cleared": ("output_depends_on_leftovers", 0, "bytes of the buffer scratch"),
    "sum_not_cleared": ("output_depends_on_leftovers", 0, "element 0, depend on what z held"),
    "shares_overlap": ("core_race", 0, "32 B from byte 10240 of z"),
    "no_sync_all": ("core_race", 0, "of the workspace that core 3 writes"),
}


def require(findings, plant, kind, core, words):
    blamed = [f for f in findings if (f.kind, f.line) == (kind, line_of(plant))]
    assert blamed, findings
    assert (blamed[0].file, blamed[0].core) == (str(SOURCE), core)
    assert words in blamed[0].detail


@pytest.mark.parametrize("plant", RIGHT)
def test_a_right_kernel_adds_and_nothing_is_found(plant):
    run = launch(plant)
    assert run.found == []
    assert np.array_equal(run.outputs["z"], run.inputs["x"] + run.inputs["y"])
    dry = launch(plant, values=False)
    assert (dry.found, dry.followed, dry.time_us) == ([], True, run.time_us)


@pytest.mark.parametrize("values", [False, True])
@pytest.mark.parametrize("plant", FAULTS)
def test_a_fault_has_its_line_core_and_amount(plant, values):
    require(launch(plant, values=values).verdict.faults, plant, *FAULTS[plant])


@pytest.mark.parametrize("plant", FAULTS_IN_VALUES)
def test_some_faults_show_only_in_values(plant):
    require(launch(plant).verdict.faults, plant, *FAULTS_IN_VALUES[plant])
    assert launch(plant, values=False).verdict.ok


@pytest.mark.parametrize(
    ("plant", "kind", "words"),
    [
        ("tail_rounded_up", "gm_write_last_block", "20 B past"),
        ("tail_rounded_to_512", "gm_write_within_512", "436 B past"),
    ],
)
def test_an_overrun_inside_the_allocation_is_a_warning(plant, kind, words):
    run = launch(plant)
    assert run.verdict.ok
    require(run.warnings, plant, kind, 3, words)


@pytest.mark.parametrize("plant", ["spins", "counts_down_for_ever"])
def test_a_hang_is_a_fault_and_the_next_launch_works(plant):
    run = launch(plant, total=100, values=False, seconds=0.05)
    require(run.verdict.faults, plant, "hang", 0, "still")
    assert launch("none").verdict.ok


def test_an_unsupported_call_is_an_error_with_its_line():
    with pytest.raises(Unsupported, match=f"planted.cpp:{line_of('uses_cube')}: a buffer of the"):
        launch("uses_cube")


def test_a_launch_without_values_says_when_it_cannot_follow_the_kernel():
    run = launch("rows_from_tensor", values=False)
    assert run.verdict.ok and not run.followed
    require(run.verdict.notes, "rows_from_tensor", "needs_values", 0, "depend on a value")


def test_a_launch_without_values_follows_those_that_it_is_given():
    assert launch("rows_from_tensor", values=False, y=np.ones(10_003)).found == []
    [fault] = launch("rows_from_tensor", values=False, y=np.zeros(10_003)).verdict.faults
    assert fault.kind == "output_unwritten"


@pytest.mark.parametrize("total", [7, 10_003])
def test_an_output_in_place_may_be_written_in_part_but_not_by_rounding(total):
    assert launch("rows_from_tensor", total, y=np.zeros(total), inplace=True).verdict.ok
    [fault] = launch("tail_rounded_down", total, inplace=True).verdict.faults
    assert (fault.kind, fault.line) == ("output_unwritten", line_of("tail_rounded_down"))


def test_a_core_that_polls_global_memory_gives_way_to_the_others():
    run = launch("polls")
    assert run.found == []
    assert np.array_equal(run.outputs["z"], run.inputs["x"] + run.inputs["y"])
    require(launch("polls", values=False).verdict.notes, "polls", "needs_values", 0, "a value")


def test_cores_that_set_the_same_elements_of_a_line_lose_none():
    run = launch("scalars_set_twice")
    assert run.found == []
    assert np.array_equal(run.outputs["z"], run.inputs["x"] + run.inputs["y"])
