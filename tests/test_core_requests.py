import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiler
from tests.helpers import ADD, DEQUANTIZE, EXPAND, OLD_ADD
from tiler.modelling.values import list_from_text, parse_shape


@pytest.mark.parametrize(
    ("keys", "key", "says"),
    [
        (ADD | {"kernel": "expand"}, "kernel", "Did you mean 'expandv'"),
        (ADD | {"soc": "910B22"}, "soc", "Did you mean 'Ascend910B2'"),
        (ADD | {"soc": "ascend910b"}, "soc", "Ascend910B3"),
        (ADD | {"soc": "Ascend950"}, "soc", "family"),
        (ADD | {"soc": None}, "soc", "required"),
        (ADD | {"dtype": "flaot32"}, "dtype", "Did you mean 'float32'"),
        (ADD | {"dtype": "half"}, "dtype", "float32, int32"),
        (ADD | {"shape": [4, -3]}, "shape", "negative"),
        (ADD | {"shape": [-1, 8]}, "shape", "dynamic"),
        (ADD | {"shape": [None, 8]}, "shape", "dynamic"),
        (ADD | {"shape": ["B", 8]}, "shape", "dynamic"),
        (ADD | {"shape": [2.5]}, "shape", "whole number"),
        (ADD | {"shape": [True]}, "shape", "whole number"),
        (ADD | {"shape": [float("nan")]}, "shape", "whole number"),
        (ADD | {"shape": "8,8"}, "shape", "list"),
        (ADD | {"shape": [4, 0]}, "shape", "nothing to launch"),
        (ADD | {"shape": [2**20, 2**20 + 1]}, "shape", "2^40"),
        (ADD | {"shape": [10**5000]}, "shape", "too large"),
        (ADD | {"shape": [1] * 65}, "shape", "64"),
        (ADD | {"attrs": {"axis": 0}}, "attrs", "unknown"),
        (ADD | {"attrs": [1]}, "attrs", "object"),
        (ADD | {"max_cores": 0}, "max_cores", "at least 1"),
        (ADD | {"pin": {"core": 8}}, "pin", "Did you mean 'cores'"),
        (ADD | {"pin": {"cores": []}}, "pin.cores", "from 1"),
        (ADD | {"pin": {"cores": range(10**12)}}, "pin.cores", "256"),
        (ADD | {"max_core": 4}, "request", "Did you mean 'max_cores'"),
        (ADD | {"engine": "best"}, "engine", "cpsat"),
        (ADD | {"check": True}, "check", "bounds"),
        (ADD | {"label": "build"}, "label", "store"),
        (EXPAND | {"attrs": {}}, "attrs.out_shape", "requires"),
        (EXPAND | {"attrs": {"outshape": [8]}}, "attrs", "Did you mean 'out_shape'"),
        (EXPAND | {"attrs": {"out_shape": [4, 4]}}, "attrs.out_shape", "8 is neither 1 nor 4"),
        (EXPAND | {"attrs": {"out_shape": [8]}}, "attrs.out_shape", "more dimensions"),
        (EXPAND | {"attrs": {"out_shape": [8] * 11}}, "attrs.out_shape", "10"),
        (DEQUANTIZE | {"soc": "Ascend910B2"}, "soc", "ascend950"),
        (DEQUANTIZE | {"shape": [1, 700]}, "attrs.min_shape", "does not broadcast"),
    ],
)
def test_bad_input_names_its_cause(keys, key, says):
    with pytest.raises(tiler.InvalidRequest) as error:
        tiler.solve(**keys)
    assert error.value.key == key
    assert says in str(error.value)


@pytest.mark.parametrize(
    "dtype", ["float16", "DT_FLOAT16", "FLOAT16", "half", "fp16", "ACL_FLOAT16", np.float16]
)
def test_spellings_give_one_answer(dtype):
    spelt = EXPAND | {"dtype": dtype, "soc": "910b2", "shape": np.array([8, 1])}
    assert tiler.solve(**spelt) is tiler.solve(**EXPAND)


def test_float_is_32_bits_and_a_scalar_has_one_element():
    request = tiler.solve(**ADD | {"dtype": "float", "shape": []}).request
    assert (request["dtype"], request["shape"]) == ("float32", [1])


def test_a_caller_cannot_damage_the_cached_answer():
    tiling = tiler.solve(**EXPAND)
    before = repr(tiling.to_dict())
    for part in (tiling.fields, tiling.choices, tiling.request, tiling.cost.pipes_us):
        part.clear()
    assert repr(tiler.solve(**EXPAND).to_dict()) == before


def test_answers_and_errors_can_go_to_another_process():
    tiling, *errors = tiler.solve_many([EXPAND, OLD_ADD | {"shape": [9]}, {}], check="auto")
    copy, *copied_errors = pickle.loads(pickle.dumps([tiling, *errors]))
    assert copy.to_dict() == tiling.to_dict()
    assert tiler.check(copy).ok
    assert [(str(e), vars(e)) for e in copied_errors] == [(str(e), vars(e)) for e in errors]


def test_solve_many_keeps_order_and_errors():
    results = tiler.solve_many([ADD, OLD_ADD | {"shape": [1000]}, 7, EXPAND])
    kinds = [tiler.Tiling, tiler.Infeasible, tiler.InvalidRequest, tiler.Tiling]
    assert [type(result) for result in results] == kinds


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("key", [*EXPAND, "max_cores", "max_ub_bytes", "pin"])
@given(value=JSON)
def test_any_json_gives_a_right_tiling_or_a_clear_error(key, value):
    (result,) = tiler.solve_many([EXPAND | {key: value}], check="bounds")
    assert isinstance(result, tiler.Tiling | tiler.InvalidRequest | tiler.Infeasible)


@pytest.mark.parametrize(
    "text",
    [
        "8,4096",
        "[8, 4096]",
        "(8, 4096,)",
        "8x4096",
        " 8 4096 ",
        "8\xd74096",
        "8\uff0c4096",
        "8,4'096",
    ],
)
def test_shapes_as_people_type_them(text):
    assert list_from_text(text) == [8, 4096]


@pytest.mark.parametrize(
    "command",
    [
        "solve add_example_v2 --shape 1,048,576",
        "solve add_example_v2 --shape 8x1,024",
        "solve add_example_v2 --shape [4\uff0c096]",
        "solve add_example_v2 --shape 8192 --pin tile=2,048",
        "solve expandv --shape 1 --attr out_shape=4,096",
        "emit add_example_v2 --shape B,4,096",
        "sweep --kernel add_example_v2 --shape 1..1,024",
        "sweep --kernel add_example_v2 --shape N --dim N=1,024",
        "sweep --kernel add_example_v2 --shape 8192 --pin tile=2,048",
    ],
)
def test_a_thousands_separator_is_never_read_as_a_list(cli, command):
    result = cli(*command.split(), "--soc", "910B2", "--dtype", "float32")
    assert result.code and "without thousands separators" in result.err


@given(st.text("0123456789,x-+. []()Be_٣", max_size=12))
def test_any_text_is_a_shape_of_positive_sizes_or_an_error(text):
    try:
        shape = parse_shape(list_from_text(text))
    except tiler.InvalidRequest:
        return
    assert all(type(size) is int and size > 0 for size in shape)


def test_a_quick_solve_loads_nothing_heavy():
    heavy = {"ortools", "optuna", "fastapi", "ml_dtypes", "matplotlib", "scipy", "pydantic", "onnx"}
    code = f"import sys, tiler; tiler.solve(**{EXPAND | {'dtype': 'bf16'}}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded
    assert not heavy & set(loaded)


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("Asend910B2", "Did you mean 'Ascend910B2'"),
        ("91OB3", "Did you mean 'Ascend910B3'"),
        ("Ascend910-9391", "Did you mean 'Ascend910_9391'"),
        ("Ascend910", "first-generation 910, which is not supported"),
        ("Ascend910ProA", "first-generation 910, which is not supported"),
        ("310P3", "310P, which is not supported"),
        ("Ascend310B4", "310B, which is not supported"),
        ("910C", "is the family ascend910_93"),
        ("Atlas A2", "is the family ascend910b"),
        ("Ascend910B5", "not a known chip of the family ascend910b"),
        ("Ascend910_9371", "not a known chip of the family ascend910_93"),
        ("Ascend950PR_9598", "not a known chip of the family ascend950pr"),
        ("H100", "unknown. The families"),
        (910, "not supported"),
    ],
)
def test_only_a_slip_gets_another_chips_name(name, says):
    with pytest.raises(tiler.InvalidRequest, match=says) as error:
        tiler.solve(**ADD | {"soc": name})
    assert ("Did you mean" in str(error.value)) == ("Did you mean" in says)


def test_the_910_9361_has_20_cores():
    assert tiler.solve(**ADD | {"soc": "Ascend910_9361", "shape": [1 << 28]}).block_dim <= 40
    assert tiler.solve("matmul", "910_9361", [4096] * 3, "float16").block_dim <= 20


def test_an_attr_beside_the_requests_keys_is_sent_to_attrs():
    keys = {"kernel": "matmul", "soc": "Ascend910B2", "shape": [8, 8, 8], "dtype": "float16"}
    misplaced, unknown = tiler.solve_many([keys | {"bias": True}, {"bias": True}])
    assert "'bias' is an attr of matmul: put it in attrs" in str(misplaced)
    assert "'bias' is unknown" in str(unknown)
