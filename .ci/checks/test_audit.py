"""Whole audits of our own operators, as they are and with a mistake planted in a copy."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient

import tiler
from api.app import create_app
from api.settings import Settings
from tests.source.operators import EXAMPLE, EXAMPLES, PROJECT, SOC, edited, place_of
from tiler.source.isolation import Crashed, isolated

KERNEL, TILING = "op_kernel/gated_silu.cpp", "op_host/gated_silu_tiling.cpp"
REFERENCE, MODEL = EXAMPLES / "gated_silu_reference.py", EXAMPLES / "gated_silu_model.py"
# The fault, the edit that brings it in, and a case that shows it.
PLANTS = {
    "ub_past_chip": (TILING, "6 * width +", "5 * width +", 1_000_003, "float32"),
    "ub_write_past_buffer": (
        KERNEL,
        "(divisorBuffer_, tiling.tile * sizeof(float)",
        "(divisorBuffer_, tiling.tile * sizeof(T)",
        9000,
        "float16",
    ),
    "ub_no_buffer": (
        KERNEL,
        "(sizeof(T) != sizeof(float))",
        "(IsSameType<T, bfloat16_t>::value)",
        9,
        "float16",
    ),
    "ub_misaligned": (KERNEL, "Adds(divisor, divisor,", "Adds(divisor, divisor[1],", 9, "float32"),
    "output_unwritten": (
        KERNEL,
        "DataCopyPad(y_[at], y, OneRun(count))",
        "DataCopy(y_[at], y, count)",
        9001,
        "float32",
    ),
    "gm_write_out_of_bounds": (
        KERNEL,
        "? begin + tiling_.share : tiling_.total",
        "? begin + tiling_.share : tiling_.total + 999",
        9,
        "float32",
    ),
    "output_depends_on_leftovers": (
        KERNEL,
        "Muls(divisor, from, -tiling_.beta, count);",
        "",
        9,
        "float32",
    ),
    "queue_exhausted": (KERNEL, "upQueue_.FreeTensor(up);", "", 1_000_003, "float32"),
    "deadlock": (
        KERNEL,
        "CopyOut(at, count);",
        "CopyOut(at, count); if (GetBlockIdx()) SyncAll();",
        999,
        "float32",
    ),
    "division_by_zero": (
        KERNEL,
        "GetBlockIdx() * tiling_.share;",
        "GetBlockIdx() * tiling_.share / (tiling_.total / 64);",
        9,
        "float32",
    ),
    "wrong_output": (KERNEL, "1.0f, count", "1.1f, count", 9, "bfloat16"),
}


def run(*arguments):
    command = [sys.executable, "-m", "tiler", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def contents(folder):
    return {file: (file.stat().st_mtime_ns, file.is_file()) for file in folder.rglob("*")}


def test_the_example_is_right_in_every_dtype_and_past_32_bits():
    before = contents(EXAMPLE)
    result = tiler.audit(EXAMPLE, SOC, reference=REFERENCE, strict=True)
    assert result.ok
    requests = [answer.request for answer in result.answers]
    assert {request["dtype"] for request in requests} == {"float32", "float16", "bfloat16"}
    sizes = {request["shape"][0] for request in requests if request["dtype"] == "float32"}
    assert {1, 8, 9} <= sizes  # a second core starts after one block
    assert max(sizes) > 1 << 32
    assert contents(EXAMPLE) == before


@pytest.mark.parametrize("kind", PLANTS)
def test_a_planted_fault_is_found(kind, tmp_path):
    file, old, new, size, dtype = PLANTS[kind]
    folder, _ = edited(EXAMPLE, tmp_path / "copy", file, old, new)
    result = tiler.audit(folder, SOC, [size], dtype, reference=REFERENCE)
    assert result.exit_status == 1
    fault = next(fault for fault in result.faults if fault.finding.kind == kind)
    assert fault.finding.file == str(REFERENCE if kind == "wrong_output" else folder / KERNEL)
    assert fault.smallest["shape"][0] <= size


def test_a_count_that_overflows_32_bits_is_found_unasked(tmp_path):
    old, new = "shape.GetShapeSize();", "uint32_t(shape.GetShapeSize());"
    folder, _ = edited(EXAMPLE, tmp_path / "copy", TILING, old, new)
    (fault,) = tiler.audit(folder, SOC, dtype="float16").faults
    assert fault.finding.kind == "output_unwritten"
    assert fault.smallest["shape"][0] > 1 << 32


def test_a_hanging_host_is_a_fault_at_its_line():
    (fault,) = tiler.audit(
        PROJECT, SOC, [1, 1], attrs={"plant": "host_hang"}, inputs={"scale": [1]}
    ).faults
    assert fault.finding.kind == "host_hang"
    assert (fault.finding.file, fault.finding.line) == place_of("host_hang")


def test_an_overrun_inside_the_last_block_is_a_warning_unless_strict():
    flags = ("audit", PROJECT, "--soc", SOC, "--shape", "4,9", "--attr", "plant=whole_blocks")
    lax, strict = run(*flags), run(*flags, "--strict")
    line = place_of("whole_blocks")[1]
    assert (lax.returncode, strict.returncode) == (0, 1)
    assert f":{line}: warning: " in lax.stdout and f":{line}: error: " in strict.stdout


def test_chosen_cases_that_the_host_refuses_are_counted_and_left_out():
    (report,) = tiler.audit(PROJECT, SOC).reports
    assert report.ok and report.left_out["refused by the host"] > 0
    assert max(answer.request["shape"][1] for answer in report.answers) <= 4096


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (KERNEL, "Exp(divisor, divisor, count)", "Frobnicate(divisor, count)", "Frobnicate"),
        (TILING, "uint64_t ubBytes = 0;", "uint64_t ubBytes = ;", "expected"),
        (
            TILING,
            "shape != context",
            "shape.GetDimNum() < 99 || shape != context",
            "gate and up differ",
        ),
    ],
)
def test_what_cannot_run_is_named_with_its_line_and_is_no_fault(file, old, new, message, tmp_path):
    folder, line = edited(EXAMPLE, tmp_path / "copy", file, old, new)
    result = tiler.audit(folder, SOC)
    assert (result.exit_status, result.faults) == (2, [])
    (failure,) = result.failures
    assert message in failure.message
    assert any(f"{folder / file}:{near}:" in failure.message for near in (line - 1, line, line + 1))


def test_a_guess_that_the_kernel_does_not_bear_out_is_no_fault(tmp_path):
    old, new = "xGm[at], row", "xGm[at + data.dims[0] * columns + 999], row"
    folder, _ = edited(PROJECT, tmp_path / "copy", "op_kernel/row_scale.cpp", old, new)
    guessed = tiler.audit(folder, SOC, [8, 64])
    assert (guessed.exit_status, guessed.faults) == (2, [])
    assert "Give the inputs scale" in guessed.failures[0].message
    assert tiler.audit(folder, SOC, [8, 64], inputs={"scale": [64]}).exit_status == 1


def test_a_guessed_shape_that_the_kernel_does_not_bear_out_gives_way_to_one_that_it_does(tmp_path):
    """This kernel takes its matrix for a square, which its host does not ask for."""
    old, new = "dims[] = {x[0], x[1]}", "dims[] = {x[1], x[1]}"
    folder, _ = edited(PROJECT, tmp_path / "copy", "op_host/row_scale.cpp", old, new)
    host = folder / "op_host/row_scale.cpp"
    host.write_text(host.read_text().replace("(x[0] + ", "(x[1] + "))
    result = tiler.audit(folder, SOC)
    assert result.ok, (result.faults, result.failures)
    assert {tuple(answer.request["shape"]) for answer in result.answers} == {(32, 32)}


def test_many_folders_take_their_own_requests_from_one_file(tmp_path):
    requests = [
        {"kernel": "gated_silu", "shape": [3, 5], "dtype": "half", "attrs": {"beta": 1.7}},
        {"kernel": "RowScale", "shape": [7, 8], "inputs": {"scale": {"shape": [8], "value": 2}}},
    ]
    file = tmp_path / "requests.jsonl"
    file.write_text("".join(json.dumps(request) + "\n" for request in requests))
    flags = ("audit", EXAMPLE, PROJECT, "--soc", SOC, "--requests", file, "--format", "json")
    done = run(*flags)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [answer["request"]["shape"] for answer in answers] == [[3, 5], [7, 8]]
    assert all(answer["check"]["ok"] and answer["cost"]["time_us"] > 0 for answer in answers)
    assert answers[0]["fields"] == {"total": 15, "share": 16, "tile": 16, "beta": np.float32(1.7)}
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "2 operators: 2 clean")
    file.write_text(done.stdout)
    assert run(*flags).stdout.count('"ok": true') == 2


def test_the_timeline_is_written_but_never_among_the_sources(tmp_path):
    folder = Path(shutil.copytree(EXAMPLE, tmp_path / "copy"))
    flags = ("--soc", SOC, "--shape", "9000", "--dtype", "float32", "--trace")
    assert run("audit", folder, *flags, folder / "op_host/trace.json").returncode == 2
    assert run("audit", EXAMPLE, *flags, tmp_path / "trace.json").returncode == 0
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_the_struct_that_a_kernel_registers_wins_over_the_hosts_macro_struct(tmp_path):
    entry = "    GET_TILING_DATA("
    own = (
        "    struct Own : RowScaleTilingData {}; REGISTER_TILING_DEFAULT(Own);\n"
        "    { GET_TILING_DATA(own, tiling); static_assert(std::is_same_v<decltype(own), Own>); }\n"
        "    static_assert(AscendC::F32_NEG_INF == 0xff800000);\n"
    )
    folder, _ = edited(PROJECT, tmp_path / "copy", "op_kernel/row_scale.cpp", entry, own + entry)
    result = tiler.audit(folder, SOC, [4, 8], "float32")
    assert result.ok, result.failures


def test_a_repositorys_shared_headers_and_sources_are_found_as_in_vllm_ascend(tmp_path):
    refusing = """#include "../tiling_base/limit.h"
#include "error/refuse.h"
namespace optiling {"""
    folder, _ = edited(EXAMPLE, tmp_path / "moe" / "op", TILING, "namespace optiling {", refusing)
    last = "return context->SetBlockDim"
    files = {
        folder / TILING: (folder / TILING).read_text().replace(last, f"REFUSE(Limit());\n{last}"),
        tmp_path / "common/include/tiling_base/limit.h": "int Limit();\n",
        tmp_path / "common/src/tiling_base/limit.cpp": "int Limit()\n{\n    return 7;\n}\n",
        tmp_path / "utils/inc/error/refuse.h": (
            '#define REFUSE(n) REPORT_INNER_ERR_MSG("E1", "over %d.", n); return ge::GRAPH_FAILED\n'
        ),
    }
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    (failure,) = tiler.audit(folder, SOC, [999], "float16").failures
    assert ": over 7. Give the inputs up" in failure.message


def test_a_template_key_picks_the_kernels_arguments_and_siblings_are_linked(tmp_path):
    """As in ops-nn: the key packs an index, and a helper lives in a folder that is depended on."""
    folder = Path(shutil.copytree(EXAMPLE, tmp_path / "activation" / "gated_silu"))
    shared = tmp_path / "activation" / "shared"
    files = {
        tmp_path / "common/inc/op_kernel/same.h": "#define SAME(a, b) static_assert((a) == (b))\n",
        folder / "CMakeLists.txt": "add_modules_sources(OPTYPE gated_silu DEPENDENCIES shared)\n",
        shared / "op_host/mode.cpp": "int Mode()\n{\n    return 30;\n}\n",
        shared / "op_host/unused.cpp": "#error not needed, so not built\n",
        shared / "op_kernel/key.h": (
            "ASCENDC_TPL_ARGS_DECL(GatedSilu, ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT16),\n"
            "    ASCENDC_TPL_UINT_DECL(mode, 4, ASCENDC_TPL_UI_MIX, 1, 5, 7, 20, 30));\n"
        ),
    }
    edits = {
        KERNEL: {
            'extern "C" __global__': '#include "../shared/key.h"\n#include "../inc/same.h"\n'
            "template <typename T, int mode>\n__global__",
            "GatedSilu<DTYPE_GATE>": "SAME(mode, 30); GatedSilu<T>",
        },
        TILING: {
            "namespace optiling {": '#include "../../shared/op_kernel/key.h"\n'
            "int Mode();\nnamespace optiling {",
            "return context->SetBlockDim": "ASCENDC_TPL_SEL_PARAM(context, 1, Mode());\n"
            "return context->SetBlockDim",
        },
    }
    for name, changes in edits.items():
        files[folder / name] = (folder / name).read_text()
        for old, new in changes.items():
            files[folder / name] = files[folder / name].replace(old, new)
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    result = tiler.audit(folder, SOC, [999], "float16", reference=REFERENCE)
    assert result.ok, result.failures
    assert result.answers[0].launch.tiling_key == 1 | 4 << 8


def test_solve_check_and_emit_hold_a_model_to_the_source(tmp_path):
    forgetful = tmp_path / "model.py"
    forgetful.write_text(MODEL.read_text().replace("(4 if width == 4 else 8)", "0"))
    request = ("gated_silu", "--soc", SOC, "--dtype", "float16", "--shape")
    right, wrong = (("--operator", EXAMPLE, "--kernel-file", file) for file in (MODEL, forgetful))

    solved = run("solve", *request, "100003", *right, "--format", "json")
    answer = json.loads(solved.stdout)
    assert (answer["check"]["ok"], answer["check"]["level"]) == (True, "full")
    assert run("emit", *request, "N", *right).returncode == 0
    for done in (run("solve", *request, "40000000", *wrong), run("emit", *request, "N", *wrong)):
        assert done.returncode == 1 and "ub_past_chip" in done.stderr

    # Another beta stays within all bounds, and only the operator's own tiling shows it up.
    answer["data"] = answer["data"][:-8] + np.float32(2).tobytes().hex()
    (tmp_path / "answer.json").write_text(json.dumps(answer))
    checked = run("check", tmp_path / "answer.json", *right)
    assert checked.returncode == 1 and "wrong_output" in checked.stdout


def test_a_fault_of_flags_is_a_note_only_if_the_operators_own_tiling_has_it_too(tmp_path):
    loop, kernel = "for (uint64_t at = begin;", "op_kernel/gated_silu.cpp"
    stray = f"if (GetBlockNum() != 2) SetFlag<HardEvent::V_MTE2>(7); {loop}"
    folder, _ = edited(EXAMPLE, tmp_path / "gated_silu", kernel, loop, stray.replace("!=", "=="))
    request = ("gated_silu", "--soc", SOC, "--dtype", "float16", "--shape", "1000003")
    request += ("--kernel-file", MODEL, "--operator", folder, "--format", "json")
    woken = run("solve", *request, "--max-cores", "2")
    assert woken.returncode == 1 and "flag_unbalanced" in woken.stdout + woken.stderr

    (folder / kernel).write_text((EXAMPLE / kernel).read_text().replace(loop, stray))
    check = json.loads(run("solve", *request, "--max-cores", "3").stdout)["check"]
    assert check["ok"] and [note["kind"] for note in check["notes"]] == ["flag_unbalanced"]


def test_a_child_is_stopped_at_its_limits():
    with pytest.raises(Crashed, match="over 1 GiB"):
        isolated(bytearray, 2 << 30, memory_bytes=1 << 30)
    with pytest.raises(Crashed, match="after 1 s of processor time"):
        isolated(sum, range(1 << 60), seconds=1)
    with pytest.raises(Crashed, match="Aborted"):
        isolated(os.abort)


def test_no_client_can_name_a_folder():
    request = {"soc": SOC, "shape": [8], "dtype": "float32"}
    with TestClient(create_app(Settings())) as client:
        for keys in ({"kernel": str(EXAMPLE)}, {"kernel": "add_example", "operator": str(EXAMPLE)}):
            assert client.post("/v1/tilings", json=request | keys).status_code in (400, 422)
