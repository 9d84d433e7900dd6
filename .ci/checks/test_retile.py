"""Retiles operators of our own, each with a weakness planted, and runs the copies."""

import json
import random
import re
import shutil
import struct
import subprocess
import sys

import httpx
import pytest

import tiler
from benchmarks.retile import compare
from benchmarks.serving import TILER_SERVE, running
from tests.source.operators import EXAMPLE, PROJECT, SOC, edited
from tiler.source.folder import Folder
from tiler.source.host_build import build_host
from tiler.source.isolation import isolated
from tiler.source.operator import Operator
from tiler.source.retile.plans import Split

HALVE = PROJECT.parent / "halve"
HOST, KERNEL = "op_host/halve.cpp", "op_kernel/halve.cpp"


def run(*arguments, code=0):
    command = [sys.executable, "-m", "tiler", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr * bool(code)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def audited(folder, sizes, soc=SOC):
    requests = [{"shape": [n] if isinstance(n, int) else n, "dtype": "float32"} for n in sizes]
    return tiler.audit([folder], soc, requests=requests).answers


def ragged(count, powers=(0, 22)):
    draw = random.Random(7)
    return [int(2 ** draw.uniform(*powers)) for _ in range(count)]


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


def with_edits(folder, *edits):
    """Halve, with each pair of texts replaced in its host."""
    shutil.copytree(HALVE, folder)
    text = (folder / HOST).read_text()
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    (folder / HOST).write_text(text)
    return folder


def launches(folder, size, cores=None, ub_bytes=None, soc=SOC):
    operator = Operator(folder, soc)
    return operator.tile(operator.case(shape=[size]), cores, ub_bytes).launch


def with_plan(copy, plan):
    """Makes `plan`, a row of the header's table, the copy's only one."""
    [header] = copy.glob("op_host/*_retiled.h")
    header.write_text(re.sub(r"\{4099, 4099, .*\}", plan.replace("}", ", 0}"), header.read_text()))


def test_the_copy_leaves_what_its_search_cannot_vouch_for(tmp_path):
    key = "context->SetTilingKey(blocks == 777);\n    HalveTilingData tiling;"
    original = with_edits(
        tmp_path / "halve",
        ("HalveTilingData tiling;", key),
        ("ubBytes / 4 /", "ubBytes / 8 /"),
        ('AddConfig("ascend910b")', 'AddConfig("ascend910b").AddConfig("ascend950")'),
    )
    copy = tiler.retile(original, SOC, tmp_path / "copy", requests=[{"shape": [4099]}]).folder
    with_plan(copy, "{1, 1LL << 40, 2, 2, 196352}")
    assert isolated(launches, copy, 5000).block_dim == 2
    another_key, too_large_for_a_field = (777 * 8,), (1 << 34,)
    another_architecture = 5000, 48, 196352, "Ascend950PR_9599"
    for case in (another_key, too_large_for_a_field, another_architecture):
        assert isolated(launches, copy, *case) == isolated(launches, original, *case)
    for ub_bytes in (196352, 100_000):
        step_bytes = struct.unpack("8I", isolated(launches, copy, 1 << 22, 48, ub_bytes).data)[3]
        assert 0.9 * ub_bytes < 4 * step_bytes <= ub_bytes


def test_what_the_host_refuses_on_a_pretended_chip_gets_the_real_one(tmp_path):
    picky = "if (blocks == 777 && cores < 48) return ge::GRAPH_FAILED;\n    HalveTilingData tiling;"
    original = with_edits(tmp_path / "halve", ("HalveTilingData tiling;", picky))
    requests = [{"shape": [4099]}]
    copy = tiler.retile(original, SOC, tmp_path / "copy", requests=requests, tuning=True).folder
    with_plan(copy, "{1, 9999, 0, 2, 196352}")
    assert [isolated(launches, copy, size).block_dim for size in (5000, 777 * 8)] == [2, 48]


@pytest.mark.parametrize("requests", [None, [{"shape": [1]}, {"shape": [4099]}]])
def test_a_crash_of_the_host_is_a_fault_that_remains(tmp_path, requests):
    crash = "if (blocks == 1) *(volatile int*)0 = 1;\n    HalveTilingData tiling;"
    original = with_edits(tmp_path / "halve", ("HalveTilingData tiling;", crash))
    result = tiler.retile(original, SOC, tmp_path / "copy", requests=requests, seconds=1, jobs=1)
    assert [(fault.kind, fault.line) for fault in result.remaining] == [("host_crash", 15)]


def test_a_template_is_wrapped_and_a_lambda_is_refused(tmp_path):
    template = ("static ge::graphStatus Split", "template <int> ge::graphStatus Split")
    original = with_edits(
        tmp_path / "a", template, ("(optiling::Split)", "(\noptiling::Split<1>\n)")
    )
    result = tiler.retile(original, SOC, tmp_path / "copy", requests=[{"shape": [4099]}])
    assert "+halve_retiled::Tiling<optiling::Split<1>>" in result.diff
    wrapped = "([](gert::TilingContext* c) { return optiling::Split(c); })"
    original = with_edits(tmp_path / "b", ("(optiling::Split)", wrapped))
    with pytest.raises(tiler.InvalidRequest, match="lambda"):
        tiler.retile(original, SOC, tmp_path / "other")


def test_attrs_of_every_type_and_optional_inputs_keep_other_requests_out(tmp_path):
    declared = """
        this->Input("extra").ParamType(OPTIONAL).DataType({ge::DT_INT64}).Format({ge::FORMAT_ND})
            .ValueDepend(REQUIRED);
        this->Attr("n").AttrType(OPTIONAL).Int(-3);
        this->Attr("flag").AttrType(OPTIONAL).Bool(true);
        this->Attr("axes").AttrType(OPTIONAL).ListInt({});
        this->Attr("mode").AttrType(OPTIONAL).String("a");
        this->Attr("limit").AttrType(OPTIONAL).Float(1.5);
        this->Output("y")"""
    reads = """if (*context->GetAttrs()->GetFloat(4) == 2) ubBytes /= 2;
    if (context->GetDeterministic() == 1) ubBytes /= 2;
    const uint64_t blocks"""
    edits = ('this->Output("y")', declared), ("const uint64_t blocks", reads)
    original = with_edits(tmp_path / "halve", *edits)
    kernel = (original / KERNEL).read_text().replace("GM_ADDR y", "GM_ADDR extra, GM_ADDR y")
    (original / KERNEL).write_text(kernel)
    base = {"shape": [4099], "attrs": {"limit": "-inf"}, "inputs": {"extra": {"value": [7, -1]}}}
    changes = {"n": 3, "flag": False, "axes": [0], "mode": "ab", "limit": 2}
    others = [base | {"attrs": base["attrs"] | {name: value}} for name, value in changes.items()]
    others += [base | {"inputs": {"extra": extra}} for extra in (None, {"value": [7, 1]})]
    result = tiler.retile(original, SOC, tmp_path / "copy", requests=[base] * 10_001)
    answers = tiler.audit([result.folder], SOC, requests=[base, *others]).answers
    assert [answer.launch.block_dim == 48 for answer in answers] == [False] + [True] * 7
    assert "GetDeterministic() != 1" in "".join(result.tables[0].membership)


def test_one_of_several_operators_with_a_root_and_a_refused_request(tmp_path):
    (tmp_path / "root/common/inc").mkdir(parents=True)
    (tmp_path / "root/common/inc/odd.h").write_text("constexpr int ODD = 13;")
    refusal = "if (blocks == ODD) return ge::GRAPH_FAILED;\n    HalveTilingData tiling;"
    include = '#include "halve_tiling.h"'
    edits = (include, f'{include}\n#include "odd.h"'), ("HalveTilingData tiling;", refusal)
    project = with_edits(tmp_path / "project", *edits)
    for file in HALVE.rglob("halve*.*"):
        text = file.read_text().replace("Halve", "Other").replace("halve", "other")
        (project / file.parent.name / file.name.replace("halve", "other")).write_text(text)
    (tmp_path / "shapes.csv").write_text("shape,dtype\n104,float32\n4099,float32\n")
    command = ["retile", project, "--soc", SOC, "--requests", tmp_path / "shapes.csv"]
    command += ["--root", tmp_path / "root", "--out", tmp_path / "copy"]
    assert "halve, other" in run(*command, code=2)
    said = run(*command, "--name", "halve")
    assert "[104]: the operator's TilingFunc refuses" in said
    assert "aligned split" in said or "even split" in said
    shutil.copy(tmp_path / "root/common/inc/odd.h", project / "op_host")
    request = ["--operator", project, "--soc", SOC, "--shape", 4099, "--dtype", "float32"]
    assert "wideCores" in run("solve", "other", *request)


def with_the_chip_in_its_compile_info(folder, kept_cores):
    """The example, whose TilingFunc gets the cores from another file, which reads them there."""
    shutil.copytree(EXAMPLE, folder)
    info = "struct GatedSiluCompileInfo { bool parsed; uint16_t cores; uint64_t ub; };"
    (folder / "op_host/parts").mkdir()
    (folder / "op_host/parts/kept_tiling.cpp").write_text(
        f'#include "register/op_impl_registry.h"\nnamespace optiling {{\n{info}\n'
        "uint64_t KeptCores(gert::TilingContext* c) {\n"
        "    return static_cast<const GatedSiluCompileInfo*>(c->GetCompileInfo())->cores;\n}\n}\n"
    )
    host = folder / "op_host/gated_silu_tiling.cpp"
    parse = f"""Context* c) {{
        const platform_ascendc::PlatformAscendC chip(c->GetPlatformInfo());
        auto kept = c->GetCompiledInfo<GatedSiluCompileInfo>();
        chip.GetCoreMemSize(platform_ascendc::CoreMemType::UB, kept->ub);
        kept->cores = {kept_cores};"""
    declared = f"{info}\nuint64_t KeptCores(gert::TilingContext*);"
    text = host.read_text().replace("struct GatedSiluCompileInfo {};", declared)
    text = text.replace("platform.GetCoreNumAiv()", "KeptCores(context)")
    host.write_text(text.replace("Context*)\n{", parse))
    return folder


def test_a_host_is_shown_a_smaller_chip_through_its_compile_info_in_another_file(tmp_path):
    kept = with_the_chip_in_its_compile_info(tmp_path / "gated_silu", "chip.GetCoreNumAiv()")
    requests = [{"shape": [4099], "dtype": "float32"}]
    result = tiler.retile(kept, SOC, tmp_path / "copy", requests=requests, tuning=True)
    assert result.notes == []
    assert '+#include "../gated_silu_retiled.h"' in result.diff
    with_plan(result.folder, "{1, 1LL << 40, 0, 5, 90000}")
    for soc in (SOC, "Ascend910B4"):
        shown = isolated(launches, result.folder, 1 << 22, None, None, soc)
        assert shown == isolated(launches, kept, 1 << 22, 5, 90000, soc)
        assert shown.block_dim == 5


def test_a_host_that_keeps_no_plain_count_of_cores_still_gets_the_derived_splits(tmp_path):
    kept = with_the_chip_in_its_compile_info(
        tmp_path / "gated_silu", "(chip.GetCoreNumAiv() + 3) / 4 * 4"
    )
    requests = [{"shape": [size], "dtype": "float16"} for size in (4096, 9001)]
    copy = tiler.retile(kept, SOC, tmp_path / "copy", requests=requests).folder
    answers = tiler.audit([copy], SOC, requests=requests).answers
    assert all(answer.check.ok and answer.launch.block_dim < 16 for answer in answers)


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


def test_a_saved_model_has_cpsat_and_emit_and_the_source_checks_it(tmp_path):
    model = tmp_path / "halve.py"
    run("retile", HALVE, "--soc", SOC, "--save-model", model)
    request = ["halve", "--soc", SOC, "--dtype", "float32", "--operator", HALVE]
    assert "--save-model" in run("emit", *request, "--shape", "N", code=2)
    assert "bool " in run("emit", *request, "--shape", "N", "--kernel-file", model)
    assert "exists" in run("retile", HALVE, "--soc", SOC, "--save-model", model, code=2)
    tiler.load_operator(HALVE)
    searched = {n: tiler.solve("halve", SOC, [n], "float32") for n in ragged(5, (10, 22))}
    tiler.load_kernel_file(model)
    tiler.load_operator(HALVE)
    for size, best in searched.items():
        tiling = tiler.solve("halve", SOC, [size], "float32", engine="cpsat", check="auto")
        assert tiling.check.ok
        assert tiling.cost.time_us == pytest.approx(best.cost.time_us, rel=0.15)


def test_a_folder_is_a_kernel_that_keeps_to_pins_and_limits():
    tiler.load_operator(EXAMPLE)
    keys = {"kernel": "gated_silu", "soc": SOC, "shape": [7, 9001], "dtype": "float16"}
    free = tiler.solve(**keys, attrs={"beta": 2}, check="auto")
    assert (free.fields["total"], free.fields["beta"], free.check.level) == (63007, 2, "full")
    assert free.to_dict()["own"]["gain"] > 1.1
    assert tiler.check(free.to_dict()).ok
    assert not tiler.check(free.to_dict() | {"block_dim": free.block_dim - 1}).ok
    assert tiler.solve(**keys, max_cores=3).block_dim == 3
    assert 0 < 20 * tiler.solve(**keys, max_ub_bytes=9000).fields["tile"] <= 9000
    with pytest.raises(tiler.Infeasible, match="at least 2048 B"):
        tiler.solve(**keys, max_ub_bytes=16)
    limited = free.to_dict()["request"] | {"max_ub_bytes": 999}
    assert not tiler.check(free.to_dict() | {"request": limited}).ok
    own = tiler.solve(**keys, pin={"split": 0, "cores": 48, "ub_bytes": 196352})
    assert own.cost.time_us == own.own_us
    with pytest.raises(tiler.Infeasible, match="cores must be from 1 to 48"):
        tiler.solve(**keys, pin={"cores": 49})
    with pytest.raises(tiler.InvalidRequest, match="differ in shape"):
        tiler.solve(**keys, attrs={"up_shape": [5]})


def test_sweep_and_the_service_take_a_folder():
    sweep = ["sweep", "--kernel", "halve", "--soc", SOC, "--dtype", "float32", "--operator", HALVE]
    rows = run(*sweep, "--shape", "N", "--dim", "N=1000/50001", "--format", "jsonl", "--jobs", 2)
    swept = [json.loads(row) for row in rows.splitlines()]
    assert [row["check"]["ok"] for row in swept] == [True, True]
    with (
        running([*TILER_SERVE, "--operator", HALVE], heavy_processes=1) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=120) as client,
    ):
        request = swept[1]["request"]
        assert (
            client.post("/v1/tilings?check=none", json=request).json()["data"] == swept[1]["data"]
        )
        pictures = client.post("/v1/explanations", json=request).json()["pictures"]
        assert pictures["run"]["cores"][0]["stores"]
        assert len(pictures["by_cores"]["points"]) > 5
        assert client.post("/v1/tilings", json=request | {"kernel": str(HALVE)}).status_code == 422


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
