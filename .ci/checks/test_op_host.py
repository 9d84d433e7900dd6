"""Generated TilingFuncs in operators of our own: audited, or held to the library's answers."""

import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

import tiler
from benchmarks.generated import SANITIZED, STRICT
from tests.hosts import as_answer, probe, registration, solved, tiled
from tests.source.operators import EXAMPLE, EXAMPLES, SOC
from tiler.emit import emit_op_host
from tiler.emit.op_host import emit_table_host
from tiler.source.operator import Operator
from tiler.source.toolkit import INCLUDE, header_flags

NEW_SOC = "Ascend950PR_9599"
TESTS = Path(__file__).parents[2] / "tests"
FLOATS = ["float32", "float16", "bfloat16"]


def booleans(*names):
    return [f'Attr("{name}").AttrType(OPTIONAL).Bool(false);' for name in names]


def is_right(found, kernel, soc, shape, dtype, attrs, **limits):
    assert not isinstance(found, str), found
    request = {"kernel": kernel, "soc": soc, "shape": shape, "dtype": dtype, "attrs": attrs}
    return tiler.check(as_answer(found, request | limits), "bounds").ok


def build(folder, main, *flags):
    """With every warning an error, but for those in the host headers."""
    names = ("register/op_impl_registry.h", "tiling/platform/platform_ascendc.h")
    (folder / "whole.cpp").write_text(f'#include <host/host.h>\n#include "{main}"\n')
    includes = [*header_flags(dict.fromkeys(names, "")), "-isystem", INCLUDE]
    subprocess.run(["g++", *STRICT, *flags, *includes, "whole.cpp"], cwd=folder, check=True)


def gated_silu(folder, header):
    shutil.copytree(EXAMPLE, folder)
    (folder / "op_host/f.h").write_text(header)
    lines = ['#include "../op_kernel/gated_silu_tiling_data.h"', '#include "f.h"']
    lines.append(registration(header, "GatedSilu"))
    (folder / "op_host/gated_silu_tiling.cpp").write_text("\n".join(lines))
    return folder


def test_an_operator_with_a_generated_host_passes_its_audit(tmp_path):
    tiler.load_kernel_file(EXAMPLES / "gated_silu_model.py")
    header = emit_op_host({"kernel": "gated_silu", "soc": "Ascend910B4"}, "f")
    folder = gated_silu(tmp_path / "gated_silu", header)
    audit = [sys.executable, "-m", "tiler", "audit", folder, "--soc", SOC]
    audit += ["--attr", "beta=1.7", "--strict"]
    audit += ["--reference", EXAMPLES / "gated_silu_reference.py"]
    done = subprocess.run(audit, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    operator, rng = Operator(folder, "Ascend910B4"), Random(0)
    assert operator.registration.compile_info
    for rank in [*range(26), *[2] * 100]:
        shape = [max(1, int(2 ** rng.uniform(0, 30 / rank))) for _ in range(rank)]
        dtype, beta = rng.choice(FLOATS), rng.uniform(-2, 2)
        cores, ub_bytes = rng.randint(1, 40), rng.randint(4000, 196_352)
        inputs = {name: {"shape": shape} for name in ("gate", "up")}
        case = operator.case(dtype=dtype, inputs=inputs, attrs={"beta": beta})
        limits = {"max_cores": cores, "max_ub_bytes": ub_bytes}
        wanted = tiler.solve("gated_silu", "910B4", shape, dtype, {"beta": beta}, **limits)
        assert operator.tile(case, cores, ub_bytes).launch == wanted.launch, (shape, limits)
    refused = tiled(operator, "float16", {"gate": [8, 4], "up": [4, 8]})
    assert "input 1 must have the first input's shape=8,4" in refused
    larger = Operator(folder, SOC)
    assert larger.tile(larger.case(shape=[1 << 22], dtype="float16"), cores=45).launch[0] > 20


def test_the_header_compiles_without_a_warning_where_there_is_no_op_loge(tmp_path):
    request = {"kernel": "expandv", "soc": SOC, "shape": ["B", 1], "dtype": "float16"}
    whole = emit_op_host(request | {"attrs": {"out_shape": ["B", "H"]}}, "f", check=False)
    (tmp_path / "main.cpp").write_text(
        "#undef OP_LOGE\nstruct ExpandvTilingData {};\n"
        + whole
        + emit_op_host({"kernel": "add_example", "soc": SOC}, "g", check=False)
        + """bool both(const int64_t* dims, gert::TilingContext* context) {
            [[maybe_unused]] ExpandvTilingData own;
            TilerLaunch launch;
            f_data data;
            return f(dims, &launch, &data) && f_TilingFunc(context) == g_TilingFunc(context);
        }"""
    )
    build(tmp_path, "main.cpp", "-c")


@pytest.mark.parametrize(
    ("kernel", "attrs"),
    [("expandv", {}), ("every_attr", {"gamma_shape": ["C"], "mode": "plain", "bias": False})],
)
def test_odd_contexts_upset_no_sanitizer(tmp_path, kernel, attrs):
    tiler.load_kernel_file(TESTS / "every_attr.py")
    request = {"kernel": kernel, "soc": SOC, "dtype": "float32", "attrs": attrs}
    header = emit_op_host(request, "f", check=False)
    (tmp_path / "main.cpp").write_text(header + (TESTS / "odd_contexts.cpp").read_text())
    build(tmp_path, "main.cpp", *SANITIZED, "-O0")
    assert 5000 < int(subprocess.check_output([tmp_path / "a.out"])) < 45_000


def test_matmul_reads_its_shape_transposes_and_bias(tmp_path):
    request = {"kernel": "matmul", "soc": SOC, "dtype": "float16", "attrs": {"transpose_a": False}}
    halves = ["float16"] * 3
    inputs = {"a": halves, "b": ["float16", "int8", "float16"]}
    inputs["bias?"] = ["float32", "float32", "int32"]
    header = emit_op_host(request, "f", check=False)
    operator, rng = probe(tmp_path, header, SOC, inputs, booleans("ta", "tb")), Random(0)
    for _ in range(16):
        m, n, k = (int(2 ** rng.uniform(0, 13)) for _ in range(3))
        flipped, bias, cores = rng.random() < 0.5, rng.random() < 0.5, rng.randint(1, 24)
        b = {"shape": [n, k] if flipped else [k, n], "dtype": "float16"}
        tensors = {"a": [m, k], "b": b, "bias": [n] if bias else None}
        found = tiled(operator, "float16", tensors, {"ta": False, "tb": flipped}, cores=2 * cores)
        attrs = {"transpose_b": flipped, "bias": bias}
        assert is_right(found, "matmul", SOC, [m, n, k], "float16", attrs, max_cores=cores)
    square = {"a": [8, 8], "b": {"shape": [8, 8], "dtype": "float16"}, "bias": None}
    for tensors, ta, reason in [
        (square | {"a": [8, 9]}, False, "input0=8,9 input1=8,8"),
        (square | {"bias": [9]}, False, "does not take it"),
        (square | {"b": {"shape": [8, 8], "dtype": "int8"}}, False, "first input's dtype"),
        (square | {"bias": {"shape": [8], "dtype": "int32"}}, False, "must be float32 or float16"),
        (square, True, "transpose_a has 1"),
    ]:
        assert reason in tiled(operator, "float16", tensors, {"ta": ta, "tb": False})


def test_batch_matmul_finds_its_broadcasts(tmp_path):
    attrs = {"transpose_a": False, "transpose_b": False, "bias": False}
    request = {"kernel": "batch_matmul", "soc": SOC, "dtype": "float16", "attrs": attrs}
    header = emit_op_host(request, "f", check=False)
    inputs = {"a": ["float16"], "b": ["float16"]}
    operator = probe(tmp_path / "model", header, SOC, inputs)
    for a, b, batch, found in [
        ([2, 3], [2, 3], [2, 3], {}),
        ([2, 1, 4], [1, 3, 4], [2, 3, 4], {"broadcast_a": [1], "broadcast_b": [0]}),
        ([5], [], [5], {"broadcast_b": [0]}),
        ([], [2, 1, 2, 2], [2, 1, 2, 2], {"broadcast_a": [0, 2, 3]}),
    ]:
        answer = tiled(operator, "float16", {"a": [*a, 70, 48], "b": [*b, 48, 33]})
        assert is_right(answer, "batch_matmul", SOC, [*batch, 70, 33, 48], "float16", found)
    assert "does not take" in tiled(operator, "float16", {"a": [2, 8, 8], "b": [3, 8, 8]})

    answer = tiler.solve("batch_matmul", SOC, [5, 70, 33, 48], "float16")
    table = probe(tmp_path / "table", emit_table_host([answer], "f"), SOC, inputs)
    assert tiled(table, "float16", {"a": [5, 70, 48], "b": [5, 48, 33]})[:4] == answer.launch
    assert "does not take" in tiled(table, "float16", {"a": [5, 70, 48], "b": [1, 48, 33]})


@pytest.mark.parametrize("kind", ["model", "table"])
def test_cumsum_reads_its_axis_from_an_input(tmp_path, kind):
    flags = {"exclusive": False, "reverse": True}
    request = {"kernel": "cumsum", "soc": NEW_SOC, "dtype": "float32", "attrs": flags}
    shape = [12, 700, 5]
    answer = tiler.solve("cumsum", NEW_SOC, shape, "float32", flags | {"axis": 1})
    header = emit_table_host([answer], "f") if kind == "table" else emit_op_host(request, "f")
    inputs = {"x": ["float32"], "axis": ["int64"]}
    operator = probe(tmp_path, header, NEW_SOC, inputs, booleans(*flags))

    def ask(axis, attrs=flags, shape=shape):
        return tiled(operator, "float32", {"x": shape, "axis": {"value": [axis]}}, attrs)

    for axis in range(-3, 3):
        if kind == "model" or axis % 3 == 1:
            assert is_right(ask(axis), "cumsum", NEW_SOC, shape, "float32", flags | {"axis": axis})
        else:
            assert f"axis={axis}" in ask(axis)
    assert "reverse has 0" in ask(1, flags | {"reverse": False})
    assert isinstance(ask(1, shape=[12, 701, 5]), str) == (kind == "table")


def test_dequantize_reads_its_mode_and_merges_axes(tmp_path):
    header = emit_op_host({"kernel": "dequantize", "soc": NEW_SOC, "dtype": "int8"}, "f")
    inputs = {"x": ["int8"], "low": ["float32"], "high": ["float32"]}
    mode = 'Attr("mode").AttrType(OPTIONAL).String("MIN_COMBINED");'
    operator, rng = probe(tmp_path, header, NEW_SOC, inputs, [mode], ["float32"]), Random(0)
    for rank in [*range(9)] * 5:
        shape = [rng.choice([1, 2, 3, 7]) for _ in range(rank)]
        ranges = [rng.choice([1, size]) for size in shape][rng.randint(0, rank) :]
        attrs = {"mode": rng.choice(["MIN_COMBINED", "MIN_FIRST", "SCALED"])}
        found = tiled(operator, "int8", {"x": shape, "low": ranges, "high": ranges}, attrs, shape)
        attrs |= {"min_shape": ranges, "max_shape": ranges}
        assert is_right(found, "dequantize", NEW_SOC, shape, "int8", attrs), (shape, attrs)
    assert "does not broadcast" in tiled(operator, "int8", {"x": [4, 6], "low": [4], "high": [4]})


def test_measured_winners_stand_in_front_of_the_model(tmp_path):
    tiler.load_kernel_file(EXAMPLES / "gated_silu_model.py")
    store, request = tmp_path / "store.db", ("gated_silu", SOC, [64, 4096], "float16")
    attrs = {"beta": 1.702}
    untuned = tiler.solve(*request, attrs)
    tuned = tiler.tune(
        *request, attrs, runner=lambda t: 9 if t.data == untuned.data else 5, trials=4, store=store
    )
    assert tuned.data != untuned.data
    header = emit_op_host({"kernel": "gated_silu", "soc": SOC}, "f", store=store, check=False)
    operator = Operator(gated_silu(tmp_path / "gated_silu", header), SOC)

    def ask(shape=(64, 4096), dtype="float16", attrs=attrs, **limits):
        return tiled(operator, dtype, {"gate": [*shape], "up": [*shape]}, attrs, shape, **limits)

    assert ask() == ask([64 * 4096]) == solved(*request, attrs, store=store)
    assert ask(cores=3) == solved(*request, attrs, max_cores=3)
    assert ask(attrs={"beta": 1}) == solved(*request)
    assert ask(dtype="bfloat16") == solved(*request[:3], "bfloat16", attrs)
    assert ask([65, 4096]) == solved("gated_silu", SOC, [65, 4096], "float16", attrs)
    with pytest.raises(tiler.InvalidRequest, match="no measured winner"):
        emit_op_host({"kernel": "gated_silu", "soc": SOC, "dtype": "float32"}, "f", store=store)


def test_elementwise_holds_every_tensor_to_its_attrs(tmp_path):
    attrs = {"inputs": ["float16", "int8"], "outputs": ["float32"]}
    request = {"kernel": "elementwise", "soc": SOC, "dtype": "float16", "attrs": attrs}
    inputs = {"x": ["float16"] * 3, "m": ["int8", "int32", "int8"], "more?": ["float32"] * 3}
    outputs = ["float32", "float32", "int64"]
    operator = probe(tmp_path, emit_op_host(request, "f", check=False), SOC, inputs, y=outputs)

    def ask(m=(8, 9), m_dtype="int8", more=None, y=(8, 9), y_dtype="float32"):
        tensors = {"x": [8, 9], "m": {"shape": m, "dtype": m_dtype}, "more": more}
        return tiled(operator, "float16", tensors, y=y, y_dtype=y_dtype)

    assert ask() == ask(more=[1]) == solved("elementwise", SOC, [8, 9], "float16", attrs)
    assert "input 1 must have the first input's shape=8,9" in ask(m=[9])
    assert "input 1 must be int8" in ask(m_dtype="int32")
    assert "input 2 is there, but the kernel has no such tensor" in ask(more=[8, 9])
    assert "output 0 must have the first input's shape=8,9" in ask(y=[8])
    assert "output 0 must be float32" in ask(y_dtype="int64")


def test_an_undeclared_dtype_or_a_wrong_index_never_passes(tmp_path):
    tiler.load_kernel_file(EXAMPLES / "gated_silu_model.py")
    request = {"kernel": "gated_silu", "soc": SOC, "dtype": "float16"}
    header = emit_op_host(request, "f", check=False)
    floats = [f'Attr("{name}").AttrType(OPTIONAL).Float(1);' for name in ("alpha", "beta")]
    wider = probe(tmp_path / "wider", header, SOC, {"x": ["float16"]}, floats[1:], ["float32"])
    assert "output 0 must have the first input's dtype=float16" in tiled(
        wider, "float16", {"x": [9]}
    )
    shifted = probe(tmp_path / "shifted", header, SOC, {"x": ["float16"]}, floats)
    assert "nothing reads attr 1" in tiled(shifted, "float16", {"x": [9]})


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("index=0", "index=1", "beta has index=1, but is the OpDef's attr 0"),
        (
            "tv.float_attr",
            "tv.integer_attr",
            "read as Int at index=0, where the OpDef has the Float",
        ),
    ],
)
def test_the_operators_folder_shows_a_wrong_index(tmp_path, old, new, says):
    source = (EXAMPLES / "gated_silu_model.py").read_text()
    (tmp_path / "mine.py").write_text(source.replace(old, new))
    emit = [sys.executable, "-m", "tiler", "emit", "gated_silu", "--soc", SOC, "--op-host"]
    emit += ["--dtype", "half", "--kernel-file", tmp_path / "mine.py", "--operator", EXAMPLE]
    done = subprocess.run(emit, capture_output=True, text=True)
    assert (done.stdout, says in done.stderr) == ("", True), done.stderr


def test_an_attr_with_no_place_never_passes_for_the_operators(tmp_path):
    source = (EXAMPLES / "rms_norm.py").read_text()
    (tmp_path / "mine.py").write_text(source.replace(", constant=True", ""))
    tiler.load_kernel_file(tmp_path / "mine.py")
    request = {"kernel": "rms_norm", "soc": SOC, "shape": ["B", 64], "dtype": "float16"}
    header = emit_op_host(request, "f", check=False)
    plain = probe(tmp_path / "plain", header, SOC, {"x": ["float16"], "n?": ["int32"]})
    assert tiled(plain, "float16", {"x": [9, 64], "n": None}) == solved(
        "rms_norm", SOC, [9, 64], "float16"
    )
    assert "where the operator has buffers" in tiled(plain, "float16", {"x": [9, 64], "n": [1]})
    with_attr = probe(tmp_path / "attr", header, SOC, {"x": ["float16"]}, booleans("flag"))
    assert "where the operator has buffers" in tiled(with_attr, "float16", {"x": [9, 64]})


def test_stft_holds_the_attrs_that_its_kernel_is_right_for(tmp_path):
    request = {"kernel": "stft", "soc": SOC, "attrs": {"normalized": True}}
    integers = [f'Attr("{name}").AttrType(OPTIONAL).Int(1);' for name in ("hop", "win", "n_fft")]
    declared = [*integers[:2], *booleans("normalized", "onesided", "complex"), integers[2]]
    header = emit_op_host(request, "f", check=False)
    inputs = {"x": ["complex64"], "plan": ["complex64"], "window?": ["complex64"]}
    operator, others = probe(tmp_path, header, SOC, inputs, declared), {"plan": [8], "window": None}
    fixed = {"normalized": True, "onesided": False, "complex": True}
    for shape, n_fft, hop, cores in [([4, 16000], 400, 160, 24), ([999], 33, 7, 5)]:
        attrs = fixed | {"n_fft": n_fft, "hop": hop}
        found = tiled(operator, "complex64", others | {"x": shape}, attrs, cores=2 * cores)
        own = {"n_fft": n_fft, "hop_length": hop, "normalized": True}
        assert is_right(found, "stft", SOC, shape, "complex64", own, max_cores=cores)
    assert "attr3 has 1" in tiled(operator, "complex64", {"x": [999]}, attrs | {"onesided": True})
    assert "n_fft=33" in tiled(operator, "complex64", {"x": [32]}, attrs)
    assert "input 2 is there" in tiled(operator, "complex64", {"x": [999], "window": [33]}, attrs)


def test_expandv_takes_any_rank_or_the_given_shape(tmp_path):
    request = {"kernel": "expandv", "soc": SOC, "dtype": "float16"}
    rows = request | {"shape": ["B", 1], "attrs": {"out_shape": ["B", "H"]}}
    free, held = (
        probe(tmp_path / name, emit_op_host(keys, "f"), SOC, {"x": ["float16"]})
        for name, keys in (("free", request), ("held", rows))
    )
    for shape, out in [([], [5]), ([3, 1], [2, 1, 3, 70]), ([2, 1] * 4, [1, 1, *[2, 3] * 4])]:
        found = tiled(free, "float16", {"x": shape}, y=out)
        assert found == solved("expandv", SOC, shape, "float16", {"out_shape": out})
    found = tiled(held, "float16", {"x": [8, 1]}, y=[8, 4096], cores=4)
    assert found == solved("expandv", SOC, [8, 1], "float16", {"out_shape": [8, 4096]}, max_cores=4)
    for shape, out in [([8, 2], [8, 2]), ([8, 1], [9, 4]), ([8], [8])]:
        assert "generated for others" in tiled(held, "float16", {"x": shape}, y=out)


def test_a_model_that_needs_plain_limits_fails_on_a_smaller_platform(tmp_path):
    source = (EXAMPLES / "gated_silu_model.py").read_text()
    (tmp_path / "mine.py").write_text(source.replace("soc.vector_cores", "int(soc.vector_cores)"))
    tiler.load_kernel_file(tmp_path / "mine.py")
    header = emit_op_host({"kernel": "gated_silu", "soc": SOC, "dtype": "half"}, "f", check=False)
    operator, inputs = probe(tmp_path / "op", header, SOC, {"x": ["float16"]}), {"x": [1 << 22]}
    assert tiled(operator, "float16", inputs) == solved("gated_silu", SOC, [1 << 22], "float16")
    assert "no tiling on 2 cores" in tiled(operator, "float16", inputs, cores=2)
