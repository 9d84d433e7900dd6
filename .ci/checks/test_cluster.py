"""`tiler sweep --cluster` against a real Dask scheduler and two workers on loopback."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

SWEEP = [sys.executable, "-m", "tiler", "sweep", "--soc", "910B2", "--dtype", "float32"]
SOFTMAX = Path(__file__).parents[2] / "examples/softmax.py"
ROWS = 12_000


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address and process, and each worker's process by name."""
    (folder := tmp_path / "elsewhere").mkdir()
    file = folder / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments):
            shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *shared, "--scheduler-file", file]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        workers = {n: start("worker", "--no-nanny", "--nthreads", "1", "--name", n) for n in "ab"}
        client = stack.enter_context(Client(scheduler_file=str(file), timeout=120))
        client.wait_for_workers(2, timeout=120)
        yield client, scheduler, workers


def start_sweep(client, out, *arguments):
    options = ["--out", out, "--check", "none", "--cluster", client.scheduler.address]
    running = subprocess.Popen([*SWEEP, *arguments, *options], stderr=subprocess.PIPE, text=True)
    wait_for(lambda: running.poll() is not None or (out.exists() and out.stat().st_size > 200_000))
    return running


def test_no_row_is_lost_or_doubled_when_a_worker_is_killed(cluster, tmp_path):
    client, _, workers = cluster
    out, arguments = tmp_path / "out.jsonl", ["--kernel", "add_example_v2", "--shape", f"1..{ROWS}"]
    with start_sweep(client, out, *arguments) as running:
        wait_for(lambda: [bool(tasks) for tasks in client.processing().values()] == [True, True])
        workers["a"].kill()
        assert out.read_text().count("\n") < ROWS
        summary = running.communicate(timeout=300)[1]
    assert (running.returncode, len(client.nthreads())) == (0, 1), summary
    local = subprocess.run([*SWEEP, *arguments, "--check", "none"], capture_output=True, text=True)
    assert local.stdout.count("\n") == ROWS
    assert out.read_text().splitlines() == local.stdout.splitlines()


def test_workers_get_each_version_of_a_kernel_file(cluster, tmp_path):
    client, kernel_file = cluster[0], Path(shutil.copy(SOFTMAX, tmp_path))
    for name in ("first", "second"):
        kernel_file.write_text(SOFTMAX.read_text().replace('name="softmax"', f'name="{name}"'))
        arguments = ["--kernel-file", kernel_file, "--kernel", name, "--shape", "1..20,64"]
        with start_sweep(client, out := tmp_path / name, *arguments) as running:
            assert "20 of 20 requests tiled" in running.communicate(timeout=120)[1]
        assert json.loads(out.read_text().splitlines()[-1])["request"]["kernel"] == name


def test_a_lost_scheduler_stops_the_sweep_with_a_message(cluster, tmp_path):
    client, scheduler, _ = cluster
    arguments = ["--kernel", "add_example_v2", "--shape", "1..10^7"]
    with start_sweep(client, tmp_path / "out.jsonl", *arguments) as running:
        scheduler.kill()
        try:
            message = running.communicate(timeout=120)[1]
        finally:
            running.kill()
    assert running.returncode == 1
    assert "--resume" in message and "the workers failed" in message, message
    assert "Traceback" not in message, message


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "tpc://127.0.0.1:{}"])
def test_no_scheduler_is_a_clear_error_that_leaves_no_file(tmp_path, form):
    with socket.socket() as silent:  # holds the port, and never listens
        silent.bind(("127.0.0.1", 0))
        options = ["--cluster", form.format(silent.getsockname()[1]), "--out", tmp_path / "out"]
        command = [*SWEEP, "--kernel", "add_example_v2", "--shape", "8", *options]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    (message,) = result.stderr.splitlines()
    assert (result.returncode, (tmp_path / "out").exists()) == (2, False)
    assert "no Dask scheduler answers" in message
