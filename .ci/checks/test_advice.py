"""Plants each weakness in an operator of our own, and holds the advice to what undoing it gains."""

import shutil
from unittest import mock

import pytest

import tiler
from tests.source.operators import SOC
from tests.source.retiling import HALVE, KERNEL
from tiler.kernels.registry import find_soc
from tiler.source.isolation import isolated
from tiler.source.recording import TooLong
from tiler.source.retile import advice as advising
from tiler.source.retile.tabulating import Source

LOAD, MULS = "DataCopy(loaded, xGm[i * step], count);", "Muls(result, loaded, 0.5f, count);"
# Enough arithmetic that it is worth overlapping with the copies.
HEAVY = {MULS: MULS + " for (int k = 0; k < 6; k++) Div(result, result, loaded, count);"}
ROWS = "if (count > 127) DataCopy(loaded, xGm, {uint16_t(count / 128), 16, 16, 0});"
PLANTS = {
    "two slots": (
        HEAVY,
        {"InitBuffer(in, 2,": "InitBuffer(in, 1,", "InitBuffer(out, 2,": "InitBuffer(out, 1,"},
    ),
    "queues": (
        HEAVY,
        {"out.FreeTensor(result);": "out.FreeTensor(result); PipeBarrier<PIPE_ALL>();"},
    ),
    "at once": (
        {LOAD: "DataCopy(loaded, xGm[i * step], {uint16_t(count / 8), 1, 0, 0});"},
        {
            "DataCopy(loaded, xGm[i * step], {uint16_t(count / 8), 1, 0, 0});": (
                "for (uint32_t j = 0; j < count; j += 8) DataCopy(loaded[j], xGm[i * step + j], 8);"
            )
        },
    ),
    "vector call": (
        {},
        {MULS: "for (uint32_t j = 0; j < count; j++) result.SetValue(j, loaded.GetValue(j) / 2);"},
    ),
    # A table in x is read in rows, whose pitch is 1,024 B or else 1,056.
    "512 B line": (
        {"(__gm__ float*)x + begin": "(__gm__ float*)x", LOAD: ROWS},
        {"16, 16, 0});": "16, 17, 0});"},
    ),
}


def with_edits(to, *edits):
    text = (shutil.copytree(HALVE, to) / KERNEL).read_text()
    for old, new in (pair for each in edits for pair in each.items()):
        assert text.count(old) == 1
        text = text.replace(old, new)
    (to / KERNEL).write_text(text)
    return to, text


@pytest.mark.parametrize("cure", PLANTS)
def test_the_advice_names_the_line_and_the_change_gains_what_it_says(cure, tmp_path):
    base, weakness = PLANTS[cure]
    request = [{"shape": [3 << 17]}]
    sound, _ = with_edits(tmp_path / "sound", base)
    weak, text = with_edits(tmp_path / "weak", base, weakness)
    after, before = (tiler.advise(folder, SOC, requests=request) for folder in (sound, weak))
    [change] = [
        change for change in before.changes if cure in change.what and ", and" not in change.what
    ]
    planted = {text[: text.index(new)].count("\n") + 1 for new in weakness.values()}
    assert {place.line for place in change.places} >= planted
    print(cure, change.gain, before.time_us / after.time_us)
    assert before.time_us / after.time_us == pytest.approx(change.gain, rel=0.2)
    assert not any(cure in change.what for change in after.changes)
    assert before.lines or before.bound_by == "launch"


def test_a_large_kernel_that_the_scalar_pipe_bounds_gains_what_the_advice_says(tmp_path):
    """Past 128 lines of code, each call costs the scalar pipe its time, and so does each flag."""
    start = "TPipe pipe;"
    large = {start: "volatile int pad = 0;\n" + "pad = pad * 3 + 1;\n" * 130 + start}
    flags = "SetFlag<HardEvent::V_MTE3>(EVENT_ID7); WaitFlag<HardEvent::V_MTE3>(EVENT_ID7);"
    busy = {MULS: f"{MULS}\nfor (uint32_t j = 0; j < count; j += 64) {{ {flags} }}"}
    request = [{"shape": [1 << 22]}]
    folder, text = with_edits(tmp_path / "flags", large, busy)
    advice = tiler.advise(folder, SOC, requests=request)
    assert advice.bound_by == "scalar"
    assert advice.lines[0].place.line == text[: text.index(flags)].count("\n") + 1
    assert advice.lines[0].share > 0.9
    # A queue's calls take as long to issue as the flags that they would replace.
    assert not any("queues" in change.what for change in advice.changes)

    base, weakness = PLANTS["at once"]
    sound, _ = with_edits(tmp_path / "sound", large, base)
    weak, _ = with_edits(tmp_path / "weak", large, base, weakness)
    after, before = (
        tiler.advise(each, SOC, requests=[{"shape": [3 << 17]}]) for each in (sound, weak)
    )
    [change] = [change for change in before.changes if change.what.startswith("copy several")]
    assert before.time_us / after.time_us == pytest.approx(change.gain, rel=0.2)


def test_a_slow_kernel_gets_a_small_case_and_past_the_time_no_advice():
    assert isolated(advised_with, "_SECONDS_A_RUN").case == "float32[4099]"
    with pytest.raises(TooLong, match="to advise on; give a smaller shape"):
        isolated(advised_with, "SECONDS")


def advised_with(no_time_for):
    with mock.patch.object(advising, no_time_for, -1):
        return advising.advise(Source(str(HALVE), SOC, None, None), [], find_soc(SOC))
