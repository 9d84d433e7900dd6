"""Retiles operators that have a fault of their own, at some sizes or at all."""

import pytest

import tiler
from tests.source.operators import SOC, edited
from tests.source.retiling import HALVE, KERNEL, audited, run, with_edits
from tiler.source.isolation import isolated
from tiler.source.operator import Operator
from tiler.source.retile.likeliest import likeliest_searcher
from tiler.source.retile.size_classes import Judge

SIZE = "context->GetInputShape(0)->GetStorageShape().GetShapeSize()"


def faulty_on_several_cores(tmp_path, condition):
    """Halve, which leaves out tiles where `condition` holds unless it has only one core.

    A field that fits no formula keeps a derived split from mending that.
    """
    host = with_edits(
        tmp_path / "host",
        (
            "(narrow + step - 1) / step",
            f"cores > 1 && ({condition}) ? 0 : (narrow + step - 1) / step",
        ),
        (
            "set_wideCores(blocks % cores)",
            "set_wideCores(blocks % cores + (cores * cores % 7 << 16))",
        ),
    )
    old = "GET_TILING_DATA(data, tiling);"
    return edited(host, tmp_path / "halve", KERNEL, old, f"{old} data.wideCores &= 0xFFFF;")[0]


@pytest.mark.parametrize(
    ("condition", "faulty", "sound", "said"),
    [
        ("% 8 == 7", (300_007, 20_000_007), (400_014, 20_000_000), "size % 32 is 7, 15, 23, 31"),
        ("% 8 == 1", (3001, 300_001, 3_000_001), (300_007,), "size % 32 is 1, 9, 17, 25"),
        ("> 400000", (400_001, 500_000), (300_007, 400_000), "400,001 to 524,287"),
        ("== 262144", (262_144,), (262_145, 300_000), "262,145 to"),
    ],
)
def test_a_slower_cure_is_kept_to_the_sizes_that_need_it(tmp_path, condition, faulty, sound, said):
    original, copy = faulty_on_several_cores(tmp_path, f"{SIZE} {condition}"), tmp_path / "copy"
    assert said in run("retile", original, "--soc", SOC, "--out", copy)
    assert not any(answer.check.ok for answer in audited(original, faulty))
    assert all(answer.check.ok for answer in audited(copy, faulty + sound))
    for before, after in zip(audited(original, sound), audited(copy, sound), strict=True):
        assert after.time_us < 1.02 * before.time_us


def test_a_fault_that_stays_the_same_is_reported_and_does_not_stop_the_gain(tmp_path):
    old = "DataCopy(yGm[i * step], result, count);"
    new = old.replace("count", "count - 8 * (core + 1 == GetBlockNum() && i + 1 == steps)")
    short, line = edited(HALVE, tmp_path / "halve", KERNEL, old, new)
    result = tiler.retile(short, SOC, tmp_path / "copy", requests=[{"shape": [8192]}])
    assert [(fault.kind, fault.line) for fault in result.remaining] == [("output_unwritten", line)]
    [before], [after] = (audited(folder, [8192]) for folder in (short, result.folder))
    assert after.check.faults[0].detail == before.check.faults[0].detail
    assert before.time_us > 1.3 * after.time_us


def test_a_race_stops_the_gain_since_other_timing_may_wake_it(tmp_path):
    old = "out.EnQue(result);\n        result = out.DeQue<float>();"
    racing, _ = edited(HALVE, tmp_path / "halve", KERNEL, old, "")
    result = tiler.retile(racing, SOC, tmp_path / "copy", requests=[{"shape": [8192]}])
    assert {fault.kind for fault in result.remaining} == {"missing_sync"}
    assert result.folder is None


@pytest.mark.parametrize(
    ("by_core", "is_kept"),
    [
        ("Muls(result, result, 1 + core % 2 * 2e-7f", True),
        ("Adds(result, result, 1e-3f * core", False),
    ],
)
def test_outputs_may_differ_in_the_last_bits_of_each_element_only(tmp_path, by_core, is_kept):
    old = "Muls(result, loaded, 0.5f, count);"
    new = f"Muls(result, loaded, 8.0f, count); Exp(result, result, count); {by_core}, count);"
    varying, _ = edited(HALVE, tmp_path / "halve", KERNEL, old, new)
    copy = tiler.retile(varying, SOC, tmp_path / "copy", requests=[{"shape": [8192]}]).folder
    assert (copy is not None) == is_kept


def test_classes_that_came_before_a_fault_was_woken_are_run_at_more_sizes():
    before, after = isolated(sizes_before_and_after_a_review)
    assert before < 20 <= after


def sizes_before_and_after_a_review():
    judge = Judge(likeliest_searcher(Operator(HALVE, SOC), 0))
    [settled] = judge.settle(8192, 16383)
    assert judge.reviewed(settled) == [settled]
    judge.searcher.woke.add(settled.plan.split)
    [reviewed] = judge.reviewed(settled)
    return len(settled.sizes), len(reviewed.sizes)
