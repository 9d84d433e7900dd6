"""Models that retile derives from hosts of other forms than the plain elementwise one."""

import tiler
from tests.source.operators import PROJECT, SOC, edited
from tests.source.retiling import HALVE, KERNEL, audited, ragged, with_edits
from tiler.source.retile.plans import Split

ROW_HOST = "op_host/row_scale.cpp"


def test_a_split_by_rows_gets_the_cores_that_its_host_leaves_idle(tmp_path):
    asked = "platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv()"
    on_four, _ = edited(PROJECT, tmp_path / "project", ROW_HOST, asked, "4")
    result = tiler.retile(on_four, SOC, tmp_path / "copy")
    [table] = result.tables
    assert (table.name, table.derived.row) == ("float32 [N, 256]", 256)
    shapes = [[rows, 256] for rows in ragged(8, (9, 14))]
    for before, after in zip(*(audited(f, shapes) for f in (on_four, result.folder)), strict=True):
        assert after.check.ok
        assert before.time_us > 2 * after.time_us


def test_a_kernel_that_counts_on_its_hosts_split_gets_no_aligned_one(tmp_path):
    old = "wideBefore * data.wide + (core - wideBefore) * data.narrow"
    trusting, _ = edited(
        HALVE, tmp_path / "halve", KERNEL, old, "core * data.narrow + wideBefore * 8"
    )
    result = tiler.retile(trusting, SOC, tmp_path / "copy")
    assert result.tables[0].derived.splits == (Split.EVEN,)
    assert all(answer.check.ok for answer in audited(result.folder, ragged(20, (9, 20))))


def test_more_cores_than_the_hosts_get_their_part_of_the_workspace(tmp_path):
    ask = "context->GetWorkspaceSizes(2)[0] = chip.GetLibApiWorkSpaceSize() + 64 * cores;\n"
    timid = with_edits(
        tmp_path / "timid",
        ("chip.GetCoreNumAiv(), blocks", "chip.GetCoreNumAiv(), blocks / 8192 + 1"),
        ("HalveTilingData tiling;", ask + "HalveTilingData tiling;"),
    )
    note = "GlobalTensor<float> notes;\nnotes.SetGlobalBuffer((__gm__ float*)workspace);\n"
    note += "notes.SetValue(16 * core, 1);\nTPipe pipe;"
    timid, _ = edited(timid, tmp_path / "halve", KERNEL, "TPipe pipe;", note)
    copy = tiler.retile(timid, SOC, tmp_path / "copy", requests=[{"shape": [60_001]}]).folder
    [before], [after] = (audited(folder, [60_001]) for folder in (timid, copy))
    assert after.check.ok
    more_cores = after.launch.block_dim - before.launch.block_dim
    assert after.launch.workspace_bytes - before.launch.workspace_bytes == 64 * more_cores > 0
