"""An operator's host and kernel, called in this process."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from tests.source.operators import PROJECT, SOC, needs_compiler, place_of
from tiler import InvalidRequest
from tiler.machine.faults import Unsupported
from tiler.source.fitting import what_to_give
from tiler.source.host import HostFailed, Refused
from tiler.source.operator import Operator
from tiler.source.sizes import sizes_along

pytestmark = needs_compiler


@pytest.fixture(scope="module")
def operator():
    return Operator(PROJECT, SOC)


def test_a_macro_struct_has_the_toolkits_layout(operator):
    case = operator.case(shape=[100, 24], attrs={"bias": 0.5})
    launch = operator.tile(case).launch
    assert launch == (34, 1, 0, struct.pack("<B7xI4x2qf4x", 0, 3, 100, 24, 0.5))
    fields = {"plant": 0, "split": {"rowsPerCore": 3}, "dims": [100, 24], "bias": 0.5}
    assert operator.struct(case, launch).unpack(launch.data) == fields


def test_the_host_can_be_shown_fewer_cores(operator):
    assert operator.tile(operator.case(shape=[100, 24]), cores=4).launch.block_dim == 4


def test_the_kernel_computes_on_given_inputs(operator):
    case = operator.case(shape=[5, 3], attrs={"bias": 2})
    x, scale = np.arange(15).reshape(5, 3), np.array([1, 10, 100])
    run = operator.run(case, operator.tile(case), {"x": x, "scale": scale})
    assert run.verdict.ok
    assert run.outputs["y"].tolist() == (x * scale + 2).tolist()


def test_guesses_follow_the_hosts_complaints_and_later_sizes(operator):
    case = operator.case()
    assert [tensor.shape for tensor in case.tensors()] == [(96, 256), (256,), (96, 256)]
    wider = operator.resized(case, 300, axis=1)
    assert [tensor.shape for tensor in wider.tensors()] == [(96, 300), (300,), (96, 300)]


def test_a_given_tensor_follows_the_axis_that_it_shares(operator):
    case = operator.case(shape=[64, 64], inputs={"scale": [64]})
    assert operator.resized(case, 9, axis=0).inputs[1][0].shape == (64,)
    assert operator.resized(case, 9, axis=1).inputs[1][0].shape == (9,)


def test_chosen_sizes_lie_on_both_sides_of_each_change(operator):
    sizes = sizes_along(operator, operator.case(), 0, changes=True)
    assert {1, 2, 48, 49} <= set(sizes)  # a second core, and a second row on a core


def test_a_refusal_carries_the_hosts_own_words(operator):
    with pytest.raises(Refused, match=r"row_scale.cpp:\d+: x has rank 3"):
        operator.case(shape=[2, 3, 4])


def test_a_host_that_divides_by_zero_is_caught_at_its_line(operator):
    case = operator.case(shape=[64, 8], attrs={"plant": "host_crash"})
    with pytest.raises(HostFailed, match="divides by zero") as failure:
        operator.tile(operator.resized(case, 7))
    fault = failure.value.fault()
    assert (fault.file, fault.line) == place_of("host_crash")


def test_a_refusal_asks_for_the_outputs_that_were_guessed(operator):
    request = {"shape": [4, 8]}
    case = replace(operator.case(**request), guessed=("inputs.scale", "outputs.y"))
    advice = what_to_give(operator.definition, request, case)
    assert advice.startswith(". Give the inputs scale and the outputs y,")


def test_a_refusal_that_is_only_printed_is_reported(operator):
    with pytest.raises(Refused, match=r"refuses the request: \[ERROR\] 64 rows$"):
        operator.case(shape=[64, 8], attrs={"plant": "printed"}, inputs={"scale": [8]})


def test_a_host_that_overruns_its_stack_is_caught_at_its_line(operator):
    case = operator.case(shape=[4, 8], attrs={"plant": "overrun"})
    with pytest.raises(HostFailed, match="uses a bad address") as failure:
        operator.tile(operator.resized(case, 100_000))
    fault = failure.value.fault()
    assert (fault.file, fault.line) == place_of("overrun")
    assert operator.tile(case).launch.block_dim == 4


def test_code_for_another_chip_is_an_error_only_when_called(operator):
    with pytest.raises(Unsupported, match="TileForAnotherChip") as error:
        operator.case(attrs={"plant": "other_chip"})
    assert error.value.place == place_of("other_chip")


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"dtype": "int8"}, "takes float32 for x, not int8"),
        ({"inputs": {"scal": [4]}}, "Did you mean 'scale'"),
        ({"inputs": {"scale": None}}, "is required"),
        ({"inputs": {"scale": "4;4"}}, "is one tensor"),
        ({"inputs": {"scale": "4:value=1,2"}}, "has 2 numbers for 4 elements"),
        ({"attrs": {"bias": "much"}}, "is not a number"),
        ({"shape": [4, 0]}, "empty"),
        ({"shape": [4, 4], "inputs": {"x": [4, 5]}}, "differs"),
    ],
)
def test_a_bad_request_names_its_cause(operator, request_, message):
    with pytest.raises(InvalidRequest, match=message):
        operator.parse(request_)
