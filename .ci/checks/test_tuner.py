"""The tuner on every kernel's examples, and killed at moments that nobody chose."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tiler
from tiler import registry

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
