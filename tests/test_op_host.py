"""Generated TilingFuncs, called through the host headers that run operators from source."""

from dataclasses import replace
from pathlib import Path

import pytest

import tiler
from tests.emitted import EXAMPLES
from tests.helpers import needs_compiler
from tests.hosts import probe, registration, solved, tiled
from tiler import vocabulary as tv
from tiler.emit import emit_op_host
from tiler.kernels.registry import find_kernel, register
from tiler.source.operator import Operator

SOC = "Ascend910B2"
EVERY_ATTR = Path(__file__).with_name("every_attr.py")


@needs_compiler
def test_one_function_reads_every_kind_of_attr(tmp_path):
    tiler.load_kernel_file(EVERY_ATTR)
    request = {"kernel": "every_attr", "soc": SOC, "shape": ["A", "B", "C"], "dtype": "float16"}
    header = emit_op_host(request | {"attrs": {"gamma_shape": ["C"]}}, "f", check=False)
    assert registration(header, "X").endswith("(f_TilingParse).TilingInputsDataDependency({2});")
    halves, floats = ["float16", "float16", "float32"], ["float16", "float32", "float32"]
    operator = probe(
        tmp_path,
        header,
        SOC,
        {"x": halves, "gamma": floats, "count": ["int32", "int64", "int32"], "bias?": halves},
        [
            'Attr("axis").AttrType(OPTIONAL).Int(-1);',
            'Attr("epsilon").AttrType(OPTIONAL).Float(0.5);',
            'Attr("mode").AttrType(OPTIONAL).String("plain");',
            'Attr("pads").AttrType(OPTIONAL).ListInt({});',
        ],
    )

    def ask(dtype="float16", x=(70, 3, 8), gamma=(8,), kind="float32", count=1, bias=None, **rest):
        limits = {key: rest.pop(key) for key in ("cores", "ub_bytes") if key in rest}
        inputs = {"x": list(x), "gamma": {"shape": gamma, "dtype": kind}, "bias": bias}
        inputs["count"] = {"shape": [1], "value": [count]}
        return tiled(operator, dtype, inputs, rest, **limits)

    def wanted(max_cores=None, **attrs):
        attrs |= {"gamma_shape": [8]}
        return solved("every_attr", SOC, [70, 3, 8], "float16", attrs, max_cores=max_cores)

    assert ask() == wanted()
    assert ask(cores=5) == wanted(max_cores=5) != wanted()
    for attrs in (
        *({"axis": axis} for axis in (0, 1, -2)),
        {"epsilon": 2.0**-130},
        {"mode": 'a "quoted" one', "pads": [-9, 2, 0]},
        {"count": -7},
    ):
        assert ask(**attrs) == wanted(**attrs) != wanted()
    assert ask(kind="float16", bias=[8]) == wanted(gamma_dtype="half", bias=True)
    for changes, reason in [
        ({"dtype": "float32"}, "dtype is ge::DataType 0, and it was generated for float16"),
        ({"mode": "other"}, "mode is other"),
        ({"epsilon": -1}, "epsilon has -1, outside 0 to"),
        ({"pads": [10]}, "pads has 10, outside -9 to 9"),
        ({"axis": 3}, "axis=3"),
        ({"gamma": [9]}, "gamma_shape=9"),
        ({"x": [70, 8]}, "shape=70,8"),
        ({"x": [0, 3, 8]}, "shape is empty"),
        ({"ub_bytes": 8}, "no tiling on 48 cores with 8 B of UB"),
    ]:
        assert reason in ask(**changes)
    operator = Operator(tmp_path, "Ascend950PR_9599")
    assert "another architecture" in ask()


def test_a_model_whose_fields_depend_on_the_dtype_is_served_for_each():
    def problem(shape, dtype):
        return tv.count_elements(shape) * dtype.itemsize

    def model(s, size, soc):
        cores = tv.split_cores(s, size, soc.vector_cores)
        cost = tv.launch_cost(
            soc, cores=cores.pieces, busiest_core=cores.size, memory_cycles=0, pipes=dict
        )
        return tv.Plan(cores.pieces, cost, lambda: {"bytes": size})

    kernel = tv.Kernel(
        name="copy",
        summary="for tests",
        dtypes=("float32", "float16"),
        choices={"cores": "block_dim", "per_core": "bytes"},
        problem=problem,
        struct=tv.Struct("Copy", {"bytes": tv.u64}),
        model=model,
    )
    register(kernel)
    header = emit_op_host({"kernel": "copy", "soc": SOC}, "f", check=False)
    assert "serves float32, float16" in header


@pytest.mark.parametrize("dtypes", [{1: ["float32"]}, {("Output", 0): ["real"]}, None])
def test_wrong_dtypes_of_a_host_are_a_mistake(dtypes):
    register(replace(find_kernel("add_example"), name="add", host=tv.Host(dtypes=lambda _: dtypes)))
    with pytest.raises(tiler.ModelError):
        emit_op_host({"kernel": "add", "soc": SOC, "shape": [64], "dtype": "int32"}, "f")


def test_ranks_share_one_search_and_like_dtypes_do_too():
    tiler.load_kernel_file(EXAMPLES / "gated_silu_model.py")
    header = emit_op_host({"kernel": "gated_silu", "soc": SOC}, "f")
    assert "serves float32, float16, bfloat16, up to rank 25" in header
    assert (header.count("Search run"), header.count("inline bool sizes_")) == (2, 1)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("fused --attr formula=y=x", "--out writes a whole operator"),
        ("elementwise --attr buffers=B", "a host cannot read it"),
        ("add_example --dtype int8", "takes float32, int32"),
        ("add_example --name int", "cannot name"),
        ("add_example --label x", "needs one"),
        ("matmul --shape M,N", r"[M, N, K]"),
        ("expandv --shape A --attr out_shape=B", "does not broadcast"),
    ],
)
def test_what_cannot_be_served_is_refused(cli, arguments, says):
    result = cli("emit", *arguments.split(), "--soc", SOC, "--op-host")
    assert (result.code, result.out) == (2, "")
    assert says in result.err


@pytest.mark.parametrize(
    "declare",
    [
        lambda: tv.integer_attr("", index=0, constant=True),
        lambda: tv.integer_attr("", index=-1),
        lambda: tv.integer_attr("", tensor=("Output", 0)),
        lambda: tv.shape_attr("", tensor=1),
        lambda: tv.option_attr("", ("a",), tensor=("Input", 1)),
        lambda: tv.dtype_attr("", ["half"], index=0),
        lambda: tv.Host(same_shape=1),
        lambda: tv.Host(ignored_attrs=["mode"]),
        lambda: replace(find_kernel("cumsum"), host=tv.Host(ignored_attrs=[1])),
        lambda: tv.Host(fixed_attrs={"onesided": False}),
    ],
)
def test_a_place_that_no_host_can_read_is_a_mistake(declare):
    with pytest.raises(tiler.ModelError):
        declare()


@pytest.mark.parametrize("epsilon", [float("nan"), 1e39, 10**400, -1, True, "x", None])
def test_a_float_attr_takes_only_what_a_float32_holds(epsilon):
    tiler.load_kernel_file(EVERY_ATTR)
    with pytest.raises(tiler.InvalidRequest, match="epsilon"):
        tiler.solve("every_attr", SOC, [8], "half", {"gamma_shape": [8], "epsilon": epsilon})
