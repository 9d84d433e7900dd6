"""The host of a retiled copy: how it is edited, and which requests it leaves alone."""

import re
import shutil
import struct

import pytest

import tiler
from tests.source.operators import EXAMPLE, SOC
from tests.source.retiling import HALVE, KERNEL, audited, run, with_edits
from tiler.source.isolation import isolated
from tiler.source.operator import Operator
from tiler.source.retile.plans import Plan, Split
from tiler.source.retile.tabulating import Wanted


def launches(folder, size, cores=None, ub_bytes=None, soc=SOC):
    operator = Operator(folder, soc)
    return operator.tile(operator.case(shape=[size]), cores, ub_bytes).launch


def with_plan(copy, plan):
    """Makes `plan`, a row of the header's table, the copy's only one."""
    [header] = copy.glob("op_host/*_retiled.h")
    header.write_text(
        re.sub(r"\{4099, 4099, .*\}", plan.replace("}", ", 0, 0}"), header.read_text())
    )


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
    assert "GetDeterministic() == 0" in "".join(result.tables[0].membership)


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


def test_a_neighbour_that_leads_back_to_the_original_does_not_replace_the_copys_host(tmp_path):
    original = tmp_path / "repository/ops/gated_silu"
    shutil.copytree(EXAMPLE, original)
    (tmp_path / "repository/common/inc").mkdir(parents=True)
    (neighbour := original.parent / "other/op_host").mkdir(parents=True)
    (original / "op_host/own.h").write_text("")
    (neighbour / "other.h").write_text('#include "../../gated_silu/op_host/own.h"')
    host = original / "op_host/gated_silu_tiling.cpp"
    host.write_text('#include "../../other/op_host/other.h"\n' + host.read_text())
    requests = [{"shape": [4099], "dtype": "float32"}]
    assert tiler.retile(original, SOC, tmp_path / "copy", requests=requests).folder


def test_an_operator_with_no_input_is_retiled_by_its_output(tmp_path):
    no_input = 'this->Input("x").ParamType(REQUIRED)', 'this->Output("y").ParamType(REQUIRED)'
    edits = ('this->Output("y").ParamType(REQUIRED).Follow("x");', ""), no_input
    fill = with_edits(tmp_path / "halve", *edits, ("GetInputShape", "GetOutputShape"))
    kernel = (fill / KERNEL).read_text().replace("GM_ADDR x, ", "").replace("*)x +", "*)y +")
    kernel = kernel.replace("DataCopy(loaded, xGm[i * step], count);", "")
    (fill / KERNEL).write_text(kernel.replace("Muls(result, loaded,", "Duplicate(result,"))
    copy = tiler.retile(fill, SOC, tmp_path / "copy", requests=[{"shape": [4099]}]).folder
    wanted, other = audited(copy, [4099, 4100])
    assert wanted.check.ok
    assert wanted.launch.block_dim < 16 < other.launch.block_dim


def test_requests_that_two_processes_share_give_one_table_that_is_found_at_each_size(tmp_path):
    shapes = [[size] for size in range(9000, 3000, -301)] + [[2, 4500], [3, 3000]]
    requests = [{"shape": shape} for shape in shapes]
    result = tiler.retile(HALVE, SOC, tmp_path / "copy", requests=requests, jobs=2)
    [table] = result.tables
    assert [each.least for each in table.classes] == sorted(range(9000, 3000, -301))
    answers = audited(result.folder, [*shapes, 3001, 8999, 9001])
    assert [answer.launch.block_dim == 48 for answer in answers] == [False] * 22 + [True] * 3


def test_a_key_that_was_never_run_on_a_pretended_chip_gets_the_real_one(tmp_path):
    """The key must not outlast the first call, since the second leaves it at its default."""
    key = "if (blocks == 777 && cores < 48) context->SetTilingKey(1);\n    HalveTilingData tiling;"
    original = with_edits(tmp_path / "halve", ("HalveTilingData tiling;", key))
    winner = Wanted({"shape": [4099]}, Plan(Split.HOST, 2, 196352))
    given = {"requests": [winner.request], "measured": [winner]}
    copy = tiler.retile(original, SOC, tmp_path / "copy", **given).folder
    with_plan(copy, "{1, 9999, 0, 2, 196352}")
    assert isolated(launches, copy, 5000).block_dim == 2
    assert isolated(launches, copy, 777 * 8) == isolated(launches, original, 777 * 8)


def test_a_function_that_a_header_declares_with_the_platform_keeps_its_signature(tmp_path):
    """Only another chip would call it, so the copy would run here and not load there."""
    declared = "uint32_t Cores(const platform_ascendc::PlatformAscendC& chip)"
    defined = (
        f'#include "cores.h"\n{declared} {{ return chip.GetCoreNum(); }}\nnamespace optiling {{'
    )
    original = with_edits(tmp_path / "halve", ("namespace optiling {", defined))
    (original / "op_host/cores.h").write_text(f"{declared};")
    winner = Wanted({"shape": [5000]}, Plan(Split.HOST, 2, 196352))
    given = {"requests": [{"shape": [4099]}], "measured": [winner], "tuning": True}
    result = tiler.retile(original, SOC, tmp_path / "copy", **given)
    assert "#define PlatformAscendC" not in (result.folder / "op_host/halve_retiled.h").read_text()
    assert any("winner is left out" in note for note in result.notes)
    assert isolated(launches, result.folder, 4099).block_dim < 16


def test_a_host_that_remembers_its_first_chip_is_never_shown_a_smaller_one(tmp_path):
    once = "static const uint32_t all = chip.GetCoreNumAiv();\n    uint64_t ubBytes"
    edits = ("chip.GetCoreNumAiv()", "all"), ("uint64_t ubBytes", once)
    original = with_edits(tmp_path / "halve", *edits)
    winners = [
        Wanted({"shape": [3000]}, Plan(Split.HOST, 48, 196352)),
        Wanted({"shape": [5000]}, Plan(Split.HOST, 2, 90000)),
    ]
    given = {"requests": [{"shape": [4099]}], "measured": winners}
    result = tiler.retile(original, SOC, tmp_path / "copy", **given)
    assert any("cannot show this host a smaller chip" in note for note in result.notes)
    assert [answer.launch.block_dim for answer in audited(result.folder, [5000, 9999])] == [48] * 2
