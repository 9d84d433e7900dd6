"""Tuning against a real PostgreSQL: a throwaway cluster that listens on a private socket only."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import tiler

ADD = {"kernel": "add_example_v2", "soc": "Ascend910B2", "shape": [1_000_003], "dtype": "float32"}
TUNE = ["tune", "add_example_v2", "--soc", "910B2", "--shape", "1000003", "--dtype", "float32"]
PASSWORD = "s3cret-word"
# Logs each launch. Worker "a" stops in its second, and "b" in its first, while `hold` is there.
RUNNER = """
echo $(od -An -v -tx1 "$2" | tr -d ' \\n') >>$WORKER.log
while [ -e hold ] && [ $(wc -l <$WORKER.log) = $HELD ]; do sleep 0.05; done
echo $((100 + $1))
"""


@pytest.fixture(scope="module")
def url():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: float(p.parent.name))
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory(prefix="tiler-pg-") as folder:

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, timeout=120)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run("initdb", "--no-sync", "-U", "tuner", "-A", "scram-sha-256", "--pwfile", "password")
        run("pg_ctl", "-l", "log", "-o", f"-c listen_addresses= -k {folder}", "start")
        try:
            yield f"postgresql://tuner:{PASSWORD}@/postgres?host={folder}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def test_two_workers_share_a_study_and_one_is_killed(url, tmp_path):
    runner = shlex.join(["sh", "-c", RUNNER, "sh", "{block_dim}", "{tiling}"])
    command = [sys.executable, "-m", "tiler", *TUNE, "--runner", runner, "--store", url]
    logs = {name: tmp_path / f"{name}.log" for name in "ab"}
    for path in (tmp_path / "hold", *logs.values()):
        path.touch()

    def start(name, held):
        return subprocess.Popen(
            [*command, "--format", "json"],
            cwd=tmp_path,
            env=os.environ | {"WORKER": name, "HELD": held, "TMPDIR": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    # They start together on an empty database, so they also race to make its tables.
    with start("a", "2") as killed, start("b", "1") as survivor:
        try:
            deadline = time.monotonic() + 120
            while [len(log.read_text().split()) for log in logs.values()] != [2, 1]:
                assert killed.poll() is survivor.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
            killed.kill()
            killed.wait()
            (tmp_path / "hold").unlink()
            out, err = survivor.communicate(timeout=120)
        finally:
            (tmp_path / "hold").unlink(missing_ok=True)
            killed.kill()
            survivor.kill()

    assert survivor.returncode == 0, err
    assert PASSWORD not in out + err
    winner = json.loads(out)
    report = winner["tuning"]
    assert [run["state"] for run in report["trials"]] == ["done"] * 10
    assert (len(report["repeats"]), report["reused"]) == (4, 1)
    (finished, interrupted), others = (log.read_text().split() for log in logs.values())
    assert len({finished, *others[:9]}) == 10
    assert len(others) == 9 + 4
    assert interrupted in others[:9]
    answer = tiler.solve(**ADD, store=url)
    assert (answer.data.hex(), answer.tuned.basis) == (winner["data"], "measured")


def test_a_refused_login_is_a_clear_error_with_no_password(url):
    for use in (tiler.solve, tiler.tune):
        with pytest.raises(tiler.InvalidRequest, match="authentication failed") as refusal:
            use(**ADD, store=url.replace(PASSWORD, "wrong-word"))
        assert "wrong-word" not in str(refusal.value)
