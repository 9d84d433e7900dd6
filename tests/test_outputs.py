"""No output replaces an input or a file of another kind, and a failed write costs nothing."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import tiler
from tests.helpers import needs_compiler
from tests.test_stored import SOFTMAX, STORED
from tiler.io.outputs import new_folder
from tiler.sweep import run

ADD = ["--soc", "910B2", "--shape", "4096", "--dtype", "float32"]
GRAPH = ["graph", "tilings_1.onnx", "--soc", "910B2", "--dim", "batch=1", "--check", "none"]
SWEEP = ["sweep", "--kernel", "add_example_v2", *ADD, "--overwrite"]
WRITERS = {
    "solve": ["solve", "add_example_v2", *ADD, "--trace"],
    "tune": ["tune", "add_example_v2", *ADD, "--trace"],
    "graph out": [*GRAPH, "--out"],
    "graph header": [*GRAPH, "--header"],
    "graph attach": [*GRAPH, "--attach"],
    "sweep out": [*SWEEP, "--out"],
    "sweep report": [*SWEEP, "--report"],
    "calibrate": ["calibrate", "--force", "--out"],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    shutil.copy(SOFTMAX, tmp_path)
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("precious")
    Path("requests.jsonl").write_text('{"request": {"kernel": "add_example"}, "weight": 2}\n')
    Path("soft").symlink_to("tuning_1.db")
    os.link("softmax.py", "hard")


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_no_output_replaces_an_input_or_another_kind_of_file(cli, writer):
    before = files()
    inputs = ["--store", "sqlite:///tuning_1.db", "--kernel-file", "softmax.py"]
    targets = ["tuning_1.db", "soft", "hard", "tuning_1.db-journal", "notes.txt", "requests.jsonl"]
    for target in (*targets, *([] if writer[0] == "calibrate" else ["profile_1.json"])):
        result = cli(*writer, target, *inputs)
        assert (result.code, target in result.err) == (2, True)
    assert files() == before


def test_an_output_may_not_be_a_store_that_is_yet_to_be_made(cli):
    assert "in use" in cli(*WRITERS["tune"], "new.db", "--store", "new.db").err
    assert not Path("new.db").exists()


@pytest.mark.parametrize(
    "name", ["solve", "graph out", "graph header", "graph attach", "sweep out"]
)
def test_an_output_replaces_its_own_kind_whole_or_not_at_all(cli, monkeypatch, name):
    assert [cli(*WRITERS[name], "result").code for _ in range(2)] == [0, 0]
    before = Path("result").stat().st_ino, Path("result").read_bytes()

    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in cli(*WRITERS[name], "result").err
    assert (Path("result").stat().st_ino, Path("result").read_bytes()) == before


def test_an_interrupted_overwrite_keeps_the_old_rows_and_resumes(cli, monkeypatch):
    longer = [*SWEEP[:-1], "--shape", "1..5", "--out", "rows.csv"]
    cli(*SWEEP, "--out", "rows.csv")
    before, solve_locally = files(), run.solve_locally

    def interrupted(*arguments):
        yield next(solve_locally(*arguments))
        raise tiler.TilerError("the workers failed")

    with monkeypatch.context() as patch:
        patch.setattr(run, "solve_locally", interrupted)
        assert "--resume in place of --overwrite" in cli(*longer, "--overwrite").err
    assert files().items() > before.items()
    assert "1 kept from before" in cli(*longer, "--resume").err
    assert Path("rows.csv").read_text() == cli(*longer[:-2], "--format", "csv").out
    assert files().keys() == before.keys()


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_a_sweep_does_not_resume_after_an_edit_to_its_kernel_file(cli, name):
    sweep = ["sweep", "--kernel", "softmax", "--kernel-file", "softmax.py", "--out", name]
    sweep += [*ADD[:2], "--shape", "8,64/128", "--dtype", "float16", "--resume"]
    assert cli(*sweep).code == 0
    assert "2 kept from before" in cli(*sweep).err
    Path("softmax.py").write_text(SOFTMAX.read_text() + "EDITED = True\n")
    before = files()
    assert "came from another kernel file" in cli(*sweep).err
    assert files() == before


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_check_reads_what_a_sweep_wrote(cli, name):
    cli(*SWEEP, "--shape", "0", "--out", name)
    ours, refusal = map(json.loads, cli("check", name, "--format", "json").out.splitlines())
    assert ours["ok"] and "is a refusal" in refusal["faults"][0]["detail"]


def test_a_new_folder_appears_whole_and_replaces_nothing():
    before = set(Path().iterdir())
    with pytest.raises(ZeroDivisionError), new_folder("out", "copy", []) as draft:
        (draft / "a").write_text(str(1 / 0))
    assert set(Path().iterdir()) == before
    with new_folder("out", "copy", []) as draft:
        (draft / "a").write_text("new")
    for path, cause in (("copy", "no empty"), ("notes.txt", "no empty"), ("copy/b", "inside")):
        with pytest.raises(tiler.InvalidRequest, match=cause), new_folder("out", path, ["copy"]):
            pass
    assert files()[Path("copy/a")] == b"new"


@pytest.mark.parametrize(
    "writer",
    [["audit", ".", *ADD, "--trace"], ["retile", ".", *ADD[:2], "--save-model"]],
    ids=["audit", "retile"],
)
def test_no_output_goes_among_an_operators_sources(cli, writer):
    shutil.copytree(SOFTMAX.with_name("gated_silu"), ".", dirs_exist_ok=True)
    before = files()
    for target in ("op_host/new", "op_kernel/gated_silu.cpp", "tuning_1.db", "hard"):
        result = cli(*writer, target)
        assert (result.code, target in result.err) == (2, True)
    assert files() == before


@needs_compiler
def test_an_output_may_lie_beside_an_operators_sources(cli):
    shutil.copytree(SOFTMAX.with_name("gated_silu"), ".", dirs_exist_ok=True)
    assert cli(*WRITERS["solve"], "timeline.json", "--operator", ".").code == 0
    assert json.loads(Path("timeline.json").read_text())["traceEvents"]
