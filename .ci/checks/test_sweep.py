"""`tiler sweep` on real profiles and the vendor's answers, under signals, and in a browser."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from playwright.sync_api import sync_playwright

import tiler
from benchmarks.coverage import TARGET, tiled_share, timed_rows

SWEEP = [sys.executable, "-m", "tiler", "sweep"]
ADD = ["--kernel", "add_example_v2", "--soc", "910B2", "--dtype", "float32", "--check", "none"]
ROWS = 20_000
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


def sweep(*arguments):
    result = subprocess.run([*SWEEP, *map(str, arguments)], capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    return result.returncode, [json.loads(row) for row in result.stdout.splitlines()], result.stderr


def test_a_real_profile_of_adds(reference):
    profile = reference / "hardware/samples/op_summary_add_910b3.csv"
    code, rows, summary = sweep(profile, "--soc", "910B3", "--map", "add_kernel=add_example_v2")
    (row,) = [row for row in rows if row["operator"] == "add_kernel"]
    assert (code, row["request"]["shape"], row["weight"]) == (0, [1 << 24], 11)
    assert row["profiled_us"] == pytest.approx(307.2, abs=0.01)
    assert re.search(r"DSARandomNormal +22 .* 22 skipped", summary)


def test_every_row_with_shapes_is_tiled(reference):
    code, rows, summary = sweep(reference / "inputs/profile_rows.csv", "--soc", "910B3")
    assert (code, sum(row["weight"] for row in rows)) == (0, 8)
    assert "skipped rows of the profile: 2" in summary
    assert "Level1" not in summary


def test_most_of_real_models_time_is_tiled(reference):
    assert tiled_share(timed_rows(reference / "hardware/operator_times.csv")) >= TARGET


def test_a_real_profile_without_shapes(reference):
    profile = reference / "hardware/samples/op_summary_copy_910b3.csv"
    code, rows, summary = sweep(profile, "--soc", "910B3", "--map", "mte_gm_to_ub=elementwise")
    assert (code, rows) == (1, [])
    assert "skipped rows of the profile: 45" in summary
    assert "no shapes were recorded" in summary


@pytest.mark.parametrize("kernel", ["add_example", "dequantize", "expandv"])
def test_the_wrong_answers_are_those_that_the_oracle_rejects(reference, recorded, oracle, kernel):
    answers = recorded(f"vendor/{kernel}.jsonl")
    _, rows, _ = sweep(reference / f"vendor/{kernel}.jsonl")
    for theirs, row in zip(answers[:100], rows[:100], strict=True):  # the rest are large
        if theirs["request"]["attrs"].get("mode", "MIN_FIRST") != "MIN_FIRST":
            continue  # the oracle runs one of dequantize's three kernels
        expected = "refused" if "error" in theirs else "ok" if oracle(theirs)["ok"] else "wrong"
        assert row["given"]["verdict"] == expected, theirs["request"]
        assert ("speedup" in row["given"]) == (expected == "ok")


def test_the_one_wrong_matmul(reference, recorded):
    code, rows, summary = sweep(reference / "vendor/matmul.jsonl", "--check", "bounds")
    broken = [
        n for n, answer in enumerate(recorded("vendor/matmul.jsonl"), 1) if answer.get("breaks")
    ]
    assert [row["line"] for row in rows if row["given"]["verdict"] != "ok"] == broken
    assert (code, "99 ok, 1 wrong" in summary) == (0, True)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_sweep_survives_ctrl_c_a_kill_and_a_lost_worker(tmp_path):
    out = tmp_path / "out.jsonl"
    out.touch()
    arguments = [*ADD, "--shape", f"1..{ROWS}", "--out", str(out), "--resume", "--jobs", "2"]
    for stop, code in (("ctrl-c", 130), ("kill", -signal.SIGKILL), ("worker", 1)):
        size = out.stat().st_size
        with subprocess.Popen(
            SWEEP + arguments,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell's background job ignores Ctrl-C, and so would all that it starts.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as running:
            wait_for(lambda size=size: out.stat().st_size > size + 500_000)
            family = psutil.Process(running.pid).children()
            if stop == "ctrl-c":
                os.killpg(running.pid, signal.SIGINT)
            elif stop == "kill":
                running.send_signal(signal.SIGSTOP)
                second = sweep(*arguments)
                running.kill()
                assert "another sweep is writing" in second[2]
            else:
                next(child for child in family if "spawn_main" in str(child.cmdline())).kill()
            message = running.communicate(timeout=120)[1]
        assert (running.returncode, "Traceback" in message) == (code, False)
        assert stop == "kill" or "--resume" in message
        wait_for(lambda family=family: all(map(has_ended, family)))
    assert sweep(*arguments)[0] == 0
    sizes = [json.loads(line)["request"]["shape"][0] for line in out.read_text().splitlines()]
    assert sizes == list(range(1, ROWS + 1))


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    command, environment = [*SWEEP, *ADD, "--shape", "1..50"], os.environ | {"TERM": "xterm"}
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment)
    assert "50/50" in os.read(screen, 1 << 16).decode()
    assert len([json.loads(line) for line in result.stdout.splitlines()]) == 50


def test_a_store_gives_its_measured_winner(tmp_path):
    request = ("add_example_v2", "910B2", [1 << 20], "float32")
    store = tmp_path / "tuning.db"
    tiler.tune(*request, runner=lambda tiling: 9.0, trials=2, store=store, label="mine")
    options = ["--shape", "2^20..2^21", "--store", store, "--label", "mine", "--jobs", 2]
    _, (tuned, untuned), _ = sweep(*ADD, *options)
    assert tuned["tuned"] == {"time_us": 9.0, "basis": "measured", "label": "mine"}
    assert "tuned" not in untuned


def test_the_report_shows_in_a_browser_and_loads_nothing(reference, tmp_path):
    report = tmp_path / "report.html"
    sweep(reference / "vendor/add_example_v2.jsonl", "--check", "bounds", "--report", report)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page, loaded, complaints = browser.new_page(), [], []
        page.on("request", lambda request: loaded.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report.as_uri())
        assert (loaded, complaints) == ([report.as_uri()], [])
        assert page.locator("svg").bounding_box()["height"] > 400
        assert page.locator("svg use").count() > 4 * 153
        assert page.locator("h2").first.inner_text() == "Most to gain over the given answers"
