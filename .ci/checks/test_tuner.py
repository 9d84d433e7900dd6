"""The tuner on every kernel's examples, and killed and resumed, and as calibration's source."""

import json
import random
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tiler
from tests.conftest import cli as cli
from tests.test_calibrate import on_device
from tests.test_tuning import trials_of
from tests.test_tuning_command import TUNE, has_ended, wait_for
from tiler.kernels import registry

EXAMPLES = Path(__file__).parents[2] / "examples"
BUILT_IN = ["add_example", "add_example_v2", "expandv", "dequantize", "elementwise"]
BUILT_IN += ["cumsum", "stft", "matmul"]


@pytest.mark.parametrize("name", [*BUILT_IN, "softmax.py", "rms_norm.py"])
def test_each_kernel_is_tuned_within_its_limits(name, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_KERNELS", dict(registry._KERNELS))
    mine = name.endswith(".py")
    kernel = tiler.load_kernel_file(EXAMPLES / name) if mine else registry.find_kernel(name)
    keys = {"kernel": kernel.name, **kernel.examples[-1], "max_cores": 7, "max_ub_bytes": 150_000}
    seen = []

    def runner(tiling):  # a device that the model is far from
        seen.append(tiling)
        return random.Random(tiling.data).uniform(1, 2) * tiling.cost.time_us

    winner = tiler.tune(**keys, runner=runner, trials=7, store=tmp_path / "tuning.db")
    assert len({tiling.launch for tiling in seen[:7]}) == 7
    assert all(t.block_dim <= 7 and tiler.check(t.to_dict(), "bounds").ok for t in seen)
    assert winner.tuned.time_us <= runner(tiler.solve(**keys))
    assert tiler.solve(**keys, store=tmp_path / "tuning.db").launch == winner.launch


@pytest.mark.parametrize(
    "is_slow",
    [lambda choices: choices["base_n"] % 32 == 0, lambda choices: choices["base_m"] > 100],
)
def test_ten_trials_get_round_a_cliff_in_one_of_a_matmuls_many_choices(is_slow):
    keys = {"kernel": "matmul", "soc": "910B2", "shape": [2048, 256, 8192], "dtype": "int8"}
    _, runs = trials_of(keys, lambda t: t.cost.time_us * (1.7 if is_slow(t.choices) else 1), 10)
    assert is_slow(runs[0].tiling.choices)
    assert min(run.time_us for run in runs) < 0.8 * runs[0].time_us


def test_kills_at_random_moments_lose_no_finished_trial(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-m", "tiler", "tune", "add_example_v2", "--soc", "910B2"]
    command += ["--shape", "1000003", "--dtype", "float32", "--format", "json", "--trials", "20"]
    # The time is the runner's process id, so a trial that was run again would show another.
    command += ["--store", "tuning.db", "--runner", "sh -c 'echo $$'"]
    draw, shown = random.Random(0), set()
    for kill in range(6):
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
            if kill:
                shown |= {run.stderr.readline() for _ in range(len(shown) + 1)}
            while run.poll() is None and not (tmp_path / "tuning.db").exists():
                time.sleep(0.001)
            time.sleep(draw.uniform(0, 0.1))
            run.kill()
            shown |= set(run.stderr)
    last = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert len(shown) >= 5
    assert shown <= set(last.stderr.splitlines(keepends=True))
    assert [run["state"] for run in json.loads(last.stdout)["tuning"]["trials"]] == ["done"] * 20


# Logs each launch, and holds the third for as long as the file `hold` is there.
HELD_RUNNER = """
echo $1 $$ >>log
while [ $(wc -l <log) = 3 ] && [ -e hold ]; do sleep 0.05; done
echo $((100 + $1))
"""


def test_a_killed_run_resumes_with_no_finished_trial_lost(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log, hold = tmp_path / "log", tmp_path / "hold"
    log.touch(), hold.touch()
    runner = shlex.join(["sh", "-c", HELD_RUNNER, "sh", "{block_dim}"])
    arguments = [*TUNE, "--trials", "3", "--runner", runner, "--store", "tuning.db"]
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([sys.executable, "-m", "tiler", *arguments]) as first:
        try:
            wait_for(lambda: log.read_text().count("\n") == 3)
            first.kill()
            wait_for(lambda: has_ended(log.read_text().split()[-1]))
        finally:
            first.kill()
            hold.unlink()
    report = json.loads(cli(*arguments, "--format", "json").out)["tuning"]
    launches = [int(cores) for cores in log.read_text().split()[::2]]
    assert [run["time_us"] - 100 for run in report["trials"]] == launches[:3]
    assert (report["reused"], len(launches)) == (2, 3 + 1 + 4)
    assert not list(tmp_path.glob("*.lock"))


def test_a_store_gives_measured_and_simulated_profiles(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for size in (1 << 16, 1 << 18):
        request = {"kernel": "add_example_v2", "soc": "910B2", "shape": [size], "dtype": "float32"}
        tiler.tune(**request, runner=on_device, trials=5, store="runs.db", label="board")
        tiler.tune(**request, trials=5, store="runs.db", label="model")
    arguments = ("calibrate", "--store", "runs.db", "--force", "--format", "json")
    measured = json.loads(cli(*arguments).out)
    assert (measured["basis"], measured["report"]["tilings"]) == ("measured", 10)
    assert measured["report"]["after"]["mean"] < measured["report"]["before"]["mean"]
    assert json.loads(cli(*arguments, "--label", "model").out)["basis"] == "simulated"
