"""The preconditions of calls, the rounding of Cast, and the bytes that an operand touches."""

import re
from fractions import Fraction
from math import ceil, floor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cost_models.socs import SOCS
from tiler.machine import Fault
from tiler.machine.api import ENTRIES
from tiler.machine.api.casts import RoundMode, convert
from tiler.machine.call import Call, Global, Local, Place
from tiler.machine.check import global_faults, local_faults
from tiler.machine.faults import Unsupported
from tiler.machine.instruction import Operand
from tiler.machine.price import price
from tiler.machine.table import decode
from tiler.modelling.dtypes import DTYPES

SOC = SOCS["Ascend910B2"]
FLOAT, HALF, BYTE = (DTYPES[name] for name in ("float32", "float16", "uint8"))
X, Y = Local(FLOAT, 0, 0, 1024, "x"), Local(FLOAT, 1024, 1024, 2048, "y")
LAST = Local(FLOAT, SOC.ub_bytes - 32, SOC.ub_bytes - 32, SOC.ub_bytes + 32)


def instruction(op, **arguments):
    return decode(Call(op, tuple(arguments.items()), Place("op.h", 7)), SOC)


def found(op, allocated=0, **arguments):
    try:
        faults = local_faults(instruction(op, **arguments), SOC, allocated)
    except Fault as fault:
        faults = [fault]
    return " ".join(fault.kind + "?" * fault.mild for fault in faults)


@pytest.mark.parametrize(
    ("op", "arguments", "kinds"),  # a ? marks a warning
    [
        ("Abs", {"dst": Y, "src": X, "count": 256}, ""),
        ("Abs", {"dst": X, "src": Y, "count": 257}, "ub_write_past_buffer ub_read_past_buffer?"),
        ("Abs", {"dst": Y, "src": X.at(4), "count": 8}, "ub_misaligned"),
        ("Abs", {"dst": Y, "src": X.at(4), "count": 0}, ""),
        ("Abs", {"dst": X, "src": X.at(64), "count": 128}, ""),
        ("Cast", {"dst": X, "src": X.cast(HALF), "roundMode": 0, "count": 64}, ""),
        ("Cast", {"dst": X, "src": X.cast(HALF), "roundMode": 0, "count": 65}, "operands_overlap?"),
        ("Abs", {"dst": Y, "src": X, "count": -1}, "api_range"),
        ("Abs", {"dst": LAST, "src": X, "count": 8}, ""),
        ("Abs", {"dst": LAST, "src": X, "count": 9}, "ub_past_chip"),
        ("Abs", {"dst": Local(FLOAT, 0, 0, 0), "src": X, "count": 8}, "ub_no_buffer"),
        ("Abs", {"dst": Y, "src": X, "mask": 128, "repeatTime": 1}, "api_range?"),
        (
            "Abs",
            {"dst": Y, "src": X, "mask": 8, "repeatTime": 32, "dstRepStride": 1, "srcRepStride": 1},
            "",
        ),
        (
            "Abs",
            {"dst": Y.cast(DTYPES["int32"]), "src": X.cast(DTYPES["int32"]), "count": 8},
            "api_dtype?",
        ),
        ("Cast", {"dst": Y, "src": X, "roundMode": 0, "count": 8}, "api_dtype?"),
        ("Compare", {"dst": Y, "src0": X, "src1": X, "cmpMode": 0, "count": 70}, "compare_ragged?"),
        ("ReduceSum", {"dst": Y.at(1), "src": X, "count": 99}, ""),
        ("WholeReduceMax", {"dst": Y.at(1), "src": X, "mask": 9, "repeatTime": 1}, "ub_misaligned"),
        (
            "Sin",
            {"dst": Y, "src": X, "count": 8, "tmp": Local(BYTE, 4096, 4096, 4352)},
            "scratch_too_small?",
        ),
        ("Sin", {"dst": Y, "src": X, "count": 8, "allocated": SOC.ub_bytes - 768}, ""),
        ("Sin", {"dst": Y, "src": X, "count": 8, "allocated": SOC.ub_bytes - 736}, "ub_no_spare?"),
        (
            "DataCopy",
            {"dst": X, "src": Global(FLOAT), "blockCount": 4096, "blockLen": 0},
            "api_range",
        ),
        ("DataCopyPad", {"dst": X, "src": Global(FLOAT), "blockCount": 32, "blockLen": 4}, ""),
        (
            "DataCopyPad",
            {"dst": X, "src": Global(FLOAT), "blockCount": 33, "blockLen": 4},
            "ub_write_past_buffer",
        ),
    ],
)
def test_a_call_is_held_to_its_rules(op, arguments, kinds):
    assert found(op, **arguments) == kinds


def test_a_call_or_a_form_without_an_entry_is_named_with_its_place():
    with pytest.raises(Unsupported, match=r"op\.h:7: Mmad is not supported"):
        instruction("Mmad")
    with pytest.raises(Unsupported, match=r"op\.h:7: Transpose of type 1 is not"):
        instruction("Transpose", dst=Y, src=X, transposeType=1)


@pytest.mark.parametrize(
    ("offset", "kind"),
    [(68, None), (96, "last_block"), (480, "within_512"), (484, "out_of_bounds")],
)
def test_an_overrun_in_global_memory_is_graded_by_its_reach(offset, kind):
    store = instruction("DataCopy", dst=Global(FLOAT), src=X, count=8)
    faults = global_faults(store, "z", 100, np.array([0, offset, 32]))
    assert [(at, fault.kind) for at, fault in faults] == [(1, f"gm_write_{kind}")] * bool(kind)


def test_a_repeat_costs_the_same_under_any_mask():
    def cycles(**form):
        return price(instruction("Abs", dst=Y, src=X, **form), SOC).cycles

    assert cycles(mask=1, repeatTime=4) == cycles(count=256) > cycles(count=64)


WHOLE = {
    RoundMode.CAST_RINT: round,
    RoundMode.CAST_FLOOR: floor,
    RoundMode.CAST_CEIL: ceil,
    RoundMode.CAST_TRUNC: int,
    RoundMode.CAST_ROUND: lambda x: int(x + Fraction(1 if x > 0 else -1, 2)),
}


@given(st.integers(-(2**14), 2**14), st.sampled_from(list(WHOLE)))
def test_cast_rounds_as_exact_arithmetic_does(quarters, mode):
    exact, value = Fraction(quarters, 4), np.array([quarters / 4], np.float32)
    assert convert(value, DTYPES["int32"], mode) == WHOLE[mode](exact)
    assert convert(value, DTYPES["int8"], mode) == np.clip(WHOLE[mode](exact), -128, 127)
    assert convert(value, FLOAT, mode) == WHOLE[mode](exact)
    for name, digits in (("float16", 11), ("bfloat16", 8)):
        step = Fraction(2) ** (abs(quarters).bit_length() - 2 - digits)
        wanted = WHOLE[mode](exact / step) * step
        assert float(convert(value, DTYPES[name], mode)[0]) == wanted


def test_cast_saturates_and_can_round_to_odd():
    edges = np.array([np.nan, np.inf, -np.inf], np.float32)
    with np.errstate(all="ignore"):
        assert convert(edges, DTYPES["int64"]).tolist() == [0, 2**63 - 1, -(2**63)]
    near = np.array([2048, 2048.5, 2051.5], np.float32)
    assert convert(near, HALF, RoundMode.CAST_ODD).tolist() == [2048, 2050, 2050]


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 9)), min_size=1, max_size=3))
def test_an_operands_runs_are_its_bytes(axes):
    shape, strides = zip(*[(count, 4 * step) for count, step in axes], strict=True)
    operand = Operand(Y, shape, strides)
    starts = {1024 + int(np.dot(index, strides)) for index in np.ndindex(shape)}
    wanted = sorted(start + byte for start in starts for byte in range(4))
    assert [b for run in zip(*operand.runs(), strict=True) for b in range(*run)] == wanted
    assert operand.stop == wanted[-1] + 1
    assert operand.dense == (len(wanted) == operand.extent)


def test_the_manual_lists_each_entry_and_a_header_declares_it():
    root = Path(__file__).parents[2]
    headers = "".join(h.read_text() for h in root.glob("tiler/source/include/kernel/*.h"))
    for text in (headers, "".join(page.read_text() for page in root.glob("docs/*.md"))):
        assert ENTRIES.keys() - set(re.findall(r"\w+", text)) == set()
