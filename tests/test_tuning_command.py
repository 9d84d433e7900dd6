"""`tiler tune` and the commands that it runs."""

import json
import shlex
import tempfile
import time
from functools import partial

import psutil
import pytest

import tiler
from tests.test_tuning import ADD
from tiler.tuning.labels import command_label
from tiler.tuning.runners import runner_for

TUNE = ["tune", "add_example_v2", "--soc", "910B2", "--shape", "1000003", "--dtype", "float32"]
HEADER = "Op Name,Op Type,Task Duration(us),Block Dim,"


def outcome(script, *arguments, timeout=60):
    tiling = tiler.solve(**ADD)
    command = shlex.join(["sh", "-c", script, "sh", *map(str, arguments)])
    return runner_for(command, tiling.parsed, timeout).outcome(tiling)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_placeholder_is_filled_in_and_stays_one_word(tmp_path, monkeypatch):
    (scratch := tmp_path / "a b; {out} $HOME").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    script = 'cd "$1" && cp "$2" "$3" . && echo $4 $5 $6 >launch && ls "$7" >listing && echo 4.5'
    names = ("{tiling}", "{answer}", "n={block_dim}", "{tiling_key}", "{workspace_bytes}", "{out}")
    assert outcome(script, tmp_path, *names) == 4.5
    tiling = tiler.solve(**ADD)
    assert (tmp_path / "tiling.bin").read_bytes() == tiling.data
    assert json.loads((tmp_path / "answer.json").read_text()) == tiling.to_dict()
    assert (tmp_path / "launch").read_text() == f"n={tiling.block_dim} 0 0\n"
    assert (tmp_path / "listing").read_text() == ""
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (r"printf 'warming up\n\377\n 12.5\r\n\n'", 12.5),
        ("echo 1.25e1 us", 12.5),
        ("echo 12.5 ms", "'12.5 ms', is no number"),
        ("echo 12.5; echo done", "'done', is no number"),
        ("echo nan", "is not a time"),
        ("echo 0", "is not a time"),
        ("true", "no stdout"),
        (r"echo 12.5; printf 'no \033[31mdevice' >&2; exit 3", "exit status 3: no"),
        ("echo 12.5; kill -TERM $$", "killed by Terminated"),
    ],
)
def test_the_last_line_is_the_time_or_the_run_has_failed(script, expected):
    found = outcome(script)
    assert found == expected if isinstance(expected, float) else expected in found


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ([f"{HEADER}\nAdd,vector,7.34,8,\n"], 7.34),
        ([f'\ufeff{HEADER}\r\n\r\n"Add<a, b>",vector, 7.34\t,8,\r\n'], 7.34),
        ([f"{HEADER}\nAdd,vector,{time_us},8,\n" for time_us in (30, 7, 8)], 8.0),
        ([f"{HEADER}\n{name},vector,7,8,\n" for name in ("Add", "Mul")], "--kernel-name"),
        ([f"{HEADER}\nAdd,vector,NA,8,\n"], "'NA' is not a number"),
        ([f"{HEADER}\nAdd,vector,7,34,8,1,\n"], "more cells"),
        ([f"{HEADER}\n"], "has no row"),
        ([""], "gives no Task Duration(us)"),
    ],
)
def test_msprofs_report_comes_before_stdout(tmp_path, reports, expected):
    for launch, text in enumerate(reports):
        (folder := tmp_path / f"OPPROF_1_A/device0/Add/{launch}").mkdir(parents=True)
        (folder / f"OpBasicInfo_{launch}.csv").write_bytes(text.encode())
    found = outcome('cp -r "$1"/. "$2"; echo 99', tmp_path, "{out}")
    assert found == expected if isinstance(expected, float) else expected in found


def test_a_time_from_msprofs_simulator_is_no_measurement(tmp_path):
    (folder := tmp_path / "OPPROF_1_A/simulator/core0.veccore0").mkdir(parents=True)
    (folder / "core0.veccore0_instr_exe.csv").write_text("instr,pipe,running_time(us)\n")
    assert "ran its simulator" in outcome('cp -r "$1"/. "$2"; echo 9', tmp_path, "{out}")


@pytest.mark.parametrize(("end", "expected"), [("wait", "timed out after 1 s"), ("echo 2", 2)])
def test_a_commands_children_end_with_it(tmp_path, end, expected):
    detached = 'setsid sleep 60 & echo $! >>"$1";' if end == "wait" else ""
    script = f'sleep 60 & echo $! >"$1"; {detached} {end}'
    assert outcome(script, tmp_path / "pids", timeout=1) == expected
    wait_for(lambda: all(map(has_ended, (tmp_path / "pids").read_text().split())))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("./absent {tiling}", "not found"),
        ("echo --dim={blockdim}", "Did you mean 'block_dim'"),
        ("echo 3 | tail", "without a shell"),
        ("echo 3 2>/dev/null", "without a shell"),
        ("echo 3 >{out}/log", "without a shell"),
        ("echo --output={outdir}/a", "Did you mean 'out'"),
        ("echo 'a", "closing quotation"),
        ("", "must be a command"),
    ],
)
def test_a_command_that_cannot_work_is_refused_at_once(cli, tmp_path, command, cause):
    result = cli(*TUNE, "--runner", command, "--store", tmp_path / "tuning.db")
    assert (result.code, cause in result.err) == (2, True)
    assert not list(tmp_path.iterdir())


def test_with_no_runner_everything_is_labelled_simulated(cli, tmp_path):
    arguments = [*TUNE, "--trials", 2, "--store", tmp_path / "tuning.db"]
    table = cli(*arguments)
    assert table.code == 0
    assert "trial 2/2" in table.err
    assert "us simulated" in table.out
    assert "measured" not in table.out + table.err
    answer = json.loads(cli(*arguments, "--format", "json").out)
    assert answer["tuned"]["basis"] == answer["tuning"]["basis"] == "simulated"
    assert cli(*arguments, "--format", "bin").raw.hex() == answer["data"]


def test_a_runner_that_always_fails_exits_1_with_its_reason(cli, tmp_path):
    result = cli(*TUNE, "--trials", 2, "--runner", "false", "--store", tmp_path / "tuning.db")
    assert (result.code, result.out) == (1, "")
    assert "exit status 1 (2x)" in result.err


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("[WARN] Running task failed, data parsing start", "msprof says 'Running task failed'"),
        ("[WARN] Child process exited with return value 1", "return value 1"),
        ("[WARN] Child process killed by signal 11", "signal 11"),
        ("12:00 [ERROR] Launch failed\n[WARN] Running task failed", ": [ERROR] Launch failed"),
    ],
)
@pytest.mark.parametrize("stream", [1, 2])
def test_a_program_that_fails_under_msprof_fails_its_trial(log, expected, stream):
    report = f"printf '{HEADER}\\nAdd,vector,0.5,8,\\n' >\"$1\"/OpBasicInfo.csv"
    assert expected in outcome(f'{report}; echo "$2" >&{stream}; seq 30000', "{out}", log)


def test_the_default_label_follows_the_files_that_the_command_names(tmp_path, monkeypatch):
    tiling = tiler.solve(**ADD)

    def runner():
        return runner_for("sh host.sh --kernel=add.bin calls.txt", tiling.parsed, 60)

    labels = []
    for name in ("a", "b"):
        (folder := tmp_path / name).mkdir()
        monkeypatch.chdir(folder)
        for build in ("1", "2"):
            (folder / "host.sh").write_text(f'echo >>"$2"; sh "$(dirname "$0")/run.sh" # {build}')
            labels.append(runner().label)
            for file in ("run.sh", "add.bin"):
                (folder / file).write_text(f"echo {build}")
                labels.append(runner().label)
    assert len(set(labels)) == 12
    assert runner().outcome(tiling) == 2  # which writes calls.txt
    (folder / "add.bin").touch()
    assert runner().label == labels[-1]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("sh host.sh", "cd build && ./run.sh"),
        ("sh host.sh", "OUT=build; $OUT/run.sh"),
        ("sh host.sh build", '"$1/run.sh"'),
        ("sh -c 'cd build; ./run.sh'", ""),
    ],
)
def test_the_default_label_follows_a_program_in_a_named_folder(
    tmp_path, monkeypatch, command, script
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "host.sh").write_text(script)
    (tmp_path / "build").mkdir()
    labels = []
    for file, text in (("run.sh", "echo 1"), ("run.sh", "echo 2"), ("log.txt", "no build")):
        (tmp_path / "build" / file).write_text(text)
        labels.append(command_label(shlex.split(command)))
    assert labels[0] != labels[1] == labels[2]


def test_a_command_that_names_no_file_gets_a_label_for_each_folder(tmp_path, monkeypatch):
    elsewhere = command_label(["make", "run"])
    monkeypatch.chdir(tmp_path)
    assert command_label(["make", "run"]) != elsewhere


def test_a_file_that_was_rebuilt_during_one_run_is_still_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiling, build = tiler.solve(**ADD), tmp_path / "add.bin"
    (tmp_path / "host.sh").write_text("[ -e built ] || echo 22 | tee built >add.bin; echo 3")
    runner = partial(runner_for, "sh host.sh add.bin", tiling.parsed, 60)
    build.write_text("1")
    assert [runner().outcome(tiling) for _ in range(2)] == [3, 3]
    label = runner().label
    build.write_text("333")
    assert runner().label != label


def test_a_pinned_value_that_is_dropped_is_named(cli, tmp_path):
    pins = ["--pin", "cores=4,8,99", "--format", "json"]
    tune = [*TUNE, "--trials", 2, "--store", tmp_path / "tuning.db"]
    for command in (tune, ["solve", *TUNE[1:]]):
        [note] = json.loads(cli(*command, *pins).out)["notes"]
        assert note.startswith("pin.cores: dropped [99],")
