"""Retiles operators of our own, each with a weakness planted, and runs the copies."""

import json
import sys

import pytest

import tiler
from benchmarks.retile import compare
from tests.source.operators import EXAMPLE, PROJECT, SOC, edited
from tests.source.retiling import HALVE, HOST, KERNEL, audited, ragged, run, with_edits
from tiler.source.folder import Folder
from tiler.source.host_build import build_host
from tiler.source.isolation import isolated
from tiler.source.operator import Operator
from tiler.source.retile.likeliest import likeliest_searcher
from tiler.source.retile.membership import membership_test
from tiler.source.retile.plans import Split


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def halved(tmp_path_factory):
    before = contents(HALVE)
    result = tiler.retile(HALVE, SOC, tmp_path_factory.mktemp("retiled") / "halve")
    assert contents(HALVE) == before
    return result


def test_the_copy_gains_on_unseen_sizes_and_never_loses(halved):
    assert {each.plan.split for each in halved.tables[0].classes if each.plan} >= {Split.ALIGNED}
    gains, new_faults = isolated(compare, str(HALVE), str(halved.folder), str(HALVE.parent), 1)
    assert new_faults == 0
    assert min(gains)[0] > 0.98
    assert max(gains)[0] > 1.3
    assert contents(halved.folder).keys() - contents(HALVE).keys() == {
        (halved.folder / "op_host/halve_retiled.h").relative_to(halved.folder)
    }


@pytest.mark.parametrize("soc", [SOC, "Ascend910B4"])
def test_the_copy_is_right_at_any_rank_and_on_a_smaller_chip(halved, soc):
    answers = audited(halved.folder, [*ragged(25), (1 << 24) + 3, [3, 7, 1001]], soc)
    assert all(answer.check.ok for answer in answers)
    assert max(answer.launch.block_dim for answer in answers) == (48 if soc == SOC else 40)
    assert answers[-1].launch.block_dim < 20


def test_a_normal_build_reads_no_environment(halved):
    library = build_host(Folder.at(halved.folder), "Halve", 2201).library
    assert b"TILER_CHOICE" not in library.read_bytes()


def test_nothing_is_replaced_and_a_copy_is_not_retiled_again(halved, tmp_path):
    before = contents(halved.folder)
    assert "no empty folder" in run("retile", HALVE, "--soc", SOC, "--out", halved.folder, code=2)
    assert "inside the input" in run("retile", HALVE, "--soc", SOC, "--out", HALVE / "x", code=2)
    assert "already" in run("retile", halved.folder, "--soc", SOC, "--out", tmp_path / "x", code=2)
    assert contents(halved.folder) == before
    assert list(tmp_path.iterdir()) == []


def test_a_budget_that_leaves_out_a_buffer_is_mended_at_every_size(tmp_path):
    faulty, _ = edited(HALVE, tmp_path / "halve", HOST, "ubBytes / 4 /", "ubBytes / 3 /")
    sizes = [*ragged(6, (19, 24)), (1 << 28) + 5]
    assert not all(answer.check.ok for answer in audited(faulty, sizes))
    result = tiler.retile(faulty, SOC, tmp_path / "copy")
    assert result.cured
    assert result.remaining == []
    assert all(answer.check.ok for answer in audited(result.folder, sizes))


def test_a_fault_that_sleeps_on_the_real_chip_is_not_woken(tmp_path):
    """The kernel goes wrong on exactly 6 cores, which its host takes only for 48 elements."""
    old, new = "i < steps; i++", "i < steps - (GetBlockNum() == 6 && data.wide > 64); i++"
    sleeping, _ = edited(HALVE, tmp_path / "halve", KERNEL, old, new)
    copy = tiler.retile(sleeping, SOC, tmp_path / "copy").folder
    assert all(answer.check.ok for answer in audited(copy, ragged(80, (9, 16))))


def test_a_fault_that_no_tiling_avoids_is_reported_with_its_line(tmp_path):
    old = "DataCopy(yGm[i * step], result, count);"
    faulty, line = edited(
        HALVE, tmp_path / "halve", KERNEL, old, old.replace("result", "result[1]")
    )
    said = run("retile", faulty, "--soc", SOC, "--out", tmp_path / "copy", "--seconds", 2, code=1)
    assert f"halve.cpp:{line}: error:" in said
    assert not (tmp_path / "copy").exists()


def test_an_operator_that_ignores_the_chip_gets_that_said_and_no_copy(tmp_path):
    host, _ = edited(HALVE, tmp_path / "a", HOST, "chip.GetCoreNumAiv(), blocks", "1, blocks")
    host, _ = edited(host, tmp_path / "b", HOST, "ubBytes / 4 / 32 * 8", "8192")
    old, new = "core = GetBlockIdx(),", "core = 0,"
    fixed, _ = edited(host, tmp_path / "halve", KERNEL, old, new)
    (tmp_path / "shapes.csv").write_text("shape,dtype\n4096,float32\n")
    out = tmp_path / "copy"
    said = run("retile", fixed, "--soc", SOC, "--out", out, "--requests", tmp_path / "shapes.csv")
    assert "ignores the chip" in said
    assert not out.exists()
    tiler.load_operator(fixed)
    with pytest.raises(tiler.Infeasible, match="no tiling within 48 cores and 9000 B"):
        tiler.solve("halve", SOC, [4096], "float32", max_ub_bytes=9000)


def test_a_pretended_chip_serves_the_given_shapes_of_a_project_and_no_others(tmp_path):
    attrs = {"plant": 'a "quoted\\ */ word'}
    wanted = [{"shape": [96, 64], "attrs": attrs}, {"shape": [200, 64], "attrs": attrs}]
    others = [{"shape": [97, 64], "attrs": attrs}, {"shape": [96, 72], "attrs": attrs}]
    others += [{"shape": [96, 64]}, {"shape": [96, 64], "attrs": attrs | {"bias": 2}}]
    copy = tiler.retile(PROJECT, SOC, tmp_path / "copy", requests=wanted).folder
    before, after = (
        tiler.audit([f], SOC, requests=wanted + others).answers for f in (PROJECT, copy)
    )
    assert all(answer.check.ok for answer in after)
    assert [a.time_us < b.time_us for a, b in zip(after, before, strict=True)][:2] == [True] * 2
    assert [a.launch for a in after[2:]] == [b.launch for b in before[2:]]


def test_a_profile_gives_the_real_shapes(tmp_path):
    header = "OP Type,Input Shapes,Input Data Types,Output Shapes,Output Data Types"
    rows = [
        'GatedSilu,"8,1000;8,1000",FLOAT16;FLOAT16,"8,1000",FLOAT16',
        "Abs,64,FLOAT,64,FLOAT",
    ]
    (tmp_path / "op_summary.csv").write_text("\n".join([header, *rows]))
    out, requests = tmp_path / "copy", tmp_path / "op_summary.csv"
    said = run("retile", EXAMPLE, "--soc", SOC, "--out", out, "--requests", requests)
    assert "8,000 " in said
    assert "float32" not in said
    [answer] = tiler.audit([out], SOC, [8000], "float16", {"beta": 1.702}).answers
    assert answer.launch.block_dim < 16


# Stands for the operator's own test program on a device where 4 cores are best.
PROGRAM = """
import sys
from tiler.source.operator import Operator
operator = Operator(sys.argv[1], "Ascend910B2")
cores = operator.tile(operator.case(shape=[100003], dtype="float32")).launch.block_dim
print(cores + 16 / cores)
"""


def test_a_tuning_build_is_tuned_and_its_winner_is_shipped(halved, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "shapes.jsonl").write_text('{"shape": [100003], "dtype": "float32"}')
    retile = ["retile", HALVE, "--soc", SOC, "--requests", tmp_path / "shapes.jsonl", "--out"]
    run(*retile, tmp_path / "tuning", "--tuning")
    tune = ["tune", "halve", "--operator", HALVE, "--soc", SOC, "--shape", 100003]
    tune += ["--dtype", "float32", "--format", "json", "--runner"]
    program = f"{sys.executable} {tmp_path / 'program.py'}"
    store = ["--store", tmp_path / "tuning.db"]
    winner = json.loads(run(*tune, f"{program} {tmp_path / 'tuning'}", "--trials", 5, *store))
    assert winner["block_dim"] < 16
    assert winner["tuning"]["gain"] > 0.5
    run(*retile, tmp_path / "shipped", *store)
    [answer] = audited(tmp_path / "shipped", [100003])
    assert (answer.launch.block_dim, answer.launch.data.hex()) == (
        winner["block_dim"],
        winner["data"],
    )
    ordinary = [f"{program} {halved.folder}", "--trials", 1, "--store", tmp_path / "other.db"]
    assert "retile --tuning" in run(*tune, *ordinary, code=1)


def test_a_guess_of_one_row_gives_way_to_one_that_the_host_spreads(tmp_path):
    rows = "context->GetInputShape(0)->GetStorageShape().GetDimNum() < 2 ? 1 : chip.GetCoreNumAiv()"
    by_rows = with_edits(tmp_path / "halve", ("chip.GetCoreNumAiv()", rows))
    assert isolated(likeliest_family, by_rows) == "float32 [N, 256]"
    assert isolated(likeliest_family, HALVE) == "float32"


def likeliest_family(folder):
    return str(likeliest_searcher(Operator(folder, SOC), 0).family)


def test_a_float_attr_may_vary_only_if_runs_to_the_end_show_that_it_changes_nothing(tmp_path):
    attr = 'this->Output("y")', 'this->Attr("eps").AttrType(OPTIONAL).Float(3);this->Output("y")'
    sound, stopping = (with_edits(tmp_path / name, attr) for name in ("sound", "stopping"))
    kernel = (stopping / KERNEL).read_text()
    (stopping / KERNEL).write_text(kernel.replace("TPipe pipe;", "TPipe pipe; __builtin_trap();"))
    assert "Attr<float>" not in isolated(likeliest_membership, sound)
    assert "Attr<float>" in isolated(likeliest_membership, stopping)


def likeliest_membership(folder):
    family = likeliest_searcher(Operator(folder, SOC), 0).family
    return "".join(membership_test(family, one_size=False))


def test_the_benchmark_counts_a_refusal_by_the_copy_as_a_new_fault(tmp_path):
    refusal = "if (blocks > 1 << 19) return ge::GRAPH_FAILED;\n    HalveTilingData tiling;"
    worse = with_edits(tmp_path / "halve", ("HalveTilingData tiling;", refusal))
    gains, new_faults = isolated(compare, str(HALVE), str(worse), str(tmp_path), 1)
    assert (len(gains), new_faults) == (12, 1)


def test_dtypes_that_the_time_does_not_reach_are_left_out_with_a_note(tmp_path):
    result = tiler.retile(EXAMPLE, SOC, tmp_path / "copy", seconds=0.001, jobs=1)
    assert len(result.tables) == 1
    assert "2 of the 3 combinations of dtypes were not searched" in result.notes[-1]
