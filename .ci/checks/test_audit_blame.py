"""Audit blames an operator for its own mistakes, and for no mistake of a request."""

import shlex
import subprocess
import sys

import tiler
from tests.source.operators import PROJECT, SOC, edited

HOST, KERNEL = "op_host/row_scale.cpp", "op_kernel/row_scale.cpp"
START = "TPipe pipe;"


def kinds(result):
    return {fault.finding.kind for fault in result.faults}


def test_an_output_that_infer_shape_contradicts_is_the_requests_mistake():
    result = tiler.audit(PROJECT, SOC, [8, 64], inputs={"scale": [64]}, outputs={"y": [16, 64]})
    assert (result.exit_status, result.faults) == (2, [])
    assert "y is [16, 64], but InferShape makes it [8, 64]" in result.failures[0].message


def test_a_wrong_infer_shape_hides_no_overrun(tmp_path):
    old = "*context->GetOutputShape(0) = *context->GetInputShape(0);"
    new = "*context->GetOutputShape(0) = gert::Shape{99, 256};"
    folder, _ = edited(PROJECT, tmp_path / "copy", HOST, old, new)
    tensors = {"inputs": {"scale": [256]}, "outputs": {"y": [49, 256]}}
    result = tiler.audit(folder, SOC, [49, 256], attrs={"plant": "full_share"}, **tensors)
    assert result.exit_status == 1 and "gm_write_out_of_bounds" in kinds(result)


def test_an_index_past_every_axis_is_the_requests_mistake(tmp_path):
    old = '"scale").ParamType(REQUIRED).Follow("x", FollowType::DTYPE)'
    new = '"index").ParamType(REQUIRED).DataType({ge::DT_INT32}).Format({ge::FORMAT_ND})'
    folder, _ = edited(PROJECT, tmp_path / "copy", HOST, old, new)
    gather = "GlobalTensor<int32_t> rows; rows.SetGlobalBuffer((__gm__ int32_t*)scale);"
    text = (folder / KERNEL).read_text().replace(START, START + gather)
    (folder / KERNEL).write_text(text.replace("xGm[at]", "xGm[(rows.GetValue(0) + 4) * columns]"))

    def audit(index):
        return tiler.audit(folder, SOC, [8, 256], inputs={"index": f"256:value={index}"})

    assert kinds(audit(7)) == {"gm_read_out_of_bounds"}
    result = audit(300)
    assert (result.exit_status, result.faults) == (2, [])
    assert "index holds the index 300" in result.failures[0].message


def test_a_key_that_the_kernel_lacks_is_named(tmp_path):
    new = "if (!TILING_KEY_IS(1) && !TILING_KEY_IS(20UL)) return;" + START
    folder, _ = edited(PROJECT, tmp_path / "copy", KERNEL, START, new)
    (fault,) = tiler.audit(folder, SOC, [8, 64], inputs={"scale": [64]}).faults
    assert fault.finding.kind == "unknown_key"
    assert fault.finding.detail.endswith("the key 0: TILING_KEY_IS tests only 1, 20")


def test_audit_chooses_no_size_that_the_kernel_asserts_against(tmp_path):
    new = 'ascendc_assert(columns % 8 == 0, "whole blocks only");' + START
    folder, _ = edited(PROJECT, tmp_path / "copy", KERNEL, START, new)
    (report,) = tiler.audit(folder, SOC).reports
    assert report.ok and report.left_out["refused by the kernel's assertion"] > 0
    assert kinds(tiler.audit(folder, SOC, strict=True)) == {"assertion"}


def test_a_command_repeats_a_fault_whose_case_had_guesses(tmp_path):
    new = "if (data.dims[0] == 64 || data.dims[0] == 384) return;" + START
    folder, _ = edited(PROJECT, tmp_path / "copy", KERNEL, START, new)
    (fault,) = tiler.audit(folder, SOC, [384, 8], attrs={"bias": 1}, inputs={"scale": [8]}).faults
    command = [sys.executable, "-m", *shlex.split(fault.command)]
    again = subprocess.run(command, capture_output=True, text=True)
    assert again.returncode == 1 and "[output_unwritten]" in again.stdout


def test_a_tiling_func_that_is_also_registered_for_the_device_runs(tmp_path):
    old = "}  // namespace optiling"
    new = (
        '}\n#include "register/device_op_impl_registry.h"\n'
        "DEVICE_IMPL_OP_OPTILING(RowScale).Tiling(optiling::TilingFunc);"
    )
    folder, _ = edited(PROJECT, tmp_path / "copy", HOST, old, new)
    assert tiler.audit(folder, SOC, [8, 64]).ok
