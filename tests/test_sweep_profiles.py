"""A profile's operators as requests."""

import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tiler
from tiler.io.tables import read_table
from tiler.operators.table import OPERATORS as TABLE
from tiler.request import parse_request
from tiler.sweep.items import Defaults
from tiler.sweep.profiles import PROFILE_HEADERS, profile_source

EXAMPLE = Path(__file__).parents[1] / "examples/op_summary.csv"
TENSORS = [f"{s} {w}" for s in ("Input", "Output") for w in ("Shapes", "Data Types", "Formats")]
A5 = "Ascend950PR_9599"


def profile(*calls, soc="Ascend910B2", mapping=None, **attrs):
    """A call is `TYPE SHAPES DTYPES OUTPUT_SHAPES OUTPUT_DTYPES`, as in kernel_details.csv."""
    writer = csv.writer(text := io.StringIO())
    writer.writerow(["Name", "Type", "Duration(us)", *TENSORS])
    for number, call in enumerate(calls, 1):
        operator, shapes, dtypes, output, output_dtype = call.split(" ")
        tensors = [f'"{shapes}"', dtypes, "ND", f'"{output}"', output_dtype, "ND"]
        writer.writerow([f"op{number}", operator, 10 * number, *tensors])
    rows = read_table(io.BytesIO(text.getvalue().encode()), *PROFILE_HEADERS)
    return profile_source(rows, Defaults(socs=[soc], attrs=attrs), mapping or {})


def matmul(a, b, bias=False):
    return {"transpose_a": a, "transpose_b": b, "bias": bias}


def fused(formula, inputs="x", outputs="y: float32"):
    return {"formula": formula, "inputs": inputs, "outputs": outputs}


@pytest.mark.parametrize(
    ("call", "kernel", "shape", "attrs"),
    [
        ("Add 1,8;8 FLOAT;FLOAT 1,8 FLOAT", "add_example_v2", [1, 8], {}),
        ("Add ; INT32;INT32  INT32", "add_example_v2", [1], {}),
        (
            "Expand 8,1;2 BOOL;INT64 8,9 BOOL",
            "fused",
            [8, 9],
            fused("y = broadcast_to(x, (d0, d1,))", "x[d0, 1]", "y: bool"),
        ),
        ("MatMulV2 2,3;3,4 FLOAT;FLOAT 2,4 FLOAT", "matmul", [2, 4, 3], matmul(False, False)),
        ("MatMulV3 3,2;4,3 INT8;INT8 2,4 INT32", "matmul", [2, 4, 3], matmul(True, True)),
        (
            "MatMulV2 2,3;4,3;4; DT_BF16;DT_BF16;FLOAT;DT_UNDEFINED 2,4 DT_BF16",
            *("matmul", [2, 4, 3], matmul(False, True, True)),
        ),
        (
            "MatMul 2,3;3,4;4 FLOAT16;FLOAT16;FLOAT16 2,4 FLOAT16",
            "matmul",
            [2, 4, 3],
            matmul(0, 0, 1),
        ),
        ("BatchMatMul 5,2,3;3,4 FLOAT;FLOAT 5,2,4 FLOAT", "matmul", [10, 4, 3], matmul(0, 0)),
        (
            "BatchMatMulV2 5,2,3;5,4,3 FLOAT;FLOAT 5,2,4 FLOAT",
            *("batch_matmul", [5, 2, 4, 3], matmul(0, 1) | {"broadcast_a": [], "broadcast_b": []}),
        ),
        ("Add 8;8 FLOAT32_;FLOAT32_ 8 FLOAT32_", "add_example_v2", [8], {}),
        ("Mul 8; FLOAT;FLOAT 8 FLOAT", "fused", [8], fused("y = x0 * x1", "x0; x1[1]")),
        ("Add 8;8 FLOAT;DT_BF16 8 FLOAT", "fused", [8], fused("y = x0 + x1", "x0; x1: bfloat16")),
        ("Gelu 8 FLOAT 8 FLOAT", "fused", [8], fused("y = gelu_tanh(x)")),
        ("GeluV2 8 FLOAT 8 FLOAT", "fused", [8], fused("y = gelu(x)")),
        ("ReduceSum 8,6,4;2 FLOAT;INT64 6 FLOAT", "fused", [8, 6, 4], fused("y = sum(x, (0, 2))")),
        ("ReduceMaxD 4,4 FLOAT 4,1 FLOAT", "fused", [4, 4], fused("y = max(x, 1)")),
        (
            "Transpose 4,4;2 FLOAT;INT64 4,4 FLOAT",
            "fused",
            [4, 4],
            fused("y = transpose(x, (1, 0))"),
        ),
    ],
)
def test_usual_names(call, kernel, shape, attrs):
    (item,) = profile(call).items
    assert (item.error, item.request["kernel"], item.request["shape"]) == (None, kernel, shape)
    assert item.request["attrs"] == attrs
    parse_request(item.request).problem()


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("Add 8,4;3 FLOAT;FLOAT 8,4 FLOAT", "does not broadcast"),
        ("ReduceSumD 4,4 FLOAT 4 FLOAT", "--attr ReduceSumD.axes="),
        ("TransposeD 2,2,3 FLOAT 3,2,2 FLOAT", "--attr TransposeD.perm="),
        ("GatherV2 8,4;2 FLOAT;INT32 2,4 FLOAT", "gathers have no kernel"),
        ("Conv2D 8 FLOAT 8 FLOAT", "convolution"),
        ("FlashAttentionScore 8 FLOAT 8 FLOAT", "attention as one kernel"),
        ("MemSet N/A N/A N/A N/A", "clear memory"),
        ("hcom_allReduce_ N/A N/A N/A N/A", "communication"),
        ("Add N/A N/A N/A N/A", "--task-time"),
        ("Add N/A N/A 8 FLOAT", "inputs or outputs"),
        ("Add 0;0 FLOAT;FLOAT 0 FLOAT", "nothing to launch"),
        ("AddExample 8;8 FLOAT;FLOAT 8 FLOAT", "--map"),
        ("MatMulV2 2,3;3,4 FLOAT16;FLOAT16 2,4 FLOAT", "gives float16"),
        ("MatMulV2 2,3;3,4;2 FLOAT16;FLOAT16;FLOAT16 2,4 FLOAT16", "bias"),
        ("MatMulV2 2,3;5,4 FLOAT;FLOAT 2,4 FLOAT", "not a matrix product"),
        ("STFT 2,64 FLOAT 2,9,7 COMPLEX64", "from complex64"),
        ("STFT 2,64;2,16,16;16 COMPLEX64;FLOAT;FLOAT 2,16,7 COMPLEX64", "window"),
        ("Cumsum 8,4; FLOAT;INT32 8,4 FLOAT", "not built for Ascend910B2"),
        ("Expand 1 INT4 8 INT4", "INT4"),
    ],
)
def test_nothing_is_mapped_approximately(call, reason):
    source = profile(call, call)
    (((_, why), count),) = source.skipped.items()
    assert (list(source.items), count) == ([], 2)
    assert reason in why


@pytest.mark.parametrize(
    ("call", "soc", "answers"),
    [
        ("MatMulV2 2,3;3,3 FLOAT;FLOAT 2,3 FLOAT", "910B2", {"transpose_b": "1"}),
        ("MatMul 3,3;3,3 FLOAT;FLOAT 3,3 FLOAT", "910B2", {"transpose_a": "0", "transpose_b": "1"}),
        ("Cumsum 8,4; FLOAT;INT32 8,4 FLOAT", A5, {"axis": "1", "exclusive": "0", "reverse": "1"}),
        ("Dequantize 8,4;8,1; INT8;FLOAT;FLOAT 8,4 FLOAT", A5, {"mode": "SCALED"}),
        ("STFT 2,64 COMPLEX64 2,16,7 COMPLEX64", "910B2", {"hop_length": "8", "normalized": "0"}),
    ],
)
def test_what_a_profile_lacks_is_asked_for_by_name(call, soc, answers):
    (asking,) = profile(call, soc=soc).items
    assert asking.error.endswith("give " + " ".join(f"--attr {name}=VALUE" for name in answers))
    (item,) = profile(call, soc=soc, **answers).items
    assert item.error is None
    assert {name: str(item.request["attrs"][name]) for name in answers} == answers
    parse_request(item.request).problem()


def test_the_shapes_outrank_an_attr():
    (item,) = profile("MatMulV2 2,3;3,4 FLOAT;FLOAT 2,4 FLOAT", transpose_b="true").items
    assert item.request["attrs"]["transpose_b"] is False
    (item,) = profile("STFT 64 COMPLEX64 16,7 COMPLEX64", hop_length="4", normalized="0").items
    assert "7 frames" in item.error


def test_an_attr_for_one_operator():
    attrs = {"gelu.vector_ops": "Exp", "ReduceSumD.axes": "0", "axis": "0", "Glu.buffers": "1"}
    calls = [
        "Gelu 8 FLOAT 8 FLOAT",
        "ReduceSumD 4,4 FLOAT 4 FLOAT",
        "SoftmaxV2 4,4 FLOAT 4,4 FLOAT",
    ]
    source = profile(*calls, **attrs)
    gelu, total, softmax = (item.request["attrs"] for item in source.items)
    assert gelu["vector_ops"] == ["Exp"]
    assert (total["formula"], softmax["formula"]) == ("y = sum(x, 0)", "y = softmax(x, 1)")
    assert source.notes == {
        "the profile has no 'Glu' for --attr or --pin",
        "SoftmaxV2: the profile does not hold axis, which is taken as -1",
    }


def test_the_older_kernels_come_on_request():
    calls = ["Rsqrt 8 DT_BF16 8 DT_BF16", "Mine 8 FLOAT 8 FLOAT", "Expand 1;1 BOOL;INT64 9 BOOL"]
    mapping = {"Rsqrt": "elementwise", "Mine": "elementwise", "Expand": "expandv"}
    rsqrt, mine, expand = profile(*calls, mapping=mapping).items
    assert rsqrt.request["attrs"]["vector_ops"] == ["Cast", "Sqrt", "Duplicate", "Div", "Cast"]
    assert "--attr Mine.vector_ops=" in mine.error
    assert expand.request["attrs"] == {"out_shape": [9]}


def test_a_users_kernel_takes_its_defaults():
    tiler.load_kernel_file(EXAMPLE.with_name("rms_norm.py"))
    (item,) = profile("RmsNorm 8,64;64 FLOAT;FLOAT 8,64 FLOAT").items
    assert (item.request["kernel"], item.error) == ("rms_norm", None)


def test_level_1_is_advised_only_if_no_row_has_shapes():
    source = profile("Add 8;8 FLOAT;FLOAT 8 FLOAT", "Odd N/A N/A N/A N/A")
    assert list(source.skipped) == [("Odd", "the profiler records no shapes for it")]


def test_what_cannot_be_read_is_named_with_its_line():
    rows = [f"Add;{time};'8;8';'FLOAT;FLOAT';ND;8;FLOAT;ND" for time in ("12,5", "1.850", "N/A")]
    text = "\n".join([";".join(["Type", "Duration(us)", *TENSORS]), *rows, "Add;'8"])
    table = read_table(io.BytesIO(text.replace("'", '"').encode()), *PROFILE_HEADERS)
    source = profile_source(table, Defaults(socs=["910B2"]), {})
    assert [(item.weight, item.profiled_us) for item in source.items] == [(3, 12.5)]
    assert "line 3: duration_us: 1.850 is ambiguous" in str(source.notes)
    assert "first at line 5" in str(source.skipped)


def test_repeats_become_weights():
    calls = [f"{name} 8;8 FLOAT;FLOAT 8 FLOAT" for name in ("Add", "Mine", "Add", "Other")]
    source = profile(*calls, mapping={"mine": "add_example_v2", "op4": "add_example", "x": "stft"})
    found = [(i.request["kernel"], i.weight, i.profiled_us) for i in source.items]
    assert found == [("add_example_v2", 2, 20), ("add_example_v2", 1, 20), ("add_example", 1, 40)]
    assert source.notes == {"the profile has no 'x' to map"}


def test_the_command(cli, tmp_path):
    assert "give --soc" in cli("sweep", EXAMPLE).err
    options = ["--soc", "910B2", "--check", "none", "--map", "add_kernel=add_example_v2"]
    result = cli("sweep", EXAMPLE, *options)
    rows = [json.loads(line) for line in result.out.splitlines()]
    assert (result.code, [row["weight"] for row in rows]) == (1, [2, 1, 1, 1, 1, 1, 1, 1])
    assert "skipped rows of the profile: 1" in result.err
    assert "FRACTAL_NZ" in result.err
    # Read back, the row that lacks an attr still asks for it.
    (saved := tmp_path / "rows.jsonl").write_text(json.dumps(rows[5]))
    assert "attrs.transpose_b" in cli("sweep", saved).err
    assert cli("sweep", saved, "--attr", "transpose_b=1", "--check", "none").code == 0


SHAPES = st.lists(
    st.sampled_from(["", "1", "4", "4,4", "2,4", "1,4,2", "0", "-1", "x"]), max_size=3
)
DTYPES = st.sampled_from(["FLOAT", "FLOAT16", "INT8", "COMPLEX64", "DT_UNDEFINED", "N/A", ""])
OPERATORS = st.sampled_from([*TABLE, "RmsNorm", "LayerNormV3", "MatMulV2"])


@settings(max_examples=200)
@given(
    st.lists(st.tuples(OPERATORS, SHAPES, SHAPES, DTYPES), max_size=4),
    st.sampled_from(["910B2", A5]),
)
def test_every_row_is_a_weight_or_is_counted_as_skipped(rows, soc):
    calls = [
        " ".join([name, *(";".join(c) for side in sides for c in (side, [dtype] * len(side)))])
        for name, *sides, dtype in rows
    ]
    source = profile(*calls, soc=soc)
    items = list(source.items)
    assert sum(item.weight for item in items) + source.skipped.total() == len(rows)
    assert all(item.error or parse_request(item.request) for item in items)


def test_the_summary_opens_with_the_tiled_share_and_ranks_by_time(cli, tmp_path):
    add = "4096;4096,FLOAT;FLOAT,4096,FLOAT"
    predicted = tiler.solve("add_example_v2", "910B2", [4096], "float32").cost.time_us
    (tmp_path / "op_summary.csv").write_text(
        "OP Type,Task Duration(us),Input Shapes,Input Data Types,Output Shapes,Output Data Types\n"
        f"AddV2,{1.3 * predicted:.4f},{add}\nAdd,300,{add}\nAdd,300,{add}\n<b>Conv2D,1800,{add}\n"
    )
    page = tmp_path / "page.html"
    result = cli("sweep", tmp_path / "op_summary.csv", "--soc", "910B2,910B3", "--report", page)
    share, total, _, first, second, third, other_chip, again = result.err.splitlines()[:8]
    assert share == "25.1% of the profile's time is tiled on Ascend910B2"
    assert other_chip.endswith("tiled on Ascend910B3")
    assert (
        total[:34] == again[:34] == f"profiled: {2400 + 1.3 * predicted:,.1f} us as they ran; "[:34]
    )
    assert first.split()[:3] == ["<b>Conv2D", "1", "1,800.0"] and "1 skipped" in first
    assert second.split()[0] == "Add" and f"over {600 - 5 * predicted:.1f} us" in second
    assert third.split()[0] == "AddV2" and "no gain beyond the model's error" in third
    text = page.read_text()
    assert text.index("25.1% of") < text.index("&lt;b&gt;Conv2D") < text.index("<pre>")
    assert "AddV2" not in text.partition("over the profiled kernels")[2].partition("</table>")[0]


def test_a_row_of_totals_is_no_part_of_the_profiles_time(cli, tmp_path):
    (tmp_path / "p.csv").write_text(EXAMPLE.read_text() + "Total,,,,,461.5,,,,,,\n")
    clean, summed = (cli("sweep", file, "--soc", "910B2") for file in (EXAMPLE, tmp_path / "p.csv"))
    assert summed.err.splitlines()[:2] == clean.err.splitlines()[:2]
    assert "such as totals, are left out, as at line 12" in summed.err
