"""Tuning against the user's own tiling, and many requests under one budget."""

import json
from dataclasses import replace

import pytest

import tiler
from tests.helpers import changed
from tests.test_tuning import ADD, Device
from tests.test_tuning_command import TUNE, outcome
from tiler.kernels import add_example_v2, registry
from tiler.tuning.measurements import measurements


@pytest.fixture
def store(tmp_path):
    return tmp_path / "tuning.db"


def test_the_gain_is_over_the_users_choices(cli, store):
    runner = "sh -c 'echo $((100 - TILER_CHOICE_CORES))'"
    options = ["--baseline", "cores=4,tile=512", "--runner", runner, "--trials", 2]
    report = json.loads(cli(*TUNE, *options, "--store", store, "--format", "json").out)["tuning"]
    assert report["trials"][0]["choices"].items() >= {"cores": 4, "tile": 512}.items()
    assert report["untuned_us"] == 96 > report["time_us"]


def test_bytes_that_the_model_never_gives_are_measured_and_served_as_they_are(store):
    mine = changed(tiler.solve(**ADD, max_cores=4), workspace_bytes=4096)
    device = Device(lambda tiling: 5 if tiling.workspace_bytes else 9)
    report = tiler.tune(**ADD, baseline=mine, runner=device, trials=3, store=store).tuning
    assert (report.kept_untuned, report.untuned_us) == (True, 5)
    assert device.seen[1].launch == tiler.solve(**ADD).launch
    served = tiler.solve(**ADD, store=store)
    assert (served.data.hex(), served.workspace_bytes) == (mine["data"], 4096)
    assert {time_us for _, _, time_us, _ in measurements(store)} == {9}


@pytest.mark.parametrize(
    ("baseline", "cause"),
    [
        (lambda: changed(tiler.solve(**ADD), totalNum=5), "never written"),
        (lambda: tiler.solve(**ADD | {"shape": [64]}), "is for the shape"),
        (lambda: {"cores": 99}, "no tiling"),
        (lambda: {"core": 4}, "Did you mean 'cores'"),
    ],
)
def test_a_wrong_baseline_never_reaches_the_device(store, baseline, cause):
    with pytest.raises(tiler.InvalidRequest, match=f"baseline: .*{cause}"):
        tiler.tune(**ADD, baseline=baseline(), runner=pytest.fail, store=store)


def test_a_kernel_may_name_its_baseline(store, monkeypatch):
    kernel = replace(add_example_v2.KERNEL, baseline=lambda _, soc: {"cores": soc.vector_cores})
    monkeypatch.setitem(registry._KERNELS, "add_example_v2", kernel)
    assert tiler.tune(**ADD, runner=lambda _: 3, trials=1, store=store).block_dim == 48


def test_the_environment_carries_the_request_and_only_this_tilings_choices(monkeypatch):
    monkeypatch.setenv("TILER_CHOICE_STALE", "1")
    expected = 1_000_003 + tiler.solve(**ADD).choices["tile"]
    assert outcome("echo $((TILER_SHAPE + TILER_CHOICE_TILE + TILER_CHOICE_STALE))") == expected


def test_the_heaviest_go_first_and_the_rest_learn_from_them(store):
    def time_of(tiling):
        return tiling.cost.time_us + tiling.block_dim

    sizes = [(300_000, 3), (5000, 0), (400_000, 9), (0, 1), (300_000, 3)]
    requests = [ADD | {"shape": [size], "weight": weight} for size, weight in sizes]
    device = Device(time_of)
    how = {"runner": device, "trials": 6, "store": store, "label": "one"}
    second, unreached, first, refused, again = tiler.tune_many(requests, budget=8, **how)
    assert (len(first.tuning.trials), len(second.tuning.trials)) == (6, 2)
    assert device.seen[0].request["shape"] == [400_000]
    assert (unreached, type(refused), again) == (None, tiler.InvalidRequest, second)
    best = min(time_of(tiler.solve(**second.request, max_cores=n)) for n in range(1, 12))
    assert second.tuned.time_us < 1.03 * best < 0.6 * second.tuning.untuned_us
    runs = len(device.seen)
    assert tiler.tune_many(requests, budget=8, **how)[0].data == second.data
    assert len(device.seen) == runs


def test_a_kernel_that_the_runner_cannot_run_leaves_the_budget_to_the_others(store):
    heavy = [ADD | {"kernel": "add_example", "shape": [16384 * size]} for size in (4, 3, 2)]
    *failed, tuned = tiler.tune_many(
        [*heavy, ADD | {"shape": [64]}],
        budget=3,
        trials=1,
        runner=lambda tiling: 1 / (tiling.request["kernel"] == ADD["kernel"]),
        store=store,
    )
    assert ["not tried" in str(error) for error in failed] == [False, False, True]
    assert tuned.tuned.time_us == 1


def test_one_command_tunes_a_file_whose_answers_are_the_baselines(cli, store, tmp_path):
    rows = [tiler.solve(**ADD, max_cores=2).to_dict(), {"shape": [0]}, {"shape": [64]}]
    del rows[0]["request"]["max_cores"]
    (file := tmp_path / "shapes.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = [*TUNE[:4], *TUNE[6:], "--file", file, "--budget", 2, "--store", store]
    result = cli(*command, "--format", "json")
    [tuned] = map(json.loads, result.out.splitlines())
    assert tuned["tuning"]["trials"][0]["choices"]["cores"] == 2
    assert tuned["tuning"]["gain"] > 0.5
    assert result.code == 1 and "line 2: shape" in result.err and "the 1 lightest" in result.err
    assert "add_example_v2 float32[1000003]" in cli(*command).out


def test_an_answer_is_the_baseline_even_after_a_bare_row_of_its_request(store):
    rows = [ADD, ADD | {"baseline": {"cores": 2}}, ADD | {"baseline": {"cores": 3}}]
    winners = tiler.tune_many(rows, budget=1, runner=lambda _: 1.0, store=store)
    assert [winner.block_dim for winner in winners] == [2, 2, 2]


@pytest.mark.parametrize("text", ["cores8", "", "/dev/null"])
def test_a_baseline_of_neither_form_is_shown_both(cli, store, text):
    result = cli(*TUNE, "--store", store, "--baseline", text)
    assert (result.code, "baseline: takes choices such as" in result.err) == (2, True)
