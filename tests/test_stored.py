"""Files that tiler 0.1.0 wrote, one of each format. They must open whole; never write them anew."""

import json
import shutil
from pathlib import Path

import onnx
import pytest

import tiler
from tiler.io.profile import read_profile
from tiler.tuning.measurements import measurements

STORED = Path(__file__).with_name("stored")
SOFTMAX = Path(__file__).parents[1] / "examples" / "softmax.py"
WINNERS = [
    json.loads(line) for line in (STORED / "tuning_1_winners.jsonl").read_text().splitlines()
]


@pytest.fixture
def store(tmp_path):
    tiler.load_kernel_file(SOFTMAX)
    return shutil.copy(STORED / "tuning_1.db", tmp_path)


@pytest.mark.parametrize("winner", WINNERS, ids=lambda winner: winner["request"]["kernel"])
def test_a_store_of_format_1_serves_each_winner(store, winner):
    served = tiler.solve(**winner["request"], store=store, check="bounds").to_dict()
    assert all(served.get(key) == winner[key] for key in winner.keys() - {"request"})


def test_a_store_of_format_1_keeps_every_run_and_can_be_extended(store):
    assert len(list(measurements(store, "build-1"))) == 6 * len(WINNERS)
    request = ("add_example_v2", "Ascend910B2", [4096], "float32")
    report = tiler.tune(*request, runner=lambda _: 4, trials=4, store=store, label="build-0").tuning
    assert [run.time_us for run in report.trials] == [3.5, None, 3.5, 4]
    assert report.trials[1].error == "ZeroDivisionError: division by zero"


def test_a_profile_of_format_1_keeps_every_constant():
    path = STORED / "profile_1.json"
    constants = json.loads(path.read_text())["constants"]
    assert constants and read_profile(path).constants == constants
    tiling = tiler.solve("add_example_v2", "Ascend910B2", [4096], "float32", profile=path)
    assert constants.items() <= vars(tiling.parsed.soc.constants).items()


def test_attached_tilings_of_format_1_still_pass_and_the_model_tiles_again(tmp_path):
    path = shutil.copy(STORED / "tilings_1.onnx", tmp_path)
    [attached] = onnx.load(path).metadata_props
    entry = json.loads(attached.value)
    assert (attached.key, entry["format_version"]) == ("tiler.tilings", 1)
    assert [tiler.check(line, "bounds").ok for line in entry["nodes"]] == [True] * 3
    tiler.graph(path, soc=entry["soc"], dims=entry["dims"]).save(path)
    [attached] = onnx.load(path).metadata_props
    assert json.loads(attached.value).keys() >= entry.keys()
