import json
import os
from pathlib import Path

import pytest

import tiler
from cost_models.socs import SOCS
from tiler.io.profile import plausible_range, with_profile
from tiler.kernels.registry import find_kernel, kernel_names
from tiler.request import parse_request

REQUEST = {"kernel": "add_example_v2", "soc": "910B2", "shape": [99999], "dtype": "float32"}
PROFILE = {"format_version": 1, "architecture": 2201, "basis": "measured", "constants": {}}


@pytest.fixture
def write(tmp_path):
    def write(encoding="utf-8", **keys):
        (tmp_path / "profile.json").write_text(json.dumps(PROFILE | keys), encoding)
        return tmp_path / "profile.json"

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_named_constants_change(write, encoding):
    request, path = parse_request(REQUEST), write(encoding, constants={"launch_us": 3})
    shipped = dict(vars(request.soc.constants))
    assert vars(with_profile(request, path).soc.constants) == shipped | {"launch_us": 3}
    assert vars(request.soc.constants) == shipped


def test_an_answer_says_when_its_profile_is_simulated(write):
    assert tiler.solve(**REQUEST, profile=write()).notes == ()
    [note] = tiler.solve(**REQUEST, profile=write(basis="simulated")).notes
    assert "simulated" in note


def test_a_repeat_is_cached_but_an_edit_of_the_same_size_and_time_shows(write):
    path = write(constants={"launch_us": 3})
    first, stamp = tiler.solve(**REQUEST, profile=path), path.stat()
    assert tiler.solve(**REQUEST, profile=path) is first
    os.utime(write(constants={"launch_us": 5}), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    second = tiler.solve(**REQUEST, profile=path)
    assert second.cost.time_us == pytest.approx(first.cost.time_us + 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format_version": 2}, "this tiler reads 1"),
        ({"architecture": 3510}, "Ascend910B2 has architecture 2201"),
        ({"architecture": "2201"}, "one of the numbers"),
        ({"basis": "guessed"}, "measured, simulated"),
        ({"constant": {}}, "Did you mean 'constants'"),
        ({"constants": [1]}, "must be an object"),
        ({"constants": {"lunch_us": 1}}, "Did you mean 'launch_us'"),
        ({"constants": {"overlap_leak": 2}}, "to 1, not 2"),
        *[
            ({"constants": {"launch_us": bad}}, "launch_us: must be a number from")
            for bad in (0, -1, 1e9, 10**400, float("nan"), True, "1", None)
        ],
    ],
)
def test_a_bad_profile_is_named(write, keys, message):
    with pytest.raises(tiler.InvalidRequest, match=message):
        tiler.solve(**REQUEST, profile=write(**keys))


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "not valid"), ("[]", "an object"), ("{}", "is required"), (" " * 70000, "over 64 KiB")],
    ids=range(4),
)
def test_a_file_that_is_no_profile(tmp_path, text, message):
    (tmp_path / "p").write_text(text)
    with pytest.raises(tiler.InvalidRequest, match=message):
        tiler.solve(**REQUEST, profile=tmp_path / "p")


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("kernel", kernel_names())
def test_the_most_extreme_profile_still_gives_right_tilings(write, kernel, end):
    example = find_kernel(kernel).examples[0]
    soc = SOCS[example["soc"]]
    constants = {name: plausible_range(soc.architecture, name)[end] for name in vars(soc.constants)}
    path = write(architecture=soc.architecture, constants=constants)
    assert tiler.solve(kernel, **example, profile=path, check="bounds").check.ok


@pytest.mark.parametrize(
    ("elements", "time_us"), [(4096, 2.474), (1 << 23, 60.246), (1 << 25, 307.269)]
)
def test_a_profile_without_rates_for_writes_predicts_what_it_did_when_stored(elements, time_us):
    stored = Path(__file__).with_name("stored") / "profile_1.json"
    tiling = tiler.solve("add_example_v2", "Ascend910B2", [elements], "float32", profile=stored)
    assert tiling.cost.time_us == pytest.approx(time_us, rel=1e-3)
