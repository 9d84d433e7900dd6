"""`tiler audit`, as a user meets it."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest

import tiler
from tests.source.operators import PROJECT, SOC, needs_compiler, place_of
from tiler.source.isolation import Crashed, Worker


def test_a_missing_compiler_is_an_error_that_says_how_to_get_one(cli, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    result = cli("audit", PROJECT, "--soc", SOC)
    assert (result.code, result.out) == (2, "")
    assert "apt install g++" in result.err


@needs_compiler
def test_a_folder_that_is_no_operator_is_not_a_pass(tmp_path):
    result = tiler.audit([tmp_path, tmp_path / "absent"], SOC)
    assert result.exit_status == 2
    assert [failure.message.split(" ", 2)[2] for failure in result.failures] == [
        "has no op_host and no op_kernel in it",
        "is not a folder",
    ]


@needs_compiler
def test_a_fault_has_its_line_and_a_smallest_shape_that_its_command_repeats(cli):
    flags = ("--shape", "1001,256", "--attr", "plant=full_share", "--format", "json")
    result = cli("audit", PROJECT, "--soc", SOC, *flags)
    (answer,) = map(json.loads, result.out.splitlines())
    fault = next(f for f in answer["check"]["faults"] if f["kind"] == "gm_write_out_of_bounds")
    assert (result.code, answer["block_dim"], fault["core"]) == (1, 48, 47)
    assert (fault["file"], fault["line"]) == place_of("full_share")
    assert fault["smallest"]["shape"][0] == 49

    again = cli(*shlex.split(fault["command"])[1:])
    assert again.code == 1
    assert f"row_scale.cpp:{fault['line']}: error: core 24: " in again.out


def test_a_worker_outlives_a_call_that_passes_its_time():
    with Worker(seconds=0.1) as worker:
        with pytest.raises(Crashed, match="no answer in 1 s"):
            worker.call(time.sleep, 60)
        worker.seconds = 60
        assert worker.call(divmod, 7, 2) == (3, 1)
        with pytest.raises(ZeroDivisionError):
            worker.call(divmod, 7, 0)


@needs_compiler
def test_an_infinite_attr_is_valid_json_that_can_be_run_again(cli):
    flags = ("--shape", "2,8", "--attr", "bias=-inf", "--format", "json")
    answer = json.loads(cli("audit", PROJECT, "--soc", SOC, *flags).out)
    assert answer["request"]["attrs"]["bias"] == answer["fields"]["bias"] == "-inf"
    (again,) = tiler.audit(PROJECT, SOC, requests=[answer]).answers
    assert again.launch.data.hex() == answer["data"]


def test_a_worker_ends_when_its_parent_is_killed(tmp_path):
    busy = "import os, time; os.kill(os.getppid(), 9); time.sleep(60)"
    script = (
        "import os; from tiler.source.isolation import Worker; worker = Worker();"
        f"print(worker.call(os.getpid), flush=True); worker.call(exec, {busy!r})"
    )
    settings = {**os.environ, "TMPDIR": str(tmp_path)}
    child = int(subprocess.run([sys.executable, "-c", script], stdout=PIPE, env=settings).stdout)
    for _ in range(100):
        try:
            if not Path(f"/proc/{child}/cmdline").read_bytes():  # it has ended, and awaits init
                return
        except OSError:
            return
        time.sleep(0.1)
    pytest.fail("the child still runs")
