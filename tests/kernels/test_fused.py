"""fused: its language, its programs on every cut, and what its check catches."""

import json

import numpy as np
import pytest

import tiler
from tests.formulas import random_request, tilings_of_every_cut
from tiler.kernels.fused.compiler import arithmetic, lowering
from tiler.kernels.fused.language.terms import POINTWISE
from tiler.kernels.fused.problem import _compiled

A2 = "Ascend910B2"
RMS_NORM = "y = x * rsqrt(mean(x * x, -1) + 1e-6) * gamma", "x; gamma[d1]"
NARROW = {"narrow_int64": True}


def keys(shape, formula, inputs="", outputs="", dtype="float32", **more):
    attrs = {"formula": formula, "inputs": inputs, "outputs": outputs} | more.pop("attrs", {})
    return {"kernel": "fused", "soc": A2, "shape": shape, "dtype": dtype, "attrs": attrs, **more}


def solve(*arguments, **options):
    return tiler.solve(**keys(*arguments, **options))


def run(formula, outputs="", **arrays):
    inputs = "; ".join(f"{name}: {x.dtype}{list(x.shape)}" for name, x in arrays.items())
    return tiler.execute(solve([1], formula, inputs, outputs), **arrays)


RNG = np.random.default_rng(0)
X, Z = (RNG.standard_normal((3, 5, 14)).astype(np.float32) for _ in range(2))


@pytest.mark.parametrize(
    "formula",
    [
        "np.transpose(x, (2, 0, 1))",
        "x.T[1:, ::2] - 1",
        "x[1, ..., None, -9:-1:3] * x[:, :, :3].transpose(1, 0, 2)",
        "np.concatenate((-x[..., 7:], x[..., :7]), -1) * z",
        "np.concatenate((np.concatenate((x, z[:1]), 0), np.full((4, 5, 2), 1.5)), axis=2)",
        "np.broadcast_to(x[:, :1, 3:4], (2, 3, 5, 4))",
        "np.tril(x, 2) + np.triu(z, -1) * np.arange(14)",
        "(x - x.mean((0, 2), keepdims=True)) / np.max(abs(z), axis=(0, 2), keepdims=True)",
        "np.where((x > 0) & ~(z >= x), x % 0.3, np.clip(z, -0.5, None) ** 3)",
        "(x * 50).astype(np.int32) // 7 + (z * 500).astype(np.int16).astype(np.int8)",
    ],
)
def test_a_formula_means_what_it_does_in_numpy(formula):
    arrays = {"x": X, "z": Z} if "z" in formula else {"x": X}
    wanted = eval(formula, {"np": np, **arrays})
    np.testing.assert_allclose(run(formula, **arrays)["y"], wanted.ravel(), rtol=1e-5, atol=1e-6)


def test_a_formula_may_use_pytorchs_names():
    ours = run("F.relu(x).clamp(0, 1) / x.pow(2).mean(dim=-1, keepdim=True)", x=X)["y"]
    wanted = X.clip(0, 1) / (X**2).mean(-1, keepdims=True)
    np.testing.assert_allclose(ours, wanted.ravel(), rtol=1e-5)


@pytest.mark.parametrize("name", [name for name, f in POINTWISE.items() if f.arguments == 1])
def test_each_function_holds_from_tiny_values_to_infinity(name):
    sizes = np.array([0, 1e-20, 1e-5, 0.03, 0.05, 0.5, 1.5, 2.5, 9, 60, 3e4, np.inf, np.nan])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    x = x > 1 if name == "logical_not" else x
    with np.errstate(all="ignore"):
        wanted = POINTWISE[name].numpy(x.astype(float))
    floor = 1e-6 if name.startswith("gelu") else 1e-37
    np.testing.assert_allclose(run(f"{name}(x)", x=x)["y"], wanted, rtol=1e-5, atol=floor)


def test_integers_divide_and_compare_exactly_over_their_whole_range():
    ends = np.array([-(2**31), -(2**31) + 1, -(2**24) - 1, -7, -1, 1, 2, 3, 2**24 + 1, 2**31 - 1])
    values = np.concatenate([ends, RNG.integers(-(2**31), 2**31, 30)]).astype(np.int32)
    a, b = values[1:, None], values[None, :]
    got = run("q = a // b; r = a % b; c = fmod(a, b); less = a < b", a=a, b=b)
    for name, wanted in {"q": a // b, "r": a % b, "c": np.fmod(a, b), "less": a < b}.items():
        np.testing.assert_array_equal(got[name], wanted.ravel())


def test_eight_bytes_are_moved_and_compared_with_a_number_exactly():
    x = RNG.integers(-(2**62), 2**62, (4, 1, 6))
    moved = run("broadcast_to(x, (4, 3, 6)).T", x=x)["y"]
    np.testing.assert_array_equal(moved, np.broadcast_to(x, (4, 3, 6)).T.ravel())
    x = np.array([2**32 + 1, 1, -(2**40), 2**31, 0])
    got = run("a = x == 1; b = x > 0; c = bool(x); d = x / 2", x=x)
    for name, wanted in {"a": x == 1, "b": x > 0, "c": x != 0, "d": np.float32(x / 2)}.items():
        np.testing.assert_array_equal(got[name], wanted)


@pytest.mark.parametrize(
    ("formula", "dtype"),
    [
        *((text, "int64") for text in ("x + 1", "x < z", "int32(x)", "where(x > 0, x, 0)")),
        ("x == 2147483647", "int64"),
        ("a = x.T; b = float32(x)", "int64"),
        ("int64(x) * int64(x)", "int32"),
        ("sum(int64(x))", "int32"),
    ],
)
def test_int64_is_computed_in_32_bits_only_on_request(formula, dtype):
    with pytest.raises(tiler.InvalidRequest, match="narrow_int64=true"):
        solve([6, 6], formula, dtype=dtype)
    solve([6, 6], formula, dtype=dtype, attrs=NARROW, check="full")


def test_a_size_in_integer_arithmetic_must_fit_int32():
    solve([1000], "x < d0 * d0 * d0", dtype="int32", check="full")
    with pytest.raises(tiler.Infeasible, match="integer_size"):
        solve([2000], "x < d0 * d0 * d0", dtype="int32")


def test_a_number_in_a_comparison_takes_the_tensors_width():
    x = np.array([0.1, 0.2], np.float16)
    assert run("x == 0.1", x=x)["y"].tolist() == [True, False]


def test_sixteen_bits_are_rounded_once():
    x = np.array([2048, 1, 1], np.float16)
    assert run("x[0] + x[1] + x[2]", x=x)["y"] == 2050
    assert run("float16(x[0] + x[1]) + x[2]", x=x)["y"] == 2048


@pytest.mark.parametrize("seed", range(12))
def test_a_random_formula_is_right_on_every_cut(seed):
    tilings = list(tilings_of_every_cut(random_request(seed, elements=6000)))
    assert tilings
    for tiling in tilings:
        verdict = tiler.check(tiling, "full")
        assert verdict.ok and not verdict.notes, (tiling.request, verdict)


@pytest.mark.parametrize(
    ("formula", "dtype"),
    [
        ("sum(arange(d0))", "int32"),
        ("(d0 - 30) // 4", "int32"),
        ("a = x; b = x", "bool"),
        ("x // (x > 0)", "int16"),
        ("where(arange(d1) < 3, x, -1)", "uint8"),
        ("concat((x, full((d0, 1), 1)), 1)", "int64"),
        ("x * sum(broadcast_to(x[0], (d0, d1)), 0)", "bfloat16"),
    ],
)
def test_a_formula_at_the_edge_of_the_language_is_right(formula, dtype):
    for tiling in tilings_of_every_cut(keys([21, 70], formula, dtype=dtype, attrs=NARROW)):
        assert tiler.check(tiling, "full").ok
    assert tiling


@pytest.mark.parametrize(
    ("shape", "texts", "style", "streamed", "shared"),
    [
        ([9000, 3], ("x + b", "x; b[d1]"), "flat", False, False),
        ([9000, 3], ("softmax(x, -1)",), "packed", False, False),
        ([2, 60, 12, 64], ("transpose(x, (0, 2, 1, 3))",), "runs", False, False),
        ([700, 7, 5], ("transpose(x, (0, 2, 1))",), "blocks", False, False),
        ([2, 20000], ("softmax(x, -1)",), "plain", False, True),
        ([3, 60000], RMS_NORM, "plain", True, False),
    ],
)
def test_each_kind_of_shape_gets_its_own_cut(shape, texts, style, streamed, shared):
    tiling = solve(shape, *texts, max_cores=8 if shared else 3, check="full")
    cut = tiling.parsed.problem().kernel.programs[tiling.choices["cut"]].cut
    assert (cut.style, cut.streamed, tiling.schedule_mode) == (style, streamed, shared)
    assert (tiling.workspace_bytes > 0) == shared


@pytest.mark.parametrize("cores", [2, 8])
def test_a_streamed_softmax_reads_its_rows_twice_and_survives_masked_stretches(cores):
    x = (RNG.standard_normal((4, 3000)) * 5 + np.arange(3000) / 20).astype(np.float32)
    x[0, :2500], x[1, 100:], x[2] = -np.inf, -np.inf, -np.inf
    formula = "m = max(x, -1); e = exp(x - m); y = e / sum(e, -1)"
    tiling = solve([4, 3000], formula, "", "y; m", max_cores=cores, max_ub_bytes=16 << 10)
    program = tiling.parsed.problem().kernel.programs[tiling.choices["cut"]]
    assert (program.cut.streamed, program.passes, tiling.schedule_mode) == (True, 2, cores > 4)
    got = tiler.execute(tiling, x=x)
    with np.errstate(invalid="ignore"):
        powers = np.exp(x - x.max(-1, keepdims=True))
    wanted = powers / powers.sum(-1, keepdims=True)
    np.testing.assert_allclose(got["y"], wanted.ravel(), rtol=1e-5, atol=1e-37)
    np.testing.assert_array_equal(got["m"], x.max(-1))


def test_long_rows_keep_all_cores_busy():
    assert solve([64, 151936], "softmax(x, -1)", dtype="float16").block_dim == 48


def test_buffers_follow_from_the_dataflow_and_the_library_calls_scratch():
    def bytes_for_an_element(formula):
        (program,) = solve([8], formula).parsed.problem().kernel.programs
        return sum(slot.unit_bytes for slot in program.slots) // 128

    assert bytes_for_an_element("x") == 4
    assert bytes_for_an_element("exp(exp(exp(x) + 1) * 2)") == 12  # in, out, and one between
    assert bytes_for_an_element("erf(x)") == 8 + 12


@pytest.mark.parametrize(
    ("changed", "kind"),
    [
        ({"tileRows": 40}, "ub_overflow"),
        ({"tileColumns": 512}, "wrong_output"),
        ({"rowCores": 3}, "block_dim"),
        ({"tileRows": 0}, "division_by_zero"),
        ({"sizes": [199, 768]}, "wrong_constant"),
        ({"rowCores": 2, "columnCores": 2}, "tiling_key"),
    ],
)
def test_wrong_fields_are_faults(changed, kind):
    tiling = solve([200, 768], *RMS_NORM, pin={"cut": 0, "cores": 4, "row_cores": 4})
    answer = tiling.to_dict() | {"data": tiling.struct.pack(tiling.fields | changed).hex()}
    assert tiler.check(answer, "bounds").faults[0].kind == kind


@pytest.mark.parametrize(
    ("formula", "table", "name", "wrong"),
    [
        ("gelu(x)", arithmetic.ARITHMETIC, "gelu", arithmetic.ARITHMETIC["gelu_tanh"]),
        ("floor(x * 3.1)", arithmetic.ARITHMETIC, "floor", arithmetic.ARITHMETIC["trunc"]),
        ("x / max(x, 0)", lowering._REDUCING_CALLS, "max", "Min"),
        ("softmax(x, 0)", arithmetic.ARITHMETIC, "divide", lambda a, b: a / b * 1.0002),
    ],
)
def test_the_check_computes_the_real_formula(monkeypatch, formula, table, name, wrong):
    monkeypatch.setitem(table, name, wrong)
    _compiled.cache_clear()
    verdict = tiler.check(solve([30, 70], f"mutated = {formula}"), "full")
    assert verdict.faults[0].kind == "wrong_output"


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (("y = x +",), r"at column 8 \(the end\): invalid syntax"),
        (("a = x\ny = a * sofmax(a)",), "line 2, column 9 .*Did you mean 'softmax'"),
        (("__import__('os')",), "column 12 .*makes no sense"),
        (("y = x.__class__",), "not arithmetic on tensors"),
        (("y = x if x else 1",), "write where"),
        (("y = x @ x",), "take the kernel matmul"),
        (("y = max(x, x)",), r"write maximum\(a, b\)"),
        (("y = sum(x, 2)",), "no axis 2"),
        (("y = sum(x, 0) + sum(x, 1)",), "same axes"),
        (("y = sum(x, 0).T",), "reduced value cannot"),
        (("y = sum(concat((x, x), 0))",), "cannot concat"),
        (("y = x[::-1]",), "step must be 1 or more"),
        (("y = x[:, :9]",), r"column 5 .*ends at 9, past the axis of 8"),
        (("y = x + b", "x; b[7]"), "sizes 8 and 7 do not broadcast"),
        (("y = x * eps", "x"), "'eps' is unknown.*Declare it"),
        (("y = x", "x; unused"), "no output depends on unused"),
        (("y = x", "x[B, 8]"), "B is no size"),
        (("y = x + 1", "x: float64"), "cannot compute in float64"),
        (("a = x; b = x[0]",), "every output must be"),
        (("y = x", "", "z"), "assigns nothing to z"),
        (("y = x" + " + x" * 1000,), "4,005 characters"),
        (("y = " + "-" * 3000 + "x",), "deep"),
        (("a = x;" + "a = a + a.T.T[::1];" * 60,), "deep"),
        (("a = x;" + "a = softplus(a);" * 30,), "over 250 vector calls"),
        (("y = x * 9 ** 9 ** 9 * (d0 + d1) ** 2" + " // 0" * 3 + " & x",), "take bool"),
        (("",), "0 outputs"),
    ],
)
def test_a_bad_formula_is_refused_with_its_place_and_cause(texts, message):
    with pytest.raises(tiler.InvalidRequest, match=message):
        solve([4, 8], *texts)


def test_a_refusal_names_the_attr_that_would_fit():
    with pytest.raises(tiler.Infeasible, match="buffers=1"):
        tiler.solve("elementwise", A2, [4096], "float32", max_ub_bytes=100)
    request = {"shape": [64], "formula": "y = a * b", "max_ub_bytes": 2000}
    with pytest.raises(tiler.Infeasible, match="buffers=1"):
        solve(**request, attrs={"buffers": 2})
    assert solve(**request, attrs={"buffers": 1}).fields["buffers"] == 1


def test_a_size_of_one_broadcasts_and_a_literal_size_merges():
    assert tiler.check(solve([6, 1], "x + b", "x; b[6, 40]"), "full").ok
    assert solve([3, 5, 8], "a + b", "a; b[3, 5, 8]").fields["tileColumns"] == 120


def test_an_answer_survives_json_and_a_huge_shape_checks_quickly():
    tiling = solve([1 << 20, 1 << 19], *RMS_NORM, dtype="bfloat16")
    answer = json.loads(json.dumps(tiling.to_dict()))
    assert tiler.check(answer, "bounds").ok
    assert tiler.estimate(answer).time_us == tiling.cost.time_us
